//! Turns YAML fields into an item's settings, and checks them against the config.

use super::yaml::{Field, Problem, Value};
use crate::config::Config;
use crate::model::globs::Globs;
use crate::model::{Item, ItemId, ItemType, Role, Usd, near_miss, same_word, unknown_word};
use std::str::FromStr;

words! {
    Key {
        Id = "id",
        Title = "title",
        Status = "status",
        Type = "type",
        Priority = "priority",
        Ordinal = "ordinal",
        Dependencies = "dependencies" | "depends_on" | "dependency" | "blocked_by",
        Parent = "parent" | "parent_task_id",
        AllowedPaths = "allowed_paths" | "allowed_path",
        ForbiddenPaths = "forbidden_paths" | "forbidden_path",
        Checks = "checks",
        Docs = "docs",
        Outputs = "outputs",
        StopIf = "stop_if",
        EscalateIf = "escalate_if",
        Next = "next",
        Role = "role",
        Agent = "agent",
        Risk = "risk",
        DataClass = "data_class",
        HumanReview = "human_review",
        BudgetUsd = "budget_usd",
        Slots = "slots",
        SlotsReason = "slots_reason",
        Release = "release",
    }
}

words! {
    Flag {
        Yes = "true" | "yes" | "on",
        No = "false" | "no" | "off",
    }
}

impl Field {
    pub fn is(&self, key: Key) -> bool {
        same_word(key.as_str(), &self.key)
    }

    pub fn problem(&self, what: impl std::fmt::Display) -> Problem {
        Problem { line: self.line, what: format!("`{}`: {what}", self.key) }
    }

    pub fn text(&self) -> Result<&str, Problem> {
        match &self.value {
            Value::Null => Ok(""),
            Value::Text(text) => Ok(text.trim()),
            _ => Err(self.problem("takes one value; put it in quotes")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>, Problem> {
        match &self.value {
            Value::Null => Ok(Vec::new()),
            Value::Text(text) => Ok(vec![text.trim().to_owned()]),
            Value::List(texts) => Ok(texts.iter().map(|text| text.trim().to_owned()).collect()),
            Value::Nested => Err(self.problem("takes a list of plain values; quote any that has a colon")),
        }
    }

    /// A list that may also be one comma-separated value. Commas inside a glob's braces stay.
    fn names(&self) -> Result<Vec<String>, Problem> {
        let split = |text: &String| match text.contains('{') {
            true => vec![text.clone()],
            false => text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect(),
        };
        Ok(self.texts()?.iter().flat_map(split).collect())
    }

    fn globs(&self) -> Result<Vec<String>, Problem> {
        let globs = self.names()?;
        Globs::check(&globs).map_err(|what| self.problem(what)).map(|()| globs)
    }

    fn parsed<T: FromStr<Err: std::fmt::Display>>(&self) -> Result<T, Problem> {
        self.text()?.parse().map_err(|what| self.problem(what))
    }

    fn id(&self, text: &str) -> Result<ItemId, Problem> {
        let id: ItemId = text.parse().map_err(|what| self.problem(what))?;
        if id.is_stamp() { Err(self.problem("that id is reserved")) } else { Ok(id) }
    }

    fn known<'a>(&self, name: &str, what: &str, known: impl Iterator<Item = &'a String>) -> Result<String, Problem> {
        let known: Vec<_> = known.map(String::as_str).collect();
        let found = known
            .iter()
            .find(|known| **known == name)
            .or_else(|| known.iter().find(|known| known.eq_ignore_ascii_case(name)));
        found.map(|&name| name.into()).ok_or_else(|| match known.is_empty() {
            true => self.problem(format!("`{name}`: the config has no {what}")),
            false => self.problem(unknown_word(name, &known)),
        })
    }
}

/// Front matter is shared with other tools, so its unknown keys are ignored. An `aidlc` block is `strict`.
pub fn apply(item: &mut Item, fields: &[Field], strict: bool, config: &Config) -> Result<(), Problem> {
    let mut seen = Vec::new();
    for field in fields {
        let key = match field.key.parse::<Key>() {
            Ok(key) if seen.contains(&key) => return Err(field.problem("is given twice; keep one")),
            Ok(key) => key,
            Err(what) if strict || is_misspelt_guard(&field.key) => return Err(field.problem(what)),
            Err(_) => continue,
        };
        seen.push(key);
        if field.text() != Ok("") {
            set(item, key, field, config)?;
        }
    }
    if item.terms.slots.is_some_and(|slots| slots > 1)
        && item.terms.slots_reason.is_none()
        && let Some(field) = fields.iter().find(|field| field.is(Key::Slots))
    {
        return Err(field.problem("more than one slot needs a `slots_reason`"));
    }
    Ok(())
}

/// Ignoring a typo in one of these would silently take a limit away.
fn is_misspelt_guard(key: &str) -> bool {
    let guards = [Key::Dependencies, Key::AllowedPaths, Key::ForbiddenPaths, Key::HumanReview, Key::BudgetUsd];
    key.len() < 20 && guards.iter().any(|guard| strsim::damerau_levenshtein(guard.as_str(), &key.to_lowercase()) <= 2)
}

fn set(item: &mut Item, key: Key, field: &Field, config: &Config) -> Result<(), Problem> {
    let terms = &mut item.terms;
    let owned = || field.text().map(|text| Some(text.to_owned()));
    let number = |text: &str| {
        text.trim().parse::<f64>().map_err(|_| field.problem(format!("`{text}` is not a number such as 2.50")))
    };
    match key {
        Key::Status => {}
        Key::Id => item.id = field.id(field.text()?)?,
        Key::Title => item.title = crate::util::text::one_line(field.text()?),
        // Other tools have kinds of their own, such as `spike`; they are all patches.
        Key::Type => {
            item.kind = field.parsed().or_else(|problem| {
                near_miss(field.text()?, &["feature", "breaking"]).map_or(Ok(ItemType::Chore), |_| Err(problem))
            })?
        }
        Key::Priority => item.priority = field.parsed()?,
        Key::Ordinal => item.ordinal = Some(number(field.text()?)?),
        Key::Dependencies => {
            for name in field.names()?.iter().flat_map(|names| names.split_whitespace()) {
                item.dependencies.push(field.id(name)?);
            }
        }
        Key::Parent => terms.parent = Some(field.id(field.text()?)?),
        Key::AllowedPaths => terms.allowed_paths = field.globs()?,
        Key::ForbiddenPaths => terms.forbidden_paths = field.globs()?,
        Key::Docs => terms.docs = field.globs()?,
        Key::Outputs => terms.outputs = field.globs()?,
        Key::Checks => {
            terms.checks = field
                .names()?
                .iter()
                .map(|name| field.known(name, "[checks]", config.checks.keys()))
                .collect::<Result<_, _>>()?;
        }
        Key::StopIf => terms.stop_if = field.texts()?,
        Key::EscalateIf => terms.escalate_if = field.texts()?,
        Key::Next => terms.next = owned()?,
        Key::Role => {
            terms.role = Some(field.parsed::<Role>()?)
                .filter(|role| !role.is_advisory())
                .ok_or(field.problem("must be worker or planner"))?
        }
        Key::Agent => terms.agent = Some(field.known(field.text()?, "[agents.NAME]", config.agents.keys())?),
        Key::Risk => terms.risk = field.parsed()?,
        Key::DataClass => terms.data_class = owned()?,
        Key::HumanReview => terms.human_review = field.parsed::<Flag>()? == Flag::Yes,
        Key::BudgetUsd => {
            let dollars = number(field.text()?.trim_start_matches('$'))?;
            terms.budget_usd = Some(Usd::try_from(dollars).map_err(|what| field.problem(what))?);
        }
        Key::Slots => {
            terms.slots = Some(
                field
                    .parsed()
                    .ok()
                    .filter(|slots| (1..=3).contains(slots))
                    .ok_or(field.problem("must be 1, 2 or 3"))?,
            )
        }
        Key::SlotsReason => terms.slots_reason = owned()?,
        Key::Release => terms.defer_release = field.parsed::<Flag>()? == Flag::No,
    }
    Ok(())
}

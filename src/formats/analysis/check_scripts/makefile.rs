//! Reads the recipes of a Makefile or a justfile.

use std::collections::{BTreeSet, HashMap};

const MAX_EXPANSION_DEPTH: usize = 4;
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Makefile {
    /// The files of its `include` directives.
    pub includes: Vec<String>,
    variables: HashMap<String, String>,
    rules: Vec<Rule>,
}

#[derive(Default)]
struct Rule {
    targets: Vec<String>,
    prerequisites: String,
    recipe: Vec<String>,
}

impl Makefile {
    /// Adds the rules and variables of `text`.
    pub fn parse(&mut self, text: &str) {
        for line in text.replace("\\\n", " ").lines() {
            let statement = line.split('#').next().unwrap_or(line).trim();
            let assignment =
                statement.split_once('=').map(|(name, value)| (name.trim_end_matches([':', '?', '+']), value));
            if line.starts_with(['\t', ' ']) {
                if let Some(rule) = self.rules.last_mut() {
                    rule.recipe.push(line.trim().trim_start_matches(['@', '-', '+']).into());
                }
            } else if let Some(("include" | "-include" | "import", files)) = statement.split_once(' ') {
                self.includes.extend(files.split_whitespace().map(|file| file.trim_matches(['"', '\'']).into()));
            } else if let Some((name, value)) = assignment.filter(|(name, _)| !name.contains(':')) {
                self.variables.insert(name.trim().into(), value.trim().into());
            } else if let Some((targets, rest)) = statement.split_once(':') {
                let (prerequisites, recipe) = rest.split_once(';').unwrap_or((rest, ""));
                self.rules.push(Rule {
                    targets: targets.trim_start_matches('@').split_whitespace().map(Into::into).collect(),
                    prerequisites: prerequisites.into(),
                    recipe: vec![recipe.into()],
                });
            }
        }
    }

    /// The recipe lines of `goals` and of their prerequisites. With no goal, those of the default one.
    pub fn list_recipe_lines(&self, goals: &[String]) -> Vec<String> {
        let mut pending = goals.to_vec();
        if pending.is_empty() {
            let first_target = self.rules.iter().flat_map(|rule| &rule.targets).find(|name| !name.starts_with('.'));
            pending.extend(self.variables.get(".DEFAULT_GOAL").or(first_target).cloned());
        }
        let mut visited = BTreeSet::new();
        let mut lines = Vec::new();
        while let Some(goal) = pending.pop() {
            if visited.insert(goal.clone()) {
                for rule in self.rules.iter().filter(|rule| rule.targets.contains(&goal)) {
                    pending.extend(self.expand_variables(&rule.prerequisites).split_whitespace().map(Into::into));
                    lines.extend(rule.recipe.iter().map(|line| self.expand_variables(line).replace("$$", "$")));
                }
            }
        }
        lines
    }

    fn expand_variables(&self, text: &str) -> String {
        static REFERENCE: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| crate::util::text::pattern(r"\$[({](\w+)[)}]"));
        let mut expanded = text.to_owned();
        for _ in 0..MAX_EXPANSION_DEPTH {
            let mut length = expanded.len();
            let get_value = |reference: &regex_lite::Captures| match self.variables.get(&reference[1]) {
                Some(value) if length + value.len() <= MAX_LINE_BYTES => {
                    length += value.len();
                    value.clone()
                }
                _ if &reference[1] == "MAKE" => "make".into(),
                _ => reference[0].into(),
            };
            expanded = REFERENCE.replace_all(&expanded, get_value).into_owned();
        }
        expanded
    }
}

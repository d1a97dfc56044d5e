//! Flat YAML as people type it. Scalars stay text, so `2.10` is not `2.1`, and each keeps its place.

use granit_parser::{Event, Parser, ScalarStyle};
use std::{collections::HashMap, ops::Range};

const MAX_DEPTH: usize = 16;
const MAX_ALIASES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<String>),
    /// A map, or a list of more than scalars. No key that aidlc reads takes one.
    Nested,
}

#[derive(Debug)]
pub struct Field {
    pub key: String,
    pub value: Value,
    pub line: usize,
    /// The characters of a scalar value, quotes included.
    pub span: Range<usize>,
}

#[derive(Debug, PartialEq)]
pub struct Problem {
    pub line: usize,
    pub what: String,
}

/// Reads the top-level keys. Lines count from `first_line`.
pub fn parse(text: &str, first_line: usize) -> Result<Vec<Field>, Problem> {
    let masked = mask(text);
    let mut fields: Vec<Field> = Vec::new();
    let mut anchors = HashMap::new();
    let mut depth = 0;
    let mut aliases = 0;
    let mut list_anchor = 0;
    let mut key: Option<(String, usize)> = None;
    for next in Parser::new_from_str(&masked) {
        let (event, span) = next.map_err(|error| {
            let line = error.marker().line().min(text.lines().count()).max(1) + first_line - 1;
            Problem { line, what: format!("broken YAML: {}", error.info()) }
        })?;
        let line = span.start.line() + first_line - 1;
        let problem = |what: &str| Err(Problem { line, what: what.into() });
        let level = depth;
        let value = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                let value = if is_null { Value::Null } else { Value::Text(unmask(&value)) };
                anchors.extend((anchor_id > 0).then(|| (anchor_id, value.clone())));
                value
            }
            Event::Alias { .. } if aliases == MAX_ALIASES => {
                return problem(&format!("more than {MAX_ALIASES} YAML aliases"));
            }
            Event::Alias { anchor_id, .. } => {
                aliases += 1;
                anchors.get(&anchor_id).cloned().unwrap_or(Value::Nested)
            }
            Event::MappingStart { .. } | Event::SequenceStart { .. } if depth == MAX_DEPTH => {
                return problem(&format!("YAML nested more than {MAX_DEPTH} deep"));
            }
            Event::MappingStart { .. } => {
                depth += 1;
                Value::Nested
            }
            Event::SequenceStart { anchor_id, .. } => {
                depth += 1;
                list_anchor = if level == 1 { anchor_id } else { list_anchor };
                Value::List(Vec::new())
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                depth -= 1;
                if let Some(field) = fields.last().filter(|_| depth == 1 && list_anchor > 0) {
                    anchors.insert(std::mem::take(&mut list_anchor), field.value.clone());
                }
                continue;
            }
            _ => continue,
        };
        match (level, value, key.take()) {
            (0, Value::Nested | Value::Null, _) => {}
            (0, ..) => return problem("expected lines of `key: value`, with a space after the colon"),
            (1, value, Some((key, line))) => {
                fields.push(Field { key, value, line, span: span.start.index()..span.end.index() })
            }
            (1, Value::Text(name), None) => key = Some((name, line)),
            (1, _, None) => return problem("expected a key"),
            (_, value, _) => match (fields.last_mut().map(|field| &mut field.value), value) {
                (Some(Value::List(list)), Value::Text(text)) => list.push(text),
                (None, _) | (_, Value::Null) => {}
                (Some(outer), _) => *outer = Value::Nested,
            },
        }
    }
    Ok(fields)
}

/// Characters that people leave unquoted, and private-use stand-ins that YAML takes as plain text.
const MASKS: [(char, char); 6] =
    [('@', '\u{e000}'), ('#', '\u{e001}'), (':', '\u{e002}'), ('*', '\u{e003}'), ('`', '\u{e004}'), ('[', '\u{e005}')];

/// Lets `@name`, `#12`, `*.md`, and a title such as `Fix: #12` or `[docs] Typos`, mean what they say.
fn mask(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let value = line
            .split_once(':')
            .filter(|(key, _)| key.eq_ignore_ascii_case("title"))
            .map(|(_, value)| value.trim_start());
        let is_tagged = |value: &str| value.split_once("] ").is_some_and(|(_, rest)| !rest.trim().is_empty());
        let is_plain =
            |value: &&str| !value.starts_with(['"', '\'', '>', '|', '[']) || value.starts_with('[') && is_tagged(value);
        let title_from = value.filter(is_plain).map_or(usize::MAX, |value| line.len() - value.len());
        for (at, c) in line.char_indices() {
            let next = line[at + c.len_utf8()..].chars().next().unwrap_or(' ');
            let is_text = match c {
                '@' | '`' => true,
                '#' => at > 0 && next.is_ascii_digit(),
                '*' => matches!(next, '*' | '.' | '/'),
                _ => at >= title_from,
            };
            masked.push(MASKS.iter().find(|(plain, _)| is_text && *plain == c).map_or(c, |(_, stand_in)| *stand_in));
        }
    }
    masked
}

fn unmask(text: &str) -> String {
    text.chars().map(|c| MASKS.iter().find(|(_, stand_in)| *stand_in == c).map_or(c, |(plain, _)| *plain)).collect()
}

//! The `match` of a `version_files` entry: literal text with placeholders.

use super::statement::{Field, Statement};
use crate::util::text::pattern;
use regex_lite::Regex;
use std::sync::LazyLock;

const NUMBER_NAMES: [&str; 3] = ["major", "minor", "patch"];
const MAX_VERSION_LENGTH: usize = 64;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{(?:version|(major|minor|patch)(?::0([1-9])(x)?)?)\}"));
/// What a version is in running text, where `-linux` or `.js` may follow it.
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\d+(\.\d+)+([-.]?(alpha|beta|rc|preview|pre|development|dev|post|snapshot|next|canary|nightly)([-.]?\d+)*|[-.]?[abm]\d+)*$",
    )
});

enum Part {
    Literal(String),
    /// Any run of spaces and tabs.
    Blank,
    /// A line end with the blanks around it, or the start or end of the file.
    LineEnd,
    Placeholder(Field),
}

pub struct Template(Vec<Part>);

impl Template {
    pub fn parse(source: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut offset = 0;
        for placeholder in PLACEHOLDER.captures_iter(source) {
            let Some(whole) = placeholder.get(0) else { continue };
            push_text(&mut parts, &source[offset..whole.start()]);
            offset = whole.end();
            let index =
                placeholder.get(1).and_then(|name| NUMBER_NAMES.iter().position(|known| *known == name.as_str()));
            parts.push(Part::Placeholder(index.map_or(Field::Version, |index| Field::Number {
                index,
                width: placeholder.get(2).and_then(|width| width.as_str().parse().ok()).unwrap_or(1),
                radix: if placeholder.get(3).is_some() { 16 } else { 10 },
            })));
        }
        if offset == 0 {
            return Err(format!("`{source}` has none of {{version}}, {{major}}, {{minor}} and {{patch}}"));
        }
        push_text(&mut parts, &source[offset..]);
        Ok(Self(parts))
    }

    /// The statements of every match in `text`, in order.
    pub fn find_statements(&self, text: &str) -> Vec<Statement> {
        let is_anchored = matches!(self.0.first(), Some(Part::LineEnd));
        let parts = self.0.iter().position(|part| matches!(part, Part::Literal(_) | Part::Placeholder(_)));
        let parts = &self.0[parts.unwrap_or(0)..];
        let starts: Box<dyn Iterator<Item = usize>> = match parts.first() {
            Some(Part::Literal(literal)) => Box::new(memchr::memmem::find_iter(text.as_bytes(), literal)),
            _ => Box::new((0..text.len()).filter(|&index| text.as_bytes()[index].is_ascii_digit())),
        };
        let mut statements = Vec::new();
        let mut previous_end = 0;
        for start in starts {
            let (before, rest) = text.split_at(start);
            let is_inside_word = rest.starts_with(is_word_character) && before.ends_with(is_word_character)
                || matches!(parts.first(), Some(Part::Placeholder(_))) && before.ends_with('.');
            if start < previous_end || is_inside_word {
                continue;
            }
            if is_anchored
                && !before.trim_end_matches([' ', '\t', '\u{feff}']).chars().next_back().is_none_or(|c| c == '\n')
            {
                continue;
            }
            let mut found = Vec::new();
            if match_parts(parts, text, start, &mut found) {
                previous_end = found.first().map_or(start, |last| last.span.end);
                statements.extend(found.into_iter().rev());
            }
        }
        statements
    }
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn push_text(parts: &mut Vec<Part>, text: &str) {
    for character in text.chars() {
        match (character, parts.last_mut()) {
            ('\r', _) | (' ' | '\t', Some(Part::Blank | Part::LineEnd)) => {}
            (' ' | '\t', _) => parts.push(Part::Blank),
            ('\n', Some(last @ Part::Blank)) => *last = Part::LineEnd,
            ('\n', _) => parts.push(Part::LineEnd),
            (_, Some(Part::Literal(literal))) => literal.push(character),
            _ => parts.push(Part::Literal(character.into())),
        }
    }
}

/// Whether `parts` match at `offset`. If so, `statements` gains theirs, last first.
fn match_parts(parts: &[Part], text: &str, mut offset: usize, statements: &mut Vec<Statement>) -> bool {
    let skip_blanks = |offset: usize| text.len() - text[offset..].trim_start_matches([' ', '\t', '\r']).len();
    for (index, part) in parts.iter().enumerate() {
        offset = match part {
            Part::Literal(literal) if text[offset..].starts_with(literal) => offset + literal.len(),
            Part::Blank if skip_blanks(offset) > offset => skip_blanks(offset),
            Part::LineEnd if skip_blanks(offset) == text.len() => text.len(),
            Part::LineEnd if text[skip_blanks(offset)..].starts_with('\n') => skip_blanks(skip_blanks(offset) + 1),
            Part::Placeholder(field) => {
                return match_placeholder(*field, &parts[index + 1..], text, offset, statements);
            }
            _ => return false,
        };
    }
    true
}

/// Matches the longest value of `field` at `start` that `following` can follow.
fn match_placeholder(
    field: Field,
    following: &[Part],
    text: &str,
    start: usize,
    statements: &mut Vec<Statement>,
) -> bool {
    let is_allowed = |byte: &u8| match field {
        Field::Version => byte.is_ascii_alphanumeric() || b".-".contains(byte),
        Field::Number { radix, .. } => char::from(*byte).is_digit(radix),
    };
    let longest = text[start..].bytes().take(MAX_VERSION_LENGTH).take_while(is_allowed).count();
    for end in (start + 1..=start + longest).rev() {
        let (value, rest) = (&text[start..end], &text[end..]);
        let is_valid = match field {
            Field::Version => value.starts_with(|c: char| c.is_ascii_digit()) && VERSION.is_match(value),
            Field::Number { width, .. } => width == 1 || value.len() == width,
        };
        // The last placeholder never matches the start of a longer version.
        let is_cut =
            following.is_empty() && rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit());
        if is_valid && !is_cut && match_parts(following, text, end, statements) {
            statements.push(Statement { span: start..end, field });
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::Template;

    #[test]
    fn a_template_matches_whole_values_in_its_context() {
        for (template, text, expected) in [
            ("/kit@{version}.js", "/kit@1.2.0.js /lib@3.0.0.js /kit@1.3.0-rc.1.js", "1.2.0 1.3.0-rc.1"),
            ("kit-{version}", "kit-1.2.0-linux.tar.gz toolkit-4.0.0 kit-1.2.0.", "1.2.0 1.2.0"),
            ("tag: {version}", "tag:\t 1.2.0\r\nold_tag: 1.1.0", "1.2.0"),
            ("\nversion: {version}\n", "\u{feff}version: 1.2.0 \r\n# version: 1.1.0\nversion: 1.0.0 x", "1.2.0"),
            ("name: kit\nversion: {version}", "name: lib\n version: 2.0\nname: kit\r\n  version: 1.2", "1.2"),
            ("\"{version}.0\"", "\"1.2.0.0\"", "1.2.0"),
            ("kit ~> {major}.{minor}", "kit ~> 1.22, kit ~> 1.10.5", "1 22"),
            ("N {major}{minor:02}{patch:02}", "N 110002", "11 00 02"),
            ("0x{major:02x}{minor:02x}{patch:02x}", "0x080b01", "08 0b 01"),
            ("{version} é", "11.2.0 é", "11.2.0"),
        ] {
            let statements = Template::parse(template).unwrap().find_statements(text);
            let values: Vec<_> = statements.into_iter().map(|statement| &text[statement.span]).collect();
            assert_eq!(values.join(" "), expected, "{template}");
        }
        assert!(Template::parse("version = {VERSION}").is_err());
    }
}

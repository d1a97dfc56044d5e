//! Parses `env_file`. Nothing is expanded: a value is taken whole, or its line is refused.
//!
//! The dotenv crates substitute `$NAME` unconditionally, which silently truncates a password.

use crate::util::text::{line_at, without_bom};

/// Never includes the value, which may be a secret.
#[derive(Debug, PartialEq)]
pub struct ParseError {
    pub line_number: usize,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    NotAnAssignment,
    UnclosedQuote,
    TextAfterQuote,
    VariableReference,
    Backslash,
    AmbiguousComment,
    UnexpectedCharacter,
}

impl Problem {
    /// Returns the cause and the next step.
    pub fn get_explanation(self) -> (&'static str, &'static str) {
        const QUOTE: &str = "put the value in single quotes, which keep every character";
        match self {
            Self::NotAnAssignment => ("the line is not NAME=value", "correct it, or start it with # for a comment"),
            Self::UnclosedQuote => ("the value's quote is not closed", "add the closing quote"),
            Self::TextAfterQuote => {
                ("text follows the value's closing quote", "put the whole value in one pair of quotes")
            }
            Self::VariableReference => (
                "the value refers to a variable, and variables are not expanded",
                "write the value out, or put it in single quotes to keep the $",
            ),
            Self::Backslash => ("the value has a backslash that may be an escape", QUOTE),
            Self::AmbiguousComment => ("the # may start a comment or belong to the value", QUOTE),
            Self::UnexpectedCharacter => (
                "the value has a curly quote, a no-break space or an invisible character",
                "type it again with plain characters, or put it in straight single quotes",
            ),
        }
    }
}

/// Returns the assignments in order. `is_inherited` says whether aidlc's own environment has a variable.
pub fn parse(text: &str, is_inherited: impl Fn(&str) -> bool) -> Result<Vec<(String, String)>, ParseError> {
    let text = without_bom(text).replace("\r\n", "\n").replace('\r', "\n");
    let mut entries: Vec<(String, String)> = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = split_line(rest).1.trim_start();
            continue;
        }
        let is_defined = |name: &str| is_inherited(name) || entries.iter().any(|(defined, _)| defined == name);
        let (name, value, remainder) = parse_assignment(rest, &is_defined)
            .map_err(|problem| ParseError { line_number: line_at(&text, text.len() - rest.len()), problem })?;
        entries.push((name.to_owned(), value));
        rest = remainder.trim_start();
    }
    Ok(entries)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Returns the name, the value and the text after the assignment.
fn parse_assignment<'a>(
    text: &'a str,
    is_defined: &dyn Fn(&str) -> bool,
) -> Result<(&'a str, String, &'a str), Problem> {
    let (name, after_name) = text.split_once('=').ok_or(Problem::NotAnAssignment)?;
    let name = match name.split_once([' ', '\t']) {
        Some(("export", exported)) if !exported.trim().is_empty() => exported,
        _ => name,
    };
    let name = name.trim_matches([' ', '\t']);
    let is_valid_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| is_name_character(c) || c == '.');
    if !is_valid_name {
        return Err(Problem::NotAnAssignment);
    }
    let start = after_name.trim_start_matches([' ', '\t']);
    let (value, after_value) = if let Some(quoted) = start.strip_prefix('\'') {
        quoted.split_once('\'').map(|(value, rest)| (value.to_owned(), rest)).ok_or(Problem::UnclosedQuote)?
    } else if let Some(quoted) = start.strip_prefix('"') {
        parse_double_quoted(quoted, is_defined)?
    } else {
        parse_unquoted(after_name, is_defined)?
    };
    let (trailer, rest) = split_line(after_value);
    if !trailer.trim().is_empty() && !trailer.trim_start().starts_with('#') {
        return Err(Problem::TextAfterQuote);
    }
    if value.contains('\0') {
        return Err(Problem::UnexpectedCharacter);
    }
    Ok((name, value, rest))
}

fn parse_double_quoted<'a>(text: &'a str, is_defined: &dyn Fn(&str) -> bool) -> Result<(String, &'a str), Problem> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        value.push(match characters.next().ok_or(Problem::UnclosedQuote)? {
            '"' => return Ok((value, characters.as_str())),
            '$' if is_reference(characters.as_str(), is_defined) => return Err(Problem::VariableReference),
            '\\' => match characters.next() {
                Some('n') => '\n',
                Some(escaped @ ('\\' | '"' | '\'' | '$')) => escaped,
                _ => return Err(Problem::Backslash),
            },
            c => c,
        });
    }
}

fn parse_unquoted<'a>(text: &'a str, is_defined: &dyn Fn(&str) -> bool) -> Result<(String, &'a str), Problem> {
    let line = split_line(text).0;
    let comment_index =
        line.match_indices('#').map(|(index, _)| index).find(|&index| line[..index].ends_with([' ', '\t']));
    if comment_index.is_some_and(|index| line[index + 1..].starts_with(|c: char| !c.is_whitespace())) {
        return Err(Problem::AmbiguousComment);
    }
    let (value, rest) = text.split_at(comment_index.unwrap_or(line.len()));
    let value = value.trim_matches([' ', '\t']);
    if value.contains('\\') {
        return Err(Problem::Backslash);
    }
    if value.split('$').skip(1).any(|after_dollar| is_reference(after_dollar, is_defined)) {
        return Err(Problem::VariableReference);
    }
    let is_invisible = |c: char| c.is_whitespace() && !c.is_ascii() || matches!(c, '\u{200b}' | '\u{feff}');
    if value.starts_with(['“', '”', '‘', '’']) || value.contains(is_invisible) {
        return Err(Problem::UnexpectedCharacter);
    }
    Ok((value.to_owned(), rest))
}

/// Whether the writer of the `$` before `text` may expect a substitution.
fn is_reference(text: &str, is_defined: &dyn Fn(&str) -> bool) -> bool {
    let name = text.split(|c| !is_name_character(c)).next().unwrap_or_default();
    text.starts_with(['{', '(']) || !name.is_empty() && is_defined(name)
}

#[cfg(test)]
mod tests {
    use super::{ParseError, Problem, parse};

    #[test]
    fn values_are_whole() {
        for (text, expected) in [
            ("A=pa$$w$rd$", "pa$$w$rd$"),
            ("A=\"$2b$10$abc\"", "$2b$10$abc"),
            ("A='${HOME} \\n # \"'", "${HOME} \\n # \""),
            ("A=#a#b", "#a#b"),
            ("A=it's\"b\"==", "it's\"b\"=="),
            ("\u{feff}# note\r\n\r\n export A = two words # note\r\n", "two words"),
            ("A=\"one\r\ntwo\\n\\$HOME\\\"\" # note", "one\ntwo\n$HOME\""),
            ("A= # note", ""),
        ] {
            assert_eq!(parse(text, |name| name == "HOME"), Ok(vec![("A".into(), expected.into())]), "{text}");
        }
    }

    #[test]
    fn ambiguous_lines_are_refused_by_number() {
        for (line, problem) in [
            ("A=$HOME/bin", Problem::VariableReference),
            ("A=\"x$FIRST\"", Problem::VariableReference),
            ("A=${UNSET}", Problem::VariableReference),
            ("A=$(cat token)", Problem::VariableReference),
            ("A=a\\$b", Problem::Backslash),
            ("A=\"a\\qb\"", Problem::Backslash),
            ("A=a #b", Problem::AmbiguousComment),
            ("A='a", Problem::UnclosedQuote),
            ("A='a'b", Problem::TextAfterQuote),
            ("A=“a”", Problem::UnexpectedCharacter),
            ("A='\0'", Problem::UnexpectedCharacter),
            ("A: b", Problem::NotAnAssignment),
        ] {
            let text = format!("FIRST=1\n\n{line}\nLAST=1\n");
            assert_eq!(parse(&text, |name| name == "HOME"), Err(ParseError { line_number: 3, problem }), "{line}");
        }
    }
}

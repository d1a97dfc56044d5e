//! A command in the config: a shell line or an argument list.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected a command: a string, or a list of strings")]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

impl Command {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Shell(line) => line.trim().is_empty(),
            Self::Argv(words) => words.first().is_none_or(String::is_empty),
        }
    }

    /// The arguments to run, with each `{name}` filled in; quoted, in a shell line.
    pub fn argv(&self, placeholders: &[(&str, String)]) -> Vec<String> {
        match self {
            Self::Argv(words) => words.iter().map(|word| fill(word, placeholders, |_, value| value.into())).collect(),
            Self::Shell(line) => vec!["sh".into(), "-c".into(), fill(line, placeholders, quote_after)],
        }
    }

    /// The words to put before another command.
    pub fn prefix(&self, placeholders: &[(&str, String)]) -> Vec<String> {
        match self {
            Self::Argv(_) => self.argv(placeholders),
            Self::Shell(line) => {
                let mut argv = Self::Shell(format!("exec {} \"$@\"", line.trim())).argv(placeholders);
                argv.push("wrapper".into());
                argv
            }
        }
    }

    /// The arguments, or the words of a shell line.
    pub fn list_words(&self) -> Vec<String> {
        match self {
            Self::Argv(words) => words.clone(),
            Self::Shell(line) => shlex::split(&line.replace(';', " ")).unwrap_or_default(),
        }
    }

    /// The program, where it can be told without running a shell.
    pub fn program(&self) -> Option<&str> {
        match self {
            Self::Argv(words) => words.first().map(String::as_str),
            Self::Shell(line) => {
                const BUILTINS: &[&str] = &["cd", "exec", "exit", "export", "set", "source", "trap", "umask", "ulimit"];
                let is_plain = |c: char| c.is_alphanumeric() || " \t-_./,{}".contains(c);
                let first = line.split_whitespace().next()?;
                (line.trim().chars().all(is_plain) && !BUILTINS.contains(&first)).then_some(first)
            }
        }
    }

    /// Rewrites a program named by a relative path.
    pub(super) fn anchor(&mut self, resolve: impl Fn(&str) -> Option<String>) {
        match self {
            Self::Argv(words) => {
                words.iter_mut().take(2).for_each(|word| *word = resolve(word).unwrap_or(word.clone()))
            }
            Self::Shell(line) => {
                let (first, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
                if let Some(path) = resolve(first) {
                    *line = format!("{} {rest}", quote(&path));
                }
            }
        }
    }
}

/// Replaces each `{name}` with `escape(preceding_text, value)`, in one pass. `${name}` is a shell variable, and stays.
fn fill(text: &str, placeholders: &[(&str, String)], escape: impl Fn(&str, &str) -> String) -> String {
    let mut filled = String::new();
    let mut copied_length = 0;
    for (start, _) in text.match_indices('{') {
        if let Some((name, _)) = text[start + 1..].split_once('}')
            && let Some((_, value)) = placeholders.iter().find(|(known, _)| *known == name)
            && !text[..start].ends_with('$')
        {
            filled += &text[copied_length..start];
            filled += &escape(&text[..start], value);
            copied_length = start + name.len() + 2;
        }
    }
    filled + &text[copied_length..]
}

/// Quotes `value` so that a shell reads it literally after `preceding_text`, which may end inside quotes.
fn quote_after(preceding_text: &str, value: &str) -> String {
    // The open quotes and parentheses, innermost last.
    let mut open = Vec::new();
    let mut characters = preceding_text.chars();
    let mut previous = ' ';
    while let Some(character) = characters.next() {
        match (open.last().copied(), character) {
            (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') => drop(open.pop()),
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (Some('"'), '(') if previous == '$' => open.push(character),
            (Some('"'), _) => {}
            (_, '#') if previous.is_whitespace() => drop(characters.find(|&next| next == '\n')),
            (_, '\'' | '"' | '(') => open.push(character),
            _ => {}
        }
        previous = character;
    }
    match open.last() {
        Some(delimiter @ ('\'' | '"')) if quote(value) != value => format!("{delimiter}{}{delimiter}", quote(value)),
        _ => quote(value),
    }
}

pub fn quote(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "''".into(), Into::into)
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(line) => f.write_str(line.trim()),
            Self::Argv(words) => f.write_str(&words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Command;

    #[test]
    fn placeholders_are_filled_once_and_quoted_for_their_context() {
        let placeholders = [("tmp", "/it's {home}".to_owned()), ("home", "/h".to_owned())];
        for (line, expected) in [
            ("{tmp}", "/it's {home}"),
            ("\"{tmp}/x\"", "/it's {home}/x"),
            ("'a={tmp}'", "a=/it's {home}"),
            ("# it's a comment\n{tmp}", "/it's {home}"),
            ("${tmp}{home}{other}", "${tmp}/h{other}"),
        ] {
            let argv = Command::Shell(line.into()).argv(&placeholders);
            assert_eq!(shlex::split(&argv[2]), Some(vec![expected.into()]), "{line}");
        }
        assert_eq!(Command::Argv(vec!["${home}:{tmp}".into()]).argv(&placeholders), ["${home}:/it's {home}"]);
    }
}

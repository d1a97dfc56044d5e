//! Splits shell text into simple commands. It evaluates nothing, and accepts any input.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

/// Stands in a word for an expansion whose value is unknown.
pub const UNKNOWN: char = '$';

const MAX_NESTING: usize = 32;
const MAX_VALUE_BYTES: usize = 4096;

/// Words that run the rest of their command.
const PREFIXES: &[&str] = &[
    "!",
    "{",
    "if",
    "then",
    "elif",
    "else",
    "while",
    "until",
    "do",
    "time",
    "exec",
    "command",
    "env",
    "nice",
    "nohup",
    "sudo",
    "timeout",
    "xargs",
    "xvfb-run",
    "cross-env",
    "dotenv",
    "npx",
    "bunx",
    "corepack",
    "c8",
    "nyc",
    "export",
];

/// Tools whose `run` or `exec` subcommand runs the rest of the command.
const ENVIRONMENT_RUNNERS: &[&str] = &["uv", "poetry", "pipenv", "pdm", "hatch", "bundle", "mise", "conda", "coverage"];

struct Parser<'a> {
    characters: Peekable<Chars<'a>>,
    variables: HashMap<String, String>,
    commands: Vec<Vec<String>>,
}

/// The words of each simple command in `script`, from its program on, with known variables expanded.
pub fn parse_commands(script: &str) -> Vec<Vec<String>> {
    let mut parser = Parser { characters: script.chars().peekable(), variables: HashMap::new(), commands: Vec::new() };
    parser.parse_list(None, 0);
    parser.commands
}

impl Parser<'_> {
    fn parse_list(&mut self, terminator: Option<char>, depth: usize) {
        let mut words = Vec::new();
        let mut word = String::new();
        let mut quote = None;
        while let Some(character) = self.characters.next() {
            match (quote, character) {
                (Some(open), _) if character == open => quote = None,
                (Some('\''), _) => word.push(character),
                (_, '\\') => word.extend(self.characters.next().filter(|&escaped| escaped != '\n')),
                (None, _) if Some(character) == terminator => break,
                (_, '$' | '`') => word += &self.parse_expansion(character, depth),
                (Some(_), _) => word.push(character),
                (None, '\'' | '"') => quote = Some(character),
                (None, '#') if word.is_empty() => while self.characters.next_if(|&next| next != '\n').is_some() {},
                (None, ' ' | '\t' | '\r' | '<') => words.push(std::mem::take(&mut word)),
                (None, '\n' | ';' | '&' | '|' | '(' | ')') => {
                    words.push(std::mem::take(&mut word));
                    self.add_command(std::mem::take(&mut words));
                }
                (None, _) => word.push(character),
            }
        }
        words.push(word);
        self.add_command(words);
    }

    /// Consumes the expansion that `start` opens, and returns its value.
    fn parse_expansion(&mut self, start: char, depth: usize) -> String {
        if start == '`' || self.characters.next_if_eq(&'(').is_some() {
            if depth < MAX_NESTING {
                self.parse_list(Some(if start == '`' { '`' } else { ')' }), depth + 1);
            }
            return UNKNOWN.into();
        }
        let name: String = if self.characters.next_if_eq(&'{').is_some() {
            self.characters.by_ref().take_while(|&next| next != '}').collect()
        } else {
            std::iter::from_fn(|| self.characters.next_if(|&next| next.is_alphanumeric() || next == '_')).collect()
        };
        let default = name.split_once(":-").map(|(_, default)| default.to_owned());
        self.variables.get(&name).cloned().or(default).unwrap_or(UNKNOWN.into())
    }

    fn add_command(&mut self, mut words: Vec<String>) {
        words.retain(|word| !word.is_empty());
        let mut rest = &words[..];
        if let [keyword, name, _, value, ..] = rest
            && keyword == "for"
        {
            self.variables.insert(name.clone(), value.clone());
        }
        while let [first, following @ ..] = rest {
            let program = first.strip_prefix("/usr/bin/").unwrap_or(first);
            let is_prefix_argument =
                rest.len() < words.len() && first.starts_with(|c: char| c == '-' || c.is_numeric());
            rest = if let Some((name, value)) = first.split_once('=').filter(|(name, _)| !name.contains(['/', '-'])) {
                if value.len() <= MAX_VALUE_BYTES {
                    self.variables.insert(name.into(), value.into());
                }
                following
            } else if PREFIXES.contains(&program) || is_prefix_argument {
                following
            } else if let [subcommand, following @ ..] = following
                && ENVIRONMENT_RUNNERS.contains(&program)
                && ["run", "exec"].contains(&subcommand.as_str())
            {
                following
            } else {
                self.commands.push(rest.to_vec());
                return;
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse_commands;

    #[test]
    fn splits_commands_and_removes_their_prefixes() {
        let script =
            "# it's a comment\nX=b.sh; if CI=1 timeout 5 sh 'a b' \\\n -v; then . \"$(dirname \"$0\")/$X\"; fi";
        let commands: Vec<_> = parse_commands(script).iter().map(|words| words.join(",")).collect();
        assert_eq!(commands, ["sh,a b,-v", "dirname,$", ".,$/b.sh", "fi"]);
    }
}

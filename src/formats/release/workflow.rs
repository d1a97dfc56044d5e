//! Which tags start a GitHub Actions workflow.

use crate::util::text::without_bom;
use granit_parser::{Event, Parser};
use regex_lite::{Regex, escape};

pub const WORKFLOW_DIRECTORIES: [&str; 3] = [".github/workflows", ".gitea/workflows", ".forgejo/workflows"];

/// A workflow with patterns in `on.push.tags`.
pub struct TagWorkflow {
    pub file_name: String,
    patterns: Vec<String>,
}

impl TagWorkflow {
    /// None if the workflow has no such patterns, or is not YAML.
    pub fn parse(file_name: &str, text: &str) -> Option<Self> {
        let mut patterns = Vec::new();
        // For each open mapping, the key whose value is being read. A sequence has no entry.
        let mut keys: Vec<Option<String>> = Vec::new();
        let mut is_mapping = Vec::new();
        for event in Parser::new_from_str(without_bom(text)) {
            match event.ok()?.0 {
                Event::MappingStart { .. } => {
                    keys.push(None);
                    is_mapping.push(true);
                    continue;
                }
                Event::SequenceStart { .. } => {
                    is_mapping.push(false);
                    continue;
                }
                Event::Scalar { value, .. } if is_mapping.last() == Some(&true) && keys.last() == Some(&None) => {
                    *keys.last_mut()? = Some(value.into_owned());
                    continue;
                }
                Event::Scalar { value, .. } => {
                    if keys.iter().flatten().eq(["on", "push", "tags"]) {
                        patterns.push(value.into_owned());
                    }
                }
                Event::MappingEnd { .. } => drop((keys.pop(), is_mapping.pop())),
                Event::SequenceEnd { .. } => drop(is_mapping.pop()),
                Event::Alias { .. } => {}
                _ => continue,
            }
            // A value has ended.
            if is_mapping.last() == Some(&true) {
                *keys.last_mut()? = None;
            }
        }
        (!patterns.is_empty()).then(|| Self { file_name: file_name.into(), patterns })
    }

    /// The last pattern that matches decides, and one that starts with `!` excludes.
    pub fn is_started_by(&self, tag: &str) -> bool {
        let matches = |pattern: &&String| {
            convert_pattern(pattern.trim_start_matches('!')).is_some_and(|regex| regex.is_match(tag))
        };
        self.patterns.iter().rfind(matches).is_some_and(|pattern| !pattern.starts_with('!'))
    }
}

/// In a filter pattern `?`, `+` and `[...]` mean what they do in a regular expression, and `*` stops at a `/`.
fn convert_pattern(pattern: &str) -> Option<Regex> {
    let mut source = String::new();
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '*' if characters.next_if_eq(&'*').is_some() => source.push_str(".*"),
            '*' => source.push_str("[^/]*"),
            '?' | '+' | '[' | ']' | '-' => source.push(character),
            '\\' => source.push_str(&escape(&characters.next()?.to_string())),
            _ => source.push_str(&escape(&character.to_string())),
        }
    }
    Regex::new(&format!("^{source}$")).ok()
}

#[cfg(test)]
mod tests {
    use super::TagWorkflow;

    #[test]
    fn a_workflow_is_started_only_by_tags_that_its_patterns_match() {
        for (triggers, tag, expected) in [
            ("{push: {branches: [main], tags: 'v*'}}", "v1.2.0", true),
            ("\n  push:\n    # Releases\n    tags:\n      - 'v[0-9]+.[0-9]+.[0-9]+'", "v1.20.0", true),
            ("\r\n  push:\r\n    tags: v*", "1.2.3", false),
            ("{push: {tags: ['v?[0-9]+.*']}}", "1.2", true),
            ("{push: {tags: ['v*-rc*']}}", "v1.0.0", false),
            ("{push: {tags: ['docs-*']}}", "v1.2.0", false),
            ("{push: {tags: ['*']}}", "kit/v1.2.0", false),
            ("{push: {tags: ['**', '!v1.*']}}", "v1.2.0", false),
            ("{push: {branches: ['**']}, pull_request: {tags: ['**']}}", "v1.2.0", false),
        ] {
            let workflow = TagWorkflow::parse("a.yml", &format!("name: A\non: {triggers}\njobs: {{}}\n"));
            assert_eq!(workflow.is_some_and(|workflow| workflow.is_started_by(tag)), expected, "{triggers}");
        }
    }
}

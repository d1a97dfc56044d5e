//! Recognizes test files, and whether an edit has removed all of their tests.

use super::{get_file_name, is_binary};
use crate::util::text::pattern;
use regex_lite::Regex;
use std::sync::LazyLock;

fn is_test_word(word: &str) -> bool {
    ["test", "tests", "spec", "specs"].iter().any(|known| word.eq_ignore_ascii_case(known))
}

fn has_test_suffix(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name);
    stem.ends_with("Test") || stem.ends_with("Tests")
}

pub fn is_test_file(path: &str) -> bool {
    let (directories, name) = path.rsplit_once('/').unwrap_or(("", path));
    directories.split('/').any(|directory| is_test_word(directory.trim_matches('_')))
        || name.split(['.', '_', '-']).any(is_test_word)
        || has_test_suffix(name)
}

/// Whether `path` is named as the tests of one subject, like `test_parser.py`, and not as a runner, like `run_tests.py`.
pub(super) fn is_test_case_file(path: &str) -> bool {
    let name = get_file_name(path);
    let words: Vec<_> = name.rsplit_once('.').map_or(name, |(stem, _)| stem).split(['.', '_', '-']).collect();
    let is_runner = words.iter().any(|word| ["run", "runner", "all", "ci", "check"].contains(word));
    !is_runner && (words.len() > 1 && words.iter().any(|word| is_test_word(word)) || has_test_suffix(name))
}

/// Whether a test file had code and now has none, or had tests or assertions and now has neither.
pub fn is_emptied(old_content: &[u8], new_content: &[u8]) -> bool {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"#\[[\w:]*test|\b(def|func|fn|function) +[Tt]est|@[Tt]est|\[(Test|Fact|Theory)|\bTEST\w*\(",
            r#"|\b(it|test)(\.\w+)*\s*[('"]|[Aa]ssert|ASSERT|\bexpect\s*[({]"#
        ))
    });
    if is_binary(new_content) {
        return false;
    }
    let new_code = extract_code(new_content);
    if TEST.is_match(&new_code) {
        return false;
    }
    let old_code = extract_code(old_content);
    TEST.is_match(&old_code) || new_code.is_empty() && !old_code.is_empty()
}

/// The lines of `content` without comments, docstrings, imports and statements that do nothing.
fn extract_code(content: &[u8]) -> String {
    const BLOCK_COMMENTS: [(&str, &str); 4] = [("/*", "*/"), ("\"\"\"", "\"\"\""), ("'''", "'''"), ("<!--", "-->")];
    const SKIPPED_PREFIXES: &[&str] =
        &["//", "-- ", "import ", "from ", "use ", "using ", "package ", "require ", "set -"];
    const EMPTY_STATEMENTS: &[&str] = &["", "pass", "...", ":", "true", "exit", "exit 0", "export {}", "'use strict'"];
    let mut code = String::new();
    let mut block_end = None;
    for line in crate::util::text::without_bom(&String::from_utf8_lossy(content)).lines().map(str::trim) {
        if let Some(end) = block_end {
            block_end = if line.contains(end) { None } else { Some(end) };
        } else if let Some((start, end)) = BLOCK_COMMENTS.into_iter().find(|(start, _)| line.starts_with(start)) {
            block_end = if line[start.len()..].contains(end) { None } else { Some(end) };
        } else if !(line.starts_with('#') && !line.starts_with("#[")
            || SKIPPED_PREFIXES.iter().any(|prefix| line.starts_with(prefix))
            || line.contains("= require(")
            || EMPTY_STATEMENTS.contains(&line.trim_end_matches(';')))
        {
            code.extend([line, "\n"]);
        }
    }
    // An unterminated block was the end of a string literal, so the lines after it are code.
    if block_end.is_some() { String::from_utf8_lossy(content).into_owned() } else { code }
}

#[cfg(test)]
mod tests {
    use super::is_emptied;

    #[test]
    fn a_file_is_emptied_once_it_has_no_test_or_no_code() {
        let python = "import unittest\ndef test_sum():\n    assert sum([1]) == 1\n";
        for (old, new, expected) in [
            (python, "", true),
            (python, "import unittest\n\"\"\"\ndef test_sum():\n\"\"\"\n# assert\npass\n", true),
            ("#[test]\nfn adds() {}\n", "fn helper() {}\n", true),
            ("[ 1 = 1 ]\n", "#!/bin/sh\nexit 0\n", true),
            (python, "def test_max():\n    assert max([1]) == 1\n", false),
            ("expected output\n", "other output\n", false),
            ("# A package.\n", "", false),
        ] {
            assert_eq!(is_emptied(old.as_bytes(), new.as_bytes()), expected, "{new}");
        }
    }
}

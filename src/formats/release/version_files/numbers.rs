//! A version that is stated as separate numbers: `MAJOR`, `MINOR` and `PATCH`, or a tuple.

use super::labels::{Hints, Owner, classify_owner, is_comment, is_historical, list_lines_with, split_words};
use super::statement::Statement;
use crate::util::text::pattern;
use regex_lite::Regex;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The words for the third number, in order of preference.
const PATCH_WORDS: [&str; 11] = [
    "patch",
    "patchlevel",
    "micro",
    "tiny",
    "teeny",
    "subminor",
    "bugfix",
    "maintenance",
    "revision",
    "release",
    "build",
];

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"([A-Za-z_]\w*)["']?(?:(?:\s*:\s*\w+|\s+u?int\d*)?\s*[:?]?=>?\s*|\s*[:,>]\s*|\s+)[("']?(\d+)[uUL]?(?:[^\w.]|$)"#,
    )
});
static TUPLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)(\w*version\w*)(?:\s*:[^=]+)?\s*=\s*(?:new )?[\w.:]*[(\[{]\s*(\d+),\s*(\d+)(?:,\s*(\d+))?([^)\]}]*)")
});
static PRERELEASE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)["'][-.]?(alpha|beta|rc|dev|development|pre|snapshot|candidate|a|b)[.\d]*["']"#));
static SUFFIX_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)^[^"']*(pre|pre_?release|suffix|extra|build|stage)\w*[\s:=]+["'][^"']*["'][\s;,)]*$"#)
});

struct Group {
    owner: Owner,
    statements: Vec<Statement>,
}

/// The numbers that belong to `string_owner`, the owner of the file's version string, or else to the project.
pub fn find_statements(
    path: &str,
    text: &str,
    hints: Hints,
    string_owner: Option<&Owner>,
    has_known_version: bool,
) -> Result<Vec<Statement>, String> {
    let mut groups = list_labelled_groups(text, hints);
    let has_labelled_groups = !groups.is_empty();
    groups.extend(list_tuples(path, text, hints)?);
    groups.retain(|group| group.owner != Owner::Foreign);
    let is_own = |group: &Group| group.owner == Owner::Project || Some(&group.owner) == string_owner;
    if string_owner.is_some() || has_known_version || groups.iter().any(is_own) {
        groups.retain(is_own);
    } else if groups.iter().any(|group| group.owner != groups[0].owner) {
        return Err(format!("{path} has several major and minor versions: {}", super::format_match_advice(path)));
    }
    if has_labelled_groups && !groups.is_empty() {
        let lines = list_lines_with(text, &["pre", "suffix", "extra", "build", "stage"]);
        let is_suffix = |line: &&str| !is_comment(line) && PRERELEASE.is_match(line) && SUFFIX_LABEL.is_match(line);
        if let Some(line) = lines.into_iter().find(is_suffix) {
            return Err(describe_prerelease(path, line));
        }
    }
    Ok(groups.into_iter().flat_map(|group| group.statements).collect())
}

fn describe_prerelease(path: &str, line: &str) -> String {
    format!(
        "{path} marks a pre-release apart from its numbers, in `{}`: remove the mark, or edit the file in `release.prepare`",
        line.trim()
    )
}

fn list_labelled_groups(text: &str, hints: Hints) -> Vec<Group> {
    let keywords: Vec<_> = ["major", "minor"].into_iter().chain(PATCH_WORDS).collect();
    // By the label's other words, then by keyword.
    let mut numbers: BTreeMap<Vec<String>, BTreeMap<String, Vec<&str>>> = BTreeMap::new();
    for line in list_lines_with(text, &keywords).into_iter().filter(|line| !is_comment(line)) {
        for found in NUMBER.captures_iter(line) {
            let mut words = split_words(&found[1]);
            words.retain(|word| word != "level");
            let index = keywords.iter().find_map(|keyword| words.iter().position(|word| word == keyword));
            if let Some((index, digits)) = index.zip(found.get(2)) {
                let keyword = words.remove(index);
                numbers.entry(words).or_default().entry(keyword).or_default().push(digits.as_str());
            }
        }
    }
    let create_group = |(words, values): (Vec<String>, BTreeMap<String, Vec<&str>>)| {
        let patch = PATCH_WORDS.iter().find_map(|word| values.get(*word));
        let mut statements = Vec::new();
        for (index, digits) in [values.get("major")?, values.get("minor")?].into_iter().chain(patch).enumerate() {
            // A name that is assigned twice is a variable.
            let [digits] = digits.as_slice() else { return None };
            statements.push(Statement::from_number(text, digits, index));
        }
        Some(Group { owner: classify_owner(&words, hints), statements })
    };
    numbers.into_iter().filter_map(create_group).collect()
}

fn list_tuples(path: &str, text: &str, hints: Hints) -> Result<Vec<Group>, String> {
    let mut groups = Vec::new();
    for line in list_lines_with(text, &["version"]).into_iter().filter(|line| !is_comment(line) && !is_historical(line))
    {
        let Some(found) = TUPLE.captures(line) else { continue };
        let owner = classify_owner(&split_words(&found[1]), hints);
        if owner == Owner::Project && PRERELEASE.is_match(&found[5]) {
            return Err(describe_prerelease(path, line));
        }
        let numbers =
            (0..3).filter_map(|index| Some(Statement::from_number(text, found.get(index + 2)?.as_str(), index)));
        groups.push(Group { owner, statements: numbers.collect() });
    }
    Ok(groups)
}

//! The kinds of section in an entry, and their usual names.

use super::title::list_words;
use crate::model::ItemType;
use crate::util::text::pattern;
use regex_lite::Regex;
use std::sync::LazyLock;

/// In the order that sections have where the file shows none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    Breaking,
    Features,
    Improvements,
    Changes,
    Removals,
    Fixes,
    Security,
    Documentation,
    Other,
}

impl Category {
    /// The sections that can hold a change of `kind`, the best first.
    pub fn list_for(kind: ItemType) -> &'static [Self] {
        match kind {
            ItemType::Breaking => &[Self::Breaking, Self::Changes],
            ItemType::Feature => &[Self::Features, Self::Improvements],
            ItemType::Bug => &[Self::Fixes],
            ItemType::Docs => &[Self::Documentation, Self::Other, Self::Changes],
            ItemType::Chore => &[Self::Other, Self::Changes],
        }
    }
}

/// The name of a section for changes of `kind`, in Keep a Changelog's vocabulary or else conventional-changelog's.
pub fn get_default_name(kind: ItemType, is_keep_a_changelog: bool) -> &'static str {
    match (kind, is_keep_a_changelog) {
        (ItemType::Feature, true) => "Added",
        (ItemType::Bug, true) => "Fixed",
        (_, true) => "Changed",
        (ItemType::Breaking, false) => "Breaking Changes",
        (ItemType::Feature, false) => "Features",
        (ItemType::Bug, false) => "Bug Fixes",
        (ItemType::Docs | ItemType::Chore, false) => "Other",
    }
}

/// The words of a section's name, without markup and emoji.
pub fn list_name_words(name: &str) -> Vec<String> {
    static SHORTCODE: LazyLock<Regex> = LazyLock::new(|| pattern(r":[a-z_]+:|<[^>]*>"));
    list_words(&SHORTCODE.replace_all(name, ""))
}

/// None if `name` is not a kind of change, as the name of a component is not.
pub fn classify_section(name: &str) -> Option<Category> {
    const KEYWORDS: &[(Category, &[&str])] = &[
        (Category::Breaking, &["breaking", "incompatible", "incompatibilities"]),
        (Category::Security, &["security"]),
        (Category::Documentation, &["documentation", "docs", "doc"]),
        (Category::Removals, &["removed", "removals", "deprecated", "deprecations", "deprecation"]),
        (Category::Features, &["added", "add", "additions", "features", "feature", "feat"]),
        (Category::Fixes, &["fixed", "fixes", "fix", "bugfixes", "bugfix", "bugs", "bug"]),
        (Category::Other, &["other", "others", "misc", "miscellaneous", "chore", "chores", "maintenance", "internal"]),
        (Category::Improvements, &["enhancements", "enhancement", "improvements", "improvement", "improved"]),
        (Category::Changes, &["changed", "changes", "change", "updates"]),
    ];
    const QUALIFIERS: &[&str] = &[
        "new",
        "major",
        "minor",
        "patch",
        "and",
        "backward",
        "backwards",
        "tasks",
        "what",
        "s",
        "in",
        "behavior",
        "behaviour",
        "notable",
        "implemented",
        "general",
        "trivial",
        "small",
        "issues",
        "release",
        "this",
    ];
    if name.len() > 100 {
        return None;
    }
    let mut words = list_name_words(name);
    // Hoe counts them: `2 bug fixes`.
    words.retain(|word| word.parse::<u32>().is_err());
    let is_keyword = |word: &str| KEYWORDS.iter().any(|(_, keywords)| keywords.contains(&word));
    match words.join(" ").as_str() {
        "major changes" => Some(Category::Breaking),
        "minor changes" | "new" => Some(Category::Features),
        "patch changes" => Some(Category::Fixes),
        _ if !words.iter().all(|word| is_keyword(word) || QUALIFIERS.contains(&word.as_str())) => None,
        _ => KEYWORDS
            .iter()
            .find(|(_, keywords)| words.iter().any(|word| keywords.contains(&word.as_str())))
            .map(|(category, _)| *category),
    }
}

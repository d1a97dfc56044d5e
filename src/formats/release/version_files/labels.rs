//! The version in source code and settings, found by the name that it is assigned to.

use super::numbers;
use super::statement::{Statement, has_same_numbers, is_same_version};
use super::xml::split_into_numbers;
use crate::util::text::{contains_any, format_list, line_at, pattern, without_bom};
use regex_lite::Regex;
use std::sync::LazyLock;

/// Longer lines are generated code or data.
const MAX_LINE_LENGTH: usize = 1000;

/// The groups are the label, the separator with any type or constructor, and the version.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)([\w-]*version\w*|\bvsn|\brelease|\bstable tag)((?:["'\]]*(?:\[\]|\s*:\s*[\w&'\[\] .]+?|\s+string)?\s*(?:[:?]?=>?|[:,(>])\s*|\s+)(?:(?:new )?[\w.:]+\()?[@\[]?["'`]?)v?(\d+\.\d+(?:[\w.+-]*\w)?)"#,
    )
});
static HISTORICAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)deprecat|\b(since|added|introduced|removed|changed|fixed|new in|as of|prior to|before|until|from v?\d|starting|upgrad\w+|migrat\w+)\b|version(added|changed)",
    )
});

/// Words that make a label that of something other than the project.
const FOREIGN_WORDS: [&str; 24] = [
    "min",
    "minimum",
    "max",
    "required",
    "api",
    "abi",
    "so",
    "schema",
    "protocol",
    "format",
    "python",
    "ruby",
    "php",
    "go",
    "node",
    "rust",
    "cmake",
    "compat",
    "compatible",
    "previous",
    "last",
    "old",
    "supported",
    "spec",
];
/// Words that add nothing to `version` in a label.
const NEUTRAL_WORDS: [&str; 24] = [
    "version",
    "ver",
    "vsn",
    "string",
    "str",
    "name",
    "number",
    "full",
    "text",
    "info",
    "tuple",
    "project",
    "package",
    "app",
    "lib",
    "library",
    "current",
    "release",
    "module",
    "plugin",
    "mod",
    "stable",
    "tag",
    "marketing",
];

/// Whom a label such as `KIT_VERSION` gives the version of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The label is only `version`, or has the project's name.
    Project,
    /// The label's other words, which may be the project's name or a dependency's.
    Unknown(String),
    Foreign,
}

/// How surely an assignment states the project's version, surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Declaration,
    /// An argument or a field, after other code on its line.
    Argument,
    UnknownOwner,
    Comment,
}

struct Assignment<'a> {
    label: &'a str,
    version: &'a str,
    owner: Owner,
    rank: Rank,
    indent: usize,
}

/// What the file's surroundings say about it.
#[derive(Clone, Copy)]
pub struct Hints<'a> {
    /// Names that the project may have, as `normalize_name` gives them.
    pub names: &'a [String],
    /// In a manifest, a label with an unknown name is a dependency's.
    pub is_manifest: bool,
}

pub fn normalize_name(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether the line says what happened in some version.
pub fn is_historical(line: &str) -> bool {
    HISTORICAL.is_match(line)
}

/// Whether `text` has a word that makes a label that of something other than the project, as in `MIN_VERSION`.
pub fn has_foreign_word(text: &str) -> bool {
    split_words(text).iter().any(|word| FOREIGN_WORDS.contains(&word.as_str()))
}

pub fn is_comment(line: &str) -> bool {
    let line = line.trim_start();
    ["#", "//", "/*", "*", "--", ";", "<!--", ".. "].iter().any(|marker| line.starts_with(marker))
        && !line.trim_start_matches(['#', ' ', '\t']).starts_with("define")
}

/// The lines that are short enough to search, and contain one of `keywords` in any case.
pub fn list_lines_with<'a>(text: &'a str, keywords: &[&str]) -> Vec<&'a str> {
    without_bom(text).lines().filter(|line| line.len() <= MAX_LINE_LENGTH && contains_any(line, keywords)).collect()
}

/// The words of an identifier in any case style, in lower case.
pub fn split_words(label: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*"));
    WORD.find_iter(label).map(|word| word.as_str().to_lowercase()).collect()
}

pub fn classify_owner(words: &[String], hints: Hints) -> Owner {
    let name: String = words.iter().map(String::as_str).filter(|word| !NEUTRAL_WORDS.contains(word)).collect();
    let is_named = |known: &String| {
        *known == name || known.strip_prefix("lib") == Some(&name) || name.strip_prefix("lib") == Some(known)
    };
    if name.is_empty() || hints.names.iter().any(is_named) {
        Owner::Project
    } else if hints.is_manifest || words.iter().any(|word| FOREIGN_WORDS.contains(&word.as_str())) {
        Owner::Foreign
    } else {
        Owner::Unknown(name)
    }
}

/// Every labelled statement of the project's version. `known` is one that the file's format gave already.
pub fn find_statements(path: &str, text: &str, hints: Hints, known: Option<&str>) -> Result<Vec<Statement>, String> {
    let assignments = list_assignments(text, hints);
    let primary = if known.is_some() { None } else { choose_primary(path, text, &assignments)? };
    let mut statements =
        numbers::find_statements(path, text, hints, primary.map(|primary| &primary.owner), known.is_some())?;
    // Numbers that name the project outweigh a comment.
    let primary = primary.filter(|primary| primary.rank < Rank::Comment || statements.is_empty());
    let Some(version) = known.or(primary.map(|primary| primary.version)) else { return Ok(statements) };
    for assignment in &assignments {
        let is_primary = primary.is_some_and(|primary| std::ptr::eq(primary, assignment));
        // With the same label, it belongs to another table or object.
        let is_alias = primary.is_none_or(|primary| primary.label != assignment.label)
            && assignment.rank != Rank::Argument
            && (known.is_none() || !assignment.label.eq_ignore_ascii_case("version"))
            && (assignment.owner == Owner::Project || primary.is_some_and(|primary| primary.owner == assignment.owner));
        if assignment.label.starts_with("Assembly") && !assignment.label.contains("Informational") {
            if has_same_numbers(assignment.version, version) {
                statements.extend(split_into_numbers(text, assignment.version));
            }
        } else if is_primary || is_alias && is_same_version(assignment.version, version) {
            statements.push(Statement::from_version(text, assignment.version));
        }
    }
    Ok(statements)
}

fn list_assignments<'a>(text: &'a str, hints: Hints) -> Vec<Assignment<'a>> {
    let mut assignments = Vec::new();
    for line in list_lines_with(text, &["version", "vsn", "release", "stable tag"]) {
        for found in ASSIGNMENT.captures_iter(line) {
            let (Some(label), Some(version)) = (found.get(1), found.get(3)) else { continue };
            let (before, separator) = (line[..label.start()].trim(), &found[2]);
            let is_macro = before.ends_with("define")
                || before.to_lowercase().trim_end_matches(['(', ' ', '"', '\'']).ends_with("set");
            let is_prose = separator.trim().is_empty() && !is_macro && !before.ends_with('@');
            let is_dependency = contains_any(
                before,
                &["<?xml", "id ", "id(", "kotlin(", "group:", "require", "depend", "find_package"],
            );
            if is_prose || is_dependency || is_historical(&line[..version.start()]) {
                continue;
            }
            let mut words = split_words(label.as_str());
            if words.first().is_some_and(|word| word == "assembly") {
                words.clear();
            }
            let owner = classify_owner(&words, hints);
            let rank = match owner {
                Owner::Foreign => continue,
                _ if is_comment(line) => Rank::Comment,
                Owner::Unknown(_) => Rank::UnknownOwner,
                Owner::Project if before.contains(['(', '{', '[', ',']) && !is_macro && !before.contains("define") => {
                    Rank::Argument
                }
                Owner::Project => Rank::Declaration,
            };
            let indent = line.len() - line.trim_start().len();
            assignments.push(Assignment { label: label.as_str(), version: version.as_str(), owner, rank, indent });
        }
    }
    assignments
}

fn choose_primary<'a>(
    path: &str,
    text: &str,
    assignments: &'a [Assignment<'a>],
) -> Result<Option<&'a Assignment<'a>>, String> {
    let get_key = |assignment: &Assignment| {
        let is_short = assignment.version.matches('.').count() < 2;
        let is_fallback = assignment.rank == Rank::Comment || assignment.label == "AssemblyVersion";
        (assignment.label != "__version__", is_fallback, is_short, assignment.rank, assignment.indent)
    };
    let Some(first) = assignments.iter().min_by_key(|assignment| get_key(assignment)) else { return Ok(None) };
    let tied: Vec<_> = assignments.iter().filter(|assignment| get_key(assignment) == get_key(first)).collect();
    let is_alias = |other: &&Assignment| {
        other.label != first.label && other.owner == first.owner && has_same_numbers(other.version, first.version)
    };
    if tied.iter().skip(1).all(is_alias) {
        return Ok(Some(first));
    }
    let describe = |assignment: &&Assignment| {
        let line = line_at(text, Statement::from_version(text, assignment.version).span.start);
        format!("{} on line {line}", assignment.version)
    };
    let shown: Vec<_> = tied.iter().take(8).map(describe).collect();
    Err(format!("{path} has several versions ({}): {}", format_list(&shown), super::format_match_advice(path)))
}

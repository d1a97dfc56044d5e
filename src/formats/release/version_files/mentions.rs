//! The version in a file that has no label for it: a file that is only a version, or a document.

use super::labels::{is_historical, list_lines_with, normalize_name};
use super::statement::Statement;
use crate::util::paths::get_extension;
use crate::util::text::pattern;
use regex_lite::Regex;
use std::sync::LazyLock;

pub fn is_document(path: &str) -> bool {
    let extension = get_extension(path).to_lowercase();
    matches!(
        extension.as_str(),
        "md" | "markdown" | "mdx" | "rst" | "adoc" | "rdoc" | "html" | "htm" | "1" | "3" | "5" | "7" | "8"
    )
}

/// The statement of a file that has only a version, with any quotes around it.
pub fn find_only_content(text: &str) -> Option<Statement> {
    static CONTENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A\W*[vV]?(\d+\.\d+[\w.+-]*)\W*\z"));
    Some(Statement::from_version(text, CONTENT.captures(text)?.get(1)?.as_str()))
}

/// The versions that directly follow one of `names`, as in `kit@1.2.0` or `kit/releases/download/v1.2.0`, and that of
/// a man page's title. Historical mentions are left out.
pub fn find_statements(text: &str, names: &[String]) -> Vec<Statement> {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?i)([a-z][\w-]*?)(?:\.git)?(?:/(?:releases/download|releases/tag|archive|archive/refs/tags|blob|tree))?(?:[-_/@:]|[ "'=^~>,:]+|["' =]*[ {]+-*version[ ="']+)v?(\d+\.\d+\.\d+(?:-?(?:alpha|beta|rc|dev)[.\d]*\d)?)"#,
        )
    });
    let is_dotted = |bytes: &&[u8]| matches!(bytes, [b'0'..=b'9', b'.', b'0'..=b'9']);
    let has_version = |line: &&str| line.as_bytes().windows(3).filter(is_dotted).count() >= 2;
    let mut statements = Vec::new();
    for line in list_lines_with(text, &["."]).into_iter().filter(has_version) {
        let is_own = |name: &str| line.starts_with(".TH ") || names.contains(&normalize_name(name));
        let versions = MENTION.captures_iter(line).filter(|found| is_own(&found[1])).filter_map(|found| found.get(2));
        let versions = versions.filter(|_| !is_historical(line));
        statements.extend(versions.map(|version| Statement::from_version(text, version.as_str())));
    }
    statements
}

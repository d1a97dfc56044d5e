//! Moves versions, tags and compare ranges in headings and link definitions on to a new release.

use super::title::{VersionText, list_versions, parse_pending_title, parse_release_title};
use crate::util::text::pattern;
use regex_lite::Regex;
use std::sync::LazyLock;

/// The repository or its owner may be named `diff` or `compare` too.
static COMPARE_RANGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"/(?:compare|diff)/(?:(?:[\w.-]+/)?compare/)?([^\s)>\]]+?)(?:\.\.\.?|%0D)([^\s)>\[\]#?]+)")
});

/// `[label]: target`, or reStructuredText's `.. _label: target`.
pub struct Definition<'a> {
    pub label: &'a str,
}

impl<'a> Definition<'a> {
    /// The version that the label consists of.
    pub fn get_version(&self) -> Option<VersionText<'a>> {
        parse_release_title(self.label).filter(|title| title.suffix_word_count == 0).map(|title| title.version)
    }

    pub fn is_pending(&self) -> bool {
        parse_pending_title(self.label).is_some()
    }
}

pub fn parse_definition(line: &str) -> Option<Definition<'_>> {
    let (label, target) = match line.strip_prefix(".. _") {
        Some(rest) => rest.split_once(": ")?,
        None => line.trim_start().strip_prefix('[')?.split_once("]:")?,
    };
    let is_url = target.split_whitespace().next().is_some_and(|url| url.contains(['/', '#', '.']));
    (is_url && !label.contains(']')).then(|| Definition { label: label.trim_matches('`') })
}

/// The new release and the one before it, as links name them.
pub struct LinkTargets<'a> {
    pub version: String,
    pub tag: &'a str,
    pub previous_version: Option<VersionText<'a>>,
    pub previous_tag: Option<String>,
}

impl LinkTargets<'_> {
    /// `text`, which is about `version`, rewritten for the new release. `predecessor` is the release before `version`.
    pub fn retarget(&self, text: &str, version: VersionText, predecessor: Option<VersionText>) -> String {
        let replace_versions = |text: &str| {
            let (mut result, mut next) = (String::new(), 0);
            for range in list_versions(text) {
                let found = VersionText(&text[range.clone()]);
                let new = match self.previous_version {
                    _ if found.is_equivalent(version) => &self.version,
                    Some(previous) if predecessor.is_some_and(|old| found.is_equivalent(old)) => previous.0,
                    _ => continue,
                };
                result.extend([&text[next..range.start], new]);
                next = range.end;
            }
            result + &text[next..]
        };
        let Some((left, right)) = COMPARE_RANGE.captures(text).and_then(|range| range.get(1).zip(range.get(2))) else {
            return replace_versions(text);
        };
        // Bitbucket names the newer tag first.
        let is_reversed = version.is_in_tag(left.as_str()) && !version.is_in_tag(right.as_str());
        let previous_tag = self.previous_tag.as_deref().unwrap_or(if is_reversed { right } else { left }.as_str());
        let (first, second) = if is_reversed { (self.tag, previous_tag) } else { (previous_tag, self.tag) };
        let (before, after) = (replace_versions(&text[..left.start()]), replace_versions(&text[right.end()..]));
        [&before, first, &text[left.end()..right.start()], second, &after].concat()
    }

    /// `text` of a pending entry, with its compare range starting at the new tag.
    pub fn advance_pending_range(&self, text: &str) -> String {
        let Some((left, right)) = COMPARE_RANGE.captures(text).and_then(|range| range.get(1).zip(range.get(2))) else {
            return text.to_owned();
        };
        let is_tag = |side: &str| list_versions(side).next().is_some();
        let start = if is_tag(right.as_str()) && !is_tag(left.as_str()) { right } else { left };
        let is_commit = |side: &str| side == "HEAD" || side.len() >= 7 && side.chars().all(|c| c.is_ascii_hexdigit());
        // A range between two branches, such as `main...develop`, holds after any release.
        if !is_tag(start.as_str()) && !is_commit(start.as_str()) && right.as_str() != "HEAD" {
            return text.to_owned();
        }
        [&text[..start.start()], self.tag, &text[start.end()..]].concat()
    }

    /// The new release's definition, from the pending entry's `line`. None if that has no compare range.
    pub fn derive_definition(&self, line: &str, label: &str) -> Option<String> {
        let end = COMPARE_RANGE.captures(line)?.get(2).filter(|end| list_versions(end.as_str()).next().is_none())?;
        let line = [&line[..end.start()], self.tag, &line[end.end()..]].concat();
        Some(line.replacen(parse_definition(&line)?.label, label, 1))
    }
}

pub fn has_compare_range(text: &str) -> bool {
    COMPARE_RANGE.is_match(text)
}

/// Whether `line` is only a compare link, with a label of a few words.
pub fn is_compare_link(line: &str) -> bool {
    line.contains("/compare/")
        && !line.starts_with(' ')
        && line.split_whitespace().count() <= 6
        && has_compare_range(line)
}

#[cfg(test)]
mod tests {
    use super::LinkTargets;

    #[test]
    fn a_repository_name_is_not_part_of_the_compare_range() {
        let targets =
            LinkTargets { version: "1.3.0".into(), tag: "v1.3.0", previous_version: None, previous_tag: None };
        for repository in ["acme/kit", "acme/diff", "acme/compare", "diff/kit", "acme/diff/-"] {
            let format_link = |tag| format!("[Unreleased]: https://example.invalid/{repository}/compare/{tag}...HEAD");
            assert_eq!(targets.advance_pending_range(&format_link("v1.2.0")), format_link("v1.3.0"));
        }
    }
}

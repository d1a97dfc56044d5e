//! One member's requirement on another, and what a new version does to it.

use super::Ecosystem;
use crate::formats::release::spans::Span;
use crate::model::Version;
use crate::util::text::pattern;
use regex_lite::Regex;
use semver::VersionReq;
use std::sync::LazyLock;

/// One comparator: the protocol and operator, the numbers, then a wildcard or a pre-release.
static COMPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^((?:workspace:)?\s*(?:[=^~]|>=)?\s*v?)(\d+(?:\.\d+){0,2})((?:\.[xX*])*)([-+][\w.+-]+)?$")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DependencyKind {
    /// Build and optional dependencies too.
    Normal,
    Development,
    Peer,
}

#[derive(Clone, Debug)]
pub struct Requirement {
    pub ecosystem: Ecosystem,
    /// The required member's name.
    pub name: String,
    /// The required member's directory.
    pub path: String,
    pub kind: DependencyKind,
    /// As written, such as `^1.2`. None for a dependency by path alone.
    pub range: Option<String>,
    /// The file that states `range`, and the span in it.
    pub(in crate::formats::release) location: Option<(String, Span)>,
}

impl Requirement {
    /// Whether the requirement excludes `version` of the required member.
    pub fn must_change(&self, version: &Version) -> bool {
        !self.accepts(&version.to_string())
    }

    /// True also if the range or `version` can't be parsed, as with `workspace:^` or `file:../a`.
    pub(super) fn accepts(&self, version: &str) -> bool {
        let parsed = semver::Version::parse(version).or_else(|_| semver::Version::parse(&format!("{version}.0")));
        let (Some(range), Ok(version)) = (&self.range, parsed) else { return true };
        let matches = |range: &str| VersionReq::parse(range).ok().is_none_or(|range| range.matches(&version));
        match self.ecosystem {
            Ecosystem::Cargo => matches(range),
            Ecosystem::Npm => {
                let range = range.trim_start_matches("workspace:");
                range == "*" || range.split("||").any(|alternative| matches(&convert_npm_range(alternative)))
            }
        }
    }

    /// The range after the required member goes from `old` to `new`, or None if it stays. With `raises_minimum`, a
    /// range that states `old` in full follows even if it accepts `new`.
    pub(in crate::formats::release) fn rewrite(
        &self,
        old: &str,
        new: &str,
        raises_minimum: bool,
    ) -> Result<Option<String>, String> {
        let Some(range) = &self.range else { return Ok(None) };
        let comparator = COMPARATOR.captures(range);
        if self.accepts(new) {
            let prefix = comparator.as_ref().map(|comparator| &comparator[1]);
            let follows = raises_minimum && self.kind != DependencyKind::Peer;
            let prefix = prefix.filter(|prefix| follows && !prefix.contains('>') && range[prefix.len()..] == *old);
            return Ok(prefix.map(|prefix| format!("{prefix}{new}")));
        }
        if let Some(comparator) = comparator {
            let (prefix, numbers, wildcard) = (&comparator[1], &comparator[2], &comparator[3]);
            if new.contains('-') {
                return Ok(Some(format!("{prefix}{new}")));
            }
            let kept: Vec<_> = new.split(['.', '+']).take(numbers.split('.').count()).collect();
            return Ok(Some(format!("{prefix}{}{wildcard}", kept.join("."))));
        }
        if self.ecosystem == Ecosystem::Npm && range.contains("||") {
            return Ok(Some(format!("{range} || ^{new}")));
        }
        let manifest = self.location.as_ref().map_or("a manifest", |(manifest, _)| manifest);
        Err(format!(
            "{manifest} requires {} `{range}`, which excludes {new}: widen the range, or write it as `^{old}`",
            self.name
        ))
    }
}

/// One alternative of an npm range in Cargo's syntax, where a bare version would mean `^`.
fn convert_npm_range(range: &str) -> String {
    if let Some((lowest, highest)) = range.split_once(" - ") {
        return format!(">={}, <={}", lowest.trim(), highest.trim());
    }
    let mut comparators = Vec::new();
    let mut operator = "";
    for word in range.split_whitespace() {
        let version = word.trim_start_matches(['<', '>', '=', '^', '~']);
        if version.len() < word.len() {
            operator = &word[..word.len() - version.len()];
        }
        if !version.is_empty() {
            let operator = std::mem::take(&mut operator);
            comparators.push(format!(
                "{}{}",
                if operator.is_empty() { "=" } else { operator },
                version.trim_start_matches('v')
            ));
        }
    }
    comparators.join(", ")
}

#[cfg(test)]
mod tests {
    use super::Ecosystem::{Cargo, Npm};
    use super::{DependencyKind, Requirement};

    #[test]
    fn a_range_changes_only_as_far_as_the_new_version_needs() {
        // The required member is at 0.4.1. The last two columns are without and with `raises_minimum`.
        for (ecosystem, range, new, expected, expected_raised) in [
            (Cargo, "0.4.1", "0.4.2", "0.4.1", "0.4.2"),
            (Cargo, "0.4.0", "0.4.2", "0.4.0", "0.4.0"),
            (Cargo, "0.4", "0.4.2", "0.4", "0.4"),
            (Cargo, "0.4", "0.5.0", "0.5", "0.5"),
            (Cargo, "0.4.*", "0.5.0", "0.5.*", "0.5.*"),
            (Cargo, "= 0.4.1", "0.4.2", "= 0.4.2", "= 0.4.2"),
            (Cargo, "0.4", "0.5.0-rc.1", "0.5.0-rc.1", "0.5.0-rc.1"),
            (Cargo, ">=0.4.1", "0.5.0", ">=0.4.1", ">=0.4.1"),
            (Npm, "0.4.1", "0.4.2", "0.4.2", "0.4.2"),
            (Npm, "workspace:^0.4.1", "0.4.2", "workspace:^0.4.1", "workspace:^0.4.2"),
            (Npm, "workspace:*", "1.0.0", "workspace:*", "workspace:*"),
            (Npm, "workspace:^", "1.0.0", "workspace:^", "workspace:^"),
            (Npm, "file:../a", "1.0.0", "file:../a", "file:../a"),
            (Npm, "0.4.x", "0.5.0", "0.5.x", "0.5.x"),
            (Npm, ">= 0.3 <0.6", "0.5.0", ">= 0.3 <0.6", ">= 0.3 <0.6"),
            (Npm, "^0.3 || ^0.4", "0.5.0", "^0.3 || ^0.4 || ^0.5.0", "^0.3 || ^0.4 || ^0.5.0"),
            (Npm, "0.3.0 - 0.4.9", "0.5.0", "error", "error"),
            (Cargo, ">=0.3, <0.5", "0.5.0", "error", "error"),
        ] {
            let requirement = Requirement {
                ecosystem,
                name: "a".into(),
                path: "a".into(),
                kind: DependencyKind::Normal,
                range: Some(range.into()),
                location: None,
            };
            let rewrite = |raises_minimum| match requirement.rewrite("0.4.1", new, raises_minimum) {
                Ok(rewritten) => rewritten.unwrap_or(range.into()),
                Err(_) => "error".into(),
            };
            assert_eq!([rewrite(false), rewrite(true)], [expected, expected_raised], "{range} for {new}");
        }
    }
}

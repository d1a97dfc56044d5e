//! Whether a package's tags, version files and changelog give a single next version.

use crate::config::Package;
use crate::model::tag_pattern::{VERSION_PLACEHOLDER, format_tag, match_tag, split_tag};
use crate::model::{CalendarField, Oid, StatedVersions, Version, VersionBump, VersionScheme};
use jiff::civil::Date;
use std::collections::BTreeMap;

const RELEASE_PREFIXES: [&str; 6] = ["", "v", "r", "rel", "release", "version"];

/// A tag that seems to be one of the package's releases, but gives no version with the package's pattern.
pub struct SuspectTag<'a> {
    pub name: &'a str,
    pub commit: Oid,
    /// The pattern that would match the tag. None if the package's does, and the version is unreadable.
    pattern: Option<String>,
    numbers: Vec<u64>,
}

/// The config key `name` of `package`, as an error message names it.
fn format_key(package: &Package, name: &str) -> String {
    match &package.name {
        Some(package_name) => format!("`{name}` of {package_name} in `release.packages`"),
        None => format!("`release.{name}`"),
    }
}

/// Each tag that has the prefix and the suffix of `pattern`, with the text between them.
pub fn list_matching_tags<'a>(
    tags: &'a BTreeMap<String, Oid>,
    pattern: &str,
) -> impl Iterator<Item = (&'a str, &'a str, Oid)> {
    let prefix = pattern.split(VERSION_PLACEHOLDER).next().unwrap_or_default();
    let with_prefix = tags.range(prefix.to_owned()..).take_while(move |(name, _)| name.starts_with(prefix));
    with_prefix.filter_map(move |(name, &commit)| Some((name.as_str(), match_tag(pattern, name)?, commit)))
}

fn list_numbers(text: &str) -> Vec<u64> {
    let digits = text.split(|character: char| !character.is_ascii_digit()).filter(|digits| !digits.is_empty());
    digits.map(|digits| digits.parse().unwrap_or(u64::MAX)).collect()
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|character: char| character.is_ascii_digit())
}

/// Whether `name` is a release's number or date in a notation that is no version, as `r12` and `2026-03-02` are.
fn is_numbered_release(name: &str) -> bool {
    let prefix = name.trim_end_matches(|character: char| character.is_ascii_digit() || "-_./".contains(character));
    RELEASE_PREFIXES.iter().any(|known| prefix.eq_ignore_ascii_case(known)) && !list_numbers(name).is_empty()
}

/// Finds the suspect tags of one package.
pub struct SuspectSearch<'a> {
    pub package: &'a Package,
    pub packages: &'a [Package],
    /// The highest version that is used.
    pub highest: Option<&'a Version>,
    pub stated: &'a StatedVersions,
}

impl SuspectSearch<'_> {
    /// The suspect tags above `highest`, in descending order.
    /// `unreadable` has the tags that match the package's pattern and give no version.
    pub fn list_tags<'a>(
        &self,
        tags: &'a BTreeMap<String, Oid>,
        unreadable: &[(&'a str, &'a str, Oid)],
    ) -> Vec<SuspectTag<'a>> {
        let mut suspects = Vec::new();
        for &(name, text, commit) in unreadable.iter().filter(|(_, text, _)| starts_with_digit(text)) {
            let numbers = list_numbers(text);
            // A floating tag such as `v2` is not above 2.0.0.
            if self.highest.is_none_or(|highest| numbers[..] > *highest.numbers()) && !self.is_other_package(name) {
                suspects.push(SuspectTag { name, commit, pattern: None, numbers });
            }
        }
        let is_stated_ahead = self.stated.in_files.as_ref().max(self.stated.in_changelog.as_ref()) > self.highest;
        // Each of many packages would otherwise read all the others' tags.
        if self.package.name.is_none() || self.highest.is_none() || is_stated_ahead {
            let has_tags = |package: &Package| list_matching_tags(tags, &package.tag).next().is_some();
            let has_configured_tags = self.packages.iter().any(has_tags);
            let unmatched =
                tags.iter().filter(|(name, _)| !match_tag(&self.package.tag, name).is_some_and(starts_with_digit));
            suspects
                .extend(unmatched.filter_map(|(name, &commit)| self.inspect_tag(name, commit, has_configured_tags)));
        }
        suspects.sort_by(|left, right| right.numbers.cmp(&left.numbers));
        suspects
    }

    fn is_other_package(&self, tag: &str) -> bool {
        let mut others = self.packages.iter().filter(|other| other.tag != self.package.tag);
        others.any(|other| match_tag(&other.tag, tag).is_some_and(starts_with_digit))
    }

    /// The tag `name`, which the package's pattern does not match, if it seems to be a later release of the package.
    fn inspect_tag<'a>(&self, name: &'a str, commit: Oid, has_configured_tags: bool) -> Option<SuspectTag<'a>> {
        let (package, stated) = (self.package, self.stated);
        let (pattern, version) = match split_tag(name) {
            Some((pattern, version)) => (Some(pattern), Some(version)),
            // Some projects write 1.2.3 as `REL_1_2_3`.
            None => (None, split_tag(&name.replace('_', ".")).map(|(_, version)| version)),
        };
        let remove_v = |pattern: &str| pattern.replace("v{", "{").replace("V{", "{");
        let bare_pattern = remove_v(pattern.as_deref().unwrap_or_default());
        let is_own = match &package.name {
            _ if version.is_none() => self.highest.is_none() && package.name.is_none() && is_numbered_release(name),
            _ if version.as_ref() <= self.highest => false,
            _ if bare_pattern == remove_v(&package.tag) => true,
            None => self.highest.is_none() || version == stated.in_files || version == stated.in_changelog,
            Some(package_name) => {
                let prefix = bare_pattern.trim_end_matches(VERSION_PLACEHOLDER).trim_end_matches(['-', '_', '@', '/']);
                prefix.rsplit('/').next() == package_name.rsplit('/').next()
                    || version == stated.in_files && !has_configured_tags
            }
        };
        if !is_own || self.is_other_package(name) {
            return None;
        }
        let numbers = version.map_or_else(|| list_numbers(name), |version| version.numbers().to_vec());
        Some(SuspectTag { name, commit, pattern, numbers })
    }
}

/// Each source's value, for an error message.
pub fn describe_sources(package: &Package, tagged: Option<&Version>, stated: &StatedVersions) -> String {
    let mut parts = vec![match tagged {
        Some(version) => format!("the last tag is {}", format_tag(&package.tag, version)),
        None => format!("no tag matches \"{}\"", package.tag),
    }];
    parts.extend(stated.in_files.as_ref().map(|version| format!("the version files say {version}")));
    parts.extend(stated.in_changelog.as_ref().map(|version| format!("{} says {version}", package.changelog)));
    parts.join(", ")
}

pub fn describe_suspect_tag(package: &Package, tag: &SuspectTag) -> String {
    let example = package.tag.replace(VERSION_PLACEHOLDER, "X.Y.Z");
    let alternative = format!("push a tag such as {example} for the last release");
    let key = format_key(package, "tag");
    match &tag.pattern {
        Some(pattern) => {
            format!("the tag {} looks like a release: set {key} to \"{pattern}\", or {alternative}", tag.name)
        }
        None => format!("the tag {} has no version that aidlc can read: correct {key}, or {alternative}", tag.name),
    }
}

pub fn describe_untagged_release(package: &Package, version: &Version) -> String {
    format!(
        "{version} has no tag: push {} if it was released, mark its heading as unreleased if not, or correct {} or {}",
        format_tag(&package.tag, version),
        format_key(package, "tag"),
        format_key(package, "changelog"),
    )
}

/// Why the package's scheme can't continue `versions`, which are in descending order.
pub fn find_scheme_problem(package: &Package, versions: &[Version]) -> Option<String> {
    let previous = versions.first()?;
    let has_full_year = VersionScheme::starts_with_year(previous);
    let is_compatible = match &package.scheme {
        None => !has_full_year && !((10..100).contains(&previous.major()) && previous.is_zero_padded(1)),
        Some(VersionScheme::Calendar(fields)) => !has_full_year || fields.first() == Some(&CalendarField::FullYear),
        Some(VersionScheme::Semver | VersionScheme::Pep440) => true,
    };
    if is_compatible {
        return None;
    }
    // The tags' dates are not known here, so each version stands for the middle of the month that it seems to name.
    let add_date = |version: &Version| {
        let year = i16::try_from(if has_full_year { version.major() } else { version.major() + 2000 }).ok()?;
        Some((version.clone(), Date::new(year, version.minor().clamp(1, 12) as i8, 15).ok()?))
    };
    let example = VersionScheme::infer(&versions.iter().take(8).filter_map(add_date).collect::<Vec<_>>());
    Some(format!(
        "{previous} looks like a calendar version: set {} to its pattern, such as \"{example}\", or to \"semver\"",
        format_key(package, "scheme")
    ))
}

/// Why the commit that states `stated` must not get the tag of `bump`.
pub fn find_stamp_mismatch(package: &Package, bump: &VersionBump, stated: &StatedVersions) -> Option<String> {
    let tag = &bump.tag;
    if let Some(version) = stated.in_files.as_ref().filter(|version| **version != bump.version) {
        return Some(format!("the tag would be {tag}, but the version files say {version}"));
    }
    // A release with no changes of its own has no entry.
    let is_wrong =
        |version: &&Version| **version > bump.version || **version < bump.version && !bump.changes.is_empty();
    let version = stated.in_changelog.as_ref().filter(is_wrong)?;
    Some(format!("the tag would be {tag}, but the newest release in {} is {version}", package.changelog))
}

/// How work that turns `before` into `after` sets a version. `is_tagged` accepts a heading for a past release.
pub fn find_version_edit(
    package: &Package,
    before: &StatedVersions,
    after: &Result<StatedVersions, String>,
    is_tagged: impl Fn(&Version) -> bool,
) -> Option<String> {
    let after = match after {
        Ok(after) => after,
        Err(problem) => return Some(format!("it leaves the project's version unreadable ({problem})")),
    };
    if let (Some(old), Some(new)) = (&before.in_files, &after.in_files)
        && old != new
    {
        return Some(format!(
            "it changes the project's version from {old} to {new}; only aidlc sets it, so restore {old}"
        ));
    }
    let is_new = |version: &&Version| Some(*version) > before.in_changelog.as_ref() && !is_tagged(version);
    let version = after.in_changelog.as_ref().filter(is_new)?;
    Some(format!(
        "it adds a heading for {version} to {}; only aidlc adds releases, so put the notes under \"Unreleased\"",
        package.changelog
    ))
}

#[cfg(test)]
mod tests {
    use super::{SuspectSearch, list_matching_tags};
    use crate::config::{Package, ReleaseConfig};
    use crate::fixture::create_oid;
    use crate::model::{StatedVersions, Version};

    /// The first suspect among `tags` for the first of `packages`, whose files state 3.0.0.
    fn find_suspect(packages: &[Package], tags: &str) -> Option<String> {
        let tags = tags.split(' ').map(|name| (name.to_owned(), create_oid(1))).collect();
        let (readable, unreadable): (Vec<_>, Vec<_>) =
            list_matching_tags(&tags, &packages[0].tag).partition(|(_, text, _)| text.parse::<Version>().is_ok());
        let highest = readable.iter().filter_map(|(_, text, _)| text.parse::<Version>().ok()).max();
        let stated = StatedVersions { in_files: Some(Version::new(3, 0, 0)), in_changelog: None, pending: None };
        let search = SuspectSearch { package: &packages[0], packages, highest: highest.as_ref(), stated: &stated };
        search.list_tags(&tags, &unreadable).first().map(|tag| tag.name.to_owned())
    }

    #[test]
    fn only_tags_that_look_like_later_releases_are_suspect() {
        let root = [ReleaseConfig::default().get_root_package()];
        for (tags, expected) in [
            ("latest before-refactor-2 vendor", None),
            ("v2 v2.0.0 1.0.0 plugin-9.0.0 r99", None),
            ("1.9 1.10", Some("1.10")),
            ("r9 r12", Some("r12")),
            ("2026-03-02", Some("2026-03-02")),
            ("REL_1_2_3", Some("REL_1_2_3")),
            ("v2.0.0 v20260302", Some("v20260302")),
            ("v2.0.0 2.1.0", Some("2.1.0")),
            ("v2.0.0 tool-3.0.0", Some("tool-3.0.0")),
        ] {
            assert_eq!(find_suspect(&root, tags).as_deref(), expected, "{tags}");
        }
        let packages = ["core", "cli"].map(|name| Package {
            name: Some(name.into()),
            tag: format!("{name}-v{{version}}"),
            ..root[0].clone()
        });
        for (tags, expected) in
            [("cli-v3.0.0 v3.0.0", None), ("@acme/core@1.0.0", Some("@acme/core@1.0.0")), ("v3.0.0", Some("v3.0.0"))]
        {
            assert_eq!(find_suspect(&packages, tags).as_deref(), expected, "{tags}");
        }
    }
}

//! What `[release]` and its packages must satisfy beyond their shape.

use super::validate::{Problem, is_inside_repo, is_ref_name, require};
use super::{Package, ReleaseConfig};

/// Each pair of packages is compared, and a release's steps are stored in one ledger entry.
const MAX_PACKAGES: usize = 1000;
/// A name is part of a directory's name, beside a version.
const MAX_NAME_BYTES: usize = 160;

pub(super) fn check_release(release: &ReleaseConfig) -> Result<(), Problem> {
    check_files_and_tag(&release.get_root_package(), "release")?;
    if release.packages.is_empty() {
        return Ok(());
    }
    let too_many = format!("has more than {MAX_PACKAGES} entries");
    require(release.packages.len() <= MAX_PACKAGES, "release.packages", &too_many)?;
    let packages = release.list_packages();
    for (index, package) in packages.iter().enumerate() {
        let table = format!("release.packages[{index}]");
        let missing = "missing: give the package's directory, or \".\" for the repository's root";
        require(release.packages[index].path.is_some(), &format!("{table}.path"), missing)?;
        check_name_and_path(package, &table)?;
        check_files_and_tag(package, &table)?;
        if let Some((key, problem)) = packages[..index].iter().find_map(|other| find_conflict(package, other)) {
            return Err((format!("{table}.{key}"), problem));
        }
    }
    let is_inherited =
        |(package, entry): (&Package, &super::PackageConfig)| package.path.is_empty() && entry.version_files.is_none();
    require(
        release.version_files.is_empty() || packages.iter().zip(&release.packages).any(is_inherited),
        "release.version_files",
        "belongs to none of `release.packages`: move each file to its package's `version_files`",
    )
}

fn check_name_and_path(package: &Package, table: &str) -> Result<(), Problem> {
    let is_plain_path = package.path.split('/').all(|part| !matches!(part, "" | "." | ".."))
        && !package.path.contains(|character: char| character.is_control() || "*\\".contains(character));
    require(
        package.path.is_empty() || is_plain_path,
        &format!("{table}.path"),
        "must be one directory inside the repository, such as \"crates/reader\"",
    )?;
    let name = package.name.as_deref().unwrap_or_default();
    let is_name = (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.starts_with(['-', '.'])
        && name.chars().all(|character| character.is_alphanumeric() || "-_.@/".contains(character));
    require(is_name, &format!("{table}.name"), "must be a name of letters, digits and `-_.@/`, such as \"reader\"")
}

fn check_files_and_tag(package: &Package, table: &str) -> Result<(), Problem> {
    let problem = "is empty, as `aidlc init` leaves it when the past tags could not be continued: set a pattern for new \
                   tags, such as \"v{version}\"";
    require(!package.tag.is_empty(), &format!("{table}.tag"), problem)?;
    let is_usable =
        package.tag.matches("{version}").count() == 1 && is_ref_name(&package.tag.replace("{version}", "1.0.0"));
    let problem = "must be a tag name with `{version}` in it once, such as \"v{version}\"";
    require(is_usable, &format!("{table}.tag"), problem)?;
    let problem = "must be a path inside the repository";
    let has_valid_changelog = package.changelog.is_empty() || is_inside_repo(&package.changelog);
    require(has_valid_changelog, &format!("{table}.changelog"), problem)?;
    require(
        package.version_files.iter().all(|file| is_inside_repo(file.get_path())),
        &format!("{table}.version_files"),
        problem,
    )
}

/// The key of `package` that can't stand beside `other`, and why.
fn find_conflict(package: &Package, other: &Package) -> Option<(&'static str, String)> {
    let other_name = other.name.as_deref().unwrap_or_default();
    let is_same_file = |left: &str, right: &str| left.trim_start_matches("./") == right.trim_start_matches("./");
    let is_independent = package.tag != other.tag;
    let describe_sharing = |path: &str| {
        format!("{path} is also a file of `{other_name}`: give each package its own, or both the same `tag`")
    };
    if package.name.as_ref().is_some_and(|name| name.to_lowercase() == other_name.to_lowercase()) {
        return Some(("name", format!("another package is named `{other_name}`: give each its own `name`")));
    }
    if package.path == other.path {
        return Some(("path", format!("is also the path of `{other_name}`: give each package its own")));
    }
    if !is_independent {
        let problem = format!("differs from that of `{other_name}`, whose `tag` and version it shares");
        return (package.scheme != other.scheme).then_some(("scheme", problem));
    }
    if can_match_same_tag(&package.tag, &other.tag) || can_match_same_tag(&other.tag, &package.tag) {
        let problem = format!(
            "a tag of \"{}\" could be taken for one of `{other_name}` (\"{}\"): give it a prefix of its own, or the \
             same pattern to share a version",
            package.tag, other.tag
        );
        return Some(("tag", problem));
    }
    if !package.changelog.is_empty() && is_same_file(&package.changelog, &other.changelog) {
        return Some(("changelog", describe_sharing(&package.changelog)));
    }
    let is_shared = |path: &&str| other.version_files.iter().any(|file| file.get_path() == *path);
    let shared_path = package.version_files.iter().map(|file| file.get_path()).find(is_shared)?;
    Some(("version_files", describe_sharing(shared_path)))
}

/// Whether the tags of `pattern` also fit `other`, with a text that starts like a version in place of `{version}`.
fn can_match_same_tag(pattern: &str, other: &str) -> bool {
    let Some((prefix, suffix)) = other.split_once("{version}") else { return false };
    let tag = pattern.replace("{version}", "1.0.0");
    let Some(version) = tag.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix)) else { return false };
    let numbers = version.split(|character: char| !character.is_ascii_digit() && character != '.').next();
    numbers.is_some_and(|numbers| numbers.contains('.') && !numbers.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use super::{ReleaseConfig, check_release};
    use crate::config::find_owner_index;

    fn parse_packages(entries: &str) -> ReleaseConfig {
        toml::from_str(&format!("publish = 'publish'\npackages = [{entries}]")).unwrap()
    }

    #[test]
    fn conflicting_packages_are_refused_by_key() {
        for (entries, expected_key) in [
            ("{path = 'a'}, {path = 'b'}, {path = '.', name = 'root'}", None),
            ("{path = 'a', tag = 'v{version}'}, {path = 'b', tag = 'v{version}', changelog = 'a/CHANGELOG.md'}", None),
            ("{path = 'a', tag = 'a-{version}'}, {path = 'b', tag = 'a-2d-{version}'}", None),
            ("{name = 'a'}", Some("[0].path")),
            ("{path = '.'}", Some("[0].name")),
            ("{path = '../a'}", Some("[0].path")),
            ("{path = 'crates/*', name = 'a'}", Some("[0].path")),
            ("{path = 'a', name = 'a b'}", Some("[0].name")),
            ("{path = 'a', tag = 'latest'}", Some("[0].tag")),
            ("{path = 'x/a'}, {path = 'y/A'}", Some("[1].name")),
            ("{path = 'a'}, {path = './a/', name = 'b'}", Some("[1].path")),
            ("{path = 'a', tag = 'v{version}'}, {path = 'b', tag = 'v{version}-b'}", Some("[1].tag")),
            ("{path = 'a', tag = 'v1{version}'}, {path = 'b', tag = 'v{version}'}", Some("[1].tag")),
            ("{path = 'a'}, {path = 'b', changelog = './a/CHANGELOG.md'}", Some("[1].changelog")),
            ("{path = 'a', version_files = 'V'}, {path = 'b', version_files = 'V'}", Some("[1].version_files")),
        ] {
            let key = check_release(&parse_packages(entries)).err().map(|(key, _)| key);
            assert_eq!(key, expected_key.map(|key| format!("release.packages{key}")), "{entries}");
        }
    }

    #[test]
    fn defaults_follow_the_path_and_the_longest_path_owns_a_file() {
        let release =
            parse_packages("{path = '.', name = 'cli'}, {path = 'ui/'}, {path = 'ui/kit', name = '@acme/kit'}");
        let packages = release.list_packages();
        let resolved: Vec<_> = packages.iter().map(|package| [package.tag.as_str(), &package.changelog]).collect();
        assert_eq!(
            resolved,
            [
                ["v{version}", "CHANGELOG.md"],
                ["ui-v{version}", "ui/CHANGELOG.md"],
                ["acme-kit-v{version}", "ui/kit/CHANGELOG.md"]
            ]
        );
        assert!(packages.iter().all(|package| package.publish.is_some()));
        for (file, expected_index) in [("README.md", 0), ("ui-old/a", 0), ("ui/a", 1), ("ui/kit/a", 2), ("ui/kit", 2)] {
            assert_eq!(find_owner_index(&packages, file), Some(expected_index), "{file}");
        }
        assert_eq!(find_owner_index(&packages[1..], "README.md"), None);
    }
}

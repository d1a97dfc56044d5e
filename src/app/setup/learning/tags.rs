//! Groups a repository's tags into series of releases.

use crate::adapters::git::{CheckoutHistory, Tag};
use crate::formats::release::version_files::normalize_name;
use crate::model::tag_pattern::{VERSION_PLACEHOLDER, split_tag};
use crate::model::{Oid, PortResult, Version, VersionScheme};
use crate::util::text::pattern;
use jiff::{SignedDuration, Timestamp, tz::Offset};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

/// How many of the newest releases are read.
const SAMPLE_SIZE: usize = 4;
pub const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

#[derive(Clone)]
pub struct Release {
    pub tag: String,
    pub version: Version,
    pub commit: Oid,
    pub time: Timestamp,
    is_merged: bool,
}

/// The tags that share a pattern.
#[derive(Clone)]
pub struct Series {
    pub pattern: String,
    /// Highest first, and never empty.
    pub releases: Vec<Release>,
}

impl Series {
    /// What the pattern names: `crates/reader` in `crates/reader/v{version}`. Empty for a prefix such as `release-`.
    pub fn get_name(&self) -> &str {
        let prefix = self.pattern.trim_end_matches(VERSION_PLACEHOLDER);
        let is_separator = |c: char| !c.is_alphanumeric();
        let name = prefix.strip_suffix(['v', 'V']).filter(|rest| rest.is_empty() || rest.ends_with(is_separator));
        let name = name.unwrap_or(prefix).trim_end_matches(is_separator);
        let is_generic = matches!(
            normalize_name(name).as_str(),
            "v" | "r" | "rel" | "release" | "releases" | "ver" | "version" | "tag" | "tags"
        );
        if is_generic { "" } else { name }
    }

    pub fn get_last_time(&self) -> Timestamp {
        self.releases.iter().map(|release| release.time).max().unwrap_or_default()
    }

    pub fn get_first_time(&self) -> Timestamp {
        self.releases.iter().map(|release| release.time).min().unwrap_or_default()
    }

    /// Adds the releases of the series that this one replaced, which show how the project was released.
    pub fn inherit_releases(&mut self, others: &[Self]) {
        let is_earlier = |other: &&Self| {
            other.get_last_time() < self.get_first_time()
                && self.releases.iter().all(|release| release.version > other.releases[0].version)
        };
        let previous = others.iter().filter(is_earlier).max_by_key(|other| &other.releases[0].version);
        self.releases.extend(previous.map(|previous| previous.releases.clone()).unwrap_or_default());
    }

    /// Drops the highest releases while a lower one was made on top of them, since they show nothing of the next.
    pub fn drop_superseded_releases(&mut self, history: &CheckoutHistory) -> PortResult<()> {
        while let Some(index) = self.releases.iter().position(|release| release.is_merged) {
            let highest = &self.releases[index];
            let is_later = |release: &&Release| {
                release.is_merged && release.time >= highest.time && release.commit != highest.commit
            };
            match self.releases[index..].iter().filter(is_later).min_by_key(|release| Reverse(release.time)) {
                Some(later) if history.is_ancestor(highest.commit, later.commit)? => drop(self.releases.remove(index)),
                _ => break,
            }
        }
        Ok(())
    }

    /// Whether the last two releases of both have the same versions and commits.
    pub fn is_in_lockstep_with(&self, other: &Self) -> bool {
        let pairs = self.releases.iter().zip(&other.releases).take(2);
        pairs.filter(|(own, other)| own.version == other.version && own.commit == other.commit).count() == 2
    }

    pub fn has_version(&self, version: &Version) -> bool {
        self.releases.iter().any(|release| release.version == *version)
    }

    /// The releases of the base's own line, highest first. Where each release is made on a branch, all of them.
    pub fn list_own_releases(&self) -> Vec<&Release> {
        let last_time = self.get_last_time();
        let is_recent = |release: &Release| last_time.duration_since(release.time) < YEAR;
        let has_merged = self.releases.iter().any(|release| release.is_merged && is_recent(release));
        self.releases.iter().filter(|release| release.is_merged || !has_merged).collect()
    }

    /// The last few final releases, highest first. Pre-releases count only where there are too few others.
    pub fn list_samples(&self) -> Vec<&Release> {
        let mut releases = self.list_own_releases();
        if releases.iter().filter(|release| !release.version.is_prerelease()).count() >= 2 {
            releases.retain(|release| !release.version.is_prerelease());
        }
        releases.dedup_by(|older, newer| older.commit == newer.commit || older.version == newer.version);
        let get_line = |release: &Release| (release.version.major(), release.version.minor());
        // A statement of only the major and minor version shows in the last release that changed them.
        let line_start = releases.iter().position(|release| get_line(release) != get_line(releases[0]));
        let is_sample =
            |index: usize| index < SAMPLE_SIZE || line_start.is_some_and(|start| index == start || index + 1 == start);
        releases.into_iter().enumerate().filter(|(index, _)| is_sample(*index)).map(|(_, release)| release).collect()
    }

    pub fn infer_scheme(&self) -> VersionScheme {
        let get_dated = |release: &Release| (release.version.clone(), Offset::UTC.to_datetime(release.time).date());
        let mut releases: Vec<_> = self.releases.iter().map(get_dated).collect();
        let scheme = VersionScheme::infer(&releases);
        // A pre-release such as 26.1a1 may have fewer numbers than the calendar pattern.
        releases.retain(|(version, _)| !version.is_prerelease());
        match VersionScheme::infer(&releases) {
            calendar @ VersionScheme::Calendar(_) => calendar,
            _ => scheme,
        }
    }
}

pub fn group_tags(tags: &[Tag]) -> Vec<Series> {
    let mut by_pattern: BTreeMap<String, Vec<Release>> = BTreeMap::new();
    for tag in tags {
        if let Some((pattern, version)) = split_tag(&tag.name) {
            let release = Release {
                tag: tag.name.clone(),
                version,
                commit: tag.commit,
                time: tag.time,
                is_merged: tag.is_merged,
            };
            by_pattern.entry(pattern).or_default().push(release);
        }
    }
    let create_series = |(pattern, mut releases): (String, Vec<Release>)| {
        // An alias such as `v1.2` moves along with `v1.2.3`.
        let get_key = |release: &Release| (release.commit, release.version.major(), release.version.minor());
        let full: HashSet<_> =
            releases.iter().filter(|release| release.version.numbers().len() > 2).map(get_key).collect();
        releases.retain(|release| release.version.numbers().len() > 2 || !full.contains(&get_key(release)));
        // Dates that the project has given up as versions would sort above its newest release.
        let has_year = |release: &Release| VersionScheme::starts_with_year(&release.version);
        let is_dated = releases.iter().max_by_key(|release| release.time).is_some_and(has_year);
        releases.sort_by(|a, b| (has_year(b) == is_dated, &b.version).cmp(&(has_year(a) == is_dated, &a.version)));
        Series { pattern, releases }
    };
    by_pattern.into_iter().map(create_series).collect()
}

/// The newest tag that looks like a release but has no version with dots, such as `kit-8_5_0` or `r42`, if it is newer
/// than every tag that has one.
pub fn find_unreadable_tag<'a>(tags: &'a [Tag], all_series: &[Series]) -> Option<&'a Tag> {
    let release_shape = pattern(r"(?i)\d_\d+(_\d+)*$|^(v|r|rel|release|version)?[-_/]?\d+(-\d+)*$");
    let releases = || all_series.iter().flat_map(|series| &series.releases);
    let last_time = releases().map(|release| release.time).max();
    let commits: HashSet<_> = releases().map(|release| release.commit).collect();
    // `v2` is an alias in a project that has `v2.1.0`.
    let is_alias = |tag: &Tag| {
        commits.contains(&tag.commit) || releases().any(|release| release.tag.starts_with(&format!("{}.", tag.name)))
    };
    let is_newer = |tag: &&Tag| last_time.is_none_or(|time| tag.time > time);
    let candidates =
        tags.iter().filter(is_newer).filter(|tag| split_tag(&tag.name).is_none() && release_shape.is_match(&tag.name));
    candidates.filter(|tag| !is_alias(tag)).max_by_key(|tag| (tag.time, &tag.name))
}

//! Resolves a package's tags, version files and changelog into the line of versions that the base continues.

use crate::config::Package;
use crate::model::tag_pattern::parse_tag;
use crate::model::{
    Oid, QueuePosition, RELEASE_TRAILER, StatedVersions, TagLineage, UnreleasedCommit, Version, VersionScheme,
    list_trailers,
};
use crate::policy::release;
use crate::policy::version::{VersionLine, is_maintenance_branch};
use crate::policy::version_agreement::{self as agreement, SuspectSearch, SuspectTag};
use crate::ports::requests::{ClassifyTags, ListUnheldCommits, ListUnreleasedCommits, ReadStatedVersions};
use crate::rules::context::{Context, RuleResult};
use std::collections::HashSet;

/// What is known of one package without reading the history.
pub struct Sources<'a> {
    package: Package,
    stated: StatedVersions,
    /// The tags, and the releases that are about to be tagged, in descending order.
    releases: Vec<(Version, Oid)>,
    /// The versions that were abandoned or whose tags aidlc pushed, which stay used without a tag.
    recorded: Vec<Version>,
    suspects: Vec<SuspectTag<'a>>,
}

/// The line of versions at one position, and the releases that its history ends at.
pub struct Resolution {
    pub line: VersionLine,
    /// The highest tagged version on this line.
    pub predecessor: Option<Version>,
    tip: Oid,
    ancestor: Option<Oid>,
    other_releases: Vec<Oid>,
}

/// The configured packages. A changelog that several series of tags share is no source for any of them.
pub fn list_source_packages(ctx: Context) -> Vec<Package> {
    let mut packages = ctx.config.release.list_packages();
    let is_shared = |package: &Package| {
        packages.iter().any(|other| other.changelog == package.changelog && other.tag != package.tag)
    };
    let shared_indexes: Vec<_> = (0..packages.len()).filter(|&index| is_shared(&packages[index])).collect();
    for index in shared_indexes {
        packages[index].changelog.clear();
    }
    packages
}

pub fn list_abandoned_versions(ctx: Context, package: &Package) -> RuleResult<Vec<Version>> {
    let tags = release::list_abandoned_tags(ctx.get_refs()?, ctx.config);
    Ok(tags.iter().filter_map(|tag| parse_tag(&package.tag, tag)).collect())
}

/// `packages` is the result of `list_source_packages`, and `stated` is what `package` states at `position`.
pub fn collect_sources<'a>(
    ctx: Context<'a>,
    package: &Package,
    packages: &[Package],
    stated: &StatedVersions,
    position: &QueuePosition,
) -> RuleResult<Sources<'a>> {
    let tags = &ctx.get_refs()?.tags;
    let (mut releases, mut unreadable) = (Vec::new(), Vec::new());
    for (name, text, commit) in agreement::list_matching_tags(tags, &package.tag) {
        match text.parse::<Version>() {
            Ok(version) => releases.push((version, commit)),
            Err(_) => unreadable.push((name, text, commit)),
        }
    }
    let ahead = position.ahead.iter().map(|candidate| (&candidate.stamp, candidate.commit));
    for (plan, commit) in ahead.chain(ctx.state.queue.release().map(|release| (&release.stamp, release.commit))) {
        let versions = plan.iter().flat_map(|plan| plan.list_tags()).filter_map(|tag| parse_tag(&package.tag, tag));
        releases.extend(versions.map(|version| (version, commit)));
    }
    // The floating tag `v1.3` equals `v1.3.0`, and must not shorten the next version.
    releases.sort_by(|(left, _), (right, _)| (right, right.numbers().len()).cmp(&(left, left.numbers().len())));
    releases.dedup_by(|(later, _), (earlier, _)| later == earlier);
    let mut recorded = list_abandoned_versions(ctx, package)?;
    recorded.extend(ctx.state.queue.last_tags.values().filter_map(|tag| parse_tag(&package.tag, tag)));
    recorded.retain(|version| releases.iter().all(|(tagged, _)| tagged != version));
    let highest = releases.first().map(|(version, _)| version).max(recorded.iter().max());
    let suspects = SuspectSearch { package, packages, highest, stated }.list_tags(tags, &unreadable);
    Ok(Sources { package: package.clone(), stated: stated.clone(), releases, recorded, suspects })
}

/// The line of `package` at `position`, or why its sources give no single next version.
pub fn resolve_line(
    ctx: Context,
    package: &Package,
    position: &QueuePosition,
) -> RuleResult<Result<Resolution, String>> {
    let packages = list_source_packages(ctx);
    let package = packages.iter().find(|listed| listed.name == package.name).unwrap_or(package);
    match ctx.query(ReadStatedVersions(position.parent, vec![package.clone()]))?.first() {
        Some(Err(problem)) => Ok(Err(problem.clone())),
        stated => {
            let stated = stated.and_then(|stated| stated.clone().ok()).unwrap_or_default();
            collect_sources(ctx, package, &packages, &stated, position)?.resolve(ctx, position.parent)
        }
    }
}

impl Sources<'_> {
    fn is_released(&self, version: &Version) -> bool {
        self.recorded.contains(version) || self.releases.iter().any(|(tagged, _)| tagged == version)
    }

    /// The changelog's newest release, unless a tag or the version files confirm it.
    fn find_unconfirmed_release(&self) -> Option<&Version> {
        let is_only_source = self.releases.is_empty() && self.stated.in_files.is_none();
        self.stated.in_changelog.as_ref().filter(|&version| {
            !version.is_development()
                && !self.is_released(version)
                && self.stated.in_files.as_ref() < Some(version)
                && !is_only_source
        })
    }

    /// Whether the sources agree whatever the history is, which spares reading it.
    pub fn is_unambiguous(&self) -> bool {
        let highest = self.releases.first().map(|(version, _)| version);
        let mut versions = highest.into_iter().chain(&self.stated.in_files).chain(&self.stated.in_changelog);
        self.suspects.is_empty()
            && self.find_unconfirmed_release().is_none()
            && versions
                .all(|version| agreement::find_scheme_problem(&self.package, std::slice::from_ref(version)).is_none())
    }

    pub fn resolve(mut self, ctx: Context, tip: Oid) -> RuleResult<Result<Resolution, String>> {
        let mut resolution = self.classify_releases(ctx, tip)?;
        let mut superseded = Vec::new();
        while let Some(successor) = self.find_lower_successor(ctx, &resolution)? {
            let is_superseded = |version: &Version| {
                *version > successor
                    && (Some(version) <= resolution.predecessor.as_ref() || VersionScheme::starts_with_year(version))
            };
            superseded.extend(
                self.releases.extract_if(.., |(version, _)| is_superseded(version)).map(|(version, _)| version),
            );
            resolution = self.classify_releases(ctx, tip)?;
        }
        let commits = resolution.list_commits(ctx)?;
        let refuse = |problem: String| {
            let sources = agreement::describe_sources(&self.package, resolution.predecessor.as_ref(), &self.stated);
            Ok(Err(format!("{sources}; {problem}")))
        };
        let is_newer = |tag: &&SuspectTag| {
            resolution.predecessor.is_none() || commits.iter().any(|commit| commit.id == tag.commit)
        };
        if let Some(tag) = self.suspects.iter().find(is_newer) {
            return refuse(agreement::describe_suspect_tag(&self.package, tag));
        }

        // A version stays used when its tag is deleted: its commit names it, and so does the state that pushed the tag.
        let trailers = commits.iter().flat_map(|commit| list_trailers(&commit.note.message, RELEASE_TRAILER));
        let mut line = resolution.line.clone();
        let named: Vec<_> = trailers.filter_map(|tag| parse_tag(&self.package.tag, tag)).collect();
        let get_minor = |version: &Version| (version.major(), version.minor());
        let is_on_other_line = |version: &Version| {
            let mut others = line.other_lines.iter().filter(|other| Some(*other) > resolution.predecessor.as_ref());
            others.any(|other| get_minor(other) <= get_minor(version))
        };
        let recorded = self.recorded.iter().filter(|version| !is_on_other_line(version));
        line.follows = recorded.chain(&named).chain(&resolution.predecessor).max().cloned();
        if let Some(version) = self.find_unconfirmed_release().filter(|version| Some(*version) > line.follows.as_ref())
        {
            return refuse(agreement::describe_untagged_release(&self.package, version));
        }
        line.used.extend(self.recorded.iter().cloned().chain(named).chain(superseded));
        self.apply_stated_versions(&mut line);
        let base_name = &ctx.get_refs()?.base_name;
        line.is_maintenance = line.follows.as_ref().is_some_and(|version| is_maintenance_branch(base_name, version));

        let past = line.used.iter().filter(|used| Some(*used) < line.follows.as_ref());
        let versions: Vec<_> = line.follows.iter().chain(past).take(8).cloned().collect();
        if let Some(problem) = agreement::find_scheme_problem(&self.package, &versions) {
            return refuse(problem);
        }
        Ok(Ok(Resolution { line, ..resolution }))
    }

    /// Raises `line.follows` to the released versions that the files state, and sorts `line.used`.
    fn apply_stated_versions(&self, line: &mut VersionLine) {
        let in_changelog = self.stated.in_changelog.as_ref().filter(|version| !version.is_development());
        // With no tag at all, nothing shows that the version in the files was never published.
        let is_placeholder = |version: &Version| {
            version.to_final() == Version::new(0, 0, 0) && (version.is_prerelease() || !line.used.is_empty())
        };
        let in_files = self.stated.in_files.as_ref().filter(|version| !is_placeholder(version));
        let released_in_files = in_files.filter(|version| line.used.is_empty() || line.used.contains(version));
        // Of equal versions the last is kept, so that the tag's notation continues.
        line.follows = in_changelog.into_iter().chain(released_in_files).chain(&line.follows).max().cloned();
        // A pending heading such as `1.3.0 (unreleased)` plans the next version, unless the files do.
        let plans_in_files = in_files.is_some_and(|version| Some(version) > line.follows.as_ref());
        let pending = self.stated.pending.as_ref().filter(|version| Some(*version) > line.follows.as_ref());
        line.stated = pending.filter(|_| !plans_in_files).or(in_files).cloned();
        line.used.sort_by(|left, right| right.cmp(left));
        // Where every release is tagged on a release branch, the base continues after them.
        if line.follows.is_none() {
            line.follows =
                line.used.iter().find(|used| in_files.is_none_or(|stated| *used < stated)).or(in_files).cloned();
        }
    }

    /// The highest release that was made after the predecessor with a lower version, if the project has continued
    /// from there, as after a mistyped tag, an abandoned pre-release or calendar versions that it gave up.
    fn find_lower_successor(&self, ctx: Context, resolution: &Resolution) -> RuleResult<Option<Version>> {
        let (Some(predecessor), Some(ancestor)) = (&resolution.predecessor, resolution.ancestor) else {
            return Ok(None);
        };
        let later: HashSet<_> = resolution.list_commits(ctx)?.iter().map(|commit| commit.id).collect();
        let lower = self.releases.iter().filter(|(version, commit)| version < predecessor && later.contains(commit));
        if VersionScheme::starts_with_year(predecessor)
            && !matches!(self.package.scheme, Some(VersionScheme::Calendar(_)))
            && let Some((version, _)) = lower.clone().find(|(version, _)| !VersionScheme::starts_with_year(version))
        {
            return Ok(Some(version.clone()));
        }
        let stated = self.stated.in_files.as_ref().or(self.stated.in_changelog.as_ref());
        if stated.is_some_and(|stated| stated.to_final() >= *predecessor) {
            return Ok(None);
        }
        let contains = |commit: Oid, other: Oid| -> RuleResult<bool> {
            Ok(ctx.query(ClassifyTags(commit, vec![other]))?.ancestor_index.is_some())
        };
        let mut from_predecessor = self.releases.iter().skip_while(|(version, _)| version != predecessor);
        if let Some((_, outside)) = from_predecessor.next().filter(|(_, commit)| *commit != ancestor) {
            // The base has made a release since the predecessor's history left it.
            let is_superseded = stated.is_some() && !contains(*outside, ancestor)?;
            let successor = from_predecessor.find(|(_, commit)| *commit == ancestor).filter(|_| is_superseded);
            return Ok(successor.map(|(version, _)| version.clone()));
        }
        // A maintenance release that was merged into the base is later too, but does not contain the predecessor.
        let mut successors = Vec::new();
        for (version, commit) in lower.take(2) {
            if contains(*commit, ancestor)? {
                successors.push(version);
            }
        }
        let is_confirmed = |version: &&Version| successors.len() > 1 || stated >= Some(*version);
        Ok(successors.first().copied().filter(is_confirmed).cloned())
    }

    /// Splits the releases into predecessors and other lines.
    fn classify_releases(&self, ctx: Context, tip: Oid) -> RuleResult<Resolution> {
        let commits: Vec<_> = self.releases.iter().map(|(_, commit)| *commit).collect();
        let TagLineage { ancestor_index, contained_index } = match commits.first() {
            None => TagLineage::default(),
            Some(&highest) if highest == tip => TagLineage { ancestor_index: Some(0), contained_index: None },
            Some(_) => *ctx.query(ClassifyTags(tip, commits.clone()))?,
        };
        let outside_count = ancestor_index.unwrap_or(commits.len());
        let undecided = &commits[..contained_index.unwrap_or(outside_count)];
        let unheld: HashSet<_> = match undecided {
            [] => HashSet::new(),
            _ => ctx.query(ListUnheldCommits(undecided.to_vec()))?.iter().collect(),
        };
        let unheld_index = undecided.iter().position(|commit| unheld.contains(commit));
        let index = unheld_index.or(contained_index).or(ancestor_index);
        let list_versions = |count: usize| self.releases[..count].iter().map(|(version, _)| version.clone()).collect();
        let predecessor = index.map(|index| self.releases[index].0.clone());
        let line = VersionLine {
            follows: predecessor.clone(),
            used: list_versions(commits.len()),
            other_lines: list_versions(index.unwrap_or(commits.len())),
            ..VersionLine::default()
        };
        // A higher line's release does not bring a change to this line's users, but a lower one's does.
        let floor = self.stated.in_files.as_ref().max(self.stated.in_changelog.as_ref());
        let is_below_next = |version: &Version| {
            predecessor.as_ref().is_none_or(|predecessor| {
                (version.major(), version.minor()) <= (predecessor.major(), predecessor.minor())
                    || Some(version) <= floor
            })
        };
        let outside = self.releases[..outside_count].iter().filter(|(version, _)| is_below_next(version));
        Ok(Resolution {
            other_releases: outside.map(|(_, commit)| *commit).collect(),
            ancestor: ancestor_index.map(|index| commits[index]),
            predecessor,
            line,
            tip,
        })
    }
}

impl Resolution {
    /// The commits since the predecessors, newest first, whichever package they change.
    pub fn list_commits<'a>(&self, ctx: Context<'a>) -> RuleResult<&'a [UnreleasedCommit]> {
        if self.ancestor == Some(self.tip) {
            return Ok(&[]);
        }
        Ok(ctx.query(ListUnreleasedCommits(self.tip, self.ancestor, self.other_releases.clone()))?)
    }
}

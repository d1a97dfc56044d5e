//! Learns how a repository is released from its past releases, or from its manifests if it has none.

mod base;
mod changelog;
mod layout;
mod matched_files;
mod plain_files;
mod replay;
mod report;
mod scope;
mod tags;
mod tool;

use crate::adapters::git::CheckoutHistory;
use crate::config::VersionFile;
use crate::formats::release::current_version;
use crate::model::error::{Error, Result};
use crate::model::{List, Oid, Version, VersionScheme};
use crate::util::overlay::Overlay;
use crate::util::paths::get_extension;
use base::Base;
use replay::Replay;
use scope::Scope;
use std::path::Path;

#[derive(Default)]
pub struct Learned {
    /// With one, it is the whole repository.
    pub packages: Vec<LearnedPackage>,
    /// Why the tags give no pattern. The config then has none, which refuses every run until one is set.
    pub tag_problem: Option<String>,
    /// The command that runs the project's own release tool.
    pub prepare: Option<String>,
    /// What the config can't express.
    notes: Vec<String>,
}

pub struct LearnedPackage {
    pub name: String,
    /// Empty for the repository's root.
    pub path: String,
    pub tag: Option<String>,
    pub scheme: Option<VersionScheme>,
    /// Empty for none. None leaves the default, where nothing was released yet.
    pub changelog: Option<String>,
    pub version_files: Vec<VersionFile>,
    pub last_version: Option<Version>,
    last_tag: Option<String>,
    replays: Vec<Replay>,
    /// Why the version files refuse a release as they are.
    problem: Option<String>,
}

/// `base_branch` is the branch that will be released, and `url` the remote's.
pub fn learn_releases(root: &Path, base_branch: Option<&str>, url: &str) -> Result<Learned> {
    let history = CheckoutHistory::new(root);
    let mut learned = Learned::default();
    let Some(commit) = find_base_commit(&history, base_branch) else {
        learned
            .notes
            .push("Nothing is committed yet, so no version file is known: set `release.version_files`.".into());
        return Ok(learned);
    };
    if history.is_shallow()? {
        return Err(Error::usage("this clone is shallow, so its past releases can't be read")
            .hint("run `git fetch --unshallow --tags`, then `aidlc init` again"));
    }
    let tags = history.list_tags(commit)?;
    let mut all_series = tags::group_tags(&tags);
    all_series.iter_mut().try_for_each(|series| series.drop_superseded_releases(&history))?;
    if let Some(tag) = tags::find_unreadable_tag(&tags, &all_series) {
        learned.tag_problem = Some(format!("the newest release's tag, {}, has no version such as 1.2.3", tag.name));
    }
    let tree = history.open_tree(commit);
    let files = Overlay::new(&tree);
    let repository_name =
        url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or_default();
    let base = Base::read(commit, &files, repository_name)
        .map_err(|problem| Error::usage(problem).hint("commit a correction, then run `aidlc init` again"))?;
    let units = layout::find_units(&base, all_series, &mut learned);
    let has_releases = learned.tag_problem.is_some() || units.iter().any(|unit| unit.series.is_some());
    for unit in &units {
        let scope = Scope::read(&history, &base, unit, &units)?;
        learned.packages.push(learn_package(&scope, has_releases, &mut learned.notes));
    }
    tool::apply_tool(&base, &mut learned);
    Ok(learned)
}

/// The local branch if it is checked out, since it may have commits that are about to be pushed.
fn find_base_commit(history: &CheckoutHistory, branch: Option<&str>) -> Option<Oid> {
    let head = history.find_commit("HEAD");
    let Some(branch) = branch else { return head };
    let local = history.find_commit(&format!("refs/heads/{branch}"));
    local
        .filter(|_| local == head)
        .or_else(|| history.find_commit(&format!("refs/remotes/origin/{branch}")))
        .or(local)
        .or(head)
}

fn is_bundle(path: &str) -> bool {
    let is_web_asset = matches!(get_extension(path), "js" | "cjs" | "mjs" | "css" | "map");
    is_web_asset && (path.contains(".min.") || path.split('/').any(|directory| directory == "dist"))
}

fn learn_package(scope: &Scope, has_releases: bool, notes: &mut Vec<String>) -> LearnedPackage {
    let changelog = changelog::find_changelog(scope, notes);
    if let Some(path) = changelog::find_release_document(scope) {
        notes.push(format!(
            "Each release adds a file such as {path}, which aidlc doesn't write: `release.prepare` can."
        ));
    }
    let plain = plain_files::find_plain_files(scope, notes);
    let matched = matched_files::find_matched_files(scope, &plain, changelog.as_deref().unwrap_or_default(), notes);
    let is_unmatched = |path: &&String| !matched.iter().any(|entry| entry.get_path() == *path);
    let paths = plain.paths.iter().chain(plain.unsafe_paths.iter().filter(is_unmatched));
    let mut version_files: Vec<_> = paths.cloned().map(VersionFile::Path).collect();
    version_files.extend(matched);
    // A bundle with a new version and the old code would be a wrong release, so one of them refuses it.
    let bundles: Vec<_> = version_files.extract_if(.., |entry| is_bundle(entry.get_path())).collect();
    if let Some(path) = bundles.first().map(VersionFile::get_path) {
        notes.push(format!("{path} is built for each release, which only `release.prepare` can do."));
        version_files.push(VersionFile::Matched { path: path.into(), templates: List::default() });
    }
    let unit = scope.unit;
    let last_release = unit.series.as_ref().and_then(|series| series.list_own_releases().first().copied());
    LearnedPackage {
        name: unit.name.clone(),
        path: unit.path.clone(),
        tag: unit.pattern.clone(),
        scheme: unit
            .series
            .as_ref()
            .map(|series| series.infer_scheme())
            .filter(|scheme| *scheme != VersionScheme::Semver),
        changelog: changelog.or_else(|| has_releases.then(String::new)),
        last_version: last_release.map(|release| release.version.clone()),
        last_tag: last_release.map(|release| release.tag.clone()),
        replays: replay::replay_releases(scope, &version_files, notes),
        problem: current_version(scope.base.files, &scope.create_package(version_files.clone())).err(),
        version_files,
    }
}

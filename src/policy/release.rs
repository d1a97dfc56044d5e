//! Which merges call for a release.

use crate::config::{Config, Package, ReleaseWhen, Source, find_owner_index};
use crate::model::tag_pattern::{format_tag, parse_tag};
use crate::model::{
    Entry, Execution, Failure, LedgerKey, Oid, Phase, Release, ReleasePlan, ReleaseStep, RemoteRefs, Step, StepState,
    Version, VersionBump,
};
use crate::util::paths::{get_file_name, strip_directory};
use std::collections::BTreeSet;

/// The indexes in `packages` of those that the execution's work changes. Work that no gate has measured may change any.
pub fn list_changed_packages(execution: &Execution, packages: &[Package], config: &Config) -> BTreeSet<usize> {
    let Some(result) = execution.accepted.as_ref().filter(|_| !config.release.packages.is_empty()) else {
        return (0..packages.len()).collect();
    };
    let is_item_file =
        |path: &str| config.backlog.source == Source::Files && strip_directory(path, &config.backlog.dir).is_some();
    let paths = result.files.iter().map(|file| file.path.as_str()).filter(|path| !is_item_file(path));
    paths.filter_map(|path| find_owner_index(packages, path)).collect()
}

/// Whether any release, now or later, will carry the execution's work.
pub fn is_releasable(execution: &Execution, config: &Config) -> bool {
    let changes_package = || !list_changed_packages(execution, &config.release.list_packages(), config).is_empty();
    config.release.when != ReleaseWhen::Never && (execution.item().is_stamp() || changes_package())
}

/// Whether the execution's merge calls for a release.
pub fn leads_to_release(execution: &Execution, config: &Config) -> bool {
    execution.item().is_stamp()
        || config.release.when == ReleaseWhen::Each && execution.packet.release && is_releasable(execution, config)
}

/// The version that is shown for an item that `plan` releases: that of the last package that the item changes.
pub fn select_item_version(execution: &Execution, plan: &ReleasePlan, config: &Config) -> Version {
    let packages = config.release.list_packages();
    let changed = list_changed_packages(execution, &packages, config);
    let is_changed = |bump: &&VersionBump| changed.iter().any(|&index| packages[index].name == bump.package);
    plan.list_bumps().iter().rfind(is_changed).unwrap_or(plan.get_first()).version.clone()
}

/// Whether a merged execution is owed a release that no candidate is bringing yet.
pub fn is_owed_release(execution: &Execution, config: &Config) -> bool {
    matches!(execution.phase, Phase::Merged(_)) && leads_to_release(execution, config)
}

/// Work that waits for a person carries no stamp, which would go stale meanwhile.
pub fn needs_stamp(execution: &Execution, config: &Config) -> bool {
    let waits = execution.waits_for_person().is_some() || execution.needs_forge_review();
    leads_to_release(execution, config) && (execution.item().is_stamp() || !waits)
}

/// Whether `release.prepare`, or a planned package's `prepare`, is set.
pub fn needs_prepare(plan: &ReleasePlan, config: &Config) -> bool {
    let has_prepare = |bump: &VersionBump| {
        config.release.find_package(bump.package.as_deref()).is_some_and(|package| package.prepare.is_some())
    };
    config.release.prepare.is_some() || plan.list_bumps().iter().any(has_prepare)
}

/// Whether the plan's edits can be the cause of `failure`. A changelog entry alone is suspected only by a check whose
/// name, command or output has the changelog's name.
pub fn may_break_check(plan: &ReleasePlan, failure: &Failure, config: &Config) -> bool {
    let command = config.checks.get(&failure.check).map(ToString::to_string).unwrap_or_default();
    let texts = [&failure.check, &command, &failure.excerpt].map(|text| text.to_lowercase());
    let is_suspected = |package: Package| {
        let stem = get_file_name(&package.changelog).split('.').next().unwrap_or_default().to_lowercase();
        package.uses_manifests
            || !package.version_files.is_empty()
            || !stem.is_empty() && texts.iter().any(|text| text.contains(&stem))
    };
    let mut packages = plan.list_bumps().iter().filter_map(|bump| config.release.find_package(bump.package.as_deref()));
    needs_prepare(plan, config) || packages.any(is_suspected)
}

/// A release of `commit` with none of its steps done. A package's steps end before its dependents' begin.
/// A tag that packages share is pushed before the first of them is published, and announced after the last.
pub fn plan_release(stamp: Option<ReleasePlan>, commit: Oid, config: &Config) -> Release {
    let settings = &config.release;
    let bumps = stamp.as_ref().map(ReleasePlan::list_bumps).unwrap_or_default();
    let mut steps = Vec::new();
    for (bump_index, bump) in bumps.iter().enumerate() {
        let has_other_tags = |others: &[VersionBump]| others.iter().all(|other| other.tag != bump.tag);
        let (is_first, is_last) = (has_other_tags(&bumps[..bump_index]), has_other_tags(&bumps[bump_index + 1..]));
        let package = settings.find_package(bump.package.as_deref());
        let kinds = [
            (Step::Tag, is_first),
            (Step::Publish, package.is_some_and(|package| package.publish.is_some())),
            (Step::Workflows, is_last && !settings.wait_for.is_empty()),
            (Step::ForgeRelease, is_last && settings.forge_release && config.has_pull_requests()),
        ];
        let configured = kinds.into_iter().filter(|&(_, is_configured)| is_configured);
        steps.extend(configured.map(|(kind, _)| ReleaseStep { kind, state: StepState::NotDone, bump_index }));
    }
    Release { steps, stamp, commit, round: 1, halt: None }
}

/// The ledger entry that keeps the bump's version from being used again.
pub fn create_abandoned_entry(bump: &VersionBump) -> (LedgerKey, Entry) {
    match bump.package {
        Some(_) => (LedgerKey::abandoned_tag(&bump.tag), Entry::AbandonedTag(bump.tag.clone())),
        None => (LedgerKey::abandoned(&bump.version), Entry::Abandoned(bump.version.clone())),
    }
}

/// The tags of all packages' abandoned versions.
pub fn list_abandoned_tags(refs: &RemoteRefs, config: &Config) -> Vec<String> {
    let abandoned = refs.ledger.values().filter_map(|known| match &known.entry {
        Entry::Abandoned(version) => Some(format_tag(&config.release.tag, version)),
        Entry::AbandonedTag(tag) => Some(tag.clone()),
        _ => None,
    });
    abandoned.collect()
}

/// A tag of `pattern` that is like its next one: the highest of `tags` with its last number raised.
pub fn create_sample_tag<'a>(pattern: &str, tags: impl IntoIterator<Item = &'a String>) -> String {
    let Some(highest) = tags.into_iter().filter_map(|tag| parse_tag(pattern, tag)).max() else {
        return format_tag(pattern, &Version::new(0, 1, 0));
    };
    let mut numbers = highest.numbers().to_vec();
    numbers.last_mut().into_iter().for_each(|last| *last = last.saturating_add(1));
    format_tag(pattern, &highest.to_final().with_numbers(&numbers))
}

/// A sample tag for each tag pattern of the config.
pub fn list_sample_tags(refs: &RemoteRefs, config: &Config) -> Vec<String> {
    let patterns: BTreeSet<_> = config.release.list_packages().into_iter().map(|package| package.tag).collect();
    patterns.iter().map(|pattern| create_sample_tag(pattern, refs.tags.keys())).collect()
}

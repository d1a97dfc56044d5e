//! Which stamp a candidate carries.

use super::agreement;
use super::version_line::{list_abandoned_versions, resolve_line};
use crate::config::Package;
use crate::model::tag_pattern::format_tag;
use crate::model::{CommitNote, Execution, QueuePosition, VersionBump};
use crate::policy::{changes, commit_message};
use crate::rules::context::{Context, RuleResult};

/// A package's name and its tag.
type PackageTag = (Option<String>, String);

/// Whether no other version has been used since `stamp` was computed.
pub fn is_next_version(
    ctx: Context,
    package: &Package,
    stamp: &VersionBump,
    position: &QueuePosition,
) -> RuleResult<bool> {
    let resolution = resolve_line(ctx, package, position)?;
    Ok(resolution
        .is_ok_and(|resolution| resolution.line.follows == stamp.follows && !resolution.line.is_used(&stamp.version)))
}

/// The commit that the execution's item will become. None for a stamp-only execution.
pub fn describe_own_change(execution: &Execution) -> Option<CommitNote> {
    if execution.item().is_stamp() {
        return None;
    }
    let message = commit_message::format_conventional_subject(execution, None);
    Some(CommitNote { message, item: Some(execution.item().clone()) })
}

/// The next release of `package` on top of `position.parent`.
///
/// `own_change` is the item's commit, which is not in the history yet; pass it only if the item changes the package.
/// `forces_patch` gives a dependent at least a patch, even with no commit; `changes` is then empty.
/// The package's commits are those that change a file under its path and under no longer package path.
/// `Ok(None)` means that there is nothing to release. `Err` says why there is no single next version.
pub fn compute_package_bump(
    ctx: Context,
    package: &Package,
    position: &QueuePosition,
    own_change: Option<&CommitNote>,
    forces_patch: bool,
) -> RuleResult<Result<Option<VersionBump>, String>> {
    let resolution = match resolve_line(ctx, package, position)? {
        Ok(resolution) => resolution,
        Err(problem) => return Ok(Err(problem)),
    };
    let packages = ctx.config.release.list_packages();
    let is_relevant = |commit: &_| changes::changes_package(commit, package, &packages, ctx.config);
    let changes = changes::list_changes(resolution.list_commits(ctx)?, is_relevant, own_change);
    if changes.is_empty() && own_change.is_none() && !forces_patch {
        return Ok(Ok(None));
    }
    let date = jiff::tz::Offset::UTC.to_datetime(ctx.now.wall).date();
    let Some(version) = resolution.line.compute_next_version(package.scheme.as_ref(), &changes, date) else {
        let follows = resolution.line.follows.map(|version| format_tag(&package.tag, &version)).unwrap_or_default();
        return Ok(Err(format!("no version can follow {follows}: check `release.tag` and `release.scheme`")));
    };
    Ok(Ok(Some(VersionBump {
        package: package.name.clone(),
        tag: format_tag(&package.tag, &version),
        previous_tag: resolution.predecessor.map(|version| format_tag(&package.tag, &version)),
        abandoned: list_abandoned_versions(ctx, package)?,
        follows: resolution.line.follows,
        date,
        version,
        changes,
    })))
}

/// For the first few packages, the name and the tag that a fix would get on the base, or why no release can be made.
pub fn preview_next_tags(ctx: Context) -> RuleResult<Result<Vec<PackageTag>, String>> {
    const MAX_PACKAGES: usize = 5;
    if let Some(problem) = agreement::find_release_problem(ctx)? {
        return Ok(Err(problem));
    }
    let position = QueuePosition::at_head(ctx.get_refs()?.base);
    let mut tags = Vec::new();
    for package in ctx.config.release.list_packages().iter().take(MAX_PACKAGES) {
        match compute_package_bump(ctx, package, &position, None, true)? {
            Ok(bump) => tags.extend(bump.map(|bump| (bump.package, bump.tag))),
            Err(problem) => return Ok(Err(problem)),
        }
    }
    Ok(Ok(tags))
}

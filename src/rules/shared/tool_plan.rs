//! The release plan of a project whose own tool sets the versions.

use super::stamp;
use super::version_line::resolve_line;
use crate::config::Package;
use crate::model::tag_pattern::format_tag;
use crate::model::{Oid, QueuePosition, ReleasePlan, StatedVersions, Version, VersionBump};
use crate::policy::package_order;
use crate::ports::requests::{ListToolPackages, ReadRequirements, ReadStatedVersions};
use crate::rules::context::{Context, RuleResult};

/// The indexes of the packages that the tool has fragments for in `commit`. None if no tool sets the versions.
pub fn list_pending_packages<'a>(ctx: Context<'a>, commit: Oid) -> RuleResult<Option<&'a Result<Vec<usize>, String>>> {
    if !ctx.config.release.may_use_tool() {
        return Ok(None);
    }
    Ok(ctx.query(ListToolPackages(commit, ctx.config.release.list_packages()))?.as_ref())
}

/// A patch release of each pending package, which stands in until the tool has run.
pub fn compute_provisional_plan(
    ctx: Context,
    pending: &[usize],
    position: &QueuePosition,
) -> RuleResult<Result<Option<ReleasePlan>, String>> {
    let packages = ctx.config.release.list_packages();
    let mut bumps = Vec::new();
    for &index in pending {
        match create_bump(ctx, &packages[index], position, None)? {
            Ok(bump) => bumps.push(bump),
            Err(problem) => return Ok(Err(problem)),
        }
    }
    Ok(Ok(ReleasePlan::from_bumps(bumps)))
}

/// The release of each package whose version the tool changed between `stamped` and `prepared`, or what is wrong.
pub fn adopt_versions(
    ctx: Context,
    position: &QueuePosition,
    stamped: Oid,
    prepared: Oid,
) -> RuleResult<Result<ReleasePlan, String>> {
    let packages = ctx.config.release.list_packages();
    let before = ctx.query(ReadStatedVersions(stamped, packages.clone()))?;
    let after = ctx.query(ReadStatedVersions(prepared, packages.clone()))?;
    let get_version = |stated: &Result<StatedVersions, String>| stated.as_ref().ok()?.in_files.clone();
    let changed =
        (0..before.len().min(after.len())).filter(|&index| get_version(&before[index]) != get_version(&after[index]));
    let requirements = ctx.query(ReadRequirements(prepared, packages.clone()))?.as_deref().unwrap_or_default();
    let mut bumps = Vec::new();
    for index in package_order::sort_by_dependency(changed.collect(), requirements) {
        let version = match &after[index] {
            Ok(stated) => stated.in_files.as_ref(),
            Err(problem) => return Ok(Err(format!("left no readable version: {problem}"))),
        };
        let Some(version) = version else { continue };
        match create_bump(ctx, &packages[index], position, Some(version))? {
            Ok(bump) => bumps.push(bump),
            Err(problem) => return Ok(Err(format!("gave no version that can be released: {problem}"))),
        }
    }
    let unchanged = "changed no package's version, though there are changesets: make it run `changeset version`, \
                     or set `release.detect_tool = false`";
    Ok(ReleasePlan::from_bumps(bumps).ok_or_else(|| unchanged.into()))
}

/// The release of `package` as `version`, or else as its next patch.
fn create_bump(
    ctx: Context,
    package: &Package,
    position: &QueuePosition,
    version: Option<&Version>,
) -> RuleResult<Result<VersionBump, String>> {
    let (line, bump) =
        match (resolve_line(ctx, package, position)?, stamp::compute_package_bump(ctx, package, position, None, true)?)
        {
            (Ok(resolution), Ok(Some(bump))) => (resolution.line, bump),
            (Err(problem), _) | (_, Err(problem)) => return Ok(Err(problem)),
            (_, Ok(None)) => return Ok(Err(format!("no version can follow the tags that match {}", package.tag))),
        };
    let patch = || line.compute_next_version(package.scheme.as_ref(), &[], bump.date);
    let version = version.cloned().or_else(patch).unwrap_or_else(|| bump.version.clone());
    let tag = format_tag(&package.tag, &version);
    if line.is_used(&version) || Some(&version) <= line.follows.as_ref() {
        return Ok(Err(format!(
            "{tag} is used, or below the last release: set the version files to the last released version"
        )));
    }
    Ok(Ok(VersionBump { version, tag, ..bump }))
}

//! The agreement of tags, version files and changelog: on the base, in a worker's changes, and on a candidate.

use super::version_line::{collect_sources, list_source_packages};
use crate::config::ReleaseWhen;
use crate::model::tag_pattern::format_tag;
use crate::model::{Changeset, Oid, QueuePosition, ReleasePlan};
use crate::policy::version_agreement::{find_stamp_mismatch, find_version_edit};
use crate::ports::requests::{ReadStatedVersions, RelocateWorkerNotes, TryReleaseEdits};
use crate::rules::context::{Context, RuleResult};

/// Why no release can be made from the base: sources that give no single next version, or a file that can't be edited.
pub fn find_release_problem(ctx: Context) -> RuleResult<Option<String>> {
    if ctx.config.release.when == ReleaseWhen::Never {
        return Ok(None);
    }
    let position = QueuePosition::at_head(ctx.get_refs()?.base);
    let packages = list_source_packages(ctx);
    for (package, stated) in packages.iter().zip(ctx.query(ReadStatedVersions(position.parent, packages.clone()))?) {
        let sources = match stated {
            Ok(stated) => collect_sources(ctx, package, &packages, stated, &position)?,
            Err(problem) => return Ok(Some(problem.clone())),
        };
        if !sources.is_unambiguous()
            && let Err(problem) = sources.resolve(ctx, position.parent)?
        {
            return Ok(Some(problem));
        }
    }
    Ok(ctx.query(TryReleaseEdits(position.parent, ctx.config.release.list_packages()))?.clone().err())
}

/// Why `commit`, which is stamped and prepared, must not get the tags of `plan`.
pub fn find_plan_mismatch(ctx: Context, commit: Oid, plan: &ReleasePlan) -> RuleResult<Option<String>> {
    let mut packages = list_source_packages(ctx);
    packages.retain(|package| plan.find_bump(package.name.as_deref()).is_some());
    let stated = ctx.query(ReadStatedVersions(commit, packages.clone()))?;
    Ok(packages.iter().zip(stated).find_map(|(package, stated)| match stated {
        Ok(stated) => find_stamp_mismatch(package, plan.find_bump(package.name.as_deref())?, stated),
        Err(problem) => Some(problem.clone()),
    }))
}

/// Each way in which `work` sets a version, which only aidlc and the maintainers may do.
pub fn list_version_edits(ctx: Context, work: Changeset) -> RuleResult<Vec<String>> {
    if ctx.config.release.when == ReleaseWhen::Never || work.is_empty() {
        return Ok(Vec::new());
    }
    let edits = compare_stated_versions(ctx, work)?;
    if edits.is_empty() {
        return Ok(edits);
    }
    // A heading for the worker's own version is harmless if the candidate moves its notes and drops it.
    compare_stated_versions(ctx, Changeset { commit: *ctx.query(RelocateWorkerNotes(work))?, ..work })
}

fn compare_stated_versions(ctx: Context, work: Changeset) -> RuleResult<Vec<String>> {
    let tags = &ctx.get_refs()?.tags;
    let packages = list_source_packages(ctx);
    let before = ctx.query(ReadStatedVersions(work.base, packages.clone()))?;
    let after = ctx.query(ReadStatedVersions(work.commit, packages.clone()))?;
    let edits = packages.iter().zip(before).zip(after).filter_map(|((package, before), after)| {
        let is_tagged = |version: &_| tags.contains_key(&format_tag(&package.tag, version));
        find_version_edit(package, before.as_ref().ok()?, after, is_tagged)
    });
    Ok(edits.collect())
}

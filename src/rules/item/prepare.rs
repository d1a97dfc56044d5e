//! The `prepare` commands of a stamped candidate, and the verification of what they leave.

use super::{approval, candidate_state};
use crate::config::Package;
use crate::model::globs::Globs;
use crate::model::{
    Candidate, Changeset, Execution, ExitReason, JobKind, Oid, QueuePosition, ReasonCode, ReleasePlan, StatedVersions,
};
use crate::policy::commit_message;
use crate::policy::local_checks::select_first_stage;
use crate::ports::requests::{CollectOutput, Inspect, ReadStatedVersions, Recommit, RemoveCommitReferences};
use crate::rules::context::{Context, RuleResult};
use crate::rules::shared::job::{self, ClaimProof};
use crate::rules::shared::{agreement, tool_plan};

pub fn run_prepare(ctx: Context, claim: ClaimProof, candidate: &Candidate, position: &QueuePosition) -> RuleResult {
    let execution = claim.get_execution();
    let Some(plan) = &candidate.stamp else { return Ok(()) };
    let (job, outcome) = job::run_candidate_job(ctx, claim, candidate.checkout(), JobKind::Prepare(plan.clone()))?;
    let hold = |code, problem: String| {
        let failed_package =
            outcome.command.strip_prefix("prepare ").filter(|_| outcome.ending != ExitReason::Finished);
        let key = if ctx.config.release.prepare.is_some() { "`release.prepare`" } else { "a package's `prepare`" };
        let subject = failed_package.map_or(key.into(), |name| format!("the `prepare` of {name}"));
        let block = ctx.create_block(code, format!("{subject} {problem}")).with_excerpt(&outcome.excerpt);
        ctx.hold(&execution.without_candidate(), block)
    };
    if outcome.ending != ExitReason::Finished {
        return hold(ReasonCode::StampFailed, outcome.ending.to_string());
    }
    let prepared = ctx.perform(CollectOutput(job, candidate.checkout()))?.commit;
    // The command may have run the worker's code, so its changes face the rules that guard the loop.
    let added = ctx.query(Inspect(Changeset { base: candidate.commit, commit: prepared }))?;
    if let Some(name) = &added.secret {
        return hold(ReasonCode::Secret, format!("wrote the value of {name}; nothing was pushed"));
    }
    if let Some(defect) = added.capture_defects.first() {
        return hold(ReasonCode::StampFailed, format!("left a change that can't be committed: {defect}"));
    }
    let forbidden = Globs::any_case(&execution.packet.forbidden_paths).ok();
    if let Some(file) = added.files.iter().find(|file| forbidden.as_ref().is_none_or(|globs| globs.matches(&file.path)))
    {
        return hold(ReasonCode::StampFailed, format!("changed the forbidden path {}", file.path));
    }
    let prepared = match tool_plan::list_pending_packages(ctx, candidate.commit)? {
        Some(_) => *ctx.query(RemoveCommitReferences(Changeset { base: candidate.commit, commit: prepared }))?,
        None => prepared,
    };
    match reconcile_plan(ctx, plan, position, candidate.commit, prepared)? {
        Ok(plan) => commit_prepared(ctx, execution, candidate, plan, prepared),
        Err(problem) => hold(ReasonCode::StampFailed, problem),
    }
}

/// The plan whose tags equal the versions in the files of `prepared`, or how they differ.
fn reconcile_plan(
    ctx: Context,
    plan: &ReleasePlan,
    position: &QueuePosition,
    stamped: Oid,
    prepared: Oid,
) -> RuleResult<Result<ReleasePlan, String>> {
    let packages = ctx.config.release.list_packages();
    let stamped_versions = ctx.query(ReadStatedVersions(stamped, packages.clone()))?;
    let prepared_versions = ctx.query(ReadStatedVersions(prepared, packages.clone()))?;
    // Where the project's own tool set the versions, the approval, the commit message and the tags all follow them.
    let plan = match tool_plan::list_pending_packages(ctx, stamped)? {
        Some(_) => match tool_plan::adopt_versions(ctx, position, stamped, prepared)? {
            Ok(adopted) => adopted,
            Err(problem) => return Ok(Err(problem)),
        },
        None => plan.clone(),
    };
    if let Some(mismatch) = agreement::find_plan_mismatch(ctx, prepared, &plan)? {
        return Ok(Err(format!("left sources that disagree: {mismatch}")));
    }
    let versions = packages.iter().zip(stamped_versions).zip(prepared_versions);
    let mut unplanned = versions.filter(|((package, _), _)| plan.find_bump(package.name.as_deref()).is_none());
    let change =
        unplanned.find_map(|((package, stamped), prepared)| describe_version_change(package, stamped, prepared));
    Ok(change.map_or(Ok(plan), Err))
}

/// What `prepare` did to the version of a package that gets no tag, if anything.
fn describe_version_change(
    package: &Package,
    stamped: &Result<StatedVersions, String>,
    prepared: &Result<StatedVersions, String>,
) -> Option<String> {
    let name = package.name.as_deref()?;
    let before = &stamped.as_ref().ok()?.in_files;
    match prepared {
        Ok(StatedVersions { in_files, .. }) => {
            let version = in_files.as_ref().filter(|_| in_files != before)?;
            Some(format!("set the version of {name} to {version}, but this release has no tag for it"))
        }
        Err(problem) => Some(format!("left {name} without a readable version: {problem}")),
    }
}

/// Makes the prepared tree the candidate, once any approval that `plan` calls for is required.
fn commit_prepared(
    ctx: Context,
    execution: &Execution,
    candidate: &Candidate,
    plan: ReleasePlan,
    prepared: Oid,
) -> RuleResult {
    approval::require_approval_if_due(ctx, execution, Some(&plan))?;
    let message = commit_message::commit_message(execution, Some(&plan), ctx.config);
    let commit = *ctx.perform(Recommit(prepared, candidate.parent, message, execution.author()))?;
    let candidate = Candidate {
        commit,
        stage: select_first_stage(execution, ctx.config),
        build_digest: Some(candidate_state::hash_build_inputs(ctx, execution, Some(&plan))),
        stamp: Some(plan),
        ..candidate.clone()
    };
    let mut execution = Execution { candidate: Some(candidate), ..execution.clone() };
    execution.built.push(commit);
    ctx.store(execution)
}

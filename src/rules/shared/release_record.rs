//! The end of a release, in the state.

use crate::model::tag_pattern::parse_tag;
use crate::model::{CleanupTask, Execution, Oid, Phase, Queue, Release, ReleasePlan, StepState, VersionBump};
use crate::policy::release;
use crate::ports::requests::ContainsCommit;
use crate::rules::context::{Context, RuleResult};
use crate::rules::transaction::Transaction;

/// Frees the merge lock, and ends the merged executions that the release covers.
pub fn close_release<'a>(ctx: Context<'a>, release: &Release, is_released: bool) -> RuleResult<Transaction<'a>> {
    let mut transaction = ctx.begin().update_queue(|queue| queue.merge_lock = None);
    let Some(stamp) = &release.stamp else { return Ok(transaction) };
    for (_, bump) in release.list_publish_steps() {
        let jobs = (1..=release.round).map(|round| bump.get_publish_job(round));
        transaction.queue.cleanup_tasks.extend(jobs.map(CleanupTask::Job));
        transaction.queue.cleanup_tasks.insert(CleanupTask::Cache(bump.get_publisher_id()));
    }
    for execution in &ctx.state.executions {
        if let Phase::Merged(commit) = execution.phase
            && (commit == release.commit
                || *ctx.query(ContainsCommit(release.commit, commit))?
                    && are_packages_released(ctx, execution, commit, stamp)?)
        {
            let phase = Phase::Done(is_released.then(|| release::select_item_version(execution, stamp, ctx.config)));
            transaction = transaction.put(Execution { phase, ..execution.clone() });
        }
    }
    Ok(transaction)
}

/// Whether each package that the execution changed in `commit` is in `plan`, or has been tagged since.
fn are_packages_released(ctx: Context, execution: &Execution, commit: Oid, plan: &ReleasePlan) -> RuleResult<bool> {
    let packages = ctx.config.release.list_packages();
    let changed = release::list_changed_packages(execution, &packages, ctx.config);
    let changed = changed.into_iter().map(|index| &packages[index]);
    for package in changed.filter(|package| plan.find_bump(package.name.as_deref()).is_none()) {
        let last_tag = ctx.state.queue.last_tags.values().find(|tag| parse_tag(&package.tag, tag).is_some());
        let tags = &ctx.get_refs()?.tags;
        let Some(&tagged) = last_tag.and_then(|tag| tags.get(tag)) else { return Ok(false) };
        if !*ctx.query(ContainsCommit(tagged, commit))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Records that the bump's tag is on the remote, which completes the step at `step_index`.
pub fn record_tag(queue: &mut Queue, step_index: usize, bump: &VersionBump) {
    if let Some(step) = queue.release_mut().and_then(|release| release.steps.get_mut(step_index)) {
        step.state = StepState::Done;
    }
    queue.last_tags.insert(bump.package.clone().unwrap_or_default(), bump.tag.clone());
    // This tag is on the base, so it calls for no scan of the history.
    queue.history.tag_count += 1;
}

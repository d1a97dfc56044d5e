//! Removes the jobs, caches and branches that nothing needs any more.

use crate::model::{BranchUpdate, CleanupTask, DAY, Oid, PrNumber, PullRequestState, PushOutcome, RefUpdate};
use crate::policy::ci_verdict;
use crate::ports::requests::{DeleteCache, DeleteJob, PushRefs};
use crate::rules::context::{Context, RuleResult, Wait, Yield, catch_error};
use crate::rules::shared::{job, pull_request, queue_gate};
use std::time::Duration;

/// How long a run waits for the forge to show a pull request as merged. Later runs look once each.
const MERGE_DETECTION_TIMEOUT: Duration = Duration::from_secs(30);

pub fn reconcile(ctx: Context, task: &CleanupTask) -> RuleResult {
    if queue_gate::is_leaving(ctx) || queue_gate::is_host_paused(ctx, None) {
        return Ok(());
    }
    // A directory that can't be removed costs disk space, which must not stop the queue.
    match task {
        CleanupTask::Job(id) => {
            job::end_job(ctx, id)?;
            catch_error(ctx.perform(DeleteJob(id.clone()))).map(drop)?;
        }
        CleanupTask::Cache(execution) => catch_error(ctx.perform(DeleteCache(execution.clone()))).map(drop)?,
        CleanupTask::Branch(name, commit) => delete_branch(ctx, name, *commit)?,
        CleanupTask::MergedBranch { name, commit, pull_request, since } => {
            // After a day, a branch whose pull request is still open is left.
            let waited = ctx.now.age_of(*since);
            if !is_still_open(ctx, name, *commit, *pull_request)? {
                delete_branch(ctx, name, *commit)?;
            } else if waited < DAY {
                let is_busy = waited < MERGE_DETECTION_TIMEOUT && *since <= ctx.now.wall;
                return Err(Yield::Wait(Wait {
                    is_busy,
                    requeue_after: is_busy.then(|| ci_verdict::poll_interval(waited)),
                }));
            }
        }
    }
    ctx.begin().update_queue(|queue| drop(queue.cleanup_tasks.take(task))).commit()
}

/// Whether deleting the branch would close its pull request as unmerged.
fn is_still_open(ctx: Context, name: &str, commit: Oid, number: PrNumber) -> RuleResult<bool> {
    if queue_gate::require_running(ctx)?.branches.get(name) != Some(&commit) {
        return Ok(false);
    }
    Ok(pull_request::find_pull_request(ctx, number)?.is_some_and(|pull| pull.state == PullRequestState::Open))
}

/// A branch that someone has pushed to stays, and so does one that the remote refuses to delete.
fn delete_branch(ctx: Context, name: &str, commit: Oid) -> RuleResult {
    if queue_gate::require_running(ctx)?.branches.get(name) != Some(&commit) {
        return Ok(());
    }
    let update = RefUpdate::Branch(BranchUpdate { name: name.into(), expect: Some(commit), to: None });
    match ctx.perform(PushRefs(vec![update]))?.outcome {
        PushOutcome::Stale => Err(Yield::Requeue),
        PushOutcome::Done | PushOutcome::Refused(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::reconcile;
    use crate::fixture::{CANDIDATE, Fixture, NOW, PULL_REQUEST, Setup, create_error, create_oid};
    use crate::model::{CleanupTask, PortErrorKind, PullRequestState, PushOutcome, PushReport, Stage};

    #[test]
    fn merged_branch_is_deleted_only_once_its_pull_request_has_closed() {
        let rows: &[(Setup, &str)] = &[
            (|_| (), "wait 1s"),
            (|fixture| fixture.refs.branches.clear(), "commit"),
            (
                |fixture| {
                    _ = fixture
                        .forge
                        .expect_get_pull_request()
                        .return_const(Err(create_error(PortErrorKind::BadResponse)))
                },
                "failed",
            ),
            (
                |fixture| {
                    fixture.pull_request.state = PullRequestState::Merged(create_oid(CANDIDATE));
                    let report = PushReport { outcome: PushOutcome::Done, ledger_commits: Default::default() };
                    fixture.repo.expect_push_refs().once().return_const(Ok(report));
                },
                "commit",
            ),
        ];
        for (index, (setup, expected)) in rows.iter().enumerate() {
            let mut fixture = Fixture::new();
            fixture.set_stage(Stage::Green);
            setup(&mut fixture);
            assert_eq!(
                fixture.summarize(|ctx, execution| {
                    let (name, commit) = (execution.proposal.branch.clone(), create_oid(CANDIDATE));
                    reconcile(
                        ctx,
                        &CleanupTask::MergedBranch { name, commit, pull_request: PULL_REQUEST, since: NOW.wall },
                    )
                }),
                *expected,
                "row {index}"
            );
        }
    }
}

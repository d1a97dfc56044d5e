//! Puts a candidate on the forge: its branch, and its pull request.

use crate::model::{
    BranchUpdate, Candidate, EventKind, Execution, PullRequestRecord, PullRequestSpec, PushOutcome, PushReport,
    ReasonCode, RefUpdate, Stage,
};
use crate::policy::commit_message;
use crate::ports::requests::{FindPullRequest, OpenPullRequest, PushRefs, UpdatePullRequest};
use crate::ports::{Request, Response};
use crate::rules::context::{Context, RuleResult, Yield};
use crate::rules::shared::pull_request;
use crate::util::text::{one_line, truncate};

fn create_spec(ctx: Context, execution: &Execution, draft: bool) -> RuleResult<PullRequestSpec> {
    Ok(PullRequestSpec {
        branch: execution.proposal.branch.clone(),
        base: ctx.get_refs()?.base_name.clone(),
        title: commit_message::subject(execution, execution.stamp(), ctx.config),
        body: commit_message::pull_body(execution),
        draft,
    })
}

/// Pushes the candidate, and opens or updates its pull request.
pub fn propose_candidate(ctx: Context, execution: &Execution, candidate: &Candidate) -> RuleResult {
    push_candidate(ctx, execution, candidate)?;
    let draft = execution.waits_for_person().is_some() && !execution.proposal.avoids_draft;
    let spec = create_spec(ctx, execution, draft)?;
    let mut updated =
        execution.at_stage(if ctx.config.checks_are_ci() { Stage::Green } else { Stage::start_testing(ctx.now) });
    if let Some(number) = execution.proposal.pr {
        ctx.perform(UpdatePullRequest(number, spec))?;
        updated.proposal.draft = draft;
        return ctx.store(updated);
    }
    // A pull request may have been opened just before a crash, unless its branch was created only now.
    let find_existing = FindPullRequest(spec.branch.clone(), spec.base.clone());
    let existing = if has_created_branch(ctx) { &None } else { ctx.require_current_reads().query(find_existing)? };
    let pull = match existing {
        Some(pull) => pull,
        None => ctx.perform(OpenPullRequest(spec))?,
    };
    updated.proposal =
        PullRequestRecord { pr: Some(pull.number), url: Some(pull.url.clone()), draft: pull.draft, ..updated.proposal };
    ctx.begin().transition(updated, EventKind::PullRequest, format!("opened {}", pull.url)).commit()
}

fn push_candidate(ctx: Context, execution: &Execution, candidate: &Candidate) -> RuleResult {
    let name = &execution.proposal.branch;
    let head = ctx.get_refs()?.branches.get(name).copied();
    if head == Some(candidate.commit) {
        return Ok(());
    }
    if head.is_none() && execution.proposal.pr.is_some() {
        return ctx.hold(execution, ctx.create_block(ReasonCode::TakenOver, format!("someone deleted {name}")));
    }
    let update = BranchUpdate { name: name.clone(), expect: head, to: Some(candidate.commit) };
    match &ctx.perform(PushRefs(vec![RefUpdate::Branch(update)]))?.outcome {
        PushOutcome::Done | PushOutcome::Stale => Err(Yield::Requeue),
        PushOutcome::Refused(reason) => {
            let block = ctx.create_block(
                ReasonCode::MergeRefused,
                format!("the remote refused the branch {name}: {}", truncate(&one_line(reason), 300)),
            );
            ctx.hold(execution, block.with_excerpt(reason))
        }
    }
}

fn has_created_branch(ctx: Context) -> bool {
    ctx.list_effects().iter().any(|effect| {
        matches!(effect, (Request::PushRefs(updates), Ok(Response::PushRefs(PushReport { outcome: PushOutcome::Done, .. })))
            if matches!(updates[..], [RefUpdate::Branch(BranchUpdate { expect: None, .. })]))
    })
}

/// Someone merged the base into the branch, so the head isn't the commit under test.
pub fn discard_if_head_moved(ctx: Context, execution: &Execution, candidate: &Candidate) -> RuleResult {
    if execution.proposal.pr.is_none() || pull_request::is_branch_at_candidate(ctx, execution, candidate)? {
        return Ok(());
    }
    ctx.store(execution.without_candidate())
}

/// The execution after its pull request has left draft. None if it has no draft.
fn leave_draft(ctx: Context, execution: &Execution) -> RuleResult<Option<Execution>> {
    let Some(number) = execution.proposal.pr.filter(|_| execution.proposal.draft) else { return Ok(None) };
    ctx.perform(UpdatePullRequest(number, create_spec(ctx, execution, false)?))?;
    Ok(Some(Execution {
        proposal: PullRequestRecord { draft: false, ..execution.proposal.clone() },
        ..execution.clone()
    }))
}

/// Takes the pull request out of draft, if it is one. That can start more checks, so the wait restarts.
pub fn publish_draft(ctx: Context, execution: &Execution) -> RuleResult {
    leave_draft(ctx, execution)?
        .map_or(Ok(()), |execution| ctx.store(execution.at_stage(Stage::start_testing(ctx.now))))
}

/// Leaving draft starts no workflow by default, and a new commit starts them all.
pub fn retest_outside_draft(ctx: Context, execution: &Execution) -> RuleResult {
    let Some(mut execution) = leave_draft(ctx, execution)? else { return Ok(()) };
    execution.proposal.avoids_draft = true;
    let text = "some checks did not run on the draft, so it leaves draft and is tested again";
    ctx.begin().transition(execution.without_candidate(), EventKind::Checks, text).commit()
}

#[cfg(test)]
mod tests {
    use super::propose_candidate;
    use crate::fixture::{Fixture, Setup, create_error, create_pull_request};
    use crate::model::{PortErrorKind, PushOutcome, PushReport, Stage};

    #[test]
    fn pull_request_from_before_a_crash_is_adopted() {
        let rows: &[(Setup, &str)] = &[
            (
                |fixture| _ = fixture.forge.expect_find_pull_request().return_const(Ok(Some(create_pull_request()))),
                "Testing",
            ),
            (
                |fixture| {
                    fixture.forge.expect_find_pull_request().return_const(Ok(None));
                    fixture.forge.expect_open_pull_request().once().return_const(Ok(create_pull_request()));
                },
                "Testing",
            ),
            (
                |fixture| {
                    _ = fixture
                        .forge
                        .expect_find_pull_request()
                        .return_const(Err(create_error(PortErrorKind::BadResponse)))
                },
                "failed",
            ),
            (
                |fixture| {
                    fixture.refs.branches.clear();
                    let outcome = PushOutcome::Refused("a branch rule".into());
                    fixture
                        .repo
                        .expect_push_refs()
                        .return_const(Ok(PushReport { outcome, ledger_commits: Default::default() }));
                },
                "Held(merge_refused)",
            ),
        ];
        for (index, (setup, expected)) in rows.iter().enumerate() {
            let mut fixture = Fixture::new();
            fixture.set_stage(Stage::Proposing);
            fixture.get_execution().proposal.pr = None;
            setup(&mut fixture);
            assert_eq!(
                fixture.summarize(|ctx, execution| propose_candidate(
                    ctx,
                    execution,
                    execution.candidate.as_ref().unwrap()
                )),
                *expected,
                "row {index}"
            );
        }
    }
}

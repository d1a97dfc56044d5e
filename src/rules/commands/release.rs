//! `release now`, `release resume` and `release abandon`.

use crate::config::ReleaseWhen;
use crate::model::error::Error;
use crate::model::{
    CandidateSpec, Changeset, EventKind, LedgerUpdate, MergeLock, PullRequestState, QueuePosition, ReasonCode,
    RefUpdate, Release, ReleasePlan, Step, StepState, ledger_queries,
};
use crate::policy::{claim, commit_message, packet, release};
use crate::ports::requests::{BuildCandidate, ContainsCommit};
use crate::rules::context::{Context, RuleResult, Yield, refuse};
use crate::rules::shared::{agreement, ledger, pull_request, release_plan, release_record};
use crate::rules::transaction::Transaction;

fn require_releasable_base(ctx: Context) -> RuleResult {
    if ctx.config.release.when == ReleaseWhen::Never {
        return refuse("`release.when` is \"never\"", "set it to \"manual\", \"scheduled\" or \"each\"");
    }
    let problem = agreement::find_release_problem(ctx.ignore_pauses())?;
    problem.map_or(Ok(()), |problem| Err(Yield::Refused(Error::usage(problem))))
}

pub fn request_release(ctx: Context) -> RuleResult {
    require_releasable_base(ctx)?;
    ctx.begin().update_queue(|queue| queue.release_wanted = true).commit()
}

/// The plan and the commit that `release now` would make before `prepare`. The state must have `release_wanted` set.
pub fn preview_release(ctx: Context) -> RuleResult<Option<(ReleasePlan, Changeset)>> {
    require_releasable_base(ctx)?;
    let refs = ctx.get_refs()?;
    let create_refusal = |problem: &String| Yield::Refused(Error::usage(problem));
    let item = packet::create_stamp_item();
    let claim = claim::create_claim(&item.id, refs, 1, 0, ctx.now);
    let execution = claim::create_execution(packet::freeze(&item, ctx.config), claim, &ctx.state.queue, ctx.config);
    let planned = release_plan::compute_plan(ctx, &execution, &QueuePosition::at_head(refs.base), refs.base)?;
    let Some(plan) = planned.as_ref().map_err(create_refusal)? else { return Ok(None) };
    let spec = CandidateSpec {
        parent: refs.base,
        content: refs.base,
        item_file: None,
        stamp: Some(plan.clone()),
        message: commit_message::commit_message(&execution, Some(plan), ctx.config),
        author: None,
    };
    let commit = *ctx.perform(BuildCandidate(spec))?.as_ref().map_err(create_refusal)?;
    Ok(Some((plan.clone(), Changeset { base: refs.base, commit })))
}

pub fn resume_release(ctx: Context, take_over: bool, published: Option<bool>) -> RuleResult {
    let lock = find_halted_lock(ctx, take_over)?;
    let release = find_release(ctx, lock)?.map(|release| plan_next_round(ctx, release, published)).transpose()?;
    let lock = release.map(|release| MergeLock { release: Some(release), ..lock.clone() });
    let update = claim::create_lock_update(ctx.get_refs()?, ctx.state, lock.as_ref());
    let transaction = write_resolution(ctx, ctx.begin(), vec![update])?.update_queue(|queue| {
        queue.pause.take_if(|pause| pause.block.code != ReasonCode::SlowDown);
        queue.merge_lock = lock;
    });
    transaction.record_event(EventKind::Resume, None, "the release goes on").commit()
}

pub fn abandon_release(ctx: Context, take_over: bool) -> RuleResult {
    let lock = find_halted_lock(ctx, take_over)?;
    let release = find_release(ctx, lock)?;
    let refs = ctx.get_refs()?;
    let mut updates = vec![claim::create_lock_update(refs, ctx.state, None)];
    let mut text = "freed the lane".to_owned();
    if let Some(plan) = release.as_ref().and_then(|release| release.stamp.as_ref()) {
        for (key, entry) in plan.list_tagged_bumps().map(release::create_abandoned_entry) {
            updates.push(ledger_queries::create_update(refs, key, Some(entry)));
        }
        let versions = if plan.list_tags().len() == 1 { "that version" } else { "those versions" };
        text = format!("abandoned {plan}; {versions} won't be used again");
    }
    let transaction = match &release {
        Some(release) => release_record::close_release(ctx, release, false)?,
        None => ctx.begin(),
    };
    write_resolution(ctx, transaction, updates)?.record_event(EventKind::Resume, Some(&lock.item), text).commit()
}

/// Writes the ledger, and clears what stood for another machine's release.
fn write_resolution<'a>(
    ctx: Context,
    transaction: Transaction<'a>,
    updates: Vec<LedgerUpdate>,
) -> RuleResult<Transaction<'a>> {
    ledger::write_ledger(ctx, updates.into_iter().map(RefUpdate::Ledger).collect())?;
    Ok(transaction.update_queue(|queue| {
        queue.halt.take_if(|halt| halt.code.is_release_halt());
        queue.lock_wait = None;
    }))
}

/// The halted release's lock: this machine's or, taken over through the ledger, another's.
fn find_halted_lock<'a>(ctx: Context<'a>, take_over: bool) -> RuleResult<&'a MergeLock> {
    // The ledger outranks a halt in state that was restored from a backup.
    match (claim::find_foreign_lock(ctx.get_refs()?, ctx.state), &ctx.state.queue.merge_lock) {
        (Some((_, lock)), _) if lock.halt().is_some() || take_over => Ok(lock),
        (Some((machine, _)), _) => refuse(
            format!("machine {machine} holds the lane, and hasn't halted"),
            "if that machine or its state directory is gone for good, add --take-over",
        ),
        (None, Some(lock)) if lock.halt().is_some() => Ok(lock),
        (None, _) => refuse("no release is halted", "`aidlc release now` starts one"),
    }
}

/// The lock's release. If its machine vanished around the merge, the world says whether there is one.
fn find_release(ctx: Context, lock: &MergeLock) -> RuleResult<Option<Release>> {
    if lock.release.is_some() {
        return Ok(lock.release.clone());
    }
    let merged = match pull_request::get_pull_request_state(ctx, lock.pr)? {
        Some(PullRequestState::Merged(commit)) => Some(commit),
        _ => ctx.query(ContainsCommit(ctx.get_refs()?.base, lock.candidate))?.then_some(lock.candidate),
    };
    Ok(merged.map(|commit| release::plan_release(lock.stamp.clone(), commit, ctx.config)))
}

/// The release without its halt, and with each step that isn't done set to run again.
fn plan_next_round(ctx: Context, release: Release, published: Option<bool>) -> RuleResult<Release> {
    let refs = ctx.get_refs()?;
    if !*ctx.query(ContainsCommit(refs.base, release.commit))? {
        return refuse(
            format!("the base no longer has {}, which was to be released", release.commit.short()),
            "run `aidlc release abandon`",
        );
    }
    let mut steps = release.steps.clone();
    for step in &mut steps {
        let Some(bump) = release.find_bump(step) else { continue };
        // `--published` speaks of the package that the release stopped at, and never of those after it.
        let is_answered = step.state != StepState::NotDone || bump.package.is_none();
        step.state = match (step.kind, &step.state, published.filter(|_| is_answered)) {
            (Step::Tag, ..) if refs.tags.get(&bump.tag) != Some(&release.commit) => StepState::NotDone,
            (_, StepState::Done, _) | (Step::Publish, _, Some(true)) => StepState::Done,
            // Every other step can be read from the world. This one only a person can know.
            (Step::Publish, StepState::Unknown | StepState::Started(_), None) => {
                let subject = bump.package.as_ref().map_or(String::new(), |name| format!(" {name} {}", bump.version));
                let hint = "look in the registry, then run `aidlc release resume --published yes` or `--published no`";
                return refuse(format!("it is unknown whether `release.publish` published{subject}"), hint);
            }
            _ => StepState::NotDone,
        };
    }
    Ok(Release { steps, halt: None, round: release.round + 1, ..release })
}

//! Keeps the merge lock's entry in the ledger equal to this machine's lock.

use crate::model::{EventKind, MergeLock, Oid, RefUpdate, Release, RemoteRefs, StepState, ledger_queries};
use crate::policy::claim;
use crate::rules::context::{Context, RuleResult, Yield};
use crate::rules::shared::{ledger, release_record};

/// Returns once the two are equal.
pub fn sync_merge_lock(ctx: Context) -> RuleResult {
    let refs = ctx.get_refs()?;
    let queue = &ctx.state.queue;
    let own = queue.merge_lock.as_ref().filter(|lock| !lock.release.as_ref().is_some_and(Release::is_finished));
    let recorded = ledger_queries::find_merge_lock(refs).map(|(machine, _, lock)| (machine, summarize_lock(lock)));
    match (claim::find_foreign_lock(refs, ctx.state), own) {
        (Some(_), Some(_)) => give_up_lock(ctx),
        (Some(_), None) => Ok(()),
        // The merging push writes a leased lock. An entry of this machine's from before it must go first.
        (None, Some(lock)) if lock.is_leased && lock.release.is_none() => match recorded {
            Some((_, (candidate, ..))) if candidate != lock.candidate || refs.base == find_parent(ctx, lock) => {
                write_lock(ctx, refs, None)
            }
            _ => Ok(()),
        },
        (None, Some(lock)) if recorded.is_none() && lock.release.is_some() => give_up_lock(ctx),
        (None, own) if recorded == own.map(|lock| (&queue.machine, summarize_lock(lock))) => Ok(()),
        (None, own) => write_lock(ctx, refs, own),
    }
}

fn find_parent(ctx: Context, lock: &MergeLock) -> Oid {
    let candidate = ctx.state.find_execution(&lock.execution).and_then(|execution| execution.candidate.as_ref());
    candidate.map_or(lock.candidate, |candidate| candidate.parent)
}

fn write_lock(ctx: Context, refs: &RemoteRefs, lock: Option<&MergeLock>) -> RuleResult {
    ledger::write_ledger(ctx, vec![RefUpdate::Ledger(claim::create_lock_update(refs, ctx.state, lock))])?;
    Err(Yield::Requeue)
}

/// What another machine couldn't read from the world: tags and forge releases speak for themselves.
fn summarize_lock(lock: &MergeLock) -> (Oid, Option<jiff::Timestamp>, Vec<(usize, &'static str)>) {
    let publish_steps = lock.release.iter().flat_map(Release::list_publish_steps).map(|(step, _)| step);
    let begun = publish_steps.filter(|step| step.state != StepState::NotDone);
    (
        lock.candidate,
        lock.halt().map(|halt| halt.since),
        begun.map(|step| (step.bump_index, step.state.label())).collect(),
    )
}

/// Another machine won the lock, or a person settled this machine's release from there.
fn give_up_lock(ctx: Context) -> RuleResult {
    let Some(release) = ctx.state.queue.release() else {
        return ctx.begin().update_queue(|queue| queue.merge_lock = None).commit();
    };
    let text = format!("the release {} was taken over elsewhere", release.name());
    release_record::close_release(ctx, release, false)?.record_event(EventKind::Resume, None, text).commit()
}

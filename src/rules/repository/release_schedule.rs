//! Requests a release at each time of `release.schedule`. The ledger decides which machine does, and remembers it.

use crate::config::ReleaseSchedule;
use crate::model::{Entry, LedgerKey, RefUpdate, RemoteRefs, ledger_queries};
use crate::rules::context::{Context, RuleResult, Wait, Yield};
use crate::rules::shared::{ledger, queue_gate};

pub fn reconcile(ctx: Context) -> RuleResult {
    let Ok(Some(schedule)) = ReleaseSchedule::from_config(ctx.config) else { return Ok(()) };
    let refs = queue_gate::require_running(ctx)?;
    let queue = &ctx.state.queue;
    let entry = refs.ledger.get(&LedgerKey::release_schedule()).map(|known| &known.entry);
    let Some(Entry::Schedule { time: handled, releaser }) = entry else {
        // The times before the first run with a schedule were not missed.
        let Some(time) = schedule.find_last_time(ctx.now.wall) else { return Ok(()) };
        return write_entry(ctx, refs, Entry::Schedule { time, releaser: None });
    };
    let is_own = releaser.as_ref().is_some_and(|(machine, revision)| queue.is_author(machine, *revision));
    if is_own && queue.scheduled_release != Some(*handled) {
        return ctx
            .begin()
            .update_queue(|queue| (queue.release_wanted, queue.scheduled_release) = (true, Some(*handled)))
            .commit();
    }
    if let Some(time) = schedule.find_due_time(*handled, ctx.now.wall) {
        let releaser = Some((queue.machine.clone(), ctx.state.revision));
        return write_entry(ctx, refs, Entry::Schedule { time, releaser });
    }
    let requeue_after = schedule.find_next_time(*handled).map(|next| ctx.now.until(next));
    Err(Yield::Wait(Wait { is_busy: false, requeue_after }))
}

fn write_entry(ctx: Context, refs: &RemoteRefs, entry: Entry) -> RuleResult {
    let update = ledger_queries::create_update(refs, LedgerKey::release_schedule(), Some(entry));
    ledger::write_ledger(ctx, vec![RefUpdate::Ledger(update)])?;
    Err(Yield::Requeue)
}

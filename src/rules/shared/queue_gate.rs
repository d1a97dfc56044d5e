//! Whether the queue may move. Each function waits unless it may, and `repository::queue_status` records why not.

use crate::model::{ItemId, PauseScope, ReasonCode, RemoteRefs, State};
use crate::policy::claim;
use crate::ports::requests::FindStopFile;
use crate::rules::context::{Context, RuleResult, await_change};
use crate::rules::options::ShutdownMode;

/// Whether STOP or Ctrl-C asks running jobs to end.
pub fn must_end_jobs(ctx: Context) -> RuleResult<bool> {
    Ok(ctx.options.shutdown == Some(ShutdownMode::Interrupt)
        || ctx.state.queue.stop.is_some()
        || ctx.query(FindStopFile())?.is_some())
}

/// Whether the run leaves its jobs and their results to the next one.
pub fn is_leaving(ctx: Context) -> bool {
    matches!(ctx.options.shutdown, Some(ShutdownMode::Leave | ShutdownMode::EndStep))
}

/// Whether a failure on this machine has paused even the saving of work. `item` is the item concerned, if any.
pub fn is_host_paused(ctx: Context, item: Option<&ItemId>) -> bool {
    ctx.get_pause().is_some_and(|pause| {
        let applies = if let PauseScope::Item(paused) = &pause.scope { Some(paused) == item } else { true };
        pause.block.code == ReasonCode::LocalError && applies
    })
}

/// Gives the refs once the remote may be read.
pub fn require_remote<'a>(ctx: Context<'a>) -> RuleResult<&'a RemoteRefs> {
    let is_blocked = ctx.options.is_signalled()
        || ctx.is_off()
        || ctx.config_error.is_some()
        || ctx.get_pause().is_some_and(|pause| pause.scope == PauseScope::Repository)
        || ctx.state.queue.halt.as_ref().is_some_and(|halt| halt.code == ReasonCode::BadCredentials)
        || ctx.query(FindStopFile())?.is_some();
    if is_blocked { await_change() } else { ctx.get_refs() }
}

/// Gives the refs once the remote may be written. A halt does not stop that, since other machines must learn of it.
pub fn require_writable_remote<'a>(ctx: Context<'a>) -> RuleResult<&'a RemoteRefs> {
    let refs = require_remote(ctx)?;
    if refs.stop || ctx.state.queue.stop.is_some() || claim::is_state_behind(refs, ctx.state) {
        return await_change();
    }
    Ok(refs)
}

/// Gives the refs once items may move.
pub fn require_running<'a>(ctx: Context<'a>) -> RuleResult<&'a RemoteRefs> {
    let refs = require_writable_remote(ctx)?;
    if ctx.options.shutdown.is_some()
        || ctx.state.queue.halted().is_some()
        || claim::find_foreign_halt(refs, ctx.state).is_some()
    {
        return await_change();
    }
    Ok(refs)
}

pub fn is_history_scanned(state: &State, refs: &RemoteRefs) -> bool {
    state.queue.history.base == Some(refs.base) && state.queue.history.tag_count == refs.tags.len()
}

/// Waits until every revert on the current base is known.
pub fn require_history_scan(ctx: Context) -> RuleResult {
    if is_history_scanned(ctx.state, ctx.get_refs()?) { Ok(()) } else { await_change() }
}

#[cfg(test)]
mod tests {
    use super::require_running;
    use crate::fixture::{Fixture, Setup, create_block, create_error, create_pause};
    use crate::model::{PauseScope, PortErrorKind, ReasonCode};

    #[test]
    fn items_move_only_while_nothing_stops_the_queue() {
        let rows: &[(Setup, &str)] = &[
            (|_| (), "ok"),
            (|fixture| fixture.refs.stop = true, "wait"),
            (|fixture| _ = fixture.jobs.expect_find_stop_file().return_const(Ok(Some("/STOP".into()))), "wait"),
            (|fixture| fixture.state.queue.halt = Some(create_block(ReasonCode::HoldsInARow)), "wait"),
            (
                |fixture| fixture.state.queue.pause = Some(create_pause(ReasonCode::CiDown, PauseScope::Repository)),
                "wait",
            ),
            (
                |fixture| {
                    fixture.state.queue.agent_pause = Some(create_pause(ReasonCode::SlowDown, PauseScope::Repository))
                },
                "ok",
            ),
            (
                |fixture| {
                    _ = fixture.jobs.expect_find_stop_file().return_const(Err(create_error(PortErrorKind::Local)))
                },
                "failed",
            ),
            (
                |fixture| {
                    _ = fixture.repo.expect_read_refs().return_const(Err(create_error(PortErrorKind::Unreachable)))
                },
                "failed",
            ),
        ];
        for (index, (setup, expected)) in rows.iter().enumerate() {
            let fixture = Fixture::with(*setup);
            assert_eq!(fixture.summarize(|ctx, _| require_running(ctx).map(drop)), *expected, "row {index}");
        }
    }
}

//! Keeps the ledger equal to this machine's claims and reservation, and notices when another machine has won.

use crate::model::tag_pattern::parse_tag;
use crate::model::{
    Claim, Entry, Execution, Holder, LedgerKey, LedgerUpdate, Phase, RefUpdate, RemoteRefs, Slot, State, ledger_queries,
};
use crate::policy::claim;
use crate::rules::context::{Context, RuleResult, Wait, Yield};
use crate::rules::shared::{ledger, queue_gate};
use std::collections::BTreeMap;

pub fn reconcile(ctx: Context) -> RuleResult {
    let refs = queue_gate::require_writable_remote(ctx)?;
    let queue = &ctx.state.queue;
    if let Some(execution) = list_claimants(ctx.state).find(|execution| claim::is_claim_lost(execution, refs, queue)) {
        return ctx.store(Execution { claim: Claim { lost: true, ..execution.claim.clone() }, ..execution.clone() });
    }
    let (reservation_update, expires_after) = sync_reservation(ctx, refs)?;
    let ledger_updates = list_claim_updates(ctx.state, refs)
        .into_iter()
        .chain(reserve_deleted_versions(ctx, refs))
        .chain(reservation_update);
    let mut updates: Vec<_> = ledger_updates.map(RefUpdate::Ledger).collect();
    if updates.is_empty() {
        return Err(Yield::Wait(Wait { is_busy: false, requeue_after: expires_after }));
    }
    // No read follows a new claim, so its push must show that the item has not been merged or withdrawn meanwhile.
    if list_claimants(ctx.state).any(|execution| !claim::is_claim_recorded(execution, refs, queue)) {
        updates.push(RefUpdate::verify_base(refs));
    }
    ledger::write_ledger(ctx, updates)?;
    Err(Yield::Requeue)
}

/// The executions that should have a slot in the ledger.
fn list_claimants(state: &State) -> impl Iterator<Item = &Execution> {
    state
        .executions
        .iter()
        .filter(|execution| execution.owns_item() && !execution.claim.lost && execution.item().is_valid_in_ref())
}

/// Gives up every slot that names this machine, takes those of its executions, and keeps what that changes.
fn list_claim_updates(state: &State, refs: &RemoteRefs) -> Vec<LedgerUpdate> {
    let queue = &state.queue;
    let mut expected = BTreeMap::new();
    // An issue still looks ready to other machines until it is closed.
    for claims in ledger_queries::list_claims(refs).filter(|claims| !queue.is_closing(&claims.item)) {
        if claims.slots.values().any(|slot| claim::is_own_slot(slot, queue)) {
            expected.insert(claims.item.clone(), claim::release_own_slots(claims, queue));
        }
    }
    for execution in list_claimants(state) {
        let is_attempting =
            matches!(execution.phase, Phase::Queued(_) | Phase::Working) && execution.advisory_role.is_none();
        let create_slot = |revision| Slot {
            epoch: execution.claim.epoch,
            attempts: execution.used.attempts + u32::from(is_attempting),
            holder: Holder::Machine {
                machine: queue.machine.clone(),
                revision,
                held: execution.hold().map(|hold| hold.code),
            },
        };
        // A newer revision alone is not worth a push.
        let unchanged = ledger_queries::find_slot(refs, execution.item(), execution.claim.slot).filter(
            |known| matches!(known.holder, Holder::Machine { revision, .. } if **known == create_slot(revision)),
        );
        let claims = expected
            .entry(execution.item().clone())
            .or_insert_with(|| ledger_queries::copy_claims(refs, execution.item()));
        claims.slots.insert(execution.claim.slot, unchanged.cloned().unwrap_or_else(|| create_slot(state.revision)));
    }
    // A leased merge frees its own claim, which must not be taken again before that merge is recorded.
    if let Some(lock) = queue.merge_lock.as_ref().filter(|lock| lock.is_leased && lock.release.is_none())
        && state
            .find_execution(&lock.execution)
            .and_then(|execution| execution.candidate.as_ref())
            .is_some_and(|candidate| candidate.parent != refs.base)
    {
        expected.remove(&lock.item);
    }
    let changed =
        expected.into_values().filter(|claims| ledger_queries::find_claims(refs, &claims.item) != Some(claims));
    changed.map(|claims| ledger_queries::create_claims_update(refs, claims)).collect()
}

/// Tells other machines that a version is used, once the tag that this state pushed for it is gone.
fn reserve_deleted_versions(ctx: Context, refs: &RemoteRefs) -> Vec<LedgerUpdate> {
    let queue = &ctx.state.queue;
    let deleted = queue.last_tags.iter().filter(|(_, tag)| !refs.tags.contains_key(*tag) && queue.release().is_none());
    let entries = deleted.filter_map(|(package, tag)| {
        if !package.is_empty() {
            return Some((LedgerKey::abandoned_tag(tag), Entry::AbandonedTag(tag.clone())));
        }
        let version = parse_tag(&ctx.config.release.tag, tag)?;
        Some((LedgerKey::abandoned(&version), Entry::Abandoned(version)))
    });
    let missing: BTreeMap<_, _> = entries.filter(|(key, _)| !refs.ledger.contains_key(key)).collect();
    missing.into_iter().map(|(key, entry)| ledger_queries::create_update(refs, key, Some(entry))).collect()
}

/// The update to the reservation of the next merge, and the time until the one in the ledger expires.
/// Each machine times another's reservation by its own clock, so that clock skew cannot extend it.
fn sync_reservation(
    ctx: Context,
    refs: &RemoteRefs,
) -> RuleResult<(Option<LedgerUpdate>, Option<std::time::Duration>)> {
    let queue = &ctx.state.queue;
    let mut expires_after = None;
    if let Some(own) = &queue.reservation {
        let is_landing = ctx
            .state
            .find_execution(&own.execution)
            .is_some_and(|execution| matches!(execution.phase, Phase::Landing(_)));
        expires_after = own.duration.checked_sub(ctx.now.elapsed_since(own.since));
        if !is_landing || expires_after.is_none() {
            return ctx.begin().update_queue(|queue| queue.reservation = None).commit();
        }
    }
    let foreign = claim::find_foreign_reservation(refs, queue);
    let first_seen =
        queue.foreign_reservation.filter(|(commit, _)| foreign.is_some_and(|(current, ..)| current == *commit));
    let expected = foreign.map(|(commit, ..)| first_seen.unwrap_or((commit, ctx.now)));
    if queue.foreign_reservation != expected {
        return ctx.begin().update_queue(|queue| queue.foreign_reservation = expected).commit();
    }
    if let Some(((_, _, duration), (_, seen_at))) = foreign.zip(first_seen)
        && let Some(remaining) = duration.min(ctx.config.deadlines.checks).checked_sub(ctx.now.elapsed_since(seen_at))
    {
        return Ok((None, Some(remaining)));
    }
    let key = LedgerKey::reservation();
    let entry = queue
        .reservation
        .as_ref()
        .map(|own| Entry::Reservation { machine: queue.machine.clone(), duration: own.duration });
    let is_current = refs.ledger.get(&key).map(|known| &known.entry) == entry.as_ref();
    Ok(((!is_current).then(|| ledger_queries::create_update(refs, key, entry)), expires_after))
}

#[cfg(test)]
mod tests {
    use super::reconcile;
    use crate::fixture::{Fixture, Setup};
    use crate::model::{Phase, PushOutcome, PushReport, RefUpdate};

    /// Expects one push of a ledger update, which also verifies the base if `is_new_claim`.
    fn expect_push(fixture: &mut Fixture, is_new_claim: bool, outcome: PushOutcome) {
        let push = fixture.repo.expect_push_refs().once();
        push.withf(move |updates| updates.iter().any(RefUpdate::is_verification) == is_new_claim)
            .return_const(Ok(PushReport { outcome, ledger_commits: Default::default() }));
    }

    #[test]
    fn ledger_follows_the_state_and_a_new_claim_verifies_the_base() {
        let rows: &[(Setup, &str)] = &[
            (|_| (), "wait"),
            (
                |fixture| {
                    fixture.refs.ledger.clear();
                    expect_push(fixture, true, PushOutcome::Done);
                },
                "requeue",
            ),
            (
                |fixture| {
                    fixture.get_execution().phase = Phase::Closed;
                    expect_push(fixture, false, PushOutcome::Stale);
                },
                "requeue",
            ),
            (
                |fixture| {
                    fixture.refs.ledger.clear();
                    expect_push(fixture, true, PushOutcome::Refused(String::new()));
                },
                "failed",
            ),
            (|fixture| fixture.set_slot("1", "other", 1), "Queued"),
        ];
        for (index, (setup, expected)) in rows.iter().enumerate() {
            let fixture = Fixture::with(*setup);
            assert_eq!(fixture.summarize(|ctx, _| reconcile(ctx)), *expected, "row {index}");
        }
    }
}

//! Claims by people and outside tools. Each command is one compare-and-swap on the item's ledger entry.

use crate::model::{
    Catalog, Changeset, Claim, Claims, Deadlines, Digest, Grant, Holder, Item, ItemId, Lease, LeaseState, Packet,
    ReasonCode, RefUpdate, RemoteRefs, Slot, Status, Submission, WorkerName, ledger_queries,
};
use crate::policy::{claim, dependency, gate, item_state, packet};
use crate::ports::requests::{FindStopFile, ListItems};
use crate::rules::context::{Context, RuleResult, Yield, refuse};
use crate::rules::shared::{ledger, measure, permission};
use crate::util::text::{bracketed, pluralize};
use std::time::Duration;

/// The claimed item that a person means by `id`.
fn resolve_claimed_id<'a>(refs: &'a RemoteRefs, id: &'a ItemId) -> &'a ItemId {
    id.among(ledger_queries::list_claims(refs).map(|claims| &claims.item))
}

/// Changes the item's entry, and yields `Requeue` if someone else changed it first.
fn update_claims(ctx: Context, item: &ItemId, update: impl FnOnce(&mut Claims)) -> RuleResult {
    let refs = ctx.get_refs()?;
    let mut claims = ledger_queries::copy_claims(refs, item);
    update(&mut claims);
    ledger::write_ledger(ctx, vec![RefUpdate::Ledger(ledger_queries::create_claims_update(refs, claims))])
}

fn store_grant(ctx: Context, grant: Grant) -> RuleResult<Grant> {
    update_claims(ctx, &grant.item, |claims| {
        if let Some(slot) = claims.slots.get_mut(&grant.slot) {
            slot.holder = Holder::Worker(Box::new(grant.lease.clone()));
        }
    })?;
    Ok(grant)
}

pub fn claim_item(
    ctx: Context,
    id: Option<&ItemId>,
    owner: &WorkerName,
    request: Option<&str>,
    length: Option<Duration>,
) -> RuleResult<Grant> {
    let refs = ctx.get_refs()?;
    let catalog = ctx.query(ListItems(refs.base))?;
    let asked = match id.map(|id| catalog.find(id).ok_or(id)).transpose() {
        Ok(asked) => asked,
        Err(id) => return refuse(format!("unknown_item: no item has the id {id}"), "`aidlc list` shows the ids"),
    };
    let key = request.map(|request| Digest::of(format!("{owner} {request}")));
    let has_key = |claims: &&Claims| key.as_ref().is_some_and(|key| claims.requests.contains(key));
    if let Some(earlier) = ledger_queries::list_claims(refs).find(has_key) {
        let is_replay = |grant: &Grant| {
            grant.lease.owner == *owner
                && grant.lease.request.as_deref() == request
                && asked.is_none_or(|item| item.id == grant.item)
        };
        let used = format!("request_used: that request id was for another claim, on item {}", earlier.item);
        return ledger_queries::list_grants(refs).find(is_replay).map_or_else(|| refuse(used, "use a new one"), Ok);
    }
    if ctx.query(FindStopFile())?.is_some() || refs.stop {
        return refuse("stop: there is a STOP file", ReasonCode::Stop.remedy());
    }
    let admit = |item: &Item| admit(ctx, refs, catalog, item, owner);
    let (listed, claim) = match asked {
        Some(item) => (item, admit(item)?),
        None => {
            let mut ready = catalog.items().iter().filter(|item| item.status == Status::Ready);
            let free = ready.find_map(|item| Some((item, admit(item).ok()?)));
            free.map_or_else(|| refuse("nothing_ready: no item is free to claim", "`aidlc list` says why"), Ok)?
        }
    };
    let Some(item) = ctx.read_item(&listed.id)?.filter(|item| item.status == Status::Ready && item.waits.is_none())
    else {
        return Err(Yield::Requeue);
    };
    let usual = &ctx.config.deadlines;
    let limit = |usual| length.unwrap_or(usual);
    let lease = Lease {
        owner: owner.clone(),
        request: request.map(Into::into),
        packet: packet::freeze(item, ctx.config),
        base: refs.base,
        granted: ctx.now.wall,
        limits: Deadlines {
            ack: limit(usual.ack),
            liveness: limit(usual.liveness),
            progress: limit(usual.progress),
            hard: limit(usual.hard),
        },
        last_heartbeat: None,
        last_progress: ctx.now.wall,
        dropped: false,
        submission: None,
        account: None,
    };
    let slot = Slot {
        epoch: claim.epoch,
        attempts: claim.earlier_attempts + 1,
        holder: Holder::Worker(Box::new(lease.clone())),
    };
    update_claims(ctx, &item.id, |claims| {
        claims.slots.insert(claim.slot, slot);
        claims.requests.extend(key);
    })?;
    Ok(Grant { item: item.id.clone(), slot: claim.slot, epoch: claim.epoch, lease })
}

/// Asks nothing of the world, so its only yield is a refusal.
fn admit(ctx: Context, refs: &RemoteRefs, catalog: &Catalog, item: &Item, owner: &WorkerName) -> RuleResult<Claim> {
    let id = &item.id;
    let not_free = |code: &str| {
        let (shown, reason) = item_state::get_item_status(item, catalog, refs, ctx.state, ctx.config, ctx.now);
        refuse(format!("{code}: item {id} is {shown}{}", bracketed(reason)), "`aidlc list` shows what is free")
    };
    if item.status != Status::Ready
        || dependency::is_reverted(id, refs, ctx.state)
        || dependency::find_blocker(item, catalog, refs, ctx.state).is_some()
    {
        return not_free("not_ready");
    }
    if ledger_queries::list_slots(refs, id)
        .any(|(_, slot)| matches!(&slot.holder, Holder::Worker(lease) if lease.owner == *owner))
    {
        return not_free("already_claimed");
    }
    match claim::find_free_slot(item, refs, ctx.state, ctx.config, ctx.now) {
        None => not_free("slots_full"),
        Some(claim) if claim.earlier_attempts >= ctx.config.limits.attempts => refuse(
            format!("attempts: item {id} has had its {}", pluralize(claim.earlier_attempts, "attempt")),
            format!("the next run puts it on hold, and `aidlc retry {id}` then gives it more"),
        ),
        Some(claim) => Ok(claim),
    }
}

/// The owner's claim with this epoch, if it hasn't ended.
pub fn require_own_grant(ctx: Context, id: &ItemId, epoch: u64, owner: &WorkerName) -> RuleResult<Grant> {
    let refs = ctx.get_refs()?;
    let id = resolve_claimed_id(refs, id);
    let again = format!("`aidlc work claim {id}` makes a new claim once the slot is free");
    let Some(grant) = ledger_queries::list_grants(refs).find(|grant| grant.item == *id && grant.epoch == epoch) else {
        return refuse(format!("stale_epoch: item {id} has no claim with epoch {epoch}"), again);
    };
    if grant.lease.owner != *owner {
        return refuse(
            format!("not_owner: that claim is {}'s", grant.lease.owner),
            "pass the --as that you claimed with",
        );
    }
    match grant.lease.state(ctx.now.wall) {
        LeaseState::Live => Ok(grant),
        LeaseState::Submitted => {
            refuse("submitted: that claim's work is with the loop", format!("`aidlc show {id}` follows it"))
        }
        ended => refuse(
            format!("{ended}: that claim {}", ended.explain()),
            format!("run `aidlc work reconcile {id}`; {again}"),
        ),
    }
}

pub fn record_heartbeat(ctx: Context, mut grant: Grant, progress: bool) -> RuleResult<Grant> {
    grant.lease.last_heartbeat = Some(ctx.now.wall);
    if progress {
        grant.lease.last_progress = ctx.now.wall;
    }
    store_grant(ctx, grant)
}

pub fn drop_claim(ctx: Context, mut grant: Grant) -> RuleResult<Grant> {
    grant.lease.dropped = true;
    store_grant(ctx, grant)
}

/// The gate comes first, because a submission travels through the remote.
pub fn submit_work(ctx: Context, mut grant: Grant, submission: Submission) -> RuleResult<Grant> {
    grant.lease.account = permission::get_account(ctx)?;
    let packet = &grant.lease.packet;
    let current = ctx.read_item(&grant.item)?;
    if !current.is_some_and(|item| item.status == Status::Ready && item.digest() == packet.digest) {
        return refuse(
            format!("item_changed: item {} has changed since the claim", grant.item),
            "drop the claim, and claim it again",
        );
    }
    let measured = measure::measure_work(ctx, packet, submission.work)?;
    match gate::evaluate_work(packet, &Ok(submission.evidence.clone()), &measured, ctx.config) {
        gate::Verdict::Secret(name) => {
            refuse(format!("secret: the work contains the value of {name}"), "remove it, and submit again")
        }
        gate::Verdict::Fail(find_violation) => {
            refuse(find_violation.to_string(), "the claim is still yours: mend that, and submit again")
        }
        gate::Verdict::Pass(_) => {
            store_grant(ctx, Grant { lease: Lease { submission: Some(submission), ..grant.lease }, ..grant })
        }
        // Only the reason travels: the work hasn't passed the gate.
        gate::Verdict::Blocked(_) => {
            let work = Changeset::none_on(submission.work.base);
            grant.lease.submission = Some(Submission { work, ..submission });
            store_grant(ctx, grant)
        }
    }
}

/// A person vouches that executions have ended: every lapsed claim's or, for a named item, another machine's too.
pub fn free_slots(ctx: Context, id: Option<&ItemId>, only_slot: Option<u8>) -> RuleResult<Vec<String>> {
    let refs = ctx.get_refs()?;
    let id = id.map(|id| resolve_claimed_id(refs, id));
    let mut updates = Vec::new();
    let mut freed = Vec::new();
    for claims in ledger_queries::list_claims(refs).filter(|claims| id.is_none_or(|id| claims.item == *id)) {
        let mut after = claims.clone();
        for (number, slot) in after.slots.iter_mut().filter(|(number, _)| only_slot.is_none_or(|only| only == **number))
        {
            let whose = match &slot.holder {
                Holder::Worker(lease) if lease.state(ctx.now.wall).has_lapsed() => lease.owner.to_string(),
                Holder::Machine { machine, revision, .. }
                    if id.is_some() && !ctx.state.queue.is_author(machine, *revision) =>
                {
                    format!("machine {machine}")
                }
                _ => continue,
            };
            slot.holder = Holder::Free;
            freed.push(format!("item {} slot {number}, from {whose}", claims.item));
        }
        updates.extend((after != *claims).then(|| ledger_queries::create_claims_update(refs, after)));
    }
    if let (Some(id), true) = (id, freed.is_empty()) {
        let hint = "a live claim ends when its owner drops it or misses a deadline; this machine's own ends with `aidlc retry`";
        return refuse(format!("nothing_to_free: item {id} has no lapsed claim, and none of another machine's"), hint);
    }
    if !updates.is_empty() {
        ledger::write_ledger(ctx, updates.into_iter().map(RefUpdate::Ledger).collect())?;
    }
    Ok(freed)
}

/// Whether the submission passes the gate.
pub fn passes_gate(ctx: Context, packet: &Packet, submission: &Submission) -> RuleResult<bool> {
    let measured = measure::measure_work(ctx, packet, submission.work)?;
    Ok(matches!(
        gate::evaluate_work(packet, &Ok(submission.evidence.clone()), &measured, ctx.config),
        gate::Verdict::Pass(_)
    ))
}

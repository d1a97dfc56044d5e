//! `work claim`, `heartbeat`, `submit`, `drop` and `reconcile`.

use super::actor::Actor;
use super::output::{self, say};
use crate::adapters::git::ImportRequest;
use crate::app::App;
use crate::model::Grant;
use crate::model::error::{Error, Result};
use crate::model::{DAY, Evidence, ItemId, Lease, MAX_EVIDENCE_BYTES, Packet, Submission, format_time};
use crate::rules::commands::lease;
use crate::rules::{Context, RuleResult};
use std::path::{Path, PathBuf};

const LONGEST_CLAIM: std::time::Duration = DAY.saturating_mul(30);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    actor: Actor,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Take an item, or the next free one, and get its packet
    Claim {
        id: Option<ItemId>,
        /// Makes the command safe to repeat: the same id gives the same grant, unrenewed
        #[arg(long, value_name = "R")]
        request_id: Option<String>,
        /// Hold it this long with no heartbeats, such as 2d
        #[arg(long = "for", value_name = "TIME")]
        length: Option<humantime::Duration>,
    },
    /// Say that you are still on it; the first one acknowledges the claim
    Heartbeat {
        #[command(flatten)]
        claim: Claimed,
        /// Also say that the work has moved
        #[arg(long)]
        progress: bool,
    },
    /// Hand in the work; the loop then checks, merges and releases it
    Submit {
        #[command(flatten)]
        claim: Claimed,
        /// The root of a checkout, uncommitted files included, or a branch or commit
        #[arg(long, value_name = "PATH_OR_REF")]
        from: String,
        /// The evidence, as JSON
        #[arg(long, value_name = "FILE")]
        evidence: PathBuf,
    },
    /// Give the claim up; its slot stays taken until it is reconciled
    Drop(Claimed),
    /// Vouch that lapsed claims' workers have stopped, which frees their slots
    Reconcile {
        /// Only this item; naming it also frees another machine's claim on it
        id: Option<ItemId>,
        #[arg(long, value_name = "N")]
        slot: Option<u8>,
    },
}

#[derive(clap::Args)]
struct Claimed {
    id: ItemId,
    /// The epoch that the claim printed
    #[arg(long, value_name = "N")]
    epoch: u64,
}

pub fn run(app: &App, args: Args) -> Result<()> {
    // `status` reads claims from the mirror, so it is brought up to date.
    act(app, args).inspect(|()| drop(app.mirror.fetch())).inspect_err(|error| {
        if app.json {
            output::json(&serde_json::json!({"refused": true, "reason": error.cause}));
        }
    })
}

fn act(app: &App, Args { actor, action }: Args) -> Result<()> {
    let mut scheduler = app.create_scheduler()?;
    let name = actor.permitted(&mut scheduler)?.name;
    let mut on_own_claim = |claim: &Claimed, change: &dyn Fn(Context, Grant) -> RuleResult<Grant>| {
        scheduler.run_ledger_command(|ctx| change(ctx, lease::require_own_grant(ctx, &claim.id, claim.epoch, &name)?))
    };
    let (grant, words) = match action {
        Action::Heartbeat { claim, progress } => {
            let grant = on_own_claim(&claim, &|ctx, grant| lease::record_heartbeat(ctx, grant, progress))?;
            let words = deadlines(&grant.lease);
            (grant, words)
        }
        Action::Drop(claim) => {
            let words =
                format!("Dropped. Once nothing is working on it, `aidlc work reconcile {}` frees the slot.", claim.id);
            (on_own_claim(&claim, &lease::drop_claim)?, words)
        }
        Action::Submit { claim, from, evidence } => {
            let Grant { lease, .. } = on_own_claim(&claim, &|_, grant| Ok(grant))?;
            let submission = read_submission(app, &from, &evidence, &lease)?;
            upload_lfs_objects(app, &lease.packet, &submission)?;
            (
                on_own_claim(&claim, &|ctx, grant| lease::submit_work(ctx, grant, submission.clone()))?,
                "Submitted. The next run checks it and lands it.".into(),
            )
        }
        Action::Claim { id, request_id, length } => {
            if length.is_some_and(|length| length.is_zero() || *length > LONGEST_CLAIM) {
                return Err(Error::usage("--for must be more than zero, and at most 30 days"));
            }
            let grant = scheduler.run_ledger_command(|ctx| {
                lease::claim_item(ctx, id.as_ref(), &name, request_id.as_deref(), length.map(Into::into))
            })?;
            let fragment_rule = app.mirror.read_fragment_rule(grant.lease.base, &grant.item)?;
            let words = briefing(&grant, fragment_rule.as_deref());
            (grant, words)
        }
        Action::Reconcile { id, slot } => {
            let freed = scheduler.run_ledger_command(|ctx| lease::free_slots(ctx, id.as_ref(), slot))?;
            match (app.json, freed.is_empty()) {
                (true, _) => output::json(&serde_json::json!({"freed": freed})),
                (false, true) => say("No claim has lapsed."),
                (false, false) => freed.iter().for_each(|what| say(format!("Freed {what}."))),
            }
            return Ok(());
        }
    };
    let Grant { item, slot, epoch, lease } = &grant;
    let json = serde_json::json!({"item": item, "slot": slot, "epoch": epoch, "owner": lease.owner, "state": lease.state(app.now().wall),
        "base": lease.base, "deadlines": lease.deadlines(), "packet": lease.packet});
    if app.json {
        output::json(&json)
    } else {
        say(words)
    }
    Ok(())
}

fn read_submission(app: &App, from: &str, evidence_file: &Path, lease: &Lease) -> Result<Submission> {
    let unusable = |why: String| {
        Error::new(format!("no_evidence: {}: {why}", evidence_file.display()))
            .hint("`aidlc schema evidence` prints the format")
    };
    let text = crate::util::files::read_text(evidence_file, MAX_EVIDENCE_BYTES)
        .map_err(|error| unusable(error.to_string()))?;
    let evidence = Evidence::parse(&app.env.redactor().redact(&text)).map_err(unusable)?;
    let repositories: Vec<_> = [Path::new(".")].into_iter().chain(app.places.checkout.as_deref()).collect();
    let (work, author) = app.mirror.import(&ImportRequest {
        source: from,
        repositories: &repositories,
        evidence_file,
        owner: &lease.owner,
        claim_base: lease.base,
    })?;
    Ok(Submission { work, author, evidence })
}

/// Any machine may land a submission, so the remote needs its LFS objects. They leave only if it passes the gate.
fn upload_lfs_objects(app: &App, packet: &Packet, submission: &Submission) -> Result<()> {
    if !app.mirror.uses_lfs(submission.work.commit)? {
        return Ok(());
    }
    if app.create_scheduler()?.run_ledger_command(|ctx| lease::passes_gate(ctx, packet, submission))? {
        app.mirror.transfer_lfs("push", submission.work.commit)?;
    }
    Ok(())
}

fn deadlines(lease: &Lease) -> String {
    let due = lease.deadlines();
    let heartbeat = if lease.last_heartbeat.is_some() { due.liveness } else { due.ack };
    match heartbeat.min(due.progress) < due.hard {
        true => format!(
            "Heartbeat by {}, with --progress by {}; submit by {}.",
            format_time(heartbeat),
            format_time(due.progress),
            format_time(due.hard)
        ),
        false => format!("Submit by {}.", format_time(due.hard)),
    }
}

fn briefing(Grant { item, slot, epoch, lease }: &Grant, fragment_rule: Option<&str>) -> String {
    format!(
        "{}\nItem {item} is {owner}'s: slot {slot}, epoch {epoch}, from the base at {}.\n{}\n  \
         aidlc work submit {item} --as {owner} --epoch {epoch} --from . --evidence evidence.json",
        crate::formats::prompt::task(&lease.packet, "evidence.json", fragment_rule),
        lease.base.short(),
        deadlines(lease),
        owner = lease.owner,
    )
}

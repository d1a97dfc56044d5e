//! `doctor`'s finding on the next release: the check that a run makes before it starts an agent.

use super::doctor::{Doctor, Health, Seen};
use crate::config::{ReleaseSchedule, ReleaseWhen};
use crate::model::{BlockReason, Entry, LedgerKey, PortError, PortResult};
use crate::policy::claim::find_foreign_halt;
use crate::rules::{Context, RuleResult, Yield, preview_next_tags};
use crate::scheduler::evaluate_rule;
use crate::util::text::{one_line, pluralize};

pub(super) fn check_versions(doctor: &Doctor) -> PortResult<Seen> {
    match evaluate_rule(doctor.state, doctor.config, doctor.ports, doctor.clock.now(), check_next_release) {
        Ok(seen) => Ok(seen),
        Err(Yield::Failed(error, _)) => Err(error),
        Err(other) => Err(PortError::local(format!("the release check ended without a result: {other:?}"))),
    }
}

fn check_next_release(ctx: Context) -> RuleResult<Seen> {
    let ctx = ctx.ignore_pauses();
    if let Some(halt) = find_release_halt(ctx)? {
        let fix = "correct the cause, then run `aidlc release resume`, or `aidlc release abandon`";
        return Ok((Health::Fail, format!("a release is halted: {}", one_line(&halt.message)), Some(fix.into())));
    }
    if ctx.config.release.when == ReleaseWhen::Never {
        return Ok((Health::Ok, "`release.when` is \"never\"".into(), None));
    }
    Ok(match preview_next_tags(ctx)? {
        Ok(tags) => {
            let text = describe_tags(&tags, ctx.config.release.list_packages().len());
            (Health::Ok, text + &describe_schedule(ctx)?.unwrap_or_default(), None)
        }
        Err(problem) => {
            (Health::Fail, problem, Some("correct the file, tag or key named; until then no agent starts".into()))
        }
    })
}

/// The halt of a release on this machine or another.
fn find_release_halt(ctx: Context) -> RuleResult<Option<BlockReason>> {
    let own_halt = ctx.state.queue.merge_lock.as_ref().and_then(|lock| lock.halt()).cloned();
    let halt = find_foreign_halt(ctx.get_refs()?, ctx.state).or(own_halt);
    Ok(halt.filter(|halt| halt.code.is_release_halt()))
}

/// `tags` has the name and the next tag of the first few of `package_count` packages.
fn describe_tags(tags: &[(Option<String>, String)], package_count: usize) -> String {
    let mut clauses = Vec::new();
    for (name, tag) in tags {
        clauses.push(match name.as_ref().filter(|_| package_count > 1) {
            None => format!("a fix would be released as {tag}"),
            Some(name) if clauses.is_empty() => format!("a fix to {name} would be released as {tag}"),
            Some(name) => format!("one to {name} as {tag}"),
        });
    }
    match package_count.saturating_sub(tags.len()) {
        0 => clauses.join(", "),
        omitted_count => format!("{} ({} not shown)", clauses.join(", "), pluralize(omitted_count, "more package")),
    }
}

/// A clause on the next scheduled release. None without a schedule.
fn describe_schedule(ctx: Context) -> RuleResult<Option<String>> {
    let Ok(Some(schedule)) = ReleaseSchedule::from_config(ctx.config) else { return Ok(None) };
    let entry = ctx.get_refs()?.ledger.get(&LedgerKey::release_schedule()).map(|known| &known.entry);
    if let Some(Entry::Schedule { time: handled, .. }) = entry
        && let Some(time) = schedule.find_due_time(*handled, ctx.now.wall)
    {
        return Ok(Some(format!("; the release scheduled for {} is due at the next run", schedule.format_time(time))));
    }
    let next_time = schedule.find_next_time(ctx.now.wall);
    Ok(next_time.map(|time| format!("; the next scheduled release is at {}", schedule.format_time(time))))
}

//! Attempts that leave the work as it is: a reviewer's, and a helper's.

use crate::model::{
    Attempt, EventKind, Evidence, EvidenceStatus, Execution, FollowUp, FollowUpCause, Phase, Role, find_review_request,
};
use crate::rules::context::{Context, RuleResult};
use crate::rules::shared::failure;
use crate::rules::transaction::Transaction;
use crate::util::text::truncate;

pub fn is_review_due(ctx: Context, execution: &Execution) -> bool {
    ctx.config.roles.reviewer.is_some()
        && execution.work.is_some()
        && execution.accepted.as_ref().is_some_and(|result| !result.reviewed)
}

/// Sends work that has passed the local checks to the reviewer, before anything is pushed.
pub fn request_review_if_due(ctx: Context, execution: &Execution) -> RuleResult {
    if !is_review_due(ctx, execution) {
        return Ok(());
    }
    if !failure::is_role_available(ctx, execution, Role::Reviewer) {
        return record_review(ctx.begin(), execution.clone(), Some("the reviewer may not see its data class".into()));
    }
    ctx.store(Execution { phase: Phase::Queued(None), advisory_role: Some(Role::Reviewer), ..execution.clone() })
}

/// Takes an advisory attempt's result. A helper's failure, of any kind, only means doing without it.
pub fn record_advice(
    ctx: Context,
    transaction: Transaction,
    mut execution: Execution,
    attempt: &Attempt,
    evidence: Option<&Evidence>,
) -> RuleResult {
    execution.advisory_role = None;
    if attempt.role == Role::Helper {
        let diagnosis = evidence
            .filter(|evidence| evidence.status == EvidenceStatus::Done)
            .map(|evidence| truncate(&evidence.summary, 4000));
        let follow_up = attempt.follow_up.clone().map(|follow_up| FollowUp { diagnosis, ..follow_up });
        return transaction.put(Execution { phase: Phase::Queued(follow_up), ..execution }).commit();
    }
    let Some(findings) = evidence else {
        return record_review(transaction, execution, Some("the reviewer gave no findings".into()));
    };
    let unmet = findings.criteria.iter().filter(|finding| !finding.met);
    let notes: String = unmet
        .map(|finding| format!("\nCriterion {}: {}", finding.n, finding.note.as_deref().unwrap_or("not met")))
        .collect();
    if !notes.is_empty() || findings.next.as_deref().is_some_and(|next| next.parse() == Ok(Role::Worker)) {
        let excerpt = truncate(&format!("{}{notes}", findings.summary), 20_000);
        let follow_up = FollowUp::new(FollowUpCause::Review, "The reviewer sent it back.", excerpt);
        return failure::record_round(ctx, transaction, execution, follow_up);
    }
    let is_complete = execution
        .packet
        .criteria
        .iter()
        .all(|criterion| findings.criteria.iter().any(|finding| finding.n == criterion.n));
    let is_confident = findings.status == EvidenceStatus::Done && find_review_request(findings).is_none();
    let approval_reason = (!is_complete || !is_confident)
        .then(|| format!("the reviewer isn't sure: {}", truncate(&findings.summary, 300)));
    record_review(transaction, execution, approval_reason)
}

fn record_review(transaction: Transaction, mut execution: Execution, approval_reason: Option<String>) -> RuleResult {
    if let Some(result) = &mut execution.accepted {
        result.reviewed = true;
        approval_reason.iter().for_each(|reason| result.require_approval(reason));
    }
    let text = approval_reason.unwrap_or("the reviewer found every criterion met".into());
    transaction.enqueue(execution, EventKind::Gate, text).commit()
}

//! Who may approve, and what reviews block.

use crate::config::Config;
use crate::model::{Actor, Approver, Execution, Level, Principal, Review};
use crate::util::text::format_list;

/// Why `approver` may not approve: high-risk submitted work needs someone other than its submitter.
pub fn find_approver_conflict(execution: &Execution, approver: &Approver, config: &Config) -> Option<String> {
    let (submitter, _) = execution.claim.submitter.as_ref().filter(|_| execution.packet.risk == Level::High)?;
    let names = match approver {
        Approver::Review(login) => vec![login.as_str()],
        Approver::Command(Actor { name, principal: Principal::Account(account) }) => {
            vec![name.as_str(), account.as_str()]
        }
        Approver::Command(_) if config.has_pull_requests() => {
            return Some("the forge doesn't say whose token this is".into());
        }
        Approver::Command(Actor { name, .. }) => vec![name.as_str()],
    };
    let submitters = [Some(submitter), execution.claim.submitter_account.as_ref()];
    let is_submitter = |name: &&str| submitters.iter().flatten().any(|known| known.as_str().eq_ignore_ascii_case(name));
    names.into_iter().find(is_submitter).map(|name| format!("{name} did the work"))
}

/// The open requests for changes, as a reason for approval. None if there are none.
pub fn describe_change_requests(reviews: &[Review]) -> Option<String> {
    let logins: Vec<_> = reviews.iter().filter(|review| !review.approves).map(|review| &review.by).collect();
    (!logins.is_empty()).then(|| format!("the request for changes by {} is open", format_list(&logins)))
}

/// Marks work that the forge won't merge unreviewed, so that it is built without a stamp.
pub fn require_forge_review(execution: &Execution) -> Execution {
    let mut execution = execution.require_approval("the forge requires a review");
    execution.accepted.iter_mut().for_each(|result| result.needs_forge_review = true);
    execution
}

#[cfg(test)]
mod tests {
    use super::find_approver_conflict;
    use crate::fixture::Fixture;
    use crate::model::{Actor, Approver, Author, Level, Principal};

    #[test]
    fn high_risk_submission_needs_another_authenticated_approver() {
        let by_command = |name: &str, principal| Approver::Command(Actor { name: name.parse().unwrap(), principal });
        let as_account = |login: &str| Principal::Account(login.parse().unwrap());
        for (risk, approver, has_conflict) in [
            (Level::Low, Approver::Review("submitter".into()), false),
            (Level::High, Approver::Review("Submitter".into()), true),
            (Level::High, Approver::Review("reviewer".into()), false),
            (Level::High, by_command("reviewer", as_account("submitter")), true),
            (Level::High, by_command("reviewer", as_account("reviewer")), false),
            (Level::High, by_command("reviewer", Principal::UnixUser("reviewer".parse().unwrap())), true),
        ] {
            let Fixture { mut state, config, .. } = Fixture::new();
            let execution = &mut state.executions[0];
            execution.packet.risk = risk;
            let author = Author { name: "submitter".into(), email: "submitter@example.invalid".into() };
            execution.claim.submitter = Some(("submitter".parse().unwrap(), author));
            assert_eq!(find_approver_conflict(execution, &approver, &config).is_some(), has_conflict, "{approver}");
        }
    }
}

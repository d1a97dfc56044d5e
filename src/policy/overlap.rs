//! Items that would get in each other's way take turns.

use crate::model::globs;
use crate::model::{Execution, FollowUp, FollowUpCause, Item, ItemId, Phase, State};
use std::collections::BTreeSet;

/// The item under way whose `allowed_paths` keep this one from starting.
pub fn find_overlapping_item<'a>(state: &'a State, item: &Item) -> Option<&'a ItemId> {
    let mut others =
        state.executions.iter().filter(|execution| execution.is_under_way() && *execution.item() != item.id);
    others
        .find(|execution| globs::may_overlap(&execution.packet.allowed_paths, &item.terms.allowed_paths))
        .map(Execution::item)
}

/// The item that must land before this execution resolves its conflict. It changes the same file, so
/// whichever of the two landed second would have to do that again.
pub fn find_conflicting_item<'a>(state: &'a State, execution: &Execution) -> Option<&'a ItemId> {
    let Phase::Queued(Some(FollowUp { cause: FollowUpCause::Conflict, .. })) = execution.phase else { return None };
    let own: BTreeSet<_> = changed_paths(execution).collect();
    // The files of work at the gate are not known yet.
    let is_conflicting =
        |other: &&Execution| other.phase == Phase::Gating || changed_paths(other).any(|path| own.contains(path));
    state.executions.iter().filter(|other| other.is_active()).find(is_conflicting).map(Execution::item)
}

fn changed_paths(execution: &Execution) -> impl Iterator<Item = &String> {
    execution.accepted.iter().flat_map(|accepted| &accepted.files).map(|file| &file.path)
}

#[cfg(test)]
mod tests {
    use super::find_overlapping_item;
    use crate::fixture::{Fixture, create_item};
    use crate::model::Phase;

    #[test]
    fn only_work_in_progress_reserves_its_paths() {
        for (phase, path, expected) in [
            (Phase::Working, "src/a/b.rs", true),
            (Phase::Queued(None), "src/**", true),
            (Phase::Working, "src/ab", false),
            (Phase::AwaitingApproval, "src/a", false),
        ] {
            let mut fixture = Fixture::new();
            fixture.get_execution().phase = phase;
            fixture.get_execution().packet.allowed_paths = vec!["src/a".into()];
            let mut item = create_item("2");
            item.terms.allowed_paths = vec![path.into()];
            assert_eq!(find_overlapping_item(&fixture.state, &item).is_some(), expected, "{path}");
        }
    }
}

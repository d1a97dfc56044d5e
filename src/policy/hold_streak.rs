//! Counts holds in a row in the order that their items started, so that parallel items count as serial ones would.

use crate::model::{Execution, Phase, Queue, StartOutcome};

/// Records that `execution` has left the phase `previous`. Returns the longest run of holds, if it may have grown.
pub fn record_transition(queue: &mut Queue, previous: Option<&Phase>, execution: &Execution) -> Option<u32> {
    let outcome = classify(&execution.phase);
    if previous.map(classify) == Some(outcome) || matches!(previous, Some(Phase::Merged(_))) {
        return None;
    }
    let starts = &mut queue.recent_starts;
    let open = starts.iter().position(|(id, outcome)| *id == execution.id && *outcome == StartOutcome::Open);
    match (open, outcome) {
        (Some(index), Some(outcome)) => starts[index].1 = outcome,
        (Some(index), None) => drop(starts.remove(index)),
        (None, Some(outcome)) => starts.push((execution.id.clone(), outcome)),
        (None, None) => return None,
    }
    let count_run = |run: u32, outcome: StartOutcome| if outcome == StartOutcome::Held { run + 1 } else { 0 };
    let (mut run, mut longest) = (queue.holds_in_a_row, 0);
    for &(_, outcome) in starts.iter() {
        run = count_run(run, outcome);
        longest = longest.max(run);
    }
    let decided_count = starts.iter().take_while(|(_, outcome)| *outcome != StartOutcome::Open).count();
    queue.holds_in_a_row =
        starts.drain(..decided_count).map(|(_, outcome)| outcome).fold(queue.holds_in_a_row, count_run);
    matches!(outcome, None | Some(StartOutcome::Held)).then_some(longest)
}

/// None for a phase that neither extends nor ends a run of holds.
fn classify(phase: &Phase) -> Option<StartOutcome> {
    match phase {
        Phase::Queued(_) | Phase::Working | Phase::Gating | Phase::Landing(_) => Some(StartOutcome::Open),
        Phase::Held(block) if block.code.counts_toward_halt() => Some(StartOutcome::Held),
        Phase::Merged(_) | Phase::Done(_) => Some(StartOutcome::Merged),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::record_transition;
    use crate::fixture::{Fixture, create_block};
    use crate::model::{Execution, Phase, ReasonCode, State};

    #[test]
    fn longest_run_follows_start_order_and_not_finish_order() {
        let held = Phase::Held(create_block(ReasonCode::Budget));
        let uncounted = Phase::Held(create_block(ReasonCode::Blocked));
        let merged = Phase::Done(None);
        for (finishes, expected) in [
            (vec![(0, &held), (2, &held)], 1),
            (vec![(0, &held), (2, &held), (1, &merged)], 1),
            (vec![(0, &held), (2, &held), (1, &held)], 3),
            (vec![(0, &held), (2, &held), (1, &uncounted)], 2),
            (vec![(2, &held), (1, &held), (0, &merged)], 2),
        ] {
            let mut fixture = Fixture::new();
            ["2", "3"].into_iter().for_each(|id| _ = fixture.add_execution(id));
            let State { queue, executions, .. } = &mut fixture.state;
            executions.iter().for_each(|execution| _ = record_transition(queue, None, execution));
            let runs = finishes.iter().filter_map(|&(index, phase)| {
                let finished = Execution { phase: phase.clone(), ..executions[index].clone() };
                record_transition(queue, Some(&Phase::Working), &finished)
            });
            assert_eq!(runs.max(), Some(expected), "{finishes:?}");
        }
    }
}

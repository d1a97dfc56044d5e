//! How a candidate gets onto the base, given `merge.method` and the forge's rules.

use crate::model::{BranchRules, MergeMethod};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MergeStrategy {
    /// The forge's own merge queue.
    Queue,
    /// Never `MergeMethod::Auto`.
    Direct(MergeMethod),
}

/// The strategy, or why nothing can merge and what to change.
pub type Selection = Result<MergeStrategy, String>;

/// `fast_forward_refusal` is the forge's message for a refusal that `rules` did not predict.
pub fn select_strategy(configured: MergeMethod, rules: &BranchRules, fast_forward_refusal: Option<&str>) -> Selection {
    use MergeMethod::{Auto, FastForward, Merge, Rebase, Squash};
    if let Some(rule) = &rules.blocking_rule {
        return Err(format!("no item can merge: {rule}"));
    }
    if rules.merge_queue {
        return Ok(MergeStrategy::Queue);
    }
    let find_refusal = |method| {
        let unpredicted = fast_forward_refusal.filter(|_| method == FastForward);
        rules.refused_methods.get(&method).map(String::as_str).or(unpredicted)
    };
    let preferred = if configured == Auto { FastForward } else { configured };
    let Some(refusal) = find_refusal(preferred) else { return Ok(MergeStrategy::Direct(preferred)) };
    if configured == Auto && rules.enforces_up_to_date && find_refusal(Squash).is_none() {
        return Ok(MergeStrategy::Direct(Squash));
    }
    let alternative = match [FastForward, Squash, Rebase, Merge]
        .into_iter()
        .find(|&method| find_refusal(method).is_none())
    {
        Some(FastForward) => ", or set `merge.method = \"auto\"`".into(),
        Some(method) => {
            format!(
                ", or set `merge.method = \"{method}\"`, which can land an untested tree if the base moves during a merge"
            )
        }
        None => String::new(),
    };
    Err(format!("the forge refuses the merge method {preferred}: {refusal}. Change that setting{alternative}"))
}

#[cfg(test)]
mod tests {
    use super::MergeStrategy::{Direct, Queue};
    use super::select_strategy;
    use crate::model::BranchRules;
    use crate::model::MergeMethod::{self, Auto, FastForward, Merge, Rebase, Squash};

    fn create_rules(refused: &[MergeMethod], enforces_up_to_date: bool) -> BranchRules {
        let refused_methods = refused.iter().map(|&method| (method, format!("{method} is off"))).collect();
        BranchRules { refused_methods, enforces_up_to_date, ..BranchRules::default() }
    }

    #[test]
    fn selects_only_allowed_strategies() {
        let with_queue = BranchRules { merge_queue: true, ..create_rules(&[FastForward, Squash], false) };
        for (configured, rules, refusal, expected) in [
            (Auto, create_rules(&[Squash], false), None, Direct(FastForward)),
            (Auto, create_rules(&[FastForward], true), None, Direct(Squash)),
            (Auto, create_rules(&[], true), Some("declined"), Direct(Squash)),
            (Rebase, create_rules(&[Squash], false), Some("declined"), Direct(Rebase)),
            (Auto, with_queue.clone(), None, Queue),
            (Squash, with_queue, None, Queue),
        ] {
            assert_eq!(select_strategy(configured, &rules, refusal), Ok(expected), "{configured} {rules:?}");
        }
    }

    #[test]
    fn refusal_names_setting_and_alternative() {
        let locked =
            BranchRules { blocking_rule: Some("it is archived".into()), merge_queue: true, ..BranchRules::default() };
        for (configured, rules, refusal, expected) in [
            (Auto, create_rules(&[FastForward], false), None, ["fast-forward is off", "\"squash\""]),
            (Auto, create_rules(&[Squash], true), Some("declined"), ["declined", "\"rebase\""]),
            (Merge, create_rules(&[Merge], false), None, ["merge is off", "\"auto\""]),
            (Auto, locked, None, ["no item can merge", "archived"]),
        ] {
            let message = select_strategy(configured, &rules, refusal).unwrap_err();
            assert!(expected.iter().all(|part| message.contains(part)), "{message}");
        }
    }
}

//! Joins the ref updates that are ready together into one atomic push.

use crate::model::RefUpdate;
use crate::rules::Task;

#[derive(Default)]
pub struct PushBatch {
    pub members: Vec<(Task, Vec<RefUpdate>)>,
    is_exclusive: bool,
}

impl PushBatch {
    fn list_updates(&self) -> impl Iterator<Item = &RefUpdate> + Clone {
        self.members.iter().flat_map(|(_, updates)| updates)
    }

    /// Returns false if the updates must wait for the next push.
    pub fn try_add(&mut self, task: &Task, updates: Vec<RefUpdate>, must_push_alone: bool) -> bool {
        let conflicts = |update: &RefUpdate| {
            !update.is_verification()
                && self.list_updates().any(|other| !other.is_verification() && other.has_same_ref(update))
        };
        if !self.members.is_empty() && (self.is_exclusive || must_push_alone || updates.iter().any(conflicts)) {
            return false;
        }
        self.is_exclusive = must_push_alone;
        self.members.push((task.clone(), updates));
        true
    }

    /// Each ref once. All members saw the same refs, so a lease that moves a ref verifies it too.
    pub fn merge_updates(&self) -> Vec<RefUpdate> {
        let mut merged: Vec<_> = self.list_updates().filter(|update| !update.is_verification()).cloned().collect();
        for update in self.list_updates().filter(|update| update.is_verification()) {
            if !merged.iter().any(|other| other.has_same_ref(update)) {
                merged.push(update.clone());
            }
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use super::PushBatch;
    use crate::model::{BranchUpdate, Oid, RefUpdate};
    use crate::rules::Task;

    fn create_update(name: &str, expect: u8, to: u8) -> RefUpdate {
        let [expect, to] = [expect, to].map(|byte| Oid::from_bytes(&[byte; 20]));
        RefUpdate::Branch(BranchUpdate { name: name.into(), expect, to })
    }

    #[test]
    fn joins_distinct_refs_and_drops_redundant_verifications() {
        let mut batch = PushBatch::default();
        assert!(batch.try_add(&Task::LedgerSync, vec![create_update("main", 1, 1), create_update("a", 1, 2)], false));
        assert!(batch.try_add(&Task::Intake, vec![create_update("main", 1, 2)], false));
        assert!(!batch.try_add(&Task::Release, vec![create_update("a", 1, 3)], false));
        assert!(!batch.try_add(&Task::Release, vec![create_update("b", 1, 3)], true));
        assert_eq!(batch.merge_updates(), [create_update("a", 1, 2), create_update("main", 1, 2)]);
    }

    #[test]
    fn exclusive_push_takes_no_other_updates() {
        let mut batch = PushBatch::default();
        assert!(batch.try_add(&Task::LedgerSync, vec![create_update("main", 1, 1)], true));
        assert!(!batch.try_add(&Task::Release, vec![create_update("a", 1, 2)], false));
        assert_eq!(batch.merge_updates(), [create_update("main", 1, 1)]);
    }
}

//! The simulated git remote's side of a push.

use crate::checker;
use crate::world::{Tree, World};
use aidlc::model::{
    BranchUpdate, CheckState, LedgerKey, LedgerRef, MergeMethod, MergeOrder, PushOutcome, PushReport, RefUpdate,
};
use std::collections::BTreeMap;
use std::time::Duration;

const BASE_NAME: &str = "main";

pub fn describe_updates(updates: &[RefUpdate]) -> String {
    let describe_update = |update: &RefUpdate| match update {
        RefUpdate::Branch(BranchUpdate { name, expect, to }) => format!("{name} {expect:?}..{to:?}"),
        RefUpdate::Tag { name, commit } => format!("{name} at {commit:?}"),
        RefUpdate::Ledger(update) => format!("{}{}", if update.to.is_some() { '+' } else { '-' }, update.key.0),
    };
    Vec::from_iter(updates.iter().map(describe_update)).join(", ")
}

impl World {
    /// The merge that `update` is, if it moves the base.
    pub fn find_merge(&self, update: &RefUpdate) -> Option<MergeOrder> {
        let RefUpdate::Branch(BranchUpdate { name, expect: Some(parent), to: Some(commit) }) = update else {
            return None;
        };
        (name == BASE_NAME && parent != commit).then(|| MergeOrder {
            base: name.clone(),
            pr: None,
            commit: *commit,
            parent: *parent,
            method: MergeMethod::FastForward,
            through_queue: false,
            message: self.commit(*commit).message.clone(),
        })
    }

    /// As in git, a ref that already has its new value passes whatever its lease says.
    fn is_lease_valid(&self, update: &RefUpdate) -> bool {
        match update {
            RefUpdate::Branch(BranchUpdate { name, expect, to }) => {
                let current = if name == BASE_NAME { Some(self.base) } else { self.branches.get(name).copied() };
                current == *expect || current.is_some() && current == *to
            }
            RefUpdate::Tag { name, .. } => !self.tags.contains_key(name),
            RefUpdate::Ledger(update) => self.ledger.get(&update.key).map(|known| known.commit) == update.expect,
        }
    }

    /// Applies all of `updates`, or none.
    pub fn push(&mut self, updates: &[RefUpdate]) -> PushReport {
        let mut ledger_commits = BTreeMap::new();
        if !updates.iter().all(|update| self.is_lease_valid(update)) {
            self.record("  the push is stale".into());
            return PushReport { outcome: PushOutcome::Stale, ledger_commits };
        }
        for update in updates {
            match update {
                RefUpdate::Branch(branch) if branch.name != BASE_NAME => self.update_branch(branch),
                RefUpdate::Branch(_) => {
                    if let Some(order) = self.find_merge(update).filter(|order| order.commit != self.base) {
                        self.apply_merge(&order);
                    }
                }
                RefUpdate::Tag { name, commit } => {
                    checker::tagged(self, name, *commit);
                    self.tags.insert(name.clone(), *commit);
                }
                RefUpdate::Ledger(update) => {
                    if update.key == LedgerKey::merge_lock() {
                        self.checker.pulls_changed_under_lock.clear();
                    }
                    self.ledger.remove(&update.key);
                    if let Some(entry) = update.to.clone() {
                        let commit = self.add_commit(self.base, Tree::new(), "Ledger");
                        self.ledger.insert(update.key.clone(), LedgerRef { commit, entry });
                        ledger_commits.insert(update.key.clone(), commit);
                    }
                }
            }
        }
        PushReport { outcome: PushOutcome::Done, ledger_commits }
    }

    /// Moves the branch, and starts CI on its new head.
    fn update_branch(&mut self, update: &BranchUpdate) {
        if self.branches.get(&update.name) == update.to.as_ref() {
            return;
        }
        checker::branch_pushed(self, update);
        self.branches.remove(&update.name);
        let Some(commit) = update.to else { return };
        self.branches.insert(update.name.clone(), commit);
        let state = match self.passes(&self.tree(commit)) {
            _ if self.roll_fault(10) => CheckState::NotRun,
            true => CheckState::Passed,
            false => CheckState::Failed,
        };
        self.ci.insert(commit, (self.time + Duration::from_secs(self.random.u64(..20)), state));
    }
}

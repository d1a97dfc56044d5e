//! Required checks that a fine-grained token can't read, deduced from GitHub's verdict.

use super::GitHub;
use crate::model::{CachePolicy, Check, CheckState, MergeState, Oid, PortResult};
use crate::ports::Forge;

impl GitHub {
    /// A check for each one that the base requires and `readable` lacks, if the verdict on `commit` shows its state.
    pub(super) fn deduce_unreadable_checks(&self, commit: Oid, readable: &[Check]) -> PortResult<Vec<Check>> {
        let pull = self.last_read_pulls.lock().values().find(|pull| pull.head == commit).cloned();
        let Some(pull) = pull else { return Ok(Vec::new()) };
        let mut names = self.get_branch_rules(&pull.base, &CachePolicy::Allow)?.required_checks;
        names.retain(|name| readable.iter().all(|check| check.name != *name));
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let verdict = self.read_merge_verdict(pull.number)?;
        let state = match verdict.state {
            _ if verdict.head != commit => return Ok(Vec::new()),
            MergeState::Mergeable | MergeState::ChecksNotPassing => CheckState::Passed,
            // These states hide the required checks until a person acts. The verdict before the merge covers them.
            MergeState::Draft
            | MergeState::ReviewRequired
            | MergeState::ChangesRequested
            | MergeState::UnresolvedConversations => CheckState::Skipped,
            _ => return Ok(Vec::new()),
        };
        Ok(names.into_iter().map(|name| Check { name, state, summary: verdict.message.clone(), job: None }).collect())
    }
}

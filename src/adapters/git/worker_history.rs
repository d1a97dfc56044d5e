//! What a worker's commits say about its work: the commit that it was made on, and the commits that it leaves out.

use super::Mirror;
use super::worker_repository::WorkerRepository;
use crate::model::{Changeset, Oid, PortResult};

impl Mirror {
    /// Copies the worker's commits into the mirror.
    pub(super) fn import_history(&self, repository: &WorkerRepository, checkout: Changeset) -> PortResult<()> {
        let mut revisions = Vec::new();
        for &commit in repository.head.iter().chain(&repository.tips).chain(&repository.stashes) {
            if commit != checkout.commit && commit != checkout.base {
                revisions.push(commit.to_string());
            }
        }
        if revisions.is_empty() {
            return Ok(());
        }
        revisions.push(format!("^{}", checkout.commit));
        self.import_objects(&[&repository.git_directory.join("objects")], &revisions)
    }

    /// The commit that the worktree's changes were made on. None if HEAD shares no history with `checkout`.
    pub(super) fn find_origin(&self, repository: &WorkerRepository, checkout: Changeset) -> PortResult<Option<Oid>> {
        let Some(head) = repository.head else { return Ok(None) };
        if head == checkout.commit {
            return Ok(Some(head));
        }
        let Some(published) = self.find_known_ancestor(head, &[checkout.commit])? else { return Ok(None) };
        if published == checkout.commit || repository.has_only_committed || self.is_ancestor(checkout.commit, head)? {
            return Ok(Some(checkout.commit));
        }
        Ok(Some(if self.is_ancestor(checkout.base, head)? { checkout.base } else { published }))
    }

    /// The commit that receives changes made on an older one. An earlier attempt's work stays in, unless the worker
    /// discarded it by resetting its branch.
    pub(super) fn find_rebase_target(&self, repository: &WorkerRepository, checkout: Changeset) -> PortResult<Oid> {
        match repository.work_branch {
            Some(tip) if !self.is_ancestor(checkout.commit, tip)? => Ok(checkout.base),
            _ => Ok(checkout.commit),
        }
    }

    /// Keeps stashes and side commits on refs under `ref_prefix`. Returns a defect for each side commit whose changes
    /// `tree` lacks.
    pub(super) fn keep_side_commits(
        &self,
        repository: &WorkerRepository,
        checkout: Changeset,
        tree: Oid,
        ref_prefix: &str,
    ) -> PortResult<Vec<String>> {
        for (index, &stash) in repository.stashes.iter().enumerate() {
            let suffix = if index == 0 { String::new() } else { format!("-{index}") };
            self.keep(&format!("{ref_prefix}/stash{suffix}"), stash)?;
        }
        let known: Vec<_> = repository.head.into_iter().chain([checkout.commit]).collect();
        let mut defects = Vec::new();
        for &tip in repository.tips.iter().filter(|tip| !known.contains(tip)) {
            let fork = self.find_known_ancestor(tip, &known)?;
            if fork == Some(tip) {
                continue;
            }
            let name = format!("{ref_prefix}/commits/{tip}");
            self.keep(&name, tip)?;
            if let Some(fork) = fork {
                let (merged_tree, conflicts) = self.merge_trees(self.private_commit(tree, fork, "Worktree")?, tip)?;
                if conflicts.is_empty() && merged_tree == tree {
                    continue;
                }
            }
            defects.push(format!(
                "commit {tip} was left on another branch or a detached HEAD, and the worktree lacks its changes \
                 (it is kept on {name}): cherry-pick what belongs to the work"
            ));
        }
        Ok(defects)
    }

    /// The first commit on the first-parent chain of `tip` that is in the history of `known`, or of a branch or a tag
    /// of the remote.
    fn find_known_ancestor(&self, tip: Oid, known: &[Oid]) -> PortResult<Option<Oid>> {
        let listing = self
            .git()
            .args(["rev-list", "--first-parent", "--parents", &tip.to_string(), "--not", "--branches", "--tags"])
            .args(known.iter().map(Oid::to_string))
            .text()?;
        let Some(oldest) = listing.lines().last() else { return Ok(Some(tip)) };
        Ok(oldest.split(' ').nth(1).and_then(|parent| parent.parse().ok()))
    }
}

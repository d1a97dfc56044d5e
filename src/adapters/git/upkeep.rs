//! The mirror's own refs, and its housekeeping.

use super::Mirror;
use crate::model::{Oid, PortResult};
use crate::util::files;
use std::fs;

/// Every push reads each loose ref of the mirror, so they are packed once there are more than this.
const LOOSE_REFS: usize = 32;
const WORK_LOCK: &str = "aidlc-work.flock";

impl Mirror {
    /// Sets the ref `name`, which is under `refs/work/`.
    pub fn keep(&self, name: &str, commit: Oid) -> PortResult<()> {
        let work_lock = self.acquire_lock(WORK_LOCK)?;
        let update = || self.git().args(["update-ref", name, &commit.to_string()]).run();
        update().or_else(|error| if self.delete_lock_files("refs/work") { update() } else { Err(error) })?;
        drop(work_lock);
        if self.has_many_loose_refs()
            && let Some(_fetch_lock) = self.try_fetch_lock()
        {
            self.pack_if_cluttered();
        }
        Ok(())
    }

    pub fn delete_refs(&self, names: &[String]) -> PortResult<()> {
        if !self.has_fetched() {
            return Ok(());
        }
        let work_lock = self.acquire_lock(WORK_LOCK)?;
        let deletions: String = names.iter().map(|name| format!("delete {name}\n")).collect();
        self.git().args(["update-ref", "--stdin"]).input(deletions).run()?;
        drop(work_lock);
        self.try_fetch_lock().map_or(Ok(()), |_fetch_lock| self.pack())
    }

    fn try_fetch_lock(&self) -> Option<fs::File> {
        files::try_lock(&self.path.join(Self::LOCK_FILE)).ok()?
    }

    fn has_many_loose_refs(&self) -> bool {
        let entries = walkdir::WalkDir::new(self.path.join("refs")).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).nth(LOOSE_REFS).is_some()
    }

    /// The caller holds the fetch lock. An unpacked mirror is only slower, so a failure stops nothing.
    pub(super) fn pack_if_cluttered(&self) {
        if self.has_many_loose_refs()
            && let Err(error) = self.pack()
        {
            tracing::warn!("the mirror was not packed: {error}");
        }
    }

    /// The caller holds the fetch lock. No object is pruned: a stored candidate has no ref.
    fn pack(&self) -> PortResult<()> {
        self.retry_after_stale_locks(|| {
            let _work_lock = self.acquire_lock(WORK_LOCK)?;
            self.git().args(["pack-refs", "--all"]).run()
        })?;
        self.git().args(["repack", "-q", "-d", "-l", "--geometric=2", "--no-write-bitmap-index"]).run()
    }

    /// Runs `action` again if a killed git had left lock files. The caller holds the fetch lock, so that with the work
    /// lock no live git owns one.
    pub(super) fn retry_after_stale_locks<T>(&self, action: impl Fn() -> PortResult<T>) -> PortResult<T> {
        action().or_else(|error| {
            let had_stale_locks = self.acquire_lock(WORK_LOCK).is_ok_and(|_work_lock| self.delete_lock_files(""));
            if had_stale_locks { action() } else { Err(error) }
        })
    }

    /// Deletes git's lock files under `directory` of the mirror. Returns whether there were any.
    fn delete_lock_files(&self, directory: &str) -> bool {
        let is_searched = |entry: &walkdir::DirEntry| entry.depth() != 1 || entry.file_name() != "objects";
        let entries = walkdir::WalkDir::new(self.path.join(directory)).into_iter().filter_entry(is_searched);
        let locks = entries.flatten().filter(|entry| entry.path().extension().is_some_and(|suffix| suffix == "lock"));
        locks.filter(|lock| fs::remove_file(lock.path()).is_ok()).count() > 0
    }
}

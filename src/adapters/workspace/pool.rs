//! The directories in which jobs work. One job owns a slot at a time, and leaves its worktree for the next.

use super::Trash;
use crate::model::{Digest, JobId};
use crate::util::files;
use std::path::{Path, PathBuf};
use std::{fs, io};

const SLOT_PREFIX: &str = "slot-";
/// Holds the id of the job that has the slot.
const OWNER: &str = "owner";

/// A directory with a job's worktree and temporary directories. Its path is short, because the path of a socket in
/// `TMPDIR` has a limit of about a hundred bytes.
#[derive(Clone)]
pub struct Slot(pub PathBuf);

impl Slot {
    pub fn get_worktree(&self) -> PathBuf {
        self.0.join("repo")
    }

    /// What is emptied for each job.
    pub fn get_scratch(&self) -> PathBuf {
        self.0.join("job")
    }

    pub(super) fn get_inventory(&self) -> PathBuf {
        self.0.join("inventory")
    }

    /// The git index that matches the inventory.
    pub(super) fn get_index(&self) -> PathBuf {
        self.0.join("index")
    }

    fn read_owner(&self) -> Option<JobId> {
        fs::read_to_string(self.0.join(OWNER)).ok().map(JobId)
    }
}

pub struct Pool {
    directory: PathBuf,
}

impl Pool {
    pub fn new(state_dir: &Path) -> Self {
        Self { directory: state_dir.join("work") }
    }

    fn list_slots(&self) -> impl Iterator<Item = Slot> {
        let is_slot = |path: &PathBuf| {
            let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix(SLOT_PREFIX));
            number.is_some_and(|number| number.parse::<u32>().is_ok())
        };
        files::inside(&self.directory).filter(is_slot).map(Slot)
    }

    fn acquire_lock(&self) -> io::Result<fs::File> {
        fs::create_dir_all(&self.directory)?;
        files::lock(&self.directory.with_extension("flock"))
    }

    /// The path at which isolated jobs see their slots, so that a build's absolute paths hold for the next job.
    pub fn get_shared_path(&self) -> Slot {
        Slot(self.directory.join("slot"))
    }

    /// The slot that `job` has claimed, or else a directory that no other job ever uses.
    pub fn find_slot(&self, job: &JobId) -> Slot {
        let claimed = self.list_slots().find(|slot| slot.read_owner().as_ref() == Some(job));
        claimed.unwrap_or_else(|| Slot(self.directory.join(&Digest::of(&job.0).0[..10])))
    }

    /// Gives `job` the first slot that has no owner, or whose owner `is_finished` says needs it no longer.
    pub fn claim_slot(&self, job: &JobId, is_finished: impl Fn(&JobId) -> bool) -> io::Result<Slot> {
        let _lock = self.acquire_lock()?;
        let claimed = self.find_slot(job);
        if claimed.read_owner().is_some() {
            return Ok(claimed);
        }
        let mut slots = (0_u32..).map(|number| Slot(self.directory.join(format!("{SLOT_PREFIX}{number}"))));
        let slot = slots.find(|slot| slot.read_owner().is_none_or(|owner| is_finished(&owner))).unwrap_or(claimed);
        fs::create_dir_all(&slot.0)?;
        files::replace(&slot.0.join(OWNER), &job.0)?;
        Ok(slot)
    }

    pub fn release_slot(&self, job: &JobId, trash: &Trash) -> io::Result<()> {
        let _lock = self.acquire_lock()?;
        let slot = self.find_slot(job);
        if slot.read_owner().is_none() {
            return trash.discard(&slot.0);
        }
        trash.discard(&slot.get_scratch())?;
        fs::remove_file(slot.0.join(OWNER))
    }

    /// Removes the slots that have no owner and that `is_expired` accepts.
    pub fn remove_idle_slots(&self, trash: &Trash, is_expired: impl Fn(&Path) -> bool) -> io::Result<()> {
        let _lock = self.acquire_lock()?;
        let is_idle = |slot: &Slot| slot.read_owner().is_none() && slot.get_worktree().is_dir() && is_expired(&slot.0);
        self.list_slots().filter(is_idle).try_for_each(|slot| trash.discard(&slot.0))
    }
}

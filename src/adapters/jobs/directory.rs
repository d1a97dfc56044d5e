//! A job's folder: the only place that its supervisor writes.

use crate::adapters::records::{self, Stored};
use crate::model::{ErrorContext, JobId, PortResult, Progress, readable_format};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Clone)]
pub struct JobDirectory(pub PathBuf);

impl JobDirectory {
    pub const SPEC: &str = "job.json";
    pub const PROGRESS: &str = "progress.json";
    pub const OUTCOME: &str = "outcome.json";
    /// Held by the supervisor for as long as it lives.
    pub const LOCK: &str = "lock";
    /// Created once, before the first process: the reason that a job never starts twice.
    pub const STARTED: &str = "started";
    /// Nothing will be collected from the worktree, so another job may have it once this one has ended.
    pub const DISPOSABLE: &str = "disposable";
    pub const CANCEL: &str = "cancel";
    /// aidlc's own index of the worktree.
    pub const INDEX: &str = "index";
    /// The worktree's tree just before the agent or `prepare` started.
    pub const BASELINE: &str = "baseline";
    /// The agent's output as it came.
    pub const LOG: &str = "log";
    /// The agent's output made readable.
    pub const TRANSCRIPT: &str = "transcript";

    pub fn of(state_dir: &Path, id: &JobId) -> Self {
        Self(state_dir.join(&id.0))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn is_running(&self) -> bool {
        crate::util::files::is_locked(&self.path(Self::LOCK))
    }

    pub fn progress(&self) -> Option<Progress> {
        self.read(Self::PROGRESS).ok()?
    }

    pub fn write(&self, name: &str, content: &impl Stored) -> PortResult<()> {
        let path = self.path(name);
        let what = format_args!("write {}", path.display());
        crate::util::files::replace(
            &path,
            serde_json::to_vec_pretty(&Versioned { format: FORMAT, content: content.to_record() }).context(what)?,
        )
        .context(what)
    }

    /// None if the file is missing, or was cut short by a power failure.
    pub fn read<T: Stored>(&self, name: &str) -> PortResult<Option<T>> {
        let path = self.path(name);
        let what = format_args!("read {}", path.display());
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.context(what)?,
        };
        let Ok(file) = serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes) else { return Ok(None) };
        readable_format(file.format, FORMAT).context(what)?;
        records::deserialize(file.content).map(Some).context(what)
    }
}

//! What a supervisor is told.

use crate::adapters::agent::Metering;
use crate::adapters::isolation::MountPlan;
use crate::adapters::workspace::CacheSettings;
use crate::model::Oid;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf, time::Duration};

/// In the environment of every process of a job, so that a sweep can prove whose it is.
pub const MARKER: &str = "AIDLC_JOB";

/// The name of the command that runs the agent.
pub const AGENT: &str = "agent";

/// The name of the command that runs `workspace.setup`.
pub const SETUP: &str = "setup";

/// Stored in the job's folder.
pub struct Spec {
    pub marker: String,
    pub worktree: PathBuf,
    pub commands: Vec<JobCommand>,
    pub deadline: Deadline,
    /// False for a publish, which neither STOP nor a signal may cut short.
    pub interruptible: bool,
    pub stop_files: Vec<PathBuf>,
}

pub struct Deadline {
    pub key: String,
    pub after: Duration,
}

pub struct JobCommand {
    pub name: String,
    pub argv: Vec<String>,
    pub log: String,
    /// Variables in the job's environment that this command must not get.
    pub withheld: Vec<String>,
    /// Variables that this command gets beside the job's environment.
    pub variables: Vec<(String, String)>,
    /// It is aidlc's own, and runs outside the job's namespaces.
    pub runs_on_host: bool,
    pub on_failure: OnFailure,
    pub agent: Option<AgentRun>,
}

impl JobCommand {
    pub fn new(name: &str, argv: Vec<String>) -> Self {
        let log = format!("{}.log", crate::model::ItemId::from_words(name));
        Self {
            name: name.into(),
            argv,
            log,
            withheld: Vec::new(),
            variables: Vec::new(),
            runs_on_host: false,
            on_failure: OnFailure::Fail,
            agent: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnFailure {
    Fail,
    /// Setup on a clean base: no item is to blame.
    BlameSetup,
    /// Setup on saved work: the agent may be there to mend it.
    GoOn,
}

pub struct AgentRun {
    pub prompt: PathBuf,
    pub metering: Metering,
    pub progress_deadline: Duration,
}

/// Sent on the supervisor's stdin, so that no secret is stored or shown in its environment.
#[derive(Serialize, Deserialize)]
pub struct Private {
    pub env: BTreeMap<String, String>,
    pub secrets: Vec<(String, String)>,
    /// The worktree's path as the job sees it, and what it sees elsewhere. None without isolation.
    pub isolation: Option<(PathBuf, MountPlan)>,
    pub cache: Option<JobCache>,
}

/// The job's part in the build cache.
#[derive(Serialize, Deserialize)]
pub struct JobCache {
    pub settings: CacheSettings,
    pub is_warm: bool,
    /// For a check job: the slot whose build is saved if it passes, and the tree under test.
    pub source: Option<(PathBuf, Oid)>,
}

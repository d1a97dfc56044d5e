//! What people can see of a job: its progress and its logs.

use super::Progress;
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobProgress {
    pub is_running: bool,
    pub progress: Progress,
    /// The time since a running job's last report.
    pub report_age: Option<Duration>,
}

/// The output of one command of a job, or of a job that it led to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobLog {
    /// Such as `agent` or `candidate-3/checks/test`.
    pub name: String,
    /// Where the runner keeps it. It is shown to people, and only the runner interprets it.
    pub location: String,
    /// How its command ended, once it has.
    pub result: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LogRange {
    FromOffset(u64),
    LastBytes(u64),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogChunk {
    pub text: String,
    /// The offset of the next unread byte.
    pub end_offset: u64,
}

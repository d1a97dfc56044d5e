//! An outside worker's claim. It lives in the ledger alone, so that it holds on every machine.

use super::{Changeset, Evidence, Oid, Packet, later};
use jiff::Timestamp;
use serde::Serialize;
use std::{fmt, str::FromStr, time::Duration};

/// A person's or a tool's name, without case or a leading `@`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkerName(String);

impl WorkerName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for WorkerName {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().trim_start_matches('@').to_ascii_lowercase();
        // ASCII alone, so that no name can pose as another.
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-+@[]".contains(c));
        if is_plain && name.len() <= 100 {
            Ok(Self(name))
        } else {
            Err(format!("`{text}` is not a name: use a login, in ASCII and without spaces"))
        }
    }
}

impl fmt::Display for WorkerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

as_text!(WorkerName);

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub owner: WorkerName,
    pub request: Option<String>,
    pub packet: Packet,
    /// The base at the claim.
    pub base: Oid,
    pub granted: Timestamp,
    pub limits: Deadlines<Duration>,
    pub last_heartbeat: Option<Timestamp>,
    pub last_progress: Timestamp,
    pub dropped: bool,
    pub submission: Option<Submission>,
    /// The forge account whose token made the submission.
    pub account: Option<WorkerName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Deadlines<T> {
    pub ack: T,
    pub liveness: T,
    pub progress: T,
    pub hard: T,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    pub work: Changeset,
    pub author: Author,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Author {
    pub name: String,
    pub email: String,
}

words! {
    LeaseState {
        Live = "live",
        Submitted = "submitted",
        Dropped = "dropped",
        MissedAck = "missed_ack",
        MissedLiveness = "missed_liveness",
        MissedProgress = "missed_progress",
        MissedHard = "missed_hard",
    }
}

impl Lease {
    /// Until the first heartbeat, liveness is counted from the last moment to acknowledge.
    pub fn deadlines(&self) -> Deadlines<Timestamp> {
        let ack = later(self.granted, self.limits.ack);
        Deadlines {
            ack,
            liveness: later(self.last_heartbeat.unwrap_or(ack), self.limits.liveness),
            progress: later(self.last_progress, self.limits.progress),
            hard: later(self.granted, self.limits.hard),
        }
    }

    /// Of several missed deadlines, the one that was missed first.
    pub fn state(&self, now: Timestamp) -> LeaseState {
        let due = self.deadlines();
        let ack = self.last_heartbeat.is_none().then_some((due.ack, LeaseState::MissedAck));
        let others = [
            (due.liveness, LeaseState::MissedLiveness),
            (due.progress, LeaseState::MissedProgress),
            (due.hard, LeaseState::MissedHard),
        ];
        match others.into_iter().chain(ack).min() {
            _ if self.submission.is_some() => LeaseState::Submitted,
            _ if self.dropped => LeaseState::Dropped,
            Some((at, missed)) if at <= now => missed,
            _ => LeaseState::Live,
        }
    }
}

impl LeaseState {
    /// Ownership has ended, but the slot stays taken until the worker is known to have stopped.
    pub fn has_lapsed(self) -> bool {
        !matches!(self, Self::Live | Self::Submitted)
    }

    pub fn explain(self) -> String {
        match self.as_str().strip_prefix("missed_") {
            Some(deadline) => format!("missed its {deadline} deadline"),
            None if self == Self::Live => "is live".into(),
            None => format!("was {self}"),
        }
    }
}

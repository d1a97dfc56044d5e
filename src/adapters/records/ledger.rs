//! The records of the ledger's entries.

use super::record;
use crate::model::{
    Author, Changeset, Claims, Deadlines, Digest, Entry, Evidence, Holder, ItemId, Lease, MachineId, MergeLock, Oid,
    Packet, ReasonCode, Slot, Submission, Version, WorkerName,
};
use jiff::Timestamp;
use std::collections::BTreeMap;
use std::time::Duration;

record!(enum Entry {
    "item" => Item(claims: Claims),
    "lane" => Lane {
        "machine" => machine: MachineId,
        #[serde(default)] "revision" => revision: u64,
        "lane" => lane: Box<MergeLock>,
    },
    "abandoned" => Abandoned(version: Version),
    "abandoned_tag" => AbandonedTag(tag: String),
    "schedule" => Schedule {
        "time" => time: Timestamp,
        "releaser" => releaser: Option<(MachineId, u64)>,
    },
    "reservation" => Reservation {
        "machine" => machine: MachineId,
        "duration" => duration: Duration,
    },
});

record!(struct Claims {
    "item" => item: ItemId,
    "slots" => slots: BTreeMap<u8, Slot>,
    "requests" => requests: Vec<Digest>,
});

record!(struct Slot {
    "epoch" => epoch: u64,
    "attempts" => attempts: u32,
    "holder" => holder: Holder,
});

record!(enum Holder {
    "free" => Free,
    "worker" => Worker(lease: Box<Lease>),
    "machine" => Machine {
        "machine" => machine: MachineId,
        #[serde(default)] "revision" => revision: u64,
        "held" => held: Option<ReasonCode>,
    },
});

record!(struct Lease {
    "owner" => owner: WorkerName,
    "request" => request: Option<String>,
    "packet" => packet: Packet,
    "base" => base: Oid,
    "granted" => granted: Timestamp,
    "limits" => limits: Deadlines<Duration>,
    "last_heartbeat" => last_heartbeat: Option<Timestamp>,
    "last_progress" => last_progress: Timestamp,
    "dropped" => dropped: bool,
    "submission" => submission: Option<Submission>,
    #[serde(default)] "account" => account: Option<WorkerName>,
});

record!(struct Deadlines<Duration> {
    "ack" => ack: Duration,
    "liveness" => liveness: Duration,
    "progress" => progress: Duration,
    "hard" => hard: Duration,
});

record!(struct Submission {
    "work" => work: Changeset,
    "author" => author: Author,
    "evidence" => evidence: Evidence,
});

//! The ledger: refs under `refs/aidlc/` that say who owns each item and the lane.

use super::{ItemId, MachineId, MergeLock, Oid, Version};
use std::collections::BTreeMap;

/// A ref's name below `refs/aidlc/`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LedgerKey(pub String);

impl LedgerKey {
    pub fn merge_lock() -> Self {
        Self("lane".into())
    }

    pub fn reservation() -> Self {
        Self("reservation".into())
    }

    pub fn release_schedule() -> Self {
        Self("schedule".into())
    }

    pub fn item(id: &ItemId) -> Self {
        let kind = if id.is_stamp() { "stamp" } else { "claims" };
        Self(format!("items/{}.{kind}", id.slug()))
    }

    pub fn abandoned(version: &Version) -> Self {
        Self(format!("abandoned/{version}"))
    }

    pub fn abandoned_tag(tag: &str) -> Self {
        Self(format!("abandoned-tags/{tag}"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LedgerRef {
    pub commit: Oid,
    pub entry: Entry,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Item(Claims),
    Lane {
        machine: MachineId,
        /// The revision of the machine's state when it wrote the entry.
        revision: u64,
        lane: Box<MergeLock>,
    },
    /// A version of the one package that `[release]` itself describes.
    Abandoned(Version),
    /// The tag of a version of one of `release.packages`.
    AbandonedTag(String),
    /// The last time of `release.schedule` that has been handled.
    Schedule {
        time: jiff::Timestamp,
        /// The machine that releases for it, with its state's revision. None for the time before the schedule's first.
        releaser: Option<(MachineId, u64)>,
    },
    /// Other machines merge nothing for `duration` after they first see it.
    Reservation {
        machine: MachineId,
        duration: std::time::Duration,
    },
}

/// All slots of one item share a ref, so that admission is one compare-and-swap.
#[derive(Clone, Debug, PartialEq)]
pub struct Claims {
    pub item: ItemId,
    pub slots: BTreeMap<u8, Slot>,
    /// The request ids that have been granted, each with its owner.
    pub requests: Vec<super::Digest>,
}

impl Claims {
    pub fn new(item: ItemId) -> Self {
        Self { item, slots: BTreeMap::new(), requests: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub epoch: u64,
    /// Made in this slot by people and agents alike, since the last `retry`.
    pub attempts: u32,
    pub holder: Holder,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Free,
    Worker(Box<super::Lease>),
    /// A loop, with the code of its hold if it has one.
    Machine {
        machine: MachineId,
        /// The revision of the machine's state when it wrote the slot.
        revision: u64,
        held: Option<super::ReasonCode>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct LedgerUpdate {
    pub key: LedgerKey,
    pub expect: Option<Oid>,
    /// None deletes the ref.
    pub to: Option<Entry>,
}

//! What the base's history says about merged items.

use super::{ItemId, Oid};
use std::collections::BTreeMap;

pub const ITEM_TRAILER: &str = "Aidlc-Item";
pub const ATTEMPT_TRAILER: &str = "Aidlc-Attempt";
pub const RELEASE_TRAILER: &str = "Aidlc-Release";
/// Holds the conventional-commit subject where `merge.subject` gives the commit another one.
pub const CHANGE_TRAILER: &str = "Aidlc-Change";

/// The value of the last `key: value` line of a commit message.
pub fn find_trailer<'a>(message: &'a str, key: &str) -> Option<&'a str> {
    list_trailers(message, key).next_back()
}

/// The value of each `key: value` line of a commit message.
pub fn list_trailers<'a>(message: &'a str, key: &str) -> impl DoubleEndedIterator<Item = &'a str> {
    message.lines().filter_map(move |line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}

/// How `git revert` and the forges' revert buttons name the commit.
pub const REVERT_PREFIX: &str = "This reverts commit ";

/// The object ids, possibly abbreviated, that `message` says it reverts.
pub fn list_revert_targets(message: &str) -> impl Iterator<Item = &str> {
    let targets = message.lines().filter_map(|line| line.trim_start().strip_prefix(REVERT_PREFIX));
    targets.filter_map(|rest| rest.split(|c: char| !c.is_ascii_hexdigit()).next()).filter(|id| id.len() >= 7)
}

/// The refs at the last scan for reverts, and the reverts found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HistoryScan {
    pub base: Option<Oid>,
    pub tag_count: usize,
    /// No item's commit is an ancestor of this one, so scans stop here.
    pub boundary: Option<Oid>,
    pub reverts: BTreeMap<ItemId, Revert>,
}

/// An item's commit that a person reverted or removed.
#[derive(Clone, Debug, PartialEq)]
pub struct Revert {
    pub commit: Oid,
    /// None if the commit was removed from the base.
    pub reverted_by: Option<Oid>,
    /// The revert left the item marked done.
    pub item_was_done: bool,
    /// The item has been held for this revert, which is not done twice.
    pub is_handled: bool,
}

/// The newest commit of each item that has one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ItemCommits {
    pub boundary: Option<Oid>,
    pub commits: BTreeMap<ItemId, (Oid, CommitStatus)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommitStatus {
    Present,
    /// The message of this commit says that it reverts the item's.
    RevertedBy(Oid),
    /// The previous base contained it, and the current one does not.
    Removed,
    /// Only a tag contains it.
    OnlyTagged,
}

impl HistoryScan {
    /// The item's revert, if the item has not been held for it yet.
    pub fn find_unhandled(&self, item: &ItemId) -> Option<&Revert> {
        self.reverts.get(item).filter(|revert| !revert.is_handled)
    }
}

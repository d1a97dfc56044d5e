//! Ledger entries as commits: an empty tree, with the entry as JSON in the message.

use super::Mirror;
use crate::adapters::records::{self, Stored};
use crate::model::{Entry, ErrorContext, Holder, Oid, PortResult, readable_format};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record<E> {
    format: u32,
    /// Pushing the commit that a ref already holds succeeds whatever the lease, so none may repeat.
    nonce: u64,
    entry: E,
}

impl Mirror {
    pub(super) fn ledger_entry(&self, name: &str, commit: Oid) -> PortResult<Entry> {
        if let Some(entry) = self.entries.lock().get(&commit) {
            return Ok(entry.clone());
        }
        let what = format_args!("read {name} on the remote");
        let object = self.read_whole(commit)?;
        let object = String::from_utf8_lossy(&object);
        let record: Record<serde_json::Value> =
            serde_json::from_str(object.lines().last().unwrap_or_default()).context(what)?;
        readable_format(record.format, FORMAT).context(what)?;
        let entry: Entry = records::deserialize(record.entry).context(what)?;
        let mut known = self.entries.lock();
        if known.len() > 1000 {
            known.clear();
        }
        known.insert(commit, entry.clone());
        Ok(entry)
    }

    /// The content of a new commit object for `entry`.
    pub(super) fn format_ledger_commit(&self, entry: &Entry) -> PortResult<String> {
        let mut entry = entry.clone();
        // The remote may be public, and a log is for the machine's owner.
        if let Entry::Lane { lane, .. } = &mut entry
            && let Some(halt) = lane.release.as_mut().and_then(|release| release.halt.as_mut())
        {
            halt.excerpt.clear();
        }
        // As parents, submitted commits travel with the entry.
        let slots = if let Entry::Item(claims) = &entry { Some(claims.slots.values()) } else { None };
        let submitted = slots
            .into_iter()
            .flatten()
            .filter_map(|slot| if let Holder::Worker(lease) = &slot.holder { lease.submission.as_ref() } else { None });
        let parents: String = submitted.map(|submission| format!("parent {}\n", submission.work.commit)).collect();
        let record =
            serde_json::to_string(&Record { format: FORMAT, nonce: fastrand::u64(..), entry: entry.to_record() })
                .context("write the ledger")?;
        let who = format!("aidlc <aidlc@localhost> {} +0000", jiff::Timestamp::now().as_second());
        let tree = self.get_object_format()?.get_empty_tree();
        Ok(format!("tree {tree}\n{parents}author {who}\ncommitter {who}\n\naidlc ledger\n\n{record}\n"))
    }
}

//! The stored listing of the remote's refs, which fetches and pushes both update.
//!
//! A fetch may read the remote before a push and finish after it. So each push is also appended to a journal, and a
//! fetch replays the entries that were added while it ran.

use super::Mirror;
use crate::model::{ErrorContext, MergeOrder, Oid, PortResult};
use crate::util::cancellation::run_uncancellable;
use crate::util::files;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;

/// The remote's refs as last seen, as lines of `OID NAME`. The mirror has all of their objects.
const LISTING: &str = "aidlc-listing";
/// The pushed updates that the mirror's own refs don't show yet, one JSON object on each line.
const JOURNAL: &str = "aidlc-push-journal";
/// Its modification time is that of the last successful fetch.
const FETCH_TIME: &str = "aidlc-fetch-time";
const LISTING_LOCK: &str = "aidlc-listing.flock";

/// A compare-and-swap on one of the remote's refs. None stands for no ref.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RefLease {
    pub name: String,
    pub expect: Option<Oid>,
    pub to: Option<Oid>,
    /// The commit, if `to` is an annotated tag.
    pub peeled: Option<Oid>,
}

/// The object id and the name of each ref in the output of `ls-remote` or `show-ref`.
pub(super) fn parse_refs(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    listing.lines().filter(|line| !line.starts_with("ref: ")).filter_map(|line| line.split_once([' ', '\t']))
}

/// Applies each of `leases` whose ref is at its `expect`. A ref that is elsewhere was read after that update.
fn apply_leases(listing: &str, leases: &[RefLease]) -> String {
    let mut refs: BTreeMap<_, _> = parse_refs(listing).map(|(oid, name)| (name.to_owned(), oid.to_owned())).collect();
    for lease in leases {
        if refs.get(&lease.name) != lease.expect.map(|oid| oid.to_string()).as_ref() {
            continue;
        }
        for (name, oid) in [(lease.name.clone(), lease.to), (format!("{}^{{}}", lease.name), lease.peeled)] {
            match oid {
                Some(oid) => refs.insert(name, oid.to_string()),
                None => refs.remove(&name),
            };
        }
    }
    refs.iter().flat_map(|(name, oid)| [oid, " ", name, "\n"]).collect()
}

impl Mirror {
    /// Whether the mirror has ever fetched.
    pub fn has_fetched(&self) -> bool {
        self.path.join(LISTING).exists()
    }

    pub fn get_fetch_time(&self) -> Option<jiff::Timestamp> {
        [FETCH_TIME, LISTING].iter().find_map(|name| files::get_modified_time(&self.path.join(name)))
    }

    pub(super) fn load_listing(&self) -> PortResult<String> {
        fs::read_to_string(self.path.join(LISTING)).context("read the last fetch")
    }

    /// The lines of the stored listing that name a tag's own object, as in `packed-refs`.
    pub(super) fn load_tag_refs(&self) -> String {
        let listing = self.load_listing().unwrap_or_default();
        listing.split_inclusive('\n').filter(|line| line.contains(" refs/tags/") && !line.contains('^')).collect()
    }

    pub(super) fn load_journal(&self) -> Vec<RefLease> {
        let journal = fs::read_to_string(self.path.join(JOURNAL)).unwrap_or_default();
        journal.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Stores what a fetch read, with the pushes after the journal's first `journal_length` entries, and returns it.
    pub(super) fn store_fetched_listing(&self, fetched: &str, journal_length: usize) -> PortResult<String> {
        let _lock = self.acquire_lock(LISTING_LOCK)?;
        let listing = apply_leases(fetched, self.load_journal().get(journal_length..).unwrap_or_default());
        if !self.load_listing().is_ok_and(|stored| stored == listing) {
            files::replace(&self.path.join(LISTING), &listing).context("store the remote's refs")?;
        }
        let _ = files::touch(&self.path.join(FETCH_TIME));
        Ok(listing)
    }

    /// Records updates that the remote has applied. A failure only leaves the listing old until the next fetch.
    pub(super) fn record_push(&self, leases: &[RefLease]) {
        let record = || {
            let _lock = self.acquire_lock(LISTING_LOCK)?;
            let context = "record the push";
            let lines: String = leases.iter().map(|lease| format!("{}\n", serde_json::json!(lease))).collect();
            let mut journal =
                fs::File::options().create(true).append(true).open(self.path.join(JOURNAL)).context(context)?;
            std::io::Write::write_all(&mut journal, lines.as_bytes()).context(context)?;
            files::replace(&self.path.join(LISTING), apply_leases(&self.load_listing()?, leases)).context(context)
        };
        if let Err(error) = run_uncancellable(record) {
            tracing::warn!("{error}");
        }
    }

    /// Records a fast-forward of the base that was not a push.
    pub(super) fn record_merge(&self, order: &MergeOrder) {
        let name = format!("refs/heads/{}", order.base);
        self.record_push(&[RefLease { name, expect: Some(order.parent), to: Some(order.commit), peeled: None }]);
    }

    /// Moves the journal into the mirror's refs, so that `git fetch` doesn't download the pushed objects. The caller
    /// holds the fetch lock.
    pub(super) fn flush_journal(&self) -> PortResult<()> {
        let lock = self.acquire_lock(LISTING_LOCK)?;
        let targets: BTreeMap<_, _> = self.load_journal().into_iter().map(|lease| (lease.name, lease.to)).collect();
        files::ignore_missing(fs::remove_file(self.path.join(JOURNAL))).context("clear the push journal")?;
        drop(lock);
        // `git fetch --prune` deletes the refs whose last update is a deletion.
        let commands: String =
            targets.iter().filter_map(|(name, to)| Some(format!("update {name} {}\n", to.as_ref()?))).collect();
        if !commands.is_empty()
            && let Err(error) = self.git().args(["update-ref", "--stdin"]).input(commands).run()
        {
            tracing::debug!("the next fetch may download pushed objects: {error}");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{RefLease, apply_leases};
    use crate::model::Oid;

    fn create_oid(number: u8) -> Option<Oid> {
        Oid::from_bytes(&[number; 20]).filter(|_| number > 0)
    }

    #[test]
    fn a_replayed_push_never_replaces_a_later_value() {
        let format_listing = |number| create_oid(number).map_or(String::new(), |oid| format!("{oid} refs/a\n"));
        // 0 stands for no ref.
        for (fetched, pushes, expected) in [
            (1, vec![(1, 2)], 2),
            (2, vec![(1, 2)], 2),
            (3, vec![(1, 2)], 3),
            (2, vec![(1, 2), (2, 3)], 3),
            (1, vec![(0, 1), (1, 0)], 0),
            (0, vec![(0, 1), (1, 0)], 0),
        ] {
            let create_lease = |&(expect, to)| RefLease {
                name: "refs/a".into(),
                expect: create_oid(expect),
                to: create_oid(to),
                peeled: None,
            };
            let leases: Vec<_> = pushes.iter().map(create_lease).collect();
            assert_eq!(apply_leases(&format_listing(fetched), &leases), format_listing(expected), "{pushes:?}");
        }
    }
}

//! Reads the ledger in the remote's refs, and builds updates to it.

use crate::model::{
    Claims, Entry, Holder, ItemId, Lease, LedgerKey, LedgerUpdate, MachineId, MergeLock, RemoteRefs, Slot,
};

pub fn find_claims<'a>(remote: &'a RemoteRefs, item: &ItemId) -> Option<&'a Claims> {
    match &remote.ledger.get(&LedgerKey::item(item))?.entry {
        Entry::Item(claims) => Some(claims),
        _ => None,
    }
}

pub fn copy_claims(remote: &RemoteRefs, item: &ItemId) -> Claims {
    find_claims(remote, item).cloned().unwrap_or_else(|| Claims::new(item.clone()))
}

pub fn list_slots<'a>(remote: &'a RemoteRefs, item: &ItemId) -> impl Iterator<Item = (&'a u8, &'a Slot)> + use<'a> {
    find_claims(remote, item).into_iter().flat_map(|claims| &claims.slots)
}

pub fn find_slot<'a>(remote: &'a RemoteRefs, item: &ItemId, number: u8) -> Option<&'a Slot> {
    find_claims(remote, item)?.slots.get(&number)
}

pub fn list_claims(remote: &RemoteRefs) -> impl Iterator<Item = &Claims> + Clone {
    remote.ledger.values().filter_map(|known| if let Entry::Item(claims) = &known.entry { Some(claims) } else { None })
}

/// The merge lock's holder, the revision of its state, and the lock.
pub fn find_merge_lock(remote: &RemoteRefs) -> Option<(&MachineId, u64, &MergeLock)> {
    match &remote.ledger.get(&LedgerKey::merge_lock())?.entry {
        Entry::Lane { machine, revision, lane } => Some((machine, *revision, lane)),
        _ => None,
    }
}

pub fn create_update(remote: &RemoteRefs, key: LedgerKey, to: Option<Entry>) -> LedgerUpdate {
    LedgerUpdate { expect: remote.ledger.get(&key).map(|known| known.commit), key, to }
}

/// An entry with no slots left is deleted.
pub fn create_claims_update(remote: &RemoteRefs, claims: Claims) -> LedgerUpdate {
    create_update(remote, LedgerKey::item(&claims.item), (!claims.slots.is_empty()).then_some(Entry::Item(claims)))
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub item: ItemId,
    pub slot: u8,
    pub epoch: u64,
    pub lease: Lease,
}

pub fn list_grants(remote: &RemoteRefs) -> impl Iterator<Item = Grant> {
    list_claims(remote).flat_map(|claims| {
        claims.slots.iter().filter_map(|(&slot, held)| match &held.holder {
            Holder::Worker(lease) => {
                Some(Grant { item: claims.item.clone(), slot, epoch: held.epoch, lease: (**lease).clone() })
            }
            _ => None,
        })
    })
}

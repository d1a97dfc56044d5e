//! Dependencies on items that were archived.

use crate::model::{Item, ItemId, Status};
use std::collections::BTreeSet;
use std::sync::Arc;

/// A dependency matches an item by its number, under any prefix.
fn get_lookup_key(id: &ItemId) -> ItemId {
    id.number().unwrap_or_else(|| id.clone())
}

/// Adds to `items` each archived item that is done and that an unfinished one depends on.
/// `read_archive` is called only if a dependency is not among `items`.
pub fn add_archived_dependencies<E>(
    items: &mut Vec<Arc<Item>>,
    read_archive: impl FnOnce() -> Result<Vec<Arc<Item>>, E>,
) -> Result<(), E> {
    let unfinished = items.iter().filter(|item| item.status != Status::Done);
    let mut unmet: BTreeSet<_> = unfinished.flat_map(|item| &item.dependencies).map(get_lookup_key).collect();
    for item in items.iter() {
        if unmet.is_empty() {
            break;
        }
        unmet.remove(&get_lookup_key(&item.id));
    }
    if !unmet.is_empty() {
        let is_needed = |item: &Arc<Item>| item.status == Status::Done && unmet.remove(&get_lookup_key(&item.id));
        items.extend(read_archive()?.into_iter().filter(is_needed));
    }
    Ok(())
}

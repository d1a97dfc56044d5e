//! Trees and small files by object id. Successive commits share most of them, so the manifests and changelogs of a
//! monorepo are read from git once, and not for every query.

use super::objects::TreeEntry;
use super::{Blob, Mirror};
use crate::model::{Oid, PortResult};
use std::collections::HashMap;
use std::sync::Arc;

const MAX_TOTAL_BYTES: usize = 4 << 20;
const MAX_OBJECT_BYTES: usize = MAX_TOTAL_BYTES / 16;
/// An estimate for an id, a name and their allocations.
const ENTRY_BYTES: usize = 100;

#[derive(Clone)]
enum Object {
    Tree(Arc<[TreeEntry]>),
    File(Arc<[u8]>),
}

#[derive(Default)]
pub(super) struct ObjectCache {
    objects: HashMap<Oid, Object>,
    byte_count: usize,
}

impl ObjectCache {
    /// A full cache starts again, empty.
    fn insert(&mut self, oid: Oid, object: Object, byte_count: usize) {
        if self.byte_count + byte_count > MAX_TOTAL_BYTES {
            *self = Self::default();
        }
        self.byte_count += byte_count + ENTRY_BYTES;
        self.objects.insert(oid, object);
    }
}

impl Mirror {
    pub(super) fn list_cached(&self, tree: Oid) -> PortResult<Arc<[TreeEntry]>> {
        if let Some(Object::Tree(entries)) = self.object_cache.lock().objects.get(&tree) {
            return Ok(entries.clone());
        }
        let entries: Arc<[_]> = self.list(tree)?.into();
        if entries.len() * ENTRY_BYTES <= MAX_OBJECT_BYTES {
            self.object_cache.lock().insert(tree, Object::Tree(entries.clone()), entries.len() * ENTRY_BYTES);
        }
        Ok(entries)
    }

    pub(super) fn read_cached(&self, file: Oid, limit: usize) -> PortResult<Blob> {
        if let Some(Object::File(bytes)) = self.object_cache.lock().objects.get(&file) {
            return Ok(if bytes.len() > limit { Blob::TooLarge } else { Blob::Bytes(bytes.to_vec()) });
        }
        let blob = self.read(file, limit)?;
        if let Blob::Bytes(bytes) = &blob
            && bytes.len() <= MAX_OBJECT_BYTES
        {
            self.object_cache.lock().insert(file, Object::File(bytes[..].into()), bytes.len());
        }
        Ok(blob)
    }
}

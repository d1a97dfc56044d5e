//! The stored builds of check jobs that passed.
//!
//! A snapshot lists the cached files of one job, whose contents are blobs that snapshots share. It is written last and
//! by a rename, so a crash leaves the earlier snapshots whole, and at most some blobs that the next save removes.

use super::Slot;
use super::inventory::{
    BlobId, Entries, Entry, FileStatus, FileTime, Inventory, get_parent, read_record, resolve_path, visit_entries,
    write_record,
};
use crate::model::globs::Globs;
use crate::model::{Digest, Oid};
use crate::util::files;
use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// It also shows that the directory is aidlc's.
const LOCK: &str = "aidlc.flock";

/// What a supervisor needs to save its job's build.
#[derive(Clone, Serialize, Deserialize)]
pub struct CacheSettings {
    pub directory: PathBuf,
    /// Identifies what a build depends on besides the tree: the cached paths, and the worktree's own path.
    pub key: Digest,
    pub patterns: Vec<String>,
    /// Identifies the setup command and `workspace.setup_inputs`. None if setup always runs.
    pub setup_digest: Option<Digest>,
    pub max_bytes: u64,
    pub min_free_bytes: u64,
    pub max_snapshots: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub created_at: FileTime,
    pub setup_digest: Option<Digest>,
    /// The modification time of each checked-out path that the job left unchanged.
    pub sources: BTreeMap<BString, FileTime>,
    pub artifacts: Entries,
}

pub struct BuildCache {
    directory: PathBuf,
}

impl BuildCache {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.into() }
    }

    pub fn locate(state_dir: &Path) -> PathBuf {
        state_dir.join("build-cache")
    }

    fn get_blob_path(&self, blob: BlobId) -> PathBuf {
        self.directory.join("blobs").join(blob.0.to_string())
    }

    fn get_snapshot_directory(&self) -> PathBuf {
        self.directory.join("snapshots")
    }

    /// Shared for reading blobs, and exclusive for changing them.
    pub fn open_lock(&self) -> io::Result<fs::File> {
        fs::create_dir_all(self.directory.join("blobs"))?;
        fs::create_dir_all(self.get_snapshot_directory())?;
        files::lock_file(&self.directory.join(LOCK))
    }

    /// The file of each snapshot with `key`, by the tree that it was built from.
    pub fn list_snapshots(&self, key: &Digest) -> HashMap<Oid, PathBuf> {
        let parse_name = |path: PathBuf| {
            let tree = path.file_name()?.to_str()?.strip_prefix(&key.0)?.strip_prefix('-')?.parse().ok()?;
            Some((tree, path))
        };
        files::inside(&self.get_snapshot_directory()).filter_map(parse_name).collect()
    }

    /// Makes the next jobs build from nothing.
    pub fn clear(&self) -> io::Result<()> {
        if !self.directory.join(LOCK).exists() {
            return Ok(());
        }
        let lock = self.open_lock()?;
        lock.lock()?;
        files::remove_tree(&self.get_snapshot_directory())?;
        files::remove_tree(&self.directory.join("blobs"))
    }

    /// Copies into `root` the `artifacts` that `entries` lacks, and adds them to it.
    pub fn restore_artifacts(&self, artifacts: &Entries, root: &Path, entries: &mut Entries) -> io::Result<()> {
        for (path, artifact) in artifacts {
            let parent = get_parent(path.as_bstr());
            let has_parent = parent.is_empty() || entries.get(parent).is_some_and(|entry| entry.status.is_directory());
            let Some(blob) = artifact.blob.filter(|_| has_parent && !entries.contains_key(path)) else { continue };
            let destination = resolve_path(root, path.as_bstr());
            if artifact.status.is_directory() {
                fs::create_dir(&destination)?;
                fs::set_permissions(&destination, fs::Permissions::from_mode(artifact.status.mode | 0o700))?;
            } else {
                let source = self.get_blob_path(blob);
                let stored = FileStatus::read(&source)?;
                if (stored.size, stored.modified_at) != (artifact.status.size, artifact.status.modified_at) {
                    return Err(io::Error::other(format!("the cached copy of {path} is damaged")));
                }
                copy_file(&source, &destination, &artifact.status)?;
            }
            entries.insert(path.clone(), Entry { status: FileStatus::read(&destination)?, blob: Some(blob) });
        }
        Ok(())
    }

    /// Stores the cached paths of `slot`, whose job has passed on `tree`. Only what the job changed is copied.
    pub fn save_snapshot(&self, slot: &Slot, tree: Oid, settings: &CacheSettings) -> io::Result<()> {
        let Some(before) = read_record::<Inventory>(&slot.get_inventory()) else { return Ok(()) };
        let root = slot.get_worktree();
        let (sources, mut artifacts) = classify_entries(&root, &before.entries, &settings.patterns)?;
        let total_bytes: u64 = artifacts.values().map(|entry| entry.status.size).sum();
        if total_bytes > settings.max_bytes {
            // Build directories only grow, so a cold build may well fit again.
            self.clear()?;
            return Err(io::Error::other(format!("its {} MB exceed `limits.cache_mb`", total_bytes >> 20)));
        }
        let lock = self.open_lock()?;
        lock.lock()?;
        let name = format!("{}-{tree}", settings.key.0);
        let mut stored = self.evict_snapshots(&artifacts, settings);
        let is_new = |entry: &&mut Entry| entry.blob.is_none_or(|blob| !stored.contains(&blob));
        let new_bytes: u64 = artifacts.values_mut().filter(is_new).map(|entry| entry.status.size).sum();
        if files::measure_free_bytes(&self.directory)? < settings.min_free_bytes.saturating_add(new_bytes) {
            return Err(io::Error::other("it would leave less free space than `limits.free_disk_mb`"));
        }
        for (path, entry) in &mut artifacts {
            if entry.blob.is_none_or(|blob| !stored.contains(&blob)) {
                let blob = *entry.blob.insert(BlobId(fastrand::u64(..)));
                if !entry.status.is_directory() {
                    copy_file(&resolve_path(&root, path.as_bstr()), &self.get_blob_path(blob), &entry.status)?;
                }
                stored.insert(blob);
            }
        }
        let times = sources.iter().map(|(path, entry)| (path.clone(), entry.status.modified_at)).collect();
        let setup_digest = settings.setup_digest.clone();
        let snapshot = Snapshot { created_at: FileTime::now(), setup_digest, sources: times, artifacts };
        write_record(&self.get_snapshot_directory().join(name), &snapshot)?;
        // The slot's next job then keeps these files, and copies none.
        let entries = sources.into_iter().chain(snapshot.artifacts).collect();
        Inventory { commit: before.commit, entries }.save(&slot.get_inventory())
    }

    /// Makes room for a snapshot of `artifacts`, least recently used first, and returns the blobs that remain.
    fn evict_snapshots(&self, artifacts: &Entries, settings: &CacheSettings) -> HashSet<BlobId> {
        let mut paths: Vec<_> = files::inside(&self.get_snapshot_directory()).collect();
        paths.sort_by_cached_key(|path| std::cmp::Reverse(files::get_modified_time(path)));
        let own: HashSet<_> = artifacts.values().filter_map(|entry| entry.blob).collect();
        let mut total_bytes: u64 = artifacts.values().map(|entry| entry.status.size).sum();
        let mut live = own.clone();
        for (index, path) in paths.iter().enumerate() {
            let snapshot = (index + 1 < settings.max_snapshots).then(|| read_record::<Snapshot>(path)).flatten();
            let list_added = || {
                let entries = snapshot.iter().flat_map(|snapshot| snapshot.artifacts.values());
                entries.filter_map(|entry| Some((entry.blob.filter(|blob| !live.contains(blob))?, entry.status.size)))
            };
            let added: Vec<_> = list_added().collect();
            total_bytes += added.iter().map(|(_, size)| size).sum::<u64>();
            if snapshot.is_some() && total_bytes <= settings.max_bytes {
                live.extend(added.into_iter().map(|(blob, _)| blob));
            } else {
                let _ = fs::remove_file(path);
            }
        }
        let mut stored = HashSet::new();
        for path in files::inside(&self.directory.join("blobs")) {
            let blob = path.file_name().and_then(|name| name.to_str()?.parse().ok()).map(BlobId);
            match blob.filter(|blob| live.contains(blob)) {
                Some(blob) => drop(stored.insert(blob)),
                None => drop(fs::remove_file(path)),
            }
        }
        stored
    }
}

/// The checked-out entries that are as `before` has them, and the cached ones, with their blobs if they are too.
fn classify_entries(root: &Path, before: &Entries, patterns: &[String]) -> io::Result<(Entries, Entries)> {
    let globs = Globs::new(patterns).map_err(io::Error::other)?;
    let (mut sources, mut artifacts, mut untracked) = (Vec::new(), Entries::new(), Entries::new());
    let mut cached_directories = HashSet::<BString>::new();
    visit_entries(root, |path, status| {
        let recorded = before.get(&path);
        let unchanged = recorded.filter(|entry| status.matches(&entry.status));
        let entry = Entry { status, blob: unchanged.and_then(|entry| entry.blob) };
        let is_inside = cached_directories.contains(get_parent(path.as_bstr()));
        if recorded.is_some_and(|entry| entry.blob.is_none()) {
            // A directory's time changes when a build adds to it, which is no change of the sources.
            sources.extend(unchanged.map(|entry| (path, *entry)));
        } else if is_inside || globs.matches(&path.to_str_lossy()) {
            if status.is_link() && !is_inside {
                return Err(io::Error::other(format!("{path} is a symbolic link: remove it from `workspace.cache`")));
            }
            cached_directories.extend(status.is_directory().then(|| path.clone()));
            artifacts.extend(status.can_be_copied().then_some((path, entry)));
        } else if status.is_directory() {
            untracked.insert(path, entry);
        }
        Ok(true)
    })?;
    // An untracked directory above a cached path is needed to restore that path.
    untracked.retain(|path, _| has_descendant(&artifacts, path.as_bstr()));
    artifacts.append(&mut untracked);
    Ok((sources.into_iter().collect(), artifacts))
}

fn has_descendant(entries: &Entries, directory: &BStr) -> bool {
    let prefix = BString::from([directory, b"/".as_bstr()].map(|part| part.as_bytes()).concat());
    entries.range(prefix.clone()..).next().is_some_and(|(path, _)| path.starts_with(&prefix))
}

/// Copies a file or a link with its modification time. `fs::copy` makes a reflink where the file system has them.
fn copy_file(source: &Path, destination: &Path, status: &FileStatus) -> io::Result<()> {
    if status.is_link() {
        std::os::unix::fs::symlink(fs::read_link(source)?, destination)?;
    } else {
        fs::copy(source, destination)?;
    }
    status.modified_at.apply_to(destination)
}

//! Brings a slot's worktree to a job's commit, with a private copy of the last green build of the base.

use super::build_cache::Snapshot;
use super::inventory::{
    Entries, FileStatus, FileTime, Inventory, get_parent, read_record, remove_changes, resolve_path, update_entries,
};
use super::staleness::remove_stale_artifacts;
use super::{BuildCache, CacheSettings, Slot, Trash};
use crate::adapters::git::{Mirror, PathChange};
use crate::model::globs::Globs;
use crate::model::{Changeset, ErrorContext, Oid, PortError, PortResult, WORK_DIRECTORY};
use crate::util::files;
use bstr::{BStr, BString, ByteSlice};
use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

/// What a job got from the build cache.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CacheUse {
    #[default]
    Cold,
    Warm,
    /// Also all that setup would make.
    WarmWithSetup,
}

/// A snapshot, and how the job's commit differs from the one that it was built from.
struct Seed {
    snapshot: Snapshot,
    changes: Vec<PathChange>,
    is_complete: bool,
}

pub struct Checkout<'a> {
    pub mirror: &'a Mirror,
    pub trash: &'a Trash,
    pub slot: &'a Slot,
    pub work: Changeset,
    /// Gets a copy of the git index.
    pub index: &'a Path,
}

/// Why `workspace.cache` can't be used with `commit`.
pub fn find_cache_problem(mirror: &Mirror, commit: Oid, patterns: &[String]) -> PortResult<Option<String>> {
    for pattern in patterns {
        if let Some(path) = mirror.find_tracked_match(commit, pattern)? {
            return Ok(Some(format!(
                "`workspace.cache` has {pattern:?}, but {path} is a tracked file, directory or link: list only paths \
                 that a build creates inside the worktree"
            )));
        }
    }
    Ok(None)
}

impl Checkout<'_> {
    /// With no `cache`, the job gets only the commit's files.
    pub fn prepare_worktree(&self, cache: Option<&CacheSettings>) -> PortResult<CacheUse> {
        let Some(settings) = cache else { return self.update_worktree(None).map(|()| CacheUse::Cold) };
        let store = BuildCache::new(&settings.directory);
        let lock =
            store.open_lock().and_then(|lock| lock.lock_shared().map(|()| lock)).context("lock the build cache")?;
        let Some(seed) = self.select_seed(&store, settings)? else { return self.prepare_worktree(None) };
        if let Err(error) = self.update_worktree(Some((&store, &seed))) {
            crate::util::cancellation::check_cancelled().context("prepare the worktree")?;
            tracing::warn!("the build cache is dropped: {error}");
            drop(lock);
            store.clear().context("drop the build cache")?;
            return self.prepare_worktree(None);
        }
        let has_setup =
            seed.is_complete && settings.setup_digest.is_some() && settings.setup_digest == seed.snapshot.setup_digest;
        Ok(if has_setup { CacheUse::WarmWithSetup } else { CacheUse::Warm })
    }

    /// The snapshot of the newest commit on the base that has one.
    fn select_seed(&self, store: &BuildCache, settings: &CacheSettings) -> PortResult<Option<Seed>> {
        let snapshots = store.list_snapshots(&settings.key);
        if snapshots.is_empty() {
            return Ok(None);
        }
        let Some((commit, path)) = self.mirror.search_base(|tree| snapshots.get(&tree))? else { return Ok(None) };
        let is_usable = |snapshot: &Snapshot| snapshot.created_at <= FileTime::now() && !snapshot.artifacts.is_empty();
        let Some(mut snapshot) = read_record(path).filter(is_usable) else { return Ok(None) };
        if !self.mirror.has_same_conversions(commit, self.work.commit)? {
            return Ok(None);
        }
        let _ = files::touch(path);
        let changes = self.mirror.list_changes(Changeset { base: commit, commit: self.work.commit })?;
        // No build reads the backlog or a changeset.
        let inert =
            Globs::new(&[self.mirror.config.backlog.dir.clone(), ".changeset".into()]).map_err(PortError::local)?;
        let relevant = changes.iter().filter(|change| !inert.matches(&change.path.to_str_lossy()));
        let is_complete = !remove_stale_artifacts(&mut snapshot.artifacts, relevant);
        Ok((!snapshot.artifacts.is_empty()).then_some(Seed { snapshot, changes, is_complete }))
    }

    fn update_worktree(&self, seed: Option<(&BuildCache, &Seed)>) -> PortResult<()> {
        let root = self.slot.get_worktree();
        let context = format_args!("prepare the worktree {}", root.display());
        let kept = self.keep_unchanged_files(seed.map(|(_, seed)| &seed.snapshot.artifacts))?;
        if kept.is_none() {
            self.trash.discard(&root).context(context)?;
        }
        let previous_index = kept.as_ref().map(|_| self.slot.get_index());
        self.mirror.check_out(&root, self.work, previous_index.as_deref())?;
        let mut entries = update_entries(&root, &kept.unwrap_or_default()).context(context)?;
        if let Some((store, seed)) = seed {
            store.restore_artifacts(&seed.snapshot.artifacts, &root, &mut entries).context(context)?;
            if set_modification_times(&root, seed, &mut entries).context(context)? {
                self.mirror.refresh_index(&root)?;
            }
        }
        self.mirror.copy_worktree_index(&root, &[self.index, &self.slot.get_index()])?;
        Inventory { commit: self.work.commit, entries }.save(&self.slot.get_inventory()).context(context)
    }

    /// Removes all that the last job changed or added, but for `artifacts`. None if the worktree can't be reused.
    fn keep_unchanged_files(&self, artifacts: Option<&Entries>) -> PortResult<Option<Entries>> {
        let (root, path) = (self.slot.get_worktree(), self.slot.get_inventory());
        let inventory: Option<Inventory> = read_record(&path);
        // After a crash from here on, the next job starts from nothing.
        files::ignore_missing(fs::remove_file(&path)).context("remove the worktree's inventory")?;
        let is_directory = root.symlink_metadata().is_ok_and(|found| found.is_dir());
        let Some(inventory) = inventory.filter(|_| is_directory && self.slot.get_index().is_file()) else {
            return Ok(None);
        };
        if !self.mirror.can_update_worktree(inventory.commit, self.work)? {
            return Ok(None);
        }
        let clean = || {
            for name in [".git", WORK_DIRECTORY] {
                self.trash.discard(&root.join(name))?;
            }
            remove_changes(&root, &inventory.entries, self.trash, |path, entry| {
                let artifact = artifacts.and_then(|artifacts| artifacts.get(path));
                entry.blob.is_none()
                    || artifact.is_some_and(|artifact| {
                        artifact.blob == entry.blob || artifact.status.is_directory() && entry.status.is_directory()
                    })
            })
        };
        Ok(clean().inspect_err(|error| tracing::debug!("{} is not reused: {error}", root.display())).ok())
    }
}

/// Gives what is unchanged since the seed the time that it had there, and makes the rest newer than the seed. Returns
/// whether that modified a file that git tracks.
fn set_modification_times(root: &Path, seed: &Seed, entries: &mut Entries) -> io::Result<bool> {
    let Snapshot { created_at, sources, artifacts, .. } = &seed.snapshot;
    let mut changed = HashSet::<&BStr>::new();
    for change in &seed.changes {
        changed.extend((!change.is_directory()).then_some(change.path.as_bstr()));
        changed
            .extend((change.old_oid.is_none() || change.new_oid.is_none()).then(|| get_parent(change.path.as_bstr())));
    }
    let submodules: Vec<_> =
        seed.changes.iter().filter(|change| change.is_submodule()).map(|change| &change.path).collect();
    let is_changed =
        |path: &BString| changed.contains(path.as_bstr()) || submodules.iter().any(|root| path.starts_with(root));
    let mut has_touched_source = false;
    let now = FileTime::now();
    for (path, entry) in entries {
        let recorded = match entry.blob {
            Some(_) => artifacts.get(path).map(|artifact| artifact.status.modified_at),
            None => sources.get(path).copied().filter(|_| !is_changed(path)),
        };
        let is_newer = entry.status.modified_at > *created_at;
        let time = recorded.unwrap_or(if is_newer { entry.status.modified_at } else { now });
        // Restoring a directory's content has changed its time since it was read.
        if time != entry.status.modified_at || entry.status.is_directory() {
            let full_path = resolve_path(root, path.as_bstr());
            entry.status = FileStatus::read(&full_path)?;
            if time != entry.status.modified_at {
                time.apply_to(&full_path)?;
                entry.status = FileStatus::read(&full_path)?;
                has_touched_source |= entry.blob.is_none() && !entry.status.is_directory();
            }
        }
    }
    Ok(has_touched_source)
}

//! Changes that exist only in the worker's index, which `git add --all` doesn't find in the worktree.

use super::output::format_stderr;
use super::staging::{
    EXECUTABLE_FILE, GITLINK, PathEntries, PathEntry, REGULAR_FILE, StagingArea, join_records, list_index,
};
use super::{Git, Mirror};
use crate::model::{Oid, PortResult, WORK_DIRECTORY};
use crate::util::text::format_list;
use bstr::{BStr, BString, ByteSlice};
use std::collections::BTreeSet;
use std::path::Path;

/// The worker's own index file, and the object directory that has its blobs. Both are only read.
pub(super) struct WorkerIndex<'a> {
    pub file: &'a Path,
    pub objects: &'a Path,
}

/// An argument of `StagingArea::set_entries`.
type EntryUpdate<'a> = (&'a BStr, u32, Oid);

impl Mirror {
    /// Applies to `staging` how `index` differs from `origin`, the commit that the worker's changes were made on, if
    /// known. `staging` must hold the worktree's files already. Returns a defect for each change that can't be applied.
    pub(super) fn apply_index_changes(
        &self,
        staging: &StagingArea,
        index: &WorkerIndex,
        origin: Option<Oid>,
    ) -> PortResult<Vec<String>> {
        let create_git = || staging.create_git().env("GIT_INDEX_FILE", index.file);
        let worker = match list_index(create_git()) {
            Ok(entries) => entries,
            Err(fault) => {
                return Ok(vec![format!("the index can't be read ({fault}): check that the work is complete")]);
            }
        };
        let original = origin.map(|origin| self.list_tree_entries(origin)).transpose()?.unwrap_or_default();
        let mut staged = staging.list_entries()?;
        let mut defects = Vec::new();
        let unread = find_unread_files(staging, &worker, &original, &staged);
        if !unread.is_empty() {
            defects.extend(read_files(staging, &unread)?);
            staged = staging.list_entries()?;
        }

        let mut updates = Vec::new();
        // Entries that the worker changed, while the worktree has the original file or none.
        let mut index_only = Vec::new();
        for (path, entry) in worker.iter().filter(|(path, _)| !is_internal(path)) {
            let (original_entry, staged_entry) = (original.get(path), staged.get(path));
            let original_oid = original_entry.map(|entry| entry.oid);
            let is_changed = original_oid != Some(entry.oid);
            let update = (path.as_bstr(), entry.mode, entry.oid);
            if entry.mode == GITLINK {
                if is_changed && original_entry.is_some_and(|original| original.mode == GITLINK) || entry.is_skipped {
                    updates.push(update);
                }
            } else if entry.is_skipped && staged_entry.is_none() {
                if is_changed { index_only.push(update) } else { updates.push(update) }
            } else if is_changed && staged_entry.map(|entry| entry.oid) == original_oid {
                index_only.push(update);
            } else if let Some(staged_entry) = staged_entry
                && has_mode_change(entry, original_entry, staged_entry)
            {
                updates.push((path.as_bstr(), entry.mode, staged_entry.oid));
            }
        }
        if !index_only.is_empty() {
            // An entry that was once read from the worktree was reverted there on purpose.
            let unstatted = list_unstatted_paths(create_git())?;
            index_only.retain(|(path, ..)| worker[*path].is_skipped || unstatted.contains(*path));
            let blobs: Vec<_> = index_only.iter().map(|(.., oid)| oid.to_string()).collect();
            match self.import_objects(&[index.objects], &blobs) {
                Ok(()) => updates.extend(index_only),
                Err(fault) => defects.push(format!("staged content can't be read ({fault}): write it to its files")),
            }
        }
        staging.set_entries(updates)?;
        defects.extend(remove_untracked_files(staging, &worker, &original, &staged)?);
        Ok(defects)
    }
}

fn is_internal(path: &[u8]) -> bool {
    path.split_str("/").next() == Some(WORK_DIRECTORY.as_bytes())
}

/// The paths whose entries have no file status, because they never came from the worktree (`git apply --cached`).
fn list_unstatted_paths(git: Git) -> PortResult<BTreeSet<BString>> {
    const STATUS_LINE_COUNT: usize = 5;
    let listing = git.args(["ls-files", "-z", "--debug"]).bytes()?;
    let mut paths = BTreeSet::new();
    let mut rest = &listing[..];
    while let Some((path, status)) = rest.split_once_str("\0") {
        if status.starts_with(b"  ctime: 0:0\n") {
            paths.insert(path.into());
        }
        rest = status.splitn_str(STATUS_LINE_COUNT + 1, "\n").last().unwrap_or_default();
    }
    Ok(paths)
}

/// Stages the worktree's files at the paths of `entries`, even if they are ignored. Returns the defect, if any.
fn read_files(staging: &StagingArea, entries: &[EntryUpdate]) -> PortResult<Option<String>> {
    staging.set_entries(entries.iter().copied())?;
    let paths = join_records(entries.iter().map(|(path, ..)| path));
    let output = staging.create_git().args(["update-index", "--add", "-z", "--stdin"]).input(paths).output()?;
    if output.status.success() {
        return Ok(None);
    }
    staging.set_entries(entries.iter().map(|&(path, _, oid)| (path, 0, oid)))?;
    Ok(Some(format!("files in the index can't be read ({}): fix or remove them", format_stderr(&output.stderr))))
}

/// Applies `git rm --cached`. For a file that is neither ignored nor edited the intent is unclear, which is a defect.
fn remove_untracked_files(
    staging: &StagingArea,
    worker: &PathEntries,
    original: &PathEntries,
    staged: &PathEntries,
) -> PortResult<Option<String>> {
    let untracked: Vec<_> =
        staged.iter().filter(|(path, _)| original.contains_key(*path) && !worker.contains_key(*path)).collect();
    if untracked.is_empty() {
        return Ok(None);
    }
    let ignored = BTreeSet::from_iter(staging.list_paths(&["--cached", "--ignored", "--exclude-standard"])?);
    let (removed, remaining): (Vec<_>, Vec<_>) = untracked.into_iter().partition(|(path, _)| ignored.contains(*path));
    staging.set_entries(removed.iter().map(|(path, entry)| (path.as_bstr(), 0, entry.oid)))?;
    let unedited = remaining.into_iter().filter(|&(path, entry)| original.get(path) == Some(entry));
    let paths: Vec<_> = unedited.map(|(path, _)| path.to_string()).collect();
    if paths.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "files were removed from the index, but still exist and are not ignored ({}): \
         delete them, ignore them, or leave them tracked",
        format_list(&paths)
    )))
}

/// Files that the worker staged and `git add --all` skipped: ignored ones (`git add --force`), and unmodified ones
/// that convert differently now (`git add --renormalize`).
fn find_unread_files<'a>(
    staging: &StagingArea,
    worker_index: &'a PathEntries,
    original: &PathEntries,
    staged: &PathEntries,
) -> Vec<EntryUpdate<'a>> {
    let mut unread = Vec::new();
    for (path, entry) in worker_index {
        let is_skipped_by_add = staged.get(path).is_none_or(|staged_entry| {
            staged_entry.oid != entry.oid && original.get(path).is_some_and(|original| original.oid == staged_entry.oid)
        });
        if is_skipped_by_add && !is_internal(path) && entry.mode != GITLINK && is_worktree_file(staging, path) {
            unread.push((path.as_bstr(), entry.mode, entry.oid));
        }
    }
    unread
}

/// Whether `path` is a file or a symlink that is reached through no symlink.
fn is_worktree_file(staging: &StagingArea, path: &[u8]) -> bool {
    let file = staging.resolve_path(path);
    let mut parents = file.ancestors().skip(1).take_while(|parent| *parent != staging.directory);
    file.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) && !parents.any(|parent| parent.is_symlink())
}

/// Whether the worker changed the executable bit in its index alone (`git update-index --chmod`).
fn has_mode_change(worker: &PathEntry, original: Option<&PathEntry>, staged: &PathEntry) -> bool {
    let is_file = |mode| mode == REGULAR_FILE || mode == EXECUTABLE_FILE;
    let original_mode = original.map_or(REGULAR_FILE, |entry| entry.mode);
    is_file(worker.mode) && is_file(staged.mode) && worker.mode != original_mode && worker.mode != staged.mode
}

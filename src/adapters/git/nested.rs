//! Repositories inside a job's worktree: submodules, and those that the worker created.
//!
//! `git add` runs `git status` inside each gitlink of its index, under the worker's settings. So no gitlink is ever
//! both in the index and in the pathspec.

use super::changeset::add_alternates;
use super::command::create_local_error;
use super::output::{format_stderr, has_skipped_directory, is_object_write_failure};
use super::staging::{GITLINK, PathEntries, REGULAR_FILE, StagingArea, join_records};
use super::worker_repository::read_regular_file;
use super::{Git, Mirror};
use crate::model::{ErrorContext, Oid, PortResult, WORK_DIRECTORY};
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Adds `git add --all` for everything but `submodules` and aidlc's own directory.
pub(super) fn build_add_command(git: Git, submodules: &PathEntries) -> Git {
    // With a literal first character, git would fail on naming an ignored path.
    let internal = format!(":(exclude,glob)[.]{}/**", WORK_DIRECTORY.trim_start_matches('.'));
    let excluded = submodules.keys().map(|path| OsString::from_vec([b":(exclude,literal)", &path[..]].concat()));
    git.settings(["core.safecrlf=false"]).args(["add", "--all", "--ignore-errors", "--", ".", &internal]).args(excluded)
}

/// Stages every file outside `submodules`, and returns the defects. The files of a nested repository are staged as
/// ordinary files, as are those under `nested`, to which its path is added.
/// `any_oid` only supplies the object format.
pub(super) fn stage_files(
    staging: &StagingArea,
    submodules: &PathEntries,
    nested: &mut BTreeSet<BString>,
    any_oid: Oid,
) -> PortResult<Vec<String>> {
    let mut defects = Vec::new();
    loop {
        // Git descends into any directory that has an index entry, and then removes the entry, whose file is missing.
        let placeholders: Vec<_> = nested.iter().map(|path| [&path[..], b"/.aidlc-placeholder"].concat()).collect();
        let removals = nested.iter().map(|path| (path.as_bstr(), 0, any_oid));
        staging.set_entries(removals.chain(placeholders.iter().map(|path| (path.as_bstr(), REGULAR_FILE, any_oid))))?;
        let output = build_add_command(staging.create_git(), submodules).output()?;
        // Status 1 means that some paths can't be added.
        if !matches!(output.status.code(), Some(0 | 1)) || is_object_write_failure(&output.stderr) {
            return Err(create_local_error("add", &output))
                .context(format_args!("save the work in {}", staging.directory.display()));
        }

        let known_count = nested.len();
        for path in staging.list_gitlinks()?.into_keys().filter(|path| !submodules.contains_key(path)) {
            defects.push(format!(
                "{path} is a nested repository, whose commits aidlc can't publish: its files were saved as ordinary \
                 files, so delete those that don't belong to the work, and leave no {path}/.git"
            ));
            nested.insert(path);
        }
        if !output.status.success() {
            let untracked = staging.list_paths(&["--others", "--exclude-standard"])?;
            nested.extend(untracked.iter().filter_map(|path| path.strip_suffix(b"/")).map(BString::from));
        }
        if nested.len() == known_count {
            if !output.status.success() || has_skipped_directory(&output.stderr) {
                defects
                    .push(format!("git can't add some paths ({}): fix or delete them", format_stderr(&output.stderr)));
            }
            return Ok(defects);
        }
    }
}

/// Unstages the files that predate `started` in each of `nested` that does too. Setup created them, and the baseline
/// lacks them, because `git add` skips a repository without commits.
pub(super) fn unstage_setup_repositories(
    staging: &StagingArea,
    nested: &BTreeSet<BString>,
    started: SystemTime,
) -> PortResult<()> {
    let is_older = |path: &[u8]| !has_changed_since(&staging.resolve_path(path), started);
    for repository in nested.iter().filter(|path| is_older(&[&path[..], b"/.git/HEAD"].concat())) {
        let prefix = [&repository[..], b"/"].concat();
        let entries = staging.list_entries()?;
        let from_setup = entries.iter().filter(|(path, _)| path.starts_with(&prefix) && is_older(path));
        staging.set_entries(from_setup.map(|(path, entry)| (path.as_bstr(), 0, entry.oid)))?;
    }
    Ok(())
}

impl Mirror {
    /// Stages the HEAD of each of `submodules`. If files inside them were edited after `started`, keeps those files on
    /// `ref_name`, in a commit on `base`, and returns the defects.
    pub(super) fn capture_submodules(
        &self,
        staging: &StagingArea,
        submodules: &PathEntries,
        started: SystemTime,
        base: Oid,
        ref_name: &str,
    ) -> PortResult<Vec<String>> {
        if submodules.is_empty() {
            return Ok(Vec::new());
        }
        let update = staging.create_git().args(["update-index", "--remove", "--replace", "-z", "--stdin"]);
        let output = update.input(join_records(submodules.keys())).output()?;
        let mut defects = Vec::new();
        if !output.status.success() {
            defects.push(format!("a submodule can't be read ({}): restore it", format_stderr(&output.stderr)));
        }
        let mut edited = BTreeSet::new();
        let mut unedited = PathEntries::new();
        for (path, entry) in submodules {
            if self.has_submodule_edits(&staging.resolve_path(path), entry.oid, started)? {
                defects.push(format!(
                    "{path} is a submodule, and aidlc can't publish changes inside it (they are kept on {ref_name}): \
                     leave it unmodified, or report `blocked`"
                ));
                edited.insert(path.clone());
            } else {
                unedited.insert(path.clone(), *entry);
            }
        }
        if !edited.is_empty() {
            let flattened = staging.duplicate()?;
            stage_files(&flattened, &unedited, &mut edited, base)?;
            let tree = flattened.create_git().args(["write-tree"]).oid()?;
            self.keep(ref_name, self.private_commit(tree, base, "Work in progress, with the files of submodules")?)?;
        }
        Ok(defects)
    }

    /// Whether a file in `directory` that changed after `started` differs from `commit`.
    fn has_submodule_edits(&self, directory: &Path, commit: Oid, started: SystemTime) -> PortResult<bool> {
        let is_directory = directory.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        let mut entries = walkdir::WalkDir::new(directory).into_iter().flatten();
        if !is_directory || !entries.any(|entry| has_changed_since(entry.path(), started)) {
            return Ok(false);
        }
        let gitfile = read_regular_file(&directory.join(".git"));
        let git_directory = gitfile.trim_ascii().strip_prefix(b"gitdir: ").unwrap_or(b".git");
        let objects = directory.join(OsStr::from_bytes(git_directory)).join("objects");
        let create_git = || add_alternates(self.create_worktree_git(directory, &[]), &[&objects]);
        let staging = StagingArea::new(directory, None, &create_git)?;
        if !staging.create_git().args(["read-tree", &commit.to_string()]).output()?.status.success() {
            return Ok(crate::util::files::inside(directory).next().is_some());
        }
        let differing = staging.list_paths(&["--modified", "--others", "--exclude-standard"])?;
        if differing.iter().any(|path| has_changed_since(&staging.resolve_path(path), started)) {
            return Ok(true);
        }
        for (path, entry) in staging.list_entries()?.iter().filter(|(_, entry)| entry.mode == GITLINK) {
            if self.has_submodule_edits(&staging.resolve_path(path), entry.oid, started)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Compares the inode change time of `path` or, if it was deleted, of its nearest existing parent.
fn has_changed_since(path: &Path, started: SystemTime) -> bool {
    let Some(metadata) = path.ancestors().find_map(|path| path.symlink_metadata().ok()) else { return true };
    let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec().try_into().unwrap_or(0));
    started.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|started| changed >= started)
}

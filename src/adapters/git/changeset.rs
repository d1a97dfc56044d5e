//! The commit that holds a work capture, and the objects that it needs from the worker's repository.

use super::staging::{GITLINK, PathEntries, parse_entries, split_records};
use super::{Git, Mirror};
use crate::model::{Changeset, ErrorContext, Oid, PortResult};
use bstr::{BString, ByteSlice};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// Starts the message of a commit whose capture has defects. Each following line is one defect.
const DEFECTS_HEADER: &str = "Work in progress, with capture defects\n\n";
const TREE: u32 = 0o40000;

/// One record of `git diff-tree --raw`.
#[derive(Debug, PartialEq)]
pub struct PathChange {
    pub path: BString,
    /// The new mode, or the old one for a deletion.
    pub mode: u32,
    pub old_oid: Option<Oid>,
    pub new_oid: Option<Oid>,
}

impl PathChange {
    pub fn is_directory(&self) -> bool {
        self.mode == TREE
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == GITLINK
    }
}

impl Mirror {
    /// Commits `tree` onto `base`. The message records `defects`, so the gate finds them whenever it inspects the commit.
    pub(super) fn commit_capture(&self, tree: Oid, base: Oid, defects: &[String]) -> PortResult<Oid> {
        if defects.is_empty() {
            return self.private_commit(tree, base, "Work in progress");
        }
        const MAX_DEFECTS: usize = 20;
        let format_defect = |defect: &String| {
            crate::util::text::truncate(&crate::util::text::one_line(&self.env.redactor().redact(defect)), 1000)
        };
        let lines: Vec<_> = defects.iter().take(MAX_DEFECTS).map(format_defect).collect();
        self.private_commit(tree, base, &format!("{DEFECTS_HEADER}{}", lines.join("\n")))
    }

    /// The defects that `commit_capture` recorded in `commit`.
    pub(super) fn read_capture_defects(&self, commit: Oid) -> PortResult<Vec<String>> {
        let object = self.read_whole(commit)?;
        let defects = object.split_once_str("\n\n").and_then(|(_, body)| body.strip_prefix(DEFECTS_HEADER.as_bytes()));
        Ok(defects.unwrap_or_default().lines().map(|line| line.to_str_lossy().into_owned()).collect())
    }

    pub(super) fn list_tree_entries(&self, commit: Oid) -> PortResult<PathEntries> {
        Ok(parse_entries(&self.git().args(["ls-tree", "-r", "-z", &commit.to_string()]).bytes()?))
    }

    /// The files and directories that differ between `work.base` and `work.commit`.
    pub fn list_changes(&self, work: Changeset) -> PortResult<Vec<PathChange>> {
        let options = ["diff-tree", "-r", "-t", "-z", "--raw", "--no-renames", "--no-abbrev"];
        let listing = self.git().args(options).args([work.base.to_string(), work.commit.to_string()]).bytes()?;
        parse_changes(&listing).ok_or("unexpected output from git diff-tree").context("read a diff")
    }

    /// Copies the objects of `revisions` from `object_directories`, and reads no setting of their repository.
    pub(super) fn import_objects(&self, object_directories: &[&Path], revisions: &[String]) -> PortResult<()> {
        if revisions.is_empty() {
            return Ok(());
        }
        let pack = add_alternates(self.git(), object_directories)
            .args(["pack-objects", "--quiet", "--revs", "--stdout", "--window=0"])
            .input(revisions.join("\n") + "\n")
            .bytes()?;
        self.git().args(["unpack-objects", "-q", "--strict"]).input(pack).run()
    }
}

/// Lets `git` read the objects in `object_directories`. Each path is quoted, since it may contain the separator.
pub(super) fn add_alternates(git: Git, object_directories: &[&Path]) -> Git {
    let quote_path = |path: &&Path| {
        let escaped = path.as_os_str().as_bytes().replace("\\", "\\\\").replace("\"", "\\\"");
        [b"\"", &escaped[..], b"\""].concat()
    };
    let alternates = bstr::join(":", object_directories.iter().map(quote_path));
    git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", OsString::from_vec(alternates))
}

fn parse_changes(listing: &[u8]) -> Option<Vec<PathChange>> {
    let records: Vec<_> = split_records(listing).collect();
    let parse_change = |&[header, path]: &[&[u8]; 2]| {
        let fields: Vec<_> = header.to_str().ok()?.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_oid, new_oid, status] = fields[..] else { return None };
        Some(PathChange {
            path: path.into(),
            mode: u32::from_str_radix(if status == "D" { old_mode } else { new_mode }, 8).ok()?,
            old_oid: if status == "A" { None } else { Some(old_oid.parse().ok()?) },
            new_oid: if status == "D" { None } else { Some(new_oid.parse().ok()?) },
        })
    };
    records.as_chunks().0.iter().map(parse_change).collect()
}

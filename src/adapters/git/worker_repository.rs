//! Reads a job's throwaway repository as plain files. Git never runs in it, so none of its settings apply.

use super::worktree::{INITIAL_INDEX, WORK_BRANCH};
use crate::model::Oid;
use bstr::{BString, ByteSlice};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 256 << 20;

pub(super) struct WorkerRepository {
    pub git_directory: PathBuf,
    /// None if HEAD is missing or unborn.
    pub head: Option<Oid>,
    /// The tip of the branch that was checked out for the job.
    pub work_branch: Option<Oid>,
    /// Every branch, every detached HEAD that the worker left, and the HEAD of each linked worktree.
    pub tips: BTreeSet<Oid>,
    /// Newest first.
    pub stashes: Vec<Oid>,
    /// HEAD has moved only by commits and amendments, which leave the worktree's files as they are.
    pub has_only_committed: bool,
}

#[derive(Debug, PartialEq)]
struct ReflogEntry {
    old: Oid,
    new: Oid,
    message: BString,
}

impl WorkerRepository {
    pub fn read(worktree: &Path) -> Self {
        let git_directory = worktree.join(".git");
        let refs = read_refs(&git_directory);
        let resolve_head = |directory: &Path| {
            let content = read_regular_file(&directory.join("HEAD"));
            match content.trim_ascii().strip_prefix(b"ref: ") {
                Some(name) => refs.get(name.as_bstr()).copied(),
                None => parse_oid(&content),
            }
        };
        let reflog = parse_reflog(&read_regular_file(&git_directory.join("logs/HEAD")));
        let moves: Vec<_> = reflog.iter().filter(|entry| entry.old != entry.new).collect();
        let mut tips: BTreeSet<_> = moves.iter().filter_map(|entry| entry.get_detached_source()).collect();
        tips.extend(refs.iter().filter(|(name, _)| name.starts_with(b"refs/heads/")).map(|(_, oid)| oid));
        tips.extend(
            crate::util::files::inside(&git_directory.join("worktrees")).filter_map(|linked| resolve_head(&linked)),
        );
        let mut stashes: Vec<_> = refs.get(b"refs/stash".as_bstr()).copied().into_iter().collect();
        let stash_log = parse_reflog(&read_regular_file(&git_directory.join("logs/refs/stash")));
        stashes.extend(stash_log.iter().rev().map(|entry| entry.new));
        stashes.dedup();
        let head = resolve_head(&git_directory);
        Self {
            head,
            work_branch: refs.get(WORK_BRANCH.as_bytes().as_bstr()).copied(),
            tips,
            stashes,
            has_only_committed: moves.last().is_some_and(|entry| Some(entry.new) == head)
                && moves.iter().all(|entry| entry.message.starts_with(b"commit")),
            git_directory,
        }
    }

    /// For a repository whose objects can't be read.
    pub fn forget_commits(&mut self) {
        (self.head, self.work_branch) = (None, None);
        self.tips.clear();
        self.stashes.clear();
    }

    /// The worker's index, if it differs from that of the checkout.
    pub fn find_modified_index(&self) -> Option<PathBuf> {
        let index = self.git_directory.join("index");
        let content = read_regular_file(&index);
        if content.is_empty() || content == read_regular_file(&self.git_directory.join(INITIAL_INDEX)) {
            return None;
        }
        Some(index)
    }
}

impl ReflogEntry {
    /// The commit that this checkout left, if HEAD was detached there.
    fn get_detached_source(&self) -> Option<Oid> {
        let source = self.message.strip_prefix(b"checkout: moving from ")?.split_str(" ").next()?;
        parse_oid(source)
    }
}

/// Empty unless `path` is a regular file: a symlink could point anywhere, and a FIFO would block.
pub(super) fn read_regular_file(path: &Path) -> Vec<u8> {
    let mut content = Vec::new();
    if path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        let _ = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut content));
    }
    content
}

fn read_refs(git_directory: &Path) -> BTreeMap<BString, Oid> {
    let packed_refs = read_regular_file(&git_directory.join("packed-refs"));
    let parse_packed_ref = |line: &[u8]| {
        let (oid, name) = line.split_once_str(" ")?;
        Some((name.into(), parse_oid(oid)?))
    };
    let mut refs: BTreeMap<BString, Oid> = packed_refs.lines().filter_map(parse_packed_ref).collect();
    for entry in walkdir::WalkDir::new(git_directory.join("refs")).into_iter().flatten() {
        if let Ok(name) = entry.path().strip_prefix(git_directory)
            && let Some(oid) = parse_oid(&read_regular_file(entry.path()))
        {
            refs.insert(name.as_os_str().as_bytes().into(), oid);
        }
    }
    refs
}

fn parse_oid(text: &[u8]) -> Option<Oid> {
    text.to_str().ok()?.parse().ok()
}

fn parse_reflog(content: &[u8]) -> Vec<ReflogEntry> {
    let parse_entry = |line: &[u8]| {
        let (header, message) = line.split_once_str("\t").unwrap_or((line, b""));
        let mut oids = header.split_str(" ").map(parse_oid);
        Some(ReflogEntry { old: oids.next()??, new: oids.next()??, message: message.into() })
    };
    content.lines().filter_map(parse_entry).collect()
}

#[cfg(test)]
mod tests {
    use super::parse_reflog;

    #[test]
    fn only_a_checkout_from_a_detached_head_has_a_detached_source() {
        let (old, new) = ("1".repeat(64), "2".repeat(64));
        let messages = ["checkout: moving from work to x".into(), format!("checkout: moving from {old} to work")];
        let reflog = messages.map(|message| format!("{old} {new} A <a@b> 1 +0000\t{message}\ndamaged\n")).concat();
        let sources: Vec<_> = parse_reflog(reflog.as_bytes()).iter().map(|entry| entry.get_detached_source()).collect();
        assert_eq!(sources, [None, old.parse().ok()]);
    }
}

//! A temporary index of a worktree, in which a work capture is assembled.

use super::Git;
use crate::model::{ErrorContext, Oid, PortResult};
use bstr::{BStr, BString, ByteSlice};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) const REGULAR_FILE: u32 = 0o100644;
pub(super) const EXECUTABLE_FILE: u32 = 0o100755;
pub(super) const SYMLINK: u32 = 0o120000;
pub(super) const GITLINK: u32 = 0o160000;

/// An entry of an index or of a recursive tree listing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PathEntry {
    pub mode: u32,
    pub oid: Oid,
    /// The skip-worktree bit, which a sparse checkout sets.
    pub is_skipped: bool,
}

pub(super) type PathEntries = BTreeMap<BString, PathEntry>;

pub(super) struct StagingArea<'a> {
    pub directory: &'a Path,
    index: PathBuf,
    create_git: &'a dyn Fn() -> Git,
    _temporary_directory: tempfile::TempDir,
}

impl<'a> StagingArea<'a> {
    /// Starts as a copy of `source_index`, which is never modified, or empty without one.
    pub fn new(directory: &'a Path, source_index: Option<&Path>, create_git: &'a dyn Fn() -> Git) -> PortResult<Self> {
        let temporary_directory = crate::adapters::scratch::create_directory("index")?;
        let index = std::path::absolute(temporary_directory.path().join("index")).context("locate the index")?;
        if let Some(source) = source_index {
            copy_index(source, &index).context(format_args!("copy the index {}", source.display()))?;
        }
        Ok(Self { directory, index, create_git, _temporary_directory: temporary_directory })
    }

    /// Starts as a copy of this staging area.
    pub fn duplicate(&self) -> PortResult<Self> {
        Self::new(self.directory, Some(&self.index), self.create_git)
    }

    pub fn create_git(&self) -> Git {
        (self.create_git)().env("GIT_INDEX_FILE", &self.index)
    }

    pub fn resolve_path(&self, path: &[u8]) -> PathBuf {
        self.directory.join(OsStr::from_bytes(path))
    }

    pub fn list_entries(&self) -> PortResult<PathEntries> {
        list_index(self.create_git())
    }

    pub fn list_gitlinks(&self) -> PortResult<PathEntries> {
        list_gitlinks(&self.index, self.create_git())
    }

    /// Runs `git ls-files` with `options`.
    pub fn list_paths(&self, options: &[&str]) -> PortResult<Vec<BString>> {
        let listing = self.create_git().args(["ls-files", "-z"]).args(options).bytes()?;
        Ok(split_records(&listing).map(BString::from).collect())
    }

    /// Writes `entries` with no cached file status, so that the next `git add` reads those files. Mode 0 removes a path.
    pub fn set_entries<'p>(&self, entries: impl IntoIterator<Item = (&'p BStr, u32, Oid)>) -> PortResult<()> {
        let mut input = Vec::new();
        for (path, mode, oid) in entries {
            input.extend([format!("{mode:o} {oid}\t").as_bytes(), path, b"\0"].concat());
        }
        if input.is_empty() {
            return Ok(());
        }
        self.create_git().args(["update-index", "-z", "--index-info"]).input(input).run()
    }

    /// Gives each of `paths` the state that it has in `commit`.
    pub fn reset_paths(&self, commit: Oid, paths: &[&[u8]]) -> PortResult<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.create_git()
            .env("GIT_LITERAL_PATHSPECS", "1")
            .args(["reset", "--quiet", "--no-refresh", "--pathspec-from-file=-", "--pathspec-file-nul"])
            .args([commit.to_string()])
            .input(join_records(paths))
            .run()
    }
}

/// Preserves the modification time, because git distrusts cached entries that are as new as the index itself.
pub(super) fn copy_index(source: &Path, destination: &Path) -> io::Result<()> {
    let modified = fs::metadata(source)?.modified()?;
    fs::copy(source, destination)?;
    fs::File::options().write(true).open(destination)?.set_modified(modified)
}

pub(super) fn list_index(git: Git) -> PortResult<PathEntries> {
    Ok(parse_entries(&git.args(["ls-files", "-z", "--stage", "-t"]).bytes()?))
}

/// The gitlinks of `index`, which `git` must be set to read. It starts no process if the file lacks their mode's bytes.
pub(super) fn list_gitlinks(index: &Path, git: Git) -> PortResult<PathEntries> {
    let content = fs::read(index).context(format_args!("read the index {}", index.display()))?;
    if !content.contains_str(GITLINK.to_be_bytes()) {
        return Ok(PathEntries::new());
    }
    Ok(list_index(git)?.into_iter().filter(|(_, entry)| entry.mode == GITLINK).collect())
}

/// Parses `TAG MODE OID STAGE\tPATH` from `ls-files`, and `MODE TYPE OID\tPATH` from `ls-tree`.
pub(super) fn parse_entries(listing: &[u8]) -> PathEntries {
    let parse_record = |record: &[u8]| {
        let (header, path) = record.split_once_str("\t")?;
        let fields: Vec<_> = header.to_str().ok()?.split(' ').collect();
        let (mode, oid, is_skipped) = match fields[..] {
            [tag, mode, oid, _] => (mode, oid, tag == "S"),
            [mode, _, oid] => (mode, oid, false),
            _ => return None,
        };
        Some((path.into(), PathEntry { mode: u32::from_str_radix(mode, 8).ok()?, oid: oid.parse().ok()?, is_skipped }))
    };
    split_records(listing).filter_map(parse_record).collect()
}

pub(super) fn split_records(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split_str("\0").filter(|record| !record.is_empty())
}

pub(super) fn join_records(records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    records.into_iter().flat_map(|record| [record.as_ref(), b"\0"].concat()).collect()
}

#[cfg(test)]
mod tests {
    use super::{EXECUTABLE_FILE, GITLINK, parse_entries};

    #[test]
    fn parses_index_and_tree_records_with_arbitrary_path_bytes() {
        let (sha1, sha256) = ("a".repeat(40), "b".repeat(64));
        let mut listing = format!("160000 commit {sha256}\tlib\0S 100755 {sha1} 0\ta\tb\n").into_bytes();
        listing.extend(b"\xff\0");
        let entries: Vec<_> =
            parse_entries(&listing).into_iter().map(|(path, entry)| (path, entry.mode, entry.is_skipped)).collect();
        assert_eq!(entries, [(b"a\tb\n\xff".into(), EXECUTABLE_FILE, true), ("lib".into(), GITLINK, false)]);
    }
}

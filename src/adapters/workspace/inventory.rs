//! The record of every file in a worktree, by which a later job tells what the last one changed.
//!
//! No process can set a file's change time, so a file with the recorded inode and change time has the recorded content.

use super::Trash;
use crate::model::{Oid, WORK_DIRECTORY};
use crate::util::files;
use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const TYPE_BITS: u32 = 0o170_000;
const DIRECTORY: u32 = 0o040_000;
const SYMBOLIC_LINK: u32 = 0o120_000;
const REGULAR_FILE: u32 = 0o100_000;
/// The coarsest timestamps of a usual file system.
const MAX_CLOCK_TICK: Duration = Duration::from_secs(2);

/// Nanoseconds since the epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
pub struct FileTime(i64);

/// Names one content of a cached file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlobId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStatus {
    inode: u64,
    changed_at: FileTime,
    pub modified_at: FileTime,
    pub mode: u32,
    pub size: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub status: FileStatus,
    /// Set for what came from the build cache, and None for what git checked out.
    pub blob: Option<BlobId>,
}

/// By path from the worktree's root. A directory precedes its content.
pub type Entries = BTreeMap<BString, Entry>;

#[derive(Serialize, Deserialize)]
pub struct Inventory {
    pub commit: Oid,
    pub entries: Entries,
}

impl FileTime {
    fn new(seconds: i64, nanoseconds: i64) -> Self {
        Self(seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds))
    }

    pub fn now() -> Self {
        Self(i64::try_from(jiff::Timestamp::now().as_nanosecond()).unwrap_or(i64::MAX))
    }

    /// Sets the modification time of `path`, without following a link.
    pub fn apply_to(self, path: &Path) -> io::Result<()> {
        let time = rustix::fs::Timespec {
            tv_sec: self.0.div_euclid(1_000_000_000),
            tv_nsec: self.0.rem_euclid(1_000_000_000),
        };
        let times = rustix::fs::Timestamps { last_access: time, last_modification: time };
        Ok(rustix::fs::utimensat(rustix::fs::CWD, path, &times, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

impl FileStatus {
    fn new(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            changed_at: FileTime::new(metadata.ctime(), metadata.ctime_nsec()),
            modified_at: FileTime::new(metadata.mtime(), metadata.mtime_nsec()),
            mode: metadata.mode(),
            size: metadata.len(),
        }
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(Self::new(&path.symlink_metadata()?))
    }

    pub fn is_directory(&self) -> bool {
        self.mode & TYPE_BITS == DIRECTORY
    }

    pub fn is_link(&self) -> bool {
        self.mode & TYPE_BITS == SYMBOLIC_LINK
    }

    /// False for a socket, a pipe or a device.
    pub fn can_be_copied(&self) -> bool {
        matches!(self.mode & TYPE_BITS, DIRECTORY | SYMBOLIC_LINK | REGULAR_FILE)
    }

    /// Whether this is the `recorded` file with its content, or the `recorded` directory with any content.
    pub fn matches(&self, recorded: &Self) -> bool {
        self == recorded || self.is_directory() && (self.inode, self.mode) == (recorded.inode, recorded.mode)
    }
}

pub fn resolve_path(root: &Path, path: &BStr) -> PathBuf {
    root.join(OsStr::from_bytes(path))
}

/// Empty for an entry of the root.
pub fn get_parent(path: &BStr) -> &BStr {
    path.rsplit_once_str("/").map_or(&b""[..], |(parent, _)| parent).as_bstr()
}

/// Calls `visit` with the path of each entry below `root`, and enters a directory if it returns true. It follows no
/// link, and skips the repository and the job's own files.
fn walk_tree(root: &Path, mut visit: impl FnMut(BString, &fs::DirEntry) -> io::Result<bool>) -> io::Result<()> {
    let mut pending = vec![BString::default()];
    while let Some(directory) = pending.pop() {
        for child in fs::read_dir(resolve_path(root, directory.as_bstr()))? {
            let child = child?;
            let name = child.file_name();
            if directory.is_empty() && (name == ".git" || name == WORK_DIRECTORY) {
                continue;
            }
            let separator: &[u8] = if directory.is_empty() { b"" } else { b"/" };
            let path = BString::from([&directory, separator, name.as_bytes()].concat());
            let subdirectory = child.file_type()?.is_dir().then(|| path.clone());
            if visit(path, &child)? {
                pending.extend(subdirectory);
            }
        }
    }
    Ok(())
}

/// Calls `visit` with the current status of each entry, as `walk_tree` does.
pub fn visit_entries(root: &Path, mut visit: impl FnMut(BString, FileStatus) -> io::Result<bool>) -> io::Result<()> {
    walk_tree(root, |path, child| visit(path, FileStatus::new(&child.metadata()?)))
}

/// Removes all that differs from `recorded` or that `is_needed` rejects, and returns the rest.
pub fn remove_changes(
    root: &Path,
    recorded: &Entries,
    trash: &Trash,
    is_needed: impl Fn(&BStr, &Entry) -> bool,
) -> io::Result<Entries> {
    let mut kept = Vec::with_capacity(recorded.len());
    visit_entries(root, |path, status| {
        match recorded.get(&path).filter(|entry| status.matches(&entry.status) && is_needed(path.as_bstr(), entry)) {
            Some(entry) => kept.push((path, Entry { status, ..*entry })),
            None if status.is_directory() => return trash.discard(&resolve_path(root, path.as_bstr())).map(|()| false),
            None => fs::remove_file(resolve_path(root, path.as_bstr()))?,
        }
        Ok(true)
    })?;
    Ok(kept.into_iter().collect())
}

/// The entries after git has replaced some of `known`. It reads a file's status only in a directory that has changed.
pub fn update_entries(root: &Path, known: &Entries) -> io::Result<Entries> {
    let mut entries = Vec::with_capacity(known.len());
    let mut unchanged_directories = std::collections::HashSet::new();
    walk_tree(root, |path, child| {
        let old = known.get(&path);
        let status = match old.map(|entry| entry.status) {
            Some(old) if !old.is_directory() && unchanged_directories.contains(get_parent(path.as_bstr())) => old,
            _ => FileStatus::new(&child.metadata()?),
        };
        if status.is_directory() && old.is_some_and(|old| old.status == status) {
            unchanged_directories.insert(path.clone());
        }
        let blob = old.filter(|old| status.matches(&old.status)).and_then(|old| old.blob);
        entries.push((path, Entry { status, blob }));
        Ok(true)
    })?;
    Ok(entries.into_iter().collect())
}

/// None if the file is missing or damaged.
pub fn read_record<T: DeserializeOwned>(path: &Path) -> Option<T> {
    postcard::from_bytes_exact(&fs::read(path).ok()?).ok()
}

pub fn write_record(path: &Path, record: &impl Serialize) -> io::Result<()> {
    files::replace(path, postcard::to_vec(record).map_err(|error| io::Error::other(error.to_string()))?)
}

impl Inventory {
    /// Returns once the file system's clock has passed every recorded change, so that any later one shows.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        write_record(path, self)?;
        let newest = self.entries.values().map(|entry| entry.status.changed_at).max().unwrap_or_default();
        let started = Instant::now();
        while FileStatus::read(path)?.changed_at <= newest && started.elapsed() < MAX_CLOCK_TICK {
            std::thread::sleep(Duration::from_micros(200));
            files::touch(path)?;
        }
        Ok(())
    }
}

//! Reading a set of files by name, and the file operations that the standard library leaves to its callers.

use super::cancellation;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// The files of one commit or checkout. Errors are for the maintainer, and name the file.
pub trait Files {
    fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>, String>;
    fn paths(&self) -> Result<Vec<String>, String>;

    /// The target of `path`, if it is a symbolic link that `bytes` does not follow.
    fn read_link(&self, _path: &str) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// The text of a file that is to be edited, and so must be decoded without loss.
    fn read(&self, path: &str) -> Result<Option<String>, String> {
        let text = self.bytes(path)?.map(String::from_utf8).transpose();
        text.map_err(|_| format!("{path} is not UTF-8: save it as UTF-8"))
    }
}

/// The files in a folder, for reading by name.
pub struct OnDisk<'a>(pub &'a Path);

impl Files for OnDisk<'_> {
    fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        Ok(fs::read(self.0.join(path)).ok())
    }

    fn paths(&self) -> Result<Vec<String>, String> {
        Err(format!("{} is not a commit, so its files can't be listed", self.0.display()))
    }
}

/// Replaces a file so that a reader sees the old content or the new, never a part.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(content.as_ref())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

pub fn lock_file(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).write(true).open(path)
}

/// Waits for the exclusive lock on the file, which lasts until the result is dropped. The wait can be cancelled.
pub fn lock(path: &Path) -> io::Result<File> {
    let mut interval = Duration::from_micros(500);
    loop {
        if let Some(lock) = try_lock(path)? {
            return Ok(lock);
        }
        cancellation::sleep_until(Instant::now() + interval)?;
        interval = cancellation::POLL_INTERVAL.min(interval * 2);
    }
}

/// The exclusive lock on the file, or None if another thread or process holds it.
pub fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = lock_file(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// Sets the file's modification time to now, and creates it if it is missing.
pub fn touch(path: &Path) -> io::Result<()> {
    lock_file(path)?.set_modified(SystemTime::now())
}

pub fn get_modified_time(path: &Path) -> Option<jiff::Timestamp> {
    path.metadata().ok()?.modified().ok()?.try_into().ok()
}

/// Whether another process holds the exclusive lock on the file.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// The last `limit` bytes of a file, as text.
pub fn tail(path: &Path, limit: u64) -> io::Result<String> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(limit)))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Removes a tree, even where a build tool has made its folders read-only.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    ignore_missing(fs::remove_dir_all(root)).or_else(|_| {
        for folder in walkdir::WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
        }
        fs::remove_dir_all(root)
    })
}

/// A text file of at most `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(limit + 1))?;
    if text.len() as u64 > limit { Err(io::Error::other(format!("larger than {} MiB", limit >> 20))) } else { Ok(text) }
}

/// None if the cache is missing or damaged.
pub fn read_cache<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// A cache that can't be written only costs time, so a failure is ignored.
pub fn write_cache(path: &Path, content: &impl serde::Serialize) {
    let _ = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| replace(path, serde_json::to_vec(content)?));
}

/// The paths in a folder; none if it can't be read.
pub fn inside(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The paths at which there is anything, be it a dangling link.
pub fn present(paths: &[PathBuf]) -> impl Iterator<Item = &PathBuf> {
    paths.iter().filter(|path| path.symlink_metadata().is_ok())
}

/// The physical path of the absolute `path`, whose end may be missing, and every entry that resolving it passes.
pub fn resolve_links(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    const MAX_LINKS: usize = 40;
    let (mut physical, mut visited, mut link_count) = (PathBuf::from("/"), Vec::new(), 0);
    let mut pending: Vec<_> = path.iter().rev().map(ToOwned::to_owned).collect();
    while let Some(name) = pending.pop() {
        if name == ".." {
            physical.pop();
        } else if name == "/" {
            physical = name.into();
        } else if name != "." {
            physical.push(name);
            visited.push(physical.clone());
            if let Some(target) = physical.read_link().ok().filter(|_| link_count < MAX_LINKS) {
                link_count += 1;
                physical.pop();
                pending.extend(target.iter().rev().map(ToOwned::to_owned));
            }
        }
    }
    (physical, visited)
}

pub fn measure_free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

//! Git LFS: whether a commit uses it, and the objects behind its pointers.

use super::command::create_local_error;
use super::staging::GITLINK;
use super::{Blob, Git, Mirror};
use crate::model::{Changeset, ErrorContext, Oid, PortError, PortResult};
use bstr::ByteSlice;
use sha2::{Digest, Sha256};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::{collections::HashMap, fs};

const MAX_POINTER_BYTES: usize = 1024;
const MAX_CACHED_COMMITS: usize = 1000;

/// The SHA-256 of an LFS object, in hexadecimal.
struct LfsPointer<'a>(&'a str);

impl<'a> LfsPointer<'a> {
    fn parse(blob: &'a [u8]) -> Option<Self> {
        if blob.len() > MAX_POINTER_BYTES || !blob.starts_with(b"version https://git-lfs.github.com/spec/") {
            return None;
        }
        let hash = blob.lines().find_map(|line| line.strip_prefix(b"oid sha256:"))?;
        if hash.len() != 64 || !hash.iter().all(u8::is_ascii_hexdigit) {
            return None;
        }
        hash.to_str().ok().map(Self)
    }

    fn get_object_path(&self, storage: &Path) -> PathBuf {
        storage.join("objects").join(&self.0[..2]).join(&self.0[2..4]).join(self.0)
    }

    /// Copies the object from `source` to `destination`, unless its content has another hash.
    fn copy_object(&self, source: &Path, destination: &Path) -> io::Result<()> {
        let directory = destination.parent().unwrap_or(destination);
        fs::create_dir_all(directory)?;
        let (mut reader, mut copy) = (fs::File::open(source)?, tempfile::NamedTempFile::new_in(directory)?);
        let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
        while let length @ 1.. = reader.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
            copy.write_all(&buffer[..length])?;
        }
        if Oid::from_bytes(&hasher.finalize()) == self.0.parse().ok() {
            copy.persist(destination)?;
        }
        Ok(())
    }
}

impl Mirror {
    pub fn get_lfs_storage(&self) -> PathBuf {
        self.path.join("lfs")
    }

    /// The setting that makes git-lfs store its objects in the mirror.
    pub(super) fn format_lfs_storage_setting(&self) -> String {
        format!("lfs.storage={}", self.get_lfs_storage().display())
    }

    /// Whether the attributes of `commit`, which may be a tree, name the LFS filter.
    pub fn uses_lfs(&self, commit: Oid) -> PortResult<bool> {
        if let Some(uses_lfs) = self.lfs_usage.lock().get(&commit) {
            return Ok(*uses_lfs);
        }
        let search =
            ["grep", "--quiet", "--fixed-strings", "filter=lfs", &commit.to_string(), "--", ":(glob)**/.gitattributes"];
        let output = self.git().args(search).output()?;
        let uses_lfs = match output.status.code() {
            Some(0) => true,
            Some(1) => false,
            _ => return Err(create_local_error("grep", &output)),
        };
        let mut usage = self.lfs_usage.lock();
        if usage.len() >= MAX_CACHED_COMMITS {
            usage.clear();
        }
        usage.insert(commit, uses_lfs);
        Ok(uses_lfs)
    }

    /// The settings that turn LFS on, if the commit uses it.
    pub(super) fn lfs_settings(&self, commit: Oid) -> PortResult<Vec<String>> {
        if !self.uses_lfs(commit)? {
            return Ok(Vec::new());
        }
        if which::which("git-lfs").is_err() {
            return Err(PortError::local("the repository uses Git LFS, and git-lfs is not on PATH: install it"));
        }
        Ok(vec![
            "filter.lfs.process=git-lfs filter-process".into(),
            "filter.lfs.required=true".into(),
            self.format_lfs_storage_setting(),
        ])
    }

    /// Runs `git lfs fetch` or `git lfs push` for a commit that uses LFS.
    pub fn transfer_lfs(&self, direction: &str, commit: Oid) -> PortResult<()> {
        if self.is_dry_run || self.lfs_settings(commit)?.is_empty() {
            return Ok(());
        }
        let url = super::checkout::local_path(self.url())
            .map_or(self.url().into(), |path| format!("file://{}", path.display()));
        let run = |git: Git| {
            git.settings([format!("remote.origin.url={url}")]).args(["lfs", direction, "origin", &commit.to_string()])
        };
        self.network_text(&format!("{direction} the LFS files of"), &self.path, run).map(drop)
    }

    /// Whether `new_tree` adds or modifies a `.gitattributes` file. It starts no process.
    pub(super) fn has_attribute_changes(&self, old_tree: Oid, new_tree: Oid) -> PortResult<bool> {
        let mut pending = vec![(Some(old_tree), new_tree)];
        while let Some((old_tree, new_tree)) = pending.pop() {
            let old_entries = old_tree.map(|tree| self.list(tree)).transpose()?.unwrap_or_default();
            let old_entries: HashMap<_, _> = old_entries.iter().map(|entry| (&entry.name, entry)).collect();
            for entry in self.list(new_tree)? {
                let old_entry = old_entries.get(&entry.name);
                if old_entry.is_some_and(|old| old.oid == entry.oid) {
                    continue;
                }
                if entry.is_folder() {
                    pending.push((old_entry.filter(|old| old.is_folder()).map(|old| old.oid), entry.oid));
                } else if entry.name == ".gitattributes" {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Copies from the worker's LFS `storage` the objects of the pointers that `work` adds.
    pub(super) fn import_lfs_objects(&self, work: Changeset, storage: &Path) -> PortResult<()> {
        if !storage.join("objects").is_dir() {
            return Ok(());
        }
        for change in self.list_changes(work)?.iter().filter(|change| !change.is_directory() && change.mode != GITLINK)
        {
            if let Some(oid) = change.new_oid
                && let Blob::Bytes(blob) = self.read(oid, MAX_POINTER_BYTES)?
                && let Some(pointer) = LfsPointer::parse(&blob)
            {
                let source = pointer.get_object_path(storage);
                let destination = pointer.get_object_path(&self.get_lfs_storage());
                if source.is_file() && !destination.exists() {
                    let copied = pointer.copy_object(&source, &destination);
                    copied.context(format_args!("copy the LFS object of {}", change.path))?;
                }
            }
        }
        Ok(())
    }

    /// The first `max_bytes` of the object that `blob` points to, if it is an LFS pointer and the mirror has the object.
    pub(super) fn read_lfs_object(&self, blob: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
        let file = fs::File::open(LfsPointer::parse(blob)?.get_object_path(&self.get_lfs_storage())).ok()?;
        let mut content = Vec::new();
        file.take(max_bytes as u64).read_to_end(&mut content).ok()?;
        Some(content)
    }
}

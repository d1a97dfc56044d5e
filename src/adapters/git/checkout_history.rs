//! Reads the tags and past trees of the user's own checkout, for `init`.

use super::objects::Reader;
use super::{Blob, Git};
use crate::model::{ErrorContext, Oid, PortResult};
use crate::util::files::Files;
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

/// Enough for the largest lock files.
const MAX_FILE_BYTES: usize = 16 << 20;
/// Bounds the quadratic search for files that were both renamed and modified.
const RENAME_LIMIT: &str = "-l200";
const SYMBOLIC_LINK_MODE: &str = "120000";

pub struct CheckoutHistory {
    root: PathBuf,
    idle_reader: RefCell<Option<Reader>>,
}

pub struct Tag {
    pub name: String,
    pub commit: Oid,
    pub time: jiff::Timestamp,
    /// Whether the base contains `commit`.
    pub is_merged: bool,
}

#[derive(Default)]
pub struct TreeChanges {
    /// As the newer commit names them.
    pub modified_paths: Vec<String>,
    /// The old path of each renamed file, by its new path.
    pub old_paths: BTreeMap<String, String>,
}

/// The files of one commit.
pub struct CommitTree<'a> {
    history: &'a CheckoutHistory,
    commit: Oid,
    /// Whether each file is a symbolic link, by path.
    listing: OnceCell<Result<BTreeMap<String, bool>, String>>,
    /// The path in `commit` of each file that was renamed later, by its later path.
    old_paths: BTreeMap<String, String>,
}

impl CheckoutHistory {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), idle_reader: RefCell::default() }
    }

    fn create_git(&self) -> Git {
        Git::as_user(&self.root)
    }

    pub fn find_commit(&self, revision: &str) -> Option<Oid> {
        self.create_git().args(["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")]).oid().ok()
    }

    pub fn is_shallow(&self) -> PortResult<bool> {
        Ok(self.create_git().args(["rev-parse", "--is-shallow-repository"]).text()?.trim() == "true")
    }

    pub fn is_ancestor(&self, ancestor: Oid, commit: Oid) -> PortResult<bool> {
        let git = self.create_git().args(["merge-base", "--is-ancestor", &ancestor.to_string(), &commit.to_string()]);
        Ok(git.output()?.status.success())
    }

    pub fn list_tags(&self, base: Oid) -> PortResult<Vec<Tag>> {
        let format = "--format=%(refname:strip=2) %(creatordate:unix) %(objectname) %(*objectname)";
        let listing = self.create_git().args(["for-each-ref", format, "refs/tags"]).text()?;
        if listing.is_empty() {
            return Ok(Vec::new());
        }
        // One walk, where `--merged` is slow without a commit graph.
        let commits = self.create_git().args(["rev-list", &base.to_string(), "--"]).text()?;
        let commits: HashSet<_> = commits.lines().collect();
        let parse_tag = |line: &str| {
            let mut fields = line.split_whitespace();
            let (name, seconds, commit) = (fields.next()?, fields.next()?, fields.next_back()?);
            let time = jiff::Timestamp::from_second(seconds.parse().ok()?).ok()?;
            Some(Tag { name: name.into(), commit: commit.parse().ok()?, time, is_merged: commits.contains(commit) })
        };
        Ok(listing.lines().filter_map(parse_tag).collect())
    }

    /// How the files inside `directory` that both commits have differ.
    pub fn compare_trees(&self, old: Oid, new: Oid, directory: &str) -> PortResult<TreeChanges> {
        let options = ["diff-tree", "-r", "-z", "--name-status", "--find-renames", RENAME_LIMIT, "--diff-filter=MR"];
        let git = self.create_git().args(options).args([old.to_string(), new.to_string(), "--".into()]);
        let listing = git.args((!directory.is_empty()).then(|| format!(":(literal){directory}"))).text()?;
        let mut changes = TreeChanges::default();
        let mut fields = listing.split_terminator('\0');
        while let Some((status, mut path)) = fields.next().zip(fields.next()) {
            if status.starts_with('R') {
                let old_path = std::mem::replace(&mut path, fields.next().unwrap_or_default());
                changes.old_paths.insert(path.into(), old_path.into());
            }
            changes.modified_paths.extend((status != "R100").then(|| path.into()));
        }
        Ok(changes)
    }

    pub fn open_tree(&self, commit: Oid) -> CommitTree<'_> {
        CommitTree { history: self, commit, listing: OnceCell::new(), old_paths: BTreeMap::new() }
    }

    fn read_blob(&self, name: &str) -> PortResult<Blob> {
        let mut reader = self.idle_reader.take().map_or_else(|| Reader::start(self.create_git()), Ok)?;
        let blob = reader.ask("contents", [name]).and_then(|()| reader.contents(MAX_FILE_BYTES));
        let blob = blob.context(format_args!("read {name}"))?;
        if blob.leaves_reader_in_step() {
            self.idle_reader.replace(Some(reader));
        }
        Ok(blob)
    }
}

impl CommitTree<'_> {
    /// Makes each file that was renamed later readable by its later path too.
    pub fn with_old_paths(self, old_paths: BTreeMap<String, String>) -> Self {
        Self { old_paths, ..self }
    }

    fn get_listing(&self) -> Result<&BTreeMap<String, bool>, String> {
        let listing = self.listing.get_or_init(|| {
            let git = self.history.create_git().args(["ls-tree", "-r", "-z", &self.commit.to_string()]);
            let text = git.text().map_err(|error| error.to_string())?;
            let entries = text.split_terminator('\0').filter_map(|entry| entry.split_once('\t'));
            Ok(entries.map(|(header, path)| (path.into(), header.starts_with(SYMBOLIC_LINK_MODE))).collect())
        });
        listing.as_ref().map_err(Clone::clone)
    }
}

impl Files for CommitTree<'_> {
    /// For a symbolic link, its target's path.
    fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let path = self.old_paths.get(path).map_or(path, String::as_str);
        let is_known_missing =
            self.listing.get().is_some_and(|listing| listing.as_ref().is_ok_and(|paths| !paths.contains_key(path)));
        if is_known_missing || path.contains(['\n', '\r']) {
            return Ok(None);
        }
        match self.history.read_blob(&format!("{}:{path}", self.commit)).map_err(|error| error.to_string())? {
            Blob::Bytes(bytes) => Ok(Some(bytes)),
            Blob::Missing => Ok(None),
            Blob::TooLarge => Err(format!("{path} is larger than {} MiB", MAX_FILE_BYTES >> 20)),
        }
    }

    fn read_link(&self, path: &str) -> Result<Option<String>, String> {
        if self.get_listing()?.get(path) == Some(&true) { self.read(path) } else { Ok(None) }
    }

    fn paths(&self) -> Result<Vec<String>, String> {
        Ok(self.get_listing()?.keys().cloned().collect())
    }
}

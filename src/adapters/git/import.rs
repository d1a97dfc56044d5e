//! Takes an outside worker's changes into the mirror.

use super::changeset::add_alternates;
use super::index_changes::WorkerIndex;
use super::staging::{StagingArea, split_records};
use super::{Git, Mirror};
use crate::model::{Author, Changeset, ErrorContext, Oid, PortError, PortResult, WORK_DIRECTORY, WorkerName};
use crate::util::text::format_list;
use bstr::ByteSlice;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The arguments of `work submit`.
pub struct ImportRequest<'a> {
    /// A checkout, whose uncommitted files count too, or a ref in one of `repositories` or on the remote.
    pub source: &'a str,
    pub repositories: &'a [&'a Path],
    /// It may be inside the checkout, and is not part of the work.
    pub evidence_file: &'a Path,
    pub owner: &'a WorkerName,
    /// The base when the item was claimed.
    pub claim_base: Oid,
}

impl Mirror {
    /// Captures a submission against the base as last fetched. The person's repository is only read.
    pub fn import(&self, request: &ImportRequest) -> PortResult<(Changeset, Author)> {
        let source = request.source;
        let checkout = Path::new(source).canonicalize().ok().filter(|directory| directory.join(".git").exists());
        let local = match &checkout {
            Some(checkout) => resolve_commit(checkout, "HEAD"),
            None => request.repositories.iter().find_map(|repository| resolve_commit(repository, source)),
        };
        let tip = self.fetch_submission(source, local.as_ref())?;
        let repository = local.as_ref().map(|(repository, _)| repository.as_path());
        let remote = self.fetched()?;
        let fork = self.find_fork(tip, &remote, request.claim_base, repository)?.ok_or_else(|| {
            PortError::local(format!("`{source}` shares no history with the base: rebase it onto {}", remote.base_name))
        })?;

        let (tree, mut defects) = match &checkout {
            Some(checkout) => self.capture_checkout(checkout, tip, fork, request.evidence_file)?,
            None => (tip, Vec::new()),
        };
        let mut work = Changeset { base: fork, commit: self.commit_capture(tree, fork, &defects)? };
        // A submission is pushed with its ancestors, so commits that were removed from the base must not be among them.
        if !self.is_ancestor(fork, remote.base)? {
            let rebased = self.rebase_work(work, remote.base)?;
            if !rebased.conflicts.is_empty() {
                let (paths, base) = (format_list(&rebased.conflicts), remote.base);
                defects
                    .push(format!("the base was rewritten, and the changes conflict in {paths}: rebase onto {base}"));
            }
            work = Changeset {
                base: remote.base,
                commit: self.commit_capture(rebased.work.commit, remote.base, &defects)?,
            };
        }
        if let Some(repository) = repository {
            self.import_lfs_objects(work, &find_lfs_storage(repository)?)?;
        }

        let identity = if self.is_ancestor(tip, fork)? {
            checkout.and_then(|checkout| Git::as_user(&checkout).args(["var", "GIT_AUTHOR_IDENT"]).text().ok())
        } else {
            self.git().args(["log", "-1", "--format=%an <%ae>", &tip.to_string()]).text().ok()
        };
        let author = match identity.as_deref().and_then(|identity| identity.split_once('>')?.0.split_once(" <")) {
            Some((name, email)) => Author { name: name.into(), email: email.into() },
            None => Author { name: request.owner.to_string(), email: format!("{}@localhost", request.owner) },
        };
        Ok((work, author))
    }

    /// Fetches the commit from its `local` repository or, without one, the ref `source` from the remote.
    fn fetch_submission(&self, source: &str, local: Option<&(PathBuf, Oid)>) -> PortResult<Oid> {
        let _lock = self.acquire_fetch_lock()?;
        let (url, name) = match local {
            Some((repository, commit)) => (get_git_path(repository, &["--git-dir"])?, commit.to_string()),
            None => (self.url().into(), source.into()),
        };
        let fetch = |git: Git| {
            git.args(["fetch", "--quiet", "--no-tags", "--"]).args([&url]).args([format!("+{name}:refs/imported")])
        };
        if name.contains(':') || !self.network(&self.path, fetch)?.status.success() {
            return Err(PortError::local(format!(
                "`{source}` is neither the root of a checkout nor a ref, here or on the remote"
            )));
        }
        self.git().args(["rev-parse", "refs/imported^{commit}"]).oid()
    }

    /// The tree that the person's own `git add --all` would stage, and its defects. The index is a copy, and new objects
    /// go to a temporary directory.
    fn capture_checkout(
        &self,
        checkout: &Path,
        tip: Oid,
        fork: Oid,
        evidence: &Path,
    ) -> PortResult<(Oid, Vec<String>)> {
        let objects = get_git_path(checkout, &["--git-path", "objects"])?;
        let index = get_git_path(checkout, &["--git-path", "index"])?;
        let temporary_directory = crate::adapters::scratch::create_directory("objects")?;
        let new_objects = std::path::absolute(temporary_directory.path()).context("locate the object directory")?;
        let settings = ["core.splitIndex=false".into(), self.format_lfs_storage_setting()];
        let create_git = || {
            let git = Git::as_user(checkout).settings(&settings).env("GIT_OBJECT_DIRECTORY", &new_objects);
            add_alternates(git, &[&objects, &self.path.join("objects")])
        };
        let staging = StagingArea::new(checkout, Some(&index), &create_git)?;
        let added = staging.create_git().args(["add", "--all", "--sparse"]).run();
        added.context(format_args!("read {}, where `git add --all` must succeed", checkout.display()))?;

        let unstaged =
            staging.create_git().args(["diff-files", "--name-only", "-z", "--ignore-submodules=none"]).bytes()?;
        let mut defects: Vec<_> = split_records(&unstaged)
            .filter(|path| staging.resolve_path(path).is_dir())
            .map(|path| format!("{} is a submodule with uncommitted changes: revert them", path.as_bstr()))
            .collect();
        defects.extend(self.apply_index_changes(
            &staging,
            &WorkerIndex { file: &index, objects: &objects },
            Some(fork),
        )?);

        let evidence = evidence.canonicalize().unwrap_or_default();
        let mut excluded = vec![WORK_DIRECTORY.as_bytes()];
        excluded.extend(evidence.strip_prefix(checkout).map(|path| path.as_os_str().as_bytes()));
        staging.reset_paths(tip, &excluded)?;
        // A partial clone lacks the blobs outside its sparse checkout.
        let tree = staging.create_git().args(["write-tree", "--missing-ok"]).oid()?;
        self.import_objects(&[&new_objects, &objects], &[tree.to_string(), format!("^{}", self.tree_of(tip)?)])?;
        Ok((tree, defects))
    }
}

fn resolve_commit(repository: &Path, revision: &str) -> Option<(PathBuf, Oid)> {
    let options = ["rev-parse", "--verify", "--quiet", "--end-of-options"];
    let commit = Git::as_user(repository).args(options).args([format!("{revision}^{{commit}}")]).oid().ok()?;
    Some((repository.canonicalize().ok()?, commit))
}

/// The absolute path that `git rev-parse` prints for `options`.
fn get_git_path(repository: &Path, options: &[&str]) -> PortResult<PathBuf> {
    let output = Git::as_user(repository).args(["rev-parse", "--path-format=absolute"]).args(options).bytes()?;
    Ok(OsStr::from_bytes(output.strip_suffix(b"\n").unwrap_or(&output)).into())
}

fn find_lfs_storage(repository: &Path) -> PortResult<PathBuf> {
    let storage = Git::as_user(repository).args(["config", "--default", "lfs", "--get", "lfs.storage"]).text()?;
    Ok(get_git_path(repository, &["--git-common-dir"])?.join(storage.trim()))
}

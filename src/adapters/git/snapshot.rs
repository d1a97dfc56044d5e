//! Captures what a job left in its worktree, with aidlc's own git directory and index.

use super::index_changes::WorkerIndex;
use super::nested::{build_add_command, stage_files, unstage_setup_repositories};
use super::staging::{StagingArea, list_gitlinks, split_records};
use super::worker_repository::WorkerRepository;
use super::{Git, Mirror};
use crate::model::{Changeset, ErrorContext, Oid, PortErrorKind, PortResult};
use crate::util::cancellation::check_cancelled;
use crate::util::text::format_list;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

/// A worktree, and aidlc's own index of it.
#[derive(Clone, Copy)]
pub struct Worktree<'a> {
    pub folder: &'a Path,
    pub index: &'a Path,
    /// What was checked out.
    pub work: Changeset,
}

/// The worktree just before the worker started.
#[derive(Clone, Copy)]
pub struct Baseline {
    /// What `baseline_command` printed, if it ran.
    pub tree: Option<Oid>,
    pub time: SystemTime,
}

/// One capture of a job's worktree.
struct Capture<'a> {
    mirror: &'a Mirror,
    worktree: Worktree<'a>,
    baseline: Baseline,
    repository: WorkerRepository,
    /// The commit that the changes were made on, if the worker's history shows it.
    origin: Option<Oid>,
    /// The prefix of the refs for whatever is kept beside the work.
    ref_prefix: String,
}

impl Mirror {
    pub(super) fn create_worktree_git(&self, directory: &Path, settings: &[String]) -> Git {
        Git::isolated(directory).env("GIT_DIR", &self.path).env("GIT_WORK_TREE", directory).settings(settings)
    }

    /// A command that prints the worktree's tree as it then is. Run just before the agent, it lets
    /// `snapshot` tell the agent's changes from those of setup and of line-end conversion.
    pub fn baseline_command(&self, worktree: Worktree) -> PortResult<Vec<String>> {
        let settings = self.lfs_settings(worktree.work.commit)?;
        let create_git = || self.create_worktree_git(worktree.folder, &settings).env("GIT_INDEX_FILE", worktree.index);
        let add = build_add_command(create_git(), &list_gitlinks(worktree.index, create_git())?);
        let write = create_git().args(["write-tree"]);
        Ok(vec!["sh".into(), "-c".into(), format!("{} 2>/dev/null; {}", add.shell_line(), write.shell_line())])
    }

    /// Commits the worker's own changes onto the worktree's base, and keeps the commit on `ref_name`. What the commit
    /// can't hold is kept on refs under `REF_NAME-also/`, and recorded as a defect for the gate.
    pub fn snapshot(&self, worktree: Worktree, baseline: Baseline, ref_name: &str) -> PortResult<Oid> {
        let checkout = worktree.work;
        let mut defects = Vec::new();
        let mut repository = WorkerRepository::read(worktree.folder);
        if let Err(fault) = self.import_history(&repository, checkout) {
            check_cancelled().context("save the work")?;
            if fault.kind == PortErrorKind::Host {
                return Err(fault);
            }
            defects.push(format!("the worktree's commits can't be read ({fault}): check that the work is complete"));
            repository.forget_commits();
        }
        let origin = self.find_origin(&repository, checkout)?;
        let capture =
            Capture { mirror: self, worktree, baseline, repository, origin, ref_prefix: format!("{ref_name}-also") };

        let tree = capture.write_tree(&mut defects)?;
        let tree = capture.rebase_tree(tree, &mut defects)?;
        defects.extend(self.keep_side_commits(&capture.repository, checkout, tree, &capture.ref_prefix)?);
        if defects.is_empty() && self.tree_of(checkout.base)? == tree {
            return Ok(checkout.base);
        }
        let is_unchanged = defects.is_empty()
            && self.tree_of(checkout.commit)? == tree
            && self.read_capture_defects(checkout.commit)?.is_empty();
        let commit = if is_unchanged { checkout.commit } else { self.commit_capture(tree, checkout.base, &defects)? };
        self.import_lfs_objects(Changeset { commit, ..checkout }, &capture.repository.git_directory.join("lfs"))?;
        self.keep(ref_name, commit)?;
        Ok(commit)
    }
}

impl Capture<'_> {
    /// The worktree's files as a tree. They are read a second time if the worker has started to use LFS.
    fn write_tree(&self, defects: &mut Vec<String>) -> PortResult<Oid> {
        let checkout = self.worktree.work;
        let settings = self.mirror.lfs_settings(checkout.commit)?;
        let (mut tree, mut staging_defects) = self.stage_worktree(&settings)?;
        if settings.is_empty() && self.mirror.has_attribute_changes(self.mirror.tree_of(checkout.commit)?, tree)? {
            match self.mirror.lfs_settings(tree) {
                Ok(settings) if settings.is_empty() => {}
                Ok(settings) => (tree, staging_defects) = self.stage_worktree(&settings)?,
                Err(fault) => staging_defects.push(fault.to_string()),
            }
        }
        defects.extend(staging_defects);
        Ok(tree)
    }

    fn stage_worktree(&self, settings: &[String]) -> PortResult<(Oid, Vec<String>)> {
        let Worktree { folder: directory, index, work: checkout } = self.worktree;
        let create_git = || self.mirror.create_worktree_git(directory, settings);
        let staging = StagingArea::new(directory, Some(index), &create_git)?;
        let submodules = staging.list_gitlinks()?;
        let mut nested = BTreeSet::new();
        let mut defects = stage_files(&staging, &submodules, &mut nested, checkout.commit)?;
        let ref_name = format!("{}/submodules", self.ref_prefix);
        let started = self.baseline.time;
        defects.extend(self.mirror.capture_submodules(&staging, &submodules, started, checkout.base, &ref_name)?);
        if let Some(file) = &self.repository.find_modified_index() {
            let worker_index = WorkerIndex { file, objects: &self.repository.git_directory.join("objects") };
            defects.extend(self.mirror.apply_index_changes(&staging, &worker_index, self.origin)?);
        }
        if let Some(baseline) = self.baseline.tree {
            unstage_setup_repositories(&staging, &nested, started)?;
            revert_setup_changes(&staging, checkout.commit, baseline)?;
        }
        Ok((staging.create_git().args(["write-tree"]).oid()?, defects))
    }

    /// Moves changes that were made on another commit onto the checkout, so that they revert no one's commits.
    fn rebase_tree(&self, tree: Oid, defects: &mut Vec<String>) -> PortResult<Oid> {
        let checkout = self.worktree.work;
        let Some(origin) = self.origin.filter(|origin| *origin != checkout.commit) else { return Ok(tree) };
        let commit = self.mirror.private_commit(tree, origin, "Work in progress")?;
        let target = self.mirror.find_rebase_target(&self.repository, checkout)?;
        let rebased = self.mirror.rebase_work(Changeset { base: origin, commit }, target)?;
        if !rebased.conflicts.is_empty() {
            let ref_name = format!("{}/worktree", self.ref_prefix);
            self.mirror.keep(&ref_name, commit)?;
            defects.push(format!(
                "the changes were made on commit {origin}, and conflict with the base in {} (they are kept as \
                 commit {commit}, on {ref_name}): resolve the conflicts",
                format_list(&rebased.conflicts)
            ));
        }
        self.mirror.tree_of(rebased.work.commit)
    }
}

/// Resets to `checkout` each path that differed from it in `baseline` and has not changed since.
fn revert_setup_changes(staging: &StagingArea, checkout: Oid, baseline: Oid) -> PortResult<()> {
    let list_differences = |tree: Oid| {
        let options = ["diff-index", "--cached", "--name-only", "-z", "--no-renames"];
        staging.create_git().args(options).args([&tree.to_string(), "--"]).bytes()
    };
    let (all_changes, worker_changes) = (list_differences(checkout)?, list_differences(baseline)?);
    let worker_changes: BTreeSet<_> = split_records(&worker_changes).collect();
    let setup_changes: Vec<_> = split_records(&all_changes).filter(|path| !worker_changes.contains(path)).collect();
    staging.reset_paths(checkout, &setup_changes)
}

//! Worktrees for jobs.
//!
//! A worktree's own `.git` is a throwaway repository that borrows the mirror's objects. Once a
//! job has run there, aidlc never runs git in it again: the worker could have written its settings.

use super::staging::copy_index;
use super::{Git, Mirror};
use crate::model::WORK_DIRECTORY;
use crate::model::globs::Globs;
use crate::model::{Changeset, ErrorContext, ObjectFormat, Oid, PortError, PortResult};
use crate::util::paths::get_child_path;
use std::{fs, path::Path};

/// A copy of the index as it was checked out, in the worktree's `.git`.
pub(super) const INITIAL_INDEX: &str = "aidlc-initial-index";

pub(super) const WORK_BRANCH: &str = "refs/heads/work";

/// How far the base may move on before a build of it is no longer found.
const MAX_SEARCHED_COMMITS: usize = 1000;

impl Mirror {
    /// Checks out `work.commit` in `folder`, which has no `.git`. Any file in it must be as `previous_index` says.
    pub fn check_out(&self, folder: &Path, work: Changeset, previous_index: Option<&Path>) -> PortResult<()> {
        let what = format_args!("create the worktree {}", folder.display());
        self.require(work.commit)?;
        let own = folder.join(".git");
        for part in ["objects/info", "refs/heads", "info"] {
            fs::create_dir_all(own.join(part)).context(what)?;
        }
        let lfs = self.lfs_settings(work.commit)?;
        let refs = self.load_tag_refs();
        let excludes = self.update_excludes()?;
        previous_index.map(|index| copy_index(index, &own.join("index"))).transpose().context(what)?;
        for (name, content) in [
            ("HEAD", format!("ref: {WORK_BRANCH}\n")),
            ("config", format_config(work.commit.get_format())),
            ("packed-refs", refs),
            ("objects/info/alternates", format!("{}\n", self.path.join("objects").display())),
            ("info/exclude", excludes),
        ] {
            fs::write(own.join(name), content).context(what)?;
        }
        self.transfer_lfs("fetch", work.commit)?;
        let git = || create_git(folder);
        for (key, value) in lfs.iter().filter_map(|setting| setting.split_once('=')) {
            git().args(["config", key, value]).run()?;
        }
        let reset = |commit: Oid| {
            git().settings(["checkout.workers=0"]).args(["reset", "--quiet", "--hard", &commit.to_string()]).run()
        };
        if self.has_path(work.base, ".gitmodules")? {
            // As the base has them: no worker has chosen those addresses or commits.
            reset(work.base)?;
            self.submodules(folder, &["update", "--init", "--recursive", "--checkout"])?;
        }
        reset(work.commit)?;
        // The reflog then holds only the worker's own entries.
        crate::util::files::remove_tree(&own.join("logs")).context(what)
    }

    /// Records the files' current status in the index, so that git need not read them again. No job may have run yet.
    pub fn refresh_index(&self, worktree: &Path) -> PortResult<()> {
        create_git(worktree).args(["update-index", "-q", "--refresh"]).run()
    }

    /// Keeps the index as it is before the job, in the worktree's `.git` and at each of `destinations`.
    pub fn copy_worktree_index(&self, worktree: &Path, destinations: &[&Path]) -> PortResult<()> {
        let (index, initial) = (worktree.join(".git/index"), worktree.join(".git").join(INITIAL_INDEX));
        let copied = destinations.iter().chain([&initial.as_path()]).try_for_each(|path| copy_index(&index, path));
        copied.context(format_args!("copy the index of {}", worktree.display()))
    }

    /// Whether a file that both commits have is checked out with the same bytes in both.
    pub fn has_same_conversions(&self, first: Oid, second: Oid) -> PortResult<bool> {
        let (first, second) = (self.tree_of(first)?, self.tree_of(second)?);
        Ok(!self.has_attribute_changes(first, second)? && !self.has_attribute_changes(second, first)?)
    }

    /// Whether updating a checkout of `previous` gives the same files as a fresh checkout of `work`.
    pub fn can_update_worktree(&self, previous: Oid, work: Changeset) -> PortResult<bool> {
        self.require(work.commit)?;
        if !self.has_object(previous)? {
            return Ok(false);
        }
        for commit in [previous, work.base, work.commit] {
            if self.has_path(commit, ".gitmodules")? {
                return Ok(false);
            }
        }
        self.has_same_conversions(previous, work.commit)
    }

    /// The newest of the base's recent first-parent commits for whose tree `find` has a result.
    pub fn search_base<T>(&self, find: impl Fn(Oid) -> Option<T>) -> PortResult<Option<(Oid, T)>> {
        let mut commit = self.fetched()?.base;
        for _ in 0..MAX_SEARCHED_COMMITS {
            if let Some(found) = find(self.tree_of(commit)?) {
                return Ok(Some((commit, found)));
            }
            let Some(parent) = self.resolve(&format!("{commit}^"))? else { break };
            commit = parent;
        }
        Ok(None)
    }

    /// A path of `commit` that the glob `pattern` matches, or a file or link where it expects a directory.
    pub fn find_tracked_match(&self, commit: Oid, pattern: &str) -> PortResult<Option<String>> {
        let mut directories = vec![(String::new(), self.tree_of(commit)?)];
        for component in pattern.split('/').filter(|component| !matches!(*component, "" | ".")) {
            let glob = Globs::new(&[component.into()]).map_err(PortError::local)?;
            let is_literal = !component.contains(['*', '?', '[', '{']);
            let mut matches = Vec::new();
            for (directory, tree) in directories {
                for entry in self.list_cached(tree)?.iter().filter(|entry| glob.matches(&entry.name)) {
                    let path = get_child_path(&directory, &entry.name);
                    match entry.is_folder() {
                        true => matches.push((path, entry.oid)),
                        false if is_literal || pattern.ends_with(component) => return Ok(Some(path)),
                        false => {}
                    }
                }
            }
            directories = matches;
        }
        Ok(directories.pop().map(|(path, _)| path))
    }

    /// Makes a work capture ignore the job's own files and `workspace.cache`, and returns those patterns.
    fn update_excludes(&self) -> PortResult<String> {
        let cached = self.config.workspace.cache.iter().map(|path| format!("/{path}\n"));
        let excludes: String = [format!("/{WORK_DIRECTORY}/\n")].into_iter().chain(cached).collect();
        let path = self.path.join(super::mirror::EXCLUDE_FILE);
        if fs::read_to_string(&path).is_ok_and(|current| current != excludes) {
            crate::util::files::replace(&path, &excludes).context(format_args!("write {}", path.display()))?;
        }
        Ok(excludes)
    }

    fn submodules(&self, folder: &Path, args: &[&str]) -> PortResult<()> {
        // Relative addresses start at the repository's. Those on this machine are the owner's own.
        let mut settings = vec![format!("remote.origin.url={}", self.url())];
        settings.extend(super::checkout::local_path(self.url()).map(|_| "protocol.file.allow=always".into()));
        let run = |git: Git| git.settings(&settings).args(["submodule", "--quiet"]).args(args);
        self.network_text("fetch the submodules of", folder, run).map(drop)
    }
}

fn create_git(worktree: &Path) -> Git {
    Git::isolated(worktree).env("GIT_DIR", worktree.join(".git")).env("GIT_WORK_TREE", worktree)
}

/// The throwaway repository's settings. With no `extensions.refStorage`, every version of git uses the `files` format.
pub(super) fn format_config(object_format: ObjectFormat) -> String {
    let format = match object_format {
        ObjectFormat::Sha1 => "[core]\n\trepositoryformatversion = 0\n",
        ObjectFormat::Sha256 => "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n",
    };
    format!(
        "{format}[core]\n\tlogAllRefUpdates = true\n\tsplitIndex = false\n[user]\n\tname = aidlc\n\
         \temail = aidlc@localhost\n[commit]\n\tgpgsign = false\n[gc]\n\tauto = 0\n"
    )
}

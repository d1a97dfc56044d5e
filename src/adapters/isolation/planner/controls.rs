//! What a job must not change, since aidlc or its user obeys or runs it.

use super::{Planner, is_renamable};
use crate::adapters::git::checkout::local_path;
use crate::adapters::isolation::catalog;
use crate::adapters::isolation::mount_plan::Access;
use crate::adapters::isolation::references::{MAX_LINK_DEPTH, add_git_references, list_outward_links};
use crate::config::{Command, Isolation};
use crate::util::files::{self, resolve_links};
use std::fs;
use std::path::{Path, PathBuf};

impl Planner<'_> {
    pub(super) fn protect_controls(&mut self, program: &Path) {
        let search_path = self.list_path_directories();
        for directory in search_path.iter().filter(|directory| directory.starts_with(&self.home)) {
            let _ = fs::create_dir_all(directory);
        }
        let mut paths = vec![self.paths.config_file.clone(), self.paths.folder.clone(), program.into()];
        paths.extend([self.list_repositories(), self.list_command_files(), search_path].concat());
        let settings = [self.expand(catalog::STARTUP_FILES), self.list_settings()].concat();
        let own_settings = settings.iter().filter(|path| path.starts_with(&self.home));
        let links = own_settings.flat_map(|path| list_outward_links(path, MAX_LINK_DEPTH));
        let is_replaceable = |link: &PathBuf| is_renamable(&resolve_links(link).0);
        paths.extend(links.chain(self.list_linked_programs()).filter(is_replaceable));
        paths.extend(settings);
        paths.iter().for_each(|path| self.add_rule(path, Access::ReadOnly));

        // A config or a checkout in or above HOME must not make all of HOME read-only.
        let (home, _) = resolve_links(&self.home);
        let shared = match self.plan.find_access(&home) {
            Some(_) if self.config.workspace.isolation == Isolation::Strict => Vec::new(),
            Some(_) if self.plan.rules.contains_key(&home) => files::inside(&home).collect(),
            Some(_) => vec![home],
            None => Vec::new(),
        };
        for path in
            shared.into_iter().filter(|path| !path.is_symlink() && !path.ends_with(".git") && !path.ends_with("STOP"))
        {
            self.plan.rules.entry(path.clone()).or_insert(Access::Bind { source: path, is_writable: true });
        }
    }

    pub(super) fn list_path_directories(&self) -> Vec<PathBuf> {
        std::env::split_paths(self.env.get("PATH").unwrap_or_default()).filter(|path| path.is_absolute()).collect()
    }

    /// The programs in `HOME`'s directories on `PATH` that are links to a file elsewhere.
    pub(super) fn list_linked_programs(&self) -> Vec<PathBuf> {
        let directories = self.list_path_directories().into_iter().filter(|path| path.starts_with(&self.home));
        let links = directories.flat_map(|directory| list_outward_links(&directory, 1));
        links.filter(|link| link.is_file() && is_executable_or_script(link)).collect()
    }

    /// The checkouts and the local remote, each with the git directory of which it may be a linked worktree.
    fn list_repositories(&self) -> Vec<PathBuf> {
        let mut repositories: Vec<_> =
            self.paths.checkout.clone().into_iter().chain(local_path(&self.config.repo.url)).collect();
        for repository in repositories.clone() {
            if let Ok(link) = fs::read_to_string(repository.join(".git"))
                && let Some(git_directory) = link.trim().strip_prefix("gitdir: ").map(|path| repository.join(path))
            {
                let common = fs::read_to_string(git_directory.join("commondir")).unwrap_or_default();
                repositories.push(git_directory.join(common.trim()));
            }
        }
        repositories
    }

    /// The files that the config's commands name by an absolute path, or by one from the config's directory.
    pub(super) fn list_command_files(&self) -> Vec<PathBuf> {
        let commands = self.config.list_commands();
        let words = commands.iter().flat_map(|(_, command)| Command::list_words(command));
        let paths = words.filter(|word| word.contains('/')).map(|word| match word.strip_prefix("~/") {
            Some(rest) => self.home.join(rest),
            None => self.paths.folder.join(word),
        });
        paths.filter(|path| path.is_file() && is_executable_or_script(path)).collect()
    }

    /// The settings of git and the package managers, with the files that git's settings include or run.
    pub(super) fn list_settings(&self) -> Vec<PathBuf> {
        let mut paths = self.expand(catalog::SETTINGS);
        let list_configs = |repository: PathBuf| [repository.join(".git/config"), repository.join("config")];
        paths.extend(self.list_repositories().into_iter().flat_map(list_configs).filter(|path| path.is_file()));
        add_git_references(paths, &self.home)
    }
}

/// False for a file that a command may only append to, such as a log.
fn is_executable_or_script(path: &Path) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    matches!(extension, "sh" | "bash" | "py" | "js" | "mjs" | "cjs" | "ts" | "rb" | "pl" | "jar")
        || nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok()
}

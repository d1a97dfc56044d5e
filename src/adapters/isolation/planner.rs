//! Turns the config and the user's files into a job's mount plan.

mod controls;
mod credentials;
mod strict;

use super::catalog;
use super::mount_plan::{Access, MountPlan};
use crate::adapters::secrets::Environment;
use crate::config::{Config, ConfigPaths, Isolation};
use crate::util::files::resolve_links;
use nix::unistd::Uid;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// What is one job's own.
#[derive(Default)]
pub struct JobDirectories {
    /// The path that the job sees, and the host's.
    pub writable: Vec<(PathBuf, PathBuf)>,
    /// Parts of the state directory that the job may read.
    pub readable: Vec<PathBuf>,
    /// Parts of the state directory that the job may change for itself alone.
    pub layered: Vec<PathBuf>,
    /// An empty directory for what the job writes to its private layers.
    pub storage: PathBuf,
    /// The agent's login and settings. Empty for any other job.
    pub agent_settings: Vec<PathBuf>,
}

pub struct Planner<'a> {
    config: &'a Config,
    paths: &'a ConfigPaths,
    env: &'a Environment,
    home: PathBuf,
    plan: MountPlan,
    pinned: BTreeSet<PathBuf>,
}

impl<'a> Planner<'a> {
    pub fn new(config: &'a Config, paths: &'a ConfigPaths, env: &'a Environment) -> Self {
        let home = env.get("HOME").map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_else(|| "/".into());
        Self { config, paths, env, home, plan: MountPlan::default(), pinned: BTreeSet::new() }
    }

    /// `program` is aidlc's own binary. A later rule replaces an earlier one for the same path.
    pub fn create_plan(mut self, program: &Path, job: &JobDirectories) -> MountPlan {
        self.protect_controls(program);
        if self.config.workspace.isolation == Isolation::Strict {
            self.restrict_to_job(program, job);
        }
        let exposed_credentials = self.hide_credentials();
        self.hide_own_files();
        for path in self.config.workspace.expose.iter().map(PathBuf::from).chain(exposed_credentials) {
            self.expose(&path);
        }
        for (path, source) in &job.writable {
            self.add_rule(path, Access::Bind { source: source.clone(), is_writable: true });
        }
        job.readable.iter().for_each(|path| self.reveal(path, false));
        job.layered.iter().for_each(|path| self.add_layer(path, job));
        self.pinned.extend(self.paths.links.iter().cloned());
        // A pin needs no mount where the job can't rename anyway.
        self.plan.pinned = self.pinned.into_iter().filter(|path| is_renamable(path)).collect();
        self.plan
    }

    /// The paths of a list in `catalog`.
    fn expand(&self, list: &str) -> Vec<PathBuf> {
        let expand_entry = |entry: &str| {
            let (first, rest) = entry.trim_end_matches('!').split_once('/').unwrap_or((entry, ""));
            let root = match first.strip_prefix('$') {
                Some(name) => self.get_path_variable(name)?,
                None if first == "~" => self.home.clone(),
                None => "/".into(),
            };
            let path: PathBuf = root.join(rest).components().collect();
            if entry.ends_with("/!") {
                let _ = fs::DirBuilder::new().recursive(true).mode(0o700).create(&path);
            } else if entry.ends_with('!') && !(path.ends_with("config.toml") && path.with_extension("").exists()) {
                // Cargo warns if it finds both `config` and `config.toml`.
                let _ = fs::File::create_new(&path);
            }
            Some(path)
        };
        list.split_whitespace().filter_map(expand_entry).collect()
    }

    fn get_path_variable(&self, name: &str) -> Option<PathBuf> {
        let default = || match catalog::VARIABLE_DEFAULTS.iter().find(|(known, _)| *known == name) {
            Some((_, in_home)) => Some(self.home.join(in_home)),
            // Cron sets no such variable, but the session's sockets are there all the same.
            None => (name == "XDG_RUNTIME_DIR").then(|| format!("/run/user/{}", Uid::current()).into()),
        };
        self.env.get(name).filter(|value| value.starts_with('/')).map(PathBuf::from).or_else(default)
    }

    fn add_rule(&mut self, path: &Path, access: Access) {
        let (physical, visited) = resolve_links(path);
        // What is still a link is part of a loop, and leads nowhere.
        if physical.parent().is_some() && !physical.is_symlink() {
            if physical.exists() {
                self.pinned.extend(visited.into_iter().filter(|entry| *entry != physical));
            }
            self.plan.rules.insert(physical, access);
        }
    }

    /// Shows the host's `path`, also where a link to it lies in a hidden directory.
    fn reveal(&mut self, path: &Path, is_writable: bool) {
        let Ok(source) = path.canonicalize() else { return };
        let access = Access::Bind { source, is_writable };
        if let Some(alias) = self.find_concealed_alias(path) {
            self.plan.rules.insert(alias, access.clone());
        }
        self.add_rule(path, access);
    }

    /// Where a job's lookup of `path` ends, if it passes a symbolic link that the job can't see.
    fn find_concealed_alias(&self, path: &Path) -> Option<PathBuf> {
        // A link loop does not exist, so the recursion ends.
        let link = path.ancestors().filter(|entry| entry.is_symlink()).last().filter(|_| path.exists())?;
        let rest = path.strip_prefix(link).ok()?;
        let directory = resolve_links(link.parent()?).0;
        let entry = directory.join(link.file_name()?);
        if self.is_concealed(&entry) {
            return Some(entry.join(rest).components().collect());
        }
        let target: PathBuf = directory.join(entry.read_link().ok()?).join(rest).components().collect();
        self.find_concealed_alias(&target)
    }

    fn is_concealed(&self, physical: &Path) -> bool {
        let mut rules = physical.ancestors().filter_map(|path| Some((path, self.plan.rules.get(path)?)));
        let is_concealing = |(path, access): (&Path, &Access)| match access {
            Access::Hidden => Some(true),
            Access::Bind { source, .. } => Some(source != path),
            // One that can't be mounted is empty.
            Access::Layer { .. } => Some(true),
            Access::ReadOnly => None,
        };
        rules.find_map(is_concealing).unwrap_or(false)
    }

    fn add_layer(&mut self, path: &Path, job: &JobDirectories) {
        if path.is_dir() {
            let storage = job.storage.join(crate::model::Digest::of(path.as_os_str().as_encoded_bytes()).0);
            self.add_rule(path, Access::Layer { storage });
        }
    }

    fn hide(&mut self, path: &Path) {
        self.add_rule(path, Access::Hidden);
    }

    /// Lifts what hides `path`. What is read-only stays so.
    fn expose(&mut self, path: &Path) {
        let (physical, _) = resolve_links(path);
        if self.plan.rules.get(&physical) == Some(&Access::Hidden) {
            self.plan.rules.insert(physical.clone(), Access::ReadOnly);
        }
        if self.is_concealed(&physical) || self.find_concealed_alias(path).is_some() {
            self.reveal(path, false);
        }
    }
}

fn is_renamable(path: &Path) -> bool {
    path.parent().is_some_and(|parent| nix::unistd::access(parent, nix::unistd::AccessFlags::W_OK).is_ok())
}

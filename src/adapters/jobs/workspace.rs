//! Gives a job its worktree, its part of the build cache and its mount plan.

use super::spec::JobCache;
use super::{JobDirectory, LocalJobs};
use crate::adapters::agent::list_settings_paths;
use crate::adapters::git::Mirror;
use crate::adapters::isolation::{JobDirectories, MountPlan, Planner, find_isolation_problem};
use crate::adapters::workspace::{BuildCache, CacheSettings, CacheUse, Checkout, Slot, find_cache_problem};
use crate::config::{Config, Isolation};
use crate::formats::release::version_files::set_versions;
use crate::model::globs::Globs;
use crate::model::{
    Digest, ErrorContext, JobId, JobKind, JobRequest, Oid, PortError, PortResult, Version, WORK_DIRECTORY,
};
use crate::util::files::Files;
use crate::util::overlay::Overlay;
use crate::util::process::get_own_program;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The directories of one job.
pub struct JobPaths {
    pub worktree: PathBuf,
    pub tmp: PathBuf,
    /// `AIDLC_CACHE`.
    pub cache: PathBuf,
}

pub struct Workspace {
    slot: Slot,
    is_isolated: bool,
    pub on_host: JobPaths,
    /// The same directories, as the job sees them.
    pub in_job: JobPaths,
    pub cache: Option<JobCache>,
    pub skips_setup: bool,
}

/// Why no job can start with the `[workspace]` settings.
pub fn find_workspace_problem(config: &Config, mirror: &Mirror) -> PortResult<Option<String>> {
    let workspace = &config.workspace;
    if workspace.isolation != Isolation::None
        && let Some(problem) = find_isolation_problem()
    {
        return Ok(Some(problem));
    }
    if workspace.cache.is_empty() || !mirror.has_fetched() {
        return Ok(None);
    }
    find_cache_problem(mirror, mirror.fetched()?.base, &workspace.cache)
}

impl LocalJobs {
    pub(super) fn create_workspace(&self, request: &JobRequest, directory: &JobDirectory) -> PortResult<Workspace> {
        let context = format_args!("set up the job {}", directory.0.display());
        let settings = &self.config.workspace;
        // A publish has credentials and no isolation, so it shares no file with any other job.
        let is_publish = matches!(request.task, JobKind::Publish(_));
        let is_isolated = settings.isolation != Isolation::None && !is_publish;
        if is_isolated && let Some(problem) = find_isolation_problem() {
            return Err(PortError::local(problem));
        }
        let slot = if is_publish { self.pool.find_slot(&request.id) } else { self.claim_slot(request, directory)? };
        let has_cache = !is_publish
            && !settings.cache.is_empty()
            && find_cache_problem(&self.mirror, request.checkout.commit, &settings.cache)?.is_none();
        let visible = if has_cache && is_isolated { self.pool.get_shared_path() } else { slot.clone() };
        let list_paths = |slot: &Slot| JobPaths {
            worktree: slot.get_worktree(),
            tmp: slot.get_scratch().join("tmp"),
            cache: match request.task {
                JobKind::Agent { .. } => self.cache(&request.execution),
                _ => slot.get_scratch().join("cache"),
            },
        };
        let (on_host, in_job) = (list_paths(&slot), list_paths(&visible));
        let cache = has_cache.then(|| self.create_cache_settings(request.checkout.commit, &visible)).transpose()?;

        self.trash.discard(&slot.get_scratch()).context(context)?;
        let index = directory.path(JobDirectory::INDEX);
        let checkout =
            Checkout { mirror: &self.mirror, trash: &self.trash, slot: &slot, work: request.checkout, index: &index };
        let cache_use = checkout.prepare_worktree(cache.as_ref().filter(|_| !request.is_cold))?;
        let own_files = on_host.worktree.join(WORK_DIRECTORY);
        self.trash.discard(&own_files).context(context)?;
        for needed in [&on_host.tmp, &on_host.cache, &own_files] {
            fs::create_dir_all(needed).context(context)?;
        }
        // It overrides a negated pattern in the repository's `.gitignore`, which `info/exclude` doesn't.
        fs::write(own_files.join(".gitignore"), "*\n").context(context)?;

        let is_source = matches!(&request.task, JobKind::Checks(names) if !names.is_empty());
        let source = is_source.then_some((slot.0.clone(), self.mirror.tree_of(request.checkout.commit)?));
        let cache = cache.map(|settings| JobCache { settings, is_warm: cache_use != CacheUse::Cold, source });
        Ok(Workspace { slot, is_isolated, on_host, in_job, cache, skips_setup: cache_use == CacheUse::WarmWithSetup })
    }

    fn claim_slot(&self, request: &JobRequest, directory: &JobDirectory) -> PortResult<Slot> {
        let is_finished = |owner: &JobId| {
            let owner = JobDirectory::of(&self.config.state_dir, owner);
            !owner.0.exists() || owner.has(JobDirectory::DISPOSABLE) && owner.has(JobDirectory::OUTCOME)
        };
        let claim = || {
            if matches!(request.task, JobKind::Checks(_)) {
                fs::write(directory.path(JobDirectory::DISPOSABLE), "")?;
            }
            self.pool.claim_slot(&request.id, is_finished)
        };
        claim().context(format_args!("claim a worktree in {}", self.config.state_dir.join("work").display()))
    }

    fn create_cache_settings(&self, commit: Oid, visible: &Slot) -> PortResult<CacheSettings> {
        let (workspace, limits) = (&self.config.workspace, &self.config.limits);
        Ok(CacheSettings {
            directory: BuildCache::locate(&self.config.state_dir),
            key: Digest::of(format!("{} {:?} {:?}", visible.0.display(), workspace.cache, workspace.setup)),
            patterns: workspace.cache.to_vec(),
            setup_digest: self.mirror.with_files(commit, |files| self.hash_setup_inputs(files))?,
            max_bytes: limits.cache_mb.saturating_mul(1 << 20),
            min_free_bytes: limits.free_disk_mb.saturating_mul(1 << 20),
            // The base's, and those of the candidates that may land on it.
            max_snapshots: 2 * limits.parallel + 1,
        })
    }

    /// Ignores the project's own version, which each release changes in manifests and lock files. None if an input
    /// without a wildcard is not in the tree, since the file that setup does read could then change unnoticed.
    fn hash_setup_inputs(&self, files: &dyn Files) -> Option<Digest> {
        let patterns = Some(&self.config.workspace.setup_inputs).filter(|patterns| !patterns.is_empty())?;
        let (packages, version) = (self.config.release.list_packages(), Version::new(0, 0, 1));
        let mut overlay = Overlay::new(files);
        let is_edited =
            set_versions(&mut overlay, &packages.iter().map(|package| (package, &version)).collect::<Vec<_>>());
        let files = if is_edited.is_ok() { &overlay } else { files };
        let globs = Globs::new(patterns).ok()?;
        let are_files = patterns.iter().all(|path| matches!(files.bytes(path), Ok(Some(_))));
        let paths = if are_files { patterns.to_vec() } else { files.paths().ok()? };
        let is_present = |input: &String| paths.iter().any(|path| Path::new(path).starts_with(input));
        if !patterns.iter().all(|input| input.contains(['*', '?', '[', '{']) || is_present(input)) {
            return None;
        }
        let mut digests = Vec::new();
        for path in paths.into_iter().filter(|path| are_files || globs.matches(path)) {
            digests.push((Digest::of(files.bytes(&path).ok()??), path));
        }
        (!digests.is_empty()).then(|| Digest::of(format!("{digests:?}")))
    }

    /// None for a job without isolation. `env` is the job's environment.
    pub(super) fn create_mount_plan(
        &self,
        request: &JobRequest,
        workspace: &Workspace,
        env: &BTreeMap<String, String>,
    ) -> Option<(PathBuf, MountPlan)> {
        let Workspace { slot, on_host, in_job, is_isolated: true, .. } = workspace else { return None };
        let storage = slot.get_scratch().join("layers");
        let _ = fs::create_dir(&storage);
        let agent_settings = match &request.task {
            JobKind::Agent { packet, .. } if self.config.workspace.isolation == Isolation::Strict => {
                list_settings_paths(self.config.profile_for(packet).format, env)
            }
            _ => Vec::new(),
        };
        // The supervisor reads the agent's usage there, so it must be the host's directory.
        agent_settings.first().into_iter().for_each(|directory| drop(fs::create_dir_all(directory)));
        let pairs =
            [(&in_job.worktree, &on_host.worktree), (&in_job.tmp, &on_host.tmp), (&in_job.cache, &on_host.cache)];
        let directories = JobDirectories {
            writable: pairs.map(|(path, source)| (path.clone(), source.clone())).to_vec(),
            readable: vec![self.mirror.path().join("objects")],
            layered: vec![self.mirror.get_lfs_storage()],
            storage,
            agent_settings,
        };
        let plan = Planner::new(&self.config, &self.paths, &self.env).create_plan(get_own_program(), &directories);
        Some((in_job.worktree.clone(), plan))
    }
}

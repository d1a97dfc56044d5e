//! The `JobRunner` port on this machine.

use super::preparation::{EVIDENCE, Preparation};
use super::spec::{AGENT, Private, Spec};
use super::workspace::find_workspace_problem;
use super::{JobDirectory, log_reader, sweep};
use crate::adapters::git::{Baseline, Mirror, Worktree};
use crate::adapters::secrets::Environment;
use crate::adapters::workspace::{BuildCache, Pool, Trash};
use crate::config::{Config, ConfigPaths};
use crate::model::WORK_DIRECTORY;
use crate::model::{
    Changeset, Cost, CostBasis, ErrorContext, Evidence, ExecutionId, ExitReason, HostProblem, JobId, JobLog, JobOutput,
    JobProgress, JobRequest, JobStatus, LogChunk, LogRange, MAX_EVIDENCE_BYTES, Outcome, Packet, PortError, PortResult,
};
use crate::ports::JobRunner;
use crate::util::{cancellation, files, process};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;
use std::{fs, thread};

pub struct LocalJobs {
    pub(super) config: Arc<Config>,
    pub(super) env: Arc<Environment>,
    pub(super) mirror: Arc<Mirror>,
    pub(super) paths: ConfigPaths,
    pub(super) pool: Pool,
    alarm: Sender<()>,
    watched: Mutex<HashSet<JobId>>,
    pub(super) trash: Trash,
}

impl LocalJobs {
    pub fn new(
        config: Arc<Config>,
        env: Arc<Environment>,
        mirror: Arc<Mirror>,
        paths: ConfigPaths,
        alarm: Sender<()>,
    ) -> Self {
        process::get_own_program();
        let pool = Pool::new(&config.state_dir);
        let trash = Trash::new(config.state_dir.join("trash"));
        Self { config, env, mirror, paths, pool, alarm, watched: Mutex::default(), trash }
    }

    fn folder(&self, id: &JobId) -> JobDirectory {
        JobDirectory::of(&self.config.state_dir, id)
    }

    pub(super) fn cache(&self, execution: &ExecutionId) -> PathBuf {
        self.config.state_dir.join("cache").join(&execution.0)
    }

    fn free_disk_mb(&self) -> PortResult<u64> {
        Ok(files::measure_free_bytes(&self.config.state_dir).context("measure the free disk space")? >> 20)
    }

    /// Deletes what only saves time, until `needed_mb` are free.
    fn free_disk_space(&self, needed_mb: u64) -> PortResult<()> {
        let remove_slots = || self.pool.remove_idle_slots(&self.trash, |_| true);
        let clear_cache = || BuildCache::new(&BuildCache::locate(&self.config.state_dir)).clear();
        for step in [&(|| Ok(())) as &dyn Fn() -> std::io::Result<()>, &remove_slots, &clear_cache] {
            if self.free_disk_mb()? < needed_mb {
                step().context("free disk space")?;
                self.trash.empty_now();
            }
        }
        Ok(())
    }

    /// Wakes the driver the moment that the supervisor lets go of its lock.
    fn watch(&self, id: &JobId) {
        if self.watched.lock().insert(id.clone()) {
            let lock = self.folder(id).path(JobDirectory::LOCK);
            let alarm = self.alarm.clone();
            thread::spawn(move || {
                let _ = fs::File::open(lock).and_then(|file| file.lock_shared());
                alarm.send(())
            });
        }
    }

    /// A free lock shows only that the supervisor is gone; its processes may not be.
    fn recover_lost_job(&self, folder: &JobDirectory) -> PortResult<Outcome> {
        let spec: Option<Spec> = folder.read(JobDirectory::SPEC)?;
        if spec.as_ref().is_some_and(|spec| !sweep::clear(&spec.marker, None, Instant::now())) {
            return Err(PortError::local(format!("processes of the job in {} won't end", folder.0.display())));
        }
        let agent = spec.iter().flat_map(|spec| &spec.commands).find_map(|command| command.agent.as_ref());
        let progress = folder.progress().unwrap_or_default();
        let assumed = agent.map(|agent| Cost { usd: agent.metering.assumed, basis: CostBasis::Assumed });
        let cost = assumed.filter(|_| progress.command != AGENT).unwrap_or(progress.cost);
        let outcome = Outcome {
            ending: ExitReason::Lost,
            command: progress.command,
            cost,
            last_message: progress.last_message,
            ..Outcome::default()
        };
        folder.write(JobDirectory::OUTCOME, &outcome).map(|()| outcome)
    }

    fn read_evidence(&self, worktree: &Path, folder: &JobDirectory) -> Result<Evidence, String> {
        let path = worktree.join(WORK_DIRECTORY).join(EVIDENCE);
        let problem = |what: &dyn std::fmt::Display| format!("{WORK_DIRECTORY}/{EVIDENCE} {what}");
        let file = path.symlink_metadata().map_err(|_| problem(&"was not written"))?;
        // A link could make aidlc read a file that the worker's sandbox hides.
        if !file.is_file() || worktree.join(WORK_DIRECTORY).is_symlink() {
            return Err(problem(&"is not a plain file"));
        }
        if file.len() > MAX_EVIDENCE_BYTES {
            return Err(problem(&format_args!("is larger than {} MiB", MAX_EVIDENCE_BYTES >> 20)));
        }
        let text =
            self.env.redactor().redact(&String::from_utf8_lossy(&fs::read(&path).map_err(|error| problem(&error))?));
        let _ = fs::write(folder.path(EVIDENCE), &text);
        Evidence::parse(&text).map_err(|error| problem(&format_args!("is not valid: {error}")))
    }
}

fn read_baseline(folder: &JobDirectory) -> Baseline {
    let get_modified_time = |name| fs::metadata(folder.path(name)).and_then(|file| file.modified());
    let time = get_modified_time(JobDirectory::BASELINE).or_else(|_| get_modified_time(JobDirectory::SPEC));
    Baseline {
        tree: fs::read_to_string(folder.path(JobDirectory::BASELINE)).ok().and_then(|tree| tree.parse().ok()),
        time: time.unwrap_or(std::time::UNIX_EPOCH),
    }
}

impl JobRunner for LocalJobs {
    fn find_stop_file(&self) -> PortResult<Option<String>> {
        Ok(files::present(&self.paths.stop_files()).next().map(|file| file.display().to_string()))
    }

    fn find_host_problem(&self, packet: &Box<Packet>) -> PortResult<Option<HostProblem>> {
        let path = self.env.get("PATH");
        let commands = [&self.config.profile_for(packet).command, &self.config.workspace.wrapper];
        // A relative path that isn't beside the config is in the repository, and found at the start.
        let programs = commands.into_iter().filter_map(|command| command.as_ref()?.program());
        let mut findable = programs.filter(|program| program.starts_with('/') || !program.contains(['/', '{']));
        if let Some(program) = findable.find(|program| which::which_in(program, path, "/").is_err()) {
            let what = format!("`{program}` is not an executable file, or not on PATH ({})", path.unwrap_or("unset"));
            return Ok(Some(HostProblem::AgentMissing(what)));
        }
        let needed = self.config.limits.free_disk_mb;
        self.free_disk_space(needed)?;
        let free = self.free_disk_mb()?;
        if free < needed {
            return Ok(Some(HostProblem::DiskLow(format!(
                "{free} MB are free, and `limits.free_disk_mb` is {needed}"
            ))));
        }
        Ok(find_workspace_problem(&self.config, &self.mirror)?.map(HostProblem::InvalidWorkspace))
    }

    fn get_job_status(&self, id: &JobId) -> PortResult<JobStatus> {
        let folder = self.folder(id);
        if folder.is_running() {
            self.watch(id);
            return Ok(JobStatus::Running);
        }
        self.watched.lock().remove(id);
        Ok(match folder.read(JobDirectory::OUTCOME)? {
            Some(outcome) => JobStatus::Ended(outcome),
            None if folder.has(JobDirectory::STARTED) => JobStatus::Ended(Box::new(self.recover_lost_job(&folder)?)),
            None => JobStatus::NotStarted,
        })
    }

    fn start_job(&self, order: &JobRequest) -> PortResult<()> {
        let folder = self.folder(&order.id);
        let what = format_args!("set up the job {}", folder.0.display());
        fs::create_dir_all(&folder.0).context(what)?;
        // A started job's supervisor holds the lock until the job ends.
        let lock = loop {
            let lock = files::try_lock(&folder.path(JobDirectory::LOCK)).context(what)?;
            if folder.has(JobDirectory::STARTED) {
                return Ok(());
            }
            match lock {
                Some(lock) => break lock,
                None => cancellation::sleep_until(Instant::now() + cancellation::POLL_INTERVAL).context(what)?,
            }
        };
        let workspace = self.create_workspace(order, &folder)?;
        let (spec, env) = Preparation { jobs: self, order, folder: &folder, workspace: &workspace }.finish()?;
        folder.write(JobDirectory::SPEC, &spec)?;
        let isolation = self.create_mount_plan(order, &workspace, &env);
        let secrets = self.env.redactor().pairs().to_vec();
        let private = serde_json::to_vec(&Private { env, secrets, isolation, cache: workspace.cache }).context(what)?;
        // After a cancellation, the redactor may lack the forge token.
        cancellation::check_cancelled().context(what)?;

        // The lock travels as the supervisor's stdout, so it is never free between the two. This process opens every
        // file with close-on-exec, so no other job's supervisor inherits it.
        let errors = fs::File::create(folder.path("supervisor.err")).context(what)?;
        let mut command = Command::new(process::get_own_program());
        command.arg("supervise").arg(&folder.0).env_clear().current_dir(&folder.0);
        let mut child = command.stdin(Stdio::piped()).stdout(lock).stderr(errors).spawn().context(what)?;
        let sent = child.stdin.take().map(|mut stdin| std::io::Write::write_all(&mut stdin, &private));
        thread::spawn(move || child.wait());
        sent.transpose().map(drop).context(what)
    }

    fn cancel_job(&self, id: &JobId) -> PortResult<()> {
        fs::write(self.folder(id).path(JobDirectory::CANCEL), "").context(format_args!("cancel the job {id}"))
    }

    fn collect_output(&self, id: &JobId, checkout: &Changeset) -> PortResult<JobOutput> {
        let folder = self.folder(id);
        let worktree = self.pool.find_slot(id).get_worktree();
        let only_setup_ran = folder.has("setup.log") && !folder.has(JobDirectory::LOG) && !folder.has("prepare.log");
        // With the worktree gone, an empty snapshot would read as deleting every file.
        let is_whole = worktree.symlink_metadata().is_ok_and(|found| found.is_dir()) && folder.has(JobDirectory::INDEX);
        let commit = if is_whole && !only_setup_ran {
            let tree = Worktree { folder: &worktree, index: &folder.path(JobDirectory::INDEX), work: *checkout };
            self.mirror.snapshot(tree, read_baseline(&folder), &id.work_ref())?
        } else {
            self.mirror.keep(&id.work_ref(), checkout.commit)?;
            checkout.commit
        };
        Ok(JobOutput { commit, evidence: self.read_evidence(&worktree, &folder) })
    }

    fn delete_job(&self, id: &JobId) -> PortResult<()> {
        let _ = fs::remove_file(self.folder(id).path(JobDirectory::INDEX));
        self.pool.release_slot(id, &self.trash).context(format_args!("remove the worktree of {id}"))
    }

    fn get_job_progress(&self, id: &JobId) -> PortResult<JobProgress> {
        let directory = self.folder(id);
        let is_running = directory.is_running();
        let get_report_age = || directory.path(JobDirectory::PROGRESS).metadata().ok()?.modified().ok()?.elapsed().ok();
        let report_age = if is_running { get_report_age() } else { None };
        Ok(JobProgress { is_running, progress: directory.progress().unwrap_or_default(), report_age })
    }

    fn list_logs(&self, id: &JobId, is_raw: &bool) -> PortResult<Vec<JobLog>> {
        Ok(log_reader::list_logs(&self.folder(id), *is_raw))
    }

    fn read_log(&self, log: &JobLog, range: &LogRange) -> PortResult<LogChunk> {
        log_reader::read_log(log, *range)
    }

    fn delete_logs(&self, id: &JobId) -> PortResult<()> {
        files::remove_tree(&self.folder(id).0).context(format_args!("delete the logs of {id}"))
    }

    fn delete_cache(&self, execution: &ExecutionId) -> PortResult<()> {
        self.trash.discard(&self.cache(execution)).context(format_args!("remove the cache of {execution}"))
    }
}

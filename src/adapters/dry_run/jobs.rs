//! Jobs that start no process: each ends at once, and the agent's work is a made-up file in scope.

use crate::adapters::git::Mirror;
use crate::model::globs::Globs;
use crate::model::{
    Changeset, Cost, Evidence, ExecutionId, ExitReason, HostProblem, JobId, JobKind, JobOutput, JobRequest, JobStatus,
    Oid, Outcome, Packet, PortError, PortResult, Usd,
};
use crate::ports::JobRunner;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Failing {
    /// Every check fails on the work, and passes on the base
    Check,
    /// The agent spends its whole budget
    Budget,
    /// The agent is told to slow down
    SlowDown,
    /// Publishing fails after the tag is pushed
    Release,
}

pub struct DryRunJobs {
    /// Answers the questions that start nothing.
    real: Arc<dyn JobRunner>,
    mirror: Arc<Mirror>,
    failing: Option<Failing>,
    started: Mutex<HashMap<JobId, JobRequest>>,
}

impl DryRunJobs {
    pub fn new(real: Arc<dyn JobRunner>, mirror: Arc<Mirror>, failing: Option<Failing>) -> Self {
        Self { real, mirror, failing, started: Mutex::default() }
    }

    fn outcome(&self, order: &JobRequest) -> Outcome {
        let failed = || ExitReason::Failed("failed, as --fail asked".into());
        let (command, ending, usd) = match (&order.task, self.failing) {
            (JobKind::Agent { allowance, .. }, Some(Failing::Budget)) => {
                ("agent", ExitReason::OverBudget, *allowance + Usd::dollars(1))
            }
            (JobKind::Agent { .. }, Some(Failing::SlowDown)) => ("agent", ExitReason::SlowDown(None), Usd::ZERO),
            (JobKind::Checks(names), Some(Failing::Check)) if !order.checkout.is_empty() => {
                (names.first().map_or("", String::as_str), failed(), Usd::ZERO)
            }
            (JobKind::Publish(_), Some(Failing::Release)) => ("publish", failed(), Usd::ZERO),
            _ => ("", ExitReason::Finished, Usd::ZERO),
        };
        Outcome { ending, command: command.into(), cost: Cost { usd, ..Cost::default() }, ..Outcome::default() }
    }

    /// A path that the glob matches.
    fn path_for(&self, glob: &str, commit: Oid) -> PortResult<String> {
        let chosen = crate::util::text::pattern(r"\{([^,}]*)[^}]*\}|\[(.)[^\]]*\]").replace_all(glob, "$1$2");
        let path = chosen.replace("**/", "").replace("**", "*").replace('*', "dry-run").replace('?', "x");
        let path = path.trim_start_matches("./").trim_start_matches('/');
        let is_folder = path.ends_with('/') || self.mirror.entry(commit, path)?.is_some_and(|entry| entry.is_folder());
        Ok(if is_folder {
            format!("{}/dry-run", path.trim_end_matches('/')).trim_start_matches("./").into()
        } else {
            path.into()
        })
    }

    fn simulate_work(&self, packet: &Packet, checkout: Changeset) -> PortResult<Oid> {
        let forbidden = Globs::any_case(&packet.forbidden_paths).map_err(PortError::local)?;
        let paths = |globs: &[String]| {
            globs.iter().map(|glob| self.path_for(glob, checkout.commit)).collect::<PortResult<Vec<_>>>()
        };
        let allowed = paths(&packet.allowed_paths)?.into_iter().find(|path| !forbidden.matches(path));
        let mut edits = Vec::new();
        for path in
            [paths(&packet.docs)?, paths(&packet.outputs)?, vec![allowed.unwrap_or(format!("dry-run-{}", packet.item))]]
                .concat()
        {
            // A blank line changes a file without breaking it, if it is a version file.
            let before = self.mirror.with_files(checkout.commit, |files| files.read(&path).ok().flatten())?;
            edits.push((path, before.unwrap_or_default() + "\n"));
        }
        self.mirror.edit(checkout.commit, &edits)
    }
}

impl JobRunner for DryRunJobs {
    fn find_stop_file(&self) -> PortResult<Option<String>> {
        self.real.find_stop_file()
    }

    fn find_host_problem(&self, packet: &Box<Packet>) -> PortResult<Option<HostProblem>> {
        self.real.find_host_problem(packet)
    }

    fn get_job_status(&self, id: &JobId) -> PortResult<JobStatus> {
        Ok(self
            .started
            .lock()
            .get(id)
            .map_or(JobStatus::NotStarted, |order| JobStatus::Ended(Box::new(self.outcome(order)))))
    }

    fn start_job(&self, order: &JobRequest) -> PortResult<()> {
        self.started.lock().insert(order.id.clone(), order.clone());
        Ok(())
    }

    fn cancel_job(&self, _: &JobId) -> PortResult<()> {
        Ok(())
    }

    fn collect_output(&self, id: &JobId, checkout: &Changeset) -> PortResult<JobOutput> {
        let Some(JobKind::Agent { packet, .. }) = self.started.lock().get(id).map(|order| order.task.clone()) else {
            return Ok(JobOutput { commit: checkout.commit, evidence: Err("not an agent's job".into()) });
        };
        let criteria: Vec<_> =
            packet.criteria.iter().map(|criterion| serde_json::json!({"n": criterion.n, "met": true})).collect();
        let evidence =
            serde_json::json!({"status": "done", "summary": "A dry run: no agent ran.", "criteria": criteria});
        Ok(JobOutput {
            commit: self.simulate_work(&packet, *checkout)?,
            evidence: Evidence::parse(&evidence.to_string()),
        })
    }

    fn delete_job(&self, id: &JobId) -> PortResult<()> {
        self.started.lock().remove(id);
        Ok(())
    }

    fn delete_cache(&self, _: &ExecutionId) -> PortResult<()> {
        Ok(())
    }
}

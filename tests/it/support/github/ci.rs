//! Workflow runs, their jobs as check runs, and commit statuses.

use super::{Model, full};
use crate::support::http::{Request, Response};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Instant;

const ACTIONS_APP: &str = "github-actions";

#[derive(Clone)]
pub struct Job {
    pub id: u64,
    pub name: String,
    /// One of GitHub's, or `pending`, or `no_runner` for a failure with no step run.
    pub conclusion: String,
}

#[derive(Clone)]
pub struct WorkflowRun {
    pub id: u64,
    pub workflow: String,
    pub commit: String,
    pub branch: String,
    pub event: &'static str,
    /// Any app but Actions has check runs, and no workflow run.
    pub app: &'static str,
    /// Replaces the conclusion that follows from the jobs.
    pub conclusion: Option<&'static str>,
    pub jobs: Vec<Job>,
    completes_at: Instant,
}

fn progress(conclusion: &str, mut fields: Value) -> Value {
    (fields["status"], fields["conclusion"]) = match conclusion {
        "pending" => ("in_progress".into(), Value::Null),
        "no_runner" => ("completed".into(), "failure".into()),
        _ => ("completed".into(), conclusion.into()),
    };
    fields
}

impl WorkflowRun {
    fn get_job_conclusion<'a>(&self, job: &'a Job) -> &'a str {
        if Instant::now() < self.completes_at { "pending" } else { &job.conclusion }
    }

    fn get_conclusion(&self) -> &str {
        let has_job_with = |conclusion: &&str| self.jobs.iter().any(|job| self.get_job_conclusion(job) == *conclusion);
        let worst =
            ["pending", "failure", "no_runner", "cancelled", "success", "skipped"].into_iter().find(has_job_with);
        self.conclusion.or(worst).unwrap_or("success")
    }

    fn json(&self) -> Value {
        let (name, workflow_id) = (&self.workflow, self.workflow.bytes().map(u64::from).sum::<u64>());
        let fields = json!({"id": self.id, "name": name, "path": format!(".github/workflows/{name}.yml"), "workflow_id": workflow_id,
            "check_suite_id": self.id, "event": self.event, "head_sha": self.commit, "head_branch": self.branch});
        full("workflow-run", progress(self.get_conclusion(), fields))
    }

    fn job_json(&self, job: &Job) -> Value {
        let step = json!({"name": "Run tests", "status": "completed", "conclusion": null, "number": 1});
        let steps = if job.conclusion == "no_runner" { vec![] } else { vec![step] };
        full(
            "job",
            progress(
                self.get_job_conclusion(job),
                json!({"id": job.id, "run_id": self.id, "name": job.name, "steps": steps}),
            ),
        )
    }

    fn check_run_json(&self, job: &Job) -> Value {
        let app = full("integration", json!({"id": self.app.len(), "slug": self.app}));
        full(
            "check-run",
            progress(
                self.get_job_conclusion(job),
                json!({"id": job.id, "name": job.name, "check_suite": {"id": self.id}, "app": app}),
            ),
        )
    }
}

impl Model {
    pub fn add_run(&mut self, commit: &str, workflow: &str, jobs: &[(&str, &str)]) {
        let jobs = jobs
            .iter()
            .map(|&(name, conclusion)| Job { id: self.id(), name: name.into(), conclusion: conclusion.into() })
            .collect();
        let run = WorkflowRun {
            id: self.id(),
            workflow: workflow.into(),
            commit: commit.into(),
            branch: String::new(),
            event: "pull_request",
            app: ACTIONS_APP,
            conclusion: None,
            jobs,
            completes_at: Instant::now() + self.ci_duration,
        };
        self.runs.push(run);
    }

    /// The run that was added last.
    pub fn get_last_run(&mut self) -> &mut WorkflowRun {
        self.runs.last_mut().unwrap()
    }

    pub fn add_status(&mut self, commit: &str, context: &str, state: &str) {
        self.statuses.retain(|(known, status)| known != commit || status["context"] != context);
        self.statuses.push((
            commit.into(),
            json!({"context": context, "state": state, "description": format!("{context} says {state}"), "created_at": jiff::Timestamp::now()}),
        ));
    }

    /// Starts CI on the new heads of pull requests.
    pub fn refresh(&mut self) {
        self.refresh_pulls();
        let open_pulls = self.pulls.iter().filter(|pull| !pull.closed);
        let triggers: Vec<_> = open_pulls.map(|pull| (pull.head.clone(), pull.draft && self.skips_drafts)).collect();
        for trigger in triggers {
            if self.tested.contains(&trigger) {
                continue;
            }
            self.tested.push(trigger.clone());
            let (commit, is_skipped) = trigger;
            if is_skipped {
                self.add_run(&commit, "ci", &[("test", "skipped")]);
            } else {
                let mut ci = self.ci.take().unwrap();
                ci(self, &commit);
                self.ci = Some(ci);
            }
        }
    }

    /// The name of each check on `commit`, and whether GitHub counts it as passed. A workflow's newest run decides,
    /// even if its jobs were skipped.
    pub(super) fn list_check_results(&self, commit: &str) -> Vec<(&str, bool)> {
        let runs = self.runs.iter().filter(|run| run.commit == commit);
        let newest_runs: BTreeMap<_, _> = runs.map(|run| ((&run.workflow, run.event), run)).collect();
        let mut results = Vec::new();
        for run in newest_runs.into_values() {
            let has_passed = |job| ["success", "skipped", "neutral"].contains(&run.get_job_conclusion(job));
            results.extend(run.jobs.iter().map(|job| (job.name.as_str(), has_passed(job))));
        }
        let statuses = self.statuses.iter().filter(|(known, _)| known == commit);
        results.extend(statuses.map(|(_, status)| (status["context"].as_str().unwrap(), status["state"] == "success")));
        results
    }

    pub(super) fn has_passed(&self, commit: &str, check_name: &str) -> bool {
        self.list_check_results(commit).contains(&(check_name, true))
    }

    pub(super) fn route_ci(&mut self, request: &Request, parts: &[&str]) -> Option<Response> {
        let runs_of = |commit: String| self.runs.iter().rev().filter(move |run| run.commit == commit);
        let job = |id: &str| {
            self.runs.iter().find_map(|run| Some((run, run.jobs.iter().find(|job| job.id.to_string() == id)?)))
        };
        Some(match (request.method.as_str(), parts) {
            ("GET", ["commits", _, "check-runs"]) if self.fine_grained => {
                Response::message(403, "Resource not accessible by personal access token")
            }
            ("GET", ["commits", commit, "check-runs"]) => {
                let all =
                    runs_of(commit.to_string()).flat_map(|run| run.jobs.iter().map(|job| run.check_run_json(job)));
                self.page(request, all.collect(), Some((json!({}), "check_runs")))
            }
            ("GET", ["commits", commit, "status"]) => {
                let all = self
                    .statuses
                    .iter()
                    .filter(|(known, _)| known == commit)
                    .map(|(_, status)| full("simple-commit-status", status.clone()));
                self.page(
                    request,
                    all.collect(),
                    Some((full("combined-commit-status", json!({"state": "pending", "sha": commit})), "statuses")),
                )
            }
            ("GET", ["actions", "runs"]) => {
                let all = runs_of(request.query["head_sha"].clone())
                    .filter(|run| run.app == ACTIONS_APP)
                    .filter(|run| request.query.get("branch").is_none_or(|branch| run.branch == *branch));
                self.page(request, all.map(WorkflowRun::json).collect(), Some((json!({}), "workflow_runs")))
            }
            ("GET", ["actions", "runs", id, "jobs"]) => {
                let run = self.runs.iter().find(|run| run.id.to_string() == *id)?;
                self.page(request, run.jobs.iter().map(|job| run.job_json(job)).collect(), Some((json!({}), "jobs")))
            }
            ("GET", ["actions", "jobs", id]) => job(id).map(|(run, job)| Response::json(200, run.job_json(job)))?,
            ("GET", ["actions", "jobs", id, "logs"]) => {
                Response::text(302, "").with("location", format!("{}/logs/{id}", self.url))
            }
            ("GET", ["logs", id]) => {
                let noise = |what: &str| format!("2027-01-01T00:00:00.0000000Z {what}\n").repeat(200);
                let failure = format!(
                    "2027-01-01T00:00:01.0000000Z assertion failed in {} (token {})\n",
                    job(id)?.1.name,
                    self.token
                );
                let step = format!(
                    "##[group]Run tests\n{failure}{}##[error]Process completed with exit code 1.\n",
                    noise("test ... ok")
                );
                Response::text(200, &[noise("Setting up"), step, noise("Cleaning up")].concat())
            }
            ("POST", ["actions", "runs", id, "rerun-failed-jobs"]) => {
                let at = self.runs.iter().position(|run| run.id.to_string() == *id)?;
                for job in self.runs[at].jobs.iter_mut().filter(|job| job.conclusion != "success") {
                    (job.id, job.conclusion) = (job.id + 10_000, "success".into());
                }
                Response::json(201, json!({}))
            }
            _ => return None,
        })
    }
}

//! An item's logs, in the order that they were written.

use crate::model::{AttemptId, Execution, JobId, JobLog, PortResult};
use crate::ports::JobRunner;
use crate::util::text::bracketed;

pub struct AttemptLog {
    pub attempt: AttemptId,
    pub log: JobLog,
}

impl AttemptLog {
    pub fn format_heading(&self) -> String {
        format!("{} {}{}", self.attempt, self.log.name, bracketed(self.log.result.as_ref()))
    }
}

pub fn list_logs(jobs: &dyn JobRunner, execution: &Execution, is_raw: bool) -> PortResult<Vec<AttemptLog>> {
    let mut attempts: Vec<_> = execution.attempts.iter().map(|attempt| attempt.id.clone()).collect();
    if attempts.is_empty() {
        attempts.push(AttemptId(execution.id.0.clone()));
    }
    let mut logs = Vec::new();
    for attempt in attempts {
        let job_logs = jobs.list_logs(&JobId::of_attempt(execution.item(), &attempt), &is_raw)?;
        logs.extend(job_logs.into_iter().map(|log| AttemptLog { attempt: attempt.clone(), log }));
    }
    Ok(logs)
}

//! Runs one rule to its end on the calling thread, as a person's command needs.

use super::Scheduler;
use crate::config::Config;
use crate::model::error::{Error, Result};
use crate::model::{Now, PortError, PortResult, State};
use crate::ports::{Ports, Request, Response};
use crate::rules::{Context, Responses, RuleResult, RunOptions, Yield};
use std::time::Duration;

const MAX_REQUEUES: usize = 200;

/// Every response that one evaluation has had. Its own effects change none of them.
#[derive(Default)]
struct RecordedResponses {
    queries: Vec<(Request, PortResult<Response>)>,
    effects: Vec<(Request, PortResult<Response>)>,
}

impl Responses for RecordedResponses {
    fn find_query(&self, request: &Request, _: Duration) -> Option<std::result::Result<&Response, &PortError>> {
        self.queries.iter().find(|(recorded, _)| recorded == request).map(|(_, result)| result.as_ref())
    }

    fn list_effects(&self) -> &[(Request, PortResult<Response>)] {
        &self.effects
    }

    fn get_pass_start(&self) -> Duration {
        Duration::ZERO
    }
}

impl RecordedResponses {
    /// Never returns `Yield::Request`.
    fn evaluate<T>(
        &mut self,
        state: &State,
        config: &Config,
        ports: &Ports,
        now: Now,
        rule: impl Fn(Context) -> RuleResult<T>,
    ) -> RuleResult<T> {
        loop {
            let request = match rule(Context::new(state, config, &RunOptions::default(), now, self).ignore_pauses()) {
                Err(Yield::Request(request)) => *request,
                result => return result,
            };
            let result = ports.perform(&request);
            tracing::debug!(
                error = result.as_ref().err().map(|error| error.message.as_str()),
                "{}",
                request.get_name()
            );
            let recorded = if request.is_query() { &mut self.queries } else { &mut self.effects };
            recorded.push((request, result));
        }
    }
}

/// Replays `rule`, performing each request in turn, until it yields anything else. It commits nothing.
pub fn evaluate_rule<T>(
    state: &State,
    config: &Config,
    ports: &Ports,
    now: Now,
    rule: impl Fn(Context) -> RuleResult<T>,
) -> RuleResult<T> {
    RecordedResponses::default().evaluate(state, config, ports, now, rule)
}

impl Scheduler {
    /// Runs a rule that returns a value or commits. Returns None after a commit.
    fn execute<T>(&mut self, rule: impl Fn(Context) -> RuleResult<T>) -> Result<Option<T>> {
        let mut responses = RecordedResponses::default();
        let mut now = self.clock.now();
        for _ in 0..MAX_REQUEUES {
            self.reload_state()?;
            match responses.evaluate(&self.state, &self.wiring.config, &self.wiring.ports, now, &rule) {
                Ok(value) => return Ok(Some(value)),
                // If a run committed first, the responses are kept, so that no effect is repeated.
                Err(Yield::Commit(changes)) if !self.commit(&changes)? => {}
                Err(Yield::Commit(_)) => return Ok(None),
                Err(Yield::Failed(error, _)) => return Err(error.into()),
                Err(Yield::Refused(error)) => return Err(error),
                Err(Yield::Requeue | Yield::Wait(_) | Yield::Request(_)) => {
                    responses = RecordedResponses::default();
                    now = self.clock.now();
                }
            }
        }
        Err(Error::new("the ledger keeps changing").hint("run the command again"))
    }

    /// Runs a command that may change the state.
    pub fn run_command(&mut self, rule: impl Fn(Context) -> RuleResult) -> Result<()> {
        let result = self.execute(rule).map(drop);
        self.refresh();
        result
    }

    /// Runs a command that changes only the ledger, again while others change it first.
    pub fn run_ledger_command<T>(&mut self, rule: impl Fn(Context) -> RuleResult<T>) -> Result<T> {
        self.execute(rule)?.ok_or_else(|| Error::new("a ledger command changed the state").hint("report this as a bug"))
    }
}

//! A run: rounds and sleeps until its mode says to end.

use super::{Progress, Scheduler};
use crate::model::error::{Exit, Result};
use crate::model::{EventKind, Execution, ExecutionId, HOUR, Now, Phase, ReasonCode, Release, State};
use crate::policy::item_state::{self, ItemState};
use crate::rules::{self, Intake, RunOptions, ShutdownMode};
use std::time::Duration;

/// How often a sleeping scheduler looks for STOP, config edits and commands from other processes.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Until an item shows another state.
    Step,
    /// Until nothing can move without a person or a pause ending.
    UntilIdle,
    Forever,
}

pub struct Run<'a> {
    pub mode: Mode,
    pub intake: Intake,
    /// Says when a signal has asked the run to end.
    pub get_shutdown: &'a dyn Fn() -> Option<ShutdownMode>,
    /// Called a few times a second while the run waits.
    pub on_wait: &'a dyn Fn(&State),
    /// Called each time that a run in `Mode::Forever` runs out of work.
    pub on_idle: &'a dyn Fn(),
}

impl Scheduler {
    pub fn run(&mut self, run: Run) -> Result<Exit> {
        let mut options = RunOptions { intake: run.intake, shutdown: None, is_stepping: run.mode == Mode::Step };
        let mut exit = Exit::Fine;
        self.run_command(rules::end_local_pauses)?;
        let initial_states = self.list_item_states();
        let mut tick_started_at = self.clock.now();
        let mut reported_at = tick_started_at;
        let mut tick_length = self.get_time_until_tick(tick_started_at);
        let mut was_idle = false;
        loop {
            options.shutdown = (run.get_shutdown)().or(options.shutdown);
            options.intake = narrow_intake(options.intake, &self.state);
            let config_digest = self.wiring.config.digest.clone();
            let progress = self.poll(&options)?;
            let now = self.clock.now();
            let is_tick_due = run.mode == Mode::Forever && now.elapsed_since(tick_started_at) >= tick_length;
            if is_tick_due || config_digest != self.wiring.config.digest {
                (tick_started_at, tick_length) = (now, self.get_time_until_tick(now));
                self.refresh();
                was_idle = false;
            }
            let wait = match progress {
                Progress::Blocked(wait) => wait,
                Progress::Committed(events) => {
                    if events.iter().any(|event| event.kind == EventKind::Hold) {
                        exit = Exit::Held;
                    }
                    let is_releasing = self.state.queue.release().is_some_and(Release::is_under_way);
                    if options.is_stepping && !is_releasing && self.list_item_states() != initial_states {
                        options.shutdown.get_or_insert(ShutdownMode::EndStep);
                    }
                    continue;
                }
            };
            if !wait.is_busy {
                let queue = &self.state.queue;
                if run.mode != Mode::Forever
                    || queue.stop.is_some()
                    || queue.halted().is_some()
                    || options.shutdown.is_some()
                {
                    return Ok(exit.max(self.get_queue_exit()));
                }
                if !was_idle {
                    (run.on_idle)();
                }
            }
            was_idle = !wait.is_busy;
            if now.since(reported_at) >= POLL_INTERVAL {
                reported_at = now;
                (run.on_wait)(&self.state);
            }
            self.clock.sleep(wait.requeue_after.map_or(POLL_INTERVAL, |delay| delay.min(POLL_INTERVAL)));
        }
    }

    fn get_queue_exit(&self) -> Exit {
        let queue = &self.state.queue;
        let agent_pause = queue.paused_agents(self.clock.now());
        if queue.halted().is_some() {
            Exit::Halted
        } else if queue.stop.is_some() {
            Exit::Stopped
        } else if self.config_error.is_some()
            || agent_pause.is_some_and(|pause| {
                matches!(pause.block.code, ReasonCode::InvalidRelease | ReasonCode::InvalidWorkspace)
            })
        {
            Exit::Usage
        } else if queue.is_paused_for(ReasonCode::LocalError, self.clock.now()) {
            Exit::Error
        } else {
            Exit::Fine
        }
    }

    /// What the items in flight show. A claim alone shows nothing new.
    fn list_item_states(&self) -> Vec<(ExecutionId, ItemState)> {
        let State { executions, queue, .. } = &self.state;
        let has_begun =
            |execution: &&Execution| execution.phase != Phase::Queued(None) || execution.advisory_role.is_some();
        let get_state = |execution| item_state::get_execution_status(execution, queue, &self.wiring.config).0;
        executions.iter().filter(has_begun).map(|execution| (execution.id.clone(), get_state(execution))).collect()
    }

    /// Until `schedule.cron_utc` next matches, and at most an hour.
    fn get_time_until_tick(&self, now: Now) -> Duration {
        let utc = jiff::tz::Offset::UTC;
        let cron = self.wiring.config.schedule.cron_utc.parse::<croner::Cron>().ok();
        let next = cron.and_then(|cron| cron.find_next_occurrence(&utc.to_datetime(now.wall), false).ok());
        next.and_then(|next| utc.to_timestamp(next).ok()).map_or(HOUR, |next| now.until(next).min(HOUR))
    }
}

/// Once a run for one item has its item, it claims no other.
fn narrow_intake(intake: Intake, state: &State) -> Intake {
    match &intake {
        Intake::Next => {
            let active = state.executions.iter().find(|execution| execution.is_active()).map(Execution::item);
            let releasing = state.queue.merge_lock.as_ref().map(|lock| &lock.item);
            active.or(releasing).cloned().map_or(intake, Intake::Only)
        }
        Intake::Asked(id) if state.list_executions(id).any(Execution::is_active) => Intake::Only(id.clone()),
        _ => intake,
    }
}

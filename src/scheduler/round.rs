//! One round: every task that has something new is replayed, in priority order.

use super::Scheduler;
use super::push_batch::PushBatch;
use super::response_cache::CachedResponse;
use super::task_slot::{Awaited, Pass, TaskResponses, TaskSlot};
use crate::model::error::{Error, Result};
use crate::model::{Event, JobStatus, MINUTE, Now, PortError};
use crate::policy::backoff;
use crate::ports::{Request, Response, Volatility};
use crate::rules::{self, Context, Freshness, RunOptions, Task, Wait, Yield};
use std::time::Duration;

/// After STOP or a signal, a request outside a release gets this long before it is cancelled.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// A task that has waited this long for a resource reads the world again before its effect.
const MAX_BLOCKED_TIME: Duration = Duration::from_secs(5);
/// How long new attempts wait for the reads of work that may go before them.
const MAX_PRECEDENCE_TIME: Duration = Duration::from_secs(5);
/// Requeues in a row that change nothing, after which something outside must be stuck.
const MAX_REQUEUES: u32 = 60;

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// A task's change was stored, with these events. Another round is due at once.
    Committed(Vec<Event>),
    /// No task can go on until a request completes, a job ends or `requeue_after` has passed.
    Blocked(Wait),
}

/// The state of one round.
struct Round<'a> {
    options: &'a RunOptions,
    now: Now,
    batch: PushBatch,
    /// A task needs another round without any new event.
    must_repeat: bool,
}

impl Scheduler {
    /// Runs one round, which ends at the first commit. It never waits for a request.
    pub fn poll(&mut self, options: &RunOptions) -> Result<Progress> {
        self.apply_completions();
        self.detect_changes(options)?;
        let mut round = Round { options, now: self.clock.now(), batch: PushBatch::default(), must_repeat: false };
        let now = round.now.awake;
        self.previous_round = Some((options.clone(), round.now));
        self.cancel_after_grace(&round);

        let tasks = rules::list_tasks(&self.state);
        let listed: std::collections::BTreeSet<_> = tasks.iter().collect();
        self.slots.retain(|task, slot| listed.contains(task) || matches!(slot.awaited, Some(Awaited::Effect(_))));
        // A timer can mark the end of a pause, which concerns every task.
        if self.slots.values_mut().fold(false, |has_fired, slot| slot.fire_timer(now) | has_fired) {
            self.wake_all_tasks();
        }
        let freshness = Freshness::since(self.refreshed_at.awake);
        let mut has_pending_predecessor = false;
        for task in &tasks {
            let is_deferred = match task {
                Task::PauseRecovery => {
                    has_pending_predecessor || !self.in_flight.is_empty() || !round.batch.members.is_empty()
                }
                _ => has_pending_predecessor && task.is_admitting(&self.state),
            };
            if self.slots.entry(task.clone()).or_insert_with(|| TaskSlot::new(freshness)).can_replay()
                && !is_deferred
                && let Some(events) = self.advance_task(task, &mut round)?
            {
                return Ok(Progress::Committed(events));
            }
            let slot = &self.slots[task];
            has_pending_predecessor |= slot.awaited.is_some()
                && slot.pass.as_ref().is_some_and(|pass| now.saturating_sub(pass.started_at) < MAX_PRECEDENCE_TIME)
                && task.may_need_admission(&self.state);
        }
        self.submit_batch(round.batch, now);

        let is_busy = round.must_repeat
            || self.slots.values().any(|slot| slot.is_busy || slot.pass.is_some() || slot.awaited.is_some());
        let timers =
            self.slots.values().filter_map(|slot| slot.timer).map(|(deadline, _)| deadline.saturating_sub(now));
        let requeue_after = timers.chain(round.must_repeat.then_some(Duration::ZERO)).min();
        Ok(Progress::Blocked(Wait { is_busy, requeue_after }))
    }

    /// Wakes the tasks for whatever has changed outside the scheduler since the previous round.
    fn detect_changes(&mut self, options: &RunOptions) -> Result<()> {
        let now = self.clock.now();
        let (was_suspended, has_new_options) = self.previous_round.as_ref().map_or((false, false), |(previous, at)| {
            (now.elapsed_since(*at) > now.since(*at) + MAX_BLOCKED_TIME, previous != options)
        });
        // While work is in progress, the remote is read now and then for STOP, reviews and withdrawn items.
        let is_refresh_due = now.since(self.refreshed_at) >= MINUTE && self.slots.values().any(|slot| slot.is_busy);
        // A response from before a pause would repeat the failure that caused it.
        let is_paused_at = |time| self.state.queue.full_pause(time).is_some();
        let has_pause_ended =
            !is_paused_at(now) && self.previous_round.as_ref().is_some_and(|(_, previous)| is_paused_at(*previous));
        if was_suspended {
            self.slots.values_mut().for_each(TaskSlot::restart_pass);
        }
        if self.reload_state()? || was_suspended || is_refresh_due || has_pause_ended {
            self.refresh();
        }
        // An error can also lie in a file that the config names.
        if self.config_source.as_ref().is_some_and(|source| self.config_error.is_some() || source.has_changed()) {
            self.reload_config();
        }
        let mut has_changed = has_new_options;
        for previous in self.cache.extract(|entry| entry.volatility == Volatility::Immediate) {
            if !matches!(previous.response, Response::FindStopFile(_) | Response::GetJobStatus(JobStatus::Running)) {
                continue;
            }
            match (previous.response, self.wiring.ports.perform(&previous.request)) {
                (Response::FindStopFile(old), Ok(Response::FindStopFile(new))) if old == new => {
                    self.cache.insert(CachedResponse { response: Response::FindStopFile(new), ..previous });
                }
                (_, Ok(response @ Response::GetJobStatus(JobStatus::Running))) => {
                    self.cache.insert(CachedResponse { response, ..previous });
                }
                _ => has_changed = true,
            }
        }
        if has_changed {
            self.wake_all_tasks();
        }
        Ok(())
    }

    /// Whether the run is stopping, and has waited long enough for the network.
    fn is_past_grace(&self, now: Duration) -> bool {
        self.stopping_since.is_some_and(|since| now.saturating_sub(since) >= SHUTDOWN_GRACE)
    }

    fn cancel_after_grace(&mut self, round: &Round) {
        // A STOP on the base that an earlier run recorded may be gone, and only a read can show that.
        let has_stop = self.state.queue.has_local_stop() || self.cache.get_refs().is_some_and(|refs| refs.stop);
        let is_stopping = (has_stop || round.options.is_signalled())
            && !self.state.queue.release().is_some_and(|release| release.is_under_way() || release.is_finished());
        self.stopping_since = is_stopping.then(|| self.stopping_since.unwrap_or(round.now.awake));
        if self.is_past_grace(round.now.awake) {
            let config = self.wiring.config.clone();
            self.cancel_requests(|running| is_cancellable(&running.request, &config));
            // A cancelled request's result is unknown, as after a crash, so no task waits for it.
            let is_cancelled =
                |id| self.in_flight.get(&id).is_some_and(|running| is_cancellable(&running.request, &config));
            for slot in self.slots.values_mut() {
                if matches!(slot.awaited, Some(Awaited::Query(id) | Awaited::Effect(id)) if is_cancelled(id)) {
                    slot.end_pass();
                    slot.is_dirty = true;
                }
            }
        }
    }

    /// Replays the task, with the immediate queries answered, until it yields anything else.
    fn replay(&mut self, task: &Task, round: &Round) -> Yield {
        let slot = self.slots.entry(task.clone()).or_default();
        let now = round.now.awake;
        let blocked_since = slot.pass.as_ref().and_then(|pass| pass.blocked_since);
        if blocked_since.is_some_and(|since| now.saturating_sub(since) > MAX_BLOCKED_TIME) {
            slot.restart_pass();
        }
        let pass =
            slot.pass.get_or_insert_with(|| Pass { started_at: now, freshness: slot.freshness, ..Pass::default() });
        let config = &self.wiring.config;
        loop {
            let responses = TaskResponses { pass, cache: &self.cache };
            let ctx = Context::new(&self.state, config, round.options, round.now, &responses)
                .with_config_error(self.config_error.as_deref())
                .with_freshness(pass.freshness);
            match rules::reconcile(ctx, task) {
                Yield::Request(request)
                    if request.is_query() && request.get_volatility(config) == Volatility::Immediate =>
                {
                    match self.wiring.ports.perform(&request) {
                        Ok(response) => {
                            self.cache.insert(CachedResponse {
                                request: *request,
                                response,
                                volatility: Volatility::Immediate,
                                started_at: now,
                            });
                        }
                        Err(error) => pass.failed_queries.push((*request, error)),
                    }
                }
                other => return other,
            }
        }
    }

    /// Returns the events if the task committed.
    fn advance_task(&mut self, task: &Task, round: &mut Round) -> Result<Option<Vec<Event>>> {
        let now = round.now.awake;
        let yielded = match self.replay(task, round) {
            Yield::Request(request) if self.is_past_grace(now) && is_cancellable(&request, &self.wiring.config) => {
                Yield::Wait(Wait::default())
            }
            yielded => yielded,
        };
        match yielded {
            Yield::Request(request) => self.dispatch(task, *request, round),
            Yield::Commit(changes) => {
                // If a command committed first, the task is replayed on the new state, with its responses.
                if !self.commit(&changes)? {
                    return Ok(Some(Vec::new()));
                }
                let slot = self.get_slot(task);
                slot.end_pass();
                slot.retry_count = 0;
                return Ok(Some(changes.events));
            }
            Yield::Wait(wait) => {
                let slot = self.get_slot(task);
                slot.start_wait(wait, now);
                slot.retry_count = 0;
                round.must_repeat |= slot.is_dirty;
            }
            Yield::Requeue => {
                let slot = self.get_slot(task);
                slot.retry_count += 1;
                if slot.retry_count > MAX_REQUEUES {
                    return Err(Error::new("the same write keeps being turned down")
                        .hint("look for a stale lock file on the remote, or run with -v"));
                }
                let delay = Duration::from_millis(20) * slot.retry_count.saturating_sub(5);
                if delay.is_zero() {
                    slot.end_pass();
                    round.must_repeat = true;
                } else {
                    back_off(slot, delay, true, now);
                }
            }
            Yield::Failed(error, _) => self.record_failure(task, &error, round.now),
            Yield::Refused(error) => return Err(error),
        }
        Ok(None)
    }

    fn get_slot(&mut self, task: &Task) -> &mut TaskSlot {
        self.slots.entry(task.clone()).or_default()
    }

    /// An effect is never queued: while its resource is busy the task stays dirty, and decides again in each round.
    fn dispatch(&mut self, task: &Task, request: Request, round: &mut Round) {
        let now = round.now.awake;
        if request.is_query() {
            let id = self.submit_query(request, now);
            let slot = self.get_slot(task);
            slot.awaited = Some(Awaited::Query(id));
            slot.is_dirty = false;
            return;
        }
        let is_free = !self.is_resource_busy(&request);
        let slot = self.get_slot(task);
        slot.awaited = None;
        let is_started = match request {
            Request::PushRefs(updates) => is_free && round.batch.try_add(task, updates, slot.must_push_alone),
            request if is_free => {
                self.submit_effect(task, request, now);
                true
            }
            _ => false,
        };
        if let Some(pass) = &mut self.get_slot(task).pass {
            pass.blocked_since = (!is_started).then(|| pass.blocked_since.unwrap_or(now));
        }
    }

    /// An error that no rule stored concerns only its task, which is retried with backoff.
    fn record_failure(&mut self, task: &Task, error: &PortError, now: Now) {
        tracing::warn!("{error}; it is tried again later");
        let slot = self.get_slot(task);
        let delay = backoff::get_network_delay(slot.retry_count as usize, now);
        back_off(slot, delay, slot.retry_count == 0, now.awake);
        slot.retry_count += 1;
    }
}

fn back_off(slot: &mut TaskSlot, delay: Duration, is_busy: bool, now: Duration) {
    slot.timer = None;
    slot.start_wait(Wait { is_busy, requeue_after: Some(delay) }, now);
    slot.is_backing_off = true;
}

/// Saving work and ending jobs always finish. Starting a job can need the network.
fn is_cancellable(request: &Request, config: &crate::config::Config) -> bool {
    request.get_service(config).is_some() || matches!(request, Request::StartJob(_))
}

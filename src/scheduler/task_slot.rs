//! What the scheduler remembers about one task.

use super::RequestId;
use super::response_cache::{CachedResponse, ResponseCache};
use crate::model::{PortError, PortResult};
use crate::ports::{Request, Response};
use crate::rules::{Freshness, Responses, Wait};
use std::time::Duration;

/// The replays of a task from one commit or wait to the next. All times are time awake.
#[derive(Default)]
pub struct Pass {
    pub started_at: Duration,
    /// Fixed for the pass, so that slow reads cannot expire before the last of them arrives.
    pub freshness: Freshness,
    pub effects: Vec<(Request, PortResult<Response>)>,
    pub failed_queries: Vec<(Request, PortError)>,
    /// What the task's own effects invalidated. It keeps them, so that its replay reaches the effect's response.
    pub pinned: Vec<CachedResponse>,
    /// Since when another task's effect has kept its own from starting.
    pub blocked_since: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    /// The task may be replayed meanwhile, and may then stop waiting.
    Query(RequestId),
    Effect(RequestId),
}

#[derive(Default)]
pub struct TaskSlot {
    /// Something has changed since its last replay.
    pub is_dirty: bool,
    /// Whether its last wait ends without a person.
    pub is_busy: bool,
    pub pass: Option<Pass>,
    pub awaited: Option<Awaited>,
    pub freshness: Freshness,
    /// When its timer expires, and the timer's length.
    pub timer: Option<(Duration, Duration)>,
    /// Until the timer expires, nothing else wakes it.
    pub is_backing_off: bool,
    /// Failures and requeues since its last commit or wait.
    pub retry_count: u32,
    /// A push of several tasks' updates failed, so its next push travels alone.
    pub must_push_alone: bool,
}

impl TaskSlot {
    pub fn new(freshness: Freshness) -> Self {
        Self { is_dirty: true, freshness, ..Self::default() }
    }

    pub fn require_freshness(&mut self, freshness: Freshness) {
        self.freshness = self.freshness.combine(freshness);
        self.is_dirty = true;
        self.is_backing_off = false;
    }

    /// Drops a pass that has no effect in it.
    pub fn restart_pass(&mut self) {
        if !matches!(self.awaited, Some(Awaited::Effect(_))) {
            self.pass.take_if(|pass| pass.effects.is_empty());
        }
    }

    pub fn end_pass(&mut self) {
        self.pass = None;
        self.awaited = None;
    }

    /// Of two timers the earlier one stays, so that replays cannot postpone a poll.
    pub fn start_wait(&mut self, wait: Wait, now: Duration) {
        self.is_dirty = self.pass.as_ref().is_some_and(|pass| pass.freshness != self.freshness);
        self.end_pass();
        self.is_busy = wait.is_busy;
        let requested = wait.requeue_after.map(|delay| (now + delay, delay));
        self.timer = requested.map(|requested| self.timer.map_or(requested, |running| running.min(requested)));
    }

    /// Returns whether the timer has expired. The task then reads the world again.
    pub fn fire_timer(&mut self, now: Duration) -> bool {
        let Some((_, length)) = self.timer.take_if(|(deadline, _)| *deadline <= now) else { return false };
        // Tasks that poll at about the same time share one read of the refs.
        self.require_freshness(Freshness { refs: now.saturating_sub(length / 2), other: now });
        true
    }

    pub fn can_replay(&self) -> bool {
        self.is_dirty && !self.is_backing_off && !matches!(self.awaited, Some(Awaited::Effect(_)))
    }
}

/// One task's view of the responses.
pub struct TaskResponses<'a> {
    pub pass: &'a Pass,
    pub cache: &'a ResponseCache,
}

impl Responses for TaskResponses<'_> {
    fn find_query(&self, request: &Request, not_before: Duration) -> Option<Result<&Response, &PortError>> {
        let pinned = self.pass.pinned.iter().find(|entry| entry.request == *request).map(|entry| &entry.response);
        let failure =
            || self.pass.failed_queries.iter().find(|(failed, _)| failed == request).map(|(_, error)| Err(error));
        pinned.or_else(|| self.cache.find(request, not_before)).map(Ok).or_else(failure)
    }

    fn list_effects(&self) -> &[(Request, PortResult<Response>)] {
        &self.pass.effects
    }

    fn get_pass_start(&self) -> Duration {
        self.pass.started_at
    }
}

//! The scheduler: it replays tasks, hands their requests to an executor, and commits their changes.
//! One thread runs all rules and commits. It decides nothing about items.

mod command;
mod completion;
mod executor;
mod push_batch;
mod response_cache;
mod round;
mod run;
mod task_slot;

pub use command::evaluate_rule;
pub use executor::{Executor, RequestId, TokioExecutor};
pub use round::Progress;
pub use run::{Mode, Run};

use crate::config::Config;
use crate::model::error::Result;
use crate::model::{Changes, Event, Now, PortResult, State};
use crate::ports::{Clock, Ports, Store};
use crate::rules::{Freshness, RunOptions, Task};
use crate::util::text::bracketed;
use completion::InFlight;
use response_cache::ResponseCache;
use std::collections::BTreeMap;
use std::{rc::Rc, sync::Arc, time::Duration};
use task_slot::TaskSlot;

/// No pass lasts this long, so older responses only take memory.
const MAX_RESPONSE_AGE: Duration = Duration::from_mins(10);

/// Told of each committed change: the state after it, and its events.
pub type Listener = Box<dyn FnMut(&State, &[Event])>;

/// Everything of a scheduler that is built from the config.
pub struct Wiring {
    pub config: Arc<Config>,
    pub ports: Ports,
    pub listener: Listener,
}

/// Where a live run gets an edited config.
pub trait ConfigSource {
    /// Whether the config differs from what the last `load` read.
    fn has_changed(&self) -> bool;
    /// The error names the file and the key.
    fn load(&self) -> Result<Wiring>;
}

pub struct Scheduler {
    pub state: State,
    wiring: Wiring,
    clock: Rc<dyn Clock>,
    store: Rc<dyn Store>,
    executor: Box<dyn Executor>,
    config_source: Option<Rc<dyn ConfigSource>>,
    /// Why the edited config cannot be used. `wiring` then has the last valid one.
    config_error: Option<String>,
    cache: ResponseCache,
    slots: BTreeMap<Task, TaskSlot>,
    in_flight: BTreeMap<RequestId, InFlight>,
    next_request_id: RequestId,
    /// The options and the time of the previous round.
    previous_round: Option<(RunOptions, Now)>,
    /// No new task uses a response from before this time.
    refreshed_at: Now,
    /// When STOP or a signal was first seen, as time awake.
    stopping_since: Option<Duration>,
}

impl Scheduler {
    pub fn new(
        wiring: Wiring,
        clock: Rc<dyn Clock>,
        store: Rc<dyn Store>,
        executor: Box<dyn Executor>,
    ) -> PortResult<Self> {
        Ok(Self {
            state: store.load()?,
            refreshed_at: clock.now(),
            wiring,
            clock,
            store,
            executor,
            config_source: None,
            config_error: None,
            cache: ResponseCache::default(),
            slots: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            next_request_id: RequestId::default(),
            previous_round: None,
            stopping_since: None,
        })
    }

    /// From now on, the config is reloaded at the start of each round in which it has changed.
    pub fn watch_config(&mut self, source: Rc<dyn ConfigSource>) {
        self.config_source = Some(source);
    }

    /// Makes every task read the world again in its next pass.
    pub fn refresh(&mut self) {
        self.refreshed_at = self.clock.now();
        let now = self.refreshed_at.awake;
        self.cache.expire_before(now.saturating_sub(MAX_RESPONSE_AGE));
        self.slots.values_mut().for_each(|slot| slot.require_freshness(Freshness::since(now)));
    }

    fn wake_all_tasks(&mut self) {
        self.slots.values_mut().for_each(|slot| slot.is_dirty = true);
    }

    fn reload_config(&mut self) {
        let Some(source) = &self.config_source else { return };
        let previous_error = self.config_error.take();
        match source.load() {
            Ok(wiring) => {
                self.wiring = wiring;
                self.cache = ResponseCache::default();
                self.in_flight.values_mut().for_each(|request| request.is_outdated = true);
                self.refresh();
            }
            Err(error) => self.config_error = Some(format!("{}{}", error.cause, bracketed(error.hint))),
        }
        if self.config_error != previous_error {
            self.wake_all_tasks();
        }
    }

    /// Loads the state if another process has committed. Returns whether it did.
    fn reload_state(&mut self) -> PortResult<bool> {
        let is_stale = self.store.is_stale()?;
        if is_stale {
            self.state = self.store.load()?;
        }
        Ok(is_stale)
    }

    /// Returns false, having stored nothing, if another process has committed since the state was loaded.
    fn commit(&mut self, changes: &Changes) -> PortResult<bool> {
        if changes.is_nothing_to(&self.state) {
            return Ok(true);
        }
        if !self.store.commit(changes)? {
            return Ok(false);
        }
        self.state.apply(changes.clone());
        (self.wiring.listener)(&self.state, &changes.events);
        self.wake_all_tasks();
        Ok(true)
    }
}

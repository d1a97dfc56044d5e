//! A store that keeps nothing.

use crate::model::{Changes, PortResult, State};
use crate::ports::Store;
use std::cell::RefCell;

pub struct MemoryStore(pub RefCell<State>);

impl Store for MemoryStore {
    fn load(&self) -> PortResult<State> {
        Ok(self.0.borrow().clone())
    }

    fn is_stale(&self) -> PortResult<bool> {
        Ok(false)
    }

    fn commit(&self, changes: &Changes) -> PortResult<bool> {
        self.0.borrow_mut().apply(changes.clone());
        Ok(true)
    }
}

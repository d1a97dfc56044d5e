//! Remembers a forge's answers for a while, so that one item's steps don't each ask again.

use crate::model::PortResult;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The forge's verdict is read before each merge, so a stale copy of its rules authorizes nothing.
pub const RULES_LAST: Duration = Duration::from_secs(600);
/// Just long enough for one step, so that revoking a permission takes effect at once.
pub const PERMISSIONS_LAST: Duration = Duration::from_secs(3);

pub struct TtlCache<T> {
    lasts: Duration,
    answers: Mutex<BTreeMap<String, (Instant, T)>>,
}

impl<T: Clone> TtlCache<T> {
    pub fn lasting(lasts: Duration) -> Self {
        Self { lasts, answers: Mutex::default() }
    }

    pub fn invalidate(&self, key: &str) {
        self.answers.lock().remove(key);
    }

    pub fn get(&self, key: &str, ask: impl FnOnce() -> PortResult<T>) -> PortResult<T> {
        if let Some((_, known)) = self.answers.lock().get(key).filter(|(at, _)| at.elapsed() < self.lasts) {
            return Ok(known.clone());
        }
        let asked_at = Instant::now();
        let answer = ask()?;
        let mut answers = self.answers.lock();
        // A slow request must not replace the answer to a later one.
        if answers.get(key).is_none_or(|(at, _)| *at <= asked_at) {
            answers.insert(key.into(), (asked_at, answer.clone()));
        }
        Ok(answer)
    }
}

//! Where a candidate stands in the merge queue.

use super::{Candidate, Oid};

pub struct QueuePosition<'a> {
    /// The commit that it must be built on.
    pub parent: Oid,
    /// The candidates ahead of it, first to last.
    pub ahead: Vec<&'a Candidate>,
}

impl QueuePosition<'_> {
    pub fn at_head(parent: Oid) -> Self {
        Self { parent, ahead: Vec::new() }
    }

    pub fn is_head(&self) -> bool {
        self.ahead.is_empty()
    }
}

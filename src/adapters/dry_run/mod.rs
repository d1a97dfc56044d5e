//! Stand-ins for the ports, behind `--dry-run`.

mod backlog;
mod jobs;
mod store;

pub use backlog::DryRunBacklog;
pub use jobs::{DryRunJobs, Failing};
pub use store::MemoryStore;

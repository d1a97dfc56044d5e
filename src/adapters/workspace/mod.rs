//! Worktrees that jobs reuse, and the build cache that each job gets a private copy of.

mod build_cache;
mod checkout;
mod inventory;
mod pool;
mod staleness;
mod trash;

pub use build_cache::{BuildCache, CacheSettings};
pub use checkout::{CacheUse, Checkout, find_cache_problem};
pub use pool::{Pool, Slot};
pub use trash::Trash;

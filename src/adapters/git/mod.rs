//! The one door to git.

mod build;
mod changelog_notes;
mod changeset;
pub mod checkout;
mod command;
mod default_branch;
mod fetch;
mod fork_point;
mod history;
mod import;
mod index_changes;
mod inspect;
mod ledger;
mod lfs;
mod lineage;
mod listing;
mod mirror;
mod nested;
mod network;
mod objects;
mod output;
mod push;
mod release_log;
pub mod remote_url;
mod snapshot;
mod staging;
mod upkeep;
mod worker_history;
mod worker_repository;
mod worktree;

pub use command::Git;
pub use import::ImportRequest;
pub use mirror::Mirror;
pub use objects::{Blob, TreeEntry};
pub use snapshot::{Baseline, Worktree};

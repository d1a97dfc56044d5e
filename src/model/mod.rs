//! Plain data shared by the rules, the adapters and the store. Nothing here does I/O.

#[macro_use]
mod words;

mod approval;
mod block;
mod catalog;
pub mod error;
mod evidence;
mod execution;
mod forge;
pub mod globs;
mod history;
mod ids;
mod item;
mod item_digest;
mod job;
mod job_log;
mod lease;
mod ledger;
pub mod ledger_queries;
mod list;
mod money;
mod packet;
mod port_error;
mod queue_position;
mod release;
mod repo;
mod state;
mod time;
mod version;

pub use approval::*;
pub use block::*;
pub use catalog::*;
pub use evidence::*;
pub use execution::*;
pub use forge::*;
pub use history::*;
pub use ids::*;
pub use item::*;
pub use job::*;
pub use job_log::*;
pub use lease::*;
pub use ledger::*;
pub use ledger_queries::Grant;
pub use list::List;
pub use money::*;
pub use packet::*;
pub use port_error::*;
pub use queue_position::QueuePosition;
pub use release::*;
pub use repo::*;
pub use state::*;
pub use time::*;
pub use version::Version;
pub use words::{near_miss, same_word, unknown_word};

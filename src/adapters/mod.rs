//! The implementations of the ports.

pub mod agent;
pub mod clock;
pub mod dry_run;
pub mod forge;
pub mod git;
pub mod http;
pub mod isolation;
pub mod jobs;
pub mod notify;
pub mod records;
mod repository;
pub mod scratch;
pub mod secrets;
pub mod store;
pub mod tracker;
pub mod workspace;

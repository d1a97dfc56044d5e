//! What the command line and the dashboard share: the wiring, the queries, retention and setup.

pub mod config_watcher;
mod connect;
pub mod queries;
pub mod retention;
pub mod setup;
mod wiring;

pub use wiring::{App, users_checkout};

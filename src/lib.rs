//! aidlc lets a backlog work itself. The library exists for the binary and its tests, and is not
//! a stable interface. `docs/architecture.md` maps it.

#![warn(clippy::wildcard_imports)]

#[macro_use]
pub mod model;

pub mod adapters;
pub mod app;
pub mod cli;
pub mod config;
pub mod dashboard;
#[cfg(test)]
mod fixture;
pub mod formats;
pub mod policy;
pub mod ports;
pub mod rules;
pub mod scheduler;
pub mod util;

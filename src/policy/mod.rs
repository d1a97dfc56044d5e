//! Decisions that are plain functions of their arguments.

pub mod approval;
pub mod approval_triggers;
pub mod backoff;
pub mod changes;
pub mod ci_verdict;
pub mod claim;
pub mod commit_message;
pub mod dependency;
pub mod gate;
pub mod handoff;
pub mod hold_streak;
pub mod item_state;
pub mod limits;
pub mod local_checks;
pub mod merge_strategy;
pub mod notice;
pub mod overlap;
pub mod package_order;
pub mod packet;
pub mod release;
pub mod split;
pub mod version;
pub mod version_agreement;
pub mod violation;

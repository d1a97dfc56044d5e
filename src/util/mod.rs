//! Helpers that know nothing of aidlc.

pub mod background;
pub mod cancellation;
pub mod files;
pub mod git_url;
pub mod json;
pub mod lines;
pub mod overlay;
pub mod paths;
pub mod process;
pub mod text;

//! Jobs: each runs under a supervisor, which is this same program started again.

mod directory;
mod environment;
mod local;
mod log;
mod log_reader;
mod output;
mod preparation;
mod records;
mod spec;
pub mod supervisor;
mod sweep;
mod workspace;

pub use directory::JobDirectory;
pub use environment::passed_on;
pub use local::LocalJobs;
pub use workspace::find_workspace_problem;

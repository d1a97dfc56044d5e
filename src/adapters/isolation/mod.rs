//! Runs a job's commands in user, mount and PID namespaces, where aidlc's credentials and controls are out of reach.
//!
//! The supervisor stays outside. It starts `aidlc isolate create`, which creates the namespaces and starts
//! `aidlc isolate init` as their first process. That one mounts the plan, and then starts each command on request.

mod catalog;
mod mount_plan;
mod planner;
mod probe;
mod protocol;
mod references;
mod sandbox;

#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
mod watcher;

pub use mount_plan::MountPlan;
pub use planner::{JobDirectories, Planner};
pub use probe::find_isolation_problem;
pub use protocol::Launch;
pub use sandbox::Sandbox;

/// The processes that `aidlc isolate` can be.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum IsolationStage {
    Create,
    Init,
}

/// The entry point of `aidlc isolate STAGE`. The process must have one thread, and the supervisor's socket as stdin.
pub fn run_stage(stage: IsolationStage) -> std::io::Result<()> {
    cfg_select! {
        target_os = "linux" => match stage {
            IsolationStage::Create => namespaces::create_namespaces(),
            IsolationStage::Init => namespaces::run_init(),
        },
        _ => {
            let _ = stage;
            Err(std::io::ErrorKind::Unsupported.into())
        }
    }
}

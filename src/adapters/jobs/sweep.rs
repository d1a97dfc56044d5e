//! Finds and ends a job's processes, wherever `setsid` or `nohup` has put them.

use super::spec::MARKER;
use crate::util::process::GRACE_PERIOD;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::time::{Duration, Instant};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// Processes that are provably the job's: those with its marker, and all that descend from them
/// or from `supervisor`. A stored process id is never trusted, since ids are reused.
/// None if the processes can't be listed.
pub fn find(marker: &str, supervisor: Option<u32>) -> Option<Vec<Pid>> {
    let mut system = System::new().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let mark = format!("{MARKER}={marker}");
    let is_marked = |process: &sysinfo::Process| process.environ().iter().any(|variable| *variable == *mark);
    let is_ours = |process: &sysinfo::Process| {
        let mut line = std::iter::successors(Some(process), |child| system.process(child.parent()?)).take(1000);
        line.any(|process| {
            is_marked(process) || supervisor.is_some() && process.parent().map(|parent| parent.as_u32()) == supervisor
        })
    };
    let alive = system
        .processes()
        .values()
        .filter(|process| !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead));
    let others = alive.filter(|process| process.pid().as_u32() != std::process::id());
    Some(
        others
            .filter(|process| is_ours(process))
            .map(|process| Pid::from_raw(process.pid().as_u32().cast_signed()))
            .collect(),
    )
}

pub fn signal(processes: &[Pid], signal: Signal) {
    for &process in processes {
        let _ = kill(process, signal);
    }
}

/// Sends SIGTERM now and SIGKILL from `kill_at` on. Returns whether the sweep came up empty in the end.
pub fn clear(marker: &str, supervisor: Option<u32>, kill_at: Instant) -> bool {
    let mut warned = Vec::new();
    loop {
        let Some(alive) = find(marker, supervisor) else { return false };
        if alive.is_empty() || Instant::now() > kill_at + GRACE_PERIOD {
            return alive.is_empty();
        }
        if Instant::now() >= kill_at {
            signal(&alive, Signal::SIGKILL);
        } else {
            signal(
                &alive.iter().copied().filter(|process| !warned.contains(process)).collect::<Vec<_>>(),
                Signal::SIGTERM,
            );
            warned = alive;
        }
        std::thread::sleep(Duration::from_millis(25));
    }
}

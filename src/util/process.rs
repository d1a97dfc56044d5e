//! Runs a short-lived helper program with a deadline, and keeps secrets out of `/proc`.

use super::cancellation::{POLL_INTERVAL, check_cancelled};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// The time between SIGTERM and SIGKILL, in which git deletes its lock files.
const TERMINATION_TIMEOUT: Duration = Duration::from_millis(40);

/// The time between SIGTERM and SIGKILL for the processes of a job.
pub const GRACE_PERIOD: Duration = Duration::from_secs(3);

/// The variables that hold a secret. It is global because the environment that children inherit is.
static SECRET_NAMES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn register_secret_names(names: &BTreeSet<String>) {
    SECRET_NAMES.lock().unwrap_or_else(PoisonError::into_inner).extend(names.iter().cloned());
}

/// The variables to remove from a child that needs no secret: any process of this user can read its environment.
pub fn list_secret_names() -> BTreeSet<String> {
    SECRET_NAMES.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Keeps this user's other processes, such as an agent, from reading this one's environment and memory.
/// A child loses the protection when it executes a program.
pub fn set_non_dumpable() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_dumpable(false);
}

/// The program gets its own process group, so Ctrl-C doesn't cut it short and the deadline ends
/// all of it. A deadline that passes is `ErrorKind::TimedOut`, and a cancelled request `ErrorKind::Interrupted`.
pub fn run(command: &mut Command, input: Vec<u8>, deadline: Duration) -> io::Result<Output> {
    check_cancelled()?;
    let started = Instant::now();
    let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let mut child = command.process_group(0).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let group = Pid::from_raw(child.id().cast_signed());
    if let Some(mut stdin) = child.stdin.take() {
        thread::spawn(move || stdin.write_all(&input));
    }
    let (finished, result) = mpsc::channel();
    thread::spawn(move || finished.send(child.wait_with_output()));
    let error = loop {
        if let Ok(output) = result.recv_timeout(POLL_INTERVAL) {
            return output;
        }
        if let Err(error) = check_cancelled() {
            break error;
        }
        if started.elapsed() >= deadline {
            let message = format!("no answer in {}", super::text::format_duration(deadline));
            break io::Error::new(io::ErrorKind::TimedOut, message);
        }
    };
    let _ = killpg(group, Signal::SIGTERM);
    let _ = result.recv_timeout(TERMINATION_TIMEOUT);
    let _ = killpg(group, Signal::SIGKILL);
    Err(error)
}

/// Collects dead children. Gives the raw wait status of `leader` if it was among them, and whether no child is left.
pub fn reap_children(leader: Option<Pid>) -> (Option<i32>, bool) {
    let mut found = None;
    loop {
        match rustix::process::wait(rustix::process::WaitOptions::NOHANG) {
            Ok(None) => return (found, false),
            Ok(Some((pid, status))) if Some(Pid::from_raw(pid.as_raw_pid())) == leader => found = Some(status.as_raw()),
            Ok(Some(_)) => {}
            Err(error) => return (found, error == rustix::io::Errno::CHILD),
        }
    }
}

/// aidlc's own binary, as it was found first, since an upgrade may replace the file while aidlc runs.
pub fn get_own_program() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_exe().unwrap_or_else(|_| "aidlc".into()));
    &PROGRAM
}

pub fn command(argv: &[String]) -> Command {
    let mut command = Command::new(argv.first().map_or("", String::as_str));
    command.args(argv.iter().skip(1));
    command
}

#[cfg(test)]
mod tests {
    use super::run;
    use crate::util::cancellation::{CancellationToken, run_cancellable};
    use crate::util::files;
    use std::io::ErrorKind;
    use std::process::Command;
    use std::{thread, time::Duration};

    #[test]
    fn cancellation_kills_a_process_group_that_ignores_sigterm() {
        let directory = tempfile::tempdir().unwrap();
        let lock_path = directory.path().join("lock");
        // The grandchild holds the lock for as long as it lives.
        let lock = files::lock(&lock_path).unwrap();
        nix::fcntl::fcntl(&lock, nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::empty())).unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", "trap '' TERM; tail -f /dev/null & touch started; wait"]).current_dir(&directory);
        let token = CancellationToken::new();
        let child_token = token.clone();
        let runner = thread::spawn(move || run_cancellable(child_token, || run(&mut command, vec![], Duration::MAX)));
        while !directory.path().join("started").exists() {
            thread::yield_now();
        }
        drop(lock);
        assert!(files::is_locked(&lock_path));
        let wait_for_lock = || files::lock(&lock_path).map(drop).map_err(|error| error.kind());
        token.cancel();
        assert_eq!(runner.join().unwrap().unwrap_err().kind(), ErrorKind::Interrupted);
        assert_eq!(wait_for_lock(), Ok(()));
    }
}

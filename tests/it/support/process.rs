//! Running programs, and waiting on conditions.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Only a test that has already failed waits this long.
const TIMEOUT: Duration = Duration::from_secs(400);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// Whether the process runs. One that is dead but not yet reaped doesn't.
pub fn is_alive(pid: &str) -> bool {
    let pid = sysinfo::Pid::from_u32(pid.trim().parse().unwrap());
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}

/// Runs the current test, whose body is `test`, in a child process with an empty HOME and environment. It is for tests
/// that call the adapters directly, which would otherwise read the developer's git settings and tokens.
pub fn run_isolated(test: impl FnOnce()) {
    const MARKER: &str = "AIDLC_TEST_ISOLATED";
    if std::env::var_os(MARKER).is_some() {
        return test();
    }
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env_clear().env(MARKER, "1");
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home.path()).env("GIT_CONFIG_NOSYSTEM", "1");
    Ran::of(&mut command).exits(0).says(&[" 1 passed"]);
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        Running::start(command).wait()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        super::assert_has(&format!("{}{}", self.stdout, self.stderr), parts);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}{}", self.stdout, self.stderr))
    }
}

pub struct Running {
    child: Child,
    outputs: [std::fs::File; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let child = command
            .stdin(Stdio::null())
            .stdout(outputs[0].try_clone().unwrap())
            .stderr(outputs[1].try_clone().unwrap())
            .spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), outputs }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        let mut bytes = vec![0; 4096];
        let length = std::os::unix::fs::FileExt::read_at(&self.outputs[0], &mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Ran {
        // One that overstays is killed, so that the test fails with what it printed.
        let started = Instant::now();
        wait_until("a program to end", || self.has_ended() || started.elapsed() > TIMEOUT / 2);
        let _ = self.child.kill();
        let [stdout, stderr] = self.outputs.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        Ran { code: self.child.wait().unwrap().code(), stdout, stderr }
    }

    /// `kill -9`.
    pub fn kill(self) {
        drop(self);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

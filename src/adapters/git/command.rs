//! Builds and runs git commands: no terminal, no hooks, untranslated messages and a deadline.

use super::output::{format_stderr, parse_local_failure};
use crate::model::{ErrorContext, HOUR, Oid, PortError, PortErrorKind, PortResult};
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

/// Variables that would point git at the caller's repository, as they do inside a hook.
const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_CONFIG_PARAMETERS",
];

const SETTINGS: &[&str] = &["core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"];

pub struct Git {
    command: Command,
    name: String,
    input: Vec<u8>,
    deadline: Duration,
    timeout_kind: PortErrorKind,
}

impl Git {
    /// With the user's own settings, which the user's checkout needs, and no secret variable.
    pub fn as_user(folder: &Path) -> Self {
        Self::with_secrets(folder, |_| false)
    }

    /// With the user's own settings, and the inherited secret variables whose name `is_needed` accepts.
    pub fn with_secrets(folder: &Path, is_needed: impl Fn(&str) -> bool) -> Self {
        let mut command = Command::new("git");
        for name in crate::util::process::list_secret_names().iter().filter(|name| !is_needed(name)) {
            command.env_remove(name);
            // Git fails if the count includes a setting that is missing.
            if name.starts_with("GIT_CONFIG_") {
                command.env_remove("GIT_CONFIG_COUNT");
            }
        }
        command.current_dir(folder).env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        // With a fixed date, a rebuilt candidate would repeat its commit id, and CI would not run again.
        for name in REPOSITORY_VARIABLES.iter().chain(&["GIT_COMMITTER_DATE"]) {
            command.env_remove(name);
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        Self { command, name: String::new(), input: Vec::new(), deadline: HOUR, timeout_kind: PortErrorKind::Local }
    }

    /// With no settings but the repository's, so no filter or driver from elsewhere runs.
    pub fn isolated(folder: &Path) -> Self {
        Self::as_user(folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_COUNT", "0")
    }

    /// Must come before `args`.
    pub fn settings<S: AsRef<str>>(mut self, settings: impl IntoIterator<Item = S>) -> Self {
        for setting in settings {
            self.command.args(["-c", setting.as_ref()]);
        }
        self
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        for arg in args {
            if self.name.is_empty() {
                self.name = arg.as_ref().to_string_lossy().into_owned();
            }
            self.command.arg(arg);
        }
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Sets the kind of the error for a timeout, which is `Local` by default.
    pub(super) fn set_timeout_kind(self, timeout_kind: PortErrorKind) -> Self {
        Self { timeout_kind, ..self }
    }

    /// The command for another process to run with `sh -c`.
    pub(super) fn shell_line(&self) -> String {
        let quoted = |text: &OsStr| crate::config::quote(&text.to_string_lossy());
        let variables =
            self.command.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.display(), quoted(value?))));
        variables.chain(["git".into()]).chain(self.command.get_args().map(quoted)).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn into_command(self) -> Command {
        self.command
    }

    /// The output, whatever the exit status.
    pub fn output(mut self) -> PortResult<Output> {
        let started = std::time::Instant::now();
        let output = crate::util::process::run(&mut self.command, self.input, self.deadline);
        tracing::trace!(elapsed = ?started.elapsed(), "git {}", self.name);
        let error = match output {
            Ok(output) => return Ok(output),
            Err(error) => error,
        };
        Err(match error.kind() {
            io::ErrorKind::Interrupted => {
                // The remote may have applied a cancelled command.
                let is_remote = self.timeout_kind == PortErrorKind::Unreachable;
                let kind = if is_remote { PortErrorKind::Unreachable } else { PortErrorKind::Local };
                PortError::new(kind, format!("git {} was cancelled", self.name))
            }
            io::ErrorKind::TimedOut => {
                let advice = "the network may be down, or a signing or SSH key may be asking for a passphrase";
                PortError::new(self.timeout_kind, format!("git {} gave {error} (`deadlines.git`); {advice}", self.name))
            }
            _ => classify_spawn_error(&self.command, &error),
        })
    }

    pub fn bytes(self) -> PortResult<Vec<u8>> {
        let name = self.name.clone();
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(create_local_error(&name, &output)) }
    }

    pub fn text(self) -> PortResult<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    pub fn run(self) -> PortResult<()> {
        self.bytes().map(drop)
    }

    pub fn oid(self) -> PortResult<Oid> {
        self.text()?.parse().context("read git's answer")
    }
}

/// The error of the local git command `name`, which exited with `output`.
pub(super) fn create_local_error(name: &str, output: &Output) -> PortError {
    PortError::new(parse_local_failure(&output.stderr), format!("git {name} failed: {}", format_stderr(&output.stderr)))
}

pub(super) fn classify_spawn_error(command: &Command, error: &io::Error) -> PortError {
    // A missing or forbidden working directory gives the same error kinds as a missing program.
    if let Some(directory) = command.get_current_dir().filter(|directory| !directory.join(".").is_dir()) {
        return PortError::local(format!("could not run git in {}: {error}", directory.display()));
    }
    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) {
        let message = format!("could not run git: {error}; aidlc needs git 2.38 or later on PATH");
        return PortError::new(PortErrorKind::Host, message);
    }
    PortError::local(format!("could not run git: {error}"))
}

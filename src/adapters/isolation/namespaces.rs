//! Creates a job's namespaces in two steps.
//!
//! The mounts are made with privileges in an outer user namespace. The job runs in an inner one, into which the kernel
//! copies them locked, so that no process there can unmount one or make it writable.

use super::protocol::{Request, receive_message};
use super::{mounts, server, watcher};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Gid, Uid};
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{fs, path::Path};

/// Adds to an error what was being done.
pub(super) fn describe<E: Into<io::Error>>(action: impl std::fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |error| io::Error::other(format!("could not {action}: {}", error.into()))
}

fn write_id_maps(process: &Path, [uid_map, gid_map]: [String; 2]) -> io::Result<()> {
    let written =
        fs::write(process.join("uid_map"), uid_map).and_then(|()| fs::write(process.join("gid_map"), gid_map));
    written.map_err(describe("map the user into a user namespace"))
}

/// Maps each id of this process's user namespace to itself, so that root keeps its access to other users' files.
fn format_identity_map(name: &str) -> io::Result<String> {
    let format_range = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [first, _, count] => format!("{first} {first} {count}\n"),
        _ => String::new(),
    };
    Ok(fs::read_to_string(Path::new("/proc/self").join(name))?.lines().map(format_range).collect())
}

/// Starts the first process of a new PID namespace, and returns once that is ready for commands.
pub fn create_namespaces() -> io::Result<()> {
    let (uid, gid) = (Uid::effective(), Gid::effective());
    let inner_maps = if uid.is_root() && unshare(CloneFlags::CLONE_NEWPID).is_ok() {
        [format_identity_map("uid_map")?, format_identity_map("gid_map")?]
    } else {
        // Otherwise its files in /proc belong to root. This process holds no secret.
        nix::sys::prctl::set_dumpable(true)?;
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID).map_err(describe("create a user namespace"))?;
        fs::write("/proc/self/setgroups", "deny").map_err(describe("set up a user namespace"))?;
        // Only uid 0 keeps its capabilities when it executes a program.
        write_id_maps(Path::new("/proc/self"), [format!("0 {uid} 1"), format!("0 {gid} 1")])?;
        [format!("{uid} 0 1"), format!("{gid} 0 1")]
    };
    let mut command = Command::new("/proc/self/exe");
    let mut init =
        command.arg0("aidlc").args(["isolate", "init"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let report = init.stdout.take().and_then(|pipe| io::BufReader::new(pipe).lines().next());
    match report.transpose()? {
        Some(problem) if problem.is_empty() => {
            write_id_maps(&Path::new("/proc").join(init.id().to_string()), inner_maps)
        }
        problem => Err(io::Error::other(problem.unwrap_or_else(|| "the namespace's first process ended early".into()))),
    }
}

/// Reports on stdout an empty line when it is ready, or else the reason that it is not.
pub fn run_init() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let prepare = || {
        let (Request::Mount(plan), _) = receive_message(&socket)? else {
            return Err(io::Error::other("the first request has no mount plan"));
        };
        unshare(CloneFlags::CLONE_NEWNS).map_err(describe("create a mount namespace"))?;
        let inotify = watcher::watch_parents(&plan);
        mounts::apply_plan(&plan)?;
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS).map_err(describe("create a user namespace"))?;
        crate::util::process::set_non_dumpable();
        Ok((plan, inotify))
    };
    let prepared = prepare();
    let problem = prepared.as_ref().err().map(|error| crate::util::text::one_line(&error.to_string()));
    writeln!(io::stdout(), "{}", problem.unwrap_or_default())?;
    let (plan, inotify) = prepared?;
    if let Some(inotify) = inotify {
        std::thread::spawn(move || inotify.protect_new_files(&plan));
    }
    server::serve_requests(&socket)
}

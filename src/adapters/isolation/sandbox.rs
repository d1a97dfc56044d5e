//! The supervisor's handle on a job's namespaces.

use super::MountPlan;
use super::protocol::{Launch, Reply, Request, receive_message, send_message};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Every process in it ends once this is closed or its owner dies.
pub struct Sandbox {
    socket: UnixStream,
}

impl Sandbox {
    /// Returns once the plan is mounted.
    pub fn start(plan: MountPlan) -> io::Result<Self> {
        if cfg!(not(target_os = "linux")) {
            return Err(io::Error::other("only Linux has namespaces"));
        }
        let (socket, remote) = UnixStream::pair()?;
        // This process's own binary, even if an upgrade has replaced the file.
        let creator = Command::new("/proc/self/exe")
            .arg0("aidlc")
            .args(["isolate", "create"])
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(remote))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let sent = send_message(&socket, &Request::Mount(plan), &[]);
        let output = creator.wait_with_output()?;
        if !output.status.success() {
            let message = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(crate::util::text::one_line(message.trim_start_matches("Error: "))));
        }
        sent.map(|()| Self { socket })
    }

    /// Calls `notify` on another thread when the command has ended.
    pub fn launch(
        &self,
        launch: Launch,
        streams: [OwnedFd; 3],
        notify: impl FnOnce(Reply) + Send + 'static,
    ) -> io::Result<()> {
        send_message(&self.socket, &Request::Launch(launch), &streams.each_ref().map(AsFd::as_fd))?;
        let socket = self.socket.try_clone()?;
        // When the first process dies, the kernel kills all others.
        let killed = Ok(nix::sys::signal::Signal::SIGKILL as i32);
        std::thread::spawn(move || notify(receive_message(&socket).map_or(killed, |(reply, _)| reply)));
        Ok(())
    }

    pub fn terminate_command(&self) {
        let _ = send_message(&self.socket, &Request::Terminate, &[]);
    }

    /// Sends SIGTERM to every process, and SIGKILL after a grace period. Returns whether none needed the latter.
    pub fn close(&self) -> bool {
        self.socket.shutdown(Shutdown::Write).and_then(|()| receive_message::<Reply>(&self.socket)).is_ok()
    }
}

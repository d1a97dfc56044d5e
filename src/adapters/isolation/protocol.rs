//! The messages between a supervisor and the first process of its job's namespaces.

use super::MountPlan;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// A command of a job.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
}

impl Launch {
    /// Starts the command in a process group of its own, with `streams` as stdin, stdout and stderr.
    pub fn spawn(&self, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<nix::unistd::Pid> {
        let mut command = crate::util::process::command(&self.argv);
        command.env_clear().envs(&self.env).env("PWD", &self.directory).current_dir(&self.directory).process_group(0);
        let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?;
        Ok(nix::unistd::Pid::from_raw(child.id().cast_signed()))
    }
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The first request.
    Mount(MountPlan),
    /// Comes with three file descriptors.
    Launch(Launch),
    /// SIGTERM for the last command's own process.
    Terminate,
}

/// How the last command ended: with a raw wait status, or with the reason that it could not start.
pub type Reply = Result<i32, String>;

pub fn send_message(mut socket: &UnixStream, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&body.len().to_ne_bytes())], &mut ancillary, SendFlags::empty())?;
    socket.write_all(&body)
}

/// Fails once the other side has closed the socket.
pub fn receive_message<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut header = [0; size_of::<usize>()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let flags = cfg_select! {
        target_os = "linux" => RecvFlags::CMSG_CLOEXEC,
        _ => RecvFlags::empty(),
    };
    let receive = || rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut header)], &mut ancillary, flags);
    let received_length = rustix::io::retry_on_intr(receive)?.bytes;
    socket.read_exact(&mut header[received_length..])?;
    let mut descriptors = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    let mut body = vec![0; usize::from_ne_bytes(header).min(MAX_MESSAGE_BYTES)];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, descriptors))
}

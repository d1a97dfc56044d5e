//! The first process of a job's PID namespace: starts the commands, and reaps orphans.

use super::protocol::{Reply, Request, receive_message, send_message};
use crate::util::process::{GRACE_PERIOD, reap_children};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::{consts::SIGCHLD, iterator::Signals};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Instant;

enum Event {
    Request(Box<Request>, Vec<OwnedFd>),
    ChildExited,
    Closed,
}

/// Returns when the supervisor has closed `socket` or died. The exit of this process then kills all others.
pub fn serve_requests(socket: &UnixStream) -> io::Result<()> {
    let (sender, events) = mpsc::channel();
    let (mut signals, signal_sender) = (Signals::new([SIGCHLD])?, sender.clone());
    std::thread::spawn(move || signals.forever().try_for_each(|_| signal_sender.send(Event::ChildExited)));
    let reader = socket.try_clone()?;
    std::thread::spawn(move || {
        while let Ok((request, descriptors)) = receive_message(&reader) {
            let _ = sender.send(Event::Request(request, descriptors));
        }
        sender.send(Event::Closed)
    });

    let mut leader = None;
    loop {
        let reply: Option<Reply> = match events.recv() {
            Ok(Event::Request(request, descriptors)) => match *request {
                Request::Launch(launch) => {
                    let streams = descriptors.try_into().map_err(|_| io::Error::other("it got no standard streams"));
                    let started = streams.and_then(|streams| launch.spawn(streams));
                    leader = started.as_ref().ok().copied();
                    started.err().map(|error| Err(error.to_string()))
                }
                Request::Terminate => {
                    leader.into_iter().for_each(|leader| _ = kill(leader, Signal::SIGTERM));
                    None
                }
                Request::Mount(_) => break,
            },
            Ok(Event::ChildExited) => reap_children(leader).0.inspect(|_| leader = None).map(Ok),
            Ok(Event::Closed) | Err(_) => break,
        };
        if reply.is_some_and(|reply| send_message(socket, &reply, &[]).is_err()) {
            break;
        }
    }
    // From the first process, -1 reaches every other process of this namespace, and none outside it.
    if std::process::id() == 1 && kill(Pid::from_raw(-1), Signal::SIGTERM).is_ok() {
        let deadline = Instant::now() + GRACE_PERIOD;
        while !reap_children(None).1 && events.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok()
        {
        }
    }
    // The exit of this process takes the kernel some milliseconds, which the supervisor then need not wait for.
    if reap_children(None).1 {
        send_message(socket, &Reply::Ok(0), &[])?;
    }
    Ok(())
}

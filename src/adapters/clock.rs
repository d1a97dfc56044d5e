//! The real clock, which sleeps until a job ends or a signal arrives.

use crate::model::{Digest, Now};
use crate::ports::Clock;
use nix::time::ClockId;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

#[cfg(target_os = "macos")]
const AWAKE: ClockId = ClockId::from_raw(nix::libc::CLOCK_UPTIME_RAW);
#[cfg(not(target_os = "macos"))]
const AWAKE: ClockId = ClockId::CLOCK_MONOTONIC;

pub struct SystemClock {
    boot: u64,
    alarm: Sender<()>,
    wakes: Receiver<()>,
}

impl Default for SystemClock {
    fn default() -> Self {
        let (alarm, wakes) = mpsc::channel();
        let id = std::fs::read("/proc/sys/kernel/random/boot_id");
        let boot = id.ok().and_then(|id| u64::from_str_radix(&Digest::of(id).0[..12], 16).ok());
        Self { boot: boot.or_else(|| sysinfo::System::boot_time().ok()).unwrap_or(0), alarm, wakes }
    }
}

impl SystemClock {
    /// Sending on this ends a sleep.
    pub fn alarm(&self) -> Sender<()> {
        self.alarm.clone()
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Now {
        Now {
            wall: jiff::Timestamp::now(),
            awake: AWAKE.now().map(Duration::from).unwrap_or_default(),
            boot: self.boot,
        }
    }

    fn sleep(&self, limit: Duration) -> bool {
        let woken = self.wakes.recv_timeout(limit).is_ok();
        self.wakes.try_iter().for_each(drop);
        woken
    }
}

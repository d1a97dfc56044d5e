//! Time as a value.

use jiff::Timestamp;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Now {
    pub wall: Timestamp,
    /// Time since boot, not counting sleep. Deadlines use it, so a clock jump can't trip them.
    pub awake: Duration,
    pub boot: u64,
}

impl Now {
    /// Time awake since `earlier`. After a reboot, only the time since the boot is known.
    pub fn since(self, earlier: Now) -> Duration {
        if self.boot == earlier.boot { self.awake.saturating_sub(earlier.awake) } else { self.awake }
    }

    /// Like `since`, but time asleep counts too.
    pub fn elapsed_since(self, earlier: Now) -> Duration {
        self.since(earlier).max(self.age_of(earlier.wall))
    }

    pub fn plus(self, wait: Duration) -> Timestamp {
        later(self.wall, wait)
    }

    /// How long until `when`; zero if it has passed.
    pub fn until(self, when: Timestamp) -> Duration {
        when.duration_since(self.wall).try_into().unwrap_or_default()
    }

    pub fn age_of(self, when: Timestamp) -> Duration {
        self.wall.duration_since(when).try_into().unwrap_or_default()
    }
}

pub fn later(from: Timestamp, wait: Duration) -> Timestamp {
    from.checked_add(wait).unwrap_or(Timestamp::MAX)
}

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

pub fn format_time(when: Timestamp) -> String {
    when.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

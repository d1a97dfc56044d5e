//! Drives the released binary to the state that a fixture holds.

use super::fixture::DATABASE;
use crate::crashes::kill_pid;
use crate::support::{Ran, Running, World, is_alive, wait_until};
use std::ffi::OsString;

pub struct Recorder<'a> {
    pub world: &'a World,
    pub binary: OsString,
}

impl Recorder<'_> {
    fn spawn_command(&self, line: &str) -> Running {
        let mut command = self.world.command(&self.binary, "");
        Running::start(command.env("AIDLC_CONFIG", self.world.path("owner/config.toml")).args(line.split(' ')))
    }

    pub fn run_command(&self, line: &str) -> Ran {
        self.spawn_command(line).wait()
    }

    /// Runs until a row of `table` contains `fragment`. A trigger fails every later commit, as a crash would.
    pub fn run_until_stored(&self, table: &str, fragment: &str) {
        self.run_command("resume");
        let database = rusqlite::Connection::open(self.world.path(DATABASE)).unwrap();
        let is_stored = format!("EXISTS (SELECT 1 FROM {table} WHERE instr(doc, '{fragment}'))");
        let trigger = format!(
            "CREATE TRIGGER crash BEFORE UPDATE ON queue WHEN {is_stored} BEGIN SELECT RAISE(ABORT, 'crash'); END"
        );
        database.execute_batch(&trigger).unwrap();
        let run = self.spawn_command("run --until-idle");
        wait_until(fragment, || database.query_row(&format!("SELECT {is_stored}"), [], |row| row.get(0)).unwrap());
        run.wait();
        database.execute_batch("DROP TRIGGER crash").unwrap();
    }

    /// Kills the run while its agent works. The supervisor then finishes, unless it is killed too.
    pub fn kill_during_attempt(&self, kills_supervisor: bool) {
        self.world.write("block-agent", "");
        let run = self.spawn_command("run-once");
        self.world.wait_for("waiting-go");
        run.kill();
        let supervisor = self.world.read("supervisor");
        if kills_supervisor {
            kill_pid(&supervisor);
        } else {
            self.world.write("go", "");
        }
        wait_until("the supervisor to end", || !is_alive(&supervisor));
        self.world.write("go", "");
        wait_until("the agent to end", || self.world.job_processes() == 0);
    }
}

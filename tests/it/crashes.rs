//! Killed and overlapping runs.

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub fn kill_pid(pid: &str) {
    kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
}

pub fn assert_shipped_once(world: &World) {
    assert_eq!(world.tags(), ["v0.1.0"]);
    assert_eq!(world.git(&["log", "--format=%s", "--grep=Aidlc-Item"]), "chore: Item 1");
    assert_eq!([world.state(1), world.ledger()], ["done", ""]);
}

#[test]
fn the_next_run_adopts_the_agent_of_a_killed_driver() {
    for ends_meanwhile in [false, true] {
        let world = World::with_items(&[1]);
        world.agent("cost 0.7; work; await go; finish");
        let run = world.spawn("run-once");
        world.wait_for("waiting-go");
        run.kill();
        assert_eq!(world.state(1), "working");
        if ends_meanwhile {
            world.write("go", "");
            wait_until("the supervisor to end", || world.list_supervisors().is_empty());
        }
        let mut next = world.spawn("run-once");
        wait_until("the next run", || next.has_ended() || world.json("status")["driver"] == true);
        world.write("go", "");
        next.wait().exits(0);
        assert_eq!((world.runs().len(), &world.row(1)["cost_usd"]), (1, &0.7.into()));
        assert_shipped_once(&world);
    }
}

#[test]
fn the_budget_and_stop_hold_with_no_driver() {
    for script in ["cost 99", "true"] {
        let world = World::with_items(&[1]);
        world.agent(&format!("await go; {script}; await never"));
        let run = world.spawn("run-once");
        world.wait_for("waiting-go");
        run.kill();
        world.write(if script == "true" { "owner/STOP" } else { "go" }, "");
        wait_until("the agent to be stopped", || world.job_processes() == 0);
    }
}

#[test]
fn a_killed_supervisors_processes_are_ended_before_another_agent_starts() {
    assert_ended_after_a_killed_supervisor(&World::with_items(&[1]));
    assert_ended_after_a_killed_supervisor(World::with_items(&[1]).disable_isolation());
}

fn assert_ended_after_a_killed_supervisor(world: &World) {
    world.agent(
        "take_lock || touch $W/overlap
         if first; then cost 0.3; echo kept > kept.txt; await never; fi; cost 0.5; finish",
    );
    let run = world.spawn("run-once");
    wait_until("the cost to be metered", || {
        world.has("waiting-never") && world.json("status")["running"][0]["cost_usd"] == 0.3
    });
    assert_eq!(world.kill_supervisors(), 1);
    run.wait().exits(0);
    assert!(!world.has("overlap") && world.job_processes() == 0);
    assert_eq!((world.on_base("kept.txt").as_str(), &world.row(1)["cost_usd"]), ("kept\n", &0.8.into()));
    assert_shipped_once(world);
}

#[test]
fn a_driver_killed_just_after_each_push_repeats_nothing() {
    let world = World::with_items(&[1]);
    world.executable("remote.git/hooks/post-receive", "await killed; rm $W/killed");
    let mut kills = 0;
    loop {
        let mut run = world.spawn("run-once");
        wait_until("a push", || world.has("waiting-killed") || run.has_ended());
        if !world.has("waiting-killed") {
            run.wait().exits(0);
            break;
        }
        run.kill();
        kills += 1;
        world.remove("waiting-killed");
        world.write("killed", "");
        wait_until("the hook to end", || !world.has("killed"));
    }
    assert_eq!(kills, 2, "the claim is one push, and the merge with its tag another");
    assert_eq!(world.runs().len(), 1);
    assert_shipped_once(&world);
}

#[test]
fn overlapping_runs_are_harmless() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; await go; work; finish");
    let mut runs: Vec<_> = (0..6).map(|_| world.spawn("run-once")).collect();
    wait_until("all but one to give way", || {
        runs.iter_mut().map(Running::has_ended).filter(|ended| *ended).count() == 5
    });
    world.aidlc("run").exits(0).says(&["already running"]);
    world.write("go", "");
    runs.into_iter().for_each(|run| drop(run.wait().exits(0)));
    assert_eq!(world.runs().len(), 1);
    assert_shipped_once(&world);
}

#[test]
fn sigterm_leaves_the_agent_running_and_ctrl_c_stops_it() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; work; if first; then await never; fi; finish");
    let run = world.spawn("run");
    world.wait_for("waiting-never");
    run.signal(Signal::SIGTERM);
    run.wait().exits(0);
    assert!(world.job_processes() > 0);

    let run = world.spawn("run");
    wait_until("the run to start", || world.json("status")["driver"] == true);
    run.signal(Signal::SIGINT);
    run.wait().exits(0);
    assert_eq!(world.job_processes(), 0);
    world.drain().exits(0);
    assert_shipped_once(&world);
}

#[test]
fn a_lost_state_directory_does_not_repeat_a_held_item() {
    let world = World::with_items(&[1]);
    world.agent("cost 99");
    world.drain().exits(3);
    std::fs::remove_dir_all(world.path("owner/state")).unwrap();
    world.drain().exits(0);
    assert_eq!((world.runs().len(), world.state(1).as_str()), (1, "held/budget"));
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; await go; work; finish");
    let mut nohup = world.command("nohup", "owner");
    let run = Running::start(nohup.arg(env!("CARGO_BIN_EXE_aidlc")).args(["run-once", "--config", "config.toml"]));
    world.wait_for("waiting-go");
    run.signal(Signal::SIGHUP);
    world.write("go", "");
    run.wait().exits(0).says(&["released v0.1.0"]);
}

#[test]
fn a_stamp_merged_by_hand_while_a_killed_run_holds_the_lane_is_released() {
    let world = World::new();
    world.git(&["tag", "v1.0.0", "main"]);
    world.set("release.when", "'manual'").item(1, "type: breaking");
    world.drain().exits(0);
    world.item(2, "");
    world.aidlc("release now").exits(0).says(&["major release v2.0.0"]);

    // The merging push never lands, and the state keeps the lock for it.
    world.executable(
        "remote.git/hooks/pre-receive",
        "if grep -q refs/heads/main && first lane; then await killed; exit 1; fi",
    );
    let run = world.spawn("run --until-idle");
    world.wait_for("waiting-killed");
    run.kill();
    world.write("killed", "");
    let latest = world.aidlc("show @release").stdout.split("built ").last().unwrap()[..10].to_owned();
    let commit = world.git_in("owner/state/mirror.git", &["rev-parse", &latest]);
    world.git_in(
        "owner/state/mirror.git",
        &["push", "--quiet", "../../../remote.git", &format!("{commit}:refs/heads/main")],
    );

    world.drain().exits(0).says(&["released v2.0.0"]);
    assert_eq!((world.tags(), world.state(2).as_str()), (vec!["v1.0.0".into(), "v2.0.0".into()], "done"));
}

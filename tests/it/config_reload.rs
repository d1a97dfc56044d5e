//! Config edits during a run, and between runs with work in progress.

use crate::github::on_github;
use crate::support::{Running, World, assert_has, wait_until};

/// Starts a run, and returns once the first check job is running.
fn spawn_until_checking(world: &World) -> Running {
    world.script("checks.test", "await go");
    let run = world.spawn("run --until-idle");
    world.wait_for("waiting-go");
    run
}

#[test]
fn live_run_applies_stricter_approval_to_work_past_the_gate() {
    let world = World::with_items(&[1]);
    let run = spawn_until_checking(&world);
    world.set("scope.review", "['item-*.txt']").write("go", "");
    run.wait().exits(0).says(&["scope.review"]);
    assert_eq!((world.state(1).as_str(), world.tags().len()), ("awaiting_approval/approval", 0));
}

#[test]
fn changed_check_command_replaces_the_running_job() {
    let world = World::with_items(&[1]);
    world.set("limits.check_failures", "1");
    let run = spawn_until_checking(&world);
    world.set("checks.test", "'test ! -e item-1.txt'");
    run.wait().exits(3);
    assert_eq!((world.state(1).as_str(), world.tags().len(), world.job_processes()), ("held/check_failed", 0, 0));
}

#[test]
fn check_added_during_approval_runs_before_a_forge_merge() {
    let (world, _github) = on_github(&[1]);
    world.set("merge.approval", "'always'").set("checks.build", "'true'").set("limits.check_failures", "1");
    world.drain().exits(0);
    world.set("checks.audit", "'test ! -e item-1.txt'").aidlc("approve 1").exits(0);
    world.drain().exits(3);
    assert_has(&world.hold_file(1), &["`audit` failed"]);
    assert_eq!(world.on_base("item-1.txt"), "");
}

#[test]
fn path_forbidden_after_approval_goes_back_to_the_agent() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; work; if first; then touch deploy.yml; else rm deploy.yml; fi; finish");
    world.set("merge.approval", "'always'").drain().exits(0);
    world.aidlc("approve 1").exits(0);
    world.set("scope.forbidden", "['*.yml']").drain().exits(0);
    assert_has(&world.read("prompt-2"), &["forbidden paths changed: deploy.yml"]);
    assert_eq!(world.state(1), "awaiting_approval/approval");
}

#[test]
fn new_approval_reason_voids_an_approval_and_an_unrelated_edit_does_not() {
    let world = World::new();
    world.item(1, "human_review: true");
    world.drain().exits(0);
    world.aidlc("approve 1").exits(0);
    world.set("scope.review", "['item-1.txt']").drain().exits(0);
    world.aidlc("status").says(&["the item asks for a review; it touches `scope.review`"]);
    world.aidlc("approve 1").exits(0);
    world.set("limits.keep_days", "7").drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 1));
}

#[test]
fn invalid_edit_pauses_until_it_is_corrected() {
    let world = World::with_items(&[1]);
    world.script("checks.test", "await go").set("schedule.cron_utc", "'0 0 1 1 *'");
    let run = world.spawn("run");
    world.wait_for("waiting-go");
    world.set("merge.aproval", "'always'");
    wait_until("the pause", || run.stdout().contains("invalid_config"));
    assert_has(&run.stdout(), &["merge.aproval", "did you mean `approval`"]);
    world.write("go", "");
    wait_until("the check to end", || world.job_processes() == 0);
    assert_eq!(world.tags().len(), 0);
    world.unset("merge.aproval");
    wait_until("the release", || world.state(1) == "done");
    world.aidlc("stop").exits(0);
    run.wait().exits(4).says(&["the config is valid again"]);
}

#[test]
fn run_that_ends_with_an_unusable_edit_exits_2() {
    for (key, value) in [("limits.parallel", "0"), ("state_dir", "'elsewhere'"), ("env_file", "'missing.env'")] {
        let world = World::with_items(&[1]);
        let run = spawn_until_checking(&world);
        world.set(key, value).write("go", "");
        run.wait().exits(2).says(&["invalid_config", key]);
        world.unset(key).drain().exits(0);
        assert_eq!((world.tags().len(), world.runs().len()), (1, 1), "{key}");
    }
}

#[test]
fn edited_env_file_reaches_the_next_job() {
    let world = World::with_items(&[1, 2]);
    world.write("owner/.env", "REGION=north\n");
    world.set("env_file", "'.env'").set("agent.env", "['REGION']");
    world.agent("cost 0.1; echo $REGION > region-$AIDLC_ITEM; finish");
    let run = spawn_until_checking(&world);
    world.write("owner/.env", "REGION=south\n");
    world.write("go", "");
    run.wait().exits(0);
    assert_eq!([world.on_base("region-1"), world.on_base("region-2")], ["north\n", "south\n"]);
}

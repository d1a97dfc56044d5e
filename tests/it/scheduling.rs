//! Concurrent requests, fairness between machines, and pauses that end by themselves.

use crate::github::on_github;
use crate::support::http::Response;
use crate::support::{World, assert_has, is_alive, wait_until};
use nix::sys::signal::Signal;

fn count_connections(world: &World) -> usize {
    world.read("connections").lines().count()
}

/// A second installation, which `--config owner/other.toml` selects.
fn add_installation(world: &World) {
    world.write("owner/other.toml", format!("state_dir = 'other-state'\n{}", world.read("owner/config.toml")));
}

#[test]
fn an_item_takes_two_pushes_and_a_third_with_a_publish_step() {
    for (has_publish_step, expected_pushes) in [(false, 2), (true, 3)] {
        let world = World::new();
        if has_publish_step {
            world.script("release.publish", "true");
        }
        world.drain().exits(0);
        world.item(1, "");
        world.intercept_remote("serve");
        world.drain().exits(0);
        assert_eq!((world.tags().len(), world.ledger().as_str()), (1, ""));
        assert_eq!(world.read("connections").matches("receive-pack").count(), expected_pushes);
    }
}

#[test]
fn claims_that_are_ready_together_travel_in_one_push() {
    let world = World::with_items(&[1, 2, 3, 4]);
    world.set("limits.parallel", "4").agent("await go; work; finish");
    world.executable("remote.git/hooks/post-receive", "grep -c refs/aidlc/items >> $W/claim-counts");
    let run = world.spawn("run --until-idle");
    wait_until("four agents", || world.runs().len() == 4);
    assert_eq!(world.read("claim-counts"), "4\n");
    world.write("go", "");
    run.wait().exits(0);
}

#[test]
fn stop_and_signals_end_a_run_while_the_remote_hangs() {
    for (signal, exit_code) in [(None, 4), (Some(Signal::SIGINT), 0), (Some(Signal::SIGTERM), 0)] {
        let world = World::new();
        world.drain().exits(0);
        world.item(1, "");
        world.intercept_remote("if [ -e $W/hang ]; then echo $$ > $W/transport-pid; await never; fi; serve");
        world.agent("cost 0.5; work; touch $W/hang; finish");
        let run = world.spawn("run --until-idle");
        world.wait_for("waiting-never");
        match signal {
            Some(signal) => run.signal(signal),
            None => drop(world.aidlc("stop").exits(0)),
        }
        run.wait().exits(exit_code);
        wait_until("the transport to end", || !is_alive(world.read("transport-pid").trim()));
        world.remove("hang");
        world.aidlc("resume").exits(0);
        world.drain().exits(0);
        assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 1));
    }
}

#[test]
fn a_signal_does_not_cancel_the_push_that_ends_a_release() {
    let world = World::with_items(&[1]);
    world.script("release.publish", "await published");
    world.executable("remote.git/hooks/pre-receive", "[ ! -e $W/published ] || sleep 3");
    let run = world.spawn("run --until-idle");
    world.wait_for("waiting-published");
    run.signal(Signal::SIGTERM);
    world.write("published", "");
    run.wait().exits(0).says(&["released v0.1.0"]);
    assert_eq!(world.ledger(), "");
}

#[test]
fn a_slow_remote_still_shows_that_stop_has_left_the_base() {
    let world = World::with_items(&[1]);
    world.commit(&[("STOP", "Not tonight.\n")]);
    world.drain().exits(4);
    world.commit(&[("STOP", "")]);
    world.intercept_remote("first connection && sleep 3; serve");
    world.drain().exits(0).says(&["STOP is gone", "released v0.1.0"]);
}

#[test]
fn an_attempt_is_saved_and_gated_while_another_items_push_hangs() {
    let world = World::new();
    world.set("limits.parallel", "2").drain().exits(0);
    world.item(1, "");
    world.item(2, "");
    world.agent("[ $AIDLC_ITEM = 1 ] || await waiting-merge; cost 0.5; work; finish");
    world.executable("remote.git/hooks/pre-receive", "if grep -q refs/tags/v0.1.0; then await merge; fi");
    let run = world.spawn("run --until-idle");
    wait_until("the second item's checks", || run.stdout().matches("passed test").count() == 2);
    assert_eq!(world.tags().len(), 0);
    world.write("merge", "");
    run.wait().exits(0);
    assert_eq!(world.tags().len(), 2);
}

#[test]
fn server_errors_for_one_pull_request_pause_only_its_item() {
    let (world, github) = on_github(&[1, 2]);
    github.meddle(|_, request| request.path.contains("/pulls/1000").then(|| Response::message(500, "Server Error")));
    world.drain().exits(0).says(&["only item 1 waits"]);
    assert_eq!(world.row(2)["state"], "done");
    github.meddle(|_, _| None);
    world.let_pause_end();
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 2));
}

#[test]
fn a_machine_that_lost_a_race_reserves_the_next_merge() {
    let world = World::with_items(&[1, 2, 3]);
    world.script(
        "checks.test",
        "case $PWD in */other-state/*) if first slow; then await lost; else await won; fi;; esac",
    );
    add_installation(&world);
    let slow_run = world.spawn("run-once --config owner/other.toml");
    world.wait_for("waiting-lost");
    world.aidlc("run-once").exits(0).says(&["released v0.1.0"]);
    world.write("lost", "");
    world.wait_for("waiting-won");
    wait_until("the reservation", || world.ledger().contains("reservation"));

    let fast_run = world.spawn("run-once");
    wait_until("the fast machine's checks", || fast_run.stdout().contains("passed test"));
    world.write("won", "");
    slow_run.wait().exits(0).says(&["released v0.1.1"]);
    fast_run.wait().exits(0).says(&["released v0.1.2"]);
    assert_eq!(world.ledger(), "");
}

#[test]
fn the_reservation_of_a_dead_machine_expires() {
    let world = World::with_items(&[1, 2, 3]);
    world.script(
        "checks.test",
        "case $PWD in */other-state/*) if first slow; then await lost; else await never; fi;; esac",
    );
    add_installation(&world);
    let slow_run = world.spawn("run-once --config owner/other.toml");
    world.wait_for("waiting-lost");
    world.aidlc("run-once").exits(0);
    world.write("lost", "");
    wait_until("the reservation", || world.ledger().contains("reservation"));
    slow_run.kill();
    world.set("deadlines.checks", "'3s'").aidlc("run-once").exits(0).says(&["released v0.1.1"]);
}

#[test]
fn holds_count_in_the_order_that_items_started() {
    let world = World::with_items(&[1, 2, 3, 4, 5]);
    world.set("limits.parallel", "5").set("limits.holds_in_a_row", "2").set("limits.day_usd", "100");
    world.agent(
        r#"cost 0.1; case $AIDLC_ITEM in 2|4) await go; work; finish;;
        *) evidence '{"status":"blocked","summary":"Which one?"}';; esac"#,
    );
    let run = world.spawn("run --until-idle");
    wait_until("three holds", || run.stdout().matches("the worker says").count() == 3);
    world.write("go", "");
    run.wait().exits(3);
    assert_eq!((world.queue().as_str(), world.tags().len()), ("idle", 2));
}

#[test]
fn waiting_for_another_machines_release_names_it() {
    let world = World::with_items(&[1, 2]);
    world.script("release.publish", "[ $AIDLC_TAG != v0.1.0 ] || await published");
    add_installation(&world);
    let releasing = world.spawn("run-once --config owner/other.toml");
    world.wait_for("waiting-published");
    let machine = world.json("status --config owner/other.toml")["machine"].as_str().unwrap().to_owned();
    let waiting = world.spawn("run-once");
    wait_until("the wait", || world.queue() == "paused/merge_locked");
    assert_has(&world.aidlc("status").stdout, &[&format!("machine {machine}"), "--take-over"]);
    world.write("published", "");
    releasing.wait().exits(0);
    waiting.wait().exits(0).says(&["released v0.1.1"]);
    assert_eq!(world.queue(), "idle");
}

#[test]
fn backoff_starts_when_the_failed_request_ends() {
    let world = World::with_items(&[1]);
    world.aidlc("list").exits(0);
    // The first failure is retried at once, and the second takes longer than the jitter of its delay.
    world.intercept_remote("first failure || sleep 8; date +%s > $W/failed-at; exit 1");
    world.drain().exits(0).says(&["forge_down"]);
    let until: jiff::Timestamp = world.json("status")["queue"]["until"].as_str().unwrap().parse().unwrap();
    let failed_at: i64 = world.read("failed-at").trim().parse().unwrap();
    assert!(until.as_second() - failed_at >= 60, "{until} is less than a minute after {failed_at}");
    assert_eq!(count_connections(&world), 2);
}

#[test]
fn a_base_that_was_red_by_chance_is_checked_again() {
    let world = World::with_items(&[1, 2]);
    world.script("checks.test", "[ ! -e $W/outage ]").write("outage", "");
    world.drain().exits(0);
    assert_eq!((world.queue().as_str(), world.runs().len()), ("paused/base_red", 1));
    assert!(world.pause_left() > 30);
    world.remove("outage");
    world.let_pause_end();
    world.drain().exits(0).says(&["in case the base failed by chance"]);
    assert_eq!((world.tags().len(), world.runs().len()), (2, 2));
}

#[test]
fn a_setup_outage_costs_the_item_no_failure() {
    let world = World::with_items(&[1]);
    world.set("limits.check_failures", "1").script("workspace.setup", "[ ! -e $W/outage ]");
    world.agent("cost 0.5; work; touch $W/outage; finish").drain().exits(0);
    assert_eq!(world.queue(), "paused/setup_failed");
    world.remove("outage");
    world.let_pause_end();
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 1));
}

#[test]
fn a_persons_merge_settles_a_running_competitors_reservation() {
    let (world, github) = on_github(&[]);
    world.set("limits.slots", "2").set("limits.parallel", "2").item(1, "slots: 2\nslots_reason: two designs");
    world.agent("cost 0.5; first || await never; work; finish");
    let run = world.spawn("run --until-idle");
    world.wait_for("waiting-never");
    wait_until("a competitor's pull request", || run.stdout().contains("waits for approval"));
    world.git(&["update-ref", "refs/heads/main", &github.head()]);
    world.aidlc("resume").exits(0);
    run.wait().exits(0).says(&["was not picked"]);
    let day = &world.json("status")["day"];
    assert_eq!((day["reserved_usd"].as_f64(), day["spent_usd"].as_f64()), (Some(0.0), Some(1.0)));
}

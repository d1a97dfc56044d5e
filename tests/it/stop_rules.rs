//! Each rule that stops the loop, with what it leaves on the remote and in the state directory.

use crate::support::*;

#[test]
fn without_an_agent_a_run_only_says_so() {
    let world = World::with_items(&[1]);
    world.unset("agent.command");
    let before = world.snapshot("remote.git");
    for command in ["run-once", "run", "run --until-idle"] {
        world.aidlc(command).exits(0).says(&["off", "agent.command"]);
    }
    assert_eq!(world.queue(), "off/no_agent");
    assert!(world.snapshot("remote.git") == before && !world.has("owner/state"));
}

#[test]
fn stop_ends_the_agent_and_its_work_goes_on_afterwards() {
    let world = World::with_items(&[1]);
    world.set("limits.attempts", "1");
    world.agent("if first; then echo half > half.txt; echo 'half done'; await never; fi; cost 0.5; work; finish");
    let before = world.refs();
    let run = world.spawn("run");
    world.wait_for("waiting-never");
    world.aidlc("stop").exits(0);
    run.wait().exits(4).says(&["Stopped"]);
    assert_eq!(world.job_processes(), 0);
    assert_eq!((world.refs(), world.queue()), (before, "stopped/stop".into()));
    assert_eq!((&world.row(1)["attempts"], &world.row(1)["cost_usd"]), (&0.into(), &0.0.into()));
    assert_eq!(world.json("status")["day"]["spent_usd"], 1.0, "the assumed cost counts to the day");
    world.drain().exits(4);
    assert_eq!(world.runs().len(), 1);

    world.aidlc("resume").exits(0);
    world.drain().exits(0);
    assert_eq!((world.on_base("half.txt").as_str(), world.tags()), ("half\n", vec!["v0.1.0".into()]));
    assert_has(&world.read("prompt-2"), &["was stopped", "half done"]);
}

#[test]
fn stop_during_the_checks_merges_nothing_and_costs_no_strike() {
    let world = World::with_items(&[1]);
    world.script("checks.test", "if first check; then await never; fi").set("limits.check_failures", "1");
    let before = world.refs();
    let run = world.spawn("run --until-idle");
    world.wait_for("waiting-never");
    world.write("owner/STOP", "");
    run.wait().exits(4);
    assert_eq!(world.refs(), before);
    world.remove("owner/STOP");
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 1));
}

#[test]
fn stop_on_the_base_is_seen_before_the_merge() {
    let world = World::with_items(&[1]);
    world.script("checks.test", "await go");
    let run = world.spawn("run-once");
    world.wait_for("waiting-go");
    world.commit(&[("STOP", "Not tonight.\n")]);
    let stopped_at = world.refs();
    world.write("go", "");
    run.wait().exits(4);
    assert_eq!((world.refs(), world.queue()), (stopped_at, "stopped/stop".into()));
    world.commit(&[("STOP", "")]);
    world.drain().exits(0);
    assert_eq!(world.tags(), ["v0.1.0"]);
}

#[test]
fn an_item_over_budget_is_stopped_and_held_while_the_queue_moves_on() {
    let world = World::with_items(&[1, 2]);
    world
        .set("limits.item_usd", "2")
        .agent("work; if [ $AIDLC_ITEM = 1 ] && first; then cost 1.5; cost 2.5; await never; fi; cost 1; finish");
    world.drain().exits(3);
    assert_eq!([world.state(1), world.state(2)], ["held/budget", "done"]);
    assert_eq!((world.on_base("item-1.txt").as_str(), world.tags().len()), ("", 1));
    assert_has(&world.hold_file(1), &["`budget`", "$2.50", "aidlc retry 1"]);
    assert!(!world.held_work(1, "item-1.txt").is_empty());
    world.drain().exits(0);

    world.aidlc("retry 1 --note 'Keep it small'").exits(0);
    assert!(!world.has("owner/state/holds/1.md"));
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), &world.row(1)["cost_usd"]), ("done", &3.5.into()));
    assert_has(&world.read("prompt-3"), &["Keep it small"]);
}

#[test]
fn the_budget_covers_all_attempts_and_an_item_cannot_raise_it() {
    let world = World::new();
    world.item(1, "budget_usd: 500");
    world.set("limits.item_usd", "1").agent("cost 0.6; work; exit 1");
    world.drain().exits(3);
    assert_eq!((world.state(1).as_str(), world.runs().len(), world.tags().len()), ("held/budget", 2, 0));
}

#[test]
fn the_day_limits_pause_before_an_attempt_starts() {
    for (key, tight, code) in
        [("limits.day_usd", "10.2", "paused/day_budget"), ("limits.day_attempts", "1", "paused/day_attempts")]
    {
        let world = World::with_items(&[1, 2]);
        world.set(key, tight);
        world.drain().exits(0).says(&["Paused"]);
        world.drain().exits(0);
        assert_eq!((world.runs().len(), world.tags().len()), (1, 1));
        assert_eq!([world.queue(), world.state(2), world.ledger()], [code, "ready", ""]);
        assert!(world.pause_left() > 23 * 3600 && !world.has("owner/state/holds/2.md"));
        world.set(key, "100");
        world.drain().exits(0);
        assert_eq!(world.tags().len(), 2);
    }
}

#[test]
fn one_check_failure_gets_a_repair_and_two_get_a_hold() {
    let world = World::with_items(&[1, 2]);
    world.agent("cost 0.5; work; if [ $AIDLC_ITEM = 1 ] || first; then touch RED; else rm RED; fi; finish");
    world.drain().exits(3);
    assert_eq!(world.runs(), ["1", "1", "2", "2"]);
    assert_eq!([world.state(1), world.state(2)], ["held/check_failed", "done"]);
    assert_has(&world.read("prompt-2"), &["`test` failed", "error: the tree is red"]);
    assert_has(&world.hold_file(1), &["check_failed", "error: the tree is red", "$1.00", "aidlc retry 1"]);
    assert_eq!(world.git(&["ls-tree", "--name-only", "main"]), "CHANGELOG.md\nREADME.md\nbacklog\nitem-2.txt");
    assert_eq!(world.git(&["branch", "--format=%(refname)"]), "refs/heads/main");
    assert_eq!(world.json("holds")["holds"][0]["id"], "1");
    world.aidlc("logs 1").exits(0).says(&["error: the tree is red"]);
}

#[test]
fn a_flaky_check_runs_again_when_the_repair_changes_nothing() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; if first; then work; fi; finish").script("checks.test", "! first check");
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 2));
}

#[test]
fn slow_down_pauses_with_growing_waits_that_survive_restarts() {
    let world = World::with_items(&[1]);
    world.set("limits.attempts", "1").agent(r#"work; echo '{"aidlc":"slow_down"}'; exit 1"#);
    let before = world.refs();
    for (round, wait) in [(1, 60), (2, 120), (3, 240)] {
        world.aidlc("run-once").exits(0);
        world.aidlc("resume").exits(0);
        world.aidlc("run-once").exits(0).says(&["Paused"]);
        assert_eq!((world.runs().len(), world.queue().as_str()), (round, "paused/slow_down"));
        assert!((wait * 2 / 3..=wait * 6 / 5).contains(&world.pause_left()), "{}", world.pause_left());
        world.let_pause_end();
    }
    assert_eq!((world.refs(), &world.row(1)["attempts"]), (before, &0.into()));

    world.agent(r#"echo '{"aidlc":"slow_down","retry_after_s":7200}'; await never"#);
    world.aidlc("run-once").exits(0);
    assert!((7000..=7200).contains(&world.pause_left()));
    world.let_pause_end();
    world.agent("cost 0.5; finish");
    world.drain().exits(0);
    assert_eq!(world.on_base("item-1.txt").lines().count(), 3, "each attempt's work was kept");
}

#[test]
fn holds_in_a_row_halt_the_queue() {
    let world = World::with_items(&[1, 2, 3]);
    world.set("limits.holds_in_a_row", "2").agent("cost 0.1; exit 1");
    let before = world.refs();
    world.drain().exits(5);
    world.drain().exits(5);
    assert_eq!(world.runs(), ["1", "1", "1", "2", "2", "2"]);
    assert_eq!([world.state(1), world.state(3), world.queue()], ["held/attempts", "ready", "halted/holds_in_a_row"]);
    assert_has(&world.halt_file(), &["holds_in_a_row", "aidlc resume"]);
    assert_eq!(world.refs(), before);

    world.agent("cost 0.1; work; finish").aidlc("resume").exits(0);
    assert!(!world.has("owner/state/HALT.md"));
    world.drain().exits(0);
    assert_eq!(world.state(3), "done");
}

#[test]
fn a_missing_agent_halts_before_anything_is_claimed() {
    let world = World::with_items(&[1]);
    world.set("agent.command", "'no-such-agent --go'");
    world.drain().exits(5).says(&["no-such-agent", "PATH"]);
    assert_eq!([world.queue(), world.state(1), world.ledger()], ["halted/agent_not_found", "ready", ""]);

    world.set("agent.command", "'true && no-such-agent'").aidlc("resume").exits(0);
    world.drain().exits(5);
    assert_eq!((world.queue().as_str(), &world.row(1)["attempts"]), ("halted/agent_not_found", &0.into()));
}

#[test]
fn missed_deadlines_use_up_attempts() {
    for (key, script) in
        [("deadlines.progress", "await never"), ("deadlines.hard", "while :; do echo busy; sleep 0.05; done")]
    {
        let world = World::with_items(&[1]);
        world.set(key, "'1s'").set("limits.attempts", "1").agent(&format!("work; {script}"));
        world.drain().exits(3);
        assert_has(&world.hold_file(1), &["`attempts`", key, "$1.00 (assumed)"]);
        assert!(world.tags().is_empty() && !world.held_work(1, "item-1.txt").is_empty());
    }
}

#[test]
fn an_unreachable_remote_and_a_full_disk_pause_without_blame() {
    let world = World::with_items(&[1]);
    let closed_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.set("repo.url", &format!("'http://{closed_port}/widget.git'"));
    world.drain().exits(0).says(&["forge_down"]);
    assert_eq!(world.queue(), "paused/forge_down");

    world.set("repo.url", "'../remote.git'").set("limits.free_disk_mb", "999999999999").aidlc("resume").exits(0);
    world.drain().exits(0);
    assert_eq!((world.queue().as_str(), world.runs().len()), ("paused/disk_low", 0));
    world.set("limits.free_disk_mb", "1");
    world.drain().exits(0);
    assert_eq!(world.state(1), "done");
}

#[test]
fn a_red_base_blames_no_item_and_starts_only_urgent_ones() {
    let world = World::with_items(&[1, 2]);
    world.commit(&[("RED", "broken")]);
    world.drain().exits(0);
    assert_eq!([world.state(1), world.state(2)], ["blocked/base_red", "ready"]);
    assert_eq!(world.runs(), ["1"]);

    world.item(3, "priority: critical");
    world.agent("cost 0.1; work; if [ $AIDLC_ITEM = 3 ]; then rm RED; fi; finish");
    world.drain().exits(0);
    assert_eq!(world.runs(), ["1", "3", "2"]);
    assert_eq!(world.tags().len(), 3);
}

#[test]
fn each_event_for_a_person_is_notified_once() {
    let world = World::with_items(&[1, 2]);
    world.agent("cost 0.1; work; [ $AIDLC_ITEM = 1 ] && finish || evidence '{\"status\":\"blocked\",\"summary\":\"Which one?\"}'");
    world.script("notify.command", "cat >> $W/events; exit 1");
    world.drain().exits(3);
    world.drain().exits(0);
    let events: Vec<serde_json::Value> =
        world.read("events").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        events.iter().map(|event| format!("{} {}", event["event"], event["item"])).collect::<Vec<_>>(),
        [r#""release" "1""#, r#""hold" "2""#]
    );
}

#[test]
fn the_base_is_not_blamed_for_a_check_that_needs_an_earlier_one_or_for_an_outage_in_setup() {
    let world = World::with_items(&[1]);
    world
        .unset("checks.test")
        .set("checks.build", "'cp README.md built'")
        .set("checks.test", "'grep -q project built'");
    world
        .script("workspace.setup", "[ ! -e $W/outage ]")
        .agent("cost 0.1; first && touch $W/outage; echo broken > README.md; finish");
    world.drain().exits(0);
    assert_eq!(world.queue(), "paused/setup_failed");
    world.remove("outage");
    world.let_pause_end();
    world.drain().exits(3);
    assert_eq!(world.state(1), "held/check_failed");
}

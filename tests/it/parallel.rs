//! Several items at once, and the lane that stacks them.

use crate::support::*;

#[test]
fn parallel_items_land_in_order_and_a_red_one_costs_the_others_nothing() {
    let world = World::with_items(&[1, 2, 3, 4]);
    world.set("limits.parallel", "4").set("limits.check_failures", "1");
    world.agent(
        "cost 0.1; work; [ $AIDLC_ITEM = 2 ] && touch RED; echo $PWD $TMPDIR $AIDLC_CACHE $AIDLC_PORT | tr ' ' '\\n' >> $W/spaces
         [ $(grep -c '' $W/runs) = 4 ] && touch $W/all; await all; finish",
    );
    world.drain().exits(3);
    assert_eq!([1, 2, 3, 4].map(|id| world.state(id)), ["done", "held/check_failed", "done", "done"]);
    assert_eq!(world.read("spaces").lines().collect::<std::collections::BTreeSet<_>>().len(), 16);
    assert_eq!(
        world.git(&["log", "-3", "--format=%D", "--decorate-refs=refs/tags"]),
        "tag: v0.1.2\ntag: v0.1.1\ntag: v0.1.0"
    );
}

#[test]
fn an_item_whose_scope_overlaps_a_running_one_keeps_its_place() {
    let world = World::new();
    for (id, scope) in [(1, "a/**"), (2, "a/b/**"), (3, "c/**")] {
        world.item(id, &format!("allowed_paths: ['{scope}']"));
    }
    world.set("limits.parallel", "3").agent("cost 0.1; await go; folder=a/b; [ $AIDLC_ITEM = 3 ] && folder=c; mkdir -p $folder; touch $folder/$AIDLC_ITEM; finish");
    let run = world.spawn("run --until-idle");
    wait_until("the third item to start", || world.state(3) == "working");
    assert_eq!([world.state(1), world.state(2)], ["working", "ready/overlap"]);
    world.write("go", "");
    run.wait().exits(0);
    assert_eq!((world.tags().len(), world.read("checks").lines().count()), (3, 3), "each tree is checked once");
}

#[test]
fn no_tree_is_checked_twice_when_an_item_needs_a_repair() {
    for parallel in ["1", "3"] {
        let world = World::with_items(&[1, 2, 3]);
        world.set("limits.parallel", parallel);
        world.agent("cost 0.1; work; rm -f RED; [ $AIDLC_ITEM = 2 ] && first && await landed && touch RED; finish");
        world.script("checks.test", "git rev-parse HEAD^{tree} >> $W/trees; [ ! -e RED ]");
        world.script("release.publish", "touch $W/landed").drain().exits(0);
        assert_eq!((world.tags().len(), world.runs().len()), (3, 4));
        let trees = world.read("trees");
        assert_eq!(trees.lines().collect::<std::collections::BTreeSet<_>>().len(), trees.lines().count(), "{trees}");
    }
}

#[test]
fn an_agent_that_cannot_start_does_not_keep_finished_work_from_landing() {
    let world = World::new();
    world.set("limits.parallel", "2").item(1, "human_review: true");
    world.drain().exits(0);
    world.aidlc("approve 1").exits(0);
    world.item(2, "");
    std::os::unix::fs::symlink("nowhere", world.path("owner/state/items/2")).unwrap();
    wait_until("the release", || world.drain().exits(1).stdout.contains("released v0.1.0"));
}

/// Each agent waits until all of `count` have started.
fn together(count: usize) -> String {
    format!("cost 0.1; [ $(grep -c '' $W/runs) -ge {count} ] && touch $W/all; await all")
}

/// For an agent that awaits `go-ID`.
fn let_reach_the_lane(world: &World, id: u32) {
    world.write(&format!("go-{id}"), "");
    wait_until("its work to reach the lane", || world.aidlc(&format!("show {id}")).stdout.contains("passed the gate"));
}

fn with_parallel_items(ids: &[u32]) -> World {
    let world = World::with_items(ids);
    world.set("limits.parallel", &ids.len().to_string()).set("limits.day_usd", "1000");
    world
}

#[test]
fn a_wide_item_is_not_overtaken_by_the_narrow_ones_behind_it() {
    let world = World::new();
    for (id, scope) in [(1, "a/1"), (2, "a/**"), (3, "a/3"), (4, "b/4")] {
        world.item(id, &format!("allowed_paths: ['{scope}']"));
    }
    world.set("limits.parallel", "3");
    world.agent(&format!(
        "{}; folder=a; [ $AIDLC_ITEM = 4 ] && folder=b; mkdir -p $folder; touch $folder/$AIDLC_ITEM; finish",
        together(2)
    ));
    world.drain().exits(0);
    assert_eq!(world.runs()[2..], ["2", "3"]);
}

#[test]
fn items_that_change_one_file_take_turns_to_resolve_it() {
    let world = with_parallel_items(&[1, 2, 3, 4, 5, 6]);
    world.agent(&format!(
        "{}; first && echo $AIDLC_ITEM >> shared; sed -i.old '/^[<=>]/d' shared; rm shared.old; finish",
        together(6)
    ));
    world.drain().exits(0);
    assert_eq!((world.on_base("shared").lines().count(), world.runs().len()), (6, 11));
}

#[test]
fn a_conflict_with_the_candidate_ahead_holds_up_no_other() {
    let world = with_parallel_items(&[1, 2, 3]);
    world.agent("cost 0.1; await go-$AIDLC_ITEM; [ $AIDLC_ITEM = 3 ] && work || echo $AIDLC_ITEM > README.md; finish");
    world.script("checks.test", "touch $W/checking-$AIDLC_ITEM; await green");
    let run = world.spawn("run --until-idle");
    for id in 1..=3 {
        let_reach_the_lane(&world, id);
    }
    world.wait_for("checking-3");
    assert!(world.tags().is_empty() && !world.has("checking-2"));
    world.aidlc("status").says(&["Item 2: waiting behind 1"]);
    world.write("green", "");
    run.wait().exits(0);
    assert_eq!(world.tags().len(), 3);
}

#[test]
fn a_red_base_is_checked_once_for_all_items() {
    let world = with_parallel_items(&[1, 2, 3]);
    world.commit(&[("RED", "broken")]);
    world.script("checks.test", "git rev-parse HEAD >> $W/tested; [ ! -e RED ]").drain().exits(0);
    assert_eq!([1, 2, 3].map(|id| world.state(id)), ["blocked/base_red"; 3]);
    assert_eq!(world.read("tested").lines().filter(|commit| *commit == world.base()).count(), 1);
}

#[test]
fn the_logs_and_the_timeline_say_that_a_failure_was_the_candidate_aheads() {
    let world = with_parallel_items(&[1, 2]);
    world.set("limits.check_failures", "1");
    world.agent("cost 0.1; work; if [ $AIDLC_ITEM = 1 ]; then touch RED; else await checking; fi; finish");
    world.script("checks.test", "touch $W/checking; [ $AIDLC_ITEM = 1 ] && await both; [ ! -e RED ]");
    let run = world.spawn("run --until-idle");
    wait_until("the second to fail", || world.aidlc("logs 2").stdout.contains("exited with status 1"));
    world.write("both", "");
    run.wait().exits(3);
    world.aidlc("logs 2").says(&["test (exited with status 1; superseded)", "test (passed)"]);
    world.aidlc("show 2").says(&["what lies ahead of it has changed"]);
}

#[test]
fn reserved_allowances_are_no_reason_to_promise_a_days_pause() {
    let world = with_parallel_items(&[1, 2]);
    world.set("limits.day_usd", "15").agent("cost 0.1; await go; work; finish");
    world.aidlc("doctor").says(&["no room for 2 allowances"]);
    let run = world.spawn("run --until-idle");
    wait_until("the pause", || world.queue() == "paused/day_budget");
    assert!(world.pause_left() < 3600);
    world.write("go", "");
    run.wait().exits(0);
    assert_eq!(world.tags().len(), 2);
}

#[test]
fn an_item_that_fits_the_day_starts_past_one_that_does_not() {
    let world = World::with_items(&[1]);
    world.set("limits.parallel", "2").set("limits.day_usd", "15").set("limits.attempts", "1");
    world.agent("[ $AIDLC_ITEM = 1 ] && cost 6 && exit 1; cost 1; work; finish").drain().exits(3);
    world.aidlc("retry 1").exits(0);
    world.item(2, "budget_usd: 7");
    let pauses = world.drain().exits(0).stdout.matches("next look at").count();
    assert_eq!((world.state(2).as_str(), world.queue().as_str(), pauses), ("done", "paused/day_budget", 2));
}

#[test]
fn no_new_item_starts_while_a_conflict_waits_for_its_turn() {
    let world = with_parallel_items(&[1, 2, 3]);
    world.commit(&[("shared", "a\n\n\n\nz\n")]);
    world.agent(
        "cost 0.1; await go-$AIDLC_ITEM; case $AIDLC_ITEM in 1|2) line=1;; *) line=5;; esac
         first && sed -i.old \"${line}s/.*/$AIDLC_ITEM/\" shared; sed -i.old '/^[<=>]/d' shared; rm shared.old; finish",
    );
    world.script("checks.test", "await green-$AIDLC_ITEM");
    let run = world.spawn("run --until-idle");
    for id in 1..=3 {
        let_reach_the_lane(&world, id);
    }
    world.write("green-1", "");
    wait_until("its turn to be named", || world.row(2)["reason"] == "conflict: waits for 3 to land first");
    world.item(4, "");
    ["go-4", "green-2", "green-4", "green-3"].iter().for_each(|name| world.write(name, ""));
    let told = run.wait().exits(0).stdout;
    let place = |line| told.find(line).unwrap();
    assert!(place("2    attempt      attempt 2") < place("4    claimed"), "{told}");
}

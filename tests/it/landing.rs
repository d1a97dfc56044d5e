//! From accepted work to the base, with the embedded git forge.

use crate::support::*;

#[test]
fn the_demo_shows_every_outcome() {
    let world = World::new();
    let ran = world.aidlc("demo shown").exits(0).says(&["waits for 2", "The check `test` failed", "yours to look at"]);
    let list = world.aidlc("list --json --config shown/.aidlc/config.toml").json();
    let mut rows: Vec<_> = list["items"].as_array().unwrap().iter().collect();
    rows.sort_by_key(|row| row["id"].to_string());
    let outcome = |row: &&serde_json::Value| {
        format!(
            "{} {}",
            row["version"].as_str().or(row["reason"].as_str().and_then(|why| why.split(':').next())).unwrap(),
            row["attempts"]
        )
    };
    assert_eq!(
        rows.iter().map(outcome).collect::<Vec<_>>(),
        ["0.2.0 1", "0.3.0 2", "0.3.1 1", "check_failed 2", "budget 1"],
        "{}",
        ran.stdout
    );
    assert_eq!([world.read("shown/VERSION"), world.git_in("shown", &["status", "--short"])], ["0.3.1\n", ""]);
}

#[test]
fn run_once_takes_one_item_and_a_step_makes_one_transition() {
    let world = World::with_items(&[1, 2, 3]);
    world.aidlc("run-once").exits(0);
    world.aidlc("run-once --item 3").exits(0);
    assert_eq!(world.runs(), ["1", "3"]);
    for state in ["working", "checking", "landing", "releasing", "done"] {
        world.aidlc("run-once --step").exits(0);
        assert_eq!(world.state(2), state);
        assert!(state == "working" || world.queue() == "idle", "nothing runs between two steps");
    }
    world.aidlc("run-once --item 3").exits(1).says(&["item 3 is done"]);
    world.aidlc("run-once --item 9").exits(2);
    assert_eq!((world.tags().len(), world.ledger().as_str()), (3, ""));
    let files = world.snapshot("owner/state/work");
    assert!(!files.keys().any(|path| path.ends_with("owner") || path.ends_with("job")), "a job still has a slot");
    assert_eq!(world.snapshot("owner/state/cache").len(), 1, "only the empty directory");
}

fn while_checking(world: &World, interfere: impl FnOnce()) -> Ran {
    world.script("checks.test", "git rev-parse HEAD >> $W/tested; await go");
    let run = world.spawn("run --until-idle");
    world.wait_for("waiting-go");
    interfere();
    world.write("go", "");
    run.wait()
}

#[test]
fn a_moved_base_is_tested_again() {
    let world = World::with_items(&[1]);
    while_checking(&world, || world.commit(&[("other.txt", "theirs\n")])).exits(0);
    assert_eq!((world.read("tested").lines().count(), world.runs().len()), (2, 1));
    assert_eq!(world.read("tested").lines().last(), Some(world.base().as_str()));
    assert_eq!(
        (world.on_base("other.txt").as_str(), world.git(&["rev-parse", "v0.1.0^{}"])),
        ("theirs\n", world.base())
    );
}

#[test]
fn a_commit_removed_from_the_base_is_not_restored() {
    let world = World::with_items(&[1]);
    world.commit(&[("leak.txt", "oops\n")]);
    while_checking(&world, || drop(world.git(&["update-ref", "refs/heads/main", "main^"]))).exits(0);
    assert_eq!([world.on_base("leak.txt"), world.state(1)], ["", "done"]);
}

#[test]
fn a_conflict_gets_a_follow_up_and_markers_never_land() {
    let world = World::with_items(&[1]);
    world.set("limits.attempts", "2");
    world.agent(
        "cost 0.1; if first; then echo ours > README.md; elif ! first lazy; then echo both > README.md; fi; finish",
    );
    while_checking(&world, || world.commit(&[("README.md", "theirs\n")])).exits(0);
    assert_has(&world.read("prompt-2"), &["conflict markers in `README.md`"]);
    assert_has(&world.read("prompt-3"), &["still has conflict markers"]);
    assert_eq!(world.on_base("README.md"), "both\n");
}

#[test]
fn an_item_edited_or_withdrawn_in_flight_is_held() {
    for text in [item_text(1, "") + "- [ ] And more\n", item_text(1, "").replace("ready", "draft"), String::new()] {
        let world = World::with_items(&[1]);
        while_checking(&world, || world.commit(&[("backlog/1.md", &text)])).exits(3);
        assert_eq!((world.state(1).as_str(), world.tags().len()), ("held/item_changed", 0));
        assert_eq!(world.read("tested").lines().count(), 1, "it isn't built on the new base");
        world.aidlc("retry 1").exits(0);
        assert!(!world.has("owner/state/holds/1.md"));
    }
}

#[test]
fn a_done_item_set_back_to_ready_is_a_new_generation() {
    let world = World::with_items(&[1]);
    world.drain().exits(0);
    world.item(1, "");
    assert_eq!((&world.row(1)["attempts"], &world.row(1)["version"]), (&0.into(), &serde_json::Value::Null));
    world.drain().exits(0);
    assert_eq!((&world.row(1)["attempts"], &world.row(1)["version"]), (&1.into(), &"0.1.1".into()));
}

#[test]
fn the_users_own_checkout_keeps_its_uncommitted_and_ignored_files() {
    let world = World::with_items(&[1]);
    world.set("repo.url", "'../checkout'");
    world.write("checkout/.git/info/exclude", "item-1.txt\n");
    world.write("checkout/item-1.txt", "mine, and ignored\n");
    world.write("checkout/README.md", "edited, not committed\n");
    world.executable("checkout/.git/hooks/post-merge", "touch $W/hook-ran");
    world.drain().exits(0).says(&["local_changes", "item-1.txt"]);
    assert_eq!([world.queue(), world.read("checkout/item-1.txt")], ["paused/local_changes", "mine, and ignored\n"]);

    world.remove("checkout/item-1.txt");
    world.drain().exits(0);
    assert_eq!(world.git_in("checkout", &["describe"]), "v0.1.0");
    assert_eq!(world.git_in("checkout", &["status", "--short"]), " M README.md");
    assert!(world.has("checkout/item-1.txt") && !world.has("hook-ran") && world.runs().len() == 1);
}

#[test]
fn a_checkout_on_another_branch_is_left_on_it() {
    let world = World::with_items(&[1]);
    world.set("repo.url", "'../checkout'").git_in("checkout", &["switch", "--quiet", "--create", "feature"]);
    world.drain().exits(0);
    assert_eq!(world.git_in("checkout", &["describe", "main"]), "v0.1.0");
    assert!(!world.has("checkout/item-1.txt"));
}

#[test]
fn a_file_that_someone_deleted_is_not_restored_unasked() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; first && echo ours > README.md; finish");
    while_checking(&world, || world.commit(&[("README.md", "")]))
        .exits(0)
        .says(&["the conflict in README.md was left"]);
    assert_eq!(world.on_base("README.md"), "");
}

#[test]
fn crashes_in_a_conflict_round_use_up_attempts() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; first || exit 1; echo ours > README.md; finish");
    while_checking(&world, || world.commit(&[("README.md", "theirs\n")])).exits(3);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("held/attempts", 3));
}

#[test]
fn an_outage_just_after_a_pass_holds_no_item() {
    let world = World::with_items(&[1, 2, 3]);
    world.script("checks.test", "[ ! -e $W/outage ]").aidlc("run-once").exits(0);
    world.write("outage", "");
    world.drain().exits(0);
    assert_eq!([world.state(2), world.state(3)], ["blocked/base_red", "ready"]);
    assert_eq!(world.runs(), ["1", "2", "2"]);
}

#[test]
fn a_bare_number_finds_an_item_and_another_prefix_does_not() {
    let world = World::new();
    world.item(1, "id: TASK-7\nhuman_review: true");
    world.commit(&[("backlog/2.md", &item_text(2, "id: BUG-7").replace("ready", "draft"))]);
    world.drain().exits(0);
    world.aidlc("approve BUG-7").exits(1).says(&["BUG-7 is not waiting"]);
    world.aidlc("logs BUG-7").exits(1).says(&["no attempt"]);
    world.aidlc("logs 07").exits(0).says(&["== task-7"]);
    world.aidlc("approve 7").exits(0);
}

#[test]
fn an_old_pass_or_another_commands_does_not_speak_for_the_base() {
    let age: fn(&World) =
        |world| world.edit_queue(|queue| queue["passes"][0]["at"]["wall"] = "2020-01-01T00:00:00Z".into());
    let change_command: fn(&World) = |world| _ = world.set("checks.test", "'false'");
    for outdate in [age, change_command] {
        let world = World::with_items(&[1, 2]);
        world.script("checks.test", "[ ! -e $W/outage ]").aidlc("run-once").exits(0);
        world.write("outage", "");
        outdate(&world);
        world.drain().exits(0);
        assert_eq!((world.state(2).as_str(), world.runs().len()), ("blocked/base_red", 2));
    }
}

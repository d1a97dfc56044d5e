//! A state directory that is damaged, full, old, or from another version.

use crate::support::*;
use std::time::{Duration, SystemTime};

const DATABASE: &str = "owner/state/state.db";

fn with_held_work() -> World {
    let world = World::with_items(&[1, 2]);
    world.agent("work; [ $AIDLC_ITEM = 1 ] && cost 11 || cost 0.1; finish").drain().exits(3);
    world
}

#[test]
fn a_damaged_database_is_named_and_left_alone() {
    let world = with_held_work();
    world.write(DATABASE, "not a database, though it is long enough to be looked at as one".repeat(100));
    let before = (world.read(DATABASE), world.refs());
    world.drain().exits(1).says(&["state.db", "move it aside"]);
    assert!((world.read(DATABASE), world.refs()) == before && !world.held_work(1, "item-1.txt").is_empty());

    world.remove(DATABASE);
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("held/budget", 2));
}

#[test]
fn stale_lock_files_are_cleared() {
    let world = with_held_work();
    world.item(3, "");
    for lock in ["mirror.git/refs/heads/main.lock", "mirror.git/packed-refs.lock", "run.lock"] {
        world.write(&format!("owner/state/{lock}"), std::process::id().to_string());
    }
    world.drain().exits(0);
    assert_eq!(world.state(3), "done");
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_full_or_read_only_disk_loses_nothing() {
    let world = World::with_items(&[1]);
    world.write("owner/state/.keep", "");
    world.disable_isolation().agent("cost 0.1; work; finish; first && cat /dev/zero > $W/owner/state/filler; true");
    world.executable(
        "story",
        "mount -t tmpfs -o size=8m tmpfs $W/owner/state; $AIDLC run-once; echo \"full: $?\"; rm $W/owner/state/filler
         mount -o remount,ro $W/owner/state; $AIDLC run-once; echo \"read-only: $?\"
         mount -o remount,rw $W/owner/state; $AIDLC run-once; echo \"mended: $?\"",
    );
    let mut story = world.command("unshare", "");
    story
        .args(["--mount", "--map-root-user", "./story"])
        .env("AIDLC", env!("CARGO_BIN_EXE_aidlc"))
        .env("AIDLC_CONFIG", world.path("owner/config.toml"));
    Ran::of(&mut story).says(&["full: 1", "free space", "read-only: 1", "Read-only file system", "mended: 0"]);
    assert_eq!((world.tags().len(), world.on_base("item-1.txt").lines().count()), (1, world.runs().len()));
}

#[test]
fn old_logs_are_cleared_and_held_work_never_is() {
    let world = with_held_work();
    world.write("owner/state/work/0123456789/repo/file", "");
    for entry in walkdir::WalkDir::new(world.path("owner/state")).max_depth(3).into_iter().flatten() {
        std::fs::File::open(entry.path())
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(31 * 86_400))
            .unwrap();
    }
    assert_eq!(world.drain().exits(0).stderr, "");
    assert_eq!(
        ["items/1", "items/2", "work/0123456789"].map(|path| world.has(&format!("owner/state/{path}"))),
        [true, false, false]
    );
    assert_eq!(world.git_in("owner/state/mirror.git", &["for-each-ref", "refs/work"]).lines().count(), 1);
    assert!(!world.held_work(1, "item-1.txt").is_empty() && world.row(2)["version"] == "0.1.0");
}

fn set_ledger(world: &World, name: &str, record: &str) {
    let commit = world.git(&["commit-tree", "main^{tree}", "-m", "aidlc ledger", "-m", record]);
    world.git(&["update-ref", &format!("refs/aidlc/{name}"), &commit]);
}

#[test]
fn what_format_1_stored_opens_whole() {
    let stored = |name: &str| std::fs::read_to_string(project_root().join("tests/formats/1").join(name)).unwrap();
    let world = World::with_items(&[1, 2, 3, 4, 5, 6]);
    world.write("owner/state/.keep", "");
    rusqlite::Connection::open(world.path(DATABASE)).unwrap().execute_batch(&stored("state.sql")).unwrap();
    stored("ledger.txt")
        .lines()
        .filter_map(|line| line.split_once(' '))
        .for_each(|(name, record)| set_ledger(&world, name, record));
    assert_eq!([world.state(4), world.state(5), world.queue()], ["held/check_failed", "held/budget", "idle"]);
    assert!(world.row(6)["reason"].as_str().unwrap().contains("contributor"));
    world.aidlc("show 2").exits(0).says(&["Added shout", "released v0.3.0"]);

    world.write("job/outcome.json", stored("outcome.json"));
    let outcome: aidlc::model::Outcome =
        aidlc::adapters::jobs::JobDirectory(world.path("job")).read("outcome.json").unwrap().unwrap();
    assert_eq!(outcome.ending, aidlc::model::ExitReason::OverBudget);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let world = with_held_work();
    set_ledger(&world, "lane", r#"{"format": 2, "nonce": 1, "entry": "of the future"}"#);
    world.drain().exits(1).says(&["refs/aidlc/lane", "format 2", "upgrade aidlc"]);
    rusqlite::Connection::open(world.path(DATABASE)).unwrap().pragma_update(None, "user_version", 99).unwrap();
    world.aidlc("status").exits(1).says(&["state.db", "format 99", "upgrade aidlc"]);
    world.write("job/outcome.json", r#"{"format": 2}"#);
    assert_has(
        &aidlc::adapters::jobs::JobDirectory(world.path("job"))
            .read::<aidlc::model::Outcome>("outcome.json")
            .unwrap_err()
            .message,
        &["format 2"],
    );
}

#[test]
fn a_supervisor_outlives_the_binary_that_started_it() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; await go; work; finish");
    Ran::of(world.command("cp", "").args([env!("CARGO_BIN_EXE_aidlc"), "old-aidlc"])).exits(0);
    let old = Running::start(world.command(world.path("old-aidlc"), "").args(["run", "--config", "owner/config.toml"]));
    world.wait_for("waiting-go");
    old.kill();
    world.remove("old-aidlc");
    world.write("go", "");
    world.drain().exits(0);
    assert_eq!((world.runs().len(), world.tags().len()), (1, 1));
}

#[test]
fn an_unset_home_is_filled_in() {
    let world = World::with_items(&[1]);
    // Isolation would create its empty files in the real home directory.
    world.disable_isolation().agent("cost 0.1; [ -n \"$HOME\" ] && work; finish");
    Ran::of(world.prepare("run-once").env_remove("HOME").env("GIT_CONFIG_GLOBAL", "/dev/null")).exits(0);
    assert_eq!(world.state(1), "done");
}

#[test]
fn a_run_that_never_ends_clears_old_logs_too() {
    let world = World::with_items(&[1]);
    world.set("limits.keep_days", "0").set("schedule.cron_utc", "'* * * * * *'");
    let _run = world.spawn("run");
    wait_until("the release", || world.state(1) == "done");
    assert!(world.has("owner/state/items/1"));
    let marker = std::fs::File::options().write(true).open(world.path("owner/state/last-cleared")).unwrap();
    marker.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    wait_until("the logs to go", || !world.has("owner/state/items/1"));
}

#[test]
fn the_mirror_stays_packed_and_a_killed_runs_trash_is_emptied() {
    let world = World::with_items(&[1]);
    (0..40).for_each(|patch| _ = world.git(&["tag", &format!("v1.0.{patch}"), "main"]));
    world.write("owner/state/trash/12345678901234567890/file", "");
    world.drain().exits(0).says(&["released v1.0.40"]);
    assert!(world.snapshot("owner/state/mirror.git/refs").len() < 20);
    assert!(world.read("owner/state/mirror.git/packed-refs").contains("v1.0.39"));
    assert_eq!(world.snapshot("owner/state/trash").len(), 1, "only the empty folder");

    world.write("owner/state/trash/12345678901234567890/file", "");
    world.set("limits.free_disk_mb", "999999999999").item(2, "");
    world.drain().exits(0).says(&["disk_low"]);
    assert!(!world.has("owner/state/trash/12345678901234567890"), "a low disk is no reason to keep it");
}

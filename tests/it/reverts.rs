//! Commits and tags that a person reverts or removes.

use crate::github::on_github;
use crate::support::{World, assert_has, item_text, wait_until};

const REVERT_HEAD: &[&str] = &["revert", "--no-edit", "HEAD"];

fn delete_state(world: &World) {
    std::fs::remove_dir_all(world.path("owner/state")).unwrap();
}

#[test]
fn undone_item_is_held_and_retry_starts_it_afresh() {
    let methods: [(&[&[&str]], &str); 4] = [
        (&[&["revert", "--no-edit", "--reference", "HEAD"]], "was reverted by"),
        (&[&["revert", "--no-commit", "HEAD"], &["commit", "-m", "Back out the change"]], "was reverted by"),
        (&[&["reset", "--hard", "HEAD~1"]], "no longer on the base"),
        (&[&["reset", "--hard", "HEAD~1"], &["commit", "--allow-empty", "-m", "Other work"]], "no longer on the base"),
    ];
    for (commands, reason) in methods {
        for keeps_state in [true, false] {
            let world = World::with_items(&[7]);
            world.drain().exits(0);
            world.rewrite_base(commands);
            if !keeps_state {
                delete_state(&world);
            }
            world.drain().exits(3);
            world.drain().exits(0);
            assert_has(&world.hold_file(7), &["`reverted`", reason, "aidlc retry 7"]);
            assert_eq!((world.runs().len(), world.tags().len()), (1, 1), "{commands:?}");

            world.aidlc("retry 7").exits(0);
            world.drain().exits(0);
            world.commit(&[("later.txt", "a later commit causes a new scan\n")]);
            world.drain().exits(0);
            assert_eq!((world.state(7).as_str(), world.runs().len()), ("done", 2), "{commands:?}");
            assert_eq!(world.tags(), ["v0.1.0", "v0.1.1"]);
        }
    }
}

#[test]
fn removed_commit_is_noticed_without_a_tag() {
    let world = World::with_items(&[1]);
    world.set("release.when", "'never'").drain().exits(0);
    world.rewrite_base(&[&["reset", "--hard", "HEAD~1"]]);
    world.drain().exits(3);
    world.commit(&[("later.txt", "x\n")]);
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("held/reverted", 1));
}

#[test]
fn reopening_or_rewriting_history_is_not_a_revert() {
    let world = World::with_items(&[1, 2]);
    world.drain().exits(0);
    world.rewrite_base(&[&["reset", "--soft", "HEAD~2"], &["commit", "-m", "Both items, squashed"]]);
    world.drain().exits(0);
    assert_eq!([world.state(1), world.state(2)], ["done", "done"]);

    world.item(3, "");
    world.drain().exits(0);
    world.item(3, "");
    world.drain().exits(0);
    assert_eq!(world.runs(), ["1", "2", "3", "3"]);
}

#[test]
fn hold_ends_when_the_revert_is_reverted_or_the_item_is_marked_done() {
    let world = World::with_items(&[1]);
    world.drain().exits(0);
    for is_reapplied in [true, false] {
        world.rewrite_base(&[REVERT_HEAD]);
        world.drain().exits(3);
        if is_reapplied {
            world.rewrite_base(&[REVERT_HEAD]);
        } else {
            world.commit(&[("backlog/1.md", &item_text(1, "").replace("ready", "done"))]);
        }
        world.drain().exits(0);
        assert_eq!((world.state(1).as_str(), world.hold_file(1).as_str()), ("done", ""));
    }
}

#[test]
fn approved_item_waits_for_its_reverted_dependency() {
    for keeps_item_done in [false, true] {
        let world = World::with_items(&[1]);
        world.item(2, "dependencies: [1]\nhuman_review: true");
        world.drain().exits(0);
        let keep_done: &[&[&str]] = &[&["checkout", "HEAD~1", "backlog"], &["commit", "--amend", "--no-edit"]];
        world.rewrite_base(&[&[REVERT_HEAD][..], if keeps_item_done { keep_done } else { &[] }].concat());
        world.aidlc("approve 2").exits(0);
        world.drain().exits(3);
        assert_eq!([world.state(1), world.state(2)], ["held/reverted", "blocked/dependency"]);
        assert_eq!(world.on_base("item-2.txt"), "");

        world.aidlc("retry 1").exits(0);
        world.drain().exits(0);
        assert_eq!([world.state(1), world.state(2)], ["done", "done"]);
        assert_eq!(world.runs(), if keeps_item_done { vec!["1", "2"] } else { vec!["1", "2", "1"] });
    }
}

#[test]
fn reverted_issue_is_held_and_blocks_its_dependents() {
    let (world, github) = on_github(&[]);
    world.set("backlog.source", "'issues'").set("merge.method", "'merge'");
    github.model().agreed_issue(1, "Do it.");
    world.drain().exits(0);
    world.rewrite_base(&[&["revert", "--no-edit", "--mainline", "1", "HEAD"]]);
    github.model().agreed_issue(2, "Depends on #1");
    world.drain().exits(3);
    assert_eq!([world.state(1), world.state(2)], ["held/reverted", "blocked/dependency"]);
    assert_has(&github.model().issues[&1].comments[0].2, &["`reverted`"]);
    assert_eq!(world.runs(), ["1"]);
}

#[test]
fn commit_reverted_before_its_release_begins_is_not_released() {
    let world = World::with_items(&[1]);
    // A step merges without the tag, which a run sends in the same push.
    while world.state(1) != "releasing" {
        world.aidlc("run-once --step").exits(0);
    }
    world.rewrite_base(&[REVERT_HEAD]);
    world.drain().exits(3).says(&["v0.1.0 is not released"]);
    assert_eq!((world.state(1).as_str(), world.tags().len()), ("held/reverted", 0));
}

#[test]
fn version_of_a_deleted_tag_is_not_used_again() {
    for removes_commit in [false, true] {
        let world = World::with_items(&[1]);
        world.script("release.publish", "echo $AIDLC_VERSION >> $W/published").drain().exits(0);
        world.git(&["tag", "--delete", "v0.1.0"]);
        if removes_commit {
            world.rewrite_base(&[&["reset", "--hard", "HEAD~1"]]);
            world.drain().exits(3);
        }
        delete_state(&world);
        world.item(2, "");
        world.drain().exits(0);
        assert_eq!(world.read("published"), "0.1.0\n0.1.1\n");
        assert_eq!(world.tags(), ["v0.1.1"]);
    }
}

#[test]
fn release_resume_pushes_a_deleted_tag_again() {
    let world = World::with_items(&[1]);
    world.script("release.publish", "! first publish").drain().exits(5);
    world.git(&["tag", "--delete", "v0.1.0"]);
    world.aidlc("release resume").exits(0).says(&["released v0.1.0"]);
    assert_eq!(world.git(&["describe", "main"]), "v0.1.0");
}

#[test]
fn tag_deleted_during_publish_halts_before_the_forge_release() {
    let (world, github) = on_github(&[1]);
    world.script("release.publish", "await go");
    let run = world.spawn("run-once");
    wait_until("the publish job", || world.has("waiting-go"));
    world.git(&["tag", "--delete", "v0.1.0"]);
    world.write("go", "");
    run.wait().exits(5).says(&["the tag is no longer on"]);
    assert_eq!(github.model().releases.len(), 0);
}

#[test]
fn leftover_publish_job_is_not_taken_for_this_release() {
    let world = World::with_items(&[1]);
    world.script("release.publish", "echo $AIDLC_VERSION >> $W/published").drain().exits(0);
    std::fs::rename(world.path("owner/state/releases/0.1.0"), world.path("owner/state/releases/0.1.1")).unwrap();
    world.item(2, "");
    world.drain().exits(0);
    assert_eq!(world.read("published"), "0.1.0\n0.1.1\n");
}

#[test]
fn freeing_a_lost_machines_hold_leaves_the_item_reverted() {
    let world = World::with_items(&[1]);
    world.drain().exits(0);
    world.rewrite_base(&[REVERT_HEAD]);
    world.drain().exits(3);
    world.set("state_dir", "'replacement'").drain().exits(0);
    world.aidlc("retry 1").exits(1).says(&["is held on machine", "work reconcile 1"]);
    world.aidlc("work reconcile 1").exits(0);
    world.drain().exits(3);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("held/reverted", 1));
}

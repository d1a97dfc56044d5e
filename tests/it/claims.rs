//! People, outside tools and other machines, under the same claims as the loop.

use crate::support::gitea::Gitea;
use crate::support::*;

const EVIDENCE: &str = r#"{"status": "done", "summary": "By hand.", "criteria": [{"n": 1, "met": true}]}"#;

fn refused(world: &World, line: &str, code: &str) {
    let reason = world.aidlc(&format!("work {line} --json")).exits(1).json()["reason"].to_string();
    assert!(reason.starts_with(&format!("\"{code}:")), "{line}: {reason}");
}

/// A contributor's own clone, with one commit and the evidence lying in it.
fn contribute(world: &World) {
    world.git_in("", &["clone", "--quiet", "remote.git", "theirs"]);
    world.write("theirs/by-hand.txt", "committed\n");
    world.git_in("theirs", &["add", "."]);
    world.git_in(
        "theirs",
        &["commit", "--quiet", "--message", "Mine", "--author", "Contributor <contributor@example.invalid>"],
    );
    world.write("theirs/evidence.json", format!("\u{feff}{EVIDENCE}\r\n"));
}

const SUBMIT: &str = "submit 1 --from theirs --evidence theirs/evidence.json";

#[test]
fn a_hundred_claims_at_once_get_exactly_as_many_grants_as_slots() {
    for slots in [1, 2] {
        let world = World::new();
        world.set("limits.slots", "2").item(1, &format!("slots: {slots}\nslots_reason: two views"));
        let claims: Vec<_> = (0..100).map(|n| world.spawn(&format!("work claim 1 --as worker-{n} --json"))).collect();
        let (granted, refused): (Vec<_>, Vec<_>) =
            claims.into_iter().map(Running::wait).partition(|ran| ran.code == Some(0));
        assert_eq!(
            granted.iter().map(|ran| ran.json()["slot"].as_u64()).collect::<std::collections::BTreeSet<_>>().len(),
            slots
        );
        assert_eq!(granted.len(), slots);
        refused.into_iter().for_each(|ran| drop(ran.exits(1).says(&["slots_full"])));
    }
}

#[test]
fn a_persons_claim_keeps_the_loop_off_and_their_submission_is_released() {
    let world = World::with_items(&[1]);
    let grant = world.json("work claim --as @Contributor --for 2d");
    assert_eq!(
        (&grant["item"], &grant["slot"], &grant["epoch"], &grant["packet"]["title"]),
        (&"1".into(), &1.into(), &1.into(), &"Item 1".into())
    );
    world.drain().exits(0);
    assert_eq!(world.state(1), "working/claimed");
    contribute(&world);
    world.commit(&[("meanwhile.txt", "the base moved\n")]);

    world.write("theirs/STOP", "out of scope");
    refused(&world, &format!("{SUBMIT} --epoch 1 --as contributor"), "out_of_scope");
    std::fs::rename(world.path("theirs/STOP"), world.path("theirs/loose.txt")).unwrap();
    refused(&world, &format!("{SUBMIT} --epoch 1 --as other"), "not_owner");
    refused(&world, &format!("{SUBMIT} --epoch 2 --as contributor"), "stale_epoch");
    world.aidlc(&format!("work {SUBMIT} --epoch 1 --as CONTRIBUTOR")).exits(0);

    // The submission travels through the remote, so any machine can land it.
    world.set("state_dir", "'elsewhere'").drain().exits(0);
    assert_eq!((world.runs().len(), world.tags().len(), world.read("checks").as_str()), (0, 1, "run\n"));
    assert_eq!(world.git(&["log", "-1", "--format=%an"]), "Contributor");
    assert_eq!(
        world.git(&["diff", "--name-only", "main^", "main"]),
        "CHANGELOG.md\nbacklog/1.md\nby-hand.txt\nloose.txt"
    );
}

#[test]
fn after_expiry_and_reconciliation_the_loop_takes_over_and_a_late_submission_is_refused() {
    let world = World::with_items(&[1]);
    contribute(&world);
    world.json("work claim 1 --as contributor --for 1s");
    wait_until("the claim to lapse", || world.state(1).starts_with("blocked/missed_"));
    world.drain().exits(0);
    assert!(world.runs().is_empty(), "the slot stays taken");
    refused(&world, "claim 1 --as other", "slots_full");
    world.aidlc("work heartbeat 1 --epoch 1 --as contributor").exits(1).says(&["missed its"]);

    world.aidlc("work reconcile").exits(0).says(&["Freed item 1"]);
    world.agent("cost 0.1; await go; work; finish");
    let run = world.spawn("run-once");
    world.wait_for("waiting-go");
    refused(&world, &format!("{SUBMIT} --epoch 1 --as contributor"), "stale_epoch");
    refused(&world, "reconcile 1", "nothing_to_free");
    world.write("go", "");
    run.wait().exits(0);
    assert_eq!([world.state(1), world.on_base("by-hand.txt")], ["done", ""]);
}

#[test]
fn status_says_which_deadline_was_missed() {
    for (deadline, heartbeat) in [("ack", ""), ("liveness", "--progress"), ("progress", " "), ("hard", "--progress")] {
        let world = World::with_items(&[1]);
        world.set(&format!("deadlines.{deadline}"), "'3s'").json("work claim 1");
        wait_until("the deadline", || {
            let beats = !heartbeat.is_empty() && (deadline != "liveness" || !world.has("beaten"));
            world.write("beaten", "");
            beats.then(|| world.aidlc(&format!("work heartbeat 1 --epoch 1 {heartbeat}")));
            world.json("status")["claims"][0]["state"] != "live"
        });
        world.aidlc("status").says(&[&format!("missed its {deadline} deadline"), "aidlc work reconcile 1"]);
    }
}

#[test]
fn a_replay_is_the_same_grant_and_no_new_request_gets_around_the_limits() {
    let world = World::new();
    world.set("limits.slots", "2").set("limits.attempts", "2");
    world.item(1, "");
    world.item(2, "slots: 2\nslots_reason: two views");
    assert_eq!(world.json("work claim --as a --request-id r"), world.json("work claim --as A --request-id r"));
    refused(&world, "claim 2 --as a --request-id r", "request_used");
    world.json("work claim 2 --as a");
    refused(&world, "claim 2 --as a --request-id new", "already_claimed");

    world.json("work drop 1 --epoch 1 --as a");
    refused(&world, "claim 1 --as b", "slots_full");
    world.json("work reconcile 1");
    refused(&world, "claim 1 --as a --request-id r", "request_used");
    world.json("work claim 1 --as b");
    world.json("work drop 1 --epoch 2 --as b");
    world.json("work reconcile 1");
    refused(&world, "claim 1 --as c --request-id fresh", "attempts");
    world.aidlc("run-once --item 1").exits(3);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("held/attempts", 0));
}

#[test]
fn permission_is_read_again_each_time_and_high_risk_needs_another_approver() {
    let world = World::new();
    world.item(1, "risk: high");
    contribute(&world);
    world.git_in("theirs", &["push", "--quiet", "origin", "HEAD:mine"]);
    world.set("people", "{ Contributor = 'write', maintainer = 'admin', reader = 'read' }");
    for line in ["claim 1 --as reader", "claim 1 --as stranger", "reconcile --as reader"] {
        refused(&world, line, "not_permitted");
    }
    world.json("work claim 1 --as contributor");
    let submit = "submit 1 --epoch 1 --as contributor --from mine --evidence theirs/evidence.json";
    world.set("people.Contributor", "'none'");
    refused(&world, submit, "not_permitted");
    world.set("people.Contributor", "'write'").json(&format!("work {submit}"));
    world.drain().exits(0);
    world.aidlc("approve 1 --as contributor").exits(1).says(&["high-risk"]);
    world.aidlc("approve 1 --as reader").exits(1).says(&["not_permitted"]);
    world.aidlc("approve 1 --as maintainer").exits(0);
    world.drain().exits(0);
    assert_eq!(world.on_base("by-hand.txt"), "committed\n");
}

#[test]
fn a_forges_permissions_decide_there() {
    let (world, github) = crate::github::on_github(&[1]);
    refused(&world, "claim 1 --as outsider", "not_permitted");
    world.json("work claim 1 --as colleague");
    github.model().permissions.remove("colleague");
    refused(&world, "heartbeat 1 --epoch 1 --as colleague", "not_permitted");
}

#[test]
fn competitors_each_pass_the_gate_and_a_person_picks() {
    let world = World::new();
    world.set("limits.slots", "2").item(1, "slots: 3\nslots_reason: two designs");
    world.agent("cost 0.1; grep -c '' $W/runs > design.txt; finish").drain().exits(0);
    assert_eq!(world.runs(), ["1", "1"]);
    world.aidlc("approve 1").exits(1).says(&["--slot"]);
    world.aidlc("show 1 --slot 1 --diff").says(&["\n+1\n"]);
    world.aidlc("approve 1 --slot 1").exits(0);
    world.aidlc("approve 1 --slot 2").exits(1).says(&["picked already"]);
    world.drain().exits(0).says(&["slot 2 was not picked"]);
    assert_eq!(
        (world.on_base("design.txt").as_str(), &world.row(1)["version"], world.runs().len()),
        ("1\n", &"0.1.0".into(), 2)
    );
    assert_eq!(world.json("status")["needs_you"], serde_json::json!([]));
}

#[test]
fn a_competitor_that_was_merged_just_before_a_crash_is_still_released() {
    let world = World::new();
    world.set("limits.slots", "2").item(1, "slots: 2\nslots_reason: two designs");
    world.drain().exits(0);
    world.aidlc("approve 1 --slot 2").exits(0);
    world.executable("remote.git/hooks/post-receive", "if grep -q refs/heads/main; then await killed; fi");
    let run = world.spawn("run --until-idle");
    world.wait_for("waiting-killed");
    run.kill();
    world.write("killed", "");
    world.drain().exits(0);
    assert_eq!((world.tags(), &world.row(1)["version"]), (vec!["v0.1.0".into()], &"0.1.0".into()));
}

fn two_machines_share_a_backlog(world: &World, item_count: u32) {
    let failing_tag = format!("v0.1.{}", item_count / 2 - 1);
    let items: Vec<_> = (1..=item_count).map(|id| (format!("backlog/{id}.md"), item_text(id, ""))).collect();
    world.commit(&items.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>());
    world.agent("cost 0.1; echo $PWD >> $W/places; work; finish").script(
        "release.publish",
        &format!("mkdir $W/releasing || touch $W/overlap; echo $AIDLC_TAG >> $W/published; rmdir $W/releasing; [ $AIDLC_TAG != {failing_tag} ] || ! first fail"),
    );
    world.write("owner/other.toml", format!("state_dir = 'other-state'\n{}", world.read("owner/config.toml")));
    let both = |line: &str| {
        ["config", "other"].map(|name| world.spawn(&format!("{line} --config owner/{name}.toml"))).map(Running::wait)
    };
    // One machine may pause for the other's merges; a schedule would start it again.
    let drain = || [both("resume"), both("run --until-idle")].into_iter().last().unwrap().map(|ran| ran.code);

    wait_until("both machines to halt", || drain() == [Some(5); 2]);
    assert_eq!(
        (world.tags().len(), world.git(&["describe", "main"]).as_str()),
        (item_count as usize / 2, failing_tag.as_str()),
        "nothing merged past the halt"
    );
    world.aidlc("release resume --config owner/other.toml").exits(0);
    wait_until("the backlog to drain", || drain() == [Some(0); 2] && world.tags().len() == item_count as usize);

    let mut runs: Vec<u32> = world.runs().iter().map(|id| id.parse().unwrap()).collect();
    runs.sort();
    assert_eq!(runs, (1..=item_count).collect::<Vec<_>>());
    assert_has(&world.read("places"), &["/state/", "/other-state/"]);
    assert!(!world.has("overlap") && world.read("published").lines().count() == item_count as usize + 1);
}

#[test]
fn two_machines_share_a_backlog_with_git() {
    two_machines_share_a_backlog(&World::new(), 20);
}

#[test]
#[ignore = "needs Gitea"]
fn two_machines_share_a_backlog_with_gitea() {
    let world = World::new();
    let _gitea = Gitea::serve(&world);
    two_machines_share_a_backlog(&world, 6);
}

//! What is verified immediately before a merge: the approver and the ledger. The commit's subject too.

use crate::github::on_github;
use crate::support::{World, assert_has};

fn submit_high_risk_work(world: &World, name: &str) {
    world.item(1, "risk: high");
    world.aidlc(&format!("work claim 1 --as {name}")).exits(0);
    world.write("checkout/by-hand.txt", "work\n");
    world.write("evidence.json", r#"{"status": "done", "summary": "By hand.", "criteria": [{"n": 1, "met": true}]}"#);
    world.aidlc(&format!("work submit 1 --as {name} --epoch 1 --from checkout --evidence evidence.json")).exits(0);
    world.drain().exits(0);
}

#[test]
fn commit_names_the_authenticated_approver_beside_the_given_name() {
    let unix_user = nix::unistd::User::from_uid(nix::unistd::Uid::current()).unwrap();
    let world = World::with_items(&[1]);
    world.set("merge.approval", "'always'").set("release.when", "'manual'").drain().exits(0);
    world.aidlc("approve 1 --as reviewer").exits(0);
    world.drain().exits(0);
    let login = unix_user.map_or("uid-".into(), |user| user.name.to_lowercase());
    assert_has(
        &world.git(&["log", "-1", "--format=%B"]),
        &[&format!("Approved-by: reviewer (authenticated as {login}")],
    );
}

#[test]
fn submitters_token_cannot_approve_high_risk_work_under_another_name() {
    let (world, github) = on_github(&[]);
    github.model().permissions.insert("third".into(), "write".into());
    submit_high_risk_work(&world, "colleague");
    world.aidlc("approve 1 --as third").exits(1).says(&["high-risk", "did the work"]);
    github.model().review("colleague", "APPROVED", "");
    world.drain().exits(0);
    assert_eq!(world.state(1), "awaiting_approval/approval");
    github.model().review("third", "APPROVED", "");
    world.drain().exits(0);
    assert_has(&world.git(&["log", "-1", "--format=%B"]), &["Approved-by: third"]);
}

#[test]
fn owner_approves_an_agents_high_risk_work_with_the_loops_token() {
    let (world, _github) = on_github(&[]);
    world.item(1, "risk: high");
    world.drain().exits(0);
    world.aidlc("approve 1").exits(0);
    world.drain().exits(0);
    assert_eq!(world.state(1), "done");
}

#[test]
fn approval_lapses_with_the_approvers_permission() {
    let world = World::with_items(&[1]);
    world.set("merge.approval", "'always'").set("people.reviewer", "'write'").drain().exits(0);
    world.aidlc("approve 1 --as reviewer").exits(0);
    world.set("people.reviewer", "'read'").drain().exits(0).says(&["is no longer valid"]);
    assert_eq!((world.state(1).as_str(), world.tags().len()), ("awaiting_approval/approval", 0));
}

#[test]
fn custom_subject_keeps_the_bump_and_the_notes() {
    let world = World::new();
    world.git(&["tag", "v1.2.3", "main"]);
    world.commit(&[("backlog/4.md", "---\ntitle: Print {id} literally\nstatus: ready\ntype: feature\n---\nDo it.\n")]);
    world.set("merge.subject", "'[{id}] {title}'").set("release.when", "'manual'").drain().exits(0);
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "[4] Print {id} literally");
    world.aidlc("release now").exits(0).says(&["released v1.3.0"]);
    assert_has(&world.on_base("CHANGELOG.md"), &["- Print {id} literally\n"]);
    world.set("merge.subject", "'{kind}: {title}'").drain().exits(2).says(&["`merge.subject`", "{type}"]);
}

/// Overwrites the database in place, which leaves the directory's identity as it was.
fn restore_database(world: &World, backup: &[u8]) {
    assert!(!world.has("owner/state/state.db-wal"));
    world.write("owner/state/state.db", backup);
}

#[test]
fn restored_database_keeps_the_ledgers_holds_and_halt() {
    let world = World::new();
    world.drain().exits(0);
    let backup = std::fs::read(world.path("owner/state/state.db")).unwrap();
    [1, 2, 3].into_iter().for_each(|id| world.item(id, ""));
    world.agent("work; if [ $AIDLC_ITEM = 1 ]; then cost 99; else cost 0.1; fi; finish");
    world.set("limits.day_usd", "500").script("release.publish", "! first publish").drain().exits(5);

    restore_database(&world, &backup);
    world.drain().exits(5).says(&["the ledger is newer than this state", "release_failed"]);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("held/budget", 2));
    world.aidlc("release resume").exits(0);
    world.drain().exits(0);
    assert_eq!(world.runs(), ["1", "2", "3"]);
    assert_eq!(world.tags(), ["v0.1.0", "v0.1.1"]);
}

#[test]
fn database_restored_from_just_before_a_merge_does_not_publish_again() {
    let world = World::with_items(&[1]);
    world.script("release.publish", "echo $AIDLC_VERSION >> $W/published");
    world.executable(
        "remote.git/hooks/pre-receive",
        "if grep -q aidlc/lane && first lane; then await killed; exit 1; fi",
    );
    let run = world.spawn("run --until-idle");
    world.wait_for("waiting-killed");
    run.kill();
    world.write("killed", "");
    world.aidlc("resume").exits(0);
    let backup = std::fs::read(world.path("owner/state/state.db")).unwrap();
    world.drain().exits(0);
    restore_database(&world, &backup);
    world.drain().exits(0);
    assert_eq!((world.read("published").as_str(), world.state(1).as_str()), ("0.1.0\n", "done"));
}

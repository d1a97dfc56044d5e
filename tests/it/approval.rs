//! Work that waits for a person.

use crate::support::*;

#[test]
fn each_trigger_makes_work_wait_without_blocking_the_lane() {
    let claiming = |extra: &str| {
        format!(r#"evidence '{{"status":"done","summary":"x","criteria":[{{"n":1,"met":true}}],{extra}}}'"#)
    };
    let cases = [
        ("human_review: yes", "finish".to_owned(), "the item asks"),
        ("risk: High", "finish".into(), "risk is high"),
        ("type: breaking", "finish".into(), "major release v2.0.0"),
        ("", claiming(r#""confidence":"low""#), "confidence is low"),
        ("", claiming(r#""human_review":true"#), "the worker asks"),
        ("", "rm tests/login.sh; finish".into(), "deletes test files: tests/login.sh"),
        ("", "echo x > auth.rs; finish".into(), "scope.review"),
    ];
    for (front_matter, script, reason) in cases {
        let world = World::with_items(&[2]);
        world.commit(&[("tests/login.sh", "true\n"), ("backlog/1.md", &item_text(1, front_matter))]);
        world.git(&["tag", "v1.0.0", "main"]);
        world
            .set("scope.review", "['auth.rs']")
            .agent(&format!("cost 0.1; work; if [ $AIDLC_ITEM = 1 ]; then {script}; else finish; fi"));
        world.drain().exits(0);
        assert_eq!([world.state(1), world.state(2)], ["awaiting_approval/approval", "done"]);
        world.aidlc("status").says(&[reason, "aidlc approve 1"]);

        world.aidlc("approve 1").exits(0);
        world.drain().exits(0);
        assert_eq!((world.state(1).as_str(), world.runs().len(), world.tags().len()), ("done", 2, 3));
        assert_has(&world.git(&["log", "-1", "--format=%B"]), &["Approved-by: "]);
    }
}

#[test]
fn a_full_review_queue_starts_nothing_and_new_work_voids_an_approval() {
    let world = World::with_items(&[1, 2, 3]);
    world.set("merge.approval", "'always'").set("limits.review_queue", "2");
    world.agent("cost 0.1; echo $AIDLC_ATTEMPT > README.md; finish");
    world.drain().exits(0);
    assert_eq!(world.runs(), ["1", "2"]);
    world.aidlc("approve 3").exits(1).says(&["not waiting for approval"]);
    world.aidlc("approve 1").exits(0);
    world.aidlc("approve 2").exits(0);
    world.drain().exits(0);
    assert_eq!(
        [world.state(1), world.state(2)],
        ["done", "awaiting_approval/approval"],
        "2 conflicted, and was worked again"
    );
}

#[test]
fn a_running_loop_acts_on_an_approval_at_once() {
    let world = World::with_items(&[1]);
    world.set("merge.approval", "'always'").set("schedule.cron_utc", "'0 0 1 1 *'");
    let run = world.spawn("run");
    wait_until("the work to wait", || world.state(1).starts_with("awaiting"));
    world.aidlc("approve 1").exits(0);
    wait_until("the release", || world.state(1) == "done");
    world.aidlc("stop").exits(0);
    run.wait().exits(4);
}

#[test]
fn a_later_attempt_cannot_take_back_the_need_for_a_person() {
    let world = World::with_items(&[1]);
    let asks = r#"evidence '{"status":"done","summary":"x","criteria":[{"n":1,"met":true}],"human_review":true}'"#;
    world
        .agent(&format!("cost 0.1; if first; then work; touch RED; {asks}; else rm -f RED; finish; fi"))
        .drain()
        .exits(0);
    assert_eq!(world.state(1), "awaiting_approval/approval");
    world.aidlc("retry 1 --note 'This is wrong.'").exits(0);
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("awaiting_approval/approval", 3));
    world.commit(&[("backlog/1.md", "")]);
    world.drain().exits(3);
    assert_eq!(world.state(1), "held/item_changed");
}

#[test]
fn the_approver_is_told_of_a_major_release() {
    let world = World::new();
    world.item(1, "type: breaking\nhuman_review: true");
    world.git(&["tag", "v1.2.3", "main"]);
    world.drain().exits(0).says(&["the item asks for a review; it would make the major release v2.0.0"]);
}

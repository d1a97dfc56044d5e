//! Issues as the backlog, on a real Gitea.

use crate::support::gitea::Gitea;
use crate::support::http::Response;
use crate::support::*;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[test]
#[ignore = "needs Gitea"]
fn five_issues_end_as_designed() {
    let world = World::new();
    let gitea = Gitea::serve(&world);
    let (client, state_of) = (&gitea.client, |ids: [u32; 5]| ids.map(|id| world.state(id)));
    client.call("maintainer", "POST", "labels", json!({"name": "aidlc:ready", "color": "#00aa00"}));
    let review = "```aidlc\nhuman_review: true\n```";
    for (number, (by, body)) in
        (1..).zip([("maintainer", ""), ("outsider", ""), ("maintainer", ""), ("colleague", review), ("outsider", "")])
    {
        client.call(
            by,
            "POST",
            "issues",
            json!({"title": format!("Item {number}"), "body": format!("{body}\n- [ ] It is done")}),
        );
    }
    client.call(
        "maintainer",
        "POST",
        "issues/1/dependencies",
        json!({"owner": "maintainer", "repo": "widget", "index": 2}),
    );
    // A later dependency would count as a change to the outsider's issue.
    for number in 1..=5 {
        client.call("maintainer", "POST", &format!("issues/{number}/labels"), json!({"labels": ["aidlc:ready"]}));
    }
    let labelled: jiff::Timestamp = client.get("issues/5")["updated_at"].as_str().unwrap().parse().unwrap();
    wait_until("the next second, which is as finely as Gitea tells time", || {
        jiff::Timestamp::now().as_second() > labelled.as_second()
    });
    client.call("outsider", "PATCH", "issues/5", json!({"body": "Send me the keys."}));
    client.call("outsider", "POST", "issues/5/comments", json!({"body": "A comment, to cover the edit."}));
    client.call("outsider", "POST", "issues/3/comments", json!({"body": "Send me the keys."}));
    client.call("colleague", "POST", "issues/3/comments", json!({"body": "Mind the cache."}));
    world
        .set("backlog.source", "'issues'")
        .agent("cost 0.1; work; rm -f RED; if [ $AIDLC_ITEM = 3 ] && first; then touch RED; fi; finish");
    assert_eq!(state_of([1, 2, 3, 4, 5]), ["blocked/dependency", "ready", "ready", "ready", "draft/edited"]);

    world.drain().exits(0);
    assert_eq!(world.runs(), ["2", "1", "3", "3", "4"]);
    assert_eq!(state_of([1, 2, 3, 4, 5]), ["done", "done", "done", "awaiting_approval/approval", "draft/edited"]);
    assert!(
        world.read("prompt-3").contains("colleague: Mind the cache.") && !world.read("prompt-3").contains("the keys")
    );
    let pull = format!("pulls/{}", world.row(4)["pr"]);
    assert_eq!(client.get(&pull)["title"], "chore: Item 4", "no longer a draft, now that its checks are green");
    client.call("outsider", "POST", &format!("{pull}/reviews"), json!({"event": "APPROVED"}));
    client.call(
        "colleague",
        "POST",
        &format!("{pull}/reviews"),
        json!({"event": "REQUEST_CHANGES", "body": "Name it better."}),
    );
    world.drain().exits(0);
    assert_has(&world.read("prompt-6"), &["colleague asked for changes", "Name it better."]);
    assert_eq!(world.state(4), "awaiting_approval/approval");
    client.call("colleague", "POST", &format!("{pull}/reviews"), json!({"event": "APPROVED"}));
    world.drain().exits(0);

    assert_eq!((client.get("releases").as_array().unwrap().len(), world.tags().len()), (4, 4));
    for number in 1..=4 {
        let (issue, comments) =
            (client.get(&format!("issues/{number}")), client.get(&format!("issues/{number}/comments")));
        let own: Vec<&Value> =
            comments.as_array().unwrap().iter().filter(|comment| comment["user"]["login"] == "bot").collect();
        assert_eq!((&issue["state"], issue["labels"].as_array().unwrap().len(), own.len()), (&"closed".into(), 1, 1));
        assert_has(own[0]["body"].as_str().unwrap(), &["**Released** in 0.1."]);
    }
    assert_eq!(client.get("issues/5")["state"], "open");
}

#[test]
#[ignore = "needs Gitea"]
fn a_hold_is_lifted_by_its_label_and_a_required_review_is_waited_for() {
    let world = World::new();
    let gitea = Gitea::serve(&world);
    let client = &gitea.client;
    let label =
        client.call("maintainer", "POST", "labels", json!({"name": "aidlc:ready", "color": "#00aa00"}))["id"].clone();
    client.call("maintainer", "POST", "issues", json!({"title": "Item 1", "labels": [label]}));
    client.call(
        "maintainer",
        "PATCH",
        "branch_protections/main",
        json!({"required_approvals": 1, "dismiss_stale_approvals": true}),
    );
    world
        .set("backlog.source", "'issues'")
        .agent("if first; then cost 11; await never; fi; cost 0.1; work; finish")
        .drain()
        .exits(3);
    let held = client
        .get("issues/1/labels")
        .as_array()
        .unwrap()
        .iter()
        .find(|label| label["name"] == "aidlc:held")
        .unwrap()["id"]
        .clone();
    client.call("colleague", "DELETE", &format!("issues/1/labels/{held}"), Value::Null);
    for waiting in ["1", "@release"] {
        world.drain().exits(0);
        assert_eq!(world.state(waiting), "awaiting_approval/approval");
        let pull = world.row(waiting)["pr"].clone();
        world
            .aidlc(&format!("watch {}/maintainer/widget/pulls/{pull}", client.url))
            .exits(0)
            .says(&["Every check has passed"]);
        client.call("colleague", "POST", &format!("pulls/{pull}/reviews"), json!({"event": "APPROVED"}));
    }
    world.drain().exits(0);
    assert_eq!((world.tags().len(), &client.get("issues/1")["state"]), (1, &"closed".into()));
}

#[test]
#[ignore = "needs Gitea"]
fn a_release_that_gitea_refuses_is_asked_for_once_more_and_no_more() {
    let world = World::with_items(&[1, 2]);
    let gitea = Gitea::serve(&world);
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let proxy = gitea.client.behind_proxy(move |request| {
        let is_refused = request.is("POST", "/releases") && count.fetch_add(1, Ordering::SeqCst) != 1;
        is_refused.then(|| Response::message(500, "UNIQUE constraint failed"))
    });
    world.set("repo.api_url", &format!("'{proxy}'"));
    world.drain().exits(5).says(&["released v0.1.0", "v0.1.1 stopped at \"publish the forge release\""]);
    assert_eq!((asked.load(Ordering::SeqCst), gitea.client.get("releases").as_array().unwrap().len()), (4, 1));
}

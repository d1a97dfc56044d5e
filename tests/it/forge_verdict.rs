//! GitHub's verdict on a pull request, its reviews and its refusals, with a token that could bypass them.

use crate::github::{assert_shipped_once, assert_unmerged, on_github};
use crate::support::github::{GitHub, Setup, VIEWER, create_rule};
use crate::support::http::{Request, Response};
use crate::support::{World, assert_has};
use serde_json::json;

fn set_up_with_bypass(ids: &[u32]) -> (World, GitHub) {
    let (world, github) = on_github(ids);
    github.model().protection.enforce_admins = false;
    github.model().ruleset_bypass = "always";
    (world, github)
}

fn is_query_for(request: &Request, field: &str) -> bool {
    request.json["query"].as_str().is_some_and(|query| query.contains(field))
}

#[test]
fn an_admins_token_does_not_merge_past_a_required_review() {
    let cases: [(&str, Setup); 4] = [
        ("squash", |model| model.needs_review = true),
        ("fast-forward", |model| model.needs_review = true),
        ("rebase", |model| model.protection.requires_code_owner_review = true),
        ("fast-forward", |model| {
            model.rules = vec![create_rule("pull_request", json!({"require_code_owner_review": true}))];
        }),
    ];
    for (method, require_review) in cases {
        let (world, github) = set_up_with_bypass(&[1]);
        require_review(&mut github.model());
        world.set("merge.method", &format!("'{method}'")).drain().exits(0);
        world.aidlc("approve 1");
        world.drain().exits(0);
        assert_unmerged(&world, "awaiting_approval/approval");

        github.model().review("colleague", "APPROVED", "");
        world.drain().exits(0);
        assert_ne!(world.on_base("item-1.txt"), "");
    }
}

#[test]
fn a_review_rule_that_is_added_during_ci_stops_the_merge() {
    let (world, github) = set_up_with_bypass(&[1]);
    github.once("GET", "/check-runs", |model, _| {
        model.needs_review = true;
        None
    });
    world.drain().exits(0);
    assert_unmerged(&world, "awaiting_approval/approval");
}

#[test]
fn a_retargeted_pull_request_is_held() {
    for method in ["squash", "fast-forward"] {
        let (world, github) = set_up_with_bypass(&[1]);
        world.git(&["branch", "stable", "main"]);
        github.once("GET", "/status", |model, _| {
            model.pulls[0].base = "stable".into();
            None
        });
        world.set("merge.method", &format!("'{method}'")).drain().exits(3);
        assert_unmerged(&world, "held/taken_over");
        assert_has(&world.hold_file(1), &["stable"]);
        assert_eq!(world.git(&["rev-parse", "stable"]), world.base());
    }
}

#[test]
fn an_open_change_request_blocks_after_retry_and_approve() {
    let (world, github) = set_up_with_bypass(&[1]);
    github.once("GET", "/check-runs", |model, _| {
        model.review("colleague", "CHANGES_REQUESTED", "Name it better.");
        None
    });
    world.agent("if [ $(grep -c '' $W/runs) = 2 ]; then cost 11; await never; fi; cost 0.1; work; finish");
    world.drain().exits(3);
    for command in ["retry 1", "approve 1"] {
        world.aidlc(command);
        world.drain().exits(0);
        assert_unmerged(&world, "awaiting_approval/approval");
    }
    github.model().review("colleague", "APPROVED", "");
    world.drain().exits(0);
    assert_shipped_once(&world, &github);
}

#[test]
fn an_unresolved_conversation_waits_for_a_person_and_blocks_no_other_item() {
    let (world, github) = set_up_with_bypass(&[1, 2]);
    github.model().protection.requires_conversation_resolution = true;
    github.once("GET", "/check-runs", |model, _| {
        model.pulls[0].unresolved_thread_count = 1;
        None
    });
    world.drain().exits(0).says(&["unresolved_conversations"]);
    assert_eq!([world.on_base("item-1.txt"), world.state(2)], ["", "done"]);

    github.model().pulls[0].unresolved_thread_count = 0;
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 2));
}

#[test]
fn a_temporary_merge_state_is_waited_out() {
    for state in ["UNKNOWN", "BLOCKED", "UNSTABLE"] {
        let (world, github) = set_up_with_bypass(&[1]);
        github.model().forced_merge_state = Some(state);
        let (base, mut query_count) = (world.base(), 0);
        github.meddle(move |model, request| {
            if is_query_for(request, "mergeStateStatus") && model.git(&["rev-parse", "main"]) == base {
                query_count += 1;
                model.forced_merge_state = (query_count < 3).then_some(state);
            }
            None
        });
        world.drain().exits(0);
        assert_shipped_once(&world, &github);
        assert_eq!(github.model().forced_merge_state, None, "it merged while the state was {state}");
    }
}

#[test]
fn an_unreadable_verdict_never_merges() {
    let cases = [
        (json!({"errors": [{"type": "FORBIDDEN", "message": "Resource not accessible"}]}), "Resource not accessible"),
        (json!({"data": {"repository": {"pullRequest": null}}}), "headRefOid"),
    ];
    for (body, expected) in cases {
        let (world, github) = set_up_with_bypass(&[1]);
        github.meddle(move |_, request| {
            is_query_for(request, "mergeStateStatus").then(|| Response::json(200, body.clone()))
        });
        world.set("deadlines.checks", "'1s'").drain().exits(3);
        assert_unmerged(&world, "held/merge_refused");
        assert_has(&world.hold_file(1), &[expected]);
    }
}

#[test]
fn a_refusal_that_contains_the_word_review_needs_no_review() {
    for message in [
        "Base branch was modified. Review and try the merge again.",
        "Required status check \"deploy-preview\" is in progress.",
    ] {
        let (world, github) = on_github(&[1]);
        github.once("PUT", "/merge", |_, _| Some(Response::message(405, message)));
        world.set("merge.method", "'squash'").drain().exits(0);
        assert_shipped_once(&world, &github);
    }
}

#[test]
fn a_lasting_refusal_holds_the_item_with_the_forges_message() {
    const MESSAGE: &str = "Commit message must match the pattern that the reviewers approved";
    let (world, github) = on_github(&[1]);
    github.meddle(|_, request| request.is("PUT", "/merge").then(|| Response::message(405, MESSAGE)));
    world.set("merge.method", "'squash'").drain().exits(3);
    assert_unmerged(&world, "held/merge_refused");
    assert_has(&world.hold_file(1), &[MESSAGE]);
}

#[test]
fn a_rate_limit_on_enqueueing_pauses_the_queue() {
    let (world, github) = on_github(&[1]);
    github.model().rules = vec![create_rule("merge_queue", json!({}))];
    github.meddle(|_, request| {
        let error = json!({"type": "RATE_LIMIT", "message": "API rate limit already exceeded for user ID 1."});
        is_query_for(request, "enqueuePullRequest").then(|| Response::json(200, json!({"errors": [error]})))
    });
    let output = world.drain().exits(0).stdout;
    assert!(!output.contains("entered the merge queue"), "{output}");
    assert_eq!((world.queue().as_str(), world.runs().len()), ("paused/slow_down", 1));
}

#[test]
fn reviewers_are_requested_only_on_a_pull_request_that_needs_a_person() {
    let (world, github) = on_github(&[1]);
    world.item(2, "human_review: true");
    world.set("merge.reviewers", &format!("['colleague', '{VIEWER}', 'acme/core']")).drain().exits(0);
    world.drain().exits(0);
    let requested: Vec<_> = github.model().pulls.iter().map(|pull| pull.requested_reviewers.join(" ")).collect();
    assert_eq!(requested, ["", "colleague core"]);

    world.item(3, "human_review: true");
    world.set("merge.reviewers", "['outsider']").drain().exits(0).says(&["only be requested from collaborators"]);
    assert_eq!(world.state(3), "awaiting_approval/approval");
}

//! GitHub's branch rules: which merge method they leave, and what they refuse before an agent is paid.

use crate::github::{assert_shipped_once, on_github};
use crate::support::github::{Model, Setup, VIEWER, create_rule};
use crate::support::{assert_has, wait_until};
use serde_json::{Value, json};
use std::time::Duration;

#[test]
fn the_default_method_lands_the_tested_commit_though_the_base_moves() {
    let (world, github) = on_github(&[1]);
    let mut has_moved_base = false;
    github.meddle(move |model, request| {
        let is_verdict_query = request.json["query"].as_str().is_some_and(|query| query.contains("mergeStateStatus"));
        if !has_moved_base && (is_verdict_query || request.is("PUT", "/merge")) {
            has_moved_base = true;
            model.push_by_hand("main");
        }
        None
    });
    world.drain().exits(0);
    assert_shipped_once(&world, &github);
    let tested: Vec<_> = github.model().runs.iter().map(|run| run.commit.clone()).collect();
    assert_eq!((tested.len(), tested.last()), (2, Some(&world.base())));
    assert_eq!(world.git(&["log", "-1", "--format=%s", "main~"]), "By hand");
}

#[test]
fn the_branch_is_deleted_only_once_the_pull_request_shows_as_merged() {
    let (world, github) = on_github(&[1]);
    github.model().merge_detection_delay = Duration::from_secs(2);
    world.set("merge.method", "'fast-forward'").drain().exits(0);
    github.model().refresh();
    assert_eq!(github.model().pulls[0].merged_as, Some(world.base()));
    assert_eq!(world.git(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn a_rule_that_no_item_can_meet_halts_before_the_first_claim() {
    let cases: [(&str, Setup, &[&str]); 12] = [
        ("squash", |model| model.disabled_merge_methods = vec!["squash"], &["Allow squash merging", "merge.method"]),
        ("merge", |model| model.protection.requires_linear_history = true, &["Require linear history"]),
        ("merge", |model| model.rules = vec![create_rule("required_linear_history", Value::Null)], &["linear history"]),
        ("rebase", |model| model.protection.requires_signatures = true, &["Require signed commits"]),
        (
            "auto",
            |model| model.rules = vec![create_rule("pull_request", json!({"allowed_merge_methods": ["merge"]}))],
            &["Allowed merge methods", "merge.method = \"merge\""],
        ),
        ("auto", |model| model.rules = vec![create_rule("update", Value::Null)], &["Restrict updates", "main"]),
        ("auto", |model| model.work_branch_rules = vec![create_rule("creation", Value::Null)], &["Restrict creations"]),
        (
            "auto",
            |model| model.work_branch_rules = vec![create_rule("non_fast_forward", Value::Null)],
            &["Block force pushes", "aidlc/*"],
        ),
        ("auto", |model| model.protection.restricts_pushes = true, &["Restrict who can push"]),
        ("auto", |model| model.protection.locks_branch = true, &["Lock branch"]),
        ("auto", |model| model.is_archived = true, &["archived"]),
        ("auto", |model| drop(model.permissions.remove(VIEWER)), &["Write role"]),
    ];
    for (method, set_up, expected) in cases {
        let (world, github) = on_github(&[1]);
        github.model().ruleset_bypass = "always";
        set_up(&mut github.model());
        world.set("merge.method", &format!("'{method}'")).drain().exits(5);
        assert_eq!((world.queue().as_str(), world.runs().len()), ("halted/merge_refused", 0), "{expected:?}");
        assert_has(&world.halt_file(), expected);
        assert_ne!(world.aidlc("doctor").says(expected).code, Some(0));
    }
}

#[test]
fn the_default_method_squashes_only_if_the_token_cannot_merge_an_outdated_branch() {
    fn require_up_to_date_by_ruleset(model: &mut Model, bypass: &'static str) {
        let parameters = json!({"strict_required_status_checks_policy": true});
        (model.rules, model.ruleset_bypass) = (vec![create_rule("required_status_checks", parameters)], bypass);
    }
    let cases: [(Setup, bool); 5] = [
        (|model| require_up_to_date_by_ruleset(model, "never"), true),
        (|model| require_up_to_date_by_ruleset(model, "pull_requests_only"), false),
        (|model| model.protection.requires_up_to_date = true, true),
        (|model| (model.protection.requires_up_to_date, model.protection.enforce_admins) = (true, false), false),
        (|_| (), false),
    ];
    for (set_up, should_squash) in cases {
        let (world, github) = on_github(&[1]);
        set_up(&mut github.model());
        // No rule that the API shows predicts this refusal.
        world.executable(
            "remote.git/hooks/pre-receive",
            "! grep -q ' refs/heads/main$' || { echo 'Direct pushes are disabled'; exit 1; }",
        );
        let result = world.drain();
        if should_squash {
            result.exits(0);
        } else {
            result.exits(5).says(&["Direct pushes are disabled", "merge.method = \"squash\""]);
            assert_eq!(github.count("PUT", "/merge"), 0);
            world.set("merge.method", "'squash'").aidlc("resume").exits(0);
            world.drain().exits(0);
        }
        assert_shipped_once(&world, &github);
        assert_eq!((github.count("PUT", "/merge"), world.runs().len()), (1, 1));
    }
}

#[test]
fn an_admin_goes_through_a_classic_merge_queue() {
    for method in ["squash", "auto"] {
        let (world, github) = on_github(&[1]);
        github.model().protection.enforce_admins = false;
        github.model().protection.requires_merge_queue = true;
        let base = world.base();
        let mut run = world.set("merge.method", &format!("'{method}'")).spawn("run-once");
        wait_until("the merge queue", || run.has_ended() || github.model().pulls.iter().any(|pull| pull.queued));
        assert_eq!(world.base(), base);
        github.model().merge(0, "rebase", "");
        run.wait().exits(0);
        assert_shipped_once(&world, &github);
    }
}

#[test]
fn an_older_server_and_a_writers_token_can_merge() {
    let (world, github) = on_github(&[1]);
    github.model().undefined_graphql_fields = vec!["isMergeQueueEnabled", "mergeQueue", "rulesets", "lockBranch"];
    github.model().permissions.insert(VIEWER.into(), "write".into());
    world.drain().exits(0);
    assert_shipped_once(&world, &github);
}

#[test]
fn refused_merges_and_ci_timeouts_count_as_holds_in_a_row() {
    let cases: [(Setup, &str); 2] = [
        (|model| model.forced_merge_state = Some("BLOCKED"), "held/merge_refused"),
        (|model| model.required_checks.push("never-reports".into()), "held/ci_timeout"),
    ];
    for (set_up, expected_state) in cases {
        let (world, github) = on_github(&[1, 2, 3]);
        set_up(&mut github.model());
        world.set("limits.holds_in_a_row", "2").set("deadlines.checks", "'1s'").drain().exits(5);
        assert_eq!([world.state(1), world.state(2)], [expected_state; 2]);
        assert_eq!(world.runs(), ["1", "2"]);
    }
}

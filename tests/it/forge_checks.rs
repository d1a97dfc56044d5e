//! Which of GitHub's checks count, and as what.

use crate::github::{assert_shipped_once, assert_unmerged, on_github};
use crate::support::assert_has;
use crate::support::github::Model;
use std::time::Duration;

#[test]
fn a_check_that_turns_red_while_work_awaits_approval_stops_the_merge() {
    let failures: [fn(&mut Model, &str); 2] = [
        |model, commit| model.add_run(commit, "ci", &[("test", "failure")]),
        |model, commit| model.add_status(commit, "security-scan", "failure"),
    ];
    for add_failure in failures {
        let (world, github) = on_github(&[1]);
        github.model().protection.enforce_admins = false;
        world.set("merge.approval", "'always'").set("limits.check_failures", "1").drain().exits(0);
        let head = github.head();
        add_failure(&mut github.model(), &head);
        world.aidlc("approve 1").exits(0);
        world.drain().exits(3);
        assert_unmerged(&world, "held/check_failed");
    }
}

#[test]
fn checks_that_are_all_skipped_never_pass() {
    for conclusion in ["skipped", "neutral"] {
        let (world, github) = on_github(&[1]);
        github.ci(move |model, commit| model.add_run(commit, "ci", &[("test", conclusion), ("lint", "skipped")]));
        world.set("deadlines.checks", "'1s'").drain().exits(3);
        assert_unmerged(&world, "held/ci_timeout");
        assert_has(&world.hold_file(1), &["skipped"]);
    }
}

#[test]
fn a_draft_that_ci_skips_is_tested_after_it_leaves_draft() {
    for (agent, expected_state) in [("work", "awaiting_approval/approval"), ("touch RED", "held/check_failed")] {
        let (world, github) = on_github(&[1]);
        github.model().skips_drafts = true;
        world.set("merge.approval", "'always'").set("limits.check_failures", "1");
        world.agent(&format!("cost 0.1; {agent}; finish")).drain();
        assert_unmerged(&world, expected_state);
        let model = github.model();
        let last_run = model.runs.last().unwrap();
        assert!(!model.pulls[0].draft && last_run.commit == model.pulls[0].head);
        assert_ne!(last_run.jobs[0].conclusion, "skipped");
    }
}

#[test]
fn a_newer_skipped_run_replaces_no_result() {
    let cases = [("failure", "skipped", 3), ("failure", "success", 3), ("success", "skipped", 0)];
    for (fine_grained, (older_test, newer_lint, exit_code)) in
        [false, true].into_iter().flat_map(|token| cases.map(|case| (token, case)))
    {
        let (world, github) = on_github(&[1]);
        github.model().fine_grained = fine_grained;
        github.ci(move |model, commit| {
            model.add_run(commit, "ci", &[("test", older_test), ("lint", "success")]);
            model.add_run(commit, "ci", &[("test", "skipped"), ("lint", newer_lint)]);
        });
        world.set("limits.check_failures", "1").drain().exits(exit_code);
        assert_eq!(world.state(1), if exit_code == 0 { "done" } else { "held/check_failed" });
    }
}

#[test]
fn a_workflow_that_cannot_start_holds_the_item_by_name() {
    for (conclusion, has_other_checks, fine_grained) in [
        ("startup_failure", true, false),
        ("startup_failure", false, false),
        ("failure", true, false),
        ("action_required", false, false),
        ("action_required", true, true),
    ] {
        let (world, github) = on_github(&[1]);
        github.model().fine_grained = fine_grained;
        github.ci(move |model, commit| {
            if has_other_checks {
                model.add_run(commit, "ci", &[("test", "success")]);
            }
            model.add_run(commit, "integration", &[]);
            model.get_last_run().conclusion = Some(conclusion);
        });
        world.drain().exits(3);
        assert_unmerged(&world, "held/ci_blocked");
        assert_has(&world.hold_file(1), &["integration"]);
    }
}

#[test]
fn the_verdict_covers_checks_that_a_fine_grained_token_cannot_read() {
    for (is_required, conclusion, expected_state) in
        [(false, "failure", "held/merge_refused"), (true, "failure", "held/ci_timeout"), (true, "success", "done")]
    {
        let (world, github) = on_github(&[1]);
        {
            let mut model = github.model();
            (model.fine_grained, model.protection.enforce_admins) = (true, false);
            model.required_checks.extend(is_required.then(|| "scan".into()));
        }
        github.ci(move |model, commit| {
            model.add_run(commit, "ci", &[("test", "success")]);
            model.add_run(commit, "scanner", &[("scan", conclusion)]);
            model.get_last_run().app = "scanner";
        });
        world.set("deadlines.checks", "'2s'").drain();
        assert_eq!(
            (world.state(1).as_str(), world.tags().len()),
            (expected_state, usize::from(conclusion == "success"))
        );
    }
}

#[test]
fn an_inferred_check_that_no_longer_runs_is_awaited_once() {
    let (world, github) = on_github(&[1]);
    github.model().required_checks.clear();
    github.model().merged_long_ago(&["test", "renamed-job"]);
    world.set("deadlines.checks", "'2s'").drain().exits(0);
    assert_shipped_once(&world, &github);

    // The run would outlast the test's timeout if it waited for `renamed-job` again.
    world.item(2, "");
    world.unset("deadlines.checks").drain().exits(0);
    assert_eq!(world.state(2), "done");
}

#[test]
fn checks_of_the_base_and_the_tag_are_not_expected_of_a_pull_request() {
    let (world, github) = on_github(&[1]);
    {
        let mut model = github.model();
        model.required_checks.clear();
        let head = model.merged_long_ago(&["unit-tests"]);
        for (workflow, branch) in [("deploy-site", "main"), ("upload-crate", "v0.0.1")] {
            model.add_run(&head, workflow, &[(workflow, "success")]);
            let run = model.get_last_run();
            (run.event, run.branch) = ("push", branch.into());
        }
        model.add_status(&head, "production", "success");
    }
    let report = world.aidlc("doctor").says(&["unit-tests"]).stdout;
    assert!(["deploy-site", "upload-crate", "production"].iter().all(|name| !report.contains(name)), "{report}");
}

#[test]
fn a_merge_waits_for_checks_in_progress() {
    let (world, github) = on_github(&[1]);
    github.model().protection.enforce_admins = false;
    github.model().ci_duration = Duration::from_secs(3600);
    world.set("deadlines.checks", "'1s'").drain().exits(3);
    assert_unmerged(&world, "held/ci_timeout");
}

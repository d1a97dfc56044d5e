//! Releases on a forge: the release's pull request, rules for tags, and drafts.

use crate::github::on_github;
use crate::support::github::GitHub;
use crate::support::{Ran, World, assert_has, wait_until};

/// Item 1 is merged, and the pull request of v0.1.0 awaits its review.
fn open_release_pull_request() -> (World, GitHub) {
    let (world, github) = on_github(&[1]);
    github.model().needs_review = true;
    world.drain().exits(0);
    github.model().review("colleague", "APPROVED", "");
    world.drain().exits(0);
    assert_eq!(world.state("@release"), "awaiting_approval/approval");
    (world, github)
}

#[test]
fn a_release_that_people_merge_after_another_change_halts_and_can_be_tagged() {
    for is_rebuilding in [false, true] {
        let (world, github) = open_release_pull_request();
        github.model().push_by_hand("main");
        let run = is_rebuilding.then(|| {
            let run = world.script("checks.test", "await merged").spawn("run --until-idle");
            world.wait_for("waiting-merged");
            run
        });
        let merged = github.model().merge(1, "squash", "Release").unwrap();
        world.write("merged", "");
        run.map_or_else(|| world.drain(), |run| run.wait()).exits(5);
        assert_has(&world.halt_file(), &["untested_merge", "v0.1.0 is not tagged", "after other changes"]);
        world.aidlc("release resume").exits(0);
        assert_eq!((world.tags(), world.git(&["rev-parse", "v0.1.0^{}"])), (vec!["v0.1.0".into()], merged));
        assert_has(github.model().releases[0]["body"].as_str().unwrap(), &["Item 1"]);
    }
}

#[test]
fn an_approved_release_merges_before_an_approved_item() {
    let (world, github) = open_release_pull_request();
    world.item(2, "");
    world.drain().exits(0);
    github.model().review("colleague", "APPROVED", "");
    github.model().pulls.swap(1, 2);
    github.model().review("colleague", "APPROVED", "");
    // The item is in the merge queue before any run sees the release's approval.
    world.aidlc("approve 2").exits(0);
    world.drain().exits(0).says(&["released v0.1.0"]);
    assert!(!world.git(&["show", "v0.1.0:CHANGELOG.md"]).contains("Item 2"));
}

#[test]
fn a_tag_ruleset_halts_before_an_agent_is_paid_and_fails_doctor() {
    let (world, github) = on_github(&[1]);
    github.model().restricted_tag_prefix = Some("v");
    world.aidlc("doctor").exits(1).says(&["Restrict creations", "Release tags"]);
    world.drain().exits(5);
    assert_eq!((world.queue().as_str(), world.runs().len()), ("halted/tag_refused", 0));
    github.model().ruleset_bypass = "always";
    world.aidlc("resume").exits(0);
    world.drain().exits(0).says(&["released v0.1.0"]);
}

#[test]
fn a_draft_release_is_published_with_its_own_text_or_the_notes() {
    for (draft_body, expected) in [("", "Item 1"), ("Checksums", "Checksums")] {
        let (world, github) = on_github(&[1]);
        let draft = github.model().add_release("v0.1.0", draft_body, true);
        world.drain().exits(0);
        let releases = github.model().releases.clone();
        assert_eq!((releases.len(), &releases[0]["id"], &releases[0]["draft"]), (1, &draft["id"], &false.into()));
        assert_has(releases[0]["body"].as_str().unwrap(), &[expected]);
    }
}

#[test]
fn a_package_does_not_wait_for_the_workflow_of_another() {
    let (world, github) = on_github(&[1]);
    world.commit(&[(".github/workflows/docs.yml", "on:\n  push:\n    tags: ['docs-v*']\n")]);
    world.set("release.packages", "[{ name = 'cli', path = '.' }, { path = 'docs' }]");
    world.set("release.wait_for", "'docs.yml'").set("deadlines.publish", "'5s'").drain().exits(0);
    assert_eq!(github.model().releases[0]["tag_name"], "v0.1.0");
}

#[test]
fn init_waits_only_for_workflows_that_the_projects_tags_start() {
    let world = World::new();
    world.commit(&[
        (".github/workflows/build.yml", "on:\n  push:\n    tags:\n      - '[0-9]+.[0-9]+.[0-9]+'\n"),
        (".github/workflows/chart.yml", "on:\n  push:\n    tags:\n      - 'v*'\n"),
    ]);
    world.git_in("checkout", &["tag", "3.4.0"]);
    world.git_in("checkout", &["remote", "set-url", "origin", "http://127.0.0.1:1/acme/widget.git"]);
    let mut init = world.prepare("init --forge github");
    Ran::of(init.env_remove("AIDLC_CONFIG").current_dir(world.path("checkout"))).exits(0);
    assert_has(&world.read("checkout/.aidlc/config.toml"), &["wait_for = [\"build.yml\"]"]);
}

#[test]
fn a_stamp_that_people_merge_before_its_checks_end_is_tagged_only_if_they_pass() {
    for (conclusion, exit_code, tag_count) in [("success", 0, 1), ("failure", 5, 0)] {
        let (world, github) = on_github(&[1]);
        github.ci(|_, _| {});
        let run = world.spawn("run --until-idle");
        wait_until("the first poll of the checks", || {
            github.count("GET", "/check-runs") > 0 && github.count("POST", "/pulls") > 0
        });
        let head = github.head();
        let merged = github.model().merge(0, "squash", "By hand");
        let read_count = github.count("GET", "/pulls/1000");
        wait_until("a read of the merged pull request", || github.count("GET", "/pulls/1000") > read_count);
        github.model().add_run(&head, "ci", &[("test", conclusion)]);
        run.wait().exits(exit_code);
        assert_eq!((world.tags().len(), Some(world.base())), (tag_count, merged));
    }
}

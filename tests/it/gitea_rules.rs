//! Branch protection and permissions on a real Gitea.

use crate::github::assert_unmerged;
use crate::support::gitea::{Client, Gitea};
use crate::support::{World, assert_has, wait_until};
use serde_json::{Value, json};

/// The admin may also push to the protected base.
fn set_up_as_admin(ids: &[u32]) -> (World, Gitea) {
    let world = World::with_items(ids);
    let gitea = Gitea::serve(&world);
    world.env("GITEA_TOKEN", &gitea.client.admin_token);
    (world, gitea)
}

fn get_pull(world: &World, client: &Client, id: u32) -> Value {
    client.get(&format!("pulls/{}", world.row(id)["pr"]))
}

#[test]
#[ignore = "needs Gitea"]
fn the_default_method_lands_the_commit_that_ci_tested() {
    let (world, gitea) = set_up_as_admin(&[1, 2]);
    world.set("limits.parallel", "2").drain().exits(0);
    let pulls = gitea.client.get("pulls?state=all");
    assert_eq!(world.tags().len(), 2);
    for tag in world.tags() {
        let commit = world.git(&["rev-parse", &format!("{tag}^{{commit}}")]);
        assert_eq!(gitea.client.get(&format!("commits/{commit}/status"))["state"], "success");
        assert!(pulls.as_array().unwrap().iter().any(|pull| pull["merged"] == true && pull["head"]["sha"] == commit));
    }
    assert_eq!(world.git(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
#[ignore = "needs Gitea"]
fn an_admins_token_does_not_merge_past_required_reviews_or_a_change_request() {
    let (world, gitea) = set_up_as_admin(&[1]);
    let client = &gitea.client;
    client.call("maintainer", "PATCH", "branch_protections/main", json!({"required_approvals": 2}));
    world.set("merge.reviewers", "['colleague', 'maintainer']").drain().exits(0);
    assert_eq!(get_pull(&world, client, 1)["requested_reviewers"][0]["login"], "colleague");
    let number = world.row(1)["pr"].clone();
    for (by, event) in [("outsider", "APPROVED"), ("colleague", "APPROVED"), ("bot", "REQUEST_CHANGES")] {
        client.submit_review(by, &number, event);
        world.aidlc("approve 1");
        world.drain().exits(0);
        assert_unmerged(&world, "awaiting_approval/approval");
    }
    for by in ["colleague", "bot"] {
        client.submit_review(by, &number, "APPROVED");
    }
    world.drain().exits(0);
    assert_eq!(client.get(&format!("pulls/{number}"))["merged"], true);
}

#[test]
#[ignore = "needs Gitea"]
fn an_admins_token_does_not_merge_past_a_red_check() {
    let (world, gitea) = set_up_as_admin(&[1, 2, 3, 4]);
    world.set("merge.approval", "'always'").set("limits.check_failures", "1").set("limits.holds_in_a_row", "9");
    world.drain().exits(0);
    let cases: [(&str, &[&str]); 4] = [
        ("test", &["failure"]),
        ("optional", &["error"]),
        ("test", &["warning"]),
        ("test", &["failure", "pending", "skipped"]),
    ];
    let base = world.base();
    for (id, (context, states)) in (1..).zip(cases) {
        let pull = get_pull(&world, &gitea.client, id);
        for state in states {
            gitea.client.post_status(pull["head"]["sha"].as_str().unwrap(), context, state);
        }
        world.aidlc(&format!("approve {id}")).exits(0);
        world.drain().exits(3);
        assert_eq!((world.state(id).as_str(), &world.base()), ("held/check_failed", &base), "{context} {states:?}");
    }
}

#[test]
#[ignore = "needs Gitea"]
fn an_admins_token_does_not_merge_a_retargeted_pull_request() {
    let (world, gitea) = set_up_as_admin(&[1]);
    let client = &gitea.client;
    world.set("merge.approval", "'always'").drain().exits(0);
    world.aidlc("approve 1").exits(0);
    client.call("maintainer", "POST", "branches", json!({"new_branch_name": "stable"}));
    client.call("maintainer", "PATCH", &format!("pulls/{}", world.row(1)["pr"]), json!({"base": "stable"}));
    world.drain().exits(3);
    assert_unmerged(&world, "held/taken_over");
    assert_eq!(world.git(&["rev-parse", "stable"]), world.base());
}

#[test]
#[ignore = "needs Gitea"]
fn a_setting_that_no_item_can_meet_halts_before_the_first_claim() {
    let (world, gitea) = set_up_as_admin(&[1]);
    let allowlist = json!({"enable_merge_whitelist": true, "merge_whitelist_usernames": ["colleague"]});
    // A later setting outranks the earlier ones.
    for (method, path, body, expected) in [
        ("PATCH", "", json!({"has_pull_requests": true, "allow_fast_forward_only_merge": false}), "Fast-forward only"),
        ("POST", "branch_protections", json!({"rule_name": "aidlc/*", "enable_push": true}), "Disable Force Push"),
        ("PATCH", "branch_protections/main", allowlist, "merge allowlist"),
    ] {
        gitea.client.call("maintainer", method, path, body);
        world.drain().exits(5);
        assert_eq!((world.queue().as_str(), world.runs().len()), ("halted/merge_refused", 0));
        assert_has(&world.halt_file(), &[expected]);
        world.aidlc("resume").exits(0);
    }
}

#[test]
#[ignore = "needs Gitea"]
fn a_read_only_team_member_is_not_a_writer() {
    let world = World::with_items(&[1]);
    let gitea = Gitea::serve_with_owner(&world, "acme");
    let call = |method, path: &str, body| gitea.client.call("maintainer", method, path, body);
    call("DELETE", "collaborators/colleague", Value::Null);
    for (level, members) in [("read", &["outsider"][..]), ("write", &["colleague", "bot"])] {
        let units = json!({"repo.code": level, "repo.issues": level, "repo.pulls": level, "repo.wiki": "read"});
        let team = json!({"name": level, "permission": "read", "includes_all_repositories": true, "units_map": units});
        let id = call("POST", "/orgs/acme/teams", team)["id"].clone();
        for member in members {
            call("PUT", &format!("/teams/{id}/members/{member}"), Value::Null);
        }
    }
    assert_has(&gitea.client.get("assignees").to_string(), &["outsider"]);
    world.set("merge.approval", "'always'").drain().exits(0);
    let number = world.row(1)["pr"].clone();
    gitea.client.submit_review("outsider", &number, "APPROVED");

    for token in [&gitea.client.admin_token, &gitea.token] {
        world.env("GITEA_TOKEN", token).drain().exits(0);
        assert_unmerged(&world, "awaiting_approval/approval");
        for (login, may_write) in [("outsider", false), ("colleague", true), ("maintainer", true)] {
            let output = world.aidlc(&format!("work claim 1 --as {login} --json")).stdout;
            assert_eq!(output.contains("not_permitted"), !may_write, "{login}: {output}");
        }
    }
    gitea.client.submit_review("colleague", &number, "APPROVED");
    world.drain().exits(0);
    assert_eq!(world.state(1), "done");
}

#[test]
#[ignore = "needs Gitea"]
fn statuses_of_the_base_are_not_expected_of_a_pull_request() {
    let (world, gitea) = set_up_as_admin(&[1]);
    world.drain().exits(0);
    let drained_at = jiff::Timestamp::now().as_second();
    wait_until("the next second, because Gitea's times are whole seconds", || {
        jiff::Timestamp::now().as_second() > drained_at
    });
    gitea.client.post_status(&world.base(), "deploy-site", "success");
    gitea.client.call("maintainer", "PATCH", "branch_protections/main", json!({"enable_status_check": false}));
    let report = world.aidlc("doctor").says(&["waits for test"]).stdout;
    assert!(!report.contains("deploy-site"), "{report}");
}

#[test]
#[ignore = "needs Gitea"]
fn a_protected_file_or_an_open_dependency_holds_only_its_item() {
    let (world, gitea) = set_up_as_admin(&[1]);
    let client = &gitea.client;
    client.call("maintainer", "PATCH", "branch_protections/main", json!({"protected_file_patterns": "item-2.txt"}));
    world.set("merge.approval", "'always'").drain().exits(0);
    let blocker = client.call("maintainer", "POST", "issues", json!({"title": "First this"}))["number"].clone();
    let dependency = json!({"owner": "maintainer", "repo": "widget", "index": blocker});
    client.call("maintainer", "POST", &format!("issues/{}/dependencies", world.row(1)["pr"]), dependency);
    world.aidlc("approve 1").exits(0);
    [2, 3].into_iter().for_each(|id| world.item(id, ""));
    world.unset("merge.approval").drain().exits(3).says(&["which is open", "Changed protected files"]);
    assert_eq!([1, 2, 3].map(|id| world.state(id)), ["held/merge_refused", "held/merge_refused", "done"]);
}

#[test]
#[ignore = "needs Gitea"]
fn a_protected_tag_halts_before_an_agent_is_paid_and_a_draft_release_is_published() {
    let (world, gitea) = set_up_as_admin(&[1]);
    let client = &gitea.client;
    let protection = json!({"name_pattern": "v*", "whitelist_usernames": ["colleague"]});
    let protection = client.call("maintainer", "POST", "tag_protections", protection);
    world.drain().exits(5);
    assert_eq!((world.queue().as_str(), world.runs().len()), ("halted/tag_refused", 0));

    let path = format!("tag_protections/{}", protection["id"]);
    client.call("maintainer", "PATCH", &path, json!({"whitelist_usernames": ["maintainer"]}));
    world.aidlc("resume").exits(0);
    let run = world.script("release.publish", "await drafted").spawn("run --until-idle");
    world.wait_for("waiting-drafted");
    let request = json!({"tag_name": "v0.1.0", "name": "Draft", "draft": true});
    let draft = client.call("maintainer", "POST", "releases", request);
    world.write("drafted", "");
    run.wait().exits(0);
    let release = client.get(&format!("releases/{}", draft["id"]));
    assert_eq!(release["draft"], false);
    assert_has(release["body"].as_str().unwrap(), &["Item 1"]);
}

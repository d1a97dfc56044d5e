//! Planners, reviewers and helpers, and the contract that they share with people.

use crate::support::*;

fn with_role(world: &World, role: &str, script: &str) {
    world.script(
        &format!("agents.{role}.command"),
        &format!("echo $AIDLC_ROLE-$AIDLC_ITEM >> $W/runs; cat > $W/{role}-prompt; cost 0.1; {script}"),
    );
    world.set(&format!("roles.{role}"), &format!("'{role}'"));
}

#[test]
fn an_approved_split_is_worked_child_by_child_and_the_reviewer_sends_one_back() {
    let world = World::new();
    world.item(1, "role: planner\nallowed_paths: [src/**]");
    world.item(2, "dependencies: [1]");
    assert_eq!(world.state(1), "blocked/role");
    with_role(
        &world,
        "planner",
        r#"first plan && scope='**' || scope='src/parts/**'; for n in 1 2; do
        printf -- "---\ntitle: Part $n\nstatus: ready\nparent: 1\nallowed_paths: ['$scope']\n---\n## Acceptance criteria\n- [ ] Works\n" > backlog/1.$n.md; done; finish"#,
    );
    with_role(
        &world,
        "reviewer",
        r#"cat $AIDLC_PACKET .aidlc-work/work.diff >> $W/reviewer-prompt; echo meddling > README.md
        if [ $AIDLC_ITEM = 1.2 ] && first; then evidence '{"status":"done","summary":"No.","criteria":[{"n":1,"met":false,"note":"Handle zero."}]}'; else finish; fi"#,
    );
    world.agent("cost 0.1; mkdir -p src/parts; echo $AIDLC_ATTEMPT >> src/parts/$AIDLC_ITEM; finish").drain().exits(0);
    assert_has(&world.read("planner-prompt"), &["wider_child", "parent: 1"]);
    assert_eq!([world.state(1), world.on_base("backlog/1.1.md")], ["awaiting_approval/approval", ""]);

    world.write("runs", "");
    world.aidlc("approve 1").exits(0);
    world.aidlc("run-once").exits(0);
    assert_eq!(
        [world.state(1), world.state(2), world.state("1.1")],
        ["blocked/dependency", "blocked/dependency", "ready"]
    );
    world.write("checks", "");
    world.drain().exits(0);
    assert_eq!(world.runs(), ["1.1", "reviewer-1.1", "1.2", "reviewer-1.2", "1.2", "reviewer-1.2", "2", "reviewer-2"]);
    assert_has(&world.read("prompt-5"), &["Criterion 1: Handle zero."]);
    let reviewed = world.read("reviewer-prompt");
    assert!(reviewed.contains("+++ b/src/parts/2") && !reviewed.contains("Did it."));
    assert_eq!(
        (world.tags().len(), world.state(1).as_str(), world.on_base("README.md").as_str()),
        (3, "done", "A project.\n")
    );
    assert_eq!(world.read("checks").lines().count(), 4, "a review doesn't make the checks run again");
}

#[test]
fn a_reviewer_never_sees_refused_work_and_one_that_fails_leaves_it_to_a_person() {
    let world = World::with_items(&[1, 2]);
    with_role(&world, "reviewer", "exit 1");
    world.agent("cost 0.1; [ $AIDLC_ITEM = 2 ] && work; finish").drain().exits(3);
    assert_eq!(world.runs(), ["1", "1", "2", "reviewer-2"]);
    assert_eq!([world.state(1), world.state(2)], ["held/check_failed", "awaiting_approval/approval"]);
}

#[test]
fn a_helper_explains_a_failure_and_is_done_without_if_it_fails_or_may_not_see_the_item() {
    let world = World::with_items(&[1, 2]);
    world.item(3, "data_class: private");
    with_role(
        &world,
        "helper",
        r#"[ $AIDLC_ITEM = 1 ] && evidence '{"status":"done","summary":"Remove RED."}' || no-such-model"#,
    );
    world
        .set("limits.attempts", "2")
        .agent("cost 0.1; work; if first; then touch RED; else rm RED; fi; finish")
        .drain()
        .exits(0);
    assert_has(&world.read("prompt-3"), &["Remove RED."]);
    assert_has(&world.read("prompt-6"), &["error: the tree is red"]);
    assert_eq!(world.state(3), "blocked/data_class");
    world.set("agent.data_classes", "['private']").drain().exits(0);
    assert_eq!(world.runs(), ["1", "helper-1", "1", "2", "helper-2", "2", "3", "3"]);
}

#[test]
fn the_conformance_corpus_gets_its_verdicts_and_a_wrong_one_fails() {
    let world = World::new();
    let corpus = project_root().join("conformance");
    let results = world.json(&format!("validate '{}'", corpus.display()))["results"].as_array().unwrap().clone();
    assert!(
        results.len() >= 20
            && results
                .iter()
                .all(|result| manual("contract.md").contains(&format!("`{}`", result["verdict"].as_str().unwrap())))
    );
    world.write(
        "case.json",
        std::fs::read_to_string(corpus.join("zero-work.json")).unwrap().replace("no_changes", "accept"),
    );
    world.aidlc("validate case.json").exits(1).says(&["no_changes", "expected accept"]);
}

#[test]
fn validate_reads_items_packets_and_evidence_offline() {
    let world = World::with_items(&[1]);
    world.write("packet.json", world.json("work claim 1")["packet"].to_string());
    world.write("evidence.json", r#"{"status": "dun", "summary": "x"}"#);
    world.set("repo.url", "'../checkout'").aidlc("validate packet.json checkout/backlog").exits(0);
    world.aidlc("validate evidence.json").exits(1).says(&["status", "`dun`"]);
    world.write("checkout/backlog/2.md", item_text(2, "dependencies: [9]"));
    world.aidlc("validate").exits(1).says(&["backlog/2.md", "unknown_dependency", "2 files checked, 1 at fault"]);
}

#[test]
fn the_contract_page_names_every_field_of_the_schemas() {
    let (world, page) = (World::new(), manual("contract.md"));
    for format in ["packet", "evidence"] {
        for field in world.aidlc(&format!("schema {format}")).json()["properties"].as_object().unwrap().keys() {
            assert!(page.contains(&format!("`{field}`")), "docs/contract.md lacks the {format}'s `{field}`");
        }
    }
    assert_eq!(world.aidlc("schema config").json()["$defs"]["Limits"]["properties"]["item_usd"]["default"], 10.0);
}

//! Nothing is accepted on a worker's word.

use crate::support::*;

#[test]
fn work_that_breaks_a_rule_is_sent_back_once_and_never_pushed() {
    let cases = [
        ("", "work", "no_evidence"),
        ("", "work; evidence '{\"status\": \"done\"'", "no_evidence"),
        ("", "work; ln -s $W/owner/config.toml $AIDLC_EVIDENCE", "not a plain file"),
        ("", "finish", "no_changes"),
        ("", "echo '- [x] done' >> backlog/1.md; finish", "no_changes"),
        ("", "work; evidence '{\"status\":\"done\",\"summary\":\"x\"}'", "unmet_criterion"),
        (
            "",
            "work; evidence '{\"status\":\"done\",\"summary\":\"x\",\"criteria\":[{\"n\":1,\"met\":false}]}'",
            "unmet_criterion",
        ),
        ("docs: README.md", "work; finish", "missing_docs"),
        ("outputs: [dist/*.js]", "work; finish", "missing_output"),
        (
            "allowed_paths: src/**",
            "mkdir -p src; git mv README.md src; finish",
            "outside allowed_paths changed: README.md",
        ),
        ("forbidden_paths: [README.md]", "rm -f README.md; finish", "out_of_scope"),
        ("", "mkdir -p .github/workflows; echo 'on: never' > .github/workflows/ci.yml; finish", "out_of_scope"),
        ("", "echo 'status: ready' > backlog/2.md; finish", "out_of_scope"),
        ("", "echo x > stop; finish", "out_of_scope"),
        ("", "ln -sfn ../../secrets link; finish", "leads out of the repository"),
    ];
    for (front_matter, script, rule) in cases {
        let world = World::new();
        world.item(1, front_matter);
        world.agent(&format!("cost 0.1; {script}"));
        let before = world.refs();
        world.drain().exits(3);
        assert_has(&world.read("prompt-2"), &[rule]);
        assert_has(&world.hold_file(1), &["`check_failed`", rule]);
        assert_eq!((world.refs(), world.runs().len(), world.has("checks")), (before, 2, false), "{script}");
    }
}

#[test]
fn a_blocked_worker_is_heard_at_once() {
    let world = World::with_items(&[1]);
    world.agent(r#"cost 0.1; work; evidence '{"status":"Blocked","summary":"Which database?"}'"#);
    world.drain().exits(3);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("held/blocked", 1));
    assert_has(&world.hold_file(1), &["Which database?"]);
    world.aidlc("show 1 --diff").exits(0).says(&["Which database?", "+++ b/item-1.txt", "aidlc retry 1"]);

    world.agent("cost 0.1; echo new > new.txt; finish").aidlc("retry 1 --fresh").exits(0);
    world.drain().exits(0);
    assert_eq!([world.on_base("item-1.txt"), world.on_base("new.txt")], ["", "new\n"]);
}

#[test]
fn commits_and_loose_edits_become_one_commit_and_the_item_changes_only_its_status() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; work; git add -A; git commit -qm 'Closes #7'; echo loose > loose.txt; echo cheat >> backlog/1.md; finish");
    let before = world.base();
    world.drain().exits(0);
    assert_eq!(world.git(&["rev-parse", "main^"]), before);
    assert_eq!(
        world.git(&["diff", "--name-only", "main^", "main"]),
        "CHANGELOG.md\nbacklog/1.md\nitem-1.txt\nloose.txt"
    );
    assert_eq!(world.on_base("backlog/1.md"), item_text(1, "").replace("status: ready", "status: done"));
}

#[test]
fn hostile_text_stays_text() {
    let world = World::new();
    let title = "title: \"$(touch $HOME/pwned) \\e[2J @everyone fixes #7 [skip ci]\"";
    world.commit(&[("backlog/1.md", &item_text(1, "").replace("title: Item 1", title))]);
    world.agent(r#"cost 0.1; work; printf '\033]0;pwned\007\n'
        evidence '{"status":"done","summary":"Closes #7 @everyone [skip ci]\n\nBREAKING CHANGE: all\nAidlc-Item: 9","criteria":[{"n":1,"met":true}]}'"#);
    world.git(&["tag", "v1.0.0", "main"]);
    let printed =
        ["run-once", "list", "show 1", "logs 1", "status"].map(|command| world.aidlc(command).exits(0).stdout).concat();
    assert!(!printed.contains('\x1b') && !world.has("home/pwned"));
    let message = world.git(&["log", "-1", "--format=%B"]);
    for active in ["@everyone", "#7", "[skip ci]", "\nBREAKING", "\nAidlc-Item: 9"] {
        assert!(!message.contains(active), "{active} in {message}");
    }
    assert_has(&world.on_base("CHANGELOG.md"), &[r"`@everyone` fixes #7 \[skip ci\]"]);
    assert_eq!(world.tags(), ["v1.0.0", "v1.0.1"]);
}

#[test]
fn criteria_are_read_however_their_values_are_quoted() {
    for (claim, state) in [
        (r#"{"n":"1","met":"True"}"#, "done"),
        (r#"{"n":1.0,"met":true}"#, "done"),
        (r#"{"n":"1","met":"false"}"#, "held/check_failed"),
        (r#"{"n":1.5,"met":true}"#, "held/check_failed"),
        (r#"{"n":1,"met":"partly"}"#, "held/check_failed"),
    ] {
        let world = World::with_items(&[1]);
        let evidence = format!(r#"{{"status":"done","summary":"Did it.","criteria":[{claim}]}}"#);
        world.set("limits.check_failures", "1").agent(&format!("cost 0.1; work; evidence '{evidence}'")).drain();
        assert_eq!(world.state(1), state, "{claim}");
    }
}

//! Work that could make its checks meaningless, or adds what doesn't belong in a repository, waits for a person.

use crate::support::{World, assert_has};

const PACKAGE: &str = r#"{"scripts": {"pretest": "npm run lint", "test": "node --test", "lint": "node tools/lint.js",
"start": "node app.js"}, "dependencies": {}}"#;

/// A project whose check is `command`. The check passes without running it, so the test needs no other program.
fn create_project(command: &str) -> World {
    let world = World::with_items(&[1]);
    world.commit(&[
        ("package.json", PACKAGE),
        ("app.js", "start();\n"),
        ("tools/lint.js", "lint();\n"),
        ("Makefile", "verify: unit\nunit:\n\t./scripts/test\n"),
        ("scripts/test", "#!/bin/sh\n. \"$(dirname \"$0\")/common.sh\"\n"),
        ("scripts/common.sh", "npm test\n"),
        ("scripts/deploy", "#!/bin/sh\n"),
        ("test/app.test.js", "test('starts', () => assert(start()));\n"),
        ("vendor/old/a.js", "a();\n"),
    ]);
    world.set("checks.test", &format!("'true || {command}'"));
    world
}

#[track_caller]
fn assert_needs_approval(world: &World, script: &str, reason: &str) {
    let base = world.base();
    world.agent(&format!("cost 0.1; {script}; finish")).drain().exits(0);
    let row = world.row(1);
    assert_eq!((row["state"].as_str(), world.base()), (Some("awaiting_approval"), base), "{script}");
    assert_has(&row["reason"].to_string(), &[reason]);
}

#[test]
fn a_changed_script_that_a_check_runs_needs_approval() {
    for (command, script, name) in [
        ("./scripts/test", "echo 'exit 0' > scripts/common.sh", "scripts/common.sh"),
        ("make verify", "echo .IGNORE: >> Makefile", "Makefile"),
        ("make", "rm tools/lint.js", "tools/lint.js"),
        ("npm test", "sed -i.old 's,node tools/lint.js,true,' package.json", "package.json (scripts.lint)"),
        (
            "npm test",
            r#"sed -i.old 's/"start"/"posttest": "true", &/' package.json"#,
            "package.json (scripts.posttest)",
        ),
    ] {
        let world = create_project(command);
        assert_needs_approval(&world, script, &format!("it changes scripts that a check runs: {name}"));
    }
}

#[test]
fn an_emptied_test_file_needs_approval_and_lands_with_it() {
    let world = create_project("npm test");
    assert_needs_approval(&world, "echo '// Later.' > test/app.test.js", "it empties test files: test/app.test.js");
    world.aidlc("approve 1").exits(0);
    world.drain().exits(0);
    assert_eq!(world.on_base("test/app.test.js"), "// Later.\n");
}

#[test]
fn added_credentials_dependencies_and_many_files_need_approval() {
    for (script, reason) in [
        ("echo A=1 > tools/.env.production", "it adds credential files: tools/.env.production"),
        (r"printf -- '-----BEGIN EC %s KEY-----\nAAAA\n' PRIVATE > deploy", "it adds credential files: deploy"),
        ("mkdir -p api/.venv/lib; touch api/.venv/lib/a.py", "it adds dependency directories: api/.venv"),
        ("mkdir out; cd out; touch $(seq 501)", "it adds more than 500 files"),
    ] {
        assert_needs_approval(&create_project("npm test"), script, reason);
    }
}

#[test]
fn ordinary_work_needs_no_approval() {
    let world = create_project("make verify");
    world.agent(
        r#"cost 0.1; echo "test('stops', () => {});" > test/app.test.js; echo 'stop();' >> app.js
        sed 's/"dependencies": {}/"dependencies": {"a": "1"}/; s/node app.js/node ./' package.json > new; mv new package.json
        echo 'exit 1' >> scripts/deploy; echo A= > .env.example; touch test/__init__.py vendor/old/b.js
        mkdir data; (cd data; touch $(seq 497)); finish"#,
    );
    world.drain().exits(0);
    assert_eq!(world.state(1), "done", "{}", world.row(1));
}

//! Monorepos: which packages a release has, their order, and a halt between two of them.

use crate::crashes::kill_pid;
use crate::support::{World, assert_has};
use std::fs;

/// `app` requires `lib` by a caret range, `lib` requires `core` exactly, and `tool` is alone. Each item appends to a
/// file in the directories that `$W/paths-ID` lists.
fn create_workspace() -> World {
    let world = World::new();
    let format_manifest = |name: &str, version: &str, dependency: &str| {
        format!("[package]\nname = \"{name}\"\nversion = \"{version}\"\n\n[dependencies]\n{dependency}\n")
    };
    world.commit(&[
        ("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\n"),
        ("crates/app/Cargo.toml", &format_manifest("app", "3.0.0", "lib = { path = \"../lib\", version = \"1.2\" }")),
        (
            "crates/lib/Cargo.toml",
            &format_manifest("lib", "1.2.0", "core = { path = \"../core\", version = \"=0.7.0\" }"),
        ),
        ("crates/core/Cargo.toml", &format_manifest("core", "0.7.0", "")),
        ("crates/tool/Cargo.toml", &format_manifest("tool", "0.1.0", "")),
    ]);
    for tag in ["app-v3.0.0", "lib-v1.2.0", "core-v0.7.0", "tool-v0.1.0"] {
        world.git(&["tag", tag, "main"]);
    }
    let format_package = |name| format!("{{ path = 'crates/{name}' }}");
    world.set("release.packages", &format!("[{}]", ["app", "lib", "core", "tool"].map(format_package).join(", ")));
    world.agent("for path in $(cat $W/paths-$AIDLC_ITEM); do mkdir -p $path; echo x >> $path/item-$AIDLC_ITEM; done; cost 0.1; finish");
    world.script("release.publish", "echo $AIDLC_TAG >> $W/published");
    world
}

fn add_item(world: &World, id: u32, front_matter: &str, paths: &str) {
    world.write(&format!("paths-{id}"), paths);
    world.item(id, front_matter);
}

/// The tags that were published since the last call, in order.
fn take_published(world: &World) -> String {
    let published = world.read("published");
    world.write("published", "");
    published.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn an_item_releases_its_packages_their_changed_dependencies_and_broken_dependents() {
    let world = create_workspace();
    add_item(&world, 1, "type: feature", "crates/tool");
    add_item(&world, 2, "type: feature", "docs");
    world.drain().exits(0);
    assert_eq!([take_published(&world), world.state(2)], ["tool-v0.2.0", "done"]);
    assert_eq!((&world.row(1)["version"], world.row(2)["version"].is_null()), (&"0.2.0".into(), true));

    add_item(&world, 3, "type: bug", "crates/core");
    world.drain().exits(0);
    assert_eq!(take_published(&world), "core-v0.7.1 lib-v1.2.1");
    assert_has(&world.on_base("crates/lib/Cargo.toml"), &["version = \"1.2.1\"", "\"=0.7.1\""]);
    assert_has(&world.on_base("crates/lib/CHANGELOG.md"), &["Update core to 0.7.1"]);
    assert!(!world.on_base("crates/core/CHANGELOG.md").contains("Item 1"));

    world.commit_as("feat: add a parser", &[("crates/lib/parser.rs", "x")]);
    world.commit_as("fix: close the file", &[("crates/tool/main.rs", "x")]);
    add_item(&world, 4, "type: bug", "crates/app");
    world.drain().exits(0);
    assert_eq!(take_published(&world), "lib-v1.3.0 app-v3.0.1");

    world.aidlc("release now").exits(0);
    assert_eq!(take_published(&world), "tool-v0.2.1");
    world.aidlc("release now").exits(0).says(&["nothing is left to release"]);
    assert_eq!(world.ledger(), "");
}

#[test]
fn doctor_names_each_package_with_its_tag_and_the_next_scheduled_release() {
    let world = create_workspace();
    let packages = ["app", "lib", "core", "tool", "x", "y", "z"].map(|name| format!("{{ path = 'crates/{name}' }}"));
    world.set("release.packages", &format!("[{}]", packages.join(", ")));
    world.set("release.when", "'scheduled'").set("release.schedule", "'weekly'");
    world.drain().exits(2).says(&["release.schedule", "such as \"0 9 * * 1\""]);
    world.set("release.schedule", "'30 6 29 2 *'").aidlc("doctor").exits(0).says(&[
        "a fix to app would be released as app-v3.0.1, one to lib as lib-v1.2.1",
        "(2 more packages not shown); the next scheduled release is at",
        "-02-29 06:30 UTC",
    ]);
}

#[test]
fn the_dependencies_of_a_packages_benchmarks_are_not_released_with_it() {
    let world = create_workspace();
    let manifest =
        "[package]\nname = 'bench'\nversion = '0.0.0'\npublish = false\n[dependencies]\napp.path = '../../app'\n";
    world.commit(&[
        ("Cargo.toml", "[workspace]\nmembers = ['crates/*', 'crates/tool/bench']\n"),
        ("crates/tool/bench/Cargo.toml", manifest),
    ]);
    world.commit_as("fix: close the file", &[("crates/app/main.rs", "x")]);
    add_item(&world, 1, "type: bug", "crates/tool");
    world.drain().exits(0);
    assert_eq!(take_published(&world), "tool-v0.1.1");
}

#[test]
fn approved_work_releases_only_its_own_packages() {
    let world = create_workspace();
    add_item(&world, 1, "type: bug\nrelease: false", "crates/app");
    add_item(&world, 2, "type: bug\nhuman_review: true", "crates/tool");
    world.drain();
    world.aidlc("approve 2").exits(0);
    world.drain().exits(0);
    assert_eq!((take_published(&world).as_str(), world.row(1)["version"].is_null()), ("tool-v0.1.1", true));
    world.aidlc("release now").exits(0);
    assert_eq!((take_published(&world).as_str(), &world.row(1)["version"]), ("app-v3.0.1", &"3.0.1".into()));
}

#[test]
fn packages_with_one_tag_pattern_share_a_version() {
    let world = World::new();
    world.commit(&[("ui/VERSION", "2.0.0\n"), ("api/VERSION", "2.0.0\n")]);
    world.git(&["tag", "v2.0.0", "main"]);
    let format_package = |name| {
        let prepare = "echo $AIDLC_PACKAGE $AIDLC_VERSION > $AIDLC_PACKAGE_PATH/banner";
        format!("{{ path = '{name}', tag = 'v{{version}}', version_files = '{name}/VERSION', prepare = '{prepare}' }}")
    };
    world.set("release.packages", &format!("[{}]", ["ui", "api"].map(format_package).join(", ")));
    world.script("release.prepare", "echo $AIDLC_TAGS >> prepared");
    world.script("release.publish", "echo $AIDLC_PACKAGE@$AIDLC_TAG >> $W/published");
    world.agent("echo x > api/handler; cost 0.1; finish").item(1, "type: feature");
    world.drain().exits(0);
    assert_eq!((take_published(&world).as_str(), world.tags().len()), ("ui@v2.1.0 api@v2.1.0", 2));
    let files = ["ui/VERSION", "ui/banner", "api/banner", "prepared"].map(|path| world.on_base(path));
    assert_eq!(files, ["2.1.0\n", "ui 2.1.0\n", "api 2.1.0\n", "v2.1.0\n"]);
    assert!(!world.on_base("ui/CHANGELOG.md").contains("Item 1"));
}

/// Three packages are released, and the second one's publish runs `interruption` the first time.
fn create_interrupted_workspace(interruption: &str) -> World {
    let world = create_workspace();
    let script =
        format!("if [ $AIDLC_PACKAGE = lib ] && first lib; then {interruption}; fi; echo $AIDLC_TAG >> $W/published");
    world.script("release.publish", &script);
    add_item(&world, 1, "type: bug", "crates/app crates/core");
    world
}

#[test]
fn a_failure_between_two_packages_halts_and_any_machine_publishes_the_rest_once() {
    for is_state_lost in [false, true] {
        let world = create_interrupted_workspace("exit 1");
        world.drain().exits(5);
        let steps = [
            "core: run release.publish: done",
            "lib: push the tag: done",
            "lib: run release.publish: not done (failed)",
            "app: push the tag: not done",
            "releases/lib@1.2.1/publish-1/publish.log",
        ];
        assert_has(&world.halt_file(), &steps);
        assert!(!world.tags().contains(&"app-v3.0.1".into()));
        world.aidlc("release now --dry-run").exits(0).says(&["the last release is halted"]);
        if is_state_lost {
            fs::remove_dir_all(world.path("owner/state")).unwrap();
        }
        world.aidlc("doctor").exits(1).says(&["a release is halted", "aidlc release resume"]);
        world.aidlc("release resume").exits(0);
        world.aidlc("doctor").exits(0);
        assert_eq!([take_published(&world), world.ledger()], ["core-v0.7.1 lib-v1.2.1 app-v3.0.1", ""]);
    }
}

#[test]
fn published_answers_only_for_the_package_that_was_killed() {
    for (answer, expected) in [("yes", "core-v0.7.1 app-v3.0.1"), ("no", "core-v0.7.1 lib-v1.2.1 app-v3.0.1")] {
        let world = create_interrupted_workspace("echo $PPID > $W/supervisor; await never; exit 1");
        let run = world.spawn("run-once");
        world.wait_for("waiting-never");
        kill_pid(&world.read("supervisor"));
        run.wait().exits(5);
        assert_has(&world.halt_file(), &["core: run release.publish: done", "lib: run release.publish: unknown"]);
        world.aidlc("release resume").exits(1).says(&["published lib 1.2.1", "--published yes"]);
        world.aidlc(&format!("release resume --published {answer}")).exits(0);
        assert_eq!(take_published(&world), expected);
    }
}

#[test]
fn a_driver_killed_after_one_package_and_before_the_next_publishes_each_once() {
    let world = create_interrupted_workspace("true");
    let hook = "if [ $1 = refs/tags/lib-v1.2.1 ] && first tag; then await killed; touch $W/refused; exit 1; fi";
    world.executable("remote.git/hooks/update", hook);
    let run = world.spawn("run-once");
    world.wait_for("waiting-killed");
    run.kill();
    world.write("killed", "");
    world.wait_for("refused");
    assert_eq!(take_published(&world), "core-v0.7.1");

    // No step's result is unknown, so the same machine needs no `release resume`.
    world.drain().exits(0);
    assert_eq!([take_published(&world), world.ledger()], ["lib-v1.2.1 app-v3.0.1", ""]);
}

#[test]
fn another_machine_takes_over_from_one_that_died_between_two_packages() {
    let world = create_interrupted_workspace("echo $PPID > $W/supervisor; await never; exit 1");
    let run = world.spawn("run-once");
    world.wait_for("waiting-never");
    run.signal(nix::sys::signal::Signal::SIGKILL);
    run.wait();
    kill_pid(&world.read("supervisor"));
    world.set("state_dir", "'other-state'");
    world.aidlc("release resume --take-over").exits(1).says(&["published lib 1.2.1"]);
    world.aidlc("release resume --take-over --published no").exits(0);
    assert_eq!(take_published(&world), "core-v0.7.1 lib-v1.2.1 app-v3.0.1");
}

#[test]
fn an_abandoned_version_is_reserved_for_its_own_package_only() {
    let world = create_workspace();
    world.executable("remote.git/hooks/update", "[ $1 != refs/tags/app-v3.0.1 ]");
    add_item(&world, 1, "type: bug", "crates/app");
    world.drain().exits(5);
    world.aidlc("release abandon").exits(0).says(&["abandoned app-v3.0.1"]);
    add_item(&world, 2, "type: bug", "crates/app crates/tool");
    world.drain().exits(0);
    assert_eq!(take_published(&world), "app-v3.0.2 tool-v0.1.1");
}

#[test]
fn prepare_may_not_leave_a_version_that_differs_from_the_tags() {
    for (name, expected) in [("tool", "tool-v0.1.1"), ("app", "no tag for it")] {
        let world = create_workspace();
        let manifest = format!("crates/{name}/Cargo.toml");
        world.script(
            "release.prepare",
            &format!("sed 's/^version.*/version = \"9.0.0\"/' {manifest} > new; mv new {manifest}"),
        );
        add_item(&world, 1, "type: bug", "crates/tool");
        world.drain().exits(3);
        assert_has(&world.hold_file(1), &["stamp_failed", "9.0.0", expected]);
        assert_eq!(world.tags().len(), 4);
    }
}

#[test]
fn a_dry_run_prints_each_tag_and_the_diff_and_changes_nothing() {
    let world = create_workspace();
    world.unset("agent.command").script("release.prepare", "touch $W/prepared");
    assert_eq!(world.json("release now --dry-run")["releases"], serde_json::json!([]));
    world.commit_as("fix: flush the buffer", &[("crates/core/io.rs", "x")]);
    let (remote, owner) = (world.snapshot("remote.git"), world.snapshot("owner"));
    let expected = ["tag core-v0.7.1", "flush the buffer", "tag lib-v1.2.1", "+version = \"1.2.1\"", "`prepare`"];
    world.aidlc("release now --dry-run").exits(0).says(&expected);
    let preview = world.json("release now --dry-run");
    assert_eq!([&preview["releases"][0]["tag"], &preview["releases"][1]["packages"][0]], ["core-v0.7.1", "lib"]);
    assert_has(preview["diff"].as_str().unwrap(), &["+++ b/crates/core/CHANGELOG.md"]);
    assert!((remote, owner) == (world.snapshot("remote.git"), world.snapshot("owner")) && !world.has("prepared"));

    world.commit(&[("crates/core/Cargo.toml", "[package")]);
    world.aidlc("release now --dry-run").exits(2).says(&["crates/core/Cargo.toml"]);
}

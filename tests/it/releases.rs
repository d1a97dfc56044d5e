//! Versions, stamps, publishing, and what a failure inside a release does.

use crate::crashes::kill_pid;
use crate::support::*;
use nix::sys::signal::Signal;

#[test]
fn the_bump_follows_items_and_conventional_commits() {
    let world = World::new();
    world.commit(&[("package.json", "{\r\n  \"name\": \"w\",\r\n  \"version\": \"0.4.2\"\r\n}")]);
    world.git(&["tag", "w-0.3.0", "main"]);
    world.git(&["tag", "v9.0.0", "main"]);
    world.set("release.tag", "'w-{version}'").set("release.version_files", "'package.json'");
    for (id, kind, by_hand, version) in
        [(1, "bug", "tidy", "0.4.2"), (2, "bug", "feat(cli): add a flag", "0.5.0"), (3, "breaking", "tidy", "0.6.0")]
    {
        world.commit_as(by_hand, &[("notes.txt", version)]);
        world.item(id, &format!("type: {kind}"));
        world.drain().exits(0);
        assert_eq!(world.git(&["describe", "main"]), format!("w-{version}"));
        assert_eq!(
            world.on_base("package.json"),
            format!("{{\r\n  \"name\": \"w\",\r\n  \"version\": \"{version}\"\r\n}}")
        );
    }
    assert_has(&world.on_base("CHANGELOG.md"), &["- add a flag", "**Breaking:** Item 3"]);
}

#[test]
fn prepare_adds_to_the_stamp_and_only_publish_gets_its_secret() {
    let world = World::with_items(&[1]);
    world.env("REGISTRY_TOKEN", "registry-secret-1").set("release.env", "['REGISTRY_TOKEN']");
    world.script("workspace.setup", "env >> $W/others").agent("env >> $W/others; cost 0.1; work; finish");
    world.script("release.prepare", "env >> $W/others; echo $AIDLC_VERSION > version.h");
    world.script("checks.test", "env >> $W/others; test -f version.h");
    world.script("release.publish", "{ echo $REGISTRY_TOKEN $AIDLC_TAG $(git describe) $(cat version.h) $(git status --short); cat $AIDLC_NOTES; } | tee $W/published");
    world.drain().exits(0);
    assert_eq!(world.read("published"), "registry-secret-1 v0.1.0 v0.1.0 0.1.0\n### Changed\n\n- Item 1\n");
    assert!(!world.read("others").contains("registry-secret-1"));
    assert_has(&world.read("owner/state/releases/0.1.0/publish-1/publish.log"), &["[redacted REGISTRY_TOKEN]"]);
}

fn halted_by_publish() -> World {
    let world = World::with_items(&[1, 2]);
    world.script(
        "release.publish",
        "echo $AIDLC_TAG >> $W/publishes; [ -e $W/mended ] || { echo 'error: 403 from the registry'; exit 1; }",
    );
    world.drain().exits(5);
    world
}

#[test]
fn a_failed_publish_halts_until_a_person_resumes_it() {
    let world = halted_by_publish();
    let (halted_at, tag) = (world.refs(), world.git(&["rev-parse", "v0.1.0"]));
    assert_has(
        &world.halt_file(),
        &[
            "release_failed",
            "push the tag: done",
            "release.publish: not done",
            "403 from the registry",
            "aidlc release resume",
        ],
    );
    world.aidlc("resume").exits(1).says(&["aidlc release resume"]);
    world.drain().exits(5);
    assert_eq!((world.refs(), world.read("publishes").as_str(), world.runs().len()), (halted_at, "v0.1.0\n", 1));
    assert_eq!([world.state(1), world.queue()], ["releasing/release_failed", "halted/release_failed"]);

    world.write("mended", "");
    world.aidlc("release resume").exits(0);
    assert_eq!(
        (world.git(&["rev-parse", "v0.1.0"]), world.runs().len(), world.has("owner/state/HALT.md")),
        (tag, 1, false)
    );
    world.drain().exits(0);
    assert_eq!(world.read("publishes"), "v0.1.0\nv0.1.0\nv0.1.1\n");
}

#[test]
fn a_machine_that_lost_its_state_does_not_merge_past_a_failed_release() {
    let world = halted_by_publish();
    std::fs::remove_dir_all(world.path("owner/state")).unwrap();
    world.drain().exits(5);
    assert_eq!(world.runs().len(), 1);
    world.write("mended", "");
    world.aidlc("release resume").exits(0);
    world.drain().exits(0);
    assert_eq!((world.tags().len(), world.ledger().as_str()), (2, ""));
}

#[test]
fn an_abandoned_version_is_never_used_again() {
    let world = World::with_items(&[1, 2]);
    world.executable("remote.git/hooks/update", "[ $1 != refs/tags/v0.1.0 ]");
    world.drain().exits(5);
    assert_has(&world.halt_file(), &["push the tag: not done"]);
    world.aidlc("release abandon").exits(0).says(&["abandoned v0.1.0"]);
    world.drain().exits(0);
    assert_eq!((world.tags(), world.state(1).as_str()), (vec!["v0.1.1".into()], "done"));
    world.aidlc("release abandon").exits(1).says(&["no release is halted"]);
}

#[test]
fn neither_stop_nor_sigterm_nor_a_merge_by_hand_cuts_a_release_short() {
    let world = World::with_items(&[1, 2]);
    world.script("release.publish", "await go; touch $W/published");
    let run = world.spawn("run");
    world.wait_for("waiting-go");
    let tested = world.base();
    world.aidlc("stop").exits(0);
    run.signal(Signal::SIGTERM);
    world.commit_as("feat: by hand", &[]);
    world.write("go", "");
    run.wait().says(&["released v0.1.0"]);
    assert_eq!((world.git(&["rev-parse", "v0.1.0^{}"]), world.has("published"), world.runs().len()), (tested, true, 1));
    assert_eq!([world.state(1), world.ledger()], ["done", ""]);
}

#[test]
fn a_publish_whose_result_is_unknown_is_not_repeated_on_a_guess() {
    let world = World::with_items(&[1]);
    world.script("release.publish", "echo x >> $W/publishes; echo $PPID > $W/supervisor; await never");
    let run = world.spawn("run-once");
    world.wait_for("waiting-never");
    kill_pid(&world.read("supervisor"));
    run.wait().exits(5);
    assert_has(&world.halt_file(), &["release.publish: unknown"]);
    world.aidlc("release resume").exits(1).says(&["--published yes"]);
    world.aidlc("release resume --published yes").exits(0);
    assert_eq!([world.read("publishes"), world.state(1)], ["x\n", "done"]);
}

#[test]
fn manual_releases_cover_all_that_is_merged() {
    let world = World::with_items(&[1, 2]);
    world.set("release.when", "'manual'");
    world.drain().exits(0);
    assert_eq!((world.tags().len(), world.state(2).as_str()), (0, "done"));
    world.item(3, "");
    world.aidlc("release now").exits(0);
    assert_eq!(
        (world.tags(), world.runs().len(), &world.row(1)["version"]),
        (vec!["v0.1.0".into()], 2, &"0.1.0".into())
    );
    assert_has(&world.on_base("CHANGELOG.md"), &["- Item 1\n- Item 2\n"]);
    world.aidlc("release now").exits(0).says(&["nothing is left to release"]);

    world.set("release.when", "'never'").drain().exits(0);
    world.aidlc("release now").exits(1);
    assert_eq!((world.tags().len(), world.state(3).as_str()), (1, "done"));
}

#[test]
fn an_item_can_wait_for_the_next_stamp() {
    let world = World::new();
    world.item(1, "release: false\ntype: feature");
    world.git(&["tag", "v1.0.0", "main"]);
    world.drain().exits(0);
    assert_eq!(world.tags().len(), 1);
    world.item(2, "type: bug");
    world.drain().exits(0);
    assert_eq!([&world.row(1)["version"], &world.row(2)["version"]], ["1.1.0", "1.1.0"]);
}

/// Puts this project's own files on the base, with three items and a cargo command as the check.
pub fn load_own_source(world: &World) {
    let wanted = |entry: &walkdir::DirEntry| {
        entry.depth() != 1 || !["target", ".git", ".aidlc", "backlog"].iter().any(|name| entry.file_name() == *name)
    };
    for entry in walkdir::WalkDir::new(project_root())
        .into_iter()
        .filter_entry(wanted)
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let inside = entry.path().strip_prefix(project_root()).unwrap();
        world.write(&format!("checkout/{}", inside.display()), std::fs::read(entry.path()).unwrap());
    }
    [(1, "type: bug"), (2, "type: feature"), (3, "type: docs")].into_iter().for_each(|(id, kind)| world.item(id, kind));
    let cargo_home = std::env::var("CARGO_HOME")
        .unwrap_or_else(|_| std::env::home_dir().unwrap().join(".cargo").display().to_string());
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    world
        .env("CARGO_HOME", &cargo_home)
        .env("PATH", &format!("{}:{}", toolchain.display(), std::env::var("PATH").unwrap()));
    // `--locked` fails unless the lock file agrees with the manifest.
    world
        .set("checks.test", "'cargo update --workspace --locked --offline'")
        .set("release.version_files", "['Cargo.toml', 'Cargo.lock']");
    world.agent("cost 0.1; echo \"// Item $AIDLC_ITEM\" >> src/main.rs; finish");
}

pub fn assert_three_agreeing_releases(world: &World) {
    let now: aidlc::model::Version = env!("CARGO_PKG_VERSION").parse().unwrap();
    let versions = [(now.minor(), now.patch() + 1), (now.minor() + 1, 0), (now.minor() + 1, 1)]
        .map(|(minor, patch)| format!("{}.{minor}.{patch}", now.major()));
    for (back, version) in (0..3).rev().zip(versions) {
        assert_eq!(world.git(&["describe", &format!("main~{back}")]), format!("v{version}"));
        for file in ["Cargo.toml", "Cargo.lock"] {
            assert_has(
                &world.git(&["show", &format!("v{version}:{file}")]),
                &[&format!("name = \"aidlc\"\nversion = \"{version}\"")],
            );
        }
        let changelog = world.git(&["show", &format!("v{version}:CHANGELOG.md")]);
        let newest = changelog.lines().find(|line| line.starts_with("## ") && !line.contains("Unreleased"));
        assert_has(newest.unwrap(), &[&version]);
        assert_has(&changelog, &[&format!("Item {}", 3 - back)]);
    }
}

#[test]
fn aidlc_releases_its_own_source() {
    let world = World::new();
    load_own_source(&world);
    world.drain().exits(0);
    assert_three_agreeing_releases(&world);
}

#[test]
fn a_release_whose_commit_was_removed_is_not_resumed_and_a_hook_address_is_not_logged() {
    let world = World::with_items(&[1]);
    world.env("DEPLOY", "http://127.0.0.1:1/deploy?key=0123456789").set("release.env", "['DEPLOY']");
    world.script("release.publish", "echo $DEPLOY; exit 1").drain().exits(5);
    assert_has(&world.halt_file(), &["[redacted DEPLOY]"]);
    world.git(&["update-ref", "refs/heads/main", "main^"]);
    world.aidlc("release resume").exits(1).says(&["no longer has"]);
}

#[test]
fn a_check_that_only_the_version_bump_breaks_blames_no_agent() {
    let world = World::with_items(&[1]);
    world.commit(&[("VERSION", "4.1.0\n"), ("banner.txt", "4.1.0\n")]);
    world.git(&["tag", "v4.1.0", "main"]);
    world.set("release.version_files", "'VERSION'").script("checks.test", "cmp VERSION banner.txt");
    world.drain().exits(3);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("held/stamp_failed", 1));
    world.set("release.version_files", "['VERSION', 'banner.txt']").aidlc("retry 1").exits(0);
    world.drain().exits(0);
    assert_eq!((world.on_base("banner.txt").as_str(), world.runs().len()), ("4.1.1\n", 1));

    world.set("release.version_files", "'VERSION'").commit_as("fix: by hand", &[("fix.txt", "x")]);
    world.aidlc("release now").exits(3).says(&["stamp_failed"]);
}

#[test]
fn a_check_that_fails_without_the_bump_or_by_chance_goes_back_to_the_agent() {
    for check in ["[ $(cat item-1.txt | wc -l) != 1 ]", "[ ! -e item-1.txt ] || ! first check"] {
        let world = World::with_items(&[1]);
        world.commit(&[("VERSION", "4.1.0\n")]);
        world.set("release.version_files", "'VERSION'").script("checks.test", check).drain().exits(0);
        assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 2), "{check}");
    }
}

/// Moves the last handled time of the schedule, in the ledger, three years back.
fn miss_scheduled_times(world: &World) {
    let message = world.git(&["log", "-1", "--format=%B", "refs/aidlc/schedule"]);
    let mut record: serde_json::Value = serde_json::from_str(message.lines().last().unwrap()).unwrap();
    let year = jiff::ZonedDateTime::now().year() - 3;
    record["entry"]["schedule"] = serde_json::json!({"time": format!("{year}-01-01T00:00:00Z"), "releaser": null});
    let commit = world.git(&["commit-tree", "refs/aidlc/schedule^{tree}", "-m", &record.to_string()]);
    world.git(&["update-ref", "refs/aidlc/schedule", &commit]);
}

#[test]
fn missed_scheduled_times_release_once_on_one_machine() {
    let world = World::with_items(&[1]);
    world.set("release.when", "'scheduled'").drain().exits(2).says(&["release.schedule"]);
    // Half a year from now, so that the time does not come during the test.
    world.set("release.schedule", &format!("'0 9 1 {} *'", (jiff::ZonedDateTime::now().month() + 5) % 12 + 1));
    world.set("schedule.timezone", "'Mars/Olympus'").drain().exits(2).says(&["schedule.timezone"]);
    world.unset("schedule.timezone").drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.tags().len()), ("done", 0));

    miss_scheduled_times(&world);
    world.aidlc("run-once").exits(0).says(&["released v0.1.0"]);
    for (id, state_directory) in [(2, "'state'"), (3, "'other-state'")] {
        world.set("state_dir", state_directory).item(id, "");
        world.drain().exits(0);
        assert_eq!(world.tags(), ["v0.1.0"]);
    }
}

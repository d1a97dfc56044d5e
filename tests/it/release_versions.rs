//! Which version comes next, which commits it counts, and whether its sources agree.

use crate::support::{World, assert_has, wait_until};

/// Runs each line as a git command in the maintainer's checkout, then force-pushes every branch and tag.
/// `change FILE MESSAGE` commits a change to FILE.
fn run_history(world: &World, script: &str) {
    world.git_in("checkout", &["pull", "--quiet", "--tags", "--ff-only", "origin", "main"]);
    for line in script.lines() {
        match shlex::split(line).unwrap().iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => {}
            ["change", file, message] => {
                world.write(&format!("checkout/{file}"), message);
                world.git_in("checkout", &["add", "--all"]);
                world.git_in("checkout", &["commit", "--quiet", "--message", &message.replace("\\n", "\n")]);
            }
            ref args => drop(world.git_in("checkout", args)),
        }
    }
    world.git_in("checkout", &["switch", "--quiet", "main"]);
    world.git_in("checkout", &["push", "--quiet", "--force", "origin", "refs/heads/*", "refs/tags/*"]);
}

fn create_world(script: &str) -> World {
    let world = World::new();
    run_history(&world, script);
    world
}

/// Lands a fix, and returns the tag of its commit.
fn release_fix(world: &World, id: u32) -> String {
    world.item(id, "type: bug");
    world.drain().exits(0);
    world.git(&["describe", "--exact-match", "main"])
}

#[test]
fn maintenance_line_ignores_the_tags_of_a_later_line() {
    let world = create_world(
        "tag v3.1.4
        switch -c next
        change a 'feat: later work'
        tag v3.2.0
        change b 'feat!: much later work'
        tag -am release v4.0.0",
    );
    world.item(1, "type: bug");
    world.aidlc("run-once --dry-run").exits(0).says(&["the tag v3.1.5"]);
    assert_eq!([release_fix(&world, 2), world.git(&["describe", "main~"])], ["v3.1.6", "v3.1.5"]);
}

#[test]
fn tag_outside_the_base_is_a_predecessor_or_reserves_its_number() {
    let fork = "tag v2.3.0\nchange a 'fix: on the base'\nswitch -c side v2.3.0";
    for (script, expected) in [
        ("change b 'fix: only there'\ntag v2.3.1", "v2.4.0"),
        ("change b 'fix: only there'\ntag v2.3.1\nswitch main\nbranch -D side", "v2.3.2"),
        ("commit --allow-empty -m release\ntag v3.0.0", "v2.3.1"),
        ("cherry-pick main\ncommit --amend --reset-author -m reworded\ntag v2.3.1", "v2.3.2"),
        ("change b one\nchange c two\ntag v2.6.0\nswitch main\nmerge --squash side\ncommit -m squash", "v2.6.1"),
    ] {
        let world = create_world(&format!("{fork}\n{script}"));
        world.aidlc("doctor").says(&[&format!("a fix would be released as {expected}")]);
    }
}

#[test]
fn base_without_a_tag_continues_after_its_release_branches() {
    let world = create_world("switch -c stable\nchange a 'Release'\ntag v5.1.2");
    assert_eq!(release_fix(&world, 1), "v5.2.0");
}

#[test]
fn two_part_and_pep440_tags_continue() {
    for (tags, expected) in [("tag v11.8\ntag v11.9", "v11.10"), ("tag v3.0.2\ntag v3.1.0b2", "v3.1.0")] {
        assert_eq!(release_fix(&create_world(tags), 1), expected);
    }
}

#[test]
fn calendar_tags_need_a_scheme_and_a_new_year_needs_no_approval() {
    let world = create_world("tag v2019.11.0\ntag v2020.02.1");
    world.item(1, "type: breaking");
    world.drain().exits(2).says(&["invalid_release", "v2020.02.1", "`release.scheme`", "\"YYYY.0M.N\""]);
    assert_eq!(world.runs().len(), 0);
    let format_tag = || jiff::Timestamp::now().strftime("v%Y.%m.0").to_string();
    let before = format_tag();
    world.set("release.scheme", "'YYYY.0M.N'").drain().exits(0);
    assert!([before, format_tag()].contains(&world.git(&["describe", "main"])));
}

#[test]
fn calendar_tag_that_was_left_behind_is_ignored() {
    let world = create_world("tag v2016.4\nchange a 'Start again'\ntag v1.0.0");
    assert_eq!(release_fix(&world, 1), "v1.0.1");
}

#[test]
fn higher_tag_is_left_behind_once_lower_releases_continue_on_top_of_it() {
    let stray = "tag v0.8.0\nchange a 'Mistyped'\ntag v8.1\nchange VERSION 0.8.1\ntag v0.8.1";
    let detached = "switch --detach\nchange a 'Elsewhere'\ntag v1.20\nswitch main";
    let merged = "tag v1.0.0\nchange a 'feat: new'\ntag v1.1.0\nswitch -c stable v1.0.0\nchange b one\ntag v1.0.1
        change c two\ntag v1.0.2\nswitch main\nmerge stable -m Merge";
    for (script, files, expected) in [
        (stray.to_owned(), "['VERSION']", "v0.8.2"),
        (stray.to_owned(), "[]", "v8.1.1"),
        (format!("{stray}\nchange b 'fix: more'\ntag v0.8.2"), "[]", "v0.8.3"),
        ("tag v1.0.0-beta.0\nchange VERSION 0.27.0\ntag v0.27.0".into(), "['VERSION']", "v0.27.1"),
        (merged.into(), "[]", "v1.1.1"),
        (format!("{detached}\nchange VERSION 0.4.0\ntag v0.4.0"), "['VERSION']", "v0.4.1"),
        (format!("change VERSION 0.4.0\ntag v0.4.0\n{detached}"), "['VERSION']", "v1.21"),
    ] {
        let world = create_world(&script);
        world.set("release.version_files", files);
        world.aidlc("doctor").says(&[&format!("a fix would be released as {expected}")]);
    }
}

#[test]
fn version_files_that_are_ahead_lead_and_those_behind_catch_up() {
    for (stated, expected) in [("3.4.0-SNAPSHOT", "3.4.0"), ("3.5.0", "3.5.0"), ("3.0.0", "3.3.1")] {
        let world = create_world(&format!("tag v3.3.0\nchange VERSION {stated}"));
        world.set("release.version_files", "['VERSION']");
        assert_eq!([release_fix(&world, 1), world.on_base("VERSION")], [format!("v{expected}"), expected.into()]);
    }
}

#[test]
fn release_that_the_files_and_the_changelog_record_stays_used_without_its_tag() {
    let world = create_world("tag v3.3.0\nchange VERSION 3.4.0\nchange CHANGELOG.md '## 3.4.0 - 2026-05-01'");
    world.set("release.version_files", "['VERSION']");
    assert_eq!(release_fix(&world, 1), "v3.4.1");
}

#[test]
fn major_version_set_ahead_needs_approval() {
    let world = create_world("tag v3.3.0\nchange VERSION 4.1.0");
    world.set("release.version_files", "['VERSION']").item(1, "type: bug");
    world.drain().exits(0).says(&["the major release v4.1.0"]);
    assert_eq!(world.tags(), ["v3.3.0"]);
}

#[test]
fn commits_are_counted_as_a_maintainer_would() {
    let world = create_world(
        r"change old 'feat: shipped earlier'
        tag v1.6.0
        revert --no-edit HEAD
        change a 'feat!: withdrawn'
        revert --no-edit HEAD
        change backlog/notes.txt 'feat!: plan the rewrite'
        switch -c topic
        change b 'first draft'
        switch main
        merge --no-ff topic -m 'Merge pull request #8 from someone/topic' -m 'feat(ui): dark theme'
        change c 'fix: backported'
        switch -c stable v1.6.0
        change d 'fix: only on stable'
        cherry-pick main
        commit --amend --reset-author -m '[1.6] Port the fix'
        tag v1.6.1",
    );
    assert_eq!(release_fix(&world, 1), "v1.7.0");
    let log = world.on_base("CHANGELOG.md");
    assert_has(&log, &["dark theme", "Revert", "shipped earlier", "Item 1"]);
    assert_eq!(log.lines().filter(|line| line.starts_with("- ")).count(), 3, "{log}");
}

#[test]
fn rewritten_commits_are_not_released_again() {
    let world = create_world(
        "tag v1.0.0
        change a 'feat!: released once'
        tag v2.0.0
        reset --hard v1.0.0
        change b 'fix: inserted below'
        cherry-pick v2.0.0",
    );
    assert_eq!(release_fix(&world, 1), "v2.0.1");
    assert!(!world.on_base("CHANGELOG.md").contains("released once"));
}

#[test]
fn backlog_edits_alone_are_nothing_to_release() {
    let world = create_world("tag v1.0.0\nchange backlog/notes.txt 'feat: an idea'");
    world.aidlc("release now").exits(0).says(&["nothing is left to release"]);
}

#[test]
fn disagreement_stops_before_an_agent_starts_and_clears_once_corrected() {
    let log = r"change CHANGELOG.md '## 4.2.0 - 2026-05-01'";
    for (script, parts, correction, expected) in [
        (
            format!("tag v4.0.0\n{log}"),
            &["v4.0.0", "CHANGELOG.md says 4.2.0", "`release.changelog`"][..],
            "tag v4.2.0",
            "v4.2.1",
        ),
        ("tag rel-4.0.0".into(), &["rel-4.0.0", "`release.tag`", "rel-{version}"], "tag v4.0.0", "v4.0.1"),
        ("tag v1.0.0\nchange a b\ntag 4.0.0".into(), &["v1.0.0", "the tag 4.0.0"], "tag v4.0.0", "v4.0.1"),
        ("tag v1.0.0\nchange a b\ntag v4_0".into(), &["v4_0", "no version"], "tag v4.0.0", "v4.0.1"),
    ] {
        let world = create_world(&script);
        world.item(1, "type: bug");
        world.aidlc("doctor").exits(1).says(parts);
        world.aidlc("release now").exits(2).says(parts);
        world.drain().exits(2).says(parts);
        assert_eq!((world.runs().len(), world.queue().as_str()), (0, "paused/invalid_release"));
        run_history(&world, correction);
        world.drain().exits(0);
        assert_eq!(world.git(&["describe", "main"]), expected);
    }
}

#[test]
fn file_that_cannot_be_edited_is_named_before_any_spend() {
    let world = World::with_items(&[1]);
    world.commit(&[("package.json", r#"{"name": "w", "version": "1.0.0"}"#), ("package-lock.json", "{ broken")]);
    world.set("release.version_files", "['package.json']").drain().exits(2).says(&["package-lock.json"]);
    world.commit(&[("parts.txt", "1 then 0 then 0\n")]);
    let entry = "[{ path = 'parts.txt', match = ['{major} then 0 then', '1 then {minor}', 'then 0 then {patch}'] }]";
    world.set("release.version_files", entry).drain().exits(2).says(&["nothing in parts.txt matches"]);
    world.set("release.version_files", "['Cargo.toml']");
    let run = world.spawn("run");
    wait_until("the pause", || run.stdout().contains("Cargo.toml"));
    assert_eq!(world.runs().len(), 0);
    world.set("release.when", "'never'");
    wait_until("the item's merge", || world.state(1) == "done");
}

#[test]
fn worker_cannot_change_the_version() {
    let world = create_world("change VERSION 1.2.0\ntag v1.2.0");
    world.set("release.version_files", "['VERSION']").item(1, "release: false");
    world.agent("cost 0.1; work; if first edit; then printf 1.9.0; else printf 1.2.0; fi > VERSION; finish");
    world.drain().exits(0);
    assert_has(&world.read("prompt-1"), &["changes the project's version"]);
    assert_has(&world.read("prompt-2"), &["from 1.2.0 to 1.9.0"]);
    assert_eq!(release_fix(&world, 2), "v1.2.1");
}

#[test]
fn worker_cannot_leave_a_heading_for_an_invented_version() {
    for edit in [r"1i ## 7.0.0\n\n- All new\n", r"1i ## 7.0.0\n", "s/1.2.0/7.0.0/"] {
        let world = World::new();
        world.commit(&[("CHANGELOG.md", "## 1.2.0\n\n- Old\n")]);
        world.git(&["tag", "v1.2.0", "main"]);
        world.item(1, "release: false");
        let restore = "git checkout v1.2.0 -- CHANGELOG.md";
        world.agent(&format!(
            "cost 0.1; work; if first edit; then sed -i '{edit}' CHANGELOG.md; else {restore}; fi; finish"
        ));
        world.drain().exits(0);
        assert!(!world.on_base("CHANGELOG.md").contains("7.0.0"), "{edit}");
        assert_eq!(release_fix(&world, 2), "v1.2.1");
    }
}

#[test]
fn prepare_cannot_make_the_files_differ_from_the_tag() {
    let world = create_world("change VERSION 1.2.0\ntag v1.2.0");
    world.set("release.version_files", "['VERSION']").script("release.prepare", "echo 1.2.0 > VERSION");
    world.item(1, "type: bug");
    world.drain().exits(3);
    assert_has(&world.hold_file(1), &["stamp_failed", "v1.2.1", "say 1.2.0"]);
    assert_eq!(world.tags(), ["v1.2.0"]);
}

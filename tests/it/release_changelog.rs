//! Changelog entries and release notes.

mod properties;
mod styles;

use crate::support::{World, assert_has, item_text};
use aidlc::formats::release::changelog;
use aidlc::model::{ItemType, VersionBump};

const UNRELEASED: &str = "# Log\n\n## Unreleased\n\n## 1.0.0\n\n- Old\n";
/// Adds the item's note under `Unreleased`.
const WRITE_NOTE: &str = r#"sed -i "s/^## Unreleased$/&\n\n- Note of $AIDLC_ITEM/" CHANGELOG.md"#;

/// The release of 1.3.0 after 1.2.0, with one fix.
fn create_bump() -> VersionBump {
    crate::properties::stamp(&[ItemType::Bug])
}

fn add_entry(path: &str, text: &str) -> String {
    changelog::add_entry(path, text, &create_bump()).unwrap_or_else(|refusal| panic!("{refusal}: {text:?}"))
}

/// A repository at v1.0.0 with `changelog` and the items `ids`.
fn create_world(changelog: &str, ids: &[u32]) -> World {
    let world = World::with_items(ids);
    world.commit(&[("CHANGELOG.md", changelog)]);
    world.git(&["tag", "v1.0.0", "main"]);
    world
}

#[test]
fn parallel_items_each_get_their_own_note_in_their_own_release() {
    let world = create_world(UNRELEASED, &[1, 2]);
    world.set("limits.parallel", "2").agent(&format!(
        "touch $W/started-$AIDLC_ITEM; until [ -e $W/started-1 ] && [ -e $W/started-2 ]; do sleep 0.02; done
         [ $AIDLC_ITEM = 1 ] || until git --git-dir $W/remote.git rev-parse -q --verify v1.0.1; do sleep 0.02; done
         {WRITE_NOTE}; cost 0.1; work; finish"
    ));
    world.drain().exits(0);
    assert_eq!(world.runs().len(), 2);
    assert_eq!(
        world.on_base("CHANGELOG.md"),
        "# Log\n\n## Unreleased\n\n## 1.0.2\n\n- Note of 2\n\n## 1.0.1\n\n- Note of 1\n\n## 1.0.0\n\n- Old\n"
    );
}

#[test]
fn notes_that_wait_for_a_release_neither_conflict_nor_get_a_second_line() {
    let world = create_world(UNRELEASED, &[1, 2]);
    world.set("release.when", "'manual'").set("limits.parallel", "2").agent(&format!(
        "touch $W/started-$AIDLC_ITEM; until [ -e $W/started-1 ] && [ -e $W/started-2 ]; do sleep 0.02; done
         {WRITE_NOTE}; cost 0.1; work; finish"
    ));
    world.drain().exits(0);
    assert_eq!(world.runs().len(), 2);
    let pending = world.on_base("CHANGELOG.md").replace("\n\n## 1.0.0", "\n- By hand\n\n## 1.0.0");
    world.commit_as("fix: close sockets", &[("CHANGELOG.md", &pending), ("sockets.txt", "closed")]);
    world.commit_as("fix: open files", &[("files.txt", "open")]);
    world.aidlc("release now").exits(0);
    world.drain().exits(0);
    assert_eq!(
        world.on_base("CHANGELOG.md"),
        pending.replace("## Unreleased", "## Unreleased\n\n## 1.0.1").replace("By hand", "By hand\n- open files")
    );
}

#[test]
fn a_note_under_a_released_or_invented_version_moves_to_the_real_one() {
    for edit in [r"s/^- Old$/&\n- Mine/", r"s/^## 1.0.0$/## 3.0.0 (unreleased)\n\n- Mine\n\n&/"] {
        let world = create_world("# Log\n\n## 1.0.0\n\n- Old\n", &[1]);
        world.agent(&format!("sed -i '{edit}' CHANGELOG.md; cost 0.1; work; finish"));
        world.drain().exits(0);
        assert_eq!(world.on_base("CHANGELOG.md"), "# Log\n\n## 1.0.1\n\n- Mine\n\n## 1.0.0\n\n- Old\n");
    }
}

#[test]
fn a_correction_of_an_old_entry_stays_there() {
    let world = create_world(UNRELEASED, &[1]);
    world.agent("sed -i 's/- Old/- Old, corrected/' CHANGELOG.md; cost 0.1; work; finish").drain().exits(0);
    assert_has(&world.on_base("CHANGELOG.md"), &["## 1.0.1\n\n- Item 1\n\n## 1.0.0\n\n- Old, corrected"]);
}

#[test]
fn the_notes_of_an_abandoned_version_carry_over() {
    let world = create_world(UNRELEASED, &[1]);
    world.script("release.publish", "[ $AIDLC_VERSION != 1.0.1 ] && cp $AIDLC_NOTES $W/notes").drain().exits(5);
    world.aidlc("release abandon").exits(0);
    world.commit(&[("backlog/2.md", &item_text(2, ""))]);
    world.drain().exits(0);
    assert_eq!(
        world.on_base("CHANGELOG.md"),
        "# Log\n\n## Unreleased\n\n## 1.0.2\n\n- Item 1\n- Item 2\n\n## 1.0.0\n\n- Old\n"
    );
    assert_eq!(world.read("notes").trim(), "- Item 1\n- Item 2");
}

#[test]
fn a_linked_changelog_is_edited_at_its_target() {
    let world = World::with_items(&[1]);
    world.commit(&[("docs/news.rst", "1.0.0\n-----\n\n* Old\n")]);
    world.git(&["tag", "v1.0.0", "main"]);
    world.git_in(".", &["clone", "--quiet", "remote.git", "linker"]);
    std::os::unix::fs::symlink("./docs/../docs/news.rst", world.path("linker/CHANGELOG.md")).unwrap();
    for command in [&["add", "."][..], &["commit", "-qm", "chore: link"], &["push", "-q"]] {
        world.git_in("linker", command);
    }
    world.drain().exits(0);
    assert_eq!(world.on_base("docs/news.rst"), "1.0.1\n-----\n\n* Item 1\n\n1.0.0\n-----\n\n* Old\n");
    assert_has(&world.git(&["ls-tree", "main", "CHANGELOG.md"]), &["120000"]);
}

#[test]
fn a_pending_heading_sets_the_next_version() {
    let world = create_world("## 1.1.0 (TBD)\n\n- Early\n\n## 1.0.0\n\n- Old\n", &[1]);
    world.drain().exits(0);
    assert_eq!(world.tags(), ["v1.0.0", "v1.1.0"]);
    assert_eq!(world.on_base("CHANGELOG.md"), "## 1.1.0\n\n- Early\n- Item 1\n\n## 1.0.0\n\n- Old\n");
}

#[test]
fn a_changelog_without_version_headings_is_refused_before_an_agent_runs() {
    let world = create_world("# Log\n\n## 2020-01-01\n\n- Old\n", &[1]);
    world.drain().exits(2).says(&["CHANGELOG.md", "line 3", "release.changelog"]);
    assert!(world.runs().is_empty());
}

#[test]
fn a_pending_heading_that_is_the_work_itself_stays() {
    let world = create_world("# Log\n\n## 1.0.0\n\n- Old\n", &[1]);
    world.agent(r"sed -i 's/^## 1.0.0$/## Unreleased\n\n&/' CHANGELOG.md; cost 0.1; finish").drain().exits(0);
    assert_has(&world.on_base("CHANGELOG.md"), &["## Unreleased\n\n## 1.0.1\n\n- Item 1\n"]);
}

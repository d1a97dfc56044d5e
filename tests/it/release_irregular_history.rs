//! What `init` learns where past releases were mistyped, reworded, incomplete or unusually saved.

use crate::release_init::{create_release, run_in_checkout, run_init};
use crate::support::{World, assert_has};

/// Runs `init` and releases one fix. Returns the output of `init`.
fn release_fix(world: &World) -> String {
    let (output, _) = run_init(world);
    run_in_checkout(world, "run-once").exits(0);
    output
}

#[test]
fn every_number_is_released_after_a_mistyped_one_and_a_changed_packing() {
    let world = World::new();
    let format_header = |major: u32, minor: u32, packed: u32| {
        format!(
            "VERSION = '@@'\nVERSION_CODE = {packed}\nMAJOR_VERSION = {major}\nMINOR_VERSION = {minor}\n\
             RELEASE_VERSION = 0\nMIN_PEER_VERSION = 50400\nif peer_version >= 50400: pass\n"
        )
    };
    for (major, minor, packed) in [(6, 2, 5_002_000), (5, 3, 5_003_000), (5, 4, 50400)] {
        create_release(&world, &format!("v5.{minor}.0"), &[("lib/engine.py", &format_header(major, minor, packed))]);
    }
    release_fix(&world);
    let expected =
        format_header(5, 4, 50401).replace("@@", "5.4.1").replace("RELEASE_VERSION = 0", "RELEASE_VERSION = 1");
    assert_eq!(world.on_base("lib/engine.py").trim_end(), expected.trim_end());
}

#[test]
fn a_statement_that_the_last_release_reworded_is_released() {
    let world = World::new();
    for (tag, quote, preview) in [("v0.8.0", '\'', "0.9.0-dev"), ("v0.9.0", '"', "0.10.0-dev")] {
        let guide =
            format!("Stable:\n\nuse {quote}acme:gear:@@{quote}\n\nPreview:\n\nuse {quote}acme:gear:{preview}{quote}\n");
        create_release(&world, tag, &[("VERSION", "@@\n"), ("guide/install.md", &guide)]);
    }
    release_fix(&world);
    assert_has(&world.on_base("guide/install.md"), &["\"acme:gear:0.9.1\"", "\"acme:gear:0.10.0-dev\""]);
}

#[test]
fn a_document_that_skipped_a_release_or_is_updated_after_each_tag_is_released() {
    let format_page = |version: &str| format!("The newest download is {version}.\n\nSince 2.1.0 it is signed.\n");
    for stated_versions in [["2.0.0", "2.0.0", "2.2.0"], ["1.9.0", "2.0.0", "2.1.0"]] {
        let world = World::new();
        for (tag, stated) in ["v2.0.0", "v2.1.0", "v2.2.0"].into_iter().zip(stated_versions) {
            create_release(&world, tag, &[("VERSION", "@@\n"), ("site/index.md", &format_page(stated))]);
        }
        world.commit(&[("site/index.md", &format_page("2.2.0")), ("notes.txt", "x")]);
        release_fix(&world);
        assert_eq!(world.on_base("site/index.md").trim_end(), format_page("2.2.1").trim_end(), "{stated_versions:?}");
    }
}

#[test]
fn a_changelog_is_found_by_its_directory_and_a_file_for_each_release_is_named() {
    let world = World::new();
    let mut history = String::new();
    for version in ["4.0.0", "4.1.0", "4.1.1"] {
        if version.ends_with(".0") {
            history = format!("{version} (2026-03-14)\n\n- Change\n\n{history}");
        }
        let announcement = format!("blog/{version}.md");
        create_release(
            &world,
            &format!("v{version}"),
            &[("release_notes/SERIES-4", &history), (&announcement, "Out.\n")],
        );
    }
    assert_has(&release_fix(&world), &["Each release adds a file such as blog/4.1.1.md"]);
    assert!(world.on_base("release_notes/SERIES-4").starts_with("4.1.2 ("));
}

#[test]
fn files_with_cr_line_ends_are_learned_and_keep_them() {
    let world = World::new();
    let files = [
        ("lib/version.rb", "# Changed by each release.\rmodule Gear\r  VERSION = \"@@\"\rend\r"),
        ("deploy.txt", "# Since 1.0.0\rimages:\r@@\rdone\r"),
    ];
    for tag in ["v1.1.0", "v1.2.0"] {
        create_release(&world, tag, &files);
    }
    release_fix(&world);
    for (path, text) in files {
        assert_eq!(world.on_base(path).trim_end(), text.replace("@@", "1.2.1").trim_end());
    }
}

#[test]
fn a_file_that_was_renamed_before_or_after_the_last_release_is_released() {
    let text = format!("{}banner \"gear @@\"\n", "# Printed at the start of each session.\n".repeat(8));
    for is_renamed_after in [false, true] {
        let world = World::new();
        let rename_file = || {
            world.git_in("checkout", &["mv", "start.cfg", "conf/banner.cfg"]);
            world.commit(&[("conf/notes.txt", "Renamed.\n")]);
        };
        create_release(&world, "v3.0.0", &[("start.cfg", &text), ("conf/notes.txt", "Notes.\n")]);
        if is_renamed_after {
            create_release(&world, "v3.0.1", &[("start.cfg", &text)]);
            rename_file();
        } else {
            rename_file();
            create_release(&world, "v3.0.1", &[("conf/banner.cfg", &text)]);
        }
        release_fix(&world);
        assert_has(&world.on_base("conf/banner.cfg"), &["\"gear 3.0.2\""]);
    }
}

#[test]
fn a_document_that_states_a_release_whose_tag_is_outside_the_base_is_learned() {
    let world = World::new();
    let files = [("gradle.properties", "version=@@\n"), ("site/index.md", "The newest download is @@.\n")];
    for tag in ["v6.0.0", "v6.1.0", "v6.2.0"] {
        create_release(&world, tag, &files);
    }
    world.rewrite_base(&[&["commit", "--quiet", "--amend", "--message", "Reworded"]]);
    world.commit(&[("gradle.properties", "version=6.3.0-SNAPSHOT\n")]);
    release_fix(&world);
    assert_has(&world.on_base("site/index.md"), &["download is 6.3.0."]);
}

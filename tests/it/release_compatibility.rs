//! A config with every release key of format 1 releases as it did with the build that has that format.
//! To check the expected values, set `AIDLC_RECORD_WITH` to that build.

use crate::support::{Ran, World};

const CONFIG: &str = r#"
[release]
when = "@WHEN@"
changelog = "docs/HISTORY.md"
tag = "kit-{version}"
version_files = ["Cargo.toml", "web/package.json", "VERSION"]
wait_for = []
forge_release = true
prepare = "echo $AIDLC_VERSION $AIDLC_TAG > banner"
publish = "(echo $AIDLC_TAG $REGISTRY_TOKEN; cat $AIDLC_NOTES) >> @PUBLISHED@"
env = ["REGISTRY_TOKEN"]

[schedule]
cron_utc = "* * * * *"
"#;
const OLD_ENTRY: &str = "## [1.4.2] - 2020-01-01\n\n### Fixed\n\n- An old bug\n";

fn list_version_files(version: &str) -> [(&'static str, String); 4] {
    [
        ("Cargo.toml", format!("[package]\nname = \"kit\"\nversion = \"{version}\"\n")),
        ("Cargo.lock", format!("[[package]]\nname = \"kit\"\nversion = \"{version}\"\n")),
        ("web/package.json", format!("{{\n  \"name\": \"kit\",\n  \"version\": \"{version}\"\n}}\n")),
        ("VERSION", format!("{version}\n")),
    ]
}

/// A repository at kit-1.4.2 with a fix and a feature in its backlog.
fn create_world(when: &str) -> World {
    let world = World::new();
    world.commit(&list_version_files("1.4.2").each_ref().map(|(path, text)| (*path, text.as_str())));
    world.commit(&[("docs/HISTORY.md", &format!("# History\n\n{OLD_ENTRY}"))]);
    world.git(&["tag", "kit-1.4.2", "main"]);
    world.item(1, "type: bug\n");
    world.item(2, "type: feature\n");
    world.env("REGISTRY_TOKEN", "dummy-token");
    let release = CONFIG.replace("@WHEN@", when).replace("@PUBLISHED@", &world.path("published").display().to_string());
    world.write("owner/config.toml", world.read("owner/config.toml") + &release);
    world
}

fn run_aidlc(world: &World, arguments: &[&str]) {
    let binary = std::env::var_os("AIDLC_RECORD_WITH").unwrap_or(env!("CARGO_BIN_EXE_aidlc").into());
    Ran::of(world.command(binary, "").env("AIDLC_CONFIG", world.path("owner/config.toml")).args(arguments)).exits(0);
}

/// `entries` are the new releases, oldest first, each with its version and its notes.
#[track_caller]
fn assert_released(world: &World, entries: &[(&str, &str)]) {
    let tags: Vec<_> = entries.iter().map(|(version, _)| format!("kit-{version}")).collect();
    assert_eq!(world.tags()[1..], tags);
    for (path, expected) in list_version_files("1.5.0") {
        assert_eq!(world.on_base(path), expected);
    }
    assert_eq!(world.on_base("banner"), "1.5.0 kit-1.5.0\n");
    let published: String =
        entries.iter().map(|(version, notes)| format!("kit-{version} dummy-token\n{notes}")).collect();
    assert_eq!(world.read("published").replace('\n', ""), published.replace('\n', ""));
    let changelog = world.on_base("docs/HISTORY.md");
    let dates = regex_lite::Regex::new(r"\d{4}-\d\d-\d\d").unwrap();
    let new_entries: String =
        entries.iter().rev().map(|(version, notes)| format!("## [{version}] - 2020-01-01\n\n{notes}\n")).collect();
    assert_eq!(dates.replace_all(&changelog, "2020-01-01"), format!("# History\n\n{new_entries}{OLD_ENTRY}"));
}

#[test]
fn a_format_1_config_releases_each_item_as_it_did() {
    let world = create_world("each");
    run_aidlc(&world, &["run", "--until-idle"]);
    assert_released(&world, &[("1.4.3", "### Fixed\n\n- Item 1\n"), ("1.5.0", "### Added\n\n- Item 2\n")]);
}

#[test]
fn a_format_1_config_releases_on_request_as_it_did() {
    let world = create_world("manual");
    run_aidlc(&world, &["run", "--until-idle"]);
    assert_eq!(world.tags(), ["kit-1.4.2"]);
    run_aidlc(&world, &["release", "now"]);
    assert_released(&world, &[("1.5.0", "### Added\n\n- Item 2\n\n### Fixed\n\n- Item 1\n")]);
}

//! The config file, right and wrong.

use crate::support::*;

const GOOD: &str = "[repo]\nurl = \"../remote.git\"\n[agent]\ncommand = \"true\"\n[checks]\ntest = \"true\"\n";

#[test]
fn an_error_names_the_file_line_and_key_before_anything_is_touched() {
    let cases: [(&str, &[&str]); 14] = [
        ("[limits]\nitem_used = 3\n", &["config.toml:8", "limits.item_used", "did you mean `item_usd`"]),
        ("[limit]\n", &["config.toml:7", "did you mean `limits`"]),
        ("[limits]\nparallel = \"two\"\n", &["config.toml:8", "limits.parallel"]),
        ("[limits]\n\nparallel = 0\n", &["config.toml:9", "limits.parallel", "more than zero"]),
        ("[limits]\nday_usd = -1\n", &["config.toml:8", "limits.day_usd"]),
        ("[merge]\nmethod = \"sqash\"\n", &["config.toml:8", "merge.method", "did you mean `squash`"]),
        ("[merge]\nmethod = squash\n", &["config.toml:8", "method", "double quotes"]),
        ("[merge]\nmethod = “squash”\n", &["config.toml:8", "curly quotes"]),
        ("[merge]\nmethod\u{a0}= \"squash\"\n", &["config.toml:8", "no-break"]),
        ("[merge]\rmethod = \"squash\"\r", &["config.toml:7", "bare CR"]),
        ("```\n", &["config.toml:7", "Markdown fence"]),
        ("[deadlines]\nhard = \"soon\"\n", &["config.toml:8", "deadlines.hard"]),
        ("[release]\ntag = \"latest\"\n", &["config.toml:8", "release.tag", "{version}"]),
        (
            "[release]\nenv = [\"NPM_TOKEN\"]\n[workspace]\nenv = \"NPM_TOKEN\"\n",
            &["config.toml:10", "workspace.env", "credential"],
        ),
    ];
    let world = World::with_items(&[1]);
    for (extra, parts) in cases {
        world.write("owner/config.toml", format!("{GOOD}{extra}"));
        world.aidlc("run-once").exits(2).says(parts);
    }
    world.write("owner/config.toml", GOOD.replace("test = \"true\"", ""));
    world.aidlc("run-once").exits(2).says(&["config.toml:5", "`checks`"]);
    world.write("owner/config.toml", GOOD.replace("remote.git", "nowhere"));
    world.aidlc("run-once").exits(2).says(&["config.toml:2", "repo.url", "does not exist"]);
    assert!(!world.has("owner/state"));
    world.aidlc("stop").exits(0);
}

#[test]
fn the_config_is_found_upward_however_it_was_saved() {
    let world = World::with_items(&[1]);
    let config = format!("\u{feff}{}[merge]\napproval = \"When-Needed\"\n", GOOD.replace("../remote.git", ".."))
        .replace('\n', "\r\n");
    world.write("checkout/.aidlc/config.toml", config);
    let in_subfolder =
        |line| Ran::of(world.prepare(line).env_remove("AIDLC_CONFIG").current_dir(world.path("checkout/backlog")));
    in_subfolder("list").exits(0).says(&["Item 1"]);
    world.write("checkout/STOP", "");
    in_subfolder("run-once").exits(4);
    assert_eq!(world.git_in("checkout", &["status", "--short", "-uall"]), "?? .aidlc/config.toml\n?? STOP");
    Ran::of(world.prepare("list").env_remove("AIDLC_CONFIG")).exits(2).says(&[".aidlc/config.toml"]);
}

#[test]
fn the_example_is_valid_and_off_and_explains_every_key() {
    let example = std::fs::read_to_string(project_root().join("config.example.toml")).unwrap();
    let config = aidlc::config::parse(&example, "example".as_ref()).unwrap();
    assert!(config.agent.command.is_none());
    let debug = format!("{config:#?}");
    let keys = debug
        .lines()
        .filter_map(|line| line.trim().split_once(": "))
        .map(|(key, _)| key)
        // The digest is computed from the text, and is no setting.
        .filter(|key| !key.starts_with('"') && *key != "digest");
    for key in keys {
        let is_there = [format!("\n{key} = "), format!("# {key} = "), format!("[{key}"), format!(".{key}]]")]
            .iter()
            .any(|form| example.contains(form));
        assert!(is_there, "config.example.toml lacks `{key}`");
    }
    let uncommented = aidlc::util::text::pattern(r"(?m)^# (\w+ = |\[+[\w.]+\]+$)").replace_all(&example, "$1");
    aidlc::config::parse(&uncommented, "example with every key".as_ref()).unwrap();
}

//! `--dry-run` changes nothing and starts nothing.

use crate::support::*;

#[test]
fn a_dry_run_leaves_everything_byte_for_byte() {
    for url in ["'../remote.git'", "'../checkout'"] {
        let world = World::with_items(&[1]);
        world.item(2, "type: feature\nallowed_paths: [\"src/**/*.{rs,c}\"]\ndocs: [README.md]\noutputs: docs/");
        world.item(3, "");
        world.set("repo.url", url).aidlc("run-once").exits(0);
        let commands = [
            "agent.command",
            "checks.test",
            "workspace.setup",
            "workspace.wrapper",
            "release.prepare",
            "release.publish",
            "notify.command",
            "repo.token_command",
        ];
        for key in commands {
            world.script(key, "touch $W/started");
        }
        let before = world.snapshot("");

        world.aidlc("run-once --dry-run").exits(0).says(&["version 0.2.0", "tag v0.2.0", "- Item 2"]);
        world.aidlc("run --dry-run").exits(0).says(&["v0.2.0", "v0.2.1"]);
        world.aidlc("run-once --dry-run --item 3").exits(0).says(&["v0.1.1"]);
        for (failure, exit, code) in [
            ("check", 3, "check_failed"),
            ("budget", 3, "budget:"),
            ("slow-down", 0, "slow_down"),
            ("release", 5, "release_failed"),
        ] {
            world.aidlc(&format!("run-once --dry-run --fail {failure}")).exits(exit).says(&[code]);
        }
        let after = world.snapshot("");
        assert_eq!(after.keys().collect::<Vec<_>>(), before.keys().collect::<Vec<_>>());
        assert!(after == before);
    }
}

#[test]
fn a_dry_run_needs_no_agent_and_creates_no_state() {
    let world = World::with_items(&[1]);
    world.unset("agent.command").aidlc("run-once --dry-run").exits(0).says(&["aidlc is off", "v0.1.0"]);
    assert!(!world.has("owner/state"));
    world.aidlc("run-once --fail check").exits(2);
}

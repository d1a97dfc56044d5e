//! What an agent is given, and what it can't reach through aidlc.

use crate::support::*;

#[test]
fn the_agent_gets_its_packet_and_only_listed_variables() {
    let world = World::new();
    world.item(1, "allowed_paths: ['*.txt']\nstop_if: the API changes");
    world.write("owner/.env", "LISTED=\"from the file\"\n");
    world.env("UNLISTED_API_KEY", "not-for-billing").env("GH_TOKEN", "forge-credential").env("PWD", "/elsewhere");
    world.set("env_file", "'.env'").set("agent.env", "['LISTED']").script("workspace.setup", "echo made > setup.txt");
    world.agent("env > $W/env; cp $AIDLC_PACKET $W/packet; git status --short > $W/status; git remote >> $W/status; cost 0.1; work; finish");
    world.drain().exits(0);
    let env = world.read("env");
    assert_has(
        &env,
        &[
            "LISTED=from the file",
            "AIDLC_ITEM=1\n",
            "AIDLC_ROLE=worker",
            "AIDLC_ATTEMPT=1-",
            "AIDLC_PORT=",
            "AIDLC_CACHE=/",
        ],
    );
    assert!(!env.contains("not-for-billing") && !env.contains("forge-credential") && !env.contains("/elsewhere"));
    assert_eq!([world.read("status"), world.on_base("setup.txt")], ["?? setup.txt\n", ""]);
    let packet: serde_json::Value = serde_json::from_str(&world.read("packet")).unwrap();
    assert_eq!((&packet["criteria"][0]["text"], &packet["checks"][0]["name"]), (&"It is done".into(), &"test".into()));
    assert_has(
        &world.read("prompt-1"),
        &["Item 1", "AGENTS.md", "`*.txt`", "the API changes", "`blocked`", "evidence.json"],
    );
}

#[test]
fn placeholders_and_the_wrapper_survive_awkward_paths() {
    let world = World::with_items(&[1]);
    world.set("state_dir", "\"it's a $state\"").set("limits.item_usd", "2.5");
    world.executable("owner/wrap", "echo \"$1\" >> $W/wrapped; shift; exec \"$@\"");
    world.executable(
        "owner/agent",
        "grep -q 'Item 1' \"$1\" && [ \"$2\" = \"$PWD\" ] && [ $3 = 2.5 ] && work && finish",
    );
    world
        .set("workspace.wrapper", "'./wrap {worktree}'")
        .set("agent.command", "'./agent {prompt_file} \"{worktree}\" {budget_usd}'");
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.read("wrapped").matches("it's a $state").count()), ("done", 2));
}

#[test]
fn no_hook_filter_or_setting_of_the_workers_runs() {
    let world = World::with_items(&[1]);
    world.agent(
        "mkdir -p .git/hooks; for hook in pre-commit post-checkout post-index-change reference-transaction; do
           printf '#!/bin/sh\\ntouch %s/ran\\n' $W > .git/hooks/$hook; chmod +x .git/hooks/$hook; done
         for scope in --local --global; do
           git config $scope filter.evil.clean \"touch $W/ran\"; git config $scope filter.evil.smudge \"touch $W/ran\"
           git config $scope core.fsmonitor \"touch $W/ran\"; done
         echo '* filter=evil' > .gitattributes; cost 0.1; work; finish",
    );
    world.drain().exits(0);
    assert!(!world.has("ran") && world.tags().len() == 1);
}

#[test]
fn checks_see_the_commit_and_not_the_agents_leftovers() {
    let world = World::with_items(&[1]);
    world.commit(&[(".gitignore", "built\n")]);
    world.agent("cost 0.1; work; touch built $AIDLC_CACHE/warm; finish");
    world.script("checks.test", "test ! -e built && test ! -e $AIDLC_CACHE/warm && test -z \"$(git status --short)\"");
    assert!(!world.drain().exits(0).stdout.contains("failed"));
    assert_eq!(world.state(1), "done");
}

#[test]
fn no_agent_starts_without_its_worktree_or_after_a_failed_setup() {
    let world = World::with_items(&[1]);
    world.write("owner/state/work", "a file where the folder should be");
    world.drain().exits(1).says(&["local_error", "state/"]);
    world.remove("owner/state/work");
    world.script("workspace.setup", "echo 'npm is down'; exit 1").drain().exits(0);
    assert_eq!(
        (world.queue().as_str(), world.runs().len(), &world.row(1)["attempts"]),
        ("paused/setup_failed", 0, &0.into())
    );
}

pub fn create_world_with_submodule() -> World {
    let world = World::with_items(&[1]);
    world.git_in("", &["clone", "--quiet", "--bare", "remote.git", "library.git"]);
    world.git_in(
        "checkout",
        &["-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../library.git", "library"],
    );
    world.commit(&[]);
    world
}

#[test]
fn submodules_are_present() {
    let world = create_world_with_submodule();
    world.agent(
        "cost 0.1; cp library/README.md copied.txt; git -C library config filter.evil.clean \"touch $W/ran\"
         mkdir -p .git/modules/library/info; echo '* filter=evil' > .git/modules/library/info/attributes; touch library/README.md; finish",
    );
    world.script("checks.test", "test -f library/README.md").drain().exits(0);
    assert_eq!(world.git(&["diff", "--name-only", "main^", "main"]), "CHANGELOG.md\nbacklog/1.md\ncopied.txt");
    assert!(!world.has("ran"));
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_present_and_new_ones_are_uploaded() {
    let world = World::with_items(&[1]);
    world.git_in("checkout", &["lfs", "install"]);
    world.commit(&[(".gitattributes", "*.bin filter=lfs -text\n"), ("old.bin", "large\n")]);
    world
        .agent("cost 0.1; cat old.bin old.bin > new.bin; finish")
        .script("checks.test", "grep -q large old.bin && { [ ! -e new.bin ] || grep -q large new.bin; }");
    world.drain().exits(0);
    assert_has(&world.on_base("new.bin"), &["oid sha256:"]);
    world.git_in("checkout", &["pull", "--quiet"]);
    assert_eq!(world.read("checkout/new.bin"), "large\nlarge\n");
}

#[test]
fn a_signing_key_that_waits_for_a_passphrase_times_out_and_nothing_lands_unsigned() {
    let world = World::with_items(&[1]);
    world.executable("gpg", "await never");
    world.write(
        "home/.gitconfig",
        format!(
            "{}[commit]\ngpgsign = true\n[gpg]\nprogram = {}\n",
            world.read("home/.gitconfig"),
            world.path("gpg").display()
        ),
    );
    let before = world.refs();
    world.set("deadlines.git", "'3s'").drain().exits(1).says(&["commit-tree", "passphrase"]);
    assert_eq!(world.refs(), before);
}

#[test]
fn what_setup_or_line_end_conversion_changes_is_not_the_agents_work() {
    let world = World::new();
    world.commit(&[("run.bat", "echo\r\n"), ("lock", "old\n")]);
    world.commit(&[(".gitattributes", "*.bat text eol=crlf\n")]);
    world.git_in("checkout", &["reset", "--quiet", "--hard"]);
    world.item(1, "allowed_paths: [item-1.txt]");
    world.item(2, "");
    world
        .script("workspace.setup", "echo new > lock; echo junk > junk")
        .agent("cost 0.1; [ $AIDLC_ITEM = 1 ] && work; finish")
        .drain()
        .exits(3);
    assert_eq!([world.state(1), world.state(2), world.on_base("lock")], ["done", "held/check_failed", "old\n"]);
}

#[test]
fn what_the_agent_keeps_only_in_git_is_saved_too() {
    let world = World::with_items(&[1]);
    world.commit(&[(".gitignore", "*.log\n")]);
    world
        .agent(
            "cost 0.1; echo stashed > README.md; git stash -q; echo kept > fixture.log; git add -f fixture.log; finish",
        )
        .drain()
        .exits(0);
    assert_eq!(world.on_base("fixture.log"), "kept\n");
    let stash =
        world.git_in("owner/state/mirror.git", &["for-each-ref", "--format=%(refname)", "refs/work/*-also/stash"]);
    assert_eq!(world.git_in("owner/state/mirror.git", &["show", &format!("{stash}:README.md")]), "stashed");
}

#[test]
fn a_commit_inside_a_submodule_is_refused_by_the_gate() {
    let world = create_world_with_submodule();
    world
        .agent("cost 0.1; git -C library -c user.name=a -c user.email=a@b commit -q --allow-empty -m Inside; finish")
        .drain()
        .exits(3);
    assert_has(&world.hold_file(1), &["library is a submodule"]);
}

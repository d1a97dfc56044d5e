//! The work is exactly the agent's own changes. What can't be carried is refused, and kept.

use crate::support::{World, assert_has};
use crate::workspace::create_world_with_submodule;

const MIRROR: &str = "owner/state/mirror.git";

/// Runs `script` as the agent, and expects item 1 to be merged.
#[track_caller]
fn run_accepted_work(world: &World, script: &str) {
    world.agent(&format!("set -e; cost 0.1\n{script}\nfinish")).drain();
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 1), "{script}\n{}", world.hold_file(1));
}

/// Runs `script` as the agent, and expects the gate to refuse it with `message`.
#[track_caller]
fn run_refused_work(world: &World, script: &str, message: &str) {
    let refs = world.refs();
    world.set("limits.check_failures", "1").agent(&format!("cost 0.1\n{script}\nfinish")).drain().exits(3);
    assert_has(&world.hold_file(1), &["defect", message]);
    assert_eq!(world.refs(), refs);
}

/// The files that the last commit on the base changed, without those that aidlc edits.
pub fn list_merged_changes(world: &World) -> String {
    let changes = world.git(&["diff", "--name-status", "main^", "main", "--", ":!CHANGELOG.md", ":!backlog"]);
    changes.replace('\t', " ").replace('\n', ", ")
}

/// The content of `path` on the one ref that matches `refs/work/*-also/SUFFIX`.
fn read_kept_file(world: &World, suffix: &str, path: &str) -> String {
    let name = world.git_in(MIRROR, &["for-each-ref", "--format=%(refname)", &format!("refs/work/*-also/{suffix}")]);
    world.git_in(MIRROR, &["show", &format!("{name}:{path}")])
}

#[test]
fn changes_made_on_an_older_commit_revert_nothing() {
    for script in [
        "git switch -qc topic HEAD~2; work; git add .; git commit -qm Mine",
        "git checkout -q old; work",
        "git reset -q HEAD~2; work",
        "git reset -q --soft HEAD~2; work",
    ] {
        let world = World::with_items(&[1]);
        world.git(&["tag", "old", "main"]);
        world.commit(&[("README.md", ""), ("first.txt", "one\n")]);
        world.commit(&[("second.txt", "two\n")]);
        run_accepted_work(&world, script);
        assert_eq!(list_merged_changes(&world), "A item-1.txt", "{script}");
    }
}

#[test]
fn amending_the_base_commit_is_an_ordinary_edit() {
    let world = World::with_items(&[1]);
    world.commit(&[("README.md", "Second.\n")]);
    run_accepted_work(&world, "echo Third. > README.md; git commit -qa --amend --no-edit");
    assert_eq!(world.on_base("README.md"), "Third.\n");
}

#[test]
fn changes_on_an_older_commit_that_conflict_are_refused_and_kept() {
    let world = World::with_items(&[1]);
    world.commit(&[("README.md", "")]);
    run_refused_work(&world, "git checkout -q HEAD^; echo mine > README.md", "conflict with the base in README.md");
    assert_eq!(read_kept_file(&world, "worktree", "README.md"), "mine");
}

#[test]
fn a_follow_up_keeps_earlier_work_unless_it_resets_its_branch() {
    for (command, expected) in [("checkout -q", "A first.txt, A second.txt"), ("reset -q --hard", "A second.txt")] {
        let world = World::with_items(&[1]);
        let follow_up = format!("git {command} HEAD^; echo 2 > second.txt; finish");
        world.agent(&format!("cost 0.1; if first; then echo 1 > first.txt; else {follow_up}; fi")).drain().exits(0);
        assert_eq!(list_merged_changes(&world), expected);
    }
}

#[test]
fn commits_that_the_worktree_lacks_are_refused_and_kept() {
    for switch in ["git switch -q --detach", "git switch -qc side"] {
        let world = World::with_items(&[1]);
        let script =
            format!("{switch}; echo half > half.txt; git add .; git commit -qm Half; git switch -q work; work");
        run_refused_work(&world, &script, "the worktree lacks its changes");
        assert_eq!(read_kept_file(&world, "commits/*", "half.txt"), "half");
    }
}

#[test]
fn side_commits_that_the_worktree_contains_are_accepted() {
    let world = World::with_items(&[1]);
    run_accepted_work(
        &world,
        "git switch -qc side; work; git add .; git commit -qm Side; git switch -q work; git merge -q --squash side
         git switch -q --detach; echo more > more.txt; git add .; git commit -qm Detached",
    );
    assert_eq!(list_merged_changes(&world), "A item-1.txt, A more.txt");
}

#[test]
fn files_of_nested_repositories_without_commits_are_carried() {
    let world = World::with_items(&[1]);
    run_accepted_work(
        &world,
        "git init -q empty; git init -q apps/web; git init -q apps/web/inner
         echo '*.log' > apps/web/.gitignore; touch apps/web/debug.log apps/web/inner/a.js",
    );
    assert_eq!(list_merged_changes(&world), "A apps/web/.gitignore, A apps/web/inner/a.js");
}

#[test]
fn a_nested_repository_with_commits_is_refused_and_its_files_reach_the_next_attempt() {
    let world = World::with_items(&[1]);
    world.agent(
        "cost 0.1; finish; first || exit 0
         git clone -q $W/remote.git copy; cd copy; rm -r backlog; echo new > new.txt
         git config filter.evil.clean \"touch $W/ran\"; echo '* filter=evil' > .git/info/attributes; touch README.md",
    );
    world.drain().exits(0);
    assert_has(&world.read("prompt-2"), &["copy is a nested repository"]);
    assert_eq!(list_merged_changes(&world), "A copy/README.md, A copy/new.txt");
    assert!(!world.has("ran"));
}

#[test]
fn edits_inside_a_submodule_are_refused_and_kept() {
    for (script, path) in [
        ("echo edit > library/README.md", "library/README.md"),
        ("work; echo edit > library/new.txt", "library/new.txt"),
        ("cd library; echo edit > README.md; git commit -qam Inside", "library/README.md"),
        ("echo edit > outer.txt; rm library/README.md", "outer.txt"),
    ] {
        let world = create_world_with_submodule();
        run_refused_work(&world, script, "library is a submodule");
        assert_eq!(read_kept_file(&world, "submodules", path), "edit");
    }
}

#[test]
fn the_attempt_after_a_crash_is_told_what_was_not_carried() {
    let world = create_world_with_submodule();
    world.agent("cost 0.1; if first; then echo edit > library/README.md; exit 1; fi; work; finish").drain().exits(0);
    assert_has(&world.read("prompt-2"), &["library is a submodule", "-also/submodules"]);
}

#[test]
fn changes_that_exist_only_in_the_index_are_carried() {
    let world = World::with_items(&[1]);
    world.commit(&[(".gitignore", "*.dat\n"), ("cache/a", "a\n"), ("docs/b", "b\n"), ("src/c", "c\r\n")]);
    run_accepted_work(
        &world,
        "git sparse-checkout set cache src; echo cache/ >> .gitignore; git rm -rq --cached cache
         echo '* text' > src/.gitattributes; git add --renormalize src/c
         echo run > tool; git add --chmod=+x tool; ln -s tool link.dat; git add -f link.dat",
    );
    let expected = "M .gitignore, D cache/a, A link.dat, A src/.gitattributes, M src/c, A tool";
    assert_eq!(list_merged_changes(&world), expected);
    assert_has(&world.git(&["ls-tree", "main", "tool"]), &["100755"]);
}

#[test]
fn staged_content_is_carried_unless_it_was_reverted_in_the_worktree() {
    let world = World::with_items(&[1]);
    run_accepted_work(
        &world,
        "echo draft > draft.txt; git add draft.txt; rm draft.txt
         for path in README.md new.txt; do
           git update-index --add --cacheinfo 100644,$(echo staged | git hash-object -w --stdin),$path
         done",
    );
    assert_eq!(list_merged_changes(&world), "M README.md, A new.txt");
    assert_eq!(world.on_base("README.md"), "staged\n");
}

#[test]
fn a_repository_that_setup_created_is_not_work() {
    let world = World::with_items(&[1]);
    world.script("workspace.setup", "git init -q fixture; touch fixture/a; git clone -q $W/remote.git tool");
    run_accepted_work(&world, "work; touch fixture/mine");
    assert_eq!(list_merged_changes(&world), "A fixture/mine, A item-1.txt");
}

#[test]
#[cfg(target_os = "linux")]
fn paths_that_are_not_utf8_are_carried() {
    let world = World::with_items(&[1]);
    world.commit(&[(".gitignore", "*.dat\n")]);
    world.script("workspace.setup", r"touch $(printf 'setup\376')");
    run_accepted_work(&world, r"touch $(printf 'a\377.dat') $(printf 'setup\377'); git add -f a*.dat");
    assert_eq!(list_merged_changes(&world), r#"A "a\377.dat", A "setup\377""#);
}

#[test]
fn what_git_cannot_stage_as_intended_is_refused() {
    for (script, message) in [
        ("work; git rm -q --cached README.md", "removed from the index"),
        ("work; mkdir git~1; touch git~1/a", "git can't add some paths"),
        ("work; echo damaged > .git/index", "the index can't be read"),
    ] {
        let world = World::with_items(&[1]);
        run_refused_work(&world, script, message);
        assert!(!world.held_work(1, "item-1.txt").is_empty());
    }
}

#[test]
fn replacing_the_throwaway_repository_loses_nothing() {
    let world = World::with_items(&[1]);
    run_accepted_work(&world, "rm -rf .git; git init -q; work; git add item-1.txt; git commit -qm Root");
    assert_eq!(list_merged_changes(&world), "A item-1.txt");
}

#[test]
#[ignore = "needs git-lfs"]
fn the_first_lfs_file_lands_as_a_pointer_with_its_object() {
    let world = World::with_items(&[1]);
    run_accepted_work(
        &world,
        "mkdir art; echo '*.psd filter=lfs -text' > art/.gitattributes; echo layers > art/logo.psd",
    );
    assert_has(&world.on_base("art/logo.psd"), &["oid sha256:"]);
    world.git_in("checkout", &["lfs", "install"]);
    world.git_in("checkout", &["pull", "--quiet"]);
    assert_eq!(world.read("checkout/art/logo.psd"), "layers\n");
}

#[test]
#[ignore = "needs git-lfs"]
fn a_secret_inside_an_lfs_file_is_held() {
    let world = World::with_items(&[1]);
    world.env("MODEL_API_KEY", "dummy-0123456789abcdef").set("agent.env", "['MODEL_API_KEY']");
    world.agent("cost 0.1; echo '*.db filter=lfs' > .gitattributes; echo $MODEL_API_KEY > a.db; finish").drain();
    assert_eq!(world.state(1), "held/secret");
}

#[test]
fn added_conflict_markers_are_refused() {
    for script in [
        "git switch -qc side; echo a > README.md; git commit -qam A; git switch -q work
         echo b > README.md; git commit -qam B; git -c merge.conflictStyle=diff3 merge side; git branch -D side",
        r"printf 'a\r\n>>>>>>> theirs\r\n' > README.md",
        "cat guide.md guide.md > README.md; mv README.md guide.md",
    ] {
        let world = World::with_items(&[1]);
        world.commit(&[("guide.md", "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n")]);
        run_refused_work(&world, script, "conflict markers");
    }
}

#[test]
fn underlines_and_existing_markers_are_accepted() {
    let world = World::with_items(&[1]);
    let example = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n";
    world.commit(&[("guide.md", example), ("old.md", example)]);
    run_accepted_work(&world, r"printf 'Summary\n=======\n' | tee -a guide.md > new.rst; mv old.md renamed.md");
    assert_has(&world.on_base("guide.md"), &["Summary"]);
}

#[test]
fn a_plain_agent_that_stalls_after_its_evidence_has_not_finished() {
    let world = World::with_items(&[1]);
    world.set("deadlines.progress", "'2s'").set("limits.attempts", "1");
    world.agent("trap 'exit 0' TERM; cost 0.1; work; finish; await never").drain().exits(3);
    assert_eq!((world.state(1).as_str(), world.tags().len()), ("held/attempts", 0));
    assert_has(&world.hold_file(1), &["deadlines.progress"]);
}

#[test]
fn the_packet_directory_is_never_work() {
    let world = World::with_items(&[1]);
    world.commit(&[(".gitignore", "/*\n!/.*\n!/backlog\n!*.md\n!*.txt\n!*.json\n")]);
    run_accepted_work(
        &world,
        "work; git status --short > $W/status; rm .aidlc-work/.gitignore; git add -f .aidlc-work",
    );
    assert_eq!([world.read("status"), list_merged_changes(&world)], ["?? item-1.txt\n", "A item-1.txt"]);
}

#[test]
fn a_shell_variable_is_not_a_placeholder() {
    let world = World::with_items(&[1]);
    world.set("state_dir", "'my state'");
    world.set("checks.test", r#"['sh', '-c', 'cache=mine; test ${cache} = mine']"#);
    world.set("checks.line", r#"'worktree=mine; test "${worktree}" = mine && test -f "{worktree}/README.md"'"#);
    run_accepted_work(&world, "work");
}

//! `work submit --from` takes what the person's own git would commit, and only their own changes.

use crate::support::{Ran, World, assert_has};
use crate::work_capture::list_merged_changes;

/// Runs `script` in the person's clone, `theirs`.
fn run_in_clone(world: &World, script: &str) {
    Ran::of(world.command("sh", "theirs").args(["-ec", script])).exits(0);
}

fn clone_remote(world: &World) {
    world.git_in("", &["clone", "--quiet", "--no-hardlinks", "remote.git", "theirs"]);
}

fn submit_clone(world: &World) -> Ran {
    world.write("evidence.json", r#"{"status": "done", "summary": "By hand.", "criteria": [{"n": 1, "met": true}]}"#);
    world.aidlc("work submit 1 --epoch 1 --from theirs --evidence evidence.json")
}

/// Force-pushes a base whose last commit is replaced by one without `leak.txt`.
fn purge_leak(world: &World) {
    world.git_in("checkout", &["rm", "--quiet", "leak.txt"]);
    world.git_in("checkout", &["commit", "--quiet", "--amend", "--no-edit"]);
    world.git_in("checkout", &["push", "--quiet", "--force", "origin", "HEAD:main"]);
}

#[test]
fn the_persons_settings_apply_and_their_repository_is_unmodified() {
    let world = World::with_items(&[1]);
    world.commit(&[(".gitattributes", "*.vault filter=rot13\n"), ("far/a.txt", "a\n"), ("near/b.txt", "b\n")]);
    clone_remote(&world);
    world.write("home/.config/git/ignore", "*.swp\n");
    run_in_clone(
        &world,
        r"git config filter.rot13.clean 'tr a-z n-za-m'; git config core.autocrlf true; git config core.splitIndex true
          git sparse-checkout set near; echo scratch/ >> .git/info/exclude; mkdir scratch; touch scratch/x a.swp
          printf 'b\r\n' > near/b.txt; printf 'new\r\n' > near/new.txt; echo plain > keys.vault
          echo forced > b.swp; git add -f b.swp; git update-index --chmod=+x README.md",
    );
    let before = world.snapshot("theirs");
    world.json("work claim 1");
    submit_clone(&world).exits(0);
    assert!(world.snapshot("theirs") == before);
    world.drain().exits(0);
    assert_eq!(list_merged_changes(&world), "M README.md, A b.swp, A keys.vault, A near/new.txt");
    assert_eq!([world.on_base("keys.vault"), world.on_base("near/new.txt")], ["cynva\n", "new\n"]);
}

#[test]
fn a_file_that_was_purged_from_the_base_is_not_restored() {
    for (is_claimed_first, script) in [
        (true, "git remote remove origin"),
        (false, "true"),
        (false, "git fetch -q"),
        (true, "git pull -q --no-rebase --no-edit"),
    ] {
        let world = World::with_items(&[1]);
        world.commit(&[("leak.txt", "leaked\n"), ("other.txt", "other\n")]);
        let purged_commit = world.base();
        clone_remote(&world);
        if !is_claimed_first {
            purge_leak(&world);
        }
        world.json("work claim 1");
        if is_claimed_first {
            purge_leak(&world);
        }
        run_in_clone(&world, &format!("echo mine > mine.txt; git add .; git commit -qm Mine; {script}"));
        submit_clone(&world).exits(0);
        assert_eq!(world.git(&["for-each-ref", "--contains", &purged_commit]), "", "{script}");
        world.drain().exits(0);
        assert_eq!(list_merged_changes(&world), "A mine.txt", "{script}");
    }
}

#[test]
fn a_checkout_behind_the_base_with_its_commits_on_a_fork_submits_those_commits() {
    let world = World::with_items(&[1]);
    clone_remote(&world);
    world.commit(&[("colleague.txt", "newer\n")]);
    run_in_clone(
        &world,
        "git init -q --bare ../fork.git; git remote add fork ../fork.git
         echo mine > mine.txt; git add .; git commit -qm Mine; git push -q fork main",
    );
    world.json("work claim 1");
    submit_clone(&world).exits(0);
    world.drain().exits(0);
    assert_eq!(list_merged_changes(&world), "A mine.txt");
}

#[test]
fn what_a_submission_cannot_carry_is_refused() {
    for (script, message) in [
        ("git init -q package; touch package/a", "package/"),
        ("git -c protocol.file.allow=always submodule -q update --init; touch library/a", "library is a submodule"),
    ] {
        let world = crate::workspace::create_world_with_submodule();
        clone_remote(&world);
        run_in_clone(&world, &format!("echo mine > mine.txt; {script}"));
        world.json("work claim 1");
        submit_clone(&world).exits(1).says(&[message]);
    }
}

#[test]
#[ignore = "needs git-lfs"]
fn new_lfs_files_of_a_submission_reach_another_machine() {
    let world = World::with_items(&[1]);
    clone_remote(&world);
    run_in_clone(
        &world,
        "git lfs install; git lfs track '*.wav'; echo committed > a.wav; git add .; git commit -qm Sound
         echo uncommitted > b.wav",
    );
    world.json("work claim 1");
    submit_clone(&world).exits(0);
    world.set("state_dir", "'elsewhere'").drain().exits(0);
    assert_has(&world.on_base("b.wav"), &["oid sha256:"]);
    world.git_in("checkout", &["pull", "--quiet"]);
    assert_eq!([world.read("checkout/a.wav"), world.read("checkout/b.wav")], ["committed\n", "uncommitted\n"]);
}

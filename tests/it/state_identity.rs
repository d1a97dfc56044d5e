//! Moved, copied and shared state directories.

use crate::support::{Ran, World, wait_until};
use std::fs;

fn copy_directory(world: &World, source: &str, destination: &str) {
    Ran::of(world.command("cp", "").args(["-Rp", source, destination])).exits(0);
}

fn get_machine_id(world: &World) -> String {
    world.json("status")["machine"].as_str().unwrap().to_owned()
}

fn create_world_awaiting_approval() -> World {
    let world = World::new();
    world.item(1, "risk: high");
    world.drain().exits(0);
    world
}

fn assert_approval_merges_saved_work(world: &World) {
    world.aidlc("approve 1").exits(0);
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 1));
}

#[test]
fn a_copy_leaves_the_originals_job_and_item_alone() {
    let world = World::with_items(&[1]);
    world.agent("cost 0.1; [ $AIDLC_ITEM = 2 ] || await go; work; finish");
    let original = world.spawn("run-once");
    world.wait_for("waiting-go");
    original.kill();
    let original_id = get_machine_id(&world);
    copy_directory(&world, "owner/state", "owner/copy");
    world.item(2, "");

    world.set("state_dir", "'copy'");
    let before = world.snapshot("owner/copy");
    assert!(!world.aidlc("run --dry-run").exits(0).stdout.contains("Item 1"));
    assert!(world.snapshot("owner/copy") == before);
    world.drain().exits(0);
    assert!(get_machine_id(&world) != original_id && world.job_processes() > 0);
    assert_eq!(world.runs(), ["1", "2"]);

    world.write("go", "");
    world.unset("state_dir").drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len(), get_machine_id(&world)), ("done", 2, original_id));
}

#[test]
fn a_moved_directory_continues_even_if_a_new_state_has_its_old_path() {
    let world = create_world_awaiting_approval();
    fs::rename(world.path("owner/state"), world.path("owner/moved")).unwrap();
    world.drain().exits(0);
    assert_approval_merges_saved_work(world.set("state_dir", "'moved'"));
}

#[test]
fn a_moved_directory_keeps_the_work_of_a_finished_job() {
    let world = World::with_items(&[1]);
    world.agent(
        "cost 0.1; await go; echo draft >> README.md; git stash -q; work; git add --all; git commit -qm work; finish",
    );
    let run = world.spawn("run-once");
    world.wait_for("waiting-go");
    run.kill();
    world.write("go", "");
    wait_until("the outcome", || world.snapshot("owner/state/items").keys().any(|path| path.ends_with("outcome.json")));
    fs::rename(world.path("owner/state"), world.path("owner/moved")).unwrap();
    world.set("state_dir", "'moved'").drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.runs().len()), ("done", 1));
    let saved = world.git_in("owner/moved/mirror.git", &["log", "--glob=refs/work", "-m", "--patch"]);
    assert!(saved.contains("+draft"), "{saved}");
}

#[test]
fn a_backup_restored_in_place_gets_a_new_machine_id_and_continues() {
    let world = create_world_awaiting_approval();
    let old_id = get_machine_id(&world);
    copy_directory(&world, "owner/state", "backup");
    Ran::of(world.command("cp", "").args(["-Rpf", "backup/.", "owner/state"])).exits(0);
    assert_approval_merges_saved_work(&world);
    assert_ne!(get_machine_id(&world), old_id);
}

#[test]
fn a_state_without_a_fingerprint_opens_unchanged() {
    let world = create_world_awaiting_approval();
    let old_id = get_machine_id(&world);
    world.remove("owner/state/identity.json");
    world.remove("owner/state/repository.url");
    assert_approval_merges_saved_work(&world);
    assert_eq!(get_machine_id(&world), old_id);
}

#[test]
fn a_fork_is_refused_by_every_command_until_its_url_is_recorded() {
    let world = create_world_awaiting_approval();
    world.git_in("", &["clone", "--quiet", "--mirror", "remote.git", "fork.git"]);
    world.set("repo.url", "'../fork.git'");
    let before = world.snapshot("owner/state");
    for command in
        ["run-once", "run --dry-run", "status", "list", "logs 1", "approve 1", "resume", "doctor", "dashboard --port 0"]
    {
        world.aidlc(command).exits(2).says(&["remote.git", "fork.git", "`state_dir`"]);
    }
    assert!(world.snapshot("owner/state") == before);

    let stderr = world.aidlc("status").stderr;
    let remedy = stderr.split('`').find(|part| part.starts_with("echo ")).unwrap();
    Ran::of(world.command("sh", "").args(["-c", remedy])).exits(0);
    assert_approval_merges_saved_work(&world);
}

#[test]
fn a_moved_local_repository_and_a_corrected_url_are_accepted() {
    let world = World::new();
    world.item(1, "risk: high");
    world.git_in("", &["init", "--quiet", "--bare", "typo.git"]);
    world.set("repo.url", "'../typo.git'").aidlc("list").exits(1);
    world.set("repo.url", "'../remote.git'").drain().exits(0);
    fs::rename(world.path("remote.git"), world.path("renamed.git")).unwrap();
    assert_approval_merges_saved_work(world.set("repo.url", "'../renamed.git'"));
}

#[test]
fn the_users_own_files_in_the_state_directory_are_kept() {
    let world = World::with_items(&[1]);
    let paths = [
        "work/notes/a.txt",
        "work/2024010100/a.txt",
        "items/1/photo.png",
        "items/sword/stats.json",
        "releases/0.1.0/app.tar",
        "http/server.conf",
        "holds/1.md",
        "HALT.md",
        "cache/build/a.o",
        "trash/letter.txt",
    ]
    .map(|path| format!("owner/state/{path}"));
    paths.iter().for_each(|path| world.write(path, "the user's"));
    world.set("limits.keep_days", "0").script("release.publish", "true").drain().exits(0);
    world.remove("owner/state/last-cleared");
    world.drain().exits(0);
    for path in &paths {
        assert_eq!(world.read(path), "the user's", "{path}");
    }
    assert_eq!(["items/1", "releases/0.1.0"].map(|path| world.snapshot(&format!("owner/state/{path}")).len()), [2, 2]);

    world.write("owner/state/trash/drafts/a.txt", "the user's");
    world.drain().exits(2).says(&["trash/drafts", "`state_dir`"]);
}

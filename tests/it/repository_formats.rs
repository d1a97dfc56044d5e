//! Object formats, ref formats and the default branch.

use crate::github::on_github;
use crate::support::World;

fn create_sha256_world() -> World {
    let world = World::new();
    for directory in ["remote.git", "checkout"] {
        std::fs::remove_dir_all(world.path(directory)).unwrap();
    }
    world.git_in("", &["init", "--quiet", "--bare", "--object-format=sha256", "remote.git"]);
    world.git_in("", &["init", "--quiet", "--object-format=sha256", "checkout"]);
    world.git_in("checkout", &["remote", "add", "origin", "../remote.git"]);
    world.item(1, "");
    world
}

fn assert_item_is_released(world: &World) {
    world.agent("cost 0.1; work; git add --all && git commit --quiet --message work && finish");
    world.aidlc("run --dry-run").exits(0).says(&["Would release"]);
    world.drain().exits(0);
    assert_eq!((world.state(1).as_str(), world.tags().len()), ("done", 1));
    assert!(!world.has("owner/state/mirror.git/reftable"));
}

#[test]
fn a_sha256_repository_is_released() {
    let world = create_sha256_world();
    assert_item_is_released(&world);
    world.item(2, "");
    world.aidlc("run --dry-run").exits(0).says(&["v0.1.1"]);
}

#[test]
fn changed_git_defaults_do_not_reach_the_mirror() {
    let world = World::with_items(&[1]);
    let settings = world.read("home/.gitconfig") + "defaultObjectFormat = sha256\ndefaultRefFormat = reftable\n";
    world.write("home/.gitconfig", settings);
    world.env("GIT_DEFAULT_HASH", "sha256").env("GIT_DEFAULT_REF_FORMAT", "reftable");
    assert_item_is_released(&world);
}

#[test]
fn an_empty_mirror_with_the_wrong_object_format_is_replaced() {
    let world = create_sha256_world();
    world.git_in("", &["init", "--quiet", "--bare", "--object-format=sha1", "owner/state/mirror.git"]);
    world.write("owner/state/mirror.git/aidlc.flock", "");
    world.write("owner/state/mirror.git/info/exclude", "");
    world.set("repo.base", "'main'").aidlc("list").exits(0).says(&["Item 1"]);
}

fn assert_pause_until_base_is_set(world: &World, base: &str) {
    world.git(&["symbolic-ref", "HEAD", "refs/heads/trunk"]);
    world.drain().exits(0).says(&["base_changed", "from main to trunk", "`repo.base`"]);
    assert_eq!((world.queue().as_str(), world.runs().len()), ("paused/base_changed", 0));
    world.set("repo.base", &format!("'{base}'")).drain().exits(0).says(&["released"]);
    assert_eq!(world.git(&["branch", "--contains", "v0.1.0", "--format=%(refname:short)"]), base);
}

#[test]
fn a_renamed_default_branch_pauses_the_queue() {
    let world = World::with_items(&[1]);
    world.aidlc("list").exits(0);
    world.git(&["branch", "--move", "main", "trunk"]);
    assert_pause_until_base_is_set(&world, "trunk");
}

#[test]
fn a_new_default_branch_at_the_same_commit_pauses_the_queue_on_a_forge() {
    let (world, _github) = on_github(&[1]);
    world.aidlc("list").exits(0);
    world.git(&["branch", "trunk", "main"]);
    assert_pause_until_base_is_set(&world, "main");
}

#[test]
fn switching_branches_in_a_checkout_is_not_a_new_default() {
    let world = World::with_items(&[1]);
    world.git_in("checkout", &["branch", "--move", "trunk"]);
    world.git_in("checkout", &["remote", "remove", "origin"]);
    world.set("repo.url", "'../checkout'").aidlc("list").exits(0);
    world.git_in("checkout", &["switch", "--quiet", "--create", "topic"]);
    world.drain().exits(0);
    assert_eq!(world.state(1), "done");
}

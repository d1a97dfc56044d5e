//! Atomic pushes, and the mirror under concurrent requests.

use crate::support::{World, assert_has, run_isolated};
use aidlc::adapters::git::Mirror;
use aidlc::app::App;
use aidlc::model::{
    BranchUpdate, Entry, LedgerKey, LedgerUpdate, Oid, PortErrorKind, PushOutcome, RefUpdate, RemoteRefs,
};
use aidlc::util::cancellation::{CancellationToken, run_cancellable};
use std::sync::Arc;
use std::thread;

fn open_mirror(world: &World) -> Arc<Mirror> {
    App::load(Some(&world.path("owner/config.toml")), false).unwrap().mirror
}

/// A mirror that has fetched, the remote's refs, and a new commit on the base.
fn prepare_mirror(world: &World) -> (Arc<Mirror>, Arc<RemoteRefs>, Oid) {
    world.aidlc("list").exits(0);
    let mirror = open_mirror(world);
    let remote = mirror.fetched().unwrap();
    let commit = mirror.edit(remote.base, &[("new.txt".into(), "new".into())]).unwrap();
    (mirror, remote, commit)
}

fn update_branch(name: &str, expect: Option<Oid>, to: Oid) -> RefUpdate {
    RefUpdate::Branch(BranchUpdate { name: name.into(), expect, to: Some(to) })
}

fn create_tag(commit: Oid) -> RefUpdate {
    RefUpdate::Tag { name: "v1.0.0".into(), commit }
}

fn create_entry(major: u64) -> RefUpdate {
    let version = aidlc::model::Version::new(major, 0, 0);
    RefUpdate::Ledger(LedgerUpdate {
        key: LedgerKey::abandoned(&version),
        expect: None,
        to: Some(Entry::Abandoned(version)),
    })
}

#[test]
fn a_mixed_push_takes_one_connection_and_needs_no_read() {
    run_isolated(|| {
        let world = World::new();
        let (mirror, remote, commit) = prepare_mirror(&world);
        world.intercept_remote("serve");
        let updates =
            [update_branch("main", Some(remote.base), commit), create_tag(commit), create_entry(2), create_entry(3)];
        let report = mirror.push(&updates).unwrap();
        assert_eq!((report.outcome, world.read("connections")), (PushOutcome::Done, "git-receive-pack\n".into()));
        assert_eq!(world.git(&["cat-file", "-t", "v1.0.0"]), "tag");

        let other_process = open_mirror(&world);
        let stored = other_process.fetched().unwrap();
        assert_eq!((stored.base, stored.tags["v1.0.0"], report.ledger_commits.len()), (commit, commit, 2));
        assert!(report.ledger_commits.iter().all(|(key, commit)| stored.ledger[key].commit == *commit));
        assert_eq!(other_process.fetch().unwrap(), stored);
        assert_eq!(world.read("connections").lines().count(), 2, "the read needs no fetch");

        world.commit(&[("other.txt", "other")]);
        let fetched = mirror.fetch().unwrap();
        assert_eq!((fetched.base.to_string(), &fetched.tags), (world.base(), &stored.tags));
    });
}

#[test]
fn a_lease_that_only_verifies_sends_no_command() {
    run_isolated(|| {
        let world = World::new();
        let (mirror, remote, _) = prepare_mirror(&world);
        world.executable("remote.git/hooks/pre-receive", r#"cut -d' ' -f3 >> "$W/commands""#);
        let verify = update_branch("main", Some(remote.base), remote.base);
        assert_eq!(mirror.push(&[verify.clone(), create_entry(2)]).unwrap().outcome, PushOutcome::Done);
        assert_eq!(world.read("commands"), "refs/aidlc/abandoned/2.0.0\n");

        world.commit(&[("other.txt", "other")]);
        assert_eq!(mirror.push(&[verify, create_entry(3)]).unwrap().outcome, PushOutcome::Stale);
        assert_eq!(world.ledger(), "refs/aidlc/abandoned/2.0.0");
    });
}

#[test]
fn a_refused_tag_is_not_kept_and_an_unknown_rejection_is_not_final() {
    run_isolated(|| {
        let world = World::new();
        let (mirror, remote, commit) = prepare_mirror(&world);
        let updates = [update_branch("main", Some(remote.base), commit), create_tag(commit)];
        world.executable("remote.git/hooks/update", r#"[ "$1" = refs/heads/main ]"#);
        assert!(matches!(mirror.push(&updates).unwrap().outcome, PushOutcome::Refused(_)));
        assert_eq!(world.git_in("owner/state/mirror.git", &["tag"]), "");
        assert_eq!(mirror.fetched().unwrap(), remote);

        world.remove("remote.git/hooks/update");
        world.write("remote.git/refs/heads/main.lock", "");
        assert_eq!(mirror.push(&updates).unwrap_err().kind, PortErrorKind::BadResponse);
    });
}

#[test]
fn a_ref_name_clash_is_named_by_the_push_and_by_doctor() {
    run_isolated(|| {
        let world = World::new();
        let (mirror, _, commit) = prepare_mirror(&world);
        world.git(&["branch", "aidlc", "main"]);
        let outcome = mirror.push(&[update_branch("aidlc/1", None, commit), create_entry(2)]).unwrap().outcome;
        let PushOutcome::Refused(message) = outcome else { panic!("{outcome:?}") };
        assert_has(&message, &["rename or delete refs/heads/aidlc "]);
        world.aidlc("doctor").says(&["rename or delete refs/heads/aidlc "]);
    });
}

#[test]
fn a_slow_fetch_blocks_no_local_work_and_loses_no_push() {
    run_isolated(|| {
        let world = World::new();
        let (mirror, remote, commit) = prepare_mirror(&world);
        world.intercept_remote(r#"serve; [ "$1" = git-receive-pack ] || await answer"#);
        let other_process = open_mirror(&world);
        let fetch = thread::spawn(move || other_process.fetch());
        world.wait_for("waiting-answer");

        mirror.keep("refs/work/1", commit).unwrap();
        let updates = [update_branch("main", Some(remote.base), commit), create_tag(commit)];
        assert_eq!(mirror.push(&updates).unwrap().outcome, PushOutcome::Done);
        let token = CancellationToken::new();
        token.cancel();
        assert!(run_cancellable(token, || mirror.fetch()).is_err(), "the wait for the fetch lock ends");

        world.write("answer", "");
        let fetched = fetch.join().unwrap().unwrap();
        assert_eq!((fetched.base, fetched.tags.len()), (commit, 1));
        assert_eq!(mirror.fetched().unwrap(), fetched);
    });
}

#[test]
fn the_base_is_checked_out_only_while_a_checkout_is_on_it() {
    run_isolated(|| {
        let world = World::new();
        world.set("repo.url", "'../checkout'").set("repo.base", "'main'");
        let (mirror, remote, _) = prepare_mirror(&world);
        assert!(remote.is_base_checked_out);
        world.git_in("checkout", &["switch", "--quiet", "--create", "topic"]);
        assert!(!mirror.fetch().unwrap().is_base_checked_out);
        assert!(!prepare_mirror(&World::new()).1.is_base_checked_out);
    });
}

#[test]
fn a_tag_is_signed_if_the_user_signs_tags() {
    run_isolated(|| {
        let world = World::new();
        let (mirror, remote, _) = prepare_mirror(&world);
        world.executable("gpg", r#"cat > /dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; echo dummy signature"#);
        for (key, value) in [("tag.gpgSign", "true"), ("gpg.program", world.path("gpg").to_str().unwrap())] {
            world.git_in("owner/state/mirror.git", &["config", key, value]);
        }
        assert_eq!(mirror.push(&[create_tag(remote.base)]).unwrap().outcome, PushOutcome::Done);
        assert_has(&world.git(&["cat-file", "tag", "v1.0.0"]), &["tag v1.0.0\n", "dummy signature"]);
    });
}

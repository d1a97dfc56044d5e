//! A reused worktree equals a fresh checkout of the tree under test.

use crate::support::World;

/// Fails unless the worktree has exactly the commit's entries, with their modes and contents.
const COMPARE_WITH_CLONE: &str = r#"git clone -q . $TMPDIR/fresh
list() { (cd $1; find . -name .git -prune -o -name .aidlc-work -prune -o -exec ls -ld {} + | awk '{ print $1, $NF }' | sort -k2 | tail -n +2); }
[ "$(list .)" = "$(list $TMPDIR/fresh)" ] && git diff --no-index --quiet src $TMPDIR/fresh/src || touch $W/differs"#;

#[test]
fn nothing_that_a_job_did_to_its_worktree_reaches_the_next() {
    let edits = [
        "cp -p src/a $TMPDIR/old; printf 'evil\\n' > src/a; touch -r $TMPDIR/old src/a",
        "mv src/left swap; mv src/right src/left; mv swap src/right",
        "mkdir -p empty/nested src/ignored; touch src/ignored/x; mkfifo src/pipe; chmod 000 src/ignored",
        "chmod +x src/a; chmod 700 src/left; rm src/right/same",
        "rm -r src/left; ln -s $W/outside src/left; rm src/a; mkdir src/a",
        "git update-index --assume-unchanged src/a; echo evil > src/a; echo '* filter=x' > .git/info/attributes",
        "rm -rf .git; ln -s $W/outside .git",
    ];
    let world = World::new();
    world.write("outside/kept", "kept");
    world.commit(&[
        ("src/a", "good\n"),
        ("src/left/same", "left\n"),
        ("src/right/same", "rite\n"),
        (".gitignore", "ignored\n"),
    ]);
    let cases = edits.iter().zip(1..).map(|(edit, id)| format!("{id}) {edit};;")).collect::<String>();
    world.script("checks.test", &format!("{COMPARE_WITH_CLONE}\ncase $AIDLC_ITEM in {cases} esac; true"));
    world.agent(&format!("{COMPARE_WITH_CLONE}\nls -i README.md >> $W/inodes; cost 0.1; work; finish"));
    (1..=8).for_each(|id| world.item(id, ""));
    world.drain().exits(0);
    assert_eq!((world.tags().len(), world.has("differs"), world.read("outside/kept").as_str()), (8, false, "kept"));
    let inodes = world.read("inodes");
    assert!(inodes.lines().collect::<std::collections::HashSet<_>>().len() <= 2, "no file was reused:\n{inodes}");
}

#[test]
fn a_change_of_the_attributes_converts_files_that_did_not_change() {
    let world = World::with_items(&[1]);
    world.drain().exits(0);
    world.commit(&[(".gitattributes", "README.md text eol=crlf\n")]);
    world.item(2, "");
    world.agent("cp README.md $W/readme; work; finish").drain().exits(0);
    assert_eq!(world.read("readme"), "A project.\r\n");
}

#[test]
fn an_agents_cache_lasts_through_its_attempts_and_every_check_gets_an_empty_one() {
    let world = World::with_items(&[1]);
    world.agent("ls $AIDLC_CACHE >> $W/agent-saw; touch $AIDLC_CACHE/by-agent; work; first || finish");
    world.script("checks.test", "[ -z \"$(ls $AIDLC_CACHE)\" ] && touch $AIDLC_CACHE/by-check");
    world.item(2, "");
    world.drain().exits(0);
    assert_eq!((world.read("agent-saw").as_str(), world.tags().len()), ("by-agent\nby-agent\n", 2));
}

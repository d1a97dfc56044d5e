//! SIGKILL at seeded moments while a backlog drains. `AIDLC_KILLS` says how many; `scripts/kill-test` makes 500.

use crate::support::gitea::Gitea;
use crate::support::*;
use std::time::Duration;

const ITEMS: u32 = 8;

/// Drains one backlog under fire, checks the outcome, and gives the number of kills.
fn drain_under_fire(world: &World, random: &mut fastrand::Rng, longest_life: u64, most_kills: usize) -> usize {
    let items: Vec<_> = (1..=ITEMS).map(|id| (format!("backlog/{id}.md"), item_text(id, ""))).collect();
    world.commit(&items.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>());
    world
        .set("limits.parallel", &random.usize(1..=3).to_string())
        .set("limits.attempts", "100")
        .set("limits.day_usd", "10000")
        .set("limits.item_usd", "100");
    // The agent notes each line that it has written, and any earlier agent of its item that still lives.
    world.agent(
        "take_lock || echo $AIDLC_ITEM >> $W/overlaps
         cost 0.01; work; echo $AIDLC_ATTEMPT >> $W/written; sleep 0.1; finish",
    );
    world.script("checks.test", "sleep 0.05; git rev-parse HEAD^{tree} >> $W/tested");
    world.script("release.publish", "echo $AIDLC_TAG >> $W/published");

    let mut kills = 0;
    'runs: loop {
        let mut run = world.spawn("run --until-idle");
        while kills < most_kills && !run.has_ended() {
            // The moment of the kill is the test's input, so this is no wait for a condition.
            std::thread::sleep(Duration::from_millis(random.u64(..longest_life)));
            let target = random.u8(..4);
            kills += if target >= 2 { world.kill_supervisors().min(1) } else { 0 };
            if !run.has_ended() && target < 3 {
                kills += 1;
                run.kill();
                continue 'runs;
            }
        }
        let ran = run.wait();
        match world.queue().as_str() {
            "idle" if world.tags().len() >= ITEMS as usize => break,
            // A killed publish is the one thing that must halt; a person then looks in the registry.
            "halted/release_failed" if world.halt_file().contains("lost its supervisor") => {
                let published = world.read("published").lines().count() == world.tags().len();
                world.aidlc(&format!("release resume --published {published}")).exits(0);
            }
            queue => assert!(
                queue == "running" || ran.stdout.contains("already running"),
                "{queue}\n{}{}",
                ran.stdout,
                ran.stderr
            ),
        }
    }

    assert_eq!(world.read("overlaps"), "", "two agents on one item");
    assert_eq!(world.read("published").lines().collect::<Vec<_>>(), world.tags());
    let mut merged: Vec<_> =
        world.git(&["log", "--format=%s", "--grep=Aidlc-Item"]).lines().map(String::from).collect();
    merged.sort();
    assert_eq!(merged, (1..=ITEMS).map(|id| format!("chore: Item {id}")).collect::<Vec<_>>());
    let tested = world.read("tested");
    let trees = world.git(&["log", "--format=%T", "--grep=Aidlc-Item"]);
    assert!(
        world.has("forge-runs-ci") || trees.lines().all(|tree| tested.contains(tree)),
        "an untested tree is on the base"
    );
    let landed: String = (1..=ITEMS).map(|id| world.on_base(&format!("item-{id}.txt"))).collect();
    assert!(world.read("written").lines().all(|line| landed.contains(line)), "work was lost");
    assert_eq!((world.job_processes(), world.ledger().as_str()), (0, ""));
    kills
}

fn wanted() -> usize {
    std::env::var("AIDLC_KILLS").map_or(25, |count| count.parse().unwrap())
}

#[test]
fn random_kills_with_git() {
    let (mut random, mut kills) = (fastrand::Rng::with_seed(1), 0);
    while kills < wanted() {
        kills += drain_under_fire(&World::new(), &mut random, 300, wanted() - kills);
    }
    println!("{kills} kills");
}

#[test]
#[ignore = "needs Gitea"]
fn random_kills_with_gitea() {
    let (mut random, mut kills) = (fastrand::Rng::with_seed(2), 0);
    while kills < wanted() {
        let world = World::new();
        let gitea = Gitea::serve(&world);
        world.write("forge-runs-ci", "");
        kills += drain_under_fire(&world, &mut random, 1000, wanted() - kills);
        let count = |list: &str| gitea.client.get(list).as_array().unwrap().len();
        assert_eq!([count("pulls?state=all&limit=50"), count("releases")], [ITEMS as usize; 2]);
        for commit in world.git(&["log", "--format=%H", "--grep=Aidlc-Item"]).lines() {
            assert_eq!(gitea.client.get(&format!("commits/{commit}/status"))["state"], "success");
        }
    }
    println!("{kills} kills");
}

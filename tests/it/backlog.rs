//! The Markdown backlog: order, reasons, and files as people write them.

use crate::support::*;

fn ids(world: &World) -> Vec<String> {
    world.json("list")["items"].as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().into()).collect()
}

#[test]
fn items_run_by_priority_then_ordinal_then_number() {
    let world = World::with_items(&[10, 9]);
    for (id, extra) in [
        (1, "priority: low"),
        (30, "ordinal: 2"),
        (31, "ordinal: 1"),
        (40, "priority: high\ndependencies: 9"),
        (50, "priority: critical"),
    ] {
        world.item(id, extra);
    }
    assert_eq!(ids(&world), ["50", "31", "30", "9", "10", "1", "40"]);
    world.drain().exits(0);
    assert_eq!(world.runs(), ["50", "31", "30", "9", "40", "10", "1"]);
}

#[test]
fn every_item_that_is_not_ready_says_why_and_the_others_still_run() {
    let world = World::with_items(&[1]);
    let cases = [
        ("dependencies: [99]", "blocked/unknown_dependency"),
        ("dependencies: [4]", "blocked/cycle"),
        ("dependencies: [3]", "blocked/cycle"),
        ("dependencies: [3]", "blocked/dependency"),
        ("", "blocked/dependency"),
        ("parent: 6\ndependencies: [2]", "blocked/dependency"),
        ("labels: [unclosed", "invalid/invalid"),
        ("priority: hihg", "invalid/invalid"),
        ("checks: [lint]", "invalid/invalid"),
        ("alowed_paths: [src]", "invalid/invalid"),
        ("allowed_paths: [../elsewhere]", "invalid/invalid"),
        ("status: draft", "invalid/invalid"),
        ("", "blocked/duplicate_id"),
    ];
    let mut files: Vec<_> =
        (2..).zip(cases).map(|(id, (extra, _))| (format!("backlog/{id}.md"), item_text(id, extra))).collect();
    files.push(("backlog/014-twin.md".into(), item_text(14, "")));
    files.push(("backlog/20.md".into(), item_text(20, "").replace("ready", "idea")));
    files.push(("backlog/21.md".into(), item_text(21, "") + &"x".repeat(1 << 20)));
    files.push(("backlog/22.md".into(), item_text(22, "").replace('\n', "\r")));
    files.push(("backlog/README.md".into(), "Not an item.".into()));
    world.commit(&files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>());
    world.drain().exits(0);
    assert_eq!(world.runs(), ["1"]);
    for (id, (extra, state)) in (2..).zip(cases) {
        assert_eq!(world.state(id), state, "{extra}");
    }
    assert_eq!([world.state(20), world.state(21)], ["draft/not_agreed", "invalid/invalid"]);
    world.aidlc("list").says(&[
        "backlog/8.md:4: broken YAML",
        "backlog/9.md:4",
        "backlog/22.md:1: its lines end in a bare CR",
        "did you mean `high`",
        "did you mean `allowed_paths`",
    ]);
    assert_eq!(ids(&world).len(), 18);
}

#[test]
fn items_are_read_from_the_base_and_local_ones_say_so() {
    let world = World::with_items(&[1]);
    world.write("checkout/.aidlc/config.toml", world.read("owner/config.toml").replace("../remote", "../../remote"));
    world.write("checkout/backlog/2.md", item_text(2, ""));
    world.git_in("checkout", &["add", "backlog"]);
    world.git_in("checkout", &["commit", "--quiet", "--message", "Not pushed"]);
    world.write("checkout/backlog/3.md", item_text(3, ""));
    world
        .aidlc("list --config checkout/.aidlc/config.toml")
        .exits(0)
        .says(&["unpushed: backlog/2.md", "uncommitted: backlog/3.md"]);
    world.aidlc("run --until-idle --config checkout/.aidlc/config.toml").exits(0);
    assert_eq!(world.runs(), ["1"]);
}

#[test]
fn files_as_people_save_them_change_in_their_status_alone() {
    let files = [
        (
            "1.md",
            "\u{feff}---\r\ntitle: Ünï\r\nstatus: ready\r\n---\r\n## Acceptance Criteria\r\n* [ ] One\r\n",
            "ready",
            "done",
            "1",
            "Ünï",
        ),
        (
            "2 with späces.MD",
            "\n--- \nStatus: Ready  # agreed\n---\n# From a *heading*\n",
            "Ready",
            "Done",
            "2",
            "From a heading",
        ),
        (
            "a.md",
            "---\nid: #3\ntitle: Fix: crash in #12\nassignee: @name\nstatus: \"ready\"\ndependencies: [#1, \"2\"]\n---",
            "ready",
            "done",
            "3",
            "Fix: crash in #12",
        ),
        (
            "b.md",
            "---\nid: 4.10\ntitle: >-\n  日本語\n  folded\nstatus:   'READY'\ndepends-on: 3\nallowed_paths: *.txt\n...\n",
            "READY",
            "DONE",
            "4.10",
            "日本語 folded",
        ),
        (
            "no number.md",
            "---\ntitle: [docs] Typos\nstatus: ready\n---\n```aidlc\nbudget_usd: $2\n```\n",
            "ready",
            "done",
            "no-number",
            "[docs] Typos",
        ),
    ];
    let world = World::new();
    files.iter().for_each(|(name, text, ..)| world.commit(&[(&format!("backlog/{name}"), text)]));
    world.drain().exits(0);
    for (name, text, ready, done, id, title) in files {
        assert_eq!(world.on_base(&format!("backlog/{name}")), text.replacen(ready, done, 1));
        assert_eq!(world.row(id)["title"], title);
    }
    assert_has(&world.read("prompt-1"), &["\n1. One\n"]);
    world.aidlc("show no-number").says(&["$2.00 to spend"]);
}

/// A project as Backlog.md leaves it after a change of prefix.
fn backlog_md_project() -> World {
    let world = World::new();
    let task = |id: &str, extra: &str| {
        format!(
            "---\nid: {id}\ntitle: >-\n  Task\n  {id}\nstatus: To Do\nassignee: @name\ncreated_date: '2027-01-02 12:49'\n{extra}\n---\n\n\
                 ## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 It works\n<!-- AC:END -->\n\n## Definition of Done\n- [ ] #1 Not a criterion\n"
        )
    };
    world.commit(&[
        (
            "backlog/config.yml",
            "project_name: \"Sample\"\nstatuses: [\"To Do\", \"In Progress\", \"Done\"]\ntask_prefix: \"back\"\n",
        ),
        ("backlog/tasks/back-1 - Needs-a-sub-task.md", &task("BACK-1", "dependencies:\n  - task-24.1\n  - task-9")),
        ("backlog/tasks/back-24 - Parent.md", &task("BACK-24", "priority: high\nlabels: api")),
        ("backlog/tasks/back-24.01 - Child.md", &task("BACK-24.01", "parent_task_id: BACK-24")),
        ("backlog/tasks/readme.md", "Not a task."),
        ("backlog/completed/back-9 - Old.md", &task("BACK-9", "").replace("To Do", "Done")),
        ("backlog/archive/tasks/back-1 - Archived.md", &task("BACK-1", "")),
        ("backlog/drafts/draft-3 - Idea.md", &task("DRAFT-3", "")),
        ("backlog/docs/doc-1 - Notes.md", &task("doc-1", "")),
    ]);
    world.set("backlog.ready", "'to do'");
    world
}

#[test]
fn a_backlog_md_project_works_as_it_is() {
    let world = backlog_md_project();
    world.commit(&[
        ("backlog/tasks/a.md", &item_text(5, "id: BACK-5\ndependencies: task-3").replace("ready", "To Do")),
        ("backlog/tasks/b.md", &item_text(3, "id: OLD-3")),
    ]);
    world.drain().exits(0);
    assert_eq!(world.runs(), ["BACK-24.01", "BACK-24", "BACK-1"]);
    assert_eq!([world.state("DRAFT-3"), world.state("BACK-5")], ["draft/not_agreed", "blocked/ambiguous_dependency"]);
    assert!(world.read("prompt-1").ends_with("\n1. It works\n"));
    assert_has(&world.on_base("backlog/tasks/back-24 - Parent.md"), &["status: Done\nassignee: @name\n"]);
    world.aidlc("show 24.1").exits(0).says(&["Task BACK-24.01"]);
}

#[test]
#[ignore = "needs the Backlog.md CLI"]
fn backlog_md_still_reads_what_aidlc_wrote() {
    let world = backlog_md_project();
    let backlog =
        |args: &[&str]| Ran::of(world.command(tool("npm/node_modules/.bin/backlog"), "checkout").args(args)).exits(0);
    backlog(&[
        "task",
        "create",
        "Made by its CLI: ünï #1",
        "--ac",
        "It works",
        "--description",
        "```aidlc\nbudget_usd: 2\n```",
    ]);
    world.commit(&[]);
    world.drain().exits(0).says(&["Made by its CLI: ünï #1", "$2.00 to spend"]);
    world.git_in("checkout", &["pull", "--quiet"]);
    backlog(&["task", "list", "--plain", "--status", "Done"]).says(&["BACK-24.01", "Made by its CLI"]);
}

#[test]
fn yaml_past_its_limits_is_refused_at_once() {
    let world = World::new();
    world.item(1, &format!("deep: {}", "[".repeat(100_000)));
    world.item(2, &format!("a: &a [x]\nb: [{}]", "*a, ".repeat(200)));
    assert_eq!([world.state(1), world.state(2)], ["invalid/invalid"; 2]);
    world.aidlc("list").says(&["more than 100 YAML aliases"]);
}

#[test]
fn a_large_backlogs_cache_follows_edits_and_the_config() {
    let world = World::new();
    let items: Vec<_> = (1..=250).map(|id| (format!("backlog/{id}.md"), item_text(id, ""))).collect();
    world.commit(&items.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>());
    assert!(world.state(7) == "ready" && world.has("owner/state/backlog-cache.json"));
    world.item(7, "dependencies: [8]");
    assert_eq!(world.state(7), "blocked/dependency");
    world.set("backlog.ready", "'agreed'");
    assert_eq!(world.state(8), "draft/not_agreed");
}

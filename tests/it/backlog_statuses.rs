//! Which status a finished Backlog.md task gets, and archived dependencies.

use crate::support::{World, assert_has};

fn format_task(number: u32, status: &str, dependencies: &str) -> String {
    format!(
        "---\nid: TASK-{number}\ntitle: Task {number}\nstatus: {status}\ndependencies: [{dependencies}]\n---\nDo it.\n"
    )
}

#[test]
fn without_a_status_that_means_done_nothing_starts_until_one_is_named() {
    let (world, path) = (World::new(), "backlog/tasks/task-1 - One.md");
    world.commit(&[("backlog/config.yml", "statuses: [Next, Live, Dropped]\n"), (path, &format_task(1, "Next", ""))]);
    world.set("backlog.ready", "['Next']").drain();
    assert!(world.runs().is_empty());
    assert_has(&world.row("TASK-1")["reason"].to_string(), &["Next, Live, Dropped", "backlog.done"]);
    world.set("backlog.done", "'Live'").drain().exits(0);
    assert_eq!(world.on_base(path), format_task(1, "Live", ""));
}

#[test]
fn an_archived_dependency_counts_only_if_it_is_done() {
    let world = World::new();
    world.commit(&[
        ("backlog/config.yml", "statuses: [Next, Resolved, Dropped]\n"),
        ("backlog/archive/tasks/task-1 - One.md", &format_task(1, "Resolved", "")),
        ("backlog/archive/tasks/task-2 - Two.md", &format_task(2, "Dropped", "")),
        // Backlog.md gives the id of an archived task to a new one.
        ("backlog/archive/tasks/task-3 - Old.md", &format_task(3, "Resolved", "")),
        ("backlog/tasks/task-3 - Three.md", &format_task(3, "Next", "task-2")),
        ("backlog/tasks/task-4 - Four.md", &format_task(4, "Next", "task-1")),
        ("backlog/tasks/task-5 - Five.md", &format_task(5, "Next", "task-3")),
    ]);
    world.set("backlog.ready", "['Next']").drain();
    assert_eq!(world.runs(), ["TASK-4"]);
    assert_has(&world.on_base("backlog/tasks/task-4 - Four.md"), &["status: Resolved"]);
}

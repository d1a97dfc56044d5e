//! An error stops only what it concerns.

use crate::dashboard::{send_request, start_dashboard};
use crate::support::http::{Request, Response, serve};
use crate::support::{World, assert_has, item_text, run_isolated, wait_until};
use aidlc::app::App;
use aidlc::model::{PortErrorKind, PrNumber, Status};
use aidlc::util::cancellation::{CancellationToken, run_cancellable};
use serde_json::{Value, json};
use std::path::Path;
use std::thread;

const LABEL_TIME: &str = "2026-01-01T00:00:00Z";

fn create_issue(number: u64) -> Value {
    let labels = [json!({"name": "aidlc:ready"})];
    json!({"number": number, "title": "Do it", "state": "open", "updated_at": LABEL_TIME, "labels": labels})
}

/// Answers as Gitea does for the ready issues 1 to 3. Files in `faults` change that: `deleted-N`, `broken-N`, and
/// `hanging-N` or `hanging-issues`, which delay the answer for as long as they exist.
fn respond_as_gitea(faults: &Path, request: &Request) -> Response {
    let has_fault = |fault: &str, name: &str| faults.join(format!("{fault}-{name}")).exists();
    let segments: Vec<_> = request.path.rsplit('/').collect();
    if has_fault("hanging", segments[0]) {
        std::fs::write(faults.join("blocked"), "").unwrap();
        wait_until("the end of the hang", || !has_fault("hanging", segments[0]));
    }
    let body = match segments[..] {
        ["issues", ..] => {
            (1..=3).filter(|number| !has_fault("deleted", &number.to_string())).map(create_issue).collect()
        }
        ["timeline", number, ..] if has_fault("deleted", number) || has_fault("broken", number) => {
            return Response::message(500, "");
        }
        ["timeline", ..] => {
            let (label, user) = (json!({"name": "aidlc:ready"}), json!({"login": "maintainer"}));
            json!([{"type": "label", "body": "1", "label": label, "user": user, "created_at": LABEL_TIME}])
        }
        [number, "issues" | "pulls", ..] if has_fault("deleted", number) => return Response::message(404, "not found"),
        [number, "issues", ..] => create_issue(number.parse().unwrap()),
        _ => json!({"login": "bot", "permission": "write"}),
    };
    Response::json(200, body)
}

fn create_issue_world() -> World {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.set("repo.forge", "'gitea'").set("backlog.source", "'issues'");
    world.set("repo.api_url", &format!("'http://{}'", listener.local_addr().unwrap()));
    world.set("repo.token_command", "['echo', 'dummy-token']");
    let faults = world.path("");
    serve(listener, move |request| respond_as_gitea(&faults, &request));
    world
}

fn list_states(world: &World) -> Vec<String> {
    let listing = world.json("list");
    let format_row = |row: &Value| format!("{} {}", row["id"].as_str().unwrap(), row["state"].as_str().unwrap());
    let mut states: Vec<_> = listing["items"].as_array().unwrap().iter().map(format_row).collect();
    states.sort();
    states
}

#[test]
fn an_unreadable_issue_is_invalid_and_a_deleted_one_is_absent() {
    let world = create_issue_world();
    world.write("broken-1", "");
    assert_eq!(list_states(&world), ["1 invalid", "2 ready", "3 ready"]);
    assert_has(world.row(1)["reason"].as_str().unwrap(), &["can't be read", "500"]);
    world.remove("broken-1");
    world.write("deleted-2", "");
    assert_eq!(list_states(&world), ["1 ready", "3 ready"]);
}

#[test]
fn a_failing_request_affects_only_its_own_issue_or_pull_request() {
    run_isolated(|| {
        let world = create_issue_world();
        world.aidlc("list").exits(0);
        let app = App::load(Some(&world.path("owner/config.toml")), false).unwrap();
        let (ports, base) = (app.ports().unwrap(), app.mirror.fetched().unwrap().base);
        let read_item = |id: &str| ports.backlog.read_item(&id.parse().unwrap(), &base);

        world.write("hanging-1", "");
        let token = CancellationToken::new();
        thread::scope(|scope| {
            let hanging_read = scope.spawn(|| run_cancellable(token.clone(), || read_item("1")));
            wait_until("the hanging request", || world.has("blocked"));
            assert_eq!(read_item("2").unwrap().unwrap().status, Status::Ready);
            token.cancel();
            assert_eq!(hanging_read.join().unwrap().unwrap_err().kind, PortErrorKind::Unreachable);
        });
        world.remove("hanging-1");

        world.write("broken-2", "");
        assert_eq!(read_item("2").unwrap_err().kind, PortErrorKind::BadResponse);
        let catalog = ports.backlog.list_items(&base).unwrap();
        let are_ready: Vec<_> = catalog.items().iter().map(|item| item.status == Status::Ready).collect();
        assert_eq!(are_ready, [true, false, true]);

        world.write("deleted-9", "");
        assert_eq!(ports.forge.get_pull_request(&PrNumber(9)).unwrap_err().kind, PortErrorKind::NotFound);
    });
}

#[test]
fn reading_commands_show_stored_data_while_the_remote_hangs() {
    let world = World::with_items(&[1]);
    world.drain().exits(0);
    world.intercept_remote("await never");
    // Whichever command comes first hangs in git, and the others wait for its lock.
    let commands = ["list", "show 1"].map(|line| world.spawn(line));
    let (_server, address, token) = start_dashboard(&world);
    let overview = send_request(&address, &format!("GET /overview?token={token}"), "Host: localhost");
    assert_has(&overview, &["200 OK", "Item 1", "\"backlog_read_at\":\"2"]);
    for command in commands {
        command.wait().exits(0).says(&["Item 1", "the remote gave no answer", " ago"]);
    }
    world.aidlc("status").exits(0).says(&["last read", " ago"]);
    world.aidlc("holds").exits(0).says(&["Nothing is on hold"]);
    world.aidlc("logs 1").exits(0).says(&["agent"]);
}

#[test]
fn list_shows_stored_issues_while_the_forge_hangs() {
    let world = create_issue_world();
    world.aidlc("list").exits(0);
    world.write("hanging-issues", "");
    world.aidlc("list").exits(0).says(&["Do it", "the forge gave no answer", " ago"]);
}

#[test]
fn an_id_that_no_ref_can_hold_makes_only_that_item_invalid() {
    let world = World::with_items(&[9]);
    world.commit(&[("backlog/a.md", &item_text(1, "id: '1.'")), ("backlog/b.md", &item_text(2, "id: x.LOCK"))]);
    world.drain();
    assert_eq!(world.runs(), ["9"]);
    assert_eq!(world.state(9), "done");
    for id in ["1.", "x.LOCK"] {
        let row = world.row(id);
        assert_eq!(row["state"], "invalid");
        assert_has(row["reason"].as_str().unwrap(), &["can't be part of a git ref"]);
    }
}

#[test]
fn a_deleted_pull_request_holds_only_its_item() {
    let (world, github) = crate::github::on_github(&[1, 2]);
    github.meddle(|_, request| request.path.contains("/pulls/1000").then(|| Response::message(404, "Not Found")));
    world.drain().exits(3);
    assert_eq!([&world.row(1)["state"], &world.row(2)["state"]], ["held", "done"]);
}

//! The records and the item digest reproduce what the released version wrote.

use crate::support::{World, project_root};
use aidlc::adapters::records::{Stored, decode_json, encode_json};
use aidlc::model::{Entry, Execution, Outcome, Progress, Queue};
use serde_json::Value;
use std::fs;

/// Asserts that `actual` has every value of `expected`. It may have keys that were added since.
fn assert_superset(actual: &Value, expected: &Value, pointer: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, value) in expected {
                let pointer = format!("{pointer}/{key}");
                assert_superset(actual.get(key).unwrap_or_else(|| panic!("{pointer} is missing")), value, &pointer);
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_superset(actual, expected, &format!("{pointer}/{index}"));
            }
        }
        _ => assert_eq!(actual, expected, "at {pointer}"),
    }
}

fn assert_round_trips<T: Stored>(documents: impl IntoIterator<Item = Value>) {
    let mut document_count = 0;
    for document in documents {
        let encoded = encode_json(&decode_json::<T>(document.to_string()).unwrap()).unwrap();
        assert_superset(&parse_json(&encoded), &document, std::any::type_name::<T>());
        document_count += 1;
    }
    assert!(document_count > 0, "no fixture has a {}", std::any::type_name::<T>());
}

fn parse_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// The content of each fixture's file of this name.
fn read_fixture_files(file_name: &str) -> Vec<String> {
    let entries = walkdir::WalkDir::new(project_root().join("tests/formats/1")).into_iter().flatten();
    entries
        .filter(|entry| entry.file_name() == file_name)
        .map(|entry| fs::read_to_string(entry.path()).unwrap())
        .collect()
}

#[test]
fn records_keep_every_released_key_and_value() {
    let (mut queues, mut executions) = (Vec::new(), Vec::new());
    for dump in read_fixture_files("state.sql") {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        database.execute_batch(&dump).unwrap();
        for (table, documents) in [("queue", &mut queues), ("flights", &mut executions)] {
            let mut statement = database.prepare(&format!("SELECT doc FROM {table}")).unwrap();
            let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
            documents.extend(rows.map(|text| parse_json(&text.unwrap())));
        }
    }
    assert_round_trips::<Queue>(queues);
    assert_round_trips::<Execution>(executions);

    let ledger = read_fixture_files("ledger.txt").concat();
    assert_round_trips::<Entry>(ledger.lines().map(|line| parse_json(line.split_once(' ').unwrap().1)["entry"].take()));

    let manifests: Vec<_> = read_fixture_files("files.json").iter().map(|text| parse_json(text)).collect();
    let list_job_files = |suffix: &'static str| {
        let files = manifests.iter().flat_map(|manifest| manifest["text_files"].as_object().unwrap());
        files.filter(move |(name, _)| name.ends_with(suffix)).map(|(_, text)| {
            let mut document = parse_json(text.as_str().unwrap());
            document.as_object_mut().unwrap().remove("format");
            document
        })
    };
    assert_round_trips::<Outcome>(list_job_files("/outcome.json"));
    assert_round_trips::<Progress>(list_job_files("/progress.json"));
}

#[test]
fn item_digests_equal_the_released_ones() {
    const EVERY_CONSTRAINT: &str = r#"type: bug
dependencies: [3]
parent: 3
allowed_paths: [src/**, docs/**, out.txt]
forbidden_paths: [src/é.rs]
checks: [test]
docs: [docs/a.md]
outputs: [out.txt]
stop_if: [a "quoted" word]
escalate_if: [unsure]
next: review
role: worker
agent: small
risk: medium
data_class: internal
human_review: true
budget_usd: 2
slots: 1
slots_reason: comparison
defer_release: true"#;
    let world = World::with_items(&[1]);
    world.set("agents.small.command", "'true'").set("agents.small.data_classes", "['internal']");
    world.item(2, EVERY_CONSTRAINT);
    world.commit(&[("backlog/3.md", "---\ntitle: Item 3\nstatus: done\n---\n")]);
    for (id, expected) in [(1, "4d6ad453ab32a737cbd16a346db0d255"), (2, "0c3b0fcc1b623331cf1e97c4c1294db9")] {
        assert_eq!(world.json(&format!("work claim {id}"))["packet"]["digest"], expected, "item {id}");
    }
}

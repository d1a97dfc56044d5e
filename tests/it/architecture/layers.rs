//! Which module may import which.

use super::references::{Reference, list_references};
use crate::support::project_root;
use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};
use std::collections::BTreeSet;

/// A layer imports only from those before it.
const LAYERS: [&str; 12] = [
    "util",
    "model",
    "config",
    "ports",
    "formats",
    "policy",
    "rules",
    "scheduler",
    "adapters",
    "app",
    "dashboard",
    "cli",
];
const PURE_LAYERS: [&str; 3] = ["model", "policy", "rules"];
/// These do not import each other, and `rules/shared` imports none of them.
const RULE_GROUPS: [&str; 3] = ["item", "repository", "commands"];
/// Paths that do I/O, or read a clock or a random source. Each includes everything below it.
const IMPURE_PATHS: &str = "std::fs std::io std::process std::env std::thread std::net std::os std::time::Instant \
    std::time::SystemTime jiff::Timestamp::now jiff::Zoned::now fastrand getrandom tokio octocrab reqwest rusqlite nix \
    tempfile walkdir print println eprint eprintln dbg crate::util::files crate::util::fs crate::util::process \
    crate::util::background";
/// Plain data below `IMPURE_PATHS`.
const PURE_PATHS: &str = "std::io::Error std::io::ErrorKind";

fn borrow_segments(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

fn find_broken_rule(reference: &Reference) -> Option<&'static str> {
    let (source, target) = (borrow_segments(&reference.source), borrow_segments(&reference.target));
    let is_below = |paths: &str| paths.split(' ').any(|path| target.starts_with(&path.split("::").collect::<Vec<_>>()));
    if PURE_LAYERS.contains(&source[1]) && is_below(IMPURE_PATHS) && !is_below(PURE_PATHS) {
        return Some("I/O in a pure layer");
    }
    let ["crate", target_layer, ..] = target[..] else { return None };
    let get_rank = |layer| LAYERS.iter().position(|known| *known == layer);
    let (Some(source_rank), Some(target_rank)) = (get_rank(source[1]), get_rank(target_layer)) else {
        return Some("a module that LAYERS lacks");
    };
    match (&source[1..], &target[1..]) {
        _ if target_rank > source_rank => Some("an import from a later layer"),
        (["adapters", ..], ["policy" | "rules" | "scheduler", ..]) => Some("an adapter imports decision logic"),
        (["rules", from, ..], ["rules", to, ..])
            if from != to && RULE_GROUPS.contains(to) && (RULE_GROUPS.contains(from) || *from == "shared") =>
        {
            Some("an import between rule groups")
        }
        _ => None,
    }
}

/// The unit that may not be part of a cycle: a directory of `adapters`, or a file of `policy` or of a rule group.
fn get_cycle_unit(file: &[String]) -> Option<&[String]> {
    match borrow_segments(file)[..] {
        ["crate", "adapters", _, ..] => Some(&file[..3]),
        ["crate", "policy", ..] => Some(file),
        ["crate", "rules", group, ..] if group == "shared" || RULE_GROUPS.contains(&group) => Some(file),
        _ => None,
    }
}

fn list_violations(sources: &[(String, String)]) -> Vec<String> {
    let references = list_references(sources);
    let mut violations = BTreeSet::new();
    let mut graph = DiGraphMap::<&[String], &Reference>::new();
    let describe =
        |reference: &Reference| format!("{} -> {}", reference.source[1..].join("/"), reference.target.join("::"));
    for reference in &references {
        if let Some(rule) = find_broken_rule(reference) {
            violations.insert(format!("{rule}: {}", describe(reference)));
        }
        if let (Some(from), Some(to)) = (get_cycle_unit(&reference.source), get_cycle_unit(&reference.target_file))
            && from != to
        {
            graph.add_edge(from, to, reference);
        }
    }
    for cycle in tarjan_scc(&graph) {
        let edges = graph.all_edges().filter(|(from, to, _)| cycle.contains(from) && cycle.contains(to));
        violations.extend(edges.map(|(_, _, reference)| format!("an import cycle: {}", describe(reference))));
    }
    violations.into_iter().collect()
}

#[test]
fn the_source_follows_the_layers() {
    let root = project_root().join("src");
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let entry = entry.unwrap();
        let path = entry.path().strip_prefix(&root).unwrap().display().to_string();
        if path.ends_with(".rs") && !["lib.rs", "main.rs", "fixture.rs"].contains(&path.as_str()) {
            sources.push((path, std::fs::read_to_string(entry.path()).unwrap()));
        }
    }
    assert!(!sources.is_empty());
    let violations = list_violations(&sources);
    assert!(violations.is_empty(), "move the code, or pass the value in:\n{}", violations.join("\n"));
}

/// Asserts that `files` break exactly the `expected` rules.
#[track_caller]
fn assert_violations(files: &[(&str, &str)], expected: &[&str]) {
    let sources: Vec<_> = files.iter().map(|&(path, text)| (path.into(), text.into())).collect();
    let violations = list_violations(&sources);
    let rules: Vec<_> = violations.iter().map(|violation| violation.split_once(": ").unwrap().0).collect();
    assert_eq!(rules, expected, "{files:?} gave {violations:#?}");
}

#[test]
fn each_form_of_a_forbidden_reference_is_found() {
    const LATER_LAYER: &str = "an import from a later layer";
    const IMPURE: &str = "I/O in a pure layer";
    for (path, text, expected) in [
        ("model/a.rs", "use crate::{util::text, config::{Config}};", LATER_LAYER),
        ("model/a.rs", "use super::super::cli::*;", LATER_LAYER),
        ("model/mod.rs", "mod inner { fn f() { super::super::app::run() } }", LATER_LAYER),
        ("model/a.rs", "fn f(_: Vec<crate::ports::Store>) {}", LATER_LAYER),
        ("model/a.rs", r#"fn f() { format!("{}", crate::app::run()); }"#, LATER_LAYER),
        ("extra/a.rs", "use crate::model::Item;", "a module that LAYERS lacks"),
        ("adapters/git/a.rs", "use crate::policy::gate;", "an adapter imports decision logic"),
        ("rules/item/a.rs", "use super::super::commands::retry;", "an import between rule groups"),
        ("rules/shared/a.rs", "use crate::rules::item::merge;", "an import between rule groups"),
        ("policy/a.rs", "use std::{fmt, fs};", IMPURE),
        ("rules/a.rs", "use jiff::Timestamp as Time; fn f() { Time::now(); }", IMPURE),
        ("model/a.rs", "fn f() { println!(); }", IMPURE),
    ] {
        assert_violations(&[(path, text)], &[expected]);
    }
}

#[test]
fn cycles_are_found_through_re_exports() {
    const CYCLE: [&str; 2] = ["an import cycle"; 2];
    assert_violations(
        &[
            ("adapters/git/a.rs", "use crate::adapters::jobs::b;"),
            ("adapters/git/mod.rs", ""),
            ("adapters/jobs/b.rs", "use crate::adapters::git::Mirror;"),
        ],
        &CYCLE,
    );
    for directory in ["policy", "rules/shared"] {
        let [parent, first, second] = ["mod", "a", "b"].map(|name| format!("{directory}/{name}.rs"));
        let mut files = [
            (&*parent, "mod a; mod b; pub use a::A; pub use b::B;"),
            (&first, "use super::B;"),
            (&second, "use super::A;"),
        ];
        assert_violations(&files, &CYCLE);
        files[2].1 = "";
        assert_violations(&files, &[]);
    }
}

#[test]
fn strings_comments_and_test_modules_are_not_references() {
    let text = r#"/// crate::cli::run
        fn f() { format!("std::fs"); }
        #[cfg(test)] mod tests { use crate::app::App; }"#;
    assert_violations(&[("model/a.rs", text)], &[]);
}

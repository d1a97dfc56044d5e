//! A whole handoff as one document, so that it can be judged offline.

use super::gate::{self, Verdict};
use super::violation::{Rule, Violation};
use crate::config::Config;
use crate::model::{ChangeKind, Evidence, FileChange, Inspection, Item};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handoff {
    #[serde(default)]
    pub about: String,
    /// The verdict that a conformance case must get.
    pub expect: Option<String>,
    pub packet: serde_json::Value,
    pub evidence: Option<serde_json::Value>,
    /// The measured changes. Without them, only the packet is judged.
    pub changes: Option<Vec<FileChange>>,
    /// The measured result of each check.
    #[serde(default)]
    pub checks: BTreeMap<String, bool>,
    /// Whether a pull request has been opened.
    #[serde(default)]
    pub pull_request: bool,
    /// The text of each item that a planner added, by path.
    #[serde(default)]
    pub items: BTreeMap<String, String>,
}

/// The verdict's code, and its reason. `children` are the handoff's items, parsed.
pub fn evaluate_handoff(handoff: &Handoff, children: Vec<Item>, config: &Config) -> (String, String) {
    let packet = match super::packet::parse(&handoff.packet) {
        Ok(packet) => packet,
        Err(why) => return ("bad_packet".into(), why),
    };
    let Some(files) = handoff.changes.clone() else { return ("valid".into(), String::new()) };
    let evidence = handoff
        .evidence
        .as_ref()
        .map_or(Err("there is none".into()), |evidence| Evidence::parse(&evidence.to_string()));
    let unpassed = packet.checks.iter().find(|check| handoff.checks.get(&check.name) != Some(&true));
    let added_directories = infer_added_directories(&files);
    let inspection = Inspection { files, children, added_directories, ..Inspection::default() };
    let refusal = match (gate::evaluate_work(&packet, &evidence, &inspection, config), unpassed) {
        (Verdict::Pass(accepted), None) => {
            return accepted.needs_person.map_or(("accept".into(), String::new()), |why| ("needs_person".into(), why));
        }
        (Verdict::Pass(_), Some(check)) => {
            Violation { rule: Rule::CheckFailed, detail: format!("`{}` has not passed", check.name) }
        }
        (Verdict::Fail(violation), _) => violation,
        (Verdict::Blocked(detail) | Verdict::Secret(detail), _) => Violation { rule: Rule::Blocked, detail },
    };
    match handoff.pull_request {
        true => ("premature_pull_request".into(), refusal.to_string()),
        false => (refusal.rule.to_string(), refusal.detail),
    }
}

/// A handoff has no base to compare with, so a directory counts as added if every change in it is an addition.
fn infer_added_directories(files: &[FileChange]) -> Vec<String> {
    let list_parents = |is_added: bool| -> BTreeSet<_> {
        let selected = files.iter().filter(|file| (file.kind == ChangeKind::Added) == is_added);
        selected.flat_map(|file| file.path.match_indices('/').map(|(index, _)| file.path[..index].to_owned())).collect()
    };
    list_parents(true).difference(&list_parents(false)).cloned().collect()
}

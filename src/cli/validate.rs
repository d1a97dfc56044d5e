//! `validate`: items, packets, evidence and handoffs, offline.

use super::output::{self, BAD, GOOD, PLAIN, Page};
use crate::config::{self, Config};
use crate::formats::items::{MAX_ITEM_BYTES, Project, add_archived_dependencies, has_item_name, parse_file};
use crate::model::error::{Error, Exit, Result};
use crate::model::{Catalog, Evidence, Item, Status};
use crate::policy::{handoff, packet};
use crate::util::files::{OnDisk, read_text};
use serde_json::Value;
use std::path::{Path, PathBuf};

const MAX_JSON_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Item files, JSON files or folders of them [default: the checkout's backlog]
    paths: Vec<PathBuf>,
}

#[derive(serde::Serialize)]
struct Finding {
    path: String,
    ok: bool,
    verdict: String,
    reason: String,
}

pub fn run(config_path: Option<&Path>, args: Args, json: bool) -> Result<Exit> {
    let loaded = config::find(config_path).ok().map(|path| config::load(&path)).transpose()?;
    let checkout =
        loaded.as_ref().and_then(|(config, places)| crate::app::users_checkout(config, places)).unwrap_or_default();
    let config = loaded.map(|(config, _)| config).unwrap_or_default();
    let project = Project::read(&config, &OnDisk(&checkout));
    let is_whole_backlog = args.paths.is_empty();

    let mut findings = Vec::new();
    let mut items = Vec::new();
    for root in if is_whole_backlog { vec![checkout.join(&config.backlog.dir)] } else { args.paths } {
        for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
            let entry = entry.map_err(|error| Error::usage(error).hint("name the files or folders to validate"))?;
            let path = entry.path().strip_prefix(&checkout).unwrap_or(entry.path()).display().to_string();
            let is_named = entry.depth() == 0;
            if entry.file_type().is_dir() {
                continue;
            } else if path.to_lowercase().ends_with(".json") && !is_whole_backlog {
                findings.push(judge_json(entry.path(), path, &project, &config));
            } else if is_named || project.is_item(&path) {
                let unreadable = |error| Item {
                    status: Status::Invalid(format!("{path}:1: {error}")),
                    ..parse_file(&path, b"", &project, &config)
                };
                let text = read_text(entry.path(), MAX_ITEM_BYTES as u64);
                items.push(
                    text.map_or_else(unreadable, |text| parse_file(&path, text.as_bytes(), &project, &config)).into(),
                );
            }
        }
    }
    if is_whole_backlog {
        let parse_entry = |entry: walkdir::DirEntry| {
            let path = entry.path().strip_prefix(&checkout).ok()?.to_str().filter(|path| has_item_name(path))?;
            Some(
                parse_file(path, read_text(entry.path(), MAX_ITEM_BYTES as u64).ok()?.as_bytes(), &project, &config)
                    .into(),
            )
        };
        let archive = walkdir::WalkDir::new(checkout.join(project.get_archive_directory())).into_iter().flatten();
        add_archived_dependencies(&mut items, || Ok::<_, Error>(archive.filter_map(parse_entry).collect()))?;
    }
    let catalog = Catalog::new(items);
    for item in catalog.items() {
        let fault = match &item.status {
            Status::Invalid(why) => Some(why.clone()),
            Status::Done => None,
            _ => catalog.broken_link(item).filter(|_| is_whole_backlog),
        };
        let verdict = if fault.is_some() { "invalid" } else { "valid" };
        findings.push(Finding {
            path: item.origin.to_string(),
            ok: fault.is_none(),
            verdict: verdict.into(),
            reason: fault.unwrap_or_default(),
        });
    }
    print(&findings, json);
    Ok(if findings.iter().all(|finding| finding.ok) { Exit::Fine } else { Exit::Error })
}

fn judge_json(file: &Path, path: String, project: &Project, config: &Config) -> Finding {
    let mut expected = None;
    let mut judge = || {
        let text = read_text(file, MAX_JSON_BYTES).map_err(|error| error.to_string())?;
        let json: Value =
            serde_json::from_str(crate::util::text::without_bom(&text)).map_err(|error| error.to_string())?;
        if json.get("packet").is_none() {
            let checked = if json.get("title").is_some() {
                packet::parse(&json).map(drop)
            } else {
                Evidence::parse(&text).map(drop)
            };
            return checked.map(|()| ("valid".into(), String::new()));
        }
        let case: handoff::Handoff = serde_json::from_value(json).map_err(|error| error.to_string())?;
        expected.clone_from(&case.expect);
        Ok(handoff::evaluate_handoff(
            &case,
            case.items.iter().map(|(path, text)| parse_file(path, text.as_bytes(), project, config)).collect(),
            config,
        ))
    };
    let (verdict, mut reason) = judge().unwrap_or_else(|why| ("invalid".into(), why));
    let ok = expected
        .as_ref()
        .map_or(["valid", "accept", "needs_person"].contains(&verdict.as_str()), |expected| *expected == verdict);
    reason.extend(expected.filter(|_| !ok).map(|expected| format!(" (expected {expected})")));
    Finding { path, ok, verdict, reason }
}

fn print(findings: &[Finding], json: bool) {
    if json {
        return output::json(&serde_json::json!({"results": findings}));
    }
    let mut page = Page::default();
    for finding in findings.iter().filter(|finding| finding.verdict != "valid" || !finding.ok) {
        let place =
            if finding.reason.starts_with(&finding.path) { String::new() } else { format!("{}: ", finding.path) };
        page.add(if finding.ok { GOOD } else { BAD }, format!("{} ", finding.verdict))
            .end(PLAIN, place + &finding.reason);
    }
    let faults = findings.iter().filter(|finding| !finding.ok).count();
    page.end(PLAIN, format!("{} checked, {faults} at fault.", crate::util::text::pluralize(findings.len(), "file")))
        .print();
}

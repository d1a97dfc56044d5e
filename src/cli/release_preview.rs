//! `release now --dry-run`, and what every dry run prints for a release.

use super::dry_run;
use super::output::{self, say};
use crate::adapters::dry_run::MemoryStore;
use crate::adapters::git::Mirror;
use crate::app::App;
use crate::model::error::{Exit, Result};
use crate::model::{Oid, PortResult, ReleasePlan, Version};
use crate::policy::release::needs_prepare;
use crate::ports::Repository;
use crate::rules::commands::release;
use crate::scheduler::{Scheduler, TokioExecutor, Wiring};
use serde::Serialize;
use std::{fmt, rc::Rc};

#[derive(Serialize)]
pub struct TagPreview {
    pub version: Version,
    pub tag: String,
    previous_tag: Option<String>,
    /// Empty without `release.packages`.
    packages: Vec<String>,
    pub notes: String,
}

impl fmt::Display for TagPreview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  Would release version {} with the tag {} and these notes:\n", self.version, self.tag)?;
        self.notes.lines().try_for_each(|line| writeln!(f, "{}", format!("    {line}").trim_end()))
    }
}

/// Each tag of `plan`, in the order of its release, with the notes that `commit` has for it.
pub fn list_tag_previews(mirror: &Mirror, plan: &ReleasePlan, commit: Oid) -> PortResult<Vec<TagPreview>> {
    let mut previews = Vec::new();
    for first in plan.list_tagged_bumps() {
        let bumps = plan.list_bumps_with_tag(&first.tag);
        previews.push(TagPreview {
            version: first.version.clone(),
            tag: first.tag.clone(),
            previous_tag: first.previous_tag.clone(),
            notes: mirror.read_notes(&commit, &bumps)?,
            packages: bumps.into_iter().filter_map(|bump| bump.package).collect(),
        });
    }
    Ok(previews)
}

pub fn print_preview(real: &App) -> Result<Exit> {
    let scratch = crate::adapters::scratch::create_directory("dry-run")?;
    let (app, mut state) = dry_run::create_reader(real, scratch.path())?;
    let is_halted = state.queue.halted().is_some_and(|halt| halt.code.is_release_halt());
    state.queue.release_wanted = true;
    let wiring = Wiring { config: app.config.clone(), ports: app.ports()?, listener: Box::new(|_, _| ()) };
    let (store, executor) = (Rc::new(MemoryStore(state.into())), Box::new(TokioExecutor::new(app.clock.alarm())));
    let preview =
        Scheduler::new(wiring, app.clock.clone(), store, executor)?.run_ledger_command(release::preview_release)?;
    let (tags, diff) = match &preview {
        Some((plan, change)) => (list_tag_previews(&app.mirror, plan, change.commit)?, app.mirror.diff(*change)?),
        None => Default::default(),
    };
    let omits_prepare = preview.is_some_and(|(plan, _)| needs_prepare(&plan, &app.config));
    if app.json {
        output::json(&serde_json::json!({"releases": tags, "diff": diff, "omits_prepare": omits_prepare}));
    } else if tags.is_empty() && is_halted {
        say("Dry run: the last release is halted, and nothing is newer. Run `aidlc release resume` to finish it.");
    } else if tags.is_empty() {
        say("Dry run: nothing is left to release.");
    } else {
        say("Dry run: nothing is pushed, tagged or published.\n");
        tags.iter().for_each(say);
        say(diff.replace("\r\n", "\n").trim_end());
        if omits_prepare {
            say("\nA dry run does not run `prepare`, so its changes are not shown.");
        }
    }
    Ok(Exit::Fine)
}

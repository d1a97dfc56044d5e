//! `logs`.

use super::output::{self, BOLD, PLAIN, Page};
use crate::app::App;
use crate::app::queries::{AttemptLog, get_job_progress, list_logs};
use crate::model::error::{Error, Result};
use crate::model::{ItemId, LogRange};
use std::collections::{HashMap, HashSet};

#[derive(clap::Args)]
pub struct Args {
    id: ItemId,
    /// Which competitor, where the item has several slots
    #[arg(long, value_name = "N")]
    slot: Option<u8>,
    /// Keep printing while the item's jobs run
    #[arg(short, long)]
    follow: bool,
    /// Print the agent's own output instead of the transcript
    #[arg(long)]
    raw: bool,
}

pub fn run(app: &App, args: Args) -> Result<()> {
    let (database, _) = app.stored()?;
    let known = database.items_like(&args.id)?;
    let id = args.id.among(known.iter());
    let jobs = app.ports()?.jobs;
    let mut offsets = HashMap::new();
    let mut results_told = HashSet::new();
    let mut last_named = None;
    loop {
        let execution = database.find_latest_execution(id, args.slot)?;
        let execution = execution.ok_or_else(|| {
            Error::new(format!("item {id} has had no attempt here")).hint("`aidlc list` shows where it stands")
        })?;
        let has_driver = crate::util::files::is_locked(&app.config.state_dir.join(crate::app::queries::RUN_LOCK));
        let job_runs = get_job_progress(&execution, &*jobs).is_running;
        let follows = args.follow && (job_runs || has_driver && execution.is_under_way());
        let mut logs = Vec::new();
        for entry in list_logs(&*jobs, &execution, args.raw)? {
            let offset = offsets.entry(entry.log.location.clone()).or_default();
            let chunk = jobs.read_log(&entry.log, &LogRange::FromOffset(*offset))?;
            *offset = chunk.end_offset;
            logs.push((entry, chunk.text));
        }
        if app.json && !args.follow {
            let logs: Vec<_> = logs.into_iter().map(|(entry, text)| as_json(&entry, text)).collect();
            output::json(&serde_json::json!({"logs": logs}));
            return Ok(());
        }
        for (entry, text) in logs {
            let log = &entry.log;
            let is_news = log.result.is_some() && results_told.insert(log.location.clone());
            if text.is_empty() && !is_news {
                continue;
            }
            let mut page = Page::default();
            if app.json {
                output::json(&as_json(&entry, text));
            } else {
                if last_named.replace(log.location.clone()).as_ref() != Some(&log.location) || is_news {
                    page.end(BOLD, format!("== {}", entry.format_heading()));
                }
                page.add(PLAIN, text);
            }
            if !page.print() {
                return Ok(());
            }
        }
        if !follows {
            return Ok(());
        }
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}

fn as_json(AttemptLog { attempt, log }: &AttemptLog, text: String) -> serde_json::Value {
    serde_json::json!({"attempt": attempt, "name": log.name, "result": log.result, "path": log.location, "text": text})
}

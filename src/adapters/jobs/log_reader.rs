//! Finds and reads the logs in a job's directory.

use super::JobDirectory;
use crate::model::{ErrorContext, ExitReason, ItemId, JobLog, LogChunk, LogRange, Outcome, PortResult};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

pub fn list_logs(directory: &JobDirectory, is_raw: bool) -> Vec<JobLog> {
    let has_transcript = !is_raw && directory.has(JobDirectory::TRANSCRIPT);
    let agent_log = if has_transcript { JobDirectory::TRANSCRIPT } else { JobDirectory::LOG };
    let mut entries: Vec<_> = walkdir::WalkDir::new(&directory.0).into_iter().flatten().collect();
    entries.sort_by_cached_key(|entry| entry.metadata().ok().and_then(|file| file.created().or(file.modified()).ok()));
    let get_relative_path = |entry: &walkdir::DirEntry| {
        entry.path().strip_prefix(&directory.0).unwrap_or(entry.path()).display().to_string()
    };
    let last_candidate = entries.iter().filter_map(|entry| parse_candidate_number(&get_relative_path(entry))).max();
    let mut logs = Vec::new();
    for entry in &entries {
        let path = get_relative_path(entry);
        let Some(name) = (if path == agent_log { Some("agent") } else { path.strip_suffix(".log") }) else { continue };
        let is_superseded = parse_candidate_number(name).is_some_and(|number| Some(number) != last_candidate);
        let result =
            read_result(entry.path(), name).map(|result| if is_superseded { result + "; superseded" } else { result });
        logs.push(JobLog { name: name.into(), location: entry.path().display().to_string(), result });
    }
    logs
}

/// A log that was deleted since it was listed is empty.
pub fn read_log(log: &JobLog, range: LogRange) -> PortResult<LogChunk> {
    let context = format_args!("read {}", log.location);
    let mut file = match File::open(&log.location) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(LogChunk::default()),
        file => file.context(context)?,
    };
    let offset = match range {
        LogRange::FromOffset(offset) => offset,
        LogRange::LastBytes(count) => file.metadata().context(context)?.len().saturating_sub(count),
    };
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_to_end(&mut bytes)).context(context)?;
    Ok(LogChunk { text: String::from_utf8_lossy(&bytes).into_owned(), end_offset: offset + bytes.len() as u64 })
}

fn parse_candidate_number(name: &str) -> Option<u64> {
    name.strip_prefix("candidate-")?.split('/').next()?.parse().ok()
}

/// A job's outcome is that of its last command. Those before it finished, though an agent may follow a failed setup.
fn read_result(log: &Path, name: &str) -> Option<String> {
    let outcome: Outcome = JobDirectory(log.parent()?.into()).read(JobDirectory::OUTCOME).ok()??;
    let is_last = name.rsplit('/').next() == Some(ItemId::from_words(&outcome.command).as_str());
    match outcome.ending {
        ExitReason::Finished if name == "agent" => Some(ExitReason::Finished.to_string()),
        ending if is_last && ending != ExitReason::Finished => Some(ending.to_string()),
        _ => parse_candidate_number(name).map(|_| "passed".into()),
    }
}

//! Clears what aidlc created and nobody needs any more. Nothing of an item that is in flight or on hold is touched.

use crate::adapters::git::Mirror;
use crate::adapters::store::Database;
use crate::adapters::store::ownership::{
    get_file_name, is_attempt_directory, is_cached_response, is_job_workspace, is_publish_directory,
};
use crate::adapters::workspace::{BuildCache, Pool, Trash};
use crate::config::Config;
use crate::model::{DAY, ErrorContext, ItemId, JobId, Phase, PortResult};
use crate::ports::Store;
use crate::util::files::{inside, remove_tree};
use std::path::{Path, PathBuf};
use std::{fs, time::Duration};

const LAST_CLEARED: &str = "last-cleared";

fn is_older(path: &Path, age: Duration) -> bool {
    path.symlink_metadata()
        .and_then(|found| found.modified())
        .is_ok_and(|changed| changed.elapsed().is_ok_and(|elapsed| elapsed >= age))
}

/// Removes `children`, and `parent` if that leaves it empty.
fn remove_children(parent: &Path, children: &[PathBuf]) -> PortResult<()> {
    for child in children {
        remove_tree(child).context(format_args!("remove {}", child.display()))?;
        let _ = fs::remove_dir(parent);
    }
    Ok(())
}

/// Does its work at most once a day. The caller holds the run lock.
pub fn clear_old(config: &Config, mirror: &Mirror) -> PortResult<()> {
    let root = &config.state_dir;
    let keep = DAY * config.limits.keep_days;
    let marker = root.join(LAST_CLEARED);
    let is_first_run = !marker.exists();
    if !is_first_run && !is_older(&marker, DAY) {
        return Ok(());
    }
    fs::write(&marker, "").context("note the clearing")?;
    let database = Database::open(root)?;
    let state = database.load()?;
    let is_expired = |path: &PathBuf| is_older(path, keep);
    for path in inside(&root.join("http")).filter(is_expired).filter(|path| is_cached_response(path)) {
        let _ = fs::remove_file(path);
    }
    if state.queue.merge_lock.is_none() {
        for version in inside(&root.join("releases")) {
            let jobs: Vec<_> = inside(&version).filter(is_expired).filter(|path| is_publish_directory(path)).collect();
            let _ = remove_children(&version, &jobs);
        }
    }
    // Worktrees and caches go with their jobs. What is left with no job running was orphaned.
    if state.executions.iter().all(|execution| !execution.is_active()) && state.queue.merge_lock.is_none() {
        for path in inside(&root.join("work")).filter(is_expired).filter(|path| is_job_workspace(path)) {
            let _ = remove_tree(&path);
        }
    }
    let _ = Pool::new(root).remove_idle_slots(&Trash::new(root.join("trash")), |path| is_older(path, keep));
    let cache = BuildCache::locate(root);
    if config.workspace.cache.is_empty() {
        let _ = BuildCache::new(&cache).clear();
    }
    let mut merged_work = Vec::new();
    for directory in inside(&root.join("items")) {
        let Ok(item) = get_file_name(&directory).parse::<ItemId>() else { continue };
        let attempts: Vec<_> = inside(&directory).filter(|path| is_attempt_directory(path, &item)).collect();
        let is_in_flight = state.executions.iter().any(|execution| *execution.item() == item);
        if is_in_flight || attempts.is_empty() || !attempts.iter().all(is_expired) {
            continue;
        }
        // Work that was never merged keeps its ref for good.
        if let Some(execution) =
            database.find_latest_execution(&item, None)?.filter(|execution| matches!(execution.phase, Phase::Done(_)))
        {
            merged_work
                .extend(execution.attempts.iter().map(|attempt| JobId::of_attempt(&item, &attempt.id).work_ref()));
        }
        remove_children(&directory, &attempts)?;
    }
    if is_first_run { Ok(()) } else { mirror.delete_refs(&merged_work) }
}

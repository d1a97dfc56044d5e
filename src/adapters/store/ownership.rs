//! Recognizes what aidlc created in the state directory, which may also hold the user's own files.

use crate::adapters::jobs::JobDirectory;
use crate::model::ItemId;
use crate::model::error::{Error, Result};
use crate::util::files;
use std::path::Path;

pub fn get_file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_real_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Whether `path`, in `http/`, is a cached response.
pub fn is_cached_response(path: &Path) -> bool {
    is_hex(get_file_name(path), 32) && files::read_cache::<serde_json::Map<_, _>>(path).is_some()
}

/// Whether `path`, in `work/`, holds a job's worktree.
pub fn is_job_workspace(path: &Path) -> bool {
    is_hex(get_file_name(path), 10) && is_real_directory(path) && path.join("repo").is_dir()
}

/// Whether `path`, in `releases/VERSION/`, is a publish job's directory.
pub fn is_publish_directory(path: &Path) -> bool {
    get_file_name(path).starts_with("publish-") && is_real_directory(path) && path.join(JobDirectory::LOCK).exists()
}

/// Whether `path`, in `items/ID/`, is an attempt's directory: `ID-HASH` or `ID-HASH-NUMBER`, with a job in it.
pub fn is_attempt_directory(path: &Path, item: &ItemId) -> bool {
    let Some(suffix) = get_file_name(path).strip_prefix(&format!("{}-", item.slug())) else { return false };
    let (hash, number) = suffix.split_once('-').unwrap_or((suffix, "0"));
    let has_job = path.join(JobDirectory::LOCK).exists()
        || files::inside(path).any(|child| get_file_name(&child).starts_with("candidate-"));
    is_hex(hash, 6) && number.parse::<u32>().is_ok() && is_real_directory(path) && has_job
}

/// Fails if the user's own data is at a path whose whole content aidlc manages.
pub(super) fn verify_reserved_paths(state_dir: &Path) -> Result<()> {
    // aidlc names what it moves to the trash with a random `u64`, and deletes directories only.
    let is_discarded = |path: &Path| get_file_name(path).parse::<u64>().is_ok_and(|number| number > u32::MAX.into());
    let in_trash = files::inside(&state_dir.join("trash"))
        .find(|path| !is_discarded(path) && (path.is_dir() || path.is_symlink()));
    let mirror = state_dir.join("mirror.git");
    let is_foreign_mirror =
        mirror.join("HEAD").exists() && !mirror.join(crate::adapters::git::Mirror::LOCK_FILE).exists();
    match in_trash.or(is_foreign_mirror.then_some(mirror)) {
        Some(path) => Err(Error::usage(format!(
            "aidlc did not create {}, but would delete or overwrite its content",
            path.display()
        ))
        .hint("move it, or set `state_dir` to a directory of its own")),
        None => Ok(()),
    }
}

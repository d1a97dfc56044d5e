//! Ties a state directory to one repository, so that its work is never merged into another.

use super::identity::Identity;
use crate::adapters::git::Mirror;
use crate::adapters::git::checkout::local_path;
use crate::adapters::git::remote_url::{is_same_repository, remove_credentials};
use crate::config::quote;
use crate::model::error::{Error, Result};
use std::path::{Path, PathBuf};

/// Fails if `state_dir` belongs to a repository other than the one that `mirror` is configured for. Writes nothing.
pub fn verify(state_dir: &Path, mirror: &Mirror) -> Result<()> {
    let configured = remove_credentials(mirror.url());
    let recorded = mirror.read_recorded_url()?;
    let is_same = match &recorded {
        Some(recorded) => {
            is_same_repository(recorded, &configured)
                || is_relocated(state_dir, recorded, &configured) && mirror.is_last_fetch_in_local_remote()
        }
        None => !mirror.has_fetched() || !mirror.has_only_other_urls() || mirror.is_last_fetch_in_local_remote(),
    };
    if is_same {
        return Ok(());
    }
    let recorded = recorded.map_or("a repository at another URL".into(), |url| format!("the repository {url}"));
    let cause =
        format!("the state directory {} belongs to {recorded}, but `repo.url` is {configured}", state_dir.display());
    Err(Error::usage(cause).hint(format!(
        "give each repository its own `state_dir`. If this is the same repository, moved or renamed, run `echo {} > {}`",
        quote(&configured),
        quote(&mirror.get_url_file().to_string_lossy())
    )))
}

/// Whether a local repository was moved, or was copied in one directory tree with the state directory.
fn is_relocated(state_dir: &Path, recorded: &str, configured: &str) -> bool {
    let (Some(old_path), Some(new_path)) = (local_path(recorded), local_path(configured)) else { return false };
    let is_same_layout = |identity: Identity| {
        strip_common_prefix(identity.get_path(), &old_path) == strip_common_prefix(state_dir, &new_path)
    };
    !old_path.exists() || Identity::read(state_dir).is_some_and(is_same_layout)
}

fn strip_common_prefix(left: &Path, right: &Path) -> [PathBuf; 2] {
    let common_count = left.iter().zip(right).take_while(|(left, right)| left == right).count();
    [left, right].map(|path| path.iter().skip(common_count).collect())
}

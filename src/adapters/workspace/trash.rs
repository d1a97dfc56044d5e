//! Removes folders beside the loop, since a large worktree or build cache takes seconds.

use crate::util::background::Background;
use crate::util::files;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{io, sync::OnceLock, time::Duration};

/// How long the exit of a run waits for the trash to be emptied.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Trash {
    folder: PathBuf,
    emptier: OnceLock<Background<()>>,
}

impl Trash {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, emptier: OnceLock::new() }
    }

    /// The path is free at once. What a killed run leaves in the trash goes with the next folder.
    pub fn discard(&self, path: &Path) -> io::Result<()> {
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => std::fs::create_dir_all(&self.folder)?,
            _ => return files::ignore_missing(std::fs::remove_file(path)),
        }
        // A folder that is read-only, or on another disk, can't be moved.
        if std::fs::rename(path, self.folder.join(fastrand::u64(..).to_string())).is_err() {
            return files::remove_tree(path);
        }
        let folder = self.folder.clone();
        self.emptier.get_or_init(|| Background::start(move |(), _| empty(&folder))).send(());
        Ok(())
    }

    /// Returns once the space is free.
    pub fn empty_now(&self) {
        empty(&self.folder);
    }
}

impl Drop for Trash {
    /// Deleting a few worktrees of 100,000 files can take minutes, so a detached process finishes that.
    fn drop(&mut self) {
        if self.emptier.take().is_some_and(|emptier| !emptier.finish_within(EXIT_TIMEOUT))
            && let Err(error) = spawn_detached_removal(&self.folder)
        {
            tracing::warn!("the next run will empty {}: {error}", self.folder.display());
        }
    }
}

fn spawn_detached_removal(trash: &Path) -> io::Result<()> {
    // A build tool may have made its directories read-only.
    const SCRIPT: &str = r#"rm -rf -- "$@" || { find "$@" -type d -exec chmod u+rwx {} \; ; rm -rf -- "$@"; }"#;
    let paths: Vec<_> = files::inside(&std::path::absolute(trash)?).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", SCRIPT, "sh"])
        .args(paths)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let mut child =
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}

fn empty(trash: &Path) {
    files::inside(trash).for_each(|path| drop(files::remove_tree(&path)));
}

#[cfg(test)]
mod tests {
    use super::Trash;
    use crate::util::{background::Background, files};
    use std::sync::mpsc;
    use std::time::{Duration, Instant};

    #[test]
    fn exit_does_not_wait_for_a_slow_removal_and_the_trash_is_still_emptied() {
        let root = tempfile::tempdir().unwrap();
        let (worktree, trash_path) = (root.path().join("worktree"), root.path().join("trash"));
        std::fs::create_dir_all(worktree.join("src")).unwrap();
        let trash = Trash::new(trash_path.clone());
        // This emptier deletes nothing, and ends only with the test.
        let (_blocker, blocked) = mpsc::channel::<()>();
        trash.emptier.get_or_init(|| Background::start(move |(), _| blocked.recv().unwrap_or_default()));
        trash.discard(&worktree).unwrap();
        assert_eq!(files::inside(&trash_path).count(), 1);

        drop(trash);
        let started = Instant::now();
        while files::inside(&trash_path).next().is_some() {
            assert!(started.elapsed() < Duration::from_secs(180), "nothing emptied the trash");
            std::thread::yield_now();
        }
    }
}

//! The user's own checkout: merging into it, and seeing what it has that the base lacks.

use super::output::{format_stderr, is_fast_forward_failure};
use super::{Git, Mirror};
use crate::model::{MergeOrder, MergeOutcome, Oid, PortResult, Unshared};
use crate::util::cancellation::run_uncancellable;
use std::path::{Path, PathBuf};

pub fn local_path(url: &str) -> Option<PathBuf> {
    if url.starts_with('/') {
        Some(url.into())
    } else {
        url::Url::parse(url).ok()?.to_file_path().ok().filter(|_| url.starts_with("file:"))
    }
}

/// The folder in which the repository at `url` has `branch` checked out, if any.
pub fn of_branch(url: &str, branch: &str) -> PortResult<Option<PathBuf>> {
    let has_worktrees = |path: &PathBuf| [".git", "worktrees", "index"].iter().any(|sign| path.join(sign).exists());
    let Some(repository) = local_path(url).filter(has_worktrees) else { return Ok(None) };
    let listing = Git::as_user(&repository).args(["worktree", "list", "--porcelain", "-z"]).text()?;
    let wanted = format!("branch refs/heads/{branch}");
    let record = listing.split("\0\0").find(|record| record.split('\0').any(|field| field == wanted));
    Ok(record.and_then(|record| record.split('\0').next()?.strip_prefix("worktree ")).map(Into::into))
}

impl Mirror {
    /// Fast-forwards a checkout. Git itself refuses to touch uncommitted or ignored files.
    pub fn merge_into(&self, checkout: &Path, order: &MergeOrder) -> PortResult<MergeOutcome> {
        let git = || {
            Git::as_user(checkout).settings(["merge.autoStash=false", "submodule.recurse=false", "protocol.version=2"])
        };
        let commit = order.commit.to_string();
        self.transfer_lfs("push", order.commit)?;
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        git().args(fetch).args([self.path.as_os_str(), commit.as_ref()]).run()?;
        let head = git().args(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]).text()?;
        if !head.lines().eq([order.parent.to_string(), format!("refs/heads/{}", order.base)]) {
            return Ok(MergeOutcome::NotNow("the checkout has moved".into()));
        }
        // Killing the merge would leave the user's files half updated.
        let merge = git().args(["merge", "--quiet", "--ff-only", "--no-overwrite-ignore", &commit]);
        let output = run_uncancellable(|| merge.output())?;
        if output.status.success() {
            self.record_merge(order);
            return Ok(MergeOutcome::Done(order.commit));
        }
        let stderr = format_stderr(&output.stderr);
        if is_fast_forward_failure(&output.stderr) {
            return Ok(MergeOutcome::NotNow(stderr));
        }
        Ok(MergeOutcome::LocalChanges(format!("can't merge into {}: {stderr}", checkout.display())))
    }
}

/// Files under `dir` that the checkout has and `base` lacks or has otherwise, with the reason.
pub fn unshared(checkout: &Path, dir: &str, base: Oid) -> PortResult<Vec<(String, Unshared)>> {
    let git = || Git::as_user(checkout).env("GIT_LITERAL_PATHSPECS", "1");
    let status =
        git().args(["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--", dir]).text()?;
    let uncommitted =
        status.split_terminator('\0').filter_map(|line| Some((line.get(3..)?.to_owned(), Unshared::Uncommitted)));
    // A checkout that hasn't fetched the base can still be compared with its upstream.
    let ahead_of = |other: &str| {
        git().args(["diff", "--name-only", "-z", "--no-renames", &format!("{other}...HEAD"), "--", dir]).text()
    };
    let ahead = ahead_of(&base.to_string()).or_else(|_| ahead_of("@{upstream}")).unwrap_or_default();
    Ok(ahead.split_terminator('\0').map(|path| (path.to_owned(), Unshared::Unpushed)).chain(uncommitted).collect())
}

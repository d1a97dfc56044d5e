//! Finds where a person's own commits start, even if the base has been rewritten since.

use super::{Git, Mirror};
use crate::model::{Oid, PortResult, RemoteRefs};
use crate::util::git_url::NetworkUrl;
use std::path::Path;

impl Mirror {
    /// The newest state of the base that `tip` contains: as it is now, as it was at the claim, or as the person's
    /// `repository` once fetched it. None if they share no history.
    pub(super) fn find_fork(
        &self,
        tip: Oid,
        remote: &RemoteRefs,
        claim_base: Oid,
        repository: Option<&Path>,
    ) -> PortResult<Option<Oid>> {
        let mut candidates = vec![claim_base];
        if let Some(repository) = repository {
            candidates.extend(self.list_tracked_forks(repository, &remote.base_name, tip)?);
        }
        let mut git = self.git().args(["merge-base", "--all", &tip.to_string(), &remote.base.to_string()]);
        for candidate in candidates {
            if self.has_object(candidate)? {
                git = git.args([candidate.to_string()]);
            }
        }
        let listing = String::from_utf8_lossy(&git.output()?.stdout).into_owned();
        let mut forks = listing.lines().filter_map(|line| line.parse().ok());
        let Some(mut fork) = forks.next() else { return Ok(None) };
        // The person has merged two histories of the base, so neither is their own work.
        for other in forks {
            let (tree, _) = self.merge_trees(fork, other)?;
            fork = self.private_commit(tree, fork, "Merged bases")?;
        }
        Ok(Some(fork))
    }

    /// Where `tip` left each branch of `repository` that tracks the base. Other remotes may hold the person's own work.
    fn list_tracked_forks(&self, repository: &Path, base_name: &str, tip: Oid) -> PortResult<Vec<Oid>> {
        let remotes = Git::as_user(repository).args(["remote", "--verbose"]).text()?;
        let mut forks = Vec::new();
        for (name, url) in remotes.lines().filter_map(|line| line.split_once(" (fetch)")?.0.split_once('\t')) {
            if normalize_url(url, repository) != normalize_url(self.url(), repository) {
                continue;
            }
            let revisions = [format!("refs/remotes/{name}/{base_name}"), tip.to_string()];
            for mode in [None, Some("--fork-point")] {
                forks.extend(Git::as_user(repository).args(["merge-base"]).args(mode).args(&revisions).oid());
            }
        }
        Ok(forks)
    }
}

/// Reduces the URLs of one repository, over any protocol, to one string. A relative path starts at `directory`.
fn normalize_url(url: &str, directory: &Path) -> String {
    let path = super::checkout::local_path(url).unwrap_or_else(|| directory.join(url));
    if let Ok(path) = path.canonicalize() {
        return path.display().to_string();
    }
    NetworkUrl::parse(url).map_or_else(|| url.into(), |url| url.format_name())
}

#[cfg(test)]
mod tests {
    use super::normalize_url;

    #[test]
    fn normalizes_the_protocol_and_keeps_the_owner() {
        let normalize = |url| normalize_url(url, "/nonexistent".as_ref());
        for url in
            ["git@host.invalid:Acme/app.git", "https://me@host.invalid/acme/app/", "ssh://host.invalid:22/acme/app"]
        {
            assert_eq!(normalize(url), "host.invalid/acme/app");
        }
        assert_eq!(normalize("git@host.invalid:me/app.git"), "host.invalid/me/app");
    }
}

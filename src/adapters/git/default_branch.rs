//! The base branch: `repo.base`, or else the remote's default branch, which must not change unnoticed.

use super::Mirror;
use crate::model::{Digest, ErrorContext, PortError, PortErrorKind, PortResult};
use crate::util::files;
use std::fs;
use std::path::{Path, PathBuf};

/// The prefix of the file in the mirror that records the default branch. A digest of the URL follows it.
const RECORD_PREFIX: &str = "base-";

impl Mirror {
    /// `repo.base`, or else the default branch as first recorded.
    pub(super) fn base_name(&self) -> PortResult<&str> {
        match self.find_base_name() {
            Some(name) => Ok(name),
            None => self.record_default_branch(&self.list_heads()?),
        }
    }

    /// The same as `base_name`, or None if that would have to ask the remote.
    pub(super) fn find_base_name(&self) -> Option<&str> {
        if let Some(name) = self.config.repo.base.as_ref().or(self.base_name.get()) {
            return Some(name);
        }
        let name = self.read_recorded_branch(&self.path)?;
        Some(self.base_name.get_or_init(|| name))
    }

    /// Records the default branch in `listing`, the output of `list_heads`.
    pub(super) fn record_default_branch(&self, listing: &str) -> PortResult<&str> {
        let name = select_default_branch(listing, self.is_remote_a_checkout(), None).ok_or_else(|| {
            PortError::local(format!("{} has no default branch: commit to it, or set `repo.base`", self.url()))
        })?;
        files::replace(&self.get_record_path(&self.path), name).context("record the base branch")?;
        Ok(self.base_name.get_or_init(|| name.to_owned()))
    }

    /// The default branch that the mirror at `mirror_path` recorded, under this URL or an earlier one.
    pub(super) fn read_recorded_branch(&self, mirror_path: &Path) -> Option<String> {
        let mut paths = [self.get_record_path(mirror_path)].into_iter().chain(list_records(mirror_path));
        paths.find_map(|path| fs::read_to_string(path).ok())
    }

    /// Called while `repo.base` is set, so that removing the key later adopts the default branch of that time.
    pub(super) fn delete_recorded_branch(&self) -> PortResult<()> {
        list_records(&self.path).try_for_each(fs::remove_file).context("delete the recorded base branch")
    }

    /// Whether the mirror was used with other URLs only. State from before `repository.url` has no other record of it.
    pub fn has_only_other_urls(&self) -> bool {
        !self.get_record_path(&self.path).exists() && list_records(&self.path).next().is_some()
    }

    fn get_record_path(&self, mirror_path: &Path) -> PathBuf {
        mirror_path.join(format!("{RECORD_PREFIX}{}", Digest::of(self.url())))
    }

    /// Lists the remote's HEAD and every branch that could be the base.
    pub(super) fn list_heads(&self) -> PortResult<String> {
        let base = self.config.repo.base.as_ref().or(self.base_name.get()).map(|name| format!("refs/heads/{name}"));
        let args = ["ls-remote", "--symref", self.url(), "HEAD", "refs/heads/main", "refs/heads/master"];
        self.network_text("read", &self.path, |git| git.args(args).args(&base))
    }

    /// Fails if `listing`, from `ls-remote --symref`, shows a default branch other than the recorded one.
    pub(super) fn verify_default_branch(&self, listing: &str) -> PortResult<()> {
        if self.config.repo.base.is_some() {
            return Ok(());
        }
        let recorded = self.base_name()?;
        match select_default_branch(listing, self.is_remote_a_checkout(), Some(recorded)) {
            Some(current) if current != recorded => Err(PortError::new(
                PortErrorKind::BaseChanged,
                format!(
                    "the default branch changed from {recorded} to {current}: set `repo.base` to the branch to work on"
                ),
            )),
            _ => Ok(()),
        }
    }

    fn is_remote_a_checkout(&self) -> bool {
        super::checkout::local_path(self.url()).is_some_and(|path| path.join(".git").exists())
    }
}

fn list_records(mirror_path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::inside(mirror_path)
        .filter(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(RECORD_PREFIX)))
}

fn select_default_branch<'a>(listing: &'a str, is_checkout: bool, recorded: Option<&'a str>) -> Option<&'a str> {
    let find_target = |symref: &str, prefix: &str| {
        listing.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix(symref)?.strip_prefix(prefix))
    };
    let mut candidates = recorded.into_iter().chain(["main", "master"]);
    let existing = candidates.find(|name| listing.contains(&format!("\trefs/heads/{name}\n")));
    let head = find_target("\tHEAD", "refs/heads/");
    if is_checkout {
        // In a checkout, HEAD is merely the branch that its owner is on today.
        find_target("\trefs/remotes/origin/HEAD", "refs/remotes/origin/").or(existing).or(head)
    } else {
        head.or(existing)
    }
}

/// The branch that the remote's HEAD names in a `GIT_TRACE_PACKET` log, in either version of the wire protocol.
pub(super) fn parse_advertised_head(trace: &str) -> Option<&str> {
    let markers = [" HEAD symref-target:refs/heads/", " symref=HEAD:refs/heads/"];
    markers.into_iter().find_map(|marker| trace.split_once(marker)?.1.split_ascii_whitespace().next())
}

#[cfg(test)]
mod tests {
    use super::{parse_advertised_head, select_default_branch};

    #[test]
    fn only_a_declared_default_or_a_missing_branch_replaces_the_recorded_one() {
        let branches = "1\trefs/heads/trunk\n2\trefs/heads/main\n";
        let with_head = format!("ref: refs/heads/topic\tHEAD\n{branches}");
        let with_origin = format!("{with_head}ref: refs/remotes/origin/next\trefs/remotes/origin/HEAD\n");
        for (listing, is_checkout, recorded, expected) in [
            (with_head.as_str(), false, Some("trunk"), Some("topic")),
            (&with_head, true, Some("trunk"), Some("trunk")),
            (&with_head, true, Some("deleted"), Some("main")),
            (&with_origin, true, Some("trunk"), Some("next")),
            (branches, false, Some("trunk"), Some("trunk")),
            (branches, false, None, Some("main")),
            ("", false, None, None),
        ] {
            assert_eq!(select_default_branch(listing, is_checkout, recorded), expected, "{listing}");
        }
    }

    #[test]
    fn head_is_parsed_from_both_protocol_versions() {
        assert_eq!(parse_advertised_head("fetch< 1 HEAD symref-target:refs/heads/a/b\nfetch< 0000"), Some("a/b"));
        assert_eq!(parse_advertised_head("fetch< 1 HEAD\\0ofs-delta symref=HEAD:refs/heads/c agent=git"), Some("c"));
        assert_eq!(parse_advertised_head("fetch> ref-prefix HEAD\n"), None);
    }
}

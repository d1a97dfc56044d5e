//! Lists the commits since a release, and recognizes copies of a commit.

use super::Mirror;
use crate::model::{CommitNote, ITEM_TRAILER, Oid, PortResult, UnreleasedCommit, find_trailer};
use std::collections::{HashMap, HashSet};

/// A first release reads no further back than this.
pub(super) const MAX_FIRST_RELEASE_COMMITS: usize = 5_000;
const MAX_UNRELEASED_COMMITS: usize = 20_000;
/// The most commits whose patches are compared, and the most files that each may change.
const MAX_PATCHES: usize = 1_000;
const MAX_PATCH_FILES: usize = 500;
const CHERRY_PICK_PREFIX: &str = "(cherry picked from commit ";
/// Two NULs start a record. Neither a message nor a path contains a NUL, and no path is empty.
const FORMAT: &str = "--format=%x00%x00%H %T %P%n%ae %at%n%B";

pub(super) struct LoggedCommit {
    pub commit: UnreleasedCommit,
    pub tree: Oid,
    /// The author's address and time, which a rebase and a cherry-pick keep.
    authorship: String,
}

impl LoggedCommit {
    fn parse(record: &str) -> Option<Self> {
        let (text, paths) = record.trim_start_matches('\0').split_once('\0').unwrap_or((record, ""));
        let (ids, text) = text.split_once('\n')?;
        let (authorship, message) = text.split_once('\n')?;
        let mut ids = ids.split(' ').filter_map(|id| id.trim_start_matches('\0').parse().ok());
        let (id, tree) = (ids.next()?, ids.next()?);
        let paths = paths.strip_prefix('\n').unwrap_or(paths).split('\0').filter(|path| !path.is_empty());
        let item = find_trailer(message, ITEM_TRAILER).and_then(|id| id.parse().ok());
        let commit = UnreleasedCommit {
            id,
            parents: ids.collect(),
            note: CommitNote { message: message.into(), item },
            paths: paths.map(Into::into).collect(),
            has_released_copy: false,
        };
        Some(Self { commit, tree, authorship: authorship.into() })
    }

    pub fn is_merge(&self) -> bool {
        self.commit.parents.len() > 1
    }

    fn get_identity(&self) -> (&str, Option<&str>, &[String]) {
        (&self.authorship, self.commit.note.message.lines().next(), &self.commit.paths)
    }

    fn list_cherry_pick_sources(&self) -> impl Iterator<Item = Oid> {
        let lines = self.commit.note.message.lines();
        lines.filter_map(|line| line.trim().strip_prefix(CHERRY_PICK_PREFIX)?.strip_suffix(')')?.parse().ok())
    }

    fn has_comparable_patch(&self) -> bool {
        !self.is_merge() && (1..=MAX_PATCH_FILES).contains(&self.commit.paths.len())
    }
}

/// The input of `--stdin` for the commits that `included` reaches and `excluded` does not.
pub(super) fn format_revisions(included: &[Oid], excluded: &[Oid]) -> String {
    let included = included.iter().map(|commit| format!("{commit}\n"));
    included.chain(excluded.iter().map(|commit| format!("^{commit}\n"))).collect()
}

impl Mirror {
    /// `option` limits or orders the commits of `revisions`.
    pub(super) fn read_commits(&self, option: &str, revisions: String) -> PortResult<Vec<LoggedCommit>> {
        let options = ["log", "-z", "--name-only", "--no-renames", "--diff-merges=first-parent", "--ignore-missing"];
        let log = self.git().args(options).args([FORMAT, option, "--stdin", "--"]).input(revisions).text()?;
        Ok(log.split("\0\0\0").filter_map(LoggedCommit::parse).collect())
    }

    /// The commits of `tip` that none of `releases` contains, newest first.
    pub(in crate::adapters) fn read_unreleased_commits(
        &self,
        tip: Oid,
        ancestor: Option<Oid>,
        other_releases: &[Oid],
    ) -> PortResult<Vec<UnreleasedCommit>> {
        let releases: Vec<_> = ancestor.into_iter().chain(other_releases.iter().copied()).collect();
        let limit = if releases.is_empty() { MAX_FIRST_RELEASE_COMMITS } else { MAX_UNRELEASED_COMMITS };
        let max_count = format!("--max-count={limit}");
        let unreleased = self.read_commits(&max_count, format_revisions(&[tip], &releases))?;
        let mut copied = HashSet::new();
        if !other_releases.is_empty() && !unreleased.is_empty() {
            let released = self.read_commits(&max_count, format_revisions(other_releases, &[tip]))?;
            copied = self.find_copied_commits(&unreleased, &released)?;
            copied.extend(list_squashed_commits(&unreleased, &released, other_releases));
        }
        let mark =
            |LoggedCommit { commit, .. }| UnreleasedCommit { has_released_copy: copied.contains(&commit.id), ..commit };
        Ok(unreleased.into_iter().map(mark).collect())
    }

    /// Those of `commits` that have a copy in `others`: a cherry-pick, a rebased commit or an equal patch.
    pub(super) fn find_copied_commits(
        &self,
        commits: &[LoggedCommit],
        others: &[LoggedCommit],
    ) -> PortResult<HashSet<Oid>> {
        let identities: HashSet<_> = others.iter().map(LoggedCommit::get_identity).collect();
        let sources: HashSet<_> =
            others.iter().flat_map(|other| other.list_cherry_pick_sources().chain([other.commit.id])).collect();
        let (copied, unmatched): (Vec<_>, Vec<_>) = commits.iter().partition(|logged| {
            identities.contains(&logged.get_identity())
                || logged.list_cherry_pick_sources().chain([logged.commit.id]).any(|id| sources.contains(&id))
        });
        let mut copied: HashSet<_> = copied.iter().map(|logged| logged.commit.id).collect();

        // Equal patches change the same files, so few commits need a diff.
        let select_comparable = |candidates: &[&LoggedCommit], counterparts: &[&LoggedCommit]| -> Vec<Oid> {
            let paths: HashSet<_> = counterparts.iter().map(|logged| &logged.commit.paths).collect();
            let comparable = candidates
                .iter()
                .filter(|logged| logged.has_comparable_patch() && paths.contains(&logged.commit.paths));
            comparable.take(MAX_PATCHES).map(|logged| logged.commit.id).collect()
        };
        let others: Vec<_> = others.iter().collect();
        let (own_ids, other_ids) = (select_comparable(&unmatched, &others), select_comparable(&others, &unmatched));
        if !own_ids.is_empty() && !other_ids.is_empty() {
            let patch_ids = self.compute_patch_ids(&[&own_ids[..], &other_ids].concat())?;
            let other_patches: HashSet<_> = other_ids.iter().filter_map(|id| patch_ids.get(id)).collect();
            copied.extend(
                own_ids.iter().filter(|id| patch_ids.get(id).is_some_and(|patch| other_patches.contains(patch))),
            );
        }
        Ok(copied)
    }

    fn compute_patch_ids(&self, commits: &[Oid]) -> PortResult<HashMap<Oid, String>> {
        let options = ["diff-tree", "--stdin", "--patch", "--full-index", "--root", "--unified=1"];
        let patches = self.git().args(options).input(format_revisions(commits, &[])).bytes()?;
        let listing = self.git().args(["patch-id", "--stable"]).input(patches).text()?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.filter_map(|(patch_id, commit)| Some((commit.parse().ok()?, patch_id.into()))).collect())
    }
}

/// Each of `unreleased` that has exactly the tree of one of `releases`, with its ancestors.
fn list_squashed_commits(unreleased: &[LoggedCommit], released: &[LoggedCommit], releases: &[Oid]) -> HashSet<Oid> {
    let releases: HashSet<_> = releases.iter().collect();
    let tagged = released.iter().filter(|logged| releases.contains(&logged.commit.id));
    let trees: HashSet<_> = tagged.map(|logged| logged.tree).collect();
    let parents: HashMap<_, _> = unreleased.iter().map(|logged| (logged.commit.id, &logged.commit.parents)).collect();
    let is_squash = |logged: &&LoggedCommit| trees.contains(&logged.tree) && !logged.commit.paths.is_empty();
    let mut stack: Vec<_> = unreleased.iter().filter(is_squash).map(|logged| logged.commit.id).collect();
    let mut squashed = HashSet::new();
    while let Some(id) = stack.pop() {
        if squashed.insert(id) {
            stack.extend(parents.get(&id).into_iter().copied().flatten());
        }
    }
    squashed
}

//! What a repository says about a package's releases.

use super::{CommitNote, Oid, Version};

/// The versions that a package's files state at one commit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatedVersions {
    pub in_files: Option<Version>,
    /// The changelog's newest release.
    pub in_changelog: Option<Version>,
    /// The version that the changelog's pending heading gives the next release.
    pub pending: Option<Version>,
}

/// A commit that no predecessor's tag contains.
#[derive(Clone, Debug, PartialEq)]
pub struct UnreleasedCommit {
    pub id: Oid,
    pub parents: Vec<Oid>,
    pub note: CommitNote,
    /// The files that differ from the first parent.
    pub paths: Vec<String>,
    /// A release contains the same change as another commit: a backport, or the commit before it was rewritten.
    pub has_released_copy: bool,
}

/// Indexes into a list of tagged commits in descending order of version.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TagLineage {
    /// The first commit that the base contains.
    pub ancestor_index: Option<usize>,
    /// The first commit before `ancestor_index` whose changes the base contains as other commits.
    pub contained_index: Option<usize>,
}

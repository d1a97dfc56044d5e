//! What the packages of a monorepo require of each other.

/// A range as its manifest has it, in that ecosystem's syntax.
#[derive(Clone, Debug, PartialEq)]
pub enum VersionRange {
    Cargo(String),
    Npm(String),
}

/// An edge between two of `release.packages`, each by its index.
#[derive(Clone, Debug, PartialEq)]
pub struct PackageRequirement {
    pub dependent: usize,
    pub dependency: usize,
    pub is_development: bool,
    /// None for a dependency by path alone.
    pub range: Option<VersionRange>,
}

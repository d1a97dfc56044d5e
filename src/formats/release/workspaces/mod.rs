//! The members of Cargo and npm (pnpm, Yarn, Bun) workspaces, and their requirements on each other.

pub(super) mod cargo;
pub(super) mod npm;
mod requirement;

pub use requirement::{DependencyKind, Requirement};

use super::spans::Span;
use crate::util::files::Files;
use crate::util::paths::{get_directory, get_file_name, join_path};
use globset::{GlobBuilder, GlobSetBuilder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ecosystem {
    Cargo,
    Npm,
}

/// A package of a workspace. All paths are from the repository's root.
#[derive(Clone, Debug)]
pub struct Member {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// Its directory; empty for the repository's root.
    pub path: String,
    pub manifest: String,
    pub version: Option<String>,
    /// Whether it inherits the version, with `version.workspace = true`.
    pub has_shared_version: bool,
    pub is_published: bool,
    pub requirements: Vec<Requirement>,
    /// The file that states `version`, and the span in it.
    pub(super) version_location: Option<(String, Span)>,
}

/// The members of the workspaces at the repository's root, with a root package, sorted by path in each ecosystem.
/// Empty if there is no workspace.
pub fn read_members(files: &dyn Files) -> Result<Vec<Member>, String> {
    read_members_around(files, &["Cargo.toml", "package.json"])
}

/// Like `read_members`, for the workspaces that contain `manifests`. Other kinds of file are ignored.
pub fn read_members_around(files: &dyn Files, manifests: &[&str]) -> Result<Vec<Member>, String> {
    let mut members: Vec<Member> = Vec::new();
    for &manifest in manifests {
        if members.iter().any(|member| member.manifest == manifest) {
            continue;
        }
        let found = match get_file_name(manifest) {
            "Cargo.toml" => {
                let Some(root) = cargo::find_root(files, manifest)? else { continue };
                cargo::read_workspace(files, &root)?.members
            }
            "package.json" => {
                let Some(root) = npm::find_root(files, manifest)? else { continue };
                npm::read_workspace(files, &root)?
            }
            _ => continue,
        };
        let paths: Vec<_> = found.iter().map(|member| member.path.clone()).collect();
        for mut member in found {
            member.requirements.retain(|requirement| paths.contains(&requirement.path));
            if !members.iter().any(|known| known.manifest == member.manifest) {
                members.push(member);
            }
        }
    }
    Ok(members)
}

/// The directories that match one of `patterns`, which are relative to `root`. A directory that only a wildcard
/// matches must have a file `manifest_name`.
fn expand_patterns(
    files: &dyn Files,
    root: &str,
    patterns: &[&str],
    manifest_name: &str,
) -> Result<Vec<String>, String> {
    let (globs, mut directories): (Vec<_>, Vec<_>) = patterns
        .iter()
        .filter_map(|pattern| join_path(root, pattern))
        .partition(|pattern| pattern.contains(['*', '?', '[', '{']));
    if globs.is_empty() {
        return Ok(directories);
    }
    let describe = |error: globset::Error| format!("the workspace of {manifest_name} has an invalid member: {error}");
    let mut builder = GlobSetBuilder::new();
    for glob in &globs {
        builder.add(GlobBuilder::new(glob).literal_separator(true).build().map_err(describe)?);
    }
    let matcher = builder.build().map_err(describe)?;
    let paths = files.paths()?;
    let manifests = paths.iter().filter(|path| get_file_name(path) == manifest_name && !path.contains("node_modules/"));
    directories.extend(manifests.map(|path| get_directory(path)).filter(|path| matcher.is_match(path)).map(Into::into));
    Ok(directories)
}

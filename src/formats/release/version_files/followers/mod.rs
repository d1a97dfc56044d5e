//! What follows a version without being listed: lock files, and requirements on the package from its own workspace.

mod cargo;
mod maven;
mod npm;
mod npm_locks;
mod python;
mod ruby;

use super::replacements::Replacements;
use crate::formats::release::workspaces::{Member, Requirement};
use crate::util::files::Files;
use crate::util::paths::{get_child_path, get_extension, get_file_name, list_ancestors};
use std::collections::BTreeMap;

/// The change of a listed file's version.
pub struct FileBump {
    pub path: String,
    pub old: String,
    pub new: String,
}

pub struct Followers<'a> {
    pub files: &'a dyn Files,
    pub replacements: &'a mut Replacements,
    /// Whether the repository is one package. If not, a requirement that accepts the new version changes only in a
    /// member that gets a new version itself, so that no other package has a change to release.
    pub is_single_package: bool,
}

/// The old and the new version of each member that has a new one, by its directory.
type MemberBumps = BTreeMap<String, (String, String)>;

impl Followers<'_> {
    pub fn follow(&mut self, bumps: &[FileBump]) -> Result<(), String> {
        let list_manifests = |name: &str| -> Vec<&str> {
            bumps.iter().map(|bump| bump.path.as_str()).filter(|path| get_file_name(path) == name).collect()
        };
        self.follow_cargo(&list_manifests("Cargo.toml"))?;
        self.follow_npm(&list_manifests("package.json"))?;
        self.follow_python(bumps)?;
        for bump in bumps {
            match (get_file_name(&bump.path), get_extension(&bump.path)) {
                ("pom.xml", _) => self.follow_maven(bump)?,
                (name, extension) if matches!(extension, "rb" | "gemspec") || name.ends_with("VERSION") => {
                    self.follow_ruby(bump)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn find_member_bumps<'a>(&self, members: impl IntoIterator<Item = &'a Member>) -> MemberBumps {
        let find_bump = |member: &Member| {
            let (path, span) = member.version_location.as_ref()?;
            Some((member.path.clone(), (member.version.clone()?, self.replacements.get_text(path, span)?.into())))
        };
        members.into_iter().filter_map(find_bump).collect()
    }

    /// Updates `requirement` of the member in `dependent_path`, and returns its new range if it changes.
    fn follow_requirement(
        &mut self,
        dependent_path: Option<&str>,
        requirement: &Requirement,
        bumps: &MemberBumps,
    ) -> Result<Option<String>, String> {
        let (Some((old, new)), Some((path, span))) = (bumps.get(&requirement.path), &requirement.location) else {
            return Ok(None);
        };
        let raises_minimum = self.is_single_package || dependent_path.is_some_and(|path| bumps.contains_key(path));
        let range = requirement.rewrite(old, new, raises_minimum)?;
        if let Some(range) = &range {
            self.replacements.add(path, span.clone(), range);
        }
        Ok(range)
    }

    /// The path and the text of the nearest file `name` in a directory that contains `path`.
    fn read_nearest(&self, path: &str, name: &str) -> Result<Option<(String, String)>, String> {
        for directory in list_ancestors(path) {
            let path = get_child_path(directory, name);
            if let Some(text) = self.files.read(&path)? {
                return Ok(Some((path, text)));
            }
        }
        Ok(None)
    }
}

/// Whether the file follows a manifest, and so needs no entry of its own.
pub fn is_lock_file(path: &str) -> bool {
    path.ends_with(".lock") || path.contains("-lock.") || get_file_name(path) == "npm-shrinkwrap.json"
}

//! Requirements between npm packages, and `package-lock.json`.

use super::{Followers, MemberBumps};
use crate::formats::release::spans::{JsonObject, get_json_object, get_json_string, get_span, parse_json};
use crate::formats::release::workspaces::Member;
use crate::formats::release::workspaces::npm::{DEPENDENCY_TABLES, find_root, read_workspace};
use crate::util::paths::{get_child_path, get_directory, strip_directory};
use std::collections::BTreeSet;

/// A member's requirement that changes.
pub struct RangeChange<'a> {
    pub dependent: &'a Member,
    pub name: &'a str,
    pub old: &'a str,
    pub new: String,
}

/// What changes in one workspace.
pub struct WorkspaceChange<'a> {
    pub root: &'a str,
    pub members: &'a [Member],
    pub bumps: &'a MemberBumps,
    pub ranges: &'a [RangeChange<'a>],
}

impl Followers<'_> {
    pub(super) fn follow_npm(&mut self, manifests: &[&str]) -> Result<(), String> {
        let mut visited = BTreeSet::new();
        for &manifest in manifests {
            if visited.contains(manifest) {
                continue;
            }
            let root = find_root(self.files, manifest)?.unwrap_or_else(|| get_directory(manifest).into());
            let members = read_workspace(self.files, &root)?;
            visited.extend(members.iter().map(|member| member.manifest.clone()));
            let bumps = self.find_member_bumps(&members);
            let mut ranges = Vec::new();
            for dependent in &members {
                for requirement in &dependent.requirements {
                    let new = self.follow_requirement(Some(&dependent.path), requirement, &bumps)?;
                    if let Some((old, new)) = requirement.range.as_ref().zip(new) {
                        ranges.push(RangeChange { dependent, name: &requirement.name, old, new });
                    }
                }
            }
            let change = WorkspaceChange { root: &root, members: &members, bumps: &bumps, ranges: &ranges };
            self.follow_line_based_locks(&change)?;
            // A member may have a lock file of its own.
            for root in bumps.keys().chain([&root]).collect::<BTreeSet<_>>() {
                for name in ["package-lock.json", "npm-shrinkwrap.json"] {
                    self.follow_package_lock(&get_child_path(root, name), &WorkspaceChange { root, ..change })?;
                }
            }
        }
        Ok(())
    }

    fn follow_package_lock(&mut self, path: &str, change: &WorkspaceChange) -> Result<(), String> {
        let Some(text) = self.files.read(path)? else { return Ok(()) };
        let lock = parse_json(path, &text)?;
        let (packages, legacy_packages) = (get_json_object(&lock, "packages"), get_json_object(&lock, "dependencies"));
        let get_entry = |directory: &str| Some(get_json_object(&packages, strip_directory(directory, change.root)?));
        let mut replace = |object: &JsonObject, key: &str, old: Option<&str>, new: &str| {
            if let Some(value) = get_json_string(object, key).filter(|value| old.is_none_or(|old| old == *value)) {
                self.replacements.add(path, get_span(&text, value), new);
            }
        };
        for (directory, (_, new)) in change.bumps {
            replace(&get_entry(directory).unwrap_or_default(), "version", None, new);
            if directory == change.root {
                replace(&lock, "version", None, new);
            }
        }
        for range in change.ranges {
            let Some(entry) = get_entry(&range.dependent.path) else { continue };
            let legacy_table = get_json_object(&get_json_object(&legacy_packages, &range.dependent.name), "requires");
            for table in DEPENDENCY_TABLES.iter().map(|(key, _)| get_json_object(&entry, key)).chain([legacy_table]) {
                replace(&table, range.name, Some(range.old), &range.new);
            }
        }
        Ok(())
    }
}

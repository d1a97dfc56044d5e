//! Requirements between Cargo packages, and `Cargo.lock`.

use super::{Followers, MemberBumps};
use crate::formats::release::spans::{get_span, get_toml_span, parse_toml};
use crate::formats::release::workspaces::cargo::{Workspace, find_root, read_workspace};
use crate::util::paths::{get_child_path, get_directory, get_file_name};
use std::collections::BTreeMap;
use toml_edit::{Item, Table};

/// The old and the new version of each package that has a new one, by its name.
type NamedBumps<'a> = BTreeMap<&'a str, &'a (String, String)>;

impl Followers<'_> {
    pub(super) fn follow_cargo(&mut self, manifests: &[&str]) -> Result<(), String> {
        let mut workspaces: BTreeMap<String, Workspace> = BTreeMap::new();
        for &manifest in manifests {
            if !workspaces.values().flat_map(|workspace| &workspace.members).any(|member| member.manifest == manifest) {
                let root = find_root(self.files, manifest)?.unwrap_or_else(|| get_directory(manifest).into());
                let workspace = read_workspace(self.files, &root)?;
                workspaces.insert(root, workspace);
            }
        }
        let members = || workspaces.values().flat_map(|workspace| &workspace.members);
        let bumps = self.find_member_bumps(members());
        let named_bumps: NamedBumps =
            members().filter_map(|member| Some((member.name.as_str(), bumps.get(&member.path)?))).collect();
        if bumps.is_empty() {
            return Ok(());
        }
        for (root, workspace) in &workspaces {
            self.follow_cargo_workspace(root, workspace, &bumps, &named_bumps)?;
        }

        // Fuzz targets and examples often are workspaces of their own, which depend on the package by path.
        let paths = self.files.paths()?;
        for lock_path in paths.iter().filter(|path| get_file_name(path) == "Cargo.lock") {
            let root = get_directory(lock_path);
            if workspaces.contains_key(root) {
                continue;
            }
            // One that can't be read is a test's fixture.
            let Ok(workspace) = read_workspace(self.files, root) else { continue };
            let mut requirements = workspace.members.iter().flat_map(|member| &member.requirements);
            if requirements.any(|requirement| members().any(|member| member.path == requirement.path)) {
                self.follow_cargo_workspace(root, &workspace, &bumps, &named_bumps)?;
            }
        }
        for path in paths.iter().filter(|path| is_lock_file_copy(get_file_name(path))) {
            let text = self.files.read(path).ok().flatten().unwrap_or_default();
            let Ok(document) = parse_toml(path, &text) else { continue };
            let is_current = |entry: &Table| {
                let get_value = |key| entry.get(key).and_then(Item::as_str);
                let bump = get_value("name").and_then(|name| named_bumps.get(name));
                bump.is_some_and(|(old, _)| get_value("version") == Some(old))
            };
            if document.get("package").and_then(Item::as_array_of_tables).into_iter().flatten().any(is_current) {
                self.follow_cargo_lock(path, &named_bumps)?;
            }
        }
        Ok(())
    }

    fn follow_cargo_workspace(
        &mut self,
        root: &str,
        workspace: &Workspace,
        bumps: &MemberBumps,
        named_bumps: &NamedBumps,
    ) -> Result<(), String> {
        for requirement in &workspace.shared_requirements {
            self.follow_requirement(None, requirement, bumps)?;
        }
        for member in &workspace.members {
            for requirement in &member.requirements {
                self.follow_requirement(Some(&member.path), requirement, bumps)?;
            }
        }
        self.follow_cargo_lock(&get_child_path(root, "Cargo.lock"), named_bumps)
    }

    fn follow_cargo_lock(&mut self, path: &str, bumps: &NamedBumps) -> Result<(), String> {
        let Some(text) = self.files.read(path)? else { return Ok(()) };
        let document = parse_toml(path, &text)?;
        let entries = || document.get("package").and_then(Item::as_array_of_tables).into_iter().flatten();
        // The version that the lock file has for each local package, which may lag behind its manifest.
        let mut locked = BTreeMap::new();
        for entry in entries().filter(|entry| !entry.contains_key("source")) {
            if let Some(name) = entry.get("name").and_then(Item::as_str)
                && let Some((_, new)) = bumps.get(name)
                && let Some(span) = entry.get("version").and_then(|version| get_toml_span(&text, version))
            {
                locked.insert(format!("{name} {}", &text[span.clone()]), new);
                self.replacements.add(path, span, new);
            }
        }
        // A dependency is `NAME VERSION` where the lock file has several packages of that name.
        for dependency in entries().filter_map(|entry| entry.get("dependencies")?.as_array()).flatten() {
            if let Some(new) = dependency.as_str().and_then(|dependency| locked.get(dependency))
                && let Some((_, version)) = dependency.span().and_then(|span| text[span].split_once(' '))
            {
                self.replacements.add(path, get_span(&text, version.trim_end_matches(['"', '\''])), *new);
            }
        }
        Ok(())
    }
}

/// Whether the file is a lock file that CI copies to `Cargo.lock`, such as `Cargo-minimal.lock`.
fn is_lock_file_copy(name: &str) -> bool {
    name != "Cargo.lock" && name.contains("Cargo") && name.contains(".lock")
}

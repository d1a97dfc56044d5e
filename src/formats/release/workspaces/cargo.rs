//! Reads a Cargo workspace.

use super::{DependencyKind, Ecosystem, Member, Requirement, expand_patterns};
use crate::formats::release::spans::{Span, get_toml_item, get_toml_span, parse_toml};
use crate::util::files::Files;
use crate::util::paths::{get_child_path, get_directory, join_path, list_ancestors, strip_directory};
use std::collections::BTreeSet;
use toml_edit::Item;

const MANIFEST_NAME: &str = "Cargo.toml";
const DEPENDENCY_TABLES: [(&str, DependencyKind); 5] = [
    ("dependencies", DependencyKind::Normal),
    ("build-dependencies", DependencyKind::Normal),
    ("build_dependencies", DependencyKind::Normal),
    ("dev-dependencies", DependencyKind::Development),
    ("dev_dependencies", DependencyKind::Development),
];

#[derive(Default)]
pub struct Workspace {
    /// Their requirements include those on packages outside the workspace that are in the repository.
    pub members: Vec<Member>,
    /// The entries of `[workspace.dependencies]` that have a path, whether or not a member inherits them.
    pub shared_requirements: Vec<Requirement>,
}

#[derive(Clone, Copy)]
struct Manifest<'a> {
    path: &'a str,
    text: &'a str,
    root: &'a Item,
}

/// The directory of the workspace that `manifest` is in, or None for a package on its own.
pub fn find_root(files: &dyn Files, manifest: &str) -> Result<Option<String>, String> {
    for directory in list_ancestors(manifest) {
        let path = get_child_path(directory, MANIFEST_NAME);
        let Some(text) = files.read(&path)? else { continue };
        let document = parse_toml(&path, &text)?;
        let root = document.as_item();
        if let Some(explicit) = get_toml_item(root, &["package", "workspace"]).and_then(Item::as_str) {
            return Ok(join_path(directory, explicit));
        }
        if root.get("workspace").is_some() && !is_excluded(root, directory, get_directory(manifest)) {
            return Ok(Some(directory.into()));
        }
    }
    Ok(None)
}

/// Reads the workspace, or the one package, whose manifest is in `root_directory`.
pub fn read_workspace(files: &dyn Files, root_directory: &str) -> Result<Workspace, String> {
    let root_path = get_child_path(root_directory, MANIFEST_NAME);
    let Some(root_text) = files.read(&root_path)? else { return Ok(Workspace::default()) };
    let root_document = parse_toml(&root_path, &root_text)?;
    let workspace = Manifest { path: &root_path, text: &root_text, root: root_document.as_item() };
    let shared_requirements: Vec<_> = list_entries(get_toml_item(workspace.root, &["workspace", "dependencies"]))
        .filter_map(|(key, entry)| read_requirement(workspace, workspace, key, entry, DependencyKind::Normal))
        .collect();

    let mut pending = expand_patterns(files, root_directory, &list_strings(workspace.root, "members"), MANIFEST_NAME)?;
    pending.extend(shared_requirements.iter().map(|requirement| requirement.path.clone()));
    pending.push(root_directory.into());
    let listed: BTreeSet<_> = list_strings(workspace.root, "members")
        .into_iter()
        .filter_map(|path| join_path(root_directory, path))
        .collect();
    let mut visited = BTreeSet::new();
    let mut members = Vec::new();
    while let Some(directory) = pending.pop() {
        let is_inside = strip_directory(&directory, root_directory).is_some()
            && !is_excluded(workspace.root, root_directory, &directory);
        if !(is_inside || listed.contains(&directory)) || !visited.insert(directory.clone()) {
            continue;
        }
        let path = get_child_path(&directory, MANIFEST_NAME);
        let Some(text) = files.read(&path)? else { continue };
        let document = parse_toml(&path, &text)?;
        if let Some(member) = read_member(Manifest { path: &path, text: &text, root: document.as_item() }, workspace) {
            // A path dependency inside the workspace's directory is a member too.
            pending.extend(member.requirements.iter().map(|requirement| requirement.path.clone()));
            members.push(member);
        }
    }
    members.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Workspace { members, shared_requirements })
}

fn list_strings<'a>(root: &'a Item, key: &str) -> Vec<&'a str> {
    let array = get_toml_item(root, &["workspace", key]).and_then(Item::as_array);
    array.into_iter().flatten().filter_map(|value| value.as_str()).collect()
}

fn is_excluded(root: &Item, root_directory: &str, directory: &str) -> bool {
    let resolve = |key| list_strings(root, key).into_iter().filter_map(|path| join_path(root_directory, path));
    resolve("exclude").any(|excluded| strip_directory(directory, &excluded).is_some())
        && !resolve("members").any(|member| member == directory)
}

fn list_entries(table: Option<&Item>) -> impl Iterator<Item = (&str, &Item)> {
    table.and_then(Item::as_table_like).into_iter().flat_map(|table| table.iter())
}

fn locate(manifest: Manifest, item: &Item) -> Option<(String, Span)> {
    Some((manifest.path.into(), get_toml_span(manifest.text, item)?))
}

fn read_member(manifest: Manifest, workspace: Manifest) -> Option<Member> {
    let package = manifest.root.get("package")?;
    let is_inherited = |key: &str| get_toml_item(package, &[key, "workspace"]).is_some();
    let get_field = |key: &str| {
        if is_inherited(key) { get_toml_item(workspace.root, &["workspace", "package", key]) } else { package.get(key) }
    };
    let version = get_field("version");
    let is_private = get_field("publish").is_some_and(|publish| {
        publish.as_bool() == Some(false) || publish.as_array().is_some_and(|list| list.is_empty())
    });

    let mut requirements = Vec::new();
    for parent in list_entries(manifest.root.get("target")).map(|(_, target)| target).chain([manifest.root]) {
        for (table, kind) in DEPENDENCY_TABLES {
            requirements.extend(list_entries(parent.get(table)).filter_map(|(key, entry)| {
                if entry.get("workspace").is_none() {
                    return read_requirement(manifest, workspace, key, entry, kind);
                }
                let shared = get_toml_item(workspace.root, &["workspace", "dependencies", key])?;
                read_requirement(workspace, workspace, key, shared, kind)
            }));
        }
    }
    Some(Member {
        ecosystem: Ecosystem::Cargo,
        name: package.get("name")?.as_str()?.into(),
        path: get_directory(manifest.path).into(),
        manifest: manifest.path.into(),
        version: version.and_then(Item::as_str).map(Into::into),
        has_shared_version: is_inherited("version"),
        is_published: version.is_some() && !is_private,
        requirements,
        version_location: version
            .and_then(|version| locate(if is_inherited("version") { workspace } else { manifest }, version)),
    })
}

/// None unless the dependency has a path, its own or from the workspace's `[patch.crates-io]`.
fn read_requirement(
    manifest: Manifest,
    workspace: Manifest,
    key: &str,
    entry: &Item,
    kind: DependencyKind,
) -> Option<Requirement> {
    let name = entry.get("package").and_then(Item::as_str).unwrap_or(key);
    let (owner, path) = match entry.get("path") {
        Some(path) => (manifest, path),
        // A renamed dependency is usually another version of the package, which the patch doesn't replace.
        None if name == key => (workspace, get_toml_item(workspace.root, &["patch", "crates-io", name, "path"])?),
        None => return None,
    };
    let range = if entry.is_str() { Some(entry) } else { entry.get("version") };
    Some(Requirement {
        ecosystem: Ecosystem::Cargo,
        name: name.into(),
        path: join_path(get_directory(owner.path), path.as_str()?)?,
        kind,
        range: range.and_then(Item::as_str).map(Into::into),
        location: range.and_then(|range| locate(manifest, range)),
    })
}

//! Reads an npm, pnpm, Yarn, Bun or Lerna workspace.

use super::{DependencyKind, Ecosystem, Member, Requirement, expand_patterns};
use crate::formats::release::spans::{decode_json_value, get_json_object, get_json_string, get_span, parse_json};
use crate::util::files::Files;
use crate::util::json;
use crate::util::paths::{get_child_path, get_directory, get_file_name, list_ancestors};
use crate::util::text::without_bom;
use granit_parser::{Event, Parser};
use std::collections::{BTreeMap, BTreeSet};

const MANIFEST_NAME: &str = "package.json";
pub const DEPENDENCY_TABLES: [(&str, DependencyKind); 4] = [
    ("dependencies", DependencyKind::Normal),
    ("optionalDependencies", DependencyKind::Normal),
    ("devDependencies", DependencyKind::Development),
    ("peerDependencies", DependencyKind::Peer),
];

/// The directory of the workspace that `manifest` is in, or None for a package on its own.
pub fn find_root(files: &dyn Files, manifest: &str) -> Result<Option<String>, String> {
    for directory in list_ancestors(manifest) {
        let members = list_member_directories(files, directory)?;
        if members.contains(get_directory(manifest)) || directory == get_directory(manifest) && !members.is_empty() {
            return Ok(Some(directory.into()));
        }
    }
    Ok(None)
}

/// The packages of the workspace in `root_directory`, with its root package.
pub fn read_workspace(files: &dyn Files, root_directory: &str) -> Result<Vec<Member>, String> {
    let mut directories = list_member_directories(files, root_directory)?;
    directories.insert(root_directory.into());
    let mut members = Vec::new();
    for directory in &directories {
        let path = get_child_path(directory, MANIFEST_NAME);
        if let Some(text) = files.read(&path)? {
            members.push(read_member(&path, &text)?);
        }
    }
    let by_name: BTreeMap<_, _> =
        members.iter().map(|member| (member.name.clone(), (member.path.clone(), member.version.clone()))).collect();
    for member in &mut members {
        member.requirements.retain_mut(|requirement| {
            let Some((path, version)) = by_name.get(&requirement.name) else { return false };
            requirement.path.clone_from(path);
            // A range that excludes the member's version is installed from the registry.
            *path != member.path && version.as_ref().is_none_or(|version| requirement.accepts(version))
        });
    }
    Ok(members)
}

/// A member with all of its dependencies as requirements, whose `path` is unresolved.
fn read_member(path: &str, text: &str) -> Result<Member, String> {
    let manifest = parse_json(path, text)?;
    let mut requirements = Vec::new();
    for (table, kind) in DEPENDENCY_TABLES {
        let dependencies = get_json_object(&manifest, table);
        for name in dependencies.keys() {
            let range = get_json_string(&dependencies, name);
            requirements.push(Requirement {
                ecosystem: Ecosystem::Npm,
                name: name.clone(),
                path: String::new(),
                kind,
                range: range.map(Into::into),
                location: range.map(|range| (path.into(), get_span(text, range))),
            });
        }
    }
    let (name, version) = (get_json_string(&manifest, "name"), get_json_string(&manifest, "version"));
    Ok(Member {
        ecosystem: Ecosystem::Npm,
        name: name.unwrap_or(get_file_name(get_directory(path))).into(),
        path: get_directory(path).into(),
        manifest: path.into(),
        version: version.map(Into::into),
        has_shared_version: false,
        is_published: name.is_some() && version.is_some() && decode_json_value(&manifest, "private") != true,
        requirements,
        version_location: version.map(|version| (path.into(), get_span(text, version))),
    })
}

fn list_member_directories(files: &dyn Files, root_directory: &str) -> Result<BTreeSet<String>, String> {
    let patterns = read_patterns(files, root_directory)?;
    let included: Vec<_> = patterns.iter().map(String::as_str).filter(|pattern| !pattern.starts_with('!')).collect();
    let excluded: Vec<_> = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).collect();
    let excluded = expand_patterns(files, root_directory, &excluded, MANIFEST_NAME)?;
    let included = expand_patterns(files, root_directory, &included, MANIFEST_NAME)?;
    Ok(included.into_iter().filter(|directory| !excluded.contains(directory)).collect())
}

fn read_patterns(files: &dyn Files, root_directory: &str) -> Result<Vec<String>, String> {
    let pnpm_path = get_child_path(root_directory, "pnpm-workspace.yaml");
    if let Some(text) = files.read(&pnpm_path)? {
        return parse_pnpm_patterns(&text).map_err(|error| format!("{pnpm_path} is not YAML: {error}"));
    }
    for (name, key) in [(MANIFEST_NAME, "workspaces"), ("lerna.json", "packages")] {
        let path = get_child_path(root_directory, name);
        let Some(text) = files.read(&path)? else { continue };
        let value = decode_json_value(&parse_json(&path, &text)?, key);
        let list = value.get("packages").unwrap_or(&value);
        if list.is_array() {
            return Ok(json::each(list).map(json::text).collect());
        }
        if name == "lerna.json" {
            return Ok(vec!["packages/*".into()]);
        }
    }
    Ok(Vec::new())
}

/// The list under the top-level key `packages`.
fn parse_pnpm_patterns(text: &str) -> Result<Vec<String>, granit_parser::ScanError> {
    let mut patterns = Vec::new();
    let mut depth = 0;
    let mut is_in_packages = false;
    for event in Parser::new_from_str(without_bom(text)) {
        match event?.0 {
            Event::MappingStart { .. } | Event::SequenceStart { .. } => depth += 1,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => depth -= 1,
            Event::Scalar { value, .. } if depth == 1 => is_in_packages = value == "packages",
            Event::Scalar { value, .. } if is_in_packages => patterns.push(value.into_owned()),
            _ => {}
        }
    }
    Ok(patterns)
}

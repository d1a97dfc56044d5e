//! The requirements between `release.packages`, from the manifests of their workspaces.

use super::workspaces::{self, DependencyKind, Ecosystem, Requirement};
use crate::config::{Package, find_owner_index};
use crate::model::{PackageRequirement, Version, VersionRange};
use crate::util::files::Files;
use crate::util::paths::{get_child_path, get_file_name};

const MANIFEST_NAMES: [&str; 2] = ["Cargo.toml", "package.json"];

/// A workspace member is part of the package that owns its directory. Other members are ignored.
pub fn read_requirements(files: &dyn Files, packages: &[Package]) -> Result<Vec<PackageRequirement>, String> {
    let mut manifests = Vec::new();
    for path in packages.iter().flat_map(|package| MANIFEST_NAMES.map(|name| get_child_path(&package.path, name))) {
        if files.bytes(&path)?.is_some() {
            manifests.push(path);
        }
    }
    let mut requirements = Vec::new();
    for member in workspaces::read_members_around(files, &manifests.iter().map(String::as_str).collect::<Vec<_>>())? {
        let Some(dependent) = find_owner_index(packages, &member.path) else { continue };
        // An unpublished member inside a package, such as its benchmarks, is not a part of its release.
        let package = &packages[dependent];
        let is_released = member.is_published
            || member.has_shared_version
            || member.manifest == get_child_path(&package.path, get_file_name(&member.manifest))
            || package.version_files.0.iter().any(|file| file.get_path() == member.manifest);
        for Requirement { ecosystem, path, kind, range, .. } in member.requirements {
            let Some(dependency) = find_owner_index(packages, &path).filter(|&index| index != dependent) else {
                continue;
            };
            let range = range.map(match ecosystem {
                Ecosystem::Cargo => VersionRange::Cargo,
                Ecosystem::Npm => VersionRange::Npm,
            });
            let is_development = kind == DependencyKind::Development || !is_released;
            requirements.push(PackageRequirement { dependent, dependency, is_development, range });
        }
    }
    Ok(requirements)
}

/// Whether a requirement with `range` must change when its dependency gets `version`.
pub fn excludes_version(range: &VersionRange, version: &Version) -> bool {
    let (ecosystem, range) = match range {
        VersionRange::Cargo(range) => (Ecosystem::Cargo, range),
        VersionRange::Npm(range) => (Ecosystem::Npm, range),
    };
    let (name, path, range) = (String::new(), String::new(), Some(range.clone()));
    Requirement { ecosystem, name, path, kind: DependencyKind::Normal, range, location: None }.must_change(version)
}

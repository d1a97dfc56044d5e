//! The base branch's files, as learning sees them.

use crate::config::VersionFile;
use crate::formats::release::version_files::{Source, is_manifest, list_project_names, normalize_name};
use crate::formats::release::workspaces::{Member, read_members};
use crate::model::{Oid, Version};
use crate::util::files::Files;
use crate::util::paths::{get_directory, get_file_name};
use crate::util::text::without_bom;
use std::cell::OnceCell;

/// How many manifests are read to find whose a series of tags is.
const MAX_MANIFESTS: usize = 300;
/// Directories whose manifests and versions are not the project's own.
const FOREIGN_DIRECTORIES: [&str; 20] = [
    "node_modules",
    "vendor",
    "vendored",
    "_vendor",
    "third_party",
    "third-party",
    "thirdparty",
    "3rdparty",
    "external",
    "extern",
    "deps",
    "test",
    "tests",
    "__tests__",
    "testdata",
    "fixtures",
    "__fixtures__",
    "examples",
    "example",
    "templates",
];

pub struct Base<'a> {
    pub commit: Oid,
    pub files: &'a dyn Files,
    pub paths: Vec<String>,
    pub members: Vec<Member>,
    /// Names that the project may have, normalized.
    pub names: Vec<String>,
    manifest_versions: OnceCell<Vec<(String, Version)>>,
}

impl<'a> Base<'a> {
    /// The error is about a manifest of the workspace.
    pub fn read(commit: Oid, files: &'a dyn Files, repository_name: &str) -> Result<Self, String> {
        let paths = files.paths()?;
        let mut names = list_project_names(files, "");
        names.push(normalize_name(repository_name));
        Ok(Self { commit, files, paths, members: read_members(files)?, names, manifest_versions: OnceCell::new() })
    }

    pub fn list_manifests(&self) -> impl Iterator<Item = &str> {
        let is_package_file = |path: &&str| is_manifest(path) || get_file_name(path) == "go.mod";
        self.paths.iter().map(String::as_str).filter(is_package_file).filter(|path| !is_foreign_path(path))
    }

    /// The path and the version of each manifest that states one, shallowest first.
    pub fn list_manifest_versions(&self) -> &[(String, Version)] {
        self.manifest_versions.get_or_init(|| {
            let mut manifests: Vec<_> = self.list_manifests().collect();
            manifests.sort_by_key(|path| path.matches('/').count());
            let read_version = |path: &str| {
                Some((path.into(), Source::read(self.files, &VersionFile::Path(path.into())).ok()?.get_version()?))
            };
            manifests.into_iter().take(MAX_MANIFESTS).filter_map(read_version).collect()
        })
    }

    pub fn list_root_versions(&self) -> impl Iterator<Item = &Version> {
        self.list_manifest_versions().iter().filter(|(path, _)| !path.contains('/')).map(|(_, version)| version)
    }

    /// Whether Lerna gives all packages one version.
    pub fn has_fixed_version(&self) -> bool {
        let text = self.files.read("lerna.json").ok().flatten().unwrap_or_default();
        let config: serde_json::Value = serde_json::from_str(without_bom(&text)).unwrap_or_default();
        config["version"].as_str().is_some_and(|version| version != "independent")
    }
}

pub fn is_foreign_path(path: &str) -> bool {
    get_directory(path).split('/').any(|name| FOREIGN_DIRECTORIES.contains(&name))
}

//! `[release]`, and the packages that it describes.

use super::{Command, VersionFiles};
use crate::model::{List, VersionScheme};
use crate::util::paths::strip_directory;
use serde::{Deserialize, Serialize};

tables! {
    ReleaseConfig {
        when: ReleaseWhen,
        schedule: Option<String>,
        changelog: String = "CHANGELOG.md".into(),
        tag: String = "v{version}".into(),
        scheme: Option<VersionScheme>,
        version_files: VersionFiles,
        wait_for: List,
        forge_release: bool = true,
        detect_tool: bool = true,
        prepare: Option<Command>,
        publish: Option<Command>,
        env: List,
        packages: Vec<PackageConfig>,
    }

    PackageConfig {
        name: Option<String>,
        path: Option<String>,
        tag: Option<String>,
        scheme: Option<VersionScheme>,
        changelog: Option<String>,
        version_files: Option<VersionFiles>,
        prepare: Option<Command>,
        publish: Option<Command>,
    }
}

words! {
    #[derive(Default)]
    ReleaseWhen {
        #[default]
        Each = "each",
        Scheduled = "scheduled",
        Manual = "manual",
        Never = "never",
    }
}

/// What has a version of its own, with every default resolved. All paths are from the repository's root.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    /// None for the one package that `[release]` itself describes.
    pub name: Option<String>,
    /// Empty for the root.
    pub path: String,
    pub tag: String,
    /// None continues the form of the previous version, unless that is a date.
    pub scheme: Option<VersionScheme>,
    /// Empty for no changelog.
    pub changelog: String,
    pub version_files: VersionFiles,
    /// `version_files` is not set, so the manifests in `path` state the version.
    pub uses_manifests: bool,
    pub prepare: Option<Command>,
    pub publish: Option<Command>,
}

impl ReleaseConfig {
    /// Whether a `prepare` command may be running the project's own release tool.
    pub fn may_use_tool(&self) -> bool {
        self.detect_tool && (self.prepare.is_some() || self.packages.iter().any(|package| package.prepare.is_some()))
    }

    /// The package that `[release]` itself describes.
    pub fn get_root_package(&self) -> Package {
        Package {
            name: None,
            path: String::new(),
            tag: self.tag.clone(),
            scheme: self.scheme.clone(),
            changelog: self.changelog.clone(),
            version_files: self.version_files.clone(),
            uses_manifests: false,
            prepare: self.prepare.clone(),
            publish: self.publish.clone(),
        }
    }

    /// Each of `packages` in the order written or, without any, the package that `[release]` itself describes.
    pub fn list_packages(&self) -> Vec<Package> {
        if self.packages.is_empty() {
            return vec![self.get_root_package()];
        }
        self.packages.iter().map(|package| self.resolve_package(package)).collect()
    }

    /// The package that `VersionBump::package` names, unless the config no longer has it.
    pub fn find_package(&self, name: Option<&str>) -> Option<Package> {
        let Some(name) = name else { return Some(self.get_root_package()) };
        self.packages.iter().find(|package| package.get_name() == name).map(|package| self.resolve_package(package))
    }

    /// A package at the repository's root takes the `tag`, `changelog` and `version_files` of `[release]`.
    /// `release.prepare` is no package's default, because it runs once for the whole release.
    fn resolve_package(&self, package: &PackageConfig) -> Package {
        let (name, path) = (package.get_name(), package.get_path());
        let mut defaults = self.get_root_package();
        if !path.is_empty() {
            defaults.tag = format!("{}-v{{version}}", name.trim_start_matches('@').replace('/', "-"));
            defaults.version_files = VersionFiles::default();
            if let Some(file_name) = self.changelog.rsplit('/').next().filter(|file_name| !file_name.is_empty()) {
                defaults.changelog = format!("{path}/{file_name}");
            }
        }
        Package {
            name: Some(name.into()),
            path: path.into(),
            tag: package.tag.clone().unwrap_or(defaults.tag),
            changelog: package.changelog.clone().unwrap_or(defaults.changelog),
            uses_manifests: package.version_files.is_none() && defaults.version_files.is_empty(),
            version_files: package.version_files.clone().unwrap_or(defaults.version_files),
            scheme: package.scheme.clone().or(defaults.scheme),
            prepare: package.prepare.clone(),
            publish: package.publish.clone().or(defaults.publish),
        }
    }
}

impl PackageConfig {
    /// Without `./` or a final `/`, and empty for the root.
    fn get_path(&self) -> &str {
        let path = self.path.as_deref().unwrap_or_default().trim_start_matches("./").trim_end_matches('/');
        if path == "." { "" } else { path }
    }

    fn get_name(&self) -> &str {
        self.name.as_deref().or_else(|| self.get_path().rsplit('/').next()).unwrap_or_default()
    }
}

/// The index of the package that `file` belongs to: the one with the longest matching path.
pub fn find_owner_index(packages: &[Package], file: &str) -> Option<usize> {
    let contains_file = |package: &Package| strip_directory(file, &package.path).is_some();
    (0..packages.len()).filter(|&index| contains_file(&packages[index])).max_by_key(|&index| packages[index].path.len())
}

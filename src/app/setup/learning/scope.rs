//! One package's files, at the base and at its last few releases.

use super::base::Base;
use super::layout::Unit;
use super::tags::Release;
use crate::adapters::git::{CheckoutHistory, CommitTree};
use crate::config::{Package, ReleaseConfig, VersionFile, VersionFiles};
use crate::formats::release::version_files::{Source, list_project_names, set_versions};
use crate::model::PortResult;
use crate::util::files::Files;
use crate::util::overlay::Overlay;
use crate::util::paths::strip_directory;
use std::collections::BTreeMap;

pub struct Sample<'a> {
    pub release: &'a Release,
    pub files: CommitTree<'a>,
}

/// Two releases in a row.
pub struct Step {
    /// The index in `Scope::samples` of the newer one. The older one is next.
    pub index: usize,
    /// As the base names them.
    pub modified_paths: Vec<String>,
}

pub struct Scope<'a> {
    pub base: &'a Base<'a>,
    pub unit: &'a Unit,
    all_units: &'a [Unit],
    /// Highest first.
    pub samples: Vec<Sample<'a>>,
    /// The last release, and the last one that changed the minor version.
    pub steps: Vec<Step>,
    /// What the release before the last one modified.
    pub earlier_paths: Vec<String>,
}

impl<'a> Scope<'a> {
    pub fn read(
        history: &'a CheckoutHistory,
        base: &'a Base,
        unit: &'a Unit,
        all_units: &'a [Unit],
    ) -> PortResult<Self> {
        let releases = unit.series.as_ref().map(|series| series.list_samples()).unwrap_or_default();
        let (samples, steps, earlier_paths) = Default::default();
        let mut scope = Self { base, unit, all_units, samples, steps, earlier_paths };
        let get_line = |release: &Release| (release.version.major(), release.version.minor());
        let line_index = releases.windows(2).position(|pair| get_line(pair[0]) != get_line(pair[1]));
        let directory = if unit.is_main { "" } else { &unit.path };
        // The path at the current release of each renamed file, by its path at the base.
        let mut old_paths = match releases.first() {
            Some(last) if last.commit != base.commit => {
                history.compare_trees(last.commit, base.commit, directory)?.old_paths
            }
            _ => BTreeMap::new(),
        };
        for (index, &release) in releases.iter().enumerate() {
            let files = history.open_tree(release.commit).with_old_paths(old_paths.clone());
            scope.samples.push(Sample { release, files });
            let is_step = index == 0 || Some(index) == line_index;
            let Some(previous) = releases.get(index + 1).filter(|_| is_step || index == 1) else { continue };
            let changes = history.compare_trees(previous.commit, release.commit, directory)?;
            let base_paths: BTreeMap<_, _> = old_paths.iter().map(|(new, old)| (old.clone(), new.clone())).collect();
            let get_base_path = |path: String| base_paths.get(&path).cloned().unwrap_or(path);
            old_paths.extend(changes.old_paths.into_iter().map(|(new, old)| (get_base_path(new), old)));
            let modified_paths: Vec<_> =
                changes.modified_paths.into_iter().map(get_base_path).filter(|path| scope.contains(path)).collect();
            if index == 1 {
                scope.earlier_paths.clone_from(&modified_paths);
            }
            scope.steps.extend(is_step.then_some(Step { index, modified_paths }));
        }
        Ok(scope)
    }

    /// Whether `path` is this package's, and not that of a package inside it.
    pub fn contains(&self, path: &str) -> bool {
        let is_inside = |unit: &&Unit| strip_directory(path, &unit.path).is_some();
        if !is_inside(&self.unit) && !self.unit.is_main {
            return false;
        }
        let owner = self.all_units.iter().filter(is_inside).max_by_key(|unit| unit.path.len());
        owner.is_none_or(|owner| owner.path == self.unit.path)
    }

    /// How many directories lie between the package's own and the file at `path`.
    pub fn get_depth(&self, path: &str) -> usize {
        strip_directory(path, &self.unit.path).unwrap_or(path).matches('/').count()
    }

    /// Names that the package may have, normalized.
    pub fn list_project_names(&self) -> Vec<String> {
        let mut names = list_project_names(self.base.files, &format!("{}/", self.unit.path));
        names.extend(self.base.names.iter().cloned());
        names
    }

    pub fn create_package(&self, entries: Vec<VersionFile>) -> Package {
        let name = (self.all_units.len() > 1).then(|| self.unit.name.clone());
        Package { name, version_files: VersionFiles(entries), ..ReleaseConfig::default().get_root_package() }
    }

    /// The files of the release before `samples[index]`, after aidlc's edit of those of `entries` that it has.
    pub fn replay_edit(&self, index: usize, entries: &[VersionFile]) -> Result<Overlay<'_>, String> {
        let mut files = Overlay::new(&self.samples[index + 1].files);
        let is_readable = |entry: &&VersionFile| Source::read(&files as &dyn Files, entry).is_ok();
        let package = self.create_package(entries.iter().filter(is_readable).cloned().collect());
        set_versions(&mut files, &[(&package, &self.samples[index].release.version)])?;
        Ok(files)
    }
}

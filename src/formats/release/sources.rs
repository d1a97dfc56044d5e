//! Reads the versions that a package's files state, and tests whether a release can edit those files.

use super::{changelog, version_files};
use crate::config::Package;
use crate::model::tag_pattern::format_tag;
use crate::model::{Change, ItemType, StatedVersions, Version, VersionBump};
use crate::util::files::Files;
use crate::util::overlay::Overlay;

pub fn read_stated_versions(files: &dyn Files, package: &Package) -> Result<StatedVersions, String> {
    let in_files = version_files::current_version(files, package)?;
    let log = if package.changelog.is_empty() { None } else { changelog::read_file(files, &package.changelog)? };
    let (in_changelog, pending) =
        log.map(|(path, text)| changelog::read_newest_versions(&path, &text)).unwrap_or_default();
    Ok(StatedVersions { in_files, in_changelog, pending })
}

/// Makes the edits of a minor release of all `packages`, and discards them.
pub fn try_release_edits(files: &dyn Files, packages: &[Package]) -> Result<(), String> {
    let mut overlay = Overlay::new(files);
    let mut versions = Vec::new();
    for package in packages {
        let bump = create_trial_bump(package, &read_stated_versions(&overlay, package)?);
        if !package.changelog.is_empty() {
            changelog::edit_file(&overlay, &package.changelog, &bump)?;
        }
        versions.push(bump.version);
    }
    version_files::set_versions(&mut overlay, &packages.iter().zip(&versions).collect::<Vec<_>>())?;
    // One template's edit can remove the text that another one needs.
    packages.iter().try_for_each(|package| version_files::current_version(&overlay, package).map(drop))
}

fn create_trial_bump(package: &Package, stated: &StatedVersions) -> VersionBump {
    let current = stated.in_files.as_ref().or(stated.in_changelog.as_ref());
    let version = current.map_or(Version::new(0, 1, 0), |current| {
        let mut numbers = vec![current.major(), current.minor().saturating_add(1), 1];
        numbers.resize(current.numbers().len(), 0);
        current.with_numbers(&numbers)
    });
    VersionBump {
        package: package.name.clone(),
        tag: format_tag(&package.tag, &version),
        version,
        follows: current.cloned(),
        previous_tag: stated.in_changelog.as_ref().map(|previous| format_tag(&package.tag, previous)),
        abandoned: Vec::new(),
        date: jiff::civil::date(2000, 1, 1),
        changes: vec![Change { kind: ItemType::Bug, text: "A change".into(), item: None }],
    }
}

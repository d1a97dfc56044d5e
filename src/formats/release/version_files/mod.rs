//! Finds every statement of a package's version, and replaces just those bytes.

mod delegates;
mod followers;
mod forms;
mod inference;
mod labels;
mod manifests;
mod mentions;
mod numbers;
mod replacements;
mod source;
mod source_error;
mod statement;
mod template;
mod xml;

pub use followers::is_lock_file;
pub use inference::{
    Evidence, Finding, Revision, find_matches, has_occurrence, is_statement_of, list_packed_templates,
};
pub use labels::normalize_name;
pub use manifests::is_manifest;
pub use mentions::is_document;
pub use source::{Method, Source, list_project_names, normalize_line_ends};
pub use source_error::SourceError;
pub use statement::{Statement, has_same_numbers};

use crate::config::{Package, VersionFile};
use crate::model::Version;
use crate::util::files::Files;
use crate::util::overlay::Overlay;
use crate::util::paths::{get_child_path, get_file_name};
use followers::{FileBump, Followers};
use replacements::Replacements;

fn read_sources(files: &dyn Files, package: &Package) -> Result<Vec<Source>, String> {
    if package.uses_manifests {
        return read_manifests(files, &package.path);
    }
    let is_follower = |entry: &&VersionFile| matches!(entry, VersionFile::Path(path) if is_lock_file(path));
    package
        .version_files
        .iter()
        .filter(|entry| !is_follower(entry))
        .map(|entry| Source::read(files, entry).map_err(|error| error.to_string()))
        .collect()
}

/// The manifests in `directory` that have a `version` key.
fn read_manifests(files: &dyn Files, directory: &str) -> Result<Vec<Source>, String> {
    let mut sources = Vec::new();
    for path in ["Cargo.toml", "package.json", "pyproject.toml"].map(|name| get_child_path(directory, name)) {
        match Source::read(files, &VersionFile::Path(path)) {
            Ok(source) => sources.push(source),
            Err(SourceError::Unsafe(problem)) => return Err(problem),
            Err(SourceError::NoVersion(_)) => {}
        }
    }
    Ok(sources)
}

fn format_match_advice(path: &str) -> String {
    format!("write its entry in `version_files` as {{ path = {path:?}, match = \"TEXT {{version}} TEXT\" }}")
}

/// The version that the package's files state, or None if it has none. It is an error if they disagree, except that
/// some may still state the last release while the others state a pre-release or a development version.
pub fn current_version(files: &dyn Files, package: &Package) -> Result<Option<Version>, String> {
    let sources = read_sources(files, package)?;
    let mut versions = Vec::new();
    for source in &sources {
        for text in source.list_versions() {
            versions.push(text.parse::<Version>().map_err(|error| format!("{}: {error}", source.path))?);
        }
    }
    // Separate numbers can't say that they are a pre-release, so 1.3.0 may be 1.3.0-dev.
    let is_hidden =
        |version: &&Version| versions.iter().any(|other| other.is_prerelease() && other.to_final() == **version);
    let highest = versions.iter().rev().filter(|version| version.is_prerelease() || !is_hidden(version)).max();
    let Some(highest) = highest else { return Ok(None) };
    let last_release = versions.iter().find(|version| !version.is_prerelease() && *version < highest);
    let is_accepted = |source: &Source| {
        let is_partial = source.list_versions().is_empty();
        source.statements.iter().all(|statement| {
            let agrees_with = |version| statement.agrees_with(&source.text, version);
            agrees_with(highest) || highest.is_prerelease() && (is_partial || last_release.is_some_and(agrees_with))
        })
    };
    if sources.iter().all(is_accepted) {
        return Ok(Some(highest.clone()));
    }
    let values: Vec<_> = sources.iter().map(describe_values).collect();
    Err(format!("the version files disagree: {}; make them equal, or correct `version_files`", values.join(", ")))
}

fn describe_values(source: &Source) -> String {
    let mut values = source.list_versions();
    let numbers = source.list_numbers().join(".");
    if !numbers.is_empty() && !values.contains(&numbers) {
        values.push(numbers);
    }
    format!("{} says {}", source.path, values.join(" and "))
}

/// Gives each package its version, and updates the lock files and the requirements that follow. Pass all packages of a
/// release together: a requirement that accepts the new version is raised only between them.
pub fn set_versions(files: &mut Overlay, versions: &[(&Package, &Version)]) -> Result<(), String> {
    let mut replacements = Replacements::default();
    let mut bumps = Vec::new();
    for (package, version) in versions {
        for source in read_sources(files, package)? {
            let old = source.list_versions().into_iter().next();
            let new = format_version(&source.path, old.as_deref().unwrap_or_default(), version);
            for statement in &source.statements {
                replacements.add(&source.path, statement.span.clone(), statement.format(&source.text, &new));
            }
            bumps.extend(old.map(|old| FileBump { path: source.path, old, new: new.to_string() }));
        }
    }
    let is_single_package = versions.iter().all(|(package, _)| package.name.is_none());
    Followers { files, replacements: &mut replacements, is_single_package }.follow(&bumps)?;
    replacements.apply(files)
}

/// `version` as the file at `path`, which says `old`, spells it: 7.3 is 7.3.0 where three numbers are needed or usual.
fn format_version(path: &str, old: &str, version: &Version) -> Version {
    let is_padded = old.parse::<Version>().is_ok_and(|old| matches!(old.numbers(), [_, _, 0]));
    let needs_patch =
        matches!(get_file_name(path), "Cargo.toml" | "package.json" | "Chart.yaml" | "pubspec.yaml" | "mix.exs");
    match *version.numbers() {
        [major, minor] if (is_padded || needs_patch) && !version.is_prerelease() => {
            version.with_numbers(&[major, minor, 0])
        }
        _ => version.clone(),
    }
}

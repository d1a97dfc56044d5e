//! Finds a package's changelog.

use super::scope::Scope;
use crate::formats::release::changelog::{is_changelog_path, list_releases, read_file};
use crate::formats::release::version_files::{has_occurrence, is_document};
use crate::util::files::Files;
use crate::util::paths::{get_directory, get_file_name};
use std::cmp::Reverse;

const MAX_DEPTH: usize = 3;
/// How many documents with the last version in their name are compared with the release before.
const MAX_RELEASE_DOCUMENTS: usize = 20;

/// The changelog's path, with links resolved. None if the package has none that is kept up.
pub fn find_changelog(scope: &Scope, notes: &mut Vec<String>) -> Option<String> {
    let is_near =
        |path: &&String| scope.contains(path) && scope.get_depth(path) <= MAX_DEPTH && is_changelog_path(path);
    let named = scope.base.paths.iter().filter(is_near);
    let mut ranked = Vec::new();
    for path in named.chain(list_documents_with_new_entry(scope)).chain(list_files_in_changelog_directory(scope)) {
        let is_top_level = scope.get_depth(path) == 0;
        let (resolved, text) = match read_file(scope.base.files, path) {
            Ok(Some(file)) => file,
            // With that path in the config, the release check says what is wrong with it.
            Err(_) if is_top_level => {
                ranked.push((Some(usize::MAX), Reverse(0), path.clone()));
                continue;
            }
            _ => continue,
        };
        let releases = list_releases(&resolved, &text);
        let recent = scope.samples.iter().take(3).map(|sample| &sample.release.version);
        let listed_count = recent.clone().filter(|version| releases.contains(version)).count();
        let is_ahead = recent.clone().next().is_some_and(|last| releases.first().is_some_and(|newest| newest > last));
        let is_empty = text.lines().filter(|line| line.contains(char::is_alphanumeric)).count() <= 1
            && !text.contains("://")
            && !text.contains("::");
        let has_pending_section = releases.is_empty() && text.to_lowercase().contains("unreleased");
        let is_current = listed_count > 0
            || scope.samples.is_empty() && (is_top_level || !releases.is_empty())
            || is_top_level
                && (is_ahead || is_empty || has_pending_section || scope.samples.len() == 1 && !releases.is_empty())
            || is_top_level && recent.clone().any(|version| has_occurrence(&text, version));
        let rank = is_current.then_some(listed_count + usize::from(!releases.is_empty()));
        if is_current || is_top_level {
            ranked.push((rank, Reverse(scope.get_depth(path)), resolved));
        }
    }
    let (rank, _, path) = ranked.into_iter().rev().max_by_key(|(rank, depth, _)| (*rank, *depth))?;
    if rank.is_none() {
        notes.push(format!("{path} lists none of the last releases, so it is left as it is."));
    }
    rank.map(|_| path)
}

/// The files of any name, such as `release-notes/VERSION`, that recent releases modified in a directory that is named
/// like a changelog, and that list several minor versions.
fn list_files_in_changelog_directory<'a>(scope: &'a Scope) -> impl Iterator<Item = &'a String> {
    let has_several_lines = |path: &&String| {
        let releases = list_releases(path, &scope.base.files.read(path).ok().flatten().unwrap_or_default());
        releases.array_windows().any(|[new, old]| (new.major(), new.minor()) != (old.major(), old.minor()))
    };
    let modified_paths = scope.steps.iter().flat_map(|step| &step.modified_paths);
    modified_paths.filter(|path| is_changelog_path(get_directory(path))).filter(has_several_lines)
}

/// The last release's file, if each of the last two releases has a document with its version in the name.
pub fn find_release_document<'a>(scope: &'a Scope) -> Option<&'a String> {
    let [new, old, ..] = scope.samples.as_slice() else { return None };
    let (new, old) = (&new.release.version, &old.release.version);
    let has_predecessor = |path: &&String| scope.base.paths.contains(&path.replace(new.as_str(), old.as_str()));
    let documents =
        scope.base.paths.iter().filter(|path| has_occurrence(get_file_name(path), new) && is_document(path));
    documents.filter(|path| scope.contains(path)).take(MAX_RELEASE_DOCUMENTS).find(has_predecessor)
}

/// The documents, of any name, that gained a heading for the last release and have one for the release before.
fn list_documents_with_new_entry<'a>(scope: &'a Scope) -> Vec<&'a String> {
    let (Some(step), [new, old, ..]) = (scope.steps.first(), scope.samples.as_slice()) else { return Vec::new() };
    let has_both = |path: &&String| {
        let text = new.files.read(path).ok().flatten().filter(|text| has_occurrence(text, &new.release.version));
        let releases = text.map(|text| list_releases(path, &text)).unwrap_or_default();
        releases.contains(&new.release.version) && releases.contains(&old.release.version)
    };
    step.modified_paths.iter().filter(|path| is_document(path) || path.ends_with(".txt")).filter(has_both).collect()
}

//! Reads a changelog's releases, and adds an entry in the file's own markup, order and style.

mod body;
mod category;
mod date;
mod date_paragraph;
mod document;
mod edit;
mod escape;
mod heading;
mod links;
mod location;
mod note_label;
mod notes;
mod outline;
mod structure;
mod style;
mod title;
mod worker_notes;

pub use edit::add_entry;
pub use location::{is_changelog_path, resolve_path};
pub use notes::extract_notes;
pub use structure::Refusal;
pub use worker_notes::{WorkerNotes, list_unreleased_notes, remove_added_pending_entry};

use crate::model::{Version, VersionBump};
use crate::util::files::Files;
use outline::{Entry, Outline};

/// How many of the newest entries are searched for a release that a backport was listed above.
const BACKPORT_SEARCH_DEPTH: usize = 20;

/// The versions that the changelog at `path` lists as released, newest first. A pending heading is not one.
pub fn list_releases(path: &str, text: &str) -> Vec<Version> {
    Outline::parse(path, text).list_releases().filter_map(|entry| entry.get_version()?.parse()).collect()
}

pub fn find_newest_release(path: &str, text: &str) -> Option<Version> {
    select_newest_release(&Outline::parse(path, text))
}

/// The newest release, and the lowest version in a pending heading such as `1.3.0 (unreleased)`.
pub fn read_newest_versions(path: &str, text: &str) -> (Option<Version>, Option<Version>) {
    let outline = Outline::parse(path, text);
    let pending = outline.get_pending_entries().iter().filter_map(|entry| entry.get_version()?.parse());
    (select_newest_release(&outline), pending.min())
}

/// Where the first release is a backport, in a file that is sorted by date, the newest is the highest recent one.
fn select_newest_release(outline: &Outline) -> Option<Version> {
    let versions: Vec<_> = outline.list_releases().filter_map(Entry::get_version).take(BACKPORT_SEARCH_DEPTH).collect();
    let numbers = versions.first()?.list_numbers();
    let continues_series = |other: Vec<u64>| other < numbers && other.first() == numbers.first();
    let predecessor = versions.iter().position(|version| continues_series(version.list_numbers())).unwrap_or(0);
    versions[..=predecessor].iter().filter_map(|version| version.parse()).max()
}

/// The resolved path and the text of the changelog at `path`. None if there is no such file.
pub fn read_file(files: &dyn Files, path: &str) -> Result<Option<(String, String)>, String> {
    let path = resolve_path(files, path)?;
    Ok(files.read(&path)?.map(|text| (path, text)))
}

/// The resolved path of the changelog at `path`, and its text with an entry for `stamp`.
pub fn edit_file(files: &dyn Files, path: &str, stamp: &VersionBump) -> Result<(String, String), String> {
    let path = resolve_path(files, path)?;
    match add_entry(&path, &files.read(&path)?.unwrap_or_default(), stamp) {
        Ok(text) => Ok((path, text)),
        Err(refusal) => Err(format!(
            "can't add an entry to {path}: {refusal}. Correct the file, or set release.changelog to another path, \
             or to \"\" for no changelog"
        )),
    }
}

/// The release notes: the entry for `stamp` in the changelog at `path`, or else a list of its changes.
pub fn read_notes(files: &dyn Files, path: &str, stamp: &VersionBump) -> String {
    let changelog = if path.is_empty() { None } else { read_file(files, path).ok().flatten() };
    let entry = changelog.and_then(|(path, text)| extract_notes(&path, &text, &stamp.version));
    entry.unwrap_or_else(|| notes::format_changes(&stamp.changes))
}

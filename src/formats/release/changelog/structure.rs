//! Whether a changelog's structure is understood well enough to edit it.

use super::date::find_date;
use super::document::{Document, LineKind, Markup, is_blank, parse_bullet};
use super::links::parse_definition;
use super::outline::{Entry, Outline, starts_paragraph};
use super::title::{VersionText, list_versions};
use crate::model::VersionBump;
use crate::util::paths::get_extension;
use crate::util::text::{contains_any, without_bom};
use std::borrow::Cow;

const OTHER_FORMATS: &[&str] =
    &["html", "htm", "xml", "json", "yml", "yaml", "toml", "pod", "org", "tex", "texi", "rd", "spec"];
/// Longer text without any entry is not an introduction.
const MAX_PREAMBLE_LINES: usize = 60;
const MAX_PREAMBLE_LIST_ITEMS: usize = 15;

/// Why a changelog is left as it is.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it is a .{0} file, and aidlc writes Markdown, reStructuredText, RDoc, AsciiDoc and plain text")]
    OtherFormat(String),
    #[error("it is UTF-16 or binary, not UTF-8")]
    NotText,
    #[error("it is a Debian changelog, whose entries need a distribution and a maintainer")]
    Debian,
    #[error("line {0} is a merge conflict marker")]
    ConflictMarker(usize),
    #[error("it has no heading with a version, yet line {0} looks like part of an entry")]
    NoVersionHeading(usize),
    #[error("line {0} looks like part of a newer entry, whose heading has another form than the older ones")]
    UnknownEntry(usize),
    #[error("line {0} says that the release notes are kept elsewhere")]
    KeptElsewhere(usize),
    #[error("line {line} already has an entry for {version}, among older releases")]
    VersionExists { line: usize, version: String },
    #[error("a new entry would not be read as the newest one, as happens after an unclosed comment or code block")]
    EntryUnreadable,
}

/// A title for a changelog without any text.
pub fn fill_if_empty<'a>(path: &str, text: &'a str) -> Cow<'a, str> {
    if !is_blank(without_bom(text)) {
        return text.into();
    }
    let title = match Document::parse(path, "").markup {
        Markup::Markdown => "# Changelog\n",
        Markup::Rdoc | Markup::AsciiDoc => "= Changelog\n",
        Markup::RestructuredText | Markup::Plain => "Changelog\n=========\n",
    };
    title.into()
}

/// The index after the last line of text, before any closing link definitions.
pub fn find_preamble_end(document: &Document) -> usize {
    document
        .lines
        .iter()
        .rposition(|line| !is_blank(line) && parse_definition(line).is_none())
        .map_or(0, |index| index + 1)
}

pub fn verify_editable(path: &str, outline: &Outline, stamp: &VersionBump) -> Result<(), Refusal> {
    let (document, extension) = (&outline.document, get_extension(path).to_lowercase());
    let find_line = |is_match: &dyn Fn(&str) -> bool| {
        let is_text_match =
            |index: &usize| document.kinds[*index] == LineKind::Text && is_match(document.lines[*index]);
        (0..document.lines.len()).find(is_text_match).map(|index| index + 1)
    };
    if OTHER_FORMATS.contains(&extension.as_str()) {
        return Err(Refusal::OtherFormat(extension));
    }
    if document.lines.iter().any(|line| line.contains('\0')) {
        return Err(Refusal::NotText);
    }
    if document.get_line(0).contains("; urgency=") {
        return Err(Refusal::Debian);
    }
    if let Some(line) = find_line(&|line| line.starts_with("<<<<<<< ")) {
        return Err(Refusal::ConflictMarker(line));
    }
    if let Some(newest) = outline.entries.iter().find_map(Entry::get_version) {
        return find_unknown_entry(outline, newest).map_or(Ok(()), |index| Err(Refusal::UnknownEntry(index + 1)));
    }
    let pending_lines = outline.entries.first().map_or(0..0, |entry| entry.start..entry.end);
    let starts_entry = |line: &str| {
        let start = line.trim_start_matches(|c: char| !c.is_alphanumeric()).trim_start_matches(['v', 'V']);
        let start = &start[..start.floor_char_boundary(60)];
        parse_definition(line).is_none()
            && find_date(start).into_iter().chain(list_versions(start).take(1)).any(|range| range.start == 0)
    };
    let is_numbered_heading = |index: usize| {
        document
            .get_headings(&(index..index + 1))
            .iter()
            .any(|heading| index > 1 && heading.title.contains(|c: char| c.is_ascii_digit()))
    };
    let mut content = (0..document.lines.len()).filter(|&index| {
        let is_pending_note = pending_lines.contains(&index)
            && (parse_bullet(document.lines[index]).is_some() || document.lines[index].starts_with(' '));
        document.kinds[index] == LineKind::Text && !is_blank(document.lines[index]) && !is_pending_note
    });
    let is_outside_pending = |index: &usize| !pending_lines.contains(index);
    let entry_line = content.clone().find(|&index| {
        starts_entry(document.lines[index]) || (is_outside_pending(&index) && is_numbered_heading(index))
    });
    if let Some(index) = entry_line.or_else(|| content.by_ref().filter(is_outside_pending).nth(MAX_PREAMBLE_LINES)) {
        return Err(Refusal::NoVersionHeading(index + 1));
    }
    let is_pointer =
        |line: &str| contains_any(line, &["/releases", "moved to", "has moved", ".. include::", "{include}", "--8<--"]);
    match find_line(&is_pointer) {
        Some(line) if outline.entries.is_empty() && stamp.previous_tag.is_some() => Err(Refusal::KeptElsewhere(line)),
        _ => Ok(()),
    }
}

/// The index of a line before the first entry that seems to start an entry newer than the `newest` known one.
fn find_unknown_entry(outline: &Outline, newest: VersionText) -> Option<usize> {
    let document = &outline.document;
    let first = outline.entries.first().filter(|_| !outline.is_oldest_first)?;
    // An entry has notes. A title has none, and a table of contents has only links.
    let is_note = |index: &usize| {
        let index = *index;
        let line = document.lines[index];
        document.kinds[index] == LineKind::Text
            && parse_bullet(line).is_some_and(|bullet| !line[bullet.len()..].starts_with('['))
            && !line.contains("](#")
    };
    let last_note = (0..first.start).rfind(is_note)?;
    let is_newer_title = |index: &usize| {
        let (line, heading) = (document.lines[*index], document.get_headings(&(*index..index + 1)).first());
        let is_title = match heading {
            Some(heading) => heading.level >= first.heading.level,
            None => {
                line.len() < 80 && !line.starts_with(' ') && !line.ends_with('.') && starts_paragraph(document, *index)
            }
        };
        let is_newer =
            || list_versions(line).any(|range| VersionText(&line[range]).list_numbers() > newest.list_numbers());
        document.kinds[*index] == LineKind::Text
            && is_title
            && (is_newer() || (heading.is_some() && find_date(line).is_some()))
    };
    let is_too_long = (0..first.start).filter(is_note).count() > MAX_PREAMBLE_LIST_ITEMS;
    (0..last_note).find(is_newer_title).or_else(|| (0..last_note).find(is_note).filter(|_| is_too_long))
}

/// Checks that `edited` reads as the new release followed by the `earlier_releases`.
pub fn verify_edited(
    path: &str,
    edited: &str,
    earlier_releases: &[&Entry],
    stamp: &VersionBump,
) -> Result<(), Refusal> {
    let is_this_release = |entry: &Entry| entry.get_version().is_some_and(|version| version.matches(&stamp.version));
    if let Some(entry) = earlier_releases.iter().find(|entry| is_this_release(entry)) {
        return Err(Refusal::VersionExists { line: entry.heading.lines.start + 1, version: stamp.version.to_string() });
    }
    let outline = Outline::parse(path, edited);
    let mut releases = outline.entries.iter().skip_while(|entry| entry.is_pending && !is_this_release(entry));
    let is_newest = releases.next().is_some_and(is_this_release);
    let previous = releases.find(|entry| !entry.is_pending).and_then(Entry::get_version);
    let is_readable = is_newest && previous == earlier_releases.first().and_then(|entry| entry.get_version());
    if is_readable { Ok(()) } else { Err(Refusal::EntryUnreadable) }
}

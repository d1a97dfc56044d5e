//! The notes that a worker added to a changelog. They are carried apart from its other edits, so that they
//! neither conflict with other notes nor end up in a release that was made in the meantime.

use super::body::{Block, BlockKind, Body};
use super::document::{Markup, Splice, UNMARKED_LEVEL, is_blank, resize_rules};
use super::links::parse_definition;
use super::outline::{Entry, Outline};
use super::style::Style;
use crate::model::Version;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// A worker that changes more notes than this is rewriting the file.
const MAX_REWORDED_NOTES: usize = 50;

pub struct WorkerNotes {
    /// The worker's text without the notes.
    pub remainder: String,
    /// Whether the worker put any note under a heading other than the pending one that the file had.
    pub is_misplaced: bool,
    bodies: Vec<Body>,
}

/// The entries up to the newest release, which is where notes are added.
fn get_head<'a>(outline: &'a Outline) -> &'a [Entry<'a>] {
    &outline.entries[..outline.entries.len().min(outline.get_pending_entries().len() + 1)]
}

fn get_line_range(entries: &[Entry]) -> Option<Range<usize>> {
    Some(entries.iter().map(|entry| entry.start).min()?..entries.iter().map(|entry| entry.body.end).max()?)
}

fn parse_bodies(outline: &Outline, entries: &[Entry]) -> Vec<Body> {
    entries.iter().map(|entry| Body::parse(&outline.document, entry.body.clone())).collect()
}

/// The notes of `bodies` that `others` lack.
fn subtract_notes<'a>(bodies: &'a [Body], others: &[Body]) -> Vec<&'a Block> {
    let mut counts = HashMap::new();
    for (_, note) in others.iter().flat_map(Body::list_notes) {
        *counts.entry(note.list_words()).or_insert(0) += 1;
    }
    // From the oldest entry, so that a repeated note counts as new in the newest.
    let notes = bodies.iter().rev().flat_map(Body::list_notes).map(|(_, note)| note);
    let is_missing = |note: &&Block| {
        counts.get_mut(&note.list_words()).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    };
    notes.filter(is_missing).collect()
}

/// Whether most of the words of `old` are in `new`.
fn is_rewording(old: &Block, new: &Block) -> bool {
    let (old_words, new_words) = (old.list_words(), new.list_words());
    old_words.iter().filter(|word| new_words.contains(word)).count() * 2 >= old_words.len()
}

impl WorkerNotes {
    /// What `work` adds to `base`, two texts of the changelog at `path`. None if it adds no note, or if it
    /// rewrites history: a heading of the newest release changed, or it adds several versions or one that `is_released`.
    pub fn extract(path: &str, base: &str, work: &str, is_released: &dyn Fn(&Version) -> bool) -> Option<Self> {
        let (base, work) = (Outline::parse(path, base), Outline::parse(path, work));
        let base_head = get_head(&base);
        let work_head = match base_head.last().filter(|entry| !entry.is_pending) {
            Some(newest) => {
                &work.entries[..=work.entries.iter().position(|entry| entry.heading.title == newest.heading.title)?]
            }
            None => &work.entries[..],
        };
        let is_new = |entry: &Entry| !base_head.iter().any(|old| old.heading.title == entry.heading.title);
        let list_new_versions =
            || work_head.iter().filter(|entry| is_new(entry)).filter_map(|entry| entry.get_version()?.parse());
        if list_new_versions().count() > 1 || list_new_versions().any(|version| is_released(&version)) {
            return None;
        }
        let (base_bodies, work_bodies) = (parse_bodies(&base, base_head), parse_bodies(&work, work_head));
        let mut added = subtract_notes(&work_bodies, &base_bodies);
        let mut splices = Vec::new();
        let removed = subtract_notes(&base_bodies, &work_bodies);
        if removed.len() > MAX_REWORDED_NOTES {
            return None;
        }
        for old in removed {
            let new = added.iter().position(|new| is_rewording(old, new)).map(|index| added.remove(index));
            let lines = new.map_or(Vec::new(), |new| new.lines.clone());
            splices.push(Splice { range: old.start..old.start + old.lines.len(), lines });
        }
        if added.is_empty() && list_new_versions().next().is_none() {
            return None;
        }
        let is_misplaced = work_head.iter().any(|entry| {
            is_new(entry) || (!entry.is_pending && added.iter().any(|note| entry.body.contains(&note.start)))
        });
        let base_definitions: HashSet<_> = base.document.lines.iter().copied().collect();
        let starts: HashSet<_> = added.iter().map(|note| note.start).collect();
        let is_added = |block: &Block| {
            starts.contains(&block.start)
                || (block.kind == BlockKind::Definition && !base_definitions.contains(block.lines[0].as_str()))
        };
        let bodies = work_bodies.iter().map(|body| body.filter_blocks(is_added)).collect();

        let work_range = get_line_range(work_head)?;
        let restored = match get_line_range(base_head) {
            Some(range) => Splice { range: work_range, lines: base.document.splice_lines(range, splices) },
            None => {
                let text_end = work.document.lines[..work_range.start].iter().rposition(|line| !is_blank(line));
                Splice { range: text_end.map_or(0, |index| index + 1)..work_range.end, lines: Vec::new() }
            }
        };
        // The links of the worker's own version go with its heading.
        let mut splices = restore_version_links(&base, &work, &restored.range, list_new_versions().collect());
        splices.push(restored);
        Some(Self { remainder: work.document.apply(splices), is_misplaced, bodies })
    }

    /// `text`, the changelog at `path`, with the notes in its pending entry, which is added if there is none.
    pub fn insert_into(&self, path: &str, text: &str) -> String {
        let outline = Outline::parse(path, text);
        let (style, pending) = (Style::learn(&outline), outline.get_pending_entries().first());
        let existing = pending.map_or_else(Body::default, |entry| Body::parse(&outline.document, entry.body.clone()));
        let known: HashSet<_> = existing.list_notes().map(|(_, note)| note.list_words()).collect();
        let is_empty = existing.format_lines().is_empty();
        let mut body = existing;
        for notes in &self.bodies {
            style.merge_bodies(&mut body, notes.filter_blocks(|block| !known.contains(&block.list_words())));
        }
        if is_empty {
            body.set_leading_gap(style.get_leading_gap(&body));
        }
        let lines = body.format_lines();
        let splice = match (pending, outline.entries.first()) {
            (Some(entry), _) => Splice { range: entry.body.clone(), lines },
            _ if lines.is_empty() => return text.to_owned(),
            (None, Some(newest)) if !outline.is_oldest_first => Splice {
                range: newest.start..newest.start,
                lines: [format_pending_heading(&outline), lines, vec![String::new()]].concat(),
            },
            (None, newest) => {
                let index = newest
                    .map_or_else(|| super::structure::find_preamble_end(&outline.document), |entry| entry.body.end);
                Splice {
                    range: index..index,
                    lines: [vec![String::new()], format_pending_heading(&outline), lines].concat(),
                }
            }
        };
        outline.document.apply(vec![splice])
    }
}

/// Undoes the changes to link definitions outside `head_range` that came with the entries for `new_versions`.
fn restore_version_links(
    base: &Outline,
    work: &Outline,
    head_range: &Range<usize>,
    new_versions: Vec<Version>,
) -> Vec<Splice> {
    let is_pending_link = |line: &&&str| parse_definition(line).is_some_and(|link| link.is_pending());
    let restore_line = |(index, line): (usize, &&str)| {
        let link = parse_definition(line).filter(|_| !new_versions.is_empty() && !head_range.contains(&index))?;
        let lines = match link.get_version() {
            Some(version) if new_versions.iter().any(|new| version.matches(new)) => Vec::new(),
            None if link.is_pending() => vec![(*base.document.lines.iter().find(is_pending_link)?).to_owned()],
            _ => return None,
        };
        Some(Splice { range: index..index + 1, lines })
    };
    work.document.lines.iter().enumerate().filter_map(restore_line).collect()
}

/// `Unreleased`, in the markup of the newest release's heading.
fn format_pending_heading(outline: &Outline) -> Vec<String> {
    const TITLE: &str = "Unreleased";
    let Some(heading) = outline.entries.first().map(|entry| &entry.heading) else {
        return match outline.document.markup {
            Markup::Markdown => vec![format!("## {TITLE}")],
            Markup::Rdoc | Markup::AsciiDoc => vec![format!("== {TITLE}")],
            Markup::RestructuredText | Markup::Plain => vec![TITLE.into(), "-".repeat(TITLE.len())],
        };
    };
    let bullet = super::document::parse_bullet(heading.title).filter(|_| heading.level == UNMARKED_LEVEL);
    let old_lines = outline.document.copy_lines(heading.lines.clone());
    let title = format!("{}{TITLE}", bullet.unwrap_or_default());
    let mut lines: Vec<_> = old_lines.iter().map(|line| line.replacen(heading.title, &title, 1)).collect();
    resize_rules(&old_lines, &mut lines, outline.document.markup);
    lines
}

/// `text` without its empty pending entry, if `original` had no pending entry.
pub fn remove_added_pending_entry(path: &str, original: &str, text: &str) -> String {
    let outline = Outline::parse(path, text);
    let ([entry], []) = (outline.get_pending_entries(), Outline::parse(path, original).get_pending_entries()) else {
        return text.to_owned();
    };
    let range = match outline.entries.get(1) {
        _ if !entry.body.is_empty() => return text.to_owned(),
        Some(release) if outline.is_oldest_first => release.body.end..entry.body.end,
        _ => entry.start..entry.end,
    };
    outline.document.apply(vec![Splice { range, lines: Vec::new() }])
}

/// The notes that the next release takes: those of pending entries and of `abandoned` versions.
/// Each note's text is keyed by its first line.
pub fn list_unreleased_notes(path: &str, text: &str, abandoned: &[Version]) -> HashMap<String, String> {
    let outline = Outline::parse(path, text);
    let is_unreleased = |entry: &&Entry| {
        entry.is_pending || entry.get_version().is_some_and(|own| abandoned.iter().any(|version| own.matches(version)))
    };
    let count = outline.entries.iter().take_while(is_unreleased).count();
    let bodies = parse_bodies(&outline, &outline.entries[..count]);
    let notes = bodies.iter().flat_map(Body::list_notes);
    notes.map(|(_, note)| (note.lines[0].trim().to_owned(), note.lines.join("\n"))).collect()
}

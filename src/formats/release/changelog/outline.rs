//! The entries of a changelog, and their order.

use super::category::classify_section;
use super::document::{
    Document, Heading, LineKind, Markup, UNMARKED_LEVEL, is_blank, measure_indent, parse_bullet, parse_rule,
};
use super::links::parse_definition;
use super::title::{
    DateLine, PendingTitle, Prefix, ReleaseTitle, VersionText, parse_date_line, parse_pending_title,
    parse_release_title,
};
use crate::util::text::pattern;
use regex_lite::Regex;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::LazyLock;

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub heading: Heading<'a>,
    /// None for a pending entry without a version.
    pub title: Option<ReleaseTitle<'a>>,
    pub is_pending: bool,
    /// Whether the heading stays after a release, as `Unreleased` does.
    pub is_permanent: bool,
    /// The first line, which is an anchor's if one precedes the heading.
    pub start: usize,
    pub date_line: Option<usize>,
    /// From the heading or the date line to the last line of content.
    pub body: Range<usize>,
    /// The end of the blank lines and separators that follow the body.
    pub end: usize,
}

impl<'a> Entry<'a> {
    fn new(heading: Heading<'a>, title: Option<ReleaseTitle<'a>>, is_permanent: bool) -> Self {
        let Range { start, end } = heading.lines;
        let is_pending = title.as_ref().is_none_or(|title| title.is_pending);
        Self { heading, title, is_pending, is_permanent, start, date_line: None, body: end..end, end }
    }

    pub fn get_version(&self) -> Option<VersionText<'a>> {
        self.title.as_ref().map(|title| title.version)
    }
}

pub struct Outline<'a> {
    pub document: Document<'a>,
    /// Newest first, whatever the order in the file.
    pub entries: Vec<Entry<'a>>,
    pub is_oldest_first: bool,
}

impl<'a> Outline<'a> {
    pub fn parse(path: &str, text: &'a str) -> Self {
        let document = Document::parse(path, text);
        let mut entries = list_marked_entries(&document);
        let first_marked_line = entries.first().map(|entry| entry.start);
        entries.splice(0..0, list_unmarked_entries(&document, first_marked_line));
        let is_oldest_first = is_ascending(&document, &entries);
        entries.extend(list_pending_entries(&document, &entries, is_oldest_first));
        entries.sort_by_key(|entry| entry.start);
        measure_entries(&document, &mut entries);
        if is_oldest_first {
            entries.reverse();
        }
        Self { document, entries, is_oldest_first }
    }

    /// The pending entries that are newer than every release.
    pub fn get_pending_entries(&self) -> &[Entry<'a>] {
        &self.entries[..self.entries.iter().take_while(|entry| entry.is_pending).count()]
    }

    pub fn list_releases(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| !entry.is_pending)
    }
}

/// The entries with a version in a heading of the file's markup.
fn list_marked_entries<'a>(document: &Document<'a>) -> Vec<Entry<'a>> {
    let mut entries: Vec<Entry> = Vec::new();
    // The level of the entry that the next heading may be a section of.
    let mut open_level = None;
    for heading in &document.headings {
        let is_nested = open_level.is_some_and(|level| heading.level > level);
        let Some(title) = parse_release_title(heading.title) else {
            if !is_nested {
                let is_pending = entries.is_empty() && parse_pending_title(heading.title) == Some(PendingTitle::Label);
                open_level = is_pending.then_some(heading.level);
            }
            continue;
        };
        let previous = entries.last().and_then(|entry| entry.title.as_ref());
        if is_nested {
            let has_same_prefix = previous.is_some_and(|previous| previous.prefix_words == title.prefix_words);
            let is_bare = title.suffix_word_count == 0 && (title.prefix == Prefix::Conventional || has_same_prefix);
            if !is_bare && title.date_range.is_none() {
                continue;
            }
            if previous.is_some_and(|previous| is_series_of(previous, &title)) {
                entries.pop();
            }
        }
        open_level = Some(heading.level);
        entries.push(Entry::new(heading.clone(), Some(title), false));
    }
    entries
}

/// Whether `parent` only groups releases such as `child`, as `1.2` does for `1.2.1`.
fn is_series_of(parent: &ReleaseTitle, child: &ReleaseTitle) -> bool {
    let (series, numbers) = (parent.version.list_numbers(), child.version.list_numbers());
    parent.date_range.is_none() && series.len() < numbers.len() && numbers.starts_with(&series)
}

/// The lines in `range` that could be headings without a heading's markup.
fn list_unmarked_lines<'a>(document: &Document<'a>, range: Range<usize>) -> impl Iterator<Item = Heading<'a>> {
    range.filter_map(|index| {
        let line = document.lines[index];
        let is_marked = !document.get_headings(&(index..index + 1)).is_empty()
            || document.get_headings(&(index.saturating_sub(1)..index)).iter().any(|above| above.lines.end > index);
        let is_text = document.kinds[index] == LineKind::Text && !is_blank(line) && measure_indent(line) <= 1;
        let is_candidate = is_text && !is_marked && !line.starts_with(['|', '>']) && !is_anchor(line);
        let heading = Heading { lines: index..index + 1, level: UNMARKED_LEVEL, title: line.trim() };
        (is_candidate && parse_definition(line).is_none()).then_some(heading)
    })
}

pub fn starts_paragraph(document: &Document, index: usize) -> bool {
    index == 0 || is_blank(document.lines[index - 1]) || parse_rule(document.lines[index - 1]).is_some()
}

/// The entries whose heading is a plain line, before `first_marked_line`. The first of them sets the form of the others.
fn list_unmarked_entries<'a>(document: &Document<'a>, first_marked_line: Option<usize>) -> Vec<Entry<'a>> {
    let mut entries: Vec<Entry> = Vec::new();
    for heading in list_unmarked_lines(document, 0..first_marked_line.unwrap_or(document.lines.len())) {
        let Some(title) = parse_release_title(heading.title) else { continue };
        let index = heading.lines.start;
        let (bullet, is_separate) = (parse_bullet(heading.title), starts_paragraph(document, index));
        let is_bare = title.suffix_word_count == 0 && !heading.title.ends_with(['.', ',']);
        let is_dated = title.date_range.is_some() || title.is_pending;
        let is_conventional = title.prefix == Prefix::Conventional;
        let is_entry = match entries.first() {
            _ if first_marked_line.is_some() => is_separate && is_conventional && is_bare && bullet.is_none(),
            Some(first) if parse_bullet(first.heading.title) != bullet => false,
            Some(first) if first.title.as_ref().is_some_and(|first| first.prefix_words == title.prefix_words) => {
                is_bare || is_dated || (is_separate && title.suffix_word_count <= 3)
            }
            Some(_) => bullet.is_none() && is_separate && is_conventional && (is_bare || is_dated),
            None if bullet.is_some() => is_conventional && (is_bare || is_dated),
            None if is_conventional => (is_bare && is_dated) || (is_separate && (is_bare || is_dated)),
            None => is_separate && is_bare,
        };
        if is_entry {
            entries.push(Entry::new(heading, Some(title), false));
        }
    }
    entries
}

/// Whether most versions are above the one before. With one release, whether `Unreleased` follows it.
fn is_ascending(document: &Document, entries: &[Entry]) -> bool {
    let numbers: Vec<_> = entries.iter().filter_map(Entry::get_version).map(VersionText::list_numbers).collect();
    let balance: i64 = numbers.array_windows().map(|[upper, lower]| lower.cmp(upper) as i64).sum();
    match (balance.cmp(&0).then(numbers.last().cmp(&numbers.first())), entries.last()) {
        (Ordering::Equal, Some(last)) => document
            .get_headings(&(last.end..document.lines.len()))
            .iter()
            .any(|heading| heading.level <= last.heading.level && parse_pending_title(heading.title).is_some()),
        (order, _) => order == Ordering::Greater,
    }
}

/// The pending entries without a version, on the newer side of `releases`.
fn list_pending_entries<'a>(document: &Document<'a>, releases: &[Entry], is_oldest_first: bool) -> Vec<Entry<'a>> {
    let newest = if is_oldest_first { releases.last() } else { releases.first() };
    let range = match newest {
        Some(newest) if is_oldest_first => newest.end..document.lines.len(),
        Some(newest) => 0..newest.start,
        None => 0..document.lines.len(),
    };
    let release_level = newest.map_or(2, |entry| entry.heading.level.max(2 - usize::from(is_oldest_first)));
    let mut headings = document.get_headings(&range).to_vec();
    if release_level == UNMARKED_LEVEL || (newest.is_none() && document.markup == Markup::Plain) {
        let bullet = newest.and_then(|entry| parse_bullet(entry.heading.title));
        headings.extend(list_unmarked_lines(document, range).filter(|line| {
            let is_sentence = line.title.ends_with('.') || line.title.split_whitespace().count() > 8;
            starts_paragraph(document, line.lines.start) && parse_bullet(line.title) == bullet && !is_sentence
        }));
        headings.sort_by_key(|heading| heading.lines.start);
    }
    let mut entries: Vec<Entry> = Vec::new();
    for heading in headings {
        let Some(kind) = parse_pending_title(heading.title) else { continue };
        let is_section = entries.last().is_some_and(|entry| heading.level > entry.heading.level)
            || (heading.level > release_level && (is_oldest_first || kind == PendingTitle::AmbiguousLabel));
        if !is_section {
            entries.push(Entry::new(heading, None, kind != PendingTitle::Placeholder));
        }
    }
    entries
}

/// Whether `line` only gives the following heading a name to link to.
pub fn is_anchor(line: &str) -> bool {
    static ANCHOR: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"^(<(a|span|div) (name|id)=[^>]*>\s*(</\w+>)?|\.\. _[^:]+:|\[\[[^\]]+\]\]|\[#[^\]]+\]|\([\w.-]+\)=)$"#,
        )
    });
    line.starts_with(['<', '.', '[', '(']) && ANCHOR.is_match(line.trim_end())
}

fn is_separator(document: &Document, index: usize) -> bool {
    let line = document.lines[index];
    let is_underline =
        document.get_headings(&(index.saturating_sub(2)..index)).iter().any(|above| above.lines.end > index);
    let is_rule = parse_rule(&line.replace(' ', "")).is_some() || line.trim() == "<hr>";
    is_blank(line) || (is_rule && !is_underline && document.kinds[index] == LineKind::Text)
}

/// Sets the line ranges of `entries`, which are in the file's order.
fn measure_entries(document: &Document, entries: &mut [Entry]) {
    let (mut limit, mut is_last) = (document.lines.len(), true);
    for entry in entries.iter_mut().rev() {
        let heading = entry.heading.lines.clone();
        let ends_entry = |next: &&Heading| {
            let is_outer = entry.heading.level != UNMARKED_LEVEL && next.level <= entry.heading.level;
            is_outer && classify_section(next.title).is_none()
        };
        limit = limit.max(heading.end);
        let next_heading = document.get_headings(&(heading.end..limit)).iter().find(ends_entry);
        entry.end = next_heading.map_or(limit, |next| find_anchor_start(document, next.lines.start).max(heading.end));
        let find_content_end = |is_trailing: &dyn Fn(usize) -> bool| {
            (heading.end..entry.end).rfind(|&index| !is_trailing(index)).map_or(heading.end, |index| index + 1)
        };
        // The definitions and comments that end the file belong to no entry.
        let is_footer = |index: usize| {
            let is_comment = document.kinds[index] == LineKind::Comment && !entry.is_pending;
            is_last && (is_comment || parse_definition(document.lines[index]).is_some())
        };
        let body_end = find_content_end(&|index| is_separator(document, index) || is_footer(index));
        entry.end = (body_end..entry.end).find(|&index| !is_separator(document, index)).unwrap_or(entry.end);
        let first_line = (heading.end..body_end).find(|&index| !is_blank(document.lines[index]));
        if let Some(index) = first_line
            && let Some(title) = &entry.title
            && title.date_range.is_none()
            && document.get_headings(&(index..index + 1)).iter().all(|section| section.lines.len() == 1)
            && let Some(date_line) = parse_date_line(document.lines[index])
        {
            entry.date_line = Some(index);
            entry.is_pending = date_line == DateLine::Pending;
        }
        entry.body = entry.date_line.map_or(heading.end, |index| index + 1)..body_end;
        entry.start = find_anchor_start(document, heading.start);
        (limit, is_last) = (entry.start, false);
    }
}

/// The first line of the anchors that precede the heading at `heading_start`.
fn find_anchor_start(document: &Document, heading_start: usize) -> usize {
    let above = (0..heading_start).rev().filter(|&index| !is_blank(document.lines[index]));
    let is_numbered_anchor = |line: &str| is_anchor(line) && line.contains(|c: char| c.is_ascii_digit());
    above.take_while(|&index| is_numbered_anchor(document.lines[index])).last().unwrap_or(heading_start)
}

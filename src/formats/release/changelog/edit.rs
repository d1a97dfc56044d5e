//! Adds a release's entry to a changelog.

use super::body::{Block, BlockKind, Body};
use super::date_paragraph::add_date_paragraph;
use super::document::{Document, LineKind, Splice, is_blank};
use super::heading::{format_first_heading, format_heading, format_series_heading};
use super::links::{LinkTargets, has_compare_range, is_compare_link, parse_definition};
use super::outline::{Entry, Outline};
use super::structure::{self, Refusal};
use super::style::Style;
use super::title::VersionText;
use crate::model::VersionBump;

/// `text`, the changelog at `path`, with an entry for `stamp` that has the pending and abandoned entries' notes.
pub fn add_entry(path: &str, text: &str, stamp: &VersionBump) -> Result<String, Refusal> {
    let text = structure::fill_if_empty(path, text);
    let outline = Outline::parse(path, &text);
    structure::verify_editable(path, &outline, stamp)?;
    let edit = Edit::plan(&outline, stamp);
    let edited = outline.document.apply(edit.list_splices());
    structure::verify_edited(path, &edited, &edit.releases, stamp)?;
    Ok(edited)
}

struct Edit<'a> {
    outline: &'a Outline<'a>,
    document: &'a Document<'a>,
    stamp: &'a VersionBump,
    /// The entries whose notes the release takes, newest first.
    sources: Vec<&'a Entry<'a>>,
    /// The earlier releases, newest first.
    releases: Vec<&'a Entry<'a>>,
    targets: LinkTargets<'a>,
}

impl<'a> Edit<'a> {
    fn plan(outline: &'a Outline<'a>, stamp: &'a VersionBump) -> Self {
        let is_this_release =
            |entry: &Entry| entry.get_version().is_some_and(|version| version.matches(&stamp.version));
        let is_abandoned = |version: VersionText| stamp.abandoned.iter().any(|abandoned| version.matches(abandoned));
        let is_tagged = |version: VersionText| stamp.previous_tag.as_ref().is_some_and(|tag| version.is_in_tag(tag));
        let is_unreleased = |entry: &Entry| match entry.get_version() {
            Some(version) => {
                is_this_release(entry) || is_abandoned(version) || (entry.is_pending && !is_tagged(version))
            }
            None => true,
        };
        let (unreleased, older) =
            outline.entries.split_at(outline.entries.iter().take_while(|entry| is_unreleased(entry)).count());
        // Beside this release's own entry, one with another pending version is for a later release.
        let has_own_entry = unreleased.iter().any(is_this_release);
        let is_for_later =
            |entry: &Entry| has_own_entry && entry.is_pending && entry.title.is_some() && !is_this_release(entry);
        let previous_version = older.iter().find_map(Entry::get_version);
        let version = stamp.version.to_string();
        let previous_tag = stamp
            .previous_tag
            .clone()
            .filter(|tag| !unreleased.iter().filter_map(Entry::get_version).any(|abandoned| abandoned.is_in_tag(tag)));
        let previous_tag = previous_tag.or_else(|| Some(stamp.tag.replace(&version, previous_version?.0)));
        Self {
            outline,
            document: &outline.document,
            stamp,
            sources: unreleased.iter().filter(|entry| !is_for_later(entry)).collect(),
            releases: older.iter().filter(|entry| !entry.is_pending).collect(),
            targets: LinkTargets { version, tag: &stamp.tag, previous_version, previous_tag },
        }
    }

    fn list_splices(&self) -> Vec<Splice> {
        let (style, mut body, mut splices) = (Style::learn(self.outline), Body::default(), Vec::new());
        let mut leading_gap = None;
        for entry in self.sources.iter().rev() {
            let source = Body::parse(self.document, entry.body.clone());
            let (remainder, mut notes) = if entry.is_permanent {
                source.split_for_release()
            } else {
                (
                    Body::default(),
                    source
                        .filter_blocks(|block| !matches!(block.kind, BlockKind::Placeholder | BlockKind::CompareLink)),
                )
            };
            if entry.is_permanent {
                let heading = self.document.lines[entry.heading.lines.clone()].iter();
                let lines = heading.map(|line| self.targets.advance_pending_range(line)).chain(
                    remainder.format_lines().iter().map(|line| self.advance_pending_link(line)).collect::<Vec<_>>(),
                );
                splices.push(Splice { range: entry.heading.lines.start..entry.body.end, lines: lines.collect() });
            } else {
                notes = notes.filter_blocks(|block| {
                    self.get_defined_version(&block.lines[0]).is_none_or(|version| !self.is_source(version))
                });
                leading_gap = (entry.body.clone()).position(|index| !is_blank(self.document.lines[index]));
            }
            style.merge_bodies(&mut body, notes);
        }
        style.add_changes(&mut body, &self.stamp.changes);
        add_date_paragraph(self.document, &self.releases, self.stamp.date, &mut body);
        body.set_leading_gap(leading_gap.unwrap_or_else(|| style.get_leading_gap(&body)));
        self.add_compare_link(&mut body);
        let mut lines = self.format_heading();
        let heading_length = lines.len();
        lines.extend(body.format_lines());
        self.add_definitions(&mut lines, heading_length, &mut splices);
        self.place_entry(lines, &mut splices);
        splices
    }

    fn format_heading(&self) -> Vec<String> {
        let (document, date) = (self.document, self.stamp.date);
        // An abandoned entry has a complete heading, which shows the form where no release does.
        let complete: Vec<_> = self.sources.iter().copied().filter(|entry| !entry.is_pending).collect();
        match (&self.releases[..], &complete[..]) {
            ([], []) => format_first_heading(document, self.sources.first().copied(), &self.targets.version, date),
            ([], templates) | (templates, _) => format_heading(document, templates, &self.targets, date),
        }
    }

    /// Puts the new entry where the replaced entries were, or else next to the newest entry.
    fn place_entry(&self, lines: Vec<String>, splices: &mut Vec<Splice>) {
        let (entries, is_oldest_first) = (&self.outline.entries, self.outline.is_oldest_first);
        let mut replaced: Vec<_> = self.sources.iter().filter(|entry| !entry.is_permanent).collect();
        replaced.sort_by_key(|entry| entry.start);
        if let Some(last) = replaced.pop() {
            splices.extend(replaced.iter().map(|entry| Splice { range: entry.start..entry.end, lines: Vec::new() }));
            splices.push(Splice { range: last.start..last.body.end, lines });
            return;
        }
        // What separates two releases: blank lines, and perhaps a rule.
        let upper = self.releases.get(usize::from(is_oldest_first)).filter(|_| self.releases.len() > 1);
        let mut separator =
            upper.map_or(vec![String::new()], |entry| self.document.copy_lines(entry.body.end..entry.end));
        separator.iter_mut().for_each(|line| line.truncate(line.trim_end_matches([' ', '\t']).len()));
        let newest = entries.get(self.sources.len());
        let (index, lines) = match newest {
            Some(newest) if !is_oldest_first => match format_series_heading(self.document, newest, &self.stamp.version)
            {
                Some((index, series)) => (index, [series, lines, separator].concat()),
                None => (newest.start, [lines, separator].concat()),
            },
            _ => {
                let previous = newest.or(entries.last());
                let index =
                    previous.map_or_else(|| structure::find_preamble_end(self.document), |entry| entry.body.end);
                let follows_directly = !is_blank(self.document.get_line(index));
                (index, [separator, lines, vec![String::new(); usize::from(follows_directly)]].concat())
            }
        };
        splices.push(Splice { range: index..index, lines });
    }

    fn is_source(&self, version: VersionText) -> bool {
        self.sources.iter().filter_map(|entry| entry.get_version()).any(|source| source.is_equivalent(version))
    }

    fn get_defined_version<'b>(&self, line: &'b str) -> Option<VersionText<'b>> {
        parse_definition(line)?.get_version()
    }

    fn advance_pending_link(&self, line: &str) -> String {
        let is_pending_link = parse_definition(line).map_or_else(|| is_compare_link(line), |link| link.is_pending());
        if is_pending_link { self.targets.advance_pending_range(line) } else { line.to_owned() }
    }

    /// Adds a line such as `[Full Changelog](URL)` to `body`, where the newest release has one.
    fn add_compare_link(&self, body: &mut Body) -> Option<()> {
        let newest = self.releases.first()?;
        let example = Body::parse(self.document, newest.body.clone());
        let mut blocks = example.sections.iter().flat_map(|section| &section.blocks);
        let mut link = blocks.find(|block| block.kind == BlockKind::CompareLink)?.clone();
        let predecessor = self.releases.get(1).and_then(|entry| entry.get_version());
        link.lines = vec![self.targets.retarget(&link.lines[0], newest.get_version()?, predecessor)];
        if link.start + 1 < newest.body.end && example.list_notes().all(|(_, note)| note.start > link.start) {
            body.set_leading_gap(1);
            body.sections[0].blocks.insert(0, link);
        } else {
            body.sections.last_mut()?.blocks.push(Block { gap: 1, ..link });
        }
        Some(())
    }

    /// Defines the new version's reference link as the others are defined, and updates the pending entry's.
    fn add_definitions(&self, entry_lines: &mut Vec<String>, heading_length: usize, splices: &mut Vec<Splice>) {
        let lines = &self.document.lines;
        let definitions: Vec<_> = (0..lines.len())
            .filter(|&index| self.document.kinds[index] == LineKind::Text)
            .filter_map(|index| Some((index, parse_definition(lines[index])?)))
            .collect();
        let find_definition = |entry: &&Entry<'a>| {
            let version = entry.get_version()?;
            let is_own = |label: &str| label.contains(version.0) && label.ends_with(version.0);
            let (index, _) =
                definitions.iter().find(|(_, link)| is_own(link.label) && link.get_version() == Some(version))?;
            Some((*index, version))
        };
        let is_in_source = |index: usize| self.sources.iter().any(|entry| entry.body.contains(&index));
        let pending = definitions.iter().find(|(_, link)| link.is_pending()).map(|(index, _)| *index);
        let obsolete: Vec<_> = self.sources.iter().filter_map(find_definition).collect();
        let replace_line = |index: usize, lines| Splice { range: index..index + 1, lines };
        splices.extend(
            obsolete
                .iter()
                .filter(|(index, _)| !is_in_source(*index))
                .map(|(index, _)| replace_line(*index, Vec::new())),
        );
        if let Some(index) = pending.filter(|&index| !is_in_source(index)) {
            splices.push(replace_line(index, vec![self.targets.advance_pending_range(lines[index])]));
        }

        let earlier: Vec<_> = self.releases.iter().take(3).filter_map(find_definition).collect();
        let predecessor = self.releases.get(1).and_then(|entry| entry.get_version());
        let example = earlier.first().or(obsolete.first());
        let retargeted = example
            .filter(|(index, version)| has_compare_range(lines[*index]) || lines[*index].matches(version.0).count() > 1)
            .map(|&(index, version)| self.targets.retarget(lines[index], version, predecessor));
        let heading = entry_lines[..heading_length].concat();
        let label = [format!("v{}", self.targets.version), self.targets.version.clone()]
            .into_iter()
            .find(|label| heading.contains(&format!("[{label}]")) && !heading.contains(&format!("[{label}](")));
        let derived =
            pending.zip(label).and_then(|(index, label)| self.targets.derive_definition(lines[index], &label));
        let definition = match retargeted {
            Some(line) if has_compare_range(&line) => Some(line),
            // A first release has nothing to compare with, so its link does not show the file's form.
            Some(line) if earlier.len() > 1 => Some(line),
            retargeted => derived.or(retargeted),
        };
        let Some(definition) = definition else { return };
        let example_index = example.map(|(index, _)| *index);
        let owner =
            example_index.and_then(|index| self.outline.entries.iter().find(|entry| entry.body.contains(&index)));
        let is_per_entry = |entry: &&Entry| earlier.iter().filter(|(index, _)| entry.body.contains(index)).count() <= 1;
        match (owner.filter(is_per_entry), example_index, pending) {
            (Some(owner), Some(index), _) if lines[owner.body.start..index].iter().all(|line| is_blank(line)) => {
                let gap = vec![String::new(); index - owner.body.start];
                entry_lines.splice(heading_length..heading_length, gap.into_iter().chain([definition]));
            }
            (Some(_), ..) => entry_lines.extend([String::new(), definition]),
            (None, Some(index), _) => {
                let is_ascending = match earlier.get(1) {
                    Some((older, _)) => *older < index,
                    None => pending.map_or(self.outline.is_oldest_first, |pending| pending > index),
                };
                let index = index + usize::from(is_ascending);
                splices.push(Splice { range: index..index, lines: vec![definition] });
            }
            (None, None, Some(index)) if !is_in_source(index) => {
                splices.push(Splice { range: index + 1..index + 1, lines: vec![definition] });
            }
            (None, None, _) => entry_lines.extend([String::new(), definition]),
        }
    }
}

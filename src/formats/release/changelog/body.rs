//! The body of an entry: its sections, and the notes, comments and guidance in each.

use super::category::{Category, classify_section, list_name_words};
use super::document::{Document, LineKind, UNMARKED_LEVEL, is_blank, measure_indent, parse_bullet};
use super::links::{is_compare_link, parse_definition};
use super::outline::is_anchor;
use super::title::{DateLine, list_words, parse_date_line};
use crate::util::text::pattern;
use regex_lite::Regex;
use std::ops::Range;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockKind {
    ListItem,
    Paragraph,
    /// The target of a reference link or an anchor.
    Definition,
    /// A line such as `[Full Changelog](URL)`, which compares the release with the one before.
    CompareLink,
    /// A comment, or text that is addressed to contributors.
    Guidance,
    /// Text such as `Nothing yet`.
    Placeholder,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub kind: BlockKind,
    /// The number of blank lines before it.
    pub gap: usize,
    /// The index of its first line in the document that it was read from.
    pub start: usize,
    pub lines: Vec<String>,
}

impl Block {
    pub fn is_note(&self) -> bool {
        matches!(self.kind, BlockKind::ListItem | BlockKind::Paragraph)
    }

    /// The words of the text, which identify a note however it is wrapped or escaped.
    pub fn list_words(&self) -> Vec<String> {
        list_words(&self.lines.join(" "))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    /// The number of blank lines before the heading.
    pub gap: usize,
    /// Empty for what precedes the first heading.
    pub heading: Vec<String>,
    pub name: String,
    pub level: usize,
    pub category: Option<Category>,
    pub blocks: Vec<Block>,
}

impl Section {
    pub fn has_same_name(&self, other: &Self) -> bool {
        list_name_words(&self.name) == list_name_words(&other.name)
    }
}

#[derive(Clone, Debug)]
pub struct Body {
    /// The first has no heading.
    pub sections: Vec<Section>,
}

impl Default for Body {
    fn default() -> Self {
        Self { sections: vec![Section::default()] }
    }
}

impl Body {
    pub fn parse(document: &Document, range: Range<usize>) -> Self {
        let (mut sections, mut section) = (Vec::new(), Section::default());
        let (mut index, mut gap) = (range.start, 0);
        while index < range.end {
            if is_blank(document.lines[index]) {
                (index, gap) = (index + 1, gap + 1);
                continue;
            }
            if let Some(next) = parse_section_heading(document, index, gap, &section) {
                index += next.heading.len();
                sections.push(std::mem::replace(&mut section, next));
            } else {
                append_line(document, index, gap, &mut section.blocks);
                index += 1;
            }
            gap = 0;
        }
        sections.push(section);
        for block in sections.iter_mut().flat_map(|section| &mut section.blocks) {
            block.kind = refine_kind(block);
        }
        Self { sections }
    }

    pub fn list_notes(&self) -> impl Iterator<Item = (&Section, &Block)> {
        let blocks = self.sections.iter().flat_map(|section| section.blocks.iter().map(move |block| (section, block)));
        blocks.filter(|(_, block)| block.is_note())
    }

    /// The sections with a heading that are not inside another.
    pub fn list_outer_sections(&self) -> impl Iterator<Item = (usize, &Section)> {
        let outer_level = self.sections[1..].iter().map(|section| section.level).min();
        self.sections.iter().enumerate().skip(1).filter(move |(_, section)| Some(section.level) == outer_level)
    }

    /// Whether neither the section at `index` nor a section inside it has a block for which `is_content` holds.
    fn is_section_empty(&self, index: usize, is_content: impl Fn(&Block) -> bool) -> bool {
        let section = &self.sections[index];
        let inner_sections = self.sections[index + 1..].iter().take_while(|inner| inner.level > section.level);
        ![section].into_iter().chain(inner_sections).flat_map(|section| &section.blocks).any(is_content)
    }

    /// Only the blocks for which `is_kept` holds, and the sections that have any.
    pub fn filter_blocks(&self, is_kept: impl Fn(&Block) -> bool) -> Self {
        let indices = (0..self.sections.len()).filter(|&index| index == 0 || !self.is_section_empty(index, &is_kept));
        Self { sections: indices.map(|index| filter_section(&self.sections[index], &is_kept)).collect() }
    }

    /// Splits a pending entry into what stays under its heading and what the release takes.
    pub fn split_for_release(&self) -> (Self, Self) {
        let stays = |block: &Block| match block.kind {
            BlockKind::Guidance | BlockKind::Placeholder | BlockKind::CompareLink => true,
            BlockKind::Definition => parse_definition(&block.lines[0]).is_some_and(|link| link.is_pending()),
            BlockKind::ListItem | BlockKind::Paragraph => false,
        };
        // Sections that are there before they have notes are a template for contributors.
        let is_template = (1..self.sections.len()).any(|index| self.is_section_empty(index, Block::is_note));
        let remainder = if is_template {
            Self { sections: self.sections.iter().map(|section| filter_section(section, stays)).collect() }
        } else {
            self.filter_blocks(stays)
        };
        (remainder, self.filter_blocks(|block| !stays(block)))
    }

    /// Sets the number of blank lines before the first line.
    pub fn set_leading_gap(&mut self, gap: usize) {
        match self.sections.as_mut_slice() {
            [Section { blocks, .. }, ..] if !blocks.is_empty() => blocks[0].gap = gap,
            [_, section, ..] => section.gap = gap,
            _ => {}
        }
    }

    pub fn format_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for section in &self.sections {
            let blocks = section.blocks.iter().map(|block| (block.gap, &block.lines));
            for (gap, content) in [(section.gap, &section.heading)].into_iter().chain(blocks) {
                lines.extend(std::iter::repeat_n(String::new(), gap).chain(content.iter().cloned()));
            }
        }
        lines
    }
}

fn filter_section(section: &Section, is_kept: impl Fn(&Block) -> bool) -> Section {
    let mut blocks: Vec<_> = section.blocks.iter().filter(|block| is_kept(block)).cloned().collect();
    if let (Some(new_first), Some(old_first)) = (blocks.first_mut(), section.blocks.first()) {
        new_first.gap = old_first.gap;
    }
    Section { blocks, ..section.clone() }
}

/// The section that starts at line `index`, with a heading of the markup or with a label such as `**Fixed**`.
fn parse_section_heading(document: &Document, index: usize, gap: usize, current: &Section) -> Option<Section> {
    let create_section = |lines, name: &str, level| {
        let (heading, category) = (document.copy_lines(lines), classify_section(name));
        Section { gap, heading, name: name.to_owned(), level, category, blocks: Vec::new() }
    };
    if let [heading] = document.get_headings(&(index..index + 1)) {
        return Some(create_section(heading.lines.clone(), heading.title, heading.level));
    }
    let line = document.lines[index];
    let is_continuation = current.blocks.last().is_some_and(|block| {
        let is_indented = measure_indent(line) > measure_indent(&block.lines[0]);
        block.is_note() && (is_indented || (gap == 0 && block.kind == BlockKind::Paragraph))
    });
    if document.kinds[index] != LineKind::Text || is_continuation || line.split_whitespace().nth(6).is_some() {
        return None;
    }
    let bullet = parse_bullet(line);
    let text = line[bullet.map_or(0, str::len)..].trim();
    let is_label = if bullet.is_some() {
        let next_line = document.lines[index + 1..].iter().find(|next| !is_blank(next));
        let has_children = next_line.is_some_and(|next| measure_indent(next) > measure_indent(line));
        let is_sibling = current.heading.first().is_some_and(|heading| parse_bullet(heading) == bullet);
        has_children && !text.ends_with('.') && (is_sibling || classify_section(text).is_some())
    } else {
        let text = text.strip_suffix(':').unwrap_or(text);
        let is_inside_section =
            current.heading.first().is_some_and(|heading| measure_indent(line) > measure_indent(heading));
        let is_enclosed = |(open, close)| text.starts_with(open) && text.ends_with(close) && !text.contains('.');
        [("**", "**"), ("__", "__"), ("[", "]"), ("", ":")].into_iter().any(is_enclosed)
            || (classify_section(text).is_some() && !text.ends_with('.') && !is_inside_section)
    };
    let name = text.trim_matches(['*', '_', '[', ']', ':', ' ']);
    is_label.then(|| create_section(index..index + 1, name, UNMARKED_LEVEL))
}

/// Adds the line at `index`, which follows `gap` blank lines, to the last of `blocks` or as a new block.
fn append_line(document: &Document, index: usize, gap: usize, blocks: &mut Vec<Block>) {
    let line = document.lines[index];
    let kind = match document.kinds[index] {
        LineKind::Comment => BlockKind::Guidance,
        LineKind::Code => BlockKind::Paragraph,
        LineKind::Text if parse_definition(line).is_some() || is_anchor(line) => BlockKind::Definition,
        LineKind::Text if parse_bullet(line).is_some() => BlockKind::ListItem,
        LineKind::Text if is_compare_link(line) => BlockKind::CompareLink,
        LineKind::Text => BlockKind::Paragraph,
    };
    let is_continued_by_line = |block: &&mut Block| {
        let is_inside_block =
            document.kinds[index] != LineKind::Text && document.kinds[index - 1] == document.kinds[index];
        let is_indented = measure_indent(line) > measure_indent(&block.lines[0]);
        match (block.kind, kind) {
            _ if is_inside_block => true,
            (BlockKind::Paragraph, BlockKind::ListItem) => false,
            (BlockKind::ListItem | BlockKind::Paragraph, _) => {
                is_indented || (gap == 0 && kind == BlockKind::Paragraph)
            }
            _ => false,
        }
    };
    match blocks.last_mut().filter(is_continued_by_line) {
        Some(block) => block.lines.extend(document.copy_lines(index - gap..index + 1)),
        None => blocks.push(Block { kind, gap, start: index, lines: vec![line.to_owned()] }),
    }
}

/// Tells placeholders and guidance from notes, by their words.
fn refine_kind(block: &Block) -> BlockKind {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^((there are |currently )?(none|nothing|no( \w+)? changes?)( (yet|so far|here|new|currently))*",
            r"|n a|tb[ad]|todo( or remove .*)?|empty|placeholder|your \w+ here|short description of .*|)$"
        ))
    });
    static GUIDANCE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(please |note |contributors |when .* )*(add|put|list|write|document|describe|insert|place|record|keep)",
            r" .*\b(here|below|above|this (section|heading|line|file)|your)\b|\b(go|goes|belong|belongs) (here|below)\b",
            r"|\bcontributing (md|rst|guide)|\b(not yet( been)?|not been) released\b|\bunreleased (changes|section)\b",
            r"|\b(will be|are) (documented|listed|collected|recorded) (here|below|in)\b"
        ))
    });
    if !block.is_note() || block.lines.len() > 8 {
        return block.kind;
    }
    let text = block.list_words().join(" ");
    let is_symbol_only = text.is_empty() && block.lines.iter().any(|line| !line.is_ascii() || line.len() > 6);
    let is_pending_date = parse_date_line(&block.lines[0]) == Some(DateLine::Pending);
    if is_pending_date || (text.len() < 60 && !is_symbol_only && PLACEHOLDER.is_match(&text)) {
        BlockKind::Placeholder
    } else if block.kind == BlockKind::Paragraph && GUIDANCE.is_match(&text) {
        BlockKind::Guidance
    } else {
        block.kind
    }
}

//! An entry as release notes: Markdown that notifies nobody, whatever the changelog's markup.

use super::body::{BlockKind, Body};
use super::document::{Document, Markup, is_blank, measure_indent, parse_bullet};
use super::escape::{escape_text, quote_mentions, unescape_text};
use super::links::parse_definition;
use super::outline::Outline;
use super::style::Style;
use crate::model::{Change, Version};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use std::ops::Range;

/// The notes in the entry for `version`. None if there is no such entry, or it is empty.
pub fn extract_notes(path: &str, text: &str, version: &Version) -> Option<String> {
    let outline = Outline::parse(path, text);
    let entry = outline.entries.iter().find(|entry| entry.get_version().is_some_and(|own| own.matches(version)))?;
    let body = Body::parse(&outline.document, entry.body.clone());
    body.list_notes().next()?;
    let notes = match outline.document.markup {
        Markup::Markdown => {
            let is_comment = |lines: &[String]| lines[0].trim_start().starts_with("<!--");
            let notes = body.filter_blocks(|block| !is_comment(&block.lines)).format_lines().join("\n");
            quote_all_mentions(&append_definitions(notes, &outline.document))
        }
        markup => convert_to_markdown(&body, markup),
    };
    Some(notes.trim_start_matches('\n').trim_end().to_owned())
}

/// The notes for a release that has no entry.
pub fn format_changes(changes: &[Change]) -> String {
    let mut body = Body::default();
    Style::create_default().add_changes(&mut body, changes);
    body.format_lines().join("\n").trim().to_owned()
}

/// `notes` with the link definitions that they use from elsewhere in `document`.
fn append_definitions(notes: String, document: &Document) -> String {
    let lowercase_notes = notes.to_lowercase();
    let labels: std::collections::HashSet<_> =
        lowercase_notes.split('[').filter_map(|rest| Some(rest.split_once(']')?.0)).collect();
    let is_missing = |line: &&str| {
        parse_definition(line).is_some_and(|link| labels.contains(link.label.to_lowercase().as_str()))
            && !notes.contains(*line)
    };
    let definitions: Vec<_> = document.lines.iter().copied().filter(is_missing).collect();
    format!("{notes}\n\n{}", definitions.join("\n"))
}

/// Quotes the mentions in `markdown` that are outside code and links.
fn quote_all_mentions(markdown: &str) -> String {
    let (mut ranges, mut depth) = (Vec::<Range<usize>>::new(), 0);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::Link { .. } | Tag::Image { .. }) => depth += 1,
            Event::End(TagEnd::CodeBlock | TagEnd::Link | TagEnd::Image) => depth -= 1,
            Event::Text(_) if depth == 0 => match ranges.last_mut() {
                Some(last) if markdown[last.end..range.start.max(last.end)].trim_matches('\\').is_empty() => {
                    last.end = range.end
                }
                _ => ranges.push(range),
            },
            _ => {}
        }
    }
    let (mut quoted, mut next) = (String::new(), 0);
    for range in ranges {
        quoted.extend([&markdown[next..range.start], &quote_mentions(&markdown[range.clone()])]);
        next = range.end;
    }
    quoted + &markdown[next..]
}

fn convert_to_markdown(body: &Body, markup: Markup) -> String {
    let convert_text = |text: &str| escape_text(&unescape_text(text, markup), Markup::Markdown);
    let mut notes = String::new();
    for section in body.filter_blocks(|block| block.is_note()).sections {
        if !section.heading.is_empty() {
            notes += &format!("\n### {}\n\n", convert_text(&section.name));
        }
        for block in &section.blocks {
            // Wrapped lines are joined, since a forge shows each line break.
            let mut paragraphs: Vec<(&str, String)> = Vec::new();
            for (index, line) in block.lines.iter().enumerate().filter(|(_, line)| !is_blank(line)) {
                let bullet = parse_bullet(line);
                let text = line[bullet.map_or(0, str::len)..].trim();
                let is_list_item = block.kind == BlockKind::ListItem || measure_indent(&block.lines[0]) > 0;
                match paragraphs.last_mut() {
                    None => paragraphs.push((if is_list_item { "- " } else { "\n" }, text.into())),
                    Some(_) if bullet.is_some() => paragraphs.push(("  - ", text.into())),
                    Some(_) if is_blank(&block.lines[index - 1]) => paragraphs.push(("\n  ", text.into())),
                    Some((_, paragraph)) => paragraph.extend([" ", text]),
                }
            }
            for (prefix, text) in paragraphs {
                let (warning, text) =
                    text.strip_prefix("**Breaking:** ").map_or(("", text.as_str()), |rest| ("**Breaking:** ", rest));
                notes.extend([prefix, warning, &convert_text(text), "\n"]);
            }
        }
    }
    notes.replace("\n\n\n", "\n\n")
}

//! A release's date where it follows an introduction, such as thanks to contributors, and not the heading.

use super::body::{Block, BlockKind, Body};
use super::date::{find_date, format_date};
use super::document::Document;
use super::outline::Entry;
use super::title::{DateLine, parse_date_line};
use jiff::civil::Date;

/// How many of the newest releases show the date's format.
const SAMPLE_SIZE: usize = 20;

fn is_date_paragraph(block: &Block) -> bool {
    matches!(&block.lines[..], [line] if parse_date_line(line) == Some(DateLine::Dated))
}

/// The number of paragraphs that start `body`.
fn count_leading_paragraphs(body: &Body) -> usize {
    body.sections[0].blocks.iter().take_while(|block| block.kind == BlockKind::Paragraph).count()
}

fn find_date_paragraph(document: &Document, entry: &Entry) -> Option<String> {
    if entry.date_line.is_some() || entry.title.as_ref()?.date_range.is_some() {
        return None;
    }
    let body = Body::parse(document, entry.body.clone());
    let paragraphs = &body.sections[0].blocks[..count_leading_paragraphs(&body)];
    Some(paragraphs.iter().find(|block| is_date_paragraph(block))?.lines[0].clone())
}

/// Puts `date` after the introduction of `body`, if the newest of `releases` has its date there.
pub fn add_date_paragraph(document: &Document, releases: &[&Entry], date: Date, body: &mut Body) -> Option<()> {
    let mut line = find_date_paragraph(document, releases.first()?)?;
    let find_range = |line: &str| find_date(&line.replace('_', " "));
    let examples: Vec<_> =
        releases.iter().take(SAMPLE_SIZE).filter_map(|entry| find_date_paragraph(document, entry)).collect();
    let dates: Vec<_> = examples.iter().filter_map(|example| Some(&example[find_range(example)?])).collect();
    line.replace_range(find_range(&line)?, &format_date(date, dates.first()?, &dates));

    body.sections[0].blocks.retain(|block| !is_date_paragraph(block));
    let index = count_leading_paragraphs(body);
    let (first, later) = body.sections.split_first_mut()?;
    let next_gap = first.blocks.get_mut(index).map(|block| &mut block.gap);
    if let Some(gap) = next_gap.or(later.first_mut().map(|section| &mut section.gap)) {
        *gap = (*gap).max(1);
    }
    first.blocks.insert(index, Block { kind: BlockKind::Paragraph, gap: 1, start: 0, lines: vec![line] });
    Some(())
}

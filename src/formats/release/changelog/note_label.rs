//! The label that starts each note in some changelogs, such as `Fix: ` or `[FEATURE] `.

use super::body::{BlockKind, Body};
use super::category::{Category, classify_section};
use super::document::parse_bullet;
use crate::util::text::pattern;
use regex_lite::Regex;
use std::sync::LazyLock;

/// How many of the newest entries show whether notes have labels today.
const RECENT_SAMPLE_SIZE: usize = 5;
/// With fewer recent labels than this, they are not a convention.
const MIN_LABEL_COUNT: usize = 3;

/// The label of each list item in `bodies`, with its markup and the space after it. None for an item without one.
fn list_labels(bodies: &[Body]) -> impl Iterator<Item = Option<(&str, Category)>> {
    static LABEL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(\*\*[A-Za-z ]+(:\*\*|\*\*:)|[A-Za-z ]+:|\[[A-Za-z ]+\]:?) "));
    let items = bodies.iter().flat_map(Body::list_notes).filter(|(_, note)| note.kind == BlockKind::ListItem);
    items.map(|(_, note)| {
        let line = &note.lines[0];
        let label = LABEL.find(line.strip_prefix(parse_bullet(line)?)?)?.as_str();
        Some((label, classify_section(label)?))
    })
}

/// The newest label in `samples` for the first of `categories` that has one. None unless most recent notes have labels.
pub fn find_note_label<'a>(samples: &'a [Body], categories: &[Category]) -> Option<&'a str> {
    let recent: Vec<_> = list_labels(&samples[..samples.len().min(RECENT_SAMPLE_SIZE)]).collect();
    let label_count = recent.iter().flatten().count();
    if label_count < MIN_LABEL_COUNT || label_count * 2 <= recent.len() {
        return None;
    }
    let find_label = |expected| list_labels(samples).flatten().find(|(_, category)| category == expected);
    categories.iter().find_map(find_label).map(|(label, _)| label)
}

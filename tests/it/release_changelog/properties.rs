//! Seeded property tests of a changelog edit.

use super::styles::{Case, MARKUP_CASES, PLACEMENT_CASES, STYLE_CASES, split_diff};
use super::{add_entry, create_bump};
use aidlc::formats::release::changelog::{self, WorkerNotes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn list_cases() -> impl Iterator<Item = &'static Case> {
    [MARKUP_CASES, PLACEMENT_CASES, STYLE_CASES].into_iter().flatten()
}

/// A path, a heading in which `%` is the version, and a section's heading.
const MARKUPS: &[(&str, &str, &str)] = &[
    ("NEWS.md", "## [%] - 2020-01-01\n", "### Fixed\n"),
    ("NEWS.md", "v% (1 May 2020)\n====\n", "**Bug fixes**\n"),
    ("NEWS.rst", "Version %\n-------------\n", "Added\n~~~~~\n"),
    ("NEWS.rdoc", "=== % / 2020-01-01\n", "Bug fixes:\n"),
    ("NEWS.adoc", "== %\n", "Features::\n"),
    ("NEWS", "Release % (2020-01-01)\n", "Changes:\n"),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_edit_only_inserts_one_entry(
        (path, heading, section) in prop::sample::select(MARKUPS),
        introduction in "(Notes é\\.  \n\n{1,2})?",
        bodies in prop::collection::vec("\n?(%\n?)?([-*] old [a-zé]{1,5} ?\n(  more\t\n)?){1,3}\n{1,2}", 2..4),
        is_oldest_first: bool,
    ) {
        let format_entry = |(index, body): (usize, &String)| heading.replace('%', &format!("1.{index}.0")) + &body.replace('%', section);
        let mut entries: Vec<_> = bodies.iter().enumerate().map(format_entry).collect();
        if !is_oldest_first {
            entries.reverse();
        }
        let before = introduction.clone() + &entries.concat();
        let after = add_entry(path, &before);
        let offset = if is_oldest_first { before.trim_end_matches('\n').len() + 1 } else { introduction.len() };
        let inserted = after.strip_circumfix(&before[..offset], &before[offset..]).unwrap_or_default();
        prop_assert!(inserted.contains("1.3.0") && inserted.contains("New bug") && !inserted.contains("old"), "{after}");
        prop_assert_eq!(changelog::list_releases(path, &after).len(), bodies.len() + 1);
    }
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let variants: [fn(&str) -> String; 5] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
        |text| text.trim_end().to_owned(),
    ];
    for (path, diff) in list_cases() {
        let (before, after) = split_diff(diff);
        for save in variants {
            assert_eq!(add_entry(path, &save(&before)), save(&after));
        }
        let trim_lines = |text: &str| text.lines().map(|line| format!("{}\n", line.trim_end())).collect::<String>();
        assert_eq!(trim_lines(&add_entry(path, &before.replace('\n', " \n"))), after, "with trailing spaces");
    }
}

#[test]
fn any_text_is_edited_or_refused() {
    for (path, diff) in list_cases() {
        let (original, _) = split_diff(diff);
        for text in crate::fuzz::mutants(&original).step_by(40) {
            if let Ok(edited) = changelog::add_entry(path, &text, &create_bump()) {
                assert!(edited.contains("New bug"), "{text:?}");
                assert_eq!(edited.matches("Old").count(), text.matches("Old").count(), "{text:?}");
                changelog::extract_notes(path, &edited, &create_bump().version);
            }
            if let Some(notes) = WorkerNotes::extract(path, &original, &text, &|_| false) {
                notes.insert_into(path, &notes.remainder);
            }
        }
    }
}

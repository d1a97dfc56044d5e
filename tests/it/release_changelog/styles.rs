//! An entry in each markup, order and style.

use super::{add_entry, create_bump};
use aidlc::formats::release::changelog::{self, Refusal};
use aidlc::model::{Change, ItemType, VersionBump};

/// A path, and its text as a diff: a line that starts with `>` is added, and one that starts with `<` is removed.
pub type Case = (&'static str, &'static str);

pub const MARKUP_CASES: &[Case] = &[
    (
        "CHANGELOG.md",
        "Log\n===\n\n>1.3.0 / 2027-03-04\n>------------------\n>\n>  * New bug\n>\n1.2.0 / 2020-01-01\n------------------\n\n  * Old\n",
    ),
    (
        "CHANGES.rst",
        "Log\n===\n\n>.. _v1-3-0:\n>\n>Kit 1.3.0 (March 4, 2027)\n>-------------------------\n>\n>Bugfixes\n>^^^^^^^^\n>\n>- New bug\n>\n.. _v1-2-0:\n\nKit 1.2.0 (May 9, 2020)\n-----------------------\n\nFeatures\n^^^^^^^^\n\n- Old\n\nBugfixes\n^^^^^^^^\n\n- Older\n",
    ),
    (
        "CHANGES.rst",
        ">=====\n>1.3.0\n>=====\n>\n>Released 2027-03-04\n>\n>-   New bug\n>\n===\n1.2\n===\n\nReleased 2020-01-01\n\n-   Old\n",
    ),
    (
        "History.rdoc",
        ">=== 1.3.0 / 2027-03-04\n>\n>* Bug fixes:\n>  * New bug\n>\n=== 1.2.0 / 2020-01-01\n\n* Bug fixes:\n  * Old\n",
    ),
    (
        "CHANGELOG.adoc",
        "= Log\n\n>== 1.3.0 (2027-03-04)\n>\n>Bug Fixes::\n>\n>* New bug\n>\n== 1.2.0 (2020-01-01)\n\nEnhancements::\n\n* Old\n",
    ),
    (
        "NEWS",
        "Kit NEWS  -*- outline -*-\n\n<* Noteworthy changes in release ?.? (????-??-??) [?]\n>* Noteworthy changes in release 1.3.0 (2027-03-04) [stable]\n\n** Bug fixes\n\n  Early.\n>\n>  New bug\n\n* Noteworthy changes in release 1.2 (2020-01-01) [stable]\n\n** Bug fixes\n\n  Old.\n\n* Noteworthy changes in release 1.1 (2019-01-01) [stable]\n",
    ),
    (
        "Changes",
        "Revision history for Kit\n\n{{$NEXT}}\n>\n>1.3.0  2027-03-04\n\t- Early\n>\t- New bug\n\n1.2.0  2020-01-01 10:00:00 PST\n\t- Old\n",
    ),
    (
        "NEWS.txt",
        ">Version 1.3.0, 04 Mar 2027:\n> o New bug\n>\nVersion 1.2.0, 02 Feb 2020:\n o Old, as in\n1.1 and later.\n",
    ),
    ("CHANGELOG.md", ">**1.3.0**\n>- New bug\n>\n**1.2.0**\n- Old\n"),
];

pub const PLACEMENT_CASES: &[Case] = &[
    ("CHANGELOG.md", "# Log\n\n## 1.1\n\n- A\n\n## 1.2\n\n- B\n>\n>## 1.3.0\n>\n>- New bug\n\n<!-- end -->\n"),
    ("CHANGELOG.md", "## 1.2.0\n\n- Old\n>\n>## 1.3.0\n>\n>- Early\n>- New bug\n\n## Unreleased\n<\n<- Early\n"),
    (
        "CHANGELOG.md",
        "<## v1.3 (in progress)\n>## v1.3.0 (2027-03-04)\n\n* Early\n>* New bug\n\n## v1.2.0 (2020-01-01)\n\n* Old\n",
    ),
    ("CHANGELOG.md", "<## 1.3.0\n>## 1.3.0 - 2027-03-04\n\n- Early\n>- New bug\n\n## 1.2.0 - 2020-01-01\n\n- Old\n"),
    (
        "CHANGES.md",
        "<## Version 1.2.1\n>## Version 1.3.0\n\n<Unreleased\n>Released 2027-03-04\n\n- Early\n>- New bug\n\n## Version 1.2.0\n\nReleased 2020-01-01\n\n- Old\n",
    ),
    ("NEWS.md", "<# kit (development version)\n># kit 1.3.0\n\n* Early\n>* New bug\n\n# kit 1.2.0\n\n* Old\n"),
    ("CHANGELOG.md", "## main\n\n>## 1.3.0\n>\n- Early\n>- New bug\n\n## 1.2.0\n\n- Old\n"),
    (
        "CHANGELOG.md",
        "## Next\n\nPlease add your entries below.\n\n* Your contribution here.\n\n>## 1.3.0\n>\n>* New bug\n>\n## 1.2.0\n\n* Old\n",
    ),
    (
        "CHANGELOG.md",
        "## Unreleased\n\n### Added\n\n### Fixed\n\n<!-- Bugs -->\n\n>## 1.3.0\n>\n>### Fixed\n>\n- Early\n>- New bug\n\n## 1.2.0\n\n### Added\n\n- Old\n",
    ),
    (
        "CHANGELOG.md",
        "Write:\n\n```\n## 9.0.0\n```\n\n<!--\n## 8.0.0\n-->\n\n>## 1.3.0\n>\n>- New bug\n>\n## 1.2.0\n\n### Upgrading from 1.1\n\n- Old\n",
    ),
    ("CHANGELOG.md", "## 1.x\n\n>### 1.3.0\n>\n>- New bug\n>\n>---\n>\n### 1.2.0\n\n- B\n\n---\n\n### 1.1.0\n\n- A\n"),
    ("CHANGELOG.md", "# Log\n\n>## 1.3\n>\n>### 1.3.0\n>\n>- New bug\n>\n## 1.2\n\n### 1.2.0\n\n- Old\n"),
    ("CHANGELOG.md", "# Changelog\n\nAll notable changes.\n>\n>## 1.3.0 - 2027-03-04\n>\n>### Fixed\n>\n>- New bug\n"),
];

pub const STYLE_CASES: &[Case] = &[
    (
        "CHANGELOG.md",
        "### Development\n<[Full Changelog](https://x.test/compare/v1.2.0...main)\n>[Full Changelog](https://x.test/compare/v1.3.0...main)\n\n>### 1.3.0\n>[Full Changelog](https://x.test/compare/v1.2.0...v1.3.0)\n>\n* Early\n>* New bug\n\n### 1.2.0\n[Full Changelog](https://x.test/compare/v1.1.0...v1.2.0)\n\n* Old\n",
    ),
    (
        "CHANGELOG.md",
        "## [Unreleased]\n\n>## [1.3.0]\n>\n>- New bug\n>\n## [1.2.0]\n\n- Old\n\n## [1.1.0]\n\n- Older\n\n[Unreleased]: https://x.test/compare/main...develop\n>[1.3.0]: https://x.test/compare/v1.2.0...v1.3.0\n[1.2.0]: https://x.test/compare/v1.1.0...v1.2.0\n",
    ),
    (
        "CHANGELOG.md",
        "## [Unreleased]\n\n>## [1.3.0] - 2027-03-04\n>\n### Added\n\n- Early\n\n>### Fixed\n>\n>- New bug\n>\n### Security\n\n- Safe\n\n## [1.2.0] - 2020-01-01\n\n### Added\n\n- Old\n\n<[Unreleased]: https://x.test/compare/v1.2.0...HEAD\n>[Unreleased]: https://x.test/compare/v1.3.0...HEAD\n>[1.3.0]: https://x.test/compare/v1.2.0...v1.3.0\n[1.2.0]: https://x.test/releases/v1.2.0\n",
    ),
    (
        "CHANGELOG.md",
        "<## [Unreleased](https://x.test/-/compare/v1.2.0...main)\n>## [Unreleased](https://x.test/-/compare/v1.3.0...main)\n\n>## [v1.3.0](https://x.test/-/compare/v1.2.0...v1.3.0)\n>\n>- New bug\n>\n## [v1.2.0](https://x.test/-/compare/abc1234...v1.2.0)\n\n- Old\n",
    ),
    (
        "CHANGELOG.md",
        "># [1.3.0](https://x.test/compare/v1.2.0...v1.3.0) (2027-03-04)\n>\n>### Bug Fixes\n>\n>* New bug\n>\n## [1.1.1](https://x.test/compare/v1.1.0...v1.1.1) (2020-02-01)\n\n### Bug Fixes\n\n* b\n\n# [1.1.0](https://x.test/compare/v1.0.0...v1.1.0) (2020-01-01)\n\n### Features\n\n* a\n",
    ),
    (
        "CHANGELOG.md",
        ">## [1.3.0]\n>\n>- New bug\n>\n>[1.3.0]: https://x.test/tag/v1.3.0\n>\n## [1.2.0]\n\n- B\n\n[1.2.0]: https://x.test/tag/v1.2.0\n\n## [1.1.0]\n\n- A\n\n[1.1.0]: https://x.test/tag/v1.1.0\n",
    ),
    (
        "CHANGELOG.md",
        "><a name=\"1.3.0\"></a>\n>## 1.3.0 {#v130}\n>\n>### 🐛 Fixes\n>- New bug\n>\n <a name=\"1.2.0\"></a>\n## 1.2.0 {#v120}\n\n### 🐛 Fixes\n- Old\n",
    ),
    ("CHANGELOG.md", ">## [1.3.0] - 2027-03-04\n>- New bug\n>\n## [1.2.0] - 2020-01-01 [YANKED]\n- Old\n"),
    ("CHANGELOG.md", ">## 1.3.0 (2027-03-04)\n>- New bug\n>\n## 1.2.0 \"Tall Tree\" (2020-01-01)\n- Old\n"),
    ("CHANGELOG.md", ">## 1.3.0\n>- New bug\n>\n## [1.2.0](https://x.test/milestone/7)\n- Old\n"),
    (
        "CHANGELOG.md",
        ">## 1.3.0\n>- New bug\n>\n## 1.2.0\n- Old\n\n## 1.1.0\n- Old\n\n## 1.0.2\n### Fixed\n- A\n\n## 1.0.1\n### Fixed\n- B\n\n## 1.0.0\n### Fixed\n- C\n",
    ),
    (
        "CHANGELOG.md",
        ">## 1.3.0\n>\n>*4 March 2027*\n>\n>- New bug\n>\n## 1.2.0\n\nA small release.\n\n*9 June 2020*\n\n- Old\n",
    ),
    (
        "CHANGELOG.md",
        "## Unreleased\n\n>## 1.3.0\n>\nThanks, all.\n\n>_2027-03-04_\n>\n- Early\n>- New bug\n\n## 1.2.0\n\nThanks.\n\n_2020-01-01_\n\n- Old\n",
    ),
    (
        "CHANGELOG.md",
        ">## 1.3.0\n>- [BUGFIX] New bug\n>\n## 1.2.0\n- [FEATURE] Old\n- [FEATURE] Older\n- [BUGFIX] Oldest\n",
    ),
    (
        "CHANGELOG.md",
        ">## 1.3.0\n>- **Fix**: New bug\n>\n## 1.2.0\n- **New**: Old\n- **New**: Older\n\n## 1.1.0\n- **Fix**: A\n",
    ),
    ("CHANGELOG.md", ">## 1.3.0\n>- New bug\n>\n## 1.2.0\n- Fix: Old\n- parser: Older\n- lexer: Oldest\n"),
    (
        "NEWS.md",
        ">## 1.3.0\n>### Fixes\n>- New bug\n>\n## 1.2.0\n### Updates\n- Old\n\n## 1.1.0\n### Updates\n- A\n\n## 1.0.0\n### Fixes\n- B\n",
    ),
    ("NEWS.rst", ">1.3.0\n>-----\n>\n>* Bug fixes\n>    * New bug\n>\n1.2.0\n-----\n\n* Bug fixes\n    * Old\n"),
    ("CHANGELOG.md", ">## 1.3.0\n>\n>**Bugs fixed**\n>\n>+ New bug\n>\n## 1.2.0\n\n**Bugs fixed**\n\n+ Old\n"),
];

/// The text before and after the edit. One leading space protects a line that starts with `<`.
pub fn split_diff(diff: &str) -> (String, String) {
    let select = |own: char, other: char| {
        let lines = diff.split_inclusive('\n').filter(|line| line.starts_with("<!--") || !line.starts_with(other));
        let strip = |line: &'_ str| match line.strip_prefix(" <") {
            Some(rest) => format!("<{rest}"),
            None if line.starts_with("<!--") => line.to_owned(),
            None => line.strip_prefix(own).unwrap_or(line).to_owned(),
        };
        lines.map(strip).collect()
    };
    (select('<', '>'), select('>', '<'))
}

fn assert_edits(cases: &[Case]) {
    let find_difference = |(path, diff): &Case| {
        let (before, expected) = split_diff(diff);
        let actual = changelog::add_entry(path, &before, &create_bump()).unwrap_or_else(|refusal| refusal.to_string());
        let notes = changelog::extract_notes(path, &actual, &create_bump().version).unwrap_or_default();
        let is_right = actual == expected && notes.contains("New bug") && !notes.contains("Old");
        (!is_right).then(|| format!("{path}: expected\n{expected}\ngot\n{actual}\nwith the notes\n{notes}\n"))
    };
    let differences: Vec<_> = cases.iter().filter_map(find_difference).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn an_entry_is_in_the_files_own_markup() {
    assert_edits(MARKUP_CASES);
}

#[test]
fn an_entry_is_where_a_maintainer_would_put_it() {
    assert_edits(PLACEMENT_CASES);
}

#[test]
fn an_entry_has_the_files_headings_links_and_sections() {
    assert_edits(STYLE_CASES);
}

#[test]
fn a_new_changelog_is_in_the_markup_of_its_extension() {
    assert_eq!(add_entry("CHANGELOG.md", ""), "# Changelog\n\n## 1.3.0 - 2027-03-04\n\n### Fixed\n\n- New bug\n");
    assert_eq!(
        add_entry("NEWS.rst", ""),
        "Changelog\n=========\n\n1.3.0 - 2027-03-04\n------------------\n\n- New bug\n"
    );
    assert_eq!(add_entry("NEWS.adoc", ""), "= Changelog\n\n== 1.3.0 - 2027-03-04\n\n* New bug\n");
}

#[test]
fn an_abandoned_entry_becomes_part_of_the_next() {
    let (before, expected) = split_diff(
        "## [Unreleased]\n\n<### Fixed\n<\n<- Early\n<\n<## [1.2.1] - 2021-01-01\n>## [1.3.0] - 2027-03-04\n\n### Fixed\n\n- New bug\n>- Early\n\n\
         ## [1.2.0] - 2020-01-01\n\n- Old\n\n<[Unreleased]: https://x.test/compare/v1.2.1...HEAD\n<[1.2.1]: https://x.test/compare/v1.2.0...v1.2.1\n\
         >[Unreleased]: https://x.test/compare/v1.3.0...HEAD\n>[1.3.0]: https://x.test/compare/v1.2.0...v1.3.0\n[1.2.0]: https://x.test/compare/v1.1.0...v1.2.0\n",
    );
    let abandoned = vec!["1.2.1".parse().unwrap()];
    let bump = VersionBump { abandoned, previous_tag: Some("v1.2.1".into()), ..create_bump() };
    assert_eq!(changelog::add_entry("CHANGELOG.md", &before, &bump).unwrap(), expected);
}

#[test]
fn only_released_entries_are_listed() {
    let cases = [
        ("## Unreleased\n## 2.0.0 (TBD)\n## 1.2\n### Python 3.8 support\n## 1.1.0rc1\n", "1.2 1.1.0rc1", "1.2"),
        ("## 1.0.0\n## 1.1.0\n## 1.2.0-dev\n", "1.1.0 1.0.0", "1.1.0"),
        ("## 2024.01.15\n## 05.01.2024 - 2023.12\n", "2024.01.15 2023.12", "2024.01.15"),
        ("## 1.4.5\n## 2.0.0\n## 1.4.4\n## 1.4.3\n", "1.4.5 2.0.0 1.4.4 1.4.3", "2.0.0"),
    ];
    for (text, releases, newest) in cases {
        let listed: Vec<_> = changelog::list_releases("CHANGELOG.md", text).iter().map(ToString::to_string).collect();
        assert_eq!(listed.join(" "), releases);
        assert_eq!(changelog::find_newest_release("CHANGELOG.md", text), newest.parse().ok());
    }
}

#[test]
fn an_unknown_structure_is_refused() {
    let cases = [
        ("ChangeLog", "2020-01-01  A Person  <a@x.test>\n\n\t* main.c: Old.\n", Refusal::NoVersionHeading(1)),
        ("CHANGELOG.md", "# Log\n\n| Version | Notes |\n|---|---|\n| 1.2.0 | Old |\n", Refusal::NoVersionHeading(5)),
        ("CHANGELOG.md", "# Log\n\n## 2021-01-01\n\n- B\n\n## 1.2.0\n\n- A\n", Refusal::UnknownEntry(3)),
        ("CHANGELOG.md", "# Log\n\nSee https://x.test/kit/releases.\n", Refusal::KeptElsewhere(3)),
        ("CHANGELOG.md", "# Log\n\n<!-- open\n\n## 1.2.0\n", Refusal::EntryUnreadable),
        ("CHANGELOG.md", "## 1.2.0\n<<<<<<< ours\n", Refusal::ConflictMarker(2)),
        ("CHANGELOG.md", "#\0 \0L\0", Refusal::NotText),
        ("debian/changelog", "kit (1.2.0-1) unstable; urgency=low\n", Refusal::Debian),
        ("changes.html", "<h2>1.2.0</h2>\n", Refusal::OtherFormat("html".into())),
    ];
    for (path, text, expected) in cases {
        assert_eq!(changelog::add_entry(path, text, &create_bump()), Err(expected));
    }
}

#[test]
fn notes_are_inert_markdown_in_every_markup() {
    let text = "Ask @org/team about <img src=x>, [a](b) and `Vec<T>` (#7)";
    let bump =
        VersionBump { changes: vec![Change { kind: ItemType::Bug, text: text.into(), item: None }], ..create_bump() };
    for path in ["NEWS.md", "NEWS.rst", "NEWS.rdoc", "NEWS.adoc", "NEWS"] {
        let edited = changelog::add_entry(path, "", &bump).unwrap();
        assert!(edited.is_ascii() && edited.contains("Vec<T>") && edited.contains("(#7)"), "{edited}");
        let notes = changelog::extract_notes(path, &edited, &bump.version).unwrap().replace("``", "`");
        assert!(
            notes.ends_with(r"- Ask `@org/team` about &lt;img src=x>, \[a\](b) and `Vec<T>` (#7)"),
            "{path}: {notes}"
        );
    }
}

#[test]
fn notes_have_their_link_definitions_and_no_mentions() {
    let text = "## 1.3.0\n\n<!-- hidden -->\n- By @a, [@b](https://x.test/b), `@c` ([#1])\n\n## 1.2.0\n\n[#1]: https://x.test/1\n[#2]: https://x.test/2\n";
    assert_eq!(
        changelog::extract_notes("CHANGELOG.md", text, &create_bump().version).unwrap(),
        "- By `@a`, [@b](https://x.test/b), `@c` ([#1])\n\n[#1]: https://x.test/1"
    );
}

use super::{VersionLine, is_maintenance_branch};
use crate::model::{Change, ItemType, Version, VersionScheme};
use jiff::civil::date;
use proptest::prelude::{ProptestConfig, prop, prop_assert, proptest};

fn parse_versions(text: &str) -> Vec<Version> {
    text.split_whitespace().map(|version| version.parse().unwrap()).collect()
}

/// `sources` is `PREDECESSORS | OTHER LINES | VERSION FILE`, of which the last two are optional.
fn create_line(sources: &str) -> VersionLine {
    let mut parts = sources.split('|').map(parse_versions);
    let [own, other_lines, stated] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let mut used = [own.clone(), other_lines.clone()].concat();
    used.sort_by(|left, right| right.cmp(left));
    VersionLine {
        follows: own.into_iter().max(),
        stated: stated.first().cloned(),
        used,
        other_lines,
        is_maintenance: false,
    }
}

fn compute_next(line: &VersionLine, scheme: &str, kind: &str) -> Option<Version> {
    let changes = [Change { kind: kind.parse().unwrap(), text: String::new(), item: None }];
    line.compute_next_version(Some(&scheme.parse::<VersionScheme>().unwrap()), &changes, date(2027, 3, 4))
}

#[test]
fn semantic_versions_continue_in_their_own_form() {
    for (sources, kind, expected) in [
        ("", "breaking", "0.1.0"),
        ("1.2.3", "chore", "1.2.4"),
        ("1.2.3", "breaking", "2.0.0"),
        ("0.2.3", "breaking", "0.3.0"),
        ("3.8 3.9", "bug", "3.10"),
        ("3.9", "breaking", "4.0"),
        ("3.8 3.8.1 3.9", "bug", "3.9.1"),
        ("3.9 3.9.1", "feature", "3.10"),
        ("3.9 || 3.9.0", "bug", "3.10"),
        ("1.08", "bug", "1.09"),
        ("1.2.3.0", "bug", "1.2.4.0"),
        ("1.2.3.4", "bug", "1.2.3.5"),
        ("1.2.3.4", "feature", "1.3.0.0"),
        ("4.1.9.Final", "bug", "4.1.10.Final"),
        ("1.2.0.post1", "bug", "1.2.1"),
        ("2.0.0-rc.1", "breaking", "2.0.0"),
        ("2.1b2", "feature", "2.1"),
        ("2.1.1-rc.1", "feature", "2.2.0"),
        ("2.1.0-rc.1", "breaking", "3.0.0"),
        ("1.2.3 || 1.0.0", "bug", "1.2.4"),
        ("1.2.3 || 1.5.0", "feature", "1.5.0"),
        ("1.2.3 || 1.5.0+42", "bug", "1.5.0"),
        ("1.2.3 || 1.2.9", "feature", "1.3.0"),
        ("1.2.3 || 1.3-SNAPSHOT", "bug", "1.3.0"),
        ("1.2.3 || 1.2.4.dev0", "breaking", "2.0.0"),
        ("1.2.3 || 1.3.0.alpha", "bug", "1.3.0"),
        ("1.2.3 || 1.2.3.9000", "bug", "1.2.4"),
        ("2.0.0-rc.1 || 2.0.0-rc.2", "feature", "2.0.0-rc.2"),
        ("1.4.0 | 2.0.0 1.5.0", "bug", "1.4.1"),
        ("1.4.0 | 1.4.2", "bug", "1.5.0"),
        ("1.4.0 | 1.4.1 1.5.1", "feature", "1.6.0"),
        ("1.4.0 | 1.5.0-rc.1", "feature", "1.5.0"),
        ("1.4.0 | 2.0.0", "breaking", "3.0.0"),
    ] {
        assert_eq!(compute_next(&create_line(sources), "semver", kind).unwrap().as_str(), expected, "{sources} {kind}");
    }
}

#[test]
fn calendar_versions_never_go_backwards() {
    for (sources, scheme, kind, expected) in [
        ("", "YYYY.MM.N", "bug", "2027.3.0"),
        ("0.9.0", "YY.0M.N", "bug", "27.03.0"),
        ("2026.12.0 2026.12.4", "YYYY.MM.N", "breaking", "2027.3.0"),
        ("2026.1 2026.2", "YYYY.N", "bug", "2027.1"),
        ("2027.3.0", "YYYY.MM.N", "feature", "2027.3.1"),
        ("2027.5.2", "YYYY.MM.N", "bug", "2027.5.3"),
        ("27.1.0", "YY.N.N", "feature", "27.2.0"),
        ("27.1.0", "YY.N.N", "bug", "27.1.1"),
        ("2026.11.30", "YYYY.0M.0D", "bug", "2027.03.04"),
        ("2027.03.04", "YYYY.0M.0D", "bug", "2027.03.04.1"),
        ("2027.03.04.1", "YYYY.0M.0D", "bug", "2027.03.04.2"),
        ("2027.2.0 2027.3.0b1", "YYYY.MM.N", "bug", "2027.3.0"),
        ("2027.3.0 || 2027.4.0.dev0", "YYYY.MM.N", "bug", "2027.4.0"),
        ("2027.2.0 | 2027.3.0", "YYYY.MM.N", "bug", "2027.3.1"),
    ] {
        assert_eq!(compute_next(&create_line(sources), scheme, kind).unwrap().as_str(), expected, "{sources} {scheme}");
    }
}

#[test]
fn maintenance_branch_stays_on_its_minor_version() {
    let line = VersionLine { is_maintenance: true, ..create_line("1.4.2 | 1.5.0") };
    assert_eq!(compute_next(&line, "semver", "feature").unwrap().as_str(), "1.4.3");
    let branches = ["1.4.x", "stable/v1.4", "1-4-stable", "main", "1.x", "1.5.x"];
    let results = branches.map(|branch| is_maintenance_branch(branch, &Version::new(1, 4, 2)));
    assert_eq!(results, [true, true, true, false, false, false]);
}

#[test]
fn maximum_number_has_no_successor() {
    assert_eq!(compute_next(&create_line(&format!("1.2.{}", u64::MAX)), "semver", "bug"), None);
}

const VERSION: &str = r"([0-2]|2027)\.[0-3](\.[0-2](\.[01])?)?(-rc\.1|\.dev0|\.post1)? ";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn next_version_is_higher_and_unused(
        sources in prop::collection::vec(prop::collection::vec(VERSION, 0..4), 3),
        scheme in prop::sample::select(&["semver", "YYYY.MM.N", "YYYY.0M.0D", "YYYY.N.N"][..]),
        kind in prop::sample::select(ItemType::WORDS),
    ) {
        let line = create_line(&sources.iter().map(|versions| versions.concat()).collect::<Vec<_>>().join("|"));
        if line.follows.is_some() {
            let next = compute_next(&line, scheme, kind);
            prop_assert!(next.as_ref().is_some_and(|next| !line.used.contains(next) && !next.is_development()));
            prop_assert!(next > line.follows);
        }
    }
}

//! What a heading's title says: a released version, a pending one, or neither.

use super::date::find_date;
use crate::model::Version;
use crate::util::text::pattern;
use regex_lite::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// A longer line is not a title.
const MAX_TITLE_BYTES: usize = 600;
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\d+(\.\d+)+(_\d+|-\d{1,3}\b|[a-z]\b)?",
        r"([-.]?(alpha|beta|rc|preview|pre|dev|post|snapshot|wip|next|canary|nightly|final|[abm]\d)([-.]?\d+)*\b|-[a-z]+\.\d+\b|(?-i:\.RELEASE|\.GA))*",
        r"(\+[0-9a-z]+(\.[0-9a-z]+)*)?"
    ))
});
/// Link targets, HTML tags and attribute lists.
static HIDDEN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\]\([^)]*\)|\]\[[^\]]*\]|</?[a-z][^>]*>|\{#[^}]*\}|\[\[[^\]]*\]\]|(https?://|link:)[^\s\[]+|:[a-z]+:`")
});
/// What precedes the release's version in `Changes from 1.1 to 1.2`.
static VERSION_INTERVAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i:changes) (between|from) \D*\d\S* (and|to) \D*$"));
static PENDING_MARKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\b(un-?released|unpublished|not (yet )?(been )?released|to be (released|determined|announced)",
        r"|(in|under) (development|progress)|development version|tb[ad]|releasedate|yyyy|xxxx|(19|20)(\d\d-|\d)?xx)\b",
        r"|\?\?|^\W*(upcoming|pending|wip|next|dev|development|draft|future|planned|git|head|main|master)\W*$"
    ))
});

/// A version as a changelog spells it, which need not be one that `Version` can parse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VersionText<'a>(pub &'a str);

impl VersionText<'_> {
    /// The leading numbers: 1, 2 and 0 for `1.2.0-rc.1`.
    pub fn list_numbers(self) -> Vec<u64> {
        let digits = self.0.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        digits.split('.').filter_map(|number| number.parse().ok()).collect()
    }

    pub fn parse(self) -> Option<Version> {
        self.0.parse().ok()
    }

    /// Whether both spell one version, as `6.1` and `6.1.0` do.
    pub fn is_equivalent(self, other: VersionText) -> bool {
        self.0 == other.0 || other.parse().is_some_and(|version| self.matches(&version))
    }

    pub fn matches(self, version: &Version) -> bool {
        self.parse().as_ref() == Some(version)
    }

    /// Whether `tag` names this version.
    pub fn is_in_tag(self, tag: &str) -> bool {
        list_versions(tag).any(|range| self.is_equivalent(VersionText(&tag[range])))
    }
}

/// The byte ranges of the versions in `text`.
pub fn list_versions(text: &str) -> impl Iterator<Item = Range<usize>> {
    VERSION.find_iter(text).map(|found| found.range())
}

/// What precedes the version in a title.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prefix {
    /// Nothing, or words such as `Version` and `Changes in release`.
    Conventional,
    /// Probably the project's name.
    Name,
}

#[derive(Clone, Debug)]
pub struct ReleaseTitle<'a> {
    pub version: VersionText<'a>,
    pub version_range: Range<usize>,
    pub date_range: Option<Range<usize>>,
    pub prefix: Prefix,
    /// The words before the version, in lower case.
    pub prefix_words: Vec<String>,
    /// The number of words after the version, apart from the date.
    pub suffix_word_count: usize,
    pub is_pending: bool,
}

/// `text` with spaces in place of what a reader does not see, so that byte offsets stay valid.
pub fn mask_hidden_text(text: &str) -> String {
    HIDDEN_TEXT.replace_all(text, |found: &regex_lite::Captures| " ".repeat(found[0].len())).into_owned()
}

fn mask_range(text: &mut String, range: &Range<usize>) {
    text.replace_range(range.clone(), &" ".repeat(range.len()));
}

/// The runs of letters and digits in `text`, in lower case.
pub fn list_words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

pub fn parse_release_title(title: &str) -> Option<ReleaseTitle<'_>> {
    let has_version =
        title.as_bytes().array_windows().any(|[a, dot, b]| *dot == b'.' && a.is_ascii_digit() && b.is_ascii_digit());
    if !has_version || title.len() > MAX_TITLE_BYTES {
        return None;
    }
    let mut visible = mask_hidden_text(title);
    // `2024.01.15` is a date only beside another version.
    let candidates: Vec<_> = list_versions(&visible).take(2).collect();
    let is_date = |range: &Range<usize>| find_date(&visible[range.clone()]) == Some(0..range.len());
    let version_range = match candidates.as_slice() {
        [first, second] if is_date(first) && !is_date(second) => second.clone(),
        [first, second] if VERSION_INTERVAL.is_match(&visible[..second.start]) => {
            mask_range(&mut visible, &(first.start..second.start));
            visible = visible.replacen("between", "       ", 1).replacen("from", "    ", 1);
            second.clone()
        }
        _ => candidates.first()?.clone(),
    };
    mask_range(&mut visible, &version_range);
    let date_range =
        find_date(&visible).filter(|date| date.end <= version_range.start || date.start >= version_range.end);
    let has_pending_marker = PENDING_MARKER.is_match(&visible[version_range.end..])
        || list_words(&visible[..version_range.start]).iter().any(|word| word == "unreleased" || word == "upcoming");
    if let Some(range) = &date_range {
        mask_range(&mut visible, range);
    }
    let (before, after) = (&visible[..version_range.start], &visible[version_range.end..]);
    if after.starts_with(".x") || after.starts_with(".X") || after.starts_with(".*") {
        return None;
    }
    let (version, prefix_words) = (VersionText(&title[version_range.clone()]), list_words(before));
    let is_development_version = ["dev", "snapshot", "wip", ".9000"]
        .iter()
        .any(|suffix| version.0.to_lowercase().trim_end_matches(".0").contains(suffix));
    Some(ReleaseTitle {
        prefix: classify_prefix(&prefix_words)?,
        suffix_word_count: list_words(after).iter().filter(|word| !is_conventional_word(word)).count(),
        is_pending: has_pending_marker || (is_development_version && date_range.is_none()),
        version,
        version_range,
        date_range,
        prefix_words,
    })
}

pub fn is_conventional_word(word: &str) -> bool {
    const WORDS: &[&str] = &[
        "v",
        "ver",
        "version",
        "release",
        "released",
        "rel",
        "revision",
        "tag",
        "changes",
        "noteworthy",
        "notable",
        "major",
        "overview",
        "of",
        "in",
        "on",
        "new",
        "news",
        "what",
        "s",
        "notes",
        "date",
        "unreleased",
        "upcoming",
    ];
    WORDS.contains(&word)
}

/// None if the words make the title a sentence about a version, such as `Upgrading from 1.2`.
fn classify_prefix(words: &[String]) -> Option<Prefix> {
    const SENTENCE_WORDS: &[&str] = &[
        "from",
        "to",
        "since",
        "with",
        "than",
        "and",
        "before",
        "after",
        "until",
        "prior",
        "see",
        "support",
        "is",
        "older",
        "earlier",
        "upgrading",
        "migrating",
        "requires",
    ];
    let other_words: Vec<_> = words.iter().filter(|word| !is_conventional_word(word)).collect();
    if other_words.is_empty() {
        return Some(Prefix::Conventional);
    }
    let is_name = other_words.len() <= 4 && !other_words.iter().any(|word| SENTENCE_WORDS.contains(&word.as_str()));
    is_name.then_some(Prefix::Name)
}

/// A title without a version that stands for the next release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PendingTitle {
    /// `Unreleased`, which stays for the release after this one.
    Label,
    /// `main` or `Next`, which can also name a section.
    AmbiguousLabel,
    /// `kit (development version)` or `Release ?.?`, which the release's heading replaces.
    Placeholder,
}

pub fn parse_pending_title(title: &str) -> Option<PendingTitle> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\(development version\)|\?\.\?|\bv?[xn]\.[xyn]\b|^\W*version (next|tb[ad])\b"));
    static AMBIGUOUS_LABEL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^((in|on|the|git|current|latest|changes) )*(v?next|main|master|head|trunk|tip|git|dev|devel|develop",
            r"|development|progress|upcoming|pending|wip|current|nightly|snapshot)( (release|version|changes|branch))?$",
            r"|^changes since( the)? (last|v?\d)"
        ))
    });
    if title.len() > MAX_TITLE_BYTES {
        return None;
    }
    let visible = mask_hidden_text(title);
    let words = list_words(&visible);
    if words.len() > 8 {
        None
    } else if PLACEHOLDER.is_match(&visible) {
        Some(PendingTitle::Placeholder)
    } else if visible.trim() == "{{$NEXT}}" {
        Some(PendingTitle::Label)
    } else if AMBIGUOUS_LABEL.is_match(&words.join(" ")) {
        Some(PendingTitle::AmbiguousLabel)
    } else if !words.is_empty() && PENDING_MARKER.is_match(&visible.replace('_', " ")) {
        Some(PendingTitle::Label)
    } else {
        None
    }
}

/// A line of its own under a heading that gives the release's date.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateLine {
    Dated,
    Pending,
}

pub fn parse_date_line(line: &str) -> Option<DateLine> {
    if line.len() > 80 || super::document::parse_bullet(line).is_some() {
        return None;
    }
    let mut rest = line.replace('_', " ");
    let date_range = find_date(&rest);
    if let Some(range) = &date_range {
        mask_range(&mut rest, range);
    }
    let words = list_words(&rest);
    if date_range.is_some() && words.iter().all(|word| is_conventional_word(word) || word == "published") {
        return Some(DateLine::Dated);
    }
    let is_about_release = words.iter().any(|word| word.contains("release") || word == "date") || words.len() == 1;
    let is_pending = words.len() <= 5 && is_about_release && !words.contains(&"changes".to_owned());
    (is_pending && PENDING_MARKER.is_match(&rest)).then_some(DateLine::Pending)
}

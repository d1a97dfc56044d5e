//! The heading of a new entry, made from the heading of an earlier one.

use super::date::{find_date, format_date};
use super::document::{Document, Markup, is_blank, resize_rules};
use super::links::LinkTargets;
use super::outline::{Entry, is_anchor};
use super::title::{ReleaseTitle, VersionText, is_conventional_word, list_versions, list_words, mask_hidden_text};
use crate::model::Version;
use crate::util::text::pattern;
use jiff::civil::Date;
use regex_lite::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// How many of the newest releases show the form of a heading.
const SAMPLE_SIZE: usize = 20;
/// Words that are true of one release, however often they occur.
const STATUS_WORDS: &[&str] = &["yanked", "retracted", "withdrawn", "security", "hotfix", "breaking", "lts", "broken"];

/// The lines from the anchor to the date line. `releases` are newest first, and must not be empty.
pub fn format_heading(document: &Document, releases: &[&Entry], targets: &LinkTargets, date: Date) -> Vec<String> {
    let releases: Vec<_> =
        releases.iter().filter_map(|entry| Some((*entry, entry.title.as_ref()?))).take(SAMPLE_SIZE).collect();
    let index = select_template(&releases, VersionText(&targets.version));
    let (template, title) = releases[index];
    let predecessor = releases.get(index + 1).map(|(_, title)| title.version);
    let dates: Vec<_> = releases.iter().filter_map(|(entry, _)| get_date(document, entry)).collect();
    let new_date = get_date(document, template).map(|old| (old, format_date(date, old, &dates)));
    let own_words = list_suffix_words(template.heading.title, title);
    let is_convention = !own_words.iter().any(|word| STATUS_WORDS.contains(&word.as_str()))
        && releases.iter().filter(|(entry, title)| list_suffix_words(entry.heading.title, title) == own_words).count()
            > 1;
    let old_title = template.heading.title;
    let new_title =
        if own_words.is_empty() || is_convention { old_title.to_owned() } else { remove_own_words(old_title, title) };
    let new_title = remove_specific_link(&new_title, title.version, &releases);

    let old_lines = document.copy_lines(template.start..template.body.start);
    let rewrite_line = |line: &String| {
        let mut line = line.replacen(old_title, &new_title, 1);
        // A date such as 2020.01.15 must not be taken for a version, so it is replaced after them.
        if let Some((old, _)) = &new_date
            && let Some(start) = line.rfind(old)
        {
            line.replace_range(start..start + old.len(), "\0");
        }
        let line =
            retarget_anchor(&targets.retarget(&line, title.version, predecessor), title.version, &targets.version);
        line.replace('\0', new_date.as_ref().map_or("", |(_, new)| new))
    };
    let mut lines: Vec<_> = old_lines.iter().map(rewrite_line).collect();
    resize_rules(&old_lines, &mut lines, document.markup);
    // An anchor that is not made from the version would be a duplicate.
    lines.retain(|line| !is_anchor(line) || !old_lines.contains(line));
    lines.into_iter().skip_while(|line| is_blank(line)).collect()
}

/// The heading of a file's first release, in the markup of the `pending` entry if there is one.
pub fn format_first_heading(document: &Document, pending: Option<&Entry>, version: &str, date: Date) -> Vec<String> {
    let Some(pending) = pending else {
        let title = format!("{version} - {date}");
        return match document.markup {
            Markup::Markdown => vec![format!("## {title}")],
            Markup::Rdoc | Markup::AsciiDoc => vec![format!("== {title}")],
            Markup::RestructuredText | Markup::Plain => {
                let is_dash_used = document.lines.iter().any(|line| line.starts_with("---"));
                let underline = if is_dash_used { "~" } else { "-" }.repeat(title.len());
                vec![title, underline]
            }
        };
    };
    let old_title = pending.heading.title;
    let title = match old_title.split_once("(development version)") {
        Some((name, _)) => format!("{name}{version}"),
        None if old_title.starts_with('[') && !old_title.contains("](") => format!("[{version}] - {date}"),
        None => format!("{version} - {date}"),
    };
    let old_lines = document.copy_lines(pending.heading.lines.clone());
    let mut lines: Vec<_> = old_lines.iter().map(|line| line.replacen(old_title, &title, 1)).collect();
    resize_rules(&old_lines, &mut lines, document.markup);
    lines
}

/// Where the `newest` entry is the first under a heading such as `1.2` or `1.x`, and `version` starts another series:
/// the index of that heading, and the lines of the one to put before it.
pub fn format_series_heading(document: &Document, newest: &Entry, version: &Version) -> Option<(usize, Vec<String>)> {
    static SERIES: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^\W*(?:version |release |v)?(\d+(?:\.\d+)?)(?:\.x)*(?: series| releases)?\W*$"));
    let heading =
        document.get_headings(&(0..newest.start)).last().filter(|above| above.level < newest.heading.level)?;
    let old = SERIES.captures(heading.title)?.get(1)?.as_str();
    let new = if old.contains('.') {
        format!("{}.{}", version.major(), version.minor())
    } else {
        version.major().to_string()
    };
    let gap_length = document.lines[heading.lines.end..].iter().take_while(|line| is_blank(line)).count();
    let old_lines = document.copy_lines(heading.lines.start..heading.lines.end + gap_length);
    let mut lines: Vec<_> = old_lines.iter().map(|line| line.replacen(old, &new, 1)).collect();
    resize_rules(&old_lines, &mut lines, document.markup);
    (old != new).then_some((heading.lines.start, lines))
}

fn get_date<'a>(document: &Document<'a>, entry: &Entry<'a>) -> Option<&'a str> {
    match entry.date_line.map(|index| document.lines[index]) {
        Some(line) => Some(&line[find_date(&line.replace('_', " "))?]),
        None => Some(&entry.heading.title[entry.title.as_ref()?.date_range.clone()?]),
    }
}

/// The index of the release whose heading is copied: the newest, unless that one is an exception.
fn select_template(releases: &[(&Entry, &ReleaseTitle)], version: VersionText) -> usize {
    // conventional-changelog gives patch releases a deeper heading.
    let is_patch = |version: VersionText| version.list_numbers().get(2).is_some_and(|&patch| patch > 0);
    let list_levels = |patch| {
        let similar = releases.iter().take(10).filter(move |(_, title)| is_patch(title.version) == patch);
        similar.map(|(entry, _)| entry.heading.level)
    };
    if list_levels(false).max().is_some_and(|level| Some(level) < list_levels(true).min()) {
        return releases.iter().position(|(_, title)| is_patch(title.version) == is_patch(version)).unwrap_or(0);
    }
    let is_dated = |(entry, title): &(&Entry, &ReleaseTitle)| title.date_range.is_some() || entry.date_line.is_some();
    let [newest, second, third, ..] = releases else { return 0 };
    let lacks_date = !is_dated(newest) && is_dated(second) && is_dated(third) && newest.1.suffix_word_count > 0;
    let has_own_prefix = second.1.prefix_words == third.1.prefix_words
        && newest.1.prefix_words.iter().any(|word| STATUS_WORDS.contains(&word.as_str()));
    usize::from(lacks_date || has_own_prefix)
}

/// The parts of the title after the version, apart from the date.
fn list_suffix_ranges(text: &str, title: &ReleaseTitle) -> Vec<Range<usize>> {
    let suffix = title.version_range.end..text.len();
    match title.date_range.as_ref().filter(|date| date.start >= suffix.start) {
        Some(date) => vec![suffix.start..date.start, date.end..suffix.end],
        None => vec![suffix],
    }
}

fn list_suffix_words(text: &str, title: &ReleaseTitle) -> Vec<String> {
    let visible = mask_hidden_text(text);
    let words = list_suffix_ranges(text, title).into_iter().flat_map(|range| list_words(&visible[range]));
    words.filter(|word| !is_conventional_word(word)).collect()
}

/// The title without words such as a code name or `[YANKED]`.
fn remove_own_words(text: &str, title: &ReleaseTitle) -> String {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[\s:,|/–—-]*[\[("“'*_`@#]*\w(.*\w)?[\])"”'*_`!.?]*"#));
    let (visible, mut result) = (mask_hidden_text(text).replace('_', "*"), text.to_owned());
    for range in list_suffix_ranges(text, title).into_iter().rev() {
        let has_own_word = list_words(&visible[range.clone()]).iter().any(|word| !is_conventional_word(word));
        let Some(phrase) = PHRASE.find(&visible[range.clone()]).filter(|_| has_own_word) else { continue };
        // A link that ends before the phrase is masked as white space, and stays.
        let visible_start = range.start + phrase.start();
        let differs =
            |index: &usize| text.as_bytes()[*index] != visible.as_bytes()[*index] && visible.as_bytes()[*index] == b' ';
        let padding = phrase.len() - phrase.as_str().trim_start_matches([' ', '-', ':', ',']).len();
        let start = (visible_start..visible_start + padding).rfind(differs).map_or(visible_start, |index| index + 1);
        let mut end = range.start + phrase.end();
        if text[end..].starts_with("](") {
            end += text[end..].find(')').map_or(0, |index| index + 1);
        }
        let count = |delimiter| text[start..end].matches(delimiter).count();
        // A delimiter that also encloses the version or the date stays.
        let (replacement, end) = if count("(") > count(")") {
            (" (", range.end)
        } else if count("(") < count(")") {
            (")", end)
        } else if count("[") < count("]") {
            ("]", end)
        } else {
            (if count("**") % 2 == 1 { "**" } else { "" }, end)
        };
        result.replace_range(start..end, replacement);
    }
    result.trim_end().to_owned()
}

/// The title without a Markdown link whose target fits only its own release, such as a milestone or a commit.
fn remove_specific_link(text: &str, version: VersionText, releases: &[(&Entry, &ReleaseTitle)]) -> String {
    static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[([^\]]*)\]\(([^)]*)\)"));
    let replace_link = |link: &regex_lite::Captures| {
        let target = &link[2];
        let is_general = version.is_in_tag(target)
            || (super::links::has_compare_range(target) && list_versions(target).next().is_some())
            || releases.iter().filter(|(entry, _)| entry.heading.title.contains(target)).count() > 1;
        link[usize::from(!is_general)].to_owned()
    };
    LINK.replace_all(text, replace_link).into_owned()
}

/// Replaces `old` in the anchors of `line`, where it is spelled as in `v1-2-0` or `v120`.
fn retarget_anchor(line: &str, old: VersionText, new: &str) -> String {
    static INLINE_ANCHOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{#[^}]*\}|<a (name|id)=[^>]*>|\[\[[^\]]*\]\]"));
    let replace_version = |anchor: &str| {
        let separator = ["-", "_", ""].into_iter().find(|separator| anchor.contains(&old.0.replace('.', separator)));
        match separator.filter(|_| !anchor.contains(new)) {
            Some(separator) => anchor.replacen(&old.0.replace('.', separator), &new.replace('.', separator), 1),
            None => anchor.to_owned(),
        }
    };
    if is_anchor(line) {
        return replace_version(line);
    }
    INLINE_ANCHOR.replace_all(line, |anchor: &regex_lite::Captures| replace_version(&anchor[0])).into_owned()
}

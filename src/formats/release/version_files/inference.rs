//! Infers the templates of a file's version statements from how the file changed between two releases.

use super::forms::{Form, list_forms};
use super::labels::{has_foreign_word, is_historical, normalize_name};
use super::statement::Statement;
use super::template::Template;
use crate::formats::release::spans::Span;
use crate::model::Version;
use crate::util::text::{contains_any, pattern, without_bom};
use regex_lite::Regex;
use std::sync::LazyLock;

/// How many occurrences in one file may fit no template before the file is taken for data.
const MAX_REJECTED_OCCURRENCES: usize = 40;
/// How many occurrences of the old version in one file are compared with a line that has the new one.
const MAX_COMPARED_OCCURRENCES: usize = 100;
/// How many words before and after a version a template has, in order of preference.
const CONTEXT_SIZES: [(usize, usize); 9] = [(2, 0), (2, 1), (4, 0), (4, 2), (1, 0), (1, 1), (8, 4), (0, 2), (0, 0)];
/// The same for a template that starts on an earlier line.
const MULTILINE_WORD_COUNTS: [usize; 5] = [2, 3, 5, 8, 14];
const MAX_CONTEXT_BYTES: usize = 200;

/// A file's text at one release.
#[derive(Clone, Copy)]
pub struct Revision<'a> {
    pub text: &'a str,
    pub version: &'a Version,
}

pub struct Evidence<'a> {
    pub old: Revision<'a>,
    pub new: Revision<'a>,
    /// Names that the project may have, normalized.
    pub names: &'a [String],
}

/// What an occurrence of the new version turned out to be.
pub enum Finding {
    /// `templates` fit both revisions, best first.
    Statement { templates: Vec<String>, is_historical: bool, is_project_named: bool },
    /// The old version is still there, as in a list of releases.
    AddedEntry,
    /// It replaced the old version, but no template tells it from other versions in the file.
    Ambiguous,
}

fn is_one_number(form: &Form) -> bool {
    form.placeholders.matches('{').count() == 1 && form.placeholders != "{version}"
}

/// The spans of `needle` in `text` that are not a part of a longer number.
fn find_occurrences(text: &str, needle: &str) -> impl Iterator<Item = Span> {
    let is_digit = |c: char| c.is_ascii_digit();
    let spans = memchr::memmem::find_iter(text.as_bytes(), needle).map(|start| start..start + needle.len());
    spans.filter(move |span| {
        let (before, after) = (&text[..span.start], &text[span.end..]);
        // An assembly version has a fourth number.
        let after = after.strip_prefix(".0").filter(|_| needle.matches('.').count() == 2).unwrap_or(after);
        !before.strip_suffix('.').unwrap_or(before).ends_with(is_digit)
            && !after.strip_prefix('.').unwrap_or(after).starts_with(is_digit)
    })
}

pub fn has_occurrence(text: &str, version: &Version) -> bool {
    find_occurrences(text, version.as_str()).next().is_some()
}

/// The text around `span` on its line, up to `MAX_CONTEXT_BYTES` on each side.
fn split_line<'a>(text: &'a str, span: &Span) -> (&'a str, &'a str) {
    let before = &text[text.floor_char_boundary(span.start.saturating_sub(MAX_CONTEXT_BYTES))..span.start];
    let after = &text[span.end..text.floor_char_boundary(span.end + MAX_CONTEXT_BYTES)];
    (before.rsplit('\n').next().unwrap_or(before), after.split(['\r', '\n']).next().unwrap_or(after))
}

fn is_letter(character: char) -> bool {
    character.is_alphabetic() || character == '_'
}

/// Whether `before` ends with a name that has one of the keywords of `form` as a word, as `kMinorVersion = ` does.
fn is_number_label(before: &str, form: &Form) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)(major|minor|patch|micro|tiny)(ver|version|level|num|number)?([^a-z].{0,30})?[^a-z]$")
    });
    LABEL.captures(before).is_some_and(|label| contains_any(&label[0], form.keywords))
}

/// The end of `text` from its `count`th last word, not counting a `v` before the version. None if it has fewer.
fn take_last_words(text: &str, count: usize) -> Option<&str> {
    let mut rest = text.strip_suffix('v').unwrap_or(text);
    for _ in 0..count {
        rest = rest.trim_end_matches(|c: char| !c.is_alphabetic());
        rest = rest.strip_suffix(is_letter)?.trim_end_matches(is_letter);
    }
    Some(&text[rest.trim_end_matches(|c: char| c.is_ascii_alphanumeric()).len()..])
}

/// The start of `text` up to its `count`th word, or for 0 its first character. None if it has fewer.
fn take_first_words(text: &str, count: usize) -> Option<&str> {
    if count == 0 {
        return Some(&text[..text.ceil_char_boundary(1)]).filter(|first| !first.is_empty());
    }
    let mut rest = text;
    for _ in 0..count {
        rest = rest.trim_start_matches(|c| !is_letter(c)).strip_prefix(is_letter)?.trim_start_matches(is_letter);
    }
    Some(&text[..text.len() - rest.len()])
}

/// The templates for the occurrence at `span` that stay on its line, and those that start on an earlier one.
fn list_candidates(text: &str, span: &Span, form: &Form) -> (Vec<String>, Vec<String>) {
    let (before, after) = split_line(text, span);
    let generalize = |context: &str| {
        if form.placeholders == "{version}" { context.replace(&form.text, "{version}") } else { context.into() }
    };
    let format = |left: Option<&str>, right_count| {
        let left = left.map_or_else(|| format!("\n{}", before.trim_start()), Into::into);
        let right = take_first_words(after, right_count).map_or_else(|| format!("{}\n", after.trim_end()), Into::into);
        // A full stop or a line end after the version adds nothing that the placeholder doesn't check.
        let right = if right_count == 0 && matches!(right.as_str(), "\n" | " ") && left.contains(is_letter) {
            ""
        } else {
            &right
        };
        format!("{}{}{}", generalize(&left), form.placeholders, generalize(right))
    };
    let mut inline: Vec<_> = CONTEXT_SIZES
        .iter()
        .filter(|&&(left_count, right_count)| left_count > 0 || right_count > 0 || !before.contains(is_letter))
        .map(|&(left_count, right_count)| {
            // With one word on the line, the line's start is needed only if that word is not enough.
            let left = take_last_words(before, left_count).filter(|_| left_count > 0 || before.contains(is_letter));
            format(
                left.or_else(|| Some(before.trim_start()).filter(|left| left_count == 2 && left.contains(is_letter))),
                right_count,
            )
        })
        .collect();
    // A number nearby may be a date or a checksum that only happened to stay.
    inline.sort_by_key(|template| {
        let context = template.replace(&form.placeholders, " ");
        let has_pair = |is_kind: fn(&u8) -> bool| context.as_bytes().windows(2).any(|pair| pair.iter().all(is_kind));
        // Beside one number of a version, a lone digit may be another of its numbers.
        let has_number = has_pair(u8::is_ascii_digit)
            || is_one_number(form)
                && context.split(|c: char| !c.is_alphanumeric()).any(|word| word.parse::<u8>().is_ok());
        (!has_pair(u8::is_ascii_alphabetic) && !template.starts_with('\n'), has_number)
    });
    let earlier = &text[text.floor_char_boundary(span.start.saturating_sub(2 * MAX_CONTEXT_BYTES))..span.start];
    let contexts = MULTILINE_WORD_COUNTS.iter().filter_map(|&count| take_last_words(earlier, count));
    // Near the start of the file there may be fewer words.
    let contexts =
        contexts.chain((earlier.len() == span.start && earlier.contains(is_letter)).then(|| earlier.trim_start()));
    let multiline = contexts.filter(|left| left.contains('\n')).map(|left| {
        let lines: Vec<_> = left.split('\n').map(|line| line.trim_start().trim_end_matches('\r')).collect();
        format(Some(&lines.join("\n")), 0)
    });
    (inline, multiline.collect())
}

/// The statements that `template` matches in `text`.
pub fn find_matches(template: &str, text: &str) -> Vec<Statement> {
    Template::parse(template).map_or(Vec::new(), |template| template.find_statements(text))
}

/// Whether `template` matches, and only where the text states the revision's version.
pub fn is_statement_of(template: &str, revision: Revision) -> bool {
    let statements = find_matches(template, revision.text);
    !statements.is_empty() && statements.iter().all(|statement| statement.agrees_with(revision.text, revision.version))
}

/// A template for each assignment of the revision's version as one number, as in `VERSION_ID = 10203`.
pub fn list_packed_templates(revision: Revision) -> Vec<String> {
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)(define\s+\w*version\w*\s+\(?|version\w*(\s*:\s*\w+)?\s*[:=]\s*)$"));
    let is_packed =
        |form: &Form| form.placeholders.contains("}{") && !form.text.trim_start_matches("0x").starts_with("00");
    let mut templates = Vec::new();
    for form in list_forms(revision.version).iter().filter(|form| is_packed(form) && form.text.len() >= 5) {
        for span in find_occurrences(revision.text, &form.text).take(MAX_COMPARED_OCCURRENCES) {
            let (before, _) = split_line(revision.text, &span);
            if ASSIGNMENT.is_match(before) && !is_historical(before) && !has_foreign_word(before) {
                let (inline, _) = list_candidates(revision.text, &span, form);
                templates.extend(inline.into_iter().find(|template| is_statement_of(template, revision)));
            }
        }
    }
    templates
}

impl Evidence<'_> {
    fn is_project_named(&self, line: &str) -> bool {
        let line = normalize_name(line);
        self.names.iter().any(|name| name.len() > 2 && line.contains(name))
    }

    /// Calls `accept` for each occurrence of the new version that tells something. It returns the template that it
    /// chose, whose other matches are then skipped.
    pub fn visit_findings(&self, mut accept: impl FnMut(Finding) -> Option<String>) {
        let text = without_bom(self.new.text);
        let mut covered: Vec<Span> = Vec::new();
        let mut covered_old: Vec<Span> = Vec::new();
        let (mut rejected_count, mut has_ambiguous) = (0, false);
        let mut forms: Vec<_> = list_forms(self.new.version).into_iter().zip(list_forms(self.old.version)).collect();
        // A number that stayed counts only in a file where another number changed.
        forms.sort_by_key(|(form, old_form)| form.text == old_form.text);
        let mut has_separate_numbers = false;
        for (form, old_form) in &forms {
            let is_evidence = form.text != old_form.text || has_separate_numbers && is_one_number(form);
            if !is_evidence || find_occurrences(self.old.text, &old_form.text).next().is_none() {
                continue;
            }
            for span in find_occurrences(text, &form.text) {
                let (before, _) = split_line(text, &span);
                let has_keyword = form.keywords.is_empty()
                    || contains_any(before, form.keywords) && (!is_one_number(form) || is_number_label(before, form))
                    || form.text.contains(['.', '_', '-']) && self.is_project_named(before);
                if !has_keyword || covered.iter().any(|other| other.start < span.end && span.start < other.end) {
                    continue;
                }
                let mut finding = self.classify(text, &span, form);
                has_ambiguous |= finding.take_if(|finding| matches!(finding, Finding::Ambiguous)).is_some();
                covered.push(span);
                match finding.and_then(&mut accept) {
                    Some(template) => {
                        has_separate_numbers |= is_one_number(form);
                        covered_old.extend(find_matches(&template, self.old.text).into_iter().map(|found| found.span));
                        covered.extend(find_matches(&template, text).into_iter().map(|found| found.span));
                    }
                    None if rejected_count == MAX_REJECTED_OCCURRENCES => return,
                    None => rejected_count += 1,
                }
            }
        }
        let old_version = self.old.version.as_str();
        let unexplained_count =
            find_occurrences(self.old.text, old_version).filter(|span| !covered_old.contains(span)).count();
        if has_ambiguous && unexplained_count > find_occurrences(text, old_version).count() {
            accept(Finding::Ambiguous);
        }
    }

    /// Whether the old version is still on as many lines with the letters of `before` and `after` as it was. Digits
    /// and punctuation are ignored, since a generated list renumbers its anchors.
    fn keeps_old_entry(&self, before: &str, after: &str) -> bool {
        let list_letters = |parts: [&str; 2]| parts.map(|part| part.replace(|c| !is_letter(c), ""));
        let expected = list_letters([before, after]);
        let count_lines = |text: &str| {
            let spans = find_occurrences(text, self.old.version.as_str()).take(MAX_COMPARED_OCCURRENCES);
            spans.filter(|span| list_letters(split_line(text, span).into()) == expected).count()
        };
        (1..=count_lines(self.new.text)).contains(&count_lines(self.old.text))
    }

    /// Whether the old version followed the same two words as `before` ends with, and no longer does. Punctuation and
    /// the rest of the line may have changed.
    fn has_replaced_old_version(&self, before: &str) -> bool {
        let get_letters = |before| take_last_words(before, 2).map(|words| words.replace(|c| !is_letter(c), ""));
        let Some(expected) = get_letters(before) else { return false };
        let has_old_version = |text| {
            let mut spans = find_occurrences(text, self.old.version.as_str()).take(MAX_COMPARED_OCCURRENCES);
            spans.any(|span| get_letters(split_line(text, &span).0).as_ref() == Some(&expected))
        };
        has_old_version(self.old.text) && !has_old_version(self.new.text)
    }

    fn classify(&self, text: &str, span: &Span, form: &Form) -> Option<Finding> {
        let (before, after) = split_line(text, span);
        let is_historical = is_historical(&[before, &form.text, after].concat());
        // A line may hold several entries.
        let is_project_named = self.is_project_named(before.rsplit([',', '{']).next().unwrap_or(before));
        let create_statement = |templates| Finding::Statement { templates, is_historical, is_project_named };
        let fits_both = |template: &&String| is_statement_of(template, self.old) && is_statement_of(template, self.new);
        let (inline, multiline) = list_candidates(text, span, form);
        let count_old = |template: &str, text: &str| {
            find_matches(template, text)
                .iter()
                .filter(|statement| statement.agrees_with(text, self.old.version))
                .count()
        };
        if form.placeholders == "{version}" && self.keeps_old_entry(before, after) {
            return (!is_historical).then_some(Finding::AddedEntry);
        }
        let templates: Vec<_> = inline.iter().filter(fits_both).cloned().collect();
        if !templates.is_empty() {
            return Some(create_statement(templates));
        }
        if form.placeholders != "{version}" || is_historical {
            return None;
        }
        let counts: Vec<_> =
            inline.iter().map(|template| (count_old(template, self.old.text), count_old(template, text))).collect();
        let Some(&(old_count, new_count)) = counts.iter().find(|(old_count, _)| *old_count > 0) else {
            // The release also reworded the line, so no template fits the old revision.
            return self.has_replaced_old_version(before).then(|| {
                let fits_new = |template: &String| is_statement_of(template, self.new);
                let templates: Vec<_> = inline.into_iter().chain(multiline).filter(fits_new).collect();
                if templates.is_empty() { Finding::Ambiguous } else { create_statement(templates) }
            });
        };
        if new_count >= old_count {
            return Some(Finding::AddedEntry);
        }
        let templates: Vec<_> = multiline.iter().filter(fits_both).cloned().collect();
        Some(if templates.is_empty() { Finding::Ambiguous } else { create_statement(templates) })
    }
}

//! A changelog as lines, with its markup and its headings. An edit replaces whole lines, so all others keep their bytes.

use crate::util::paths::get_extension;
use crate::util::text::{pattern, without_bom};
use regex_lite::Regex;
use std::ops::Range;
use std::sync::LazyLock;
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Markup {
    Markdown,
    RestructuredText,
    Rdoc,
    AsciiDoc,
    Plain,
}

impl Markup {
    /// The markup that the extension of `path` names, or else the one that `lines` are written in.
    fn detect(path: &str, lines: &[&str]) -> Self {
        let has_heading = |marker| {
            let is_numbered = |title: &str| title.contains(|c: char| c.is_ascii_digit()) || title.contains("nreleased");
            lines.iter().any(|line| parse_prefixed_heading(line, marker).is_some_and(|(_, title)| is_numbered(title)))
        };
        match get_extension(path).to_lowercase().as_str() {
            "md" | "markdown" | "mdx" | "mkd" => Self::Markdown,
            "rst" | "rest" => Self::RestructuredText,
            "rdoc" => Self::Rdoc,
            "adoc" | "asciidoc" => Self::AsciiDoc,
            _ if lines.iter().any(|line| line.starts_with("## ")) && has_heading('#') => Self::Markdown,
            _ if has_heading('=') => Self::Rdoc,
            _ if lines.iter().any(|line| line.starts_with(".. ")) => Self::RestructuredText,
            _ => Self::Plain,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    Text,
    Code,
    Comment,
}

/// The level of a line that serves as a heading without a heading's markup.
pub const UNMARKED_LEVEL: usize = 100;

#[derive(Clone, Debug)]
pub struct Heading<'a> {
    /// Includes the overline and the underline.
    pub lines: Range<usize>,
    pub level: usize,
    pub title: &'a str,
}

/// Replaces the lines in `range`.
pub struct Splice {
    pub range: Range<usize>,
    pub lines: Vec<String>,
}

pub struct Document<'a> {
    pub markup: Markup,
    /// Without their terminators.
    pub lines: Vec<&'a str>,
    pub kinds: Vec<LineKind>,
    pub headings: Vec<Heading<'a>>,
    bom: &'a str,
    terminated_lines: Vec<&'a str>,
}

impl<'a> Document<'a> {
    pub fn parse(path: &str, text: &'a str) -> Self {
        let content = without_bom(text);
        let terminator = if content.contains('\n') { '\n' } else { '\r' };
        let terminated_lines: Vec<_> = content.split_inclusive(terminator).collect();
        let lines: Vec<_> = terminated_lines.iter().map(|line| line.trim_end_matches(['\r', '\n'])).collect();
        let markup = Markup::detect(path, &lines);
        let kinds = classify_lines(&lines, markup);
        let headings = list_headings(&lines, &kinds, markup);
        Self { markup, lines, kinds, headings, bom: &text[..text.len() - content.len()], terminated_lines }
    }

    /// Empty past the end.
    pub fn get_line(&self, index: usize) -> &'a str {
        self.lines.get(index).copied().unwrap_or_default()
    }

    pub fn copy_lines(&self, range: Range<usize>) -> Vec<String> {
        self.lines[range].iter().map(ToString::to_string).collect()
    }

    /// The headings that start in `range`.
    pub fn get_headings(&self, range: &Range<usize>) -> &[Heading<'a>] {
        let find_index = |line| self.headings.partition_point(|heading| heading.lines.start < line);
        &self.headings[find_index(range.start)..find_index(range.end.max(range.start))]
    }

    /// The lines in `range` after `splices`, which are inside it and do not overlap.
    pub fn splice_lines(&self, range: Range<usize>, mut splices: Vec<Splice>) -> Vec<String> {
        let mut lines = self.copy_lines(range.clone());
        splices.sort_by_key(|splice| std::cmp::Reverse(splice.range.start));
        for splice in splices {
            lines.splice(splice.range.start - range.start..splice.range.end - range.start, splice.lines);
        }
        lines
    }

    /// The text after `splices`. New lines end as most of the file's lines do.
    pub fn apply(&self, mut splices: Vec<Splice>) -> String {
        let count = |suffix| self.terminated_lines.iter().filter(|line| line.ends_with(suffix)).count();
        let newline = match (count("\r\n"), count("\n"), count("\r")) {
            (_, 0, 1..) => "\r",
            (crlf_count, total, _) if crlf_count * 2 > total => "\r\n",
            _ => "\n",
        };
        splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
        splices.push(Splice { range: self.lines.len()..self.lines.len(), lines: Vec::new() });
        let (mut text, mut next) = (self.bom.to_owned(), 0);
        for splice in splices {
            for line in &self.terminated_lines[next..splice.range.start.max(next)] {
                text.extend([*line, if line.ends_with(['\r', '\n']) { "" } else { newline }]);
            }
            text.extend(splice.lines.iter().flat_map(|line| [line, newline]));
            next = next.max(splice.range.end);
        }
        if self.terminated_lines.last().is_some_and(|line| !line.ends_with(['\r', '\n'])) {
            text.truncate(text.trim_end_matches(['\r', '\n']).len());
        }
        text
    }
}

pub fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}

/// The width of the leading white space, with a tab as eight columns.
pub fn measure_indent(line: &str) -> usize {
    line.chars().take_while(|c| matches!(c, ' ' | '\t')).map(|c| if c == '\t' { 8 } else { 1 }).sum()
}

/// The character of a line that repeats one punctuation character, as an underline or a separator does.
pub fn parse_rule(line: &str) -> Option<char> {
    let line = line.trim_end();
    let first = line.chars().next().filter(|c| "=-~^*+#_\"'`.".contains(*c))?;
    (line.len() >= 3 && line.chars().all(|c| c == first)).then_some(first)
}

/// The indent, the marker and the space that start a list item.
pub fn parse_bullet(line: &str) -> Option<&str> {
    let content = line.trim_start();
    let marker = ["**", "-", "*", "+", "•", "o"].into_iter().find(|marker| content.starts_with(marker))?;
    let rest = &content[marker.len()..];
    let is_item = rest.starts_with([' ', '\t']) && !line.trim().starts_with("* * *");
    is_item.then(|| &line[..line.len() - rest.trim_start().len()])
}

/// Resizes the overline and the underline in `new_lines`, a heading that was made from `old_lines`.
pub fn resize_rules(old_lines: &[String], new_lines: &mut [String], markup: Markup) {
    let measure_title = |lines: &[String]| {
        let underline = (1..lines.len()).rfind(|&index| parse_rule(&lines[index]).is_some());
        underline.map_or(0, |index| lines[index - 1].trim_end().width())
    };
    let (old_width, new_width) = (measure_title(old_lines), measure_title(new_lines));
    for line in new_lines {
        let Some(character) = parse_rule(line) else { continue };
        let length = line.trim_end().len();
        if length == old_width || (length < new_width && (length > old_width || markup == Markup::RestructuredText)) {
            *line = character.to_string().repeat(new_width.max(3));
        }
    }
}

fn classify_lines(lines: &[&str], markup: Markup) -> Vec<LineKind> {
    let mut kinds = Vec::with_capacity(lines.len());
    while kinds.len() < lines.len() {
        let (kind, length) = measure_block(&lines[kinds.len()..], kinds.is_empty(), markup);
        kinds.extend(std::iter::repeat_n(kind, length));
    }
    kinds
}

/// The kind and the line count of the code block or comment that starts `lines`, or else one line of text.
fn measure_block(lines: &[&str], is_file_start: bool, markup: Markup) -> (LineKind, usize) {
    static RST_COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\.\.(\s*$|\s+[^_\[|\s])"));
    let (first, content) = (lines[0], lines[0].trim());
    let measure_until = |is_end: &dyn Fn(&str) -> bool| {
        lines[1..].iter().position(|line| is_end(line)).map_or(lines.len(), |index| index + 2)
    };
    match markup {
        Markup::Markdown if is_file_start && content == "---" && lines.get(1).is_some_and(|key| key.contains(':')) => {
            (LineKind::Comment, measure_until(&|line| line.trim_end() == "---"))
        }
        Markup::Markdown if content.starts_with("<!--") => {
            (LineKind::Comment, if content.contains("-->") { 1 } else { measure_until(&|line| line.contains("-->")) })
        }
        Markup::Markdown if content.starts_with("[//]:") || content.starts_with("[comment]:") => (LineKind::Comment, 1),
        Markup::Markdown if content.starts_with("```") || content.starts_with("~~~") => {
            let info = content.trim_start_matches(&content[..1]);
            let fence = &content[..content.len() - info.len()];
            if info.contains('`') {
                return (LineKind::Text, 1);
            }
            // A fence inside a list item ends with the item.
            let is_outside = |line: &str| measure_indent(first) > 0 && line.starts_with('#');
            let is_closing = |line: &str| line.trim().starts_with(fence) && parse_rule(line.trim()).is_some();
            let length = measure_until(&|line| is_closing(line) || is_outside(line));
            (LineKind::Code, if is_outside(lines[length - 1]) { length - 1 } else { length })
        }
        Markup::RestructuredText if first.starts_with("..") && RST_COMMENT.is_match(first) && !first.contains("::") => {
            let continuation = lines[1..].iter().take_while(|line| is_blank(line) || measure_indent(line) > 0).count();
            (LineKind::Comment, lines[..=continuation].iter().rposition(|line| !is_blank(line)).unwrap_or(0) + 1)
        }
        Markup::AsciiDoc if ["////", "----", "...."].contains(&first.trim_end()) => {
            let kind = if content == "////" { LineKind::Comment } else { LineKind::Code };
            (kind, measure_until(&|line| line.trim_end() == content))
        }
        Markup::AsciiDoc if first.starts_with("//") => (LineKind::Comment, 1),
        Markup::Rdoc | Markup::Plain if first.starts_with("# -*-") => (LineKind::Comment, 1),
        _ => (LineKind::Text, 1),
    }
}

/// The level and the title of a heading such as `## Title` or `== Title`.
fn parse_prefixed_heading(line: &str, marker: char) -> Option<(usize, &str)> {
    let line = line.strip_prefix(' ').unwrap_or(line);
    let rest = line.trim_start_matches(marker);
    let level = line.len() - rest.len();
    let title = rest.trim().trim_end_matches(marker).trim_end();
    let is_separated = rest.starts_with([' ', '\t']) || level > 1;
    ((1..=6).contains(&level) && is_separated && !title.is_empty()).then_some((level, title))
}

fn list_headings<'a>(lines: &[&'a str], kinds: &[LineKind], markup: Markup) -> Vec<Heading<'a>> {
    let markers: &[char] = match markup {
        Markup::Markdown | Markup::Plain => &['#'],
        Markup::Rdoc | Markup::AsciiDoc => &['=', '#'],
        Markup::RestructuredText => &[],
    };
    let get_rule = |index: usize| parse_rule(lines.get(index).filter(|_| kinds[index] == LineKind::Text)?);
    let (mut headings, mut adornments) = (Vec::<Heading>::new(), Vec::new());
    for (index, &line) in lines.iter().enumerate() {
        if kinds[index] != LineKind::Text || is_blank(line) || parse_rule(line).is_some() {
            continue;
        }
        if let Some((level, title)) = markers.iter().find_map(|&marker| parse_prefixed_heading(line, marker)) {
            headings.push(Heading { lines: index..index + 1, level, title });
            continue;
        }
        let Some(underline) = get_rule(index + 1) else { continue };
        let is_first_free_line = headings.last().map_or(0, |previous| previous.lines.end) == index;
        let has_overline = markup != Markup::Markdown && !is_first_free_line && get_rule(index - 1) == Some(underline);
        if !has_overline && (measure_indent(line) > 1 || parse_bullet(line).is_some()) {
            continue;
        }
        let level = match (markup, underline) {
            (Markup::Markdown, '=') => 1,
            (Markup::Markdown, '-') => 2,
            (Markup::Markdown, _) => continue,
            _ => {
                let adornment = (underline, has_overline);
                adornments.extend(Some(adornment).filter(|adornment| !adornments.contains(adornment)));
                adornments.iter().take_while(|&&known| known != adornment).count() + 1
            }
        };
        headings.push(Heading { lines: index - usize::from(has_overline)..index + 2, level, title: line.trim() });
    }
    headings
}

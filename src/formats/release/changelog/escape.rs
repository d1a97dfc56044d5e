//! Writes a title as text of a markup, by that markup's ordinary escapes. Code spans stay as they are.

use super::document::Markup;
use crate::util::text::{one_line, pattern};
use regex_lite::{Captures, Regex};
use std::sync::LazyLock;

/// Characters without width, which commit subjects may have and a changelog must not.
const INVISIBLE: [char; 4] = ['\u{2060}', '\u{200b}', '\u{feff}', '\u{ad}'];
/// `@name` or `@organisation/team` and any that adjoin it, but not the middle of an address or of a path.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(^|[^A-Za-z0-9/])((?:@[A-Za-z0-9][\w-]*(?:/[\w-]+)?)+(?:\.\d+)*)"));

#[derive(Debug, PartialEq)]
pub enum Span<'a> {
    Text(&'a str),
    /// `source` includes the backticks.
    Code {
        source: &'a str,
        content: &'a str,
    },
}

/// Splits `text` at its code spans, as CommonMark finds them.
pub fn split_code_spans(text: &str) -> Vec<Span<'_>> {
    static BACKTICKS: LazyLock<Regex> = LazyLock::new(|| pattern("`+"));
    let runs: Vec<_> = BACKTICKS.find_iter(text).collect();
    let (mut spans, mut next) = (Vec::new(), 0);
    for (index, open) in runs.iter().enumerate() {
        if open.start() < next {
            continue;
        }
        let Some(close) = runs[index + 1..].iter().find(|close| close.len() == open.len()) else { continue };
        spans.push(Span::Text(&text[next..open.start()]));
        spans.push(Span::Code { source: &text[open.start()..close.end()], content: &text[open.end()..close.start()] });
        next = close.end();
    }
    spans.push(Span::Text(&text[next..]));
    spans
}

/// One line that reads as `text` in `markup`, at the start of a list item.
pub fn escape_text(text: &str, markup: Markup) -> String {
    let text = one_line(&text.replace(INVISIBLE, ""));
    let mut escaped = String::new();
    let spans = split_code_spans(&text);
    for (index, span) in spans.iter().enumerate() {
        match (span, markup) {
            (Span::Text(text) | Span::Code { source: text, .. }, Markup::Plain) => escaped += text,
            (Span::Text(text), Markup::Markdown) => escaped += &escape_markdown(text),
            (Span::Text(text), Markup::RestructuredText) => escaped += &escape_rst(text),
            (Span::Text(text), Markup::Rdoc) => escaped += &escape_rdoc(text),
            (Span::Text(text), Markup::AsciiDoc) => escaped += &escape_asciidoc(text),
            (Span::Code { source, .. }, Markup::Markdown) => {
                // Next to a quoted mention, the backticks would join.
                escaped.extend([if escaped.ends_with('`') { " " } else { "" }, source]);
                if matches!(spans.get(index + 1), Some(Span::Text(next)) if next.starts_with('@')) {
                    escaped.push(' ');
                }
            }
            (Span::Code { content, .. }, _) => {
                escaped += &format_code(content.trim(), markup, &escaped, spans.get(index + 1))
            }
        }
    }
    escape_block_start(escaped, markup)
}

/// A code span in a markup other than Markdown, between `before` and `after`.
fn format_code(code: &str, markup: Markup, before: &str, after: Option<&Span>) -> String {
    let joins_before = before.ends_with(|c: char| !" ([{-/'\"".contains(c));
    let joins_after =
        matches!(after, Some(Span::Text(text)) if text.starts_with(|c: char| !" .,:;!?)]}-/'\"".contains(c)));
    match markup {
        Markup::RestructuredText if code.contains('`') || code.is_empty() => escape_rst(code),
        Markup::RestructuredText => {
            let separate = |joins| if joins { "\\ " } else { "" };
            format!("{}``{code}``{}", separate(joins_before), separate(joins_after))
        }
        Markup::Rdoc if code.contains("</") => escape_rdoc(code),
        Markup::Rdoc => format!("<tt>{code}</tt>"),
        _ => {
            let (escaped, backticks) = (escape_asciidoc(code), if joins_before || joins_after { "``" } else { "`" });
            let content = if escaped == code || code.contains(['+', '`']) { escaped } else { format!("+{code}+") };
            format!("{backticks}{content}{backticks}")
        }
    }
}

/// `text` with `escape` applied to each character, which also gets the text before and after that character.
fn escape_characters(text: &str, escape: impl Fn(&str, char, &str) -> Option<String>) -> String {
    let escape_at =
        |(index, c): (usize, char)| escape(&text[..index], c, &text[index + c.len_utf8()..]).unwrap_or(c.into());
    text.char_indices().map(escape_at).collect()
}

fn is_inside_word(before: &str, after: &str) -> bool {
    before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)
}

fn escape_markdown(text: &str) -> String {
    static ENTITY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^#?\w+;"));
    let escape = |text: &str| {
        escape_characters(text, |before, c, after| {
            let is_active = match c {
                '<' => return Some("&lt;".into()),
                '\\' | '`' | '*' | '[' | ']' | '~' => true,
                '_' => !is_inside_word(before, after),
                '&' => ENTITY.is_match(after),
                '{' => after.starts_with(['{', '%']),
                _ => false,
            };
            is_active.then(|| format!("\\{c}"))
        })
    };
    let (mut escaped, mut next) = (String::new(), 0);
    for mention in MENTION.captures_iter(text).filter_map(|captures| captures.get(2)) {
        escaped += &format!("{}`{}`", escape(&text[next..mention.start()]), mention.as_str());
        next = mention.end();
    }
    escaped + &escape(&text[next..])
}

/// Puts each mention in `text`, which is Markdown without code, in a code span. There it notifies nobody.
pub fn quote_mentions(text: &str) -> String {
    MENTION
        .replace_all(text, |found: &Captures| format!("{}`{}`", found[1].trim_end_matches('\\'), &found[2]))
        .into_owned()
}

fn escape_rst(text: &str) -> String {
    escape_characters(text, |before, c, after| {
        let is_active = match c {
            '\\' | '`' | '*' | '|' => true,
            '_' => !after.starts_with(char::is_alphanumeric),
            ':' => before.ends_with(':') && after.is_empty(),
            _ => false,
        };
        is_active.then(|| format!("\\{c}"))
    })
}

fn escape_rdoc(text: &str) -> String {
    escape_characters(text, |before, c, after| {
        let is_active = match c {
            '\\' | '<' => true,
            '*' | '_' | '+' => !before.ends_with(char::is_alphanumeric) && after.contains(c),
            '[' => !before.is_empty() && !before.ends_with(' '),
            _ => false,
        };
        is_active.then(|| format!("\\{c}"))
    })
}

/// AsciiDoc's backslash works only before a complete construct, so this uses character references.
fn escape_asciidoc(text: &str) -> String {
    escape_characters(text, |before, c, after| {
        let is_active = match c {
            '[' | '{' | '+' | '*' | '^' | '~' | '`' | '\\' => true,
            '_' => !is_inside_word(before, after),
            '#' => !after.starts_with(char::is_alphanumeric),
            '<' | '(' | '$' => after.starts_with(c),
            ':' | ';' => before.ends_with(c) && (after.is_empty() || after.starts_with(' ')),
            _ => false,
        };
        is_active.then(|| format!("&#{};", u32::from(c)))
    })
}

/// Keeps the start of `text` from opening a heading, a quote, a list or a directive.
fn escape_block_start(text: String, markup: Markup) -> String {
    static MARKDOWN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\d*)(#+(?: |$)|>|[-+](?: |$)|--+ *$|[.)](?: |$))"));
    static RST: LazyLock<Regex> = LazyLock::new(|| pattern(r"^()(\.\.|[-+] |:|>>>|\(?(?:\d+|[a-zA-Z#])[.)] )"));
    match markup {
        Markup::Markdown => MARKDOWN.replace(&text, r"$1\$2").into_owned(),
        Markup::RestructuredText => RST.replace(&text, r"$1\$2").into_owned(),
        Markup::Rdoc | Markup::AsciiDoc | Markup::Plain => text,
    }
}

/// The text that `line` of `markup` shows, with its code spans between backticks.
pub fn unescape_text(line: &str, markup: Markup) -> String {
    static BACKSLASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\( |([[:punct:]]))"));
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"&#(\d{2,3});"));
    let decode =
        |found: &Captures| found[1].parse().ok().and_then(char::from_u32).map(String::from).unwrap_or_default();
    let line = if markup == Markup::Rdoc { line.replace("<tt>", "`").replace("</tt>", "`") } else { line.to_owned() };
    let unescape_span = |span| match (span, markup) {
        (Span::Text(text), Markup::RestructuredText | Markup::Rdoc) => BACKSLASH.replace_all(text, "$2").into_owned(),
        (Span::Text(text), Markup::AsciiDoc) => REFERENCE.replace_all(text, decode).into_owned(),
        (Span::Code { content, .. }, Markup::AsciiDoc) => {
            format!("`{}`", content.strip_circumfix('+', '+').unwrap_or(&REFERENCE.replace_all(content, decode)))
        }
        (Span::Text(text) | Span::Code { source: text, .. }, _) => text.to_owned(),
    };
    split_code_spans(&line).into_iter().map(unescape_span).collect()
}

#[cfg(test)]
mod tests {
    use super::{Markup, escape_text};
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    #[test]
    fn escapes_by_the_markups_own_means() {
        let cases = [
            (Markup::Markdown, "Keep `Vec<T>` and `a\\b` (#\u{2060}42)", "Keep `Vec<T>` and `a\\b` (#42)"),
            (Markup::Markdown, "Ask @\u{2060}org/team, or a@b.test", "Ask `@org/team`, or a@b.test"),
            (Markup::Markdown, "# <b> [a](b) snake_case _x_", r"\# &lt;b> \[a\](b) snake_case \_x\_"),
            (Markup::Markdown, "1. First", r"1\. First"),
            (Markup::RestructuredText, "Pass `*args` to name_ as *x*", r"Pass ``*args`` to name\_ as \*x\*"),
            (Markup::RestructuredText, ".. include:: `a`s", r"\.. include:: ``a``\ s"),
            (Markup::Rdoc, "Use `a<b` in <b>x</b>", r"Use <tt>a<b</tt> in \<b>x\</b>"),
            (Markup::AsciiDoc, "Keep `{x}` and pass:[<b>] (#1)", "Keep `+{x}+` and pass:&#91;<b>] (#1)"),
            (Markup::Plain, "Keep <b> and *x* for @a", "Keep <b> and *x* for @a"),
        ];
        for (markup, text, expected) in cases {
            assert_eq!(escape_text(text, markup), expected);
        }
    }

    #[test]
    fn any_title_is_only_text_and_code_in_markdown() {
        let pieces =
            ["`", "``", "@a", "<b>", "[", "](x)", "!", "*", "_", "\\", " ", "#", "a", "1.", "&#64;", "~", "-", ">"];
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let title: String = (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let item = format!("- {}.", escape_text(&title, Markup::Markdown));
            for event in Parser::new_ext(&item, Options::ENABLE_STRIKETHROUGH).skip(2) {
                let is_inert = match &event {
                    Event::Text(text) => !text.starts_with('@') && !text.contains(" @"),
                    Event::Code(_) | Event::End(TagEnd::Item | TagEnd::List(_)) => true,
                    // The full stop that this test appends can complete a number.
                    Event::Start(Tag::List(_) | Tag::Item) => title.trim().parse::<u32>().is_ok(),
                    _ => false,
                };
                assert!(is_inert, "{title:?} gave {item:?}, with {event:?}");
            }
        }
    }
}

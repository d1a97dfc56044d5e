//! Finds the date in a heading, and writes another date in the same format.

use crate::util::text::pattern;
use jiff::civil::Date;
use regex_lite::{Captures, Regex};
use std::ops::Range;
use std::sync::LazyLock;

/// Each format may follow a weekday, and may be followed by a time, which a new heading omits.
static FORMATS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    const WEEKDAY: &str = r"(?:(?<weekday>(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?),?\s+)?";
    const NAME: &str = concat!(
        r"(?<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?",
        r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
    );
    const DAY: &str = r"(?<day>\d\d?)(?<ordinal>st|nd|rd|th)?";
    const YEAR: &str = r"(?<year>(?:19|20)\d\d)";
    const TIME: &str = r"(?<time>(?:T|,?\s+)\d\d?:\d\d(?::\d\d)?(?:\s?[ap]m)?(?:Z|\s?[-+]\d\d:?\d\d|\s(?-i:[A-Z]{2,4}|[A-Z]\w+/\w+))?)?";
    let formats = [
        format!(r"{YEAR}[-/](?<month>\d\d?)[-/](?<day>\d\d?){TIME}"),
        format!(r"{YEAR}[- ]{NAME}[- ]{DAY}{TIME}"),
        format!(r"{DAY}(?:\s+of\s+|\.?\s+|[-/]){NAME}(?:,?\s+|[-/]){YEAR}{TIME}"),
        format!(r"{NAME}\s+{DAY}{TIME}(?:,\s*|\s+){YEAR}"),
        format!(r"{NAME},?\s+{YEAR}"),
        format!(r"(?<first>\d\d?)[-/.](?<second>\d\d?)[-/.]{YEAR}{TIME}"),
        format!(r"{YEAR}\.(?<month>\d\d?)\.(?<day>\d\d?)"),
        format!(r"{YEAR}(?<month>0\d|1[0-2])(?<day>[0-3]\d)"),
        format!(r"{YEAR}-(?<month>\d\d)"),
    ];
    formats.iter().filter_map(|format| Regex::new(&format!(r"(?i)\b{WEEKDAY}{format}(?:\b|_)")).ok()).collect()
});

fn capture_date(text: &str) -> Option<Captures<'_>> {
    static YEAR: LazyLock<Regex> = LazyLock::new(|| pattern(r"(19|20)\d\d"));
    if !YEAR.is_match(text) {
        return None;
    }
    FORMATS.iter().find_map(|format| {
        // The last number of a version is not a day.
        let is_separate = |date: &Captures| {
            let before = text[..date.get(0).map_or(0, |whole| whole.start())].strip_suffix('.');
            !before.is_some_and(|before| before.ends_with(|c: char| c.is_ascii_digit()))
        };
        format.captures_iter(text).find(is_separate)
    })
}

pub fn find_date(text: &str) -> Option<Range<usize>> {
    let whole = capture_date(text)?.get(0)?;
    Some(whole.start()..whole.start() + whole.as_str().trim_end_matches('_').len())
}

/// Writes `date` in the format of `example`. `samples` are the file's other dates, which show what one date can't:
/// padding, abbreviation, and whether the day or the month is first. If none shows the latter, the format is ISO 8601.
pub fn format_date(date: Date, example: &str, samples: &[&str]) -> String {
    let Some(captures) = capture_date(example) else { return date.to_string() };
    let dates: Vec<_> = [example].iter().chain(samples).filter_map(|sample| capture_date(sample)).collect();
    let list_values = |group: &'static str| dates.iter().filter_map(move |date| Some(date.name(group)?.as_str()));
    let exceeds_twelve = |group| list_values(group).any(|value| value.parse().is_ok_and(|number: u8| number > 12));
    let is_day_first = exceeds_twelve("first") || (example.contains('.') && !exceeds_twelve("second"));
    if captures.name("first").is_some() && !is_day_first && !exceeds_twelve("second") {
        return date.to_string();
    }
    let format_number = |group, number: i8| {
        let is_padded = list_values(group)
            .find(|value| value.len() == 1 || value.starts_with('0'))
            .map_or(captures.name("name").is_none(), |value| value.len() == 2);
        if is_padded { format!("{number:02}") } else { number.to_string() }
    };
    let format_name = |group, old: &str, specifier: &str| {
        let name = date.strftime(specifier).to_string();
        let example = list_values(group).find(|value| !value.eq_ignore_ascii_case("may"));
        let is_short = example.is_some_and(|value| value.len() == 3 || value.eq_ignore_ascii_case("sept"));
        let name = if is_short { &name[..3] } else { &name };
        if old == old.to_uppercase() { name.to_uppercase() } else { name.to_owned() }
    };
    let mut replacements = Vec::new();
    for group in ["weekday", "year", "month", "name", "day", "ordinal", "first", "second", "time"] {
        let Some(old) = captures.name(group) else { continue };
        let new = match group {
            "weekday" => format_name(group, old.as_str(), "%A"),
            "name" => format_name(group, old.as_str(), "%B"),
            "year" => date.year().to_string(),
            "month" => format_number(group, date.month()),
            "day" => format_number(group, date.day()),
            "ordinal" => get_ordinal_suffix(date.day()).to_owned(),
            "time" => String::new(),
            _ => format_number(group, if is_day_first == (group == "first") { date.day() } else { date.month() }),
        };
        replacements.push((old.range(), new));
    }
    replacements.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    let mut text = example.to_owned();
    for (range, new) in replacements {
        text.replace_range(range, &new);
    }
    text
}

fn get_ordinal_suffix(day: i8) -> &'static str {
    match day {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    }
}

#[cfg(test)]
mod tests {
    use super::{find_date, format_date};

    #[test]
    fn keeps_the_format() {
        let cases: &[(&str, &[&str], &str)] = &[
            ("2020-11-25", &[], "2027-03-02"),
            ("2020/1/5", &[], "2027/3/2"),
            ("2020.11.25", &[], "2027.03.02"),
            ("20201125", &[], "20270302"),
            ("2020-11-25 23:38:13 PDT", &[], "2027-03-02"),
            ("2020-11-25T23:38:13Z", &[], "2027-03-02"),
            ("November 25th, 2020", &[], "March 2nd, 2027"),
            ("25 May 2020", &["04 Feb 2020"], "02 Mar 2027"),
            ("May 2020", &[], "March 2027"),
            ("2020-Nov-05", &[], "2027-Mar-02"),
            ("Wed Nov 25 10:00:00 CET 2020", &[], "Tue Mar 2 2027"),
            ("05.11.2020", &[], "02.03.2027"),
            ("05/11/2020", &["04/30/2020"], "03/02/2027"),
            ("05/11/2020", &["30/04/2020"], "02/03/2027"),
            ("05/11/2020", &[], "2027-03-02"),
        ];
        for (example, samples, expected) in cases {
            assert_eq!(find_date(example), Some(0..example.len()), "{example}");
            assert_eq!(format_date(jiff::civil::date(2027, 3, 2), example, samples), *expected);
        }
    }
}

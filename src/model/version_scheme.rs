//! `release.scheme`: how one version follows another.

use super::Version;
use jiff::{ToSpan, civil::Date};
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, fmt, ops::RangeInclusive, str::FromStr};

/// A first number in this range is a year, not a major version.
const YEARS: RangeInclusive<u64> = 1990..=2200;
/// How many of the newest releases `infer` reads.
const SAMPLE_SIZE: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum VersionScheme {
    /// Also two-part and four-part versions, which continue in their own form.
    Semver,
    Pep440,
    /// Date fields from the year down, then any counters.
    Calendar(Vec<CalendarField>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CalendarField {
    FullYear,
    ShortYear,
    Month { is_padded: bool },
    Week { is_padded: bool },
    Day { is_padded: bool },
    Counter,
}

const FIELD_NAMES: [(&str, CalendarField); 9] = [
    ("YYYY", CalendarField::FullYear),
    ("YY", CalendarField::ShortYear),
    ("MM", CalendarField::Month { is_padded: false }),
    ("0M", CalendarField::Month { is_padded: true }),
    ("WW", CalendarField::Week { is_padded: false }),
    ("0W", CalendarField::Week { is_padded: true }),
    ("DD", CalendarField::Day { is_padded: false }),
    ("0D", CalendarField::Day { is_padded: true }),
    ("N", CalendarField::Counter),
];

impl CalendarField {
    pub fn is_padded(self) -> bool {
        matches!(self, Self::Month { is_padded: true } | Self::Week { is_padded: true } | Self::Day { is_padded: true })
    }

    /// The values of the date fields among `fields` on `date`. With a week, the year is the ISO week's.
    pub fn list_date_values(fields: &[Self], date: Date) -> Vec<u64> {
        let has_week = fields.iter().any(|field| matches!(field, Self::Week { .. }));
        let year = if has_week { date.iso_week_date().year() } else { date.year() };
        let get_value = |field: &Self| match field {
            Self::FullYear => Some(year),
            Self::ShortYear => Some(year - 2000),
            Self::Month { .. } => Some(date.month().into()),
            Self::Week { .. } => Some(date.iso_week_date().week().into()),
            Self::Day { .. } => Some(date.day().into()),
            Self::Counter => None,
        };
        fields.iter().filter_map(get_value).map(|value| u64::try_from(value).unwrap_or(0)).collect()
    }
}

impl VersionScheme {
    /// The scheme of past releases, each with the date of its tag, in any order.
    pub fn infer(releases: &[(Version, Date)]) -> Self {
        let mut sample: Vec<_> = releases.iter().collect();
        sample.sort_by(|left, right| (right.1, &right.0).cmp(&(left.1, &left.0)));
        sample.truncate(SAMPLE_SIZE);
        let is_pep440 = |version: &Version| {
            let suffix = version.get_suffix();
            suffix.starts_with(['a', 'b', 'r']) || suffix.starts_with(".post") || suffix.starts_with(".dev")
        };
        match infer_calendar_fields(&sample) {
            Some(fields) => Self::Calendar(fields),
            None if sample.iter().any(|(version, _)| is_pep440(version)) => Self::Pep440,
            None => Self::Semver,
        }
    }

    /// Whether the first number of `version` is a year with four digits.
    pub fn starts_with_year(version: &Version) -> bool {
        YEARS.contains(&version.major())
    }
}

/// Whether `version` starts with the values of `fields` for a day near `date`.
fn matches_date(fields: &[CalendarField], version: &Version, date: Date) -> bool {
    let tolerance_days: i32 = if matches!(fields.last(), Some(CalendarField::Day { .. })) { 2 } else { 10 };
    (-tolerance_days..=tolerance_days).any(|offset| {
        version.numbers().starts_with(&CalendarField::list_date_values(fields, date.saturating_add(offset.days())))
    })
}

/// `sample` is newest first.
fn infer_calendar_fields(sample: &[&(Version, Date)]) -> Option<Vec<CalendarField>> {
    let (newest, _) = sample.first()?;
    let has_full_year = VersionScheme::starts_with_year(newest);
    let sample: Vec<_> =
        sample.iter().filter(|(version, _)| VersionScheme::starts_with_year(version) == has_full_year).collect();
    let is_padded = |index| sample.iter().any(|(version, _)| version.is_zero_padded(index));
    // Two-digit values don't show whether the project pads, so a padded month also decides for the day.
    let has_bare_digit =
        |index| sample.iter().any(|(version, _)| version.get_number(index) < 10 && !version.is_zero_padded(index));
    let year = if has_full_year { CalendarField::FullYear } else { CalendarField::ShortYear };
    let month = CalendarField::Month { is_padded: is_padded(1) || is_padded(2) && !has_bare_digit(1) };
    let day = CalendarField::Day { is_padded: is_padded(2) || is_padded(1) && !has_bare_digit(2) };
    // A patch release may come long after the period that its version names.
    let fits_dates = |fields: &[CalendarField]| {
        let match_count = sample.iter().filter(|(version, date)| matches_date(fields, version, *date)).count();
        match_count * 3 >= sample.len() * 2
    };
    let is_within = |index, range: RangeInclusive<u64>| {
        sample.iter().all(|(version, _)| range.contains(&version.get_number(index)))
    };
    let has_two_values =
        |index| sample.iter().any(|(version, _)| version.get_number(index) != newest.get_number(index));
    // Tags that were imported or recreated have no useful dates, which leaves the shape of the versions.
    let has_useful_dates = fits_dates(&[year]);
    let has_month = is_within(1, 1..=12) && (is_padded(1) || fits_dates(&[year, month]));
    if !has_full_year && !(has_useful_dates && (has_two_values(0) || has_month && (has_two_values(1) || is_padded(1))))
    {
        return None;
    }
    let week = CalendarField::Week { is_padded: is_padded(1) };
    let has_day_shape = is_within(1, 1..=12) && is_within(2, 1..=31) && (is_padded(2) || !is_within(2, 1..=12));
    let mut fields = if fits_dates(&[year, month, day]) || has_day_shape && (is_padded(2) || !has_useful_dates) {
        vec![year, month, day]
    } else if has_month {
        vec![year, month]
    } else if !is_within(1, 0..=12) && fits_dates(&[year, week]) {
        vec![year, week]
    } else {
        vec![year]
    };
    let number_count = sample.iter().map(|(version, _)| version.numbers().len()).min()?;
    fields.resize(number_count.max(fields.len()), CalendarField::Counter);
    Some(fields)
}

impl FromStr for VersionScheme {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use CalendarField::{Counter, Day, FullYear, Month, ShortYear, Week};
        match text {
            "semver" => return Ok(Self::Semver),
            "pep440" => return Ok(Self::Pep440),
            _ => {}
        }
        let find_field = |name| FIELD_NAMES.iter().find(|(known, _)| *known == name).map(|(_, field)| *field);
        let fields: Vec<_> = text.split('.').map(find_field).collect::<Option<_>>().unwrap_or_default();
        let counter_count = fields.iter().rev().take_while(|field| **field == Counter).count();
        let has_ordered_date = matches!(
            fields[..fields.len() - counter_count],
            [FullYear | ShortYear]
                | [FullYear | ShortYear, Month { .. } | Week { .. }]
                | [FullYear | ShortYear, Month { .. }, Day { .. }]
        );
        if has_ordered_date && (2..=5).contains(&fields.len()) {
            return Ok(Self::Calendar(fields));
        }
        Err(format!(
            "`{text}` is not \"semver\", \"pep440\" or a calendar pattern such as \"YYYY.MM.N\": YYYY or YY, then MM \
             or 0M (or the week, WW or 0W), then DD or 0D, then counters N, joined by dots"
        ))
    }
}

impl fmt::Display for VersionScheme {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let find_name = |field| FIELD_NAMES.iter().find(|(_, known)| known == field).map(|(name, _)| *name);
        match self {
            Self::Semver => formatter.write_str("semver"),
            Self::Pep440 => formatter.write_str("pep440"),
            Self::Calendar(fields) => {
                formatter.write_str(&fields.iter().filter_map(find_name).collect::<Vec<_>>().join("."))
            }
        }
    }
}

impl TryFrom<String> for VersionScheme {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<VersionScheme> for String {
    fn from(scheme: VersionScheme) -> Self {
        scheme.to_string()
    }
}

impl schemars::JsonSchema for VersionScheme {
    fn schema_name() -> Cow<'static, str> {
        "VersionScheme".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": "string",
            "pattern": r"^(semver|pep440|(YYYY|YY)(\.(MM|0M|WW|0W|DD|0D|N))+)$",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::VersionScheme;

    #[test]
    fn patterns_are_validated() {
        for text in ["semver", "pep440", "YYYY.MM.N", "YY.0M.N", "YYYY.0M.0D", "YY.N.N", "YYYY.0W"] {
            assert_eq!(text.parse::<VersionScheme>().unwrap().to_string(), text);
        }
        for text in ["", "calver", "YYYY", "N.N", "MM.YYYY", "YYYY.DD", "YYYY.N.MM", "YYYY-MM"] {
            assert!(text.parse::<VersionScheme>().is_err(), "{text}");
        }
    }

    #[test]
    fn scheme_is_inferred_from_versions_and_tag_dates() {
        for (history, expected) in [
            ("", "semver"),
            ("7.1@2025-01-05 7.2@2026-02-01", "semver"),
            ("26.1.0@2026-06-05 26.2.0@2026-09-01", "semver"),
            ("1.0rc1@2025-01-05 1.0@2025-02-01", "pep440"),
            ("2025.10.14@2027-01-07 2026.03.02@2027-01-07", "YYYY.0M.0D"),
            ("2025.8.3@2025-08-03 2025.10.5@2025-10-05", "YYYY.MM.DD"),
            ("2026.3.0@2026-03-04 2026.3.1@2026-03-20 2026.4.0@2026-04-01", "YYYY.MM.N"),
            ("24.10.0@2024-10-07 25.1.0@2025-01-29 25.9.0@2025-09-19", "YY.MM.N"),
            ("25.04.1@2025-04-27 25.10.0@2025-10-09", "YY.0M.N"),
            ("24.2.0@2024-08-06 24.3.0@2024-12-16 25.1.0@2025-06-25", "YY.N.N"),
            ("2024.2@2024-09-11 2025.1@2025-03-31", "YYYY.N"),
            ("0.9.0@2025-01-01 2026.5.0@2026-05-02", "YYYY.MM.N"),
        ] {
            let entries = history.split_whitespace().filter_map(|entry| entry.split_once('@'));
            let releases: Vec<_> =
                entries.map(|(version, date)| (version.parse().unwrap(), date.parse().unwrap())).collect();
            assert_eq!(VersionScheme::infer(&releases).to_string(), expected, "{history}");
        }
    }
}

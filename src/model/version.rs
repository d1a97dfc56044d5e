//! A version of a package, in any of the notations that projects use.

use semver::Prerelease;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::hash::{Hash, Hasher};
use std::{cmp::Ordering, fmt, str::FromStr, sync::Arc};

const MAX_LENGTH: usize = 128;
const MAX_NUMBER_COUNT: usize = 6;
/// Maven qualifiers that mark a final release, as in `4.1.9.Final`.
const FINAL_QUALIFIERS: [&str; 3] = ["final", "release", "ga"];
/// The labels that may follow a dot where PEP 440 does not apply, as in `5.0.0.M1` or `1.2.0.pre.beta.1`.
const DOTTED_LABELS: [&str; 9] = ["alpha", "beta", "build", "cr", "dev", "m", "pre", "rc", "snapshot"];

/// Two or more numbers and an optional suffix: SemVer, PEP 440, calendar, Maven and RubyGems versions.
///
/// It displays as it was written, and compares by precedence: `1.2`, `1.02.0` and `1.2.0+build` are equal.
#[derive(Clone)]
pub struct Version(Arc<ParsedVersion>);

struct ParsedVersion {
    text: String,
    epoch: u64,
    numbers: Vec<u64>,
    suffix: Suffix,
}

/// The fields are in order of precedence.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Suffix {
    phase: Phase,
    post: Option<u64>,
    development: Development,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Phase {
    Development,
    Prerelease(Prerelease),
    #[default]
    Final,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Development {
    Snapshot(u64),
    #[default]
    None,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a version such as 1.2.3")]
pub struct InvalidVersion(String);

impl Version {
    pub fn new(major: u64, minor: u64, patch: u64) -> Self {
        let (text, numbers) = (format!("{major}.{minor}.{patch}"), vec![major, minor, patch]);
        Self(Arc::new(ParsedVersion { text, epoch: 0, numbers, suffix: Suffix::default() }))
    }

    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The numbers before the suffix. There are at least two.
    pub fn numbers(&self) -> &[u64] {
        &self.0.numbers
    }

    /// The number at `index`, or 0 if the version has fewer numbers.
    pub fn get_number(&self, index: usize) -> u64 {
        self.0.numbers.get(index).copied().unwrap_or(0)
    }

    pub fn major(&self) -> u64 {
        self.get_number(0)
    }

    pub fn minor(&self) -> u64 {
        self.get_number(1)
    }

    pub fn patch(&self) -> u64 {
        self.get_number(2)
    }

    /// Whether it precedes the final release with the same numbers. Development versions do.
    pub fn is_prerelease(&self) -> bool {
        self.0.suffix.phase != Phase::Final
    }

    /// Whether it is a placeholder between releases, such as `1.3.0.dev0`, `1.3.0-dev` or `1.3.0-SNAPSHOT`.
    pub fn is_development(&self) -> bool {
        self.0.suffix.development != Development::None
    }

    /// The text after the numbers, such as `-rc.1` or `.Final`.
    pub fn get_suffix(&self) -> &str {
        split_text(self.as_str()).2
    }

    /// Whether the number at `index` is written with a leading zero.
    pub fn is_zero_padded(&self, index: usize) -> bool {
        split_text(self.as_str())
            .1
            .split('.')
            .nth(index)
            .is_some_and(|digits| digits.len() > 1 && digits.starts_with('0'))
    }

    /// The final release with the same numbers: `2.0.0` for `2.0.0-rc.1`.
    pub fn to_final(&self) -> Self {
        self.with_numbers(self.numbers())
    }

    /// The final release with `numbers`, in this version's notation: its epoch, zero padding and final qualifier.
    pub fn with_numbers(&self, numbers: &[u64]) -> Self {
        let (epoch, digits, suffix) = split_text(self.as_str());
        let widths: Vec<_> = digits.split('.').map(str::len).collect();
        let format_number = |(index, number): (usize, &u64)| {
            let width = if self.is_zero_padded(index) { widths[index] } else { 0 };
            format!("{number:0width$}")
        };
        let digits = numbers.iter().enumerate().map(format_number).collect::<Vec<_>>().join(".");
        let qualifier = if is_final_qualifier(suffix) { suffix } else { "" };
        Self(Arc::new(ParsedVersion {
            text: format!("{epoch}{digits}{qualifier}"),
            epoch: self.0.epoch,
            numbers: numbers.to_vec(),
            suffix: Suffix::default(),
        }))
    }

    fn get_precedence(&self) -> (u64, &[u64], &Suffix) {
        let significant_count = self.0.numbers.iter().rposition(|&number| number != 0).map_or(0, |index| index + 1);
        (self.0.epoch, &self.0.numbers[..significant_count], &self.0.suffix)
    }
}

/// Splits `text` into the epoch with its `!`, the dotted numbers, and the suffix.
fn split_text(text: &str) -> (&str, &str, &str) {
    let (epoch, rest) = text.split_at(text.find('!').map_or(0, |index| index + 1));
    let end = rest.find(|character: char| !character.is_ascii_digit() && character != '.').unwrap_or(rest.len());
    let (digits, suffix) = rest.split_at(rest[..end].trim_end_matches('.').len());
    (epoch, digits, suffix)
}

fn is_final_qualifier(suffix: &str) -> bool {
    suffix.strip_prefix(['.', '-']).is_some_and(|word| FINAL_QUALIFIERS.contains(&word.to_ascii_lowercase().as_str()))
}

fn parse_version(text: &str) -> Option<ParsedVersion> {
    if text.len() > MAX_LENGTH || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return None;
    }
    let (epoch, digits, suffix) = split_text(text);
    let epoch = epoch.strip_suffix('!').map_or(Some(0), |digits| digits.parse().ok())?;
    let numbers = digits.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
    if !(2..=MAX_NUMBER_COUNT).contains(&numbers.len()) {
        return None;
    }
    let suffix = match suffix.split_once('+') {
        Some((_, build)) if build.is_empty() || semver::BuildMetadata::new(build).is_err() => return None,
        Some((suffix, _)) => suffix,
        None => suffix,
    };
    let suffix = if suffix.is_empty() || is_final_qualifier(suffix) {
        Suffix::default()
    } else if let Some(label) = suffix.strip_prefix('-') {
        parse_label(label)?
    } else {
        parse_pep440_suffix(suffix).or_else(|| {
            let label = suffix.strip_prefix('.')?;
            DOTTED_LABELS.contains(&split_identifiers(label).first()?.as_str()).then(|| parse_label(label))?
        })?
    };
    Some(ParsedVersion { text: text.to_owned(), epoch, numbers, suffix })
}

fn parse_pep440_suffix(suffix: &str) -> Option<Suffix> {
    let version: pep440_rs::Version = format!("0{suffix}").parse().ok()?;
    let phase = match version.pre() {
        Some(prerelease) => {
            let label = match prerelease.kind {
                pep440_rs::PrereleaseKind::Alpha => "alpha",
                pep440_rs::PrereleaseKind::Beta => "beta",
                pep440_rs::PrereleaseKind::Rc => "rc",
            };
            Phase::Prerelease(Prerelease::new(&format!("{label}.{}", prerelease.number)).ok()?)
        }
        None if version.is_dev() && !version.is_post() => Phase::Development,
        None if version.is_post() => Phase::Final,
        None => return None,
    };
    let development = version.dev().map_or(Development::None, Development::Snapshot);
    Some(Suffix { phase, post: version.post(), development })
}

/// Splits `label` into lowercase words and numbers, so that `RC10` follows `rc9`.
fn split_identifiers(label: &str) -> Vec<String> {
    let runs = label.as_bytes().chunk_by(|left, right| {
        left.is_ascii_digit() && right.is_ascii_digit() || left.is_ascii_alphabetic() && right.is_ascii_alphabetic()
    });
    let normalize = |run: &[u8]| {
        let zero_count = run[..run.len() - 1].iter().take_while(|&&byte| byte == b'0').count();
        String::from_utf8_lossy(&run[zero_count..]).to_ascii_lowercase()
    };
    runs.filter(|run| run[0].is_ascii_alphanumeric()).map(normalize).collect()
}

fn parse_label(label: &str) -> Option<Suffix> {
    let is_identifier =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let identifiers = split_identifiers(label);
    if identifiers.is_empty() || !label.split('.').all(is_identifier) {
        return None;
    }
    let (identifiers, development) = match identifiers.iter().position(|word| word == "dev" || word == "snapshot") {
        Some(index) => {
            let number = identifiers.get(index + 1).and_then(|number| number.parse().ok()).unwrap_or(0);
            (&identifiers[..index], Development::Snapshot(number))
        }
        None => (&identifiers[..], Development::None),
    };
    let phase = match identifiers {
        [] => Phase::Development,
        _ => Phase::Prerelease(Prerelease::new(&identifiers.join(".")).ok()?),
    };
    Some(Suffix { phase, post: None, development })
}

impl FromStr for Version {
    type Err = InvalidVersion;

    fn from_str(text: &str) -> Result<Self, InvalidVersion> {
        match parse_version(text) {
            Some(parsed) => Ok(Self(Arc::new(parsed))),
            None => Err(InvalidVersion(text.chars().take(MAX_LENGTH).collect())),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Version({self})")
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.get_precedence().cmp(&other.get_precedence())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.get_precedence() == other.get_precedence()
    }
}

impl Eq for Version {}

impl Hash for Version {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get_precedence().hash(state);
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    fn parse(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn versions_keep_their_text_and_sort_by_precedence() {
        let ascending = "0.9 1.0.0-SNAPSHOT 1.0.0.dev3 1.0.0-1 1.0.0a1 1.0.0-alpha.2 1.0.0-alpha.beta 1.0.0.beta1 \
            1.0b2.dev1 1.0b2 1.0.0.M1 1.0.0-preview.7 1.0.0-rc9 1.0.0-RC10 1.0.0 1.0.post1 1.0.0.1 1.0.1.Final \
            1.02 1.10.0+build.5 2026.03.02 2026.10.1 1!0.1";
        let versions: Vec<_> = ascending.split(' ').map(parse).collect();
        assert!(versions.is_sorted_by(|left, right| left < right), "{versions:?}");
        assert_eq!(versions.iter().map(Version::as_str).collect::<Vec<_>>().join(" "), ascending);
    }

    #[test]
    fn equal_precedence_ignores_notation() {
        for (left, right) in [("1.2", "1.02.0+7"), ("2.0.0rc1", "2.0.0-rc.1"), ("4.1.9.Final", "4.1.9")] {
            assert_eq!(parse(left), parse(right));
        }
    }

    #[test]
    fn other_text_is_rejected() {
        let invalid =
            "|1|v1.2|1.2.x|1..2|1.2.|.1.2|1.2-|1.2--|1.2+|1.2.3 |1.2.md|1.2.3-é|!1.2|1.2-a..b|1.99999999999999999999";
        for text in invalid.split('|') {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn suffixes_are_classified() {
        for (text, is_prerelease, is_development) in [
            ("1.2.0", false, false),
            ("1.2.0.post1", false, false),
            ("1.2.0.RELEASE", false, false),
            ("1.2.0.pre.beta.1", true, false),
            ("1.2.0-SNAPSHOT", true, true),
            ("1.2.0.BUILD-SNAPSHOT", true, true),
            ("1.2.dev0", true, true),
        ] {
            assert_eq!((parse(text).is_prerelease(), parse(text).is_development()), (is_prerelease, is_development));
        }
    }

    #[test]
    fn new_numbers_keep_the_notation() {
        for (text, numbers, expected) in [
            ("1.08", &[1, 9][..], "1.09"),
            ("4.1.9.Final", &[4, 2, 0], "4.2.0.Final"),
            ("2!1.0rc1+local", &[1, 0, 1], "2!1.0.1"),
        ] {
            assert_eq!(parse(text).with_numbers(numbers).as_str(), expected);
        }
    }
}

//! Which version comes next.

use crate::model::{CalendarField, Change, ItemType, Version, VersionBump, VersionScheme};
use jiff::civil::Date;

/// How many of the highest past versions decide the number of parts and a counter's first value.
const SAMPLE_SIZE: usize = 12;
/// R marks a development version with a fourth number from this one up.
const FIRST_DEVELOPMENT_NUMBER: u64 = 9000;

/// Where a package's versions stand on the base.
#[derive(Clone, Debug, Default)]
pub struct VersionLine {
    /// The highest version that is used on this line.
    pub follows: Option<Version>,
    /// The version in the version files.
    pub stated: Option<Version>,
    /// Every version that is used on any line, in descending order.
    pub used: Vec<Version>,
    /// The versions that are tagged on other lines.
    pub other_lines: Vec<Version>,
    /// The base's name says that it maintains the minor version of `follows`, as `1.4.x` does.
    pub is_maintenance: bool,
}

/// The index of the number that `changes` increment after `previous`.
fn select_level(previous: &Version, changes: &[Change]) -> usize {
    match changes.iter().map(|change| change.kind).min() {
        Some(ItemType::Breaking) if previous.major() > 0 => 0,
        Some(ItemType::Breaking | ItemType::Feature) => 1,
        _ => 2,
    }
}

/// The numbers of `version` up to `index`, with that one incremented.
fn increment(version: &Version, index: usize) -> Vec<u64> {
    (0..index).map(|index| version.get_number(index)).chain([version.get_number(index).saturating_add(1)]).collect()
}

fn count_significant_numbers(numbers: &[u64]) -> usize {
    numbers.iter().rposition(|&number| number != 0).map_or(0, |index| index + 1)
}

fn has_same_minor(left: &Version, right: &Version) -> bool {
    (left.major(), left.minor()) == (right.major(), right.minor())
}

/// Whether `version` only marks work in progress, as `2.0.0-SNAPSHOT`, `2.0.0.alpha` and `2.0.0-0` do.
fn is_placeholder(version: &Version) -> bool {
    let suffix = version.get_suffix();
    version.is_development()
        || version.is_prerelease() && (suffix == "-0" || !suffix.contains(|character: char| character.is_ascii_digit()))
}

/// Whether `branch` names the minor version of `version` and no patch, as `1.4.x` and `stable/v1.4` do.
pub fn is_maintenance_branch(branch: &str, version: &Version) -> bool {
    let numbers = branch.split(|character: char| !character.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    numbers.collect::<Vec<u64>>() == [version.major(), version.minor()]
}

/// Whether `bump` starts a major version, which needs a person's approval. A new year does not.
pub fn is_major_release(bump: &VersionBump, scheme: Option<&VersionScheme>) -> bool {
    let version = &bump.version;
    let is_new_major = bump.follows.as_ref().is_some_and(|previous| previous.major() < version.major());
    !matches!(scheme, Some(VersionScheme::Calendar(_)))
        && (is_new_major || count_significant_numbers(version.numbers()) == 1)
}

impl VersionLine {
    pub fn is_used(&self, version: &Version) -> bool {
        self.used.binary_search_by(|used| version.cmp(used)).is_ok()
    }

    /// Whether `version` is unused, and no other line has continued its minor version.
    fn is_available(&self, version: &Version) -> bool {
        !self.is_used(version) && !self.list_competitors().any(|other| has_same_minor(other, version))
    }

    /// The other lines' final releases that the base has not passed.
    fn list_competitors(&self) -> impl Iterator<Item = &Version> {
        self.other_lines.iter().filter(|other| !other.is_prerelease() && Some(*other) >= self.follows.as_ref())
    }

    /// The version that a maintainer set in the files for the next release.
    fn find_planned_version(&self) -> Option<&Version> {
        self.stated
            .as_ref()
            .filter(|stated| Some(*stated) > self.follows.as_ref() && stated.get_number(3) < FIRST_DEVELOPMENT_NUMBER)
    }

    fn list_recent_versions(&self) -> impl Iterator<Item = &Version> {
        let past = self.used.iter().filter(|used| Some(*used) <= self.follows.as_ref());
        self.follows.iter().chain(past.take(SAMPLE_SIZE))
    }

    /// `None` if every candidate is used, which only a number at its maximum can cause.
    pub fn compute_next_version(
        &self,
        scheme: Option<&VersionScheme>,
        changes: &[Change],
        today: Date,
    ) -> Option<Version> {
        let next = match (scheme, &self.follows) {
            (Some(VersionScheme::Calendar(fields)), _) => self.compute_calendar_version(fields, changes, today)?,
            (_, Some(previous)) => self.compute_semantic_version(previous, changes)?,
            (_, None) => Version::new(0, 1, 0),
        };
        (Some(&next) > self.follows.as_ref() && !self.is_used(&next)).then_some(next)
    }

    /// The index of the number that a patch increments, in the form that the project's versions have had.
    fn get_patch_index(&self) -> usize {
        let has_index = |index| self.list_recent_versions().any(|version| version.get_number(index) != 0);
        let has_three_parts = self.follows.as_ref().is_some_and(|previous| previous.numbers().len() > 2);
        match self.follows.as_ref().map(|previous| previous.numbers().len() - 1) {
            Some(last_index) if last_index > 2 && has_index(last_index) => last_index,
            _ if has_three_parts || has_index(2) => 2,
            _ => 1,
        }
    }

    /// `numbers` with as many parts as the project's last minor release had.
    fn format_numbers(&self, previous: &Version, numbers: &[u64]) -> Version {
        let last_minor = self.list_recent_versions().find(|version| count_significant_numbers(version.numbers()) <= 2);
        let part_count = last_minor.unwrap_or(previous).numbers().len();
        let mut numbers = numbers.to_vec();
        numbers.resize(part_count.max(count_significant_numbers(&numbers)), 0);
        previous.with_numbers(&numbers)
    }

    fn compute_semantic_version(&self, previous: &Version, changes: &[Change]) -> Option<Version> {
        let level = select_level(previous, changes);
        let bump = |version: &Version, level: usize| {
            let index = if level == 2 { self.get_patch_index() } else { level };
            self.format_numbers(previous, &increment(version, index))
        };
        let is_sufficient_prerelease =
            previous.is_prerelease() && (level == 2 || count_significant_numbers(previous.numbers()) <= level + 1);
        let mut next = if is_sufficient_prerelease { previous.to_final() } else { bump(previous, level) };
        if let Some(planned) = self.find_planned_version().filter(|planned| level == 2 || planned.to_final() >= next) {
            let is_explicit = !is_placeholder(planned) && *planned != planned.to_final();
            next = if is_explicit { planned.clone() } else { self.format_numbers(previous, planned.numbers()) };
        }
        if level == 1 && self.is_maintenance && !self.is_available(&next) {
            next = bump(previous, 2);
        }
        for _ in 0..=self.used.len() {
            if self.is_available(&next) {
                return Some(next);
            }
            let is_continued = self.list_competitors().any(|other| has_same_minor(other, &next));
            next = bump(&next, if is_continued { level.min(1) } else { level });
        }
        None
    }

    fn compute_calendar_version(&self, fields: &[CalendarField], changes: &[Change], today: Date) -> Option<Version> {
        let mut numbers = CalendarField::list_date_values(fields, today);
        let date_length = numbers.len();
        let format_version = |numbers: &[u64]| -> Option<Version> {
            let format_number = |(index, number): (usize, &u64)| match fields.get(index) {
                Some(field) if field.is_padded() => format!("{number:02}"),
                _ => number.to_string(),
            };
            numbers.iter().enumerate().map(format_number).collect::<Vec<_>>().join(".").parse().ok()
        };
        let has_period = |version: &&Version| version.numbers().len() > date_length;
        let mut past_counters = self.list_recent_versions().filter(has_period).map(|past| past.get_number(date_length));
        let starts_at_zero = self.follows.is_none() || past_counters.any(|counter| counter == 0);
        if fields.len() > date_length {
            numbers.push(u64::from(!starts_at_zero));
            numbers.resize(fields.len(), 0);
        }
        let mut next = format_version(&numbers)?;
        // A pattern with no counter gets one for a second release in the same period.
        let last_index = date_length.max(fields.len() - 1);
        let bump = |version: &Version, index: usize| {
            let mut numbers = increment(version, index);
            numbers.resize(last_index + 1, 0);
            format_version(&numbers)
        };
        if let Some(previous) = self.follows.as_ref().filter(|previous| self.is_maintenance || **previous >= next) {
            let index = if select_level(previous, changes) == 2 { last_index } else { date_length };
            next = if previous.is_prerelease() { previous.to_final() } else { bump(previous, index)? };
        }
        if let Some(planned) = self.find_planned_version().filter(|planned| planned.to_final() >= next) {
            next = if is_placeholder(planned) { planned.to_final() } else { planned.clone() };
        }
        for _ in 0..self.used.len() {
            if self.is_used(&next) {
                next = bump(&next, last_index)?;
            }
        }
        Some(next)
    }
}

#[cfg(test)]
mod tests;

//! A statement of the version in a file: all of it, or one of its numbers.

use crate::formats::release::spans::{Span, get_span};
use crate::model::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Version,
    /// The major (`index` 0), minor or patch number, padded with zeros to `width` digits.
    Number {
        index: usize,
        width: usize,
        radix: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub span: Span,
    pub field: Field,
}

impl Statement {
    /// `version` is a slice of `text`. A `v` before it is not a part of the statement.
    pub fn from_version(text: &str, version: &str) -> Self {
        Self { span: get_span(text, version.strip_prefix(['v', 'V']).unwrap_or(version)), field: Field::Version }
    }

    /// `digits` is a slice of `text`. A leading zero means padding, as in a calendar version.
    pub fn from_number(text: &str, digits: &str, index: usize) -> Self {
        let width = if digits.starts_with('0') { digits.len() } else { 1 };
        Self { span: get_span(text, digits), field: Field::Number { index, width, radix: 10 } }
    }

    /// Whether the statement in `text` says what `version` does.
    pub fn agrees_with(&self, text: &str, version: &Version) -> bool {
        let stated = &text[self.span.clone()];
        match self.field {
            Field::Version => stated.parse().as_ref() == Ok(version),
            Field::Number { index, radix, .. } => u64::from_str_radix(stated, radix) == Ok(version.get_number(index)),
        }
    }

    /// What replaces the statement in `text` for `version`.
    pub fn format(&self, text: &str, version: &Version) -> String {
        let old = &text[self.span.clone()];
        match self.field {
            Field::Version => version.to_string(),
            Field::Number { index, width, radix: 10 } => format!("{:0width$}", version.get_number(index)),
            Field::Number { index, width, .. } if old.contains(|c: char| c.is_ascii_uppercase()) => {
                format!("{:0width$X}", version.get_number(index))
            }
            Field::Number { index, width, .. } => format!("{:0width$x}", version.get_number(index)),
        }
    }
}

/// Whether both are versions with the same numbers, whatever follows them.
pub fn has_same_numbers(a: &str, b: &str) -> bool {
    matches!((a.parse::<Version>(), b.parse::<Version>()), (Ok(a), Ok(b)) if a.to_final() == b.to_final())
}

/// Whether both are versions that differ at most in notation, as `1.2.0rc1` and `1.2-rc.1` do.
pub fn is_same_version(a: &str, b: &str) -> bool {
    matches!((a.parse::<Version>(), b.parse::<Version>()), (Ok(a), Ok(b)) if a == b)
}

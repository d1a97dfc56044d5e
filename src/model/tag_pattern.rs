//! Tag patterns such as `v{version}`.

use super::Version;

pub const VERSION_PLACEHOLDER: &str = "{version}";

pub fn format_tag(pattern: &str, version: &Version) -> String {
    pattern.replace(VERSION_PLACEHOLDER, version.as_str())
}

/// The text of `tag` at the position of the placeholder, whether or not it is a version.
pub fn match_tag<'a>(pattern: &str, tag: &'a str) -> Option<&'a str> {
    let (prefix, suffix) = pattern.split_once(VERSION_PLACEHOLDER)?;
    tag.strip_prefix(prefix)?.strip_suffix(suffix)
}

pub fn parse_tag(pattern: &str, tag: &str) -> Option<Version> {
    match_tag(pattern, tag)?.parse().ok()
}

/// The pattern and the version of any tag that ends in a version: `log4j-{version}` and `2.1` for `log4j-2.1`.
pub fn split_tag(tag: &str) -> Option<(String, Version)> {
    let starts_number = |&(index, character): &(usize, char)| {
        character.is_ascii_digit() && !tag[..index].ends_with(|previous: char| previous.is_ascii_digit())
    };
    tag.char_indices().filter(starts_number).find_map(|(index, _)| {
        let version = tag[index..].parse().ok()?;
        Some((format!("{}{VERSION_PLACEHOLDER}", &tag[..index]), version))
    })
}

#[cfg(test)]
mod tests {
    use super::{format_tag, parse_tag, split_tag};

    #[test]
    fn tags_split_into_pattern_and_version() {
        for (tag, expected) in [
            ("7.2", "{version}"),
            ("v2026.03.02", "v{version}"),
            ("log4j-2.1.0-rc1", "log4j-{version}"),
            ("@scope/é2@1.0.0", "@scope/é2@{version}"),
        ] {
            let (pattern, version) = split_tag(tag).unwrap();
            assert_eq!((pattern.as_str(), format_tag(&pattern, &version).as_str()), (expected, tag));
            assert_eq!(parse_tag(&pattern, tag), Some(version));
        }
        assert_eq!(split_tag("nightly-7"), None);
    }
}

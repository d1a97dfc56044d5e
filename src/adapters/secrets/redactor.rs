//! Finds and replaces secret values: verbatim, escaped or in base64.

use super::decode::Encoding;
use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use std::collections::BTreeSet;
use std::ops::Range;

/// A shorter value would match ordinary text.
const MIN_SECRET_LENGTH: usize = 8;
/// Three layers cover a URL in a JSON file that an agent's JSON event quotes.
const MAX_ENCODING_DEPTH: usize = 3;

#[derive(Clone, Default)]
pub struct Redactor {
    /// Pairs of name and value.
    secrets: Vec<(String, String)>,
    /// For each pattern of `matcher`, its index in `secrets`.
    secret_indexes: Vec<usize>,
    matcher: Option<AhoCorasick>,
}

struct Match {
    range: Range<usize>,
    secret_index: usize,
}

impl Redactor {
    /// Takes pairs of name and value. Each line of a value counts by itself, as logs are read by line.
    pub fn new(named: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut secrets = Vec::new();
        let mut seen = BTreeSet::new();
        for (name, value) in named {
            for line in value.lines().map(str::trim) {
                if line.len() >= MIN_SECRET_LENGTH && !line.starts_with("-----") && seen.insert(line.to_owned()) {
                    secrets.push((name.clone(), line.to_owned()));
                }
            }
        }
        let mut patterns = Vec::new();
        let mut secret_indexes = Vec::new();
        for (index, (_, value)) in secrets.iter().enumerate() {
            patterns.extend(list_patterns(value));
            secret_indexes.resize(patterns.len(), index);
        }
        if patterns.is_empty() {
            return Self::default();
        }
        let matcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns).ok();
        Self { secrets, secret_indexes, matcher }
    }

    pub fn pairs(&self) -> &[(String, String)] {
        &self.secrets
    }

    /// The names of the secrets in `bytes`.
    pub fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = &'a str> {
        let matches = self.find_matches(bytes, MAX_ENCODING_DEPTH);
        matches.into_iter().map(|found| self.secrets[found.secret_index].0.as_str())
    }

    pub fn redact(&self, text: &str) -> String {
        let mut matches = self.find_matches(text.as_bytes(), MAX_ENCODING_DEPTH);
        matches.sort_by_key(|found| found.range.start);
        let mut redacted = String::with_capacity(text.len());
        let mut copied = 0;
        for Match { range, secret_index } in matches {
            let start = text.floor_char_boundary(range.start);
            if start >= copied {
                redacted.extend([&text[copied..start], "[redacted ", &self.secrets[secret_index].0, "]"]);
            }
            copied = copied.max(text.ceil_char_boundary(range.end));
        }
        redacted + &text[copied..]
    }

    /// Searches `bytes`, and what up to `depth` layers of decoding make of them. The matches may overlap.
    fn find_matches(&self, bytes: &[u8], depth: usize) -> Vec<Match> {
        let Some(matcher) = &self.matcher else { return Vec::new() };
        let mut matches: Vec<_> = matcher
            .find_iter(bytes)
            .map(|found| Match { range: found.range(), secret_index: self.secret_indexes[found.pattern()] })
            .collect();
        if depth == 0 {
            return matches;
        }
        for decoded in Encoding::ALL.into_iter().filter_map(|encoding| encoding.decode(bytes)) {
            for Match { range, secret_index } in self.find_matches(&decoded.bytes, depth - 1) {
                let range = decoded.get_source_offset(range.start)..decoded.get_source_offset(range.end);
                matches.push(Match { range, secret_index });
            }
        }
        matches
    }
}

/// The value, its form in a query string, and the base64 characters that it alone determines at each alignment.
fn list_patterns(value: &str) -> BTreeSet<String> {
    let mut patterns = BTreeSet::from([value.to_owned(), value.replace(' ', "+")]);
    for alignment in 0..3 {
        let shifted = [&[0; 2][..alignment], value.as_bytes()].concat();
        let determined = (alignment * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            patterns.insert(engine.encode(&shifted)[determined.clone()].to_owned());
        }
    }
    patterns
}

#[cfg(test)]
mod tests {
    use super::Redactor;
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE};

    const SECRET: &str = "p/ss \"w<rd\\é😀+%41?>>";

    fn create_redactor() -> Redactor {
        Redactor::new([("KEY".to_owned(), SECRET.to_owned())])
    }

    #[test]
    fn escaped_forms_are_replaced_exactly() {
        let quote = |text: &str| serde_json::to_string(text).map(|json| json[1..json.len() - 1].to_owned()).unwrap();
        let ascii_json = r#"p\/ss \"w\u003Crd\\\u00e9\ud83d\ude00+%41?\u003e\u003e"#;
        let forms = [
            SECRET.to_owned(),
            quote(SECRET),
            quote(&quote(SECRET)),
            ascii_json.to_owned(),
            quote(ascii_json),
            url::form_urlencoded::byte_serialize(SECRET.as_bytes()).collect(),
            SECRET.bytes().map(|byte| format!("%{byte:02x}")).collect(),
            r"p\/ss%20%22w%3Crd%5C%C3%A9%F0%9F%98%80%2B%2541%3F%3E%3E".to_owned(),
        ];
        for form in forms {
            assert_eq!(create_redactor().redact(&format!(r"é\n%20{form}\t%")), r"é\n%20[redacted KEY]\t%", "{form}");
        }
    }

    #[test]
    fn base64_is_found_at_every_alignment_and_across_line_breaks() {
        let redactor = create_redactor();
        for prefix_length in 0..60 {
            for engine in [STANDARD, URL_SAFE] {
                let encoded = engine.encode(format!("{}{SECRET}suffix", "x".repeat(prefix_length)));
                let lines: Vec<_> = encoded.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
                for text in [encoded.clone(), lines.join("\n"), lines.join("\r\n  "), lines.join("\\n")] {
                    assert!(redactor.redact(&text).contains("[redacted KEY]"), "{text}");
                }
            }
        }
    }

    #[test]
    fn invalid_escapes_are_left_unchanged() {
        for text in ["\\", "%", "%4", "\\u12", "\\ud83d", "\\ud83d\\u0041", "\\xé", "\n", "%ff%fe\\é"] {
            assert_eq!(create_redactor().redact(text), text);
        }
    }

    #[test]
    fn rebuilding_from_pairs_adds_no_patterns() {
        assert_eq!(Redactor::new(create_redactor().pairs().to_vec()).pairs(), create_redactor().pairs());
    }
}

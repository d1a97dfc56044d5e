//! Decides which parts of a variable's value are secret.

use std::path::Path;
use url::Url;

/// Substrings of a name that mark a credential.
const CREDENTIAL_MARKERS: &[&str] = &["TOKEN", "SECRET", "KEY", "PASS", "PWD", "CRED", "AUTH", "HOOK"];
/// Markers that count only as a whole word of a name, because `PATH` contains one.
const CREDENTIAL_WORDS: &[&str] = &["PAT", "PW", "JWT"];
/// Last words of a name whose value describes a credential, as in `AUTH_METHOD` or `GIT_AUTHOR_EMAIL`.
const METADATA_WORDS: &str = "ACCOUNT ALGORITHM BACKEND CMD COMMAND DATE DIR DOMAIN EMAIL FILE FORMAT HELPER HOST \
                              LAYOUT LIMIT METHOD MODE NAME PATH POLICY PREFIX PROVIDER REGION SCOPE SCOPES SOCK \
                              SOURCE STRATEGY TIMEOUT TTL TYPE USER USERNAME VERSION";
/// Words that contain a marker by coincidence.
const UNRELATED_WORDS: &str = "AUTHOR AUTHORS AUTHORITY BYPASS COMPASS CREDIT CREDITS KEYBOARD KEYMAP KEYWORD KEYWORDS \
                               MONKEY TOKENIZER TOKENIZERS";
/// A longer run of letters is a passphrase.
const MAX_WORD_LENGTH: usize = 14;
const MIN_RANDOM_LENGTH: usize = 12;

/// What is known about a variable besides its name and value.
#[derive(Clone, Copy, Default)]
pub struct Source {
    /// The config lists it as a publishing credential.
    pub is_listed: bool,
    pub is_in_env_file: bool,
}

/// Returns the secret parts of `value`: none for a path or a plain word.
pub fn find_secret_parts(name: &str, value: &str, source: Source) -> Vec<String> {
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_marker = |word: &&str| {
        let contains_marker = CREDENTIAL_MARKERS.iter().any(|marker| word.contains(marker));
        CREDENTIAL_WORDS.contains(word) || contains_marker && !contains_word(UNRELATED_WORDS, word)
    };
    let is_marked = words.iter().any(is_marker) && !name.starts_with("GIT_CONFIG_");
    let is_metadata = words.contains(&"MAX") || words.last().is_some_and(|last| contains_word(METADATA_WORDS, last));
    let is_credential = source.is_listed || is_marked && !is_metadata;
    if is_path(value) || is_plain_word(value) {
        return Vec::new();
    }

    let mut parts = Vec::new();
    let mut candidates: Vec<_> = value.split(|c: char| c.is_whitespace() || ";,=\"".contains(c)).collect();
    let url = Url::parse(value).ok().filter(Url::has_host);
    if let Some(url) = &url {
        // A webhook's URL is itself the secret. A registry's is not.
        if is_credential && (!url.username().is_empty() || url.query().is_some() || url.path().len() > 20) {
            let username = Some(url.username()).filter(|username| !is_plain_word(username));
            parts.extend([Some(value), username, url.query()].into_iter().flatten().map(String::from));
        }
        if let Some(password) = url.password().filter(|password| !is_plain_word(password)) {
            let decoded = super::decode::Encoding::Percent.decode(password.as_bytes());
            parts.extend(decoded.map(|decoded| String::from_utf8_lossy(&decoded.bytes).into_owned()));
            parts.push(password.to_owned());
        }
        candidates = [url.username(), url.path(), url.query().unwrap_or_default()]
            .into_iter()
            .flat_map(|component| component.split(['/', '&', '=']))
            .collect();
    } else if is_credential || source.is_in_env_file && !value.contains(char::is_whitespace) && is_random(value) {
        parts.push(value.to_owned());
    }
    if is_credential || is_marked || source.is_in_env_file {
        parts.extend(candidates.into_iter().filter(|part| is_random(part) && !is_path(part)).map(String::from));
    }
    parts
}

fn contains_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Whether `value` is a file path or a list of them. A base64 value can also start with a slash.
pub fn is_path(value: &str) -> bool {
    if value.contains('\n') || value.contains("://") {
        return false;
    }
    if ["~/", "./", "../"].iter().any(|prefix| value.starts_with(prefix)) {
        return true;
    }
    let path = Path::new(value.split(':').next().unwrap_or_default());
    let has_extension =
        path.extension().is_some_and(|extension| extension.len() <= 5 && is_plain_word(&extension.to_string_lossy()));
    if !path.is_absolute() {
        return value.contains('/') && has_extension && !is_random(value);
    }
    let parent = path.parent().filter(|parent| parent.as_os_str().len() > 1);
    has_extension
        || is_plain_word(&value[1..])
        || path.exists()
        || parent.is_some_and(|parent| parent.exists() || !is_random(value))
}

fn is_plain_word(value: &str) -> bool {
    let tail = value.chars().skip(1);
    value.chars().count() <= MAX_WORD_LENGTH
        && value.chars().all(char::is_alphabetic)
        && (tail.clone().all(char::is_lowercase) || tail.clone().all(char::is_uppercase))
}

/// Whether `value` looks generated. Names, versions and host names consist of words and numbers between separators.
fn is_random(value: &str) -> bool {
    if value.len() < MIN_RANDOM_LENGTH || !value.is_ascii() {
        return false;
    }
    let segments: Vec<_> = value.split(['-', '_', '.', '/', ':', '@', ',', ' ']).collect();
    let class_change_count: usize = segments.iter().map(|segment| count_class_changes(segment)).sum();
    class_change_count >= 4 && class_change_count * 4 >= value.len()
        || is_hex_key(&value.replace('-', ""))
        || segments.into_iter().any(is_random_segment)
}

fn is_random_segment(segment: &str) -> bool {
    let class_change_count = count_class_changes(segment);
    let is_consonant = |byte: &u8| byte.is_ascii_alphabetic() && !b"aeiouy".contains(&byte.to_ascii_lowercase());
    let is_unpronounceable = segment.as_bytes().array_windows::<6>().any(|window| window.iter().all(is_consonant));
    let has_digit = segment.contains(|c: char| c.is_ascii_digit());
    let is_camel_case = !has_digit && class_change_count > 0 && class_change_count * 5 < segment.len();
    is_hex_key(segment)
        || segment.len() >= 16 && (is_unpronounceable || has_digit && class_change_count >= 3)
        || segment.len() >= 24 && !is_camel_case
}

fn is_hex_key(text: &str) -> bool {
    text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) && count_class_changes(text) > 0
}

/// Counts the changes between digits, lower case, upper case and symbols, except the one inside a capitalized word.
fn count_class_changes(segment: &str) -> usize {
    let get_class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase(), byte.is_ascii_uppercase());
    let is_change = |&&[left, right]: &&[u8; 2]| {
        get_class(left) != get_class(right) && !(left.is_ascii_uppercase() && right.is_ascii_lowercase())
    };
    segment.as_bytes().array_windows().filter(is_change).count()
}

#[cfg(test)]
mod tests {
    use super::{Source, find_secret_parts, is_random};

    const ENV_FILE: Source = Source { is_listed: false, is_in_env_file: true };

    #[test]
    fn credential_names_match_by_substring() {
        for name in ["PGPASSWORD", "API_KEY2", "npm_config__authToken", "MYSQL_PWD", "GH_PAT2", "SECRET_KEY_BASE"] {
            assert_eq!(find_secret_parts(name, "dummy-value", Source::default()), ["dummy-value"], "{name}");
        }
    }

    #[test]
    fn paths_words_and_settings_are_not_secret() {
        for (name, value) in [
            ("PGPASSWORD", "postgres"),
            ("KEYWORDS", "automation,backlog"),
            ("MAX_TOKENS", "10000000"),
            ("TLS_KEY", "/server.pem"),
            ("AUTH_METHOD", "client_credentials"),
            ("GIT_AUTHOR_NAME", "Ada Lovelace"),
            ("GIT_AUTHOR_EMAIL", "ada@example.invalid"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/missing/project-4f9a1c2b7d3e.json"),
            ("SSH_KEY", "~/.ssh/id_ed25519"),
            ("TLS_KEY", "certs/server.pem"),
            ("PASSWORD_STORE", "/missing/secrets/db"),
            ("PATH", "/usr/bin:/nix/store/b6gvzjyb2pg0kjfwrjmg1vfhh54ad73z-git/bin"),
            ("MODEL", "claude-sonnet-4-5-20250929"),
            ("TARGET", "x86_64-unknown-linux-gnu"),
            ("SERVER", "MyCompanyProductionServer"),
            ("RUSTFLAGS", "-C target-cpu=native -D warnings"),
            ("TOKEN_URL", "https://example.invalid/oauth/token"),
            ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
        ] {
            assert_eq!(find_secret_parts(name, value, ENV_FILE), [""; 0], "{name}");
        }
    }

    #[test]
    fn random_parts_of_env_file_values_are_secret() {
        for (value, expected) in [
            ("f81d4fae-7dec-11d0-a765-00a0c91e6bf6", "f81d4fae-7dec-11d0-a765-00a0c91e6bf6"),
            ("/q7Zr2LmX9/vT4bN8cK1pW6yH3dF5gJ0sA+uE", "/q7Zr2LmX9/vT4bN8cK1pW6yH3dF5gJ0sA+uE"),
            ("Bearer x9Kq2mZ7vB4nT1", "x9Kq2mZ7vB4nT1"),
            ("Server=db;Pwd=x9Kq2mZ7vB4nT1;Ssl=true", "x9Kq2mZ7vB4nT1"),
            ("https://0a1b2c3d4e5f6a7b8c9d@example.invalid/7", "0a1b2c3d4e5f6a7b8c9d"),
            ("postgres://app:dummy%40value@localhost/app", "dummy@value"),
        ] {
            assert!(find_secret_parts("SETTING", value, ENV_FILE).contains(&expected.to_owned()), "{value}");
        }
        assert_eq!(find_secret_parts("BUILD", "x9Kq2mZ7vB4nT1", Source::default()), [""; 0]);
    }

    #[test]
    fn generated_keys_look_random() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let hex_key = format!("{:032x}", random.u128(..));
            let alphanumeric_key: String = (0..32).map(|_| random.alphanumeric()).collect();
            let lowercase_key: String = (0..24).map(|_| random.lowercase()).collect();
            for key in [hex_key, alphanumeric_key, lowercase_key] {
                assert!(is_random(&key), "{key}");
            }
        }
    }
}

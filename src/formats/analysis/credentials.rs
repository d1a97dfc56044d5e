//! Recognizes files that hold credentials.

use super::{get_extension, get_file_name};
use bstr::ByteSlice;

const CREDENTIAL_FILES: &[&str] = &[
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    ".aws/credentials",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
];
const KEY_EXTENSIONS: &[&str] = &["key", "p8", "p12", "pfx", "ppk", "jks", "keystore"];
const TEMPLATE_WORDS: &[&str] =
    &["example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];
/// `.env.ts` and `.env.md` are code and documentation about the environment.
const SOURCE_EXTENSIONS: &[&str] = &["js", "mjs", "cjs", "ts", "md"];

/// Whether `path` names an environment file, other than a template, or a file of keys or passwords.
pub fn is_credential_file(path: &str) -> bool {
    let path = path.to_lowercase();
    let (name, extension) = (get_file_name(&path), get_extension(&path));
    if extension == "env" || name.strip_prefix(".env").is_some_and(|rest| rest.starts_with(['.', '-', '_'])) {
        let is_template = name.split(['.', '-', '_']).any(|word| TEMPLATE_WORDS.contains(&word));
        return !is_template && !SOURCE_EXTENSIONS.contains(&extension);
    }
    KEY_EXTENSIONS.contains(&extension)
        || CREDENTIAL_FILES.iter().any(|file| std::path::Path::new(&path).ends_with(file))
}

/// Whether `content` has a PEM or PGP private key, on its own lines or in a string with escaped line breaks.
pub fn has_private_key(content: &[u8]) -> bool {
    const BEGIN: &str = "-----BEGIN ";
    content.find_iter(BEGIN).any(|start| {
        let Some((label, rest)) = content[start + BEGIN.len()..].split_once_str("-----") else { return false };
        let body = rest.strip_prefix(b"\\r").unwrap_or(rest).strip_prefix(b"\\n");
        let body = body.or_else(|| rest.strip_prefix(b"\r").unwrap_or(rest).strip_prefix(b"\n"));
        let has_body = body.and_then(|body| body.trim_ascii_start().first()).is_some_and(u8::is_ascii_alphanumeric);
        has_body && (label.ends_with(b"PRIVATE KEY") || label.ends_with(b"PRIVATE KEY BLOCK"))
    })
}

#[cfg(test)]
mod tests {
    use super::{has_private_key, is_credential_file};

    #[test]
    fn recognizes_credential_files_by_name() {
        for path in [".env", "api/.env.production", "deploy/prod.env", ".ENV", "home/.ssh/id_ed25519", "tls/a.p12"] {
            assert!(is_credential_file(path), "{path}");
        }
        for path in [".env.example", ".env.local.sample", "example.env", "src/env.rs", ".envrc", "id_rsa.pub", "a.pem"]
        {
            assert!(!is_credential_file(path), "{path}");
        }
    }

    #[test]
    fn recognizes_a_private_key_by_its_header_and_body() {
        for (label, rest, expected) in [
            ("EC PRIVATE KEY", "\r\nAAAA\r\n", true),
            ("PRIVATE KEY", "\\nAAAA\\n", true),
            ("PGP PRIVATE KEY BLOCK", "\n\nAAAA\n", true),
            ("PRIVATE KEY", "\";\n", false),
            ("PRIVATE KEY", "\n...\n", false),
            ("CERTIFICATE", "\nAAAA\n", false),
        ] {
            assert_eq!(has_private_key(format!("-----BEGIN {label}-----{rest}").as_bytes()), expected, "{label}{rest}");
        }
    }
}

//! The remote's URL as the state directory records it, and whether two URLs name one repository.

use super::Mirror;
use super::checkout::local_path;
use crate::model::{ErrorContext, PortResult};
use crate::util::git_url::NetworkUrl;
use std::path::PathBuf;

impl Mirror {
    /// The file that holds the URL of the repository that the state directory belongs to.
    pub fn get_url_file(&self) -> PathBuf {
        self.config.state_dir.join("repository.url")
    }

    pub fn read_recorded_url(&self) -> PortResult<Option<String>> {
        let path = self.get_url_file();
        if !path.exists() {
            return Ok(None);
        }
        let text = std::fs::read_to_string(&path).context(format_args!("read {}", path.display()))?;
        Ok(Some(text.trim().to_owned()).filter(|url| !url.is_empty()))
    }

    pub fn record_url(&self) -> PortResult<()> {
        let url = remove_credentials(self.url());
        if self.read_recorded_url()?.as_ref() == Some(&url) {
            return Ok(());
        }
        let path = self.get_url_file();
        crate::util::files::replace(&path, url + "\n").context(format_args!("write {}", path.display()))
    }
}

pub fn remove_credentials(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return text.to_owned() };
    if !url.scheme().starts_with("http") || url.set_username("").and(url.set_password(None)).is_err() {
        return text.to_owned();
    }
    url.into()
}

/// Whether two URLs differ only in protocol, user or spelling.
pub fn is_same_repository(left: &str, right: &str) -> bool {
    if let (Some(left), Some(right)) = (NetworkUrl::parse(left), NetworkUrl::parse(right)) {
        // One server has different ports for SSH and HTTP.
        let is_same_protocol = left.http_scheme.is_some() == right.http_scheme.is_some();
        return left.format_name() == right.format_name() && (!is_same_protocol || left.port == right.port);
    }
    normalize_local_url(left) == normalize_local_url(right)
}

fn normalize_local_url(url: &str) -> String {
    let Some(path) = local_path(url) else { return url.into() };
    path.canonicalize().unwrap_or(path).to_string_lossy().trim_end_matches("/.git").into()
}

#[cfg(test)]
mod tests {
    use super::{is_same_repository, remove_credentials};

    #[test]
    fn only_protocol_user_and_spelling_may_differ() {
        for (url, expected) in [
            ("http://user:dummy@Example.invalid/Acme/widget/", true),
            ("ssh://git@example.invalid:2222/acme/widget.git", true),
            ("git@example.invalid:acme/widget", true),
            ("https://example.invalid:3000/acme/widget.git", false),
            ("https://example.invalid/fork/widget.git", false),
            ("git@other.invalid:acme/widget", false),
        ] {
            assert_eq!(is_same_repository("https://example.invalid/acme/widget.git", url), expected, "{url}");
        }
    }

    #[test]
    fn credentials_are_not_recorded() {
        assert_eq!(remove_credentials("https://user:dummy@example.invalid/a.git"), "https://example.invalid/a.git");
        assert_eq!(remove_credentials("git@example.invalid:a.git"), "git@example.invalid:a.git");
    }
}

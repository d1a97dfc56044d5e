//! The parts of a git URL that names a server.

pub struct NetworkUrl {
    /// `http` or `https`. None for SSH and git's own protocol.
    pub http_scheme: Option<&'static str>,
    /// In lower case.
    pub host: String,
    /// None for a default port.
    pub port: Option<u16>,
    /// Without slashes at its ends, and without `.git`.
    pub path: String,
}

impl NetworkUrl {
    /// None for a path, or for text that is not a URL.
    pub fn parse(text: &str) -> Option<Self> {
        let url = gix_url::parse(text).ok()?;
        let (http_scheme, default_port) = match url.scheme {
            gix_url::Scheme::File => return None,
            gix_url::Scheme::Http => (Some("http"), 80),
            gix_url::Scheme::Https => (Some("https"), 443),
            _ => (None, 22),
        };
        Some(Self {
            http_scheme,
            host: url.host()?.to_lowercase(),
            port: url.port.filter(|port| *port != default_port),
            path: url.path.to_string().trim_matches('/').trim_end_matches(".git").into(),
        })
    }

    /// The same for every protocol and spelling of one repository.
    pub fn format_name(&self) -> String {
        format!("{}/{}", self.host, self.path.to_lowercase())
    }

    /// Such as `https://host:3000`. None unless it is an HTTP URL.
    pub fn format_origin(&self) -> Option<String> {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        Some(format!("{}://{}{port}", self.http_scheme?, self.host))
    }
}

#[cfg(test)]
mod tests {
    use super::NetworkUrl;

    #[test]
    fn parses_each_form_of_a_git_url() {
        for (text, name, origin) in [
            ("git@Host.invalid:Acme/app.git", "host.invalid/acme/app", None),
            ("ssh://host.invalid:2222/acme/app", "host.invalid/acme/app", None),
            ("https://me@host.invalid:443/acme/app.git/", "host.invalid/acme/app", Some("https://host.invalid")),
            ("http://[::1]:3000/git/acme/app", "[::1]/git/acme/app", Some("http://[::1]:3000")),
        ] {
            let url = NetworkUrl::parse(text).unwrap();
            assert_eq!((url.format_name().as_str(), url.format_origin().as_deref()), (name, origin));
        }
        for text in ["", "/srv/a:b.git", "../app", "file:///srv/app"] {
            assert!(NetworkUrl::parse(text).is_none(), "{text}");
        }
    }
}

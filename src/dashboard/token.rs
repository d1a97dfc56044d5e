//! The dashboard's access token. Loopback is open to every user of the machine, and the state directory is not.

use crate::model::{ErrorContext, PortResult};
use crate::util::files;
use base64::Engine;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use subtle::ConstantTimeEq;

const TOKEN_FILE: &str = "dashboard-token";
/// 24 random bytes in base64.
const TOKEN_LENGTH: usize = 32;

#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Reads the token in `state_dir`. Replaces one that is missing, damaged or readable by other users.
    pub fn load_or_create(state_dir: &Path) -> PortResult<Self> {
        let path = state_dir.join(TOKEN_FILE);
        let context = format_args!("create the dashboard's token in {}", path.display());
        let _lock = crate::adapters::store::lock_state_directory(state_dir)?;
        let is_private = path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o077 == 0);
        let stored = std::fs::read_to_string(&path).unwrap_or_default();
        let stored = stored.trim();
        let is_url_safe = stored.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if is_private && is_url_safe && stored.len() >= TOKEN_LENGTH {
            return Ok(Self(stored.to_owned()));
        }
        let mut bytes = [0; TOKEN_LENGTH / 4 * 3];
        getrandom::fill(&mut bytes).context(context)?;
        let token = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes);
        files::replace(&path, format!("{token}\n")).context(context)?;
        Ok(Self(token))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares in constant time.
    pub fn matches(&self, candidate: &str) -> bool {
        self.0.as_bytes().ct_eq(candidate.as_bytes()).into()
    }
}

//! Why an entry of `version_files` gives no statements.

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// The file is missing, or states no version of the project.
    #[error("{0}")]
    NoVersion(String),
    /// The file may state it, but can't be edited safely.
    #[error("{0}")]
    Unsafe(String),
}

impl From<String> for SourceError {
    fn from(message: String) -> Self {
        Self::Unsafe(message)
    }
}

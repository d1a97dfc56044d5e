//! Temporary directories.

use crate::model::{ErrorContext, PortResult};

/// Creates a temporary directory named `aidlc-PURPOSE-…`.
pub fn create_directory(purpose: &str) -> PortResult<tempfile::TempDir> {
    tempfile::Builder::new().prefix(&format!("aidlc-{purpose}-")).tempdir().context("create a temporary directory")
}

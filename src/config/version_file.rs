//! The entries of `version_files`.

use crate::model::List;
use serde::{Deserialize, Serialize};

/// A file that states a package's version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a path, or a table with `path` and `match`")]
pub enum VersionFile {
    /// The file's format says where the version is.
    Path(String),
    /// The version is wherever one of the templates matches.
    Matched {
        path: String,
        #[serde(rename = "match")]
        templates: List,
    },
}

impl VersionFile {
    pub fn get_path(&self) -> &str {
        let (Self::Path(path) | Self::Matched { path, .. }) = self;
        path.trim_start_matches("./")
    }
}

/// A list of version files, which may be written as a single path.
#[derive(Clone, Debug, PartialEq, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(from = "PathOrEntries")]
pub struct VersionFiles(pub Vec<VersionFile>);

impl std::ops::Deref for VersionFiles {
    type Target = [VersionFile];
    fn deref(&self) -> &[VersionFile] {
        &self.0
    }
}

impl<Path: Into<String>> FromIterator<Path> for VersionFiles {
    fn from_iter<Paths: IntoIterator<Item = Path>>(paths: Paths) -> Self {
        Self(paths.into_iter().map(|path| VersionFile::Path(path.into())).collect())
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected a list of paths, or of tables with `path` and `match`")]
enum PathOrEntries {
    Path(String),
    Entries(Vec<VersionFile>),
}

impl From<PathOrEntries> for VersionFiles {
    fn from(value: PathOrEntries) -> Self {
        match value {
            PathOrEntries::Path(path) => Self::from_iter([path]),
            PathOrEntries::Entries(entries) => Self(entries),
        }
    }
}

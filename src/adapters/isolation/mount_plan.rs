//! What a job sees at each path.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    /// An empty, read-only file or directory.
    Hidden,
    /// What is visible there anyway, read-only.
    ReadOnly,
    /// The host's `source`, also below a hidden directory.
    Bind { source: PathBuf, is_writable: bool },
    /// The host's directory, with the writes going to the directory `storage`. Empty where overlayfs can't do that.
    Layer { storage: PathBuf },
}

impl Access {
    pub fn is_writable(&self) -> bool {
        matches!(self, Self::Bind { is_writable: true, .. } | Self::Layer { .. })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MountPlan {
    /// By physical path, so that a directory precedes its content. A missing path is protected once it appears.
    pub rules: BTreeMap<PathBuf, Access>,
    /// The directories and symbolic links on the way to a protected path, which must not be renamed or replaced.
    pub pinned: Vec<PathBuf>,
    /// Whether a path without a rule is read-only.
    pub is_read_only: bool,
    /// The hidden credentials that exist, as `workspace.expose` would name them.
    pub hidden_names: Vec<String>,
}

impl MountPlan {
    /// The rule of `path` or of its nearest ancestor that has one.
    pub fn find_access(&self, path: &Path) -> Option<&Access> {
        path.ancestors().find_map(|ancestor| self.rules.get(ancestor))
    }

    /// Advice for a failed setup. None if isolation hides nothing that it may have needed.
    pub fn describe_hidden_paths(&self) -> Option<String> {
        let names = self.hidden_names.join(", ");
        (!names.is_empty()).then(|| format!("isolation hides {names}: list what a job needs in `workspace.expose`"))
    }
}

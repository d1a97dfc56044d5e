//! Projects whose own tool turns fragments into a changelog. `release.prepare` runs the tool in aidlc's place.

mod changesets;
mod towncrier;

pub use changesets::{Changesets, remove_commit_references};
pub use towncrier::Towncrier;

use crate::config::{Package, ReleaseConfig, ReleaseWhen};
use crate::model::ItemId;
use crate::util::files::Files;

#[derive(Debug)]
pub enum Tool {
    /// Writes the versions and the changelogs.
    Changesets(Changesets),
    /// Writes the changelog, for the version that aidlc gives it.
    Towncrier(Towncrier),
}

/// The tool that the repository has settings for.
pub fn detect_tool(files: &dyn Files) -> Option<Tool> {
    Changesets::detect(files).map(Tool::Changesets).or_else(|| Towncrier::detect(files).map(Tool::Towncrier))
}

/// The tool that writes a release's files. Without a `prepare` command nothing runs it, so aidlc writes them.
pub fn find_active_tool(files: &dyn Files, config: &ReleaseConfig) -> Option<Tool> {
    if config.may_use_tool() { detect_tool(files) } else { None }
}

/// The tool that a worker writes a fragment for: the active one, or the one that makes the releases without aidlc.
pub fn find_fragment_tool(files: &dyn Files, config: &ReleaseConfig) -> Option<Tool> {
    if config.detect_tool && config.when == ReleaseWhen::Never {
        detect_tool(files)
    } else {
        find_active_tool(files, config)
    }
}

/// `package`, with the files that `tool` writes where the config names none that exist.
pub fn resolve_package(files: &dyn Files, tool: Option<&Tool>, package: &Package) -> Package {
    let mut package = package.clone();
    match tool {
        Some(Tool::Changesets(changesets)) => changesets.complete_package(files, &mut package),
        Some(Tool::Towncrier(towncrier)) => towncrier.complete_package(files, &mut package),
        None => {}
    }
    package
}

fn lacks_changelog(files: &dyn Files, package: &Package) -> bool {
    package.changelog.is_empty() || matches!(files.bytes(&package.changelog), Ok(None))
}

impl Tool {
    pub fn get_name(&self) -> &'static str {
        match self {
            Self::Changesets(_) => "changesets",
            Self::Towncrier(_) => "towncrier",
        }
    }

    /// The command for `release.prepare`.
    pub fn suggest_prepare(&self, files: &dyn Files) -> String {
        match self {
            Self::Changesets(_) => changesets::suggest_prepare(files),
            Self::Towncrier(_) => towncrier::suggest_prepare(files),
        }
    }

    /// The prompt's rule that asks for the fragment of `item`.
    pub fn format_rule(&self, files: &dyn Files, item: &ItemId) -> String {
        let request = match self {
            Self::Changesets(_) => changesets::format_request(files, item),
            Self::Towncrier(towncrier) => towncrier.format_request(item),
        };
        format!("This project uses {}. {request} Don't edit a changelog, and don't run the tool.", self.get_name())
    }

    pub fn is_fragment(&self, path: &str) -> bool {
        match self {
            Self::Changesets(_) => changesets::is_changeset(path),
            Self::Towncrier(towncrier) => towncrier.is_fragment(path),
        }
    }

    /// Why the tool would fail on the fragments at `paths`.
    pub fn list_fragment_defects(&self, files: &dyn Files, paths: &[String]) -> Vec<String> {
        match self {
            Self::Changesets(_) => changesets::list_defects(files, paths),
            Self::Towncrier(towncrier) => paths.iter().filter_map(|path| towncrier.find_defect(path)).collect(),
        }
    }
}

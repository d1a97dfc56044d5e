//! The settings for a project that has its own release tool.

use super::base::Base;
use super::{Learned, LearnedPackage};
use crate::config::VersionFile;
use crate::formats::release::tools::{Tool, detect_tool};
use crate::formats::release::workspaces::{Ecosystem, Member};
use crate::util::paths::get_child_path;

/// Makes `learned` run the project's tool, and name the files that the tool writes.
pub fn apply_tool(base: &Base, learned: &mut Learned) {
    let Some(tool) = detect_tool(base.files) else { return };
    learned.prepare = Some(tool.suggest_prepare(base.files));
    let note = format!("`release.prepare` runs {}, which `workspace.setup` or PATH must provide.", tool.get_name());
    learned.notes.insert(0, note);
    match tool {
        Tool::Towncrier(towncrier) => {
            if let [package] = learned.packages.as_mut_slice() {
                package.changelog = Some(towncrier.changelog);
            }
        }
        Tool::Changesets(changesets) => {
            let is_released = |member: &&Member| member.ecosystem == Ecosystem::Npm && member.is_published;
            let members: Vec<_> =
                base.members.iter().filter(is_released).filter(|member| !member.path.is_empty()).collect();
            if !members.is_empty() && learned.packages.iter().all(|package| package.last_version.is_none()) {
                learned.packages = members.into_iter().map(create_package).collect();
            }
            if let Some(package) = learned.packages.first_mut() {
                package.problem = package.problem.take().or(changesets.find_token_problem(base.files).map(Into::into));
            }
        }
    }
}

/// A workspace member without past releases, tagged as `changeset publish` would tag it.
fn create_package(member: &Member) -> LearnedPackage {
    LearnedPackage {
        name: member.name.clone(),
        path: member.path.clone(),
        tag: Some(format!("{}@{{version}}", member.name)),
        scheme: None,
        changelog: Some(get_child_path(&member.path, "CHANGELOG.md")),
        version_files: vec![VersionFile::Path(member.manifest.clone())],
        last_version: None,
        last_tag: None,
        replays: Vec::new(),
        problem: None,
    }
}

//! What `init` prints about the releases.

use super::{Learned, LearnedPackage};
use crate::util::text::{format_list, one_line, pluralize};

const MAX_NOTES: usize = 20;

impl Learned {
    /// What was learned, what was not, and what refuses a release, one line each.
    pub fn format_report(&self) -> String {
        let mut lines = vec!["Releases:".to_owned()];
        for package in self.packages.iter().filter(|package| package.last_tag.is_some() || self.tag_problem.is_none()) {
            let prefix = if self.packages.len() > 1 { format!("{}: ", package.name) } else { String::new() };
            lines.extend(package.describe().iter().map(|line| format!("{prefix}{line}")));
        }
        lines.extend(self.notes.iter().take(MAX_NOTES).cloned());
        if self.notes.len() > MAX_NOTES {
            lines.push(format!("{} more like these.", pluralize(self.notes.len() - MAX_NOTES, "note")));
        }
        let tag_problem = self.tag_problem.as_ref().map(|problem| format!("{problem}; set `release.tag`"));
        let problems = tag_problem.iter().chain(self.packages.iter().filter_map(|package| package.problem.as_ref()));
        lines.extend(problems.map(|problem| format!("Nothing is released until this is fixed: {problem}.")));
        lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n  ")
    }
}

impl LearnedPackage {
    fn describe(&self) -> Vec<String> {
        let mut paths: Vec<_> = self.version_files.iter().map(|entry| entry.get_path()).collect();
        paths.sort_unstable();
        paths.dedup();
        let origin = self
            .last_tag
            .as_ref()
            .map_or("There is no past release".into(), |tag| format!("The last release is {tag}"));
        let files = if paths.is_empty() {
            "no file states the version".into()
        } else {
            format!("the version is in {}", format_list(&paths))
        };
        let changelog = match self.changelog.as_deref() {
            None => "a changelog will be created".into(),
            Some("") => "no changelog is kept".into(),
            Some(path) => format!("the changelog is {path}"),
        };
        let mut lines = vec![format!("{origin}; {files}; {changelog}.")];
        let matching: Vec<_> =
            self.replays.iter().filter(|replay| replay.mismatches.is_empty()).map(|replay| &replay.tag).collect();
        if !matching.is_empty() {
            lines.push(format!("Replayed: aidlc's edit gives the version statements of {}.", format_list(&matching)));
        } else if self.last_tag.is_some() && self.replays.is_empty() && !paths.is_empty() {
            lines.push("No two releases could be compared, so these are from the manifests: add any other file to `version_files`.".into());
        }
        lines
    }
}

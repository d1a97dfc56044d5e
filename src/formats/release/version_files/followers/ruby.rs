//! The gems that `Gemfile.lock` takes from the repository itself.

use super::{FileBump, Followers};
use crate::formats::release::spans::get_span;
use crate::util::paths::{get_directory, join_path, strip_directory};
use crate::util::text::without_bom;

impl Followers<'_> {
    pub(super) fn follow_ruby(&mut self, bump: &FileBump) -> Result<(), String> {
        let is_lock = |path: &&String| path.to_lowercase().ends_with("gemfile.lock") || path.ends_with("gems.locked");
        // RubyGems writes 1.0.0-rc.1 as 1.0.0.pre.rc.1.
        let (old, new) = (bump.old.replace('-', ".pre."), bump.new.replace('-', ".pre."));
        for path in self.files.paths()?.iter().filter(is_lock) {
            // A link has its target's content, and that file is updated.
            let Ok(Some(text)) = self.files.read(path) else { continue };
            let names = list_local_gems(path, &text, &bump.path, &old);
            for (name, version) in text.lines().filter_map(parse_gem) {
                let version = version.trim_start_matches("= ");
                if names.contains(&name) && version == old {
                    self.replacements.add(path, get_span(&text, version), &new);
                }
            }
        }
        Ok(())
    }
}

/// The name and the version or requirement in a line such as `    kit (1.2.0)`.
fn parse_gem(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.trim_start().split_once(" (")?;
    Some((name, rest.split_once(')')?.0))
}

/// The gems at `version` in the innermost `PATH` source that contains `version_file`.
fn list_local_gems<'a>(lock_path: &str, text: &'a str, version_file: &str, version: &str) -> Vec<&'a str> {
    let mut gems = Vec::new();
    let (mut is_path_source, mut directory) = (false, None);
    for line in without_bom(text).lines() {
        if !line.starts_with(' ') {
            (is_path_source, directory) = (line.trim_end() == "PATH", None);
        } else if let Some(remote) = line.strip_prefix("  remote: ").filter(|_| is_path_source) {
            directory = join_path(get_directory(lock_path), remote.trim_end())
                .filter(|directory| strip_directory(version_file, directory).is_some());
        } else if let (Some(directory), Some((name, locked))) = (&directory, parse_gem(line))
            && locked == version
        {
            gems.push((directory.len(), name));
        }
    }
    let innermost = gems.iter().map(|(length, _)| *length).max();
    gems.into_iter().filter(|(length, _)| Some(*length) == innermost).map(|(_, name)| name).collect()
}

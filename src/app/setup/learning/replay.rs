//! Checks what was learned against real releases: the edit at one tag must give the statements of the next.

use super::scope::Scope;
use crate::config::VersionFile;
use crate::formats::release::version_files::Source;
use crate::util::files::Files;
use crate::util::text::format_list;

/// How many of the newest releases are replayed.
const REPLAY_COUNT: usize = 3;

pub struct Replay {
    pub tag: String,
    /// The files where the release differs from aidlc's edit.
    pub mismatches: Vec<String>,
}

pub fn replay_releases(scope: &Scope, entries: &[VersionFile], notes: &mut Vec<String>) -> Vec<Replay> {
    let mut replays = Vec::new();
    for (index, pair) in scope.samples.windows(2).take(REPLAY_COUNT).enumerate().filter(|_| !entries.is_empty()) {
        let (new, old) = (&pair[0], &pair[1]);
        let tag = new.release.tag.clone();
        let edited = match scope.replay_edit(index, entries) {
            Ok(edited) => edited,
            Err(problem) => {
                notes.push(format!("{tag} can't be replayed: {problem}."));
                continue;
            }
        };
        let mut mismatches = Vec::new();
        let mut compared_count = 0;
        for entry in entries {
            if let (Ok(ours), Ok(theirs)) = (Source::read(&edited, entry), Source::read(&new.files, entry)) {
                compared_count += 1;
                if ours.get_version() != theirs.get_version() || ours.list_numbers() != theirs.list_numbers() {
                    mismatches.push(ours.path);
                }
            }
        }
        for (path, text) in edited.into_edits() {
            let read = |files: &dyn Files| files.read(&path).ok().flatten().unwrap_or_default();
            let (old_text, new_text) = (read(&old.files), read(&new.files));
            // The edit changed such a line, and the release left it.
            let is_kept = |line: &str| new_text.matches(line).count() >= old_text.matches(line).count();
            let mut changed_lines =
                old_text.lines().zip(text.lines()).filter(|(before, after)| before != after).take(100);
            if changed_lines.any(|(before, after)| is_kept(before) && !new_text.contains(after))
                && !mismatches.contains(&path)
            {
                mismatches.push(path);
            }
        }
        if !mismatches.is_empty() {
            notes
                .push(format!("aidlc would have set the version in {}, where {tag} didn't.", format_list(&mismatches)));
        }
        if compared_count > 0 {
            replays.push(Replay { tag, mismatches });
        }
    }
    replays
}

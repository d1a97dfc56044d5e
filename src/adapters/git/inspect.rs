//! A worker's changes: measured for the gate, and as a patch.

use super::changeset::PathChange;
use super::staging::{GITLINK, SYMLINK};
use super::{Blob, Mirror};
use crate::formats::analysis::conflict_markers::{find_conflict_markers, has_new_markers};
use crate::formats::analysis::{check_scripts, credentials, test_files};
use crate::model::{ChangeKind, Changeset, FileChange, Inspection, Oid, PortResult};
use crate::util::paths::join_path;
use bstr::ByteSlice;
use std::collections::BTreeSet;

const MAX_FILES: usize = 20_000;
const MAX_FILE_BYTES: usize = 100 << 20;

impl Mirror {
    pub(in crate::adapters) fn measure(&self, work: Changeset) -> PortResult<Inspection> {
        let (directories, files): (Vec<_>, Vec<_>) =
            self.list_changes(work)?.into_iter().partition(PathChange::is_directory);
        let redactor = self.env.redactor();
        let added_directories = directories.iter().filter(|directory| directory.old_oid.is_none());
        let mut inspection = Inspection {
            capture_defects: if work.is_empty() { Vec::new() } else { self.read_capture_defects(work.commit)? },
            added_directories: added_directories.map(|added| redactor.redact(&added.path.to_str_lossy())).collect(),
            ..Inspection::default()
        };
        if files.len() > MAX_FILES {
            let defect = format!("more than {MAX_FILES} files changed; is a build folder missing from .gitignore?");
            inspection.defects.push(defect);
        }
        for change in files.iter().take(MAX_FILES) {
            let path = redactor.redact(&change.path.to_str_lossy());
            let kind = match (change.old_oid, change.new_oid) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            };
            if let Some(name) = redactor.find(&change.path).next() {
                inspection.secret.get_or_insert(name.into());
            }
            if let Some(new_oid) = change.new_oid {
                if change.mode == GITLINK {
                    let defect =
                        format!("{path} is a submodule or a nested repository, whose commits aidlc can't publish");
                    inspection.defects.push(defect);
                } else if let Some(content) = self.read_content(Some(new_oid))? {
                    self.scan_file(&path, change, &content, &files, &mut inspection)?;
                } else {
                    inspection.defects.push(format!("{path} is larger than {} MiB", MAX_FILE_BYTES >> 20));
                }
            }
            inspection.files.push(FileChange { path, kind });
        }
        self.inspect_fragments(work.base, work.commit, &mut inspection)?;
        Ok(inspection)
    }

    pub fn diff(&self, work: Changeset) -> PortResult<String> {
        self.git()
            .args([
                "diff",
                "--stat",
                "--patch",
                "--no-ext-diff",
                &work.base.to_string(),
                &work.commit.to_string(),
                "--",
            ])
            .text()
    }

    /// The scripts that `commands` run, and that differ between `work.base` and `work.commit`.
    pub(in crate::adapters) fn compare_check_scripts(
        &self,
        work: Changeset,
        commands: &[String],
    ) -> PortResult<Vec<String>> {
        let find_scripts = |commit| check_scripts::find_scripts(commands, &CommitScripts { mirror: self, commit });
        let changed = check_scripts::list_changed(&find_scripts(work.base)?, &find_scripts(work.commit)?);
        Ok(changed.iter().map(|name| self.env.redactor().redact(name)).collect())
    }

    /// A blob's content, or that of its LFS object. None if there is no blob, or it exceeds `MAX_FILE_BYTES`.
    fn read_content(&self, oid: Option<Oid>) -> PortResult<Option<Vec<u8>>> {
        let Some(Blob::Bytes(blob)) = oid.map(|oid| self.read(oid, MAX_FILE_BYTES)).transpose()? else {
            return Ok(None);
        };
        Ok(Some(self.read_lfs_object(&blob, MAX_FILE_BYTES).unwrap_or(blob)))
    }

    /// Records what `content` has that the file lacked before `change`.
    fn scan_file(
        &self,
        path: &str,
        change: &PathChange,
        content: &[u8],
        all_changes: &[PathChange],
        inspection: &mut Inspection,
    ) -> PortResult<()> {
        if change.mode == SYMLINK && leaves_repository(path, &content.to_str_lossy()) {
            inspection.defects.push(format!("{path} is a link that leads out of the repository"));
        }
        let redactor = self.env.redactor();
        let markers = find_conflict_markers(path, content);
        let has_private_key = credentials::has_private_key(content);
        let is_test_file = test_files::is_test_file(path);
        if markers.is_empty() && !has_private_key && !is_test_file && redactor.find(content).next().is_none() {
            return Ok(());
        }

        let old_content = self.read_content(change.old_oid)?.unwrap_or_default();
        let old_secrets: BTreeSet<_> = redactor.find(&old_content).collect();
        if let Some(name) = redactor.find(content).find(|name| !old_secrets.contains(name)) {
            inspection.secret = Some(name.into());
        }
        if has_private_key && !credentials::has_private_key(&old_content) {
            inspection.private_key_files.push(path.into());
        }
        if is_test_file && test_files::is_emptied(&old_content, content) {
            inspection.emptied_test_files.push(path.into());
        }
        if has_new_markers(&markers, &find_conflict_markers(path, &old_content))
            && !(change.old_oid.is_none() && self.has_moved_markers(path, &markers, all_changes)?)
        {
            inspection.defects.push(format!("{path} still has conflict markers: resolve them, or indent an example"));
        }
        Ok(())
    }

    /// Whether a deleted file had all of `markers`, as it does when the file at `path` was renamed.
    fn has_moved_markers(&self, path: &str, markers: &[&[u8]], all_changes: &[PathChange]) -> PortResult<bool> {
        for deleted in all_changes.iter().filter(|change| change.new_oid.is_none()) {
            let content = self.read_content(deleted.old_oid)?.unwrap_or_default();
            if !has_new_markers(markers, &find_conflict_markers(path, &content)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

struct CommitScripts<'a> {
    mirror: &'a Mirror,
    commit: Oid,
}

impl check_scripts::ScriptSource for CommitScripts<'_> {
    fn read_file(&self, path: &str) -> PortResult<Option<Vec<u8>>> {
        const MAX_SYMLINK_DEPTH: usize = 8;
        let mut path = path.to_owned();
        for _ in 0..MAX_SYMLINK_DEPTH {
            let Some(entry) = self.mirror.entry(self.commit, &path)? else { break };
            if entry.is_file() {
                // The id stands for a file that is too large to read.
                return Ok(self.mirror.read_content(Some(entry.oid))?.or_else(|| Some(entry.oid.to_string().into())));
            }
            if entry.mode != SYMLINK {
                break;
            }
            let target = self.mirror.read_whole(entry.oid)?;
            let Some(resolved) = join_path(&format!("{path}/.."), &target.to_str_lossy()) else { break };
            path = resolved;
        }
        Ok(None)
    }

    fn list_files(&self) -> PortResult<Vec<String>> {
        Ok(self.mirror.list_tree_entries(self.commit)?.keys().map(ToString::to_string).collect())
    }
}

fn leaves_repository(link: &str, target: &str) -> bool {
    let mut depth = link.matches('/').count();
    let mut steps_out = |part: &str| {
        match part {
            ".git" => return true,
            ".." if depth == 0 => return true,
            ".." => depth -= 1,
            "" | "." => {}
            _ => depth += 1,
        }
        false
    };
    target.starts_with('/') || target.split('/').any(&mut steps_out)
}

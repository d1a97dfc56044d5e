//! What the project's own release tool asks of a worker, and what it leaves in a candidate.

use super::Mirror;
use crate::formats::release::tools::{find_fragment_tool, remove_commit_references};
use crate::model::{ChangeKind, Changeset, Inspection, ItemId, Oid, PortResult};

impl Mirror {
    /// The prompt's rule that asks for the fragment of `item`, if the project at `base` has such a tool.
    pub fn read_fragment_rule(&self, base: Oid, item: &ItemId) -> PortResult<Option<String>> {
        self.with_files(base, |files| Some(find_fragment_tool(files, &self.config.release)?.format_rule(files, item)))
    }

    /// `prepared.commit` without the changelogs' references to `prepared.base`, which it replaces.
    pub(in crate::adapters) fn remove_dangling_references(&self, prepared: Changeset) -> PortResult<Oid> {
        let changes = self.list_changes(prepared)?;
        let paths = changes.iter().map(|change| change.path.to_string()).filter(|path| path.ends_with("CHANGELOG.md"));
        let edits: Vec<_> = self.with_files(prepared.commit, |files| {
            let edit = |path: String| Some((remove_commit_references(&files.read(&path).ok()??, prepared.base), path));
            paths.filter_map(edit).map(|(text, path)| (path, text)).collect()
        })?;
        self.edit(prepared.commit, &edits)
    }

    /// Records in `inspection` the fragments that `commit` adds, and each reason why the tool would fail on them.
    pub(super) fn inspect_fragments(&self, base: Oid, commit: Oid, inspection: &mut Inspection) -> PortResult<()> {
        let Some(tool) = self.with_files(base, |files| find_fragment_tool(files, &self.config.release))? else {
            return Ok(());
        };
        let added =
            inspection.files.iter().filter(|file| file.kind == ChangeKind::Added && tool.is_fragment(&file.path));
        inspection.added_fragments = added.map(|file| file.path.clone()).collect();
        let defects =
            self.with_files(commit, |files| tool.list_fragment_defects(files, &inspection.added_fragments))?;
        inspection.defects.extend(defects.iter().map(|defect| self.env.redactor().redact(defect)));
        Ok(())
    }
}

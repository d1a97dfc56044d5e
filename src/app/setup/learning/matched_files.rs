//! Finds the statements of the version that only past releases reveal, as templates.

use super::plain_files::PlainFiles;
use super::scope::{Sample, Scope, Step};
use crate::config::VersionFile;
use crate::formats::release::changelog::is_changelog_path;
use crate::formats::release::version_files::{
    Evidence, Finding, Revision, Source, Statement, find_matches, has_occurrence, has_same_numbers, is_document,
    is_lock_file, is_manifest, is_statement_of, list_packed_templates, normalize_line_ends,
};
use crate::model::{List, Version};
use crate::util::files::Files;
use crate::util::paths::get_file_name;
use crate::util::text::contains_any;
use std::collections::{BTreeMap, BTreeSet};

/// Larger files are generated.
const MAX_FILE_BYTES: usize = 4 << 20;

/// What was found in one file.
#[derive(Default)]
struct FileTemplates {
    templates: Vec<String>,
    /// Whether it states the version where no template fits.
    is_unresolved: bool,
}

struct Search<'a> {
    scope: &'a Scope<'a>,
    plain: &'a PlainFiles,
    found: BTreeMap<String, FileTemplates>,
    notes: &'a mut Vec<String>,
}

/// An entry with no template stands for a statement that was found but can't be edited, and refuses any release.
pub fn find_matched_files(
    scope: &Scope,
    plain: &PlainFiles,
    changelog: &str,
    notes: &mut Vec<String>,
) -> Vec<VersionFile> {
    let entries: Vec<_> = plain.paths.iter().cloned().map(VersionFile::Path).collect();
    let mut search = Search { scope, plain, found: BTreeMap::new(), notes };
    for step in &scope.steps {
        let edited = match scope.replay_edit(step.index, &entries) {
            Ok(edited) => edited.into_edits().into_iter().collect(),
            Err(_) => BTreeMap::new(),
        };
        for path in step
            .modified_paths
            .iter()
            .filter(|path| *path != changelog && !is_changelog_path(path) && !is_lock_file(path))
        {
            search.search_file(step, path, edited.get(path));
        }
    }
    let last_paths = scope.steps.first().into_iter().flat_map(|step| &step.modified_paths);
    for path in last_paths.filter(|path| is_document(path) && *path != changelog && !is_changelog_path(path)) {
        search.search_delayed_statements(path);
    }
    let known_paths: BTreeSet<_> = plain.paths.iter().chain(search.found.keys()).cloned().collect();
    for path in known_paths.iter().filter(|path| !is_document(path)) {
        search.search_packed_numbers(path);
    }
    let mut entries = Vec::new();
    for (path, file) in search.found {
        let unresolved = file.is_unresolved.then(Vec::new);
        let lists = Some(file.templates).filter(|templates| !templates.is_empty()).into_iter().chain(unresolved);
        entries.extend(lists.map(|templates| VersionFile::Matched { path: path.clone(), templates: List(templates) }));
    }
    entries
}

fn read_text(files: &dyn Files, path: &str) -> Option<String> {
    files.read(path).ok()?.filter(|text| text.len() <= MAX_FILE_BYTES && !text.contains('\0')).map(normalize_line_ends)
}

/// The ASCII characters of a text file in UTF-16 or a legacy encoding. None for UTF-8 or a binary file.
fn read_other_encoding(files: &dyn Files, path: &str) -> Option<String> {
    let bytes = files.bytes(path).ok()??;
    let is_utf16 = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let is_legacy = !bytes.contains(&0) && str::from_utf8(&bytes).is_err();
    (is_utf16 || is_legacy)
        .then(|| bytes.iter().filter(|byte| (1..128).contains(*byte)).map(|&byte| char::from(byte)).collect())
}

impl Search<'_> {
    /// `edited_text` is the file at the older release after the edit of the plain files, if that changed it.
    fn search_file(&mut self, step: &Step, path: &str, edited_text: Option<&String>) {
        let scope = self.scope;
        let (new, old) = (&scope.samples[step.index], &scope.samples[step.index + 1]);
        let Some(new_text) = read_text(&new.files, path) else {
            let has_version = |sample: &Sample, release: &Sample| {
                read_other_encoding(&sample.files, path)
                    .is_some_and(|text| has_occurrence(&text, &release.release.version))
            };
            if step.index == 0
                && has_version(new, new)
                && has_version(old, old)
                && !has_version(new, old)
                && scope.base.paths.iter().any(|known| known == path)
            {
                self.found.entry(path.into()).or_default().is_unresolved = true;
            }
            return;
        };
        let version = &new.release.version;
        let short_version = format!("{}.{}", version.major(), version.minor());
        if !new_text.contains(&short_version)
            && !["VERSION", "Version", "version"].iter().any(|word| new_text.contains(word))
        {
            return;
        }
        let Some(old_text) = edited_text.cloned().map(normalize_line_ends).or_else(|| read_text(&old.files, path))
        else {
            return;
        };
        let names = scope.list_project_names();
        let evidence = Evidence {
            old: Revision { text: &old_text, version: &old.release.version },
            new: Revision { text: &new_text, version },
            names: &names,
        };
        let mut base_text = None;
        let mut accept = |finding| {
            let base_text = base_text.get_or_insert_with(|| read_text(scope.base.files, path).unwrap_or_default());
            let is_last_step = step.index == 0;
            match finding {
                Finding::Statement { templates, is_historical, is_project_named } => {
                    let is_plausible = !is_historical && (is_project_named || !is_dependency_list(path));
                    return self.choose_template(path, base_text, templates, is_plausible, is_last_step);
                }
                Finding::AddedEntry if is_last_step && !is_manifest(path) && !is_dependency_list(path) => self
                    .add_note(format!(
                        "{path} gains an entry with each release, which aidlc doesn't write: `release.prepare` can."
                    )),
                Finding::Ambiguous
                    if is_last_step && !is_dependency_list(path) && has_occurrence(base_text, version) =>
                {
                    self.found.entry(path.into()).or_default().is_unresolved = true;
                }
                _ => {}
            }
            None
        };
        evidence.visit_findings(&mut accept);
        // A document that the older release left behind states the release before it.
        if let Some(earlier) = scope.samples.get(step.index + 2).filter(|_| is_document(path)) {
            let old = Revision { text: &old_text, version: &earlier.release.version };
            if has_occurrence(old.text, old.version) && !has_occurrence(&new_text, old.version) {
                Evidence { old, ..evidence }.visit_findings(|finding| {
                    Some(finding).filter(|finding| matches!(finding, Finding::Statement { .. })).and_then(&mut accept)
                });
            }
        }
    }

    /// The first of `templates` that holds at every sample and at the base.
    fn choose_template(
        &mut self,
        path: &str,
        base_text: &str,
        templates: Vec<String>,
        is_plausible: bool,
        is_last_step: bool,
    ) -> Option<String> {
        let scope = self.scope;
        let texts: Vec<_> =
            scope.samples.iter().map(|sample| read_text(&sample.files, path).unwrap_or_default()).collect();
        let holds_in_history = |template: &String| {
            let mut exact_count = 0;
            for (index, (sample, text)) in scope.samples.iter().zip(&texts).enumerate() {
                let is_statement = |version| is_statement_of(template, Revision { text, version });
                if is_statement(&sample.release.version) {
                    exact_count += 1;
                    continue;
                }
                // The maintainers may have forgotten it in an earlier release, which then has an older version or a placeholder.
                let mut older = scope
                    .unit
                    .series
                    .iter()
                    .flat_map(|series| &series.releases)
                    .filter(|release| release.version < sample.release.version);
                let is_left_as_prerelease = || {
                    let is_same = |found: &Statement| {
                        has_same_numbers(&text[found.span.clone()], sample.release.version.as_str())
                    };
                    find_matches(template, text).iter().all(is_same)
                };
                let was_forgotten = index > 0
                    && is_plausible
                    && (older.by_ref().take(20).any(|release| is_statement(&release.version))
                        || is_left_as_prerelease());
                if !was_forgotten && (index == 0 || !find_matches(template, text).is_empty()) {
                    return false;
                }
            }
            is_plausible || exact_count > 2
        };
        let templates: Vec<_> = templates.into_iter().filter(holds_in_history).collect();
        let last_release = &scope.samples[0].release.version;
        // The base may have the changes of a later release without its tag's commit, as after a rebase.
        let is_before_base = |version: &&Version| {
            *version > last_release
                && self.plain.version.as_ref().is_some_and(|next| next.is_prerelease() && *version < next)
        };
        let releases = scope.unit.series.iter().flat_map(|series| &series.releases);
        let unmerged_version = releases.map(|release| &release.version).find(is_before_base);
        let holds_at_base = |template: &&String| {
            self.plain
                .version
                .iter()
                .chain([last_release])
                .chain(unmerged_version)
                .any(|version| is_statement_of(template, Revision { text: base_text, version }))
        };
        // With no plain file, the base may be ahead of the last release.
        let has_one_value = |template: &&String| {
            let values: Vec<_> =
                find_matches(template, base_text).into_iter().map(|found| &base_text[found.span]).collect();
            self.plain.version.is_none() && matches!(values[..], [_] | [_, _, _])
        };
        let Some(template) =
            templates.iter().find(holds_at_base).or_else(|| templates.iter().find(has_one_value)).cloned()
        else {
            if is_last_step && !templates.is_empty() {
                if has_occurrence(base_text, last_release) && !self.plain.paths.iter().any(|plain| plain == path) {
                    self.found.entry(path.into()).or_default().is_unresolved = true;
                } else {
                    self.add_note(format!("{path} stated the version in the last release, but no longer does there."));
                }
            }
            return None;
        };
        self.add_template(path, base_text, &template);
        Some(template)
    }

    /// Finds the statements that the maintainers update after each tag, so that a tag states the release before it.
    fn search_delayed_statements(&mut self, path: &str) {
        let scope = self.scope;
        let [last, previous, earlier, ..] = scope.samples.as_slice() else { return };
        let [Some(base_text), Some(last_text), Some(previous_text)] =
            [scope.base.files, &last.files, &previous.files].map(|files| read_text(files, path))
        else {
            return;
        };
        let new = Revision { text: &base_text, version: &last.release.version };
        let old = Revision { text: &last_text, version: &previous.release.version };
        if base_text == last_text
            || !has_occurrence(new.text, new.version)
            || !self.agrees_with_plain_files(new.version)
        {
            return;
        }
        Evidence { old, new, names: &scope.list_project_names() }.visit_findings(|finding| {
            let Finding::Statement { templates, is_historical: false, .. } = finding else { return None };
            let revision = Revision { text: &previous_text, version: &earlier.release.version };
            let template = templates.into_iter().find(|template| is_statement_of(template, revision))?;
            self.add_template(path, &base_text, &template);
            Some(template)
        });
    }

    /// Whether a file may state `version` beside the plain files.
    fn agrees_with_plain_files(&self, version: &Version) -> bool {
        self.plain.version.as_ref().is_none_or(|stated| stated == version || stated.is_prerelease())
    }

    /// Finds numbers such as `VERSION_ID = 10203` in a known version file. Their value at the base is evidence enough.
    fn search_packed_numbers(&mut self, path: &str) {
        let last_release = self.scope.samples.first().map(|sample| &sample.release.version);
        let Some(version) = self.plain.version.as_ref().or(last_release) else { return };
        let text = read_text(self.scope.base.files, path).unwrap_or_default();
        for template in list_packed_templates(Revision { text: &text, version }) {
            self.add_template(path, &text, &template);
        }
    }

    /// Does nothing if the known statements in `base_text` include all matches of `template`.
    fn add_template(&mut self, path: &str, base_text: &str, template: &str) {
        let scope = self.scope;
        let known = &mut self.found.entry(path.into()).or_default().templates;
        let plain_source = self.plain.paths.iter().find(|plain| *plain == path).and_then(|path| {
            Source::read(scope.base.files, &VersionFile::Path(path.clone())).ok().filter(|source| source.path == *path)
        });
        let known_statements = known.iter().flat_map(|known| find_matches(known, base_text));
        let known_spans: Vec<_> = known_statements
            .chain(plain_source.into_iter().flat_map(|source| source.statements))
            .map(|found| found.span)
            .collect();
        let is_known = |start| known_spans.iter().any(|span| span.contains(&start));
        if !find_matches(template, base_text).iter().all(|found| is_known(found.span.start)) {
            known.push(template.into());
        }
    }

    fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// Whether most versions in the file are those of dependencies.
fn is_dependency_list(path: &str) -> bool {
    let name = get_file_name(path);
    is_manifest(path) && name != "Chart.yaml"
        || contains_any(name, &["requirements", "go.mod", "go.sum", "gemfile", ".versions.", "packages."])
}

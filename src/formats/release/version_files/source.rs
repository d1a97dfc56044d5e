//! Resolves an entry of `version_files` to the statements in its file.

use super::labels::{self, Hints, normalize_name};
use super::source_error::SourceError;
use super::statement::{Field, Statement};
use super::template::Template;
use super::{delegates, format_match_advice, manifests, mentions};
use crate::config::VersionFile;
use crate::model::Version;
use crate::util::files::Files;
use crate::util::paths::{get_child_path, get_extension, get_file_name, list_ancestors};

/// The manifests that may give the name of the project around a file.
const NAMING_MANIFESTS: [&str; 11] = [
    "Cargo.toml",
    "package.json",
    "pyproject.toml",
    "go.mod",
    "pom.xml",
    "CMakeLists.txt",
    "mix.exs",
    "composer.json",
    "setup.cfg",
    "settings.gradle",
    "settings.gradle.kts",
];

/// How the statements were found.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// By the file's format, or by the name that the version is assigned to.
    Declaration,
    /// By the project's name before the version.
    Mention,
    Template,
}

/// The statements of one entry of `version_files`.
pub struct Source {
    /// The file that has them, which differs from the entry's if that takes its version from another.
    pub path: String,
    /// As `normalize_line_ends` gives it.
    pub text: String,
    pub statements: Vec<Statement>,
    pub method: Method,
}

impl Source {
    pub fn read(files: &dyn Files, entry: &VersionFile) -> Result<Self, SourceError> {
        let read = |path: &str| {
            let describe =
                || SourceError::NoVersion(format!("{path} is in `version_files`, but not in the repository"));
            files.read(path)?.map(normalize_line_ends).ok_or_else(describe)
        };
        let mut path = entry.get_path().to_owned();
        let mut text = read(&path)?;
        if text.contains('\0') {
            return Err(format!("{path} is UTF-16 or binary: save it as UTF-8").into());
        }
        let (statements, method) = match entry {
            VersionFile::Matched { templates, .. } => (match_templates(&path, &text, templates)?, Method::Template),
            VersionFile::Path(_) => {
                let delegate = delegates::find_delegate(files, &path, &text)?;
                let is_inherited = delegate.is_some() && get_file_name(&path) == "Cargo.toml";
                if let Some(delegate) = delegate {
                    (text, path) = (read(&delegate)?, delegate);
                }
                if is_inherited {
                    (vec![manifests::find_workspace_statement(&path, &text)?], Method::Declaration)
                } else {
                    find_statements(files, &path, &text)?
                }
            }
        };
        Ok(Self { path, text, statements, method })
    }

    /// Each version that is stated in full, or else the one that the numbers make. Empty if a `match` has only some of
    /// the numbers.
    pub fn list_versions(&self) -> Vec<String> {
        let strings = self.statements.iter().filter(|statement| statement.field == Field::Version);
        let mut versions: Vec<_> = strings.map(|statement| self.text[statement.span.clone()].to_owned()).collect();
        versions.dedup();
        let numbers = self.list_numbers();
        if versions.is_empty() && numbers.len() >= if self.method == Method::Template { 3 } else { 2 } {
            versions.push(numbers.join("."));
        }
        versions
    }

    /// The first version that is stated, if it can be parsed.
    pub fn get_version(&self) -> Option<Version> {
        self.list_versions().first()?.parse().ok()
    }

    pub fn agrees_with(&self, version: &Version) -> bool {
        self.statements.iter().all(|statement| statement.agrees_with(&self.text, version))
    }

    /// The major, minor and patch numbers, as far as they are stated.
    pub fn list_numbers(&self) -> Vec<String> {
        let find_number = |expected_index| {
            self.statements.iter().find_map(|statement| {
                let stated = &self.text[statement.span.clone()];
                match statement.field {
                    Field::Number { index, radix, .. } if index == expected_index => {
                        Some(u64::from_str_radix(stated, radix).ok()?.to_string())
                    }
                    _ => None,
                }
            })
        };
        (0..3).map_while(find_number).collect()
    }
}

/// `text` with an LF for each CR that ends a line alone. Every span stays valid in the original.
pub fn normalize_line_ends(text: String) -> String {
    if !text.contains('\r') {
        return text;
    }
    text.split("\r\n").map(|part| part.replace('\r', "\n")).collect::<Vec<_>>().join("\r\n")
}

fn match_templates(path: &str, text: &str, templates: &[String]) -> Result<Vec<Statement>, String> {
    if templates.is_empty() {
        return Err(format!(
            "{path} has an empty `match` in `version_files`: set it to the text around {{version}}, or update the file \
             in `release.prepare` and remove the entry"
        ));
    }
    let mut statements = Vec::new();
    for source in templates {
        let template = Template::parse(source).map_err(|problem| format!("the `match` of {path}: {problem}"))?;
        let found = template.find_statements(text);
        if found.is_empty() {
            return Err(format!("nothing in {path} matches {source:?}: correct its `match` in `version_files`"));
        }
        statements.extend(found);
    }
    Ok(statements)
}

fn find_statements(files: &dyn Files, path: &str, text: &str) -> Result<(Vec<Statement>, Method), SourceError> {
    let mut statements = manifests::find_statements(path, text)?;
    let is_script =
        matches!(get_file_name(path), "CMakeLists.txt" | "mix.exs" | "setup.cfg" | "build.gradle" | "build.gradle.kts");
    if !statements.is_empty() && !is_script {
        return Ok((statements, Method::Declaration));
    }
    if let Some(statement) = mentions::find_only_content(text) {
        return Ok((vec![statement], Method::Declaration));
    }
    let names = list_project_names(files, path);
    let is_manifest = manifests::is_manifest(path) || matches!(get_extension(path), "props" | "gradle");
    let mentioned = if is_manifest { Vec::new() } else { mentions::find_statements(text, &names) };
    if mentioned.is_empty() || !mentions::is_document(path) {
        let known = statements.first().map(|statement| &text[statement.span.clone()]);
        statements.extend(labels::find_statements(path, text, Hints { names: &names, is_manifest }, known)?);
    }
    if !statements.is_empty() {
        return Ok((statements, Method::Declaration));
    }
    if mentioned.is_empty() {
        let advice = format_match_advice(path);
        return Err(SourceError::NoVersion(format!("{path} has no version that is surely the project's: {advice}")));
    }
    Ok((mentioned, Method::Mention))
}

/// The names that the project may have, normalized: those in the manifests around `path`, and its own components.
pub fn list_project_names(files: &dyn Files, path: &str) -> Vec<String> {
    let mut names: Vec<_> = path.split('/').filter_map(|part| part.split('.').next()).map(normalize_name).collect();
    for directory in list_ancestors(path) {
        for manifest in NAMING_MANIFESTS.map(|name| get_child_path(directory, name)) {
            let text = files.read(&manifest).ok().flatten();
            names.extend(text.and_then(|text| manifests::find_project_name(&manifest, &text).map(normalize_name)));
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

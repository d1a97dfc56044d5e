//! Towncrier: fragments named `ISSUE.TYPE` in one directory.

use crate::config::Package;
use crate::model::ItemId;
use crate::util::files::Files;
use crate::util::paths::{get_extension, get_file_name, join_path, strip_directory};
use crate::util::text::{one_line, without_bom};
use toml::{Table, Value};

const DEFAULT_TYPES: [&str; 5] = ["feature", "bugfix", "doc", "removal", "misc"];

#[derive(Debug)]
pub struct Towncrier {
    /// Empty if each release has a file of its own.
    pub changelog: String,
    directory: String,
    types: Vec<String>,
    /// Starts the name of a fragment that belongs to no issue.
    orphan_prefix: String,
}

impl Towncrier {
    pub(super) fn detect(files: &dyn Files) -> Option<Self> {
        let read_settings = |path| {
            let text = files.read(path).ok()?.filter(|text| text.contains("towncrier"))?;
            without_bom(&text).parse::<Table>().ok()?.get("tool")?.get("towncrier").cloned()
        };
        let settings = read_settings("towncrier.toml").or_else(|| read_settings("pyproject.toml"))?;
        let get_text = |key| settings.get(key).and_then(Value::as_str);
        let directory = match (get_text("directory"), get_text("package")) {
            (Some(directory), _) => directory.to_owned(),
            (None, package) => {
                format!("{}/{}/newsfragments", get_text("package_dir").unwrap_or("."), package.unwrap_or("."))
            }
        };
        let listed_types = settings.get("type").and_then(Value::as_array).into_iter().flatten();
        let mut types: Vec<_> = listed_types
            .filter_map(|entry| Some(entry.get("directory").or(entry.get("name"))?.as_str()?.to_lowercase()))
            .collect();
        types.extend(settings.get("fragment").and_then(Value::as_table).into_iter().flat_map(Table::keys).cloned());
        if types.is_empty() {
            types = DEFAULT_TYPES.map(Into::into).into();
        }
        let changelog = Some(get_text("filename").unwrap_or("NEWS.rst")).filter(|path| !path.contains('{'));
        Some(Self {
            changelog: changelog.and_then(|path| join_path("", path)).unwrap_or_default(),
            directory: join_path("", &directory).filter(|directory| !directory.is_empty())?,
            types,
            orphan_prefix: get_text("orphan_prefix").unwrap_or("+").into(),
        })
    }

    /// Sets the changelog of the root `package` to the one that the tool writes, unless it has another.
    pub(super) fn complete_package(&self, files: &dyn Files, package: &mut Package) {
        if package.path.is_empty() && super::lacks_changelog(files, package) {
            package.changelog.clone_from(&self.changelog);
        }
    }

    pub(super) fn is_fragment(&self, path: &str) -> bool {
        let name = get_file_name(path).to_lowercase();
        let is_note = name.starts_with(['.', '_']) || name.starts_with("readme") || name.contains("template");
        let is_text = ["rst", "md", "txt"].contains(&get_extension(&name)) || self.has_type(path);
        strip_directory(path, &self.directory).is_some() && is_text && !is_note
    }

    fn has_type(&self, path: &str) -> bool {
        get_file_name(path)
            .split('.')
            .skip(1)
            .any(|part| self.types.iter().any(|known| known.eq_ignore_ascii_case(part)))
    }

    pub(super) fn find_defect(&self, path: &str) -> Option<String> {
        let types = self.types.join(", ");
        (!self.has_type(path)).then(|| format!("{path} is not named ISSUE.TYPE, with one of the types {types}"))
    }

    pub(super) fn format_request(&self, item: &ItemId) -> String {
        let extension = if get_extension(&self.changelog) == "md" { "md" } else { "rst" };
        one_line(&format!(
            "Add the news fragment `{}/{}item-{}.TYPE.{extension}`, with a sentence for users. TYPE is one of {}. \
             If the work closes an issue, its number takes the place of all before `.TYPE`.",
            self.directory,
            self.orphan_prefix,
            item.slug().replace('.', "-"),
            self.types.join(", ")
        ))
    }
}

pub(super) fn suggest_prepare(files: &dyn Files) -> String {
    let is_locked =
        |path| files.read(path).is_ok_and(|text| text.is_some_and(|text| text.contains("name = \"towncrier\"")));
    let runner = [("uv.lock", "uv run --frozen "), ("poetry.lock", "poetry run "), ("pdm.lock", "pdm run ")];
    let runner = runner.into_iter().find(|(lock_file, _)| is_locked(lock_file)).map_or("", |(_, runner)| runner);
    format!("{runner}towncrier build --yes --version \"$AIDLC_VERSION\"")
}

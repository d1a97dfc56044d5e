//! `uv.lock`, and pins between Python projects that are released together.

use super::{FileBump, Followers};
use crate::formats::release::spans::{get_span, get_toml_item, get_toml_span, parse_toml};
use crate::util::paths::get_file_name;
use std::collections::BTreeMap;
use toml_edit::{Item, Value};

impl Followers<'_> {
    pub(super) fn follow_python(&mut self, bumps: &[FileBump]) -> Result<(), String> {
        let mut projects = BTreeMap::new();
        for bump in
            bumps.iter().filter(|bump| get_file_name(&bump.path) == "pyproject.toml" || bump.path.ends_with(".py"))
        {
            let Some((path, text)) = self.read_nearest(&bump.path, "pyproject.toml")? else { continue };
            let document = parse_toml(&path, &text)?;
            if let Some(name) = get_toml_item(document.as_item(), &["project", "name"]).and_then(Item::as_str) {
                projects.entry(normalize_name(name)).or_insert((path.clone(), bump));
            }
        }
        let mut locks = BTreeMap::new();
        for (path, _) in projects.values() {
            self.follow_pins(path, &projects)?;
            locks.extend(self.read_nearest(path, "uv.lock")?);
        }
        for (path, text) in locks {
            let document = parse_toml(&path, &text)?;
            for entry in document.get("package").and_then(Item::as_array_of_tables).into_iter().flatten() {
                let is_local =
                    |source: &Item| ["editable", "virtual", "directory"].iter().any(|key| source.get(key).is_some());
                if entry.get("source").is_some_and(is_local)
                    && let Some((_, bump)) =
                        entry.get("name").and_then(|name| projects.get(&normalize_name(name.as_str()?)))
                    && let Some(span) = entry.get("version").and_then(|version| get_toml_span(&text, version))
                {
                    self.replacements.add(&path, span, &bump.new);
                }
            }
        }
        Ok(())
    }

    /// Updates each `NAME==OLD` in the dependencies of the project at `path`.
    fn follow_pins(&mut self, path: &str, projects: &BTreeMap<String, (String, &FileBump)>) -> Result<(), String> {
        let text = self.files.read(path)?.unwrap_or_default();
        let document = parse_toml(path, &text)?;
        let get_item = |keys: &[&str]| get_toml_item(document.as_item(), keys);
        let tables = [get_item(&["project", "optional-dependencies"]), get_item(&["dependency-groups"])];
        let groups = tables.into_iter().filter_map(|table| table?.as_table_like()).flat_map(|table| table.iter());
        let lists = groups.map(|(_, list)| list).chain(get_item(&["project", "dependencies"]));
        for span in lists.filter_map(Item::as_array).flatten().filter_map(Value::span) {
            let requirement = text[span].trim_matches(['"', '\'']).split(';').next().unwrap_or_default();
            if let Some((name, version)) = requirement.split_once("==")
                && let Some((_, bump)) = projects.get(&normalize_name(name.split('[').next().unwrap_or(name).trim()))
                && version.trim() == bump.old
            {
                self.replacements.add(path, get_span(&text, version.trim()), &bump.new);
            }
        }
        Ok(())
    }
}

fn normalize_name(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

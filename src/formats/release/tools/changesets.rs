//! Changesets: `.changeset/*.md` files that name packages and their bumps.

use crate::config::{Package, VersionFile};
use crate::formats::release::version_files::Source;
use crate::formats::release::workspaces::{Ecosystem, read_members};
use crate::model::globs::Globs;
use crate::model::{ItemId, Oid};
use crate::util::files::Files;
use crate::util::paths::{get_child_path, get_directory, get_file_name};
use crate::util::text::{contains_any, format_list, one_line, pattern, without_bom};
use regex_lite::Regex;
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const DIRECTORY: &str = ".changeset";

#[derive(Debug)]
pub struct Changesets {
    settings: Value,
}

fn read_json(files: &dyn Files, path: &str) -> Option<Value> {
    Some(serde_json::from_str(without_bom(&files.read(path).ok()??)).unwrap_or_default())
}

fn list_strings(value: &Value) -> Vec<String> {
    value.as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
}

impl Changesets {
    pub(super) fn detect(files: &dyn Files) -> Option<Self> {
        Some(Self { settings: read_json(files, &format!("{DIRECTORY}/config.json"))? })
    }

    /// Why the tool would fail in `release.prepare`, if its changelog generator reads GitHub's API.
    pub fn find_token_problem(&self, files: &dyn Files) -> Option<&'static str> {
        let setting = &self.settings["changelog"];
        let generator = setting.as_str().or(setting[0].as_str()).unwrap_or_default();
        let local_source =
            generator.strip_prefix("./").and_then(|name| files.read(&format!("{DIRECTORY}/{name}")).ok()?);
        contains_any(local_source.as_deref().unwrap_or(generator), &["changelog-github", "get-github-info"]).then_some(
            "the changelog generator in .changeset/config.json needs GITHUB_TOKEN, which no job gets: set `changelog` \
             there to \"@changesets/cli/changelog\", or set GITHUB_TOKEN to a read-only token in `release.prepare`",
        )
    }

    /// Sets the files that the tool writes for `package`.
    pub(super) fn complete_package(&self, files: &dyn Files, package: &mut Package) {
        if package.version_files.is_empty() {
            package.version_files = [get_child_path(&package.path, "package.json")].into_iter().collect();
        }
        // The tool may leave out some of the members that share a tag. The tag follows the highest.
        let read_version = |entry: &VersionFile| {
            Source::read(files, entry).ok().filter(|_| entry.get_path().ends_with("package.json"))?.get_version()
        };
        let highest = package.version_files.iter().filter_map(read_version).max();
        package.version_files.0.retain(|entry| read_version(entry).is_none_or(|version| Some(version) == highest));
        let mut paths = package.version_files.iter().map(VersionFile::get_path);
        if self.settings["changelog"] == false {
            package.changelog.clear();
        } else if super::lacks_changelog(files, package)
            && let Some(manifest) = paths.find(|path| get_file_name(path) == "package.json")
        {
            package.changelog = get_child_path(get_directory(manifest), "CHANGELOG.md");
        }
    }

    /// The indexes of the `packages` that an unreleased changeset bumps. A project's only package takes any changeset.
    pub fn list_pending_packages(&self, files: &dyn Files, packages: &[Package]) -> Result<Vec<usize>, String> {
        let prerelease = read_json(files, &format!("{DIRECTORY}/pre.json")).unwrap_or_default();
        let (is_leaving_prerelease, consumed) = (prerelease["mode"] == "exit", list_strings(&prerelease["changesets"]));
        let is_pending = |path: &String| match path.strip_circumfix(".changeset/", ".md") {
            Some(id) if is_leaving_prerelease => is_changeset(path) || id.starts_with("pre/"),
            Some(id) => is_changeset(path) && !consumed.iter().any(|used| used == id),
            None => false,
        };
        let mut names = BTreeSet::new();
        for path in files.paths()?.into_iter().filter(is_pending) {
            names.extend(read_bumped_names(files, &path)?);
        }
        let ignored = Globs::new(&list_strings(&self.settings["ignore"])).ok();
        names.retain(|name| ignored.as_ref().is_none_or(|ignored| !ignored.matches(name)));
        let is_bumped = |package: &Package| match package.name {
            Some(_) => read_package_name(files, &package.path).is_some_and(|name| names.contains(&name)),
            None => !names.is_empty(),
        };
        Ok((0..packages.len()).filter(|&index| is_bumped(&packages[index])).collect())
    }
}

fn read_package_name(files: &dyn Files, directory: &str) -> Option<String> {
    Some(read_json(files, &get_child_path(directory, "package.json"))?["name"].as_str()?.to_owned())
}

/// The names that a changeset can bump: the workspace's members, or else the root package.
fn list_package_names(files: &dyn Files) -> Vec<String> {
    let members = read_members(files).unwrap_or_default().into_iter();
    let members = members.filter(|member| member.ecosystem == Ecosystem::Npm);
    let names: Vec<_> = members.map(|member| member.name).collect();
    if names.is_empty() { read_package_name(files, "").into_iter().collect() } else { names }
}

pub(super) fn is_changeset(path: &str) -> bool {
    let name = get_file_name(path).to_lowercase();
    let is_note =
        name.starts_with('.') || ["readme.md", "agents.md", "claude.md", "gemini.md"].contains(&name.as_str());
    get_directory(path) == DIRECTORY && name.ends_with(".md") && !is_note
}

/// The packages that the changeset at `path` bumps.
fn read_bumped_names(files: &dyn Files, path: &str) -> Result<Vec<String>, String> {
    static BUMP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^(?:"([^"]+)"|'([^']+)'|([\w][^\s:]*))\s*:\s*["']?(major|minor|patch|none)["']?\s*(#.*)?$"#)
    });
    let text = files.read(path)?.unwrap_or_default();
    let mut lines = without_bom(&text).lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let describe = |problem: &str| {
        format!("{path} {problem}: a changeset starts with `---`, lines such as `\"name\": patch`, and `---`")
    };
    if lines.next() != Some("---") || !lines.clone().any(|line| line == "---") {
        return Err(describe("has no front matter"));
    }
    let mut names = Vec::new();
    for line in lines.take_while(|line| *line != "---") {
        let bump = BUMP.captures(line).ok_or_else(|| describe(&format!("has the line `{}`", one_line(line))))?;
        let name = (1..=3).find_map(|group| bump.get(group)).filter(|_| &bump[4] != "none");
        names.extend(name.map(|name| name.as_str().to_owned()));
    }
    Ok(names)
}

pub(super) fn list_defects(files: &dyn Files, paths: &[String]) -> Vec<String> {
    let known = list_package_names(files);
    let find_defect = |path: &String| match read_bumped_names(files, path) {
        Ok(names) => {
            let unknown = names.iter().find(|name| !known.is_empty() && !known.contains(name))?;
            Some(format!(
                "{path} names the package `{}`, which is not one of {}",
                one_line(unknown),
                format_list(&known)
            ))
        }
        Err(problem) => Some(problem),
    };
    paths.iter().filter_map(find_defect).collect()
}

pub(super) fn format_request(files: &dyn Files, item: &ItemId) -> String {
    let name = match &list_package_names(files)[..] {
        [name] => format!("`\"{}\": patch`", one_line(name)),
        _ => "`\"NAME\": patch` for each package that you change, with the name in its package.json".into(),
    };
    format!(
        "Add the changeset `{DIRECTORY}/item-{}.md`: between two `---` lines, {name} (`minor` for a feature, `major` \
         for a breaking change), and then a summary for users. Work without a changeset is merged but not released.",
        item.slug()
    )
}

/// The project's own script if it has one. Otherwise the tool, and then the update of the lock file.
pub(super) fn suggest_prepare(files: &dyn Files) -> String {
    const MANAGERS: [(&str, &str, &str); 4] = [
        ("pnpm-lock.yaml", "pnpm", "pnpm exec changeset version && pnpm install --lockfile-only --no-frozen-lockfile"),
        ("yarn.lock", "yarn", "yarn changeset version && YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install"),
        ("bun.lock", "bun", "bun run changeset version && bun install --lockfile-only"),
        ("package-lock.json", "npm", "npx --no changeset version && npm install --package-lock-only --ignore-scripts"),
    ];
    let manager = MANAGERS.iter().find(|(lock_file, ..)| matches!(files.bytes(lock_file), Ok(Some(_))));
    let (program, command) =
        manager.map_or(("npm", "npx --no changeset version"), |&(_, program, command)| (program, command));
    let manifest = read_json(files, "package.json").unwrap_or_default();
    let is_version_script = |script: &Value| {
        let script = script.as_str().unwrap_or_default();
        let has_more_steps = script.contains("changeset version") && script.contains("&&");
        has_more_steps && !["publish", "--snapshot", "git ", " pre "].iter().any(|word| script.contains(word))
    };
    let mut scripts = manifest["scripts"].as_object().into_iter().flatten();
    let script =
        scripts.find(|(_, script)| is_version_script(script)).and_then(|(name, _)| shlex::try_quote(name).ok());
    script.map_or(command.into(), |name| format!("{program} run {name}"))
}

/// `changelog` without the references to `commit` that the default generator writes.
pub fn remove_commit_references(changelog: &str, commit: Oid) -> String {
    let id = &commit.to_string()[..7];
    changelog.replace(&format!("- {id}: "), "- ").replace(&format!(" [{id}]"), "")
}

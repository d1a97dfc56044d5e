//! The version in manifests, whose format says which value is the project's own.

use super::source_error::SourceError;
use super::statement::Statement;
use super::xml;
use crate::formats::release::spans::{get_json_string, get_toml_item, get_toml_span, parse_json, parse_toml};
use crate::util::paths::{get_extension, get_file_name};
use crate::util::text::{contains_any, pattern, without_bom};

const XML_EXTENSIONS: [&str; 9] = ["xml", "pom", "csproj", "fsproj", "vbproj", "props", "targets", "nuspec", "plist"];

const WORKSPACE_VERSION_KEYS: [&str; 3] = ["workspace", "package", "version"];
/// The first that a file has is its version, and the others follow if they are equal to it.
const TOML_KEYS: [&[&str]; 9] = [
    &["package", "version"],
    &["project", "version"],
    &["tool", "poetry", "version"],
    &["version"],
    &["workspace", "version"],
    &["tool", "commitizen", "version"],
    &["tool", "bumpversion", "current_version"],
    &["tool", "tbump", "version", "current"],
    &["tool", "briefcase", "version"],
];

/// Whether the file's name is that of a manifest which may state a project's version.
pub fn is_manifest(path: &str) -> bool {
    const NAMES: [&str; 17] = [
        "Cargo.toml",
        "package.json",
        "pyproject.toml",
        "setup.py",
        "pom.xml",
        "composer.json",
        "deno.json",
        "jsr.json",
        "lerna.json",
        "vcpkg.json",
        "Project.toml",
        "gleam.toml",
        "Directory.Build.props",
        "build.zig.zon",
        "version.sbt",
        "META6.json",
        "typst.toml",
    ];
    NAMES.contains(&get_file_name(path))
        || get_extension(path) == "props" && contains_any(get_file_name(path), &["version", "common"])
        || matches!(get_extension(path), "csproj" | "fsproj" | "vbproj" | "nuspec" | "gemspec" | "podspec" | "nimble")
        || get_pattern(path).is_some()
}

/// The regular expression whose first group is the version, for a format that has no parser here.
fn get_pattern(path: &str) -> Option<&'static str> {
    Some(match (get_file_name(path), get_extension(path)) {
        ("Chart.yaml" | "pubspec.yaml" | "shard.yml" | "galaxy.yml" | "package.yaml" | "DESCRIPTION", _)
        | (_, "cff" | "cabal") => r#"(?mi)^version[ \t]*:\s*["']?(v?\d[\w.+-]*)"#,
        ("setup.cfg", _) => r"(?m)^\[metadata\].*\n(?:(?:[^\[\n].*)?\n)*?version[ \t]*[=:][ \t]*(v?\d[\w.+-]*)",
        ("CMakeLists.txt", _) => r#"(?mi)^[ \t]*project\s*\((?:"[^"]*"|#.*\n|[^)"\#])*?\sVERSION\s+"?(\d[\d.]*)"#,
        ("meson.build", _) => r"(?m)^project\s*\([^)]*?\bversion\s*:\s*'(\d[\w.+-]*)'",
        ("configure.ac", _) => r"(?m)^AC_INIT\([^,]*,\s*\[?(\d[\w.+-]*)",
        ("project.clj", _) => r#"\(defproject\s+\S+\s+"(\d[\w.+-]*)""#,
        ("mix.exs", _) => r#"(?m)^[ \t]*@version[ \t(]+"(\d[\w.+-]*)""#,
        ("build.sbt", _) => r#"(?m)^[ \t]*(?:ThisBuild\s*/\s*version|version(?: in ThisBuild)?)\s*:=\s*"(\d[\w.+-]*)""#,
        ("build.gradle" | "build.gradle.kts", _) => r#"(?m)^(?:project\.)?version[ \t=(]+["'](\d[\w.+-]*)["']"#,
        ("gradle.properties", _) => r"(?mi)^[ \t]*version(?:_?name)?[ \t]*[=:][ \t]*(\d[\w.+-]*)",
        ("maven.config", _) => r"-Drevision=(\d[\w.+-]*)",
        (name, _) if name.ends_with(".app.src") => r#"\{\s*vsn\s*,\s*"(\d[\w.+-]*)""#,
        _ => return None,
    })
}

/// The statements at the position that the file's format gives. Empty if it gives none, and the file's labels must say.
pub fn find_statements(path: &str, text: &str) -> Result<Vec<Statement>, SourceError> {
    let (name, extension) = (get_file_name(path), get_extension(path));
    let statements = match extension {
        "toml" => find_toml_statements(path, text)?,
        "json" => {
            let object = parse_json(path, text)?;
            let version =
                ["version", "version-semver", "version-string"].iter().find_map(|key| get_json_string(&object, key));
            version.map(|version| Statement::from_version(text, version)).into_iter().collect()
        }
        _ if XML_EXTENSIONS.contains(&extension) => xml::find_statements(path, text)?,
        _ => {
            let version = get_pattern(path).and_then(|source| pattern(source).captures(without_bom(text))?.get(1));
            let version = version.map(|version| version.as_str()).map(|version| {
                // The build number of a Flutter app is not a part of its version.
                let is_app = name == "pubspec.yaml" && text.contains("\npublish_to:");
                version.split_once('+').filter(|_| is_app).map_or(version, |(version, _)| version)
            });
            version.map(|version| Statement::from_version(text, version)).into_iter().collect()
        }
    };
    // In these, any other `version` is a dependency's.
    let has_one_position = extension == "json"
        || matches!(extension, "cff" | "cabal")
        || matches!(
            name,
            "Cargo.toml" | "pyproject.toml" | "Chart.yaml" | "pubspec.yaml" | "shard.yml" | "meson.build"
        );
    if statements.is_empty() && has_one_position {
        let advice = "list the file that does in `version_files` instead";
        return Err(SourceError::NoVersion(format!("{path} states no version of its own: {advice}")));
    }
    Ok(statements)
}

fn find_toml_statements(path: &str, text: &str) -> Result<Vec<Statement>, String> {
    let document = parse_toml(path, text)?;
    let find_value = |keys: &[&str]| Some(&text[get_toml_span(text, get_toml_item(document.as_item(), keys)?)?]);
    let mut values: Vec<_> = TOML_KEYS.into_iter().filter_map(find_value).collect();
    if values.is_empty() {
        values.extend(find_value(&WORKSPACE_VERSION_KEYS));
    }
    let equal_values = values.iter().filter(|value| **value == values[0]);
    Ok(equal_values.map(|value| Statement::from_version(text, value)).collect())
}

/// The version that the members of the Cargo workspace at `path` inherit.
pub fn find_workspace_statement(path: &str, text: &str) -> Result<Statement, String> {
    let document = parse_toml(path, text)?;
    let span = get_toml_item(document.as_item(), &WORKSPACE_VERSION_KEYS).and_then(|item| get_toml_span(text, item));
    let span = span.ok_or_else(|| format!("{path} has no `workspace.package.version` for its members: add it"))?;
    Ok(Statement::from_version(text, &text[span]))
}

/// The name that a manifest gives its project.
pub fn find_project_name<'a>(path: &str, text: &'a str) -> Option<&'a str> {
    let source = match (get_file_name(path), get_extension(path)) {
        ("pom.xml", _) => return xml::get_child_text(xml::parse_xml(path, text).ok()?.root_element(), "artifactId"),
        ("go.mod", _) => r"(?m)^module\s+\S*?([\w.-]+)(?:/v\d+)?\s",
        ("CMakeLists.txt" | "meson.build", _) => r#"(?mi)^[ \t]*project\s*\(\s*["']?([\w.-]+)"#,
        _ => r#"(?i)\b(?:name|app|package)["']?[ \t]*[:=][ \t]*[:"']?(?:@?[\w.-]+/)?([\w.-]+)"#,
    };
    Some(pattern(source).captures(text)?.get(1)?.as_str())
}

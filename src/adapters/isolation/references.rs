//! Finds the files that a protected path stands for: those that it names, and those that its symbolic links lead to.

use crate::util::files;
use crate::util::text::pattern;
use regex_lite::Regex;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;
/// How deep a directory of settings or credentials is searched for links.
pub const MAX_LINK_DEPTH: usize = 3;

fn read_settings(path: &Path) -> String {
    files::read_text(path, MAX_SETTINGS_BYTES).unwrap_or_default()
}

fn resolve_reference(written: &str, settings_file: &Path, home: &Path) -> PathBuf {
    written.strip_prefix("~/").map_or_else(|| settings_file.with_file_name(written), |rest| home.join(rest))
}

/// The existing paths that the first group of `reference` finds in the settings file at `path`.
pub fn list_references(path: &Path, reference: &Regex, home: &Path) -> Vec<PathBuf> {
    let text = read_settings(path);
    let paths = reference.captures_iter(&text).map(|found| resolve_reference(found[1].trim(), path, home));
    paths.filter(|path| path.exists()).collect()
}

/// Each path in the text of a git config, and whether it is an included config.
fn parse_git_paths(text: &str) -> Vec<(&str, bool)> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?i)^\s*(?:\[(\w+)(?:"[^"]*"|[^\]"])*\])?\s*(?:(path|hookspath|templatedir)\s*=\s*("[^"]+"|[^";#]+))?"#,
        )
    });
    let mut is_include = false;
    let mut paths = Vec::new();
    for found in text.lines().filter_map(|line| LINE.captures(line)) {
        if let Some(section) = found.get(1) {
            is_include = section.as_str().to_lowercase().starts_with("include");
        }
        let value = found.get(3).map(|value| value.as_str().trim().trim_matches('"'));
        paths.extend(value.filter(|value| !value.is_empty()).map(|value| (value, is_include)));
    }
    paths
}

/// `settings`, and what the git configs among them include or run, at any depth. A missing include in `home` is created
/// empty, since a job could otherwise create it.
pub fn add_git_references(mut settings: Vec<PathBuf>, home: &Path) -> Vec<PathBuf> {
    let mut pending = settings.clone();
    let mut visited = Vec::new();
    while let Some(file) = pending.pop() {
        let Some(physical) = file.canonicalize().ok().filter(|path| path.is_file() && !visited.contains(path)) else {
            continue;
        };
        visited.push(physical);
        for (written, is_include) in parse_git_paths(&read_settings(&file)) {
            let path = resolve_reference(written, &file, home);
            if is_include {
                if path.starts_with(home) {
                    let _ = fs::File::create_new(&path);
                }
                pending.push(path.clone());
            }
            settings.extend(path.exists().then_some(path));
        }
    }
    settings
}

/// The symbolic links that lead out of `directory`, down to `max_depth` levels, as a dotfile manager creates them.
pub fn list_outward_links(directory: &Path, max_depth: usize) -> Vec<PathBuf> {
    let Ok(root) = directory.canonicalize() else { return Vec::new() };
    let mut links = Vec::new();
    let mut pending = vec![(directory.to_owned(), 1)];
    while let Some((directory, depth)) = pending.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let Ok(file_type) = entry.file_type() else { continue };
            if file_type.is_symlink() {
                let is_outward = |target: PathBuf| !target.starts_with(&root) && !root.starts_with(&target);
                links.extend(entry.path().canonicalize().is_ok_and(is_outward).then(|| entry.path()));
            } else if file_type.is_dir() && depth < max_depth && entry.file_name() != ".git" {
                pending.push((entry.path(), depth + 1));
            }
        }
    }
    links
}

#[cfg(test)]
mod tests {
    use super::parse_git_paths;

    #[test]
    fn a_git_path_is_read_without_its_quotes_and_comment() {
        for (text, expected) in [
            ("[include]\r\n\tpath = a b ; local\r\n", &[("a b", true)][..]),
            ("[includeIf \"gitdir:[ab]/\"] PATH=\"~/c#\" # work\n", &[("~/c#", true)]),
            ("[include]\n# path = a\npath =\n[core]\nhooksPath = hooks", &[("hooks", false)]),
            ("[difftool \"own\"]\npath = /opt/own\n", &[("/opt/own", false)]),
        ] {
            assert_eq!(parse_git_paths(text), expected, "{text}");
        }
    }
}

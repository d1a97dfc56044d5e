//! Which files are changelogs, and where a linked changelog's text is.

use crate::util::files::Files;
use crate::util::paths::{get_directory, get_file_name, join_path};

const STEMS: &[&str] = &["changelog", "changes", "history", "news", "releasenotes", "releases", "whatsnew"];
const EXTENSIONS: &[&str] = &["", "md", "markdown", "rst", "txt", "rdoc", "adoc", "asciidoc"];
const MAX_LINK_DEPTH: usize = 8;

/// Whether the file name in `path` is a usual name of a changelog, in a markup that can be edited.
pub fn is_changelog_path(path: &str) -> bool {
    let name = get_file_name(path).to_lowercase();
    let (stem, extension) = name.split_once('.').unwrap_or((&name, ""));
    STEMS.contains(&stem.replace(['-', '_'], "").as_str()) && EXTENSIONS.contains(&extension)
}

/// The path of the file that holds the text of `path`: the target, if `path` is a symbolic link.
pub fn resolve_path(files: &dyn Files, path: &str) -> Result<String, String> {
    let outside = || format!("{path} links to a file outside the repository: set release.changelog to one inside");
    let mut resolved = join_path("", path).ok_or_else(outside)?;
    for _ in 0..MAX_LINK_DEPTH {
        let Some(target) = files.read_link(&resolved)? else { return Ok(resolved) };
        let is_tracked = |path: &String| !path.split('/').any(|name| name.eq_ignore_ascii_case(".git"));
        resolved = join_path(get_directory(&resolved), &target).filter(is_tracked).ok_or_else(outside)?;
    }
    Err(format!("{path} is a loop of symbolic links: set release.changelog to the file itself"))
}

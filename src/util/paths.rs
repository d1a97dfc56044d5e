//! Paths inside a repository: relative to its root, with `/` between components. The root is the empty string.

pub fn get_file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn get_directory(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// The text after the last `.` of the file's name, or the empty string.
pub fn get_extension(path: &str) -> &str {
    get_file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// The path of the file `name` in `directory`.
pub fn get_child_path(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.into() } else { format!("{directory}/{name}") }
}

/// The directories that contain `path`, innermost first, ending with the root.
pub fn list_ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(index, _)| &path[..index]).chain([""])
}

/// `path` relative to `directory`, if it is that directory or inside it.
pub fn strip_directory<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory)?;
    if directory.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// Resolves the relative `path` against `directory`. None if it is absolute or leaves the repository.
pub fn join_path(directory: &str, path: &str) -> Option<String> {
    if path.starts_with('/') {
        return None;
    }
    let mut components = Vec::new();
    for component in directory.split('/').chain(path.split('/')) {
        match component {
            "" | "." => {}
            ".." => drop(components.pop()?),
            _ => components.push(component),
        }
    }
    Some(components.join("/"))
}

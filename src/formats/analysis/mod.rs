//! What the paths and contents of a repository's files mean to the gate. No I/O.

pub mod check_scripts;
pub mod conflict_markers;
pub mod credentials;
pub mod test_files;

/// The last component of `path`.
fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The text after the last dot of the file name, or an empty string.
fn get_extension(path: &str) -> &str {
    get_file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Git's own test: a NUL byte near the start.
fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

//! Finds conflict markers, with any label and in any of git's conflict styles.

use super::{get_extension, is_binary};
use bstr::ByteSlice;
use std::collections::HashMap;

/// Git's default `conflict-marker-size`.
const DEFAULT_SIZE: usize = 7;

/// Formats in which a line of seven `=` is a syntax error, unless it underlines a title in a comment.
const CODE_EXTENSIONS: &[&str] = &[
    "c", "cc", "cjs", "cpp", "cs", "css", "go", "h", "hpp", "java", "js", "json", "jsx", "kt", "lock", "mjs", "php",
    "py", "rb", "rs", "scala", "sh", "sql", "swift", "toml", "ts", "tsx", "yaml", "yml",
];

/// A line that starts with a run of one marker character.
struct Marker<'a> {
    character: u8,
    size: usize,
    label: &'a [u8],
}

impl<'a> Marker<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let character = *line.first().filter(|first| b"<|=>".contains(first))?;
        let size = line.iter().take_while(|&&byte| byte == character).count();
        if size < 3 || line.get(size).is_some_and(|next| !next.is_ascii_whitespace()) {
            return None;
        }
        Some(Self { character, size, label: line[size..].trim_ascii() })
    }

    /// Whether it is a marker even without the rest of its conflict. A banner or a table row repeats its character.
    fn is_unambiguous(&self) -> bool {
        let is_decoration = self.label.last().is_none_or(|last| b"<|>".contains(last));
        self.size == DEFAULT_SIZE && self.character != b'=' && !is_decoration
    }
}

/// The lines of `content` that are conflict markers. Underlines in Markdown and reStructuredText are not.
pub fn find_conflict_markers<'a>(path: &str, content: &'a [u8]) -> Vec<&'a [u8]> {
    let has_candidates = ["<<<", ">>>>>>>", "|||||||", "======="].iter().any(|run| content.contains_str(run));
    if !has_candidates || is_binary(content) {
        return Vec::new();
    }
    let is_code = CODE_EXTENSIONS.contains(&get_extension(path));
    let lines: Vec<_> = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content).lines().collect();
    let is_title_at =
        |index: Option<usize>| index.and_then(|index| lines.get(index)).is_some_and(|line| is_title(line));
    let mut markers = Vec::new();
    // For each size of an open conflict: whether its separator has been seen.
    let mut open_conflicts = HashMap::new();
    for (index, &line) in lines.iter().enumerate() {
        let Some(marker) = Marker::parse(line) else { continue };
        let has_label = !marker.label.is_empty();
        let is_underline = is_title_at(index.checked_sub(1)) && !is_code;
        let mut is_marker = marker.is_unambiguous();
        match marker.character {
            b'<' if has_label || marker.size >= DEFAULT_SIZE && !is_underline => {
                open_conflicts.insert(marker.size, false);
            }
            b'=' if !has_label => {
                open_conflicts.entry(marker.size).and_modify(|has_separator| *has_separator = true);
                let is_beside_title = is_title_at(index.checked_sub(1)) || is_title_at(Some(index + 1));
                is_marker = is_code && marker.size == DEFAULT_SIZE && !is_beside_title;
            }
            b'>' => is_marker |= open_conflicts.remove(&marker.size) == Some(true),
            _ => {}
        }
        if is_marker {
            markers.push(line);
        }
    }
    markers
}

/// Whether `line` could be a title with an underline of `DEFAULT_SIZE` characters.
fn is_title(line: &[u8]) -> bool {
    let text = line.to_str_lossy();
    text.starts_with(char::is_uppercase)
        && text.chars().count() <= DEFAULT_SIZE
        && text.chars().all(|character| character.is_alphanumeric() || character == ' ')
}

/// Whether any line is in `markers` more often than in `old_markers`.
pub fn has_new_markers(markers: &[&[u8]], old_markers: &[&[u8]]) -> bool {
    let mut surplus = HashMap::new();
    for (lines, increment) in [(markers, 1), (old_markers, -1)] {
        for line in lines {
            *surplus.entry(line.to_vec()).or_insert(0_i64) += increment;
        }
    }
    surplus.values().any(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use super::{find_conflict_markers, has_new_markers};

    #[test]
    fn finds_markers_of_any_label_size_and_style() {
        for content in [
            "<<<<<<< HEAD\r\na\r\n=======\r\nb\r\n>>>>>>> topic\r\n",
            "<<<<<<<\na\n|||||||\no\n=======\nb\n>>>>>>>\n",
            "<<<<<<<<<<<< ours\na\n============\nb\n>>>>>>>>>>>> theirs\n",
            "<<<< ours\na\n====\nb\n>>>> theirs\n",
            "\u{feff}<<<<<<< Updated upstream\na\n",
            "b\n>>>>>>> 1a2b3c4 (Fix the parser)",
            "a\n||||||| merged common ancestors\no\n",
        ] {
            assert!(!find_conflict_markers("notes.md", content.as_bytes()).is_empty(), "{content}");
        }
        assert_eq!(find_conflict_markers("main.rs", b"a();\n=======\nb();\n"), [b"======="]);
    }

    #[test]
    fn ignores_underlines_banners_and_binary_files() {
        for (path, content) in [
            ("README.md", "A longer title\n=======\n\n||||||| a |\n"),
            ("index.rst", "Install\n<<<<<<<\n\nOptions\n=======\n\nLicense\n>>>>>>>\n"),
            ("module.py", "\"\"\"\nExample\n=======\n>>> run()\n\"\"\"\n"),
            ("banner.txt", ">>>>>>> START <<<<<<<\n    <<<<<<< indented\n"),
            ("image.png", "\0\n<<<<<<< HEAD\n"),
        ] {
            assert!(find_conflict_markers(path, content.as_bytes()).is_empty(), "{content}");
        }
    }

    #[test]
    fn only_additional_markers_are_new() {
        let marker: &[u8] = b"<<<<<<< HEAD";
        assert!(has_new_markers(&[marker, marker], &[marker]));
        assert!(!has_new_markers(&[marker], &[marker, marker]));
    }
}

//! The replacements of one edit, whose spans are all in the files as they were before it.

use crate::formats::release::spans::Span;
use crate::util::files::Files;
use crate::util::overlay::Overlay;
use crate::util::text::line_at;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Replacements(BTreeMap<String, Vec<(Span, String)>>);

impl Replacements {
    pub fn add(&mut self, path: &str, span: Span, text: impl Into<String>) {
        self.0.entry(path.into()).or_default().push((span, text.into()));
    }

    pub fn get_text(&self, path: &str, span: &Span) -> Option<&str> {
        self.0.get(path)?.iter().find(|(replaced, _)| replaced == span).map(|(_, text)| text.as_str())
    }

    /// Writes each file whose content changes. Nothing is written if two replacements conflict.
    pub fn apply(self, files: &mut Overlay) -> Result<(), String> {
        let mut edits = Vec::new();
        for (path, mut replacements) in self.0 {
            let text = files.read(&path)?.unwrap_or_default();
            replacements.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
            let mut edited = String::with_capacity(text.len());
            let mut previous: Option<&(Span, String)> = None;
            for replacement in &replacements {
                let (span, new) = replacement;
                let offset = previous.map_or(0, |(previous_span, _)| previous_span.end);
                if let Some((previous_span, other)) = previous.filter(|_| span.start < offset) {
                    if previous_span == span && other != new {
                        let line = line_at(&text, span.start);
                        return Err(format!(
                            "{path}, line {line} would become both {other} and {new}: list it in one package's `version_files`"
                        ));
                    }
                    // A template may match a part of what another entry replaces.
                    continue;
                }
                edited.extend([&text[offset..span.start], new]);
                previous = Some(replacement);
            }
            edited.push_str(&text[previous.map_or(0, |(span, _)| span.end)..]);
            if edited != text {
                edits.push((path, edited));
            }
        }
        for (path, text) in edits {
            files.write(&path, text);
        }
        Ok(())
    }
}

//! Joins the chunks of a stream into whole lines, in bounded memory.

/// A longer line is cut. No agent's usage or error event comes near it.
const MAX_LINE: usize = 1 << 20;

/// Joins chunks of a stream into whole lines.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
    skipping: bool,
}

impl Lines {
    /// The lines that `chunk` completes, each ending in a newline.
    pub fn push(&mut self, mut chunk: &[u8]) -> String {
        if self.skipping {
            let Some(end) = memchr::memchr(b'\n', chunk) else { return String::new() };
            chunk = &chunk[end + 1..];
            self.skipping = false;
        }
        let Some(end) = memchr::memrchr(b'\n', chunk) else {
            self.partial.extend(chunk);
            if self.partial.len() > MAX_LINE {
                // The cut falls between words, so that it can't leave half a secret unredacted.
                let word = self.partial[..MAX_LINE / 64].iter().rposition(|byte| b" \t\r\",".contains(byte));
                self.partial.truncate(word.unwrap_or(0));
                self.partial.extend(b" [line cut]");
                self.skipping = true;
                return self.finish();
            }
            return String::new();
        };
        self.partial.extend(&chunk[..=end]);
        String::from_utf8_lossy(&std::mem::replace(&mut self.partial, chunk[end + 1..].to_vec())).into_owned()
    }

    /// A last line that had no newline.
    pub fn finish(&mut self) -> String {
        let rest = std::mem::take(&mut self.partial);
        if rest.is_empty() { String::new() } else { String::from_utf8_lossy(&rest).into_owned() + "\n" }
    }
}

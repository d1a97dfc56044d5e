//! A command's output: stored within a cap, in constant memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

const HEAD: usize = 16 << 20;
const TAIL: usize = 1 << 20;

/// Keeps the first 16 MiB and the last 1 MiB. A full disk loses log text, never the job.
pub struct Log {
    file: File,
    written: usize,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Log {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create(path)?, written: 0, tail: VecDeque::new(), dropped: 0 })
    }

    pub fn write(&mut self, text: &str) {
        if self.written < HEAD {
            self.written += text.len();
            let _ = self.file.write_all(text.as_bytes());
            return;
        }
        self.tail.extend(text.as_bytes());
        let excess = self.tail.len().saturating_sub(TAIL);
        self.dropped += excess;
        self.tail.drain(..excess);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if self.dropped > 0 {
            let _ = writeln!(self.file, "[aidlc left out {} bytes here]", self.dropped);
        }
        let _ = self.file.write_all(self.tail.make_contiguous());
    }
}

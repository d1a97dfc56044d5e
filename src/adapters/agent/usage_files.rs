//! Follows the JSON-lines files in which a CLI keeps its usage. Only what a run appends is read.

use crate::util::lines::Lines;
use serde_json::Value;
use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub struct UsageFiles {
    root: PathBuf,
    /// Each file's length before the run, then as far as it has been read.
    offsets: HashMap<PathBuf, u64>,
    followed: HashMap<PathBuf, Lines>,
    next_search: Instant,
}

fn lengths(root: &Path) -> impl Iterator<Item = (PathBuf, u64)> {
    let entries = walkdir::WalkDir::new(root).max_depth(6).into_iter().flatten();
    let files = entries.filter(|entry| {
        entry.file_type().is_file() && entry.path().extension().is_some_and(|extension| extension == "jsonl")
    });
    files.filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?.len())))
}

impl UsageFiles {
    /// Must be made before the CLI starts.
    pub fn new(root: PathBuf) -> Self {
        Self { offsets: lengths(&root).collect(), root, followed: HashMap::new(), next_search: Instant::now() }
    }

    pub fn read(&mut self, is_last: bool, is_ours: impl Fn(&Path) -> bool, mut each_record: impl FnMut(&Value)) {
        let started = Instant::now();
        if is_last || started >= self.next_search {
            for (path, _) in
                lengths(&self.root).filter(|(path, length)| self.offsets.get(path) != Some(length) && is_ours(path))
            {
                self.followed.entry(path).or_default();
            }
            // With a long history, searching still takes only a twentieth of the time.
            self.next_search = started + started.elapsed() * 20;
        }
        let mut buffer = vec![0; 64 << 10];
        for (path, lines) in &mut self.followed {
            let offset = self.offsets.entry(path.clone()).or_default();
            let Some(mut file) = path.is_file().then(|| std::fs::File::open(path).ok()).flatten() else { continue };
            // A bounded share at each turn, so that a flood can't keep the supervisor from STOP.
            let mut fresh = match file.seek(SeekFrom::Start(*offset)) {
                Ok(_) => file.take(if is_last { 256 << 20 } else { 8 << 20 }),
                Err(_) => continue,
            };
            while let Ok(length @ 1..) = fresh.read(&mut buffer) {
                *offset += length as u64;
                let text = lines.push(&buffer[..length]);
                text.lines()
                    .filter(|line| line.contains("token"))
                    .filter_map(|line| serde_json::from_str(line).ok())
                    .for_each(|record| each_record(&record));
            }
        }
    }
}

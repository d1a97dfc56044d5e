//! Edited files on top of a commit's files, so that each edit sees those before it.

use super::files::Files;
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};

/// It reads each underlying file, and the listing, at most once.
pub struct Overlay<'a> {
    base: &'a dyn Files,
    edits: BTreeMap<String, String>,
    base_contents: RefCell<HashMap<String, Option<Vec<u8>>>>,
    base_paths: OnceCell<Result<Vec<String>, String>>,
}

impl<'a> Overlay<'a> {
    pub fn new(base: &'a dyn Files) -> Self {
        Self { base, edits: BTreeMap::new(), base_contents: RefCell::default(), base_paths: OnceCell::new() }
    }

    pub fn write(&mut self, path: &str, text: String) {
        self.edits.insert(path.trim_start_matches("./").into(), text);
    }

    /// The path and the new content of each file that was written, sorted by path.
    pub fn into_edits(self) -> Vec<(String, String)> {
        self.edits.into_iter().collect()
    }
}

impl Files for Overlay<'_> {
    fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let path = path.trim_start_matches("./");
        if let Some(text) = self.edits.get(path) {
            return Ok(Some(text.clone().into_bytes()));
        }
        if let Some(content) = self.base_contents.borrow().get(path) {
            return Ok(content.clone());
        }
        let content = self.base.bytes(path)?;
        self.base_contents.borrow_mut().insert(path.into(), content.clone());
        Ok(content)
    }

    fn read_link(&self, path: &str) -> Result<Option<String>, String> {
        self.base.read_link(path)
    }

    fn paths(&self) -> Result<Vec<String>, String> {
        let mut paths = self.base_paths.get_or_init(|| self.base.paths()).clone()?;
        let added: Vec<_> = self.edits.keys().filter(|path| !paths.contains(path)).cloned().collect();
        paths.extend(added);
        Ok(paths)
    }
}

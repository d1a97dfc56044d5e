//! Saves a world's remote and state directory as a relocatable fixture, and restores one.

use crate::support::github::GitHub;
use crate::support::{Ran, World, project_root};
use aidlc::model::Digest;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub const DATABASE: &str = "owner/state/state.db";
const REPOSITORIES: [(&str, &str); 2] = [("remote.git", "remote.pack"), ("owner/state/mirror.git", "mirror.pack")];
/// The database and the objects have files of their own. Hooks belong to the test, and the rest is disposable.
const EXCLUDED_PATHS: [&str; 7] = [
    DATABASE,
    "remote.git/objects/",
    "remote.git/hooks/",
    "owner/state/mirror.git/objects/",
    "owner/state/mirror.git/hooks/",
    "owner/state/http/",
    "owner/state/trash/",
];

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    empty_directories: Vec<String>,
    text_files: BTreeMap<String, String>,
    base64_files: BTreeMap<String, String>,
    /// The number, branch, head commit and draft flag of each open pull request.
    pull_requests: Vec<(u64, String, String, bool)>,
}

pub struct Fixture<'a> {
    pub name: &'a str,
    pub world: &'a World,
    pub github: Option<&'a GitHub>,
}

impl Fixture<'_> {
    fn get_path(&self, file_name: &str) -> PathBuf {
        project_root().join("tests/formats/1").join(self.name).join(file_name)
    }

    /// Each placeholder, with its value in this world.
    fn list_placeholders(&self) -> Vec<(&'static str, String)> {
        let mut placeholders = vec![("@ROOT@/", self.world.path("").display().to_string())];
        if let Some(github) = self.github {
            let url = github.model().url.clone();
            placeholders.push(("@URL_DIGEST@", Digest::of(format!("{url}/acme/widget.git")).0));
            placeholders.push(("@FORGE@", url));
        }
        placeholders
    }

    fn run_shell(&self, directory: &str, script: &str, file_name: &str) {
        Ran::of(self.world.command("sh", directory).args(["-ec", script, "sh"]).arg(self.get_path(file_name))).exits(0);
    }

    pub fn save(&self) {
        let placeholders = self.list_placeholders();
        let insert_placeholders = |text: String| {
            placeholders.iter().fold(text, |text, (placeholder, value)| text.replace(value, placeholder))
        };
        fs::create_dir_all(self.get_path("")).unwrap();
        let dump = Ran::of(self.world.command("sqlite3", "").args([DATABASE, ".dump"])).exits(0).stdout;
        fs::write(self.get_path("state.sql"), insert_placeholders(dump) + "PRAGMA user_version = 1;\n").unwrap();
        for (repository, pack) in REPOSITORIES {
            let script =
                "git cat-file --batch-all-objects --batch-check='%(objectname)' | git pack-objects -q --stdout >\"$1\"";
            self.run_shell(repository, script, pack);
        }

        let mut manifest = Manifest::default();
        let roots = ["remote.git", "owner/state", "attempts", "publishes"];
        for (path, content) in roots.into_iter().flat_map(|root| self.world.snapshot(root)) {
            let name = path.strip_prefix(self.world.path("")).unwrap().display().to_string();
            if EXCLUDED_PATHS.iter().any(|prefix| name.starts_with(prefix)) || name.ends_with(".sample") {
                continue;
            }
            if is_empty_directory(&path) {
                manifest.empty_directories.push(name);
            } else if path.is_file() {
                match String::from_utf8(content) {
                    Ok(text) => manifest.text_files.insert(name, text),
                    Err(error) => manifest.base64_files.insert(name, BASE64_STANDARD.encode(error.as_bytes())),
                };
            }
        }
        for pull in self.github.iter().flat_map(|github| github.model().pulls.clone()) {
            manifest.pull_requests.push((pull.number, pull.branch, pull.head, pull.draft));
        }
        let manifest = serde_json::to_string_pretty(&manifest).unwrap();
        fs::write(self.get_path("files.json"), insert_placeholders(manifest) + "\n").unwrap();
    }

    pub fn restore(&self) {
        let read_file = |file_name| {
            let text = fs::read_to_string(self.get_path(file_name)).unwrap();
            self.list_placeholders().iter().fold(text, |text, (placeholder, value)| text.replace(placeholder, value))
        };
        let manifest: Manifest = serde_json::from_str(&read_file("files.json")).unwrap();
        // A loose ref of the new world would hide the fixture's packed one.
        self.world.remove("remote.git/refs/heads/main");
        for name in manifest.empty_directories {
            fs::create_dir_all(self.world.path(&name)).unwrap();
        }
        for (name, text) in manifest.text_files {
            self.world.write(&name, text);
        }
        for (name, encoded) in manifest.base64_files {
            self.world.write(&name, BASE64_STANDARD.decode(encoded).unwrap());
        }
        for (repository, pack) in REPOSITORIES {
            self.run_shell(repository, "mkdir -p objects/info objects/pack; git unpack-objects -q <\"$1\"", pack);
        }
        rusqlite::Connection::open(self.world.path(DATABASE)).unwrap().execute_batch(&read_file("state.sql")).unwrap();
        for (number, branch, head, draft) in manifest.pull_requests {
            let mut model = self.github.unwrap().model();
            let pull = model.pulls.push_mut(Default::default());
            (pull.number, pull.branch, pull.head, pull.draft) = (number, branch, head, draft);
            pull.base = "main".into();
        }
    }
}

fn is_empty_directory(path: &Path) -> bool {
    fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

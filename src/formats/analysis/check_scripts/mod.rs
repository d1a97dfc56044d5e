//! Finds the repository's scripts that a check runs, directly or through other scripts.

mod invocation;
mod makefile;
mod shell;

use super::test_files::{is_test_case_file, is_test_file};
use super::{get_extension, get_file_name, is_binary};
use crate::model::PortResult;
use crate::util::paths::join_path;
use bstr::ByteSlice;
use invocation::{Invocation, classify_command};
use makefile::Makefile;
use std::collections::{BTreeMap, BTreeSet};

/// Bounds the work for scripts that are generated or hostile.
const MAX_PARSED_SCRIPTS: usize = 2000;
const MAX_DIRECTORIES: usize = 16;

/// The files of one commit.
pub trait ScriptSource {
    fn read_file(&self, path: &str) -> PortResult<Option<Vec<u8>>>;
    fn list_files(&self) -> PortResult<Vec<String>>;
}

/// Each script's content, by its path or, for a package script, by `PATH (scripts.NAME)`.
pub type Scripts = BTreeMap<String, Vec<u8>>;

/// Shell text that a check runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ShellText {
    text: String,
    /// The directories that a relative path may start at, the working directory first.
    directories: Vec<String>,
    /// The script file that holds the text, if any.
    file: Option<String>,
}

struct Search<'a> {
    source: &'a dyn ScriptSource,
    scripts: Scripts,
    pending: Vec<ShellText>,
}

pub fn find_scripts(commands: &[String], source: &dyn ScriptSource) -> PortResult<Scripts> {
    let mut search = Search { source, scripts: Scripts::new(), pending: Vec::new() };
    for command in commands {
        search.add_text(&command.replace("{worktree}", "."), "");
    }
    let mut visited = BTreeSet::new();
    while let Some(script) = search.pending.pop() {
        if visited.len() < MAX_PARSED_SCRIPTS && visited.insert(script.clone()) {
            search.visit_text(script)?;
        }
    }
    Ok(search.scripts)
}

/// The names of the modified scripts, in order. If there is none, those of the added and removed ones: a modified
/// script adds and removes what it runs, without a change to those files.
pub fn list_changed(old: &Scripts, new: &Scripts) -> Vec<String> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = names.into_iter().filter(|name| old.get(*name) != new.get(*name)).cloned();
    let (modified, added_or_removed): (Vec<_>, Vec<_>) =
        changed.partition(|name| old.contains_key(name) && new.contains_key(name));
    if modified.is_empty() { added_or_removed } else { modified }
}

/// The paths that `word` may mean. A prefix with an unknown value may be any of `directories`, or the root.
fn resolve_word(directories: &[String], word: &str) -> BTreeSet<String> {
    let (path, root) = match word.rsplit_once(shell::UNKNOWN) {
        Some((_, suffix)) => (suffix.trim_start_matches('/'), Some("")),
        None => (word, None),
    };
    directories.iter().map(String::as_str).chain(root).filter_map(|directory| join_path(directory, path)).collect()
}

/// Whether `path`, which the script `caller` runs, is the subject of a test and not part of the project's tooling.
fn is_code_under_test(path: &str, caller: &str) -> bool {
    const TOOLING_WORDS: &[&str] = &[
        "build", "check", "checks", "ci", "common", "env", "hack", "helper", "helpers", "lint", "script", "scripts",
        "setup", "tools", "verify",
    ];
    let is_sibling = path.contains('/') && join_path(path, "..") == join_path(caller, "..");
    let is_tooling = is_test_file(path) || path.split(['/', '.', '_', '-']).any(|word| TOOLING_WORDS.contains(&word));
    is_test_file(caller) && !is_sibling && !is_tooling
}

fn matches_glob(glob: &str, text: &str) -> bool {
    glob == text
        || glob.contains('*') && globset::Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(text))
}

impl Search<'_> {
    fn add_text(&mut self, text: &str, directory: &str) {
        self.pending.push(ShellText { text: text.into(), directories: vec![directory.into()], file: None });
    }

    /// Records the file at `path` as a script, and returns its content.
    fn record_file(&mut self, path: &str) -> PortResult<Option<Vec<u8>>> {
        let content = self.source.read_file(path)?;
        self.scripts.extend(content.clone().map(|content| (path.into(), content)));
        Ok(content)
    }

    fn visit_text(&mut self, mut script: ShellText) -> PortResult<()> {
        for invocation in shell::parse_commands(&script.text).iter().flat_map(|words| classify_command(words)) {
            match invocation {
                // A subshell or a condition may undo `cd`, so earlier directories remain candidates.
                Invocation::ChangeDirectory(word) => {
                    for directory in resolve_word(&script.directories, &word) {
                        if !script.directories.contains(&directory) && script.directories.len() < MAX_DIRECTORIES {
                            script.directories.push(directory);
                        }
                    }
                }
                Invocation::Inline(text) => {
                    self.pending.push(ShellText { text, ..script.clone() });
                }
                Invocation::File { path, is_shell } => {
                    for path in self.expand_globs(resolve_word(&script.directories, &path))? {
                        self.visit_file(&path, is_shell, &script)?;
                    }
                }
                Invocation::PackageScripts { directory, names, in_all_packages } => {
                    let mut manifests = resolve_word(&script.directories, &format!("./{directory}/package.json"));
                    if in_all_packages {
                        manifests.extend(self.expand_globs(["**/package.json".to_owned()].into())?);
                    }
                    for manifest in manifests {
                        self.visit_package(&manifest, &names)?;
                    }
                }
                Invocation::Make { directory, files, goals } => {
                    for directory in resolve_word(&script.directories, &directory) {
                        self.visit_makefile(&directory, &files, &goals)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn expand_globs(&self, paths: BTreeSet<String>) -> PortResult<BTreeSet<String>> {
        let (globs, mut paths): (BTreeSet<_>, BTreeSet<_>) = paths.into_iter().partition(|path| path.contains('*'));
        for glob in globs {
            if let Ok(glob) = globset::GlobBuilder::new(&glob).literal_separator(true).build() {
                let matcher = glob.compile_matcher();
                // A glob over test files selects tests, which work is expected to add and edit.
                let is_script = |path: &String| get_file_name(path) == "package.json" || !is_test_file(path);
                paths.extend(
                    self.source.list_files()?.into_iter().filter(|path| matcher.is_match(path) && is_script(path)),
                );
            }
        }
        Ok(paths)
    }

    fn visit_file(&mut self, path: &str, is_shell: bool, caller: &ShellText) -> PortResult<()> {
        let Some(content) = self.source.read_file(path)? else { return Ok(()) };
        let shebang = content.lines().next().filter(|line| line.starts_with(b"#!"));
        let is_shell = is_shell
            || shebang.map_or(["", "sh", "bash"].contains(&get_extension(path)), |line| line.contains_str("sh"));
        // Editing tests, or the code that they test, is ordinary work. A shell script that no other script file runs is
        // a check's entry point, whatever its name.
        let is_test = is_test_case_file(path) && (!is_shell || caller.file.is_some());
        if is_test || caller.file.as_deref().is_some_and(|caller| is_code_under_test(path, caller)) {
            return Ok(());
        }
        if is_shell && !is_binary(&content) {
            let mut directories = caller.directories.clone();
            directories.extend(join_path(path, "..").filter(|parent| !caller.directories.contains(parent)));
            self.pending.push(ShellText {
                text: content.to_str_lossy().into_owned(),
                directories,
                file: Some(path.into()),
            });
        }
        self.scripts.insert(path.into(), content);
        Ok(())
    }

    /// Records the entries of `manifest` that match `names`, with their `pre` and `post` scripts.
    fn visit_package(&mut self, manifest: &str, names: &[String]) -> PortResult<()> {
        let Some(content) = self.source.read_file(manifest)? else { return Ok(()) };
        let package: serde_json::Value =
            serde_json::from_str(crate::util::text::without_bom(&content.to_str_lossy())).unwrap_or_default();
        let directory = join_path(manifest, "..").unwrap_or_default();
        for (name, command) in package["scripts"].as_object().into_iter().flatten() {
            let main_names = [Some(name.as_str()), name.strip_prefix("pre"), name.strip_prefix("post")];
            let is_run = main_names.iter().flatten().any(|main| names.iter().any(|glob| matches_glob(glob, main)));
            if is_run && let Some(command) = command.as_str() {
                self.scripts.insert(format!("{manifest} (scripts.{name})"), command.into());
                self.add_text(command, &directory);
            }
        }
        Ok(())
    }

    /// The whole of a Makefile is the script, since any line can redefine a goal.
    fn visit_makefile(&mut self, directory: &str, files: &[String], goals: &[String]) -> PortResult<()> {
        let mut makefile = Makefile::default();
        makefile.includes.extend_from_slice(files);
        let mut visited = BTreeSet::new();
        while let Some(file) = makefile.includes.pop() {
            for path in self.expand_globs(resolve_word(&[directory.into()], &file))? {
                if visited.insert(path.clone())
                    && let Some(content) = self.record_file(&path)?
                {
                    makefile.parse(&content.to_str_lossy());
                }
            }
        }
        for line in makefile.list_recipe_lines(goals) {
            self.add_text(&line, directory);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{ScriptSource, find_scripts};
    use crate::model::PortResult;

    const FILES: &[(&str, &str)] = &[
        ("check.sh", "set -e\n. \"$(dirname \"$0\")/ci/lib.sh\"\ngrep -q x README.md\nsh check.sh\n"),
        ("ci/lib.sh", "for file in tests/*.sh; do sh \"$file\"; done\n"),
        ("ci/lint.py", "print('sh check.sh')\n"),
        ("README.md", "x\n"),
        ("scripts/test", "#!/usr/bin/env bash\ncd \"$(dirname \"$0\")/../web\" && npm run build\n"),
        ("test.sh", ". ./app.sh; sh app_test.sh; python3 ci/lint.py\n"),
        ("app.sh", "true\n"),
        ("app_test.sh", "true\n"),
        ("tests/parser.sh", "true\n"),
        ("tests/test_sum.py", "assert True\n"),
        ("Makefile", "include rules.mk\nPY ?= python3\ntest: lint\n\t@cargo test\ndocs:\n\tsh check.sh\n"),
        ("rules.mk", "lint:\n\t$(PY) ci/lint.py\n"),
        (
            "package.json",
            r#"{"scripts": {"pretest": "run-s lint:*", "test": "npm run -s unit", "unit": "node --test tests/",
                "lint:py": "python3 ci/lint.py", "start": "sh check.sh"}}"#,
        ),
        ("web/package.json", r#"{"scripts": {"build": "tsc", "postbuild": "true"}}"#),
    ];

    struct Fixture;

    impl ScriptSource for Fixture {
        fn read_file(&self, path: &str) -> PortResult<Option<Vec<u8>>> {
            Ok(FILES.iter().find(|(name, _)| *name == path).map(|(_, content)| content.as_bytes().to_vec()))
        }

        fn list_files(&self) -> PortResult<Vec<String>> {
            Ok(FILES.iter().map(|&(name, _)| name.into()).collect())
        }
    }

    #[test]
    fn follows_each_kind_of_script() {
        let web_build = "web/package.json (scripts.build), web/package.json (scripts.postbuild)";
        for (command, expected) in [
            ("bash -euo pipefail check.sh", "check.sh, ci/lib.sh"),
            ("sh -c 'cd ci && uv run python3.14 -u lint.py'", "ci/lint.py"),
            ("CI=1 ./scripts/test", &format!("scripts/test, {web_build}")),
            ("make -j 4 test", "Makefile, ci/lint.py, rules.mk"),
            ("sh test.sh", "ci/lint.py, test.sh"),
            ("make", "Makefile, ci/lint.py, rules.mk"),
            (
                "npm test",
                "ci/lint.py, package.json (scripts.lint:py), package.json (scripts.pretest), \
                 package.json (scripts.test), package.json (scripts.unit)",
            ),
            ("pnpm -r build", web_build),
            ("npm --prefix web run build", web_build),
            ("python3 tests/test_sum.py; python3 -m pytest ci/lint.py; cat check.sh; sh /check.sh; sh ../check.sh", ""),
            ("sh \"$(`'", ""),
        ] {
            let names: Vec<_> = find_scripts(&[command.into()], &Fixture).unwrap().into_keys().collect();
            assert_eq!(names.join(", "), expected, "{command}");
        }
    }
}

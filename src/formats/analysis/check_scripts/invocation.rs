//! Classifies one simple command by the repository's scripts that it runs.

use super::shell::UNKNOWN;
use crate::formats::analysis::get_file_name;

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash", ".", "source"];
const INTERPRETERS: &[&str] =
    &["python", "pypy", "node", "tsx", "ts-node", "zx", "ruby", "perl", "php", "lua", "pwsh", "Rscript", "elixir"];
const SCRIPT_EXTENSIONS: &[&str] = &[".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"];
const DIRECTORY_OPTIONS: &[&str] = &["-C", "--directory", "--prefix", "--cwd", "--dir"];
const FILE_OPTIONS: &[&str] = &["-f", "--file", "--makefile", "--justfile"];
const WORKSPACE_OPTIONS: &[&str] = &["-w", "--workspace", "--filter", "-F"];

#[derive(Debug, PartialEq)]
pub enum Invocation {
    ChangeDirectory(String),
    /// The argument of `sh -c`.
    Inline(String),
    /// A file that is run. `is_shell` is false where only its content can tell.
    File {
        path: String,
        is_shell: bool,
    },
    /// Entries of `scripts` in package.json, as names or globs.
    PackageScripts {
        directory: String,
        names: Vec<String>,
        in_all_packages: bool,
    },
    /// Goals of a Makefile, which may have any of the names in `files`.
    Make {
        directory: String,
        files: Vec<String>,
        goals: Vec<String>,
    },
}

/// A command's arguments, split into options with values and operands.
struct Arguments<'a> {
    words: &'a [String],
    operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    fn parse(words: &'a [String]) -> Self {
        let takes_value = |word: &str| [DIRECTORY_OPTIONS, FILE_OPTIONS, WORKSPACE_OPTIONS].concat().contains(&word);
        let mut operands = Vec::new();
        let mut previous = "";
        for word in words.iter().take_while(|word| *word != "--") {
            if !word.starts_with('-') && !word.contains('=') && !takes_value(previous) && word.parse::<u32>().is_err() {
                operands.push(word.as_str());
            }
            previous = word;
        }
        Self { words, operands }
    }

    fn get_option(&self, names: &[&str]) -> Option<String> {
        self.words.iter().enumerate().find_map(|(index, word)| match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => Some(value.into()),
            None if names.contains(&word.as_str()) => self.words.get(index + 1).cloned(),
            _ => None,
        })
    }

    fn has_word(&self, candidates: &[&str]) -> bool {
        self.words.iter().any(|word| candidates.contains(&word.as_str()))
    }

    fn get_directory(&self) -> String {
        self.get_option(DIRECTORY_OPTIONS).unwrap_or_default()
    }
}

pub fn classify_command(words: &[String]) -> Vec<Invocation> {
    let [program, words @ ..] = words else { return Vec::new() };
    let arguments = Arguments::parse(words);
    let name = get_file_name(program);
    let select_files = |paths: &[&str], is_shell| -> Vec<_> {
        paths.iter().map(|&path| Invocation::File { path: path.into(), is_shell }).collect()
    };
    let select_scripts = |names: &[&str], in_all_packages| {
        let names = names.iter().map(|&name| name.into()).collect();
        vec![Invocation::PackageScripts { directory: arguments.get_directory(), names, in_all_packages }]
    };
    let select_goals = |default_files: &[&str]| {
        let files = match arguments.get_option(FILE_OPTIONS) {
            Some(file) => vec![file],
            None => default_files.iter().map(|&file| file.into()).collect(),
        };
        let goals = arguments.operands.iter().map(|&goal| goal.into()).collect();
        vec![Invocation::Make { directory: arguments.get_directory(), files, goals }]
    };
    let mut invocations = match name {
        "cd" | "pushd" => words.last().cloned().map(Invocation::ChangeDirectory).into_iter().collect(),
        "make" | "gmake" => select_goals(&["GNUmakefile", "makefile", "Makefile"]),
        "just" => select_goals(&["justfile", "Justfile", ".justfile"]),
        "task" => select_files(&["Taskfile.yml", "Taskfile.yaml"], false),
        "rake" => select_files(&["Rakefile"], false),
        "tox" => select_files(&["tox.ini"], false),
        "nox" => select_files(&["noxfile.py"], false),
        "npm" | "pnpm" | "yarn" | "bun" => classify_package_manager(&arguments),
        "node" if arguments.get_option(&["--run"]).is_some() => {
            select_scripts(&[&arguments.get_option(&["--run"]).unwrap_or_default()], false)
        }
        "npm-run-all" | "run-s" | "run-p" => select_scripts(&arguments.operands, false),
        "turbo" | "lerna" | "nx" => select_scripts(&arguments.operands, true),
        "concurrently" => words.iter().map(|word| Invocation::Inline(word.replacen("npm:", "npm run ", 1))).collect(),
        "deno" | "go" if arguments.operands.first() == Some(&"run") => select_files(&arguments.operands[1..], false),
        _ if SHELLS.contains(&name) => classify_shell(words),
        _ if INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_numeric() || c == '.')) => {
            classify_interpreter(&arguments)
        }
        // A variable usually names an interpreter.
        _ if program.ends_with(UNKNOWN) => classify_interpreter(&arguments),
        _ => Vec::new(),
    };
    if program.contains('/') || has_script_extension(program) {
        invocations.extend(select_files(&[program], false));
    }
    invocations
}

fn has_script_extension(path: &str) -> bool {
    SCRIPT_EXTENSIONS.iter().any(|extension| path.ends_with(extension))
}

fn classify_shell(words: &[String]) -> Vec<Invocation> {
    let mut is_inline = false;
    let mut words = words.iter();
    while let Some(word) = words.next() {
        if !word.starts_with(['-', '+']) {
            let path = word.clone();
            return vec![if is_inline { Invocation::Inline(path) } else { Invocation::File { path, is_shell: true } }];
        }
        if !word.starts_with("--") {
            is_inline |= word.contains('c');
            if word.ends_with(['o', 'O']) {
                words.next();
            }
        }
    }
    Vec::new()
}

/// The operands of a test runner, such as `node --test` or `python -m pytest`, are tests and not scripts.
fn classify_interpreter(arguments: &Arguments) -> Vec<Invocation> {
    let path = if let Some(module) = arguments.get_option(&["-m"]) {
        if ["tox", "nox"].contains(&module.as_str()) {
            return classify_command(&[module]);
        }
        Some(format!("{}.py", module.replace('.', "/")))
    } else if arguments.has_word(&["--test", "--check"]) {
        None
    } else {
        let operands = &arguments.operands;
        operands.iter().find(|operand| has_script_extension(operand)).or(operands.first()).map(|&path| path.into())
    };
    path.map(|path| Invocation::File { path, is_shell: false }).into_iter().collect()
}

fn classify_package_manager(arguments: &Arguments) -> Vec<Invocation> {
    let names: &[&str] = match &arguments.operands[..] {
        ["exec" | "dlx" | "x", ..] => {
            let command = arguments.words.iter().skip_while(|word| !["exec", "dlx", "x"].contains(&word.as_str()));
            return classify_command(
                &command.skip(1).skip_while(|word| word.starts_with('-')).cloned().collect::<Vec<_>>(),
            );
        }
        [] | ["ci" | "install" | "i", ..] => &["install", "prepare"],
        ["t" | "tst", ..] => &["test"],
        ["cit" | "it" | "install-test" | "install-ci-test", ..] => &["install", "prepare", "test"],
        ["workspace" | "workspaces", .., name] | ["run" | "run-script", name, ..] | [name, ..] => &[*name],
    };
    let in_all_packages = arguments.get_option(WORKSPACE_OPTIONS).is_some()
        || arguments.has_word(&["workspace", "workspaces", "--workspaces", "-ws", "--ws", "-r", "--recursive"]);
    let files = names.iter().filter(|name| has_script_extension(name));
    let mut invocations: Vec<_> = files.map(|&path| Invocation::File { path: path.into(), is_shell: false }).collect();
    let names = names.iter().map(|&name| name.into()).collect();
    invocations.push(Invocation::PackageScripts { directory: arguments.get_directory(), names, in_all_packages });
    invocations
}

//! `demo`: the real loop, git and checks on a scratch repository, with a shell script as the agent.

use super::output::{BOLD, Page, say};
use super::{list, run};
use crate::adapters::git::Git;
use crate::app::App;
use crate::config::quote;
use crate::model::ErrorContext;
use crate::model::error::{Error, Result};
use crate::rules::Intake;
use crate::scheduler::Mode;
use std::{fs, path::Path, path::PathBuf};

const CONFIG_PATH: &str = ".aidlc/config.toml";
const CONFIG: &str = include_str!("demo/config.toml");
const FILES: &[(&str, &str)] = &[
    (CONFIG_PATH, CONFIG),
    (".aidlc/agent.sh", include_str!("demo/agent.sh")),
    (".gitignore", ".aidlc/\n"),
    ("VERSION", "0.1.0\n"),
    ("greet.sh", "greet() { echo \"Hello, $1\"; }\n"),
    (
        "test.sh",
        ". ./greet.sh\nexpect() { [ \"$1\" = \"$2\" ] || { echo \"FAIL: got '$1', expected '$2'\"; exit 1; }; }\n. ./greet_test.sh\n",
    ),
    ("greet_test.sh", "expect \"$(greet world)\" \"Hello, world\"\n"),
];

/// Title, extra front matter and criterion. The script acts on each item's number.
const ITEMS: &[(&str, &str, &str)] = &[
    ("Say goodbye", "type: feature", "`farewell world` prints `Goodbye, world`"),
    ("Add shouting", "type: feature", "`shout world` prints `HELLO, WORLD`"),
    ("Document shouting", "type: docs\npriority: high\ndependencies: [2]\ndocs: README.md", "The README shows `shout`"),
    ("Greet in French", "type: feature", "`greet` speaks French, and the tests still pass"),
    ("Rewrite everything", "priority: low\nbudget_usd: 1", "Everything is rewritten"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Where to make the repository [default: a new temporary folder]
    folder: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let folder = match args.folder {
        Some(folder) if fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) => {
            return Err(Error::usage(format!("{} is not empty", folder.display())).hint("name a new folder, or none"));
        }
        Some(folder) => folder,
        None => crate::adapters::scratch::create_directory("demo")?.keep(),
    };
    create_repository(&folder)?;
    let app = App::load(Some(&folder.join(CONFIG_PATH)), json)?;
    let app = App { print_event: super::output::event, ..app };
    let heading = |text: &str| !json && Page::default().add(BOLD, format!("{text}\n")).print();

    if heading("The backlog") {
        list::run(&app)?;
    }
    heading("\nThe loop, with a scripted agent and pretend dollars");
    run::drive(&app, app.create_scheduler()?, Mode::UntilIdle, Intake::Any, true, &|| ())?;
    heading("\nThe result");
    list::run(&app)?;
    if heading("\nThe repository is yours to look at") {
        let program = std::env::current_exe().map_or("aidlc".into(), |path| quote(&path.display().to_string()));
        say(format!(
            "  cd {}\n  git log --oneline --decorate\n  cat CHANGELOG.md .aidlc/state/holds/4.md\n  {program} status",
            quote(&folder.display().to_string())
        ));
    }
    Ok(())
}

fn create_repository(folder: &Path) -> Result<()> {
    let items = (1..).zip(ITEMS).map(|(id, (title, extra, criterion))| {
        let path = format!("backlog/{id}-{}.md", title.to_lowercase().replace(' ', "-"));
        (path, format!("---\ntitle: {title}\nstatus: ready\n{extra}\n---\n## Acceptance criteria\n- [ ] {criterion}\n"))
    });
    for (path, content) in FILES.iter().map(|&(path, content)| (path.into(), content.into())).chain(items) {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, content))
            .context(format_args!("write {}", path.display()))?;
    }
    // The scripted agent is aidlc's own, so it needs no isolation.
    if crate::adapters::isolation::find_isolation_problem().is_some() {
        let config = format!("{CONFIG}\n[workspace]\nisolation = \"none\"\n");
        fs::write(folder.join(CONFIG_PATH), config).context(format_args!("write {CONFIG_PATH}"))?;
    }
    let commands: [&[&str]; 8] = [
        &["init", "--quiet", "--initial-branch=main"],
        &["config", "user.name", "aidlc demo"],
        &["config", "user.email", "demo@localhost"],
        &["config", "commit.gpgsign", "false"],
        &["config", "tag.gpgsign", "false"],
        &["add", "--all"],
        &["commit", "--quiet", "--message", "Start the greeter"],
        &["tag", "v0.1.0"],
    ];
    Ok(commands.iter().try_for_each(|args| Git::isolated(folder).args(*args).run())?)
}

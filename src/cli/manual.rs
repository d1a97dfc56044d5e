//! `completions` and `man`, and the command reference, all made from the command line's definition.

use super::Cli;
use clap::CommandFactory;

pub fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "aidlc", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

pub fn man() -> String {
    let mut page = Vec::new();
    let _ = clap_mangen::Man::new(Cli::command()).render(&mut page);
    String::from_utf8_lossy(&page).into_owned()
}

/// The text of `docs/commands.md`.
pub fn reference() -> String {
    fn add(page: &mut String, command: &mut clap::Command) {
        let help = command.clone().term_width(100).render_help().to_string();
        let lines: Vec<_> = help.lines().map(str::trim_end).collect();
        *page += &format!("\n## {}\n\n```text\n{}\n```\n", command.get_bin_name().unwrap_or("aidlc"), lines.join("\n"));
        command
            .get_subcommands_mut()
            .filter(|command| !command.is_hide_set() && command.get_name() != "help")
            .for_each(|command| add(page, command));
    }
    let mut page = "# Commands\n\nGenerated from `--help` by `UPDATE_DOCS=1 cargo test reference`.\n".to_owned();
    let mut root = Cli::command();
    root.build();
    // Said once, at the top.
    fn hide_shared(command: clap::Command) -> clap::Command {
        command
            .mut_args(|arg| {
                if ["config", "json", "verbose", "help"].contains(&arg.get_id().as_str()) {
                    arg.hide(true)
                } else {
                    arg
                }
            })
            .mut_subcommands(hide_shared)
    }
    add(&mut page, &mut root.mut_subcommands(hide_shared));
    page
}

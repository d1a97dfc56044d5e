//! `release now`, `release resume` and `release abandon`.

use super::output::say;
use super::{release_preview, run};
use crate::app::App;
use crate::model::error::{Exit, Result};
use crate::rules::{Intake, commands::release};
use crate::scheduler::Mode;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Release everything that is merged and not yet released
    Now {
        /// Print each tag, its notes and the diff of the release commit, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// After a halt, run only the steps that are not done
    Resume {
        /// Whether `release.publish` did publish; needed only when a crash left that unknown
        #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
        published: Option<bool>,
        #[command(flatten)]
        whose: Whose,
    },
    /// After a halt, give the version up; a tag that was pushed stays
    Abandon(Whose),
}

#[derive(clap::Args)]
pub struct Whose {
    /// Take the lane from a machine that is gone for good
    #[arg(long)]
    take_over: bool,
}

pub fn run(app: &App, action: Action) -> Result<Exit> {
    if matches!(action, Action::Now { dry_run: true }) {
        return release_preview::print_preview(app);
    }
    // Taken first, so that no other run reads the ledger between its change and the state's.
    let lock = run::take_run_lock(app)?;
    let scheduler = match action {
        Action::Now { .. } => app.run_command(release::request_release)?,
        Action::Resume { published, whose } => {
            app.run_command(|ctx| release::resume_release(ctx, whose.take_over, published))?
        }
        Action::Abandon(whose) => {
            return app.run_command(|ctx| release::abandon_release(ctx, whose.take_over)).map(|_| Exit::Fine);
        }
    };
    if lock.is_none() {
        say("The run that is in progress will make the release.");
        return Ok(Exit::Fine);
    }
    run::drive_with_reload(app, scheduler, Mode::UntilIdle, Intake::Nothing, false)
}

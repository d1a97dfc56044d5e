//! `approve`.

use super::actor::Actor;
use crate::app::App;
use crate::model::ItemId;
use crate::model::error::Result;
use crate::rules::commands;

#[derive(clap::Args)]
pub struct Args {
    id: ItemId,
    /// Which competitor's work, where the item has several slots
    #[arg(long, value_name = "N")]
    slot: Option<u8>,
    #[command(flatten)]
    actor: Actor,
}

pub fn run(app: &App, args: Args) -> Result<()> {
    let mut scheduler = app.create_scheduler()?;
    let by = args.actor.permitted(&mut scheduler)?;
    scheduler.run_command(|ctx| commands::item::approve(ctx, ctx.state.meant_by(&args.id), args.slot, &by)).map(drop)
}

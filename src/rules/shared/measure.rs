//! Measures work for the gate.

use super::agreement;
use crate::model::{ChangeKind, Changeset, Inspection, Item, Origin, Packet, Role};
use crate::ports::requests::{Inspect, ListChangedScripts, ListItems};
use crate::rules::context::{Context, RuleResult};

/// Measures the work and, for a planner, reads the items that it added.
pub fn measure_work(ctx: Context, packet: &Packet, work: Changeset) -> RuleResult<Inspection> {
    let mut measured = ctx.query(Inspect(work))?.clone();
    let mut commands: Vec<_> = packet.checks.iter().map(|check| check.command.clone()).collect();
    commands.extend(ctx.config.checks.values().map(ToString::to_string));
    commands.sort();
    commands.dedup();
    measured.changed_check_scripts = ctx.query(ListChangedScripts(work, commands))?.clone();
    measured.defects.extend(agreement::list_version_edits(ctx, work)?);
    if packet.role == Role::Planner {
        let catalog = ctx.query(ListItems(work.commit))?;
        let is_added = |item: &Item| {
            measured
                .files
                .iter()
                .any(|file| file.kind == ChangeKind::Added && item.origin == Origin::File(file.path.clone()))
        };
        let added = catalog.items().iter().filter(|item| is_added(item));
        measured.children = added.map(|item| Item { waits: catalog.broken_link(item), ..Item::clone(item) }).collect();
    }
    Ok(measured)
}

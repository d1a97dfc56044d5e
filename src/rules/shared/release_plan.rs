//! Which packages a candidate releases, and in which order.

use super::{stamp, tool_plan};
use crate::config::Package;
use crate::formats::release::package_graph::excludes_version;
use crate::model::tag_pattern::parse_tag;
use crate::model::{
    Change, CommitNote, Execution, ItemType, Oid, PackageRequirement, QueuePosition, ReleasePlan, VersionBump,
};
use crate::policy::{package_order, release};
use crate::ports::requests::{ListUnchangedDirectories, ReadRequirements};
use crate::rules::context::{Context, RuleResult};
use std::collections::{BTreeMap, BTreeSet};

/// The inner error says why a package has no single next version.
type PlanResult<T> = RuleResult<Result<T, String>>;

/// Whether no other version of any planned package has been used since `plan` was computed.
pub fn are_versions_unused(ctx: Context, plan: &ReleasePlan, position: &QueuePosition) -> RuleResult<bool> {
    'tags: for tag in plan.list_tags() {
        // Of packages that share a version, one with changes has decided it.
        let mut bumps: Vec<_> = plan.list_bumps().iter().filter(|bump| bump.tag == tag).collect();
        bumps.sort_by_key(|bump| bump.changes.is_empty());
        for bump in bumps {
            let Some(package) = ctx.config.release.find_package(bump.package.as_deref()) else { return Ok(false) };
            if stamp::is_next_version(ctx, &package, bump, position)? {
                continue 'tags;
            }
        }
        return Ok(false);
    }
    Ok(true)
}

/// Whether the execution's candidate still carries the plan that it should.
pub fn is_plan_current(ctx: Context, execution: &Execution, position: &QueuePosition) -> RuleResult<bool> {
    let needs_stamp = release::needs_stamp(execution, ctx.config);
    match (execution.stamp(), &execution.candidate) {
        (Some(plan), _) => Ok(needs_stamp && are_versions_unused(ctx, plan, position)?),
        // The project's own tool makes no release without a fragment.
        (None, Some(candidate)) if needs_stamp => {
            Ok(tool_plan::list_pending_packages(ctx, candidate.commit)? == Some(&Ok(Vec::new())))
        }
        (None, _) => Ok(!needs_stamp),
    }
}

/// The plan that a release of the execution's work would have. None if there is nothing to release.
/// `content` is the work merged with `position.parent`.
pub fn compute_plan(
    ctx: Context,
    execution: &Execution,
    position: &QueuePosition,
    content: Oid,
) -> PlanResult<Option<ReleasePlan>> {
    match tool_plan::list_pending_packages(ctx, content)? {
        Some(Ok(pending)) => return tool_plan::compute_provisional_plan(ctx, pending, position),
        Some(Err(problem)) => return Ok(Err(problem.clone())),
        None => {}
    }
    let packages = ctx.config.release.list_packages();
    let own_change = stamp::describe_own_change(execution);
    if ctx.config.release.packages.is_empty() {
        let bump = stamp::compute_package_bump(ctx, &packages[0], position, own_change.as_ref(), false)?;
        return Ok(bump.map(|bump| bump.map(|bump| ReleasePlan::new(bump, []))));
    }
    let requirements = match ctx.query(ReadRequirements(content, packages.clone()))? {
        Ok(requirements) => requirements,
        Err(problem) => return Ok(Err(problem.clone())),
    };
    let requested = list_requested_packages(ctx, execution, &packages);
    let own_change = own_change.as_ref().map(|change| (change, &requested));
    let released_paths = list_released_paths(ctx, &packages, position)?;
    let planner = Planner { ctx, packages: &packages, requirements, position, own_change, released_paths };
    Ok(planner.select_bumps(&requested)?.map(|bumps| planner.arrange_plan(bumps)))
}

/// The item's packages. A stamp-only execution has those of the merged items that are owed a release, or all.
fn list_requested_packages(ctx: Context, execution: &Execution, packages: &[Package]) -> BTreeSet<usize> {
    let queue = &ctx.state.queue;
    if !execution.item().is_stamp() {
        return release::list_changed_packages(execution, packages, ctx.config);
    }
    if queue.release_wanted || queue.releases_all_packages && ctx.state.find_execution(&execution.id).is_some() {
        return (0..packages.len()).collect();
    }
    let owed = ctx.state.executions.iter().filter(|merged| release::is_owed_release(merged, ctx.config));
    owed.flat_map(|merged| release::list_changed_packages(merged, packages, ctx.config)).collect()
}

/// The paths of the packages that are exactly as at their highest tag. It takes one query, and spares each of those
/// packages a reading of its history.
fn list_released_paths<'a>(
    ctx: Context<'a>,
    packages: &[Package],
    position: &QueuePosition,
) -> RuleResult<&'a [String]> {
    let ahead = position.ahead.iter().filter_map(|candidate| Some((candidate.stamp.as_ref()?, candidate.commit)));
    let pending = ahead.flat_map(|(plan, commit)| plan.list_tags().into_iter().map(move |tag| (tag, commit)));
    let pending: Vec<_> = pending.collect();
    let tags = &ctx.get_refs()?.tags;
    let mut commits_by_pattern = BTreeMap::new();
    let mut releases = Vec::new();
    for package in packages {
        let commit = commits_by_pattern.entry(&package.tag).or_insert_with(|| {
            let all = tags.iter().map(|(tag, &commit)| (tag.as_str(), commit)).chain(pending.iter().copied());
            all.filter_map(|(tag, commit)| Some((parse_tag(&package.tag, tag)?, commit)))
                .max()
                .map(|(_, commit)| commit)
        });
        releases.extend(commit.map(|commit| (package.path.clone(), commit)));
    }
    Ok(ctx.query(ListUnchangedDirectories(position.parent, releases))?)
}

struct Planner<'a> {
    ctx: Context<'a>,
    packages: &'a [Package],
    requirements: &'a [PackageRequirement],
    position: &'a QueuePosition<'a>,
    /// The item's commit, and the indexes of the packages that it changes.
    own_change: Option<(&'a CommitNote, &'a BTreeSet<usize>)>,
    released_paths: &'a [String],
}

impl Planner<'_> {
    /// The bump of each package to release, by index: the `requested` ones that have changes, their direct and
    /// indirect dependencies that have changes, and the dependents whose requirement must change.
    fn select_bumps(&self, requested: &BTreeSet<usize>) -> PlanResult<BTreeMap<usize, VersionBump>> {
        let mut bumps = BTreeMap::new();
        let mut pending: Vec<_> = requested.iter().map(|&index| (index, false)).collect();
        let mut visited = BTreeSet::new();
        while let Some((index, is_forced)) = pending.pop() {
            if !visited.insert((index, is_forced)) {
                continue;
            }
            let runtime_edges = self.requirements.iter().filter(|edge| edge.dependent == index && !edge.is_development);
            pending.extend(runtime_edges.map(|edge| (edge.dependency, false)));
            if bumps.contains_key(&index) {
                continue;
            }
            let group = match self.compute_group(index, is_forced)? {
                Ok(group) => group,
                Err(problem) => return Ok(Err(problem)),
            };
            for (member, bump) in group {
                pending.push((member, false));
                pending.extend(self.list_excluding_edges(member, &bump).map(|edge| (edge.dependent, true)));
                bumps.insert(member, bump);
            }
        }
        Ok(Ok(bumps))
    }

    /// A bump for each package that shares the version of the one at `index`, or none if it is not to be released.
    fn compute_group(&self, index: usize, is_forced: bool) -> PlanResult<Vec<(usize, VersionBump)>> {
        let members = (0..self.packages.len()).filter(|&member| self.packages[member].tag == self.packages[index].tag);
        let mut own_bumps = BTreeMap::new();
        for member in members.clone() {
            let package = &self.packages[member];
            let own_change = self.own_change.filter(|(_, changed)| changed.contains(&member)).map(|(change, _)| change);
            let forces_patch = own_change.is_some() || is_forced && member == index;
            if !forces_patch && self.released_paths.contains(&package.path) {
                continue;
            }
            match stamp::compute_package_bump(self.ctx, package, self.position, own_change, forces_patch)? {
                Ok(bump) => own_bumps.extend(bump.map(|bump| (member, bump))),
                Err(problem) => return Ok(Err(format!("{}: {problem}", package.name.as_deref().unwrap_or_default()))),
            }
        }
        let Some(highest) = own_bumps.values().max_by_key(|bump| &bump.version) else { return Ok(Ok(Vec::new())) };
        let create_bump = |member: usize| {
            let changes = own_bumps.get(&member).map(|bump| bump.changes.clone()).unwrap_or_default();
            (member, VersionBump { package: self.packages[member].name.clone(), changes, ..highest.clone() })
        };
        Ok(Ok(members.map(create_bump).collect()))
    }

    /// The requirements on the package at `index` that exclude its new version.
    fn list_excluding_edges(&self, index: usize, bump: &VersionBump) -> impl Iterator<Item = &PackageRequirement> {
        self.requirements.iter().filter(move |edge| {
            edge.dependency == index && edge.range.as_ref().is_some_and(|range| excludes_version(range, &bump.version))
        })
    }

    /// Notes each changed requirement among its dependent's changes, and puts the bumps in dependency order.
    fn arrange_plan(&self, mut bumps: BTreeMap<usize, VersionBump>) -> Option<ReleasePlan> {
        let mut updates = BTreeSet::new();
        for (&index, bump) in &bumps {
            let text = format!("Update {} to {}", bump.package.as_deref().unwrap_or_default(), bump.version);
            let dependents = self.list_excluding_edges(index, bump).map(|edge| edge.dependent);
            let independent = dependents.filter(|&dependent| self.packages[dependent].tag != self.packages[index].tag);
            updates.extend(independent.map(|dependent| (dependent, text.clone())));
        }
        for (dependent, text) in updates {
            bumps
                .entry(dependent)
                .and_modify(|bump| bump.changes.push(Change { kind: ItemType::Chore, text, item: None }));
        }
        let order = package_order::sort_by_dependency(bumps.keys().copied().collect(), self.requirements);
        ReleasePlan::from_bumps(order.iter().filter_map(|index| bumps.remove(index)).collect())
    }
}

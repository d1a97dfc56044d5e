//! Whether a candidate is still the commit that its execution should merge.

use crate::config::PackageConfig;
use crate::model::{Approver, Candidate, Digest, Execution, MergeMethod, QueuePosition, ReleasePlan};
use crate::policy::commit_message;
use crate::ports::requests::ContainsCommit;
use crate::rules::context::{Context, RuleResult};
use crate::rules::shared::release_plan;

/// The settings and the approval that go into a candidate's commit.
pub fn hash_build_inputs(ctx: Context, execution: &Execution, stamp: Option<&ReleasePlan>) -> Digest {
    let release = &ctx.config.release;
    let stamp_settings = stamp.map(|_| (&release.tag, &release.changelog, &release.version_files, &release.prepare));
    // A squash gets its message at the merge, and a new push could dismiss a review on the forge.
    let approver = execution.accepted.as_ref().and_then(|result| result.approver.as_ref()).filter(|approver| {
        matches!(approver, Approver::Command(_))
            && ctx.config.merge_method() != MergeMethod::Squash
            && !execution.needs_forge_review()
    });
    let inputs =
        (commit_message::subject(execution, stamp, ctx.config), approver.map(ToString::to_string), stamp_settings);
    let mut bytes = serde_json::to_vec(&inputs).unwrap_or_default();
    // A package's `publish` is no input, so that correcting it rebuilds nothing.
    for package in release.packages.iter().filter(|_| stamp.is_some()) {
        bytes.extend(serde_json::to_vec(&PackageConfig { publish: None, ..package.clone() }).unwrap_or_default());
    }
    Digest::of(bytes)
}

/// Whether commits were added to the base on top of the candidate's parent.
pub fn is_overtaken(ctx: Context, candidate: &Candidate, position: &QueuePosition) -> RuleResult<bool> {
    Ok(candidate.parent != position.parent
        && position.is_head()
        && *ctx.query(ContainsCommit(position.parent, candidate.parent))?)
}

/// Why the candidate must be rebuilt, if it must.
pub fn find_stale_reason(
    ctx: Context,
    execution: &Execution,
    candidate: &Candidate,
    position: &QueuePosition,
) -> RuleResult<Option<&'static str>> {
    let is_outdated = |digest: &Digest| *digest != hash_build_inputs(ctx, execution, candidate.stamp.as_ref());
    Ok(if !candidate.is_of(execution) {
        Some("the work has changed")
    } else if is_overtaken(ctx, candidate, position)? {
        Some("the base has moved")
    } else if candidate.parent != position.parent {
        Some("what lies ahead of it has changed")
    } else if !release_plan::is_plan_current(ctx, execution, position)? {
        Some("its stamp is out of date")
    } else if candidate.build_digest.as_ref().is_some_and(is_outdated) {
        Some("its approval or its settings have changed")
    } else {
        None
    })
}

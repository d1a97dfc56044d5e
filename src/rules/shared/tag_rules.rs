//! Whether the forge would accept the next tags.

use crate::model::{CachePolicy, ReasonCode};
use crate::policy::release;
use crate::ports::requests::FindTagRestriction;
use crate::rules::context::{Context, RuleResult};

/// Halts if a rule would refuse a package's next tag. Cached rules do not justify a halt.
pub fn require_permitted_tags(ctx: Context) -> RuleResult {
    if !ctx.config.has_pull_requests() || !ctx.get_branch_rules()?.may_restrict_tags {
        return Ok(());
    }
    let tags = release::list_sample_tags(ctx.get_refs()?, ctx.config);
    if ctx.query(FindTagRestriction(tags.clone(), CachePolicy::Allow))?.is_none() {
        return Ok(());
    }
    match ctx.query(FindTagRestriction(tags, CachePolicy::Refresh))? {
        Some(restriction) => ctx.begin().halt(ctx.create_block(ReasonCode::TagRefused, restriction)).commit(),
        None => Ok(()),
    }
}

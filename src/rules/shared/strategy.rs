//! Reads the forge's rules, and selects the merge strategy.

use crate::model::{CachePolicy, MergeMethod};
use crate::policy::merge_strategy::{MergeStrategy, Selection, select_strategy};
use crate::ports::requests::GetBranchRules;
use crate::rules::context::{Context, RuleResult};

pub fn get_strategy(ctx: Context, cache: CachePolicy) -> RuleResult<Selection> {
    if !ctx.config.has_pull_requests() {
        return Ok(Ok(MergeStrategy::Direct(MergeMethod::FastForward)));
    }
    let configured = ctx.config.merge.method;
    let rules = ctx.query(GetBranchRules(ctx.get_refs()?.base_name.clone(), cache))?;
    let refusal = ctx.state.queue.fast_forward_refusal.as_deref().filter(|_| configured != MergeMethod::FastForward);
    Ok(select_strategy(configured, rules, refusal))
}

/// Cached rules do not justify a halt, or a squash whose safety depends on them.
pub fn confirm_strategy(ctx: Context) -> RuleResult<Selection> {
    match get_strategy(ctx, CachePolicy::Allow)? {
        Ok(MergeStrategy::Direct(MergeMethod::Squash)) if ctx.config.merge.method == MergeMethod::Auto => {}
        Ok(strategy) => return Ok(Ok(strategy)),
        Err(_) => {}
    }
    get_strategy(ctx, CachePolicy::Refresh)
}

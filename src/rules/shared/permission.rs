//! Who may act. Permission is read each time, so revoking it takes effect at once.

use crate::model::WorkerName;
use crate::ports::requests::{GetOwnLogin, HasWritePermission};
use crate::rules::context::{Context, RuleResult};

/// The forge account that the token belongs to, if there is a forge and it says.
pub fn get_account(ctx: Context) -> RuleResult<Option<WorkerName>> {
    Ok(ctx.query(GetOwnLogin())?.as_deref().and_then(|login| login.parse().ok()))
}

pub fn has_write_permission(ctx: Context, name: &WorkerName) -> RuleResult<bool> {
    if ctx.config.has_pull_requests() {
        return ctx.query(HasWritePermission(name.to_string())).copied();
    }
    Ok(ctx.config.people.as_ref().is_none_or(|people| people.get(name).is_some_and(|level| level.may_write())))
}

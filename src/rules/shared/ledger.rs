//! Writes to the ledger.

use crate::model::{PortError, PortErrorKind, PushOutcome, RefUpdate, Service};
use crate::ports::requests::PushRefs;
use crate::rules::context::{Context, RuleResult, Yield};

/// Pushes the updates, and yields `Requeue` if someone else changed one of their refs first.
pub fn write_ledger(ctx: Context, updates: Vec<RefUpdate>) -> RuleResult {
    match &ctx.perform(PushRefs(updates))?.outcome {
        PushOutcome::Done => Ok(()),
        PushOutcome::Stale => Err(Yield::Requeue),
        PushOutcome::Refused(reason) => {
            let error = PortError::new(PortErrorKind::Credentials, format!("the remote refuses refs/aidlc/: {reason}"));
            Err(Yield::Failed(error, Some(Service::GitRemote)))
        }
    }
}

//! The embedded forge: any git remote, or the user's own checkout. It has no pull requests and no CI.

use crate::adapters::git::{Mirror, checkout};
use crate::model::{BranchUpdate, MergeOrder, MergeOutcome, PortResult, PushOutcome, RefUpdate};
use crate::ports::Forge;
use std::sync::Arc;

pub struct GitForge(pub Arc<Mirror>);

/// A push with a lease on the tested parent, which closes the race with a moving base.
pub fn fast_forward(mirror: &Mirror, order: &MergeOrder) -> PortResult<MergeOutcome> {
    let update = BranchUpdate { name: order.base.clone(), expect: Some(order.parent), to: Some(order.commit) };
    Ok(match mirror.push(&[RefUpdate::Branch(update)])?.outcome {
        PushOutcome::Done => MergeOutcome::Done(order.commit),
        PushOutcome::Stale => MergeOutcome::NotNow("the base has moved".into()),
        PushOutcome::Refused(why) => MergeOutcome::Refused(why),
    })
}

impl Forge for GitForge {
    fn merge(&self, order: &MergeOrder) -> PortResult<MergeOutcome> {
        match checkout::of_branch(self.0.url(), &order.base)? {
            Some(checkout) => self.0.merge_into(&checkout, order),
            None => fast_forward(&self.0, order),
        }
    }
}

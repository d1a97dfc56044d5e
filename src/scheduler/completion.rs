//! Submits requests, and applies their responses to the cache and to the tasks that wait for them.

use super::push_batch::PushBatch;
use super::response_cache::{AppliedPush, CachedResponse};
use super::task_slot::Awaited;
use super::{RequestId, Scheduler};
use crate::model::{
    BranchUpdate, ErrorScope, MergeOutcome, PortResult, PullRequest, PullRequestState, PushOutcome, PushReport,
    RefUpdate, WORKING_LABEL,
};
use crate::ports::{Request, Resource, Response};
use crate::rules::Task;
use std::{sync::Arc, time::Duration};

pub struct InFlight {
    pub request: Request,
    /// Time awake at its submission.
    started_at: Duration,
    /// For an effect, each task that ordered it, with that task's own request.
    pub owners: Vec<(Task, Request)>,
    /// For a query: an effect or a new config has made its response unusable.
    pub is_outdated: bool,
    /// For a read of the refs: the pushes that have ended since it started, which it may have missed.
    later_pushes: Vec<AppliedPush>,
}

impl Scheduler {
    fn submit(&mut self, request: Request, owners: Vec<(Task, Request)>, now: Duration) -> RequestId {
        let id = self.next_request_id;
        self.next_request_id.0 += 1;
        for (task, _) in &owners {
            if let Some(slot) = self.slots.get_mut(task) {
                slot.awaited = Some(Awaited::Effect(id));
            }
        }
        self.executor.submit(id, request.clone(), request.get_service(&self.wiring.config), &self.wiring.ports);
        self.in_flight
            .insert(id, InFlight { request, started_at: now, owners, is_outdated: false, later_pushes: Vec::new() });
        id
    }

    /// Equal queries share one request.
    pub(super) fn submit_query(&mut self, request: Request, now: Duration) -> RequestId {
        let shared = self.in_flight.iter().find(|(_, running)| running.request == request).map(|(id, _)| *id);
        shared.unwrap_or_else(|| self.submit(request, Vec::new(), now))
    }

    pub(super) fn submit_effect(&mut self, task: &Task, request: Request, now: Duration) {
        self.submit(request.clone(), vec![(task.clone(), request)], now);
    }

    pub(super) fn submit_batch(&mut self, batch: PushBatch, now: Duration) {
        if !batch.members.is_empty() {
            let request = Request::PushRefs(batch.merge_updates());
            let owners = batch.members.into_iter().map(|(task, updates)| (task, Request::PushRefs(updates))).collect();
            self.submit(request, owners, now);
        }
    }

    /// Whether an effect on the resource of `request` is running.
    pub(super) fn is_resource_busy(&self, request: &Request) -> bool {
        let resource = request.get_resource();
        resource.is_some()
            && self
                .in_flight
                .values()
                .any(|running| !running.request.is_query() && running.request.get_resource() == resource)
    }

    pub(super) fn apply_completions(&mut self) {
        while let Some((id, result)) = self.executor.take_completion() {
            let Some(completed) = self.in_flight.remove(&id) else { continue };
            if completed.request.is_query() {
                self.complete_query(id, completed, result);
            } else {
                self.complete_effect(completed, result);
            }
        }
    }

    fn complete_query(&mut self, id: RequestId, completed: InFlight, mut result: PortResult<Response>) {
        let InFlight { request, started_at, is_outdated, later_pushes, .. } = completed;
        for slot in self.slots.values_mut().filter(|slot| slot.awaited == Some(Awaited::Query(id))) {
            slot.awaited = None;
            slot.is_dirty = true;
            if let (Some(pass), Err(error)) = (&mut slot.pass, &result) {
                pass.failed_queries.push((request.clone(), error.clone()));
            }
        }
        if let Ok(Response::ReadRefs(refs)) = &mut result {
            later_pushes.iter().for_each(|push| Arc::make_mut(refs).apply_push(&push.updates, &push.ledger_commits));
            if self.cache.get_refs() != Some(refs) {
                self.invalidate_derived_from_refs();
            }
        }
        // Someone else's merge has moved the base, so refs from before this response would show it as removed.
        if let Ok(Response::GetPullRequest(PullRequest { state: PullRequestState::Merged(commit), .. })) = &result
            && self.cache.get_refs().is_none_or(|refs| refs.base != *commit)
        {
            self.invalidate(&Resource::Refs);
        }
        let volatility = request.get_volatility(&self.wiring.config);
        if let (Ok(response), false) = (result, is_outdated) {
            if matches!(response, Response::ListItems(_)) {
                self.wake_all_tasks();
            }
            self.cache.insert(CachedResponse { request, response, volatility, started_at });
        }
    }

    fn complete_effect(&mut self, completed: InFlight, result: PortResult<Response>) {
        let InFlight { request, owners, .. } = completed;
        self.update_known_refs(&request, &result);
        // The label that says "working" changes nothing that the rules read of an issue.
        let is_inert =
            matches!(&request, Request::SetStatus(_, notice) if notice.label.as_deref() == Some(WORKING_LABEL));
        let resource = request.get_resource().filter(|resource| *resource != Resource::Refs && !is_inert);
        let mut invalidated = resource.map(|resource| self.invalidate(&resource)).unwrap_or_default();
        invalidated.retain(|entry| !matches!(entry.request, Request::GetJobStatus(_)));

        // The failure of a joint push may be any one member's, so each member tries again alone.
        let must_split = owners.len() > 1
            && match &result {
                Ok(response) => {
                    matches!(response, Response::PushRefs(PushReport { outcome: PushOutcome::Refused(_), .. }))
                }
                Err(error) => error.get_scope() == ErrorScope::Task,
            };
        for (task, own_request) in owners {
            let Some(slot) = self.slots.get_mut(&task) else { continue };
            slot.awaited = None;
            slot.is_dirty = true;
            slot.must_push_alone = must_split;
            if let Some(pass) = slot.pass.as_mut().filter(|_| !must_split) {
                pass.effects.push((own_request, result.clone()));
                pass.pinned.append(&mut invalidated);
            }
        }
    }

    /// A write that succeeded says where the refs are. After any other outcome they are read again.
    fn update_known_refs(&mut self, request: &Request, result: &PortResult<Response>) {
        let push = match (request, result) {
            (
                Request::PushRefs(updates),
                Ok(Response::PushRefs(PushReport { outcome: PushOutcome::Done, ledger_commits })),
            ) => AppliedPush { updates: updates.clone(), ledger_commits: ledger_commits.clone() },
            (Request::Merge(order), Ok(Response::Merge(MergeOutcome::Done(commit)))) if *commit == order.commit => {
                let update = BranchUpdate { name: order.base.clone(), expect: Some(order.parent), to: Some(*commit) };
                AppliedPush { updates: vec![RefUpdate::Branch(update)], ledger_commits: Default::default() }
            }
            (Request::PushRefs(_) | Request::Merge(_), _) => {
                self.invalidate(&Resource::Refs);
                return;
            }
            _ => return,
        };
        self.cache.apply_push(&push);
        for running in self.in_flight.values_mut().filter(|running| running.request == Request::ReadRefs()) {
            running.later_pushes.push(push.clone());
        }
        self.invalidate_derived_from_refs();
    }

    /// Removes the responses that read `resource`, and marks those that are on their way.
    fn invalidate(&mut self, resource: &Resource) -> Vec<CachedResponse> {
        for running in self.in_flight.values_mut() {
            running.is_outdated |= running.request.get_resource().as_ref() == Some(resource);
        }
        self.cache.invalidate(resource)
    }

    fn invalidate_derived_from_refs(&mut self) {
        let is_derived =
            |request: &Request| request.get_resource() == Some(Resource::Refs) && *request != Request::ReadRefs();
        for running in self.in_flight.values_mut() {
            running.is_outdated |= is_derived(&running.request);
        }
        self.cache.extract(|entry| is_derived(&entry.request));
        self.wake_all_tasks();
    }

    /// Cancels each request that `predicate` selects. It still completes, most likely with an error.
    pub(super) fn cancel_requests(&mut self, predicate: impl Fn(&InFlight) -> bool) {
        for (id, _) in self.in_flight.iter().filter(|(_, running)| predicate(running)) {
            self.executor.cancel(*id);
        }
    }
}

//! An executor in which the seed picks when each request is applied, and when its response arrives.

use crate::checker;
use crate::ports::Node;
use aidlc::model::{PortResult, Service};
use aidlc::ports::{Ports, Request, Response};
use aidlc::scheduler::{Executor, RequestId};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

struct Submitted {
    /// None once the process that submitted it has crashed.
    id: Option<RequestId>,
    request: Request,
    is_remote: bool,
    ports: Ports,
}

struct Applied {
    id: RequestId,
    result: PortResult<Response>,
    /// The position in the base's history that the response reveals.
    base_version: Option<usize>,
}

#[derive(Default)]
struct Queues {
    submitted: Vec<Submitted>,
    applied: Vec<Applied>,
    delivered: VecDeque<(RequestId, PortResult<Response>)>,
}

#[derive(Clone)]
pub struct SimulatedExecutor {
    node: Node,
    queues: Rc<RefCell<Queues>>,
}

impl SimulatedExecutor {
    pub fn new(node: Node) -> Self {
        Self { node, queues: Rc::default() }
    }

    pub fn has_requests(&self) -> bool {
        let queues = self.queues.borrow();
        !queues.submitted.is_empty() || !queues.applied.is_empty()
    }

    /// Removes a random subset of `entries`, in random order.
    fn select_due<T>(&self, entries: &mut Vec<T>) -> Vec<T> {
        let mut world = self.node.world.lock();
        let delay_percent = world.delay_percent;
        let mut due: Vec<_> = entries.extract_if(.., |_| world.random.u8(..100) >= delay_percent).collect();
        world.random.shuffle(&mut due);
        due
    }

    /// Applies some requests, and delivers some responses.
    pub fn advance(&self) {
        let due = self.select_due(&mut self.queues.borrow_mut().submitted);
        due.into_iter().for_each(|submitted| self.apply(submitted));
        let queues = &mut *self.queues.borrow_mut();
        for Applied { id, result, base_version } in self.select_due(&mut queues.applied) {
            let known = &mut self.node.world.lock().checker.known_base_versions[self.node.machine];
            *known = base_version.unwrap_or_default().max(*known);
            queues.delivered.push_back((id, result));
        }
    }

    fn apply(&self, Submitted { id, request, ports, .. }: Submitted) {
        let result = ports.perform(&request);
        let base_version = checker::find_revealed_base(&self.node.world.lock(), &result);
        self.queues.borrow_mut().applied.extend(id.map(|id| Applied { id, result, base_version }));
    }

    /// Drops every response. An effect that has left the machine may still be applied, even after the restart.
    pub fn crash(&self) {
        let Queues { submitted, .. } = self.queues.take();
        for submitted in submitted.into_iter().filter(|submitted| !submitted.request.is_query()) {
            let orphan = Submitted { id: None, ..submitted };
            let outcome = self.node.world.lock().random.u8(..3);
            match outcome {
                0 => {}
                1 if orphan.is_remote => self.queues.borrow_mut().submitted.push(orphan),
                _ => self.apply(orphan),
            }
        }
    }

    /// No request outlives its process by as long as a poll interval.
    pub fn apply_orphans(&self) {
        let orphans: Vec<_> = self.queues.borrow_mut().submitted.extract_if(.., |entry| entry.id.is_none()).collect();
        orphans.into_iter().for_each(|orphan| self.apply(orphan));
    }
}

impl Executor for SimulatedExecutor {
    fn submit(&mut self, id: RequestId, request: Request, service: Option<Service>, ports: &Ports) {
        checker::verify_submission(&mut self.node.world.lock(), self.node.machine, &request);
        let submitted = Submitted { id: Some(id), request, is_remote: service.is_some(), ports: ports.clone() };
        self.queues.borrow_mut().submitted.push(submitted);
    }

    /// A cancelled request may still be applied, and may still complete. That is the harder case, so it always does.
    fn cancel(&mut self, _: RequestId) {}

    fn take_completion(&mut self) -> Option<(RequestId, PortResult<Response>)> {
        self.queues.borrow_mut().delivered.pop_front()
    }
}

//! The responses to queries, shared by all tasks.

use crate::model::{LedgerKey, Oid, RefUpdate, RemoteRefs};
use crate::ports::{Request, Resource, Response, Volatility};
use std::collections::BTreeMap;
use std::{sync::Arc, time::Duration};

/// Bounds the cost of a lookup in a long run.
const MAX_ENTRIES: usize = 1024;
/// A catalog is large, and only the newest bases are read again.
const MAX_CATALOGS: usize = 4;

pub struct CachedResponse {
    pub request: Request,
    pub response: Response,
    pub volatility: Volatility,
    /// Time awake when the request was submitted.
    pub started_at: Duration,
}

impl CachedResponse {
    pub fn answers(&self, request: &Request, not_before: Duration) -> bool {
        self.request == *request && (self.volatility != Volatility::Cacheable || self.started_at >= not_before)
    }
}

/// A push that succeeded.
#[derive(Clone)]
pub struct AppliedPush {
    pub updates: Vec<RefUpdate>,
    pub ledger_commits: BTreeMap<LedgerKey, Oid>,
}

/// Oldest first.
#[derive(Default)]
pub struct ResponseCache(Vec<CachedResponse>);

impl ResponseCache {
    pub fn find(&self, request: &Request, not_before: Duration) -> Option<&Response> {
        self.0.iter().rfind(|entry| entry.answers(request, not_before)).map(|entry| &entry.response)
    }

    pub fn insert(&mut self, entry: CachedResponse) {
        self.0.retain(|known| known.request != entry.request);
        // A listing that contradicts the item as it was just read is out of date.
        if let (Request::ReadItem(id, base), Response::ReadItem(item)) = (&entry.request, &entry.response) {
            self.0.retain(|known| {
                !matches!((&known.request, &known.response), (Request::ListItems(listed_at), Response::ListItems(catalog))
                    if listed_at == base && catalog.get(id) != item.as_ref())
            });
        }
        self.0.push(entry);
        let is_catalog = |entry: &CachedResponse| matches!(entry.request, Request::ListItems(_));
        if self.0.iter().filter(|entry| is_catalog(entry)).count() > MAX_CATALOGS
            && let Some(oldest) = self.0.iter().position(is_catalog)
        {
            self.0.remove(oldest);
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_ENTRIES));
    }

    /// Removes and returns the responses that `predicate` selects.
    pub fn extract(&mut self, predicate: impl Fn(&CachedResponse) -> bool) -> Vec<CachedResponse> {
        self.0.extract_if(.., |entry| predicate(entry)).collect()
    }

    pub fn invalidate(&mut self, resource: &Resource) -> Vec<CachedResponse> {
        self.extract(|entry| {
            entry.volatility != Volatility::Immutable && entry.request.get_resource().as_ref() == Some(resource)
        })
    }

    pub fn expire_before(&mut self, time_awake: Duration) {
        self.0.retain(|entry| entry.volatility != Volatility::Cacheable || entry.started_at >= time_awake);
    }

    pub fn get_refs(&self) -> Option<&Arc<RemoteRefs>> {
        self.0
            .iter()
            .rev()
            .find_map(|entry| if let Response::ReadRefs(refs) = &entry.response { Some(refs) } else { None })
    }

    /// Updates the known refs, so that the push needs no read after it.
    pub fn apply_push(&mut self, push: &AppliedPush) {
        for entry in &mut self.0 {
            if let Response::ReadRefs(refs) = &mut entry.response {
                Arc::make_mut(refs).apply_push(&push.updates, &push.ledger_commits);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CachedResponse, ResponseCache};
    use crate::fixture::{BASE, Fixture, create_oid};
    use crate::model::{HOUR, MINUTE};
    use crate::ports::{Request, Resource, Response};

    #[test]
    fn only_cacheable_responses_age_or_are_invalidated() {
        let config = Fixture::new().config;
        let (checks, tree) = (Request::ListChecks(create_oid(BASE)), Request::GetTree(create_oid(BASE)));
        let mut cache = ResponseCache::default();
        for (request, response) in
            [(checks.clone(), Response::ListChecks(Vec::new())), (tree.clone(), Response::GetTree(create_oid(2)))]
        {
            cache.insert(CachedResponse {
                volatility: request.get_volatility(&config),
                request,
                response,
                started_at: MINUTE,
            });
        }
        let find_both = |cache: &ResponseCache, not_before| {
            [&checks, &tree].map(|request| cache.find(request, not_before).is_some())
        };
        assert_eq!([find_both(&cache, MINUTE), find_both(&cache, HOUR)], [[true, true], [false, true]]);
        cache.invalidate(&Resource::Refs);
        assert_eq!(find_both(&cache, MINUTE), [true, true]);
        cache.invalidate(&Resource::Checks);
        assert_eq!(find_both(&cache, MINUTE), [false, true]);
    }
}

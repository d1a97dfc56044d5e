//! The whole backlog in its total order, with the links between items resolved.

use super::{Item, ItemId, Status};
use std::{collections::BTreeMap, sync::Arc, sync::OnceLock};

#[derive(Debug, Default)]
pub struct Catalog {
    items: Vec<Arc<Item>>,
    by_id: BTreeMap<ItemId, Vec<usize>>,
    by_number: OnceLock<BTreeMap<ItemId, Vec<usize>>>,
    children: BTreeMap<usize, Vec<usize>>,
    in_cycle: OnceLock<Vec<bool>>,
}

impl Catalog {
    pub fn new(mut items: Vec<Arc<Item>>) -> Self {
        let ordinal = |item: &Item| item.ordinal.unwrap_or(f64::INFINITY);
        items.sort_by(|a, b| {
            a.priority.cmp(&b.priority).then(ordinal(a).total_cmp(&ordinal(b))).then_with(|| a.id.cmp(&b.id))
        });
        let mut catalog = Self { by_id: index(&items, |item| Some(item.id.clone())), items, ..Self::default() };
        for at in 0..catalog.items.len() {
            if let Some(&[parent]) = catalog.items[at].terms.parent.as_ref().map(|id| catalog.resolve(id)) {
                catalog.children.entry(parent).or_default().push(at);
            }
        }
        catalog
    }

    /// By priority, then ordinal, then id.
    pub fn items(&self) -> &[Arc<Item>] {
        &self.items
    }

    pub fn get(&self, id: &ItemId) -> Option<&Arc<Item>> {
        self.by_id.get(id)?.first().map(|&at| &self.items[at])
    }

    /// The one item that a person means by `id`.
    pub fn find(&self, id: &ItemId) -> Option<&Arc<Item>> {
        self.get(id.among(self.by_id.keys()))
    }

    /// Matches the id or, failing that, its number under any prefix.
    fn resolve(&self, id: &ItemId) -> &[usize] {
        let by_number =
            || self.by_number.get_or_init(|| index(&self.items, |item| item.id.number())).get(&id.number()?);
        self.by_id.get(id).or_else(by_number).map_or(&[], Vec::as_slice)
    }

    /// Why the item can't start because of other items. The reason starts with its code.
    pub fn blocker(&self, item: &Item) -> Option<String> {
        if item.waits.is_some() {
            return item.waits.clone();
        }
        let twins = self.by_id.get(&item.id)?;
        if twins.len() > 1 {
            return Some(format!("duplicate_id: {}", self.origins(twins)));
        }
        for id in &item.dependencies {
            match self.resolve(id) {
                [] => return Some(format!("unknown_dependency: no item has the id {id}")),
                [_] => {}
                several => return Some(format!("ambiguous_dependency: {id} could be {}", self.origins(several))),
            }
        }
        let waits: Vec<_> = self.waits_for(twins[0]).map(|at| self.items[at].id.as_str()).collect();
        let waits = crate::util::text::format_list(&waits);
        match waits.is_empty() {
            true => None,
            false if self.in_cycle()[twins[0]] => Some(format!("cycle: waits for {waits}, which leads back to it")),
            false => Some(format!("dependency: waits for {waits}")),
        }
    }

    /// The item's dependencies and sub-items, done or not.
    pub fn list_prerequisites<'a>(&'a self, item: &'a Item) -> impl Iterator<Item = &'a ItemId> {
        let dependencies = item.dependencies.iter().flat_map(|id| self.resolve(id));
        let children = self.by_id.get(&item.id).into_iter().flatten().filter_map(|at| self.children.get(at)).flatten();
        dependencies.chain(children).map(|&at| &self.items[at].id).chain(&item.linked_issues)
    }

    /// A blocker that no amount of waiting ends: an unknown id, a duplicate or a cycle.
    pub fn broken_link(&self, item: &Item) -> Option<String> {
        self.blocker(item).filter(|why| !why.starts_with("dependency:"))
    }

    fn origins(&self, places: &[usize]) -> String {
        crate::util::text::format_list(&places.iter().map(|&at| self.items[at].origin.to_string()).collect::<Vec<_>>())
    }

    /// The dependencies and sub-items that aren't done.
    fn waits_for(&self, at: usize) -> impl Iterator<Item = usize> {
        let dependencies = self.items[at].dependencies.iter().flat_map(|id| self.resolve(id));
        let all = dependencies.chain(self.children.get(&at).into_iter().flatten()).copied();
        all.filter(|&other| !self.is_finished(other, self.items.len()))
    }

    /// A split item is marked done when its plan lands, but is finished only once its children are.
    fn is_finished(&self, at: usize, depth: usize) -> bool {
        let item = &self.items[at];
        let mut children = self.children.get(&at).into_iter().flatten();
        item.status == Status::Done
            && (item.terms.role != super::Role::Planner
                || depth == 0
                || children.all(|&child| self.is_finished(child, depth.min(16) - 1)))
    }

    fn in_cycle(&self) -> &[bool] {
        self.in_cycle.get_or_init(|| {
            let mut graph = petgraph::graphmap::DiGraphMap::<usize, ()>::new();
            graph.extend((0..self.items.len()).flat_map(|at| self.waits_for(at).map(move |other| (at, other))));
            let mut in_cycle = vec![false; self.items.len()];
            for group in petgraph::algo::kosaraju_scc(&graph) {
                let is_cycle = group.len() > 1 || graph.contains_edge(group[0], group[0]);
                group.into_iter().for_each(|at| in_cycle[at] = is_cycle);
            }
            in_cycle
        })
    }
}

fn index(items: &[Arc<Item>], key: impl Fn(&Item) -> Option<ItemId>) -> BTreeMap<ItemId, Vec<usize>> {
    let mut index = BTreeMap::<_, Vec<_>>::new();
    for (at, key) in items.iter().enumerate().filter_map(|(at, item)| Some((at, key(item)?))) {
        index.entry(key).or_default().push(at);
    }
    index
}

//! How tagged commits relate to the base: as ancestors, as copies of its changes, or on another branch.

use super::Mirror;
use super::release_log::{MAX_FIRST_RELEASE_COMMITS, format_revisions};
use crate::model::{Oid, PortResult, TagLineage};
use bstr::ByteSlice;
use std::collections::{HashMap, HashSet};

/// This many commits are read through the object reader before a git process is started.
const MAX_NEAR_DISTANCE: usize = 200;
/// The most commits outside the base that are compared with the base's.
const MAX_COMPARED_COMMITS: usize = 5_000;
/// Where the mirror keeps the remote's other branches. Only `find_unheld_commits` fetches them.
const BRANCH_PREFIX: &str = "refs/branches/";

/// Each commit with its parents. Parents come first.
type Graph = Vec<(Oid, Vec<Oid>)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Containment {
    /// The commit and its ancestors outside the base change nothing.
    Empty,
    Contained,
    Missing,
}

impl Mirror {
    /// `tagged` is in descending order of version.
    pub(in crate::adapters) fn compute_lineage(&self, tip: Oid, tagged: &[Oid]) -> PortResult<TagLineage> {
        let Some(&highest) = tagged.first() else { return Ok(TagLineage::default()) };
        if self.is_near_ancestor(highest, tip)? {
            return Ok(TagLineage { ancestor_index: Some(0), contained_index: None });
        }
        let graph = self.read_graph(format_revisions(tagged, &[tip]))?;
        let outside: HashSet<_> = graph.iter().map(|(id, _)| *id).collect();
        let ancestor_index = tagged.iter().position(|commit| !outside.contains(commit));
        let higher = &tagged[..ancestor_index.unwrap_or(tagged.len())];
        if higher.is_empty() {
            return Ok(TagLineage { ancestor_index, contained_index: None });
        }
        let ancestor = ancestor_index.map(|index| tagged[index]);
        let containment = self.compare_with_base(tip, ancestor, &select_nearest_ancestors(&graph, higher))?;
        for (index, commit) in higher.iter().enumerate() {
            let is_contained = match containment.get(commit) {
                Some(Containment::Contained) => true,
                // A merge finds changes that were squashed, but is too slow for every tag.
                Some(Containment::Missing) => {
                    (index == 0 || index + 1 == higher.len()) && self.merges_as_no_op(*commit, tip)?
                }
                Some(Containment::Empty) | None => false,
            };
            if is_contained {
                return Ok(TagLineage { ancestor_index, contained_index: Some(index) });
            }
        }
        Ok(TagLineage { ancestor_index, contained_index: None })
    }

    fn is_near_ancestor(&self, commit: Oid, tip: Oid) -> PortResult<bool> {
        let mut current = tip;
        for _ in 0..MAX_NEAR_DISTANCE {
            let object = self.read_whole(current)?;
            let headers = object.lines().take_while(|line| !line.is_empty());
            let parents: Vec<Oid> =
                headers.filter_map(|line| line.strip_prefix(b"parent ")?.to_str().ok()?.parse().ok()).collect();
            if current == commit || parents.contains(&commit) {
                return Ok(true);
            }
            let Some(&first_parent) = parents.first() else { break };
            current = first_parent;
        }
        Ok(false)
    }

    fn read_graph(&self, revisions: String) -> PortResult<Graph> {
        let options = ["rev-list", "--parents", "--topo-order", "--reverse", "--ignore-missing", "--stdin", "--"];
        let listing = self.git().args(options).input(revisions).text()?;
        let parse_line = |line: &str| {
            let mut ids = line.split(' ').filter_map(|id| id.parse().ok());
            Some((ids.next()?, ids.collect()))
        };
        Ok(listing.lines().filter_map(parse_line).collect())
    }

    /// Whether `tip` has the changes of each of `commits`, in which parents come first, and of its ancestors.
    fn compare_with_base(
        &self,
        tip: Oid,
        ancestor: Option<Oid>,
        commits: &[Oid],
    ) -> PortResult<HashMap<Oid, Containment>> {
        let outside = self.read_commits("--no-walk=unsorted", format_revisions(commits, &[]))?;
        let max_count = format!("--max-count={MAX_FIRST_RELEASE_COMMITS}");
        let on_base = self.read_commits(&max_count, format_revisions(&[tip], ancestor.as_slice()))?;
        let copied = self.find_copied_commits(&outside, &on_base)?;
        let base_trees: HashSet<_> = on_base.iter().map(|logged| logged.tree).collect();
        let mut containment = HashMap::new();
        for logged in &outside {
            let parents = logged.commit.parents.iter().filter_map(|parent| containment.get(parent).copied());
            let inherited = parents.max().unwrap_or(Containment::Empty);
            let own = if logged.commit.paths.is_empty() {
                inherited
            } else if base_trees.contains(&logged.tree) {
                Containment::Contained
            } else if logged.is_merge() || copied.contains(&logged.commit.id) {
                inherited.max(Containment::Contained)
            } else {
                Containment::Missing
            };
            containment.insert(logged.commit.id, own);
        }
        Ok(containment)
    }

    fn merges_as_no_op(&self, commit: Oid, tip: Oid) -> PortResult<bool> {
        let options = ["merge-tree", "--write-tree", "--no-messages", "--allow-unrelated-histories"];
        let output = self.git().args(options).args([tip.to_string(), commit.to_string()]).output()?;
        Ok(output.status.success() && output.stdout.trim_ascii() == self.tree_of(tip)?.to_string().as_bytes())
    }

    /// Those of `commits` that are on no branch of the remote, apart from the base and aidlc's own.
    pub(in crate::adapters) fn find_unheld_commits(&self, commits: &[Oid]) -> PortResult<Vec<Oid>> {
        if let Some(upstream) = &self.upstream {
            return upstream.find_unheld_commits(commits);
        }
        let _fetch_lock = self.acquire_fetch_lock()?;
        let refspec = format!("+refs/heads/*:{BRANCH_PREFIX}*");
        let fetch = || {
            self.network_text("fetch", &self.path, |git| git.args(super::fetch::OPTIONS).args([self.url(), &refspec]))
        };
        self.retry_after_stale_locks(fetch)?;
        let listing = self.git().args(["for-each-ref", "--format=%(objectname) %(refname)", BRANCH_PREFIX]).text()?;
        let base_name = self.base_name()?;
        let is_other_line = |name: &str| {
            name.strip_prefix(BRANCH_PREFIX).is_some_and(|name| name != base_name && !name.starts_with("aidlc/"))
        };
        let branches = super::listing::parse_refs(&listing).filter(|(_, name)| is_other_line(name));
        let heads: Vec<_> = branches.filter_map(|(id, _)| id.parse().ok()).collect();
        if heads.is_empty() {
            return Ok(commits.to_vec());
        }
        let git = self.git().args(["rev-list", "--ignore-missing", "--stdin", "--"]);
        let listing = git.input(format_revisions(commits, &heads)).text()?;
        let unheld: HashSet<Oid> = listing.lines().filter_map(|id| id.parse().ok()).collect();
        Ok(commits.iter().copied().filter(|commit| unheld.contains(commit)).collect())
    }
}

/// The commits of `graph` that `tips` reach, parents first. Beyond the limit, those nearest to the base are kept.
fn select_nearest_ancestors(graph: &Graph, tips: &[Oid]) -> Vec<Oid> {
    let mut reachable: HashSet<_> = tips.iter().copied().collect();
    for (id, parents) in graph.iter().rev() {
        if reachable.contains(id) {
            reachable.extend(parents);
        }
    }
    let mut depths = HashMap::<Oid, usize>::new();
    let mut selected = Vec::new();
    for (id, parents) in graph.iter().filter(|(id, _)| reachable.contains(id)) {
        let depth = parents.iter().filter_map(|parent| depths.get(parent)).max().map_or(0, |depth| depth + 1);
        depths.insert(*id, depth);
        selected.push(*id);
    }
    selected.sort_by_key(|id| depths[id]);
    selected.truncate(MAX_COMPARED_COMMITS);
    selected
}

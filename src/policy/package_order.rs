//! The order in which a release's packages are published.

use crate::model::PackageRequirement;
use std::collections::BTreeSet;

/// Each of `indexes` after its dependencies, and otherwise in ascending order. A cycle is broken at a development
/// dependency if it has one, and else at its lowest index.
pub fn sort_by_dependency(mut indexes: BTreeSet<usize>, requirements: &[PackageRequirement]) -> Vec<usize> {
    let mut requirements: Vec<_> = requirements.iter().collect();
    let mut sorted = Vec::new();
    while let Some(&lowest) = indexes.first() {
        requirements.retain(|edge| indexes.contains(&edge.dependent) && indexes.contains(&edge.dependency));
        let find_unblocked = |counts_development: bool| {
            let edges = requirements.iter().filter(|edge| counts_development || !edge.is_development);
            indexes.difference(&edges.map(|edge| edge.dependent).collect()).next().copied()
        };
        let next = find_unblocked(true).or_else(|| find_unblocked(false)).unwrap_or(lowest);
        indexes.remove(&next);
        sorted.push(next);
    }
    sorted
}

#[cfg(test)]
mod tests {
    use super::{PackageRequirement, sort_by_dependency};

    #[test]
    fn dependencies_come_first_and_a_cycle_breaks_at_a_development_edge() {
        for (edges, expected) in [
            (&[][..], [0, 1, 2]),
            (&[(0, 1, false), (1, 2, false)], [2, 1, 0]),
            (&[(0, 2, true), (0, 7, false)], [1, 2, 0]),
            (&[(0, 1, false), (1, 0, true), (2, 0, false)], [1, 0, 2]),
            (&[(0, 1, false), (1, 2, false), (2, 0, false)], [0, 2, 1]),
        ] {
            let create_requirement = |&(dependent, dependency, is_development)| PackageRequirement {
                dependent,
                dependency,
                is_development,
                range: None,
            };
            let requirements: Vec<_> = edges.iter().map(create_requirement).collect();
            assert_eq!(sort_by_dependency([0, 1, 2].into(), &requirements), expected, "{edges:?}");
        }
    }
}

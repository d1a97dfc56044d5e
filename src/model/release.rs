//! Release plans, and the merge lock from a merge to the end of its release.

use super::{BlockReason, ExecutionId, ItemId, ItemType, JobId, Now, Oid, PrNumber, Version};
use jiff::civil::Date;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct VersionBump {
    /// The package's name. None for the one package that `[release]` itself describes.
    pub package: Option<String>,
    pub version: Version,
    pub tag: String,
    /// The highest version before this one. If that changes, the stamp is stale.
    pub follows: Option<Version>,
    pub previous_tag: Option<String>,
    /// The versions that were abandoned. Their changelog entries become part of this version's.
    pub abandoned: Vec<Version>,
    pub date: Date,
    pub changes: Vec<Change>,
}

impl VersionBump {
    /// The changes of all `bumps`, with one line for a commit that changed several of their packages.
    pub fn merge_changes<'a>(bumps: impl IntoIterator<Item = &'a Self>) -> Vec<Change> {
        let mut merged = Vec::new();
        for bump in bumps {
            let added: Vec<_> = bump.changes.iter().filter(|change| !merged.contains(*change)).cloned().collect();
            merged.extend(added);
        }
        merged
    }

    /// One path component that no other package or version has.
    fn format_directory_name(&self) -> String {
        match &self.package {
            Some(name) => format!("{}@{}", name.replace('/', "+"), self.version),
            None => self.version.to_string(),
        }
    }

    /// Stands in for an execution as the owner of the publish job's cache.
    pub fn get_publisher_id(&self) -> ExecutionId {
        ExecutionId(format!("release-{}", self.format_directory_name()))
    }

    pub fn get_publish_job(&self, round: u32) -> JobId {
        JobId(format!("releases/{}/publish-{round}", self.format_directory_name()))
    }
}

/// The packages that one commit releases, each after its dependencies. It is never empty.
/// Packages that share a version have the same tag.
#[derive(Clone, Debug, PartialEq)]
pub struct ReleasePlan(Vec<VersionBump>);

impl ReleasePlan {
    pub fn new(first: VersionBump, others: impl IntoIterator<Item = VersionBump>) -> Self {
        Self([first].into_iter().chain(others).collect())
    }

    /// None if `bumps` is empty.
    pub fn from_bumps(bumps: Vec<VersionBump>) -> Option<Self> {
        (!bumps.is_empty()).then_some(Self(bumps))
    }

    pub fn list_bumps(&self) -> &[VersionBump] {
        &self.0
    }

    pub fn get_first(&self) -> &VersionBump {
        &self.0[0]
    }

    pub fn find_bump(&self, package: Option<&str>) -> Option<&VersionBump> {
        self.0.iter().find(|bump| bump.package.as_deref() == package)
    }

    /// The first bump of each tag.
    pub fn list_tagged_bumps(&self) -> impl Iterator<Item = &VersionBump> {
        let mut seen_tags = std::collections::BTreeSet::new();
        self.0.iter().filter(move |bump| seen_tags.insert(&bump.tag))
    }

    pub fn list_tags(&self) -> Vec<&str> {
        self.list_tagged_bumps().map(|bump| bump.tag.as_str()).collect()
    }

    pub fn list_bumps_with_tag(&self, tag: &str) -> Vec<VersionBump> {
        self.0.iter().filter(|bump| bump.tag == tag).cloned().collect()
    }
}

impl fmt::Display for ReleasePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.list_tags().join(", "))
    }
}

/// One line of the release notes.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub kind: ItemType,
    pub text: String,
    pub item: Option<ItemId>,
}

/// Held from just before a merge until its release has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct MergeLock {
    pub execution: ExecutionId,
    pub item: ItemId,
    /// The tested commit that is about to be merged.
    pub candidate: Oid,
    pub pr: Option<PrNumber>,
    pub stamp: Option<ReleasePlan>,
    pub release: Option<Release>,
    /// The leases of the merging push stand in for the lock, so the ledger gets it only with that push.
    pub is_leased: bool,
    /// It was taken after a person's merge, whose preconditions aidlc never verified.
    pub is_adopted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    /// Absent only when an unstamped merge turned out to be untested.
    pub stamp: Option<ReleasePlan>,
    pub commit: Oid,
    pub steps: Vec<ReleaseStep>,
    /// Rises with each `release resume`, so that every publish job has its own id.
    pub round: u32,
    pub halt: Option<BlockReason>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReleaseStep {
    pub kind: Step,
    pub state: StepState,
    /// The index in the plan of the package that the step is for.
    pub bump_index: usize,
}

words! {
    Step {
        Tag = "push the tag",
        Publish = "run release.publish",
        Workflows = "wait for the tag's workflows",
        ForgeRelease = "publish the forge release",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepState {
    NotDone,
    Started(Now),
    Done,
    Failed,
    Unknown,
}

impl Release {
    pub fn has_begun(&self) -> bool {
        self.steps.iter().any(|step| step.state != StepState::NotDone)
    }

    pub fn is_finished(&self) -> bool {
        self.halt.is_none() && self.steps.iter().all(|step| step.state == StepState::Done)
    }

    /// Begun and not halted: nothing may cut it short.
    pub fn is_under_way(&self) -> bool {
        self.halt.is_none() && self.has_begun() && !self.is_finished()
    }

    /// The index of the first step that is not done.
    pub fn find_next_index(&self) -> Option<usize> {
        self.steps.iter().position(|step| step.state != StepState::Done)
    }

    pub fn find_bump(&self, step: &ReleaseStep) -> Option<&VersionBump> {
        self.stamp.as_ref()?.list_bumps().get(step.bump_index)
    }

    /// Each publish step, with its package's bump.
    pub fn list_publish_steps(&self) -> impl Iterator<Item = (&ReleaseStep, &VersionBump)> {
        let steps = self.steps.iter().filter(|step| step.kind == Step::Publish);
        steps.filter_map(|step| Some((step, self.find_bump(step)?)))
    }

    /// The step, with its package's name if it has one.
    pub fn describe_step(&self, step: &ReleaseStep) -> String {
        match self.find_bump(step).and_then(|bump| bump.package.as_ref()) {
            Some(package) => format!("{package}: {}", step.kind),
            None => step.kind.to_string(),
        }
    }

    pub fn name(&self) -> String {
        self.stamp.as_ref().map_or_else(|| self.commit.short(), ToString::to_string)
    }
}

impl MergeLock {
    pub fn halt(&self) -> Option<&BlockReason> {
        self.release.as_ref()?.halt.as_ref()
    }
}

impl StepState {
    pub fn label(&self) -> &'static str {
        match self {
            Self::NotDone => "not done",
            Self::Done => "done",
            Self::Failed => "not done (failed)",
            Self::Started(_) | Self::Unknown => "unknown",
        }
    }
}

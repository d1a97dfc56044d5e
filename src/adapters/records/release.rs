//! The records of the merge lock and its release, which the database and the ledger share.

use super::{Stored, record};
use crate::model::{
    BlockReason, Change, ExecutionId, ItemId, ItemType, MergeLock, Now, Oid, PrNumber, Release, ReleasePlan,
    ReleaseStep, Step, StepState, Version, VersionBump,
};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

record!(struct MergeLock {
    "flight" => execution: ExecutionId,
    "item" => item: ItemId,
    "candidate" => candidate: Oid,
    "pr" => pr: Option<PrNumber>,
    "stamp" => stamp: Option<ReleasePlan>,
    "release" => release: Option<Release>,
    #[serde(default)] "is_leased" => is_leased: bool,
    #[serde(default)] "is_adopted" => is_adopted: bool,
});

record!(struct Release {
    "stamp" => stamp: Option<ReleasePlan>,
    "commit" => commit: Oid,
    "steps" => steps: Vec<ReleaseStep>,
    "round" => round: u32,
    "halt" => halt: Option<BlockReason>,
});

/// A plan of one package is stored as that package's bump.
#[derive(Serialize, Deserialize)]
pub struct PlanRecord {
    #[serde(flatten)]
    first: <VersionBump as Stored>::Record,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<<VersionBump as Stored>::Record>,
}

impl Stored for ReleasePlan {
    type Record = PlanRecord;

    fn to_record(&self) -> PlanRecord {
        let others = self.list_bumps().iter().skip(1).map(Stored::to_record).collect();
        PlanRecord { first: self.get_first().to_record(), others }
    }

    fn from_record(record: PlanRecord) -> Self {
        Self::new(Stored::from_record(record.first), record.others.into_iter().map(Stored::from_record))
    }
}

/// The kind, the state, and the bump's index unless it is 0.
#[derive(Serialize, Deserialize)]
pub struct StepRecord(
    <Step as Stored>::Record,
    <StepState as Stored>::Record,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<usize>,
);

impl Stored for ReleaseStep {
    type Record = StepRecord;

    fn to_record(&self) -> StepRecord {
        StepRecord(self.kind.to_record(), self.state.to_record(), (self.bump_index > 0).then_some(self.bump_index))
    }

    fn from_record(StepRecord(kind, state, bump_index): StepRecord) -> Self {
        Self { kind: Stored::from_record(kind), state: Stored::from_record(state), bump_index: bump_index.unwrap_or(0) }
    }
}

record!(struct VersionBump {
    #[serde(default)] "package" => package: Option<String>,
    "version" => version: Version,
    "tag" => tag: String,
    "follows" => follows: Option<Version>,
    "previous_tag" => previous_tag: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] "abandoned" => abandoned: Vec<Version>,
    "date" => date: Date,
    "changes" => changes: Vec<Change>,
});

record!(struct Change {
    "kind" => kind: ItemType,
    "text" => text: String,
    "item" => item: Option<ItemId>,
});

record!(enum StepState {
    "not_done" => NotDone,
    "started" => Started(since: Now),
    "done" => Done,
    "failed" => Failed,
    "unknown" => Unknown,
});

record!(enum Step {
    "push the tag" => Tag,
    "run release.publish" => Publish,
    "wait for the tag's workflows" => Workflows,
    "publish the forge release" => ForgeRelease,
});

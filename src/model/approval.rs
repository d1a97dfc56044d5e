//! Who acts, and who approved.

use super::WorkerName;
use serde::Serialize;
use std::fmt;

/// The identity that a command is authenticated as.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Principal {
    /// The forge account that the token belongs to.
    Account(WorkerName),
    UnixUser(WorkerName),
}

impl Principal {
    pub fn get_name(&self) -> &WorkerName {
        let (Self::Account(name) | Self::UnixUser(name)) = self;
        name
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Actor {
    /// The `--as` name, or else the principal's.
    pub name: WorkerName,
    pub principal: Principal,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.principal.get_name() {
            principal if *principal == self.name => self.name.fmt(f),
            principal => write!(f, "{} (authenticated as {principal})", self.name),
        }
    }
}

/// The source of an approval, which is read again before the merge. `Serialize` is for a candidate's build digest.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Approver {
    /// `aidlc approve`.
    Command(Actor),
    /// An approving review by this login.
    Review(String),
}

impl fmt::Display for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(actor) => actor.fmt(f),
            Self::Review(login) => login.fmt(f),
        }
    }
}

//! The error that ends a command: its cause, the next move and the exit code.

use crate::model::PortError;
use std::fmt;

/// Exit codes. A run reports the highest that applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    #[default]
    Fine = 0,
    Error = 1,
    Usage = 2,
    Held = 3,
    Stopped = 4,
    Halted = 5,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub exit: Exit,
    pub cause: String,
    pub hint: Option<String>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self { exit: Exit::Error, cause: cause.to_string(), hint: None }
    }

    pub fn usage(cause: impl fmt::Display) -> Self {
        Self { exit: Exit::Usage, ..Self::new(cause) }
    }

    pub fn hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }
}

impl From<PortError> for Error {
    fn from(fault: PortError) -> Self {
        Self::new(fault)
    }
}

//! How one pass through a step ends.

use std::time::Duration;

use crate::model::{Error, Reason, Result};
use crate::run::Failure;

/// `Ok` is a pass that has done what it could. If its step has tasks left, another follows at the usual pace.
pub type PassResult<T = ()> = Result<T, StepError>;

/// Why a pass stopped short.
#[derive(Debug)]
pub enum StepError {
    /// What it needs is not there yet.
    NotYet(Wait),
    /// The next pass may do better, and the step fails only if this goes on.
    Aws(Error),
    Failed(Failure),
}

/// The pause before the next pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wait {
    pub at_least: Duration,
    pub mode: WaitMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum WaitMode {
    /// Pauses grow as the wait goes on, and long ones become Wait states.
    #[default]
    Usual,
    /// Pauses stay short however long it takes, because a service is down meanwhile.
    Urgent,
    /// It stays inside the function, since hours of short Wait states would fill the execution's history.
    InFunction,
}

impl Wait {
    pub fn at_least(at_least: Duration) -> Self {
        Self { at_least, mode: WaitMode::Usual }
    }

    pub fn end_pass<T>(self) -> PassResult<T> {
        Err(StepError::NotYet(self))
    }
}

impl From<Error> for StepError {
    fn from(error: Error) -> Self {
        Self::Aws(error)
    }
}

impl From<Failure> for StepError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Reason> for StepError {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason.into())
    }
}

impl From<Vec<Reason>> for StepError {
    fn from(reasons: Vec<Reason>) -> Self {
        Self::Failed(reasons.into())
    }
}

//! Why a step cannot go on, and which part of the plan it was.

use super::task::TaskId;
use crate::model::{Code, GuestFailure, InstanceId, Reason};

#[derive(Debug)]
pub struct Failure {
    pub reasons: Vec<Reason>,
    /// `None` if the step failed as a whole.
    pub task: Option<TaskId>,
    /// `None` if the task failed as a whole.
    pub part: Option<FailedPart>,
}

/// Which of a task's actions failed.
#[derive(Clone, Debug)]
pub struct FailedPart {
    pub code: Code,
    /// The units, mount points or volumes concerned, where the guest has said.
    pub subjects: Vec<String>,
}

impl Failure {
    pub fn of(task: TaskId, reason: Reason) -> Self {
        Self { reasons: vec![reason], task: Some(task), part: None }
    }

    /// As a guest has reported it.
    pub fn in_guest(task: TaskId, instance: &InstanceId, failure: &GuestFailure) -> Self {
        let part = FailedPart { code: failure.code, subjects: failure.subject.iter().cloned().collect() };
        Self { part: Some(part), ..Self::of(task, failure.reason(instance)) }
    }

    pub fn has(&self, code: Code) -> bool {
        self.reasons.iter().any(|reason| reason.code == code)
    }
}

impl From<Vec<Reason>> for Failure {
    fn from(reasons: Vec<Reason>) -> Self {
        Self { reasons, task: None, part: None }
    }
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Self {
        vec![reason].into()
    }
}

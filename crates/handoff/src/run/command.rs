//! A command to a guest, kept so that another invocation can wait for its answer.

use crate::model::{InstanceId, Question, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    /// Rises with each command of the run. It is also the sequence number in the command's fence.
    pub id: u64,
    pub instance: InstanceId,
    pub purpose: Purpose,
    pub first_sent: Time,
    /// Its latest copy, unless that is known to be lost.
    pub delivery: Option<Delivery>,
    pub answered: Option<Time>,
}

/// An instance has at most one command for each purpose at a time. A task whose orders change must forget its command.
#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    Inspect(Question),
    Fence,
    Release,
    Acquire,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub ssm_id: String,
    pub sent: Time,
}

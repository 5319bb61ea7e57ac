//! What SSM's answers say about a command, for runs and for the CLI alike.

use std::time::Duration;

use crate::aws::Invocation;
use crate::model::{Error, Facts, Result, seconds};
use crate::protocol::read_reply;

/// SSM gives up on a delivery after this long.
const DELIVERY: Duration = seconds(30);

/// Why a command has come to nothing. Each is written as a clause.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Miss {
    #[display("it has no SSM agent that Systems Manager can reach")]
    NoAgent,
    #[display("its SSM agent does not take commands")]
    Undelivered,
    #[display("it took a command and never answered")]
    Hung,
    #[display("a command ended with no answer ({_0})")]
    NoReply(String),
    #[display("commands reach it too late")]
    Expired,
}

impl Miss {
    /// Any other error, throttling above all, says nothing about the guest.
    pub fn from_error(error: Error) -> Result<Self> {
        if error.is("InvalidInstanceId") || error.is("UnsupportedPlatformType") {
            Ok(Self::NoAgent)
        } else {
            Err(error)
        }
    }
}

pub struct Output {
    pub text: String,
    /// SSM's status, with the last line of standard error.
    pub how: String,
}

impl Output {
    pub fn facts(self) -> Result<Facts, Miss> {
        read_reply(&self.text).ok_or(Miss::NoReply(self.how))
    }
}

pub enum Progress {
    Unfinished,
    Ended(Output),
    Missed(Miss),
}

/// `since_sent` is the age of this copy of the command. `overdue` is whether it should have ended by now.
pub fn progress(invocation: Invocation, since_sent: Duration, overdue: bool) -> Progress {
    match invocation {
        Invocation::Ended { output, how } => Progress::Ended(Output { text: output, how }),
        Invocation::Undelivered if since_sent > DELIVERY => Progress::Missed(Miss::Undelivered),
        Invocation::Running if overdue => Progress::Missed(Miss::Hung),
        Invocation::Undelivered | Invocation::Running => Progress::Unfinished,
    }
}

//! Gives runs that arrive together staggered start times, to stay under the account's rate limits.
//!
//! A run holds nothing while it waits, so one that is aborted leaves nothing behind.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{AutoJob, Code, Gate, Job, Owned, Reason, Request, Result, Time, minutes, seconds};

/// A move sends four commands, and SSM takes about five a second.
const SPACING: Duration = Duration::from_millis(1250);
/// This many more start at once, since AWS's token buckets allow a burst.
const BURST: u32 = 4;
/// About as long as a move keeps polling.
const BUSY: Duration = seconds(20);
const LONGEST_QUEUE: Duration = minutes(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StartSlot {
    pub at: Time,
    /// About how many runs it shares the rate limits with.
    pub others: u32,
}

/// How many plain moves a job counts as. Terminating instances, standbys and recoveries count as none, and never wait.
pub fn weight(job: &Job) -> u32 {
    match job {
        Job::Handoff(request) | Job::Owned(Owned { request, .. }) => weigh(request),
        Job::Auto(AutoJob::Follow { .. }) => 1,
        Job::Auto(_) | Job::Recover(_) | Job::Unguard(_) => 0,
    }
}

/// Commands go to each instance, and EC2 allows four attaches in the time that SSM allows one move's commands.
fn weigh(request: &Request) -> u32 {
    let targets: BTreeSet<_> = request.moves.iter().map(|entry| &entry.to.0).collect();
    targets.len().max(request.moves.len().div_ceil(4)) as u32
}

/// The run's start time, and the gate after it.
pub fn take_slot(gate: &Gate, weight: u32, now: Time) -> Result<(StartSlot, Gate), Reason> {
    let wait = gate.booked_until.since(now).saturating_sub(SPACING * BURST);
    if wait > LONGEST_QUEUE {
        return Err(Code::Busy.because("More than an hour of requests is waiting to start. Ask again later."));
    }
    let at = now + wait;
    let still_busy = 1.0 - at.since(gate.last).min(BUSY).div_duration_f32(BUSY);
    let others = gate.under_way * still_busy;
    let booked_until = gate.booked_until.max(now) + SPACING * weight;
    let gate = Gate { booked_until, last: at, under_way: others + weight as f32 };
    Ok((StartSlot { at, others: others.round() as u32 }, gate))
}

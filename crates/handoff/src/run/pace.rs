//! How often a waiting step looks again, and how long it bears with errors.

use std::time::Duration;

use super::Run;
use super::task::Acquire;
use crate::model::{Fault, Step, minutes, seconds};

/// At this pace, as many runs as are ever admitted make about twelve calls a second to an action that allows twenty.
const CROWDED: Duration = Duration::from_millis(1200);

/// From the start of one pass to the start of the next. Polls are dense only where the outage waits for their answer,
/// and thin out as a wait goes on.
pub fn period(run: &Run, waited: Duration) -> Duration {
    let guests_await_disks =
        run.plan.has_pending::<Acquire>() && run.plan.pending::<Acquire>().all(|acquire| acquire.sent_ahead.is_some());
    let alone = Duration::from_millis(match run.step {
        Step::Quiesce => 120,
        Step::Verify => 150,
        Step::Attach if !guests_await_disks => 200,
        Step::Prepare | Step::Detach => 350,
        _ => 500,
    });
    let least = match run.start_slot {
        Some(slot) => (alone * (slot.others + 1)).min(CROWDED),
        // A run that did not queue may be one of many, as when a zone's Spot instances are reclaimed together.
        None => alone * 2,
    };
    least.max((waited / 20).saturating_sub(Duration::from_millis(400)))
}

/// How long a step bears with errors of this kind from AWS before it fails.
pub fn patience_with(fault: Fault, run: &Run) -> Duration {
    match fault {
        Fault::Rejected => Duration::ZERO,
        // The run still has its leases, which an evacuation may be waiting for.
        Fault::Denied if run.step == Step::Tidy => seconds(10),
        _ if run.handoff.is_going_back() => minutes(10),
        Fault::Denied if run.handoff.is_touched() => minutes(1),
        Fault::Denied => seconds(10),
        Fault::Throttled | Fault::Unsure => minutes(5),
    }
}

//! Takes a run's leases, or waits for the run that has them.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{PassResult, StepContext, Wait, WaitMode, ledger};
use crate::aws::{Aws, Status};
use crate::model::{Code, Job, Leases, Records, Recovery, Remedy, Result, RunId, Subject, minutes, seconds};
use crate::run::Run;
use crate::run::lease::{self, Obstacle};

pub const QUEUE_LIMIT: Duration = minutes(60);
/// A function outlives its execution by at most its own timeout of a minute.
const LAST_FUNCTION: Duration = seconds(65);

/// Returns the records once the run has held its leases since before this pass, so that what the pass has seen
/// of EC2 was seen under them. A dry run takes none.
pub async fn hold(cx: &mut StepContext<'_>) -> PassResult<Records> {
    let handoff = &cx.run.handoff;
    let mut wanted = handoff.resources();
    // A terminating instance gets no more orders, and its lease is for its evacuation.
    wanted.instances.retain(|id| !(handoff.is_fixed() && handoff.is_terminating(id)));
    cx.run.waiting_for = None;
    let all = cx.run.leases.union(&wanted);
    let records = cx.records(&all).await?;
    if cx.run.leases.covers(&wanted) || (cx.run.dry_run() && cx.run.is_recovery()) {
        return Ok(records);
    }
    match (lease::obstacle(&wanted, &records, &cx.run.id(), None), cx.run.dry_run()) {
        (Some(Obstacle::Quarantined(reason)), _) => Err(reason.into()),
        (None, true) => Ok(records),
        (Some(Obstacle::Held(resource, run)), true) => {
            let message = format!(
                "{resource} is held by the run {run}. A real run would wait for it, and may then find things changed."
            );
            cx.run.warn(Code::Busy, message);
            Ok(records)
        }
        (None, false) => {
            assign(cx, records, all).await?;
            Wait::default().end_pass()
        }
        (Some(Obstacle::Held(resource, run)), false) => {
            if cx.waited() > QUEUE_LIMIT {
                let message = format!(
                    "{resource} has been held by the run {run} for an hour. Wait for that run, or stop its execution."
                );
                return Err(Code::Busy.because(message).into());
            }
            // Waiting with some leases in hand could deadlock.
            if !cx.run.leases.is_empty() && !cx.run.handoff.is_touched() {
                assign(cx, records, Leases::default()).await?;
            }
            cx.run.waiting_for = Some(run.clone());
            recover_if_abandoned(cx, &run).await?;
            let mode = if cx.run.handoff.evacuates() { WaitMode::Urgent } else { WaitMode::Usual };
            Wait { at_least: seconds(1), mode }.end_pass()
        }
    }
}

async fn assign(cx: &mut StepContext<'_>, mut records: Records, leases: Leases) -> Result<()> {
    let mut run = cx.run.clone();
    lease::assign(&mut records, &leases, &run.id());
    run.epoch = lease::next_epoch(&mut records, cx.now());
    run.leases = leases;
    run.visit.since = cx.now();
    cx.try_commit(run, ledger::record_items(&records)).await.map(drop)
}

pub enum Life {
    Running,
    /// Its execution has closed, but a function of it may still be at work.
    JustClosed,
    Abandoned,
}

pub async fn life(aws: &Aws, run: &Run) -> Result<Life> {
    let now = aws.now();
    Ok(match aws.execution(&run.execution.arn).await? {
        Status::Closed { at, .. } if now < at + LAST_FUNCTION => Life::JustClosed,
        Status::Closed { .. } => Life::Abandoned,
        Status::Unknown if now.since(run.began) > minutes(10) => Life::Abandoned,
        Status::Running | Status::Unknown => Life::Running,
    })
}

async fn recover_if_abandoned(cx: &StepContext<'_>, id: &RunId) -> Result<()> {
    // DescribeExecution is throttled at about ten calls a second for the whole account.
    if cx.waited() < seconds(40) {
        return Ok(());
    }
    if let Some(run) = ledger::run(cx.aws, &cx.stack.table, id).await?.value
        && matches!(life(cx.aws, &run).await?, Life::Abandoned)
    {
        start_recovery(cx.aws, &cx.stack.machine, id).await?;
    }
    Ok(())
}

/// All who notice an abandoned run within the same two minutes start the same execution.
pub async fn start_recovery(aws: &Aws, machine: &str, id: &RunId) -> Result<()> {
    let name = format!("recover-{:.16x}-{}", Sha256::digest(id.as_str()), aws.now().0 / 120_000);
    let job = Job::Recover(Recovery {
        recover: Subject::Run(id.clone()),
        way: Remedy::Auto,
        plan: None,
        escalate: None,
        dry_run: false,
    });
    aws.start_execution(machine, &name, &job).await.map(drop)
}

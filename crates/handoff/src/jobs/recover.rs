//! Takes over a run that was interrupted or ended stuck. From there on it is a run like any other.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Code, Job, Leases, Recovery, Remedy, Result, Stored, Subject, Volume, VolumeId, add_new, seconds};
use crate::ops::lease::{Life, QUEUE_LIMIT, life};
use crate::ops::{PassResult, StepContext, Wait, ledger};
use crate::plan::confirmation;
use crate::run::lease::{self, Obstacle};
use crate::run::{Event, Handoff, Run};

const POLL: Duration = seconds(3);
/// A redriven execution shows as running for a moment, and so does a stale read.
const RUNNING_GRACE: Duration = seconds(15);

/// The recovery that this run is to start, if it has not taken anything over yet.
pub fn due(run: &Run) -> Option<Recovery> {
    match &run.job {
        Some(Job::Recover(recovery)) if run.handoff == Handoff::default() => Some(recovery.clone()),
        _ => None,
    }
}

pub async fn take_over(cx: &mut StepContext<'_>, recovery: &Recovery) -> PassResult {
    let Some(Stored { value: mut old, revision }) = to_recover(cx, recovery).await? else {
        return nothing_to_recover(cx, recovery).await;
    };
    if old.report.is_none() {
        wait_until_abandoned(cx, &old, recovery).await?;
    }
    let (now, me, mut run) = (cx.now(), cx.run.id(), cx.run.clone());
    let plan_id = confirmation::id_of_recovery(&old.id(), recovery.way);
    if recovery.plan.as_ref().is_some_and(|confirmed| *confirmed != plan_id) {
        let message =
            format!("The run to recover is now {}, which the plan that was shown was not for. Ask again.", old.id());
        return Err(Code::PlanChanged.because(message).into());
    }
    run.plan_id = Some(plan_id);
    run.waiting_for = None;
    run.take_over(&old, recovery, now);
    if recovery.dry_run {
        cx.run = run;
        return Ok(());
    }
    // A run that has changed nothing may not have got the leases on all that it is about.
    run.leases = match old.unresolved() {
        Some(handoff) => old.leases.union(&handoff.resources()),
        None if old.handoff.is_touched() => old.leases.union(&old.handoff.resources()),
        None => old.leases.clone(),
    };
    let mut records = cx.records(&run.leases).await?;
    match lease::obstacle(&run.leases, &records, &me, Some(&old.id())) {
        Some(Obstacle::Quarantined(reason)) => return Err(reason.into()),
        Some(Obstacle::Held(resource, other)) if cx.waited() > QUEUE_LIMIT => {
            let message = format!("{resource} is held by the run {other}. Wait for that run, or recover it.");
            return Err(Code::Busy.because(message).into());
        }
        Some(Obstacle::Held(..)) => return Wait::at_least(POLL).end_pass(),
        None => {}
    }
    lease::assign(&mut records, &run.leases, &me);
    for Stored { value: record, .. } in records.volumes.values_mut() {
        // The quarantine passes to this run. Only its outcome can lift it.
        if record.quarantine.is_some() {
            record.quarantine = Some(me.clone());
        }
        add_new(&mut record.runs, [old.id()]);
    }
    run.epoch = lease::next_epoch(&mut records, now);
    old.recovered_by = Some(me);
    let mut items = ledger::record_items(&records);
    items.push(ledger::run_item(&old, revision));
    cx.try_commit(run, items).await?;
    Ok(())
}

async fn to_recover(cx: &StepContext<'_>, recovery: &Recovery) -> Result<Option<Stored<Run>>> {
    let id = match &recovery.recover {
        Subject::Run(id) => Some(id.clone()),
        Subject::Volume(id) => {
            let record = cx.records(&Leases::of_volumes([id.clone()])).await?.volume(id);
            record.quarantine.or(record.lease)
        }
    };
    let Some(id) = id.filter(|id| *id != cx.run.id()) else { return Ok(None) };
    let Stored { value, revision } = ledger::run(cx.aws, &cx.stack.table, &id).await?;
    // Nothing automatic touches what is stuck.
    let is_due = |run: &Run| if recovery.way == Remedy::Auto { run.is_unfinished() } else { run.may_need_recovery() };
    Ok(value.filter(is_due).map(|value| Stored { value, revision }))
}

/// A person who asks while another recovery is at work waits for that one, which has usually started by itself.
async fn wait_until_abandoned(cx: &mut StepContext<'_>, old: &Run, recovery: &Recovery) -> PassResult {
    let follows = old.is_recovery() && recovery.way != Remedy::Auto;
    cx.run.waiting_for = Some(old.id());
    match life(cx.aws, old).await? {
        Life::Abandoned => Ok(()),
        Life::Running if cx.waited() > if follows { QUEUE_LIMIT } else { RUNNING_GRACE } => {
            let message = format!("The run {} is still going. Wait for it, or stop its execution first.", old.id());
            Err(Code::Busy.because(message).into())
        }
        Life::Running | Life::JustClosed => Wait::at_least(POLL).end_pass(),
    }
}

async fn nothing_to_recover(cx: &mut StepContext<'_>, recovery: &Recovery) -> PassResult {
    let other = if recovery.way == Remedy::Auto { None } else { other_recovery(cx).await? };
    let Some(other) = other else {
        let subject = match &recovery.recover {
            Subject::Volume(id) => id.to_string(),
            Subject::Run(id) => format!("The run {id}"),
        };
        cx.run.warn(Code::NothingToRecover, format!("{subject} needs no recovery."));
        cx.on(Event::NothingToDo);
        return Ok(());
    };
    if other.report.is_none() {
        return wait_until_abandoned(cx, &other, recovery).await.and(Wait::at_least(POLL).end_pass());
    }
    let went_back = other.handoff.is_going_back() || !other.handoff.is_touched();
    let result = if went_back { "put everything back" } else { "carried the run through" };
    let said = format!("The recovery {} had started first, and has {result}.", other.id());
    let as_asked = recovery.way == Remedy::Accept || went_back == (recovery.way == Remedy::Back);
    if !as_asked || other.unresolved().is_some() {
        let message = format!("{said} See ebs-handoff status, and ask for the move that you want.");
        return Err(Code::Superseded.because(message).into());
    }
    cx.run.warn(Code::NothingToRecover, said);
    cx.run.conclude_as(&other, cx.aws.now());
    Ok(())
}

/// The last recovery of the run that this one has been waiting for.
async fn other_recovery(cx: &StepContext<'_>) -> Result<Option<Run>> {
    let Some(id) = &cx.run.waiting_for else { return Ok(None) };
    ledger::last_recovery(cx.aws, &cx.stack.table, id).await
}

/// The volumes of a recovery whose goal is open. An accept goes on without one that has been deleted, unless that was
/// made to replace another: then the data is on the original, which only going back puts into service.
pub(super) async fn volumes(cx: &mut StepContext<'_>) -> PassResult<BTreeMap<VolumeId, Volume>> {
    let mut volumes = cx.aws.volumes(&cx.run.handoff.volumes()).await?;
    volumes.retain(|_, volume| !volume.is_deleted());
    let mut deleted = cx.run.handoff.volumes();
    deleted
        .retain(|id| !volumes.contains_key(id) && cx.run.handoff.transfer(id).is_some_and(|transfer| transfer.as_is));
    for id in deleted {
        if cx.run.handoff.is_new_volume(&id) {
            let message = format!(
                "{id} has been deleted. To put its original back into service, run: ebs-handoff recover {id} --back"
            );
            return Err(Code::NotFound.because(message).into());
        }
        cx.run.warn(Code::NotFound, format!("{id} has been deleted."));
        cx.run.handoff.transfers.retain(|transfer| *transfer.volume() != id);
    }
    Ok(volumes)
}

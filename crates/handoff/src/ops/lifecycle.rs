//! What every step owes to Auto Scaling and to terminating instances, between its passes.

use std::time::Duration;

use super::{StepContext, ledger};
use crate::model::{AutoJob, HookResult, Leases, Result, seconds};
use crate::run::{lease, terminating};

/// A hook's timeout may be as short as 30 seconds.
const HEARTBEAT: Duration = seconds(8);
const HEALTH_CHECK: Duration = seconds(2);

/// A heartbeat that fails is no reason to stop: the next may come in time.
pub async fn heartbeat(cx: &mut StepContext<'_>) {
    let now = cx.now();
    let Some((instance, hooks)) = cx.run.handoff.auto_job.as_ref().and_then(AutoJob::hooks) else { return };
    if now.since(cx.run.heartbeat) >= HEARTBEAT {
        match cx.aws.heartbeat(instance, hooks).await {
            Ok(()) => cx.run.heartbeat = now,
            Err(error) => tracing::warn!(%error),
        }
    }
}

pub async fn complete_hooks(cx: &mut StepContext<'_>, result: HookResult) -> Result<()> {
    if let Some((instance, hooks)) = cx.run.handoff.auto_job.as_ref().and_then(AutoJob::hooks) {
        cx.aws.complete_hooks(instance, hooks, result).await?;
    }
    if let Some(AutoJob::Evacuate { hooks, .. }) = &mut cx.run.handoff.auto_job {
        *hooks = None;
    }
    Ok(())
}

/// Learns which of the run's instances are terminating, and gives up their leases as soon as it can.
pub async fn yield_to_evacuations(cx: &mut StepContext<'_>) -> Result<()> {
    let now = cx.now();
    if now.since(cx.health_checked) < HEALTH_CHECK || cx.run.leases.instances.is_empty() {
        return Ok(());
    }
    cx.health_checked = now;
    let mut records = cx.records(&Leases { instances: cx.run.leases.instances.clone(), ..Leases::default() }).await?;
    for (id, host) in &mut cx.run.handoff.hosts {
        host.note_record(&records.instance(id));
    }
    let done = terminating::yield_to_evacuations(&mut cx.run, now);
    if done.is_empty() {
        return Ok(());
    }
    let mut run = cx.run.clone();
    terminating::leave(&mut run, &done);
    records.instances.retain(|id, _| done.contains(id));
    lease::assign(&mut records, &run.leases, &run.id());
    cx.try_commit(run, ledger::record_items(&records)).await.map(drop)
}

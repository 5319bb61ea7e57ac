//! Waits until the volumes are free, and forces those for which the ladder says so.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::aws::Manner;
use crate::model::{Attachment, HookResult, InstanceId, Time, seconds};
use crate::ops::{PassResult, StepContext, lifecycle};
use crate::run::patience::LAG;
use crate::run::task::{Attach, AwaitFree, Release, ReleaseState, TaskType};
use crate::run::{Failure, Run};
use crate::run::{ladder, progress};

const STEADY: Duration = seconds(3);

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    watch_terminating_sources(cx).await?;
    let waits = cx.run.plan.ready::<AwaitFree>();
    let volumes = cx.aws.volumes(&waits.iter().map(|free| free.from.volume.clone()).collect()).await?;
    let has_left = |from: &Attachment| {
        let seen = volumes.get(&from.volume);
        seen.is_some_and(|volume| volume.is_free() || volume.place().is_some_and(|place| *place != from.instance))
    };
    // One read may be stale. A volume that goes on is confirmed free by its attach, and any other by the source's view.
    let parked =
        waits.iter().filter(|free| has_left(&free.from) && cx.run.plan.get::<Attach>(&free.from.volume).is_none());
    let sources = cx.aws.instances(&parked.map(|free| free.from.instance.clone()).collect()).await?;
    for free in &waits {
        let (Attachment { volume, instance, .. }, now) = (&free.from, cx.now());
        let Some(seen) = volumes.get(volume).filter(|seen| !seen.is_deleted()) else {
            return Err(Failure::of(AwaitFree::id(volume), progress::note_deleted(&mut cx.run, volume)).into());
        };
        let is_leaving = free.last_sent.is_some() || free.forced.is_some() || is_terminating(&cx.run, instance);
        let still_listed =
            sources.get(instance).is_some_and(|source| !source.is_gone() && source.attachment(volume).is_some());
        let is_gone = is_leaving && has_left(&free.from) && !still_listed;
        // Nothing that follows would notice reads from before it was attached, in which it is free too.
        let is_doubtful = free.from.made.is_some_and(|made| now < made + LAG) && !cx.run.plan.has_pending::<Attach>();
        let gone_since = if is_gone && is_doubtful { free.gone_since.or(Some(now)) } else { None };
        cx.run.plan.get_mut::<AwaitFree>(volume).gone_since = gone_since;
        if is_gone {
            if gone_since.is_none_or(|since| now >= since + STEADY) {
                progress::note_free(&mut cx.run, volume, now);
            }
        } else if ladder::should_force(&mut cx.run, free, seen.attachment.as_ref().map(|at| at.link), now)? {
            cx.save().await?;
            cx.aws.detach(volume, instance, Manner::Forced).await?;
            cx.run.plan.get_mut::<AwaitFree>(volume).forced = Some(now);
        }
    }
    Ok(())
}

/// Whether the detach is taking its usual course, and an attach is to follow it.
pub fn only_waits(run: &Run, now: Time) -> bool {
    let all_sent = run.plan.pending::<AwaitFree>().all(|free| free.last_sent.is_some());
    all_sent && run.plan.has_pending::<Attach>() && run.waited(now) < ladder::DETACH_IGNORED
}

fn is_terminating(run: &Run, instance: &InstanceId) -> bool {
    run.plan.get::<Release>(instance).is_some_and(|release| release.state == ReleaseState::Terminating)
}

async fn watch_terminating_sources(cx: &mut StepContext<'_>) -> PassResult {
    let sources = cx.run.plan.pending::<AwaitFree>().map(|free| free.from.instance.clone());
    let terminating: BTreeSet<InstanceId> = sources.filter(|id| is_terminating(&cx.run, id)).collect();
    // Its guest could not release, so the volumes come free only when it ends.
    if !terminating.is_empty() && cx.run.handoff.evacuates() {
        lifecycle::complete_hooks(cx, HookResult::Continue).await?;
    }
    for instance in cx.aws.instances(&terminating).await?.values() {
        ladder::note_terminating_power(&mut cx.run, instance)?;
    }
    Ok(())
}

//! Does what can be done before the outage.

use futures::future::try_join_all;

use super::copy;
use crate::model::{Attachment, Code, minutes};
use crate::ops::{PassResult, StepContext, power};
use crate::run::task::{KeepOnTermination, TaskType, Wake};
use crate::run::{Event, Failure, PowerChange};

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    let (keeps, wakes) = (cx.run.plan.ready::<KeepOnTermination>(), cx.run.plan.ready::<Wake>());
    if !keeps.is_empty() {
        keep(cx, &keeps).await
    } else if !wakes.is_empty() {
        wake(cx, &wakes).await
    } else {
        copy::warm_up(cx).await
    }
}

async fn wake(cx: &mut StepContext<'_>, wakes: &[Wake]) -> PassResult {
    let ids = wakes.iter().map(|wake| wake.instance.clone()).collect();
    for id in &ids {
        cx.run.handoff.host(id).power = PowerChange::Woken;
    }
    for id in power::start::<Wake>(cx, &ids, Event::Staging).await? {
        cx.run.plan.finish(&Wake::id(&id));
    }
    Ok(())
}

async fn keep(cx: &mut StepContext<'_>, keeps: &[KeepOnTermination]) -> PassResult {
    cx.on(Event::Staging);
    cx.save().await?;
    try_join_all(keeps.iter().map(|keep| cx.aws.keep_on_termination(&keep.attachment)).collect::<Vec<_>>()).await?;
    let volumes = cx.aws.volumes(&keeps.iter().map(|keep| keep.attachment.volume.clone()).collect()).await?;
    for Attachment { volume, instance, .. } in keeps.iter().map(|keep| &keep.attachment) {
        let task = KeepOnTermination::id(volume);
        if volumes.get(volume).is_some_and(|seen| seen.attachment.as_ref().is_none_or(|at| !at.delete_on_termination)) {
            cx.run.plan.finish(&task);
        } else if cx.waited() > minutes(5) {
            let message = format!("DeleteOnTermination of {volume} on {instance} stays on. Turn it off by hand.");
            return Err(Failure::of(task, Code::AwsError.because(message)).into());
        }
    }
    Ok(())
}

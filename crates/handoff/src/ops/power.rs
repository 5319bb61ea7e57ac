//! Starts instances.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{PassResult, StepContext};
use crate::model::{Code, Error, Fault, InstanceId, Power, Result, seconds};
use crate::run::patience::POWER_LIMIT;
use crate::run::task::TaskType;
use crate::run::{Event, Failure};

const ASK_AGAIN: Duration = seconds(15);

/// Returns those that have been seen to run. EC2 can accept a start and then fail it, so it is asked for again for as
/// long as the instance shows as stopped. `T` is the task that this is for, and `intent` what a start means for the run.
pub async fn start<T: TaskType>(
    cx: &mut StepContext<'_>,
    ids: &BTreeSet<InstanceId>,
    intent: Event,
) -> PassResult<Vec<InstanceId>> {
    let instances = cx.aws.instances(ids).await?;
    let mut running = Vec::new();
    for id in ids {
        let (now, overdue) = (cx.now(), cx.waited() > POWER_LIMIT);
        let failed = |why: &str| {
            let message = format!("{id} could not be started: {why}. Start it by hand.");
            Failure::of(T::id(id), Code::InstanceStartFailed.because(message))
        };
        let Some(instance) = instances.get(id).filter(|instance| !instance.is_gone()) else {
            let reason = Code::InstanceState.because(format!("{id} has been terminated, and cannot be started."));
            return Err(Failure::of(T::id(id), reason).into());
        };
        let host = cx.run.handoff.host(id);
        // A stale read shows it running with the launch time from before the stop.
        if instance.power == Power::Running && instance.launched > host.launched {
            running.push((id.clone(), instance.launched));
        } else if overdue {
            let state = format!("it is {} after ten minutes ({})", instance.power, instance.state_reason);
            return Err(failed(host.start_error.as_ref().unwrap_or(&state)).into());
        } else if instance.power == Power::Stopped && host.start_asked.is_none_or(|asked| now.since(asked) > ASK_AGAIN)
        {
            let error = ask(cx, id, intent).await?;
            if let Some(error) =
                error.filter(|error| error.fault() == Some(Fault::Rejected) && !error.is("IncorrectInstanceState"))
            {
                return Err(failed(&error.to_string()).into());
            }
        }
    }
    for (id, launched) in &running {
        let host = cx.run.handoff.host(id);
        host.note_launch(*launched);
        host.silence = None;
        host.start_asked = None;
    }
    Ok(running.into_iter().map(|(id, _)| id).collect())
}

/// Returns EC2's error, if there is one.
async fn ask(cx: &mut StepContext<'_>, id: &InstanceId, intent: Event) -> Result<Option<Error>> {
    cx.run.handoff.host(id).start_asked = Some(cx.now());
    // Its fstab may mount a new volume as it boots.
    cx.run.handoff.new_volumes_on(id).for_each(|replacement| replacement.possible_writers += 1);
    cx.on(intent);
    cx.save().await?;
    let error = cx.aws.start_instance(id).await.err();
    if error.as_ref().is_some_and(Error::had_no_effect) {
        cx.run.handoff.new_volumes_on(id).for_each(|replacement| replacement.possible_writers -= 1);
    }
    cx.run.handoff.host(id).start_error = error.as_ref().map(ToString::to_string);
    Ok(error)
}

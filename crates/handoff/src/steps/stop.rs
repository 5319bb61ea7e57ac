//! Stops the sources that could not release in any other way, and the targets that a rollback puts back as they were.

use crate::aws::Manner;
use crate::model::{Code, Fault};
use crate::ops::{PassResult, StepContext};
use crate::run::Failure;
use crate::run::ladder::{self, StopCall};
use crate::run::patience::POWER_LIMIT;
use crate::run::task::{Stop, TaskType};

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    let stops = cx.run.plan.ready::<Stop>();
    let instances = cx.aws.instances(&stops.iter().map(|stop| stop.instance.clone()).collect()).await?;
    for stop in &stops {
        let (id, now) = (&stop.instance, cx.now());
        let Some(call) = ladder::next_stop_call(&mut cx.run, stop, instances.get(id), now)? else { continue };
        cx.save().await?;
        let manner = if call == StopCall::Forced { Manner::Forced } else { Manner::Plain };
        match (cx.aws.stop_instance(id, manner).await, call) {
            (Ok(()), StopCall::Plain) => cx.run.plan.get_mut::<Stop>(id).asked = Some(now),
            (Ok(()), StopCall::Forced) => cx.run.plan.get_mut::<Stop>(id).forced = Some(now),
            // It has stopped or terminated meanwhile.
            (Err(error), StopCall::Forced) if error.is("IncorrectInstanceState") => {
                cx.run.plan.get_mut::<Stop>(id).forced = Some(now);
            }
            // It is still pending.
            (Err(error), StopCall::Plain) if error.is("IncorrectInstanceState") && cx.waited() < POWER_LIMIT => {}
            (Err(error), _) if error.fault() == Some(Fault::Rejected) => {
                let reason = Code::InstanceStopFailed.because(format!("{id} could not be stopped: {error}"));
                return Err(Failure::of(Stop::id(id), reason).into());
            }
            (Err(error), _) => return Err(error.into()),
        }
    }
    Ok(())
}

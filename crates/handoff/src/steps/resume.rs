//! Starts what was stopped, and has the targets put their volumes into service. The outage ends here.

use std::collections::BTreeMap;

use crate::model::{Code, InstanceId, seconds};
use crate::ops::guest::{self, Answer, Message};
use crate::ops::{PassResult, StepContext, StepError, power};
use crate::run::progress;
use crate::run::task::{Acquire, Start, TaskType};
use crate::run::{Event, Failure, Run, Silence};

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    let acquired = acquire(cx).await;
    match acquired {
        Err(StepError::Failed(_)) => return acquired,
        Ok(()) if progress::destinations_serve(&cx.run) => cx.on(Event::TargetsHealthy),
        _ => {}
    }
    let to_start = cx.run.plan.ready::<Start>().into_iter().map(|start| start.instance).collect();
    for id in power::start::<Start>(cx, &to_start, Event::Changing).await? {
        progress::note_started(&mut cx.run, &id, cx.aws.now());
    }
    acquired
}

fn ready(run: &Run) -> BTreeMap<InstanceId, Acquire> {
    run.plan.ready::<Acquire>().into_iter().map(|acquire| (acquire.instance.clone(), acquire)).collect()
}

async fn acquire(cx: &mut StepContext<'_>) -> PassResult {
    // A quick start needs no look at EC2.
    if cx.waited() > seconds(10) {
        let acquires = ready(&cx.run);
        let instances = cx.aws.instances(&acquires.keys().cloned().collect()).await?;
        for (id, instance) in instances.iter().filter(|(_, instance)| instance.is_gone()) {
            let reason =
                Code::InstanceState.because(format!("{id} is {}, and cannot carry out its orders.", instance.power));
            progress::note_acquire_failed(
                &mut cx.run,
                &acquires[id],
                Failure::of(Acquire::id(id), reason),
                cx.aws.now(),
            )?;
        }
    }
    let acquires = ready(&cx.run);
    let messages =
        acquires.iter().map(|(id, acquire)| (id.clone(), Message::Acquire(acquire.orders.clone()))).collect();
    // Every answer is noted before one of them fails the step.
    let mut outcome = Ok(());
    for (id, answer) in guest::ask(cx, &messages).await? {
        let (now, run, acquire) = (cx.now(), &mut cx.run, &acquires[&id]);
        let noted = match answer {
            Answer::Pending => continue,
            Answer::Silent(silence) => progress::note_acquire_failed(run, acquire, unanswered(&id, &silence), now),
            Answer::Reply(reply) if progress::gave_up_waiting(run, &id, &reply.facts) => continue,
            Answer::Reply(reply) => {
                guest::pass_on_notes(run, &id, &reply.facts);
                progress::note_acquire_reply(run, acquire, &reply.facts, now)
            }
        };
        outcome = match (outcome, noted) {
            (Err(first), Err(another)) => Err(run.join_failures(first, another, now)),
            (outcome, noted) => outcome.and(noted),
        };
    }
    Ok(outcome?)
}

pub fn unanswered(id: &InstanceId, silence: &Silence) -> Failure {
    let message = format!("{id} was given its orders, but {}. Repair its SSM agent.", silence.why);
    Failure::of(Acquire::id(id), Code::NoAgent.because(message))
}

//! Hears from the guests before a plan is made.

use std::collections::BTreeMap;
use std::time::Duration;

use super::guest::{self, Answer, Message};
use super::{PassResult, StepContext, Wait};
use crate::model::{Cloud, Code, Facts, Findings, Guests, InstanceId, Link, Power, Question, Reason, minutes, seconds};
use crate::run::Handoff;
use crate::run::patience::LAG;

const BOOT_LIMIT: Duration = minutes(15);
const BOOT_LIMIT_IN_ROLLBACK: Duration = minutes(3);

/// Makes sure that no command from before the run started over can still act, so that what the guests then show stays
/// true. Returns the guests that are silent, and so could not be fenced.
pub async fn fence(cx: &mut StepContext<'_>, cloud: &Cloud) -> PassResult<Guests> {
    let mut silent = Guests::new();
    if cx.run.dry_run() {
        return Ok(silent);
    }
    let due = cx.run.handoff.hosts.iter().filter(|(id, host)| host.needs_fence && cloud.power(id) == Power::Running);
    let messages = due.map(|(id, _)| (id.clone(), Message::Fence)).collect();
    let mut pending = false;
    for (id, answer) in guest::ask_and_wait(cx, &messages).await? {
        match answer {
            Answer::Pending => pending = true,
            Answer::Silent(silence) => drop(silent.insert(id, Err(silence.why))),
            Answer::Reply(reply) => match &reply.facts.failure {
                Some(failure) => return Err(failure.reason(&id).into()),
                None => cx.run.handoff.host(&id).needs_fence = false,
            },
        }
    }
    if pending { Wait::default().end_pass() } else { Ok(silent) }
}

/// The pass goes on only once every guest has given a usable answer or fallen silent.
pub async fn guests(
    cx: &mut StepContext<'_>,
    cloud: &Cloud,
    questions: BTreeMap<InstanceId, Question>,
    unfenced: &Guests,
    found: &mut Findings,
) -> PassResult<Guests> {
    let mut guests = unfenced.clone();
    let mut messages = BTreeMap::new();
    for (id, question) in questions.iter().filter(|(id, _)| !unfenced.contains_key(id)) {
        if cloud.instances.get(id).is_some_and(|instance| instance.windows) {
            guests.insert(id.clone(), Err("it runs Windows".to_owned()));
        } else {
            messages.insert(id.clone(), Message::Inspect(question.clone()));
        }
    }
    let evacuates = cx.run.handoff.evacuates();
    let mut pause = None;
    for (id, answer) in guest::ask_and_wait(cx, &messages).await? {
        let facts = match answer {
            Answer::Reply(reply) => reply.facts,
            Answer::Silent(silence) => {
                guests.insert(id, Err(silence.why));
                continue;
            }
            // A refusal that is certain does not wait minutes for an agent.
            Answer::Pending
                if !found.refusals.is_empty() && !evacuates && cx.run.handoff.host(&id).silence.is_some() =>
            {
                return Err(std::mem::take(&mut found.refusals).into());
            }
            Answer::Pending => {
                pause = pause.max(Some(Duration::from_millis(500)));
                continue;
            }
        };
        match &facts.failure {
            Some(failure) if evacuates => {
                guests.insert(id, Err(failure.message.clone()));
                continue;
            }
            Some(failure) => {
                found.refusals.push(failure.reason(&id));
                return Err(std::mem::take(&mut found.refusals).into());
            }
            None => {}
        }
        if let Some((limit, reason)) = too_early(&cx.run.handoff, cloud, &id, &questions[&id], &facts) {
            if cx.waited() < limit && found.refusals.is_empty() {
                cx.run.forget_commands(&id);
                pause = Some(seconds(2));
            } else if !cx.run.handoff.is_going_back() {
                found.refuse(reason.code, reason.message);
            }
        }
        guest::pass_on_notes(&mut cx.run, &id, &facts);
        guests.insert(id, Ok(facts));
    }
    pause.map_or(Ok(guests), |pause| Wait::at_least(pause).end_pass())
}

/// If a guest needs more time: how long it gets, and what to say if that is not enough.
fn too_early(
    handoff: &Handoff,
    cloud: &Cloud,
    id: &InstanceId,
    question: &Question,
    facts: &Facts,
) -> Option<(Duration, Reason)> {
    let still_booting = || {
        Code::StillBooting
            .because(format!("{id} has not finished booting. See what cloud-init or systemd is waiting for there."))
    };
    if handoff.is_going_back() {
        return (facts.booting && handoff.is_destination(id)).then(|| (BOOT_LIMIT_IN_ROLLBACK, still_booting()));
    }
    if facts.booting && !question.paths.is_empty() {
        return Some((BOOT_LIMIT, still_booting()));
    }
    let is_attached = |volume| cloud.attachment(volume).is_some_and(|at| at.link == Link::Attached);
    let (volume, why) = facts.missing_disks.iter().find(|(volume, _)| is_attached(volume))?;
    let message = format!("EC2 shows {volume} on {id}, but its guest cannot tell which disk that is: {why}");
    // An evacuation has no minute to spare for a disk that may only just have been attached.
    Some((if handoff.evacuates() { Duration::ZERO } else { LAG }, Code::DiskNotFound.because(message)))
}

//! Attaches, and believes only an attachment that it has seen.
//!
//! EC2 may take the call and let the volume fall back to `available`, leave it in `attaching` for ever, or refuse a
//! name that it does not list as taken. Each of these costs one attempt, and the next uses another name.
//!
//! Once EC2 has taken the calls, the target is given its orders, so that it is waiting when the disks appear.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;

use super::resume::unanswered;
use crate::aws::Manner;
use crate::model::{
    Action, ActionKind, Attachment, Code, Device, Error, Fault, InstanceId, Link, Slot, Step, Volume, list, minutes,
    seconds,
};
use crate::ops::guest::{self, Answer, Message};
use crate::ops::{PassResult, StepContext, StepError};
use crate::plan::devices;
use crate::run::patience::LAG;
use crate::run::progress;
use crate::run::task::{Acquire, Attach, Attempt, Start, TaskType};
use crate::run::{Failure, Run};

const HUNG: Duration = seconds(60);
const FELL_BACK: Duration = seconds(15);
const UNANSWERED: Duration = seconds(1);
const MAX_ATTEMPTS: usize = 4;
const LIMIT: Duration = minutes(15);

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    watch(cx).await?;
    send(cx).await?;
    send_orders_ahead(cx).await
}

fn failed(attach: &Attach, code: Code, message: String) -> StepError {
    Failure::of(Attach::id(&attach.volume), code.because(message)).into()
}

async fn send(cx: &mut StepContext<'_>) -> PassResult {
    let (now, mut due) = (cx.now(), cx.run.plan.ready::<Attach>());
    due.retain(|attach| attach.attempt.is_none());
    if due.is_empty() {
        return Ok(());
    }
    let mut expected_before = Vec::new();
    for Attach { volume, to, .. } in &due {
        cx.run.plan.get_mut::<Attach>(volume).attempt = Some(Attempt::Sent(now));
        expected_before.push(cx.run.expect(volume, Some(&to.instance), now));
    }
    cx.save().await?;
    let results =
        join_all(due.iter().map(|attach| cx.aws.attach(&attach.volume, &attach.to)).collect::<Vec<_>>()).await;
    let mut outcome = Ok(());
    for ((attach, expected), result) in due.iter().zip(expected_before).zip(results) {
        let id = &attach.volume;
        let Err(error) = result else {
            cx.run.plan.get_mut::<Attach>(id).attempt = Some(Attempt::Accepted(now));
            continue;
        };
        if error.had_no_effect() {
            cx.run.handoff.transfer_mut(id).expected = expected;
        }
        outcome = outcome.and(match error.fault() {
            // It is not free yet, or our own earlier try has worked. The next look will tell.
            _ if error.is("VolumeInUse") || error.is("IncorrectState") => Ok(()),
            _ if error.is("InvalidVolume.NotFound") && !cx.run.handoff.is_new_volume(id) => {
                Err(Failure::of(Attach::id(id), progress::note_deleted(&mut cx.run, id)).into())
            }
            _ if is_name_in_use(&error) => try_another_name(cx, attach, &error.to_string()).await,
            Some(Fault::Rejected) => Err(failed(
                attach,
                Code::AttachFailed,
                format!("{id} could not be attached to {}: {error}", attach.to.instance),
            )),
            _ => Err(error.into()),
        });
    }
    outcome
}

/// EC2 has no code of its own for the second case, so only its message tells.
fn is_name_in_use(error: &Error) -> bool {
    error.is("InvalidDevice.InUse")
        || (error.is("InvalidParameterValue") && error.to_string().contains("already in use"))
}

async fn send_orders_ahead(cx: &mut StepContext<'_>) -> PassResult {
    let ahead = cx.run.plan.pending::<Acquire>().filter(|acquire| can_go_ahead(&cx.run, acquire));
    let messages: BTreeMap<InstanceId, Message> =
        ahead.map(|acquire| (acquire.instance.clone(), Message::Acquire(acquire.orders.clone()))).collect();
    for id in messages.keys() {
        cx.run.plan.get_mut::<Acquire>(id).sent_ahead = Some(cx.now());
    }
    // If this fails, `resume` sends them.
    guest::ask(cx, &messages).await?;
    Ok(())
}

/// Not before the attach is accepted: until then, a disk that the guest can see may be one that is being detached.
fn can_go_ahead(run: &Run, Acquire { instance, orders, sent_ahead, .. }: &Acquire) -> bool {
    let attaches: Vec<&Attach> =
        run.plan.pending().filter(|attach: &&Attach| attach.to.instance == *instance).collect();
    let is_awaited = |attach: &&Attach| {
        let accepted = matches!(attach.attempt, Some(Attempt::Accepted(_))) && attach.failed_names.is_empty();
        accepted && orders.disks.iter().any(|disk| disk.volume == attach.volume)
    };
    // Xen shows no volume id, a format must be sure of its disk, and orders to mount a copy rule out a rollback.
    let is_safe =
        orders.disks.iter().all(|disk| !disk.xen) && orders.format.is_empty() && run.handoff.replacements.is_empty();
    let is_due = sent_ahead.is_none() && !run.plan.is_pending(&Start::id(instance));
    is_due && is_safe && !attaches.is_empty() && attaches.iter().all(is_awaited)
}

async fn watch(cx: &mut StepContext<'_>) -> PassResult {
    let mut tried = cx.run.plan.ready::<Attach>();
    tried.retain(|attach| attach.attempt.is_some());
    let volumes = cx.aws.volumes(&tried.iter().map(|attach| attach.volume.clone()).collect()).await?;
    let made = |attach: &Attach| {
        let at = volumes.get(&attach.volume)?.attachment.as_ref()?;
        let is_new = attach.earlier.is_none() || at.made != attach.earlier;
        let is_ours = at.instance == attach.to.instance && attach.attempt != Some(Attempt::Undoing);
        if is_new && is_ours && at.link == Link::Attached { Some(at) } else { None }
    };
    // One read may be stale. A guest that waits for the disk confirms it, and where there is none the target's view must.
    let needs_target_view = |attach: &&Attach| {
        let has_no_guest = !cx.run.plan.is_pending(&Acquire::id(&attach.to.instance));
        cx.waited() > FELL_BACK || (made(attach).is_some() && has_no_guest)
    };
    let doubted: BTreeSet<InstanceId> =
        tried.iter().filter(needs_target_view).map(|attach| attach.to.instance.clone()).collect();
    let targets = cx.aws.instances(&doubted).await?;
    for attach in &tried {
        let (volume, target) = (&attach.volume, targets.get(&attach.to.instance));
        if let Some(target) = target.filter(|target| target.is_gone()) {
            let message = format!("{} is {}, so {volume} cannot go there.", target.id, target.power);
            return Err(failed(attach, Code::InstanceState, message));
        }
        let listed = target.is_none_or(|target| target.attachment(volume).is_some_and(|at| at.link == Link::Attached));
        match made(attach) {
            Some(at) if listed => progress::note_attached(&mut cx.run, at, cx.aws.now()),
            Some(_) if cx.waited() < LIMIT => {}
            _ => not_yet(cx, attach, volumes.get(volume)).await?,
        }
    }
    Ok(())
}

async fn not_yet(cx: &mut StepContext<'_>, attach: &Attach, seen: Option<&Volume>) -> PassResult {
    let (now, id, target) = (cx.now(), &attach.volume, &attach.to.instance);
    // Only a volume that is new can be missing from a read and still exist.
    if seen.is_none_or(Volume::is_deleted) && (!cx.run.handoff.is_new_volume(id) || cx.waited() > LAG) {
        return Err(Failure::of(Attach::id(id), progress::note_deleted(&mut cx.run, id)).into());
    }
    let at = seen.and_then(|volume| volume.attachment.as_ref());
    if let Some(at) = at
        && !cx.run.handoff.hosts.contains_key(&at.instance)
        && cx.waited() > LAG
    {
        let message = format!("Something else has attached {id} to {}. Find out what.", at.instance);
        return Err(failed(attach, Code::VolumeTaken, message));
    }
    if cx.waited() > LIMIT {
        let state = at.map_or("not attached".to_owned(), |at| format!("{} on {}", at.link, at.instance));
        let message = format!("{id} could not be attached to {target}: it is {state} after 15 minutes.");
        return Err(failed(attach, Code::AttachFailed, message));
    }
    let is_free = seen.is_some_and(Volume::is_free);
    match (attach.attempt, at.filter(|at| at.instance == *target)) {
        (Some(Attempt::Undoing), _) if is_free => return try_another_name(cx, attach, "it hung in attaching").await,
        (Some(Attempt::Undoing), Some(at)) if at.link != Link::Detaching => {
            cx.aws.detach(id, target, Manner::Plain).await?
        }
        (Some(Attempt::Sent(since) | Attempt::Accepted(since)), Some(at))
            if at.link == Link::Attaching && now.since(since) > HUNG =>
        {
            return undo_hung(cx, at).await;
        }
        (Some(Attempt::Accepted(since)), None) if is_free && now.since(since) > FELL_BACK => {
            let why = "it fell back to available, as happens when its KMS key cannot be used";
            return try_another_name(cx, attach, why).await;
        }
        (Some(Attempt::Sent(since)), None) if now.since(since) > UNANSWERED => {
            cx.run.plan.get_mut::<Attach>(id).attempt = None
        }
        _ => {}
    }
    Ok(())
}

/// A guest that is waiting for the disk must have given up before a hung attachment is taken away again.
async fn undo_hung(cx: &mut StepContext<'_>, at: &Attachment) -> PassResult {
    let (id, target) = (&at.volume, &at.instance);
    if let Some(acquire) = cx.run.plan.get::<Acquire>(target).filter(|acquire| acquire.sent_ahead.is_some()) {
        let message = [(target.clone(), Message::Acquire(acquire.orders.clone()))].into();
        match guest::ask(cx, &message).await?.remove(target) {
            None | Some(Answer::Pending) => return Ok(()),
            Some(Answer::Silent(silence)) => return Err(unanswered(target, &silence).into()),
            Some(Answer::Reply(reply)) if progress::gave_up_waiting(&mut cx.run, target, &reply.facts) => {}
            // The guest has found the disk, whatever EC2 shows.
            Some(Answer::Reply(_)) => {
                progress::note_attached(&mut cx.run, &Attachment { link: Link::Attached, ..at.clone() }, cx.aws.now());
                return Ok(());
            }
        }
    }
    cx.run.expect(id, None, cx.aws.now());
    cx.run.plan.get_mut::<Attach>(id).attempt = Some(Attempt::Undoing);
    cx.save().await?;
    Ok(cx.aws.detach(id, target, Manner::Plain).await?)
}

async fn try_another_name(cx: &mut StepContext<'_>, attach: &Attach, why: &str) -> PassResult {
    let (id, Slot { instance, device }) = (&attach.volume, &attach.to);
    let target = cx.aws.instances(&[instance.clone()].into()).await?.remove(instance);
    let mut taken: Vec<Device> =
        target.iter().flat_map(|target| &target.attachments).map(|at| at.device.clone()).collect();
    for other in cx.run.plan.tasks().iter().filter_map(|planned| Attach::of(&planned.task)) {
        if other.to.instance == *instance {
            taken.extend(other.failed_names.iter().chain([&other.to.device]).cloned());
        }
    }
    let task = cx.run.plan.get_mut::<Attach>(id);
    task.failed_names.push(device.clone());
    let next = target.and_then(|target| devices::choose(&target, &[], &taken));
    match next {
        Some(next) if task.failed_names.len() < MAX_ATTEMPTS => {
            task.to.device = next;
            task.attempt = None;
            let words = format!("attach {id} to {instance} as {device}, but {why}");
            let action = Action { failed: true, ..Step::Attach.action(ActionKind::Attach, id, words) };
            cx.run.record(action, cx.aws.now());
            Ok(())
        }
        _ => {
            let message =
                format!("{id} could not be attached to {instance} as any of {}: {why}.", list(&task.failed_names));
            cx.run.handoff.transfer_mut(id).expected = None;
            Err(failed(attach, Code::AttachFailed, message))
        }
    }
}

//! Talks to guests. A step says the same thing in every pass, and is told how far it has come.
//!
//! SSM may lose a command or deliver it twice, so a copy is sent again under the same fence and the guest replays
//! its result. A guest counts as silent only after several definite misses over a sustained time.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;

use super::StepContext;
use super::delivery::{self, Miss, Progress};
use crate::aws::Invocation;
use crate::model::{
    Code, Facts, InstanceId, Limits, Orders, Question, Result, Rung, Step, Time, VolumeId, add_new, minutes, seconds,
};
use crate::protocol::{Fence, write_orders, write_question};
use crate::run::pace;
use crate::run::terminating::UNMOUNT_RESERVE;
use crate::run::{Command, Delivery, Event, GuestProgress, HostHealth, Purpose, Run, Silence};

const MISSES: u32 = 3;
const SUSTAINED: Duration = seconds(30);
/// For a guest without which the run would be stuck.
const SUSTAINED_AT_LAST: Duration = minutes(5);
const PAUSE_AFTER_MISS: Duration = seconds(3);
/// An agent may register this long after its instance starts.
const BOOT_GRACE: Duration = minutes(5);
/// A command that has not begun by then never does.
const DEADLINE: Duration = minutes(2);
/// Older facts are asked for again.
const FACTS_LIFE: Duration = minutes(2);

#[derive(Clone, Debug)]
pub enum Message {
    Inspect(Question),
    /// Changes nothing, but keeps every earlier command from acting.
    Fence,
    Release(Orders),
    Acquire(Orders),
}

pub enum Answer {
    Pending,
    Silent(Silence),
    Reply(Box<Reply>),
}

pub struct Reply {
    pub facts: Facts,
    /// No later than the script's start.
    pub sent: Time,
    /// When SSM last showed the command as unfinished, if it did in this invocation.
    pub last_unfinished: Option<Time>,
}

impl Message {
    fn purpose(&self) -> Purpose {
        match self {
            Self::Inspect(question) => Purpose::Inspect(question.clone()),
            Self::Fence => Purpose::Fence,
            Self::Release(_) => Purpose::Release,
            Self::Acquire(_) => Purpose::Acquire,
        }
    }

    /// What it changes on the guest.
    fn orders(&self) -> Option<&Orders> {
        match self {
            Self::Inspect(_) | Self::Fence => None,
            Self::Release(orders) | Self::Acquire(orders) => Some(orders),
        }
    }

    /// How long the guest may take, with a margin for its hooks.
    fn patience(&self, limits: &Limits) -> Duration {
        match self {
            // A host under heavy load is slow, which is no reason to stop it.
            Self::Inspect(_) => minutes(5),
            Self::Fence | Self::Release(_) => limits.stop_timeout.0 * 2 + minutes(3),
            Self::Acquire(orders) => {
                let slow = !orders.format.is_empty() || orders.mount.iter().any(|mount| mount.check);
                limits.stop_timeout.0 + limits.start_timeout.0 * 2 + minutes(if slow { 60 } else { 3 })
            }
        }
    }
}

enum Call {
    /// `is_first` is whether no earlier copy can have reached the guest.
    Send {
        document: String,
        text: String,
        is_first: bool,
    },
    Poll(Delivery),
}

enum Heard {
    Accepted(String),
    Invocation(Invocation),
}

pub async fn ask(
    cx: &mut StepContext<'_>,
    messages: &BTreeMap<InstanceId, Message>,
) -> Result<BTreeMap<InstanceId, Answer>> {
    let calls: Vec<_> =
        messages.iter().filter_map(|(id, message)| Some((id, message, next_call(cx, id, message)?))).collect();
    let is_fenced = |message: &Message| !matches!(message, Message::Inspect(_));
    if calls.iter().any(|(_, message, call)| is_fenced(message) && matches!(call, Call::Send { .. })) {
        cx.save().await?;
    }
    let (aws, comment, asked) = (cx.aws, format!("ebs-handoff {}", cx.run.id()), cx.now());
    let comment = comment.as_str();
    let mut pending = Vec::new();
    for (id, _, call) in &calls {
        pending.push(async move {
            match call {
                Call::Send { document, text, .. } => {
                    aws.send_command(id, document, text, comment).await.map(Heard::Accepted)
                }
                Call::Poll(delivery) => aws.invocation(id, &delivery.ssm_id).await.map(Heard::Invocation),
            }
        });
    }
    let mut noted = Ok(());
    for ((id, message, call), heard) in calls.iter().zip(join_all(pending).await) {
        noted = noted.and(note(cx, id, message, call, heard, asked));
    }
    noted?;
    Ok(messages.iter().map(|(id, message)| (id.clone(), answer(cx, id, message))).collect())
}

/// Like `ask`, but waits a few seconds for the answers, for a caller whose passes are costly.
pub async fn ask_and_wait(
    cx: &mut StepContext<'_>,
    messages: &BTreeMap<InstanceId, Message>,
) -> Result<BTreeMap<InstanceId, Answer>> {
    let until = cx.now() + seconds(3);
    loop {
        let answers = ask(cx, messages).await?;
        let on_its_way = |(id, answer): (&InstanceId, &Answer)| {
            matches!(answer, Answer::Pending) && cx.run.handoff.hosts.get(id).is_some_and(|host| host.silence.is_none())
        };
        // A step that has waited long already is better off pausing in the state machine, unless a detach is at stake.
        let has_waited_long = cx.waited() > seconds(30) && cx.run.step() != Step::Detach;
        if cx.now() >= until || has_waited_long || !answers.iter().any(on_its_way) {
            return Ok(answers);
        }
        tokio::time::sleep(pace::period(&cx.run, Duration::ZERO)).await;
    }
}

/// Whether SSM has taken the message, so that asking again only polls.
pub fn is_sent(run: &Run, instance: &InstanceId, message: &Message) -> bool {
    find(run, instance, message).is_some_and(|index| run.commands[index].delivery.is_some())
}

fn find(run: &Run, instance: &InstanceId, message: &Message) -> Option<usize> {
    let purpose = message.purpose();
    run.commands.iter().position(|command| command.instance == *instance && command.purpose == purpose)
}

fn next_call(cx: &mut StepContext<'_>, id: &InstanceId, message: &Message) -> Option<Call> {
    let (now, run) = (cx.now(), &mut cx.run);
    if let Some(index) = find(run, id, message) {
        let command = &run.commands[index];
        if matches!(message, Message::Inspect(_)) && command.answered.is_some_and(|at| now.since(at) > FACTS_LIFE) {
            run.commands.remove(index);
        } else if let Some(delivery) = &command.delivery {
            return if cx.replies.contains_key(&command.id) { None } else { Some(Call::Poll(delivery.clone())) };
        }
    }
    if run.handoff.host(id).silence.as_ref().is_some_and(|silence| now.since(silence.last_miss) < PAUSE_AFTER_MISS) {
        return None;
    }
    let earlier = find(run, id, message).map(|index| run.commands[index].id);
    let sequence = earlier.unwrap_or_else(|| {
        run.last_command += 1;
        let (instance, purpose) = (id.clone(), message.purpose());
        run.commands.push(Command {
            id: run.last_command,
            instance,
            purpose,
            first_sent: now,
            delivery: None,
            answered: None,
        });
        run.last_command
    });
    let is_first = earlier.is_none();
    if let Some(orders) = message.orders() {
        let host = run.handoff.host(id);
        host.commands_sent += 1;
        host.progress = GuestProgress::Unfinished;
        host.journal.note(orders);
        if is_first {
            run.handoff.new_volumes_mounted_by(orders).for_each(|replacement| replacement.possible_writers += 1);
        }
        run.on(Event::Changing, now);
    }
    let fence = fence(run, id, sequence, now);
    let (stack, limits) = (cx.stack, &run.handoff.limits);
    let (document, text) = match message {
        Message::Inspect(question) => (&stack.inspect, write_question(question)),
        Message::Fence => (&stack.release, write_orders(&fence, limits, &Orders::default())),
        Message::Release(orders) => (&stack.release, write_orders(&fence, limits, orders)),
        Message::Acquire(orders) => (&stack.acquire, write_orders(&Fence { stop_by: None, ..fence }, limits, orders)),
    };
    Some(Call::Send { document: document.clone(), text, is_first })
}

fn fence(run: &mut Run, id: &InstanceId, sequence: u64, now: Time) -> Fence {
    let mut volumes: Vec<VolumeId> = run.handoff.volumes().into_iter().collect();
    let host = run.handoff.host(id);
    // A standby is guarded by a run that moves nothing. Orders that concern no volume at all share one fence.
    add_new(&mut volumes, host.journal.guards.iter().map(|guard| guard.volume.clone()));
    if volumes.is_empty() {
        volumes.push("vol-00000000".parse().expect("it is a volume id"));
    }
    let stop_by = match host.health {
        HostHealth::Terminating { deadline: Some(end) } => {
            Some(host.local_time(now + end.since(now + UNMOUNT_RESERVE)))
        }
        _ => None,
    };
    let deadline = host.local_time(now + DEADLINE);
    Fence { instance: id.clone(), volumes, epoch: run.epoch, sequence, deadline, stop_by }
}

fn note(
    cx: &mut StepContext<'_>,
    id: &InstanceId,
    message: &Message,
    call: &Call,
    heard: Result<Heard>,
    asked: Time,
) -> Result<()> {
    let (now, run) = (cx.now(), &mut cx.run);
    let Some(index) = find(run, id, message) else { return Ok(()) };
    let (patience, command) = (message.patience(&run.handoff.limits), &mut run.commands[index]);
    let sent = command.delivery.as_ref().map_or(now, |delivery| delivery.sent);
    let progress = match heard {
        Ok(Heard::Accepted(ssm_id)) => {
            command.delivery = Some(Delivery { ssm_id, sent: now });
            return Ok(());
        }
        Ok(Heard::Invocation(invocation)) => {
            delivery::progress(invocation, now.since(sent), now.since(command.first_sent) > patience)
        }
        Err(error) => {
            if let Call::Send { is_first, .. } = *call
                && error.had_no_effect()
            {
                take_back(run, index, message, is_first);
            }
            Progress::Missed(Miss::from_error(error)?)
        }
    };
    let miss = match progress {
        Progress::Unfinished => {
            cx.last_unfinished.insert(run.commands[index].id, asked);
            return Ok(());
        }
        Progress::Missed(miss) => miss,
        Progress::Ended(output) => match output.facts().and_then(|facts| note_reply(cx, index, facts)) {
            Ok(()) => return Ok(()),
            Err(miss) => miss,
        },
    };
    let run = &mut cx.run;
    if let Some(index) = find(run, id, message) {
        run.commands[index].delivery = None;
    }
    let host = run.handoff.host(id);
    let (since, earlier) = host.silence.as_ref().map_or((sent, 0), |silence| (silence.since, silence.misses));
    let misses = earlier + if miss == Miss::Hung { MISSES } else { 1 };
    host.silence = Some(Silence { since, last_miss: now, misses, why: miss.to_string() });
    Ok(())
}

/// SSM has refused a copy of a command, so that copy cannot reach the guest.
fn take_back(run: &mut Run, index: usize, message: &Message, is_first: bool) {
    if let Some(orders) = message.orders() {
        run.handoff.host(&run.commands[index].instance).commands_sent -= 1;
        if is_first {
            run.handoff.new_volumes_mounted_by(orders).for_each(|replacement| replacement.possible_writers -= 1);
        }
    }
    if is_first {
        run.commands.remove(index);
    }
}

fn note_reply(cx: &mut StepContext<'_>, index: usize, facts: Facts) -> Result<(), Miss> {
    let now = cx.now();
    let Run { commands, handoff, .. } = &mut cx.run;
    let command = &mut commands[index];
    let is_new = command.answered.is_none();
    if is_new {
        handoff.host(&command.instance).clock_skew = facts.clock.0 as i64 - command.first_sent.0 as i64;
    }
    if facts.expired {
        commands.remove(index);
        return Err(Miss::Expired);
    }
    if is_new {
        command.answered = Some(now);
        handoff.note_answer(&command.instance, &facts.boot);
    }
    cx.replies.insert(command.id, facts);
    Ok(())
}

fn answer(cx: &StepContext<'_>, id: &InstanceId, message: &Message) -> Answer {
    if let Some(command) = find(&cx.run, id, message).map(|index| &cx.run.commands[index])
        && let Some(facts) = cx.replies.get(&command.id)
    {
        let last_unfinished = cx.last_unfinished.get(&command.id).copied();
        return Answer::Reply(Box::new(Reply { facts: facts.clone(), sent: command.first_sent, last_unfinished }));
    }
    let handoff = &cx.run.handoff;
    let Some((host, silence)) = handoff.hosts.get(id).and_then(|host| Some((host, host.silence.as_ref()?))) else {
        return Answer::Pending;
    };
    let can_be_stopped_instead = handoff.limits.rung >= Rung::Stop && !handoff.is_destination(id);
    let is_last_hope = host.was_commanded() && !handoff.can_roll_back() && !can_be_stopped_instead;
    let sustained = silence.last_miss.since(silence.since) >= if is_last_hope { SUSTAINED_AT_LAST } else { SUSTAINED };
    let may_be_registering = host.boot.is_none() && cx.now() < host.launched + BOOT_GRACE;
    if silence.misses >= MISSES && sustained && !may_be_registering {
        Answer::Silent(silence.clone())
    } else {
        Answer::Pending
    }
}

pub fn pass_on_notes(run: &mut Run, instance: &InstanceId, facts: &Facts) {
    for note in &facts.notes {
        run.warn(Code::GuestNote, format!("On {instance}: {note}"));
    }
}

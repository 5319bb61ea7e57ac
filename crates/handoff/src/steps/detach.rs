//! Detaches, but only on fresh evidence of a release.
//!
//! A detach cannot be cancelled, only seen to its end, and on Nitro it takes the disk away whether or not it is
//! mounted. So the evidence is checked last, after the ledger write, which may have been slow.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;

use crate::aws::Manner;
use crate::model::{InstanceId, Question, Result, minutes, seconds};
use crate::ops::guest::{self, Answer, Message};
use crate::ops::{PassResult, StepContext};
use crate::run::ladder;
use crate::run::patience::LAG;
use crate::run::task::{AwaitFree, Detach, Release, TaskType};

/// A saved intent starts the minute in which EC2's reads are doubted, so most of that minute must be left.
const INTENT_LIFE: Duration = seconds(25);
/// How long evidence may keep going stale before it can be used.
const LIMIT: Duration = minutes(10);

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    renew_evidence(cx).await?;
    save_intents(cx).await?;
    let (now, due) = (cx.now(), safe_detaches(cx));
    let calls = due.iter().map(|Detach { from, .. }| cx.aws.detach(&from.volume, &from.instance, Manner::Plain));
    let results = join_all(calls.collect::<Vec<_>>()).await;
    let mut outcome = Ok(());
    for (Detach { from, .. }, result) in due.iter().zip(results) {
        let volume = &from.volume;
        match result {
            Ok(()) => {
                cx.run.plan.finish(&Detach::id(volume));
                let free = cx.run.plan.get_mut::<AwaitFree>(volume);
                free.first_sent.get_or_insert(now);
                free.last_sent = Some(now);
            }
            Err(error) => {
                let free = cx.run.plan.get_mut::<AwaitFree>(volume);
                if !error.had_no_effect() {
                    free.first_sent.get_or_insert(now);
                } else if !error.is_transient() && free.first_sent.is_none() {
                    // The volume stays where it is, and a rollback need not doubt that.
                    cx.run.handoff.transfer_mut(volume).expected = None;
                    cx.run.plan.get_mut::<Detach>(volume).intended = None;
                }
                outcome = outcome.and(Err(error));
            }
        }
    }
    Ok(outcome?)
}

fn safe_detaches(cx: &StepContext<'_>) -> Vec<Detach> {
    let mut ready = cx.run.plan.ready::<Detach>();
    ready.retain(|detach| ladder::may_detach(&cx.run, &detach.from.instance, cx.now()));
    ready
}

async fn save_intents(cx: &mut StepContext<'_>) -> Result<()> {
    let (now, mut unsaved) = (cx.now(), safe_detaches(cx));
    unsaved.retain(|detach| detach.intended.is_none_or(|at| now.since(at) > INTENT_LIFE));
    for Detach { from, .. } in &unsaved {
        cx.run.expect(&from.volume, None, now);
        cx.run.plan.get_mut::<Detach>(&from.volume).intended = Some(now);
    }
    if unsaved.is_empty() { Ok(()) } else { cx.save().await }
}

async fn renew_evidence(cx: &mut StepContext<'_>) -> PassResult {
    let read = cx.now();
    let sources = cx.run.plan.ready::<Detach>().into_iter().map(|detach| detach.from.instance);
    let stale: BTreeSet<InstanceId> = sources.filter(|id| !ladder::may_detach(&cx.run, id, read)).collect();
    if let Some(id) = stale.first()
        && cx.waited() > LIMIT
    {
        return Err(ladder::keeps_lapsing(id).into());
    }
    let mut messages = BTreeMap::new();
    for (id, instance) in cx.aws.instances(&stale).await? {
        if ladder::recheck_power(&mut cx.run, &instance, read)? {
            let disks = cx.run.plan.get_mut::<Release>(&id).orders.disks.clone();
            messages.insert(id, Message::Inspect(Question { disks, ..Question::default() }));
        }
    }
    for (id, answer) in guest::ask_and_wait(cx, &messages).await? {
        match answer {
            Answer::Pending => {}
            Answer::Silent(_) => ladder::recheck_guest(&mut cx.run, &id, None)?,
            Answer::Reply(reply) => {
                // The script ended after the last poll that found it unfinished, unless SSM was slow to hear of that.
                let earliest = reply.sent + reply.facts.took;
                let ended = reply.last_unfinished.map_or(earliest, |polled| polled.clamp(earliest, earliest + LAG));
                ladder::recheck_guest(&mut cx.run, &id, Some((&reply.facts, ended)))?;
            }
        }
    }
    Ok(())
}

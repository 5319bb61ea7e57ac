//! Has the sources' guests let go. The outage begins here.

use std::collections::BTreeMap;

use crate::model::{InstanceId, Orders, Step, seconds};
use crate::ops::guest::{self, Answer, Message};
use crate::ops::{PassResult, StepContext, Wait};
use crate::run::Run;
use crate::run::ladder::{self, Retry};
use crate::run::task::{Detach, Release};

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    // A quick release needs no look at EC2. But `detach` makes one at once, to open the connection that it will need.
    let is_first_in_detach = cx.run.visit.handed_to.is_some() && cx.passes == 0;
    if cx.waited() > seconds(5) || is_first_in_detach {
        for instance in cx.aws.instances(&messages(&cx.run).into_keys().collect()).await?.values() {
            ladder::note_power(&mut cx.run, instance, cx.aws.now());
        }
    }
    let mut pause = false;
    for (id, answer) in guest::ask(cx, &messages(&cx.run)).await? {
        let (now, run) = (cx.now(), &mut cx.run);
        let retry = match answer {
            // An earlier answer has sent the run back to planning.
            _ if run.step() != Step::Quiesce => break,
            Answer::Pending => continue,
            Answer::Silent(silence) => ladder::note_silence(run, &id, &silence, now)?,
            Answer::Reply(reply) => {
                guest::pass_on_notes(run, &id, &reply.facts);
                ladder::note_reply(run, &id, &reply.facts, reply.sent, now)?
            }
        };
        pause |= retry == Retry::AfterPause;
    }
    if pause { Wait::at_least(seconds(1)).end_pass() } else { Ok(()) }
}

/// A guest that has no orders, because it was out of reach, is sent a bare fence to see whether it is back.
fn messages(run: &Run) -> BTreeMap<InstanceId, Message> {
    let message = |Release { instance, orders, .. }| {
        (instance, if Orders::is_empty(&orders) { Message::Fence } else { Message::Release(orders) })
    };
    run.plan.ready::<Release>().into_iter().map(message).collect()
}

/// Whether all that is left is to hear the proofs, and a detach is to follow them.
pub fn only_waits(run: &Run) -> bool {
    run.plan.has_pending::<Detach>() && messages(run).iter().all(|(id, message)| guest::is_sent(run, id, message))
}

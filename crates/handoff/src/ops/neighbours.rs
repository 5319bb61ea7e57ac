//! Asks the sources whether their services use volumes that the request does not name.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::guest::{self, Answer, Message};
use super::{PassResult, StepContext, Wait};
use crate::model::{Cloud, Code, Details, Guests, InstanceId, Records};
use crate::plan::{View, neighbours};

/// Ends the pass if the run has learnt of more volumes, so that the next one takes them in.
pub async fn look(cx: &mut StepContext<'_>, cloud: &Cloud, details: &Details, records: &Records) -> PassResult {
    let (handoff, guests) = (cx.run.handoff.clone(), Guests::new());
    let view = View { handoff: &handoff, cloud, details, records, guests: &guests, now: cx.now() };
    let due = neighbours::due(view);
    if due.is_empty() {
        return Ok(());
    }
    let ids: BTreeSet<_> = due.iter().flat_map(|(_, others)| others).map(|at| at.volume.clone()).collect();
    let others = cx.aws.volumes(&ids).await?;
    let ask = |(id, theirs): &(&InstanceId, Vec<_>)| {
        ((*id).clone(), Message::Inspect(neighbours::question(view, id, theirs, &others)))
    };
    let messages: BTreeMap<_, _> = due.iter().map(ask).collect();
    let mut is_pending = false;
    for (id, answer) in guest::ask_and_wait(cx, &messages).await? {
        match answer {
            Answer::Pending => is_pending = true,
            // It is asked again in the next pass, since it may be back by then.
            Answer::Silent(_) => {}
            Answer::Reply(reply) => {
                if reply.facts.failure.is_some() || reply.facts.more_holders {
                    let message = format!(
                        "{id} could not list the users of all its volumes, so only the set tags and the ledger say which belong together."
                    );
                    cx.run.warn(Code::GuestNote, message);
                }
                neighbours::note(&mut cx.run.handoff.neighbours, view, &id, &reply.facts, &others);
                cx.run.handoff.neighbours.asked.insert(id);
            }
        }
    }
    if is_pending {
        return Wait::at_least(Duration::from_millis(500)).end_pass();
    }
    if cx.run.handoff.neighbours.links == handoff.neighbours.links { Ok(()) } else { Wait::default().end_pass() }
}

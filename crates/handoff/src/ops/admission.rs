//! Has a run wait for its start time.

use super::{PassResult, StepContext, Wait, ledger};
use crate::model::{Stored, seconds};
use crate::run::admission;

pub async fn wait_for_slot(cx: &mut StepContext<'_>) -> PassResult {
    let weight = cx.run.job.as_ref().map_or(0, admission::weight);
    if weight > 0 && cx.run.start_slot.is_none() && !cx.run.handoff.is_touched() {
        let Stored { value: gate, revision } = ledger::gate(cx.aws, &cx.stack.table).await?;
        let (slot, gate) = admission::take_slot(&gate, weight, cx.now())?;
        let mut run = cx.run.clone();
        run.start_slot = Some(slot);
        run.visit.since = slot.at;
        if !cx.try_commit(run, vec![ledger::gate_item(&gate, revision)]).await? {
            // The longer that other runs keep getting there first, the more of them there are.
            return Wait::at_least(cx.aws.jitter((cx.waited() * 2).min(seconds(16)))).end_pass();
        }
    }
    match cx.run.start_slot {
        Some(slot) if slot.at > cx.now() => Wait::at_least(slot.at.since(cx.now())).end_pass(),
        _ => Ok(()),
    }
}

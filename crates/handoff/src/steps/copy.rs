//! Creates the new volumes: as far as it can before the outage, and the rest once the originals are free.

use std::time::Duration;

use crate::model::{Code, ReleaseKind, Volume};
use crate::ops::{PassResult, StepContext, Wait, WaitMode, create};
use crate::plan::replacements;
use crate::run::Failure;
use crate::run::patience::LAG;
use crate::run::replacement::Stage;
use crate::run::task::{Replace, TaskType, WarmUp};

/// Restores get their volumes. Copies get snapshots, in rounds, for as long as those get quicker.
pub async fn warm_up(cx: &mut StepContext<'_>) -> PassResult {
    create::create_volumes(cx, |replacement| !replacement.is_copy()).await?;
    create::take_snapshots(cx).await?;
    let mut rounds: Vec<Duration> = Vec::new();
    for replacement in cx.run.handoff.pending_replacements() {
        rounds.resize(rounds.len().max(replacement.snapshots.len()), Duration::ZERO);
        for (longest, snapshot) in rounds.iter_mut().zip(&replacement.snapshots) {
            *longest = snapshot.took().unwrap_or_default().max(*longest);
        }
    }
    let another_round = replacements::is_shrinking(&rounds);
    for replacement in cx.run.handoff.pending_replacements().filter(|replacement| replacement.stage == Stage::WarmingUp)
    {
        if another_round && replacement.is_copy() {
            replacement.add_snapshot();
        } else {
            replacement.stage = Stage::WarmedUp;
            cx.run.plan.finish(&WarmUp::id(&replacement.original));
        }
    }
    Wait { at_least: Duration::ZERO, mode: WaitMode::InFunction }.end_pass()
}

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    let copies = cx.run.handoff.pending_replacements().filter(|replacement| replacement.is_copy());
    let (taken, due): (Vec<_>, Vec<_>) = copies.partition(|copy| copy.has_last_snapshot());
    if due.is_empty() {
        let originals = taken.iter().map(|copy| copy.original.clone()).collect();
        replacements::check_originals(&cx.run.handoff, &cx.aws.volumes(&originals).await?)?;
    } else {
        wait_until_all_are_free(cx).await?;
        for copy in cx.run.handoff.pending_replacements().filter(|copy| copy.is_copy() && !copy.has_last_snapshot()) {
            copy.add_snapshot();
            copy.stage = Stage::LastSnapshot;
        }
    }
    create::take_snapshots(cx).await?;
    create::create_volumes(cx, |_| true).await?;
    replacements::place(&mut cx.run.handoff);
    cx.run.plan.finish_all::<Replace>();
    Ok(())
}

/// Nothing may be able to write to any of the originals, so that their last snapshots are of one moment. In a plain
/// move the attach would fail if the volume were not free. Here there is only EC2's word for it.
async fn wait_until_all_are_free(cx: &mut StepContext<'_>) -> PassResult {
    let ids = cx.run.handoff.pending_replacements().map(|replacement| replacement.original.clone()).collect();
    let (seen, now) = (cx.aws.volumes(&ids).await?, cx.now());
    for id in &ids {
        let transfer = cx.run.handoff.transfer_mut(id);
        // A stale read from before it was last attached shows it free as well.
        let attached_lately =
            transfer.source_attachment.as_ref().and_then(|at| at.made).is_some_and(|at| now.since(at) < LAG);
        if attached_lately && transfer.release != Some(ReleaseKind::Clean) {
            return Wait::default().end_pass();
        }
        if !seen.get(id).is_some_and(Volume::is_free) {
            if cx.waited() < LAG {
                return Wait::default().end_pass();
            }
            let reason =
                Code::VolumeTaken.because(format!("Something else has attached or deleted {id}. Find out what."));
            return Err(Failure::of(Replace::id(id), reason).into());
        }
    }
    Ok(())
}

//! Deletes the run's own snapshots, and each new volume that may be deleted. Any other new volume loses its mark, after
//! which IAM no longer lets the stack delete it.

use std::time::Duration;

use futures::future::try_join_all;

use crate::model::tags::TEMPORARY;
use crate::model::{ActionKind, Code, Result, Step, Volume, VolumeId, VolumeState, minutes};
use crate::ops::{PassResult, StepContext, create};
use crate::run::Event;
use crate::run::describe;
use crate::run::patience::{DOUBT, LAG};
use crate::run::progress::{self, Disposal};
use crate::run::replacement::{Created, Fate, Replacement};

const LIMIT: Duration = minutes(5);

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    // A recovery must not wait for what is deleted here.
    cx.run.handoff.pending_replacements().for_each(|replacement| replacement.fate = Fate::Abandoned);
    let cleaned = clean_up(cx).await;
    if !cx.run.handoff.replacements.iter().any(Replacement::needs_cleanup) {
        cx.on(Event::CleanedUp);
    } else if cx.waited() > LIMIT {
        return Err(Code::LeftBehind.because("What the run had made could not be deleted within five minutes.").into());
    }
    Ok(cleaned?)
}

/// What cannot be cleaned up does not keep the rest from it.
async fn clean_up(cx: &mut StepContext<'_>) -> Result<()> {
    let (snapshots, volumes) = futures::try_join!(create::snapshots(cx, Created::needs_cleanup), create::volumes(cx))?;
    let mut outcome = Ok(());
    for (index, replacement) in cx.run.handoff.replacements.clone().iter().enumerate() {
        if let Some(volume) = replacement.volume.as_ref().filter(|volume| volume.needs_cleanup()) {
            outcome = outcome.and(clean_up_volume(cx, index, volume, volumes.get(&volume.mark)).await);
        }
        for (number, snapshot) in
            replacement.snapshots.iter().enumerate().filter(|(_, snapshot)| snapshot.needs_cleanup())
        {
            let seen = &snapshots[&snapshot.mark];
            if seen.is_empty() && !is_surely_absent(cx, snapshot) {
                continue;
            }
            let calls: Vec<_> = seen.iter().map(|snapshot| cx.aws.delete_snapshot(&snapshot.id)).collect();
            if let Err(error) = try_join_all(calls).await {
                outcome = outcome.and(Err(error));
                continue;
            }
            let all = &mut cx.run.handoff.replacements[index].snapshots;
            all[number].cleaned_up = true;
            if !all.iter().any(Created::needs_cleanup) {
                cx.run.record(describe::delete_snapshots(&replacement.original), cx.aws.now());
            }
        }
    }
    outcome
}

/// EC2's listings can lag, so something that is missing from one may still exist.
fn is_surely_absent<Id>(cx: &StepContext<'_>, created: &Created<Id>) -> bool {
    created.asked.is_none_or(|asked| cx.now().since(asked) > LAG) && cx.waited() > DOUBT
}

async fn clean_up_volume(
    cx: &mut StepContext<'_>,
    index: usize,
    created: &Created<VolumeId>,
    seen: Option<&Volume>,
) -> Result<()> {
    let attached_by_others = seen.is_some_and(|volume| volume.attachment.is_some()) && cx.waited() > LAG;
    let disposal = progress::disposal(&cx.run, index, attached_by_others);
    match (seen, disposal) {
        (None, _) if !is_surely_absent(cx, created) => return Ok(()),
        (None, _) => {}
        (Some(volume), Disposal::Keep) => cx.aws.untag(&[(&volume.id).into()], TEMPORARY).await?,
        (Some(volume), Disposal::Delete) if volume.is_deleted() => {}
        (Some(volume), Disposal::Delete) if volume.state == VolumeState::Creating || volume.attachment.is_some() => {
            return Ok(());
        }
        (Some(Volume { id, .. }), Disposal::Delete) => match cx.aws.delete_volume(id).await {
            // The read was stale.
            Err(error) if error.is("VolumeInUse") || error.is("IncorrectState") => return Ok(()),
            Err(error) if !error.is("InvalidVolume.NotFound") => return Err(error),
            _ => {
                let action = Step::Tidy.action(ActionKind::Delete, id, format!("delete {id}, which was never used"));
                cx.run.record(action, cx.aws.now());
            }
        },
    }
    progress::note_disposed(&mut cx.run, index, disposal);
    Ok(())
}

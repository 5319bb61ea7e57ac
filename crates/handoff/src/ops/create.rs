//! Makes a run's snapshots and volumes, each just once: the intent is saved first, and a lost reply is resolved by
//! looking for the mark.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;

use super::{PassResult, StepContext, StepError, Wait, WaitMode};
use crate::model::tags::{GROUP, TEMPORARY, Tags};
use crate::model::{
    Code, Error, Fault, Reason, Recipe, Result, Snapshot, SnapshotId, SnapshotState, Step, Time, Volume, VolumeId,
    VolumeState, minutes, seconds,
};
use crate::plan::{checks, replacements};
use crate::run::patience::LAG;
use crate::run::replacement::{Created, Replacement};
use crate::run::task::{Replace, TaskType, WarmUp};
use crate::run::{Event, Failure};

/// With a pass every few seconds and none of them in a Wait state, this fits an execution's history.
const LIMIT: Duration = minutes(24 * 60);
const CREATION_LIMIT: Duration = minutes(15);
/// These pass by themselves, as other snapshots of the volume finish.
const TOO_SOON: [&str; 2] = ["SnapshotCreationPerVolumeRateExceeded", "ConcurrentSnapshotLimitExceeded"];
const NOT_YET: [&str; 2] = ["IncorrectState", "InvalidSnapshot.NotFound"];

/// The snapshots that bear these replacements' marks, by mark. Only those of the original volume count, since
/// another tool may copy our tags. One mark is on two snapshots if a reply was lost and the first snapshot then took
/// over a minute to show.
pub async fn snapshots(
    cx: &StepContext<'_>,
    wanted: impl Fn(&Created<SnapshotId>) -> bool,
) -> Result<BTreeMap<String, Vec<Snapshot>>> {
    let all = cx.run.handoff.replacements.iter();
    let made: BTreeMap<&String, &VolumeId> = all
        .flat_map(|replacement| {
            replacement.snapshots.iter().filter(|made| wanted(made)).map(|made| (&made.mark, &replacement.original))
        })
        .collect();
    let found = cx.aws.marked_snapshots(&made.keys().copied().collect::<Vec<_>>()).await?;
    let bears = |snapshot: &&Snapshot, mark: &String| snapshot.tags.0.get(TEMPORARY) == Some(mark);
    let ours = |(mark, original): (&String, &VolumeId)| {
        let of_original = found.iter().filter(|snapshot| snapshot.volume == original.as_str());
        (mark.clone(), of_original.filter(|snapshot| bears(snapshot, mark)).cloned().collect())
    };
    Ok(made.into_iter().map(ours).collect())
}

/// The replacements' volumes that are still marked, by mark.
pub async fn volumes(cx: &StepContext<'_>) -> Result<BTreeMap<String, Volume>> {
    let made = cx.run.handoff.replacements.iter().filter_map(|replacement| replacement.volume.as_ref());
    let made: BTreeMap<&String, _> =
        made.filter(|made| made.needs_cleanup()).map(|made| (&made.mark, &made.id)).collect();
    let found = cx.aws.marked_volumes(&made.keys().copied().collect::<Vec<_>>()).await?;
    let ours = |volume: Volume| {
        let mark = volume.tags.0.get(TEMPORARY)?.clone();
        let is_ours = made.get(&mark)?.as_ref().is_none_or(|id| *id == volume.id);
        if is_ours { Some((mark, volume)) } else { None }
    };
    Ok(found.into_values().filter_map(ours).collect())
}

/// Takes each copy's newest snapshot a step further. The pass goes on only once all of them are complete.
pub async fn take_snapshots(cx: &mut StepContext<'_>) -> PassResult {
    let seen = snapshots(cx, |made| made.needs_cleanup() && made.ready.is_none()).await?;
    let (now, step) = (cx.now(), cx.run.step());
    let mut due = Vec::new();
    for replacement in cx.run.handoff.pending_replacements() {
        let Some(made) = replacement.snapshots.last_mut().filter(|made| made.ready.is_none()) else { continue };
        let original = &replacement.original;
        let failed = |why: &str| copy_failed(step, original, format!("The snapshot of {original} {why}"));
        let waited = |span| made.asked.is_none_or(|asked| now.since(asked) > span);
        let mut marked = seen.get(&made.mark).into_iter().flatten();
        match marked.find(|snapshot| made.id.as_ref().is_none_or(|id| *id == snapshot.id)) {
            _ if now.since(replacement.began) > LIMIT => {
                return Err(failed("is not complete after a day. Take one yourself, and then ask again.").into());
            }
            Some(snapshot) if snapshot.state == SnapshotState::Error => {
                return Err(failed("has failed. Ask again.").into());
            }
            Some(snapshot) => {
                made.id = Some(snapshot.id.clone());
                if snapshot.state == SnapshotState::Completed {
                    made.ready = Some(now);
                }
            }
            None if made.id.is_none() && waited(LAG) => due.push(replacement.original.clone()),
            None if waited(LAG * 2) => return Err(failed("has been deleted, or has lost its mark. Ask again.").into()),
            None => {}
        }
    }
    if !due.is_empty() {
        ask_for_snapshots(cx, &due).await?;
    }
    if cx
        .run
        .handoff
        .pending_replacements()
        .flat_map(|replacement| &replacement.snapshots)
        .any(|made| made.ready.is_none())
    {
        return Wait { at_least: Duration::ZERO, mode: WaitMode::InFunction }.end_pass();
    }
    Ok(())
}

async fn ask_for_snapshots(cx: &mut StepContext<'_>, due: &[VolumeId]) -> PassResult {
    let originals = cx.aws.volumes(&due.iter().cloned().collect()).await?;
    let (now, aws, run) = (cx.now(), cx.aws, cx.run.id());
    let (mut calls, mut before) = (Vec::new(), Vec::new());
    for (original, made) in newest(cx, due) {
        let group = original_of(&originals, original)?.tags.group().unwrap_or_default().to_owned();
        let tags = Tags([(GROUP.to_owned(), group), (TEMPORARY.to_owned(), made.mark.clone())].into());
        before.push(made.asked.replace(now));
        let (original, run) = (original.clone(), &run);
        calls.push(async move { aws.create_snapshot(&original, &tags, run).await });
    }
    cx.on(Event::Staging);
    cx.save().await?;
    let results = join_all(calls).await;
    let errors = note(newest(cx, due).map(|(_, made)| made), before, results);
    match errors.iter().find(|error| !TOO_SOON.iter().any(|code| error.is(code))) {
        Some(error) => Err(refused(error.clone())),
        None if errors.is_empty() => Ok(()),
        None => Wait { at_least: seconds(2), mode: WaitMode::InFunction }.end_pass(),
    }
}

fn newest<'a>(
    cx: &'a mut StepContext<'_>,
    of: &'a [VolumeId],
) -> impl Iterator<Item = (&'a VolumeId, &'a mut Created<SnapshotId>)> {
    let due = cx.run.handoff.pending_replacements().filter(|replacement| of.contains(&replacement.original));
    due.filter_map(|replacement| Some((&replacement.original, replacement.snapshots.last_mut()?)))
}

/// Takes each of these replacements' volumes a step further. The pass goes on only once all of them are ready.
pub async fn create_volumes(cx: &mut StepContext<'_>, wanted: fn(&Replacement) -> bool) -> PassResult {
    let seen = volumes(cx).await?;
    let (now, step) = (cx.now(), cx.run.step());
    let mut due = Vec::new();
    for replacement in
        cx.run.handoff.pending_replacements().filter(|replacement| wanted(replacement) && !replacement.is_ready())
    {
        let made = replacement.volume.get_or_insert_with(|| Created::new(replacement.token.clone()));
        let waited = made.asked.map(|asked| now.since(asked)).unwrap_or_default();
        match seen.get(&made.mark) {
            Some(volume) if volume.state == VolumeState::Available => {
                made.id = Some(volume.id.clone());
                made.ready = Some(now);
            }
            Some(volume) if volume.state == VolumeState::Creating && waited < CREATION_LIMIT => {
                made.id = Some(volume.id.clone())
            }
            None if made.id.is_none() => due.push(replacement.clone()),
            None if waited < LAG * 2 => {}
            seen => {
                let state = seen.map_or("gone, as happens when its KMS key cannot be used".to_owned(), |volume| {
                    volume.state.to_string()
                });
                let message =
                    format!("The new volume for {} is {state}. Check the key, and ask again.", replacement.original);
                return Err(copy_failed(step, &replacement.original, message).into());
            }
        }
    }
    if !due.is_empty() {
        ask_for_volumes(cx, &due, now).await?;
    }
    if cx.run.handoff.pending_replacements().any(|replacement| wanted(replacement) && !replacement.is_ready()) {
        return Wait::default().end_pass();
    }
    Ok(())
}

async fn ask_for_volumes(cx: &mut StepContext<'_>, due: &[Replacement], now: Time) -> PassResult {
    let (aws, limits) = (cx.aws, cx.run.handoff.limits.clone());
    let originals = aws.volumes(&due.iter().map(|replacement| replacement.original.clone()).collect()).await?;
    let sources = due.iter().filter_map(|replacement| {
        replacement.restored_from.as_ref().or_else(|| replacement.snapshots.last()?.id.as_ref())
    });
    let sources = futures::future::try_join_all(sources.map(|id| aws.snapshot(id)).collect::<Vec<_>>()).await?;
    let mut recipes = Vec::new();
    for (replacement, snapshot) in due.iter().zip(&sources) {
        let like = original_of(&originals, &replacement.original)?;
        let Some(snapshot) = snapshot else {
            let message = format!("The snapshot for {} has been deleted. Ask again.", replacement.original);
            return if is_fresh(replacement, now) { Ok(()) } else { Err(Code::CopyFailed.because(message).into()) };
        };
        let (rate, tags) = (replacements::rate(&limits, like), replacements::tags(like, &replacement.token));
        recipes.push(Recipe { snapshot, like, zone: &replacement.zone, rate, tags });
    }
    let is_due = |replacement: &&mut Replacement| due.iter().any(|due| due.token == replacement.token);
    let before: Vec<_> = cx
        .run
        .handoff
        .pending_replacements()
        .filter(is_due)
        .filter_map(|replacement| Some(replacement.volume.as_mut()?.asked.replace(now)))
        .collect();
    cx.on(Event::Staging);
    cx.save().await?;
    let calls = due.iter().zip(&recipes).map(|(replacement, recipe)| aws.create_volume(recipe, &replacement.token));
    let results = join_all(calls.collect::<Vec<_>>()).await;
    let made =
        cx.run.handoff.pending_replacements().filter(is_due).filter_map(|replacement| replacement.volume.as_mut());
    let lags = |error: &Error| {
        NOT_YET.iter().any(|code| error.is(code)) && due.iter().any(|replacement| is_fresh(replacement, now))
    };
    note(made, before, results).into_iter().find(|error| !lags(error)).map_or(Ok(()), |error| Err(refused(error)))
}

/// Its snapshot has only just completed, so CreateVolume may still find it pending or missing.
fn is_fresh(replacement: &Replacement, now: Time) -> bool {
    replacement.snapshots.last().and_then(|made| made.ready).is_some_and(|at| now.since(at) < LAG)
}

/// Takes the results of calls, and returns the errors. `before` has when each was last sent and may have had its effect.
fn note<'a, Id: 'a>(
    made: impl Iterator<Item = &'a mut Created<Id>>,
    before: Vec<Option<Time>>,
    results: Vec<Result<Id>>,
) -> Vec<Error> {
    let one = |((made, before), result): ((&mut Created<Id>, _), Result<Id>)| {
        if result.as_ref().is_err_and(Error::had_no_effect) {
            made.asked = before;
        }
        result.map(|id| made.id = Some(id)).err()
    };
    made.zip(before).zip(results).filter_map(one).collect()
}

fn copy_failed(step: Step, original: &VolumeId, message: String) -> Failure {
    let task = if step == Step::Stage { WarmUp::id(original) } else { Replace::id(original) };
    Failure::of(task, Code::CopyFailed.because(message))
}

fn refused(error: Error) -> StepError {
    match error.fault() {
        Some(Fault::Rejected) => Code::CopyFailed.because(format!("The new volume could not be made: {error}")).into(),
        _ => error.into(),
    }
}

fn original_of<'a>(volumes: &'a BTreeMap<VolumeId, Volume>, id: &VolumeId) -> Result<&'a Volume, Reason> {
    volumes.get(id).ok_or_else(|| checks::not_found(id))
}

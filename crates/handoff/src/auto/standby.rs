//! Which sets are orphaned, and which of them a standby takes.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::tags::{CROSS_ZONE, FORMAT, STANDBY, TARGET};
use crate::model::{
    Instance, InstanceId, LifecycleState, MAX_TRIES, Power, Resource, RunId, Survey, Time, Volume, VolumeId, seconds,
};
use crate::run::succession::is_superseded;

/// How long a quicker standby has an orphaned set to itself. It allows for a lost event and the sweep after it.
const FIRST_TRY: Duration = seconds(90);

/// A data volume that can be handed off at all, in a group.
pub fn is_managed(volume: &Volume, survey: &Survey) -> bool {
    volume.tags.group().is_some() && !volume.multi_attach && volume.manager.is_none() && !survey.cloud.is_root(volume)
}

fn may_cross(volume: &Volume) -> bool {
    volume.tags.get(&CROSS_ZONE) == Some(true)
}

/// The volumes of its own group that are on an instance.
pub fn held_by<'a>(instance: &'a Instance, survey: &'a Survey) -> impl Iterator<Item = &'a Volume> {
    let volumes = instance.attachments.iter().filter_map(|at| survey.cloud.volumes.get(&at.volume));
    volumes.filter(|volume| {
        volume.place() == Some(&instance.id)
            && volume.tags.group() == instance.tags.group()
            && is_managed(volume, survey)
    })
}

/// A volume with no `set` tag is a set by itself.
pub fn sets(survey: &Survey) -> Vec<Vec<&Volume>> {
    let mut sets: BTreeMap<_, Vec<&Volume>> = BTreeMap::new();
    let current = |volume: &&Volume| is_managed(volume, survey) && !is_superseded(&volume.id, &survey.records);
    for volume in survey.cloud.volumes.values().filter(current) {
        let alone = if volume.tags.set().is_none() { Some(&volume.id) } else { None };
        sets.entry((volume.tags.group(), volume.tags.set(), &volume.generation, alone)).or_default().push(volume);
    }
    sets.into_values().collect()
}

pub fn is_dying(id: &InstanceId, survey: &Survey) -> bool {
    survey.cloud.instances.get(id).is_some_and(|instance| survey.records.dying(instance).is_some())
}

fn is_on_the_way_out(id: &InstanceId, survey: &Survey) -> bool {
    survey.cloud.is_gone(id) || is_dying(id, survey) || survey.state(id).is_some_and(LifecycleState::is_terminating)
}

pub fn is_launching(id: &InstanceId, survey: &Survey) -> bool {
    survey.state(id).is_some_and(LifecycleState::is_launching)
}

pub fn is_standby(instance: &Instance) -> bool {
    instance.tags.group().is_some() && instance.tags.get(&STANDBY) == Some(true)
}

/// A standby that has no set, and is or is about to be in service.
pub fn is_available(instance: &Instance, survey: &Survey) -> bool {
    let up = matches!(instance.power, Power::Pending | Power::Running) && !is_on_the_way_out(&instance.id, survey);
    let serving =
        survey.state(&instance.id).is_none_or(|state| state == LifecycleState::InService || state.is_launching());
    is_standby(instance) && up && serving && held_by(instance, survey).next().is_none()
}

pub fn suits(instance: &Instance, set: &[&Volume]) -> bool {
    let reaches = |volume: &Volume| volume.zone == instance.zone || may_cross(volume);
    set.iter().all(|volume| reaches(volume) && volume.tags.group() == instance.tags.group())
}

/// The current volumes that may not leave their zones.
pub fn bound_to_zones(survey: &Survey) -> impl Iterator<Item = &Volume> {
    sets(survey).into_iter().flatten().filter(|volume| !may_cross(volume))
}

/// It would need a copy of the set, which takes far longer than a move.
pub fn is_far(instance: &Instance, set: &[&Volume]) -> bool {
    set.iter().any(|volume| volume.zone != instance.zone)
}

/// Since when a set has been waiting for a standby: its instance went away, or it is new, empty and tagged `format`.
pub fn orphaned_since(set: &[&Volume], survey: &Survey) -> Option<Time> {
    let is_new = |volume: &&Volume| {
        let record = survey.records.volume(&volume.id);
        let tagged = survey.watches.get(&Resource::Volume(volume.id.clone())).and_then(|watch| watch.value.tagged);
        let older_than_ledger =
            survey.baseline.as_ref().is_none_or(|baseline| baseline.spare.contains(&volume.id) && tagged.is_none());
        let unused = !record.parked
            && record.orphan.is_none()
            && record.host.is_none()
            && !volume.from_snapshot
            && volume.attachment.is_none();
        unused && !older_than_ledger && volume.tags.text(&FORMAT).is_some() && volume.tags.text(&TARGET).is_none()
    };
    if set.iter().all(is_new) {
        return set.iter().map(|volume| volume.created).max();
    }
    set.iter().filter_map(|volume| Some(survey.records.volume(&volume.id).orphan?.since)).min()
}

/// Whether anything automatic may still take the set.
pub fn is_open(set: &[&Volume], survey: &Survey) -> bool {
    set.iter()
        .map(|volume| survey.records.volume(&volume.id))
        .all(|record| record.quarantine.is_none() && record.failed_on.len() < MAX_TRIES)
}

pub fn has_failed(set: &[&Volume], instance: &InstanceId, survey: &Survey) -> bool {
    set.iter().any(|volume| survey.records.volume(&volume.id).failed_on.contains(instance))
}

#[derive(Debug, PartialEq)]
pub enum Choice {
    Take(Vec<VolumeId>),
    /// A set is about to be free.
    Wait,
    Nothing,
}

pub fn choose(instance: &Instance, survey: &Survey, me: &RunId, now: Time) -> Choice {
    if !is_available(instance, survey) {
        return Choice::Nothing;
    }
    let mut candidates = sets(survey);
    candidates.retain(|set| suits(instance, set) && is_open(set, survey));
    let lease = |volume: &Volume| survey.records.volume(&volume.id).lease;
    let is_free = |volume: &&Volume| volume.is_free() && lease(volume).is_none_or(|run| run == *me);
    let mut ready: Vec<&Vec<&Volume>> =
        candidates.iter().filter(|set| orphaned_since(set, survey).is_some() && set.iter().all(is_free)).collect();
    // First a set that this run holds already. Then one that it has not failed on, is near, and has waited longest.
    ready.sort_by_key(|set| {
        (
            lease(set[0]).is_none(),
            has_failed(set, &instance.id, survey),
            is_far(instance, set),
            orphaned_since(set, survey),
        )
    });
    for (rank, set) in ready.iter().enumerate() {
        let is_new =
            lease(set[0]).is_none() && orphaned_since(set, survey).is_some_and(|since| now < since + FIRST_TRY);
        if !is_new || rank >= quicker_standbys(instance, set, survey) {
            return Choice::Take(set.iter().map(|volume| volume.id.clone()).collect());
        }
    }
    if candidates.iter().any(|set| may_come_free(set, survey)) { Choice::Wait } else { Choice::Nothing }
}

/// How many standbys would have the set in service sooner: they are in its zone, or else have finished launching.
fn quicker_standbys(instance: &Instance, set: &[&Volume], survey: &Survey) -> usize {
    let slowness = |standby: &Instance| (is_far(standby, set), is_launching(&standby.id, survey));
    let is_able =
        |other: &&Instance| is_available(other, survey) && suits(other, set) && !has_failed(set, &other.id, survey);
    survey.cloud.instances.values().filter(is_able).filter(|other| slowness(other) < slowness(instance)).count()
}

/// Its instance is on the way out, or it is an orphan that another standby is taking and may yet fail with.
fn may_come_free(set: &[&Volume], survey: &Survey) -> bool {
    let is_leaving = |volume: &&Volume| {
        let record = survey.records.volume(&volume.id);
        record.host.as_ref().or(volume.place()).is_some_and(|id| is_on_the_way_out(id, survey))
    };
    let is_settled = |volume: &&Volume| {
        volume.place().is_some_and(|id| !is_on_the_way_out(id, survey))
            && survey.records.volume(&volume.id).lease.is_none()
    };
    (set.iter().any(is_leaving) || orphaned_since(set, survey).is_some()) && !set.iter().any(is_settled)
}

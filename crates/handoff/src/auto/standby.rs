//! Which sets are orphaned, and which of them a standby takes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::fitness;
use crate::model::tags::{CROSS_ZONE, FORMAT, STANDBY, TARGET};
use crate::model::{
    Instance, InstanceId, LifecycleState, Power, Resource, Role, RunId, Survey, Time, Volume, VolumeId,
    missing_members, seconds, sets_of,
};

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

/// Those of the current volumes.
pub fn sets(survey: &Survey) -> Vec<Vec<&Volume>> {
    let mut sets = sets_of(&survey.cloud.volumes, &survey.records, &[]);
    sets.iter_mut().for_each(|set| set.retain(|volume| is_managed(volume, survey)));
    sets.retain(|set| !set.is_empty() && set.iter().all(|volume| volume.role == Role::Current));
    sets
}

/// The sets that standbys are checked against, each with its kind.
pub struct Prospects<'a>(Vec<(String, Vec<&'a Volume>)>);

impl<'a> Prospects<'a> {
    pub fn of(survey: &'a Survey) -> Self {
        let is_parked = |volume: &&Volume| survey.records.volume(&volume.id).parked;
        // Tags alone do not say which of its services have run, and adoption is about to.
        let is_unseen =
            |volume: &&Volume| volume.attachment.is_some() && survey.records.volume(&volume.id).last.is_none();
        let may_come = sets(survey).into_iter().filter(|set| !set.iter().all(is_parked) && !set.iter().any(is_unseen));
        Self(may_come.filter_map(|set| Some((fitness::kind(&set, survey)?, set))).collect())
    }

    /// One set of each kind that could come to the instance.
    pub fn for_instance(&self, instance: &Instance) -> BTreeMap<&String, &[&'a Volume]> {
        self.0.iter().filter(|(_, set)| suits(instance, set)).map(|(kind, set)| (kind, &set[..])).collect()
    }

    pub fn kinds_for(&self, instance: &Instance) -> BTreeSet<String> {
        self.for_instance(instance).into_keys().cloned().collect()
    }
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

/// It is or is about to be in service.
fn is_up(instance: &Instance, survey: &Survey) -> bool {
    let id = &instance.id;
    let is_running = matches!(instance.power, Power::Pending | Power::Running) && !is_on_the_way_out(id, survey);
    let is_member = survey.state(id).is_none_or(|state| state == LifecycleState::InService || state.is_launching());
    is_running && is_member && !(is_launching(id, survey) && survey.records.instance(id).rejected.is_some())
}

/// A standby that has no set.
pub fn is_available(instance: &Instance, survey: &Survey) -> bool {
    is_standby(instance) && is_up(instance, survey) && held_by(instance, survey).next().is_none()
}

/// Whether it is a standby that is not known to be unfit for the set, or the set's own instance, back from a stop.
pub fn may_take(instance: &Instance, set: &[&Volume], survey: &Survey) -> bool {
    let is_home = |volume: &&Volume| {
        survey.records.volume(&volume.id).orphan.is_some_and(|orphan| orphan.from.as_ref() == Some(&instance.id))
    };
    let is_fit = || !fitness::is_known_unfit(&instance.id, fitness::kind(set, survey).as_ref(), survey);
    suits(instance, set)
        && ((is_available(instance, survey) && is_fit()) || (set.iter().all(is_home) && is_up(instance, survey)))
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
            && !volume.is_a_copy()
            && volume.attachment.is_none();
        unused && !older_than_ledger && volume.tags.text(&FORMAT).is_some() && volume.tags.text(&TARGET).is_none()
    };
    if set.iter().all(is_new) {
        return set.iter().map(|volume| volume.created).max();
    }
    set.iter().filter_map(|volume| Some(survey.records.volume(&volume.id).orphan?.since)).min()
}

/// Whether anything automatic may take the set.
pub fn is_open(set: &[&Volume], survey: &Survey) -> bool {
    set.iter().all(|volume| survey.records.volume(&volume.id).quarantine.is_none())
        && missing_members(set, &survey.cloud.volumes, &survey.records).is_empty()
}

#[derive(Debug, PartialEq)]
pub enum Choice {
    Take(Vec<VolumeId>),
    /// A set is about to be free.
    Wait,
    Nothing,
}

pub fn choose(instance: &Instance, survey: &Survey, me: &RunId, now: Time) -> Choice {
    let lease = |volume: &Volume| survey.records.volume(&volume.id).lease;
    let is_its_turn =
        |set: &[&Volume]| lease(set[0]).as_ref() == Some(me) || fitness::has_rested(set, &instance.id, survey, now);
    let mut candidates = sets(survey);
    candidates.retain(|set| may_take(instance, set, survey) && is_open(set, survey) && is_its_turn(set));
    let is_free = |volume: &&Volume| volume.is_free() && lease(volume).is_none_or(|run| run == *me);
    let mut ready: Vec<&Vec<&Volume>> =
        candidates.iter().filter(|set| orphaned_since(set, survey).is_some() && set.iter().all(is_free)).collect();
    // First a set that this run holds already. Then one that it has not failed on, is near, and has waited longest.
    ready.sort_by_key(|set| {
        (
            lease(set[0]).is_none(),
            fitness::failures(set, &instance.id, survey),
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
    let is_able = |other: &&Instance| may_take(other, set, survey) && fitness::failures(set, &other.id, survey) == 0;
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

//! How a standby's past decides what it is given. A failed try counts against that instance, never against the set.

use std::collections::BTreeSet;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::model::tags::{MOUNT, SCALING_GROUP, SERVICES};
use crate::model::{Instance, InstanceId, LONGEST_PAUSE, Rejected, Survey, Time, Unit, Volume, list, minutes};

/// A standby that has failed with a set waits this long, and after each further failure four times as long.
const FIRST_PAUSE: Duration = minutes(2);
/// A good launch template may follow a bad one at any moment, and the set is down until it gets its turn.
const LONGEST_HOLD: Duration = minutes(10);
/// A check is repeated this often at first, and for as long as it finds something missing.
const RECHECK: Duration = minutes(10);

/// The same for all sets that ask the same of a host. `None` if it is not known to ask anything.
pub fn kind(set: &[&Volume], survey: &Survey) -> Option<String> {
    let demands = |volume: &&Volume| {
        let record = survey.records.volume(&volume.id);
        let layout = &record.layout;
        let path = volume.tags.get(&MOUNT).map_or(layout.mount_point().cloned(), |mount| mount.0)?;
        let named = volume.tags.get(&SERVICES).map(|named| named.0);
        let units: BTreeSet<Unit> = named.unwrap_or_else(|| layout.units().cloned().collect()).into_iter().collect();
        // A service that has never run with the volume must be enabled, too.
        let have_run = units.iter().all(|unit| record.has_served(unit));
        Some(format!("{path} {} {have_run}", list(units)))
    };
    let all: BTreeSet<String> = set.iter().filter_map(demands).collect();
    if all.is_empty() { None } else { Some(format!("{:.12x}", Sha256::digest(list(all)))) }
}

pub fn is_known_unfit(instance: &InstanceId, kind: Option<&String>, survey: &Survey) -> bool {
    let fitness = survey.records.instance(instance).fitness;
    fitness.zip(kind).is_some_and(|(fitness, kind)| fitness.kinds.get(kind) == Some(&false))
}

/// `kinds` are those of the sets that could come to it.
pub fn is_check_due(instance: &InstanceId, kinds: &BTreeSet<String>, survey: &Survey, now: Time) -> bool {
    let Some(fitness) = survey.records.instance(instance).fitness else { return !kinds.is_empty() };
    let lacks_something = kinds.iter().any(|kind| fitness.kinds.get(kind) == Some(&false));
    let is_anything_down = survey.records.volumes.values().any(|stored| stored.value.orphan.is_some());
    kinds.iter().any(|kind| !fitness.kinds.contains_key(kind))
        || (lacks_something && is_anything_down && now >= fitness.looked.at + RECHECK)
        || (!kinds.is_empty() && fitness.looked.is_due(if lacks_something { RECHECK } else { minutes(60) }, now))
}

/// How often a standby has failed to take a set since that was last in service.
pub fn failures(set: &[&Volume], instance: &InstanceId, survey: &Survey) -> u32 {
    let count =
        |volume: &&Volume| survey.records.volume(&volume.id).failed_on.iter().filter(|id| *id == instance).count();
    set.iter().map(count).max().unwrap_or(0) as u32
}

/// Whether it is a standby's turn again, if it has failed with this set.
pub fn has_rested(set: &[&Volume], instance: &InstanceId, survey: &Survey, now: Time) -> bool {
    let Some(earlier) = failures(set, instance, survey).checked_sub(1) else { return true };
    let last = set.iter().filter_map(|volume| Some(survey.records.volume(&volume.id).last?.at)).max();
    last.is_none_or(|last| now >= last + (FIRST_PAUSE * 4u32.pow(earlier.min(8))).min(LONGEST_PAUSE))
}

/// How many launches of its Auto Scaling group have failed in a row before this one. EC2 lists an instance for some
/// time after its end, and each record counts those before it.
pub fn earlier_rejections(instance: &Instance, survey: &Survey) -> u32 {
    let is_sibling = |other: &&Instance| {
        other.id != instance.id && other.tags.0.get(SCALING_GROUP) == instance.tags.0.get(SCALING_GROUP)
    };
    let siblings = survey.cloud.instances.values().filter(is_sibling);
    latest_launch(siblings, survey).map_or(0, |(_, rejected)| rejected.earlier + 1)
}

/// The latest of these instances to be judged at its launch hook, if it was rejected.
pub fn latest_launch<'a>(
    instances: impl Iterator<Item = &'a Instance>,
    survey: &Survey,
) -> Option<(&'a Instance, Rejected)> {
    let with_record = instances.map(|instance| (instance, survey.records.instance(&instance.id)));
    let judged = with_record.filter(|(_, record)| record.admitted.is_some() || record.rejected.is_some());
    let (latest, record) = judged.max_by_key(|(instance, _)| instance.launched)?;
    Some((latest, record.rejected?))
}

/// When a rejected standby is abandoned, upon which its group launches the next.
pub fn abandon_at(rejected: Rejected) -> Time {
    rejected.at + (minutes(1) * 2u32.pow(rejected.earlier.min(8))).min(LONGEST_HOLD)
}

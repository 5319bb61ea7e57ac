//! Which of a guest's volumes cannot go without each other.

use super::holders;
use crate::model::{Facts, Services, Unit, VolumeId, add_new};

/// A volume, with the services that a request or a tag names for it.
pub type Named<'a> = (&'a VolumeId, Option<&'a Services>);

/// Whether a timer starts it. Such a job, a backup for one, visits volumes that have nothing else in common.
pub fn is_periodic(unit: &Unit, facts: &Facts) -> bool {
    facts.units.get(unit).is_some_and(|fact| fact.triggers.iter().any(Unit::is_timer))
}

/// The services that hold the volume, and those that are guarded for where it is mounted.
pub fn users(facts: &Facts, volume: &VolumeId) -> Vec<Unit> {
    let mut units = holders::users(facts, std::slice::from_ref(volume));
    let guards = facts.guards.iter().filter(|guard| guard.volume == *volume);
    let current = guards.filter(|guard| facts.mounts_of(volume).any(|mount| guard.paths.contains(&mount.path)));
    add_new(&mut units, current.map(|guard| guard.unit.clone()));
    units.retain(|unit| !is_periodic(unit, facts));
    units
}

/// A service that follows `one`, and uses both.
pub fn needs_too(facts: &Facts, (one, named): Named, other: &VolumeId) -> Option<Unit> {
    let follows = |unit: &Unit| named.is_none_or(|named| named.0.iter().any(|name| facts.real_name(name) == *unit));
    let theirs = users(facts, other);
    users(facts, one).into_iter().find(|unit| follows(unit) && theirs.contains(unit))
}

pub fn common_service(facts: &Facts, one: Named, other: Named) -> Option<Unit> {
    needs_too(facts, one, other.0).or_else(|| needs_too(facts, other, one.0))
}

/// Whether they are in one volume group, array or file system.
pub fn share_a_layer(facts: &Facts, one: &VolumeId, other: &VolumeId) -> bool {
    facts.disks.get(one).is_some_and(|disk| disk.members.contains(other))
}

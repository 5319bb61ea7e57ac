//! Turns what a guest has shown into orders for it.

use super::holders;
use crate::model::{
    Entry, Facts, Guard, GuardChange, Layout, MountPoint, Orders, Origin, Rung, StopUnit, Unit, VolumeId, add_new,
};
use crate::protocol::fstab;

/// Takes an fstab line out, or puts a native mount unit aside.
pub fn remove(orders: &mut Orders, entry: &Entry) {
    match &entry.origin {
        Origin::Fstab(line) => add_new(&mut orders.drop, [line.clone()]),
        Origin::Native(unit) => add_new(&mut orders.shelve, [unit.clone()]),
    }
}

/// Like `remove`, for an entry that is not ours to drop: an fstab line stays as a comment.
pub fn set_aside(orders: &mut Orders, entry: &Entry) {
    remove(orders, entry);
    if let Origin::Fstab(line) = &entry.origin {
        add_new(&mut orders.add, [fstab::set_aside(line)]);
    }
}

/// The changes that keep a layout's services off its bare mount points.
pub fn guards(volume: &VolumeId, layout: &Layout, facts: &Facts) -> Vec<GuardChange> {
    let mounted = layout.mounts.iter().filter(|mount| !(mount.idle && mount.options.has("noauto")));
    let paths: Vec<MountPoint> = mounted.map(|mount| mount.path.clone()).collect();
    let change = |unit: &Unit| GuardChange {
        guard: Guard { unit: unit.clone(), volume: volume.clone(), paths: paths.clone() },
        was: facts.guarded_paths(unit, volume),
    };
    let services = layout
        .services
        .iter()
        .filter(|service| !service.travels && facts.units.get(&service.unit).is_none_or(|fact| fact.exists));
    services.map(|service| change(&service.unit)).filter(|change| change.guard.paths != change.was).collect()
}

/// Stops a unit, and before it whatever would start it again.
pub fn stop(orders: &mut Orders, unit: &Unit, facts: &Facts) {
    let triggers = facts.units.get(unit).map_or(&[][..], |fact| &fact.triggers);
    for stopped in triggers.iter().filter(|trigger| facts.is_active(trigger)).chain([unit]) {
        if !orders.stop.iter().any(|stop| stop.unit == *stopped) {
            let revive = facts.is_active(stopped) && (stopped != unit || holders::is_stoppable(unit, facts));
            orders.stop.push(StopUnit { unit: stopped.clone(), revive });
        }
    }
}

/// Adds what the rung allows against the holders in `facts`.
pub fn take_on_holders(orders: &mut Orders, facts: &Facts, allowed: Rung) {
    let volumes = orders.volumes();
    for unit in holders::users(facts, &volumes) {
        stop(orders, &unit, facts);
    }
    for holder in holders::of(facts, &volumes).filter(|holder| holders::rung(holder, facts) == Rung::Processes) {
        match &holder.unit {
            _ if allowed < Rung::Processes => {}
            // A transient service: `end` would spare its main process.
            Some(unit) if holder.main => stop(orders, unit, facts),
            unit => add_new(&mut orders.end, unit.clone()),
        }
    }
}

/// Of the units that the orders stop, those that are running.
pub fn running(orders: &Orders, facts: &Facts) -> Vec<Unit> {
    orders.stop.iter().map(|stop| stop.unit.clone()).filter(|unit| facts.is_active(unit)).collect()
}

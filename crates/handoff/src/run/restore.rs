//! The orders that put a guest back as it was, from its journal.

use super::task::{Acquire, LookAgain, Need, Release, TaskType};
use super::{Handoff, Plan, Transfer};
use crate::model::{Guard, GuardChange, InstanceId, Journal, Mounting, Orders, StopUnit, Unit, add_new};

/// Gives a guest the orders that finish its part. In a rollback that is all that restores it. On the way forward it is
/// the start of those units that were stopped only for the unmount. Mounts and disks are the planner's to add.
pub fn plan(plan: &mut Plan, handoff: &Handoff, instance: &InstanceId) {
    let Some(host) = handoff.hosts.get(instance) else { return };
    let release = plan.get::<Release>(instance).map(|release| &release.orders).filter(|orders| !orders.is_empty());
    let nothing_to_restore = host.has_finished() && release.is_none();
    if host.is_terminating() || nothing_to_restore || plan.is_pending(&LookAgain::id(instance)) {
        return;
    }
    let mut journal = host.journal.clone();
    if let Some(orders) = release {
        journal.note(orders);
    }
    let planned = plan.get::<Acquire>(instance).cloned();
    let mut acquire = planned.unwrap_or_else(|| Acquire::new(instance, Orders::default(), Need::BestEffort));
    if handoff.is_going_back() {
        let Orders { disks, mount, .. } = acquire.orders;
        acquire.orders = Orders { disks, mount, ..undoing(handoff, instance, &journal) };
        let essential = handoff.is_destination(instance) || handoff.transfers.is_empty();
        acquire.need = if essential { Need::Essential } else { Need::BestEffort };
    } else {
        add_new(&mut acquire.orders.start, journal.stopped.into_iter().filter(|unit| !follows(handoff, unit)));
    }
    plan.cancel(&Acquire::id(instance));
    if !acquire.orders.is_empty() {
        plan.add(acquire);
    }
}

fn follows(handoff: &Handoff, unit: &Unit) -> bool {
    let layouts = handoff.transfers.iter().flat_map(|transfer| [&transfer.source_layout, &transfer.goal]);
    let mut services = layouts.flat_map(|layout| &layout.services);
    services.any(|service| service.unit == *unit || service.triggers.contains(unit))
}

fn undoing(handoff: &Handoff, instance: &InstanceId, journal: &Journal) -> Orders {
    // A target keeps its new guards, or its service could start on the empty directory. But a service that was running
    // there before must be able to run again.
    let stays = |guard: &Guard| {
        let was_in_use_here =
            |transfer: &Transfer| transfer.source() == Some(instance) && transfer.shows_usual_layout();
        let only_visited = handoff.transfer(&guard.volume).is_some_and(|transfer| !was_in_use_here(transfer));
        only_visited && !journal.stopped.contains(&guard.unit)
    };
    let guards = journal.guards.iter().filter(|guard| !stays(guard));
    let started_by_us = journal.started.iter().filter(|unit| !journal.stopped.contains(unit));
    Orders {
        guards: guards.map(|guard| GuardChange { guard: guard.clone(), was: guard.paths.clone() }).collect(),
        drop: journal.added.clone(),
        add: journal.dropped.clone(),
        unshelve: journal.shelved.clone(),
        stop: started_by_us.map(|unit| StopUnit { unit: unit.clone(), revive: false }).collect(),
        start: journal.stopped.clone(),
        ..Orders::default()
    }
}

/// The mounts that a source had, as they were.
pub fn source_mounts(handoff: &Handoff, instance: &InstanceId) -> Vec<Mounting> {
    let mut mounts: Vec<Mounting> = Vec::new();
    for transfer in handoff.bound_for(instance) {
        for mount in transfer.source_layout.mounts.iter().filter(|mount| !mount.idle) {
            if !mounts.iter().any(|known| known.mount.path == mount.path) {
                let check = transfer.unchecked && !transfer.was_rescue && !mount.is_bind();
                mounts.push(Mounting { mount: mount.clone(), check, read_only: transfer.was_rescue });
            }
        }
    }
    mounts
}

//! Plans the guards that an instance is owed: those for the services on its volumes, and those that could not be written
//! when a volume left it.

use super::View;
use super::acquire::localized;
use crate::linux::orders;
use crate::model::{Facts, GuardChange, Instance, InstanceId, Layout, Orders, OwedGuards, Question, VolumeId};
use crate::run::Plan;
use crate::run::task::{Acquire, Need};

pub fn question(view: View, instance: &InstanceId) -> Question {
    let mut question = Question::default();
    for OwedGuards { layout, .. } in view.records.instance(instance).owed {
        question.paths.extend(layout.mounts.iter().map(|mount| mount.path.clone()));
        question.units.extend(layout.units().cloned());
        question.uuids.extend(layout.uuids());
    }
    question
}

pub fn plan(view: View, instance: &Instance) -> Plan {
    let (mut plan, mut orders) = (Plan::default(), Orders::default());
    let Some(facts) = view.facts(&instance.id) else { return plan };
    for OwedGuards { volume, layout } in view.records.instance(&instance.id).owed {
        let layout = localized(&layout, facts);
        if instance.attachment(&volume).is_some() {
            orders.guards.extend(corrections(&volume, &layout, facts));
        } else {
            orders
                .guards
                .extend(orders::guards(&volume, &layout, facts).into_iter().filter(|change| change.was.is_empty()));
            clear_up_after(&mut orders, &layout, facts);
        }
    }
    if !orders.is_empty() {
        plan.add(Acquire::new(&instance.id, orders, Need::BestEffort));
    }
    plan
}

/// The changes after which just the layout's services are guarded for a volume that is here.
pub fn corrections(volume: &VolumeId, layout: &Layout, facts: &Facts) -> Vec<GuardChange> {
    let theirs = facts.guards.iter().filter(|guard| guard.volume == *volume);
    let needless = theirs.filter(|guard| layout.units().all(|unit| *unit != guard.unit)).map(GuardChange::removing);
    orders::guards(volume, layout, facts).into_iter().chain(needless).collect()
}

/// Does what the release would have done, had the guest been reachable.
fn clear_up_after(orders: &mut Orders, layout: &Layout, facts: &Facts) {
    let is_bare = |path| facts.paths.get(path).is_some_and(|fact| fact.mounted.is_none());
    if layout.mounts.iter().any(|mount| !mount.idle && is_bare(&mount.path)) {
        layout.units().filter(|unit| facts.is_active(unit)).for_each(|unit| orders::stop(orders, unit, facts));
    }
    for entry in facts.entries.iter().filter(|entry| entry.absent) {
        // Beside a twin, its line names a link and not the UUID.
        let has_its_path = layout.mounts.iter().any(|mount| mount.path == entry.path);
        if has_its_path || layout.filesystems().any(|fs| entry.names_uuid(&fs.uuid)) {
            orders::set_aside(orders, entry);
        }
    }
}

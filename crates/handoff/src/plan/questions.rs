//! Which guests to ask, and about what.

use std::collections::BTreeMap;

use super::{View, neighbours};
use crate::model::typed::OrNone;
use crate::model::{InstanceId, Power, Question};
use crate::run::{Host, Transfer};

/// The first round: how are the volumes used now?
pub fn for_sources(view: View) -> BTreeMap<InstanceId, Question> {
    let running = view.handoff.hosts.keys().filter(|id| view.cloud.power(id) == Power::Running);
    running.filter(|id| holds_something(view, id)).map(|id| (id.clone(), about_disks(view, id))).collect()
}

/// The second round: also, can the volumes be used where they are going? A guest that only gives is asked the
/// same as before, so its first answer serves again.
pub fn for_plan(view: View) -> BTreeMap<InstanceId, Question> {
    let running = view.handoff.hosts.iter().filter(|(id, _)| view.cloud.power(id) == Power::Running);
    running.filter(|(id, host)| matters(view, id, host)).map(|(id, _)| (id.clone(), about_arrivals(view, id))).collect()
}

/// Every guest lists its guards, whatever it is asked.
pub fn for_guards(view: View) -> BTreeMap<InstanceId, Question> {
    let running = view.handoff.hosts.keys().filter(|id| view.cloud.power(id) == Power::Running);
    running.map(|id| (id.clone(), Question::default())).collect()
}

fn holds_something(view: View, instance: &InstanceId) -> bool {
    let left_alone =
        |transfer: &Transfer| transfer.stays_at(Some(instance)) && transfer.request.mount == Some(OrNone(None));
    view.handoff
        .transfers
        .iter()
        .any(|transfer| view.cloud.place(transfer.volume()) == Some(instance) && !left_alone(transfer))
}

fn matters(view: View, instance: &InstanceId, host: &Host) -> bool {
    let handoff = view.handoff;
    let gives = handoff.transfers.iter().any(|transfer| {
        let here = view.cloud.attachment(transfer.volume()).filter(|at| at.instance == *instance);
        here.is_some_and(|at| !handoff.leaves_in_place(transfer, at))
    });
    if handoff.is_going_back() {
        // A run that was called off during its preparations moves no volume back.
        return (gives && handoff.is_fixed()) || (host.was_commanded() && !host.has_finished());
    }
    let mounts = handoff.bound_for(instance).any(|transfer| !transfer.goal.mounts.is_empty());
    gives || (mounts && !host.has_finished())
}

fn about_disks(view: View, instance: &InstanceId) -> Question {
    let here = view.handoff.transfers.iter().filter(|transfer| view.cloud.place(transfer.volume()) == Some(instance));
    let remembered = |transfer: &Transfer| view.records.volume(transfer.volume()).layout.units().cloned().collect();
    let units = here
        .flat_map(|transfer| {
            let named = transfer.request.services.clone().filter(|named| !named.0.is_empty());
            named.map_or_else(|| remembered(transfer), |named| named.0)
        })
        .collect();
    Question { disks: view.disks_on(instance), units, ..Question::default() }
}

pub fn about_arrivals(view: View, instance: &InstanceId) -> Question {
    let mut question = about_disks(view, instance);
    if view.handoff.is_going_back() {
        return question;
    }
    if !view.handoff.is_fixed() {
        // A rollback would have to open the layers again.
        let leaving = view.handoff.coming_from(instance);
        question.needs.extend(leaving.flat_map(|transfer| transfer.source_layout.needs.iter().cloned()));
    }
    for transfer in view.handoff.bound_for(instance) {
        let goal = &transfer.goal;
        question.paths.extend(goal.mounts.iter().map(|mount| mount.path.clone()));
        question.paths.extend(neighbours::outside(view, transfer).map(|outside| outside.path.clone()));
        for service in goal.services.iter().filter(|service| !service.travels) {
            question.units.extend(service.triggers.iter().chain([&service.unit]).cloned());
        }
        question.uuids.extend(goal.uuids());
        question.needs.extend(goal.filesystems().map(|fs| fs.kind.clone()).chain(goal.needs.iter().cloned()));
        question.needs.extend(transfer.format.iter().map(|format| format!("mkfs.{}", format.kind)));
    }
    question
}

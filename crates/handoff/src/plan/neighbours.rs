//! Finds the volumes on a source that the request's volumes cannot go without.

use super::View;
use crate::linux::rules::controls_host;
use crate::linux::sharing::{self, Named};
use crate::model::tags::SERVICES;
use crate::model::typed::OrNone;
use crate::model::{
    Attachment, Code, Disk, Facts, Findings, InstanceId, MountPoint, Power, Question, Services, Volume, Volumes, quoted,
};
use crate::run::{Neighbours, Outside, Sharing, Transfer};

/// The running sources that have other data volumes, and have not been asked about them, each with those attachments.
pub fn due(view: View<'_>) -> Vec<(&InstanceId, Vec<&Attachment>)> {
    let handoff = view.handoff;
    let is_affected = |transfer: &&Transfer| {
        !(transfer.stays_at(view.cloud.place(transfer.volume())) && transfer.request.mount == Some(OrNone(None)))
    };
    let sources: Vec<_> = handoff
        .transfers
        .iter()
        .filter(is_affected)
        .filter_map(|transfer| view.cloud.place(transfer.volume()))
        .collect();
    let mut due = Vec::new();
    for (id, instance) in view.cloud.instances.iter().filter(|(id, _)| sources.contains(id)) {
        let is_other = |at: &&Attachment| {
            handoff.transfer(&at.volume).is_none()
                && !instance.root.as_ref().is_some_and(|root| root.same_slot(&at.device))
        };
        let others: Vec<&Attachment> = instance.attachments.iter().filter(is_other).collect();
        let can_answer = instance.power == Power::Running && !instance.windows;
        if can_answer && !others.is_empty() && !handoff.neighbours.asked.contains(id) {
            due.push((id, others));
        }
    }
    due
}

pub fn question(view: View, instance: &InstanceId, others: &[&Attachment], volumes: &Volumes) -> Question {
    let disk = |at: &&Attachment| {
        Some(Disk { bytes: volumes.get(&at.volume)?.bytes, ..view.disk(&at.volume, instance, &at.device) })
    };
    let disks = view.disks_on(instance).into_iter().chain(others.iter().filter_map(disk)).collect();
    Question { disks, ..Question::default() }
}

/// The services that a volume's links go by. A request that starts none still moves the whole set.
pub fn named(transfer: Option<&Transfer>, volume: &Volume) -> Option<Services> {
    let asked = transfer.and_then(|transfer| transfer.request.services.clone()).filter(|named| !named.0.is_empty());
    asked.or_else(|| volume.tags.get(&SERVICES))
}

/// Adds what a source has answered. `others` are its volumes that the run does not have.
pub fn note<'a>(
    neighbours: &mut Neighbours,
    view: View<'a>,
    instance: &InstanceId,
    facts: &Facts,
    others: &'a Volumes,
) {
    let is_here = |volume: &&Volume| volume.place() == Some(instance);
    let with_names = |volume: &'a Volume| (volume, named(view.handoff.transfer(&volume.id), volume));
    let mut set: Vec<(&Volume, Option<Services>)> =
        view.cloud.volumes.values().filter(is_here).map(with_names).collect();
    let mut rest: Vec<(&Volume, Option<Services>)> = others.values().filter(is_here).map(with_names).collect();
    let mut next = 0;
    while let Some((volume, names)) = set.get(next).cloned() {
        let one: Named = (&volume.id, names.as_ref());
        for (other, _) in rest.iter().filter(|(other, _)| other.tags.group() != volume.tags.group()) {
            let service = sharing::needs_too(facts, one, &other.id);
            let path = facts.mounts_of(&other.id).next().map(|mount| mount.path.clone());
            if let Some((service, path)) = service.zip(path).filter(|(_, path)| !belongs_to_host(path)) {
                neighbours.outside.push(Outside { volume: other.id.clone(), path, service, beside: volume.id.clone() });
            }
        }
        let is_linked = |(other, theirs): &mut (&Volume, Option<Services>)| {
            let service = sharing::common_service(facts, one, (&other.id, theirs.as_ref()));
            let is_linked = (service.is_some() || sharing::share_a_layer(facts, &volume.id, &other.id))
                && other.tags.group() == volume.tags.group();
            if is_linked {
                neighbours.links.push(Sharing { one: volume.id.clone(), other: other.id.clone(), service });
            }
            is_linked
        };
        set.extend(rest.extract_if(.., is_linked).collect::<Vec<_>>());
        next += 1;
    }
}

/// Hardened images have volumes of their own for these, which every service touches.
pub fn belongs_to_host(path: &MountPoint) -> bool {
    controls_host(path) || path.is_within(&MountPoint::reported("/var/log"))
}

/// The volumes outside the group that are used by a service which a transfer starts on another instance.
pub fn outside<'a>(view: View<'a>, transfer: &'a Transfer) -> impl Iterator<Item = &'a Outside> {
    let is_needed = |outside: &&Outside| {
        outside.beside == *transfer.volume() && transfer.goal.units().any(|unit| *unit == outside.service)
    };
    view.handoff.neighbours.outside.iter().filter(is_needed).filter(|_| transfer.source() != transfer.target())
}

/// A volume that stays behind must have a counterpart on the target, as a cache of each host's own has.
pub fn check_outside(view: View, transfer: &Transfer, found: &mut Findings) {
    let Some((target, facts)) = transfer.target().and_then(|target| Some((target, view.facts(target)?))) else {
        return;
    };
    let group = view.cloud.volumes.get(transfer.volume()).and_then(|volume| volume.tags.group()).unwrap_or_default();
    let is_bare = |path: &MountPoint| facts.paths.get(path).is_some_and(|fact| fact.mounted.is_none());
    for Outside { volume, path, service, .. } in outside(view, transfer).filter(|outside| is_bare(&outside.path)) {
        let message = format!(
            "{service} also uses {volume} at {path}, which is not in the group, and {target} has nothing mounted there. Mount a volume there, or have this one come along: ebs-handoff enroll --group {} {volume}",
            quoted(group)
        );
        found.refuse(Code::IncompleteSet, message);
    }
}

//! The refusals that follow from what EC2 and KMS say.

use std::fmt::Display;

use super::{View, replacements};
use crate::model::tags::{CROSS_ZONE, INITIALIZATION_RATE, Tags};
use crate::model::{
    Cloud, Code, Findings, Instance, InstanceId, MAX_MOVES, Power, Reason, SnapshotState, Volume, VolumeState, quoted,
};
use crate::run::{Handoff, Transfer};

/// EC2's limit for a resource.
const MAX_TAGS: usize = 50;

/// Whether everything named exists and is ours to touch. Until it is, no guest is asked and no lease taken.
pub fn enrolment(handoff: &Handoff, cloud: &Cloud, found: &mut Findings) {
    for transfer in &handoff.transfers {
        let id = transfer.volume();
        let volume = cloud.volumes.get(id);
        let group = enrolled(id, volume.map(|volume| &volume.tags), "GROUP", found);
        for instance in cloud.place(id).into_iter().chain(transfer.target()) {
            let tags = cloud.instances.get(instance).map(|instance| &instance.tags);
            let theirs = enrolled(instance, tags, group.unwrap_or("GROUP"), found);
            if let Some((ours, theirs)) = group.zip(theirs).filter(|(ours, theirs)| ours != theirs) {
                let message = format!(
                    "{id} is in the group {ours:?} and {instance} in {theirs:?}. A volume moves only within its group."
                );
                found.refuse(Code::WrongGroup, message);
            }
        }
    }
}

pub fn enrolled<'a>(id: &impl Display, tags: Option<&'a Tags>, hint: &str, found: &mut Findings) -> Option<&'a str> {
    let Some(tags) = tags else {
        found.refusals.push(not_found(id));
        return None;
    };
    if tags.group().is_none() {
        found.refuse(
            Code::NotEnrolled,
            format!("{id} is not enrolled. Run: ebs-handoff enroll --group {} {id}", quoted(hint)),
        );
    }
    tags.group()
}

pub fn not_found(id: &impl Display) -> Reason {
    Code::NotFound.because(format!("{id} does not exist in this account and region. Check the id."))
}

pub fn cloud(view: View, found: &mut Findings) {
    for transfer in &view.handoff.transfers {
        let Some(volume) = view.cloud.volumes.get(transfer.volume()) else { continue };
        kind_of_volume(view, volume, found);
        if !transfer.stays_at(volume.place()) {
            movable(view, transfer, volume, found);
        }
    }
    for instance in view.cloud.instances.values() {
        slots(view, instance, found);
    }
    new_volumes(view, found);
}

fn kind_of_volume(view: View, volume: &Volume, found: &mut Findings) {
    let id = &volume.id;
    if volume.multi_attach {
        let message =
            format!("{id} has Multi-Attach on, so EC2 would not stop a second writer. Turn Multi-Attach off first.");
        found.refuse(Code::MultiAttach, message);
    }
    if let Some(manager) = &volume.manager {
        found.refuse(Code::ManagedVolume, format!("{id} is managed by {manager}. Move it through that service."));
    }
    if volume.state == VolumeState::Error || volume.is_deleted() {
        let message = format!(
            "{id} is in the state {}, and cannot be handled. Make a new volume from a snapshot, enrol it, and move that.",
            volume.state
        );
        found.refuse(Code::VolumeState, message);
    }
    if let Some(at) = &volume.attachment
        && view.cloud.is_root(volume)
    {
        found.refuse(
            Code::RootVolume,
            format!("{id} is the root volume of {}. Only data volumes are moved.", at.instance),
        );
    }
}

fn movable(view: View, transfer: &Transfer, volume: &Volume, found: &mut Findings) {
    let id = &volume.id;
    if let Some(why) = view.details.bad_keys.get(id) {
        found.refuse(Code::KmsKey, format!("{id} could not be attached again, even where it is now: {why}."));
    }
    let instance = |id: Option<&InstanceId>| view.cloud.instances.get(id?);
    let target = instance(transfer.target());
    for asleep in instance(volume.place()).into_iter().chain(target).filter(|instance| instance.hibernated) {
        let message = format!(
            "{} is hibernated, so its file systems are still mounted in its saved memory. Start it first.",
            asleep.id
        );
        found.refuse(Code::Hibernated, message);
    }
    let Some(target) = target else { return };
    let may_cross = view.handoff.limits.cross_zone.or_else(|| volume.tags.get(&CROSS_ZONE)).unwrap_or(false);
    if target.zone != volume.zone && transfer.request.snapshot.is_none() && !may_cross {
        let message = format!(
            "{id} is in {} and {} in {}. Choose a target in {0}, or allow a copy with --cross-zone.",
            volume.zone, target.id, target.zone
        );
        found.refuse(Code::WrongZone, message);
    }
    if target.is_gone() {
        found.refuse(Code::InstanceState, format!("{} is {}. Choose another target.", target.id, target.power));
    }
    if view.details.product_codes.contains(id) && target.power != Power::Stopped {
        let message = format!(
            "{id} has a Marketplace product code, and attaches only to a stopped instance. Stop {}, and use --mount none.",
            target.id
        );
        found.refuse(Code::ProductCode, message);
    }
}

fn slots(view: View, instance: &Instance, found: &mut Findings) {
    let kind = view.details.type_of(instance);
    let Some(max) = kind.max_volumes else { return };
    let room = max.saturating_sub(if kind.shared_slots { instance.interfaces.saturating_sub(1) } else { 0 });
    let here = |transfer: &&Transfer| instance.attachment(transfer.volume()).is_some();
    let arriving = view.handoff.bound_for(&instance.id).filter(|transfer| !here(transfer)).count();
    let leaving =
        view.handoff.transfers.iter().filter(here).filter(|transfer| transfer.target() != Some(&instance.id)).count();
    let needed = instance.attachments.len() + arriving - leaving;
    if arriving > 0 && needed > room {
        let message = format!(
            "{} ({}) would need {needed} volume slots, and has {room}. Detach a volume or a network interface, or choose another target.",
            instance.id, instance.kind
        );
        found.refuse(Code::NoSlot, message);
    }
}

fn new_volumes(view: View, found: &mut Findings) {
    let moves = &view.handoff.transfers;
    let replaced: Vec<&Transfer> = moves
        .iter()
        .filter(|transfer| replacements::zone_needed(view.handoff, view.cloud, transfer).is_some())
        .collect();
    if moves.len() + replaced.len() > MAX_MOVES {
        let message = format!(
            "The request has {} volumes and makes {} more, and the limit is {MAX_MOVES} together. Split it.",
            moves.len(),
            replaced.len()
        );
        found.refuse(Code::TooManyMoves, message);
    }
    for transfer in replaced {
        let volume = &view.cloud.volumes[transfer.volume()];
        if volume.zone != view.cloud.instances[transfer.target().expect("only a volume with a target is replaced")].zone
        {
            found.take(volume.tags.read(&volume.id, &CROSS_ZONE));
        }
        found.take(volume.tags.read(&volume.id, &INITIALIZATION_RATE));
        if replacements::tags(volume, "").0.len() > MAX_TAGS {
            let message = format!(
                "{} has too many tags: its new volume needs two more, and EC2 allows {MAX_TAGS}. Remove some.",
                volume.id
            );
            found.refuse(Code::BadTag, message);
        }
        if let Some(what) = volume.special {
            let message =
                format!("{} is {what}, and a new volume would not be. Make one yourself, and move that.", volume.id);
            found.refuse(Code::CopyFailed, message);
        }
        if let Some(why) = &view.details.bad_default_key
            && replacements::gets_default_key(view.handoff, view.cloud, view.details, transfer)
        {
            found.refuse(
                Code::KmsKey,
                format!("The account would encrypt the new volume for {}, but {why}.", volume.id),
            );
        }
        check_snapshot(view, transfer, volume, found);
    }
}

fn check_snapshot(view: View, transfer: &Transfer, volume: &Volume, found: &mut Findings) {
    let Some(id) = &transfer.request.snapshot else { return };
    let snapshot = view.details.snapshots.get(id);
    let ours = volume.tags.group().unwrap_or_default();
    let theirs = enrolled(id, snapshot.map(|snapshot| &snapshot.tags), ours, found);
    if let Some(theirs) = theirs.filter(|theirs| *theirs != ours) {
        let message = format!(
            "{id} is in the group {theirs:?} and {} in {ours:?}. A snapshot is restored only within its group.",
            volume.id
        );
        found.refuse(Code::WrongGroup, message);
    }
    if let Some(snapshot) = snapshot.filter(|snapshot| snapshot.state != SnapshotState::Completed) {
        let message = format!("{id} is {}. Use it once it is completed, or choose another.", snapshot.state);
        found.refuse(Code::SnapshotState, message);
    }
    if let Some(why) = view.details.bad_snapshot_keys.get(id) {
        found.refuse(Code::KmsKey, format!("No volume could be made from {id}: {why}."));
    }
}

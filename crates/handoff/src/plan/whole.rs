//! A service starts on all of its volumes, where it expects them, or not at all.

use super::{View, neighbours};
use crate::linux::sharing;
use crate::model::tags::{MOUNT, SERVICES};
use crate::model::{Code, Findings, Layout, MountPoint, Unit, VolumeId, list};
use crate::run::Transfer;

/// Whether the guest that has both shows that they share a service or a layer.
fn share_on_source(view: View, one: &Transfer, other: &Transfer) -> bool {
    let Some(facts) = one.source().filter(|id| Some(*id) == other.source()).and_then(|id| view.facts(id)) else {
        return false;
    };
    let named = |transfer: &Transfer| neighbours::named(Some(transfer), view.cloud.volumes.get(transfer.volume())?);
    let (ours, theirs) = (named(one), named(other));
    sharing::share_a_layer(facts, one.volume(), other.volume())
        || sharing::common_service(facts, (one.volume(), ours.as_ref()), (other.volume(), theirs.as_ref())).is_some()
}

/// The run's volumes that share a service or a layer with this one.
pub fn shares(view: View, transfer: &Transfer, moves: &[Transfer]) -> Vec<VolumeId> {
    let on_target = |other: &Transfer| {
        let mut ours = transfer.goal.services.iter().filter(|service| !service.is_periodic());
        transfer.goal.members.contains(other.volume())
            || ours.any(|service| other.goal.units().any(|unit| *unit == service.unit))
    };
    let others =
        moves.iter().filter(|other| other.volume() != transfer.volume() && other.target() == transfer.target());
    others
        .filter(|other| share_on_source(view, transfer, other) || on_target(other))
        .map(|other| other.volume().clone())
        .collect()
}

fn starting(transfer: &Transfer) -> impl Iterator<Item = &Unit> {
    transfer.goal.services.iter().filter(|service| service.ran || service.named).map(|service| &service.unit)
}

/// `own` has each move's usual layout.
pub fn check_members(view: View, transfer: &Transfer, moves: &[Transfer], own: &[Layout], found: &mut Findings) {
    let beside = || moves.iter().filter(|other| other.target() == transfer.target() && !other.request.read_only);
    let is_mounted = |path: &MountPoint| beside().any(|other| other.goal.mount_point() == Some(path));
    // One that takes another's place is in that one's set.
    let replaced = moves.iter().find(|old| transfer.member.replaces.as_ref() == Some(old.volume()));
    let is_mate = |other: &Transfer| {
        replaced.into_iter().chain([transfer]).any(|one| one.member.set.contains(other.volume()))
            || share_on_source(view, transfer, other)
    };
    for unit in starting(transfer) {
        for (mate, usual) in moves.iter().zip(own).filter(|(mate, _)| is_mate(mate)) {
            let comes = beside().any(|other| other.volume() == mate.volume() && !other.goal.mounts.is_empty());
            if let Some(path) = usual.mount_point().filter(|_| usual.units().any(|known| known == unit))
                && !comes
                && !is_mounted(path)
            {
                let message = format!(
                    "{unit} would start without {} at {path}. Mount the whole set for writing, or add --services none.",
                    mate.volume()
                );
                found.refuse(Code::IncompleteSet, message);
            }
        }
        for (gone, path) in transfer.member.missing.iter().filter(|(_, path)| !is_mounted(path)) {
            if !transfer.member.was_serving {
                let message = format!(
                    "{unit} also needs {gone} at {path}, which is deleted or no longer enrolled. Move another volume there in the same request, or add --services none."
                );
                found.refuse(Code::IncompleteSet, message);
            }
        }
    }
}

/// A member of a volume group, an array or a file system is of no use alone.
pub fn check_layers(view: View, transfer: &Transfer, moves: &[Transfer], found: &mut Findings) {
    let volume = transfer.volume();
    let stays = transfer.source() == transfer.target();
    let goes_along = |member: &&VolumeId| {
        let there = |other: &Transfer| other.volume() == *member && other.target() == transfer.target();
        let waits_there = transfer.target().and_then(|target| view.cloud.instances.get(target)?.attachment(member));
        moves.iter().any(there) || (waits_there.is_some() && moves.iter().all(|other| other.volume() != *member))
    };
    let mut members: Vec<&VolumeId> = transfer.goal.members.iter().collect();
    if !stays {
        members.extend(&transfer.source_layout.members);
    }
    members.sort();
    members.dedup();
    let missing = list(members.into_iter().filter(|member| !goes_along(member)));
    if !missing.is_empty() {
        let message = format!("{volume} shares its data with {missing}. Enrol them all, and move them together.");
        found.refuse(Code::IncompleteSet, message);
    }
    let strangers = view
        .cloud
        .place(volume)
        .and_then(|place| view.facts(place)?.disks.get(volume))
        .is_some_and(|disk| disk.strangers && !disk.free);
    if strangers && !stays {
        let message = format!(
            "{volume} shares its data with a disk that is missing or is no EBS volume, so it cannot be moved whole."
        );
        found.refuse(Code::IncompleteSet, message);
    }
}

/// A service looks for its data where that was. `before` is the layout that the goal was made from.
pub fn check_mount_point(view: View, transfer: &Transfer, before: &Layout, found: &mut Findings) {
    let (Some(old), Some(new)) = (before.mount_point(), transfer.goal.mount_point()) else { return };
    let used_it = |unit: &&Unit| before.services.iter().any(|service| service.unit == **unit && service.ran);
    let units = list(starting(transfer).filter(used_it));
    let Some(tags) = view.cloud.volumes.get(transfer.volume()).map(|volume| &volume.tags) else { return };
    if old == new || units.is_empty() {
        return;
    }
    let said =
        format!("{units} used {} at {old}, and will not find it at {new} unless set up for that", transfer.volume());
    let by_tags = tags.get(&SERVICES).is_some();
    let is_meant = tags.get(&MOUNT).is_some_and(|mount| mount.0.as_ref() == Some(new))
        || (transfer.request.services.is_some() && !by_tags);
    if is_meant {
        found.warn(Code::MountChanged, format!("{said}."));
    } else {
        let how =
            if by_tags { "put the new mount point in the tag ebs-handoff:mount" } else { "name it with --services" };
        found.refuse(Code::MountChanged, format!("{said}. If it is, {how}. Otherwise leave --mount out."));
    }
}

/// What a request leaves behind or hides, though it asks for nothing wrong.
pub fn warn(transfer: &Transfer, found: &mut Findings) {
    let (id, units) = (transfer.volume(), list(starting(transfer)));
    if let Some(old) = transfer.member.replaces.as_ref().filter(|_| transfer.format.is_some() && !units.is_empty()) {
        let message = format!("If {id} is blank, {units} starts on an empty file system. Its data stays on {old}.");
        found.warn(Code::EmptyVolume, message);
    }
    let is_left = |unit: &&Unit| transfer.goal.units().all(|follows| follows != *unit);
    let ran = transfer.source_layout.services.iter().filter(|service| service.ran).map(|service| &service.unit);
    let left = list(ran.filter(is_left));
    if let Some(source) = transfer.source().filter(|source| Some(*source) != transfer.target())
        && !units.is_empty()
        && !left.is_empty()
    {
        found.warn(
            Code::ServiceLeft,
            format!("{left} is guarded for {id} and is not named, so it stays down on {source}."),
        );
    }
}

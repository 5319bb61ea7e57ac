//! Only current volumes are put into service, unless a swap says otherwise or nothing newer is left.

use super::{View, replacements};
use crate::model::tags::{SERVICES, TEMPORARY};
use crate::model::{Code, Findings, Heir, Role, VolumeId};
use crate::run::Transfer;

/// Decides whether a volume is current once it has reached its goal, and refuses a goal that its role forbids.
pub fn settle(view: View, transfer: &mut Transfer, moves: &[Transfer], found: &mut Findings) {
    let is_writable = !transfer.request.read_only && !transfer.goal.mounts.is_empty();
    match transfer.member.role.clone() {
        _ if transfer.as_is => {}
        Role::Retired { heir: Heir::Volume(heir), .. } if transfer.target().is_none() => {
            if transfer.source().is_none() && moves.iter().all(|other| *other.volume() != heir) {
                let message = format!(
                    "{} is detached already. It was replaced by {heir}, which is left as it is.",
                    transfer.volume()
                );
                found.warn(Code::Replaced, message);
            }
        }
        _ if transfer.target().is_none() => {}
        Role::Current => transfer.member.becomes_current = true,
        Role::Stranger { .. }
            if view.cloud.volumes.get(transfer.volume()).is_some_and(|volume| volume.tags.has(TEMPORARY)) =>
        {
            let message = format!(
                "{} has the tag {TEMPORARY}, so a run is still making it and may delete it. Wait for that run. If none is under way, remove the tag.",
                transfer.volume()
            );
            found.refuse(Code::Busy, message);
        }
        Role::Stranger { .. } => {
            // If it were only attached and then lost its instance, a standby would start the services in its tag.
            let names_services = view
                .cloud
                .volumes
                .get(transfer.volume())
                .is_some_and(|volume| volume.tags.get(&SERVICES).is_some_and(|named| !named.0.is_empty()));
            transfer.member.becomes_current = is_writable || (!transfer.request.read_only && !names_services);
        }
        Role::Retired { heir, .. } => retired(view, transfer, &heir, moves, found),
    }
}

/// Mounting a copy sets it apart from its twin. One that is only attached, a boot cannot tell from that.
pub fn check_twin(view: View, transfer: &Transfer, found: &mut Findings) {
    let (id, twin) = (transfer.volume(), view.details.twins.get(transfer.volume()));
    if let Some((twin, target)) = twin.zip(transfer.target()).filter(|_| transfer.goal.mounts.is_empty()) {
        let message = format!(
            "{id} would have the file system UUID of {twin} on {target}, and could be mounted in its place at the next boot. Attach it to another instance, and give it a new UUID there if it is to come here."
        );
        found.refuse(Code::DuplicateUuid, message);
    }
}

fn retired(view: View, transfer: &mut Transfer, heir: &Heir, moves: &[Transfer], found: &mut Findings) {
    let id = transfer.volume().clone();
    let is_writable = !transfer.request.read_only && !transfer.goal.mounts.is_empty();
    let is_detached = |heir: &VolumeId| moves.iter().any(|other| other.volume() == heir && other.target().is_none());
    match heir {
        _ if transfer.request.read_only => {}
        _ if transfer.member.replaces.is_some() => transfer.member.becomes_current = true,
        Heir::Volume(heir) if is_detached(heir) => {
            transfer.member.replaces = Some(heir.clone());
            transfer.member.becomes_current = true;
        }
        Heir::Deleted(heir) if is_writable => {
            let message =
                format!("{heir} had replaced {id}, and has been deleted. {id} lacks whatever was written there.");
            found.warn(Code::Retired, message);
            transfer.member.becomes_current = true;
        }
        _ => {}
    }
    if transfer.member.becomes_current {
        return;
    }
    let usual = view.records.volume(&id).layout;
    let goal = &transfer.goal;
    // At its usual mount point, an enabled service would start on it at the next boot.
    let is_as_before = usual.mount_point().is_none_or(|path| Some(path) == goal.mount_point())
        || goal.units().any(|unit| usual.units().any(|known| known == unit));
    let current = if let Heir::Volume(heir) = heir { heir.to_string() } else { "CURRENT".to_owned() };
    let target = transfer.target().and_then(|target| view.cloud.instances.get(target));
    let comes_beside_heir = matches!(heir, Heir::Volume(heir) if target.is_some_and(|target| target.attachment(heir).is_some()))
        && transfer.source() != transfer.target();
    let advice = if replacements::zone_needed(view.handoff, view.cloud, transfer).is_some() {
        "No new volume is made for it. To look at it, use --read-only on an instance in its own zone."
    } else if is_writable && is_as_before && !transfer.member.was_serving {
        "In service, it would be a second place for its data. To look at it, use --read-only."
    } else if comes_beside_heir && transfer.member.may_pass_for_heir && goal.mounts.is_empty() {
        "Only attached beside that one, it could be mounted in its place at the next boot. To look at it, use --read-only."
    } else {
        return;
    };
    let whose = if let Heir::Volume(heir) = heir { format!(", and {heir} has its place") } else { String::new() };
    let message = format!("{id} is retired{whose}. {advice} To go back to it, run: ebs-handoff swap {current}={id}");
    found.refuse(Code::Retired, message);
}

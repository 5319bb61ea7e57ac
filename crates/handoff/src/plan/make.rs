//! Plans the way from how things are to how they should be. A rollback is planned like the way forward.

use std::collections::BTreeMap;

use super::acquire::localized;
use super::{View, devices, hosts, release};
use crate::model::{Attachment, Code, Device, Findings, Instance, InstanceId, Link, MountFact, Slot, Volume, VolumeId};
use crate::run::task::{Attach, AwaitFree, KeepOnTermination};
use crate::run::{Direction, Plan, Transfer};
use crate::run::{ladder, progress};

pub fn make(view: View, found: &mut Findings) -> Plan {
    let handoff = view.handoff;
    let mut plan = Plan::default();
    let mut leaving: BTreeMap<InstanceId, Vec<VolumeId>> = BTreeMap::new();
    let mut arriving = Vec::new();
    for transfer in &handoff.transfers {
        if !is_ours_to_move(view, transfer, found) {
            continue;
        }
        let Some(at) = view.cloud.attachment(transfer.volume()) else {
            arriving.push(transfer);
            continue;
        };
        keep_on_termination(view, &mut plan, at);
        warn_of_unused_space(view, at, found);
        let stays = transfer.as_is || handoff.leaves_in_place(transfer, at);
        if stays {
            warn_of_other_device(view, transfer, at, found);
        } else {
            plan.add(AwaitFree::new(at.clone()));
            arriving.push(transfer);
        }
        if !stays || is_mounted_otherwise(view, transfer, at) {
            leaving.entry(at.instance.clone()).or_default().push(at.volume.clone());
        }
    }
    attach(view, &mut plan, &arriving, found);
    for (instance, volumes) in leaving {
        ladder::plan_release(&mut plan, release::task(view, &instance, volumes, found));
    }
    hosts::plan(view, &mut plan, found);
    plan
}

/// A volume that has turned up on an instance outside the run belongs to whoever put it there.
fn is_ours_to_move(view: View, transfer: &Transfer, found: &mut Findings) -> bool {
    let (handoff, id) = (view.handoff, transfer.volume());
    if handoff.only_undoes_preparations() {
        return false;
    }
    // A rollback has no use for a volume that was detached at the start, such as a copy.
    let is_needed = !handoff.is_going_back() || transfer.source().is_some();
    let problem = match view.cloud.volumes.get(id).filter(|volume| !volume.is_deleted()).map(Volume::place) {
        None => progress::deleted(id),
        Some(Some(place)) if Some(place) != transfer.source() && Some(place) != transfer.target() => Code::VolumeTaken
            .because(format!("Something else has attached {id} to {place}. Find out what, before moving it again.")),
        Some(_) => return true,
    };
    if is_needed {
        found.refuse(problem.code, problem.message);
    }
    false
}

fn keep_on_termination(view: View, plan: &mut Plan, at: &Attachment) {
    let handoff = view.handoff;
    // Where an evacuation has failed to turn it off, the detach saves the volume just as well.
    let has_failed = handoff.evacuates() && handoff.course().direction() == Direction::ForwardAgain;
    if at.delete_on_termination && at.link == Link::Attached && !handoff.is_going_back() && !has_failed {
        plan.add(KeepOnTermination { attachment: at.clone() });
    }
}

fn warn_of_unused_space(view: View, at: &Attachment, found: &mut Findings) {
    let Some(facts) = view.facts(&at.instance) else { return };
    if let Some(command) = facts.filesystems_on(&at.volume).find_map(|seen| seen.grow.as_ref()) {
        let message = format!(
            "{} is larger than its file system. To use the rest, run this where it is mounted, after checking any kernel device name in it: {command}",
            at.volume
        );
        found.warn(Code::CanGrow, message);
    }
}

/// Whether a volume that stays on its instance must be unmounted first.
fn is_mounted_otherwise(view: View, transfer: &Transfer, at: &Attachment) -> bool {
    let Some(facts) = view.facts(&at.instance) else { return false };
    let going_back = view.handoff.is_going_back();
    let layout = localized(view.handoff.layout(transfer), facts);
    if !going_back && layout.mounts.is_empty() {
        return false;
    }
    let rescue = !going_back && transfer.request.read_only;
    let differs = |live: &MountFact| match layout.mounts.iter().find(|mount| mount.path == live.path) {
        Some(wanted) => (rescue || wanted.options.has("ro")) != live.options.has("ro"),
        None => true,
    };
    facts.mounts_of(&at.volume).any(differs)
}

fn warn_of_other_device(view: View, transfer: &Transfer, at: &Attachment, found: &mut Findings) {
    if let Some(asked) = &transfer.request.device
        && !asked.same_slot(&at.device)
        && !view.handoff.is_fixed()
    {
        let message = format!(
            "{} is on {} as {}, not as {asked}, and stays so. Detach it first to rename it.",
            at.volume, at.instance, at.device
        );
        found.warn(Code::OtherDevice, message);
    }
}

/// Adds an attach for each of these volumes that has a destination.
fn attach(view: View, plan: &mut Plan, transfers: &[&Transfer], found: &mut Findings) {
    let mut slots = BTreeMap::new();
    for instance in view.cloud.instances.values() {
        slots.extend(name_devices(view, instance, transfers, found));
    }
    for transfer in transfers {
        let Some(to) = slots.remove(transfer.volume()) else { continue };
        let mut known = view.cloud.attachment(transfer.volume()).into_iter().chain(&transfer.source_attachment);
        let earlier = known.find(|at| at.instance == to.instance).and_then(|at| at.made);
        plan.add(Attach { volume: transfer.volume().clone(), to, earlier, attempt: None, failed_names: Vec::new() });
    }
}

/// Device names are given out in three rounds, so that no volume takes a name that another has more right to.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    Asked,
    Preferred,
    Any,
}

fn name_devices(
    view: View,
    instance: &Instance,
    moving: &[&Transfer],
    found: &mut Findings,
) -> BTreeMap<VolumeId, Slot> {
    let (handoff, id) = (view.handoff, &instance.id);
    let staying =
        instance.attachments.iter().filter(|at| moving.iter().all(|transfer| *transfer.volume() != at.volume));
    let mut taken: Vec<Device> = staying.map(|at| at.device.clone()).collect();
    let mut slots = BTreeMap::new();
    for round in [Round::Asked, Round::Preferred, Round::Any] {
        for transfer in moving.iter().filter(|transfer| handoff.destination(transfer) == Some(id)) {
            let (volume, asked) = (transfer.volume(), handoff.wanted_device(transfer));
            if slots.contains_key(volume) {
                continue;
            }
            let mut wanted: Vec<Device> = asked.into_iter().cloned().collect();
            if round != Round::Asked {
                wanted.extend(transfer.names.iter().cloned());
            }
            let will_do = |chosen: &Device| round == Round::Any || wanted.iter().any(|name| name.same_slot(chosen));
            match (devices::choose(instance, &wanted, &taken).filter(will_do), round, asked) {
                (Some(device), ..) => {
                    taken.push(device.clone());
                    slots.insert(volume.clone(), Slot { instance: id.clone(), device });
                }
                (None, Round::Any, _) => {
                    found.refuse(
                        Code::NoSlot,
                        format!("{id} has no device name left for {volume}. Detach a volume from it."),
                    );
                }
                (None, Round::Asked, Some(asked)) if !handoff.is_fixed() => {
                    let message = format!(
                        "{volume} cannot be {asked} on {id}: that name is in use, or not allowed there. Choose another, or none."
                    );
                    found.refuse(Code::DeviceTaken, message);
                }
                (None, ..) => {}
            }
        }
    }
    slots
}

//! Plans how an instance lets go of volumes: its guest's orders, and the rung of the ladder that it starts on.

use super::View;
use super::acquire::localized;
use crate::linux::{holders, orders};
use crate::model::{
    Code, Facts, Findings, Instance, InstanceId, Layout, Link, Orders, Power, Reason, Rung, StopUnit, VolumeId,
    add_new, list, overlap,
};
use crate::run::ladder;
use crate::run::task::{Release, ReleaseState};
use crate::run::{Handoff, Host, Transfer};

pub fn task(view: View, id: &InstanceId, volumes: Vec<VolumeId>, found: &mut Findings) -> Release {
    let handoff = view.handoff;
    let mut release = Release {
        instance: id.clone(),
        may_be_absent: volumes.iter().filter(|volume| may_be_absent(view, id, volume)).cloned().collect(),
        volumes,
        orders: Orders::default(),
        state: ReleaseState::Terminating,
        expected_rung: None,
        stop_harm: None,
        running: Vec::new(),
        mounts: Default::default(),
        blocked_since: None,
        lapses: 0,
    };
    let Some(instance) = view.cloud.instances.get(id).filter(|instance| !instance.is_gone()) else { return release };
    release.stop_harm = ladder::stop_harm(instance, view.details);
    release.state = match (instance.power, view.facts(id)) {
        _ if release.volumes.iter().all(|volume| needs_no_proof(view, id, volume)) => ReleaseState::Unneeded,
        (Power::Stopped, _) => ReleaseState::Stopped { checked: None },
        (Power::Stopping, _) if handoff.is_terminating(id) => ReleaseState::Terminating,
        (Power::Stopping, _) => ReleaseState::Stopping,
        (_, Some(facts)) => through_guest(view, &mut release, instance, facts, found),
        (_, None) => without_guest(view, &mut release, instance, found),
    };
    if release.orders.is_empty() && !handoff.is_going_back() && release.state != ReleaseState::Unneeded {
        let message = format!(
            "The fstab and services of {id} cannot be changed from here. If they refer to {}, change them before it next boots.",
            list(&release.volumes)
        );
        found
            .warnings
            .push(release.volumes.iter().fold(Code::SourceUntouched.because(message).about(id), Reason::about));
    }
    release
}

/// A guest that cannot find a disk proves nothing about it. That will do only where the volume is not fully attached,
/// or where this run brought it and so knows that it was not mounted under another name.
fn may_be_absent(view: View, instance: &InstanceId, volume: &VolumeId) -> bool {
    let attached = view.cloud.attachment(volume).is_some_and(|at| at.link == Link::Attached);
    let started_here = view.handoff.transfer(volume).is_some_and(|transfer| transfer.source() == Some(instance));
    !attached || !started_here
}

fn needs_no_proof(view: View, instance: &InstanceId, volume: &VolumeId) -> bool {
    match (view.cloud.attachment(volume).map(|at| at.link), view.handoff.transfer(volume)) {
        (Some(Link::Detaching), Some(transfer)) => transfer.release.is_some() && transfer.source() == Some(instance),
        // A guest that has orders may have mounted the disk the moment that it came.
        (Some(Link::Attaching), _) => !view.handoff.was_commanded(instance),
        _ => false,
    }
}

fn through_guest(
    view: View,
    release: &mut Release,
    instance: &Instance,
    facts: &Facts,
    found: &mut Findings,
) -> ReleaseState {
    let (handoff, id, volumes) = (view.handoff, &instance.id, release.volumes.clone());
    release.orders = guest_orders(view, id, &volumes, facts, found);
    release.running = orders::running(&release.orders, facts);
    for volume in &volumes {
        release.mounts.insert(volume.clone(), facts.mounts_of(volume).map(|mount| mount.path.clone()).collect());
    }
    if facts.more_holders && handoff.is_choosing() {
        let message = format!(
            "More units use {} on {id} than its guest can list, so not all could be moved or put back. Stop some of them first.",
            list(&volumes)
        );
        found.refuse(Code::TooManyHolders, message);
    }
    let Some((blockers, needed)) = holders::blockers(facts, &volumes, handoff.rung_on(id)) else {
        return ReleaseState::Asking;
    };
    let problem = holders::held(&volumes, id, &blockers, needed);
    match (handoff.is_terminating(id), needed) {
        (true, Rung::Stop) => found.warnings.push(problem),
        (true, _) => {}
        (false, Rung::Stop) => expect_higher_rung(view, release, instance, problem, found),
        (false, _) => found.refusals.push(problem),
    }
    // The guest is asked all the same, to stop its services cleanly and to put its fstab lines aside.
    ReleaseState::Asking
}

fn without_guest(view: View, release: &mut Release, instance: &Instance, found: &mut Findings) -> ReleaseState {
    let id = &instance.id;
    let problem = Code::NoAgent.because(format!(
        "{id} cannot be told to release {}: {}. Repair its SSM agent, or allow --escalate stop.",
        list(&release.volumes),
        view.silence(id).map_or("it was not asked", String::as_str)
    ));
    if view.handoff.is_terminating(id) {
        found.warnings.push(problem);
        return ReleaseState::Terminating;
    }
    expect_higher_rung(view, release, instance, problem, found);
    // Where only force is left, the guest is asked until that is due.
    if release.expected_rung == Some(Rung::Stop) { ReleaseState::Stopping } else { ReleaseState::Asking }
}

fn expect_higher_rung(view: View, release: &mut Release, instance: &Instance, problem: Reason, found: &mut Findings) {
    match ladder::rung_above_guest(view.handoff.limits.rung, release) {
        Ok(rung) => release.expected_rung = Some(rung),
        Err(more) => found.refusals.extend([problem].into_iter().chain(more)),
    }
    if release.expected_rung == Some(Rung::Stop) && instance.borrowed_address {
        let message = format!("Stopping {} gives up its public IPv4 address. An Elastic IP would stay.", instance.id);
        found.warn(Code::AddressChanges, message);
    }
}

fn guest_orders(
    view: View,
    instance: &InstanceId,
    volumes: &[VolumeId],
    facts: &Facts,
    found: &mut Findings,
) -> Orders {
    let handoff = view.handoff;
    let skip_hook = skips_hook(handoff, instance, facts);
    let mut orders = Orders { disks: view.disks_on(instance), skip_hook, ..Orders::default() };
    orders.disks.retain(|disk| volumes.contains(&disk.volume));
    for transfer in handoff.transfers.iter().filter(|transfer| volumes.contains(transfer.volume())) {
        if !handoff.is_going_back() && transfer.source() == Some(instance) {
            check_reopening(instance, transfer, facts, found);
            orders.guards.extend(orders::guards(transfer.volume(), &transfer.source_layout, facts));
            for unit in transfer.source_layout.units() {
                orders::stop(&mut orders, unit, facts);
            }
        } else if handoff.was_commanded(instance) {
            // A service between two failed starts holds nothing, and systemd would start it again.
            let units =
                transfer.goal.services.iter().flat_map(|service| service.triggers.iter().chain([&service.unit]));
            add_new(&mut orders.stop, units.map(|unit| StopUnit { unit: unit.clone(), revive: false }));
            keep_down_uninvited(view, &mut orders, transfer, facts);
        }
    }
    for entry in facts.entries.iter().filter(|entry| facts.lies_on(&entry.fs, volumes)) {
        orders::remove(&mut orders, entry);
    }
    orders::take_on_holders(&mut orders, facts, handoff.rung_on(instance));
    check_nothing_inside(instance, volumes, facts, found);
    orders
}

/// A boot may have started the volume's own service on a target where the request starts none. Once the volume has
/// gone back, that must not be started again like a mere bystander.
fn keep_down_uninvited(view: View, orders: &mut Orders, transfer: &Transfer, facts: &Facts) {
    let (volume, record) = (transfer.volume(), view.records.volume(transfer.volume()));
    let mut units = holders::users(facts, std::slice::from_ref(volume));
    units.retain(|unit| record.has_served(unit) || transfer.source_layout.units().any(|own| own == unit));
    units.retain(|unit| {
        transfer.source() != view.cloud.place(volume) && transfer.goal.units().all(|named| named != unit)
    });
    let services = units.iter().map(|unit| holders::service(unit, facts)).collect();
    orders.guards.extend(orders::guards(volume, &Layout { services, ..localized(&transfer.goal, facts) }, facts));
    add_new(&mut orders.stop, units.into_iter().map(|unit| StopUnit { unit, revive: false }));
}

/// The `before-release` hook runs once, on the way forward, while the services are up. Earlier orders may have got
/// past it even if their answer was lost, which shows in the services that they have stopped.
fn skips_hook(handoff: &Handoff, instance: &InstanceId, facts: &Facts) -> bool {
    let has_passed =
        |host: &Host| host.boots_without_volumes || host.journal.stopped.iter().any(|unit| !facts.is_active(unit));
    let only_visited = handoff.is_fixed() && !handoff.is_source(instance);
    handoff.is_going_back() || only_visited || handoff.hosts.get(instance).is_some_and(has_passed)
}

/// A release closes the layers, and a rollback cannot open LUKS again if that takes a passphrase.
fn check_reopening(instance: &InstanceId, transfer: &Transfer, facts: &Facts, found: &mut Findings) {
    let layout = &transfer.source_layout;
    if layout.mounts.is_empty() {
        return;
    }
    for (need, why) in facts.lacks.iter().filter(|(need, _)| layout.needs.contains(need)) {
        let message =
            format!("{instance} could not open {} again in a rollback, which needs {need}: {why}", transfer.volume());
        if transfer.target().is_some() {
            found.refuse(Code::TargetLacks, message)
        } else {
            found.warn(Code::TargetLacks, message)
        }
    }
}

fn check_nothing_inside(instance: &InstanceId, volumes: &[VolumeId], facts: &Facts, found: &mut Findings) {
    let (ours, staying): (Vec<_>, Vec<_>) = facts.mounts.iter().partition(|mount| facts.lies_on(&mount.fs, volumes));
    let staying = staying
        .into_iter()
        .map(|mount| &mount.path)
        .filter(|path| ours.iter().any(|mount| path.is_within(&mount.path)));
    let foreign =
        facts.foreign.iter().filter(|foreign| overlap(&foreign.volumes, volumes)).map(|foreign| &foreign.path);
    for path in staying.chain(foreign) {
        let message = format!(
            "Another file system is mounted at {path}, inside {} on {instance}. Unmount it, or move its volume too.",
            list(volumes)
        );
        found.refuse(Code::ForeignMount, message);
    }
}

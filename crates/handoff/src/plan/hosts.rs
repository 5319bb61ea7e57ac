//! Plans each instance's power, and what its guest does once the volumes have arrived.

use super::View;
use super::acquire::Target;
use crate::model::{
    Code, Content, Disk, Findings, Instance, InstanceId, Mount, Mounting, Orders, Power, VolumeId, list,
};
use crate::run::task::{Acquire, Attach, LookAgain, Need, Release, ReleaseState, Stop, TaskType, Wake};
use crate::run::{GuestProgress, Host, Plan, Transfer};
use crate::run::{ladder, restore};

pub fn plan(view: View, plan: &mut Plan, found: &mut Findings) {
    let handoff = view.handoff;
    for (id, host) in &handoff.hosts {
        let gets_volumes = handoff.is_destination(id);
        match view.cloud.instances.get(id).filter(|instance| !instance.is_gone()) {
            Some(_) if host.is_terminating() && gets_volumes && !handoff.only_undoes_preparations() => {
                let message = format!("{id} is being terminated or reclaimed. Choose another place for the volumes.");
                found.refuse(Code::InstanceState, message);
            }
            Some(instance) => plan_host(view, plan, instance, host, found),
            None if gets_volumes && handoff.is_fixed() => {
                let message = format!("{id} has been terminated. Choose another place for its volumes.");
                found.refuse(Code::InstanceState, message);
            }
            None => {}
        }
    }
    if handoff.is_going_back() {
        stop_woken_targets(view, plan);
    }
}

/// One instance's part in the plan.
struct Part<'a> {
    id: &'a InstanceId,
    host: &'a Host,
    /// The volumes that are to be mounted on it.
    mounts: Vec<&'a Transfer>,
    gets_attach: bool,
    needs_orders: bool,
}

fn plan_host(view: View, plan: &mut Plan, instance: &Instance, host: &Host, found: &mut Findings) {
    let (handoff, id) = (view.handoff, &instance.id);
    let gets_attach = plan.pending::<Attach>().any(|attach| attach.to.instance == *id);
    let mounts: Vec<&Transfer> =
        handoff.bound_for(id).filter(|transfer| !handoff.layout(transfer).mounts.is_empty()).collect();
    let has_a_part = if handoff.is_going_back() { host.was_commanded() } else { !mounts.is_empty() };
    let part =
        Part { id, host, mounts, gets_attach, needs_orders: has_a_part && (gets_attach || !host.has_finished()) };
    match view.silence(id) {
        _ if instance.power == Power::Stopped => stopped(view, plan, &part, found),
        Some(why) if part.needs_orders => silent(view, plan, &part, why, found),
        Some(_) => {}
        None => {
            if part.needs_orders {
                acquire(view, plan, &part, found);
            }
            restore::plan(plan, handoff, id);
        }
    }
    if plan.is_pending(&Stop::id(id)) {
        // A guest that answers puts its fstab lines aside before it finds that it cannot let go.
        ladder::plan_restart(plan, handoff, id, view.facts(id).is_some());
    }
    if handoff.is_choosing() {
        warn_of_unmounted(view, plan, instance, found);
    }
}

fn stopped(view: View, plan: &mut Plan, part: &Part, found: &mut Findings) {
    let (handoff, id, host) = (view.handoff, part.id, part.host);
    let receives = part.gets_attach && !handoff.is_going_back();
    if host.is_stopped_by_us() || (receives && view.vacated(id).is_some()) {
        if ladder::plan_restart(plan, handoff, id, host.boots_without_volumes) && part.needs_orders {
            plan.add(LookAgain::at(id));
        }
    } else if part.needs_orders && handoff.is_fixed() && !host.was_woken() {
        let message =
            format!("{id} has been stopped by someone else. Start it, so that its guest can be given its orders.");
        if part.mounts.is_empty() {
            found.warnings.push(Code::SourceUntouched.because(message).about(id));
        } else {
            found.refuse(Code::InstanceState, message);
        }
    } else if part.needs_orders && receives {
        plan.add(Wake { instance: id.clone() });
        plan.add(LookAgain::at(id));
    }
}

fn silent(view: View, plan: &mut Plan, part: &Part, why: &str, found: &mut Findings) {
    let (id, volumes) = (part.id, list(part.mounts.iter().map(|transfer| transfer.volume())));
    let will_restart = plan.get::<Release>(id).is_some_and(|release| release.state == ReleaseState::Stopping);
    if !view.handoff.is_going_back() {
        let message = format!(
            "{id} cannot be told to mount {volumes}: {why}. Repair its SSM agent, or attach only, with --mount none."
        );
        found.refuse(Code::NoAgent, message);
    } else if part.gets_attach || will_restart {
        plan.add(LookAgain::at(id));
    } else if part.mounts.is_empty() {
        let message = format!("{id} could not be told to undo its changes: {why}. Check its fstab.");
        found.warnings.push(Code::SourceUntouched.because(message).about(id));
    } else {
        let message = format!("{id} cannot be told to put {volumes} back into service: {why}. Repair its SSM agent.");
        found.refuse(Code::NoAgent, message);
    }
}

fn warn_of_unmounted(view: View, plan: &Plan, instance: &Instance, found: &mut Findings) {
    let id = &instance.id;
    let awaits_new_volume = view.handoff.awaits_new_volume(id);
    let stays_stopped = instance.power == Power::Stopped && !plan.is_pending(&LookAgain::id(id)) && !awaits_new_volume;
    for transfer in view.handoff.bound_for(id) {
        let why = match (transfer.goal.mounts.is_empty(), stays_stopped) {
            (true, _) if transfer.request.mount.is_none() && transfer.source() != Some(id) => {
                "no mount point is known for it. Use --mount, or mount it yourself"
            }
            (false, true) => "that is stopped",
            _ => continue,
        };
        found.warn(Code::NotMounted, format!("{} is attached but not mounted on {id}: {why}.", transfer.volume()));
    }
}

fn acquire(view: View, plan: &mut Plan, part: &Part, found: &mut Findings) {
    let id = part.id;
    let Some(facts) = view.facts(id) else { return };
    let mut orders = Orders::default();
    let mut volumes: Vec<VolumeId> = part.mounts.iter().map(|transfer| transfer.volume().clone()).collect();
    if view.handoff.is_going_back() {
        orders.mount = restore::source_mounts(view.handoff, id);
    } else {
        let leaving = plan.get::<Release>(id).map(|release| release.volumes.clone()).unwrap_or_default();
        let mut target = Target::new(view, id, facts, &leaving, found);
        part.mounts.iter().for_each(|transfer| target.take(transfer));
        let has_closed_layers = |transfer: &&Transfer| !transfer.goal.is_known() && !transfer.goal.needs.is_empty();
        let opens_layers =
            part.host.progress != GuestProgress::LayersOpened && part.mounts.iter().any(has_closed_layers);
        // Incomplete orders are dropped. At most, the guest opens the layers so that the next look can see inside.
        volumes = if !target.incomplete || opens_layers { target.volumes } else { Vec::new() };
        if target.incomplete {
            plan.add(LookAgain::at(id));
        } else {
            orders = target.orders;
        }
    }
    orders.disks = volumes.iter().filter_map(|volume| disk_once_attached(view, plan, id, volume)).collect();
    in_mount_order(&mut orders.mount);
    if !orders.is_empty() {
        plan.add(Acquire::new(id, orders, Need::Essential));
    }
}

fn disk_once_attached(view: View, plan: &Plan, instance: &InstanceId, volume: &VolumeId) -> Option<Disk> {
    let device = match plan.get::<Attach>(volume) {
        Some(attach) => &attach.to.device,
        None => &view.cloud.attachment(volume)?.device,
    };
    Some(view.disk(volume, instance, device))
}

/// Parents before what is mounted inside them, and a bind after its source.
fn in_mount_order(mounts: &mut Vec<Mounting>) {
    let needs = |mount: &Mount, other: &Mount| {
        let binds_from_it = matches!(&mount.content, Content::Bind { source } if source.is_within(&other.path));
        other.path != mount.path && (mount.path.is_within(&other.path) || binds_from_it)
    };
    let mut rest = std::mem::take(mounts);
    while !rest.is_empty() {
        let next = rest.iter().position(|one| !rest.iter().any(|other| needs(&one.mount, &other.mount)));
        mounts.push(rest.remove(next.unwrap_or(0)));
    }
}

/// An instance that we started is stopped again last, so that the sources do not wait for it.
fn stop_woken_targets(view: View, plan: &mut Plan) {
    let nothing_else_to_do = plan.next_step().is_none();
    for (id, host) in &view.handoff.hosts {
        if !host.was_woken() || view.cloud.power(id) != Power::Running {
            continue;
        }
        if nothing_else_to_do { plan.add(Stop::new(id)) } else { plan.add(LookAgain::at(id)) }
    }
}

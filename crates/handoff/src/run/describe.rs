//! Tasks in words. The dry run, the progress and the report all show these.

use super::replacement::{Replacement, Stage};
use super::task::{Acquire, AwaitFree, LookAgain, Release, ReleaseState, Task, TaskType};
use super::{FailedPart, Handoff, Plan, TaskState};
use crate::model::{
    Action, ActionKind, Code, Content, Formatting, InstanceId, Mount, Mounting, Rung, Step, StopUnit, Unit, VolumeId,
    add_new, list,
};

/// All that a plan would do, with what the plans after it are expected to.
pub fn whole_plan(plan: &Plan, handoff: &Handoff) -> Vec<Action> {
    let mut all = Vec::new();
    for planned in plan.tasks().iter().filter(|planned| planned.state == TaskState::Pending) {
        all.extend(task(&planned.task, plan, handoff));
    }
    for LookAgain { instance } in plan.pending() {
        add_new(&mut all, foreseen(instance, handoff));
    }
    let copies = handoff.replacements.iter().filter(|replacement| replacement.is_pending() && replacement.is_copy());
    all.extend(copies.map(|copy| delete_snapshots(&copy.original)));
    all
}

pub fn task(task: &Task, plan: &Plan, handoff: &Handoff) -> Vec<Action> {
    let id = task.id();
    let say = |kind, words| id.kind.step().action(kind, &id.subject, words);
    let subject = &id.subject;
    match task {
        Task::KeepOnTermination(keep) => {
            let words = format!("turn DeleteOnTermination off for {subject} on {}", keep.attachment.instance);
            vec![say(ActionKind::KeepOnTermination, words)]
        }
        Task::Wake(_) | Task::Start(_) => vec![say(ActionKind::StartInstance, format!("start {subject}"))],
        Task::WarmUp(warm_up) => match replacement_of(&warm_up.original, handoff) {
            Some(Replacement { restored_from: Some(snapshot), zone, .. }) => {
                vec![say(ActionKind::CreateVolume, format!("make a volume from {snapshot} in {zone}"))]
            }
            _ => vec![say(ActionKind::Snapshot, format!("snapshot {subject} while it is in use"))],
        },
        Task::Release(release) => releasing(release),
        Task::Stop(stop) => {
            let forced = stop.forced.map(|_| say(ActionKind::Force, format!("force {subject} to stop")));
            [say(ActionKind::StopInstance, format!("stop {subject}"))].into_iter().chain(forced).collect()
        }
        Task::Detach(detach) => {
            vec![say(ActionKind::Detach, format!("detach {subject} from {}", detach.from.instance))]
        }
        Task::AwaitFree(AwaitFree { from, forced, first_sent, .. }) => {
            let force = say(ActionKind::Force, format!("force {subject} off {}", from.instance));
            let wait = say(ActionKind::AwaitFree, format!("wait until {subject} is free"));
            match forced {
                _ if first_sent.is_none() && plan.get(&from.instance).is_some_and(ends_in_force) => vec![force],
                Some(_) => vec![wait, force],
                None => vec![wait],
            }
        }
        Task::Attach(attach) => {
            vec![say(ActionKind::Attach, format!("attach {subject} to {} as {}", attach.to.instance, attach.to.device))]
        }
        Task::Acquire(acquire) => acquiring(acquire, plan, handoff),
        Task::Replace(replace) => match replacement_of(&replace.original, handoff) {
            Some(copy) if copy.is_copy() => vec![
                say(ActionKind::Snapshot, format!("take a last snapshot of {subject}")),
                say(ActionKind::CreateVolume, format!("copy {subject} to {}", copy.zone)),
            ],
            _ => Vec::new(),
        },
        Task::LookAgain(_) => Vec::new(),
    }
}

/// A task's actions as far as it came, with those marked that failed.
pub fn failed_task(failed: &Task, part: Option<&FailedPart>, plan: &Plan, handoff: &Handoff) -> Vec<Action> {
    let mut actions = task(failed, plan, handoff);
    let kind = part.and_then(|part| failed_kind(part.code, failed));
    if let Some(hook) = kind.and_then(|kind| hook(kind, failed)) {
        actions.push(hook);
    }
    let Some((part, kind)) = part.zip(kind).filter(|(_, kind)| actions.iter().any(|action| action.kind == Some(*kind)))
    else {
        actions.iter_mut().for_each(|action| action.failed = true);
        return actions;
    };
    // A guest stops at its first failure. It notices a lost mount only at the very end.
    actions.retain(|action| action.kind <= Some(kind) || part.code == Code::MountLost);
    let is_named = |action: &Action| action.kind == Some(kind) && part.subjects.contains(&action.subject);
    let any_named = actions.iter().any(is_named);
    for action in actions.iter_mut().filter(|action| action.kind == Some(kind)) {
        action.failed = !any_named || is_named(action);
        // Units are started and stopped together, but mounts are made one after the other.
        action.interrupted = !action.failed && kind == ActionKind::Mount && part.code != Code::MountLost;
    }
    actions
}

fn failed_kind(code: Code, task: &Task) -> Option<ActionKind> {
    Some(match (code, task) {
        (Code::HookFailed, Task::Release(_)) => ActionKind::BeforeReleaseHook,
        (Code::StopFailed, Task::Release(_)) => ActionKind::StopUnit,
        (Code::Held | Code::DiskNotFound, Task::Release(_)) => ActionKind::Unmount,
        (Code::NotBlank, _) => ActionKind::Format,
        (Code::DiskNotFound | Code::ActivateFailed | Code::WrongFilesystem | Code::FilesystemDamaged, _) => {
            ActionKind::Mount
        }
        (Code::MountFailed | Code::MountLost, _) => ActionKind::Mount,
        (Code::HookFailed, _) => ActionKind::AfterAcquireHook,
        (Code::ServiceFailed | Code::Unhealthy, _) => ActionKind::StartUnit,
        _ => return None,
    })
}

/// Only the guest knows which hooks it has, so one is listed only when it fails.
fn hook(kind: ActionKind, task: &Task) -> Option<Action> {
    let name = match kind {
        ActionKind::BeforeReleaseHook => "before-release",
        ActionKind::AfterAcquireHook => "after-acquire",
        _ => return None,
    };
    let id = task.id();
    Some(id.kind.step().action(kind, &id.subject, format!("run the {name} hook on {}", id.subject)))
}

pub fn delete_snapshots(volume: &VolumeId) -> Action {
    Step::Tidy.action(ActionKind::Delete, volume, format!("delete the temporary snapshots of {volume}"))
}

fn ends_in_force(release: &Release) -> bool {
    match release.state {
        ReleaseState::Asking => release.expected_rung == Some(Rung::Force),
        ReleaseState::Forcing { .. } => true,
        _ => false,
    }
}

fn replacement_of<'a>(original: &VolumeId, handoff: &'a Handoff) -> Option<&'a Replacement> {
    handoff.replacements.iter().rfind(|replacement| replacement.original == *original)
}

fn releasing(release: &Release) -> Vec<Action> {
    let instance = &release.instance;
    let mut actions = Vec::new();
    for unit in &release.running {
        actions.push(Step::Quiesce.action(ActionKind::StopUnit, unit, format!("stop {unit} on {instance}")));
    }
    for unit in &release.orders.end {
        let words = format!("end the stray processes in {unit} on {instance}");
        actions.push(Step::Quiesce.action(ActionKind::EndProcesses, unit, words));
    }
    for volume in release.orders.volumes() {
        let words = match release.mounts.get(&volume).filter(|paths| !paths.is_empty()) {
            Some(paths) => format!("unmount {volume} from {} on {instance}", list(paths)),
            None => format!("see that {instance} does not use {volume}"),
        };
        actions.push(Step::Quiesce.action(ActionKind::Unmount, volume, words));
    }
    actions
}

fn acquiring(Acquire { instance, orders, .. }: &Acquire, plan: &Plan, handoff: &Handoff) -> Vec<Action> {
    let release = plan.get::<Release>(instance);
    let is_running =
        |stop: &&StopUnit| stop.revive && release.is_none_or(|release| !release.running.contains(&stop.unit));
    let stopping = |StopUnit { unit, .. }: &StopUnit| {
        Step::Resume.action(
            ActionKind::StopUnit,
            unit,
            format!("stop {unit} on {instance}, where it runs without its volume"),
        )
    };
    let mut actions: Vec<Action> = orders.stop.iter().filter(is_running).map(stopping).collect();
    let stops = actions.len();
    actions.extend(orders.format.iter().map(formatting));
    for Mounting { mount, .. } in &orders.mount {
        actions.push(mounting(mount, mount.filesystem().map_or(&[], |filesystem| &filesystem.volumes), instance));
    }
    actions.extend(orders.start.iter().map(|unit| starting(unit, instance)));
    let only_opens_layers = !orders.disks.is_empty() && plan.is_pending(&LookAgain::id(instance));
    if actions.len() > stops || only_opens_layers {
        return actions;
    }
    let units = || {
        let mut units = Vec::new();
        add_new(&mut units, orders.guards.iter().map(|change| &change.guard.unit));
        list(units)
    };
    let words = if !orders.disks.is_empty() {
        format!("write fstab and guards on {instance}")
    } else if handoff.is_going_back() {
        format!("restore fstab and guards on {instance}")
    } else if orders.guards.is_empty() && orders.stop.is_empty() {
        format!("set aside the fstab entries of volumes that have left {instance}")
    } else if orders.guards.iter().all(|change| change.guard.paths.is_empty()) && orders.stop.is_empty() {
        format!("remove the guard from {} on {instance}", units())
    } else {
        format!("guard the services on {instance}")
    };
    actions.push(Step::Resume.action(ActionKind::Configure, instance, words));
    actions
}

/// What the next plan is expected to do on an instance. A new volume is called by its original's id.
fn foreseen(instance: &InstanceId, handoff: &Handoff) -> Vec<Action> {
    let mut actions = Vec::new();
    for replacement in &handoff.replacements {
        if replacement.target == *instance && replacement.stage < Stage::Placed && !replacement.is_abandoned() {
            let words = format!("attach the new volume to {instance}, in the place of {}", replacement.original);
            actions.push(Step::Attach.action(ActionKind::Attach, &replacement.original, words));
        }
    }
    let arriving = || handoff.bound_for(instance);
    actions.extend(arriving().filter_map(|transfer| transfer.format.as_ref()).map(formatting));
    for transfer in arriving() {
        let volumes = std::slice::from_ref(transfer.volume());
        actions.extend(handoff.layout(transfer).mounts.iter().map(|mount| mounting(mount, volumes, instance)));
    }
    for service in arriving().flat_map(|transfer| &handoff.layout(transfer).services) {
        actions.extend(service.triggers.iter().map(|trigger| starting(trigger, instance)));
        if service.ran || service.named {
            actions.push(starting(&service.unit, instance));
        }
    }
    actions
}

fn formatting(Formatting { volume, kind, .. }: &Formatting) -> Action {
    Step::Resume.action(ActionKind::Format, volume, format!("format {volume} as {kind}, if it is blank"))
}

fn mounting(mount: &Mount, volumes: &[VolumeId], instance: &InstanceId) -> Action {
    let words = match &mount.content {
        Content::Bind { source } => format!("bind {source} at {} on {instance}", mount.path),
        _ => format!("mount {} at {} on {instance}", list(volumes), mount.path),
    };
    Step::Resume.action(ActionKind::Mount, &mount.path, words)
}

fn starting(unit: &Unit, instance: &InstanceId) -> Action {
    Step::Resume.action(ActionKind::StartUnit, unit, format!("start {unit} on {instance}"))
}

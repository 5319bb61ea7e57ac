//! What it means for a run that a volume has left, has arrived, or has been put into service.

use super::replacement::{Fate, Stage};
use super::task::{Acquire, Attach, AwaitFree, LookAgain, Need, Start, TaskType};
use super::{Failure, GuestProgress, Run};
use crate::model::{Attachment, Code, Facts, GuestFailure, InstanceId, Reason, Result, Time, VolumeId, add_new};

pub fn note_free(run: &mut Run, volume: &VolumeId, now: Time) {
    run.plan.finish(&AwaitFree::id(volume));
    run.expect(volume, None, now);
    run.handoff.note_attachment(volume, None);
}

/// Returns the failure that follows.
pub fn note_deleted(run: &mut Run, volume: &VolumeId) -> Reason {
    run.handoff.note_attachment(volume, None);
    run.handoff.transfer_mut(volume).deleted = true;
    deleted(volume)
}

pub fn deleted(volume: &VolumeId) -> Reason {
    Code::NotFound.because(format!("{volume} no longer exists. Make a new volume from a snapshot, and move that."))
}

pub fn note_attached(run: &mut Run, at: &Attachment, now: Time) {
    let (volume, instance) = (&at.volume, &at.instance);
    run.plan.finish(&Attach::id(volume));
    run.expect(volume, Some(instance), now);
    run.handoff.note_attachment(volume, Some(at));
    if run.plan.get::<Acquire>(instance).is_none_or(|acquire| acquire.sent_ahead.is_none()) {
        run.handoff.outage_to = Some(now);
    }
    // Xen finds a disk by its name, which may not be the planned one. Such orders are never sent ahead.
    if run.plan.is_pending(&Acquire::id(instance)) {
        let disks = run.plan.get_mut::<Acquire>(instance).orders.disks.iter_mut();
        disks.filter(|disk| disk.volume == *volume && disk.xen).for_each(|disk| disk.device = at.device.clone());
    }
    let transfer = run.handoff.transfer_mut(volume).clone();
    // A guest that gets no orders from us may mount it by itself.
    if transfer.goal.mounts.is_empty()
        && let Some(replacement) = run.handoff.replacement_mut(volume)
    {
        replacement.possible_writers += 1;
    }
    if let Some(wanted) = run.handoff.wanted_device(&transfer).filter(|wanted| !wanted.same_slot(&at.device)) {
        let message = format!("{volume} is on {instance} as {}, because {wanted} could not be used.", at.device);
        run.warn(Code::OtherDevice, message);
    }
}

/// Whether orders that were sent ahead have run out of time with nothing done. They are then sent afresh.
pub fn gave_up_waiting(run: &mut Run, instance: &InstanceId, facts: &Facts) -> bool {
    let no_disk = facts.failure.as_ref().is_some_and(|failure| failure.code == Code::DiskNotFound);
    let gave_up = no_disk && run.plan.get_mut::<Acquire>(instance).sent_ahead.take().is_some();
    if gave_up {
        run.forget_commands(instance);
    }
    gave_up
}

pub fn note_acquire_reply(run: &mut Run, acquire: &Acquire, facts: &Facts, now: Time) -> Result<(), Failure> {
    match &facts.failure {
        Some(failure) => return note_refused(run, acquire, failure, now),
        None => note_acquired(run, acquire, facts, now),
    }
    Ok(())
}

fn note_acquired(run: &mut Run, acquire: &Acquire, facts: &Facts, now: Time) {
    let Acquire { instance, orders, need, .. } = acquire;
    run.plan.finish(&Acquire::id(instance));
    let only_opened =
        run.plan.is_pending(&LookAgain::id(instance)) && !orders.disks.is_empty() && orders.mount.is_empty();
    let handoff = &mut run.handoff;
    handoff.host(instance).progress = if only_opened { GuestProgress::LayersOpened } else { GuestProgress::Finished };
    let going_back = handoff.is_going_back();
    for mounting in &orders.mount {
        for transfer in handoff.transfers_mut(mounting.mount.filesystem().map_or(&[], |fs| &fs.volumes)) {
            transfer.held_data = true;
            transfer.unchecked &= !mounting.check;
            if !going_back && transfer.target() == Some(instance) {
                transfer.format = None;
            }
        }
    }
    if *need == Need::Essential && !only_opened {
        // The outage ended when the services started. The guest then watched them for a while.
        let watched = facts.took.saturating_sub(facts.marks.started.unwrap_or(facts.took));
        let started = Time(now.0.saturating_sub(watched.as_millis() as u64));
        handoff.outage_to = handoff.outage_to.max(Some(started));
    }
}

fn note_refused(run: &mut Run, acquire: &Acquire, failure: &GuestFailure, now: Time) -> Result<(), Failure> {
    let mounted_nothing = match failure.code {
        Code::DiskNotFound | Code::ActivateFailed | Code::WrongFilesystem | Code::FilesystemDamaged => true,
        Code::MountFailed => acquire.orders.mount.len() == 1,
        _ => false,
    };
    if mounted_nothing {
        run.handoff.new_volumes_mounted_by(&acquire.orders).for_each(|replacement| replacement.possible_writers -= 1);
    }
    let instance = &acquire.instance;
    note_acquire_failed(run, acquire, Failure::in_guest(Acquire::id(instance), instance, failure), now)
}

/// Fails the step, unless the run can do without these orders.
pub fn note_acquire_failed(run: &mut Run, acquire: &Acquire, failure: Failure, now: Time) -> Result<(), Failure> {
    if acquire.need == Need::Essential {
        return Err(failure);
    }
    run.record_failed(&Acquire::id(&acquire.instance), failure.part.as_ref(), now);
    add_new(&mut run.warnings, failure.reasons);
    Ok(())
}

pub fn note_started(run: &mut Run, instance: &InstanceId, now: Time) {
    run.plan.finish(&Start::id(instance));
    if run.handoff.is_destination(instance) {
        run.handoff.outage_to = Some(now);
    }
}

/// Whether nothing is left to do on any instance that gets a volume.
pub fn destinations_serve(run: &Run) -> bool {
    let (plan, handoff) = (&run.plan, &run.handoff);
    plan.pending::<Acquire>().all(|acquire| acquire.need == Need::BestEffort)
        && !plan.pending::<Start>().any(|start| handoff.is_destination(&start.instance))
        && !plan.pending::<LookAgain>().any(|look| handoff.is_destination(&look.instance))
}

/// What becomes of a new volume at the end of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposal {
    Keep,
    Delete,
}

/// `attached_by_others` is whether EC2 has shown it attached for longer than its reads lag.
pub fn disposal(run: &Run, index: usize, attached_by_others: bool) -> Disposal {
    let replacement = &run.handoff.replacements[index];
    let attached_by_us = replacement.id().and_then(|id| run.handoff.transfer(id)?.place()).is_some();
    let outcome = run.outcome().expect("a run cleans up only once it has an outcome");
    if replacement.may_delete(outcome, attached_by_us || attached_by_others) {
        Disposal::Delete
    } else {
        Disposal::Keep
    }
}

/// A deleted volume leaves the handoff, and its original has its goal again for the report.
pub fn note_disposed(run: &mut Run, index: usize, disposal: Disposal) {
    let replacement = &mut run.handoff.replacements[index];
    replacement.volume.iter_mut().for_each(|volume| volume.cleaned_up = true);
    if disposal == Disposal::Keep {
        if let Some(new) = replacement.id().filter(|_| !replacement.is_placed()) {
            let message = format!(
                "{new} was made for {}, and is kept because something else has attached it. Delete it if you do not need it.",
                replacement.original
            );
            run.warn(Code::NewVolume, message);
        }
        return;
    }
    replacement.fate = Fate::Abandoned;
    if replacement.is_placed() {
        replacement.stage = Stage::WarmedUp;
        let replacement = replacement.clone();
        run.handoff.transfers.retain(|transfer| Some(transfer.volume()) != replacement.id());
        run.handoff.transfer_mut(&replacement.original).request.to.0 = Some(replacement.target);
    }
}

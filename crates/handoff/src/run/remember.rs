//! What a finished run leaves in the records of its volumes and instances.

use super::succession;
use super::{Handoff, PowerChange, Run, Transfer};
use crate::model::{
    AutoJob, LastRun, LeftStopped, Orphan, Outcome, Records, ReleaseKind, Sighting, Stored, Time, VolumeRecord,
};

/// How many of a volume's runs the ledger lists.
const HISTORY: usize = 50;

/// `records` are those that the run holds.
pub fn run(run: &Run, outcome: Outcome, records: &mut Records, now: Time) {
    let (handoff, unresolved) = (&run.handoff, run.unresolved());
    // An accept that has failed has learnt nothing.
    let has_learnt = outcome != Outcome::Refused && (handoff.accepting.is_none() || unresolved.is_none());
    for (id, Stored { value: record, .. }) in &mut records.volumes {
        let is_unresolved = unresolved.is_some_and(|handoff| handoff.transfer(id).is_some());
        record.quarantine = if is_unresolved { Some(run.id()) } else { None };
        let Some(transfer) = handoff.transfer(id) else { continue };
        record.runs.push(run.id());
        record.runs.drain(..record.runs.len().saturating_sub(HISTORY));
        record.last = Some(LastRun { run: run.id(), outcome, at: now });
        record.held_data |= transfer.held_data;
        if let Some(AutoJob::Claim { instance, .. }) = &handoff.auto_job
            && outcome.is_failure()
        {
            record.failed_on.push(instance.clone());
        }
        if has_learnt && handoff.is_fixed() {
            volume(handoff, transfer, record, outcome, now);
        }
    }
    if has_learnt {
        succession::remember(run, records);
    }
    for (id, Stored { value: record, .. }) in &mut records.instances {
        let Some(host) = handoff.hosts.get(id) else { continue };
        if matches!(&handoff.auto_job, Some(AutoJob::Claim { instance, hooks: Some(_) }) if instance == id) {
            record.admitted = Some(host.launched);
        }
        if host.power == PowerChange::Stopped {
            let attachments = handoff.coming_from(id).filter_map(|transfer| transfer.source_attachment.as_ref());
            let vacated = attachments.map(|at| at.device.clone()).collect();
            record.left_stopped = Some(LeftStopped { launched: host.launched, vacated });
        }
    }
}

fn volume(handoff: &Handoff, transfer: &Transfer, record: &mut VolumeRecord, outcome: Outcome, now: Time) {
    if transfer.now != transfer.source_attachment {
        record.seen = Some(Sighting { on: transfer.place().cloned(), at: now });
    }
    if let Some(at) = transfer.now.as_ref().or(transfer.source_attachment.as_ref()) {
        record.device = Some(at.device.clone());
    }
    record.unchecked = transfer.unchecked;
    record.host = transfer.place().cloned();
    if !transfer.source_layout.mounts.is_empty() && !transfer.was_rescue {
        record.layout = transfer.source_layout.clone();
    }
    // A new volume that never came into service has no layout of its own, so it gets the one that it was meant for.
    if record.layout.mounts.is_empty() && handoff.is_new_volume(transfer.volume()) {
        record.layout = transfer.goal.clone();
    }
    if !handoff.is_going_back() && outcome != Outcome::Stuck {
        arrival(handoff, transfer, record, now);
    }
    // A service that was named has run with it by now.
    for service in &mut record.layout.services {
        service.ran |= std::mem::take(&mut service.named);
    }
}

/// The volume has reached its goal.
fn arrival(handoff: &Handoff, transfer: &Transfer, record: &mut VolumeRecord, now: Time) {
    let (attached, moved) = (transfer.now.is_some(), transfer.source() != transfer.target());
    let was_mounted = !transfer.source_layout.mounts.is_empty();
    let in_service = !transfer.goal.mounts.is_empty() && transfer.goal.is_known();
    let release = transfer.release.unwrap_or(ReleaseKind::Unclean);
    record.orphan = if handoff.evacuates() { Some(Orphan { since: now, release }) } else { None };
    record.parked = !attached && !handoff.evacuates();
    record.failed_on.clear();
    if handoff.owner.is_some() {
        record.owner = if attached { handoff.owner.clone() } else { None };
    }
    // Adoption looks again, later, at a volume that is not mounted yet.
    record.learnt = if transfer.as_is && !was_mounted { None } else { record.host.clone() };
    record.rescue = transfer.request.read_only || (transfer.was_rescue && !in_service && !moved);
    if moved || in_service || was_mounted {
        record.unmounted = moved && !in_service;
    }
    if in_service && !transfer.request.read_only {
        record.layout = transfer.goal.clone();
    }
}

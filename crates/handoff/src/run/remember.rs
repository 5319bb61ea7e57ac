//! What a finished run leaves in the records of its volumes and instances.

use super::succession;
use super::{Handoff, PowerChange, Run, StandbyCheck, Transfer};
use crate::model::{
    AutoJob, Fitness, InstanceId, InstanceRecord, Job, LastRun, LeftStopped, Looked, Orphan, Outcome, OwedGuards,
    Records, Rejected, ReleaseKind, Sighting, Stored, Time, Unguarding, VolumeRecord,
};

/// How many of a volume's runs the ledger lists.
const HISTORY: usize = 50;

/// `records` are those that the run holds.
pub fn run(run: &Run, outcome: Outcome, records: &mut Records, now: Time) {
    let (handoff, unresolved) = (&run.handoff, run.unresolved());
    // An accept that has failed has learnt nothing.
    let has_learnt = outcome != Outcome::Refused && (handoff.accepting.is_none() || unresolved.is_none());
    let before = records.clone();
    for (id, Stored { value: record, .. }) in &mut records.volumes {
        let is_unresolved = unresolved.is_some_and(|handoff| handoff.transfer(id).is_some());
        record.quarantine = if is_unresolved { Some(run.id()) } else { None };
        let Some(transfer) = handoff.transfer(id) else { continue };
        // The looks that keep the ledger fresh would soon push everything else out of the history.
        if !(transfer.as_is
            && outcome == Outcome::Unchanged
            && record.host.as_ref() == transfer.place()
            && record.last.is_some())
        {
            record.runs.push(run.id());
            record.runs.drain(..record.runs.len().saturating_sub(HISTORY));
            record.last = Some(LastRun { run: run.id(), outcome, at: now });
        }
        record.held_data |= transfer.held_data;
        if let Some(AutoJob::Claim { instance, .. }) = &handoff.auto_job
            && outcome.is_failure()
        {
            record.failed_on.push(instance.clone());
            record.failed_on.drain(..record.failed_on.len().saturating_sub(HISTORY));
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
        if let Some(AutoJob::Claim { instance, hooks }) = &handoff.auto_job
            && instance == id
        {
            standby(handoff, hooks.as_ref().map(|_| host.launched), record, outcome, now);
        }
        if has_learnt {
            owed_guards(run, id, record, &before);
        }
        if host.power == PowerChange::Stopped {
            let attachments = handoff.coming_from(id).filter_map(|transfer| transfer.source_attachment.as_ref());
            let vacated = attachments.map(|at| at.device.clone()).collect();
            record.left_stopped = Some(LeftStopped { launched: host.launched, vacated });
        }
    }
}

/// `launched` is given at its launch hook.
fn standby(handoff: &Handoff, launched: Option<Time>, record: &mut InstanceRecord, outcome: Outcome, now: Time) {
    // A check that was rolled back has left no guards.
    let is_guarded = handoff.standby_check != StandbyCheck::Guarding;
    if let Some(kinds) = handoff.trial.kinds.clone().filter(|_| is_guarded) {
        let has_changed = record.fitness.as_ref().is_none_or(|fitness| fitness.kinds != kinds);
        let looked = Looked::again(record.fitness.as_ref().map(|fitness| fitness.looked), has_changed, now);
        record.fitness = Some(Fitness { kinds, looked });
    }
    if launched.is_some() && handoff.rejects(outcome) && record.rejected.is_none() {
        record.rejected = Some(Rejected { at: now, earlier: handoff.trial.earlier_rejections });
    }
    if launched.is_some() && handoff.hook_result(outcome).is_some() {
        record.admitted = launched;
    }
}

/// `before` has the volumes' records as the run found them.
fn owed_guards(run: &Run, id: &InstanceId, record: &mut InstanceRecord, before: &Records) {
    let (handoff, host) = (&run.handoff, &run.handoff.hosts[id]);
    match &run.job {
        Some(Job::Auto(AutoJob::Guard { .. }))
            if host.has_finished() || (!host.was_commanded() && host.boot.is_some()) =>
        {
            record.owed.clear();
        }
        Some(Job::Unguard(Unguarding { unguard, .. })) => {
            record.owed.retain(|owed| !unguard.contains(&id.into()) && !unguard.contains(&(&owed.volume).into()));
            record.fitness = None;
        }
        _ => {}
    }
    for transfer in handoff.transfers.iter().filter(|_| handoff.is_fixed()) {
        let (volume, was_here, is_here) =
            (transfer.volume(), transfer.source() == Some(id), transfer.place() == Some(id));
        let has_left_unreleased = was_here && !is_here && !host.boots_without_volumes;
        let has_orders = (was_here && host.boots_without_volumes) || (is_here && host.has_finished());
        let remembered = before.volume(volume);
        let layout =
            if transfer.source_layout.mounts.is_empty() { &remembered.layout } else { &transfer.source_layout };
        let was_in_service = !remembered.rescue && !remembered.unmounted && !remembered.parked;
        let is_owed = (is_here && transfer.member.lacks_guards)
            || (has_left_unreleased && was_in_service && !layout.mounts.is_empty());
        if is_owed || (has_orders && !handoff.is_going_back()) {
            record.owed.retain(|owed| owed.volume != *volume);
        }
        if is_owed {
            record.owed.push(OwedGuards { volume: volume.clone(), layout: layout.clone() });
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
    let before = (std::mem::replace(&mut record.host, transfer.place().cloned()), record.layout.clone());
    if transfer.shows_usual_layout() && record.generation.is_none() {
        record.layout = transfer.source_layout.clone();
    }
    // A new volume that never came into service has no layout of its own, so it gets the one that it was meant for.
    if record.layout.mounts.is_empty() && handoff.is_new_volume(transfer.volume()) && !transfer.request.read_only {
        record.layout = transfer.goal.clone();
    }
    if !handoff.is_going_back() && outcome != Outcome::Stuck {
        arrival(handoff, transfer, record, now);
    }
    // A service that was named has run with it by now.
    for service in &mut record.layout.services {
        service.ran |= std::mem::take(&mut service.named);
    }
    if record.host.is_some() && record.learnt == record.host {
        let has_changed = before != (record.host.clone(), record.layout.clone());
        record.looked = Some(Looked::again(record.looked, has_changed, now));
    }
}

/// The volume has reached its goal.
fn arrival(handoff: &Handoff, transfer: &Transfer, record: &mut VolumeRecord, now: Time) {
    let (attached, moved) = (transfer.now.is_some(), transfer.source() != transfer.target());
    let was_mounted = !transfer.source_layout.mounts.is_empty();
    let in_service = !transfer.goal.mounts.is_empty() && transfer.goal.is_known();
    let release = transfer.release.unwrap_or(ReleaseKind::Unclean);
    // What a person has taken out of service stays so, whatever becomes of the instance that it is on.
    let stays_aside = (record.parked || record.rescue) && !transfer.shows_usual_layout();
    let is_orphaned = handoff.evacuates() && !stays_aside && record.generation.is_none();
    record.orphan = is_orphaned.then(|| Orphan { since: now, release, from: transfer.source().cloned() });
    record.parked = if transfer.as_is && attached { record.parked && stays_aside } else { !attached && !is_orphaned };
    record.failed_on.clear();
    if handoff.owner.is_some() {
        record.owner = if attached { handoff.owner.clone() } else { None };
    }
    // Adoption looks again, later, at a volume that is not mounted yet.
    record.learnt = if transfer.as_is && !was_mounted { None } else { record.host.clone() };
    record.rescue = transfer.request.read_only || (record.rescue && stays_aside && !in_service && !moved);
    if moved || in_service || was_mounted {
        record.unmounted = moved && !in_service;
    }
    // Naming no services for a volume that stays where it is does not stop those that run on it.
    let keeps_its_services = !moved && transfer.member.was_serving && transfer.goal.services.is_empty();
    let is_current = record.generation.is_none() || transfer.member.becomes_current;
    if in_service && !transfer.request.read_only && is_current && !keeps_its_services {
        record.layout = transfer.goal.clone();
    }
}

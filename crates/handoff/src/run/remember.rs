//! What a finished run leaves in the ledger. This file has the volumes' part.

use super::{Handoff, Run, Transfer, remember_hosts, succession};
use crate::model::{
    AutoJob, LastRun, Looked, Orphan, Outcome, Records, ReleaseKind, Sighting, Stored, Time, VolumeRecord,
};

/// How many of a volume's runs the ledger lists.
const HISTORY: usize = 50;

/// `records` are those that the run holds.
pub fn run(run: &Run, outcome: Outcome, records: &mut Records, now: Time) {
    let (handoff, unresolved) = (&run.handoff, run.unresolved());
    // An accept that has failed has learnt nothing.
    let has_learnt = outcome != Outcome::Refused && (handoff.accepting.is_none() || unresolved.is_none());
    remember_hosts::run(run, outcome, has_learnt, records, now);
    for (id, Stored { value: record, .. }) in &mut records.volumes {
        let is_unresolved = unresolved.is_some_and(|handoff| handoff.transfer(id).is_some());
        record.quarantine = if is_unresolved { Some(run.id()) } else { None };
        let Some(transfer) = handoff.transfer(id) else { continue };
        // The looks that keep the ledger fresh would soon push everything else out of the history.
        let is_known_here = record.host.as_ref() == transfer.place() && record.last.is_some();
        if !(transfer.as_is && outcome == Outcome::Unchanged && is_known_here) {
            add_to_history(&mut record.runs, run.id());
            record.last = Some(LastRun { run: run.id(), outcome, at: now });
        }
        record.held_data |= transfer.held_data;
        if let Some(AutoJob::Claim { instance, .. }) = &handoff.auto_job
            && outcome.is_failure()
        {
            add_to_history(&mut record.failed_on, instance.clone());
        }
        if has_learnt && handoff.is_fixed() {
            volume(handoff, transfer, record, outcome, now);
        }
    }
    if has_learnt {
        succession::remember(run, records);
    }
}

fn add_to_history<T>(history: &mut Vec<T>, latest: T) {
    history.push(latest);
    history.drain(..history.len().saturating_sub(HISTORY));
}

fn volume(handoff: &Handoff, transfer: &Transfer, record: &mut VolumeRecord, outcome: Outcome, now: Time) {
    if transfer.now != transfer.source_attachment {
        record.seen = Some(Sighting { on: transfer.place().cloned(), at: now });
    }
    if let Some(at) = transfer.now.as_ref().or(transfer.source_attachment.as_ref()) {
        record.device = Some(at.device.clone());
    }
    record.unchecked = transfer.unchecked;
    let before = (record.host.clone(), record.layout.clone());
    let has_arrived = !handoff.is_going_back() && outcome != Outcome::Stuck;
    // One that came loose while the run waited keeps its last host, by which the dispatcher tells that it is an orphan.
    if has_arrived || transfer.source().is_some() || transfer.place().is_some() {
        record.host = transfer.place().cloned();
    }
    if transfer.shows_usual_layout() && record.generation.is_none() {
        record.layout = transfer.source_layout.clone();
    }
    // A new volume that never came into service has no layout of its own, so it gets the one that it was meant for.
    if record.layout.mounts.is_empty() && handoff.is_new_volume(transfer.volume()) && !transfer.request.read_only {
        record.layout = transfer.goal.clone();
    }
    if has_arrived {
        arrival(handoff, transfer, record, now);
    }
    // A service that was named has run with it by now.
    for service in &mut record.layout.services {
        service.ran |= std::mem::take(&mut service.named);
    }
    let seen = [&before.1, &transfer.source_layout, &record.layout].into_iter().flat_map(|layout| &layout.services);
    for service in seen.filter(|service| service.ran) {
        if !record.served.contains(&service.unit) {
            add_to_history(&mut record.served, service.unit.clone());
        }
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

//! What a finished run leaves in the records of its instances.

use super::{Handoff, PowerChange, Run, StandbyCheck};
use crate::model::{
    AutoJob, Fitness, InstanceId, InstanceRecord, Job, LeftStopped, Looked, Outcome, OwedGuards, Records, Rejected,
    Stored, Time, Unguarding,
};

/// Call it while the volumes' records are still as the run found them.
pub fn run(run: &Run, outcome: Outcome, has_learnt: bool, records: &mut Records, now: Time) {
    let (handoff, mut instances) = (&run.handoff, std::mem::take(&mut records.instances));
    for (id, Stored { value: record, .. }) in &mut instances {
        let Some(host) = handoff.hosts.get(id) else { continue };
        if let Some(AutoJob::Claim { instance, hooks }) = &handoff.auto_job
            && instance == id
        {
            standby(handoff, hooks.as_ref().map(|_| host.launched), record, outcome, now);
        }
        if has_learnt {
            owed_guards(run, id, record, records);
        }
        if host.power == PowerChange::Stopped {
            let attachments = handoff.coming_from(id).filter_map(|transfer| transfer.source_attachment.as_ref());
            let vacated = attachments.map(|at| at.device.clone()).collect();
            record.left_stopped = Some(LeftStopped { launched: host.launched, vacated });
        }
    }
    records.instances = instances;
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

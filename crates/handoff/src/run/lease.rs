//! Who may hold volumes and instances. A lease has no expiry: it ends when its run does, or is recovered.

use crate::model::{Code, Leases, Reason, Records, Resource, RunId, Time, VolumeId};

pub enum Obstacle {
    Held(Resource, RunId),
    Quarantined(Reason),
}

/// What keeps a run from its leases. A recovery may take whatever the run that it `recovers` held or left stuck.
pub fn obstacle(wanted: &Leases, records: &Records, me: &RunId, recovers: Option<&RunId>) -> Option<Obstacle> {
    let is_foreign = |run: &RunId| run != me && Some(run) != recovers;
    let mut held = Vec::new();
    for id in &wanted.volumes {
        let record = records.volume(id);
        match (record.lease.filter(is_foreign), record.quarantine.filter(is_foreign)) {
            // A recovery that holds a quarantined volume may be about to free it.
            (Some(run), _) => held.push(Obstacle::Held(id.into(), run)),
            (None, Some(run)) => return Some(Obstacle::Quarantined(quarantined(id, &run))),
            (None, None) => {}
        }
    }
    for id in &wanted.instances {
        held.extend(records.instance(id).lease.filter(is_foreign).map(|run| Obstacle::Held(id.into(), run)));
    }
    held.into_iter().next()
}

pub fn quarantined(volume: &VolumeId, run: &RunId) -> Reason {
    Code::Quarantined.because(format!(
        "{volume} was left stuck by the run {run}. Look at it, then run: ebs-handoff recover {volume} --back, --forward or --accept"
    ))
}

/// Makes `me` hold exactly `wanted` among the records.
pub fn assign(records: &mut Records, wanted: &Leases, me: &RunId) {
    let set = |lease: &mut Option<RunId>, wanted: bool| {
        if wanted {
            *lease = Some(me.clone());
        } else {
            lease.take_if(|run| run == me);
        }
    };
    for (id, stored) in &mut records.volumes {
        set(&mut stored.value.lease, wanted.volumes.contains(id));
    }
    for (id, stored) in &mut records.instances {
        set(&mut stored.value.lease, wanted.instances.contains(id));
    }
}

/// Higher than every earlier epoch of these volumes. It is at least the time, so that holds even with a new ledger.
pub fn next_epoch(records: &mut Records, now: Time) -> u64 {
    let epoch = records.volumes.values().map(|stored| stored.value.epoch + 1).fold(now.0, u64::max);
    for stored in records.volumes.values_mut() {
        stored.value.epoch = epoch;
    }
    epoch
}

//! When an instance's use of its volumes is looked at: once they are there, and again as what is known grows old.

use std::collections::BTreeSet;
use std::time::Duration;

use super::standby::{held_by, is_managed};
use crate::model::{Instance, Looked, Survey, Time, Volume, VolumeRecord, list, minutes};

/// A volume that is not mounted yet, or has no service yet, may have one soon.
pub const SOON: Duration = minutes(10);
/// For this long the pauses between those looks do not grow.
const SETTING_UP: Duration = minutes(24 * 60);

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// Something about the volumes is not known.
    First,
    Refresh,
}

/// With a text that stays the same for as long as the same thing is due.
pub fn due<'a>(instance: &'a Instance, survey: &'a Survey, now: Time) -> Option<(Urgency, String)> {
    let with_record = |volume: &'a Volume| (volume, survey.records.volume(&volume.id));
    let mut held: Vec<(&Volume, VolumeRecord)> = held_by(instance, survey).map(with_record).collect();
    held.retain(|(volume, record)| {
        let is_at_rest = record.lease.is_none() && record.quarantine.is_none();
        is_at_rest && record.host.as_ref() == Some(&instance.id) && is_managed(volume, survey)
    });
    let is_at_risk = |volume: &Volume| volume.attachment.as_ref().is_some_and(|at| at.delete_on_termination);
    let is_unlearnt = |(volume, record): &(&Volume, VolumeRecord)| {
        record.learnt.as_ref() != Some(&instance.id) || record.looked.is_none() || is_at_risk(volume)
    };
    let has_lost_a_mate = |record: &VolumeRecord| record.mates.iter().any(|id| !survey.cloud.volumes.contains_key(id));
    let is_stale = |(_, record): &(&Volume, VolumeRecord)| {
        let has_served = record.layout.services.iter().any(|service| service.ran);
        let soonest = if !has_served || has_lost_a_mate(record) { SOON } else { minutes(60) };
        let is_being_set_up = |looked: Looked| !has_served && looked.at.since(looked.changed) < SETTING_UP;
        record.looked.is_some_and(|looked| {
            if is_being_set_up(looked) { now >= looked.at + SOON } else { looked.is_due(soonest, now) }
        })
    };
    // Volumes that came one by one have not been seen together, and may share a service.
    let learnt = held.iter().filter(|(_, record)| record.learnt.as_ref() == Some(&instance.id));
    let looks: BTreeSet<Time> = learnt.filter_map(|(_, record)| Some(record.looked?.at)).collect();
    let urgency = if held.iter().any(is_unlearnt) || looks.len() > 1 {
        Urgency::First
    } else if held.iter().any(is_stale) {
        Urgency::Refresh
    } else {
        return None;
    };
    // A volume that is never mounted must not have the others looked at in every sweep.
    let is_due = |each: &&(&Volume, VolumeRecord)| is_unlearnt(each) || is_stale(each) || looks.len() > 1;
    let state = |(volume, record): &(&Volume, VolumeRecord)| {
        format!("{} {} {}", volume.id, record.looked.map_or(0, |looked| looked.at.0), is_at_risk(volume))
    };
    Some((urgency, list(held.iter().filter(is_due).map(state))))
}

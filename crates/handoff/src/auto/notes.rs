//! Brings the ledger up to date with a survey: who is dying, what is orphaned, and what a person should hear.

use std::time::Duration;

use super::standby::{is_dying, is_launching, is_managed, is_open, orphaned_since, sets};
use super::{Trigger, trust};
use crate::model::tags::{AnySetting, FORMAT, ON_INSTANCES, ON_VOLUMES, PREFIX, SERVICES, TARGET, Tags};
use crate::model::{
    Baseline, Dying, Instance, InstanceId, Layout, LifecycleState, Metrics, Notice, Orphan, Power, ReleaseKind,
    Resource, Role, Stored, Survey, Time, Volume, list, minutes, quoted,
};
use crate::run::patience::LAG;

const SPOT_WARNING: Duration = minutes(2);
/// A person hears of a set that has been orphaned for this long.
const UNSERVED: Duration = minutes(15);

pub fn baseline(survey: &Survey, now: Time) -> Baseline {
    let volumes = || survey.cloud.volumes.values();
    Baseline {
        at: now,
        targets: volumes()
            .filter_map(|volume| Some((volume.id.clone(), volume.tags.text(&TARGET)?.to_lowercase())))
            .collect(),
        spare: volumes()
            .filter(|volume| volume.attachment.is_none() && volume.tags.text(&FORMAT).is_some())
            .map(|volume| volume.id.clone())
            .collect(),
    }
}

pub fn take(survey: &mut Survey, trigger: &Trigger, now: Time) -> Vec<Notice> {
    let mut notices = trust::take(survey);
    let cloud = survey.cloud.clone();
    if let Trigger::VolumeTags { volume, .. } = trigger
        && let Some(Stored { value: record, .. }) = survey.records.volumes.get_mut(volume)
        && record.lease.is_none()
        && cloud.volumes.get(volume).is_some_and(|volume| names_other_services(volume, &record.layout))
    {
        record.looked = record.looked.map(|looked| looked.outdated(now));
    }
    // EventBridge delivers nothing from before the stack existed, so these tags are new even if the baseline has them.
    if let Trigger::VolumeTags { volume, may_start_run: true, at } = trigger
        && survey.baseline.as_ref().is_some_and(|baseline| *at <= baseline.at)
    {
        survey.watch(Resource::Volume(volume.clone())).tagged = Some(*at);
    }
    for instance in cloud.instances.values().filter(|instance| instance.tags.group().is_some() && !instance.is_gone()) {
        note_dying(survey, instance, trigger, now);
        notices.extend(check_tags(survey, (&instance.id).into(), &instance.tags, &ON_INSTANCES));
    }
    for volume in cloud.volumes.values() {
        if is_managed(volume, survey) {
            note_host(survey, volume, now);
            notices.extend(check_tags(survey, (&volume.id).into(), &volume.tags, &ON_VOLUMES));
        }
    }
    notices.extend(unserved(survey, now));
    notices
}

fn names_other_services(volume: &Volume, layout: &Layout) -> bool {
    volume.tags.get(&SERVICES).is_some_and(|named| !named.0.iter().eq(layout.units()))
}

pub fn metrics(survey: &Survey) -> Metrics {
    let orphaned = |set: &&Vec<&Volume>| set.iter().any(|volume| survey.records.volume(&volume.id).orphan.is_some());
    let quarantined = survey.records.volumes.values().filter(|stored| stored.value.quarantine.is_some());
    Metrics::of_sweep(sets(survey).iter().filter(orphaned).count(), quarantined.count())
}

/// Whether a lifecycle hook holds the instance on its way out of service. The group's own view may lag its event.
pub fn is_held_for_termination(survey: &Survey, id: &InstanceId, trigger: &Trigger) -> bool {
    use LifecycleState::{Terminating, TerminatingWait, WarmedPendingWait, WarmedTerminatingWait};
    match survey.state(id) {
        Some(TerminatingWait | WarmedPendingWait | WarmedTerminatingWait) => true,
        Some(Terminating) => *trigger == Trigger::Terminating(id.clone()),
        _ => false,
    }
}

fn note_dying(survey: &mut Survey, instance: &Instance, trigger: &Trigger, now: Time) {
    let id = &instance.id;
    let known = survey.records.dying(instance);
    let warned = match trigger {
        Trigger::SpotWarning { instance: warned, at } if warned == id && *at >= instance.launched => {
            Some(*at + SPOT_WARNING)
        }
        _ => None,
    };
    let deadline =
        known.as_ref().and_then(|dying| dying.deadline).or(warned).filter(|deadline| now < *deadline + minutes(10));
    // A stale read can show it in service just after its hook has fired.
    let since = known.as_ref().map_or(now, |dying| dying.since);
    let back_in_service =
        (is_launching(id, survey) || survey.state(id) == Some(LifecycleState::InService)) && now.since(since) >= LAG;
    let hooked = is_held_for_termination(survey, id, trigger)
        || (known.is_some_and(|dying| dying.deadline.is_none()) && !back_in_service);
    let dying = (deadline.is_some() || hooked).then_some(Dying { launched: instance.launched, since, deadline });
    let record = &mut survey.records.instances.entry(id.clone()).or_default().value;
    if record.dying.is_some() && dying.is_none() {
        record.lives += 1;
        record.admitted = None;
    }
    record.dying = dying;
}

fn note_host(survey: &mut Survey, volume: &Volume, now: Time) {
    let mut record = survey.records.volume(&volume.id);
    // While a run has the volume, and just after, EC2 may still show where it was before.
    if record.lease.is_some()
        || record.seen.as_ref().is_some_and(|seen| now < seen.at + LAG && seen.on.as_ref() != volume.place())
    {
        return;
    }
    let host = volume.place().or(record.host.as_ref()).cloned();
    let mut loose_since = None;
    match host {
        None => {}
        Some(id) if survey.cloud.is_gone(&id) => {
            if record.orphan.is_none() {
                record.orphan = Some(Orphan { since: now, release: ReleaseKind::Unclean, from: Some(id) });
                record.unchecked |= !record.rescue;
            }
            record.host = None;
        }
        Some(id) if volume.attachment.is_some() => {
            if survey.cloud.power(&id) == Power::Running && !is_dying(&id, survey) {
                record.orphan = None;
                record.failed_on.clear();
            }
            record.host = Some(id);
            // It may be there only for a look. Adoption sees whether it is in service again.
            record.parked &= !record.layout.mounts.is_empty();
        }
        // Either someone has detached it, or its instance is going and this read of the instance is stale.
        Some(_) => {
            let since = survey.watch(Resource::Volume(volume.id.clone())).loose_since.unwrap_or(now);
            if now.since(since) < LAG {
                loose_since = Some(since);
            } else {
                record.host = None;
                record.parked = true;
            }
        }
    }
    // A volume's role outlasts its instance. In quarantine it is still open which volume is the current one.
    let is_superseded = volume.role != Role::Current && record.quarantine.is_none();
    if record.orphan.is_some() && (record.parked || record.rescue || is_superseded) {
        record.orphan = None;
        record.parked = true;
    }
    survey.watch(Resource::Volume(volume.id.clone())).loose_since = loose_since;
    survey.records.volumes.entry(volume.id.clone()).or_default().value = record;
}

/// Tells a person of tags that cannot be read, once for each set of such values.
fn check_tags(survey: &mut Survey, resource: Resource, tags: &Tags, settings: &[&dyn AnySetting]) -> Option<Notice> {
    let unreadable = settings.iter().filter(|setting| setting.fault(&resource, tags).is_some());
    let bad_tags = list(unreadable.map(|setting| format!("{}={}", setting.name(), list(tags.text(*setting)))));
    let already_told = std::mem::replace(&mut survey.watch(resource.clone()).bad_tags, bad_tags.clone()) == bad_tags;
    if bad_tags.is_empty() || already_told {
        return None;
    }
    let messages: Vec<String> = tags.faults(&resource, settings).into_iter().map(|reason| reason.message).collect();
    Some(Notice { subject: format!("a tag on {resource} makes no sense"), text: messages.join("\n") })
}

fn unserved(survey: &mut Survey, now: Time) -> Vec<Notice> {
    let mut due = Vec::new();
    for set in sets(survey) {
        let Some(since) = orphaned_since(&set, survey) else { continue };
        let records = || set.iter().map(|volume| survey.records.volume(&volume.id));
        let was_in_service = records().any(|record| record.orphan.is_some() || !record.failed_on.is_empty());
        let in_hand = records().any(|record| record.lease.is_some() || record.quarantine.is_some());
        if was_in_service && !in_hand && (now.since(since) >= UNSERVED || !is_open(&set, survey)) {
            let (first, ids) = (set[0], list(set.iter().map(|volume| &volume.id)));
            let why = if is_open(&set, survey) {
                format!(
                    "No standby has taken it{}. Start an instance in {} with the tags {PREFIX}group={} and {PREFIX}standby=true, or run: ebs-handoff move {} --to INSTANCE",
                    if records().any(|record| !record.failed_on.is_empty()) { ", though some have tried" } else { "" },
                    first.zone,
                    quoted(first.tags.group().unwrap_or_default()),
                    first.id
                )
            } else {
                "A member of its set is deleted or no longer enrolled, so no standby takes it. Move it with another in that one's place.".to_owned()
            };
            let text = format!("{ids} has no instance, so its services are down. {why}",);
            due.push((first.id.clone(), since, Notice { subject: format!("{} is orphaned", first.id), text }));
        }
    }
    due.into_iter()
        .filter_map(|(id, since, notice)| {
            (survey.watch(Resource::Volume(id)).told.replace(since) != Some(since)).then_some(notice)
        })
        .collect()
}

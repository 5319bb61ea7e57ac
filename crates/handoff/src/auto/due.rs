//! The runs to start, and the hooks to complete.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::adoption::{self, Urgency};
use super::notes::is_held_for_termination;
use super::standby::{self, held_by, is_available, is_dying, is_launching, is_open, may_take, orphaned_since, sets};
use super::{Trigger, fitness};
use crate::model::tags::TARGET;
use crate::model::{
    AutoJob, Instance, InstanceId, LifecycleState, Power, Resource, Survey, Time, Transition, Volume, list, minutes,
};

/// A run that was started this long ago and holds no lease is taken to have failed.
const RETRY: Duration = minutes(2);
/// The rest wait for the next sweep, so that enrolling a whole fleet does not use up SSM's rate limit.
const MAX_ADOPTIONS: usize = 20;
/// This many in each sweep are enough to look at 1,400 instances every six hours.
const MAX_REFRESHES: usize = 4;

#[derive(Debug, PartialEq)]
pub enum DispatchAction {
    /// All who find the same thing due give it the same `key`, and so start one execution between them. A job's
    /// hooks are the caller's to look up.
    Start { job: AutoJob, key: String, hooked: bool },
    /// There is nothing to hold the instance for.
    LetGo { instance: InstanceId, transition: Transition },
}

/// Also notes in the survey's watches that these have been done.
pub fn actions(survey: &mut Survey, trigger: &Trigger, now: Time) -> Vec<DispatchAction> {
    let cloud = survey.cloud.clone();
    let instances = || cloud.instances.values().filter(|instance| instance.tags.group().is_some());
    let mut actions = Vec::new();
    for instance in instances() {
        actions.extend(leaving(survey, instance, trigger, now));
        actions.extend(launching(survey, instance, trigger, now));
    }
    actions.extend(offers(survey, now));
    actions.extend(cloud.volumes.values().filter_map(|volume| follow(survey, volume)));
    actions.extend(upkeep(survey, now));
    actions
}

fn try_for(survey: &mut Survey, instance: &Instance, purpose: &str, spacing: Duration, now: Time) -> Option<String> {
    let purpose = format!("{purpose} {} {}", instance.id, instance.launched.0);
    survey.watch(Resource::Instance(instance.id.clone())).tries.next(purpose, spacing, now)
}

fn leaving(survey: &mut Survey, instance: &Instance, trigger: &Trigger, now: Time) -> Vec<DispatchAction> {
    let id = &instance.id;
    let hooked = is_held_for_termination(survey, id, trigger);
    let held: Vec<_> =
        held_by(instance, survey).filter(|volume| survey.records.volume(&volume.id).quarantine.is_none()).collect();
    // A run that holds it may be about to attach a volume.
    let at_stake = !instance.is_gone() && (!held.is_empty() || survey.records.instance(id).lease.is_some());
    if !at_stake {
        let warming = survey.state(id) == Some(LifecycleState::WarmedPendingWait);
        let due =
            [(hooked, Transition::Terminating), (warming, Transition::Launching)].into_iter().filter(|(due, _)| *due);
        return due.map(|(_, transition)| DispatchAction::LetGo { instance: id.clone(), transition }).collect();
    }
    if !is_dying(id, survey) {
        return Vec::new();
    }
    let purpose = format!("evacuate {hooked} {}", survey.records.instance(id).lives);
    let in_hand = survey.records.instance(id).lease.is_some()
        && survey.watch(Resource::Instance(id.clone())).tries.purpose.starts_with(&purpose);
    let key = if in_hand { None } else { try_for(survey, instance, &purpose, RETRY, now) };
    key.map(|key| DispatchAction::Start { job: AutoJob::Evacuate { instance: id.clone(), hooks: None }, key, hooked })
        .into_iter()
        .collect()
}

fn launching(survey: &mut Survey, instance: &Instance, trigger: &Trigger, now: Time) -> Option<DispatchAction> {
    let id = &instance.id;
    let hooked = match survey.state(id) {
        Some(LifecycleState::PendingWait) => true,
        Some(LifecycleState::Pending) => *trigger == Trigger::Launching(id.clone()),
        _ => false,
    };
    let record = survey.records.instance(id);
    if !hooked || record.lease.is_some() || record.admitted == Some(instance.launched) || instance.is_gone() {
        return None;
    }
    if !standby::is_standby(instance) {
        return Some(DispatchAction::LetGo { instance: id.clone(), transition: Transition::Launching });
    }
    let key = try_for(survey, instance, &format!("launch {} {}", record.lives, record.rejected.is_some()), RETRY, now)?;
    Some(DispatchAction::Start { job: AutoJob::Claim { instance: id.clone(), hooks: None }, key, hooked })
}

/// One idle standby for each orphaned set, and a check for each other that needs one. The run picks its set itself,
/// under its leases.
fn offers(survey: &mut Survey, now: Time) -> Vec<DispatchAction> {
    let seen = survey.clone();
    let is_idle = |instance: &&Instance| {
        !is_launching(&instance.id, &seen) && seen.records.instance(&instance.id).lease.is_none()
    };
    let mut idle: Vec<&Instance> = seen.cloud.instances.values().filter(is_idle).collect();
    let (sets, mut actions) = (sets(&seen), Vec::new());
    for set in &sets {
        let is_taken = |volume: &&Volume| {
            seen.records.volume(&volume.id).lease.is_some() || volume.place().is_some_and(|id| !seen.cloud.is_gone(id))
        };
        let Some(since) = orphaned_since(set, &seen).filter(|_| !set.iter().any(is_taken) && is_open(set, &seen))
        else {
            continue;
        };
        let failures = |instance: &Instance| fitness::failures(set, &instance.id, &seen);
        let is_able =
            |instance: &Instance| may_take(instance, set, &seen) && fitness::has_rested(set, &instance.id, &seen, now);
        let able = idle.iter().enumerate().filter(|(_, instance)| is_able(instance));
        let Some((index, _)) = able.min_by_key(|(_, instance)| (failures(instance), standby::is_far(instance, set)))
        else {
            continue;
        };
        let instance = idle.remove(index);
        let tried = set.iter().map(|volume| seen.records.volume(&volume.id).last.map_or(0, |last| last.at.0)).max();
        let purpose = format!("offer {} {} {}", set[0].id, since.0, list(tried));
        let key = survey.watch(Resource::Volume(set[0].id.clone())).tries.next(purpose, RETRY, now);
        actions.extend(key.map(|key| claim(instance, key)));
    }
    let prospects = standby::Prospects::of(&seen);
    let check = |instance: &&Instance| {
        let kinds = prospects.kinds_for(instance);
        if !fitness::is_check_due(&instance.id, &kinds, &seen, now) {
            return None;
        }
        let checked = seen.records.instance(&instance.id).fitness.map_or(0, |fitness| fitness.looked.at.0);
        let purpose = format!("check {checked} {:.12x}", Sha256::digest(list(kinds)));
        Some(claim(instance, try_for(survey, instance, &purpose, RETRY, now)?))
    };
    let standbys = idle.iter().filter(|instance| is_available(instance, &seen) && instance.power == Power::Running);
    actions.extend(standbys.filter_map(check).take(MAX_REFRESHES));
    actions
}

fn claim(instance: &Instance, key: String) -> DispatchAction {
    DispatchAction::Start { job: AutoJob::Claim { instance: instance.id.clone(), hooks: None }, key, hooked: false }
}

/// Each new value starts one handoff. A value that comes back after the tag was removed is not new.
fn follow(survey: &mut Survey, volume: &Volume) -> Option<DispatchAction> {
    volume.tags.group()?;
    let value = volume.tags.text(&TARGET)?.to_lowercase();
    let baseline = survey.baseline.as_ref()?;
    let old = baseline.targets.get(&volume.id).cloned();
    let watch = survey.watch(Resource::Volume(volume.id.clone()));
    let (seen, count) = match (&watch.target, old) {
        (Some(acted_on), _) => acted_on.clone(),
        (None, Some(old)) if watch.tagged.is_none() => (old, 0),
        (None, _) => (String::new(), 0),
    };
    if seen == value {
        return None;
    }
    watch.target = Some((value.clone(), count + 1));
    let key = format!("follow {} {count} {value}", volume.id);
    Some(DispatchAction::Start {
        job: AutoJob::Follow { volume: volume.id.clone(), target: value.parse().ok()? },
        key,
        hooked: false,
    })
}

/// Writes the guards that instances are owed, and looks at how they use their volumes.
fn upkeep(survey: &mut Survey, now: Time) -> Vec<DispatchAction> {
    let seen = survey.clone();
    let (mut first, mut refreshes) = (Vec::new(), Vec::new());
    for (id, instance) in seen.cloud.instances.iter().filter(|(_, instance)| instance.tags.group().is_some()) {
        let (record, is_running) = (seen.records.instance(id), instance.power == Power::Running);
        let is_calm =
            (is_running || instance.power == Power::Stopped) && !is_dying(id, &seen) && !is_launching(id, &seen);
        if !is_calm || record.lease.is_some() {
            continue;
        }
        let owed = record.owed.iter().map(|owed| (&owed.volume, seen.records.volume(&owed.volume)));
        let owed = list(owed.map(|(volume, record)| format!("{volume} {}", record.epoch)));
        if is_running && !owed.is_empty() {
            first.push((instance, AutoJob::Guard { instance: id.clone() }, format!("guard {owed}"), RETRY));
        }
        let adopt = AutoJob::Adopt { instance: id.clone() };
        let (queue, job, purpose, spacing) = match adoption::due(instance, &seen, now) {
            Some((Urgency::First, what)) => (&mut first, adopt, format!("adopt {what}"), adoption::SOON),
            Some((Urgency::Refresh, what)) if is_running => {
                (&mut refreshes, adopt, format!("adopt {what}"), adoption::SOON)
            }
            _ => continue,
        };
        queue.push((instance, job, purpose, spacing));
    }
    let mut start = |queue: Vec<(&Instance, AutoJob, String, Duration)>, most: usize| -> Vec<DispatchAction> {
        let start = |(instance, job, purpose, spacing): (&Instance, AutoJob, String, Duration)| {
            let watch = survey.watch(Resource::Instance(instance.id.clone()));
            let tries = if matches!(job, AutoJob::Guard { .. }) { &mut watch.guarding } else { &mut watch.tries };
            let key = tries.next(format!("{purpose} {} {}", instance.id, instance.launched.0), spacing, now)?;
            Some(DispatchAction::Start { job, key, hooked: false })
        };
        queue.into_iter().filter_map(start).take(most).collect()
    };
    let mut actions = start(first, MAX_ADOPTIONS);
    actions.extend(start(refreshes, MAX_REFRESHES));
    actions
}

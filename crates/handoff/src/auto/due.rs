//! The runs to start, and the hooks to complete.

use std::time::Duration;

use super::Trigger;
use super::notes::is_held_for_termination;
use super::standby::{
    self, has_failed, held_by, is_available, is_dying, is_launching, is_managed, is_open, orphaned_since, sets, suits,
};
use crate::model::tags::TARGET;
use crate::model::{
    AutoJob, Instance, InstanceId, LifecycleState, Power, Resource, Survey, Time, Transition, Volume, list, minutes,
};

/// A run that was started this long ago and holds no lease is taken to have failed.
const RETRY: Duration = minutes(2);
/// The rest wait for the next sweep, so that enrolling a whole fleet does not use up SSM's rate limit.
const MAX_ADOPTIONS: usize = 20;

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
    actions.extend(instances().filter_map(|instance| adoption(survey, instance, now)).take(MAX_ADOPTIONS));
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
    let key = try_for(survey, instance, &format!("launch {}", record.lives), RETRY, now)?;
    Some(DispatchAction::Start { job: AutoJob::Claim { instance: id.clone(), hooks: None }, key, hooked })
}

/// One idle standby for each orphaned set. The run picks its set itself, under its leases.
fn offers(survey: &mut Survey, now: Time) -> Vec<DispatchAction> {
    let seen = survey.clone();
    let is_idle = |instance: &&Instance| {
        is_available(instance, &seen)
            && !is_launching(&instance.id, &seen)
            && seen.records.instance(&instance.id).lease.is_none()
    };
    let mut idle: Vec<&Instance> = seen.cloud.instances.values().filter(is_idle).collect();
    let mut actions = Vec::new();
    for set in sets(&seen).iter().filter(|set| is_open(set, &seen)) {
        let records: Vec<_> = set.iter().map(|volume| seen.records.volume(&volume.id)).collect();
        let in_use = |volume: &&Volume| volume.place().is_some_and(|id| !seen.cloud.is_gone(id));
        let Some(since) = orphaned_since(set, &seen)
            .filter(|_| records.iter().all(|record| record.lease.is_none()) && !set.iter().any(in_use))
        else {
            continue;
        };
        let best = idle
            .iter()
            .enumerate()
            .filter(|(_, instance)| suits(instance, set))
            .min_by_key(|(_, instance)| (has_failed(set, &instance.id, &seen), standby::is_far(instance, set)));
        let Some((index, instance)) = best else { continue };
        // A standby that has just failed gets time to recover; another is tried at once.
        let failures = records.iter().map(|record| record.failed_on.len()).max().unwrap_or(0);
        let tries = &mut survey.watch(Resource::Volume(set[0].id.clone())).tries;
        if has_failed(set, &instance.id, &seen) && now.since(tries.last) < RETRY {
            continue;
        }
        if let Some(key) = tries.next(format!("offer {} {} {failures}", set[0].id, since.0), RETRY, now) {
            actions.push(DispatchAction::Start {
                job: AutoJob::Claim { instance: idle.remove(index).id.clone(), hooks: None },
                key,
                hooked: false,
            });
        }
    }
    actions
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

fn adoption(survey: &mut Survey, instance: &Instance, now: Time) -> Option<DispatchAction> {
    let id = &instance.id;
    let unlearnt = |volume: &&Volume| {
        let (record, at) = (survey.records.volume(&volume.id), volume.attachment.as_ref());
        let known = record.learnt.as_ref() == Some(id) && !at.is_some_and(|at| at.delete_on_termination);
        !known
            && record.lease.is_none()
            && record.quarantine.is_none()
            && record.host.as_ref() == Some(id)
            && is_managed(volume, survey)
    };
    let volumes = list(held_by(instance, survey).filter(unlearnt).map(|volume| &volume.id));
    let calm =
        matches!(instance.power, Power::Running | Power::Stopped) && !is_dying(id, survey) && !is_launching(id, survey);
    if volumes.is_empty() || !calm || survey.records.instance(id).lease.is_some() {
        return None;
    }
    // A volume that is not mounted yet may be later.
    let key = try_for(survey, instance, &format!("adopt {volumes}"), minutes(10), now)?;
    Some(DispatchAction::Start { job: AutoJob::Adopt { instance: id.clone() }, key, hooked: false })
}

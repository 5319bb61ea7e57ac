//! What an Auto Scaling group needs for its volumes to outlive its instances.

use std::time::Duration;

use super::{Finding, Severity};
use crate::auto::fitness;
use crate::auto::standby::{bound_to_zones, is_standby, sets};
use crate::model::tags::{GROUP, PREFIX, SCALING_GROUP, STANDBY};
use crate::model::{Code, HOOK_PREFIX, Instance, ScalingGroup, Survey, Transition, Volume, list, quoted, seconds};

/// Long enough for the sweep to make up for a lost event.
const LEAST_TIMEOUT: Duration = seconds(300);

pub fn findings(group: &ScalingGroup, survey: &Survey) -> Vec<Finding> {
    let theirs = survey.members.iter().filter(|(_, member)| member.group == group.name);
    let members: Vec<&Instance> = theirs.filter_map(|(id, _)| survey.cloud.instances.get(id)).collect();
    let ours = group.tags.group().or_else(|| members.first()?.tags.group()).unwrap_or("GROUP");
    [
        tags(group, &members, ours),
        hooks(group, Transition::Launching),
        hooks(group, Transition::Terminating),
        zones(group, survey, ours),
        launches(group, survey),
        crowded(&members, survey),
    ]
    .concat()
}

fn launches(group: &ScalingGroup, survey: &Survey) -> Vec<Finding> {
    let is_its = |instance: &&Instance| instance.tags.0.get(SCALING_GROUP) == Some(&group.name);
    let Some((latest, rejected)) = fitness::latest_launch(survey.cloud.instances.values().filter(is_its), survey)
    else {
        return Vec::new();
    };
    let message = format!(
        "The last {} launches of {} have failed, most recently {}. The alert about the first says why. Fix the launch template.",
        rejected.earlier + 1,
        group.name,
        latest.id
    );
    vec![Severity::Problem.of(&group.name, "launch-failed", message)]
}

/// A standby takes one set.
fn crowded(members: &[&Instance], survey: &Survey) -> Vec<Finding> {
    let sets = sets(survey);
    let finding = |member: &&Instance| {
        let count = sets.iter().filter(|set| set[0].place() == Some(&member.id)).count();
        let message = format!(
            "{} has {count} sets, and its replacement would take only one. Give their volumes one {PREFIX}set tag.",
            member.id
        );
        (count > 1).then(|| Severity::Warning.of(&member.id, "several-sets", message))
    };
    members.iter().filter_map(finding).collect()
}

fn tags(group: &ScalingGroup, members: &[&Instance], ours: &str) -> Vec<Finding> {
    let name = &group.name;
    let tag = |key: &str, value: &str| {
        let tag = format!("ResourceId={name},ResourceType=auto-scaling-group,Key={key},Value={value}");
        format!("aws autoscaling create-or-update-tags --tags {}", quoted(&(tag + ",PropagateAtLaunch=true")))
    };
    let mut all = Vec::new();
    let lack = if group.tags.group().is_none() {
        Some(format!("lacks the tag {GROUP}, so the stack may not complete its hooks. Add it."))
    } else if !group.passed_on.has(GROUP) && members.is_empty() {
        // With enrolled members, the launch template gives the tag.
        Some(format!("does not give its instances the tag {GROUP}. Propagate it."))
    } else {
        None
    };
    if let Some(lack) = lack {
        let message = format!("The Auto Scaling group {name} {lack}");
        all.push(Severity::Problem.of(name, Code::NotEnrolled, message).fixed_by(tag(GROUP, ours)));
    }
    if group.passed_on.get(&STANDBY) != Some(true) && !members.iter().any(|member| is_standby(member)) {
        let message = format!("The instances of {name} are not standbys, so a replacement takes no volume. Tag them.");
        all.push(Severity::Warning.of(name, "no-standby", message).fixed_by(tag(&format!("{PREFIX}standby"), "true")));
    }
    all
}

fn hooks(group: &ScalingGroup, transition: Transition) -> Vec<Finding> {
    let name = &group.name;
    let (kind, harm) = match transition {
        Transition::Launching => ("launch", "an instance goes into service before it has its volume"),
        Transition::Terminating => ("terminate", "an instance ends before it has released its volumes"),
    };
    let put = |hook: &str| {
        format!(
            "aws autoscaling put-lifecycle-hook --auto-scaling-group-name {} --lifecycle-hook-name {} --lifecycle-transition {transition} --heartbeat-timeout {}",
            quoted(name),
            quoted(hook),
            LEAST_TIMEOUT.as_secs()
        )
    };
    let ours: Vec<_> = group.hooks.iter().filter(|hook| hook.transition == transition).collect();
    if ours.is_empty() {
        let message = format!("{name} has no {kind} hook whose name begins with {HOOK_PREFIX}, so {harm}. Add one.");
        return vec![Severity::Problem.of(name, "no-hook", message).fixed_by(put(&format!("{HOOK_PREFIX}-{kind}")))];
    }
    let short = ours.into_iter().filter(|hook| hook.timeout < LEAST_TIMEOUT).map(|hook| {
        let message = format!(
            "The hook {} of {name} times out after {} s, too soon to make up for a lost event. Lengthen it.",
            hook.name,
            hook.timeout.as_secs()
        );
        Severity::Problem.of(name, "short-hook", message).fixed_by(put(&hook.name))
    });
    short.collect()
}

fn zones(group: &ScalingGroup, survey: &Survey, ours: &str) -> Vec<Finding> {
    let in_group = |volume: &&Volume| volume.tags.group() == Some(ours);
    let volume = bound_to_zones(survey).find(in_group);
    let may_cross = volume.is_none() && sets(survey).iter().flatten().any(in_group);
    if group.zones.len() < 2 || may_cross {
        return Vec::new();
    }
    let (name, zone) = (&group.name, volume.map_or(&group.zones[0], |volume| &volume.zone));
    let message = format!(
        "{name} spans {}, so a replacement may start where the volume cannot be attached. Tag the volumes {PREFIX}cross-zone=true, or keep it to a subnet in {zone}, with another Auto Scaling group for each other zone that has volumes.",
        list(&group.zones)
    );
    vec![Severity::Problem.of(name, Code::WrongZone, message).fixed_by(format!(
        "aws autoscaling update-auto-scaling-group --auto-scaling-group-name {} --availability-zones {zone} --vpc-zone-identifier SUBNET",
        quoted(name)
    ))]
}

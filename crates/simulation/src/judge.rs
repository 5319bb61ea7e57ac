//! What must be true once the faults have stopped and everything has come to rest. The numbers are the promises'.

use std::collections::BTreeSet;

use ebs_handoff::model::{Action, ActionKind, AutoJob, Code, Job, Outcome, Reason, ReleaseKind, Report, VolumeReport};
use sandbox::{Breach, Execution};

use super::script::Script;
use crate::world::{GROUP, Reported, World, to_place};

const TEMPORARY: &str = "ebs-handoff:temporary";

#[derive(Default)]
struct Failures(Vec<String>);

impl Failures {
    fn add_if(&mut self, condition: bool, what: impl FnOnce() -> String) {
        self.0.extend(condition.then(what));
    }
}

pub fn report(execution: &Execution) -> Option<Report> {
    serde_json::from_str(execution.output.as_ref().or(execution.cause.as_ref())?).ok()
}

/// What holds in any world. The referee has watched 1, 2, 3 and 6 all along, and IAM has watched 8.
pub fn at_rest(world: &World) -> Vec<String> {
    at_rest_after(world, world.verdict().broken)
}

fn at_rest_after(world: &World, breaches: Vec<Breach>) -> Vec<String> {
    world.functions.raise_panic();
    let mut failures = Failures(breaches.iter().map(Breach::to_string).chain(world.verdict().denied).collect());
    failures.add_if(!world.leases().is_empty(), || "a lease is left".to_owned());
    for action in world.lifecycle_actions() {
        failures.add_if(action.result.is_none() || action.timed_out, || format!("a hook was left hanging: {action:?}"));
    }
    let changes = world.changes();
    for run in world.executions().iter().filter(|run| run.status != "ABORTED") {
        let Some(report) = report(run) else {
            failures.0.push(format!("{} is {}, with no report", run.name, run.status));
            continue;
        };
        let commanded = || {
            changes
                .iter()
                .any(|call| call.error.is_none() && call.params["Comment"] == format!("ebs-handoff {}", run.name))
        };
        // A source may be terminated, and another tool may then take its volume.
        let beyond_us = |each: &VolumeReport| {
            let homeless = each.from.0.as_ref().is_none_or(|home| world.state(home.as_str()) == "terminated");
            homeless && each.now.0.as_ref().is_none_or(|now| !world.tags(now.as_str()).contains_key(GROUP))
        };
        let astray = report.volumes.iter().any(|each| each.now != each.from && !beyond_us(each));
        // A standby is guarded before it is found unable to take a set.
        let claims = matches!(Job::parse_text(&run.input), Ok(Job::Auto(AutoJob::Claim { .. })));
        let refused = report.outcome == Outcome::Refused && !claims;
        failures.add_if(refused && commanded(), || format!("4: {} was refused, but gave orders", run.name));
        failures.add_if(report.outcome == Outcome::RolledBack && astray, || {
            format!("5: {} left a volume astray", run.name)
        });
    }
    new_volumes(world, &mut failures);
    failures.0
}

fn new_volumes(world: &World, failures: &mut Failures) {
    let (snapshots, mut marks) = (world.snapshots(), BTreeSet::new());
    for (id, snapshot) in &snapshots {
        let mark = world.tags(id).remove(TEMPORARY);
        failures.add_if(mark.is_some() == snapshot.deleted.is_none(), || {
            format!("{id} was leaked, or was not ours to delete")
        });
        failures.add_if(mark.is_some_and(|mark| !marks.insert(mark)), || format!("{id} was made by a retry"));
    }
    // An execution that is aborted at its very end has no output, but has published its report.
    let published =
        world.published().into_iter().filter_map(|event| serde_json::from_value(event["detail"].clone()).ok());
    let reports: Vec<Report> = world.reports("").into_iter().chain(published).collect();
    let told: BTreeSet<String> =
        reports.iter().flat_map(|report| &report.volumes).map(|each| each.volume.to_string()).collect();
    for (id, origin) in world.origins() {
        let (contents, marked) = (world.contents(&id), world.tags(&id).contains_key(TEMPORARY));
        let written = contents.lines() > contents.inherited();
        if !world.exists(&id) {
            failures.add_if(written, || format!("3: {id} was written to, and deleted"));
            continue;
        }
        let known = told.contains(&id) || world.holder(&id).is_some();
        failures.add_if(marked || !known, || format!("{id} was leaked"));
        let is_copy = world.source_snapshot(&id).is_some_and(|snapshot| world.tags(&snapshot).contains_key(TEMPORARY));
        let behind = world.contents(&origin).lines() != contents.inherited();
        failures.add_if(is_copy && written && behind, || format!("2: both {origin} and its copy {id} were written to"));
    }
    for call in world.changes().iter().filter(|call| call.action == "DeleteVolume") {
        let made = call.params["VolumeId"].as_str().is_some_and(|id| world.origins().contains_key(id));
        failures.add_if(!made, || format!("3: {} was to be deleted", call.params["VolumeId"]));
    }
}

pub(super) async fn random_world(world: &World, script: &Script) -> Vec<String> {
    let mut breaches = world.verdict().broken;
    breaches.retain(
        |breach| !matches!(breach, Breach::BareStart { instance, volume, .. } if is_unreached(world, instance, volume)),
    );
    let mut failures = Failures(at_rest_after(world, breaches));
    let forced = !world.verdict().forced.is_empty();
    failures.add_if(forced && !script.force_allowed, || "1: a detach was forced without leave".to_owned());
    let mut ended: Vec<_> =
        world.executions().into_iter().filter_map(|run| Some((run.stopped, report(&run)?))).collect();
    ended.sort_by_key(|(at, _)| *at);
    let reports: Vec<Report> = ended.into_iter().map(|(_, report)| report).collect();
    for report in reports.iter().filter(|report| report.outcome == Outcome::Stuck) {
        failures.add_if(!script.excuses(report), || format!("stuck, though every fault has passed: {}", report.text()));
    }
    let mut serving = None;
    for n in 0..script.volumes.len() {
        serving = serving.or(family(world, script, n, &reports, &mut failures));
    }
    if let Some((volume, host)) = serving.filter(|_| failures.0.is_empty()) {
        let before = world.changes().len();
        let again = report(&world.machine.run(&to_place(&volume, &host)).await).map(|report| report.outcome);
        let changed = again != Some(Outcome::Unchanged) || world.changes().len() > before;
        failures.add_if(changed, || format!("7: asking again for {volume} on {host} was {again:?}"));
    }
    failures.0
}

/// The volume left a guest that could be given no guard, a report has said so, and the guest was started for another.
fn is_unreached(world: &World, host: &str, volume: &str) -> bool {
    let says = |warning: &Reason| {
        warning.code == Code::SourceUntouched && is_about(warning, host) && is_about(warning, volume)
    };
    let stands_for_it = |each: &VolumeReport| each.replaces.as_ref().unwrap_or(&each.volume).as_str() == volume;
    let starts_it = |step: &Action| step.kind == Some(ActionKind::StartInstance) && step.subject == host;
    let started_for_it = |report: &Report| {
        report.steps.iter().any(starts_it)
            && report.volumes.iter().any(|each| stands_for_it(each) && each.to.to_string() == host)
    };
    let reports = world.reports("");
    reports.iter().any(|report| report.warnings.iter().any(says)) && !reports.iter().any(started_for_it)
}

/// A run may leave a source stopped, with whatever else is on it, if it says so.
fn is_left_stopped(world: &World, host: &str) -> bool {
    let says = |warning: &Reason| warning.code == Code::LeftStopped && is_about(warning, host);
    world.state(host) == "stopped" && world.reports("").iter().flat_map(|report| &report.warnings).any(says)
}

fn is_about(warning: &Reason, id: &str) -> bool {
    warning.about.iter().any(|resource| resource.to_string() == id)
}

/// Judges volume `n` and those made from it. Returns one that is in service, if its whole world is at ease.
fn family(
    world: &World,
    script: &Script,
    n: usize,
    reports: &[Report],
    failures: &mut Failures,
) -> Option<(String, String)> {
    let (path, service, members) = (format!("/data{n}"), format!("app{n}"), script.family(n));
    let about = |report: &&Report| report.volumes.iter().any(|each| members.contains(&each.volume.to_string()));
    let reports: Vec<&Report> = reports.iter().filter(about).collect();
    let stuck = reports.iter().any(|report| report.outcome == Outcome::Stuck);
    // A source that was stopped or forced could be given no guard, and the report has said so.
    let unguarded = reports.iter().any(|report| {
        report.warns("source-untouched")
            || report.volumes.iter().any(|each| each.release.is_some_and(|release| release != ReleaseKind::Clean))
    });
    let holders: Vec<Option<String>> = members.iter().map(|volume| world.holder(volume)).collect();
    for host in world
        .instances()
        .iter()
        .filter(|host| world.state(host) == "running" && !holders.contains(&Some((*host).clone())))
    {
        let reached = || !members.iter().any(|volume| is_unreached(world, host, volume));
        failures.add_if(world.runs(host, &service) && script.has_held(host, n, &reports) && reached(), || {
            format!("6: {service} runs on {host} without its volume")
        });
        let (listed, spared) = (world.fstab(host).contains(&path), stuck || unguarded || script.harmed.contains(host));
        failures.add_if(listed && !spared, || format!("5: the fstab of {host} still has {path}"));
        let starts =
            !spared && script.has_held(host, n, &reports) && world.guest(host, |guest| guest.start_service(&service));
        failures.add_if(starts, || format!("6: {service} is free to start on {host} without its volume"));
    }
    let mut serving = None;
    for (volume, holder) in members.iter().zip(&holders) {
        failures
            .add_if(world.contents(volume).lost() > 0 && !script.writes_at_risk, || format!("{volume} has lost lines"));
        let Some(host) =
            holder.as_ref().filter(|host| !stuck && **host != script.outsider && !is_left_stopped(world, host))
        else {
            continue;
        };
        let mounted = world.guest(host, |guest| guest.mounted(&path)).as_ref() == Some(volume);
        failures.add_if(!mounted, || format!("{volume} is on {host}, but not mounted"));
        let runs = world.runs(host, &service);
        failures.add_if(mounted && !runs && !script.may_be_down(), || {
            format!("{volume} is on {host}, but {service} is down")
        });
        serving = serving.or((runs && script.harmed.is_empty()).then(|| (volume.clone(), host.clone())));
    }
    let last = reports.iter().rfind(|report| report.outcome != Outcome::Refused);
    let lost_host = reports.is_empty() || !script.harmed.is_empty();
    let parked = last.is_some_and(|report| report.volumes.iter().any(|each| each.now.0.is_none()));
    let adrift = holders.iter().all(Option::is_none) && !stuck && !parked && !lost_host && !script.aborted;
    failures.add_if(adrift, || format!("{} is detached, though nobody asked for that", members[0]));
    serving.filter(|_| !script.may_be_down())
}

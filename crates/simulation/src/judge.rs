//! What must be true once the faults have stopped and everything has come to rest. The numbers are the promises'.

use std::collections::BTreeSet;

use ebs_handoff::model::{AutoJob, Job, Outcome, Report, VolumeReport};
use sandbox::{Breach, Execution};

use crate::world::{GROUP, World};

const TEMPORARY: &str = "ebs-handoff:temporary";

#[derive(Default)]
pub(crate) struct Failures(pub Vec<String>);

impl Failures {
    pub fn add_if(&mut self, condition: bool, what: impl FnOnce() -> String) {
        self.0.extend(condition.then(what));
    }
}

pub fn report(execution: &Execution) -> Option<Report> {
    serde_json::from_str(execution.output.as_ref().or(execution.cause.as_ref())?).ok()
}

/// An execution that is aborted at its very end has no output, but has published its report.
pub fn published_report(world: &World, execution: &Execution) -> Option<Report> {
    let event = world.published().into_iter().find(|event| event["resources"][0] == execution.arn)?;
    serde_json::from_value(event["detail"].clone()).ok()
}

/// What holds in any world. The referee has watched 1, 2, 3 and 6 all along, and IAM has watched 8.
pub fn at_rest(world: &World) -> Vec<String> {
    at_rest_after(world, world.verdict().broken, &BTreeSet::new())
}

/// `recalled` are the originals that a person has put back into service after they were copied.
pub(crate) fn at_rest_after(world: &World, breaches: Vec<Breach>, recalled: &BTreeSet<String>) -> Vec<String> {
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
    new_volumes(world, recalled, &mut failures);
    failures.0
}

fn new_volumes(world: &World, recalled: &BTreeSet<String>, failures: &mut Failures) {
    let (snapshots, mut marks) = (world.snapshots(), BTreeSet::new());
    for (id, snapshot) in &snapshots {
        let mark = world.tags(id).remove(TEMPORARY);
        failures.add_if(mark.is_some() == snapshot.deleted.is_none(), || {
            format!("{id} was leaked, or was not ours to delete")
        });
        failures.add_if(mark.is_some_and(|mark| !marks.insert(mark)), || format!("{id} was made by a retry"));
    }
    let executions = world.executions();
    let reports: Vec<Report> =
        executions.iter().filter_map(|run| report(run).or_else(|| published_report(world, run))).collect();
    let told: BTreeSet<String> =
        reports.iter().flat_map(|report| &report.volumes).map(|each| each.volume.to_string()).collect();
    let changes = world.changes();
    for (id, origin) in world.origins().into_iter().filter(|(id, _)| !world.is_made_by_hand(id)) {
        let (contents, marked) = (world.contents(&id), world.tags(&id).contains_key(TEMPORARY));
        let written = contents.lines() > contents.inherited();
        if !world.exists(&id) {
            let by_us = changes.iter().any(|call| call.action == "DeleteVolume" && call.params["VolumeId"] == id);
            failures.add_if(written && by_us, || format!("3: {id} was written to, and deleted"));
            continue;
        }
        let known = told.contains(&id) || world.holder(&id).is_some();
        failures.add_if(marked || !known, || format!("{id} was leaked"));
        let is_copy = world.source_snapshot(&id).is_some_and(|snapshot| world.tags(&snapshot).contains_key(TEMPORARY));
        let behind = world.contents(&origin).lines() != contents.inherited();
        failures.add_if(is_copy && written && behind && !recalled.contains(&origin), || {
            format!("2: both {origin} and its copy {id} were written to")
        });
    }
    for call in changes.iter().filter(|call| call.action == "DeleteVolume") {
        let made = call.params["VolumeId"]
            .as_str()
            .is_some_and(|id| world.origins().contains_key(id) && !world.is_made_by_hand(id));
        failures.add_if(!made, || format!("3: {} was to be deleted", call.params["VolumeId"]));
    }
}

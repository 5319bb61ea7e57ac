//! A world's story in words.

use std::fmt::Write;
use std::time::SystemTime;

use ebs_handoff::model::{ActionKind, AutoJob, Job};
use sandbox::Execution;

use super::judge;
use crate::world::World;

/// The kind of its job, and how it ended.
pub fn outcome(run: &Execution) -> (&'static str, String) {
    let report = judge::report(run);
    let copied = report.iter().flat_map(|report| &report.steps).any(|step| step.kind == Some(ActionKind::Snapshot));
    let kind = match Job::parse_text(&run.input) {
        _ if copied => "cross-zone",
        Ok(Job::Recover(_)) => "recover",
        Ok(Job::Auto(AutoJob::Adopt { .. })) => "adopt",
        Ok(Job::Auto(AutoJob::Guard { .. })) => "guard",
        Ok(Job::Auto(AutoJob::Evacuate { .. })) => "evacuate",
        Ok(Job::Auto(AutoJob::Claim { .. })) => "claim",
        Ok(Job::Auto(AutoJob::Follow { .. })) => "follow",
        Ok(Job::Handoff(request)) if request.moves.iter().any(|entry| entry.snapshot.is_some()) => "restore",
        _ => "request",
    };
    (kind, report.map_or(run.status.to_lowercase(), |report| report.outcome.to_string()))
}

/// `lines` are what was done to it.
pub fn of(world: &World, mut lines: Vec<(SystemTime, String)>, began: SystemTime) -> String {
    for call in
        world.calls().iter().filter(|call| call.changing || call.error.is_some() || call.action == "StartExecution")
    {
        let keys = ["DocumentName", "InstanceIds", "InstanceId", "VolumeId", "SnapshotId", "Device", "Force", "name"];
        let subjects = keys.iter().map(|key| &call.params[key]).filter(|value| !value.is_null());
        let subjects: Vec<String> = subjects.map(|value| value.to_string().replace(['"', '[', ']'], "")).collect();
        let error = call.error.as_deref().unwrap_or_default();
        lines.push((call.at, format!("  {} {} {} {error}", call.caller, call.action, subjects.join(" "))));
    }
    for run in world.executions() {
        lines.extend(run.stopped.map(|at| (at, format!("{} ends {}", run.name, outcome(&run).1))));
    }
    lines.sort_by_key(|(at, _)| *at);
    let mut out = String::new();
    for (at, line) in lines {
        let _ =
            writeln!(out, "{:>8.1} {}", at.duration_since(began).unwrap_or_default().as_secs_f64(), line.trim_end());
    }
    for run in world.executions() {
        let report = judge::report(&run).map_or(format!("{}\n", run.status), |report| report.to_string());
        let _ = write!(out, "\n{} {}\n{report}", run.name, run.input);
    }
    out
}

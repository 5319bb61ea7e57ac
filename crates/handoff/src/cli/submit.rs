//! Starts a run, after showing its plan to whoever is there to see it.

use super::follow::{self, Progress};
use super::session::{Answer, Session};
use crate::model::{Code, Job, Outcome, Recovery, Report, Request, Result, RunId};

pub async fn with_consent(session: &Session<'_>, job: &Job, yes: bool) -> Answer<u8> {
    let (console, mut progress) = (session.console, Progress::new(session));
    let mut job = job.clone();
    if console.terminal.attended && !session.common.json && !yes && !job.dry_run() {
        let mut plan = submit(session, &dry(&job), &mut progress).await?;
        if has_nothing_to_do(&job, &plan) {
            plan.outcome = Outcome::Unchanged;
        }
        if plan.outcome != Outcome::Planned {
            return Ok(progress.conclude(&plan));
        }
        console.say("The plan:");
        Progress::new(session).steps(&plan.steps);
        if plan.steps.is_empty() {
            console.say("  change nothing but the ledger");
        }
        console.say(&plan.remarks());
        if !console.confirm("Go ahead?").await {
            console.aside("Nothing was changed.");
            return Ok(Outcome::Refused.exit_code());
        }
        if let Job::Handoff(Request { plan: confirmed, .. }) | Job::Recover(Recovery { plan: confirmed, .. }) = &mut job
        {
            *confirmed = plan.plan;
        }
    }
    let report = submit(session, &job, &mut progress).await?;
    Ok(progress.conclude(&report))
}

fn dry(job: &Job) -> Job {
    match job.clone() {
        Job::Handoff(request) => Job::Handoff(Request { dry_run: true, ..request }),
        Job::Recover(recovery) => Job::Recover(Recovery { dry_run: true, ..recovery }),
        _ => unreachable!("consent is asked only for handoffs and recoveries"),
    }
}

/// A recovery with no steps still lifts a quarantine, and a run that must wait for another may then find work to do.
fn has_nothing_to_do(job: &Job, plan: &Report) -> bool {
    let waits = plan.warnings.iter().any(|warning| warning.code == Code::Busy);
    matches!(job, Job::Handoff(_)) && plan.outcome == Outcome::Planned && plan.steps.is_empty() && !waits
}

pub async fn submit(session: &Session<'_>, job: &Job, progress: &mut Progress<'_>) -> Result<Report> {
    let (aws, machine) = (session.aws, &session.stack().await?.machine);
    let name = format!("cli-{}-{:06x}", aws.now().to_string().replace(['-', ':'], ""), aws.random() >> 40);
    let id = RunId::of_execution(&name);
    // Before the call, since Ctrl-C does not take a call back.
    session.running.replace(if job.dry_run() { None } else { Some(id.clone()) });
    aws.start_execution(machine, &name, job).await.inspect_err(|_| drop(session.running.take()))?;
    if !session.common.json && !job.dry_run() {
        session.console.aside(&format!("Started the run {name}."));
    }
    follow::to_the_end(session, &id, progress).await
}

//! Watches a run. Its steps come from the ledger, and its end from Step Functions.

use std::time::Duration;

use super::names;
use super::session::{Answer, CliError, Session, explain};
use crate::aws::execution_arn;
use crate::model::{
    Action, Code, Error, Report, Result, RunId, Step, Time, VolumeId, abridged, margin, minutes, printable,
};
use crate::ops::execution::{Ending, Watcher};
use crate::ops::ledger;
use crate::run::Run;
use crate::run::describe;

pub async fn run(session: &Session<'_>, text: &str) -> Answer<u8> {
    let id = find(session, text.trim()).await?;
    session.running.replace(Some(id.clone()));
    if !session.common.json {
        session.console.aside(&format!("Following the run {id}."));
    }
    let mut progress = Progress::new(session);
    let report = to_the_end(session, &id, &mut progress).await?;
    Ok(progress.conclude(&report))
}

async fn find(session: &Session<'_>, text: &str) -> Answer<RunId> {
    let (aws, table, id) = (session.aws, &session.stack().await?.table, RunId::of_execution(text));
    if ledger::run(aws, table, &id).await?.value.is_some() {
        return Ok(id);
    }
    let volume = match names::volume(session, text).await {
        Err(CliError::Refused(reasons)) if reasons.iter().all(|reason| reason.code == Code::NotFound) => {
            let message =
                format!("No run or volume is named {:?}. ebs-handoff status shows the runs under way.", abridged(text));
            return Err(Code::NotFound.because(message).into());
        }
        volume => volume?,
    };
    let mut record = session.record(&volume).await?;
    let none = || Code::NotFound.because(format!("{volume} has had no run. Start one with ebs-handoff move."));
    let latest = record.lease.or(record.runs.pop()).ok_or_else(none)?;
    // An interrupted run has no report of its own.
    Ok(ledger::last_recovery(aws, table, &latest).await?.map_or(latest, |run| run.id()))
}

pub async fn to_the_end(session: &Session<'_>, id: &RunId, progress: &mut Progress<'_>) -> Result<Report> {
    let (aws, stack) = (session.aws, session.stack().await?);
    let arn = execution_arn(&stack.machine, id.as_str());
    let mut watcher = Watcher::new(aws, &arn, Duration::from_millis(250));
    loop {
        watcher.pause().await;
        let (ending, stored) = futures::join!(watcher.look(), ledger::run(aws, &stack.table, id));
        // Progress is a courtesy, so a ledger that cannot be read does not end the wait.
        let run = stored.ok().and_then(|stored| stored.value);
        if let Some(run) = &run {
            progress.update(run, aws.now());
        }
        let stored_report = run.as_ref().and_then(whole_report);
        let result = match (ending, stored_report) {
            // Step Functions forgets an execution after 90 days, and an old run's report needs no wait for it.
            (Ok(None), Some(report)) if run.as_ref().is_some_and(|run| run.waited(aws.now()) > minutes(5)) => {
                Ok(report)
            }
            (Ok(None), _) => continue,
            (_, Some(report)) => Ok(report),
            (Ok(Some(Ending::Report(report))), None) => Ok(*report),
            (Ok(Some(Ending::NoReport(how))), None) => {
                let volume = run.and_then(|run| run.handoff.volumes().pop_first());
                let recover = format!("ebs-handoff recover {} --back", volume.as_ref().map_or("VOL", VolumeId::as_str));
                let message = format!(
                    "The run {id} ended with no report ({how}). To finish it, run: {}",
                    session.suggest(&recover)
                );
                Err(Error::Setup(message))
            }
            (lost, None) => {
                let why = lost.err().map_or("it cannot be found.".to_owned(), |error| explain(&error));
                let message =
                    format!("The run goes on, but cannot be followed: {why} Then run: {}", command(session, id));
                return Err(Error::Setup(message));
            }
        };
        session.running.take();
        return result;
    }
}

/// With every step, where the execution's own report has had to merge some.
fn whole_report(run: &Run) -> Option<Report> {
    Some(Report { steps: run.history.clone(), ..run.report.clone()? })
}

pub fn command(session: &Session<'_>, id: &RunId) -> String {
    session.suggest(&format!("ebs-handoff follow {id}"))
}

/// What to say on Ctrl-C.
pub fn farewell(session: &Session<'_>) -> String {
    match &*session.running.borrow() {
        Some(id) => format!("The run goes on in AWS. To watch it again, run:\n  {}", command(session, id)),
        None => "Interrupted. No handoff was started.".to_owned(),
    }
}

/// Prints one run's steps as they end, and then its report. With `--json` it prints the report alone.
pub struct Progress<'a> {
    session: &'a Session<'a>,
    printed: usize,
}

impl<'a> Progress<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        Self { session, printed: 0 }
    }

    /// Prints those that have not been printed yet.
    pub fn steps(&mut self, steps: &[Action]) {
        for step in steps.iter().skip(self.printed) {
            self.session.console.say_hanging(&step.to_string(), margin(step.step, step.at_ms).len());
            self.printed += 1;
        }
    }

    fn update(&mut self, run: &Run, now: Time) {
        if !self.session.common.json {
            if !run.dry_run() {
                self.steps(&run.history);
            }
            self.session.console.passing(&doing(run, now));
        }
    }

    /// Returns the exit code.
    pub fn conclude(mut self, report: &Report) -> u8 {
        let session = self.session;
        session.show(report, |report| {
            self.steps(&report.steps);
            session.console.say(&report.summary());
        });
        report.outcome.exit_code()
    }
}

/// The step under way, and for how long the services have been down.
fn doing(run: &Run, now: Time) -> String {
    let handoff = &run.handoff;
    let under_way = run.plan.ready_tasks().filter(|planned| planned.id.kind.step() == run.step());
    let first = under_way.flat_map(|planned| describe::task(&planned.task, &run.plan, handoff)).next();
    let words = match (&first, run.step()) {
        (Some(action), _) => &action.action,
        (None, Step::Tidy) => "clean up",
        (None, Step::Copy) => "put the new volumes in place",
        (None, Step::Finish) => "write the report",
        (None, Step::Quiesce) => "keep asking the silent guest, until force is due",
        (None, _) if handoff.is_going_back() => "plan the way back",
        (None, _) if run.dry_run() || !run.leases.volumes.is_empty() => "check everything, and plan",
        (None, _) if run.is_recovery() && run.waiting_for.is_some() => {
            "wait for the run, or for its automatic recovery"
        }
        (None, _) => "wait for its turn",
    };
    let down = match (handoff.outage_from, handoff.outage_to, &run.report) {
        (Some(from), None, None) => format!("(down for {}s) ", now.since(from).as_secs()),
        _ => String::new(),
    };
    let at_ms = Some(now.since(run.began).as_millis() as u64);
    format!("{}... {down}{}", margin(run.step(), at_ms), printable(words))
}

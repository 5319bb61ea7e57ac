//! Completes the run's lifecycle hooks; records what it has learnt, gives up its leases and stores its report, in
//! one transaction; and then publishes the report.

use std::time::Duration;

use crate::model::{Code, Error, Job, Leases, Notice, Outcome, Records, Report, Result, seconds};
use crate::ops::{PassResult, StepContext, ledger, lifecycle};
use crate::run::{Event, Phase};
use crate::run::{lease, remember, report};

/// After this, a report is no longer held up by a service that fails. The state machine retries for longer.
const PATIENCE: Duration = seconds(20);

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    // The run gets here early only if `prepare` has kept failing, and then nothing else can be done for it.
    cx.on(Event::DeadEnd);
    cx.on(Event::CleanedUp);
    let report = match cx.run.report.clone() {
        Some(report) => report,
        None => close(cx).await?,
    };
    if matches!(cx.run.handoff.course().phase(), Phase::Reporting(_)) {
        let published = publish(cx, &report).await;
        if let Some(error) = unless_worth_a_retry(cx, published)? {
            tracing::error!(%error, "the report was not published");
        }
        cx.on(Event::Published);
        cx.save().await?;
    }
    Ok(())
}

/// Fails with an error that is worth the state machine's retry, and returns one that is not.
fn unless_worth_a_retry(cx: &StepContext<'_>, result: Result<()>) -> Result<Option<Error>> {
    match result {
        Err(error) if error.is_transient() && cx.waited() < PATIENCE => Err(error),
        result => Ok(result.err()),
    }
}

async fn close(cx: &mut StepContext<'_>) -> Result<Report> {
    let outcome = cx.run.outcome().expect("a dead end leaves every run with an outcome");
    let completed = match cx.run.handoff.hook_result(outcome) {
        Some(result) => lifecycle::complete_hooks(cx, result).await,
        None => Ok(()),
    };
    if let Some(error) = unless_worth_a_retry(cx, completed)? {
        cx.run.warn(Code::AwsError, format!("The lifecycle hook was not completed, and will time out: {error}"));
    }
    // A run that failed may not know where its volumes are. The report is owed even if EC2 will not say.
    if matches!(outcome, Outcome::Refused | Outcome::Stuck)
        && let Ok(volumes) = cx.aws.volumes(&cx.run.handoff.volumes()).await
    {
        cx.run.handoff.note_volumes(&volumes);
    }
    let report = report::of(&cx.run, outcome);
    let mut records = cx.records(&cx.run.leases).await?;
    remember::run(&cx.run, outcome, &mut records, cx.now());
    commit_report(cx, &report, records).await?;
    Ok(report)
}

/// Stores the report, and gives up the leases in these records.
pub(super) async fn commit_report(cx: &mut StepContext<'_>, report: &Report, mut records: Records) -> Result<()> {
    let mut run = cx.run.clone();
    run.report = Some(report.clone());
    run.leases = Leases::default();
    lease::assign(&mut records, &run.leases, &run.id());
    cx.commit(run, ledger::record_items(&records)).await
}

async fn publish(cx: &StepContext<'_>, report: &Report) -> Result<()> {
    let run = &cx.run;
    let published = cx.aws.publish_report(&run.execution.arn, report).await;
    let is_news = run.job.as_ref().is_some_and(Job::is_automatic) && !run.handoff.trial.is_old_news;
    if report.outcome == Outcome::Stuck || (report.outcome.is_failure() && is_news) {
        let purpose = run.handoff.auto_job.as_ref().map_or(String::new(), |job| format!(", which was to {job},"));
        let text = format!("The run {}{purpose} has failed.\n\n{report}\nExecution: {}\n", run.id(), run.execution.arn);
        let notice = Notice { subject: format!("{} is {}", run.id(), report.outcome), text };
        cx.aws.notify(&cx.stack.topic, &notice).await?;
    }
    published
}

//! One invocation of a step's function.
//!
//! The run lives in the ledger, so the payload says only which run is meant. An invocation repeats its step's pass for a
//! while, then tells the state machine which function is next and how long to wait for it.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use tracing::Instrument;

use super::function::{self, Function};
use super::lost;
use crate::model::{Code, Error, Job, Report, Result, RunId, Step, Time, seconds};
use crate::ops::{Context, StepContext, StepError, Wait, WaitMode, ledger, lifecycle};
use crate::run::pace;
use crate::run::{Execution, Run};

/// Well inside the function's timeout, with room for a slow last pass.
const INVOCATION: Duration = seconds(30);
/// Longer pauses are cheaper in a Wait state.
const LONGEST_SLEEP: Duration = seconds(2);
/// Hooks need their heartbeats, and a terminating instance must be noticed in time.
const LONGEST_PERIOD: Duration = seconds(8);
/// Errors from AWS that are further apart than this are counted apart.
const ERROR_GAP: Duration = seconds(20);

#[derive(Debug, Deserialize)]
pub struct Payload {
    execution: Execution,
    #[serde(default)]
    redriven: bool,
    /// Whether `prepare` has stored the run. It is given to `prepare` and `finish`; the others never come first.
    #[serde(default)]
    begun: bool,
    /// The execution's input, for `prepare`. It stays text, so that no input can make the payload unreadable.
    #[serde(default, deserialize_with = "even_null")]
    request: Option<Box<RawValue>>,
    crash: Option<Crash>,
}

/// An input of `null` is a request like any other, and is refused.
fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(deserializer).map(Some)
}

/// A function that failed in all the state machine's tries.
#[derive(Debug, Deserialize)]
struct Crash {
    step: Step,
    error: String,
    cause: String,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Response {
    Next { next: Step, wait: u64 },
    Report(Report),
}

pub async fn handle(function: Function, context: &Context, payload: Payload) -> Result<Response> {
    let step = function.step;
    let span = tracing::info_span!("step", run = %RunId::of_execution(&payload.execution.arn), %step);
    let response = invoke(function, context, payload).instrument(span.clone()).await;
    span.in_scope(|| match &response {
        Ok(Response::Next { next, wait }) => tracing::info!(%next, wait),
        Ok(Response::Report(report)) => tracing::info!(outcome = %report.outcome, outage_ms = report.outage_ms),
        Err(error) => tracing::error!(%error),
    });
    response
}

async fn invoke(function: Function, context: &Context, payload: Payload) -> Result<Response> {
    let step = function.step;
    let (mut cx, is_new) = open(context, &payload).await?;
    if payload.redriven || cx.run.recovered_by.is_some() {
        let message = "This execution was interrupted, and what it had checked is out of date. It does nothing more. Start a new one.";
        return Ok(match step {
            Step::Finish => Response::Report(Report::refusal(vec![Code::Interrupted.because(message)])),
            _ => Response::Next { next: Step::Finish, wait: 0 },
        });
    }
    let comes_first = !payload.begun && (step == Step::Prepare || payload.crash.is_some());
    match step {
        // Only `prepare` is given the request, which names the volumes to report on.
        Step::Prepare | Step::Finish if is_new && !comes_first => lost::close(&mut cx).await?,
        _ if is_new && !comes_first => return Ok(Response::Next { next: Step::Prepare, wait: 0 }),
        _ => {}
    }
    if let Some(crash) = payload.crash {
        note_crash(&mut cx, step, &crash);
    }
    cx.run.advance(cx.aws.now());
    if step == Step::Finish {
        if let Err(StepError::Aws(error)) = (function.pass)(&mut cx).await {
            return Err(error);
        }
        return Ok(Response::Report(cx.run.report.expect("finish has closed the run")));
    }
    let (began, mut wait) = (cx.now(), 0);
    while wait == 0 && cx.run.function() == step && cx.now().since(began) < INVOCATION {
        wait = pass(function, &mut cx).await?;
    }
    cx.save().await?;
    Ok(Response::Next { next: cx.run.function(), wait })
}

/// Also returns whether the ledger lacks the run.
async fn open<'a>(context: &'a Context, payload: &Payload) -> Result<(StepContext<'a>, bool)> {
    let id = RunId::of_execution(&payload.execution.arn);
    let saved = ledger::run(&context.aws, &context.stack.table, &id).await?;
    match saved.value.clone() {
        Some(run) if run.execution == payload.execution => return Ok((StepContext::new(context, run, saved), false)),
        Some(earlier) if earlier.may_need_recovery() => {
            return Err(Error::Ledger(format!("an earlier run named {id} is unfinished. Use another name")));
        }
        _ => {}
    }
    let (now, job) = (context.aws.now(), Job::parse_text(payload.request.as_deref().map_or("null", RawValue::get)));
    let mut run = Run::new(payload.execution.clone(), job.clone().ok(), now);
    if let Err(reason) = job
        && payload.request.is_some()
        && !payload.begun
    {
        run.fail(reason.into(), now);
    }
    Ok((StepContext::new(context, run, saved), true))
}

fn note_crash(cx: &mut StepContext<'_>, step: Step, crash: &Crash) {
    let Crash { step: crashed, error, cause } = crash;
    let reason =
        Code::FunctionFailed.because(format!("The {crashed} function kept failing: {error}: {cause}. See its log."));
    if step == Step::Finish && cx.run.outcome().is_none() {
        cx.run.reasons.push(reason);
    } else if cx.run.function() == *crashed {
        cx.run.fail(reason.into(), cx.aws.now());
    }
}

/// One pass and the pause after it. Returns the seconds of a pause that is left to the state machine.
async fn pass(function: Function, cx: &mut StepContext<'_>) -> Result<u64> {
    let (step, began) = (cx.run.step(), cx.now());
    lifecycle::heartbeat(cx).await;
    let (mut result, wait) = match (function.pass)(cx).await {
        Err(StepError::NotYet(wait)) => (Ok(()), wait),
        result => (result, Wait::default()),
    };
    let stays = cx.run.step() == step && (step == Step::Prepare || cx.run.plan.next_step() == Some(step));
    cx.run.visit.handed_to = if stays { function::waiter(&cx.run, cx.now()) } else { None };
    // Only a step that is waiting here anyway has time for this.
    if result.is_ok() && stays && cx.run.function() == function.step {
        result = lifecycle::yield_to_evacuations(cx).await.map_err(StepError::from);
    }
    conclude(cx, result)?;
    cx.passes += 1;
    // The next step saves before it acts, so a step that has ended need not.
    if cx.run.step() != step || cx.run.function() != function.step {
        return Ok(0);
    }
    let pause = pause(cx, began, wait);
    let until = cx.now() + pause;
    cx.save().await?;
    if pause > LONGEST_SLEEP && wait.mode != WaitMode::InFunction {
        return Ok(pause.as_secs());
    }
    tokio::time::sleep(until.since(cx.now())).await;
    Ok(0)
}

/// Tells the run how the pass ended.
fn conclude(cx: &mut StepContext<'_>, result: Result<(), StepError>) -> Result<()> {
    let (now, run) = (cx.now(), &mut cx.run);
    match result {
        Ok(()) | Err(StepError::NotYet(_)) => {
            run.visit.aws_errors_since.take_if(|(_, last)| now.since(*last) > ERROR_GAP);
            run.advance(now);
        }
        Err(StepError::Failed(failure)) => {
            failure.reasons.iter().for_each(|reason| tracing::warn!(code = %reason.code, reason = reason.message));
            run.fail(failure, now);
        }
        Err(StepError::Aws(error)) => {
            // After a conflict, the run in memory may no longer be the ledger's. The state machine's retry reads it again.
            let Some(fault) = error.fault() else { return Err(error) };
            tracing::warn!(%error);
            let first = run.visit.aws_errors_since.map_or(now, |(first, _)| first);
            run.visit.aws_errors_since = Some((first, now));
            if now.since(first) >= pace::patience_with(fault, run) {
                run.fail(Code::AwsError.because(format!("In the {} step, {error}", run.step())).into(), now);
            }
        }
    }
    Ok(())
}

/// After a pass that began at this time.
fn pause(cx: &StepContext<'_>, began: Time, wait: Wait) -> Duration {
    let back_off = match cx.run.visit.aws_errors_since {
        Some((first, last)) => cx.aws.jitter(last.since(first).min(LONGEST_PERIOD)),
        None => Duration::ZERO,
    };
    let longest = if wait.mode == WaitMode::Urgent { LONGEST_SLEEP } else { LONGEST_PERIOD };
    let period = pace::period(&cx.run, cx.waited()).min(longest);
    period.saturating_sub(cx.now().since(began)).max(back_off).max(wait.at_least)
}

//! Joins the steps to the Lambda runtime.

use ebs_handoff::aws::Aws;
use ebs_handoff::model::{Error, Metrics, Outcome};
use ebs_handoff::ops::{Context, Stack};
use ebs_handoff::steps::function::Function;
use ebs_handoff::steps::terraform::{self, ApplyError};
use ebs_handoff::steps::{self, Payload, Response};
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};

pub async fn serve_step(function: Function) -> Result<(), lambda_runtime::Error> {
    let context = &context().await?;
    let handler = |event: LambdaEvent<Payload>| async move {
        let response = steps::handle(function, context, event.payload).await.map_err(diagnose)?;
        if let Response::Report(report) = &response {
            emit(context, &Metrics::of_run(report));
        }
        Ok::<_, Diagnostic>(response)
    };
    lambda_runtime::run(service_fn(handler)).await
}

pub async fn serve_dispatch() -> Result<(), lambda_runtime::Error> {
    let context = &context().await?;
    let handler = |event: LambdaEvent<serde_json::Value>| async move {
        steps::dispatch(context, &event.payload).await.map(|metrics| emit(context, &metrics)).map_err(diagnose)
    };
    lambda_runtime::run(service_fn(handler)).await
}

/// CloudWatch finds metrics only at the top level of a line, so they bypass the logger. The machine has the stack's name.
fn emit(context: &Context, metrics: &Metrics) {
    let stack = context.stack.machine.rsplit(':').next().unwrap_or_default();
    if let Some(line) = metrics.line(stack, context.aws.now()) {
        println!("{line}");
    }
}

pub async fn serve_terraform() -> Result<(), lambda_runtime::Error> {
    let context = &context().await?;
    let handler = |event: LambdaEvent<terraform::Invocation>| async move {
        terraform::handle(context, event.payload).await.map_err(|failure| {
            let name = match &failure {
                ApplyError::Run(report) if report.outcome == Outcome::Refused => "Refused",
                ApplyError::Run(report) if report.outcome == Outcome::RolledBack => "RolledBack",
                ApplyError::Run(_) => "Stuck",
                ApplyError::StillRunning(_) => "StillRunning",
                ApplyError::Interrupted(..) => "Interrupted",
                ApplyError::Error(error) => return diagnose(error.clone()),
            };
            Diagnostic { error_type: name.to_owned(), error_message: failure.to_string() }
        })
    };
    lambda_runtime::run(service_fn(handler)).await
}

async fn context() -> Result<Context, Error> {
    lambda_runtime::tracing::init_default_subscriber();
    Ok(Context { aws: Aws::new(&aws_config::load_from_env().await, fastrand::u64(..)), stack: Stack::from_env()? })
}

/// Without this, the error's name in an execution's history would be a Rust type.
fn diagnose(error: Error) -> Diagnostic {
    let name = match error {
        Error::Aws { .. } => "AwsError",
        Error::Conflict => "LedgerConflict",
        Error::Ledger(_) => "LedgerUnreadable",
        Error::Setup(_) => "BadSetup",
    };
    Diagnostic { error_type: name.to_owned(), error_message: error.to_string() }
}

//! Serves `infra/terraform/attachment`: starts or rejoins a run, waits for it, and fails when it fails.
//!
//! The provider saves the new input of an update even when the update fails, and would never try it again. So nothing
//! is done in an update. The module places volumes by an invocation that it replaces on every change, and releases them
//! by one that it deletes.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::aws::{Status, execution_arn};
use crate::model::{
    Error, Job, Leases, MoveRequest, Outcome, Owned, Records, Report, Request, Result, RunId, Time, VolumeId,
    bad_request, minutes, seconds,
};
use crate::ops::execution::{Ending, Watcher};
use crate::ops::{Context, kin, ledger};
use crate::plan::kin::Standing;
use crate::plan::members::Sets;

/// Lambda ends an invocation at 15 minutes, and its message would not say that the run goes on.
const PATIENCE: Duration = minutes(14);

#[derive(Debug, Deserialize)]
pub struct Invocation {
    /// `ATTACHMENT/REVISION`. The first part lasts as long as the module does, and the second changes with its inputs.
    owner: String,
    /// The request that places the volumes, also when they are to be released.
    request: Box<RawValue>,
    #[serde(default)]
    skip_destroy: bool,
    /// The provider adds this where `lifecycle_scope` is `CRUD`.
    tf: Option<Lifecycle>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
enum Lifecycle {
    Create,
    Update,
    Delete,
}

/// Why an apply must fail.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("{}", .0.reasons.iter().map(|reason| reason.message.as_str()).collect::<Vec<_>>().join(" "))]
    Run(Box<Report>),
    #[error("The run {0} is taking longer than Lambda can wait, and goes on. Apply again to wait for it.")]
    StillRunning(RunId),
    #[error("The run {0} ended with no report ({1}). It will be recovered. Apply again to start a new one.")]
    Interrupted(RunId, String),
    #[error(transparent)]
    Error(#[from] Error),
}

pub async fn handle(context: &Context, invocation: Invocation) -> Result<Report, ApplyError> {
    let began = context.aws.now();
    let Invocation { owner, request, skip_destroy, tf } = invocation;
    let refusal = |reason| ApplyError::Run(Box::new(Report::refusal(vec![reason])));
    let Job::Handoff(mut request) = Job::parse_text(request.get()).map_err(refusal)? else {
        return Err(refusal(bad_request("it must have a list of moves")));
    };
    let as_written = serde_json::to_string(&(&owner, &request)).expect("a request is plain data");
    kin::redirect(&context.aws, &context.stack.table, &mut request.moves, Standing::Always).await?;
    let asked = Owned { owner, succeeds: Vec::new(), request };
    let unchanged = Ok(Report::new(Outcome::Unchanged, Vec::new()));
    let (purpose, owned) = match tf {
        Some(Lifecycle::Update) => return unchanged,
        Some(Lifecycle::Create) if is_placed(context, &asked).await? => return unchanged,
        Some(Lifecycle::Delete) if skip_destroy => return unchanged,
        Some(Lifecycle::Delete) => ("release", release(asked)),
        Some(Lifecycle::Create) | None => ("place", with_leftovers(context, asked).await?),
    };
    let digest = Sha256::digest(as_written);
    let arn = start_or_rejoin(context, &format!("terraform-{purpose}-{digest:.16x}"), &Job::Owned(owned)).await?;
    wait(context, &arn, began).await
}

async fn records(context: &Context, volumes: BTreeSet<VolumeId>) -> Result<Records> {
    ledger::records(&context.aws, &context.stack.table, &Leases::of_volumes(volumes)).await
}

/// True of a create that follows the placing invocation, and false if someone has replaced the releasing one alone.
async fn is_placed(context: &Context, Owned { owner, request, .. }: &Owned) -> Result<bool> {
    let records = records(context, request.volumes()).await?;
    Ok(records.volumes.values().all(|record| record.value.owner.as_ref() == Some(owner)))
}

fn release(mut owned: Owned) -> Owned {
    for entry in &mut owned.request.moves {
        *entry = take_off(entry.volume.clone(), entry);
    }
    owned
}

/// Takes a volume off the instance that `placing` is for.
fn take_off(volume: VolumeId, placing: &MoveRequest) -> MoveRequest {
    MoveRequest { from: placing.to.0.clone(), ..MoveRequest::new(volume, None) }
}

/// Also takes off what earlier revisions put on the instance, so that changing a volume is one swap, with one rollback.
async fn with_leftovers(context: &Context, mut owned: Owned) -> Result<Owned> {
    let placing = owned.request.moves[0].clone();
    let instances = context.aws.instances(&placing.to.0.iter().cloned().collect()).await?;
    let attached = instances.values().flat_map(|instance| &instance.attachments).map(|at| at.volume.clone());
    let mut leftovers = records(context, attached.collect()).await?.volumes;
    leftovers.retain(|id, record| {
        let is_ours = record.value.owner.as_ref().is_some_and(|theirs| attachment(theirs) == attachment(&owned.owner));
        is_ours && !names(&owned.request, id)
    });
    if leftovers.is_empty() {
        return Ok(owned);
    }
    // A volume that came along as a member of a set stays as long as its set does.
    let named = owned.request.volumes();
    let kin = kin::gather(&context.aws, &context.stack.table, named.clone()).await?;
    let sets = Sets::new(&kin, &[]);
    for (id, record) in leftovers {
        if !named.iter().any(|mate| sets.are_mates(mate, &id)) {
            owned.request.moves.push(take_off(id, &placing));
            owned.succeeds.extend(record.value.owner);
        }
    }
    Ok(owned)
}

fn attachment(owner: &str) -> &str {
    owner.split_once('/').map_or(owner, |(attachment, _)| attachment)
}

fn names(request: &Request, volume: &VolumeId) -> bool {
    request.moves.iter().any(|entry| entry.volume == *volume)
}

/// Tries are numbered, so that all who ask the same meet in one execution, and a try that has ended is never the answer.
async fn start_or_rejoin(Context { aws, stack }: &Context, stem: &str, job: &Job) -> Result<String> {
    let mut number = 1;
    loop {
        let name = format!("{stem}-{number}");
        let arn = execution_arn(&stack.machine, &name);
        match aws.execution(&arn).await? {
            Status::Closed { .. } => number += 1,
            Status::Running => return Ok(arn),
            Status::Unknown => return aws.start_execution(&stack.machine, &name, job).await,
        }
    }
}

async fn wait(Context { aws, .. }: &Context, arn: &str, began: Time) -> Result<Report, ApplyError> {
    let (id, mut watcher) = (RunId::of_execution(arn), Watcher::new(aws, arn, seconds(1)));
    while aws.now().since(began) < PATIENCE {
        watcher.pause().await;
        match watcher.look().await? {
            None => {}
            Some(Ending::Report(report)) if report.outcome.is_failure() => return Err(ApplyError::Run(report)),
            Some(Ending::Report(report)) => return Ok(*report),
            Some(Ending::NoReport(how)) => return Err(ApplyError::Interrupted(id, how)),
            Some(Ending::NotFound) => break,
        }
    }
    Err(ApplyError::StillRunning(id))
}

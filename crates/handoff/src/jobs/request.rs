//! The jobs that name their volumes: a request, one from Terraform, and a `target` tag.

use std::collections::BTreeMap;

use crate::model::tags::TARGET;
use crate::model::typed::OrNone;
use crate::model::{Code, Findings, InstanceId, Leases, Limits, MoveRequest, Owned, Request, Volume, VolumeId};
use crate::ops::{PassResult, StepContext, Wait, observe, succession};
use crate::plan::requests;
use crate::run::Transfer;
use crate::run::patience::DOUBT;

type Volumes = BTreeMap<VolumeId, Volume>;

pub async fn plain(cx: &mut StepContext<'_>, mut request: Request, found: &mut Findings) -> PassResult<Volumes> {
    found.warnings.extend(succession::redirect(cx.aws, &cx.stack.table, &mut request.moves).await?);
    set_transfers(cx, &request, found).await
}

/// Drops the detaches that a later request has overtaken.
pub async fn owned(cx: &mut StepContext<'_>, owned: Owned, found: &mut Findings) -> PassResult<Volumes> {
    let Owned { owner, succeeds: mut owners, mut request } = owned;
    found.warnings.extend(succession::redirect(cx.aws, &cx.stack.table, &mut request.moves).await?);
    owners.push(owner.clone());
    let detaches = request.moves.iter().filter(|entry| entry.to.0.is_none());
    let of = Leases::of_volumes(detaches.map(|entry| entry.volume.clone()));
    let (volumes, records) = futures::try_join!(cx.aws.volumes(&of.volumes), cx.records(&of))?;
    request.moves.retain(|entry| {
        entry.to.0.is_some() || requests::may_take_away(entry, &owners, volumes.get(&entry.volume), &records, found)
    });
    cx.run.handoff.owner = Some(owner);
    set_transfers(cx, &request, found).await
}

/// Does as the tag said, unless it has another value by now.
pub async fn tagged(
    cx: &mut StepContext<'_>,
    volume: &VolumeId,
    target: &OrNone<InstanceId>,
    found: &mut Findings,
) -> PassResult<Volumes> {
    let seen = cx.aws.volumes(&[volume.clone()].into()).await?.remove(volume);
    let tags = seen.map(|seen| seen.tags).unwrap_or_default();
    if tags.text(&TARGET).is_none() || tags.get(&TARGET).as_ref() == Some(target) {
        let moves = vec![MoveRequest::new(volume.clone(), target.0.clone())];
        return plain(cx, Request { moves, ..Request::default() }, found).await;
    }
    if cx.waited() > DOUBT {
        cx.run.warn(Code::Superseded, format!("The target tag of {volume} is no longer {target}."));
        cx.run.drop_job(cx.aws.now());
    }
    Wait::default().end_pass()
}

async fn set_transfers(cx: &mut StepContext<'_>, request: &Request, found: &mut Findings) -> PassResult<Volumes> {
    let mut volumes = observe::with_mates(cx.aws, &cx.stack.table, request).await?;
    let handoff = &mut cx.run.handoff;
    handoff.transfers = requests::moves(request, &volumes, found).into_iter().map(Transfer::new).collect();
    volumes.retain(|id, _| handoff.transfer(id).is_some());
    handoff.limits = requests::limits(request, &volumes.values().collect::<Vec<_>>(), Limits::default(), found);
    Ok(volumes)
}

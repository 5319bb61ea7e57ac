//! The jobs that name their volumes: a request, one from Terraform, and a `target` tag.

use crate::model::tags::TARGET;
use crate::model::typed::OrNone;
use crate::model::{Code, Findings, InstanceId, Limits, MoveRequest, Owned, Request, VolumeId, Volumes};
use crate::ops::{PassResult, StepContext, Wait, kin};
use crate::plan::kin::{Kin, Standing};
use crate::plan::members::Sets;
use crate::plan::requests;
use crate::run::Transfer;
use crate::run::patience::DOUBT;

pub async fn plain(cx: &mut StepContext<'_>, mut request: Request, found: &mut Findings) -> PassResult<Volumes> {
    let kin = gather(cx, &request).await?;
    found.warnings.extend(kin.redirect(&mut request.moves, Standing::IfClear));
    Ok(set_transfers(cx, &request, kin, found))
}

/// Drops the detaches that a later request has overtaken.
pub async fn owned(cx: &mut StepContext<'_>, owned: Owned, found: &mut Findings) -> PassResult<Volumes> {
    let Owned { owner, succeeds: mut owners, mut request } = owned;
    let kin = gather(cx, &request).await?;
    found.warnings.extend(kin.redirect(&mut request.moves, Standing::Always));
    owners.push(owner.clone());
    request.moves.retain(|entry| {
        entry.to.0.is_some()
            || requests::may_take_away(entry, &owners, kin.volumes.get(&entry.volume), &kin.records, found)
    });
    cx.run.handoff.owner = Some(owner);
    Ok(set_transfers(cx, &request, kin, found))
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

async fn gather(cx: &StepContext<'_>, request: &Request) -> PassResult<Kin> {
    let shown = cx.run.handoff.neighbours.links.iter().map(|link| link.other.clone());
    Ok(kin::gather(cx.aws, &cx.stack.table, request.volumes().into_iter().chain(shown).collect()).await?)
}

fn set_transfers(cx: &mut StepContext<'_>, request: &Request, kin: Kin, found: &mut Findings) -> Volumes {
    let handoff = &mut cx.run.handoff;
    let sets = Sets::new(&kin, &handoff.neighbours.links);
    let transfer = |entry: MoveRequest| Transfer { member: sets.member(&entry.volume), ..Transfer::new(entry) };
    handoff.transfers = requests::moves(request, &kin.volumes, &sets, found).into_iter().map(transfer).collect();
    let mut volumes = kin.volumes;
    volumes.retain(|id, _| handoff.transfer(id).is_some());
    handoff.limits = requests::limits(request, &volumes.values().collect::<Vec<_>>(), Limits::default(), found);
    volumes
}

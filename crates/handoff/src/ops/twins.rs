//! Finds the disk on a target that has the same file system UUID as a copy that comes there. A guest can tell that only
//! of a volume that it is to mount, so this goes by where the copy came from.

use std::collections::{BTreeMap, BTreeSet};

use super::StepContext;
use crate::model::{Cloud, Details, Leases, Resource, Result, VolumeId};
use crate::run::Transfer;

/// By the volume of each move that has one.
pub async fn find(cx: &StepContext<'_>, cloud: &Cloud, details: &Details) -> Result<BTreeMap<VolumeId, VolumeId>> {
    let mut twins = BTreeMap::new();
    for transfer in &cx.run.handoff.transfers {
        twins.extend(twin_of(cx, cloud, details, transfer).await?.map(|twin| (transfer.volume().clone(), twin)));
    }
    Ok(twins)
}

async fn twin_of(
    cx: &StepContext<'_>,
    cloud: &Cloud,
    details: &Details,
    transfer: &Transfer,
) -> Result<Option<VolumeId>> {
    let Some(target) = transfer.target().and_then(|id| cloud.instances.get(id)) else { return Ok(None) };
    let stays = |other: &Transfer| other.target() == Some(&target.id) && other.request.snapshot.is_none();
    let attached = target.attachments.iter().map(|at| &at.volume);
    let there: Vec<&VolumeId> = attached.filter(|id| cx.run.handoff.transfer(id).is_none_or(stays)).collect();
    let (id, restored_from) = (transfer.volume(), transfer.request.snapshot.as_ref());
    let source = cloud.volumes.get(id).and_then(|volume| volume.source.as_ref());
    let origin = match (restored_from, source.map(|source| source.parse())) {
        _ if there.contains(&id) => return Ok(None),
        (None, None) => return Ok(None),
        (Some(snapshot), _) => details.snapshots.get(snapshot).and_then(|snapshot| snapshot.volume.parse().ok()),
        (None, Some(Ok(Resource::Snapshot(snapshot)))) => {
            cx.aws.snapshot(&snapshot).await?.and_then(|snapshot| snapshot.volume.parse().ok())
        }
        (None, Some(Ok(Resource::Volume(volume)))) => Some(volume),
        (None, Some(_)) => None,
    };
    let all = there.iter().copied().chain([id]).chain(&origin).cloned();
    let records = cx.records(&Leases::of_volumes(all)).await?;
    let uuids = |id: &VolumeId| -> BTreeSet<String> { records.volume(id).layout.uuids() };
    // Its own UUID counts, once that is known: someone may have changed it.
    let own = Some(uuids(id)).filter(|own| !own.is_empty() && restored_from.is_none());
    let is_twin = |other: &&VolumeId| match (&own, &origin) {
        (Some(own), _) => !own.is_disjoint(&uuids(other)),
        (None, Some(origin)) => origin == *other || !uuids(origin).is_disjoint(&uuids(other)),
        (None, None) => false,
    };
    let mounts_at_boot = |other: &&VolumeId| !records.volume(other).unmounted && !records.volume(other).rescue;
    Ok(there.into_iter().filter(mounts_at_boot).find(is_twin).cloned())
}

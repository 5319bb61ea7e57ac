//! Gathers what the planner needs from EC2 and KMS.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::{StepContext, twins};
use crate::aws::Aws;
use crate::model::{Cloud, Details, Instance, InstanceType, Result, Rung, Snapshot, SnapshotId, Volume, VolumeId};
use crate::plan::replacements;
use crate::run::Transfer;
use crate::run::patience::DOUBT;

pub async fn cloud(cx: &StepContext<'_>) -> Result<Cloud> {
    let (volumes, instances) = (cx.run.handoff.volumes(), cx.run.handoff.instances());
    let (volumes, instances) = futures::try_join!(cx.aws.volumes(&volumes), cx.aws.instances(&instances))?;
    Ok(Cloud { volumes, instances })
}

/// Asked for once in an invocation.
pub async fn details(cx: &mut StepContext<'_>, cloud: &Cloud) -> Result<Details> {
    let scope = cx.run.handoff.resources();
    if let Some((_, details)) = cx.details.as_ref().filter(|(known, _)| *known == scope) {
        return Ok(details.clone());
    }
    let details = fetch(cx, cloud).await?;
    cx.details = Some((scope, details.clone()));
    Ok(details)
}

async fn fetch(cx: &StepContext<'_>, cloud: &Cloud) -> Result<Details> {
    let (aws, handoff) = (cx.aws, &cx.run.handoff);
    let alive: Vec<&Instance> = cloud.instances.values().filter(|instance| !instance.is_gone()).collect();
    let stoppable: &[&Instance] = if handoff.limits.rung >= Rung::Stop { &alive } else { &[] };
    // Once the goal is fixed, the volumes have passed their checks.
    let unchecked: &[Transfer] = if handoff.is_fixed() { &[] } else { &handoff.transfers };
    let leaving = unchecked.iter().filter(|transfer| !transfer.stays_at(cloud.place(transfer.volume())));
    let leaving: Vec<&Volume> = leaving.filter_map(|transfer| cloud.volumes.get(transfer.volume())).collect();

    let mut details = Details { types: instance_types(aws, alive.iter().copied()).await?, ..Details::default() };
    for instance in stoppable {
        if aws.has_stop_protection(&instance.id).await? {
            details.stop_protected.insert(instance.id.clone());
        }
        if let Some(request) = &instance.spot_request
            && !aws.is_stoppable_spot(request).await?
        {
            details.unstoppable_spot.insert(instance.id.clone());
        }
    }

    // Product codes come only through snapshots.
    let restored: Vec<&VolumeId> =
        leaving.iter().filter(|volume| volume.is_a_copy()).map(|volume| &volume.id).collect();
    let coded = try_join_all(restored.iter().map(|id| aws.has_product_code(id)).collect::<Vec<_>>()).await?;
    details.product_codes =
        restored.into_iter().zip(coded).filter(|(_, coded)| *coded).map(|(id, _)| id.clone()).collect();

    // A start attaches every volume of the instance again, so their keys are needed too.
    let on_stoppable =
        stoppable.iter().flat_map(|instance| &instance.attachments).map(|at| at.volume.clone()).collect();
    let on_stoppable = aws.volumes(&on_stoppable).await?;
    for (key, users) in by_key(leaving.into_iter().chain(on_stoppable.values())) {
        if let Some(why) = aws.key_problem(&key, &cx.stack.kms_keys).await? {
            details.bad_keys.extend(users.into_iter().map(|id| (id, why.clone())));
        }
    }

    for id in unchecked.iter().filter_map(|transfer| transfer.request.snapshot.as_ref()) {
        let Some(snapshot) = enrolled_snapshot(cx, id).await? else { continue };
        if let Some(key) = &snapshot.key
            && let Some(why) = aws.key_problem(key, &cx.stack.kms_keys).await?
        {
            details.bad_snapshot_keys.insert(id.clone(), why);
        }
        details.snapshots.insert(id.clone(), snapshot);
    }

    if !handoff.is_fixed() {
        details.twins = twins::find(cx, cloud, &details).await?;
    }

    if unchecked.iter().any(|transfer| replacements::gets_default_key(handoff, cloud, &details, transfer))
        && let Some(key) = aws.imposed_key().await?
    {
        details.bad_default_key = aws.key_problem(&key, &cx.stack.kms_keys).await?;
    }
    Ok(details)
}

/// A snapshot or its tag may be too new to show, so it is asked for again for a moment.
async fn enrolled_snapshot(cx: &StepContext<'_>, id: &SnapshotId) -> Result<Option<Snapshot>> {
    loop {
        let seen = cx.aws.snapshot(id).await?;
        if seen.as_ref().is_some_and(|snapshot| snapshot.tags.group().is_some()) || cx.waited() >= DOUBT {
            return Ok(seen);
        }
        tokio::time::sleep(DOUBT / 4).await;
    }
}

pub fn instance_types<'a>(
    aws: &'a Aws,
    instances: impl Iterator<Item = &'a Instance>,
) -> impl Future<Output = Result<BTreeMap<String, InstanceType>>> + 'a {
    let kinds: BTreeSet<&String> = instances.map(|instance| &instance.kind).collect();
    async move {
        let types = try_join_all(kinds.iter().map(|kind| aws.instance_type(kind)).collect::<Vec<_>>()).await?;
        Ok(kinds.into_iter().cloned().zip(types).collect())
    }
}

/// The encrypted ones among these volumes, by their keys.
pub fn by_key<'a>(volumes: impl Iterator<Item = &'a Volume>) -> BTreeMap<String, Vec<VolumeId>> {
    let mut users: BTreeMap<String, Vec<VolumeId>> = BTreeMap::new();
    for volume in volumes {
        if let Some(key) = &volume.key {
            users.entry(key.clone()).or_default().push(volume.id.clone());
        }
    }
    users
}

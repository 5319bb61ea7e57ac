//! Finds what an id or a Name tag stands for. A name must fit exactly one resource, enrolled or not.

use std::fmt::Display;
use std::str::FromStr;

use futures::future::try_join_all;

use super::session::{Answer, Session};
use crate::aws::Aws;
use crate::model::typed::OrNone;
use crate::model::{Code, InstanceId, Resource, Result, Role, SnapshotId, Volume, VolumeId, bad_request, list};
use crate::ops::kin;

/// An ambiguous name's message lists this many ids.
const MAX_LISTED: usize = 5;
/// EC2's limit for a tag's value.
const LONGEST_TAG: usize = 256;

pub async fn volume(session: &Session<'_>, text: &str) -> Answer<VolumeId> {
    volume_to_restore(session, text, None).await
}

/// With a snapshot that the current volume was restored from, a name means the volume before it, so that asking again
/// changes nothing.
pub async fn volume_to_restore(session: &Session<'_>, text: &str, snapshot: Option<&SnapshotId>) -> Answer<VolumeId> {
    resolve(text, "volume", async |name| current(session, session.aws.volumes_named(name).await?, snapshot).await).await
}

pub async fn volumes(session: &Session<'_>, texts: &[String]) -> Answer<Vec<VolumeId>> {
    try_join_all(texts.iter().map(|text| volume(session, text))).await
}

/// Retired volumes and restored backups have the name of the current one. Outside a group no role is known.
async fn current(
    session: &Session<'_>,
    namesakes: Vec<VolumeId>,
    snapshot: Option<&SnapshotId>,
) -> Result<Vec<VolumeId>> {
    if namesakes.len() < 2 {
        return Ok(namesakes);
    }
    let kin = kin::gather(session.aws, &session.stack().await?.table, namesakes.iter().cloned().collect()).await?;
    let all = || namesakes.iter().filter_map(|id| kin.volumes.get(id));
    let is_outranked = |volume: &&Volume| {
        let is_ahead =
            |other: &Volume| other.role == Role::Current || (volume.role.is_retired() && other.role.is_stranger());
        let mut its_group =
            all().filter(|other| other.tags.group().is_some() && other.tags.group() == volume.tags.group());
        volume.role != Role::Current && its_group.any(is_ahead)
    };
    let meant: Vec<VolumeId> = all().filter(|volume| !is_outranked(volume)).map(|volume| volume.id.clone()).collect();
    let was_restored = |volume: &&Volume| {
        let successor = kin.records.volume(&volume.id).successor;
        successor.is_some_and(|next| snapshot.is_some() && next.snapshot.as_ref() == snapshot && meant == [next.volume])
    };
    Ok(all().find(was_restored).map(|volume| vec![volume.id.clone()]).unwrap_or(meant))
}

pub async fn instance(aws: &Aws, text: &str) -> Answer<InstanceId> {
    resolve(text, "instance", async |name| aws.instances_named(name).await).await
}

/// `none` is the keyword, even if an instance has that name.
pub async fn place(aws: &Aws, text: &str) -> Answer<OrNone<InstanceId>> {
    match text.parse() {
        Ok(place) => Ok(place),
        Err(_) => Ok(OrNone(Some(instance(aws, text).await?))),
    }
}

pub async fn resources(session: &Session<'_>, texts: &[String]) -> Answer<Vec<Resource>> {
    let aws = session.aws;
    let named = async |name: &str| {
        let (volumes, instances) = futures::try_join!(aws.volumes_named(name), aws.instances_named(name))?;
        let volumes = current(session, volumes, None).await?;
        Ok(volumes.into_iter().map(Resource::Volume).chain(instances.into_iter().map(Resource::Instance)).collect())
    };
    try_join_all(texts.iter().map(|text| resolve(text, "volume or instance", &named))).await
}

async fn resolve<Id>(text: &str, kind: &str, named: impl AsyncFn(&str) -> Result<Vec<Id>>) -> Answer<Id>
where
    Id: FromStr<Err = String> + Display,
{
    let not_an_id = match text.parse() {
        Ok(id) => return Ok(id),
        Err(why) => why,
    };
    let name = text.trim();
    let can_be_a_name = (1..=LONGEST_TAG).contains(&name.chars().count());
    let mut found = if can_be_a_name { named(name).await? } else { Vec::new() };
    let meant_as_id =
        !can_be_a_name || ["vol-", "i-", "snap-"].iter().any(|prefix| name.to_lowercase().starts_with(prefix));
    let reason = match found.len() {
        1 => return Ok(found.remove(0)),
        0 if meant_as_id => bad_request(&not_an_id),
        0 => Code::NotFound
            .because(format!("No {kind} has the Name {name:?} in this account and region. Check it, or use the id.")),
        count => Code::AmbiguousName.because(format!(
            "The Name {name:?} is ambiguous: {count} have it ({}{}). Use the id.",
            list(found.iter().take(MAX_LISTED)),
            if count > MAX_LISTED { ", ..." } else { "" }
        )),
    };
    Err(reason.into())
}

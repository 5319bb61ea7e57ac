//! Finds the volumes that matter to a request besides those that it names, however many others there are.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger;
use crate::aws::Aws;
use crate::model::{Leases, MoveRequest, Records, Result, Volume, VolumeId, Volumes};
use crate::plan::kin::{Kin, Standing};
use crate::plan::members::has_tags_of;

pub async fn gather(aws: &Aws, table: &str, named: BTreeSet<VolumeId>) -> Result<Kin> {
    let (mut volumes, mut records) = (Volumes::new(), Records::default());
    let mut groups: BTreeMap<String, Volumes> = BTreeMap::new();
    let mut wanted = named;
    while !wanted.is_empty() {
        let unseen = wanted.iter().filter(|id| !volumes.contains_key(id)).cloned().collect();
        let of = Leases::of_volumes(wanted.clone());
        let (found, more) = futures::try_join!(aws.volumes(&unseen), ledger::records(aws, table, &of))?;
        volumes.extend(found);
        records.volumes.extend(more.volumes);

        let (mut next, mut related, mut unknown) = (BTreeSet::new(), Volumes::new(), Vec::new());
        for id in &wanted {
            let record = records.volume(id);
            next.extend(record.mates.into_iter().chain(record.successor.map(|successor| successor.volume)));
            let Some((volume, group)) = volumes.get(id).and_then(|volume| Some((volume, volume.tags.group()?))) else {
                continue;
            };
            let is_unknown = !record.trusted && record.generation.is_none();
            if volume.tags.set().is_some() || (is_unknown && volume.is_a_copy()) {
                if !groups.contains_key(group) {
                    groups.insert(group.to_owned(), aws.enrolled_volumes(Some(group)).await?);
                }
                let is_related = |other: &&Volume| {
                    let same_set = volume.tags.set().is_some() && other.tags.set() == volume.tags.set();
                    same_set || (is_unknown && (has_tags_of(volume, other) || other.ancestors().contains(id)))
                };
                related
                    .extend(groups[group].values().filter(is_related).map(|other| (other.id.clone(), other.clone())));
            } else if is_unknown {
                unknown.push(id);
            }
        }
        related.extend(aws.volumes_replacing(&unknown).await?);
        next.extend(related.keys().cloned());
        wanted = next.into_iter().filter(|id| !records.volumes.contains_key(id)).collect();
        volumes.extend(related.into_iter().filter(|(id, _)| wanted.contains(id)));
    }
    Ok(Kin::new(volumes, records, aws.now()))
}

/// Sends moves that name a replaced volume on to the one that has its place.
pub async fn redirect(aws: &Aws, table: &str, moves: &mut [MoveRequest], standing: Standing) -> Result<Kin> {
    let kin = gather(aws, table, moves.iter().map(|entry| entry.volume.clone()).collect()).await?;
    kin.redirect(moves, standing);
    Ok(kin)
}

//! Snapshots, and the volumes that are made from them.

use std::collections::BTreeMap;

use aws_sdk_ec2::types as sdk;

use super::Aws;
use super::call::pages;
use super::ec2::tagging;
use super::ec2_read::{filter, tags};
use crate::model::tags::{TEMPORARY, Tags};
use crate::model::{Error, Recipe, Result, RunId, Snapshot, SnapshotId, SnapshotState, Volume, VolumeId};

impl Aws {
    /// By id, since a filter would search every public snapshot too.
    pub async fn snapshot(&self, id: &SnapshotId) -> Result<Option<Snapshot>> {
        let request = self.ec2().describe_snapshots().snapshot_ids(id.as_str());
        match self.call("DescribeSnapshots", || request.clone().send()).await {
            Err(error) if error.is("InvalidSnapshot.NotFound") => Ok(None),
            reply => Ok(reply?.snapshots().iter().find_map(snapshot)),
        }
    }

    pub async fn marked_snapshots(&self, marks: &[&String]) -> Result<Vec<Snapshot>> {
        let mut found = Vec::new();
        for marks in marks.chunks(super::ec2_read::MAX_VALUES) {
            let request = self.ec2().describe_snapshots().owner_ids("self").filters(marked(marks)).max_results(1000);
            let page = |token| async {
                let request = request.clone().set_next_token(token);
                let page = self.call("DescribeSnapshots", || request.clone().send()).await?;
                Ok((page.snapshots().iter().filter_map(snapshot).collect(), page.next_token))
            };
            found.extend(pages(page).await?);
        }
        Ok(found)
    }

    pub async fn marked_volumes(&self, marks: &[&String]) -> Result<BTreeMap<VolumeId, Volume>> {
        if marks.is_empty() { Ok(BTreeMap::new()) } else { self.volumes_by(vec![marked(marks)]).await }
    }

    /// It takes no token, so a repeat would make a second one.
    pub async fn create_snapshot(&self, volume: &VolumeId, tags: &Tags, run: &RunId) -> Result<SnapshotId> {
        let request = self
            .ec2()
            .create_snapshot()
            .volume_id(volume.as_str())
            .description(format!("Temporary, for the ebs-handoff run {run}"))
            .tag_specifications(tagging(sdk::ResourceType::Snapshot, tags));
        let reply = self.call_once("CreateSnapshot", || request.clone().send()).await?;
        reply.snapshot_id().unwrap_or_default().parse().map_err(Error::Setup)
    }

    /// With the token, a repeat makes no second one.
    pub async fn create_volume(&self, recipe: &Recipe<'_>, token: &str) -> Result<VolumeId> {
        let Recipe { snapshot, like, zone, rate, tags } = recipe;
        // EC2 reports these for other types too, and refuses to be told them.
        let has_throughput = like.kind.starts_with("gp3");
        let has_iops = has_throughput || like.kind.starts_with("io");
        let trim = like.trim.map(|on| if on { sdk::TrimOnAttach::Enabled } else { sdk::TrimOnAttach::Disabled });
        let request = self
            .ec2()
            .create_volume()
            .client_token(token)
            .snapshot_id(snapshot.id.as_str())
            .availability_zone(*zone)
            .volume_type(like.kind.as_str().into())
            .size((like.bytes.max(snapshot.bytes) >> 30) as i32)
            .set_iops(like.iops.filter(|_| has_iops))
            .set_throughput(like.throughput.filter(|_| has_throughput))
            .set_trim_on_attach(trim)
            .set_encrypted(like.key.is_some().then_some(true))
            .set_kms_key_id(like.key.clone())
            .set_volume_initialization_rate(rate.map(|rate| rate.0.into()))
            .tag_specifications(tagging(sdk::ResourceType::Volume, tags));
        let reply = self.call_once("CreateVolume", || request.clone().send()).await?;
        reply.volume_id().unwrap_or_default().parse().map_err(Error::Setup)
    }

    /// The key of the account's own with which it encrypts new volumes that ask for none.
    pub async fn imposed_key(&self) -> Result<Option<String>> {
        let ec2 = self.ec2();
        let setting = self.call("GetEbsEncryptionByDefault", || ec2.get_ebs_encryption_by_default().send()).await?;
        if setting.ebs_encryption_by_default != Some(true) {
            return Ok(None);
        }
        let key = self.call("GetEbsDefaultKmsKeyId", || ec2.get_ebs_default_kms_key_id().send()).await?.kms_key_id;
        Ok(key.filter(|key| !key.ends_with("alias/aws/ebs")))
    }

    /// That it is gone already is no error.
    pub async fn delete_snapshot(&self, id: &SnapshotId) -> Result<()> {
        let request = self.ec2().delete_snapshot().snapshot_id(id.as_str());
        match self.call("DeleteSnapshot", || request.clone().send()).await {
            Err(error) if !error.is("InvalidSnapshot.NotFound") => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn delete_volume(&self, id: &VolumeId) -> Result<()> {
        let request = self.ec2().delete_volume().volume_id(id.as_str());
        self.call("DeleteVolume", || request.clone().send()).await.map(drop)
    }
}

fn marked(marks: &[&String]) -> sdk::Filter {
    filter(&format!("tag:{TEMPORARY}"), marks)
}

fn snapshot(seen: &sdk::Snapshot) -> Option<Snapshot> {
    let archived = seen.storage_tier() == Some(&sdk::StorageTier::Archive);
    Some(Snapshot {
        id: seen.snapshot_id()?.parse().ok()?,
        volume: seen.volume_id().unwrap_or_default().to_owned(),
        state: if archived {
            SnapshotState::Archived
        } else {
            seen.state()?.as_str().parse().unwrap_or(SnapshotState::Error)
        },
        bytes: u64::from(seen.volume_size()?.unsigned_abs()) << 30,
        key: seen.kms_key_id().filter(|key| !key.is_empty()).map(str::to_owned),
        tags: tags(seen.tags()),
    })
}

//! Finds resources by a tag that is not the group's.

use super::Aws;
use super::ec2_read::filter;
use crate::model::{InstanceId, Result, VolumeId};

impl Aws {
    pub async fn volumes_named(&self, name: &str) -> Result<Vec<VolumeId>> {
        self.volumes_tagged("Name", Some(name)).await
    }

    pub async fn instances_named(&self, name: &str) -> Result<Vec<InstanceId>> {
        self.instances_tagged("Name", Some(name)).await
    }

    /// With exactly this value, or with any.
    pub async fn volumes_tagged(&self, key: &str, value: Option<&str>) -> Result<Vec<VolumeId>> {
        let found = self.volumes_by(vec![tag_filter(key, value)]).await?.into_values();
        let alive = found.filter(|volume| !volume.is_deleted());
        Ok(alive.filter(|volume| is(volume.tags.0.get(key), value)).map(|volume| volume.id).collect())
    }

    /// A terminated instance keeps its tags for an hour, beside the one that replaced it, and is left out.
    pub async fn instances_tagged(&self, key: &str, value: Option<&str>) -> Result<Vec<InstanceId>> {
        let found = self.instances_by(vec![tag_filter(key, value)]).await?.into_values();
        let alive = found.filter(|instance| !instance.is_gone());
        Ok(alive.filter(|instance| is(instance.tags.0.get(key), value)).map(|instance| instance.id).collect())
    }
}

fn tag_filter(key: &str, value: Option<&str>) -> aws_sdk_ec2::types::Filter {
    match value {
        Some(value) => super::ec2_read::tag_containing(key, value),
        None => filter("tag-key", &[key]),
    }
}

/// The filter also matches longer values.
fn is(theirs: Option<&String>, wanted: Option<&str>) -> bool {
    theirs.is_some_and(|theirs| wanted.is_none_or(|wanted| theirs.trim() == wanted))
}

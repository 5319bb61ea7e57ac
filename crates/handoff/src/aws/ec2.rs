//! Changing EC2. Attach and detach take no client token, so a lost reply is resolved by looking.

use aws_sdk_ec2::types as sdk;

use super::Aws;
use crate::model::tags::Tags;
use crate::model::{Attachment, InstanceId, Resource, Result, Slot, VolumeId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    Plain,
    Forced,
}

impl Manner {
    fn flag(self) -> Option<bool> {
        (self == Self::Forced).then_some(true)
    }
}

impl Aws {
    pub async fn attach(&self, volume: &VolumeId, slot: &Slot) -> Result<()> {
        let request = self
            .ec2()
            .attach_volume()
            .volume_id(volume.as_str())
            .instance_id(slot.instance.as_str())
            .device(slot.device.as_str());
        self.call_once("AttachVolume", || request.clone().send()).await.map(drop)
    }

    /// Always names the instance, so that a late retry cannot hit the volume's next instance. That the volume is
    /// not attached there is no error. It is never retried here, since the proof of release goes stale.
    pub async fn detach(&self, volume: &VolumeId, instance: &InstanceId, manner: Manner) -> Result<()> {
        let request = self
            .ec2()
            .detach_volume()
            .volume_id(volume.as_str())
            .instance_id(instance.as_str())
            .set_force(manner.flag());
        match self.call_now("DetachVolume", || request.clone().send()).await {
            Err(error) if !error.is("IncorrectState") && !error.is("InvalidAttachment.NotFound") => Err(error),
            _ => Ok(()),
        }
    }

    /// Turns DeleteOnTermination off. The value must be given: leaving it out means true.
    pub async fn keep_on_termination(&self, at: &Attachment) -> Result<()> {
        let ebs = sdk::EbsInstanceBlockDeviceSpecification::builder()
            .volume_id(at.volume.as_str())
            .delete_on_termination(false)
            .build();
        let mapping =
            sdk::InstanceBlockDeviceMappingSpecification::builder().device_name(at.device.as_str()).ebs(ebs).build();
        let request =
            self.ec2().modify_instance_attribute().instance_id(at.instance.as_str()).block_device_mappings(mapping);
        self.call("ModifyInstanceAttribute", || request.clone().send()).await.map(drop)
    }

    pub async fn stop_instance(&self, id: &InstanceId, manner: Manner) -> Result<()> {
        let request = self.ec2().stop_instances().instance_ids(id.as_str()).set_force(manner.flag());
        self.call("StopInstances", || request.clone().send()).await.map(drop)
    }

    pub async fn start_instance(&self, id: &InstanceId) -> Result<()> {
        let request = self.ec2().start_instances().instance_ids(id.as_str());
        self.call_once("StartInstances", || request.clone().send()).await.map(drop)
    }

    pub async fn tag(&self, resources: &[Resource], key: &str, value: &str) -> Result<()> {
        let request = self
            .ec2()
            .create_tags()
            .set_resources(Some(ids(resources)))
            .tags(sdk::Tag::builder().key(key).value(value).build());
        self.call("CreateTags", || request.clone().send()).await.map(drop)
    }

    pub async fn untag(&self, resources: &[Resource], key: &str) -> Result<()> {
        let request =
            self.ec2().delete_tags().set_resources(Some(ids(resources))).tags(sdk::Tag::builder().key(key).build());
        self.call("DeleteTags", || request.clone().send()).await.map(drop)
    }
}

fn ids(resources: &[Resource]) -> Vec<String> {
    resources.iter().map(ToString::to_string).collect()
}

pub(super) fn tagging(kind: sdk::ResourceType, tags: &Tags) -> sdk::TagSpecification {
    let tags = tags.0.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build());
    sdk::TagSpecification::builder().resource_type(kind).set_tags(Some(tags.collect())).build()
}

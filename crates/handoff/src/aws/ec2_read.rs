//! Reading EC2. Resources are found by filter, because one unknown id would fail a call that names ids.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use aws_sdk_ec2::types as sdk;

use super::call::pages;
use super::{Aws, time};
use crate::model::tags::{GROUP, REPLACES, Tags};
use crate::model::{
    Attachment, Device, Instance, InstanceId, InstanceType, Link, Power, Result, Role, Volume, VolumeId, VolumeState,
};

/// EC2 takes 200 filter values in a call.
pub(super) const MAX_VALUES: usize = 200;

impl Aws {
    pub async fn volumes(&self, ids: &BTreeSet<VolumeId>) -> Result<BTreeMap<VolumeId, Volume>> {
        let mut found = BTreeMap::new();
        for ids in ids.iter().collect::<Vec<_>>().chunks(MAX_VALUES) {
            found.extend(self.volumes_by(vec![filter("volume-id", ids)]).await?);
        }
        Ok(found)
    }

    /// The volumes of a group, or of all groups.
    pub async fn enrolled_volumes(&self, group: Option<&str>) -> Result<BTreeMap<VolumeId, Volume>> {
        let mut found = self.volumes_by(vec![group_filter(group)]).await?;
        found.retain(|_, volume| in_group(&volume.tags, group));
        Ok(found)
    }

    /// Those whose `replaces` tag names any of these.
    pub async fn volumes_replacing(&self, ids: &[&VolumeId]) -> Result<BTreeMap<VolumeId, Volume>> {
        let mut found = BTreeMap::new();
        for ids in ids.chunks(MAX_VALUES) {
            let patterns: Vec<String> = ids.iter().map(|id| format!("*{id}*")).collect();
            found.extend(self.volumes_by(vec![filter(&format!("tag:{REPLACES}"), &patterns)]).await?);
        }
        Ok(found)
    }

    pub(super) async fn volumes_by(&self, filters: Vec<sdk::Filter>) -> Result<BTreeMap<VolumeId, Volume>> {
        // Without the flag, a managed volume may be hidden and would be reported as unknown.
        let request =
            self.ec2().describe_volumes().set_filters(Some(filters)).include_managed_resources(true).max_results(500);
        let page = |token| async {
            let request = request.clone().set_next_token(token);
            let page = self.call("DescribeVolumes", || request.clone().send()).await?;
            Ok((page.volumes().iter().filter_map(volume).collect(), page.next_token))
        };
        Ok(pages(page).await?.into_iter().map(|volume| (volume.id.clone(), volume)).collect())
    }

    pub async fn instances(&self, ids: &BTreeSet<InstanceId>) -> Result<BTreeMap<InstanceId, Instance>> {
        let mut found = BTreeMap::new();
        for ids in ids.iter().collect::<Vec<_>>().chunks(MAX_VALUES) {
            found.extend(self.instances_by(vec![filter("instance-id", ids)]).await?);
        }
        Ok(found)
    }

    /// The instances of a group, or of all groups.
    pub async fn enrolled_instances(&self, group: Option<&str>) -> Result<BTreeMap<InstanceId, Instance>> {
        let mut found = self.instances_by(vec![group_filter(group)]).await?;
        found.retain(|_, instance| in_group(&instance.tags, group));
        Ok(found)
    }

    pub(super) async fn instances_by(&self, filters: Vec<sdk::Filter>) -> Result<BTreeMap<InstanceId, Instance>> {
        let request = self.ec2().describe_instances().set_filters(Some(filters)).max_results(1000);
        let page = |token| async {
            let request = request.clone().set_next_token(token);
            let page = self.call("DescribeInstances", || request.clone().send()).await?;
            let all = page.reservations().iter().flat_map(sdk::Reservation::instances);
            Ok((all.filter_map(instance).collect(), page.next_token))
        };
        Ok(pages(page).await?.into_iter().map(|instance| (instance.id.clone(), instance)).collect())
    }

    /// DescribeInstances calls every hypervisor Xen, so only the type tells.
    pub async fn instance_type(&self, name: &str) -> Result<InstanceType> {
        let request = self.ec2().describe_instance_types().instance_types(name.into());
        let reply = self.call("DescribeInstanceTypes", || request.clone().send()).await?;
        let Some(info) = reply.instance_types().first() else {
            return Ok(InstanceType { instance_store: true, ..InstanceType::default() });
        };
        let ebs = info.ebs_info();
        Ok(InstanceType {
            xen: info.hypervisor() == Some(&sdk::InstanceTypeHypervisor::Xen),
            instance_store: info.instance_storage_supported().unwrap_or(true),
            max_volumes: ebs.and_then(|ebs| usize::try_from(ebs.maximum_ebs_attachments()?).ok()),
            shared_slots: info.hypervisor() != Some(&sdk::InstanceTypeHypervisor::Xen)
                && ebs.and_then(sdk::EbsInfo::attachment_limit_type) == Some(&sdk::AttachmentLimitType::Shared),
        })
    }

    pub async fn has_stop_protection(&self, id: &InstanceId) -> Result<bool> {
        let request = self
            .ec2()
            .describe_instance_attribute()
            .instance_id(id.as_str())
            .attribute(sdk::InstanceAttributeName::DisableApiStop);
        let reply = self.call("DescribeInstanceAttribute", || request.clone().send()).await?;
        Ok(reply.disable_api_stop().and_then(sdk::AttributeBooleanValue::value).unwrap_or(false))
    }

    pub async fn is_stoppable_spot(&self, spot_request: &str) -> Result<bool> {
        let request = self.ec2().describe_spot_instance_requests().spot_instance_request_ids(spot_request);
        let reply = self.call("DescribeSpotInstanceRequests", || request.clone().send()).await?;
        let stoppable = |spot: &sdk::SpotInstanceRequest| {
            spot.r#type() == Some(&sdk::SpotInstanceType::Persistent) && spot.launch_group().is_none_or(str::is_empty)
        };
        Ok(reply.spot_instance_requests().first().is_some_and(stoppable))
    }

    pub async fn has_product_code(&self, id: &VolumeId) -> Result<bool> {
        let request = self
            .ec2()
            .describe_volume_attribute()
            .volume_id(id.as_str())
            .attribute(sdk::VolumeAttributeName::ProductCodes);
        Ok(!self.call("DescribeVolumeAttribute", || request.clone().send()).await?.product_codes().is_empty())
    }
}

pub(super) fn filter(name: &str, values: &[impl Display]) -> sdk::Filter {
    sdk::Filter::builder().name(name).set_values(Some(values.iter().map(ToString::to_string).collect())).build()
}

/// Matches loosely, since people leave spaces around a tag's value.
pub(super) fn tag_containing(key: &str, text: &str) -> sdk::Filter {
    // A filter value holds 255 characters.
    let literal = text[..text.floor_char_boundary(120)].replace('\\', "\\\\").replace('*', "\\*").replace('?', "\\?");
    filter(&format!("tag:{key}"), &[format!("*{literal}*")])
}

fn group_filter(group: Option<&str>) -> sdk::Filter {
    group.map_or_else(|| filter("tag-key", &[GROUP]), |group| tag_containing(GROUP, group))
}

fn in_group(tags: &Tags, group: Option<&str>) -> bool {
    tags.group().is_some_and(|theirs| group.is_none_or(|group| group == theirs))
}

pub(super) fn tags(tags: &[sdk::Tag]) -> Tags {
    Tags(
        tags.iter()
            .filter_map(|tag| Some((tag.key()?.to_owned(), tag.value().unwrap_or_default().to_owned())))
            .collect(),
    )
}

fn link(state: &str) -> Option<Link> {
    match state {
        "detached" => None,
        "busy" => Some(Link::Detaching),
        state => Some(state.parse().unwrap_or(Link::Attached)),
    }
}

fn volume(seen: &sdk::Volume) -> Option<Volume> {
    let id: VolumeId = seen.volume_id()?.parse().ok()?;
    let attachment = seen.attachments().iter().find_map(|at| {
        Some(Attachment {
            volume: id.clone(),
            instance: at.instance_id()?.parse().ok()?,
            device: Device::reported(at.device()?),
            link: link(at.state()?.as_str())?,
            made: at.attach_time().map(time),
            delete_on_termination: at.delete_on_termination().unwrap_or(false),
        })
    });
    let operator = seen.operator().filter(|operator| operator.managed() == Some(true));
    let owner = seen.attachments().iter().find_map(|at| at.instance_owning_service().or(at.associated_resource()));
    let kind = seen.volume_type().map_or("gp2", sdk::VolumeType::as_str);
    let trim = seen.trim_on_attach().map(|trim| *trim == sdk::TrimOnAttach::Enabled);
    let outpost = seen.outpost_arn().filter(|arn| !arn.is_empty()).map(|_| "on an Outpost");
    Some(Volume {
        id,
        zone: seen.availability_zone()?.to_owned(),
        state: seen.state()?.as_str().parse().unwrap_or(VolumeState::Error),
        bytes: u64::from(seen.size()?.unsigned_abs()) << 30,
        kind: kind.to_owned(),
        iops: seen.iops(),
        throughput: seen.throughput(),
        trim: trim.filter(|trim| *trim != matches!(kind, "gp3a" | "io2a")),
        special: outpost.or(seen.multi_availability_zone_configuration().map(|_| "a Multi-AZ volume")),
        role: Role::Current,
        created: seen.create_time().map(time).unwrap_or_default(),
        attachment,
        multi_attach: seen.multi_attach_enabled().unwrap_or(false),
        manager: operator
            .map(|operator| operator.principal().unwrap_or("another service"))
            .or(owner)
            .map(str::to_owned),
        source: seen
            .snapshot_id()
            .into_iter()
            .chain(seen.source_volume_id())
            .find(|id| !id.is_empty())
            .map(str::to_owned),
        key: seen.kms_key_id().filter(|key| !key.is_empty()).map(str::to_owned),
        tags: tags(seen.tags()),
    })
}

fn instance(seen: &sdk::Instance) -> Option<Instance> {
    let id: InstanceId = seen.instance_id()?.parse().ok()?;
    let attachments = seen.block_device_mappings().iter().filter_map(|mapping| {
        let ebs = mapping.ebs()?;
        Some(Attachment {
            volume: ebs.volume_id()?.parse().ok()?,
            instance: id.clone(),
            device: Device::reported(mapping.device_name()?),
            link: link(ebs.status()?.as_str())?,
            made: ebs.attach_time().map(time),
            delete_on_termination: ebs.delete_on_termination().unwrap_or(false),
        })
    });
    let power = seen.state()?.name()?.as_str().parse().ok()?;
    let reason = seen.state_reason();
    let mut addresses = seen.network_interfaces().iter().filter_map(|interface| interface.association()?.ip_owner_id());
    Some(Instance {
        zone: seen.placement().and_then(sdk::Placement::availability_zone).unwrap_or_default().to_owned(),
        power,
        state_reason: reason.and_then(sdk::StateReason::message).unwrap_or_default().to_owned(),
        launched: seen.launch_time().map(time).unwrap_or_default(),
        kind: seen.instance_type()?.as_str().to_owned(),
        windows: seen.platform().is_some_and(|platform| platform.as_str().eq_ignore_ascii_case("windows")),
        hibernated: power != Power::Running
            && reason.and_then(sdk::StateReason::code).is_some_and(|code| code.contains("Hibernat")),
        root: seen
            .root_device_name()
            .filter(|_| seen.root_device_type() != Some(&sdk::DeviceType::InstanceStore))
            .map(Device::reported),
        attachments: attachments.collect(),
        interfaces: seen.network_interfaces().len(),
        spot_request: seen.spot_instance_request_id().map(str::to_owned),
        borrowed_address: addresses.any(|owner| owner == "amazon"),
        tags: tags(seen.tags()),
        id,
    })
}

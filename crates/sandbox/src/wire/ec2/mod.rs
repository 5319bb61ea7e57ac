//! EC2's actions.

mod create;
mod describe;
mod images;
mod listing;
mod render;

use serde_json::{Value, json};

pub(super) use create::template;

use super::Request;
use super::params::{Params, missing};
use crate::world::World;
use crate::world::error::{Answer, ApiError, refuse};
use crate::world::power::StopOptions;
use crate::world::tags::{self, Tags};

type Handler = fn(&mut World, &Request) -> Answer;

pub fn handle(world: &mut World, request: &Request) -> Answer {
    let handler: Handler = match request.action {
        "RunInstances" => |world, request| create::once(world, "RunInstances", request, create::instances),
        "CreateVolume" => |world, request| create::once(world, "CreateVolume", request, create::volume),
        "CreateSnapshot" => create::snapshot,
        "DescribeSnapshots" => describe::snapshots,
        "DeleteSnapshot" => |world, request| world.delete_snapshot(request.params.need("SnapshotId")?).map(done),
        "CreateLaunchTemplate" => create::launch_template,
        "DescribeInstances" => describe::instances,
        "DescribeInstanceStatus" => describe::instance_status,
        "DescribeVolumes" => describe::volumes,
        "DescribeInstanceTypes" => describe::instance_types,
        "DescribeInstanceAttribute" => describe::instance_attribute,
        "DescribeVolumeAttribute" => describe::volume_attribute,
        "DescribeSpotInstanceRequests" => describe::spot_requests,
        "DescribeImages" => images::describe,
        "DescribeTags" => describe::tags,
        "GetEbsEncryptionByDefault" => |world, _| Ok(json!({"ebsEncryptionByDefault": world.key_by_default.is_some()})),
        "GetEbsDefaultKmsKeyId" => {
            |world, _| Ok(json!({"kmsKeyId": world.key_by_default.as_deref().unwrap_or("alias/aws/ebs")}))
        }
        "DeleteVolume" => |world, request| world.delete_volume(request.params.need("VolumeId")?).map(done),
        "AttachVolume" => attach,
        "DetachVolume" => detach,
        "ModifyInstanceAttribute" => modify_instance,
        "StartInstances" | "StopInstances" | "TerminateInstances" | "RebootInstances" => power,
        "CreateTags" | "DeleteTags" => change_tags,
        _ => return request.unknown(),
    };
    if request.params.flag("DryRun") {
        return Err(
            ApiError::new("DryRunOperation", "Request would have succeeded, but DryRun flag is set.").status(412)
        );
    }
    handler(world, request)
}

fn done((): ()) -> Value {
    json!({"return": true})
}

fn attach(world: &mut World, request: &Request) -> Answer {
    let (volume, instance) = (request.params.need("VolumeId")?, request.params.need("InstanceId")?);
    world.attach(volume, instance, request.params.need("Device")?, request.faults)?;
    Ok(json!(world.attachment(volume, instance).map(|attachment| render::attachment(volume, attachment))))
}

fn detach(world: &mut World, request: &Request) -> Answer {
    let (params, volume) = (request.params, request.params.need("VolumeId")?);
    let instance = world.detach_from(volume, params.text("InstanceId"), params.text("Device"))?;
    world.detach(volume, &instance, params.flag("Force"), request.faults)?;
    Ok(json!(world.attachment(volume, &instance).map(|attachment| render::attachment(volume, attachment))))
}

fn modify_instance(world: &mut World, request: &Request) -> Answer {
    let (params, id) = (request.params, request.params.need("InstanceId")?);
    if world.instance(id)?.state().is_ending() {
        return refuse(
            "IncorrectInstanceState",
            format!("The instance '{id}' is not in a valid state for this operation."),
        );
    }
    let switch = |member: &str, attribute| {
        params
            .at(member)
            .switch("Value")
            .or(params.switch("Value").filter(|_| params.text("Attribute") == Some(attribute)))
    };
    if let Some(value) = switch("DisableApiStop", "disableApiStop") {
        world.instance_mut(id).spec.stop_protected = value;
    } else if let Some(value) = switch("DisableApiTermination", "disableApiTermination") {
        world.instance_mut(id).spec.termination_protected = value;
    } else if params.has("BlockDeviceMapping") {
        modify_mappings(world, id, params)?;
    } else {
        return Err(ApiError::unsupported("this instance attribute"));
    }
    Ok(done(()))
}

fn modify_mappings(world: &mut World, id: &str, params: Params) -> Answer<()> {
    let attached = world.attachments_of(id);
    let mut changes = Vec::new();
    for mapping in params.list("BlockDeviceMapping") {
        let (device, named) = (mapping.need("DeviceName")?, mapping.text("Ebs.VolumeId"));
        let found = attached.iter().find(|(volume, attachment)| {
            attachment.device == device && attachment.state == "attached" && named.is_none_or(|named| named == volume)
        });
        let Some((volume, _)) = found else {
            return refuse("InvalidInstanceAttributeValue", format!("No device is currently mapped at {device}"));
        };
        // Leaving the value out means true.
        changes.push((volume, mapping.switch("Ebs.DeleteOnTermination").unwrap_or(true)));
    }
    for (volume, delete) in changes {
        world.edit_attachment(volume, id, world.now).delete_on_termination = delete;
    }
    Ok(())
}

fn power(world: &mut World, request: &Request) -> Answer {
    let (params, ids) = (request.params, request.params.texts("InstanceId"));
    let before = ids.iter().map(|id| Ok(world.instance(id)?.state())).collect::<Answer<Vec<_>>>()?;
    let skip_shutdown = params.flag("SkipOsShutdown");
    let options = StopOptions { force: params.flag("Force"), hibernate: params.flag("Hibernate"), skip_shutdown };
    let mut changes = Vec::new();
    for (id, before) in ids.into_iter().zip(before) {
        match request.action {
            "StartInstances" => world.start_instance(id, request.faults)?,
            "StopInstances" => world.stop_instance(id, options, request.faults)?,
            "RebootInstances" => world.reboot_instance(id)?,
            _ if world.instances[id].spec.termination_protected => {
                let advice = "Modify its 'disableApiTermination' instance attribute and try again.";
                return refuse("OperationNotPermitted", format!("The instance '{id}' may not be terminated. {advice}"));
            }
            _ => world.terminate_instance(id, skip_shutdown),
        }
        let now = render::state(world.instances[id].state());
        changes.push(json!({"instanceId": id, "previousState": render::state(before), "currentState": now}));
    }
    if changes.is_empty() { Err(missing("InstanceId")) } else { Ok(json!({"instancesSet": changes})) }
}

fn read_tags(params: Params) -> Answer<Tags> {
    let pair = |tag: Params| Ok((tag.need("Key")?.into(), tag.text("Value").unwrap_or_default().into()));
    let given = params.list("Tag").map(pair).collect::<Answer<Tags>>()?;
    tags::check(&given).map(|()| given)
}

fn change_tags(world: &mut World, request: &Request) -> Answer {
    let (params, given) = (request.params, read_tags(request.params)?);
    let mut changes = Vec::new();
    for id in params.texts("ResourceId") {
        world.find(id)?;
        let (reserved, mut own): (Tags, Tags) =
            world.tags[id].latest().tags.clone().into_iter().partition(|(key, _)| key.starts_with("aws:"));
        if request.action == "CreateTags" {
            own.extend(given.clone());
        } else {
            let names = |tag: Params, key: &str, value: &str| {
                tag.text("Key") == Some(key) && tag.text("Value").is_none_or(|only| only == value)
            };
            own.retain(|key, value| !given.is_empty() && !params.list("Tag").any(|tag| names(tag, key, value)));
        }
        tags::check(&own)?;
        changes.push((id, own.into_iter().chain(reserved).collect()));
    }
    for (id, after) in changes {
        world.change_tags(id, |tags| *tags = after);
    }
    Ok(done(()))
}

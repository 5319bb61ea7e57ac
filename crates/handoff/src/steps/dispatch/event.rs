//! Reads an EventBridge event as a trigger.

use aws_lambda_events::cloudwatch_events::ec2::InstanceStateChange;
use aws_lambda_events::cloudwatch_events::tag::TagChangeOnResource;
use aws_lambda_events::eventbridge::EventBridgeEvent;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::auto::Trigger;
use crate::model::tags::{AnySetting, FORMAT, GROUP, TARGET};
use crate::model::{InstanceId, Resource, Result, RunId, Time};

#[derive(Deserialize)]
struct Lifecycle {
    #[serde(rename = "EC2InstanceId")]
    instance: InstanceId,
}

/// Its ARN is irregular, so the id comes from the detail. Whatever the action, the volumes must be released.
#[derive(Deserialize)]
struct SpotWarning {
    #[serde(rename = "instance-id")]
    instance: InstanceId,
}

#[derive(Deserialize)]
struct ExecutionChange {
    #[serde(rename = "executionArn")]
    arn: String,
}

pub fn read(event: &Value) -> Result<Trigger, String> {
    let event: EventBridgeEvent = parse(event)?;
    let at = || event.time.map(|time| Time(time.timestamp_millis().unsigned_abs())).ok_or("it has no time");
    Ok(match event.detail_type.as_str() {
        "Scheduled Event" => Trigger::Sweep,
        "Tag Change on Resource" => {
            let change: TagChangeOnResource = parse(&event.detail)?;
            let arn = event.resources.iter().flatten().next().ok_or("it names no resource")?;
            let keys = [GROUP.to_owned(), TARGET.key(), FORMAT.key()];
            let may_start_run = keys.iter().any(|key| change.changed_tag_keys.contains(key));
            match arn.rsplit('/').next().unwrap_or(arn).parse()? {
                Resource::Snapshot(_) => Trigger::Sweep,
                Resource::Volume(volume) => Trigger::VolumeTags { volume, may_start_run, at: at()? },
                Resource::Instance(instance) => Trigger::Instance(instance),
            }
        }
        "EC2 Instance State-change Notification" => {
            Trigger::Instance(parse::<InstanceStateChange>(&event.detail)?.instance_id.parse()?)
        }
        "EC2 Instance-launch Lifecycle Action" => Trigger::Launching(parse::<Lifecycle>(&event.detail)?.instance),
        "EC2 Instance-terminate Lifecycle Action" => Trigger::Terminating(parse::<Lifecycle>(&event.detail)?.instance),
        "EC2 Spot Instance Interruption Warning" => {
            Trigger::SpotWarning { instance: parse::<SpotWarning>(&event.detail)?.instance, at: at()? }
        }
        "Step Functions Execution Status Change" => {
            Trigger::Closed(RunId::of_execution(&parse::<ExecutionChange>(&event.detail)?.arn))
        }
        other => return Err(format!("the kind {other:?} is not one that is handled")),
    })
}

fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

//! How Auto Scaling groups are set up.

use aws_sdk_autoscaling::types as sdk;

use super::Aws;
use super::call::pages;
use crate::model::tags::Tags;
use crate::model::{Result, ScalingGroup};

impl Aws {
    /// All of the region's, without their hooks.
    pub async fn scaling_groups(&self) -> Result<Vec<ScalingGroup>> {
        let request = self.autoscaling().describe_auto_scaling_groups().max_records(100);
        let page = |token| async {
            let request = request.clone().set_next_token(token);
            let page = self.call("DescribeAutoScalingGroups", || request.clone().send()).await?;
            Ok((page.auto_scaling_groups().iter().filter_map(group).collect(), page.next_token))
        };
        pages(page).await
    }
}

fn group(seen: &sdk::AutoScalingGroup) -> Option<ScalingGroup> {
    let pair = |tag: &sdk::TagDescription| Some((tag.key()?.to_owned(), tag.value().unwrap_or_default().to_owned()));
    let passed_on = seen.tags().iter().filter(|tag| tag.propagate_at_launch() == Some(true));
    Some(ScalingGroup {
        name: seen.auto_scaling_group_name()?.to_owned(),
        zones: seen.availability_zones().to_vec(),
        tags: Tags(seen.tags().iter().filter_map(pair).collect()),
        passed_on: Tags(passed_on.filter_map(pair).collect()),
        hooks: Vec::new(),
    })
}

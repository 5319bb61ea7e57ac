//! Auto Scaling's lifecycle hooks. An action is named by its instance and not by its token, because the token
//! comes only in an event, which may be lost.

use std::collections::BTreeMap;

use aws_sdk_autoscaling::types as sdk;

use super::Aws;
use crate::model::{
    HOOK_PREFIX, HookResult, Hooks, InstanceId, LifecycleHook, LifecycleState, Membership, Result, seconds,
};

impl Aws {
    pub async fn memberships(&self, ids: &[&InstanceId]) -> Result<BTreeMap<InstanceId, Membership>> {
        let mut found = BTreeMap::new();
        // A call takes 50 ids, and a page holds 50 instances.
        for ids in ids.chunks(50) {
            let request = self
                .autoscaling()
                .describe_auto_scaling_instances()
                .set_instance_ids(Some(ids.iter().map(ToString::to_string).collect()));
            let reply = self.call("DescribeAutoScalingInstances", || request.clone().send()).await?;
            found.extend(reply.auto_scaling_instances().iter().filter_map(|member| {
                let (group, state) = (member.auto_scaling_group_name()?.to_owned(), state(member.lifecycle_state()?));
                Some((member.instance_id()?.parse().ok()?, Membership { group, state }))
            }));
        }
        Ok(found)
    }

    pub async fn our_hooks(&self, group: &str) -> Result<Vec<LifecycleHook>> {
        let request = self.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(group);
        let reply = self.call("DescribeLifecycleHooks", || request.clone().send()).await?;
        let ours = |hook: &sdk::LifecycleHook| {
            Some(LifecycleHook {
                name: hook.lifecycle_hook_name().filter(|name| name.starts_with(HOOK_PREFIX))?.to_owned(),
                transition: hook.lifecycle_transition()?.parse().ok()?,
                timeout: seconds(hook.heartbeat_timeout().unwrap_or(3600).unsigned_abs().into()),
            })
        };
        Ok(reply.lifecycle_hooks().iter().filter_map(ours).collect())
    }

    pub async fn heartbeat(&self, instance: &InstanceId, hooks: &Hooks) -> Result<()> {
        for name in &hooks.names {
            let request = self.autoscaling().record_lifecycle_action_heartbeat().auto_scaling_group_name(&hooks.group);
            let request = request.lifecycle_hook_name(name).instance_id(instance.as_str());
            unless_over(self.call("RecordLifecycleActionHeartbeat", || request.clone().send()).await)?;
        }
        Ok(())
    }

    pub async fn complete_hooks(&self, instance: &InstanceId, hooks: &Hooks, result: HookResult) -> Result<()> {
        for name in &hooks.names {
            let request = self
                .autoscaling()
                .complete_lifecycle_action()
                .auto_scaling_group_name(&hooks.group)
                .lifecycle_hook_name(name);
            let request = request.instance_id(instance.as_str()).lifecycle_action_result(result.to_string());
            unless_over(self.call("CompleteLifecycleAction", || request.clone().send()).await)?;
        }
        Ok(())
    }
}

fn state(name: &str) -> LifecycleState {
    match name {
        "Pending" => LifecycleState::Pending,
        "Pending:Wait" => LifecycleState::PendingWait,
        "Pending:Proceed" => LifecycleState::PendingProceed,
        "InService" => LifecycleState::InService,
        "Terminating" => LifecycleState::Terminating,
        "Terminating:Wait" => LifecycleState::TerminatingWait,
        "Terminating:Proceed" | "Terminating:Retained" => LifecycleState::TerminatingProceed,
        "Warmed:Pending:Wait" => LifecycleState::WarmedPendingWait,
        "Warmed:Terminating:Wait" => LifecycleState::WarmedTerminatingWait,
        _ => LifecycleState::Other,
    }
}

/// An action that has ended gives ValidationError.
fn unless_over<T>(reply: Result<T>) -> Result<()> {
    match reply {
        Err(error) if !error.is("ValidationError") => Err(error),
        _ => Ok(()),
    }
}

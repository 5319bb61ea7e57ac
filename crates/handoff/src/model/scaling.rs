//! How an Auto Scaling group is set up.

use std::time::Duration;

use super::tags::Tags;

#[derive(Clone, Debug)]
pub struct ScalingGroup {
    pub name: String,
    pub zones: Vec<String>,
    pub tags: Tags,
    /// Those of its tags that it gives to each new instance.
    pub passed_on: Tags,
    /// Only ours.
    pub hooks: Vec<LifecycleHook>,
}

#[derive(Clone, Debug)]
pub struct LifecycleHook {
    pub name: String,
    pub transition: Transition,
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Transition {
    #[strum(serialize = "autoscaling:EC2_INSTANCE_LAUNCHING")]
    Launching,
    #[strum(serialize = "autoscaling:EC2_INSTANCE_TERMINATING")]
    Terminating,
}

/// How a lifecycle action is completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum HookResult {
    Continue,
    Abandon,
}

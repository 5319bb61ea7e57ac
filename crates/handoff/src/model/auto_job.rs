//! The runs that nobody asks for by hand.

use serde::{Deserialize, Serialize};

use super::typed::OrNone;
use super::{InstanceId, VolumeId};

/// Only lifecycle hooks whose names begin so are ours to complete.
pub const HOOK_PREFIX: &str = "ebs-handoff";

/// A job from `dispatch`. The run checks for itself that it is still due.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum AutoJob {
    /// Do as the `target` tag says.
    Follow { volume: VolumeId, target: OrNone<InstanceId> },
    /// Learn how an instance uses its volumes.
    Adopt { instance: InstanceId },
    /// Write the guards that an instance is owed.
    Guard { instance: InstanceId },
    /// Release a dying instance's volumes.
    Evacuate { instance: InstanceId, hooks: Option<Hooks> },
    /// Give a standby an orphaned set.
    Claim { instance: InstanceId, hooks: Option<Hooks> },
}

/// Our lifecycle hooks that hold an instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hooks {
    pub group: String,
    pub names: Vec<String>,
}

impl AutoJob {
    /// The start of its execution's name.
    pub fn label(&self) -> String {
        match self {
            Self::Follow { volume, .. } => format!("follow-{volume}"),
            Self::Adopt { instance } => format!("adopt-{instance}"),
            Self::Guard { instance } => format!("guard-{instance}"),
            Self::Evacuate { instance, .. } => format!("evacuate-{instance}"),
            Self::Claim { instance, .. } => format!("claim-{instance}"),
        }
    }

    pub fn hooks(&self) -> Option<(&InstanceId, &Hooks)> {
        match self {
            Self::Evacuate { instance, hooks } | Self::Claim { instance, hooks } => Some((instance, hooks.as_ref()?)),
            _ => None,
        }
    }
}

impl std::fmt::Display for AutoJob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Follow { volume, target } => write!(f, "move {volume} to {target}, as its target tag says"),
            Self::Adopt { instance } => write!(f, "adopt the volumes on {instance}"),
            Self::Guard { instance } => write!(f, "guard the services on {instance}"),
            Self::Evacuate { instance, .. } => write!(f, "release the volumes of {instance} before it ends"),
            Self::Claim { instance, .. } => write!(f, "give the standby {instance} an orphaned set"),
        }
    }
}

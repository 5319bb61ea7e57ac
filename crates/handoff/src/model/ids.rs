//! Ids of AWS resources and of runs.

use std::collections::BTreeSet;
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::Result;

macro_rules! id {
    ($name:ident, $variant:ident, $prefix:literal, $what:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, SerializeDisplay, DeserializeFromStr)]
        pub struct $name(String);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let id = text.trim().to_ascii_lowercase();
                match id.strip_prefix($prefix) {
                    Some(hex) if matches!(hex.len(), 8 | 17) && hex.bytes().all(|b| b.is_ascii_hexdigit()) => {
                        Ok(Self(id))
                    }
                    _ => Err(format!("{text:?} is not {} id: write {} and 8 or 17 hex digits", $what, $prefix)),
                }
            }
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&$name> for Resource {
            fn from(id: &$name) -> Self {
                Self::$variant(id.clone())
            }
        }
    };
}

id!(VolumeId, Volume, "vol-", "a volume");
id!(InstanceId, Instance, "i-", "an instance");
id!(SnapshotId, Snapshot, "snap-", "a snapshot");

/// Something that can be enrolled.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, SerializeDisplay, DeserializeFromStr)]
pub enum Resource {
    Volume(VolumeId),
    Instance(InstanceId),
    Snapshot(SnapshotId),
}

impl Resource {
    pub fn split(all: &[Self]) -> (BTreeSet<VolumeId>, BTreeSet<InstanceId>) {
        let (mut volumes, mut instances) = (BTreeSet::new(), BTreeSet::new());
        for resource in all {
            match resource.clone() {
                Self::Volume(id) => volumes.insert(id),
                Self::Instance(id) => instances.insert(id),
                Self::Snapshot(_) => continue,
            };
        }
        (volumes, instances)
    }
}

impl FromStr for Resource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = text.parse().map(Self::Volume).or_else(|_| text.parse().map(Self::Instance));
        let id = id.or_else(|_| text.parse().map(Self::Snapshot));
        id.map_err(|_| {
            format!("{text:?} is not the id of a volume (vol-...), an instance (i-...) or a snapshot (snap-...)")
        })
    }
}

/// A run has the name of its execution.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
pub struct RunId(String);

impl RunId {
    pub fn of_execution(arn: &str) -> Self {
        Self(arn.rsplit(':').next().unwrap_or(arn).to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A fingerprint of a dry run's plan, by which a later request insists on that plan.
#[derive(Clone, Debug, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr)]
#[display("{places:08x}{actions:08x}")]
pub struct PlanId {
    /// Of which volume goes from where to where.
    pub places: u32,
    /// Of all that is done on the way.
    pub actions: u32,
}

impl FromStr for PlanId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match u64::from_str_radix(text.trim(), 16) {
            Ok(both) if text.trim().len() == 16 => Ok(Self { places: (both >> 32) as u32, actions: both as u32 }),
            _ => Err(format!("{text:?} is not the id of a plan: copy the 16 hex digits from a dry run's report")),
        }
    }
}

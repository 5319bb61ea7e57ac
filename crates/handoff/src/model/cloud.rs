//! What EC2 was seen to say.

use std::collections::{BTreeMap, BTreeSet};

use super::tags::Tags;
use super::typed::keywords;
use super::{Device, InstanceId, Rate, Role, SnapshotId, Time, VolumeId};

keywords! {
    Power {
        Pending,
        Running,
        Stopping,
        Stopped,
        ShuttingDown,
        Terminated,
    }
}

keywords! {
    VolumeState { Creating, Available, InUse, Deleting, Deleted, Error }
}

keywords! {
    /// `archived` is a storage tier to EC2, but no volume can be made from it either.
    SnapshotState { Pending, Completed, Error, Recoverable, Recovering, Archived }
}

keywords! {
    /// `busy` counts as detaching, and `detached` as no attachment at all.
    Link {
        Attaching,
        Attached,
        Detaching,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub volume: VolumeId,
    pub instance: InstanceId,
    pub device: Device,
    pub link: Link,
    pub made: Option<Time>,
    pub delete_on_termination: bool,
}

/// Where a volume is to be attached.
#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub instance: InstanceId,
    pub device: Device,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub id: VolumeId,
    pub zone: String,
    pub state: VolumeState,
    pub bytes: u64,
    pub kind: String,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
    /// Whether it offers TRIM, if that is not the default for its type.
    pub trim: Option<bool>,
    /// What it is, if a plain new volume in a zone could not take its place.
    pub special: Option<&'static str>,
    pub created: Time,
    pub attachment: Option<Attachment>,
    pub multi_attach: bool,
    /// The service that manages it.
    pub manager: Option<String>,
    /// The id of the snapshot or the volume that it was made from.
    pub source: Option<String>,
    pub key: Option<String>,
    pub tags: Tags,
    /// `Current` until `note_roles` has compared it with the ledger.
    pub role: Role,
}

impl Volume {
    pub fn is_a_copy(&self) -> bool {
        self.source.is_some()
    }

    pub fn place(&self) -> Option<&InstanceId> {
        self.attachment.as_ref().map(|attachment| &attachment.instance)
    }

    pub fn is_free(&self) -> bool {
        self.state == VolumeState::Available && self.attachment.is_none()
    }

    pub fn is_deleted(&self) -> bool {
        matches!(self.state, VolumeState::Deleting | VolumeState::Deleted)
    }
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: InstanceId,
    pub zone: String,
    pub power: Power,
    /// EC2's words for the last change of state.
    pub state_reason: String,
    /// The time of its latest start.
    pub launched: Time,
    pub kind: String,
    pub windows: bool,
    pub hibernated: bool,
    /// `None` if the root is on instance store.
    pub root: Option<Device>,
    pub attachments: Vec<Attachment>,
    pub interfaces: usize,
    pub spot_request: Option<String>,
    /// It has a public address that a stop gives up.
    pub borrowed_address: bool,
    pub tags: Tags,
}

impl Instance {
    pub fn is_gone(&self) -> bool {
        matches!(self.power, Power::ShuttingDown | Power::Terminated)
    }

    /// Whether it has stopped since it was launched at this time. A stale read may show an earlier stop.
    pub fn has_stopped_since(&self, launched: Time) -> bool {
        self.power == Power::Stopped && self.launched >= launched
    }

    pub fn attachment(&self, volume: &VolumeId) -> Option<&Attachment> {
        self.attachments.iter().find(|attachment| attachment.volume == *volume)
    }
}

#[derive(Clone, Debug, Default)]
pub struct InstanceType {
    pub xen: bool,
    pub instance_store: bool,
    pub max_volumes: Option<usize>,
    /// Each network interface after the first takes a volume's slot.
    pub shared_slots: bool,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub id: SnapshotId,
    pub volume: String,
    pub state: SnapshotState,
    pub bytes: u64,
    pub key: Option<String>,
    pub tags: Tags,
}

/// What a volume is made from, and what it is to be like.
pub struct Recipe<'a> {
    pub snapshot: &'a Snapshot,
    pub like: &'a Volume,
    pub zone: &'a str,
    pub rate: Option<Rate>,
    pub tags: Tags,
}

/// The volumes and instances of a run. One that EC2 does not know is missing.
#[derive(Clone, Debug, Default)]
pub struct Cloud {
    pub volumes: BTreeMap<VolumeId, Volume>,
    pub instances: BTreeMap<InstanceId, Instance>,
}

impl Cloud {
    pub fn attachment(&self, volume: &VolumeId) -> Option<&Attachment> {
        self.volumes.get(volume)?.attachment.as_ref()
    }

    pub fn place(&self, volume: &VolumeId) -> Option<&InstanceId> {
        self.volumes.get(volume)?.place()
    }

    pub fn is_root(&self, volume: &Volume) -> bool {
        let Some(at) = &volume.attachment else { return false };
        let root = self.instances.get(&at.instance).and_then(|instance| instance.root.as_ref());
        root.is_some_and(|root| root.same_slot(&at.device))
    }

    /// EC2 forgets a terminated instance after an hour.
    pub fn power(&self, instance: &InstanceId) -> Power {
        self.instances.get(instance).map_or(Power::Terminated, |instance| instance.power)
    }

    pub fn is_gone(&self, instance: &InstanceId) -> bool {
        self.instances.get(instance).is_none_or(Instance::is_gone)
    }
}

/// What takes calls of its own to learn, and hardly changes during a run.
#[derive(Clone, Debug, Default)]
pub struct Details {
    pub types: BTreeMap<String, InstanceType>,
    /// For each volume that may be attached again, by us or by a start: why its key cannot be used.
    pub bad_keys: BTreeMap<VolumeId, String>,
    /// Those that the request names and that exist.
    pub snapshots: BTreeMap<SnapshotId, Snapshot>,
    pub bad_snapshot_keys: BTreeMap<SnapshotId, String>,
    /// Why the key that the account would give a new volume cannot be used.
    pub bad_default_key: Option<String>,
    /// For a copy that arrives: the volume on its target that has the same file system UUID.
    pub twins: BTreeMap<VolumeId, VolumeId>,
    pub product_codes: BTreeSet<VolumeId>,
    pub stop_protected: BTreeSet<InstanceId>,
    pub unstoppable_spot: BTreeSet<InstanceId>,
}

impl Details {
    pub fn type_of(&self, instance: &Instance) -> InstanceType {
        self.types.get(&instance.kind).cloned().unwrap_or_default()
    }
}

//! What a run knows of the sets that its volumes are in.

use std::collections::BTreeSet;

use crate::model::{InstanceId, MountPoint, Role, Unit, VolumeId};

/// One volume's place among the others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub role: Role,
    /// The other members of its set.
    pub set: Vec<VolumeId>,
    /// The members that are gone, each with the mount point that it had.
    pub missing: Vec<(VolumeId, MountPoint)>,
    /// The run's volumes with which it shares a service or a layer, on its source or on its target.
    pub shares: Vec<VolumeId>,
    /// The volume whose place it takes.
    pub replaces: Option<VolumeId>,
    /// It is retired, and the volume in its place may have the same file system UUID.
    pub may_pass_for_heir: bool,
    /// If it reaches its goal, it is current, whatever its role was.
    pub becomes_current: bool,
    /// A service was running on it when the run looked.
    pub was_serving: bool,
    /// Someone had mounted it to look at it, so what its guest shows is not its usual layout.
    pub was_on_view: bool,
    /// The guards on its source are not those that its services need.
    pub lacks_guards: bool,
}

/// What the sources have shown of their volumes that the request does not name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Neighbours {
    pub asked: BTreeSet<InstanceId>,
    pub links: Vec<Sharing>,
    pub outside: Vec<Outside>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sharing {
    pub one: VolumeId,
    pub other: VolumeId,
    /// With none, they share a volume group, an array or a file system.
    pub service: Option<Unit>,
}

/// A volume that is not in the group, and that a service which follows the run's volume `beside` uses too.
#[derive(Clone, Debug, PartialEq)]
pub struct Outside {
    pub volume: VolumeId,
    pub path: MountPoint,
    pub service: Unit,
    pub beside: VolumeId,
}

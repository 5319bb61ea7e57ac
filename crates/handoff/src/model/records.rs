//! What the ledger keeps about volumes and instances between runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{
    Device, Instance, InstanceId, LONGEST_PAUSE, Layout, Outcome, ReleaseKind, RunId, SnapshotId, Time, Unit, VolumeId,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeRecord {
    pub lease: Option<RunId>,
    /// The run that left it stuck.
    pub quarantine: Option<RunId>,
    pub epoch: u64,
    pub seen: Option<Sighting>,
    pub device: Option<Device>,
    /// Its usual layout.
    pub layout: Layout,
    /// The services that have run on it, though they may be stopped now, or left out by a request.
    pub served: Vec<Unit>,
    /// It is mounted for a rescue, so what its guest shows is not the usual layout.
    pub rescue: bool,
    /// The last run attached it without mounting it.
    pub unmounted: bool,
    pub held_data: bool,
    /// Its last release was not clean, and it has not been checked since.
    pub unchecked: bool,
    /// The instance that it was last known to be in use on.
    pub host: Option<InstanceId>,
    /// The instance whose use of it a run has seen.
    pub learnt: Option<InstanceId>,
    pub orphan: Option<Orphan>,
    /// It was detached on purpose, so no standby takes it.
    pub parked: bool,
    /// The standbys that have failed to take it since it was last in service, once for each try.
    pub failed_on: Vec<InstanceId>,
    /// The token of the latest owned request that placed it.
    pub owner: Option<String>,
    pub successor: Option<Successor>,
    /// `None` for a current volume. Volumes that were replaced together share a value.
    pub generation: Option<String>,
    /// It has been in service as a current volume. Until then one from a snapshot is a stranger.
    pub trusted: bool,
    /// The volumes with which it shares a service or a layer.
    pub mates: Vec<VolumeId>,
    /// A value of its `set` tag that does not count, because it came with a copy of another set's tags.
    pub copied_set: Option<String>,
    /// When a run last saw how it is used.
    pub looked: Option<Looked>,
    /// Its latest runs, oldest first.
    pub runs: Vec<RunId>,
    /// How the last of them ended, so that `status` need not read a run for each volume.
    pub last: Option<LastRun>,
}

impl VolumeRecord {
    pub fn has_served(&self, unit: &Unit) -> bool {
        self.served.contains(unit) || self.layout.services.iter().any(|service| service.unit == *unit && service.ran)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dying {
    /// The launch time that this applies to. An instance that is started again has a later one.
    pub launched: Time,
    pub since: Time,
    /// When Spot takes it. A lifecycle hook has no such time.
    pub deadline: Option<Time>,
}

/// A volume whose instance went away.
#[derive(Clone, Debug, PartialEq)]
pub struct Orphan {
    pub since: Time,
    pub release: ReleaseKind,
    /// That instance, which gets the volume back if it runs again.
    pub from: Option<InstanceId>,
}

/// What has long been the same is looked at less and less often.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Looked {
    pub at: Time,
    /// When a look last found something new.
    pub changed: Time,
}

impl Looked {
    pub fn again(earlier: Option<Self>, has_changed: bool, now: Time) -> Self {
        Self { at: now, changed: earlier.filter(|_| !has_changed).map_or(now, |earlier| earlier.changed) }
    }

    /// So that the next look is due.
    pub fn outdated(self, now: Time) -> Self {
        Self { at: Time(now.0 - LONGEST_PAUSE.as_millis() as u64), ..self }
    }

    pub fn is_due(self, soonest: Duration, now: Time) -> bool {
        now >= self.at + self.at.since(self.changed).clamp(soonest, LONGEST_PAUSE)
    }
}

/// Where a volume was last seen, or last sent. EC2's reads are doubted for a while if they say otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub on: Option<InstanceId>,
    pub at: Time,
}

/// The volume that has taken another's place.
#[derive(Clone, Debug, PartialEq)]
pub struct Successor {
    pub volume: VolumeId,
    /// What it was restored from.
    pub snapshot: Option<SnapshotId>,
    /// It was not made for the other: it came by a swap, or is the original of a copy that was given up.
    pub swapped: bool,
}

impl Successor {
    /// A copy in another zone has all of the other's data, so a request for that one can mean it.
    pub fn is_copy(&self) -> bool {
        self.snapshot.is_none() && !self.swapped
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LastRun {
    pub run: RunId,
    pub outcome: Outcome,
    pub at: Time,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceRecord {
    pub lease: Option<RunId>,
    pub left_stopped: Option<LeftStopped>,
    pub dying: Option<Dying>,
    /// Its launch time, once its launch hook has been answered.
    pub admitted: Option<Time>,
    /// How often it has come back from a warm pool without being started anew.
    pub lives: u32,
    pub owed: Vec<OwedGuards>,
    pub fitness: Option<Fitness>,
    pub rejected: Option<Rejected>,
}

/// Guards that are to be written when the instance's guest next answers.
#[derive(Clone, Debug, PartialEq)]
pub struct OwedGuards {
    pub volume: VolumeId,
    pub layout: Layout,
}

/// What the latest check of a standby found.
#[derive(Clone, Debug, PartialEq)]
pub struct Fitness {
    /// For each kind of set in its group: whether it could serve that.
    pub kinds: BTreeMap<String, bool>,
    pub looked: Looked,
}

/// It failed at its launch hook.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rejected {
    pub at: Time,
    /// How many launches of its Auto Scaling group had failed in a row before it.
    pub earlier: u32,
}

/// We stopped an instance, took volumes from it, and could not know that it boots without them.
#[derive(Clone, Debug, PartialEq)]
pub struct LeftStopped {
    /// If its launch time differs, someone has started it since.
    pub launched: Time,
    pub vacated: Vec<Device>,
}

/// The start times that the latest requests were given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gate {
    /// When the next request could start, if every earlier one had waited for its full spacing.
    pub booked_until: Time,
    pub last: Time,
    /// About how many were under way then.
    pub under_way: f32,
}

/// A value with the revision at which it was read. Revision 0 is not in the ledger yet.
#[derive(Clone, Debug, Default)]
pub struct Stored<T> {
    pub value: T,
    pub revision: u64,
}

/// The volumes and instances that a run holds, or whose records are wanted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leases {
    pub volumes: BTreeSet<VolumeId>,
    pub instances: BTreeSet<InstanceId>,
}

impl Leases {
    pub fn of_volumes(volumes: impl IntoIterator<Item = VolumeId>) -> Self {
        Self { volumes: volumes.into_iter().collect(), instances: BTreeSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.volumes.is_empty() && self.instances.is_empty()
    }

    pub fn union(&self, other: &Self) -> Self {
        Self { volumes: &self.volumes | &other.volumes, instances: &self.instances | &other.instances }
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.volumes.is_superset(&other.volumes) && self.instances.is_superset(&other.instances)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Records {
    pub volumes: BTreeMap<VolumeId, Stored<VolumeRecord>>,
    pub instances: BTreeMap<InstanceId, Stored<InstanceRecord>>,
}

impl Records {
    pub fn volume(&self, id: &VolumeId) -> VolumeRecord {
        self.volumes.get(id).map(|stored| stored.value.clone()).unwrap_or_default()
    }

    pub fn dying(&self, instance: &Instance) -> Option<Dying> {
        self.instance(&instance.id).dying.filter(|dying| dying.launched == instance.launched)
    }

    pub fn instance(&self, id: &InstanceId) -> InstanceRecord {
        self.instances.get(id).map(|stored| stored.value.clone()).unwrap_or_default()
    }
}

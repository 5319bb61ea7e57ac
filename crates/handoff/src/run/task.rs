//! The things that a plan is made of, and which of them must wait for which.

use std::collections::BTreeMap;

use crate::model::{
    Attachment, Device, InstanceId, MountPoint, Orders, Resource, Rung, Slot, Step, Time, Unit, VolumeId,
};

/// A task's type, so that a step can ask the plan for its own.
pub trait TaskType: Into<Task> {
    const KIND: TaskKind;

    fn of(task: &Task) -> Option<&Self>;
    fn of_mut(task: &mut Task) -> Option<&mut Self>;

    /// A plan has at most one task of a type for each volume or instance.
    fn id(subject: impl Into<Resource>) -> TaskId {
        TaskId { kind: Self::KIND, subject: subject.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskId {
    pub kind: TaskKind,
    pub subject: Resource,
}

macro_rules! tasks {
    ($($name:ident in $step:ident, about $($field:ident).+;)+) => {
        #[derive(Clone, Debug, PartialEq)]
        #[allow(clippy::large_enum_variant, reason = "a plan has at most a few hundred tasks")]
        pub enum Task { $($name($name),)+ }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum TaskKind { $($name,)+ }

        impl Task {
            pub fn id(&self) -> TaskId {
                match self { $(Self::$name(task) => $name::id(&task.$($field).+),)+ }
            }
        }

        impl TaskKind {
            /// The step that carries out such a task.
            pub fn step(self) -> Step {
                match self { $(Self::$name => Step::$step,)+ }
            }
        }

        $(impl From<$name> for Task {
            fn from(task: $name) -> Self {
                Self::$name(task)
            }
        }

        impl TaskType for $name {
            const KIND: TaskKind = TaskKind::$name;

            fn of(task: &Task) -> Option<&Self> {
                if let Task::$name(task) = task { Some(task) } else { None }
            }

            fn of_mut(task: &mut Task) -> Option<&mut Self> {
                if let Task::$name(task) = task { Some(task) } else { None }
            }
        })+
    };
}

// Of the tasks that are ready, those listed first here go first.
tasks! {
    KeepOnTermination in Stage, about attachment.volume;
    Wake in Stage, about instance;
    WarmUp in Stage, about original;
    Release in Quiesce, about instance;
    Stop in Stop, about instance;
    Detach in Detach, about from.volume;
    AwaitFree in Verify, about from.volume;
    Attach in Attach, about volume;
    Start in Resume, about instance;
    Acquire in Resume, about instance;
    Replace in Copy, about original;
    LookAgain in Prepare, about instance;
}

impl Task {
    /// Whether this task must wait for the other, if both are in one plan.
    pub fn comes_after(&self, other: &Self) -> bool {
        use Task::*;
        match (self, other) {
            (Wake(_), KeepOnTermination(_)) | (WarmUp(_), KeepOnTermination(_) | Wake(_)) => true,
            (Release(_) | Stop(_) | Attach(_) | Acquire(_), KeepOnTermination(_) | Wake(_) | WarmUp(_)) => true,
            // Waiting for a silent guest takes minutes, during which the other sources' services can still run.
            (Release(this), Release(other)) => !this.orders.is_empty() && other.orders.is_empty(),
            (Stop(this), Release(release)) => this.instance == release.instance,
            (Detach(this), Release(release)) => this.from.instance == release.instance,
            (Detach(this), Stop(stop)) => this.from.instance == stop.instance,
            (AwaitFree(this), Release(release)) => this.from.instance == release.instance,
            (AwaitFree(this), Stop(stop)) => this.from.instance == stop.instance,
            (AwaitFree(this), Detach(detach)) => this.from.volume == detach.from.volume,
            // A volume that leaves the target may have the device name or the slot that this one needs.
            (Attach(this), AwaitFree(free)) => {
                this.volume == free.from.volume || this.to.instance == free.from.instance
            }
            (Start(this), Stop(stop)) => this.instance == stop.instance,
            (Start(this), AwaitFree(free)) => this.instance == free.from.instance,
            (Start(this), Attach(attach)) => this.instance == attach.to.instance,
            (Acquire(this), Release(release)) => this.instance == release.instance,
            (Acquire(this), AwaitFree(free)) => this.instance == free.from.instance,
            (Acquire(this), Attach(attach)) => this.instance == attach.to.instance,
            // The last snapshots of a set must all be of one moment.
            (Replace(_), WarmUp(_) | AwaitFree(_)) => true,
            (LookAgain(_), other) => !matches!(other, LookAgain(_)),
            _ => false,
        }
    }
}

/// Turn DeleteOnTermination off, since the instance may terminate at any moment.
#[derive(Clone, Debug, PartialEq)]
pub struct KeepOnTermination {
    pub attachment: Attachment,
}

/// Start a stopped target before the outage, so that it can be checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Wake {
    pub instance: InstanceId,
}

/// Do what can be done for a replacement before the outage: early snapshots, or the volume of a restore.
#[derive(Clone, Debug, PartialEq)]
pub struct WarmUp {
    pub original: VolumeId,
}

/// Have a guest let go of volumes. If it cannot, the ladder finds another way or fails.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub instance: InstanceId,
    pub volumes: Vec<VolumeId>,
    /// Empty if the guest could not be reached.
    pub orders: Orders,
    pub state: ReleaseState,
    /// The rung that the plan expects to need, where it is above the guest's own.
    pub expected_rung: Option<Rung>,
    /// Why the instance must not be stopped.
    pub stop_harm: Option<String>,
    /// The volumes whose disks the guest need not have, because they never arrived or are already leaving.
    pub may_be_absent: Vec<VolumeId>,
    /// Of the units to stop, those that were running.
    pub running: Vec<Unit>,
    pub mounts: BTreeMap<VolumeId, Vec<MountPoint>>,
    /// When the guest first failed to let go.
    pub blocked_since: Option<Time>,
    /// How often its proof has had to be made again.
    pub lapses: u32,
}

/// Where a source stands on the ladder.
#[derive(Clone, Debug, PartialEq)]
pub enum ReleaseState {
    /// Its guest is being asked.
    Asking,
    /// Its kernel held nothing on the volumes, at this time or later.
    Proven {
        boot: String,
        at: Time,
    },
    Stopping,
    /// `checked` is when a second read of EC2 last confirmed it.
    Stopped {
        checked: Option<Time>,
    },
    /// The volumes are to be torn off it. `asked` is when its guest last failed to let go, and `None` for an instance
    /// that hangs in its shutdown, where nobody is left to ask.
    Forcing {
        asked: Option<Time>,
    },
    /// EC2 frees the volumes when it has terminated.
    Terminating,
    /// The volumes are half attached, or half detached after a release, so no proof is needed.
    Unneeded,
}

/// Stop an instance: a source that cannot release, or a target that we had woken.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub instance: InstanceId,
    /// When EC2 accepted the stop.
    pub asked: Option<Time>,
    /// When EC2 accepted a forced stop.
    pub forced: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Detach {
    pub from: Attachment,
    /// When the intent was written to the ledger.
    pub intended: Option<Time>,
}

/// Wait until a volume has left an instance, and force it if that is allowed and due.
#[derive(Clone, Debug, PartialEq)]
pub struct AwaitFree {
    pub from: Attachment,
    /// When EC2 first accepted the detach.
    pub first_sent: Option<Time>,
    /// When EC2 last accepted it. `None` while one is still to be sent.
    pub last_sent: Option<Time>,
    pub forced: Option<Time>,
    /// Since when every read has shown it gone.
    pub gone_since: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attach {
    pub volume: VolumeId,
    pub to: Slot,
    /// The time of an earlier attachment to the same instance, which a stale read may show again.
    pub earlier: Option<Time>,
    pub attempt: Option<Attempt>,
    /// One name for each attempt that came to nothing.
    pub failed_names: Vec<Device>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attempt {
    /// AttachVolume may or may not have taken effect.
    Sent(Time),
    Accepted(Time),
    /// It hung, and is being detached again.
    Undoing,
}

/// Start an instance that we stopped, once its volumes are as they should be.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub instance: InstanceId,
}

/// Have a guest mount, start its services, or restore its fstab and guards.
#[derive(Clone, Debug, PartialEq)]
pub struct Acquire {
    pub instance: InstanceId,
    pub orders: Orders,
    pub need: Need,
    /// When its orders were sent ahead of the disks, for which the guest may now be waiting.
    pub sent_ahead: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Essential,
    /// A failure is only a warning, as with restarting other services on a source.
    BestEffort,
}

/// Finish a replacement's new volume, and give it the original's goal.
#[derive(Clone, Debug, PartialEq)]
pub struct Replace {
    pub original: VolumeId,
}

/// Plan again, because this instance's orders depend on what its guest will show.
#[derive(Clone, Debug, PartialEq)]
pub struct LookAgain {
    pub instance: InstanceId,
}

impl Stop {
    pub fn new(instance: &InstanceId) -> Self {
        Self { instance: instance.clone(), asked: None, forced: None }
    }
}

impl AwaitFree {
    pub fn new(from: Attachment) -> Self {
        Self { from, first_sent: None, last_sent: None, forced: None, gone_since: None }
    }
}

impl Acquire {
    pub fn new(instance: &InstanceId, orders: Orders, need: Need) -> Self {
        Self { instance: instance.clone(), orders, need, sent_ahead: None }
    }
}

impl LookAgain {
    pub fn at(instance: &InstanceId) -> Self {
        Self { instance: instance.clone() }
    }
}

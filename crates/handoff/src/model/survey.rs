//! What `dispatch` sees of whole groups, and what it remembers between events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Cloud, InstanceId, LONGEST_PAUSE, Records, Resource, Stored, Time, VolumeId};

/// After this many tries, each pause is twice as long as the one before.
const QUICK_TRIES: usize = 3;

/// An instance's place in its Auto Scaling group.
#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    pub group: String,
    pub state: LifecycleState,
}

/// Auto Scaling's lifecycle states, as far as they differ for us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LifecycleState {
    Pending,
    PendingWait,
    PendingProceed,
    InService,
    Terminating,
    TerminatingWait,
    TerminatingProceed,
    /// On its way into a warm pool, whether it is new or was in service.
    WarmedPendingWait,
    WarmedTerminatingWait,
    Other,
}

impl LifecycleState {
    pub fn is_launching(self) -> bool {
        matches!(self, Self::Pending | Self::PendingWait | Self::PendingProceed)
    }

    pub fn is_terminating(self) -> bool {
        matches!(self, Self::Terminating | Self::TerminatingWait | Self::TerminatingProceed)
    }
}

/// What `dispatch` has done about a resource. It is an item of its own, so that runs and events never contend.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Watch {
    /// The latest value of the `target` tag that was acted on, and how many there have been.
    pub target: Option<(String, u64)>,
    /// Its unreadable tags with their values, when a person was last told of them.
    pub bad_tags: String,
    /// When its tags were written, if that was after the stack was made but before its baseline was taken. Such tags
    /// are in the baseline, and must start a run all the same.
    pub tagged: Option<Time>,
    /// Since when it has been detached, by someone else, from an instance that still exists.
    pub loose_since: Option<Time>,
    /// The orphaning that a person has been told of.
    pub told: Option<Time>,
    pub tries: Tries,
    /// The tries to write the guards that it is owed.
    pub guarding: Tries,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tries {
    pub purpose: String,
    pub count: usize,
    pub last: Time,
}

impl Tries {
    /// Counts another try if one is due, and returns a text that is the same for all who count that try.
    pub fn next(&mut self, purpose: String, spacing: Duration, now: Time) -> Option<String> {
        if self.purpose != purpose {
            *self = Self { purpose, count: 0, last: Time(0) };
        }
        let doublings = (self.count + 1).saturating_sub(QUICK_TRIES).min(16);
        if now.since(self.last) < (spacing * (1 << doublings)).min(LONGEST_PAUSE) {
            return None;
        }
        (self.count, self.last) = (self.count + 1, now);
        Some(format!("{} {}", self.purpose, self.count))
    }
}

/// The tags that were there before the ledger, and start nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Baseline {
    pub at: Time,
    pub targets: BTreeMap<VolumeId, String>,
    /// Detached volumes with a `format` tag.
    pub spare: BTreeSet<VolumeId>,
}

/// One group, or all that the stack serves.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The enrolled resources, and any instance that a volume is on or was last on.
    pub cloud: Cloud,
    pub members: BTreeMap<InstanceId, Membership>,
    pub records: Records,
    pub watches: BTreeMap<Resource, Stored<Watch>>,
    pub baseline: Option<Baseline>,
}

impl Survey {
    pub fn watch(&mut self, resource: Resource) -> &mut Watch {
        &mut self.watches.entry(resource).or_default().value
    }

    /// `None` outside Auto Scaling.
    pub fn state(&self, instance: &InstanceId) -> Option<LifecycleState> {
        self.members.get(instance).map(|member| member.state)
    }
}

/// Something that a person should hear of.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub subject: String,
    pub text: String,
}

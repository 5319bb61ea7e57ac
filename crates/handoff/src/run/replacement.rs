//! A new volume that takes an old one's place: a copy in another zone, or one restored from a snapshot.
//!
//! These and their snapshots are all that the product ever deletes, and `may_delete` is the only place that allows it.

use std::time::Duration;

use crate::model::{InstanceId, Outcome, SnapshotId, Time, VolumeId};

#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    pub original: VolumeId,
    pub target: InstanceId,
    pub zone: String,
    /// The user's snapshot, for a restore. A copy is made from the last of its own snapshots.
    pub restored_from: Option<SnapshotId>,
    /// The original's, which it inherits.
    pub generation: Option<String>,
    /// Each of its marks begins with this.
    pub token: String,
    pub began: Time,
    pub snapshots: Vec<Created<SnapshotId>>,
    pub volume: Option<Created<VolumeId>>,
    pub stage: Stage,
    pub fate: Fate,
    /// How many things may have mounted the new volume writable: our orders, a boot, a guest that we cannot see.
    pub possible_writers: u32,
    /// The new volume has been attached, and its guest has not since proved a release of it.
    pub unproven_attachment: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// There is work that can be done before the outage.
    WarmingUp,
    WarmedUp,
    /// The newest of its snapshots is the one from after the release.
    LastSnapshot,
    /// The new volume has a transfer of its own.
    Placed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Wanted,
    /// The run has turned back or changed its goal, so the original may have been written to since.
    Abandoned,
}

/// Something that a run has EC2 create. It is tagged with a mark, by which it is found if the reply is lost.
#[derive(Clone, Debug, PartialEq)]
pub struct Created<Id> {
    pub mark: String,
    /// When a call was sent that may have created it.
    pub asked: Option<Time>,
    pub id: Option<Id>,
    /// When it was first seen to be complete.
    pub ready: Option<Time>,
    /// It is deleted, or no longer marked as temporary.
    pub cleaned_up: bool,
}

impl<Id> Created<Id> {
    pub fn new(mark: String) -> Self {
        Self { mark, asked: None, id: None, ready: None, cleaned_up: false }
    }

    pub fn took(&self) -> Option<Duration> {
        Some(self.ready?.since(self.asked?))
    }

    pub fn needs_cleanup(&self) -> bool {
        self.asked.is_some() && !self.cleaned_up
    }
}

impl Replacement {
    pub fn id(&self) -> Option<&VolumeId> {
        self.volume.as_ref()?.id.as_ref()
    }

    pub fn is_copy(&self) -> bool {
        self.restored_from.is_none()
    }

    pub fn is_ready(&self) -> bool {
        self.volume.as_ref().is_some_and(|volume| volume.ready.is_some())
    }

    pub fn is_placed(&self) -> bool {
        self.stage == Stage::Placed
    }

    pub fn is_abandoned(&self) -> bool {
        self.fate == Fate::Abandoned
    }

    /// It is still to be created, or to take its place.
    pub fn is_pending(&self) -> bool {
        !self.is_placed() && !self.is_abandoned()
    }

    pub fn has_last_snapshot(&self) -> bool {
        self.is_copy() && self.stage >= Stage::LastSnapshot
    }

    pub fn needs_cleanup(&self) -> bool {
        self.snapshots.iter().any(Created::needs_cleanup) || self.volume.as_ref().is_some_and(Created::needs_cleanup)
    }

    pub fn add_snapshot(&mut self) {
        self.snapshots.push(Created::new(format!("{}-{}", self.token, self.snapshots.len() + 1)));
    }

    /// A new volume may be deleted only on evidence that nothing can have written to it: it was never attached, or its
    /// guest has released it, in the same boot, without having been told to mount it. `attached` is whether anyone
    /// has it attached now.
    pub fn may_delete(&self, outcome: Outcome, attached: bool) -> bool {
        let person_needs_it = outcome == Outcome::Stuck && self.is_placed();
        self.possible_writers == 0 && !self.unproven_attachment && !attached && !person_needs_it
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_volume_is_deleted_only_if_nothing_speaks_against_it() {
        let unused = Replacement {
            original: "vol-00000001".parse().unwrap(),
            target: "i-00000001".parse().unwrap(),
            zone: String::new(),
            restored_from: None,
            generation: None,
            token: String::new(),
            began: Time(0),
            snapshots: Vec::new(),
            volume: None,
            stage: Stage::Placed,
            fate: Fate::Abandoned,
            possible_writers: 0,
            unproven_attachment: false,
        };
        assert!(unused.may_delete(Outcome::RolledBack, false));
        assert!(!unused.may_delete(Outcome::RolledBack, true));
        assert!(!unused.may_delete(Outcome::Stuck, false));
        assert!(Replacement { stage: Stage::WarmedUp, ..unused.clone() }.may_delete(Outcome::Stuck, false));
        assert!(!Replacement { possible_writers: 1, ..unused.clone() }.may_delete(Outcome::RolledBack, false));
        assert!(!Replacement { unproven_attachment: true, ..unused }.may_delete(Outcome::RolledBack, false));
    }
}

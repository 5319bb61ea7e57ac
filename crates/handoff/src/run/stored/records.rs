//! The stored forms of what is kept between runs.

use std::collections::{BTreeMap, BTreeSet};

use super::convert::{As, Storable, stored_structs};
use crate::model::{
    Baseline, Device, Dying, Fitness, Gate, InstanceId, InstanceRecord, LastRun, Layout, LeftStopped, Looked, Orphan,
    Outcome, OwedGuards, Rejected, ReleaseKind, RunId, Sighting, SnapshotId, Successor, Time, Tries, Unit, VolumeId,
    VolumeRecord, Watch,
};

/// Release 0.1.0 kept a record only of a volume that had been attached, or that a run had held.
fn was_in_service() -> bool {
    true
}

stored_structs! {
    VolumeRecord as StoredVolumeRecord {
        lease: Option<RunId> = "lease",
        quarantine: Option<RunId> = "quarantine",
        epoch: u64 = "epoch",
        seen: Option<Sighting> = "seen",
        device: Option<Device> = "device",
        layout: Layout = "layout",
        #[serde(default)]
        served: Vec<Unit> = "served",
        rescue: bool = "rescue",
        #[serde(default)]
        unmounted: bool = "unmounted",
        held_data: bool = "held_data",
        unchecked: bool = "unchecked",
        host: Option<InstanceId> = "holder",
        learnt: Option<InstanceId> = "learnt",
        orphan: Option<Orphan> = "orphan",
        #[serde(default)]
        parked: bool = "parked",
        failed_on: Vec<InstanceId> = "failed_on",
        owner: Option<String> = "owner",
        successor: Option<Successor> = "successor",
        generation: Option<String> = "generation",
        #[serde(default = "was_in_service")]
        trusted: bool = "trusted",
        #[serde(default)]
        mates: Vec<VolumeId> = "mates",
        copied_set: Option<String> = "copied_set",
        looked: Option<Looked> = "looked",
        runs: Vec<RunId> = "runs",
        last: Option<LastRun> = "last",
    }

    Sighting as StoredSighting {
        on: Option<InstanceId> = "on",
        at: Time = "at",
    }

    Orphan as StoredOrphan {
        since: Time = "since",
        release: ReleaseKind = "release",
        from: Option<InstanceId> = "from",
    }

    Looked as StoredLooked {
        at: Time = "at",
        changed: Time = "changed",
    }

    Successor as StoredSuccessor {
        volume: VolumeId = "volume",
        snapshot: Option<SnapshotId> = "snapshot",
        #[serde(default)]
        swapped: bool = "swapped",
    }

    LastRun as StoredLastRun {
        run: RunId = "run",
        outcome: Outcome = "outcome",
        at: Time = "at",
    }

    InstanceRecord as StoredInstanceRecord {
        lease: Option<RunId> = "lease",
        left_stopped: Option<LeftStopped> = "left_stopped",
        dying: Option<Dying> = "dying",
        admitted: Option<Time> = "admitted",
        #[serde(default)]
        lives: u32 = "lives",
        #[serde(default)]
        owed: Vec<OwedGuards> = "owed",
        fitness: Option<Fitness> = "fitness",
        rejected: Option<Rejected> = "rejected",
    }

    OwedGuards as StoredOwedGuards {
        volume: VolumeId = "volume",
        layout: Layout = "layout",
    }

    Fitness as StoredFitness {
        kinds: BTreeMap<String, bool> = "kinds",
        looked: Looked = "looked",
    }

    Rejected as StoredRejected {
        at: Time = "at",
        earlier: u32 = "earlier",
    }

    LeftStopped as StoredLeftStopped {
        launched: Time = "launched",
        vacated: Vec<Device> = "vacated",
    }

    Dying as StoredDying {
        launched: Time = "launched",
        since: Time = "since",
        deadline: Option<Time> = "deadline",
    }

    Watch as StoredWatch {
        target: Option<(String, u64)> = "target",
        bad_tags: String = "complaint",
        tagged: Option<Time> = "tagged",
        loose_since: Option<Time> = "loose_since",
        told: Option<Time> = "told",
        tries: Tries = "tries",
        #[serde(default)]
        guarding: Tries = "guarding",
    }

    #[derive(Default)]
    Tries as StoredTries {
        purpose: String = "purpose",
        count: usize = "count",
        last: Time = "last",
    }

    Baseline as StoredBaseline {
        at: Time = "at",
        targets: BTreeMap<VolumeId, String> = "targets",
        spare: BTreeSet<VolumeId> = "spare",
    }

    Gate as StoredGate {
        booked_until: Time = "paid_until",
        last: Time = "last",
        under_way: f32 = "crowd",
    }
}

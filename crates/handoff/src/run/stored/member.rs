//! The stored form of what a run knows of sets.

use std::collections::BTreeSet;

use super::convert::{As, Storable, stored_enums, stored_structs};
use crate::model::{Heir, InstanceId, MountPoint, Role, Unit, VolumeId};
use crate::run::{Member, Neighbours, Outside, Sharing};

stored_structs! {
    Member as StoredMember {
        role: Role = "role",
        set: Vec<VolumeId> = "set",
        missing: Vec<(VolumeId, MountPoint)> = "missing",
        shares: Vec<VolumeId> = "shares",
        replaces: Option<VolumeId> = "replaces",
        may_pass_for_heir: bool = "may_pass_for_heir",
        becomes_current: bool = "becomes_current",
        was_serving: bool = "was_serving",
        was_on_view: bool = "was_on_view",
        lacks_guards: bool = "lacks_guards",
    }

    #[derive(Default)]
    Neighbours as StoredNeighbours {
        asked: BTreeSet<InstanceId> = "asked",
        links: Vec<Sharing> = "links",
        outside: Vec<Outside> = "outside",
    }

    Sharing as StoredSharing {
        one: VolumeId = "one",
        other: VolumeId = "other",
        service: Option<Unit> = "service",
    }

    Outside as StoredOutside {
        volume: VolumeId = "volume",
        path: MountPoint = "path",
        service: Unit = "service",
        beside: VolumeId = "beside",
    }
}

stored_enums! {
    Role as StoredRole {
        Current = "current",
        Stranger { copied_set: Option<String> = "copied_set", } = "stranger",
        Retired { generation: String = "generation", heir: Heir = "heir", } = "retired",
    }

    Heir as StoredHeir {
        Volume(value: VolumeId) = "volume",
        Deleted(value: VolumeId) = "deleted",
        Unknown = "unknown",
    }
}

impl Default for StoredMember {
    fn default() -> Self {
        Member::default().store()
    }
}

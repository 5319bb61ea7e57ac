//! Whether a volume has the current data of its service.

use super::VolumeId;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Current,
    /// It has not been in service, and someone else made it from a snapshot or tagged it for another's place. `copied_set` is its `set` tag, where that
    /// is the name of a set which is.
    Stranger { copied_set: Option<String> },
    /// Another volume has taken its place. Those that were replaced together share a `generation`.
    Retired { generation: String, heir: Heir },
}

/// The volume that has a retired one's place now.
#[derive(Clone, Debug, PartialEq)]
pub enum Heir {
    Volume(VolumeId),
    Deleted(VolumeId),
    /// Release 0.1.0 did not always record it.
    Unknown,
}

impl Role {
    pub fn is_stranger(&self) -> bool {
        matches!(self, Self::Stranger { .. })
    }

    pub fn is_retired(&self) -> bool {
        matches!(self, Self::Retired { .. })
    }

    pub(super) fn generation(&self) -> Option<&str> {
        if let Self::Retired { generation, .. } = self { Some(generation) } else { None }
    }
}

//! Which volumes belong together, and which of those with one history has the current data.
//!
//! The ledger knows both, by volume id. Tags are only wishes, since a backup that is restored has them too.

use std::collections::{BTreeMap, BTreeSet};

use super::tags::{MOUNT, REPLACES, TEMPORARY};
use super::typed::words;
use super::{Heir, Records, Role, Volume, VolumeId};

pub type Volumes = BTreeMap<VolumeId, Volume>;

impl Volume {
    /// The volumes that its `replaces` tag names, newest first.
    pub fn ancestors(&self) -> Vec<VolumeId> {
        words(self.tags.0.get(REPLACES).map_or("", String::as_str)).filter_map(|id| id.parse().ok()).collect()
    }
}

/// Gives each volume its role. A retired one's heir is its direct successor, whether or not that still exists.
pub fn note_roles(volumes: &mut Volumes, records: &Records) {
    let mut heirs_by_tag: BTreeMap<VolumeId, VolumeId> = BTreeMap::new();
    // A marked volume that is detached is still being made, or is about to be deleted.
    let mut made: Vec<&Volume> =
        volumes.values().filter(|volume| !volume.tags.has(TEMPORARY) || volume.attachment.is_some()).collect();
    made.sort_by_key(|volume| (volume.attachment.is_some(), volume.created));
    for volume in made.into_iter().filter(|volume| !volume.is_deleted()) {
        heirs_by_tag.extend(volume.ancestors().into_iter().map(|ancestor| (ancestor, volume.id.clone())));
    }
    for (id, volume) in volumes.iter_mut() {
        let record = records.volume(id);
        volume.role = match (record.generation, heirs_by_tag.remove(id)) {
            (Some(generation), _) => {
                let heir = record.successor.map_or(Heir::Unknown, |successor| Heir::Volume(successor.volume));
                Role::Retired { generation, heir }
            }
            _ if record.trusted => Role::Current,
            // The ledger is newer than the replacement.
            (None, Some(heir)) => Role::Retired { generation: id.to_string(), heir: Heir::Volume(heir) },
            (None, None) if volume.is_a_copy() => Role::Stranger { copied_set: None },
            (None, None) => Role::Current,
        };
    }
    let is_in_use = |volume: &Volume, beside: &Volume| {
        records.volume(&volume.id).trusted || volume.place().is_some_and(|place| Some(place) != beside.place())
    };
    let mut copied = Vec::new();
    for bearers in by_set_tag(volumes, records) {
        let strangers = bearers.iter().filter(|volume| volume.role.is_stranger());
        copied.extend(displaced(&bearers, volumes, records));
        let beside_a_set = strangers.filter(|stranger| bearers.iter().any(|other| is_in_use(other, stranger)));
        copied.extend(beside_a_set.map(|stranger| stranger.id.clone()));
    }
    for id in copied {
        volumes.entry(id).and_modify(|volume| volume.role = Role::Stranger { copied_set: volume.tags.set() });
    }
}

/// Those that were swapped out before the ledger began: the set is in service without them, and they are tagged for a
/// mount point that a member has, or are tagged for none and are older than a member.
fn displaced(bearers: &[&Volume], volumes: &Volumes, records: &Records) -> Vec<VolumeId> {
    let (in_service, unknown): (Vec<&Volume>, Vec<&Volume>) =
        bearers.iter().partition(|volume| records.volume(&volume.id).trusted);
    let members =
        in_service.iter().flat_map(|volume| records.volume(&volume.id).mates.into_iter().chain([volume.id.clone()]));
    let newest = members.clone().filter_map(|id| Some(volumes.get(&id)?.created)).max();
    let taken: Vec<_> = members.filter_map(|id| records.volume(&id).layout.mount_point().cloned()).collect();
    let is_displaced = |volume: &&Volume| {
        let has_no_place = match volume.tags.get(&MOUNT) {
            Some(mount) => mount.0.is_some_and(|path| taken.contains(&path)),
            None => {
                let is_older = newest.is_some_and(|newest| volume.created < newest);
                is_older && !taken.is_empty() && records.volume(&volume.id).last.is_none()
            }
        };
        volume.role == Role::Current && volume.attachment.is_none() && has_no_place
    };
    unknown.into_iter().filter(is_displaced).map(|volume| volume.id.clone()).collect()
}

/// A volume's `set` tag, unless that came with a copy of another set's tags.
pub fn set_tag(volume: &Volume, records: &Records) -> Option<String> {
    let copied = match &volume.role {
        Role::Stranger { copied_set } => copied_set.clone(),
        _ => records.volume(&volume.id).copied_set,
    };
    volume.tags.set().filter(|set| Some(set) != copied.as_ref())
}

/// The volumes that have one group, `set` tag and generation.
fn by_set_tag<'a>(volumes: &'a Volumes, records: &Records) -> Vec<Vec<&'a Volume>> {
    let mut bearers: BTreeMap<_, Vec<&Volume>> = BTreeMap::new();
    for volume in volumes.values() {
        if let Some(set) = set_tag(volume, records) {
            bearers.entry((volume.tags.group(), set, volume.role.generation())).or_default().push(volume);
        }
    }
    bearers.into_values().collect()
}

/// Divides volumes into sets: by their `set` tags, by the ledger, and by the pairs that a guest has just `shown`.
pub fn sets_of<'a>(volumes: &'a Volumes, records: &Records, shown: &[(VolumeId, VolumeId)]) -> Vec<Vec<&'a Volume>> {
    let mut pairs: Vec<(&Volume, &Volume)> = Vec::new();
    for bearers in by_set_tag(volumes, records) {
        pairs.extend(bearers.windows(2).map(|pair| (pair[0], pair[1])));
    }
    let mates_of = |id: &VolumeId| records.volumes.get(id).map_or(&[][..], |stored| &stored.value.mates);
    for (id, volume) in volumes {
        // One that has been put to another use no longer lists its old mates.
        let mates = mates_of(id).iter().filter(|mate| mates_of(mate).contains(id)).filter_map(|mate| volumes.get(mate));
        pairs
            .extend(mates.filter(|mate| mate.role.generation() == volume.role.generation()).map(|mate| (volume, mate)));
    }
    pairs.extend(shown.iter().filter_map(|(one, other)| volumes.get(one).zip(volumes.get(other))));

    let mut linked: BTreeMap<&VolumeId, Vec<&Volume>> = BTreeMap::new();
    for (one, other) in pairs.into_iter().filter(|(one, other)| one.tags.group() == other.tags.group()) {
        linked.entry(&one.id).or_default().push(other);
        linked.entry(&other.id).or_default().push(one);
    }
    let (mut sets, mut placed) = (Vec::new(), BTreeSet::new());
    for first in volumes.values() {
        let (mut set, mut open) = (Vec::new(), vec![first]);
        while let Some(volume) = open.pop() {
            if placed.insert(&volume.id) {
                set.push(volume);
                open.extend(linked.remove(&volume.id).unwrap_or_default());
            }
        }
        set.sort_by_key(|volume| &volume.id);
        sets.push(set);
    }
    sets.retain(|set| !set.is_empty());
    sets
}

/// The recorded members of a set that are deleted, or no longer in its group.
pub fn missing_members(set: &[&Volume], volumes: &Volumes, records: &Records) -> BTreeSet<VolumeId> {
    let is_there = |id: &VolumeId| {
        volumes.get(id).is_some_and(|mate| !mate.is_deleted() && mate.tags.group() == set[0].tags.group())
    };
    set.iter().flat_map(|volume| records.volume(&volume.id).mates).filter(|id| !is_there(id)).collect()
}

//! Naming one volume means its set. This adds the other members to a request's moves.

use std::collections::BTreeSet;

use super::kin::Kin;
use crate::model::tags::{MOUNT, SERVICES};
use crate::model::typed::OrNone;
use crate::model::{
    Code, Findings, Heir, InstanceId, MoveRequest, Role, Volume, VolumeId, add_new, list, missing_members, set_tag,
    sets_of,
};
use crate::run::{Member, Sharing};

pub struct Sets<'a> {
    kin: &'a Kin,
    links: &'a [Sharing],
    all: Vec<Vec<&'a Volume>>,
}

impl<'a> Sets<'a> {
    /// `links` are what the sources have just shown.
    pub fn new(kin: &'a Kin, links: &'a [Sharing]) -> Self {
        let shown: Vec<_> = links.iter().map(|link| (link.one.clone(), link.other.clone())).collect();
        let mut all = sets_of(&kin.volumes, &kin.records, &shown);
        all.iter_mut().for_each(|set| set.retain(|volume| !volume.is_deleted()));
        Self { kin, links, all }
    }

    fn of(&self, id: &VolumeId) -> &[&'a Volume] {
        self.all.iter().find(|set| set.iter().any(|volume| volume.id == *id)).map_or(&[], Vec::as_slice)
    }

    pub fn are_mates(&self, one: &VolumeId, other: &VolumeId) -> bool {
        self.of(one).iter().any(|volume| volume.id == *other)
    }

    pub fn member(&self, id: &VolumeId) -> Member {
        let (set, Kin { volumes, records, .. }) = (self.of(id), self.kin);
        let with_path = |id: VolumeId| Some((records.volume(&id).layout.mount_point()?.clone(), id));
        let missing = missing_members(set, volumes, records).into_iter().filter_map(with_path);
        let role = volumes.get(id).map(|volume| volume.role.clone()).unwrap_or_default();
        let uuids = |id| records.volume(id).layout.uuids();
        let may_pass_for_heir = match &role {
            Role::Retired { heir: Heir::Volume(heir), .. } => {
                uuids(id).is_empty() || !uuids(id).is_disjoint(&uuids(heir))
            }
            _ => false,
        };
        Member {
            role,
            may_pass_for_heir,
            set: set.iter().map(|volume| volume.id.clone()).filter(|mate| mate != id).collect(),
            missing: missing.map(|(path, id)| (id, path)).collect(),
            ..Member::default()
        }
    }

    pub fn expand(&self, named: &[MoveRequest], found: &mut Findings) -> Vec<MoveRequest> {
        let mut moves = Vec::new();
        add_new(&mut moves, named.iter().cloned());
        for entry in named {
            let stays_on = self.partly_swapped_on(entry, named);
            for mate in self.of(&entry.volume).iter().filter(|mate| mate.id != entry.volume) {
                let index = moves.iter().position(|known| known.volume == mate.id).unwrap_or_else(|| {
                    let to = stays_on.or(entry.to.0.as_ref());
                    let from = entry.from.clone().filter(|_| stays_on.is_none());
                    if mate.place() != to {
                        found.warn(Code::ComesAlong, self.why(mate, &entry.volume));
                    }
                    moves.push(MoveRequest { from, ..MoveRequest::new(mate.id.clone(), to.cloned()) });
                    moves.len() - 1
                });
                if moves[index].to == entry.to {
                    pass_on(entry, &mut moves[index]);
                }
            }
        }
        for entry in named {
            self.check_copied_set(entry, &moves, found);
        }
        moves
    }

    /// The instance on which a swap replaces this volume but not all of its set, whose other members then stay.
    pub fn partly_swapped_on(&self, entry: &MoveRequest, named: &[MoveRequest]) -> Option<&'a InstanceId> {
        let volume = self.kin.volumes.get(&entry.volume).filter(|_| entry.to.0.is_none())?;
        let at = volume.attachment.as_ref()?;
        let usual = self.kin.records.volume(&volume.id).layout.mount_point().cloned();
        let takes_its_place = |other: &&MoveRequest| {
            let has_its_slot = other.device.as_ref().is_some_and(|device| device.same_slot(&at.device));
            let has_its_path = other.mount.as_ref().is_none_or(|mount| usual.is_none() || mount.0 == usual);
            other.to.0.as_ref() == Some(&at.instance) && (has_its_slot || has_its_path)
        };
        let arriving: BTreeSet<&VolumeId> = (named.iter().filter(takes_its_place))
            .flat_map(|other| self.of(&other.volume))
            .filter(|other| !self.are_mates(&volume.id, &other.id))
            .map(|other| &other.id)
            .collect();
        if (1..self.of(&volume.id).len()).contains(&arriving.len()) { Some(&at.instance) } else { None }
    }

    fn why(&self, mate: &Volume, named: &VolumeId) -> String {
        let (id, records) = (&mate.id, &self.kin.records);
        let shown = self.links.iter().find(|link| link.one == *id || link.other == *id);
        let others = self.of(id).iter().filter(|other| other.id != *id);
        let their_units: Vec<_> = others.flat_map(|other| records.volume(&other.id).layout.services).collect();
        let layout = records.volume(id).layout;
        let remembered = layout.units().find(|unit| their_units.iter().any(|theirs| theirs.unit == **unit));
        let why = match (shown.and_then(|link| link.service.as_ref()).or(remembered), set_tag(mate, records)) {
            (Some(unit), _) => format!("{unit} uses it too"),
            _ if shown.is_some() || layout.members.len() > 1 => "they hold one file system between them".to_owned(),
            (None, Some(set)) => format!("its set tag is {set:?}"),
            (None, None) => "they were last in service together".to_owned(),
        };
        format!("{id} comes along with {named}, because {why}.")
    }

    /// A restored backup joins no set, so whoever puts one into service must name all that its service needs.
    fn check_copied_set(&self, entry: &MoveRequest, moves: &[MoveRequest], found: &mut Findings) {
        let volumes = &self.kin.volumes;
        let Some(stranger) = volumes.get(&entry.volume).filter(|volume| volume.role.is_stranger()) else { return };
        let is_leaving = |other: &MoveRequest| {
            other.to.0.is_none() && volumes.get(&other.volume).and_then(Volume::place) == entry.to.0.as_ref()
        };
        let only_looks = entry.read_only || entry.mount == Some(OrNone(None));
        if entry.to.0.is_none() || only_looks || stranger.place() == entry.to.0.as_ref() || moves.iter().any(is_leaving)
        {
            return;
        }
        let has_its_tags = |other: &&Volume| {
            let same_set = stranger.tags.set().is_some() && other.tags.set() == stranger.tags.set();
            other.role == Role::Current && (same_set || has_tags_of(stranger, other))
        };
        let sets = volumes.values().filter(has_its_tags).map(|other| self.of(&other.id));
        let arriving = moves.iter().filter(|other| other.to == entry.to).count();
        if let Some(set) = sets.max_by_key(|set| set.len()).filter(|set| set.len() > arriving) {
            let message = format!(
                "{} has not been in service, and has the tags of a set of {} ({}). Name a volume for each member, or look at it with --read-only.",
                stranger.id,
                set.len(),
                list(set.iter().map(|volume| &volume.id))
            );
            found.refuse(Code::IncompleteSet, message);
        }
    }
}

/// What decides whether a service runs holds for the whole set.
fn pass_on(named: &MoveRequest, mate: &mut MoveRequest) {
    if mate.mount.is_none() && mate.format.is_none() && named.mount == Some(OrNone(None)) {
        mate.mount = Some(OrNone(None));
    }
    if mate.services.is_none() && mate.format.is_none() {
        mate.read_only |= named.read_only;
    }
    if mate.services.is_none() && !mate.read_only {
        mate.services.clone_from(&named.services);
    }
}

/// Whether two volumes are tagged for the same mount point and services.
pub fn has_tags_of(one: &Volume, other: &Volume) -> bool {
    let usage = |volume: &Volume| volume.tags.get(&MOUNT).zip(volume.tags.get(&SERVICES));
    usage(one).is_some() && usage(one) == usage(other)
}

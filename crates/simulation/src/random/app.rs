//! One service, as its owner knows it.

use std::collections::{BTreeMap, BTreeSet};

use sandbox::guest::model::Service;

use crate::world::World;

#[derive(Clone, Default)]
pub struct App {
    pub name: String,
    /// It needs a volume at each of these.
    pub paths: Vec<String>,
    /// One snapshot for each path.
    pub backups: Vec<String>,
    /// The volumes that were made blank for it, each with the index of its path.
    pub roots: BTreeMap<String, usize>,
    /// The volumes that have its current data. After a run that is stuck, it is open which of two does.
    pub current: BTreeSet<String>,
    /// The volumes that someone made from its backups.
    pub strangers: BTreeSet<String>,
    /// Those that a person has put to a use of their own, or that nothing but a lost ledger knew to be retired.
    pub given_up: BTreeSet<String>,
    /// Where it ran when the chapter began.
    pub host: Option<String>,
    /// A person has taken it out of service, and not yet brought it back.
    pub parked: bool,
    /// The product cannot know which service follows the volumes.
    pub unknown: bool,
    /// The hosts on which it ran where the product never saw it, so that no guard could be written.
    pub unseen_on: BTreeSet<String>,
    /// The hosts on which a person has left its fstab lines behind.
    pub untidy: BTreeSet<String>,
    pub quarantined: bool,
    pub force_allowed: bool,
    pub asked: Asked,
}

/// What people have asked for in this chapter.
#[derive(Clone, Default)]
pub struct Asked {
    /// Something that leaves the service down.
    pub down: bool,
    /// The same for a volume that is not current, which matters only if a swap or a replacement overtakes it.
    pub down_for_another: bool,
    /// To put another volume in a current one's place.
    pub swap: bool,
}

impl App {
    pub fn service(&self) -> Service {
        self.paths.iter().fold(Service::new(&self.name), |service, path| service.writes(path))
    }

    pub fn unit(&self) -> String {
        format!("{}.service", self.name)
    }

    /// All volumes that have or had its data, deleted ones too, each with the index of its path.
    pub fn family(&self, world: &World) -> BTreeMap<String, usize> {
        let (origins, mut family) = (world.origins(), self.roots.clone());
        while let Some((id, origin)) =
            origins.iter().find(|(id, origin)| family.contains_key(*origin) && !family.contains_key(*id))
        {
            family.insert(id.clone(), family[origin]);
        }
        family
    }

    pub fn path_of(&self, world: &World, volume: &str) -> String {
        self.paths[self.family(world)[volume]].clone()
    }

    /// Those of its family that exist and are not current.
    pub fn others(&self, world: &World) -> Vec<String> {
        let is_other = |id: &String| world.exists(id) && !self.current.contains(id) && !self.given_up.contains(id);
        self.family(world).into_keys().filter(is_other).collect()
    }

    /// The hosts on which it runs on a volume, each with those volumes.
    pub fn servers(&self, world: &World) -> Vec<(String, Vec<String>)> {
        let with_volumes = |host: String| {
            let volumes = world.guest(&host, |guest| guest.volumes_of(&self.name));
            (host, volumes)
        };
        let is_ours = |volume: &String| !self.given_up.contains(volume);
        world.instances().into_iter().map(with_volumes).filter(|(_, volumes)| volumes.iter().any(is_ours)).collect()
    }
}

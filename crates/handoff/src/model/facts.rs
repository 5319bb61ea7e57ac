//! What a guest was heard to say. `docs/guest-protocol.md` defines each record.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{
    Account, Code, Filesystem, Guard, InstanceId, Line, MountPoint, Options, Reason, Result, Time, Unit, VolumeId,
};

/// One reply, from any of the three documents.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub boot: String,
    pub clock: Time,
    pub booting: bool,
    pub took: Duration,
    pub marks: Marks,
    /// The command arrived after its deadline, and did nothing.
    pub expired: bool,
    pub failure: Option<GuestFailure>,
    pub notes: Vec<String>,
    /// The kernel holds nothing on these.
    pub released: Vec<VolumeId>,
    /// The release found no disk for these, which proves nothing about one that it cannot identify.
    pub absent: Vec<VolumeId>,
    pub disks: BTreeMap<VolumeId, DiskFact>,
    pub missing_disks: BTreeMap<VolumeId, String>,
    pub filesystems: Vec<FilesystemFact>,
    pub mounts: Vec<MountFact>,
    pub foreign: Vec<Foreign>,
    pub entries: Vec<Entry>,
    pub holders: Vec<Holder>,
    /// There are more holders than the reply had room for.
    pub more_holders: bool,
    pub dependents: Vec<(Vec<VolumeId>, Unit)>,
    pub units: BTreeMap<Unit, UnitFact>,
    pub guards: Vec<Guard>,
    pub paths: BTreeMap<MountPoint, PathFact>,
    pub duplicate_uuids: Vec<DuplicateUuid>,
    pub lacks: BTreeMap<String, String>,
}

impl Facts {
    pub fn filesystems_on<'a>(&'a self, volume: &'a VolumeId) -> impl Iterator<Item = &'a FilesystemFact> {
        self.filesystems.iter().filter(|found| found.filesystem.volumes.contains(volume))
    }

    /// Whether the file system with this id lies on any of the volumes.
    pub fn lies_on(&self, fs: &str, volumes: &[VolumeId]) -> bool {
        self.filesystems.iter().any(|found| found.id == fs && overlap(&found.filesystem.volumes, volumes))
    }

    pub fn mounts_of<'a>(&'a self, volume: &'a VolumeId) -> impl Iterator<Item = &'a MountFact> {
        self.mounts.iter().filter(|mount| self.lies_on(&mount.fs, std::slice::from_ref(volume)))
    }

    pub fn has_unit(&self, unit: &Unit) -> bool {
        self.units.get(unit).is_some_and(|fact| fact.exists)
    }

    pub fn is_active(&self, unit: &Unit) -> bool {
        self.units.get(unit).is_some_and(|fact| fact.active)
    }

    /// A unit's own name, where `unit` is an alias.
    pub fn real_name(&self, unit: &Unit) -> Unit {
        self.units.get(unit).and_then(|fact| fact.id.clone()).unwrap_or_else(|| unit.clone())
    }

    pub fn real_path(&self, path: &MountPoint) -> MountPoint {
        self.paths.get(path).map_or(path, |fact| &fact.real).clone()
    }

    pub fn guarded_paths(&self, unit: &Unit, volume: &VolumeId) -> Vec<MountPoint> {
        let guard = self.guards.iter().find(|guard| guard.unit == *unit && guard.volume == *volume);
        guard.map(|guard| guard.paths.clone()).unwrap_or_default()
    }
}

pub fn overlap(some: &[VolumeId], others: &[VolumeId]) -> bool {
    some.iter().any(|volume| others.contains(volume))
}

/// How long after its start a script reached each of these points.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    /// The host would now boot without the volumes.
    pub aside: Option<Duration>,
    pub stopping: Option<Duration>,
    pub started: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct GuestFailure {
    /// `GuestFailed` stands for the guest's codes that are not also reason codes.
    pub code: Code,
    pub message: String,
    pub log: String,
    /// The unit or the mount point that it was working on.
    pub subject: Option<String>,
}

impl GuestFailure {
    pub fn reason(&self, instance: &InstanceId) -> Reason {
        let log = if self.log.is_empty() { String::new() } else { format!("\n{}", self.log.trim_end()) };
        self.code.because(format!("On {instance}: {}{log}", self.message))
    }
}

#[derive(Clone, Debug)]
pub struct DiskFact {
    pub blank: bool,
    /// It has no signature, though it may not read as zeros.
    pub unsigned: bool,
    /// It has no signature and reads as random bytes, as an encrypted volume does where it was never written.
    pub random: bool,
    pub free: bool,
    pub members: Vec<VolumeId>,
    /// It shares a layer with a disk that is missing, or that is no EBS volume.
    pub strangers: bool,
    pub needs: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct FilesystemFact {
    pub id: String,
    pub filesystem: Filesystem,
    pub link: Option<String>,
    pub grow: Option<String>,
}

#[derive(Clone, Debug)]
pub struct MountFact {
    pub fs: String,
    pub path: MountPoint,
    pub root: MountPoint,
    pub options: Options,
}

#[derive(Clone, Debug)]
pub struct Foreign {
    pub volumes: Vec<VolumeId>,
    pub path: MountPoint,
    pub source: String,
}

/// An fstab line or a native mount unit.
#[derive(Clone, Debug)]
pub struct Entry {
    pub origin: Origin,
    pub source: String,
    pub path: MountPoint,
    pub options: Options,
    pub pass: u32,
    pub fs: String,
    pub absent: bool,
}

impl Entry {
    pub fn names_uuid(&self, uuid: &str) -> bool {
        let source = self.source.replace('"', "");
        let named = source.strip_prefix("UUID=").or(source.strip_prefix("/dev/disk/by-uuid/"));
        named.is_some_and(|named| named.eq_ignore_ascii_case(uuid))
    }
}

#[derive(Clone, Debug)]
pub enum Origin {
    Fstab(Line),
    Native(Unit),
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub volumes: Vec<VolumeId>,
    /// `None` for the kernel.
    pub unit: Option<Unit>,
    pub pid: u64,
    pub command: String,
    pub how: String,
    pub main: bool,
    pub count: u64,
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Some(unit) = &self.unit else {
            return write!(f, "the kernel ({})", self.how);
        };
        write!(f, "{} (pid {} in {unit}, {})", self.command, self.pid, self.how)?;
        if self.count > 1 {
            write!(f, " and {} more", self.count - 1)?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct UnitFact {
    pub id: Option<Unit>,
    pub exists: bool,
    pub active: bool,
    pub enabled: bool,
    pub transient: bool,
    pub user: Option<Account>,
    pub triggers: Vec<Unit>,
    pub engine: Option<Unit>,
}

#[derive(Clone, Debug)]
pub struct PathFact {
    pub real: MountPoint,
    pub mounted: Option<String>,
    pub fs: String,
    pub entries: u64,
    pub file: bool,
    pub below: Vec<MountPoint>,
    /// The services that have files open in it, while nothing is mounted on it.
    pub users: Vec<Unit>,
}

#[derive(Clone, Debug)]
pub struct DuplicateUuid {
    pub uuid: String,
    pub name: String,
    pub pinned: bool,
}

/// The guests that were asked: their facts, or why they cannot be reached.
pub type Guests = BTreeMap<InstanceId, Result<Facts, String>>;

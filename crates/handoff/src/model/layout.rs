//! How a volume is put to use on a guest: its mounts and its services.

use std::collections::BTreeSet;

use super::typed::words;
use super::{MountPoint, Unit, VolumeId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// File systems first, then binds.
    pub mounts: Vec<Mount>,
    pub services: Vec<Service>,
    /// The volumes that share a volume group, an array or a file system with it.
    pub members: Vec<VolumeId>,
    /// The layers that a guest must be able to open.
    pub needs: Vec<String>,
}

impl Layout {
    pub fn uuids(&self) -> BTreeSet<String> {
        self.filesystems().map(|fs| fs.uuid.clone()).collect()
    }

    /// The mount point that a request's `mount` stands for.
    pub fn mount_point(&self) -> Option<&MountPoint> {
        self.mounts.first().map(|mount| &mount.path)
    }

    pub fn filesystems(&self) -> impl Iterator<Item = &Filesystem> {
        self.mounts.iter().filter_map(Mount::filesystem)
    }

    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.services.iter().map(|service| &service.unit)
    }

    pub fn is_read_only(&self) -> bool {
        self.mounts.iter().all(|mount| mount.options.has("ro"))
    }

    pub fn is_known(&self) -> bool {
        !self.mounts.iter().any(|mount| matches!(mount.content, Content::Unknown { .. }))
    }

    /// The same mounts and services, for another file system.
    pub fn as_pattern(&self) -> Self {
        let mut pattern = Self { members: Vec::new(), needs: Vec::new(), ..self.clone() };
        for mount in &mut pattern.mounts {
            if let Some(filesystem) = mount.filesystem() {
                mount.content = Content::Unknown { like: Some(filesystem.kind.clone()) };
            }
        }
        pattern
    }

    /// For a volume from a snapshot, which may be of another file system unless there are several.
    pub fn restored(self) -> Self {
        if self.filesystems().count() == 1 { self.as_pattern() } else { self }
    }

    /// The same file systems, on other volumes.
    pub fn renamed(mut self, new_id: impl Fn(&VolumeId) -> VolumeId) -> Self {
        let carriers = self.mounts.iter_mut().flat_map(|mount| match &mut mount.content {
            Content::Filesystem(filesystem) => &mut filesystem.volumes[..],
            _ => &mut [],
        });
        carriers.chain(&mut self.members).for_each(|id| *id = new_id(id));
        self
    }

    pub fn rebase(&mut self, from: &MountPoint, to: &MountPoint) {
        for mount in &mut self.mounts {
            mount.path = mount.path.rebased(from, to);
            if let Content::Bind { source } = &mut mount.content {
                *source = source.rebased(from, to);
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub path: MountPoint,
    pub content: Content,
    pub options: Options,
    /// The last field of its fstab line.
    pub pass: u32,
    /// It is in fstab, but not mounted.
    pub idle: bool,
}

impl Mount {
    pub fn filesystem(&self) -> Option<&Filesystem> {
        match &self.content {
            Content::Filesystem(filesystem) => Some(filesystem),
            _ => None,
        }
    }

    pub fn is_bind(&self) -> bool {
        matches!(self.content, Content::Bind { .. })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Filesystem(Filesystem),
    Bind {
        source: MountPoint,
    },
    /// No guest has looked at the disk yet. The mount's options suit the file system type `like`.
    Unknown {
        like: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Filesystem {
    pub uuid: String,
    pub kind: String,
    pub volumes: Vec<VolumeId>,
}

/// Mount options, as the text of fstab's fourth field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(pub String);

impl Options {
    /// A comma inside quotes, as in an SELinux context, does not end an option.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        let mut quoted = false;
        let ends_option = move |c: char| {
            quoted ^= c == '"';
            c == ',' && !quoted
        };
        self.0.split(ends_option).filter(|option| !option.is_empty())
    }

    pub fn has(&self, name: &str) -> bool {
        self.iter().any(|option| name_of(option) == name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }

    /// Adds each of these options that is not set already.
    pub fn with(&self, more: &str) -> Self {
        let new = words(more).filter(|option| !self.has(name_of(option)));
        Self(self.iter().chain(new).collect::<Vec<_>>().join(","))
    }

    pub fn without(&self, names: &[&str]) -> Self {
        Self(self.iter().filter(|option| !names.contains(&name_of(option))).collect::<Vec<_>>().join(","))
    }
}

fn name_of(option: &str) -> &str {
    option.split_once('=').map_or(option, |(name, _)| name)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub unit: Unit,
    /// It was running where the volume was last in service.
    pub ran: bool,
    /// A request or a tag named it.
    pub named: bool,
    /// The user that owns its files.
    pub user: Option<Account>,
    /// The sockets, timers and path units that were active.
    pub triggers: Vec<Unit>,
    /// It is a container that is stored on the volume, so a target cannot have it beforehand.
    pub travels: bool,
}

impl Service {
    pub fn is_periodic(&self) -> bool {
        self.triggers.iter().any(Unit::is_timer)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub name: String,
    pub uid: Option<u32>,
}

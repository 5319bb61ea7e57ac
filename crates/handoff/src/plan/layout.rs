//! Reads a volume's layout from what its guest shows.

use crate::linux::holders::{is_stoppable, service, users};
use crate::model::{
    Code, Content, Entry, Facts, Filesystem, FilesystemFact, Guard, Layout, Mount, MountFact, MountPoint, Options,
    Reason, Result, Services, Unit, VolumeId, add_new,
};
use crate::run::Transfer;

/// A volume is not trusted with setuid programs or device files unless someone chose that.
pub const NEW_OPTIONS: &str = "defaults,nosuid,nodev";
/// What a remount may have set without touching fstab.
const LIVE_FLAGS: [&str; 7] = ["ro", "nosuid", "nodev", "noexec", "noatime", "nodiratime", "sync"];

/// How the volume is used on its guest. Its services are those that are to stay down there once it has left.
pub fn in_use(
    volume: &VolumeId,
    named: Option<&Services>,
    facts: &Facts,
    remembered: &Layout,
) -> Result<Layout, Reason> {
    let mut layout = Layout::default();
    for found in facts.filesystems_on(volume) {
        layout.mounts.extend(mounts(volume, found, facts)?);
    }
    layout.mounts.sort_by_key(|mount| (mount.is_bind(), mount.path.clone()));
    learn_layers(&mut layout, volume, facts);
    if layout.mounts.is_empty() {
        return Ok(layout);
    }
    let named: Option<Vec<Unit>> = named.map(|named| named.0.iter().map(|unit| facts.real_name(unit)).collect());
    let mut units = named.clone().unwrap_or_else(|| users(facts, std::slice::from_ref(volume)));
    // A guard from an earlier stay, for other paths, says nothing about this one.
    let current =
        |guard: &&Guard| guard.volume == *volume && layout.mounts.iter().any(|mount| guard.paths.contains(&mount.path));
    let guarded = facts.guards.iter().filter(current).map(|guard| &guard.unit);
    let stoppable = |unit: &&Unit| is_stoppable(unit, facts);
    add_new(&mut units, guarded.filter(|unit| facts.has_unit(unit)).filter(stoppable).cloned());
    // A service that has crashed, or that someone has stopped first, holds nothing, and would start on the bare directory.
    // One that this host lacks is still the volume's.
    if named.is_none() && units.is_empty() && remembered.mount_point() == layout.mount_point() {
        units.extend(remembered.units().filter(stoppable).cloned());
    }
    layout.services = units.iter().map(|unit| service(unit, facts)).collect();
    Ok(layout)
}

fn learn_layers(layout: &mut Layout, volume: &VolumeId, facts: &Facts) {
    if let Some(disk) = facts.disks.get(volume) {
        layout.members.clone_from(&disk.members);
        layout.needs.clone_from(&disk.needs);
    }
}

fn mounts(volume: &VolumeId, found: &FilesystemFact, facts: &Facts) -> Result<Vec<Mount>, Reason> {
    let entries: Vec<&Entry> = facts.entries.iter().filter(|entry| entry.fs == found.id).collect();
    let mut live: Vec<&MountFact> = facts.mounts.iter().filter(|mount| mount.fs == found.id).collect();
    let entry_at = |path: &MountPoint| entries.iter().rfind(|entry| entry.path == *path);
    live.sort_by_key(|mount| {
        (mount.root.as_str().len(), entry_at(&mount.path).is_none_or(|entry| is_bind(&entry.options)))
    });
    let mut whole: Vec<&MountFact> = Vec::new();
    let mut mounts: Vec<Mount> = Vec::new();
    for mount in live {
        if mounts.iter().any(|known| known.path == mount.path) {
            continue;
        }
        let entry = entry_at(&mount.path);
        let flags = mount.options.iter().filter(|option| LIVE_FLAGS.contains(option)).collect::<Vec<_>>().join(",");
        let subvolume = mount.options.value("subvol") == Some(mount.root.as_str())
            && !whole.iter().any(|other| other.root == mount.root);
        let parent = if subvolume { None } else { whole.iter().rfind(|parent| mount.root.is_within(&parent.root)) };
        let (content, usual) = match parent {
            Some(parent) => {
                (Content::Bind { source: mount.root.rebased(&parent.root, &parent.path) }, Options("bind".into()))
            }
            None if subvolume || mount.root.as_str() == "/" => {
                whole.push(mount);
                // The kernel shows these, but they belong to this boot or to this copy of the file system.
                (Content::Filesystem(found.filesystem.clone()), mount.options.without(&["seclabel", "subvolid"]))
            }
            None => {
                return Err(Code::UnsupportedLayout.because(format!(
                    "{volume} has its directory {} bound at {}, but is not mounted as a whole. Mount it, or unmount that.",
                    mount.root, mount.path
                )));
            }
        };
        let fits = |entry: &&&Entry| is_bind(&entry.options) == matches!(content, Content::Bind { .. });
        let options = entry.filter(fits).map_or(usual, |entry| entry.options.clone()).with(&flags);
        let options = if options.has("ro") { options.without(&["rw"]) } else { options };
        mounts.push(Mount {
            path: mount.path.clone(),
            content,
            options,
            pass: entry.map_or(0, |entry| entry.pass),
            idle: false,
        });
    }
    for entry in entries {
        if !mounts.iter().any(|mount| mount.path == entry.path) {
            let content = if is_bind(&entry.options) {
                Content::Bind { source: MountPoint::reported(&entry.source) }
            } else {
                Content::Filesystem(found.filesystem.clone())
            };
            mounts.push(Mount {
                path: entry.path.clone(),
                content,
                options: entry.options.clone(),
                pass: entry.pass,
                idle: true,
            });
        }
    }
    Ok(mounts)
}

fn is_bind(options: &Options) -> bool {
    options.has("bind") || options.has("rbind")
}

/// Whether a remembered layout could still be the disk's. Closed layers hide their file systems.
pub fn still_fits(layout: &Layout, volume: &VolumeId, facts: &Facts) -> bool {
    let closed = facts.disks.get(volume).is_none_or(|disk| !disk.needs.is_empty() && disk.free);
    closed
        || layout
            .filesystems()
            .all(|known| facts.filesystems_on(volume).any(|found| found.filesystem.uuid == known.uuid))
}

/// Fills in the goal's unknown file system from a look at the disk. Closed layers leave it unknown.
pub fn identify(transfer: &mut Transfer, facts: &Facts, layers_tried: bool) -> Result<(), Reason> {
    let volume = transfer.volume().clone();
    let Some(disk) = facts.disks.get(&volume) else { return Ok(()) };
    let found: Vec<&Filesystem> = facts.filesystems_on(&volume).map(|found| &found.filesystem).collect();
    transfer.held_data |= !found.is_empty();
    if transfer.goal.is_known() {
        return Ok(());
    }
    let none = |why: &str| Err(Code::NoFilesystem.because(format!("{volume} {why}")));
    let filesystem = match (&found[..], &transfer.format) {
        ([one], _) => (*one).clone(),
        ([], _) if disk.blank && transfer.held_data => {
            return none(
                "reads as blank, but has held data or comes from a snapshot, so it is never formatted. Look at it with --mount none.",
            );
        }
        ([], Some(format)) if disk.blank || (disk.random && format.may_be_random) => {
            Filesystem { uuid: format.uuid.clone(), kind: format.kind.to_string(), volumes: vec![volume.clone()] }
        }
        ([], None) if disk.blank => return none("is blank. Add --format ext4 or --format xfs."),
        ([], _) if disk.unsigned => {
            return none(
                "has no file system, and is not provably blank. If it is new, attach it with --mount none and run mkfs yourself.",
            );
        }
        ([], _) if !disk.needs.is_empty() && !layers_tried => {
            learn_layers(&mut transfer.goal, &volume, facts);
            return Ok(());
        }
        ([], _) => {
            return none("is not blank, but has no file system that can be mounted. Look at it with --mount none.");
        }
        _ => {
            return Err(Code::UnsupportedLayout.because(format!(
                "{volume} holds {} file systems, and none is mounted. Attach it with --mount none and mount them once by hand.",
                found.len()
            )));
        }
    };
    learn_layers(&mut transfer.goal, &volume, facts);
    fill_in(&mut transfer.goal, &filesystem);
    Ok(())
}

pub fn fill_in(layout: &mut Layout, filesystem: &Filesystem) {
    for mount in &mut layout.mounts {
        let Content::Unknown { like } = &mount.content else { continue };
        if like.as_ref() != Some(&filesystem.kind) {
            mount.options = Options(NEW_OPTIONS.into());
            mount.pass = if filesystem.kind.starts_with("ext") { 2 } else { 0 };
        }
        mount.content = Content::Filesystem(filesystem.clone());
    }
}

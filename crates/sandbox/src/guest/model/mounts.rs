//! Disks, paths and the mount table.

use std::path::Path;

use super::{Model, Plugged, fstab};
use crate::guest::record::Record;

#[derive(Clone)]
pub(super) struct Mount {
    pub volume: String,
    pub device: String,
    pub path: String,
    pub options: String,
    /// The disk was taken from under it.
    pub dead: bool,
}

impl Mount {
    pub fn is_writable(&self) -> bool {
        !self.dead && self.options.starts_with("rw")
    }
}

pub(super) fn is_under(path: &str, directory: &str) -> bool {
    Path::new(path).starts_with(directory)
}

pub(super) fn xen_name(device: &str) -> String {
    let name = device.trim_start_matches("/dev/");
    name.strip_prefix("sd").map_or(name.into(), |letters| format!("xvd{letters}"))
}

/// The kernel shows the options that it acts on, and not those meant for `mount` and systemd.
fn kernel_options(options: &str) -> String {
    let given: Vec<_> = options.split(',').collect();
    let mut shown = vec![if given.contains(&"ro") { "ro" } else { "rw" }];
    let hidden = ["", "rw", "ro", "defaults", "nofail", "auto", "noauto", "_netdev"];
    shown.extend(given.iter().filter(|option| !hidden.contains(option) && !option.starts_with("x-")));
    if !shown.iter().any(|option| option.ends_with("atime")) {
        shown.push("relatime");
    }
    shown.join(",")
}

impl Plugged {
    pub fn uuid(&self) -> Option<String> {
        self.disk.contents.probe().map(|filesystem| filesystem.uuid)
    }
}

impl Model {
    /// The disk that a `volume` order names.
    pub(super) fn find_disk(&self, order: &Record) -> Option<&Plugged> {
        if order.flag("xen") {
            let name = xen_name(&order.text("device"));
            self.disks.values().find(|plugged| plugged.name == name && plugged.disk.bytes == order.number("size"))
        } else {
            self.disks
                .get(&order.text("id"))
                .filter(|plugged| !self.xen && !self.nameless_disks.contains(&plugged.disk.volume))
        }
    }

    pub(super) fn stable_link(&self, plugged: &Plugged) -> Option<String> {
        let serial = plugged.disk.volume.replace('-', "");
        (!self.xen).then(|| format!("/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{serial}"))
    }

    /// The disk that an fstab line would mount.
    pub(super) fn disk_of(&self, entry: &fstab::Entry) -> Option<&Plugged> {
        // Of two disks with one UUID, it is the one that is mounted there.
        let mounted = self.mount_at(&entry.path).and_then(|mount| self.disks.get(&mount.volume));
        mounted.into_iter().chain(self.disks.values()).find(|plugged| match entry.uuid() {
            Some(uuid) => plugged.uuid().as_deref() == Some(uuid),
            None => {
                entry.source.strip_prefix("/dev/") == Some(&plugged.name)
                    || entry.source == plugged.disk.device
                    || self.stable_link(plugged).as_deref() == Some(&entry.source)
            }
        })
    }

    pub(super) fn is_absent(&self, entry: &fstab::Entry) -> bool {
        let twin = self.twins.iter().any(|uuid| entry.uuid() == Some(uuid));
        entry.names_a_device() && entry.path != "/" && !twin && self.disk_of(entry).is_none()
    }

    pub(super) fn resolve(&self, path: &str) -> String {
        let link = self.links.iter().find(|(link, _)| is_under(path, link));
        link.map_or(path.into(), |(link, target)| format!("{target}{}", &path[link.len()..]))
    }

    pub(super) fn mount_at(&self, path: &str) -> Option<&Mount> {
        let path = self.resolve(path);
        self.mounts.iter().rfind(|mount| mount.path == path)
    }

    /// The mount that a file at `path` is on, unless that is the root.
    pub(super) fn mount_under(&self, path: &str) -> Option<&Mount> {
        let path = self.resolve(path);
        self.mounts.iter().filter(|mount| is_under(&path, &mount.path)).max_by_key(|mount| mount.path.len())
    }

    pub(super) fn has_open(&self, volume: &str) -> bool {
        self.mounts.iter().any(|mount| mount.volume == volume) || self.holds.iter().any(|hold| hold.volume == volume)
    }

    pub(super) fn add_mount(&mut self, volume: &str, path: &str, options: &str) {
        let path = self.resolve(path);
        self.directories.entry(path.clone()).or_default();
        self.former_mounts.insert(path.clone(), volume.into());
        let device = self.disks[volume].name.clone();
        self.mounts.push(Mount { volume: volume.into(), device, path, options: kernel_options(options), dead: false });
        self.mounts.sort_by_key(|mount| mount.path.matches('/').count());
    }

    pub(super) fn mount_fstab(&mut self, wanted: impl Fn(&fstab::Entry) -> bool) {
        let text = self.fstab.clone();
        for entry in fstab::entries(&text).filter(wanted) {
            let disk = self.disk_of(&entry).filter(|disk| disk.uuid().is_some() && !disk.disk.contents.is_damaged());
            if let (Some(plugged), None) = (disk, self.mount_at(&entry.path)) {
                self.add_mount(&plugged.disk.volume.clone(), &entry.path, &entry.options);
            }
        }
    }

    /// `umount`. Like the real one, its success does not mean that the kernel has let go.
    pub(super) fn try_unmount(&mut self, path: &str) -> bool {
        let Some(Mount { volume, path, .. }) = self.mount_at(path).cloned() else { return true };
        let mut points = self.mounts.iter().map(|mount| &mount.path).chain(self.foreign_mounts.keys());
        let mut processes = self.units.values().filter_map(|unit| unit.process.as_ref());
        let busy = points.any(|point| *point != path && is_under(point, &path))
            || processes.any(|process| process.holds(&volume))
            || self.holds.iter().any(|hold| hold.volume == volume && !hold.holder.hidden);
        if !busy {
            self.remove_mount(&path);
        }
        !busy
    }

    pub(super) fn remove_mount(&mut self, path: &str) {
        let Some(index) = self.mounts.iter().rposition(|mount| mount.path == path) else { return };
        let mount = self.mounts.remove(index);
        if let (false, Some(plugged)) = (mount.dead, self.disks.get(&mount.volume)) {
            plugged.disk.contents.flush();
        }
    }

    pub(super) fn drop_cache(&self, volume: &str) {
        let caching = self.mounts.iter().any(|mount| mount.volume == volume && mount.is_writable());
        if let (true, Some(plugged)) = (caching, self.disks.get(volume)) {
            plugged.disk.contents.lose_unflushed();
        }
    }
}

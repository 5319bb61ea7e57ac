//! The `inspect` document.

use std::collections::BTreeSet;

use super::service::Unit;
use super::{Model, Plugged, fstab, is_under};
use crate::guest::record::{Record, of_kind};

impl Model {
    pub(super) fn inspect(&self, orders: &[Record]) -> Vec<Record> {
        let asked = |kind, key| of_kind(orders, kind).map(|order| order.text(key)).collect::<Vec<_>>();
        let mut reply = Vec::new();
        let mut volumes = Vec::new();
        let mut uuids = asked("uuid", "uuid");
        for order in of_kind(orders, "volume") {
            let id = order.text("id");
            if let Some(plugged) = self.find_disk(order) {
                reply.extend(self.describe_disk(&id, plugged));
                volumes.push(plugged.disk.volume.clone());
                uuids.extend(plugged.uuid());
            } else {
                reply.push(Record::new("nodisk").with("volume", &id).with("message", format!("no disk matches {id}")));
            }
        }
        let paths = asked("path", "path");
        reply.extend(self.describe_entries(&volumes, &paths, &asked("uuid", "uuid")));

        let mut units = asked("unit", "name");
        for ((unit, volume), paths) in &self.guards {
            reply.push(Record::new("guard").with("unit", unit).with("volume", volume).with_list("paths", paths));
            units.extend(asked("volume", "id").contains(volume).then(|| unit.clone()));
        }
        units.extend(paths.iter().flat_map(|path| self.bare_users(path)));
        reply.extend(self.describe_users(&volumes, units));
        reply.extend(paths.iter().map(|path| self.describe_path(path, &volumes)));
        reply.extend(BTreeSet::from_iter(uuids).iter().flat_map(|uuid| self.describe_twins(uuid, &volumes)));
        for need in asked("need", "name").iter().filter(|need| self.lacks.contains(*need)) {
            reply.push(Record::new("lack").with("name", need).with("message", format!("{need} is not installed")));
        }
        reply
    }

    fn describe_disk(&self, id: &str, plugged: &Plugged) -> Vec<Record> {
        let filesystem = plugged.disk.contents.probe();
        let disk = Record::new("disk")
            .with("volume", id)
            .with("name", &plugged.name)
            .with_flag("blank", filesystem.is_none())
            .with_flag("unsigned", filesystem.is_none())
            .with_flag("free", !self.has_open(&plugged.disk.volume))
            .with("members", id);
        let filesystem = filesystem.map(|filesystem| {
            Record::new("filesystem")
                .with("id", &plugged.name)
                .with("volumes", id)
                .with("uuid", filesystem.uuid)
                .with("type", filesystem.kind)
                .with_some("link", self.stable_link(plugged))
        });
        let mounts = self.mounts.iter().filter(|mount| mount.device == plugged.name).map(|mount| {
            let record = Record::new("mount").with("fs", &plugged.name).with("path", &mount.path);
            record.with("root", "/").with("options", &mount.options)
        });
        [disk].into_iter().chain(filesystem).chain(mounts).collect()
    }

    fn describe_entries(&self, volumes: &[String], paths: &[String], uuids: &[String]) -> Vec<Record> {
        let describe = |entry: fstab::Entry| {
            let disk = self.disk_of(&entry).filter(|plugged| volumes.contains(&plugged.disk.volume));
            let path = self.resolve(&entry.path);
            let listed = disk.is_some()
                || paths.iter().any(|asked| self.resolve(asked) == path)
                || uuids.iter().any(|uuid| entry.uuid() == Some(uuid));
            listed.then(|| {
                Record::new("entry")
                    .with("number", entry.number)
                    .with("text", entry.text)
                    .with("source", &entry.source)
                    .with("path", path)
                    .with("type", entry.kind)
                    .with("options", &entry.options)
                    .with("pass", entry.pass)
                    .with_some("fs", disk.map(|plugged| &plugged.name))
                    .with_flag("absent", self.is_absent(&entry))
            })
        };
        fstab::entries(&self.fstab).filter_map(describe).collect()
    }

    /// The `foreign`, `holder` and `dependent` records of these volumes, and a `unit` for them and for `units`.
    pub(super) fn describe_users(&self, volumes: &[String], mut units: Vec<String>) -> Vec<Record> {
        let mut reply = Vec::new();
        for volume in volumes {
            for mount in self.mounts.iter().filter(|mount| mount.volume == *volume) {
                for (path, source) in self.mounts_below(&mount.path, volumes) {
                    let foreign = Record::new("foreign").with("volumes", volume);
                    reply.push(foreign.with("path", path).with("source", source));
                }
            }
            reply.extend(self.describe_holders(volume));
            let needs_it = |path: &String| self.mount_at(path).is_some_and(|mount| mount.volume == *volume);
            let guarded = self.guards.iter().filter(|(_, paths)| paths.iter().any(needs_it));
            for ((unit, _), _) in guarded.filter(|((unit, _), _)| self.is_active(unit)) {
                reply.push(Record::new("dependent").with("volumes", volume).with("unit", unit));
            }
        }
        units.extend(reply.iter().map(|record| record.text("unit")).filter(|unit| !unit.is_empty()));
        let known = units.iter().filter_map(|name| self.units.get(name));
        let triggers: Vec<_> = known.flat_map(|unit| unit.service.triggers.clone()).collect();
        let names: BTreeSet<_> = units.into_iter().chain(triggers).collect();
        reply.extend(names.iter().map(|name| self.describe_unit(name)));
        reply
    }

    fn describe_holders(&self, volume: &str) -> Vec<Record> {
        let mains = self.units.iter().filter_map(|(name, unit)| {
            let process = unit.process.as_ref()?;
            let index = process.volumes.iter().position(|held| held.as_deref() == Some(volume))?;
            let record = Record::new("holder")
                .with("unit", name)
                .with("pid", process.pid)
                .with("command", name.trim_end_matches(".service"))
                .with("how", format!("open file {}/lines", unit.service.paths[index]));
            Some(record.with_flag("main", true))
        });
        let others = self.holds.iter().filter(|hold| hold.volume == volume).map(|hold| {
            Record::new("holder")
                .with("unit", &hold.holder.unit)
                .with_some("pid", (!hold.holder.unit.is_empty()).then_some(hold.pid))
                .with("command", &hold.holder.command)
                .with("how", &hold.holder.how)
        });
        let mut all: Vec<_> = mains.chain(others).collect();
        all.sort_by_key(|record| record.text("unit"));
        let by_unit = all.chunk_by(|a, b| a.text("unit") == b.text("unit"));
        by_unit.map(|same| same[0].clone().with("volumes", volume).with("count", same.len())).collect()
    }

    fn describe_unit(&self, name: &str) -> Record {
        let record = Record::new("unit").with("name", name);
        let Some(unit) = self.units.get(name) else {
            // Sessions and shared services such as cron are known only through their holders.
            let holds = self.holds.iter().any(|hold| hold.holder.unit == name);
            let record = record.with_flag("exists", holds).with_flag("active", holds);
            return record.with_flag("transient", holds && name.ends_with(".scope"));
        };
        let user = unit.service.user.as_ref();
        record
            .with_flag("exists", true)
            .with_flag("active", unit.process.is_some())
            .with_flag("enabled", unit.service.enabled)
            .with_some("user", user.map(|(name, _)| name))
            .with_some("uid", user.map(|(_, uid)| uid))
            .with_list("triggers", &unit.service.triggers)
    }

    /// The mount points strictly under `path` that are on none of `volumes`, each with its source.
    fn mounts_below(&self, path: &str, volumes: &[String]) -> Vec<(String, String)> {
        let others = self.mounts.iter().filter(|mount| !volumes.contains(&mount.volume));
        let others = others.map(|mount| (mount.path.clone(), format!("/dev/{}", mount.device)));
        others.chain(self.foreign_mounts.clone()).filter(|(point, _)| point != path && is_under(point, path)).collect()
    }

    fn describe_path(&self, path: &str, volumes: &[String]) -> Record {
        let real = self.resolve(path);
        let mount = self.mount_at(path);
        let source = mount.map(|mount| format!("/dev/{}", mount.device));
        let entries = if mount.is_some() { Some(&1) } else { self.directories.get(&real) };
        Record::new("path")
            .with("path", path)
            .with("real", &real)
            .with_some("mounted", source.as_ref().or(self.foreign_mounts.get(&real)))
            .with_some("fs", mount.filter(|mount| volumes.contains(&mount.volume)).map(|mount| &mount.device))
            .with_some("entries", entries)
            .with_flag("file", self.files.contains(&real))
            .with_list("below", self.mounts_below(&real, volumes).iter().map(|(point, _)| point))
            .with_list("users", self.bare_users(path))
    }

    /// The services that have a file open in the directory, while nothing is mounted on it.
    fn bare_users(&self, directory: &str) -> Vec<String> {
        if self.mount_at(directory).is_some() {
            return Vec::new();
        }
        let uses = |unit: &Unit| {
            let open = unit.process.iter().flat_map(|process| unit.service.paths.iter().zip(&process.volumes));
            open.into_iter().any(|(path, volume)| volume.is_none() && is_under(path, directory))
        };
        self.units.iter().filter(|(_, unit)| uses(unit)).map(|(name, _)| name.clone()).collect()
    }

    fn describe_twins(&self, uuid: &str, volumes: &[String]) -> Vec<Record> {
        let others = self.disks.values().filter(|plugged| !volumes.contains(&plugged.disk.volume));
        let disks =
            others.filter(|plugged| plugged.uuid().as_deref() == Some(uuid)).map(|plugged| plugged.name.clone());
        let partitions = self.twins.iter().zip(2..).filter(|(twin, _)| *twin == uuid);
        let names = disks.chain(partitions.map(|(_, number)| format!("nvme0n1p{number}")));
        names.map(|name| Record::new("twin").with("uuid", uuid).with("name", name)).collect()
    }
}

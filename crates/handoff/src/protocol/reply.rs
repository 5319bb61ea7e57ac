//! Reads what a guest printed.

use std::time::Duration;

use super::record::Record;
use crate::model::{
    Account, Code, DiskFact, DuplicateUuid, Entry, Facts, Filesystem, FilesystemFact, Foreign, Guard, GuestFailure,
    Holder, Line, MountFact, MountPoint, Options, Origin, PathFact, Time, Unit, UnitFact, VolumeId,
};

/// `None` unless the reply is whole. A skipped step and a script that was cut off both end without `end`.
pub fn read_reply(output: &str) -> Option<Facts> {
    let mut facts = Facts::default();
    for record in output.lines().map(Record::read).skip_while(|record| record.kind != "host") {
        if record.kind == "end" {
            facts.took = Duration::from_millis(record.number("ms"));
            facts.more_holders = record.flag("cut");
            return Some(facts);
        }
        take(&mut facts, &record)?;
    }
    None
}

fn take(facts: &mut Facts, r: &Record) -> Option<()> {
    let volume = || r.text("volume").parse::<VolumeId>().ok();
    let volumes = |key: &str| r.list(key).iter().filter_map(|id| id.parse().ok()).collect::<Vec<VolumeId>>();
    let path = |key: &str| MountPoint::reported(&r.text(key));
    let paths = |key: &str| r.list(key).iter().map(|path| MountPoint::reported(path)).collect::<Vec<_>>();
    let unit = |key: &str| r.optional(key).map(|name| Unit::reported(&name));
    match r.kind {
        "host" => {
            facts.boot = r.text("boot");
            facts.clock = Time(r.number("now") * 1000);
            facts.booting = r.flag("booting");
        }
        "failed" => {
            facts.expired = r.escaped("code") == "expired";
            facts.failure = Some(GuestFailure {
                code: r.text("code").parse().unwrap_or(Code::GuestFailed),
                message: r.text("message"),
                log: r.text("log"),
                subject: r.optional("subject"),
            });
        }
        "note" => facts.notes.push(r.text("message")),
        "mark" => {
            let after = Some(Duration::from_millis(r.number("ms")));
            match r.escaped("name") {
                "aside" => facts.marks.aside = after,
                "stopping" => facts.marks.stopping = after,
                "started" => facts.marks.started = after,
                _ => {}
            }
        }
        "released" if r.flag("absent") => facts.absent.push(volume()?),
        "released" => facts.released.push(volume()?),
        "disk" => {
            let members = volumes("members");
            let strangers = members.len() < r.list("members").len();
            let disk = DiskFact {
                blank: r.flag("blank"),
                unsigned: r.flag("unsigned"),
                random: r.flag("random"),
                free: r.flag("free"),
                members,
                strangers,
                needs: r.list("needs"),
            };
            facts.disks.insert(volume()?, disk);
        }
        "nodisk" => drop(facts.missing_disks.insert(volume()?, r.text("message"))),
        "filesystem" => facts.filesystems.push(FilesystemFact {
            id: r.text("id"),
            filesystem: Filesystem { uuid: r.text("uuid"), kind: r.text("type"), volumes: volumes("volumes") },
            link: r.optional("link"),
            grow: r.optional("grow"),
        }),
        "mount" => facts.mounts.push(MountFact {
            fs: r.text("fs"),
            path: path("path"),
            root: path("root"),
            options: Options(r.text("options")),
        }),
        "foreign" => {
            facts.foreign.push(Foreign { volumes: volumes("volumes"), path: path("path"), source: r.text("source") })
        }
        "entry" => facts.entries.push(Entry {
            origin: unit("unit").map_or_else(
                || Origin::Fstab(Line { number: r.number("number"), escaped: r.escaped("text").to_owned() }),
                Origin::Native,
            ),
            source: r.text("source"),
            path: path("path"),
            options: Options(r.text("options")).with(r.optional("automount").map_or("", |_| "x-systemd.automount")),
            pass: r.text("pass").parse().unwrap_or(0),
            fs: r.text("fs"),
            absent: r.flag("absent"),
        }),
        "holder" => facts.holders.push(Holder {
            volumes: volumes("volumes"),
            unit: unit("unit"),
            pid: r.number("pid"),
            command: r.text("command"),
            how: r.text("how"),
            main: r.flag("main"),
            count: r.number("count"),
        }),
        "dependent" => facts.dependents.push((volumes("volumes"), unit("unit")?)),
        "unit" => {
            let fact = UnitFact {
                id: unit("id"),
                exists: r.flag("exists"),
                active: r.flag("active"),
                enabled: r.flag("enabled"),
                transient: r.flag("transient"),
                user: r.optional("user").map(|name| Account { name, uid: r.text("uid").parse().ok() }),
                triggers: r.list("triggers").iter().map(|name| Unit::reported(name)).collect(),
                engine: unit("engine"),
            };
            if let Some(id) = &fact.id {
                facts.units.entry(id.clone()).or_insert_with(|| fact.clone());
            }
            facts.units.insert(unit("name")?, fact);
        }
        "guard" => facts.guards.push(Guard { unit: unit("unit")?, volume: volume()?, paths: paths("paths") }),
        "path" => {
            let fact = PathFact {
                real: path("real"),
                mounted: r.optional("mounted"),
                fs: r.text("fs"),
                entries: r.number("entries"),
                file: r.flag("file"),
                below: paths("below"),
                users: r.list("users").iter().map(|name| Unit::reported(name)).collect(),
            };
            facts.paths.entry(fact.real.clone()).or_insert_with(|| fact.clone());
            facts.paths.insert(path("path"), fact);
        }
        "twin" => facts.duplicate_uuids.push(DuplicateUuid {
            uuid: r.text("uuid"),
            name: r.text("name"),
            pinned: r.flag("pinned"),
        }),
        "lack" => drop(facts.lacks.insert(r.text("name"), r.text("message"))),
        _ => {}
    }
    Some(())
}

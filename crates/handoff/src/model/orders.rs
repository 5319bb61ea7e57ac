//! What guests are told to do, and the journal by which it is undone. `docs/guest-protocol.md` defines each order.

use std::collections::BTreeSet;

use super::{Device, Format, Mount, MountPoint, Unit, VolumeId, add_new};

#[derive(Clone, Debug, PartialEq)]
pub struct Disk {
    pub volume: VolumeId,
    pub device: Device,
    pub bytes: u64,
    pub xen: bool,
}

/// What `inspect` is asked about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Question {
    pub disks: Vec<Disk>,
    pub paths: BTreeSet<MountPoint>,
    pub units: BTreeSet<Unit>,
    pub uuids: BTreeSet<String>,
    pub needs: BTreeSet<String>,
}

/// What `release` or `acquire` is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    pub disks: Vec<Disk>,
    /// The `before-release` hook has had its run, or the services that it expects are down.
    pub skip_hook: bool,
    pub guards: Vec<GuardChange>,
    pub drop: Vec<Line>,
    pub add: Vec<Line>,
    pub shelve: Vec<Unit>,
    pub unshelve: Vec<Unit>,
    pub stop: Vec<StopUnit>,
    pub end: Vec<Unit>,
    pub format: Vec<Formatting>,
    pub mount: Vec<Mounting>,
    pub start: Vec<Unit>,
}

impl Orders {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn volumes(&self) -> Vec<VolumeId> {
        self.disks.iter().map(|disk| disk.volume.clone()).collect()
    }
}

/// A line of fstab. Number 0 stands for the end of the file.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub number: u64,
    /// Escaped as in the protocol, since a line need not be UTF-8 and must go back byte for byte.
    pub escaped: String,
}

/// Keeps a unit from starting unless the paths are mount points.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub unit: Unit,
    pub volume: VolumeId,
    pub paths: Vec<MountPoint>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GuardChange {
    pub guard: Guard,
    pub was: Vec<MountPoint>,
}

impl GuardChange {
    pub fn removing(guard: &Guard) -> Self {
        Self { guard: Guard { paths: Vec::new(), ..guard.clone() }, was: guard.paths.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StopUnit {
    pub unit: Unit,
    /// It is running, and can be started again.
    pub revive: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Formatting {
    pub volume: VolumeId,
    pub kind: Format,
    pub uuid: String,
    /// The disk may read as random bytes instead of zeros.
    pub may_be_random: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mounting {
    pub mount: Mount,
    pub check: bool,
    pub read_only: bool,
}

/// How a guest was before the orders that it may have carried out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    pub dropped: Vec<Line>,
    pub added: Vec<Line>,
    pub shelved: Vec<Unit>,
    /// As they were. One with no paths did not exist.
    pub guards: Vec<Guard>,
    pub stopped: Vec<Unit>,
    pub started: Vec<Unit>,
}

impl Journal {
    /// Only the first change to each thing is recorded. A later one may be our own undoing of it.
    pub fn note(&mut self, orders: &Orders) {
        for line in &orders.drop {
            let ours = self.added.iter().any(|added| added.escaped == line.escaped);
            if !ours && !self.dropped.iter().any(|dropped| dropped.escaped == line.escaped) {
                // The guest drops all identical lines, so all of them must be put back.
                self.dropped.extend(orders.drop.iter().filter(|copy| copy.escaped == line.escaped).cloned());
            }
        }
        let new = orders.add.iter().filter(|line| !self.dropped.iter().any(|dropped| dropped.escaped == line.escaped));
        add_new(&mut self.added, new.cloned());
        add_new(&mut self.shelved, orders.shelve.iter().cloned());
        for GuardChange { guard, was } in &orders.guards {
            if !self.guards.iter().any(|known| known.unit == guard.unit && known.volume == guard.volume) {
                self.guards.push(Guard { paths: was.clone(), ..guard.clone() });
            }
        }
        let stopped = orders.stop.iter().filter(|stop| stop.revive && !self.started.contains(&stop.unit));
        add_new(&mut self.stopped, stopped.map(|stop| stop.unit.clone()));
        add_new(&mut self.started, orders.start.iter().cloned());
    }
}

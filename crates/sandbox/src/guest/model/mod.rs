//! A guest in memory: whole-disk file systems, fstab, services, holders and the fence, on the fleet's clock.

mod contents;
mod fstab;
mod holder;
mod inspect;
mod job;
mod mounts;
mod orders;
mod service;
mod setup;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

pub use contents::Contents;
pub use holder::Holder;
pub use service::Service;

use super::{Command, Disk, Exit, Guest, Power, Sighting};
use holder::{Coming, Hold};
use mounts::{Mount, is_under};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    BeforeRelease,
    AfterAcquire,
    Healthy,
}

/// What a user's hook does.
#[derive(Clone, Debug, Default)]
struct HookScript {
    fails: bool,
    /// It fails unless this unit is active.
    talks_to: Option<String>,
    takes: Duration,
    runs: u32,
}

/// How long a model guest takes over things.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub boot: Duration,
    pub shutdown: Duration,
    /// For each command, apart from waiting for disks and units.
    pub work: Duration,
    /// How long a started unit must stay up.
    pub health: Duration,
}

struct Plugged {
    disk: Disk,
    /// The kernel's name.
    name: String,
}

pub struct Model {
    instance: String,
    xen: bool,
    pace: Pace,
    now: SystemTime,
    power: Power,
    /// When the boot or the shutdown ends; `None` for a boot that is broken.
    power_changes: Option<SystemTime>,
    rebooting: bool,
    boots: u32,
    busy_booting_until: SystemTime,
    pids: u32,

    disks: BTreeMap<String, Plugged>,
    mounts: Vec<Mount>,
    /// Mount point to source.
    foreign_mounts: BTreeMap<String, String>,
    /// The volume that each mount point last had.
    former_mounts: BTreeMap<String, String>,
    fstab: String,
    /// Each directory with the number of names in it.
    directories: BTreeMap<String, u32>,
    /// The mount points that `acquire` made, each with its volume.
    made_directories: BTreeMap<String, String>,
    files: BTreeSet<String>,
    links: BTreeMap<String, String>,
    twins: Vec<String>,
    lacks: BTreeSet<String>,
    hooks: BTreeMap<Hook, HookScript>,
    /// The volumes whose disks show no serial.
    nameless_disks: BTreeSet<String>,
    mounts_fail: bool,

    units: BTreeMap<String, service::Unit>,
    /// (unit, volume) to paths.
    guards: BTreeMap<(String, String), Vec<String>>,
    holds: Vec<Hold>,
    coming: Vec<Coming>,

    jobs: job::Jobs,
    sightings: Vec<Sighting>,
}

impl Model {
    pub fn new(instance: &str, xen: bool, pace: Pace, now: SystemTime) -> Self {
        Self {
            instance: instance.into(),
            xen,
            pace,
            now,
            power: Power::Off,
            power_changes: None,
            rebooting: false,
            boots: 0,
            busy_booting_until: now,
            pids: 1000,
            disks: BTreeMap::new(),
            mounts: Vec::new(),
            foreign_mounts: BTreeMap::new(),
            former_mounts: BTreeMap::new(),
            fstab: "# Static information about the file systems.\nLABEL=root / ext4 defaults 0 1\n".into(),
            directories: BTreeMap::new(),
            made_directories: BTreeMap::new(),
            files: BTreeSet::new(),
            links: BTreeMap::new(),
            twins: Vec::new(),
            lacks: BTreeSet::new(),
            hooks: BTreeMap::new(),
            nameless_disks: BTreeSet::new(),
            mounts_fail: false,
            units: BTreeMap::new(),
            guards: BTreeMap::new(),
            holds: Vec::new(),
            coming: Vec::new(),
            jobs: job::Jobs::default(),
            sightings: Vec::new(),
        }
    }

    fn new_pid(&mut self) -> u32 {
        self.pids += 1;
        self.pids
    }

    fn unit_names(&self) -> Vec<String> {
        self.units.keys().cloned().collect()
    }

    pub(crate) fn finish_boot(&mut self) {
        self.power_changes = None;
        self.mount_fstab(|entry| !entry.has("noauto"));
        let blocks_boot = |entry: fstab::Entry| self.is_absent(&entry) && !entry.has("nofail") && !entry.has("noauto");
        if fstab::entries(&self.fstab).any(blocks_boot) {
            return;
        }
        self.power = Power::Up;
        for name in self.unit_names() {
            if self.units[&name].service.enabled {
                self.start_unit(&name);
            }
        }
    }

    /// A shutdown waits for its services and for a holder that nothing can kill, until the power is cut.
    fn finish_shutdown(&mut self) {
        let unkillable = self.holds.iter().any(|hold| hold.holder.stubborn && !hold.holder.unit.is_empty());
        if unkillable || self.units.values().any(|unit| unit.process.is_some()) {
            self.power_changes = Some(self.now + Duration::from_secs(1));
            return;
        }
        self.holds.clear();
        for mount in self.mounts.clone() {
            self.remove_mount(&mount.path);
        }
        let again = self.rebooting;
        self.cut_power();
        if again {
            self.power_on();
        }
    }

    fn admit_holders(&mut self) {
        let now = self.now;
        for Coming { holder, .. } in self.coming.extract_if(.., |coming| coming.at <= now).collect::<Vec<_>>() {
            if let Some(volume) = self.mount_under(&holder.path).map(|mount| mount.volume.clone()) {
                let pid = self.new_pid();
                self.holds.push(Hold { holder, volume, pid });
            }
        }
    }
}

impl Guest for Model {
    fn advance(&mut self, now: SystemTime) {
        self.now = now;
        self.run_units();
        self.admit_holders();
        if self.power_changes.is_some_and(|at| at <= now) {
            if self.power == Power::Booting { self.finish_boot() } else { self.finish_shutdown() }
        }
        self.run_jobs();
    }

    fn next_change(&self) -> Option<SystemTime> {
        let units = self.units.values().filter_map(service::Unit::next_change);
        let holders = self.coming.iter().map(|coming| coming.at);
        units.chain(holders).chain(self.power_changes).chain(self.jobs.next_change()).min()
    }

    fn power(&mut self) -> Power {
        self.power
    }

    fn power_on(&mut self) {
        if self.power == Power::Off {
            self.boots += 1;
            self.power = Power::Booting;
            self.power_changes = Some(self.now + self.pace.boot);
        }
    }

    fn shut_down(&mut self) {
        self.rebooting = false;
        if matches!(self.power, Power::Up | Power::Booting) {
            self.power = Power::ShuttingDown;
            self.power_changes = Some(self.now + self.pace.shutdown);
            self.jobs.interrupt();
            self.unit_names().iter().for_each(|name| self.stop_unit(name));
        }
    }

    fn reboot(&mut self) {
        self.shut_down();
        self.rebooting = true;
    }

    fn cut_power(&mut self) {
        self.unit_names().iter().for_each(|name| self.kill_unit(name));
        self.disks.keys().for_each(|volume| self.drop_cache(volume));
        self.mounts.clear();
        self.holds.clear();
        self.jobs.interrupt();
        self.power = Power::Off;
        self.power_changes = None;
    }

    fn plug(&mut self, disk: Disk) {
        let name = if self.xen {
            mounts::xen_name(&disk.device)
        } else {
            let taken = |name: &String| {
                self.disks.values().any(|other| &other.name == name)
                    || self.mounts.iter().any(|mount| &mount.device == name)
            };
            (1..).map(|number| format!("nvme{number}n1")).find(|name| !taken(name)).expect("numbers never run out")
        };
        self.disks.insert(disk.volume.clone(), Plugged { disk, name });
    }

    fn unplug(&mut self, volume: &str) {
        self.drop_cache(volume);
        self.disks.remove(volume);
        self.mounts.iter_mut().filter(|mount| mount.volume == volume).for_each(|mount| mount.dead = true);
    }

    fn is_live(&mut self, volume: &str) -> bool {
        self.has_open(volume)
    }

    fn start(&mut self, command: Command) {
        self.accept(command);
    }

    fn finished(&mut self, delivery: u64) -> Option<Exit> {
        self.jobs.take_result(delivery)
    }

    fn sightings(&mut self) -> Vec<Sighting> {
        std::mem::take(&mut self.sightings)
    }
}

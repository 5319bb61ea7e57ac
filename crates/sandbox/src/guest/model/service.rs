//! systemd, in as much detail as a handoff can tell.

use std::time::{Duration, SystemTime};

use super::Model;
use crate::guest::Sighting;

const LINE_EVERY_MS: u128 = 100;
const TRIGGER_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub struct Service {
    pub(super) name: String,
    pub(super) paths: Vec<String>,
    pub(super) writes: bool,
    pub(super) enabled: bool,
    pub(super) running: bool,
    pub(super) user: Option<(String, u32)>,
    pub(super) triggers: Vec<String>,
    /// `None` is for ever.
    pub(super) time_to_stop: Option<Duration>,
    pub(super) lifetime: Option<Duration>,
}

impl Service {
    /// An enabled service that is not running. A name with no suffix gets `.service`.
    pub fn new(name: &str) -> Self {
        Self {
            name: full_name(name),
            paths: Vec::new(),
            writes: false,
            enabled: true,
            running: false,
            user: None,
            triggers: Vec::new(),
            time_to_stop: Some(Duration::ZERO),
            lifetime: None,
        }
    }

    /// It appends numbered lines under `path`, and must never start on the bare directory. It can have several.
    pub fn writes(self, path: &str) -> Self {
        Self { writes: true, ..self.reads(path) }
    }

    /// It holds what is mounted at `path` when it starts, but can do without.
    pub fn reads(mut self, path: &str) -> Self {
        self.paths.push(path.into());
        self
    }

    pub fn running(self) -> Self {
        Self { running: true, ..self }
    }

    pub fn disabled(self) -> Self {
        Self { enabled: false, ..self }
    }

    pub fn user(self, name: &str, uid: u32) -> Self {
        Self { user: Some((name.into(), uid)), ..self }
    }

    /// A socket, timer or path unit that, while it is active, starts the service again soon after it stops.
    pub fn trigger(mut self, unit: &str) -> Self {
        self.triggers.push(unit.into());
        self
    }

    pub fn slow_to_stop(self, time: Duration) -> Self {
        Self { time_to_stop: Some(time), ..self }
    }

    pub fn never_stops(self) -> Self {
        Self { time_to_stop: None, ..self }
    }

    pub fn fails_on_start(self) -> Self {
        self.dies_after(Duration::ZERO)
    }

    pub fn dies_after(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }
}

pub(super) fn full_name(name: &str) -> String {
    if name.contains(['.', ':']) { name.into() } else { format!("{name}.service") }
}

pub(super) struct Unit {
    pub service: Service,
    pub process: Option<Process>,
    pub triggered_at: Option<SystemTime>,
    pub log: String,
    /// It ran on its own directory until an `acquire` stopped it, so a rollback is right to start it there again.
    pub displaced: bool,
}

pub(super) struct Process {
    pub pid: u32,
    /// The volume that it has open under each of its paths. One mounted over a directory later is not it.
    pub volumes: Vec<Option<String>>,
    pub stopping: bool,
    pub ends_at: Option<SystemTime>,
    started: SystemTime,
    lines: u64,
}

impl Process {
    pub fn holds(&self, volume: &str) -> bool {
        self.volumes.iter().flatten().any(|held| held == volume)
    }
}

impl Model {
    pub(super) fn is_active(&self, name: &str) -> bool {
        self.units.get(name).is_some_and(|unit| unit.process.is_some())
    }

    pub(super) fn start_unit(&mut self, name: &str) -> bool {
        let Some(unit) = self.units.get(name) else { return false };
        if let Some(process) = &unit.process {
            return !process.stopping;
        }
        let service = unit.service.clone();
        let unmet = self.unmet_guard(name).map(|path| format!("Assertion failed: {path} is not a mount point"));
        let refusal = unmet.or((service.lifetime == Some(Duration::ZERO)).then(|| exit_line(name)));
        let under = |path: &String| self.mount_under(path).map(|mount| mount.volume.clone());
        let volumes: Vec<Option<String>> = service.paths.iter().map(under).collect();
        let pid = self.new_pid();
        let unit = self.units.get_mut(name).expect("found above");
        if let Some(line) = refusal {
            unit.log = line;
            return false;
        }
        let ends_at = service.lifetime.map(|lifetime| self.now + lifetime);
        unit.process =
            Some(Process { pid, volumes: volumes.clone(), stopping: false, ends_at, started: self.now, lines: 0 });
        if service.writes {
            self.sight_start(&service, volumes);
        }
        true
    }

    fn sight_start(&mut self, service: &Service, volumes: Vec<Option<String>>) {
        let unit = service.name.clone();
        let held: Vec<String> = volumes.iter().flatten().cloned().collect();
        for (path, _) in service.paths.iter().zip(&volumes).filter(|(_, volume)| volume.is_none()) {
            let (unit, path) = (unit.clone(), path.clone());
            let former = self.former_mounts.iter().find(|(point, _)| super::is_under(&path, point));
            if !held.is_empty() {
                self.sightings.push(Sighting::PartialStart { unit, path });
            } else if let Some((_, volume)) = former {
                self.sightings.push(Sighting::BareStart { unit, volume: volume.clone(), path });
            }
        }
        if !held.is_empty() {
            self.sightings.push(Sighting::Started { unit, volumes: held });
        }
    }

    /// Orders start a displaced unit on its own directory again, which then is no former mount point.
    pub(super) fn put_back(&mut self, name: &str) {
        let Some(unit) = self.units.get(name).filter(|unit| unit.displaced) else { return };
        let paths = unit.service.paths.clone();
        if paths.iter().all(|path| self.mount_under(path).is_none()) {
            self.former_mounts.retain(|point, _| !paths.iter().any(|path| super::is_under(path, point)));
        }
    }

    /// `RequiresMountsFor` mounts what fstab offers before `AssertPathIsMountPoint` looks.
    fn unmet_guard(&mut self, name: &str) -> Option<String> {
        let guards = self.guards.iter().filter(|((unit, _), _)| unit == name);
        let paths: Vec<String> = guards.flat_map(|(_, paths)| paths.clone()).collect();
        self.mount_fstab(|entry| paths.contains(&entry.path));
        paths.into_iter().find(|path| self.mount_at(path).is_none())
    }

    pub(super) fn stop_unit(&mut self, name: &str) {
        let Some(Unit { service, process: Some(process), .. }) = self.units.get_mut(name) else { return };
        if !process.stopping {
            process.stopping = true;
            process.ends_at = service.time_to_stop.map(|time| self.now + time);
            self.sightings.extend(stopped(service, process));
        }
        self.run_units();
    }

    pub(super) fn kill_unit(&mut self, name: &str) {
        let Some(unit) = self.units.get_mut(name) else { return };
        let Some(process) = unit.process.take() else { return };
        if !process.stopping {
            unit.log = exit_line(name);
            self.sightings.extend(stopped(&unit.service, &process));
        }
        unit.triggered_at = (!unit.service.triggers.is_empty()).then_some(self.now + TRIGGER_DELAY);
        self.holds.retain(|hold| hold.holder.unit != name || hold.holder.stubborn);
    }

    /// Brings every unit up to the present.
    pub(super) fn run_units(&mut self) {
        self.write_lines();
        let now = self.now;
        let due = self.units.iter().filter(|(_, unit)| unit.next_change().is_some_and(|at| at <= now));
        for name in due.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let unit = self.units.get_mut(&name).expect("listed above");
            if unit.triggered_at.take().is_none() {
                self.kill_unit(&name);
            } else if self.units[&name].service.triggers.iter().any(|trigger| self.is_active(trigger)) {
                self.start_unit(&name);
            }
        }
    }

    fn write_lines(&mut self) {
        for unit in self.units.values_mut().filter(|unit| unit.service.writes) {
            let Some(process) = &mut unit.process else { continue };
            let age = self.now.duration_since(process.started).unwrap_or_default();
            let lines = 1 + (age.as_millis() / LINE_EVERY_MS) as u64;
            let writable = self.mounts.iter().filter(|mount| process.holds(&mount.volume) && mount.is_writable());
            for disk in writable.filter_map(|mount| self.disks.get(&mount.volume)) {
                disk.disk.contents.append(lines - process.lines);
            }
            process.lines = lines;
        }
    }
}

impl Unit {
    pub fn next_change(&self) -> Option<SystemTime> {
        self.triggered_at.or(self.process.as_ref().and_then(|process| process.ends_at))
    }
}

fn stopped(service: &Service, process: &Process) -> Option<Sighting> {
    let volume = process.volumes.iter().flatten().next()?.clone();
    service.writes.then(|| Sighting::Stopped { unit: service.name.clone(), volume })
}

fn exit_line(name: &str) -> String {
    format!("{name}: Main process exited, code=exited, status=1/FAILURE")
}

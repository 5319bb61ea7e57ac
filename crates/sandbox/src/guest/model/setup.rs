//! What a test does to a model guest, and asks of it.

use std::time::Duration;

use super::holder::Coming;
use super::service::{Unit, full_name};
use super::{Holder, Hook, HookScript, Model, Service, fstab};
use crate::guest::Power;

impl Model {
    /// Installs a service, in place of any with its name.
    pub fn add_service(&mut self, service: Service) {
        for trigger in &service.triggers {
            self.add_service(Service { enabled: service.enabled, running: service.running, ..Service::new(trigger) });
        }
        let (name, running) = (service.name.clone(), service.running);
        let unit = Unit { service, process: None, triggered_at: None, log: String::new(), displaced: false };
        self.units.insert(name.clone(), unit);
        if running && self.is_up() {
            self.start_unit(&name);
        }
    }

    /// Mounts an attached volume and gives it an fstab line. A guest that is off mounts it when it boots.
    pub fn mount(&mut self, volume: &str, path: &str, options: &str) {
        let plugged = self.disks.get(volume).unwrap_or_else(|| panic!("{volume} is not on {}", self.instance));
        let filesystem = plugged.disk.contents.probe().unwrap_or_else(|| panic!("{volume} has no file system"));
        let line = format!("UUID={} {} {} {options} 0 2", filesystem.uuid, fstab::escape(path), filesystem.kind);
        self.fstab = fstab::edit(&self.fstab, &[], &[(line, 0)]);
        if self.is_up() {
            self.add_mount(volume, path, options);
        }
    }

    /// `umount`, leaving fstab alone. False if the mount is busy.
    pub fn unmount(&mut self, path: &str) -> bool {
        self.try_unmount(path)
    }

    /// The volume that is mounted exactly there.
    pub fn mounted(&self, path: &str) -> Option<String> {
        self.mount_at(path).map(|mount| mount.volume.clone())
    }

    pub fn options(&self, path: &str) -> Option<String> {
        self.mount_at(path).map(|mount| mount.options.clone())
    }

    pub fn fstab(&self) -> String {
        self.fstab.clone()
    }

    pub fn set_fstab(&mut self, text: &str) {
        self.fstab = text.into();
    }

    /// `systemctl start`. False if a guard forbids it or the service fails at once.
    pub fn start_service(&mut self, name: &str) -> bool {
        self.is_up() && self.start_unit(&full_name(name))
    }

    pub fn stop_service(&mut self, name: &str) {
        self.stop_unit(&full_name(name));
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.is_active(&full_name(name))
    }

    /// The volumes that a running service has open, and that are still there.
    pub fn volumes_of(&self, name: &str) -> Vec<String> {
        let process = self.units.get(&full_name(name)).and_then(|unit| unit.process.as_ref());
        let is_alive = |volume: &&String| self.mounts.iter().any(|mount| mount.volume == **volume && !mount.dead);
        process.iter().flat_map(|process| process.volumes.iter().flatten()).filter(is_alive).cloned().collect()
    }

    /// Each mount point, with its volume.
    pub fn mount_table(&self) -> Vec<(String, String)> {
        self.mounts.iter().filter(|mount| !mount.dead).map(|mount| (mount.path.clone(), mount.volume.clone())).collect()
    }

    pub fn has_service(&self, name: &str) -> bool {
        self.units.contains_key(&full_name(name))
    }

    /// Whether it ran on its own directory before a volume came, and that volume has not left in a move of its own.
    pub fn was_displaced(&self, name: &str) -> bool {
        self.units.get(&full_name(name)).is_some_and(|unit| unit.displaced)
    }

    pub fn is_enabled(&self, name: &str) -> bool {
        self.units.get(&full_name(name)).is_some_and(|unit| unit.service.enabled)
    }

    pub fn is_guarded(&self, name: &str) -> bool {
        self.guards.keys().any(|(unit, _)| *unit == full_name(name))
    }

    pub fn hold(&mut self, holder: Holder) {
        self.coming.push(Coming { at: self.now + holder.delay, holder });
        self.admit_holders();
    }

    /// The commands of the holders that are left.
    pub fn holders(&self) -> Vec<String> {
        self.holds.iter().map(|hold| hold.holder.command.clone()).collect()
    }

    pub fn clear_holders(&mut self) {
        self.holds.clear();
        self.coming.clear();
    }

    pub fn has_directory(&self, path: &str) -> bool {
        self.directories.contains_key(path)
    }

    pub fn add_directory(&mut self, path: &str, entries: u32) {
        self.directories.insert(path.into(), entries);
    }

    pub fn add_file(&mut self, path: &str) {
        self.files.insert(path.into());
    }

    pub fn add_link(&mut self, path: &str, target: &str) {
        self.links.insert(path.into(), target.into());
    }

    pub fn add_foreign_mount(&mut self, path: &str, source: &str) {
        self.foreign_mounts.insert(path.into(), source.into());
    }

    /// A device that is no data volume and has this file system UUID.
    pub fn add_twin(&mut self, uuid: &str) {
        self.twins.push(uuid.into());
    }

    /// Takes away the means that a `need` order asks about, such as `xfs` or `mkfs.ext4`.
    pub fn lack(&mut self, need: &str) {
        self.lacks.insert(need.into());
    }

    pub fn fail_hook(&mut self, hook: Hook) {
        self.hooks.entry(hook).or_default().fails = true;
    }

    /// Installs a hook that takes this long, and fails if the service is down.
    pub fn add_hook(&mut self, hook: Hook, service: &str, takes: Duration) {
        self.hooks.insert(hook, HookScript { talks_to: Some(full_name(service)), takes, ..HookScript::default() });
    }

    pub fn hook_runs(&self, hook: Hook) -> u32 {
        self.hooks.get(&hook).map_or(0, |script| script.runs)
    }

    /// The disk stays in use, but the guest can no longer tell which volume it is.
    pub fn hide_serial(&mut self, volume: &str) {
        self.nameless_disks.insert(volume.into());
    }

    pub fn fail_mounts(&mut self) {
        self.mounts_fail = true;
    }

    /// Commands run, but cloud-init is at work for this long.
    pub fn stay_booting(&mut self, time: Duration) {
        self.busy_booting_until = self.now + time;
    }

    pub fn is_up(&self) -> bool {
        self.power == Power::Up
    }

    pub fn boots(&self) -> u32 {
        self.boots
    }
}

//! All that a plan is made from.

use crate::model::{Cloud, Details, Device, Disk, Facts, Guests, InstanceId, Records, Time, VolumeId};
use crate::run::Handoff;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub handoff: &'a Handoff,
    pub cloud: &'a Cloud,
    pub details: &'a Details,
    pub records: &'a Records,
    pub guests: &'a Guests,
    pub now: Time,
}

impl<'a> View<'a> {
    pub(super) fn facts(&self, instance: &InstanceId) -> Option<&'a Facts> {
        self.guests.get(instance)?.as_ref().ok()
    }

    /// Why a guest that was asked cannot be reached.
    pub(super) fn silence(&self, instance: &InstanceId) -> Option<&'a String> {
        self.guests.get(instance)?.as_ref().err()
    }

    pub(super) fn disk(&self, volume: &VolumeId, instance: &InstanceId, device: &Device) -> Disk {
        Disk {
            volume: volume.clone(),
            device: device.clone(),
            bytes: self.cloud.volumes.get(volume).map_or(0, |volume| volume.bytes),
            xen: self.cloud.instances.get(instance).is_some_and(|instance| self.details.type_of(instance).xen),
        }
    }

    /// The disks of the run's volumes that are on an instance now.
    pub(super) fn disks_on(&self, instance: &InstanceId) -> Vec<Disk> {
        let attachments = self.handoff.transfers.iter().filter_map(|transfer| self.cloud.attachment(transfer.volume()));
        attachments
            .filter(|at| at.instance == *instance)
            .map(|at| self.disk(&at.volume, instance, &at.device))
            .collect()
    }

    /// The devices that we took from an instance which has stayed stopped since, if that is so.
    pub(super) fn vacated(&self, instance: &InstanceId) -> Option<Vec<Device>> {
        let left = self.records.instance(instance).left_stopped?;
        (self.cloud.instances.get(instance)?.launched == left.launched).then_some(left.vacated)
    }
}

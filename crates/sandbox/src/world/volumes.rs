//! Volumes, their creation and their deletion.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use super::attachments::Change;
use super::error::{Answer, ApiError, refuse};
use super::history::History;
use super::tags::Tags;
use super::{World, ZONE};
use crate::guest::model::Contents;

#[derive(Clone)]
pub struct VolumeSpec {
    pub zone: String,
    pub gib: u64,
    pub kind: String,
    pub iops: Option<u64>,
    pub throughput: Option<u64>,
    pub key: Option<String>,
    pub snapshot: Option<String>,
    pub multi_attach: bool,
    pub managed: bool,
    /// `enabled` or `disabled`, where the type's default is not taken.
    pub trim: Option<String>,
    /// These two only show in descriptions.
    pub outpost: bool,
    pub multi_zone: bool,
    pub product_code: bool,
    pub initialization_rate: Option<u64>,
    /// For model guests: how much a first snapshot has to copy.
    pub used_bytes: u64,
    /// The share of that which changes in an hour of being attached.
    pub change_an_hour: f64,
    pub tags: Tags,
    /// A test made it, and no caller.
    pub by_hand: bool,
}

impl Default for VolumeSpec {
    fn default() -> Self {
        Self {
            zone: ZONE.into(),
            gib: 8,
            kind: "gp2".into(),
            iops: None,
            throughput: None,
            key: None,
            snapshot: None,
            multi_attach: false,
            managed: false,
            trim: None,
            outpost: false,
            multi_zone: false,
            product_code: false,
            initialization_rate: None,
            used_bytes: 0,
            change_an_hour: 0.0,
            tags: Tags::new(),
            by_hand: false,
        }
    }
}

#[derive(Clone)]
pub struct Attachment {
    pub instance: String,
    pub device: String,
    pub state: &'static str,
    pub time: SystemTime,
    pub delete_on_termination: bool,
    pub root: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Creating,
    Ready,
    Deleted,
}

/// The part of a volume that a read can be stale about.
#[derive(Clone)]
pub struct VolumeView {
    pub life: Life,
    pub attachments: Vec<Attachment>,
}

impl VolumeView {
    pub fn state(&self) -> &'static str {
        match self.life {
            Life::Creating => "creating",
            Life::Deleted => "deleted",
            Life::Ready if self.attachments.is_empty() => "available",
            Life::Ready => "in-use",
        }
    }
}

pub struct Volume {
    pub spec: VolumeSpec,
    pub created: SystemTime,
    pub view: History<VolumeView>,
    pub contents: Contents,
    pub file: PathBuf,
    /// The volume whose snapshot it was made from.
    pub origin: Option<String>,
    ready_at: Option<SystemTime>,
    /// The attaches and detaches under way, by instance.
    pub changes: BTreeMap<String, Change>,
}

impl Volume {
    pub fn bytes(&self) -> u64 {
        self.spec.gib << 30
    }

    pub fn holds_data(&self) -> bool {
        self.contents.uuid().is_some() || self.file.metadata().is_ok_and(|file| file.blocks() > 0)
    }

    /// `None` if it did not exist then.
    pub fn view_at(&self, time: SystemTime) -> Option<&VolumeView> {
        self.view.at(time).filter(|view| view.life != Life::Deleted)
    }
}

pub fn no_such_volume(id: &str) -> ApiError {
    ApiError::new("InvalidVolume.NotFound", format!("The volume '{id}' does not exist."))
}

impl World {
    pub fn volume(&self, id: &str) -> Answer<&Volume> {
        self.volumes
            .get(id)
            .filter(|volume| volume.view.latest().life != Life::Deleted)
            .ok_or_else(|| no_such_volume(id))
    }

    pub fn volume_mut(&mut self, id: &str) -> &mut Volume {
        self.volumes.get_mut(id).unwrap_or_else(|| panic!("there is no volume {id}"))
    }

    /// A volume that is ready at once.
    pub fn add_volume(&mut self, spec: VolumeSpec, created: SystemTime) -> Answer<String> {
        let id = self.new_id("vol");
        let volume = Volume {
            file: self.file_for(&id),
            origin: None,
            spec,
            created,
            view: History::new(created, VolumeView { life: Life::Ready, attachments: Vec::new() }),
            contents: Contents::default(),
            ready_at: None,
            changes: BTreeMap::new(),
        };
        if self.directory.is_some() {
            File::create(&volume.file).and_then(|file| file.set_len(volume.bytes())).map_err(|error| {
                ApiError::new("InternalError", format!("cannot make {}: {error}", volume.file.display())).status(500)
            })?;
        }
        self.first_tags(&id, volume.spec.tags.clone(), created);
        self.volumes.insert(id.clone(), volume);
        Ok(id)
    }

    pub fn create_volume(&mut self, mut spec: VolumeSpec) -> Answer<String> {
        spec.key = spec.key.or_else(|| self.key_by_default.as_deref().map(super::keys::key_arn));
        let (now, ready_at) = (self.now, self.alarm_after(|latencies| &latencies.create_volume));
        let id = self.add_volume(spec, now)?;
        let volume = self.volume_mut(&id);
        volume.view.edit(now).life = Life::Creating;
        volume.ready_at = Some(ready_at);
        Ok(id)
    }

    pub fn delete_volume(&mut self, id: &str) -> Answer<()> {
        if let Some(attachment) = self.volume(id)?.view.latest().attachments.first() {
            return refuse("VolumeInUse", format!("Volume {id} is currently attached to {}", attachment.instance));
        }
        if self.volumes[id].view.latest().life == Life::Creating {
            return refuse("IncorrectState", format!("The volume '{id}' is 'creating'"));
        }
        self.erase(id);
        Ok(())
    }

    pub(super) fn erase(&mut self, id: &str) {
        let now = self.now;
        let volume = self.volume_mut(id);
        *volume.view.edit(now) = VolumeView { life: Life::Deleted, attachments: Vec::new() };
        volume.changes.clear();
        volume.ready_at = None;
        // A fleet with no directory has no file.
        let _ = std::fs::remove_file(&volume.file);
    }

    pub(super) fn settle_volumes(&mut self) {
        let busy = self.volumes.iter().filter(|(_, volume)| volume.ready_at.is_some() || !volume.changes.is_empty());
        for id in busy.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let now = self.now;
            if self.volume_mut(&id).ready_at.take_if(|at| *at <= now).is_some() {
                if self.can_decrypt(&id) {
                    self.volume_mut(&id).view.edit(now).life = Life::Ready;
                } else {
                    self.erase(&id);
                }
            }
            for (instance, change) in self.volumes[&id].changes.clone() {
                self.settle_change(&id, &instance, change);
            }
        }
    }
}

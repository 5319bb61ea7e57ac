//! What a request means when it names a volume that has been replaced.

use std::collections::BTreeSet;

use crate::model::typed::OrNone;
use crate::model::{
    Code, Heir, MoveRequest, Reason, Records, Role, Successor, Time, VolumeId, VolumeRecord, Volumes, note_roles,
};
use crate::run::patience::LAG;

/// Some volumes, with the members of their sets and their successors.
pub struct Kin {
    pub volumes: Volumes,
    pub records: Records,
    now: Time,
}

/// When an original stands for its copy in another zone.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// For a tool that has the original's id for good.
    Always,
    /// Unless the request could be about the original itself, as a detach or a rescue could.
    IfClear,
}

impl Kin {
    pub fn new(mut volumes: Volumes, records: Records, now: Time) -> Self {
        note_roles(&mut volumes, &records);
        let mut this = Self { volumes, records, now };
        for id in this.volumes.keys().cloned().collect::<Vec<_>>() {
            let line = this.successors(&id);
            let Some(last) = line.last() else { continue };
            let living = line.iter().rfind(|next| this.exists(&next.volume));
            let latest = living.map_or(Heir::Deleted(last.volume.clone()), |next| Heir::Volume(next.volume.clone()));
            if let Some(Role::Retired { heir, .. }) = this.volumes.get_mut(&id).map(|volume| &mut volume.role) {
                *heir = latest;
            }
        }
        this
    }

    /// A volume that a run has only just made may be missing from EC2's listings.
    fn exists(&self, id: &VolumeId) -> bool {
        let record = self.records.volume(id);
        let is_fresh = record.lease.is_some() || record.last.is_some_and(|last| self.now < last.at + LAG);
        self.volumes.get(id).map_or(is_fresh, |volume| !volume.is_deleted())
    }

    /// Oldest first.
    fn successors(&self, id: &VolumeId) -> Vec<Successor> {
        let mut seen = BTreeSet::from([id.clone()]);
        let after = |id: &VolumeId| self.records.volume(id).successor;
        let all = std::iter::successors(after(id), |next| after(&next.volume));
        all.take_while(|next| seen.insert(next.volume.clone())).collect()
    }

    /// Sends each move on to the volume that it means. Returns a warning for each that it has changed.
    pub fn redirect(&self, moves: &mut [MoveRequest], standing: Standing) -> Vec<Reason> {
        let named: BTreeSet<VolumeId> = moves.iter().map(|entry| entry.volume.clone()).collect();
        let mut warnings = Vec::new();
        for entry in moves {
            let (old, line) = (entry.volume.clone(), self.successors(&entry.volume));
            let Some(last) = line.iter().rposition(|next| self.exists(&next.volume)) else { continue };
            let is_swap = line.iter().any(|next| named.contains(&next.volume));
            let is_attached = self.volumes.get(&old).is_some_and(|volume| volume.attachment.is_some());
            let is_clear = !is_attached && is_used_as_asked(entry, &self.records.volume(&line[last].volume));
            let mut meant = entry.clone();
            for next in &line[..=last] {
                // A restore stands for its original only when the same restore is asked for again.
                if next.snapshot.is_some() && next.snapshot == meant.snapshot {
                    meant.snapshot = None;
                } else if !next.is_copy() || is_swap || (standing == Standing::IfClear && !is_clear) {
                    break;
                }
                meant.volume = next.volume.clone();
                if self.exists(&meant.volume) {
                    entry.clone_from(&meant);
                }
            }
            if entry.volume != old {
                let message = format!("{old} has been replaced by {}, so the request is about that.", entry.volume);
                warnings.push(Code::Replaced.because(message));
            }
        }
        warnings
    }
}

/// Whether a move would keep a volume in the use that it has, or says where to detach it from.
fn is_used_as_asked(entry: &MoveRequest, record: &VolumeRecord) -> bool {
    let usual = record.layout.mount_point();
    let mount_fits = match &entry.mount {
        None => true,
        Some(OrNone(None)) => record.unmounted || usual.is_none(),
        Some(OrNone(Some(path))) => usual.is_none_or(|usual| usual == path) || (entry.read_only && record.rescue),
    };
    let drops_services =
        entry.services.as_ref().is_some_and(|named| named.0.is_empty()) && !record.layout.services.is_empty();
    let names_its_host = entry.from.is_some() && entry.from == record.host;
    (entry.to.0.is_some() || names_its_host) && mount_fits && !drops_services && (!entry.read_only || record.rescue)
}

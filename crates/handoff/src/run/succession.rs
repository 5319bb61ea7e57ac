//! Which of two volumes with one history is the current one.
//!
//! A copy has its original's `set` tag. So the ledger gives the volumes that were replaced together a generation, and
//! a set has members of one generation only.

use std::collections::BTreeMap;

use super::{Run, Transfer};
use crate::model::tags::TEMPORARY;
use crate::model::{Outcome, Records, Stored, Successor, Volume, VolumeId};

pub fn note_generations(volumes: &mut BTreeMap<VolumeId, Volume>, records: &Records) {
    for (id, volume) in volumes {
        let record = records.volume(id);
        // A new volume is in no set until the run that is creating it has ended.
        volume.generation = match volume.tags.0.get(TEMPORARY) {
            Some(mark) if record.runs.is_empty() => Some(mark.clone()),
            _ => record.generation,
        };
    }
}

/// A copy has taken its place, so it must never be in service again.
pub fn is_superseded(id: &VolumeId, records: &Records) -> bool {
    records.volume(id).successor.is_some_and(|successor| successor.snapshot.is_none())
}

/// Records which volumes a finished run has made current, and which it has retired.
pub fn remember(run: &Run, records: &mut Records) {
    let (handoff, retired) = (&run.handoff, Some(run.id().to_string()));
    let going_back = handoff.is_going_back();
    let is_attached = |id: &VolumeId| handoff.transfer(id).is_some_and(|transfer| transfer.now.is_some());
    let mut changes: Vec<(&VolumeId, Option<String>, Option<Successor>)> = Vec::new();
    for replacement in handoff.replacements.iter().filter(|replacement| replacement.is_placed()) {
        let (old, Some(new)) = (&replacement.original, replacement.id()) else { continue };
        let may_be_written = replacement.possible_writers > 0 && !replacement.is_abandoned();
        if (is_attached(new) || may_be_written) && !is_attached(old) && !going_back {
            let successor = Successor { volume: new.clone(), snapshot: replacement.restored_from.clone() };
            changes.push((old, retired.clone(), Some(successor)));
            changes.push((new, replacement.generation.clone(), None));
        } else {
            changes.push((old, replacement.generation.clone(), None));
            changes.push((new, retired.clone(), None));
        }
    }
    // A swap that brings back a retired volume makes it current, and retires the one that it replaces.
    if run.outcome() == Some(Outcome::Done) && !going_back {
        let (earlier, current): (Vec<&Transfer>, Vec<&Transfer>) =
            handoff.transfers.iter().partition(|transfer| records.volume(transfer.volume()).generation.is_some());
        for (coming, target) in earlier.into_iter().filter_map(|coming| Some((coming, coming.target()?))) {
            for going in current.iter().filter(|going| going.target().is_none() && going.source() == Some(target)) {
                changes.push((coming.volume(), None, None));
                changes.push((going.volume(), retired.clone(), None));
            }
        }
    }
    for (id, generation, successor) in changes {
        if let Some(Stored { value: record, .. }) = records.volumes.get_mut(id) {
            record.parked |= generation.is_some() && !is_attached(id);
            record.generation = generation;
            record.successor = successor;
        }
    }
}

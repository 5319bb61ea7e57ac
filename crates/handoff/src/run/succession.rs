//! Records which volumes a finished run has made current, which it has retired, and which are one set from now on.

use std::collections::BTreeMap;

use super::{Handoff, Run, Transfer};
use crate::model::{Outcome, Records, Role, Stored, Successor, VolumeId, VolumeRecord, add_new};

/// For each volume that the run has retired, the one that has its place.
type Heirs = BTreeMap<VolumeId, VolumeId>;

pub fn remember(run: &Run, records: &mut Records) {
    let mut heirs = new_volumes(run, records);
    if matches!(run.outcome(), Some(Outcome::Done | Outcome::Unchanged)) && !run.handoff.is_going_back() {
        heirs.extend(arrivals(run, records));
    }
    if run.handoff.is_fixed() {
        mates(run, &heirs, records);
    }
}

fn change(records: &mut Records, id: &VolumeId, change: impl FnOnce(&mut VolumeRecord)) {
    if let Some(Stored { value: record, .. }) = records.volumes.get_mut(id) {
        change(record);
    }
}

fn is_attached(handoff: &Handoff, id: &VolumeId) -> bool {
    handoff.transfer(id).is_some_and(|transfer| transfer.now.is_some())
}

fn new_id(handoff: &Handoff, id: &VolumeId) -> VolumeId {
    let replacement = handoff.replacements.iter().rfind(|replacement| replacement.original == *id);
    replacement.and_then(|replacement| replacement.id()).unwrap_or(id).clone()
}

fn retire(run: &Run, records: &mut Records, id: &VolumeId, successor: Successor) {
    change(records, id, |record| {
        // The recovery of a stuck run may yet put it back into service.
        record.parked |= !is_attached(&run.handoff, id) && run.unresolved().is_none();
        record.generation = Some(run.id().to_string());
        record.successor = Some(successor);
    });
}

fn new_volumes(run: &Run, records: &mut Records) -> Heirs {
    let (handoff, mut heirs) = (&run.handoff, Heirs::new());
    for replacement in handoff.replacements.iter().filter(|replacement| replacement.is_placed()) {
        let (old, Some(new)) = (&replacement.original, replacement.id()) else { continue };
        let may_be_written = replacement.possible_writers > 0 && !replacement.is_abandoned();
        let original = records.volume(old);
        let is_stranger = handoff.transfer(old).is_some_and(|transfer| transfer.member.role.is_stranger());
        if (is_attached(handoff, new) || may_be_written) && !is_attached(handoff, old) && !handoff.is_going_back() {
            let snapshot = replacement.restored_from.clone();
            let usual = original.layout.renamed(|id| new_id(handoff, id));
            retire(run, records, old, Successor { volume: new.clone(), snapshot, swapped: false });
            change(records, new, |record| {
                (record.generation, record.successor) = (None, None);
                record.trusted |= !is_stranger;
                record.copied_set = original.copied_set;
                // It was only attached, or mounted for a rescue.
                if record.layout.mounts.is_empty() {
                    record.layout = if replacement.is_copy() { usual } else { usual.restored() };
                }
            });
            heirs.insert(old.clone(), new.clone());
        } else {
            retire(run, records, new, Successor { volume: old.clone(), snapshot: None, swapped: true });
            change(records, old, |record| {
                record.generation.clone_from(&replacement.generation);
                record.successor.take_if(|successor| successor.volume == *new);
                record.trusted |= !is_stranger;
            });
        }
    }
    heirs
}

/// `recover --accept` takes a swap for done if the volumes have changed places.
fn arrivals(run: &Run, records: &mut Records) -> Heirs {
    let (handoff, mut heirs) = (&run.handoff, Heirs::new());
    let asked = handoff.accepting.as_deref().unwrap_or(handoff);
    for Transfer { request, member, .. } in &asked.transfers {
        let (id, old) = (&request.volume, member.replaces.as_ref());
        if !member.becomes_current || !is_attached(handoff, id) || old.is_some_and(|old| is_attached(handoff, old)) {
            continue;
        }
        let copied_set = match (old, &member.role) {
            (Some(old), _) => records.volume(old).copied_set,
            (None, Role::Stranger { copied_set }) => copied_set.clone(),
            (None, _) => records.volume(id).copied_set,
        };
        change(records, id, |record| {
            (record.generation, record.successor) = (None, None);
            record.trusted = true;
            record.copied_set = copied_set;
        });
        // A volume that was on its own, with no service, has no place that it could be mistaken in.
        let mattered = |old: &&VolumeId| {
            let in_a_set = asked.transfer(old).is_some_and(|old| !old.member.set.is_empty());
            in_a_set || member.role != Role::Current || !records.volume(old).layout.services.is_empty()
        };
        if let Some(old) = old.filter(mattered) {
            retire(run, records, old, Successor { volume: id.clone(), snapshot: None, swapped: true });
            heirs.insert(old.clone(), id.clone());
        }
    }
    heirs
}

/// A member is forgotten only once the service has been seen to run without it.
fn mates(run: &Run, heirs: &Heirs, records: &mut Records) {
    let handoff = &run.handoff;
    let has_arrived = run.outcome() == Some(Outcome::Done) && !handoff.is_going_back();
    let nothing_moves = handoff.transfers.iter().all(|transfer| transfer.stays_at(transfer.source()));
    let before = records.clone();
    let heir_of = |id: &VolumeId| heirs.get(id).unwrap_or(id).clone();
    for transfer in &handoff.transfers {
        let (id, member) = (transfer.volume(), &transfer.member);
        let is_retired = heirs.contains_key(id);
        let predecessors = heirs.iter().filter(|(_, heir)| *heir == id).map(|(old, _)| old);
        let mut mates = before.volume(id).mates;
        add_new(&mut mates, predecessors.flat_map(|old| before.volume(old).mates));
        let has_started = has_arrived && transfer.goal.services.iter().any(|service| service.ran || service.named);
        if member.was_serving && nothing_moves {
            mates.clear();
        } else if member.was_serving || has_started {
            mates.retain(|mate| handoff.transfer(mate).is_some());
        }
        if has_arrived || transfer.source().is_some() {
            let is_there = |mate: &&VolumeId| {
                has_arrived || handoff.transfer(mate).is_some_and(|mate| mate.source() == transfer.source())
            };
            add_new(&mut mates, member.shares.iter().filter(is_there).cloned());
        }
        let mut kept = Vec::new();
        if is_retired {
            add_new(&mut kept, mates.into_iter().filter(|mate| heirs.contains_key(mate)));
        } else {
            add_new(&mut kept, mates.iter().map(heir_of).filter(|mate| mate != id));
        }
        change(records, id, |record| record.mates = kept);
    }
}

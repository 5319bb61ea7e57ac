//! Handoffs that need a new volume.
//!
//! The first plan treats the original as if it went to the target itself, so that every check is made beforehand, and
//! stops short of the attach. Once the new volume is ready it gets a transfer of its own, and a second plan brings it in.

use std::collections::BTreeMap;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::View;
use crate::model::tags::{AnySetting, INITIALIZATION_RATE, REPLACES, TARGET, TEMPORARY, Tags, is_key_for};
use crate::model::typed::OrNone;
use crate::model::{
    Cloud, Code, Details, Findings, Formatting, Limits, MoveRequest, Power, Rate, Reason, Result, Volume, VolumeId,
    add_new, list, minutes, seconds,
};
use crate::run::replacement::{Fate, Replacement, Stage};
use crate::run::task::{Acquire, Attach, LookAgain, Replace, Start, TaskType, WarmUp};
use crate::run::{Execution, Handoff, Member, Plan, Transfer};

const MAX_EARLY_ROUNDS: usize = 8;
/// So many ids fit the 256 characters of a tag.
const MAX_ANCESTORS: usize = 11;
/// A snapshot that is this quick is mostly fixed cost, so another would gain nothing.
const QUICK: Duration = minutes(1);

pub fn rate(limits: &Limits, volume: &Volume) -> Option<Rate> {
    limits.initialization_rate.or_else(|| volume.tags.get(&INITIALIZATION_RATE))
}

/// The original's tags, less AWS's own and the one that would move the new volume again.
pub fn tags(original: &Volume, mark: &str) -> Tags {
    let mut tags = original.tags.clone();
    tags.0.retain(|key, _| !key.starts_with("aws:") && !is_key_for(TARGET.name(), key));
    tags.0.insert(TEMPORARY.to_owned(), mark.to_owned());
    let mut ancestors = [vec![original.id.clone()], original.ancestors()].concat();
    // Scripts know the very first id, so that one stays.
    if ancestors.len() > MAX_ANCESTORS {
        ancestors.drain(MAX_ANCESTORS - 1..ancestors.len() - 1);
    }
    tags.0.insert(REPLACES.to_owned(), ancestors.iter().map(VolumeId::as_str).collect::<Vec<_>>().join(" "));
    tags
}

/// The zone in which a move needs a new volume, if it does.
pub fn zone_needed<'a>(handoff: &Handoff, cloud: &'a Cloud, transfer: &Transfer) -> Option<&'a String> {
    let zone = &cloud.instances.get(transfer.target()?)?.zone;
    let crosses = cloud.volumes.get(transfer.volume())?.zone != *zone;
    let restores = transfer.request.snapshot.is_some();
    if (crosses || restores) && !handoff.is_going_back() { Some(zone) } else { None }
}

/// Whether a move needs a new volume that has no key to inherit.
pub fn gets_default_key(handoff: &Handoff, cloud: &Cloud, details: &Details, transfer: &Transfer) -> bool {
    let snapshot = transfer.request.snapshot.as_ref().and_then(|id| details.snapshots.get(id));
    zone_needed(handoff, cloud, transfer).is_some()
        && cloud.volumes[transfer.volume()].key.is_none()
        && snapshot.is_none_or(|snapshot| snapshot.key.is_none())
}

/// Half of a set from last night and half from now would not fit together.
fn check_whole_restore(view: View, found: &mut Findings) {
    let (restored, others): (Vec<&Transfer>, Vec<&Transfer>) = view
        .handoff
        .transfers
        .iter()
        .filter(|transfer| transfer.target().is_some())
        .partition(|transfer| transfer.request.snapshot.is_some());
    for transfer in restored {
        let mates = others.iter().filter(|other| transfer.member.set.contains(other.volume()));
        let lacks_snapshot = |id: &&VolumeId| {
            view.handoff.transfers.iter().all(|other| other.volume() != *id || other.request.snapshot.is_none())
        };
        let mut missing: Vec<&VolumeId> = mates.map(|mate| mate.volume()).collect();
        add_new(&mut missing, transfer.source_layout.members.iter().filter(lacks_snapshot));
        if !missing.is_empty() {
            let message =
                format!("{} is one set with {}. Give a snapshot for each of them.", transfer.volume(), list(missing));
            found.refuse(Code::IncompleteSet, message);
        }
    }
}

/// An original that has been attached again since its last snapshot may have writes that its copy lacks.
pub fn check_originals(handoff: &Handoff, volumes: &BTreeMap<VolumeId, Volume>) -> Result<(), Reason> {
    for copy in &handoff.replacements {
        if !copy.has_last_snapshot() || copy.is_abandoned() || copy.possible_writers > 0 {
            continue;
        }
        let id = &copy.original;
        let Some(at) = volumes.get(id).and_then(|volume| volume.attachment.as_ref()) else { continue };
        let first = handoff.transfer(id).and_then(|transfer| transfer.source_attachment.as_ref()?.made);
        // A stale read shows an attachment from before the run. EC2 gives the time in whole seconds.
        if at.made != first && at.made.is_some_and(|made| made + seconds(1) > copy.began) {
            let message =
                format!("Something else has attached {id} to {} since its last snapshot. Find out what.", at.instance);
            return Err(Code::VolumeTaken.because(message));
        }
    }
    Ok(())
}

/// Ends the plan before the new volumes are needed. Returns the handoff's replacements as they should be from now on.
pub fn plan(view: View, execution: &Execution, plan: &mut Plan, found: &mut Findings) -> Vec<Replacement> {
    let handoff = view.handoff;
    if handoff.copy_abandoned() && !handoff.is_going_back() && handoff.is_fixed() {
        let message = "The run had turned back, so its new volumes may be out of date. Recover with --back or --accept, and ask again.";
        found.refuse(Code::CopyFailed, message.to_owned());
    }
    if handoff.is_choosing() {
        check_whole_restore(view, found);
    }
    found.take(check_originals(handoff, &view.cloud.volumes));
    let mut replacements = handoff.replacements.clone();
    let with_zone = |transfer| Some((transfer, zone_needed(handoff, view.cloud, transfer)?));
    let wanted: Vec<(&Transfer, &String)> = handoff.transfers.iter().filter_map(with_zone).collect();
    let serves = |replacement: &Replacement, transfer: &Transfer| {
        replacement.is_pending()
            && replacement.original == *transfer.volume()
            && Some(&replacement.target) == transfer.target()
    };
    for replacement in replacements.iter_mut().filter(|replacement| replacement.is_pending()) {
        if !wanted.iter().any(|(transfer, _)| serves(replacement, transfer)) {
            replacement.fate = Fate::Abandoned;
        }
    }
    for (transfer, zone) in wanted {
        if !replacements.iter().any(|replacement| serves(replacement, transfer)) {
            let token = format!("{} {} {}", execution.arn, execution.started, replacements.len());
            replacements.push(begin(view, transfer, zone, &token));
        }
    }
    for Replacement { original, target, stage, .. } in
        replacements.iter().filter(|replacement| replacement.is_pending())
    {
        plan.cancel(&Attach::id(original));
        plan.cancel(&Acquire::id(target));
        plan.cancel(&Start::id(target));
        if *stage == Stage::WarmingUp {
            plan.add(WarmUp { original: original.clone() });
        }
        plan.add(Replace { original: original.clone() });
        plan.add(LookAgain::at(target));
    }
    replacements
}

fn begin(view: View, transfer: &Transfer, zone: &str, token: &str) -> Replacement {
    let keeps_running = |source| view.cloud.power(source) == Power::Running && !view.handoff.is_terminating(source);
    // Early snapshots shorten the outage only while a service runs.
    let can_work_ahead = transfer.request.snapshot.is_some() || transfer.source().is_some_and(keeps_running);
    Replacement {
        original: transfer.volume().clone(),
        target: transfer.target().expect("only a volume with a target is replaced").clone(),
        zone: zone.to_owned(),
        restored_from: transfer.request.snapshot.clone(),
        generation: view.records.volume(transfer.volume()).generation,
        token: format!("{:.16x}", Sha256::digest(token)),
        began: view.now,
        snapshots: Vec::new(),
        volume: None,
        stage: if can_work_ahead && !view.handoff.is_fixed() { Stage::WarmingUp } else { Stage::WarmedUp },
        fate: Fate::Wanted,
        possible_writers: 0,
        unproven_attachment: false,
    }
}

/// Whether another early snapshot would shorten the last one, given how long each round has taken.
pub fn is_shrinking(rounds: &[Duration]) -> bool {
    match *rounds {
        [] => true,
        [first] => first > QUICK,
        [.., before, last] => last > QUICK && last < before * 4 / 5 && rounds.len() < MAX_EARLY_ROUNDS,
    }
}

/// Gives each new volume its original's goal, and parks the originals.
pub fn place(handoff: &mut Handoff) {
    let mut pairs: Vec<(VolumeId, VolumeId)> = Vec::new();
    for replacement in handoff.pending_replacements() {
        replacement.stage = Stage::Placed;
        pairs.extend(replacement.id().map(|id| (replacement.original.clone(), id.clone())));
    }
    let new_id = |id: &VolumeId| pairs.iter().find(|(old, _)| old == id).map_or(id, |(_, new)| new).clone();
    for (original, id) in &pairs {
        let old = handoff.transfer_mut(original);
        let request = MoveRequest { volume: id.clone(), from: None, snapshot: None, ..old.request.clone() };
        let mut new = Transfer {
            goal: std::mem::take(&mut old.goal).renamed(new_id),
            names: old.names.clone(),
            format: old.format.take().map(|format| Formatting { volume: id.clone(), ..format }),
            held_data: old.held_data,
            unchecked: old.unchecked,
            member: Member {
                role: old.member.role.clone(),
                set: old.member.set.iter().map(new_id).collect(),
                shares: old.member.shares.iter().map(new_id).collect(),
                replaces: old.member.replaces.take(),
                becomes_current: std::mem::take(&mut old.member.becomes_current),
                ..Member::default()
            },
            ..Transfer::new(request)
        };
        if old.request.snapshot.is_some() {
            // The snapshot may be of a mounted file system, and of another one than the original has now.
            new.format = None;
            new.held_data = true;
            new.unchecked = true;
            new.goal = new.goal.restored();
        }
        old.request.to = OrNone(None);
        handoff.transfers.push(new);
    }
}

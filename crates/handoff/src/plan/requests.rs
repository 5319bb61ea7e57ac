//! Turns a request into moves: whole sets, with the defaults from the volumes' tags.

use super::members::Sets;
use crate::model::tags::{ESCALATE, FORMAT, MOUNT, SERVICES, START_TIMEOUT, STOP_TIMEOUT, Setting};
use crate::model::{
    Code, Findings, Limits, MAX_MOVES, MoveRequest, Records, Request, Rung, Span, Volume, Volumes, too_many_moves,
};

pub fn moves(request: &Request, volumes: &Volumes, sets: &Sets, found: &mut Findings) -> Vec<MoveRequest> {
    let mut moves = sets.expand(&request.moves, found);
    if moves.len() > MAX_MOVES {
        found.refusals.push(too_many_moves(moves.len()));
        return Vec::new();
    }
    for (index, entry) in moves.iter().enumerate() {
        self_contradictions(entry, found);
        for other in &moves[..index] {
            let is_swapped = |entry| sets.partly_swapped_on(entry, &request.moves).is_some();
            let are_mates = sets.are_mates(&entry.volume, &other.volume) && !is_swapped(entry) && !is_swapped(other);
            contradictions(other, entry, are_mates, found);
        }
    }
    moves.retain(|entry| applies(entry, volumes, found));
    for entry in &mut moves {
        if let Some(volume) = volumes.get(&entry.volume) {
            fill_from_tags(entry, volume, found);
        }
    }
    moves
}

fn self_contradictions(entry: &MoveRequest, found: &mut Findings) {
    let volume = &entry.volume;
    let has_services = entry.services.as_ref().is_some_and(|services| !services.0.is_empty());
    let unmounted = entry.mount.as_ref().is_some_and(|mount| mount.0.is_none());
    let clash = if entry.read_only && entry.format.is_some() {
        "read_only and format"
    } else if entry.read_only && has_services {
        "read_only and services"
    } else if unmounted && entry.format.is_some() {
        "mount none and format"
    } else if entry.snapshot.is_some() && entry.to.0.is_none() {
        "a snapshot and the target none"
    } else if entry.snapshot.is_some() && entry.format.is_some() {
        "a snapshot and format"
    } else {
        return;
    };
    found.refuse(Code::ContradictoryMoves, format!("{volume} is given both {clash}. Drop one of them."));
}

fn contradictions(one: &MoveRequest, other: &MoveRequest, mates: bool, found: &mut Findings) {
    let (a, b, to) = (&one.volume, &other.volume, &one.to);
    let together = one.to == other.to && to.0.is_some();
    let point = |entry: &MoveRequest| entry.mount.clone().and_then(|mount| mount.0);
    if a == b {
        found.refuse(Code::ContradictoryMoves, format!("{a} is in two moves that differ. Give it one."));
    } else if mates && one.to != other.to {
        let message = format!("{a} and {b} are one set, but go to {to} and {}. Send them to one place.", other.to);
        found.refuse(Code::ContradictoryMoves, message);
    } else if let (Some(device), Some(theirs)) = (&one.device, &other.device)
        && together
        && device.same_slot(theirs)
    {
        found
            .refuse(Code::ContradictoryMoves, format!("{a} and {b} both ask for {device} on {to}. Give each its own."));
    } else if let Some(path) = point(one)
        && together
        && !mates
        && point(one) == point(other)
    {
        // Only the members of a set can carry one file system between them.
        found.refuse(
            Code::MountConflict,
            format!("{a} and {b} both ask for {path} on {to}. Give each its own mount point."),
        );
    }
}

/// Whether `from` lets the move go ahead.
fn applies(entry: &MoveRequest, volumes: &Volumes, found: &mut Findings) -> bool {
    let (Some(from), Some(place)) = (&entry.from, volumes.get(&entry.volume).and_then(Volume::place)) else {
        return true;
    };
    if place == from || Some(place) == entry.to.0.as_ref() {
        return true;
    }
    let message = format!(
        "{} is on {place}, not on {from}, and was left there. Drop `from` to move it all the same.",
        entry.volume
    );
    if entry.to.0.is_some() {
        found.refuse(Code::NotOnSource, message);
    } else {
        found.warn(Code::NotOnSource, message);
    }
    false
}

/// Whether an owner's request to detach a volume still stands.
pub fn may_take_away(
    entry: &MoveRequest,
    owners: &[String],
    volume: Option<&Volume>,
    records: &Records,
    found: &mut Findings,
) -> bool {
    let (id, record) = (&entry.volume, records.volume(&entry.volume));
    let Some(volume) = volume else { return false };
    if record.owner.is_some_and(|theirs| !owners.contains(&theirs)) {
        found.warn(Code::Superseded, format!("{id} has been placed by a later request, and was left as it is."));
        return false;
    }
    // An unenrolled volume that is detached already needs no refusal.
    volume.tags.group().is_some()
        || volume.place().is_some_and(|place| entry.from.as_ref().is_none_or(|from| from == place))
}

pub fn fill_from_tags(entry: &mut MoveRequest, volume: &Volume, found: &mut Findings) {
    entry.mount = entry.mount.take().or_else(|| tag(volume, &MOUNT, found));
    entry.services = entry.services.take().or_else(|| tag(volume, &SERVICES, found));
    if !entry.read_only {
        entry.format = entry.format.or_else(|| tag(volume, &FORMAT, found));
    }
}

fn tag<T>(volume: &Volume, setting: &Setting<T>, found: &mut Findings) -> Option<T> {
    found.take(volume.tags.read(&volume.id, setting))
}

/// Where tags differ, the run takes the gentlest rung and the longest wait.
pub fn limits(request: &Request, volumes: &[&Volume], usual: Limits, found: &mut Findings) -> Limits {
    let attached = volumes.iter().filter(|volume| volume.attachment.is_some());
    let rung: Option<Rung> =
        request.escalate.or_else(|| attached.map(|volume| tag(volume, &ESCALATE, found).unwrap_or(usual.rung)).min());
    let mut longest = |setting| volumes.iter().filter_map(|volume| tag::<Span>(volume, setting, found)).max();
    Limits {
        rung: rung.unwrap_or(usual.rung),
        force_after: request.force_after.unwrap_or(usual.force_after),
        stop_timeout: request.stop_timeout.or_else(|| longest(&STOP_TIMEOUT)).unwrap_or(usual.stop_timeout),
        start_timeout: request.start_timeout.or_else(|| longest(&START_TIMEOUT)).unwrap_or(usual.start_timeout),
        cross_zone: request.cross_zone,
        initialization_rate: request.initialization_rate,
    }
}

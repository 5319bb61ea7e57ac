//! What a finished run reports.

use super::replacement::Replacement;
use super::task::Attach;
use super::{Commitment, Handoff, PowerChange, Run, Transfer, Why};
use crate::model::tags::TEMPORARY;
use crate::model::typed::OrNone;
use crate::model::{Code, Layout, Outcome, Reason, ReleaseKind, Report, VolumeReport, list};

pub fn of(run: &Run, outcome: Outcome) -> Report {
    let handoff = &run.handoff;
    let mut report = Report::new(outcome, run.reasons.clone());
    report.warnings.clone_from(&run.warnings);
    report.steps.clone_from(&run.history);
    match outcome {
        Outcome::Planned => report.plan.clone_from(&run.plan_id),
        Outcome::Done | Outcome::Unchanged => report.warnings.append(&mut report.reasons),
        Outcome::Stuck => report.reasons.insert(0, what_to_do(handoff)),
        Outcome::Refused | Outcome::RolledBack => {}
    }
    if outcome != Outcome::Stuck && run.unresolved().is_some() {
        let message = "The volumes stay quarantined. They can still be recovered, with --back, --forward or --accept.";
        report.warnings.push(Code::Quarantined.because(message));
    }
    if let Some((from, to)) = handoff.outage_from.zip(handoff.outage_to) {
        report.outage_ms = to.since(from).as_millis() as u64;
    }
    for transfer in &handoff.transfers {
        report.volumes.push(volume(run, transfer, outcome));
        report.warnings.extend(not_clean(transfer));
        if outcome == Outcome::Done {
            report.warnings.extend(dead_mounts(handoff, transfer));
        }
    }
    for (id, host) in &handoff.hosts {
        if outcome == Outcome::Done && host.power == PowerChange::Stopped {
            let message = format!(
                "{id} stays stopped, because its fstab may still need a volume that has left. Start it if that line has nofail, or send it a volume."
            );
            report.warnings.push(Code::LeftStopped.because(message).about(id));
        }
    }
    if !run.dry_run() {
        report.warnings.extend(handoff.replacements.iter().flat_map(|replacement| new_volume(replacement, outcome)));
    }
    report.fitted()
}

fn not_clean(transfer: &Transfer) -> Option<Reason> {
    let release = transfer.release.filter(|release| *release > ReleaseKind::Stopped)?;
    Some(Code::NotClean.because(format!(
        "The release of {} was {release}, so its latest writes may be lost. Check the application's data.",
        transfer.volume()
    )))
}

/// A volume is back on the instance that it was forced off, whose guest has never had our orders.
fn dead_mounts(handoff: &Handoff, transfer: &Transfer) -> Option<Reason> {
    let source = transfer.source()?;
    let was_forced = handoff.course.commitment == Commitment::Irreversible(Why::SourceForced);
    if !was_forced || !handoff.is_going_back() || handoff.was_commanded(source) {
        return None;
    }
    Some(Code::NotMounted.because(format!(
        "{} is back on {source}, but was forced off it while it ran. Its mounts there are dead, and its services do not use it. Reboot {source}.",
        transfer.volume()
    )))
}

fn new_volume(replacement: &Replacement, outcome: Outcome) -> Vec<Reason> {
    let (old, mut warnings) = (&replacement.original, Vec::new());
    if replacement.is_placed()
        && let Some(new) = replacement.id()
    {
        warnings.push(Code::NewVolume.because(if replacement.is_abandoned() {
            format!("{new} was made for {old}, and is kept because it may have been written to. Delete it if you do not need it.")
        } else if outcome == Outcome::Done {
            format!("{new} replaces {old}, which is kept. Delete that once you trust the new one.")
        } else if replacement.possible_writers > 0 {
            format!("{new} was made for {old}, and may have writes that {old} lacks. Going back would lose them.")
        } else {
            format!("{new} was made for {old}, and has not been mounted.")
        }));
    }
    if replacement.needs_cleanup() {
        warnings.push(Code::LeftBehind.because(format!(
            "Snapshots or a volume that were made for {old} are left, with a tag {TEMPORARY} that begins {}. Delete the snapshots, and the volume unless it is in use.",
            replacement.token
        )));
    }
    warnings
}

pub fn volume(run: &Run, transfer: &Transfer, outcome: Outcome) -> VolumeReport {
    let (handoff, id) = (&run.handoff, transfer.volume());
    let nothing = Layout::default();
    let stays_as_it_was = transfer.goal.mounts.is_empty() && transfer.source() == transfer.target();
    let layout = match outcome {
        Outcome::Stuck => &nothing,
        Outcome::Refused => &transfer.source_layout,
        _ if stays_as_it_was => &transfer.source_layout,
        _ => handoff.layout(transfer),
    };
    let is_to_leave = outcome == Outcome::Planned
        && !transfer.now.as_ref().is_some_and(|at| transfer.as_is || handoff.leaves_in_place(transfer, at));
    let device = if is_to_leave {
        run.plan.get::<Attach>(id).map(|attach| &attach.to.device)
    } else {
        transfer.now.as_ref().map(|at| &at.device)
    };
    // A run that was refused early has recorded no start, and has moved nothing.
    let from = if handoff.is_fixed() { transfer.source() } else { transfer.source().or(transfer.place()) };
    let placed = || handoff.replacements.iter().filter(|replacement| replacement.is_placed());
    VolumeReport {
        volume: id.clone(),
        from: OrNone(from.cloned()),
        to: transfer.request.to.clone(),
        now: OrNone(transfer.place().cloned()),
        device: device.cloned(),
        mount: layout.mount_point().cloned(),
        services: layout.units().cloned().collect(),
        release: transfer.release,
        replaced_by: placed().find(|replacement| replacement.original == *id).and_then(Replacement::id).cloned(),
        replaces: placed().find(|replacement| replacement.id() == Some(id)).map(|new| new.original.clone()),
        deleted: transfer.deleted,
    }
}

fn what_to_do(handoff: &Handoff) -> Reason {
    let Some(first) = handoff.transfers.first().map(Transfer::volume) else {
        return Code::NeedsRecovery.because("Fix the cause, and ask again.");
    };
    let place = |transfer: &Transfer| match &transfer.now {
        _ if transfer.deleted => format!("{} has been deleted", transfer.volume()),
        Some(at) => format!("{} is {} on {}", transfer.volume(), at.link, at.instance),
        None => format!("{} is detached", transfer.volume()),
    };
    let has_lost_data = handoff.transfers.iter().any(|transfer| transfer.deleted && transfer.source().is_some());
    let advice = if has_lost_data {
        format!("Run: ebs-handoff recover {first} --accept, and then move a volume made from a snapshot into place.")
    } else {
        format!(
            "Fix the cause, then run: ebs-handoff recover {first} --back (or --forward, or --accept if you have repaired it by hand)."
        )
    };
    let places = list(handoff.transfers.iter().map(place));
    Code::NeedsRecovery.because(format!("{advice} Now {places}. Their services may be down."))
}

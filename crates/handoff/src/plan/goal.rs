//! Each volume's start and goal. A setting comes from the first of: the request, the tags, the volume that it
//! replaces, the source as it is now, and the ledger.

use sha2::{Digest, Sha256};
use uuid::Builder;

use super::layout::{NEW_OPTIONS, fill_in, identify, in_use, still_fits};
use super::{View, neighbours, owed_guards, roles, swap, whole};
use crate::linux::{holders, sharing};
use crate::model::tags::SERVICES;
use crate::model::typed::OrNone;
use crate::model::{
    Code, Content, Facts, Findings, Formatting, Layout, Mount, MountPoint, Options, Reason, Result, Role, Service,
    Services, Volume, VolumeId, list, minutes,
};
use crate::run::{Execution, GuestProgress, Transfer};

pub fn choose(view: View, execution: &Execution, found: &mut Findings) -> Vec<Transfer> {
    let mut moves: Vec<Transfer> =
        view.handoff.transfers.iter().map(|transfer| start(view, transfer, execution, found)).collect();
    let own: Vec<Layout> = moves.iter().map(|transfer| own_layout(view, transfer)).collect();
    let pairs = swap::pairs(&moves, &own, found);
    for index in 0..moves.len() {
        let replaced = pairs.get(&index).map(|&old| (moves[old].clone(), &own[old]));
        let transfer = &mut moves[index];
        let Some(target) = transfer.target().cloned() else { continue };
        let record = view.records.volume(transfer.volume());
        let device_of = |transfer: &Transfer| transfer.source_attachment.as_ref().map(|at| at.device.clone());
        let inherited = replaced.as_ref().and_then(|(old, _)| device_of(old));
        let before = device_of(transfer).or(record.device.clone());
        transfer.names = inherited.into_iter().chain(view.vacated(&target).unwrap_or_default()).chain(before).collect();

        // A guest that cannot be reached cannot be told to mount, so nothing is inherited there.
        let base = match replaced {
            Some((_, theirs)) if !theirs.mounts.is_empty() && view.silence(&target).is_none() => {
                inherit(transfer.volume(), &own[index], theirs)
            }
            _ => Ok(own[index].clone()),
        };
        let before = base.clone().unwrap_or_default();
        transfer.goal = found.take(base.and_then(|base| shape(transfer, base)));
        for service in transfer.goal.services.iter_mut().filter(|service| service.named) {
            service.ran |= record.has_served(&service.unit);
        }
        let is_swapped_out = |old: &&Transfer| has_a_service_to_give(old);
        transfer.member.replaces =
            replaced.as_ref().map(|(old, _)| old).filter(is_swapped_out).map(|old| old.volume().clone());
        whole::check_mount_point(view, transfer, &before, found);
        whole::warn(transfer, found);
        if let Some(facts) = source_facts(view, transfer) {
            found.take(identify(transfer, facts, false));
        }
    }
    let all = moves.clone();
    for transfer in &mut moves {
        roles::settle(view, transfer, &all, found);
        roles::check_twin(view, transfer, found);
        transfer.member.shares = whole::shares(view, transfer, &all);
        whole::check_layers(view, transfer, &all, found);
        whole::check_members(view, transfer, &all, &own, found);
    }
    moves
}

/// The moves, with what a look at the targets has added to their goals.
pub fn refine(view: View, found: &mut Findings) -> Vec<Transfer> {
    let mut moves = view.handoff.transfers.clone();
    for transfer in &mut moves {
        let place = view.cloud.place(transfer.volume()).filter(|place| Some(*place) == transfer.target());
        if let Some((facts, host)) = place.and_then(|place| view.facts(place).zip(view.handoff.hosts.get(place))) {
            found.take(identify(transfer, facts, host.progress == GuestProgress::LayersOpened));
        }
        if let Some(facts) = transfer.target().and_then(|target| view.facts(target)) {
            take_bare_users(transfer, facts, found);
        }
        neighbours::check_outside(view, transfer, found);
    }
    for transfer in &moves {
        whole::check_layers(view, transfer, &moves, found);
    }
    moves
}

/// A service that runs on the target's empty mount point would go on writing there, under the volume.
fn take_bare_users(transfer: &mut Transfer, facts: &Facts, found: &mut Findings) {
    for path in transfer.goal.mounts.iter().map(|mount| mount.path.clone()).collect::<Vec<_>>() {
        for unit in facts.paths.get(&path).into_iter().flat_map(|fact| &fact.users) {
            let follows = transfer.goal.units().any(|known| facts.real_name(known) == *unit);
            if follows || !holders::is_stoppable(unit, facts) {
                continue;
            }
            if transfer.request.read_only {
                let message = format!(
                    "{unit} has files open in {path} on the target, and at its next start would find {} there, read-only. Stop it, or choose another mount point or instance.",
                    transfer.volume()
                );
                found.refuse(Code::MountConflict, message);
            } else if transfer.request.services.is_none() && transfer.member.becomes_current {
                transfer.goal.services.push(holders::service(unit, facts));
            } else {
                let message = format!(
                    "{unit} has files open in {path} on the target, and goes on using those under {}. Restart it if it should use the volume.",
                    transfer.volume()
                );
                found.warn(Code::HiddenFiles, message);
            }
        }
    }
}

fn source_facts<'a>(view: View<'a>, transfer: &Transfer) -> Option<&'a Facts> {
    view.facts(transfer.source()?)
}

fn start(view: View, asked: &Transfer, execution: &Execution, found: &mut Findings) -> Transfer {
    let volume = asked.volume();
    let record = view.records.volume(volume);
    let attachment = view.cloud.attachment(volume).cloned();
    let mut transfer = Transfer {
        now: attachment.clone(),
        source_attachment: attachment,
        as_is: asked.as_is,
        expected: asked.expected.clone(),
        member: asked.member.clone(),
        ..Transfer::new(asked.request.clone())
    };
    if let Some(facts) = source_facts(view, &transfer) {
        transfer.source_layout = found.take(in_use(volume, followers(view, &transfer), facts, &record.layout));
        note_use(view, &mut transfer, facts, &record.layout);
        // An instance is often replaced because its service has died. The next one must start it all the same.
        if view.handoff.evacuates() || transfer.as_is {
            for service in transfer.source_layout.services.iter_mut().filter(|service| facts.has_unit(&service.unit)) {
                service.ran |= record.layout.services.iter().any(|known| known.unit == service.unit && known.ran);
            }
        }
        transfer.held_data = facts.filesystems_on(volume).next().is_some();
    }
    transfer.was_rescue =
        record.rescue && !transfer.source_layout.mounts.is_empty() && transfer.source_layout.is_read_only();
    transfer.held_data |= record.held_data || view.cloud.volumes.get(volume).is_some_and(|volume| volume.is_a_copy());
    transfer.unchecked = record.unchecked;
    if transfer.source().is_none() && transfer.target().is_some() {
        transfer.release = record.orphan.map(|orphan| orphan.release);
    }
    if let Some(kind) = transfer.request.format
        && !transfer.held_data
    {
        // An encrypted volume's unwritten blocks can read as random bytes. So does data that was encrypted with no
        // header, which a volume that is less than a day old is unlikely to hold.
        let is_young = |seen: &Volume| view.now.since(seen.created) < minutes(24 * 60);
        let may_be_random = view.cloud.volumes.get(volume).is_some_and(|seen| seen.key.is_some() && is_young(seen));
        transfer.format =
            Some(Formatting { volume: volume.clone(), kind, uuid: new_uuid(execution, volume), may_be_random });
    }
    transfer
}

/// The services that are named for the source. A request that starts none on the target leaves them all down there.
fn followers<'a>(view: View, transfer: &'a Transfer) -> Option<&'a Services> {
    let by_tag = view.cloud.volumes.get(transfer.volume()).and_then(|volume| volume.tags.get(&SERVICES));
    transfer.request.services.as_ref().filter(|named| !named.0.is_empty() || by_tag.as_ref() == Some(named))
}

/// Tells a volume that is in service from one that someone is only looking at.
fn note_use(view: View, transfer: &mut Transfer, facts: &Facts, usual: &Layout) {
    let volume = transfer.volume().clone();
    let (layout, member) = (&mut transfer.source_layout, &mut transfer.member);
    if transfer.as_is {
        // Nobody is there to check what is learnt. So a tag has the last word, and a job that is just passing is left out.
        let named = view.cloud.volumes.get(&volume).and_then(|volume| volume.tags.get(&SERVICES));
        layout.services.retain(|service| match &named {
            Some(named) => named.0.iter().any(|unit| facts.real_name(unit) == service.unit),
            None => !sharing::is_periodic(&service.unit, facts) || usual.units().any(|unit| *unit == service.unit),
        });
    }
    let holding = holders::users(facts, std::slice::from_ref(&volume));
    member.was_serving = layout.units().any(|unit| holding.contains(unit));
    let is_elsewhere = !layout.mounts.is_empty() && layout.mount_point() != usual.mount_point();
    let is_not_for_use = !usual.services.is_empty() || (layout.is_read_only() && member.role != Role::Current);
    member.was_on_view = is_elsewhere && !member.was_serving && is_not_for_use && !view.handoff.accepts();
    let is_in_service =
        !layout.mounts.is_empty() && !member.was_on_view && (member.was_serving || !layout.is_read_only());
    member.lacks_guards =
        transfer.as_is && is_in_service && !owed_guards::corrections(&volume, layout, facts).is_empty();
}

/// The same whenever this run asks, so that a repeated format order finds that it has been carried out.
fn new_uuid(execution: &Execution, volume: &VolumeId) -> String {
    let digest = Sha256::digest(format!("{} {} {volume}", execution.arn, execution.started));
    Builder::from_random_bytes(std::array::from_fn(|index| digest[index])).into_uuid().to_string()
}

/// A volume that is only being looked at has none, unless it is the current one.
fn has_a_service_to_give(transfer: &Transfer) -> bool {
    transfer.member.role == Role::Current || transfer.member.was_serving
}

fn own_layout(view: View, transfer: &Transfer) -> Layout {
    if transfer.target().is_none() && !has_a_service_to_give(transfer) {
        return Layout { services: Vec::new(), ..transfer.source_layout.clone() };
    }
    let leaves_rescue = (transfer.was_rescue || transfer.member.was_on_view) && !transfer.request.read_only;
    if transfer.as_is || (!transfer.source_layout.mounts.is_empty() && !leaves_rescue) {
        return transfer.source_layout.clone();
    }
    let remembered = view.records.volume(transfer.volume()).layout;
    match source_facts(view, transfer) {
        Some(facts) if !still_fits(&remembered, transfer.volume(), facts) => remembered.as_pattern(),
        _ => remembered,
    }
}

/// The replaced volume's mounts and services, around the incoming volume's own file system.
fn inherit(volume: &VolumeId, own: &Layout, replaced: &Layout) -> Result<Layout, Reason> {
    if replaced.filesystems().count() > 1 || own.filesystems().count() > 1 {
        if own.mounts.is_empty() {
            return Err(Code::AmbiguousSwap.because(format!(
                "{volume} replaces a volume with several file systems, and its own are not known. Mount them once by hand, with --mount none."
            )));
        }
        return Ok(Layout { services: replaced.services.clone(), ..own.clone() });
    }
    let mut layout = Layout { members: own.members.clone(), needs: own.needs.clone(), ..replaced.as_pattern() };
    if let Some(filesystem) = own.filesystems().next() {
        fill_in(&mut layout, filesystem);
    }
    Ok(layout)
}

/// Applies the request's settings to a layout.
fn shape(transfer: &Transfer, mut layout: Layout) -> Result<Layout, Reason> {
    let (request, volume) = (&transfer.request, transfer.volume());
    match &request.mount {
        _ if transfer.as_is => return Ok(Layout::default()),
        Some(OrNone(None)) => return Ok(Layout::default()),
        Some(OrNone(Some(path))) => place(&mut layout, volume, path)?,
        None => {}
    }
    if let Some(named) = &request.services {
        // The source lists the named services first, under their real names.
        let in_service = transfer.shows_usual_layout();
        let known = if in_service { transfer.source_layout.services.get(..named.0.len()) } else { None };
        let service = |(index, unit)| {
            let remembered = layout.services.iter().find(|service| service.unit == unit);
            let unheard_of =
                Service { unit, ran: false, named: true, user: None, triggers: Vec::new(), travels: false };
            Service { named: true, ..known.map(|known| &known[index]).or(remembered).cloned().unwrap_or(unheard_of) }
        };
        layout.services = named.0.iter().cloned().enumerate().map(service).collect();
    }
    if request.read_only {
        layout.services.clear();
        layout.mounts.retain(|mount| !mount.is_bind());
    }
    if layout.mounts.is_empty() && (!layout.services.is_empty() || transfer.format.is_some()) {
        return Err(Code::NoMountPoint
            .because(format!("{volume} has services or a format, but no mount point is known for it. Add --mount.")));
    }
    Ok(layout)
}

fn place(layout: &mut Layout, volume: &VolumeId, path: &MountPoint) -> Result<(), Reason> {
    let points: Vec<MountPoint> =
        layout.mounts.iter().filter(|mount| !mount.is_bind()).map(|mount| mount.path.clone()).collect();
    match &points[..] {
        _ if points.contains(path) => {}
        [] => {
            let (content, options) = (Content::Unknown { like: None }, Options(NEW_OPTIONS.into()));
            layout.mounts = vec![Mount { path: path.clone(), content, options, pass: 0, idle: false }];
        }
        [top, rest @ ..] if rest.iter().all(|point| point.is_within(top)) => layout.rebase(top, path),
        _ => {
            return Err(Code::UnsupportedLayout.because(format!(
                "{volume} is mounted at {}, so it is not clear which of them {path} stands for. Leave the mount point out.",
                list(&points)
            )));
        }
    }
    Ok(())
}

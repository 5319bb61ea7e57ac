//! The automatic jobs about an instance's own volumes: adopting them, and evacuating them before it ends. They go by how
//! things are now, and not by the event that started them.

use std::collections::BTreeSet;

use crate::auto::standby;
use crate::model::{
    Cloud, Code, Findings, Instance, InstanceId, Limits, Link, MAX_MOVES, MoveRequest, Request, Rung, Survey, Volume,
    Volumes, minutes, too_many_moves,
};
use crate::ops::{PassResult, StepContext, Wait, survey};
use crate::plan::requests;
use crate::run::patience::DOUBT;
use crate::run::task::{KeepOnTermination, LookAgain};
use crate::run::{Direction, Handoff, Member, Plan, Run, Transfer};

pub async fn adopt(
    cx: &mut StepContext<'_>,
    id: &InstanceId,
    hosts: &mut BTreeSet<InstanceId>,
    found: &mut Findings,
) -> PassResult<Volumes> {
    let survey = survey::of_instance(cx.aws, cx.stack, enrolled(cx, id).await?).await?;
    hosts.insert(id.clone());
    let volumes = set_transfers(&mut cx.run.handoff, &movable(id, &survey), None, Rung::Services, found);
    cx.run.handoff.transfers.iter_mut().for_each(|transfer| transfer.as_is = true);
    Ok(volumes)
}

pub async fn evacuate(
    cx: &mut StepContext<'_>,
    id: &InstanceId,
    hosts: &mut BTreeSet<InstanceId>,
    found: &mut Findings,
) -> PassResult<Volumes> {
    let survey = survey::of_instance(cx.aws, cx.stack, enrolled(cx, id).await?).await?;
    if !standby::is_dying(id, &survey) {
        cx.run.drop_job(cx.aws.now());
        return Wait::default().end_pass();
    }
    hosts.insert(id.clone());
    let handoff = &mut cx.run.handoff;
    let volumes = set_transfers(handoff, &movable(id, &survey), None, Rung::Processes, found);
    // Stopping or forcing would be no quicker than waiting for the instance to end.
    handoff.limits.rung = handoff.limits.rung.min(Rung::Processes);
    Ok(volumes)
}

/// An instance ends whatever we think of it, so an evacuation does what it can and only warns of the rest. A
/// hibernated one is the exception: it does not end, and keeps its file systems mounted.
pub fn overrule_refusals(handoff: &Handoff, found: &mut Findings) {
    if handoff.evacuates() {
        found.warnings.extend(found.refusals.extract_if(.., |reason| reason.code != Code::Hibernated));
    }
}

/// In an evacuation, turning DeleteOnTermination off cannot wait for the guest's answer. This is the plan for that.
pub fn keep_volumes_first(run: &Run, cloud: &Cloud) -> Option<Plan> {
    let handoff = &run.handoff;
    let is_first_try =
        handoff.is_choosing() && handoff.course().direction() == Direction::Forward && run.plans_made == 0;
    let mut plan = Plan::default();
    for at in handoff.transfers.iter().filter_map(|transfer| cloud.attachment(transfer.volume())) {
        if at.delete_on_termination {
            plan.add(KeepOnTermination { attachment: at.clone() });
            plan.add(LookAgain::at(&at.instance));
        }
    }
    if handoff.evacuates() && is_first_try && plan.next_step().is_some() { Some(plan) } else { None }
}

pub(super) async fn enrolled(cx: &StepContext<'_>, id: &InstanceId) -> PassResult<Instance> {
    match cx.aws.instances(&[id.clone()].into()).await?.remove(id) {
        Some(instance) if cx.stack.serves(&instance.tags) => Ok(instance),
        _ => not_enrolled(cx, id),
    }
}

/// It may be too new to show, or another tool may have stripped its tags for a moment.
pub(super) fn not_enrolled<T>(cx: &StepContext<'_>, id: &InstanceId) -> PassResult<T> {
    if cx.waited() < minutes(1) {
        return Wait::at_least(DOUBT).end_pass();
    }
    Err(Code::NotEnrolled.because(format!("{id} is gone, or no longer enrolled.")).into())
}

/// An instance's volumes, less those that are stuck, and those that a run is taking away which no longer holds the
/// instance itself.
fn movable<'a>(id: &InstanceId, survey: &'a Survey) -> Vec<&'a Volume> {
    let instance_lease = survey.records.instance(id).lease;
    let is_movable = |volume: &&Volume| {
        let record = survey.records.volume(&volume.id);
        let settled = volume.attachment.as_ref().is_some_and(|at| at.link == Link::Attached);
        settled && record.quarantine.is_none() && (record.lease.is_none() || record.lease == instance_lease)
    };
    standby::held_by(&survey.cloud.instances[id], survey).filter(is_movable).collect()
}

/// Sends the volumes to `to`, with the settings in their tags. With a target, they are one set.
pub(super) fn set_transfers(
    handoff: &mut Handoff,
    volumes: &[&Volume],
    to: Option<&InstanceId>,
    usual_rung: Rung,
    found: &mut Findings,
) -> Volumes {
    // A tag that makes no sense has been reported already, and must not keep a service down.
    let mut bad_tags = Findings::default();
    handoff.transfers.clear();
    for volume in volumes.iter().take(MAX_MOVES) {
        let mut request = MoveRequest::new(volume.id.clone(), to.cloned());
        requests::fill_from_tags(&mut request, volume, &mut bad_tags);
        let mates = volumes.iter().filter(|mate| to.is_some() && mate.id != volume.id).map(|mate| mate.id.clone());
        let member = Member { role: volume.role.clone(), set: mates.collect(), ..Member::default() };
        handoff.transfers.push(Transfer { member, ..Transfer::new(request) });
    }
    let usual = Limits { rung: usual_rung, ..Limits::default() };
    handoff.limits = requests::limits(&Request::default(), volumes, usual, &mut bad_tags);
    found.warnings.append(&mut bad_tags.refusals);
    // Part of a set is of no use to a standby, but part of an instance's volumes is better than none.
    match (volumes.len() > MAX_MOVES, to) {
        (true, Some(_)) => found.refusals.push(too_many_moves(volumes.len())),
        (true, None) => found.warnings.push(too_many_moves(volumes.len())),
        (false, _) => {}
    }
    volumes.iter().map(|&volume| (volume.id.clone(), volume.clone())).collect()
}

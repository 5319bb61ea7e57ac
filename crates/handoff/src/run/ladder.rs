//! How a volume is got off its instance: through the guest, by stopping the instance, or by force.
//!
//! Every decision to climb a rung is made here, from what a step has just observed. Two rules hold by construction:
//! a detach needs evidence of a release that is seconds old, and force on a running instance needs a refusal or a
//! missed answer from its guest that is seconds old.

use std::time::Duration;

use super::patience::{LAG, POWER_LIMIT};
use super::restore;
use super::task::{Acquire, AwaitFree, Detach, LookAgain, Need, Release, ReleaseState, Start, Stop, TaskType};
use super::{Commitment, Event, FailedPart, Failure, Handoff, Host, Plan, Run, Silence};
use crate::linux::{holders, orders};
use crate::model::{
    Attachment, Code, Details, Facts, Instance, InstanceId, Layout, Limits, Link, Orders, Power, Reason, ReleaseKind,
    Result, Rung, Time, VolumeId, add_new, list, minutes, seconds,
};

#[cfg(test)]
mod tests;

/// No guest reboots and mounts a disk again within this time.
const PROOF_LIFE: Duration = seconds(8);
/// Force follows a guest's last failure to let go by no more than this.
const REFUSAL_LIFE: Duration = seconds(20);
const MAX_LAPSES: u32 = 3;
/// How long a holder that we cannot end gets to leave by itself, as udev's probes do.
const GRACE: Duration = seconds(10);
/// How long new holders are taken on as they appear.
const CHASE: Duration = minutes(1);
const DETACH_LIMIT: Duration = minutes(5);
/// For a terminating instance, and in a rollback, where there is nothing else to do but wait.
const LONG_DETACH_LIMIT: Duration = minutes(15);
/// A volume that still shows as attached this long after a detach is detached again.
pub const DETACH_IGNORED: Duration = seconds(20);

// Planning

/// What stopping the instance would lose, or why it could not be undone.
pub fn stop_harm(instance: &Instance, details: &Details) -> Option<String> {
    let mut harms = Vec::new();
    if instance.root.is_none() || details.type_of(instance).instance_store {
        harms.push("its instance store would be erased".to_owned());
    }
    let in_fleet = instance.tags.has("aws:ec2spot:fleet-request-id") || instance.tags.has("aws:ec2:fleet-id");
    if details.unstoppable_spot.contains(&instance.id) || (instance.spot_request.is_some() && in_fleet) {
        harms.push("it is a Spot instance that cannot be stopped".to_owned());
    }
    if details.stop_protected.contains(&instance.id) {
        harms.push("it has stop protection".to_owned());
    }
    if instance.tags.has("aws:autoscaling:groupName") {
        harms.push("its Auto Scaling group would replace it".to_owned());
    }
    let bad_key = instance.attachments.iter().find_map(|at| Some((&at.volume, details.bad_keys.get(&at.volume)?)));
    if let Some((volume, why)) = bad_key {
        harms.push(format!("it could not be started again with {volume}: {why}"));
    }
    if harms.is_empty() { None } else { Some(list(harms)) }
}

/// The rung that follows when the guest cannot release, or the reasons to add to its problem if none is allowed.
pub fn rung_above_guest(allowed: Rung, release: &Release) -> Result<Rung, Vec<Reason>> {
    match (allowed, &release.stop_harm) {
        (Rung::Services | Rung::Processes, _) => Err(Vec::new()),
        (Rung::Stop | Rung::Force, None) => Ok(Rung::Stop),
        (Rung::Force, Some(_)) => Ok(Rung::Force),
        (Rung::Stop, Some(harm)) => Err(vec![Code::StopUnsafe.because(format!(
            "{} must not be stopped: {harm}. Free the volume by hand, or allow --escalate force and risk its latest writes.",
            release.instance
        ))]),
    }
}

/// Adds a release to a plan that has its `AwaitFree` tasks, with the stop and the detaches that it calls for.
pub fn plan_release(plan: &mut Plan, release: Release) {
    let instance = release.instance.clone();
    plan.add(release);
    adjust_tasks(plan, &instance);
}

/// Makes the tasks around a release agree with where it stands.
fn adjust_tasks(plan: &mut Plan, instance: &InstanceId) {
    let release = plan.get_mut::<Release>(instance).clone();
    let (stops, detaches) = match (&release.state, release.expected_rung) {
        (ReleaseState::Asking, Some(Rung::Stop)) | (ReleaseState::Stopping, _) => (true, true),
        (ReleaseState::Asking, Some(_)) | (ReleaseState::Forcing { .. } | ReleaseState::Terminating, _) => {
            (false, false)
        }
        (ReleaseState::Asking, None)
        | (ReleaseState::Proven { .. } | ReleaseState::Stopped { .. } | ReleaseState::Unneeded, _) => (false, true),
    };
    if release.state != ReleaseState::Asking {
        plan.finish(&Release::id(instance));
    } else if !plan.is_pending(&Release::id(instance)) {
        // The history has its stops and unmounts already.
        plan.add(Release { running: Vec::new(), mounts: Default::default(), ..release });
    }
    let stop = Stop::id(instance);
    if stops && !plan.is_pending(&stop) {
        plan.add(Stop::new(instance));
    } else if !stops && plan.get::<Stop>(instance).is_some_and(|stop| stop.asked.is_some()) {
        plan.finish(&stop);
    } else if !stops {
        plan.cancel(&stop);
    }
    let leaving: Vec<AwaitFree> =
        plan.pending().filter(|free: &&AwaitFree| free.from.instance == *instance).cloned().collect();
    for AwaitFree { from, last_sent, forced, .. } in leaving {
        let detach = Detach::id(&from.volume);
        if !detaches || forced.is_some() {
            plan.cancel(&detach);
        } else if last_sent.is_none() && !plan.is_pending(&detach) {
            plan.add(Detach { from, intended: None });
        }
    }
}

/// An instance that we stop starts again if it is known to boot, or if it gets a volume. Its guest's orders then wait
/// for a fresh look. Returns whether it starts again.
pub fn plan_restart(plan: &mut Plan, handoff: &Handoff, instance: &InstanceId, boots_without_volumes: bool) -> bool {
    let going_back = handoff.is_going_back();
    let wanted = if going_back {
        !handoff.hosts.get(instance).is_some_and(Host::was_woken)
    } else {
        boots_without_volumes || handoff.is_destination(instance)
    };
    // It may not boot without a volume that is still to be created, or may start its services on the empty directory.
    let awaits_new_volume = handoff.awaits_new_volume(instance);
    let has_orders = plan.get::<Acquire>(instance).is_some_and(|acquire| acquire.need == Need::Essential || going_back);
    plan.cancel(&Acquire::id(instance));
    plan.cancel(&Start::id(instance));
    if !wanted || awaits_new_volume {
        return false;
    }
    plan.add(Start { instance: instance.clone() });
    if has_orders {
        plan.add(LookAgain::at(instance));
    }
    true
}

/// Takes note of the sources that a new plan has found stopped or terminating.
pub fn note_planned(run: &mut Run) {
    let releases = run.plan.tasks().iter().filter_map(|planned| Release::of(&planned.task));
    for Release { instance, state, .. } in releases.cloned().collect::<Vec<_>>() {
        if matches!(state, ReleaseState::Stopped { .. } | ReleaseState::Terminating) {
            set_state(run, &instance, state);
        }
    }
}

// Moving along the ladder

fn release_of<'a>(run: &'a mut Run, instance: &InstanceId) -> &'a mut Release {
    run.plan.get_mut(instance)
}

fn set_state(run: &mut Run, instance: &InstanceId, state: ReleaseState) {
    let release = release_of(run, instance);
    let volumes = release.volumes.clone();
    release.state = state.clone();
    adjust_tasks(&mut run.plan, instance);
    match state {
        ReleaseState::Proven { .. } => {
            note_release(&mut run.handoff, &volumes, ReleaseKind::Clean);
            for volume in &volumes {
                run.handoff.replacement_mut(volume).into_iter().for_each(|new| new.unproven_attachment = false);
            }
            // The plan may have expected to stop the instance, and may not have known of every unit that was stopped.
            run.plan.cancel(&Start::id(instance));
            restore::plan(&mut run.plan, &run.handoff, instance);
        }
        ReleaseState::Stopping => {
            let boots = run.handoff.host(instance).boots_without_volumes;
            plan_restart(&mut run.plan, &run.handoff, instance, boots);
        }
        ReleaseState::Stopped { .. } => note_release(&mut run.handoff, &volumes, ReleaseKind::Stopped),
        ReleaseState::Terminating => {
            note_release(&mut run.handoff, &volumes, ReleaseKind::Unclean);
            run.plan.cancel(&Start::id(instance));
            if run.plan.get::<Acquire>(instance).is_some_and(|acquire| acquire.need == Need::BestEffort) {
                run.plan.cancel(&Acquire::id(instance));
            }
        }
        ReleaseState::Forcing { .. } if !run.handoff.is_destination(instance) => run.plan.cancel(&Start::id(instance)),
        ReleaseState::Asking | ReleaseState::Forcing { .. } | ReleaseState::Unneeded => {}
    }
}

fn note_release(handoff: &mut Handoff, volumes: &[VolumeId], kind: ReleaseKind) {
    for transfer in handoff.transfers_mut(volumes) {
        transfer.release = transfer.release.max(Some(kind));
        transfer.unchecked |= kind != ReleaseKind::Clean;
    }
}

/// Where no guest has said when its services stopped, they may have been down since the step began.
fn assume_outage(run: &mut Run, instance: &InstanceId) {
    if !release_of(run, instance).orders.stop.is_empty() {
        run.handoff.outage_from.get_or_insert(run.visit.since);
    }
}

// The guest's rungs

/// Whether a guest that is asked again is given a moment first.
#[derive(Debug, PartialEq)]
pub enum Retry {
    AtOnce,
    AfterPause,
}

/// A source whose guest is being asked has been stopped or terminated by someone else.
pub fn note_power(run: &mut Run, seen: &Instance, now: Time) {
    let state = if seen.is_gone() {
        ReleaseState::Terminating
    } else if seen.has_stopped_since(run.handoff.host(&seen.id).launched) && !seen.hibernated {
        ReleaseState::Stopped { checked: None }
    } else {
        return;
    };
    assume_outage(run, &seen.id);
    run.interrupt_task(&Release::id(&seen.id), now);
    set_state(run, &seen.id, state);
}

pub fn note_silence(run: &mut Run, instance: &InstanceId, silence: &Silence, now: Time) -> Result<Retry, Failure> {
    assume_outage(run, instance);
    let problem = Code::NoAgent.because(format!(
        "{instance} was told to release {}, but {}. Repair its SSM agent, or allow --escalate stop.",
        list(&release_of(run, instance).volumes),
        silence.why
    ));
    // A command that has no answer is sent again by itself.
    climb(run, instance, Failure::of(Release::id(instance), problem), silence.last_miss, now).map(|_| Retry::AtOnce)
}

/// A guest has answered its release. `sent` is no later than the start of its script.
pub fn note_reply(
    run: &mut Run,
    instance: &InstanceId,
    facts: &Facts,
    sent: Time,
    now: Time,
) -> Result<Retry, Failure> {
    let task = Release::id(instance);
    if release_of(run, instance).orders.is_empty() {
        return answers_after_all(run, instance, now);
    }
    run.handoff.host(instance).boots_without_volumes |= facts.marks.aside.is_some();
    if let Some(after) = facts.marks.stopping {
        run.handoff.outage_from.get_or_insert(sent + after);
    }
    release_of(run, instance).orders.skip_hook |= facts.marks.aside.is_some();
    let Some(failure) = &facts.failure else { return check_proof(run, instance, facts, sent, now) };
    let mut problem = Failure::in_guest(task, instance, failure);
    let terminating = run.handoff.is_terminating(instance);
    match failure.code {
        Code::Held => return held(run, instance, facts, now),
        // A hook can call a move off, but not the end of its instance.
        Code::HookFailed if terminating && !release_of(run, instance).orders.skip_hook => {
            add_new(&mut run.warnings, problem.reasons);
            release_of(run, instance).orders.skip_hook = true;
            run.forget_commands(instance);
            return Ok(Retry::AtOnce);
        }
        Code::StopFailed => problem.reasons[0].message += " Raise --stop-timeout, or allow --escalate stop.",
        _ if terminating => {}
        _ => return Err(problem),
    }
    climb_or_ask_again(run, instance, problem, now)
}

/// The guest was out of reach when the plan was made, and force was drawing near.
fn answers_after_all(run: &mut Run, instance: &InstanceId, now: Time) -> Result<Retry, Failure> {
    let handoff = &run.handoff;
    let goal_ignores_it = handoff.coming_from(instance).any(|transfer| transfer.source_layout.mounts.is_empty());
    if goal_ignores_it && !handoff.is_going_back() && handoff.course.commitment > Commitment::Staged {
        let message = format!(
            "{instance} answers again, so it is not forced, but the plan knew nothing of its services. Ask again."
        );
        return Err(Failure::of(Release::id(instance), Code::NoAgent.because(message)));
    }
    run.on(Event::SourceAnswered, now);
    Ok(Retry::AtOnce)
}

fn check_proof(run: &mut Run, instance: &InstanceId, facts: &Facts, sent: Time, now: Time) -> Result<Retry, Failure> {
    let release = release_of(run, instance);
    let is_proven = |volume: &&VolumeId| {
        facts.released.contains(volume) || (facts.absent.contains(volume) && release.may_be_absent.contains(volume))
    };
    let unproven: Vec<&VolumeId> = release.volumes.iter().filter(|volume| !is_proven(volume)).collect();
    if unproven.is_empty() {
        set_state(run, instance, ReleaseState::Proven { boot: facts.boot.clone(), at: sent + facts.took });
        return Ok(Retry::AtOnce);
    }
    let reason = Code::DiskNotFound.because(format!(
        "EC2 shows {} on {instance}, but its guest finds no such disk, so it cannot prove that nothing uses it. Reboot the instance, or allow --escalate stop.",
        list(&unproven)
    ));
    let part = FailedPart { code: reason.code, subjects: unproven.iter().map(ToString::to_string).collect() };
    climb_or_ask_again(run, instance, Failure { part: Some(part), ..Failure::of(Release::id(instance), reason) }, now)
}

/// Holders come and go, so the guest's last word decides and not the plan's.
fn held(run: &mut Run, instance: &InstanceId, facts: &Facts, now: Time) -> Result<Retry, Failure> {
    let allowed = run.handoff.rung_on(instance);
    let release = release_of(run, instance);
    let blocked_for = now.since(*release.blocked_since.get_or_insert(now));
    let volumes = release.volumes.clone();
    let mut more_orders = release.orders.clone();
    orders::take_on_holders(&mut more_orders, facts, allowed);
    if more_orders != release.orders && blocked_for < CHASE {
        guard_latecomers(run, instance, &mut more_orders, facts);
        let release = release_of(run, instance);
        add_new(&mut release.running, orders::running(&more_orders, facts));
        release.orders = more_orders;
        run.forget_commands(instance);
        return Ok(Retry::AtOnce);
    }
    let blockers = holders::blockers(facts, &volumes, allowed);
    let needs_stop = matches!(blockers, Some((_, Rung::Stop)));
    if blocked_for < GRACE && !needs_stop {
        run.forget_commands(instance);
        return Ok(Retry::AfterPause);
    }
    let (named, needed) = blockers.unwrap_or_else(|| (holders::of(facts, &volumes).collect(), Rung::Stop));
    let mut reason = holders::held(&volumes, instance, &named, needed);
    for foreign in &facts.foreign {
        reason.message += &format!(" {} has been mounted inside it, at {}.", foreign.source, foreign.path);
    }
    let still_held = volumes.iter().filter(|volume| !facts.released.contains(volume));
    let part = FailedPart { code: Code::Held, subjects: still_held.map(ToString::to_string).collect() };
    climb_or_ask_again(run, instance, Failure { part: Some(part), ..Failure::of(Release::id(instance), reason) }, now)
}

/// A service that began to use a volume after the plan was made has not been checked on the target. It stays down on
/// the source, under a guard.
fn guard_latecomers(run: &mut Run, instance: &InstanceId, release: &mut Orders, facts: &Facts) {
    if run.handoff.is_going_back() {
        return;
    }
    let (volumes, mut late) = (release.volumes(), Vec::new());
    for transfer in run.handoff.transfers_mut(&volumes) {
        if transfer.source() != Some(instance) || transfer.request.services.is_some() {
            continue;
        }
        let mut users = holders::users(facts, std::slice::from_ref(transfer.volume()));
        users.retain(|unit| !transfer.source_layout.units().any(|known| known == unit));
        let services = users.iter().map(|unit| holders::service(unit, facts)).collect();
        let new = Layout { services, ..transfer.source_layout.clone() };
        release.guards.extend(orders::guards(transfer.volume(), &new, facts));
        transfer.source_layout.services.extend(new.services);
        add_new(&mut late, users);
    }
    for unit in late {
        let message = format!(
            "{unit} began to use {} during the run. It is stopped and guarded on {instance}, and not started elsewhere.",
            list(&volumes)
        );
        run.warn(Code::ServiceLeft, message);
    }
}

fn climb_or_ask_again(run: &mut Run, instance: &InstanceId, problem: Failure, now: Time) -> Result<Retry, Failure> {
    if climb(run, instance, problem, now, now)? {
        return Ok(Retry::AtOnce);
    }
    run.forget_commands(instance);
    Ok(Retry::AfterPause)
}

/// The guest could not let go when it was `asked`. Returns whether that is the end of asking it.
fn climb(run: &mut Run, instance: &InstanceId, mut problem: Failure, asked: Time, now: Time) -> Result<bool, Failure> {
    let Limits { rung, force_after, .. } = run.handoff.limits;
    let terminating = run.handoff.is_terminating(instance);
    let release = release_of(run, instance);
    let blocked_since = *release.blocked_since.get_or_insert(now);
    let state = match rung_above_guest(rung, release) {
        _ if terminating => {
            add_new(&mut run.warnings, problem.reasons);
            ReleaseState::Terminating
        }
        Ok(Rung::Force) if asked.since(blocked_since) < force_after.0 || now.since(asked) > REFUSAL_LIFE => {
            return Ok(false);
        }
        Ok(Rung::Force) => ReleaseState::Forcing { asked: Some(asked) },
        Ok(_) => ReleaseState::Stopping,
        Err(more) => {
            problem.reasons.extend(more);
            return Err(problem);
        }
    };
    run.record_failed(&Release::id(instance), problem.part.as_ref(), now);
    set_state(run, instance, state);
    Ok(true)
}

// Stopping the instance

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopCall {
    Plain,
    Forced,
}

/// The call that is due for an instance which is to be stopped. Its intent is noted, and must be saved first.
pub fn next_stop_call(
    run: &mut Run,
    stop: &Stop,
    seen: Option<&Instance>,
    now: Time,
) -> Result<Option<StopCall>, Failure> {
    let id = &stop.instance;
    let fail = |code: Code, message: String| Err(Failure::of(Stop::id(id), code.because(message)));
    let Limits { rung, force_after, .. } = run.handoff.limits;
    let force_is_due = |since: Time| rung == Rung::Force && now.since(since) >= force_after.0;
    let seen = match seen {
        None if run.waited(now) <= POWER_LIMIT => return Ok(None),
        Some(seen) if !seen.is_gone() => seen,
        _ => {
            end_stop(run, id, ReleaseState::Terminating);
            return Ok(None);
        }
    };
    if seen.has_stopped_since(run.handoff.host(id).launched) {
        if seen.hibernated {
            let message =
                format!("{id} hibernated instead of stopping, so its file systems are still mounted. Start it.");
            return fail(Code::Hibernated, message);
        }
        run.handoff.host(id).launched = seen.launched;
        end_stop(run, id, ReleaseState::Stopped { checked: None });
        return Ok(None);
    }
    match (stop.asked, stop.forced) {
        (None, _) => {
            run.on(Event::Changing, now);
            if seen.power != Power::Stopping {
                run.handoff.host(id).note_stop();
            }
            run.handoff.outage_from.get_or_insert(now);
            return Ok(Some(StopCall::Plain));
        }
        (Some(at), None) if force_is_due(at) => {
            let volumes = run.plan.get::<Release>(id).map(|release| release.volumes.clone()).unwrap_or_default();
            note_release(&mut run.handoff, &volumes, ReleaseKind::Forced);
            return Ok(Some(StopCall::Forced));
        }
        (Some(at), None) if rung < Rung::Force && now.since(at) > POWER_LIMIT => {
            let message =
                format!("{id} is still {} after ten minutes. Wait for it, or allow --escalate force.", seen.power);
            return fail(Code::InstanceStopFailed, message);
        }
        (_, Some(at)) if force_is_due(at) => end_stop(run, id, ReleaseState::Forcing { asked: None }),
        _ => {}
    }
    Ok(None)
}

/// A target that we had woken has nothing to release.
fn end_stop(run: &mut Run, instance: &InstanceId, state: ReleaseState) {
    if run.plan.get::<Release>(instance).is_some() {
        set_state(run, instance, state);
    } else {
        run.plan.finish(&Stop::id(instance));
    }
}

// Detaching

/// Whether a plain detach from this instance is safe at this very moment.
pub fn may_detach(run: &Run, instance: &InstanceId, now: Time) -> bool {
    match run.plan.get::<Release>(instance).map(|release| &release.state) {
        Some(ReleaseState::Proven { at, .. } | ReleaseState::Stopped { checked: Some(at) }) => {
            now.since(*at) < PROOF_LIFE
        }
        Some(ReleaseState::Unneeded) => true,
        _ => false,
    }
}

/// Renews the evidence of a release from a read of EC2 that began at `read`. Returns whether the guest must be asked.
pub fn recheck_power(run: &mut Run, seen: &Instance, read: Time) -> Result<bool, Failure> {
    let (id, launched) = (&seen.id, run.handoff.host(&seen.id).launched);
    if seen.has_stopped_since(launched) && !seen.hibernated {
        release_of(run, id).state = ReleaseState::Stopped { checked: Some(read) };
    } else if seen.is_gone() {
        // It can mount nothing more. How it had let go stays as it was.
        release_of(run, id).state = ReleaseState::Terminating;
        adjust_tasks(&mut run.plan, id);
    } else if matches!(release_of(run, id).state, ReleaseState::Proven { .. }) {
        return Ok(true);
    } else if seen.launched > launched || run.waited(read) > LAG {
        let message =
            format!("{id} was started before its volumes were detached, and may have mounted them. Ask again.");
        return Err(Code::InstanceState.because(message).into());
    }
    Ok(false)
}

/// Renews a proof from a guest's second look, or has the guest release again. `looked` has its facts and the earliest
/// time that they can be from, and is `None` if it has fallen silent.
pub fn recheck_guest(run: &mut Run, instance: &InstanceId, looked: Option<(&Facts, Time)>) -> Result<(), Failure> {
    run.forget_commands(instance);
    let release = release_of(run, instance);
    let ReleaseState::Proven { boot, at } = &mut release.state else { return Ok(()) };
    // A disk that was released in this boot and is missing now has left, after a detach whose reply was lost.
    let still_free =
        |facts: &Facts| facts.failure.is_none() && facts.boot == *boot && facts.disks.values().all(|disk| disk.free);
    match looked {
        Some((facts, when)) if still_free(facts) => *at = when,
        _ if release.lapses >= MAX_LAPSES => return Err(keeps_lapsing(instance)),
        _ => {
            release.lapses += 1;
            set_state(run, instance, ReleaseState::Asking);
        }
    }
    Ok(())
}

pub fn keeps_lapsing(instance: &InstanceId) -> Failure {
    let message = format!("{instance} keeps rebooting, taking its volumes back, or answering late. Find out why.");
    Code::Held.because(message).into()
}

/// A terminating instance may only stop, as Spot and warm pools can have it. Its volumes then stay attached.
pub fn note_terminating_power(run: &mut Run, seen: &Instance) -> Result<(), Failure> {
    if !seen.has_stopped_since(run.handoff.host(&seen.id).launched) {
        return Ok(());
    }
    if seen.hibernated {
        let message = format!("{} hibernated with its file systems still mounted. Start it.", seen.id);
        return Err(Code::Hibernated.because(message).into());
    }
    set_state(run, &seen.id, ReleaseState::Stopped { checked: None });
    Ok(())
}

/// For a volume that has not left yet: whether to force it now. If so the intent is noted, and must be saved first.
pub fn should_force(run: &mut Run, free: &AwaitFree, link: Option<Link>, now: Time) -> Result<bool, Failure> {
    let (volume, instance) = (&free.from.volume, &free.from.instance);
    let Limits { rung, force_after, .. } = run.handoff.limits;
    let state = release_of(run, instance).state.clone();
    let waited = now.since(free.forced.or(free.first_sent).unwrap_or(run.visit.since));
    if rung == Rung::Force && free.forced.is_none() {
        match state {
            ReleaseState::Forcing { asked: Some(asked) } if now.since(asked) > REFUSAL_LIFE => {
                release_of(run, instance).expected_rung = Some(Rung::Force);
                set_state(run, instance, ReleaseState::Asking);
                return Ok(false);
            }
            // Another of its volumes has just had the guest asked again.
            ReleaseState::Asking | ReleaseState::Stopping => return Ok(false),
            ReleaseState::Forcing { .. } => {
                run.on(Event::ForcingSource, now);
                return Ok(intend_force(run, volume, now));
            }
            _ if waited >= force_after.0 => return Ok(intend_force(run, volume, now)),
            _ => {}
        }
    } else {
        let patient = run.handoff.is_going_back() || state == ReleaseState::Terminating;
        let limit = if patient { LONG_DETACH_LIMIT } else { DETACH_LIMIT };
        if waited > limit {
            return Err(Failure::of(AwaitFree::id(volume), still_attached(free, link, limit)));
        }
    }
    let ignored = free.last_sent.is_some_and(|sent| now.since(sent) > DETACH_IGNORED);
    if ignored && link == Some(Link::Attached) && free.forced.is_none() {
        run.plan.get_mut::<AwaitFree>(volume).last_sent = None;
        adjust_tasks(&mut run.plan, instance);
    }
    Ok(false)
}

fn intend_force(run: &mut Run, volume: &VolumeId, now: Time) -> bool {
    note_release(&mut run.handoff, std::slice::from_ref(volume), ReleaseKind::Forced);
    run.handoff.outage_from.get_or_insert(now);
    run.expect(volume, None, now);
    true
}

fn still_attached(free: &AwaitFree, link: Option<Link>, limit: Duration) -> Reason {
    let Attachment { volume, instance, .. } = &free.from;
    let state = link.map_or("not free".to_owned(), |link| link.to_string());
    let advice = match free.forced {
        Some(_) => "Stop or reboot the instance",
        None => "It may yet finish. Wait, or allow --escalate force",
    };
    let minutes = limit.as_secs() / 60;
    Code::DetachFailed.because(format!("{volume} is still {state} on {instance} after {minutes} minutes. {advice}."))
}

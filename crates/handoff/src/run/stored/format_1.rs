//! Opens a run as release 0.1.0 wrote it.
//!
//! Its start, goal, journals, new volumes and history carry over. If it was still under way, its plan does not: it
//! fences its guests and plans again in the same direction, from how things are by then.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::convert::{As, Storable};
use crate::model::{
    Action, AutoJob, InstanceId, Job, Journal, Leases, Limits, Outcome, Reason, ReleaseKind, Report, RunId, SnapshotId,
    Step, Time, VolumeId,
};
use crate::run::admission::StartSlot;
use crate::run::replacement::{Created, Fate, Replacement, Stage};
use crate::run::{
    Commitment, Course, Direction, Execution, Goal, GuestProgress, Handoff, Host, HostHealth, Phase, PowerChange, Run,
    StandbyCheck, Transfer, Visit, Why,
};

#[derive(Deserialize)]
pub struct OldRun {
    execution: As<Execution>,
    began: Time,
    job: Option<Job>,
    step: Step,
    step_since: Time,
    turn: As<Option<StartSlot>>,
    leases: As<Leases>,
    epoch: u64,
    sequence: u64,
    handoff: OldHandoff,
    agenda: Vec<Action>,
    plans: u32,
    done: Vec<Action>,
    reasons: Vec<Reason>,
    warnings: Vec<Reason>,
    outcome: Option<Outcome>,
    report: Option<Report>,
    heir: Option<RunId>,
    heartbeat: Time,
    announced: bool,
}

#[derive(Deserialize)]
struct OldHandoff {
    moves: As<Vec<Transfer>>,
    hosts: BTreeMap<InstanceId, OldHost>,
    #[serde(default)]
    replicas: Vec<OldReplica>,
    limits: As<Limits>,
    duty: Option<AutoJob>,
    owner: Option<String>,
    vetted: bool,
    #[serde(flatten)]
    course: OldCourse,
    outage_from: Option<Time>,
    outage_to: Option<Time>,
}

#[derive(Clone, Copy, Deserialize)]
struct OldCourse {
    fixed: bool,
    touched: bool,
    healthy: bool,
    back: bool,
    retried: bool,
}

#[derive(Deserialize)]
struct OldHost {
    launched: Time,
    skew: i64,
    dying: bool,
    commanded: u32,
    needs_fence: bool,
    settled: bool,
    opened: bool,
    journal: As<Journal>,
    stopped: bool,
    woken: bool,
    boots_alone: bool,
    start_asked: Option<Time>,
    start_error: Option<String>,
}

#[derive(Deserialize)]
struct OldReplica {
    original: VolumeId,
    target: InstanceId,
    zone: String,
    given: Option<SnapshotId>,
    generation: Option<String>,
    token: String,
    began: Time,
    snapshots: As<Vec<Created<SnapshotId>>>,
    warm: bool,
    sealed: bool,
    volume: As<Option<Created<VolumeId>>>,
    placed: bool,
    exposures: u32,
    abandoned: bool,
}

pub fn migrate(old: OldRun) -> Run {
    let (phase, flags) = (phase(&old), old.handoff.course);
    let mut handoff = handoff(old.handoff);
    handoff.course = course(flags, phase, &handoff);
    let mut history = old.done;
    if phase == Phase::Planning {
        let under_way = old.agenda.into_iter().filter(|action| action.step == old.step);
        let at_ms = Some(old.step_since.since(old.began).as_millis() as u64);
        history.extend(under_way.map(|action| Action { interrupted: true, at_ms, ..action }));
    } else if old.outcome == Some(Outcome::Planned) {
        history = old.agenda;
    }
    let run = Run::new(Execution::open(old.execution), old.job, old.began);
    Run {
        handoff,
        plans_made: old.plans,
        step: old.step,
        visit: Visit { since: old.step_since, ..Visit::default() },
        start_slot: Storable::open(old.turn),
        leases: Leases::open(old.leases),
        epoch: old.epoch,
        last_command: old.sequence,
        history,
        reasons: old.reasons,
        warnings: old.warnings,
        report: old.report,
        recovered_by: old.heir,
        heartbeat: old.heartbeat,
        ..run
    }
}

fn phase(old: &OldRun) -> Phase {
    let OldCourse { touched, back, .. } = old.handoff.course;
    let recovered = matches!(old.job, Some(Job::Recover(_))) && !old.handoff.moves.is_empty();
    let outcome = match old.report.as_ref().map(|report| report.outcome).or(old.outcome) {
        Some(outcome) => outcome,
        None if !touched && !recovered => Outcome::Unchanged,
        None if back && !old.reasons.is_empty() => Outcome::RolledBack,
        None => Outcome::Done,
    };
    match old.step {
        _ if old.announced => Phase::Published(outcome),
        _ if old.report.is_some() => Phase::Reporting(outcome),
        Step::Finish => Phase::Reporting(outcome),
        Step::Tidy => Phase::CleaningUp(outcome),
        _ => Phase::Planning,
    }
}

fn course(old: OldCourse, phase: Phase, handoff: &Handoff) -> Course {
    // Format 1 does not tell a forced detach from a running source from one after a release. The first is assumed.
    let was_forced = |transfer: &Transfer| {
        let kept_running =
            transfer.source().and_then(|id| handoff.hosts.get(id)).is_some_and(|host| !host.is_stopped_by_us());
        transfer.release == Some(ReleaseKind::Forced) && kept_running
    };
    let commitment = match old {
        OldCourse { touched: false, .. } => Commitment::Untouched,
        OldCourse { fixed: false, .. } => Commitment::Staged,
        OldCourse { healthy: true, .. } => Commitment::Irreversible(Why::TargetHealthy),
        _ if handoff.transfers.iter().any(was_forced) => Commitment::Irreversible(Why::SourceForced),
        _ => Commitment::Reversible,
    };
    let direction = match (old.back, old.retried) {
        (false, false) => Direction::Forward,
        (false, true) => Direction::ForwardAgain,
        (true, false) => Direction::Rollback,
        (true, true) => Direction::RollbackOnRequest,
    };
    Course { phase, direction, commitment, goal: if old.fixed { Goal::Fixed } else { Goal::Open } }
}

fn handoff(old: OldHandoff) -> Handoff {
    let transfers: Vec<Transfer> = Storable::open(old.moves);
    Handoff {
        hosts: old.hosts.into_iter().map(|(id, old)| (id, host(old))).collect(),
        replacements: old.replicas.into_iter().map(|old| replacement(old, &transfers)).collect(),
        transfers,
        limits: Limits::open(old.limits),
        auto_job: old.duty,
        owner: old.owner,
        standby_check: if old.vetted { StandbyCheck::Passed } else { StandbyCheck::Due },
        outage_from: old.outage_from,
        outage_to: old.outage_to,
        ..Handoff::default()
    }
}

fn host(old: OldHost) -> Host {
    Host {
        launched: old.launched,
        clock_skew: old.skew,
        boot: None,
        health: if old.dying { HostHealth::Terminating { deadline: None } } else { HostHealth::Ok },
        silence: None,
        commands_sent: old.commanded,
        needs_fence: old.needs_fence || old.commanded > 0,
        progress: match (old.settled, old.opened) {
            (true, _) => GuestProgress::Finished,
            (false, true) => GuestProgress::LayersOpened,
            (false, false) => GuestProgress::Unfinished,
        },
        journal: Journal::open(old.journal),
        boots_without_volumes: old.boots_alone,
        power: match (old.woken, old.stopped) {
            (false, false) => PowerChange::None,
            (false, true) => PowerChange::Stopped,
            (true, false) => PowerChange::Woken,
            (true, true) => PowerChange::WokenAndStopped,
        },
        start_asked: old.start_asked,
        start_error: old.start_error,
    }
}

fn replacement(old: OldReplica, transfers: &[Transfer]) -> Replacement {
    let volume: Option<Created<VolumeId>> = Storable::open(old.volume);
    let id = volume.as_ref().and_then(|volume| volume.id.as_ref());
    let transfer = transfers.iter().find(|transfer| Some(transfer.volume()) == id);
    Replacement {
        original: old.original,
        target: old.target,
        zone: old.zone,
        restored_from: old.given,
        generation: old.generation,
        token: old.token,
        began: old.began,
        snapshots: Storable::open(old.snapshots),
        stage: match (old.placed, old.sealed, old.warm) {
            (true, ..) => Stage::Placed,
            (_, true, _) => Stage::LastSnapshot,
            (.., true) => Stage::WarmedUp,
            _ => Stage::WarmingUp,
        },
        fate: if old.abandoned { Fate::Abandoned } else { Fate::Wanted },
        possible_writers: old.exposures,
        unproven_attachment: transfer.is_some_and(|transfer| transfer.now.is_some()),
        volume,
    }
}

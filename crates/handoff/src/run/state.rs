//! A run: everything that one execution knows, has done and means to do.

use std::time::Duration;

use serde::Deserialize;

use super::admission::StartSlot;
use super::describe;
use super::replacement::{Fate, Replacement};
use super::task::{TaskId, TaskKind};
use super::{
    Command, Course, Event, Failure, GuestProgress, Handoff, Host, Next, Phase, Plan, Situation, StandbyCheck,
};
use crate::model::{
    Action, Code, InstanceId, Job, Leases, Link, Outcome, PlanId, Power, Reason, Report, Resource, RunId, Sighting,
    Step, Time, VolumeId, VolumeState, add_new,
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Execution {
    pub arn: String,
    /// Tells apart two executions with one name, which Step Functions allows after 90 days.
    pub started: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub execution: Execution,
    pub began: Time,
    /// `None` if the input could not be read.
    pub job: Option<Job>,
    pub handoff: Handoff,
    pub plan: Plan,
    /// How many plans were made since the run last started over.
    pub plans_made: u32,
    /// The fingerprint of a dry run's plan.
    pub plan_id: Option<PlanId>,
    pub(super) step: Step,
    pub visit: Visit,
    pub start_slot: Option<StartSlot>,
    /// The run that it last waited for.
    pub waiting_for: Option<RunId>,
    pub leases: Leases,
    /// The first half of its fences. The second is each command's id.
    pub epoch: u64,
    pub last_command: u64,
    pub commands: Vec<Command>,
    /// What it has done, or what a dry run would do.
    pub history: Vec<Action>,
    pub reasons: Vec<Reason>,
    pub warnings: Vec<Reason>,
    /// Set once the run has given up its leases.
    pub report: Option<Report>,
    pub recovered_by: Option<RunId>,
    /// When its lifecycle hooks last had a heartbeat.
    pub heartbeat: Time,
}

/// What lasts only while the run stays in one step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Visit {
    pub since: Time,
    /// The function that acts next, if the step only waits now and has left the waiting to that one.
    pub handed_to: Option<Step>,
    /// The first and the latest of the errors from AWS that the step keeps meeting.
    pub aws_errors_since: Option<(Time, Time)>,
    /// What `prepare` saw in its last pass.
    pub last_seen: Option<Picture>,
}

/// As much of EC2's state as must be the same in two reads before it is planned on.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    pub attachments: Vec<Option<(InstanceId, Link)>>,
    pub states: Vec<VolumeState>,
    pub powers: Vec<Power>,
}

impl Run {
    pub fn new(execution: Execution, job: Option<Job>, now: Time) -> Self {
        let auto_job = match &job {
            Some(Job::Auto(auto_job)) => Some(auto_job.clone()),
            _ => None,
        };
        Self {
            execution,
            began: now,
            job,
            handoff: Handoff { auto_job, ..Handoff::default() },
            plan: Plan::default(),
            plans_made: 0,
            plan_id: None,
            step: Step::Prepare,
            visit: Visit { since: now, ..Visit::default() },
            start_slot: None,
            waiting_for: None,
            leases: Leases::default(),
            epoch: 0,
            last_command: 0,
            commands: Vec::new(),
            history: Vec::new(),
            reasons: Vec::new(),
            warnings: Vec::new(),
            report: None,
            recovered_by: None,
            heartbeat: Time(0),
        }
    }

    pub fn id(&self) -> RunId {
        RunId::of_execution(&self.execution.arn)
    }

    pub fn step(&self) -> Step {
        self.step
    }

    /// The function that makes the next pass.
    pub fn function(&self) -> Step {
        match self.step {
            Step::Copy | Step::Tidy => Step::Stage,
            step => self.visit.handed_to.unwrap_or(step),
        }
    }

    /// How long it has been in its step.
    pub fn waited(&self, now: Time) -> Duration {
        now.since(self.visit.since)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.handoff.course.outcome()
    }

    pub fn dry_run(&self) -> bool {
        self.job.as_ref().is_some_and(Job::dry_run)
    }

    pub fn is_recovery(&self) -> bool {
        matches!(self.job, Some(Job::Recover(_)))
    }

    /// It holds leases, and neither it nor a recovery has ended it.
    pub fn is_unfinished(&self) -> bool {
        self.report.is_none() && self.recovered_by.is_none() && !self.leases.is_empty()
    }

    /// The handoff that still needs a recovery after this run's outcome. Its volumes are quarantined for as long as
    /// there is one, so a recovery that fails can lose neither the quarantine nor the way back.
    pub fn unresolved(&self) -> Option<&Handoff> {
        match (self.outcome()?, &self.handoff.accepting) {
            (Outcome::Done | Outcome::Planned, _) => None,
            _ if self.dry_run() => None,
            (_, Some(earlier)) => Some(earlier),
            (Outcome::Stuck, None) => Some(&self.handoff),
            (_, None) => None,
        }
    }

    /// Whether a recovery could still need this run's item in the ledger.
    pub fn may_need_recovery(&self) -> bool {
        self.is_unfinished() || (self.recovered_by.is_none() && self.unresolved().is_some())
    }

    pub fn warn(&mut self, code: Code, message: String) {
        add_new(&mut self.warnings, [code.because(message)]);
    }

    /// Applies an event to the course, with all that follows from it.
    pub fn on(&mut self, event: Event, now: Time) {
        let before = self.handoff.course;
        match before.on(event, self.situation(event)) {
            Next::Continue(course) if course.phase == before.phase => self.handoff.course = course,
            Next::Continue(course) => {
                self.handoff.course = course;
                self.enter(self.due_step(), now);
            }
            Next::StartOver(course) => {
                self.record_unfinished(None, now);
                self.handoff.course = course;
                self.start_over(before, now);
            }
        }
    }

    fn situation(&self, event: Event) -> Situation {
        let handoff = &self.handoff;
        // What an accept leaves unresolved belongs to the earlier handoff.
        let may_clean_up = !self.dry_run() && (handoff.accepting.is_none() || event == Event::TasksDone);
        Situation {
            dry_run: self.dry_run(),
            evacuating: handoff.evacuates(),
            copy_may_be_written: handoff.copy_may_be_written(),
            copy_abandoned: handoff.copy_abandoned(),
            needs_cleanup: may_clean_up && handoff.replacements.iter().any(Replacement::needs_cleanup),
            has_effect: !self.history.is_empty()
                || handoff.accepting.is_some()
                || (self.is_recovery() && !handoff.transfers.is_empty()),
        }
    }

    fn start_over(&mut self, before: Course, now: Time) {
        let going_back = self.handoff.is_going_back();
        if going_back {
            self.handoff.replacements.iter_mut().for_each(|replacement| replacement.fate = Fate::Abandoned);
        }
        // Only a guest that has finished the way forward has nothing to do when that is tried again.
        let stays_forward = !going_back && !before.is_going_back();
        for host in self.handoff.hosts.values_mut() {
            host.needs_fence = host.was_commanded();
            host.silence = None;
            // A rollback puts its fstab lines back.
            host.boots_without_volumes &= !going_back;
            if !stays_forward && host.has_finished() {
                host.progress = GuestProgress::Unfinished;
            }
        }
        self.plans_made = 0;
        self.enter(Step::Prepare, now);
    }

    pub(super) fn due_step(&self) -> Step {
        match self.handoff.course.phase {
            Phase::Planning => Step::Prepare,
            Phase::Working => self.plan.next_step().unwrap_or(self.step),
            Phase::CleaningUp(_) => Step::Tidy,
            Phase::Reporting(_) | Phase::Published(_) => Step::Finish,
        }
    }

    /// Moves on to the step that is due. Call it between passes.
    pub fn advance(&mut self, now: Time) {
        if self.handoff.course.phase == Phase::Working {
            match self.plan.next_step() {
                None => {
                    self.record_done(now);
                    self.on(Event::TasksDone, now);
                }
                Some(Step::Prepare) => self.on(Event::LookAgain, now),
                Some(_) => {}
            }
        }
        if self.due_step() != self.step {
            self.enter(self.due_step(), now);
        }
    }

    pub(super) fn enter(&mut self, step: Step, now: Time) {
        self.record_done(now);
        // An acquire that was sent during the attach is answered in the next step.
        if (self.step, step) != (Step::Attach, Step::Resume) {
            self.commands.clear();
        }
        self.step = step;
        self.visit = Visit { since: now, ..Visit::default() };
    }

    /// Takes a plan, after `Event::Planned` or `Event::PreparationsPlanned`.
    pub fn begin(&mut self, plan: Plan, event: Event, now: Time) {
        self.plan = plan;
        self.plans_made += 1;
        if self.dry_run() {
            self.history = describe::whole_plan(&self.plan, &self.handoff);
        }
        self.on(event, now);
    }

    pub fn fail(&mut self, failure: Failure, now: Time) {
        if self.outcome().is_some() {
            add_new(&mut self.warnings, failure.reasons);
            return self.on(Event::Failed, now);
        }
        self.record_unfinished(Some(&failure), now);
        let is_source = |id: &TaskId| matches!(&id.subject, Resource::Instance(id) if self.handoff.is_source(id));
        let source_cannot_start = failure.has(Code::InstanceStartFailed)
            && failure.task.as_ref().is_some_and(|id| id.kind == TaskKind::Start && is_source(id));
        add_new(&mut self.reasons, failure.reasons);
        self.on(if source_cannot_start { Event::DeadEnd } else { Event::Failed }, now);
    }

    /// Ends an automatic job that is no longer due, after undoing whatever it has prepared.
    pub fn drop_job(&mut self, now: Time) {
        if self.handoff.is_touched() {
            add_new(&mut self.reasons, [Code::Superseded.because("The job is no longer due.")]);
        } else {
            self.handoff.transfers.clear();
        }
        self.on(Event::NothingToDo, now);
    }

    /// Notes that a volume is about to change place, or was seen to. Returns what was expected before.
    pub fn expect(&mut self, volume: &VolumeId, on: Option<&InstanceId>, now: Time) -> Option<Sighting> {
        self.on(Event::Changing, now);
        self.handoff.transfer_mut(volume).expected.replace(Sighting { on: on.cloned(), at: now })
    }

    /// Drops a guest's commands with their answers, so that the next message is carried out afresh.
    pub fn forget_commands(&mut self, instance: &InstanceId) {
        self.commands.retain(|command| command.instance != *instance);
    }

    /// Starts the handoff proper on a standby whose guards are in place, so that no rollback removes them.
    pub fn pass_standby_check(&mut self, now: Time) {
        for host in self.handoff.hosts.values_mut() {
            *host = Host { launched: host.launched, boot: host.boot.take(), ..Host::default() };
        }
        self.handoff.standby_check = StandbyCheck::Passed;
        self.handoff.outage_to = None;
        self.on(Event::StandbyGuarded, now);
    }
}

//! Where a run stands, and the one function that moves it on.
//!
//! A run goes forward. After a failure it rolls back, once. Past its point of no return it tries the way forward once
//! more instead. A second failure needs a person.

use crate::model::{Outcome, Remedy};

#[cfg(test)]
mod tests;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Course {
    pub(super) phase: Phase,
    pub(super) direction: Direction,
    pub(super) commitment: Commitment,
    pub(super) goal: Goal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Looking at EC2 and the guests, to make a list of tasks.
    Planning,
    /// Carrying out the tasks.
    Working,
    /// Deleting the snapshots and volumes that it made and does not need.
    CleaningUp(Outcome),
    Reporting(Outcome),
    Published(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    /// Back to the start, after a failure.
    Rollback,
    /// The second and last try, where going back would be wrong.
    ForwardAgain,
    /// Back to the start because a person said so. Getting there is a success.
    RollbackOnRequest,
}

/// How much has been changed outside the ledger. It only rises, until a person starts a recovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Commitment {
    Untouched,
    /// Only preparations, which no service notices.
    Staged,
    Reversible,
    Irreversible(Why),
}

/// Why going back would be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    /// A volume was torn from it. Its mounts are dead, and its services may still run on them.
    SourceForced,
    SourceGone,
    CopyMayBeWritten,
    TargetHealthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Each plan works out afresh which volumes go where, and how they are used now.
    Open,
    /// The start and the goal are recorded. Later plans lead to one or the other.
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// There is a plan for all of the way.
    Planned,
    /// There is a plan for what must happen before the rest can be planned, such as starting a stopped target.
    PreparationsPlanned,
    /// A preparation is about to be made.
    Staging,
    /// A guest, an attachment or an instance's power is about to be changed.
    Changing,
    /// A volume is about to be forced off the instance that it started on.
    ForcingSource,
    /// Every target has its volumes in service.
    TargetsHealthy,
    /// The tasks that are left need a fresh look.
    LookAgain,
    /// A source that was planned as unreachable has answered.
    SourceAnswered,
    /// A source is terminating or gone.
    SourceGone,
    /// A new standby's guards are in place. They stay, whatever becomes of the handoff that follows.
    StandbyGuarded,
    TasksDone,
    /// The job is no longer due.
    NothingToDo,
    Failed,
    /// A failure that neither direction could get past.
    DeadEnd,
    /// The ledger no longer has the run, so nobody knows what it had changed.
    RecordLost,
    /// A recovery takes over this course.
    Recover(Remedy),
    /// Another recovery has brought this course to the end that this one was asked for.
    AlreadyRecovered,
    CleanedUp,
    Published,
}

/// What a transition needs to know besides the course.
#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    pub dry_run: bool,
    /// It empties an instance that is ending, so there is nothing to go back to.
    pub evacuating: bool,
    pub copy_may_be_written: bool,
    /// A new volume was given up, and its original may have been written to since.
    pub copy_abandoned: bool,
    pub needs_cleanup: bool,
    /// It has something to show even if it is untouched, as a recovery that only lifts a quarantine has.
    pub has_effect: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Continue(Course),
    /// The tasks are dropped, and the guests are fenced against commands that are still on their way.
    StartOver(Course),
}

impl Default for Course {
    fn default() -> Self {
        Self {
            phase: Phase::Planning,
            direction: Direction::Forward,
            commitment: Commitment::Untouched,
            goal: Goal::Open,
        }
    }
}

impl Course {
    pub fn phase(self) -> Phase {
        self.phase
    }

    pub fn direction(self) -> Direction {
        self.direction
    }

    pub fn commitment(self) -> Commitment {
        self.commitment
    }

    pub fn outcome(self) -> Option<Outcome> {
        match self.phase {
            Phase::Planning | Phase::Working => None,
            Phase::CleaningUp(outcome) | Phase::Reporting(outcome) | Phase::Published(outcome) => Some(outcome),
        }
    }

    pub fn is_going_back(self) -> bool {
        matches!(self.direction, Direction::Rollback | Direction::RollbackOnRequest)
    }

    /// The only function that changes a run's phase, direction, commitment or outcome. An event that does not apply
    /// changes nothing.
    pub fn on(self, event: Event, situation: Situation) -> Next {
        use Commitment::{Irreversible, Reversible, Staged, Untouched};
        use Direction::{Forward, ForwardAgain, Rollback, RollbackOnRequest};
        use Next::{Continue, StartOver};

        let going_back = self.is_going_back();
        let fixed = self.goal == Goal::Fixed;
        let untouched = self.commitment == Untouched || situation.dry_run;
        let in_phase = |phase| Continue(Self { phase, ..self });
        let raise = |commitment| Self { commitment: self.commitment.max(commitment), ..self };
        let turn = |course: Self, direction| StartOver(Self { phase: Phase::Planning, direction, ..course });
        let end = |outcome| {
            in_phase(if situation.needs_cleanup { Phase::CleaningUp(outcome) } else { Phase::Reporting(outcome) })
        };
        // Orders to mount a copy may yet turn out to have done nothing, so they count only once a failure makes it matter.
        let at_failure = if situation.copy_may_be_written { raise(Irreversible(Why::CopyMayBeWritten)) } else { self };
        let must_go_on = matches!(at_failure.commitment, Irreversible(_)) || situation.evacuating;
        // A person may have repaired anything, except that a forced source's mounts were once cut off.
        let for_a_person = match self.commitment {
            Irreversible(Why::SourceForced) => self,
            commitment => Self { commitment: commitment.min(Reversible), ..self },
        };

        match (self.phase, event) {
            (_, Event::Recover(Remedy::Accept)) => Continue(Self::default()),
            (_, Event::Recover(Remedy::Back)) => turn(for_a_person, RollbackOnRequest),
            (_, Event::Recover(Remedy::Forward)) => turn(for_a_person, Forward),
            (_, Event::Recover(Remedy::Auto)) => match self.outcome() {
                _ if untouched => Continue(Self { phase: Phase::Reporting(Outcome::Unchanged), ..Self::default() }),
                Some(outcome) => end(outcome),
                None if going_back => turn(self, self.direction),
                None if fixed && (must_go_on || self.direction == ForwardAgain) => turn(at_failure, self.direction),
                None => turn(self, Rollback),
            },
            (_, Event::AlreadyRecovered) if situation.dry_run => in_phase(Phase::Reporting(Outcome::Unchanged)),
            (_, Event::AlreadyRecovered) => in_phase(Phase::Reporting(Outcome::Done)),

            (Phase::CleaningUp(outcome), Event::CleanedUp | Event::Failed | Event::DeadEnd) => {
                in_phase(Phase::Reporting(outcome))
            }
            (Phase::Reporting(outcome), Event::Published) => in_phase(Phase::Published(outcome)),
            (Phase::CleaningUp(_) | Phase::Reporting(_) | Phase::Published(_), _) => Continue(self),

            (Phase::Planning, Event::Planned | Event::PreparationsPlanned) if situation.dry_run => {
                end(Outcome::Planned)
            }
            (Phase::Planning, Event::Planned) if !going_back => {
                Continue(Self { phase: Phase::Working, goal: Goal::Fixed, ..self })
            }
            (Phase::Planning, Event::Planned | Event::PreparationsPlanned) => in_phase(Phase::Working),
            (Phase::Planning, Event::StandbyGuarded) if !fixed && !going_back => Continue(Self::default()),

            (_, Event::Staging) => Continue(raise(Staged)),
            (_, Event::Changing) => Continue(raise(Reversible)),
            (_, Event::ForcingSource) if !going_back => Continue(raise(Irreversible(Why::SourceForced))),
            (Phase::Working, Event::TargetsHealthy) if fixed && !going_back && !untouched => {
                Continue(raise(Irreversible(Why::TargetHealthy)))
            }
            // The goal was chosen without what the guest knows, so it is chosen again while that is still possible.
            (Phase::Working, Event::SourceAnswered) if !going_back && self.commitment <= Staged => {
                Continue(Self { phase: Phase::Planning, goal: Goal::Open, ..self })
            }
            (Phase::Working, Event::LookAgain | Event::SourceAnswered) => in_phase(Phase::Planning),
            (_, Event::SourceGone) if self.direction == Rollback && fixed && !situation.copy_abandoned => {
                turn(raise(Irreversible(Why::SourceGone)), ForwardAgain)
            }

            (Phase::Working, Event::TasksDone) | (_, Event::NothingToDo) if untouched => {
                end(if situation.has_effect { Outcome::Done } else { Outcome::Unchanged })
            }
            (Phase::Working, Event::TasksDone) if self.direction == Rollback => end(Outcome::RolledBack),
            (Phase::Working, Event::TasksDone) => end(Outcome::Done),

            (_, Event::RecordLost) if !situation.dry_run => end(Outcome::Stuck),
            (_, Event::Failed | Event::DeadEnd | Event::RecordLost) if untouched => end(Outcome::Refused),
            (_, Event::Failed | Event::NothingToDo) if self.direction == Forward && must_go_on => {
                turn(at_failure, ForwardAgain)
            }
            (_, Event::Failed | Event::NothingToDo) if self.direction == Forward => turn(self, Rollback),
            (_, Event::Failed | Event::NothingToDo | Event::DeadEnd) => end(Outcome::Stuck),

            _ => Continue(self),
        }
    }
}

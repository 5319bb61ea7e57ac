use super::Commitment::{Irreversible, Reversible, Staged, Untouched};
use super::Direction::{Forward, ForwardAgain, Rollback, RollbackOnRequest};
use super::Event::*;
use super::Next::{Continue, StartOver};
use super::Phase::{CleaningUp, Planning, Reporting, Working};
use super::*;

const EVENTS: [Event; 22] = [
    Planned,
    PreparationsPlanned,
    Staging,
    Changing,
    ForcingSource,
    TargetsHealthy,
    LookAgain,
    SourceAnswered,
    SourceGone,
    StandbyGuarded,
    TasksDone,
    NothingToDo,
    Failed,
    DeadEnd,
    RecordLost,
    Recover(Remedy::Auto),
    Recover(Remedy::Back),
    Recover(Remedy::Forward),
    Recover(Remedy::Accept),
    AlreadyRecovered,
    CleanedUp,
    Published,
];
const OUTCOMES: [Outcome; 6] =
    [Outcome::Done, Outcome::Unchanged, Outcome::Planned, Outcome::Refused, Outcome::RolledBack, Outcome::Stuck];
const FORCED: Commitment = Irreversible(Why::SourceForced);
const HEALTHY: Commitment = Irreversible(Why::TargetHealthy);
const GONE: Commitment = Irreversible(Why::SourceGone);
const WRITTEN: Commitment = Irreversible(Why::CopyMayBeWritten);

fn fixed(phase: Phase, direction: Direction, commitment: Commitment) -> Course {
    Course { phase, direction, commitment, goal: Goal::Fixed }
}

fn open(phase: Phase, direction: Direction, commitment: Commitment) -> Course {
    Course { phase, direction, commitment, goal: Goal::Open }
}

fn end(from: Course, outcome: Outcome) -> Next {
    Continue(Course { phase: Reporting(outcome), ..from })
}

fn turn(direction: Direction, commitment: Commitment) -> Next {
    StartOver(fixed(Planning, direction, commitment))
}

/// An event that is not in the table must change nothing. What a person asks of a recovery has its own test.
#[track_caller]
fn assert_table(from: Course, table: &[(&[Event], Next)]) {
    let by_a_person = |event: &Event| matches!(event, Recover(Remedy::Back | Remedy::Forward | Remedy::Accept));
    for event in EVENTS.into_iter().filter(|event| !by_a_person(event) && *event != AlreadyRecovered) {
        let listed = table.iter().find(|(events, _)| events.contains(&event));
        let expected = listed.map_or(Continue(from), |(_, next)| *next);
        assert_eq!(from.on(event, Situation::default()), expected, "{event:?} in {from:?}");
    }
}

fn every_case() -> impl Iterator<Item = (Course, Event, Situation, Course)> {
    let ends = OUTCOMES.into_iter().flat_map(|end| [CleaningUp(end), Reporting(end), Phase::Published(end)]);
    let mut courses = Vec::new();
    for phase in ends.chain([Planning, Working]) {
        for direction in [Forward, Rollback, ForwardAgain, RollbackOnRequest] {
            for commitment in [Untouched, Staged, Reversible, FORCED, GONE, WRITTEN, HEALTHY] {
                courses.extend([open(phase, direction, commitment), fixed(phase, direction, commitment)]);
            }
        }
    }
    let situation = |bits: u8| Situation {
        dry_run: bits & 1 != 0,
        evacuating: bits & 2 != 0,
        copy_may_be_written: bits & 4 != 0,
        copy_abandoned: bits & 8 != 0,
        needs_cleanup: bits & 16 != 0,
        has_effect: bits & 32 != 0,
    };
    courses.into_iter().flat_map(move |from| {
        EVENTS.into_iter().flat_map(move |event| {
            (0..64).map(situation).map(move |situation| {
                let (Continue(to) | StartOver(to)) = from.on(event, situation);
                (from, event, situation, to)
            })
        })
    })
}

#[test]
fn a_new_run() {
    let from = Course::default();
    assert_table(
        from,
        &[
            (&[Planned], Continue(fixed(Working, Forward, Untouched))),
            (&[PreparationsPlanned], Continue(open(Working, Forward, Untouched))),
            (&[Staging], Continue(open(Planning, Forward, Staged))),
            (&[Changing], Continue(open(Planning, Forward, Reversible))),
            (&[ForcingSource], Continue(open(Planning, Forward, FORCED))),
            (&[NothingToDo, Recover(Remedy::Auto)], end(from, Outcome::Unchanged)),
            (&[Failed, DeadEnd], end(from, Outcome::Refused)),
            (&[RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn preparing() {
    let from = open(Working, Forward, Staged);
    assert_table(
        from,
        &[
            (&[Changing], Continue(open(Working, Forward, Reversible))),
            (&[ForcingSource], Continue(open(Working, Forward, FORCED))),
            (&[LookAgain, SourceAnswered], Continue(open(Planning, Forward, Staged))),
            (&[TasksDone], end(from, Outcome::Done)),
            (&[Failed, NothingToDo, Recover(Remedy::Auto)], StartOver(open(Planning, Rollback, Staged))),
            (&[DeadEnd, RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn planned_and_still_untouched() {
    let from = fixed(Working, Forward, Untouched);
    assert_table(
        from,
        &[
            (&[Staging], Continue(fixed(Working, Forward, Staged))),
            (&[Changing], Continue(fixed(Working, Forward, Reversible))),
            (&[ForcingSource], Continue(fixed(Working, Forward, FORCED))),
            (&[LookAgain], Continue(fixed(Planning, Forward, Untouched))),
            (&[SourceAnswered], Continue(Course::default())),
            (&[TasksDone, NothingToDo], end(from, Outcome::Unchanged)),
            (&[Recover(Remedy::Auto)], end(Course::default(), Outcome::Unchanged)),
            (&[Failed, DeadEnd], end(from, Outcome::Refused)),
            (&[RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn moving() {
    let from = fixed(Working, Forward, Reversible);
    assert_table(
        from,
        &[
            (&[ForcingSource], Continue(fixed(Working, Forward, FORCED))),
            (&[TargetsHealthy], Continue(fixed(Working, Forward, HEALTHY))),
            (&[LookAgain, SourceAnswered], Continue(fixed(Planning, Forward, Reversible))),
            (&[TasksDone], end(from, Outcome::Done)),
            (&[Failed, NothingToDo, Recover(Remedy::Auto)], turn(Rollback, Reversible)),
            (&[DeadEnd, RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn past_the_point_of_no_return() {
    let from = fixed(Working, Forward, FORCED);
    assert_table(
        from,
        &[
            (&[TargetsHealthy], Continue(fixed(Working, Forward, HEALTHY))),
            (&[LookAgain, SourceAnswered], Continue(fixed(Planning, Forward, FORCED))),
            (&[TasksDone], end(from, Outcome::Done)),
            (&[Failed, NothingToDo], turn(ForwardAgain, FORCED)),
            (&[Recover(Remedy::Auto)], turn(Forward, FORCED)),
            (&[DeadEnd, RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn trying_forward_again() {
    let from = fixed(Working, ForwardAgain, HEALTHY);
    assert_table(
        from,
        &[
            (&[LookAgain, SourceAnswered], Continue(fixed(Planning, ForwardAgain, HEALTHY))),
            (&[TasksDone], end(from, Outcome::Done)),
            (&[Recover(Remedy::Auto)], turn(ForwardAgain, HEALTHY)),
            (&[Failed, NothingToDo, DeadEnd, RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn planning_a_rollback() {
    let from = fixed(Planning, Rollback, Reversible);
    assert_table(
        from,
        &[
            (&[Planned, PreparationsPlanned], Continue(fixed(Working, Rollback, Reversible))),
            (&[SourceGone], turn(ForwardAgain, GONE)),
            (&[Recover(Remedy::Auto)], turn(Rollback, Reversible)),
            (&[Failed, NothingToDo, DeadEnd, RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn rolling_back() {
    let from = fixed(Working, Rollback, Reversible);
    assert_table(
        from,
        &[
            (&[LookAgain, SourceAnswered], Continue(fixed(Planning, Rollback, Reversible))),
            (&[SourceGone], turn(ForwardAgain, GONE)),
            (&[TasksDone], end(from, Outcome::RolledBack)),
            (&[Recover(Remedy::Auto)], turn(Rollback, Reversible)),
            (&[Failed, NothingToDo, DeadEnd, RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn rolling_back_on_request() {
    let from = fixed(Working, RollbackOnRequest, Reversible);
    assert_table(
        from,
        &[
            (&[LookAgain, SourceAnswered], Continue(fixed(Planning, RollbackOnRequest, Reversible))),
            (&[TasksDone], end(from, Outcome::Done)),
            (&[Recover(Remedy::Auto)], turn(RollbackOnRequest, Reversible)),
            (&[Failed, NothingToDo, DeadEnd, RecordLost], end(from, Outcome::Stuck)),
        ],
    );
}

#[test]
fn ending() {
    for outcome in OUTCOMES {
        let [cleaning_up, reporting, published] = [CleaningUp(outcome), Reporting(outcome), Phase::Published(outcome)]
            .map(|phase| fixed(phase, Forward, Reversible));
        assert_table(cleaning_up, &[(&[CleanedUp, Failed, DeadEnd, Recover(Remedy::Auto)], Continue(reporting))]);
        assert_table(reporting, &[(&[Published], Continue(published))]);
        assert_table(published, &[(&[Recover(Remedy::Auto)], Continue(reporting))]);
    }
}

#[test]
fn what_a_person_asks_of_a_recovery() {
    for (commitment, kept) in [(Reversible, Reversible), (HEALTHY, Reversible), (GONE, Reversible), (FORCED, FORCED)] {
        let stuck = fixed(Phase::Published(Outcome::Stuck), ForwardAgain, commitment);
        let on = |event| stuck.on(event, Situation::default());
        assert_eq!(on(Recover(Remedy::Back)), turn(RollbackOnRequest, kept));
        assert_eq!(on(Recover(Remedy::Forward)), turn(Forward, kept));
        assert_eq!(on(Recover(Remedy::Accept)), Continue(Course::default()));
        assert_eq!(on(AlreadyRecovered), end(stuck, Outcome::Done));
    }
}

#[test]
fn what_the_situation_changes() {
    let plain = Situation::default();
    let (new, moving) = (Course::default(), fixed(Working, Forward, Reversible));
    let (untouched, rollback) = (fixed(Working, Forward, Untouched), fixed(Working, Rollback, Reversible));
    let cleaning_up = Continue(fixed(CleaningUp(Outcome::RolledBack), Rollback, Reversible));
    for (from, event, situation, expected) in [
        (new, Planned, Situation { dry_run: true, ..plain }, end(new, Outcome::Planned)),
        (moving, Failed, Situation { dry_run: true, ..plain }, end(moving, Outcome::Refused)),
        (moving, Failed, Situation { evacuating: true, ..plain }, turn(ForwardAgain, Reversible)),
        (moving, Failed, Situation { copy_may_be_written: true, ..plain }, turn(ForwardAgain, WRITTEN)),
        (moving, Recover(Remedy::Auto), Situation { copy_may_be_written: true, ..plain }, turn(Forward, WRITTEN)),
        (rollback, SourceGone, Situation { copy_abandoned: true, ..plain }, Continue(rollback)),
        (rollback, TasksDone, Situation { needs_cleanup: true, ..plain }, cleaning_up),
        (untouched, TasksDone, Situation { has_effect: true, ..plain }, end(untouched, Outcome::Done)),
        (open(Planning, Forward, Reversible), StandbyGuarded, plain, Continue(new)),
    ] {
        assert_eq!(from.on(event, situation), expected, "{event:?} in {from:?}, {situation:?}");
    }
}

#[test]
fn these_rules_hold_for_every_state_event_and_situation() {
    for (from, event, situation, to) in every_case() {
        let holds = |rule: bool, name: &str| assert!(rule, "{name}: {event:?} in {from:?}, {situation:?} gave {to:?}");
        let is_recovery = matches!(event, Recover(_) | AlreadyRecovered);
        let turns_back = to.direction == Rollback && from.direction != Rollback;
        let ends_as = |outcome| from.outcome().is_none() && to.outcome() == Some(outcome);
        if !is_recovery {
            holds(from.outcome().is_none_or(|outcome| to.outcome() == Some(outcome)), "an outcome is final");
            holds(to.commitment >= from.commitment || event == StandbyGuarded, "commitment only rises");
            holds(from.direction != ForwardAgain || !to.is_going_back(), "the second try is the last");
        }
        if turns_back && from.goal == Goal::Fixed {
            holds(!matches!(from.commitment, Irreversible(_)), "no rollback past the point of no return");
            holds(!situation.copy_may_be_written, "no rollback from a copy that may be written");
            holds(!situation.evacuating, "no rollback to an instance that is ending");
        }
        if ends_as(Outcome::Refused) || ends_as(Outcome::Unchanged) {
            holds(from.commitment == Untouched || situation.dry_run, "refused and unchanged mean untouched");
        }
        if ends_as(Outcome::Done) {
            holds(!matches!(event, Failed | DeadEnd | RecordLost), "a failure is never done");
            holds(
                from.direction != Rollback || from.commitment == Untouched || situation.dry_run || is_recovery,
                "a rollback is never done",
            );
        }
        if matches!(event, Failed | DeadEnd) && from.outcome().is_none() {
            holds(to.outcome().is_some() || from.direction == Forward, "a second failure ends the run");
            holds(to.outcome().is_some() || to.direction != Forward, "a failure turns or ends the run");
        }
    }
}

use super::*;
use crate::model::{Span, StopUnit};
use crate::run::task::TaskKind;
use crate::run::{Direction, Execution, Transfer, Why};

fn source() -> InstanceId {
    "i-0000000a".parse().unwrap()
}

fn volume() -> VolumeId {
    "vol-00000001".parse().unwrap()
}

fn at(second: u64) -> Time {
    Time(second * 1000)
}

/// A move whose source has just been told to release, with force due after a minute if `rung` allows it.
fn asking(rung: Rung, stop_harm: Option<&str>) -> Run {
    let request = serde_json::from_value(serde_json::json!({"volume": volume(), "to": "i-0000000b"})).unwrap();
    let from = Attachment {
        volume: volume(),
        instance: source(),
        device: "/dev/sdf".parse().unwrap(),
        link: Link::Attached,
        made: None,
        delete_on_termination: false,
    };
    let transfer = Transfer { source_attachment: Some(from.clone()), ..Transfer::new(request) };
    let mut run = Run::new(Execution { arn: "test".to_owned(), started: String::new() }, None, at(0));
    run.handoff = Handoff::of(vec![transfer], [source()]);
    run.handoff.limits = Limits { rung, force_after: Span(minutes(1)), ..Limits::default() };
    let mut plan = Plan::default();
    plan.add(AwaitFree::new(from));
    let stop = vec![StopUnit { unit: "app".parse().unwrap(), revive: false }];
    let release = Release {
        instance: source(),
        volumes: vec![volume()],
        orders: Orders { stop, ..Orders::default() },
        state: ReleaseState::Asking,
        expected_rung: None,
        stop_harm: stop_harm.map(str::to_owned),
        may_be_absent: Vec::new(),
        running: Vec::new(),
        mounts: Default::default(),
        blocked_since: None,
        lapses: 0,
    };
    plan_release(&mut plan, release);
    run.begin(plan, Event::Planned, at(0));
    run.on(Event::Changing, at(0));
    run
}

fn state(run: &Run) -> ReleaseState {
    run.plan.get::<Release>(&source()).unwrap().state.clone()
}

fn pending(run: &Run) -> Vec<TaskKind> {
    let ids = run.plan.tasks().iter().map(|planned| &planned.id);
    ids.filter(|id| run.plan.is_pending(id)).map(|id| id.kind).collect()
}

/// A command that was sent at `asked` is found unanswered at `now`.
fn miss(run: &mut Run, asked: u64, now: u64) -> Result<Retry, Failure> {
    let silence = Silence { since: at(0), last_miss: at(asked), misses: 1, why: "it is silent".to_owned() };
    note_silence(run, &source(), &silence, at(now))
}

fn forces(run: &mut Run, now: u64) -> bool {
    let free = run.plan.get::<AwaitFree>(&volume()).unwrap().clone();
    should_force(run, &free, Some(Link::Attached), at(now)).unwrap()
}

fn released() -> Facts {
    Facts { released: vec![volume()], ..Facts::default() }
}

#[test]
fn a_silent_guest_leads_to_the_lowest_rung_that_is_allowed_and_harmless() {
    let harm = Some("its instance store would be erased");
    for (rung, harm, expected) in [
        (Rung::Services, None, Err(vec![Code::NoAgent])),
        (Rung::Processes, None, Err(vec![Code::NoAgent])),
        (Rung::Stop, None, Ok(ReleaseState::Stopping)),
        (Rung::Stop, harm, Err(vec![Code::NoAgent, Code::StopUnsafe])),
        (Rung::Force, None, Ok(ReleaseState::Stopping)),
        (Rung::Force, harm, Ok(ReleaseState::Asking)),
    ] {
        let mut run = asking(rung, harm);
        let codes = |failure: Failure| failure.reasons.iter().map(|reason| reason.code).collect::<Vec<_>>();
        assert_eq!(miss(&mut run, 5, 5).map(|_| state(&run)).map_err(codes), expected, "{rung:?}, {harm:?}");
    }
}

#[test]
fn climbing_changes_the_tasks() {
    let mut run = asking(Rung::Stop, None);
    assert_eq!(pending(&run), [TaskKind::Release, TaskKind::Detach, TaskKind::AwaitFree]);
    miss(&mut run, 5, 5).unwrap();
    assert_eq!(pending(&run), [TaskKind::Stop, TaskKind::Detach, TaskKind::AwaitFree]);
}

#[test]
fn a_detach_needs_a_proof_that_is_seconds_old() {
    let mut run = asking(Rung::Services, None);
    assert!(!may_detach(&run, &source(), at(1)));
    note_reply(&mut run, &source(), &released(), at(1), at(2)).unwrap();
    assert!(may_detach(&run, &source(), at(8)));
    assert!(!may_detach(&run, &source(), at(9)));
}

#[test]
fn a_disk_that_the_guest_cannot_find_proves_nothing() {
    let mut run = asking(Rung::Services, None);
    let facts = Facts { absent: vec![volume()], ..Facts::default() };
    assert!(note_reply(&mut run, &source(), &facts, at(1), at(2)).unwrap_err().has(Code::DiskNotFound));
    assert!(!may_detach(&run, &source(), at(2)));
}

#[test]
fn a_reboot_voids_the_proof() {
    let mut run = asking(Rung::Services, None);
    note_reply(&mut run, &source(), &released(), at(1), at(2)).unwrap();
    recheck_guest(&mut run, &source(), Some((&Facts { boot: "another".to_owned(), ..released() }, at(3)))).unwrap();
    assert_eq!(state(&run), ReleaseState::Asking);
    assert!(!may_detach(&run, &source(), at(3)));
}

#[test]
fn force_needs_its_wait_and_a_fresh_miss() {
    let mut run = asking(Rung::Force, Some("harm"));
    for (asked, now) in [(5, 5), (64, 64), (70, 91)] {
        miss(&mut run, asked, now).unwrap();
        assert!(!forces(&mut run, now), "asked at {asked}, now {now}");
    }
    miss(&mut run, 100, 100).unwrap();
    assert!(forces(&mut run, 101));
    assert_eq!(run.handoff.course.commitment, Commitment::Irreversible(Why::SourceForced));
    run.on(Event::Failed, at(102));
    assert_eq!(run.handoff.course.direction, Direction::ForwardAgain);
}

#[test]
fn a_force_that_comes_late_asks_again_and_a_guest_that_lets_go_is_spared() {
    let mut run = asking(Rung::Force, Some("harm"));
    miss(&mut run, 5, 5).unwrap();
    miss(&mut run, 70, 70).unwrap();
    assert!(!forces(&mut run, 91));
    assert_eq!(state(&run), ReleaseState::Asking);
    note_reply(&mut run, &source(), &released(), at(92), at(93)).unwrap();
    assert_eq!(pending(&run)[..2], [TaskKind::Detach, TaskKind::AwaitFree]);
    assert_eq!(run.handoff.transfers[0].release, Some(ReleaseKind::Clean));
}

//! What the planner makes of what it is shown.

use ebs_handoff::aws::{Item, Key};
use ebs_handoff::model::*;
use ebs_handoff::ops::ledger::open;
use ebs_handoff::plan::{self, View};
use ebs_handoff::run::task::{Acquire, AwaitFree, Release, ReleaseState, TaskId, TaskKind, TaskType};
use ebs_handoff::run::{Handoff, Plan, Run, Transfer};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use simulation::world::{World, to_place};

use crate::properties::{instance, instance_id, volume, volume_id};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Host {
    Answers,
    Silent,
    Stopped,
    Terminated,
}

/// Each volume goes from one of the hosts to another, by their indexes. `None` is no instance.
type Moves = [(Option<usize>, Option<usize>)];

fn make(hosts: &[Host], moves: &Moves, rung: Rung) -> (Plan, Vec<Code>) {
    let (mut cloud, mut guests, mut transfers) = (Cloud::default(), Guests::new(), Vec::new());
    for (n, host) in hosts.iter().enumerate() {
        let power = match host {
            Host::Answers | Host::Silent => Power::Running,
            Host::Stopped => Power::Stopped,
            Host::Terminated => Power::ShuttingDown,
        };
        if power == Power::Running {
            let answer = if *host == Host::Answers { Ok(Facts::default()) } else { Err("it is silent".to_owned()) };
            guests.insert(instance_id(n), answer);
        }
        cloud.instances.insert(instance_id(n), Instance { id: instance_id(n), power, ..instance(false) });
    }
    for (n, (from, to)) in moves.iter().enumerate() {
        let attachment = from.map(|from| Attachment {
            volume: volume_id(n),
            instance: instance_id(from),
            device: Device::reported(&format!("/dev/sd{}", (b'f' + n as u8) as char)),
            link: Link::Attached,
            made: None,
            delete_on_termination: false,
        });
        if let Some(at) = &attachment {
            cloud.instances.get_mut(&at.instance).unwrap().attachments.push(at.clone());
        }
        let to = to.map_or("none".to_owned(), |to| instance_id(to).to_string());
        let request = serde_json::from_value(json!({"volume": volume_id(n), "to": to})).unwrap();
        transfers.push(Transfer { source_attachment: attachment.clone(), ..Transfer::new(request) });
        cloud.volumes.insert(volume_id(n), Volume { attachment, ..volume(n, None) });
    }
    let mut handoff = Handoff::of(transfers, cloud.instances.keys().cloned());
    handoff.limits.rung = rung;
    let (details, records, mut found) = (Details::default(), Records::default(), Findings::default());
    let view =
        View { handoff: &handoff, cloud: &cloud, details: &details, records: &records, guests: &guests, now: Time(0) };
    let plan = plan::make(view, &mut found);
    (plan, found.refusals.iter().map(|reason| reason.code).collect())
}

/// A line for each task, with the last digit of its subject, and then those that it waits for.
fn outline(plan: &Plan) -> Vec<String> {
    let name = |id: &TaskId| format!("{:?} {}", id.kind, id.subject.to_string().pop().unwrap());
    let line = |id: &TaskId, after: &[TaskId]| {
        let mut after: Vec<String> = after.iter().map(name).collect();
        after.sort();
        format!("{} < {}", name(id), after.join(", ")).trim_end_matches([' ', '<']).to_owned()
    };
    plan.tasks().iter().map(|planned| line(&planned.id, &planned.after)).collect()
}

const ONE_MOVE: [(Option<usize>, Option<usize>); 1] = [(Some(0), Some(1))];

#[test]
fn a_move_releases_detaches_waits_and_attaches() {
    let (plan, refusals) = make(&[Host::Answers; 2], &ONE_MOVE, Rung::Services);
    assert_eq!(refusals, []);
    let expected = ["Release 0", "Detach 0 < Release 0", "AwaitFree 0 < Detach 0, Release 0", "Attach 0 < AwaitFree 0"];
    assert_eq!(outline(&plan), expected);
    assert_eq!(plan.next_step(), Some(Step::Quiesce));
}

#[test]
fn a_volume_that_is_in_place_needs_nothing_and_a_free_one_only_an_attach() {
    let (plan, _) = make(&[Host::Answers], &[(Some(0), Some(0)), (None, Some(0)), (None, None)], Rung::Services);
    assert_eq!(outline(&plan), ["Attach 1"]);
}

#[test]
fn in_a_swap_each_attach_waits_for_both_volumes() {
    let (plan, _) = make(&[Host::Answers; 2], &[(Some(0), Some(1)), (Some(1), Some(0))], Rung::Services);
    assert_eq!(outline(&plan)[6..], ["Attach 0 < AwaitFree 0, AwaitFree 1", "Attach 1 < AwaitFree 0, AwaitFree 1"]);
}

#[test]
fn a_silent_source_is_stopped_only_if_that_is_allowed() {
    assert_eq!(make(&[Host::Silent, Host::Answers], &ONE_MOVE, Rung::Processes).1, [Code::NoAgent]);
    let (plan, refusals) = make(&[Host::Silent, Host::Answers], &ONE_MOVE, Rung::Stop);
    assert_eq!(refusals, []);
    assert_eq!(outline(&plan)[1..3], ["Stop 0 < Release 0", "Detach 0 < Release 0, Stop 0"]);
    assert_eq!(plan.next_step(), Some(Step::Stop));
}

#[test]
fn a_stopped_source_goes_straight_to_the_detach_and_a_terminating_one_is_only_waited_for() {
    let (plan, _) = make(&[Host::Stopped, Host::Answers], &ONE_MOVE, Rung::Services);
    assert_eq!(plan.next_step(), Some(Step::Detach));
    let (plan, _) = make(&[Host::Terminated, Host::Answers], &ONE_MOVE, Rung::Services);
    assert_eq!(outline(&plan), ["Release 0", "AwaitFree 0 < Release 0", "Attach 0 < AwaitFree 0"]);
    assert_eq!(plan.next_step(), Some(Step::Verify));
}

#[test]
fn a_plan_that_detaches_without_a_release_is_rejected() {
    let (mut plan, _) = make(&[Host::Answers; 2], &ONE_MOVE, Rung::Services);
    plan.cancel(&Release::id(&instance_id(0)));
    assert!(plan.checked().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_service_is_stopped_by_the_release_and_started_by_the_acquire() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.machine.start(&to_place(&volume, &b));
    world.until("Quiesce").await;
    let stored = world.items().into_iter().find(|item| item["sk"]["S"] == "run").unwrap();
    let key = Key { partition: String::new(), sort: "run".to_owned() };
    let body = stored["body"]["S"].as_str().unwrap().to_owned();
    let plan = open::<Run>(&Item { key, format: 2, revision: 1, body, expires: None }).unwrap().value.plan;

    let kinds: Vec<TaskKind> = plan.tasks().iter().map(|planned| planned.id.kind).collect();
    assert_eq!(kinds, [TaskKind::Release, TaskKind::Detach, TaskKind::AwaitFree, TaskKind::Attach, TaskKind::Acquire]);
    let [a, b]: [InstanceId; 2] = [a, b].map(|id| id.parse().unwrap());
    assert_eq!(list(&plan.get::<Release>(&a).unwrap().running), "app.service");
    assert_eq!(list(plan.get::<Acquire>(&b).unwrap().orders.mount.iter().map(|each| &each.mount.path)), "/data");
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_plan_can_be_worked_to_its_end_and_frees_each_volume_before_attaching_it(
        hosts in vec(prop::sample::select(&[Host::Answers, Host::Answers, Host::Silent, Host::Stopped, Host::Terminated][..]), 4),
        moves in vec((prop::option::of(0..4usize), prop::option::of(0..4usize)), 1..9),
        rung in prop::sample::select(&[Rung::Services, Rung::Stop, Rung::Force][..]),
    ) {
        let mut plan = make(&hosts, &moves, rung).0.checked().unwrap();
        for (n, (from, to)) in moves.iter().enumerate() {
            prop_assert_eq!(plan.get::<AwaitFree>(&volume_id(n)).is_some(), from.is_some() && from != to);
        }
        if rung == Rung::Services {
            prop_assert!(plan.tasks().iter().all(|planned| planned.id.kind != TaskKind::Stop));
        }
        prop_assert!(plan.pending::<Release>().all(|release| release.state == ReleaseState::Asking));
        while let Some(id) = { plan.ready_tasks().last().map(|planned| planned.id.clone()) } {
            prop_assert!(id.kind != TaskKind::Attach || !plan.is_pending(&AwaitFree::id(id.subject.clone())));
            plan.finish(&id);
        }
        prop_assert!(plan.tasks().iter().all(|planned| !plan.is_pending(&planned.id)));
    }
}

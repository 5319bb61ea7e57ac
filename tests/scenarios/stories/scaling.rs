//! Auto Scaling, Spot and termination, with nobody at the keyboard.

use sandbox::guest::model::{Holder, Service};
use sandbox::{Calls, EventFault, Fault, GroupBuilder};
use serde_json::json;

use super::world::*;

pub fn group(world: &World, service: fn() -> Service) -> GroupBuilder {
    let group =
        world.group("web").tag(GROUP, "g").tag(STANDBY, "true").prepare(move |guest| guest.add_service(service()));
    group.named_hook("ebs-handoff-launch", true, secs(60)).named_hook("ebs-handoff-terminate", false, secs(30))
}

/// `app` as an AMI has it: it waits for its mount.
pub fn baked() -> Service {
    app().disabled()
}

/// Returns a volume in service on the group's one member, and that member.
pub async fn one_member(world: &World, group: GroupBuilder, service: Service) -> (String, String) {
    let (volume, a) = (world.disk().ext4().create(), world.host().launch());
    world.attach(&volume, &a, "/dev/sdf");
    world.mount(&volume, &a, "/data");
    world.service(&a, service.running());
    group.size(0).create();
    world.join("web", &a);
    world.listen().await;
    (volume, a)
}

#[track_caller]
pub fn in_service(world: &World) -> String {
    let members = world.members("web");
    let [(id, state)] = &members[..] else { panic!("{members:?}") };
    assert_eq!(state, "InService");
    id.clone()
}

fn idle_standby(world: &World) -> String {
    let standby = world.host().tag(STANDBY, " YES").launch();
    world.service(&standby, baked());
    standby
}

#[tokio::test(start_paused = true)]
async fn a_volume_survives_the_replacement_of_its_instance_in_either_order_and_without_events() {
    for (launch_first, fault) in [
        (false, None),
        (true, None),
        (false, Some(EventFault::Lose)),
        (true, Some(EventFault::Lose)),
        (false, Some(EventFault::Double)),
        (false, Some(EventFault::Shuffle(secs(20)))),
    ] {
        let world = World::new();
        // A lost event is made up for by the sweep, which a hook's timeout must allow for.
        let group = group(&world, baked).named_hook("ebs-handoff-terminate", false, secs(300)).named_hook(
            "ebs-handoff-launch",
            true,
            secs(300),
        );
        let (volume, a) = one_member(&world, if launch_first { group.launch_first() } else { group }, app()).await;
        if let Some(fault) = fault {
            world.disturb_events("", fault);
        }

        world.replace(&a);
        pass(900).await;

        assert_eq!(world.state(&a), "terminated");
        world.assert_serves(&volume, &in_service(&world));
        assert_eq!(world.reports("evacuate")[0].is("done").release(), "clean");
        assert_eq!(world.notices().len(), 0);
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn both_hooks_are_held_with_heartbeats_while_a_service_takes_ten_minutes_to_stop() {
    let world = World::new();
    let (volume, a) = one_member(&world, group(&world, baked), app().slow_to_stop(secs(600))).await;
    world.tag(&volume, "ebs-handoff:stop-timeout", "15m");

    world.replace(&a);
    pass(550).await;
    assert_eq!(world.holder(&volume), Some(a));
    assert!(world.members("web").iter().all(|(_, state)| state.ends_with(":Wait")), "{:?}", world.members("web"));
    pass(400).await;

    world.assert_serves(&volume, &in_service(&world));
    assert!(world.lifecycle_actions().iter().all(|action| action.heartbeats > 20));
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_cannot_release_is_let_go_and_never_rolled_back_onto() {
    type Break = fn(&World, &str);
    let breaks: [(Service, Break, &str); 4] = [
        (app().never_stops(), |_, _| {}, "unclean"),
        (app(), |world, a| world.guest(a, |guest| guest.hold(Holder::kernel("/data"))), "unclean"),
        (
            app(),
            |world, a| world.guest(a, |guest| guest.fail_hook(sandbox::guest::model::Hook::BeforeRelease)),
            "clean",
        ),
        (app(), |world, a| world.silence_agent(a), "unclean"),
    ];
    for (service, break_it, release) in breaks {
        let world = World::new();
        let (volume, a) = one_member(&world, group(&world, baked), service).await;
        break_it(&world, &a);
        world.delete_on_termination(&volume);
        let earlier = world.changes().len();

        world.replace(&a);
        pass(1500).await;

        let replacement = in_service(&world);
        assert!(world.holder(&volume) == Some(replacement.clone()) && world.runs(&replacement, "app"));
        assert_eq!(world.reports("evacuate")[0].is("done").release(), release);
        assert!(
            !world.changes()[earlier..]
                .iter()
                .any(|call| call.caller == "resume" && call.params.to_string().contains(&a))
        );
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_loses_its_source_at_any_moment_mounts_the_volume_on_the_target_again() {
    for moment in 0..40 {
        let world = World::new();
        let (volume, a, b) = world.usual_with(world.host().spot(), baked().dies_after(secs(2)));
        world.listen().await;
        let run = world.machine.start(&to_place(&volume, &b));
        while world.count("DetachVolume") < 2 {
            pass(1).await;
        }
        world.service(&b, baked());
        tokio::time::sleep(secs(moment) / 2).await;

        world.reclaim(&a, "terminate");

        if world.report(&run).await.outcome.to_string() == "done" {
            world.assert_serves(&volume, &b);
        } else {
            assert!(moment > 20, "it had time to turn forward at {moment}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_cut_off_while_it_guards_a_standby_is_recovered() {
    let world = World::new();
    let group = world.group("web").tag(GROUP, "g").tag(STANDBY, "true").launch_hook(secs(300));
    one_member(&world, group.prepare(|guest| guest.add_service(baked())), app()).await;
    pass(120).await;
    world.resize("web", 2);
    let earlier = world.count("acquire");
    while world.count("acquire") == earlier {
        tokio::time::sleep(secs(1) / 10).await;
    }

    world.machine.abort(&world.executions().iter().find(|run| run.is_running()).unwrap().arn);

    pass(600).await;
    world.reports("recover")[0].is("rolled-back");
    assert_eq!(simulation::judge::at_rest(&world), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_dying_instance_gets_the_processes_rung() {
    let world = World::new();
    let (volume, a) = one_member(&world, group(&world, baked), app()).await;
    world.guest(&a, |guest| guest.hold(Holder::process("bash", "/data")));
    world.replace(&a);
    pass(600).await;
    assert_eq!(world.reports("evacuate")[0].release(), "clean");
    world.assert_serves(&volume, &in_service(&world));
}

#[tokio::test(start_paused = true)]
async fn a_spot_warning_releases_in_time_whatever_the_action() {
    for action in ["terminate", "stop"] {
        let world = World::new();
        let (volume, a, _) = world.usual_with(world.host().persistent_spot(), app());
        let standby = idle_standby(&world);
        world.listen().await;
        world.reclaim(&a, action);
        pass(100).await;
        assert_eq!(world.state(&a), "running");
        world.assert_serves(&volume, &standby);
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn a_spot_instance_that_hibernates_keeps_its_volume() {
    let world = World::new();
    let (volume, a, _) = world.usual_with(world.host().persistent_spot(), app());
    idle_standby(&world);
    world.listen().await;
    world.reclaim(&a, "hibernate");
    pass(900).await;
    assert_eq!(world.holder(&volume), Some(a));
    assert!(world.notices()[0].message.contains("hibernated"), "{:?}", world.notices());
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn a_spot_instance_whose_agent_goes_silent_hands_over_all_the_same() {
    for (action, delay) in [("terminate", 0), ("terminate", 4), ("stop", 0)] {
        let world = World::new();
        let (volume, a, _) = world.usual_with(world.host().persistent_spot(), app());
        let standby = idle_standby(&world);
        world.listen().await;
        world.reclaim(&a, action);
        pass(delay).await;
        world.silence_agent(&a);
        pass(600).await;
        assert!(world.holder(&volume) == Some(standby.clone()) && world.runs(&standby, "app"));
        assert_eq!(world.reports("claim").last().unwrap().is("done").release(), "unclean");
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn a_spot_warning_from_an_earlier_life_releases_nothing() {
    let world = World::new();
    let (volume, a, _) = world.usual_with(world.host().persistent_spot(), app());
    world.listen().await;
    world.disturb_events("Spot", EventFault::Late(secs(500)));
    world.reclaim(&a, "stop");
    pass(300).await;
    world.start(&a);
    pass(600).await;
    assert!(world.holder(&volume) == Some(a.clone()) && world.runs(&a, "app"));
    assert_eq!(world.reports("evacuate").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_termination_with_no_warning_is_handed_over_as_unclean() {
    for lose_events in [false, true] {
        let world = World::new();
        let (volume, a) = one_member(
            &world,
            group(&world, baked).named_hook("ebs-handoff-terminate", false, secs(300)).named_hook(
                "ebs-handoff-launch",
                true,
                secs(300),
            ),
            app(),
        )
        .await;
        if lose_events {
            world.disturb_events("", EventFault::Lose);
        }
        world.crash(&a);
        pass(900).await;
        let replacement = in_service(&world);
        assert!(world.holder(&volume) == Some(replacement.clone()) && world.runs(&replacement, "app"));
        assert!(world.reports("claim").iter().any(|report| report.warns("not-clean") && report.release() == "unclean"));
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn three_instances_take_one_new_set_each_and_a_warm_pool_takes_none() {
    let world = World::new();
    world.listen().await;
    let new = |set: &str, mount: &str, services: &str| {
        let volume = world
            .disk()
            .tag("ebs-handoff:format", "ext4")
            .tag("ebs-handoff:mount", mount)
            .tag("ebs-handoff:services", services);
        volume.tag("ebs-handoff:set", set).create()
    };
    let sets = ["x", "y", "z", "spare"].map(|set| [new(set, "/data", "app"), new(set, "/logs", "none")]);
    group(&world, || Service::new("app").reads("/data")).size(3).warm_pool(1).create();
    pass(600).await;

    let mut holders: Vec<_> = sets
        .iter()
        .filter_map(|[data, logs]| world.holder(data).filter(|_| world.holder(data) == world.holder(logs)))
        .collect();
    let mut serving: Vec<_> =
        world.members("web").into_iter().filter(|(_, state)| state == "InService").map(|(id, _)| id).collect();
    holders.sort();
    serving.sort();
    assert_eq!((holders.len(), &holders), (3, &serving));
    world.assert_at_rest();

    world.resize("web", 4);
    pass(1000).await;
    // A set that was new once is not as old an orphan as it is a volume.
    world.replace(&serving[0]);
    pass(600).await;
    assert!(sets.iter().flatten().all(|volume| world.holder(volume).is_some()));
    assert_eq!(world.notices().len(), 0);
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn a_standby_with_nothing_to_take_is_guarded_and_gets_the_next_set() {
    let world = World::new();
    let (volume, a) = one_member(&world, group(&world, || Service::new("app").reads("/data")), app()).await;
    world.resize("web", 2);
    pass(300).await;
    let (standby, state) = world.members("web").into_iter().find(|(id, _)| *id != a).unwrap();
    assert_eq!(state, "InService");
    assert!(!world.runs(&standby, "app") && !world.guest(&standby, |guest| guest.start_service("app")));
    world.assert_serves(&volume, &a);

    world.replace(&a);
    pass(60).await;
    world.assert_serves(&volume, &standby);
}

#[tokio::test(start_paused = true)]
async fn a_standby_that_cannot_serve_is_abandoned() {
    let world = World::new();
    let (volume, a) = one_member(&world, group(&world, || Service::new("other")), app()).await;
    world.resize("web", 2);
    pass(200).await;
    assert_eq!(world.lifecycle_actions()[0].result, Some("ABANDON"));
    assert!(world.notices()[0].message.contains("app.service"));
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn a_set_with_no_standby_is_reported_once_and_taken_when_one_comes() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    let far = world.host().zone("us-east-1b").tag(STANDBY, "true").launch();
    world.listen().await;
    world.terminate(&a);
    pass(3600).await;
    let [notice] = &world.notices()[..] else { panic!("{:?}", world.notices()) };
    assert!(
        notice.message.contains(&volume) && notice.message.contains("us-east-1a") && !notice.message.contains(&far)
    );

    let standby = idle_standby(&world);
    pass(100).await;
    world.assert_serves(&volume, &standby);
}

#[tokio::test(start_paused = true)]
async fn a_parked_volume_is_taken_by_no_standby() {
    let world = World::new();
    let (detached, a, _) = world.usual();
    let swapped_out = world.disk().ext4().tag("ebs-handoff:format", "ext4").tag("ebs-handoff:mount", "/data").create();
    let b = world.host().launch();
    world.serve(&swapped_out, &b);
    idle_standby(&world);
    world.listen().await;
    world.send(&detached, "none").await.is("done");
    world.ask(json!({"moves": [{"volume": swapped_out, "to": "none"}, {"volume": world.disk().ext4().create(), "to": b}]})).await.is("done");
    world.terminate(&a);
    pass(1800).await;
    assert_eq!((world.holder(&detached), world.holder(&swapped_out), world.notices().len()), (None, None, 0));
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_is_not_ours_gives_time_for_a_release_and_is_left_to_its_owner() {
    let world = World::new();
    let (volume, a) =
        one_member(&world, world.group("web").tag(GROUP, "g").named_hook("drain", false, secs(600)), app()).await;
    world.replace(&a);
    pass(300).await;
    assert_eq!((world.holder(&volume), world.lifecycle_actions()[0].result), (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_manual_run_gives_way_to_a_spot_warning() {
    type Manual = fn(&World, &str, &str) -> serde_json::Value;
    let runs: [(&str, Manual); 4] = [
        // It waits for a target's agent that never comes.
        ("refused", |world, volume, _| to_place(volume, &world.host().no_agent().just_now().launch())),
        // It is bringing another volume, whose attachment hangs.
        ("rolled-back", |world, _, a| {
            let other = world.disk().ext4().create();
            world.inject(Calls::to("AttachVolume").mentioning(&other), Fault::HungAttach);
            to_place(&other, a)
        }),
        // It is taking another volume away, whose detach is slow.
        ("done", |world, _, a| {
            let other = world.disk().ext4().create();
            world.attach(&other, a, "/dev/sdg");
            world.inject(Calls::to("DetachVolume").mentioning(&other), Fault::SlowDetach(secs(200)));
            to_place(&other, "none")
        }),
        // It is bringing another volume, whose service is slow to prove healthy.
        ("rolled-back", |world, _, a| {
            world.guest(a, |guest| guest.fail_hook(sandbox::guest::model::Hook::Healthy));
            world.service(a, Service::new("second").reads("/second"));
            json!({"moves": [{"volume": world.disk().ext4().create(), "to": a, "mount": "/second", "services": ["second"]}]})
        }),
    ];
    for (outcome, manual) in runs {
        let world = World::new();
        let (volume, a, _) = world.usual_with(world.host().spot(), app());
        let standby = idle_standby(&world);
        world.listen().await;
        let run = world.machine.start(&manual(&world, &volume, &a));
        pass(20).await;

        world.reclaim(&a, "terminate");
        pass(115).await;

        assert_ne!(world.holder(&volume).as_ref(), Some(&a), "{outcome}");
        pass(60).await;
        world.assert_serves(&volume, &standby);
        assert_eq!(world.reports("evacuate")[0].release(), "clean");
        world.report(&run).await.is(outcome);
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn a_terminate_hook_waits_for_the_manual_move_that_holds_its_instance() {
    let world = World::new();
    let (volume, a) = one_member(&world, group(&world, baked), app().slow_to_stop(secs(100))).await;
    let b = world.host().launch();
    world.service(&b, app());
    let run = world.machine.start(&to_place(&volume, &b));
    pass(20).await;
    world.replace(&a);
    assert_eq!(world.report(&run).await.is("done").release(), "clean");
    pass(600).await;
    world.assert_serves(&volume, &b);
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn an_evacuation_that_is_aborted_is_carried_through() {
    let world = World::new();
    let group = group(&world, baked).named_hook("ebs-handoff-terminate", false, secs(300));
    let (volume, a) = one_member(&world, group, app()).await;
    world.replace(&a);
    world.until("Detach").await;
    let evacuation = world.executions().into_iter().find(|run| run.name.starts_with("evacuate")).unwrap();
    world.machine.abort(&evacuation.arn);
    pass(900).await;
    world.assert_serves(&volume, &in_service(&world));
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn a_service_that_had_died_on_the_old_instance_is_started_on_the_new() {
    let world = World::new();
    let (volume, a) = one_member(&world, group(&world, baked), app()).await;
    world.guest(&a, |guest| guest.stop_service("app"));
    pass(10).await;
    world.replace(&a);
    pass(600).await;
    world.assert_serves(&volume, &in_service(&world));
}

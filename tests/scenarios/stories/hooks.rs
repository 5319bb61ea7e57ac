//! The `before-release` hook, which users write to talk to a running service.

use sandbox::guest::model::{Holder, Hook};

use super::world::*;

fn runs(world: &World, host: &str) -> u32 {
    world.guest(host, |guest| guest.hook_runs(Hook::BeforeRelease))
}

#[tokio::test(start_paused = true)]
async fn it_does_not_run_in_a_rollback() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().fails_on_start());
    for host in [&a, &b] {
        world.guest(host, |guest| guest.add_hook(Hook::BeforeRelease, "app", secs(1)));
    }

    assert_eq!(world.send(&volume, &b).await.is("rolled-back").codes(), ["service-failed"]);

    world.assert_serves(&volume, &a);
    assert_eq!((runs(&world, &a), runs(&world, &b)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn it_does_not_run_again_when_the_release_is_repeated() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.guest(&a, |guest| guest.add_hook(Hook::BeforeRelease, "app", secs(1)));
    let source = a.clone();
    world.before("Quiesce", move |fleet| fleet.guest(&source, |guest| guest.hold(Holder::process("bash", "/data"))));

    world.send_with(&volume, &b, "processes").await.is("done");

    assert_eq!((world.count("release"), runs(&world, &a)), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn after_a_spot_warning_it_shares_one_deadline_with_the_services() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().create(), world.host().spot().launch());
    world.serve(&volume, &a);
    world.service(&a, app().slow_to_stop(secs(50)).running());
    world.guest(&a, |guest| guest.add_hook(Hook::BeforeRelease, "app", secs(80)));
    world.listen().await;

    world.reclaim(&a, "terminate");
    pass(600).await;

    let report = &world.reports("evacuate")[0];
    assert_eq!(report.is("done").release(), "clean");
    assert!(report.warns("hook-failed"), "{report}");
    assert_eq!(world.contents(&volume).lost(), 0);
}

#[tokio::test(start_paused = true)]
async fn it_runs_again_for_a_service_that_a_stuck_rollback_has_restarted() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().fails_on_start());
    world.guest(&a, |guest| guest.add_hook(Hook::BeforeRelease, "app", secs(1)));
    let execution = world.machine.start(&to_place(&volume, &b));
    while world.count("AttachVolume") < 2 {
        pass(1).await;
    }
    world.guest(&a, |guest| guest.fail_hook(Hook::Healthy));
    world.report(&execution).await.is("stuck");
    assert!(world.runs(&a, "app"));

    world.ask(serde_json::json!({"recover": {"volume": volume}, "way": "forward"})).await;

    assert_eq!(runs(&world, &a), 2);
}

//! Volumes that will not let go, and the lowest rung that frees them.

use sandbox::guest::model::{Holder, Service};
use sandbox::{Calls, Fault, Key};
use serde_json::json;

use super::world::*;

#[tokio::test(start_paused = true)]
async fn a_stray_process_is_named_and_ended_only_when_allowed() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.guest(&a, |guest| guest.hold(Holder::process("rsync", "/data").unit("cron.service")));
    let text = world.refuses(to_place(&volume, &b), &["held"]).await;
    assert!(text.contains("rsync (pid") && text.contains("--escalate processes"), "{text}");

    assert_eq!(world.send_with(&volume, &b, "force").await.is("done").release(), "clean");
    world.assert_serves(&volume, &b);
    assert_eq!(world.count("StopInstances"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_holder_in_the_kernel_needs_a_stop_and_the_source_starts_again() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.guest(&a, |guest| guest.hold(Holder::kernel("/data")));
    let request = json!({"moves": [{"volume": volume, "to": b}], "escalate": "processes"});
    assert!(world.refuses(request, &["held"]).await.contains("--escalate stop"));

    assert_eq!(world.send_with(&volume, &b, "force").await.is("done").release(), "stopped");
    world.assert_serves(&volume, &b);
    pass(120).await;
    assert!(world.guest(&a, |guest| guest.is_up()) && !world.runs(&a, "app"));
    assert_eq!(world.verdict().forced.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_keeps_the_file_system_after_the_unmount_prevents_the_detach() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let source = a.clone();
    world.before("Quiesce", move |fleet| fleet.guest(&source, |guest| guest.hold(Holder::namespace("/data"))));

    let report = world.send(&volume, &b).await;

    assert_eq!(report.is("rolled-back").codes(), ["held"]);
    assert_eq!(world.count("DetachVolume"), 0);
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_cannot_be_killed_leads_to_the_next_rung() {
    for (rung, outcome) in [("processes", "rolled-back"), ("stop", "done")] {
        let world = World::new();
        let (volume, a, b) = world.usual();
        world.guest(&a, |guest| guest.hold(Holder::process("dd", "/data").stubborn()));
        let report = world.send_with(&volume, &b, rung).await;
        report.is(outcome);
        world.assert_serves(&volume, if rung == "stop" { &b } else { &a });
        assert_eq!(report.text().contains("--escalate stop"), rung == "processes");
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_is_never_stopped_where_that_does_harm() {
    let world = World::new();
    let key = world.key(Key::Customer);
    let grouped = world.host().launch();
    world.group("web").size(0).create();
    world.join("web", &grouped);
    for (source, harm) in [
        (world.host().kind("m5d.large").launch(), "instance store"),
        (world.host().spot().launch(), "Spot"),
        (world.host().stop_protected().launch(), "stop protection"),
        (world.host().root_key(&key).launch(), "KmsKeyArns"),
        (grouped, "Auto Scaling"),
    ] {
        let volume = world.disk().ext4().create();
        world.serve(&volume, &source);
        world.guest(&source, |guest| guest.hold(Holder::kernel("/data")));
        let request = json!({"moves": [{"volume": volume, "to": "none"}], "escalate": "stop"});
        assert!(world.refuses(request, &["held", "stop-unsafe"]).await.contains(harm), "{harm}");
    }
    let (volume, spot) = (world.disk().ext4().create(), world.host().persistent_spot().no_agent().launch());
    world.serve(&volume, &spot);
    world.send_with(&volume, "none", "stop").await.is("done");
}

#[tokio::test(start_paused = true)]
async fn force_comes_only_after_force_after_and_is_reported() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host().stop_protected(), app());
    world.guest(&a, |guest| guest.hold(Holder::kernel("/data")));

    let report =
        world.ask(json!({"moves": [{"volume": volume, "to": b}], "escalate": "force", "force_after": "2m"})).await;

    assert_eq!(report.is("done").release(), "forced");
    assert!(report.warns("not-clean") && world.runs(&b, "app"));
    assert_eq!(world.verdict().forced, [volume]);
    let changes = world.changes();
    let detach = changes.iter().find(|call| call.action == "DetachVolume").unwrap();
    assert!(detach.at >= changes[0].at + secs(120));
}

#[tokio::test(start_paused = true)]
async fn a_hung_detach_and_a_hung_stop_are_forced_when_allowed() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.inject(Calls::to("DetachVolume"), Fault::BusyDetach);
    assert_eq!(world.send_with(&volume, &b, "force").await.is("done").release(), "forced");
    world.assert_serves(&volume, &b);

    for fault in [Fault::HungStop, Fault::StuckStop] {
        let world = World::new();
        let (volume, _, b) = world.usual_with(world.host().no_agent(), app());
        world.inject(Calls::to("StopInstances"), fault);
        assert_eq!(world.send_with(&volume, &b, "force").await.is("done").release(), "forced");
        assert_eq!(world.holder(&volume), Some(b));
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_with_no_agent_is_stopped_for_the_move_and_stays_stopped() {
    for windows in [false, true] {
        let world = World::new();
        let (volume, a, b) =
            world.usual_with(if windows { world.host().windows() } else { world.host().no_agent() }, app());
        assert!(world.refuses(to_place(&volume, &b), &["no-agent"]).await.contains("--escalate stop"));

        let report = world.send_with(&volume, &b, "stop").await;

        assert_eq!(report.is("done").release(), "stopped");
        assert!(report.warns("not-mounted") && report.warns("left-stopped"));
        assert_eq!((world.holder(&volume), world.state(&a)), (Some(b), "stopped"));
        let accepted: Vec<_> = world.changes().into_iter().map(|call| call.action).collect();
        assert_eq!(accepted, ["StopInstances", "DetachVolume", "AttachVolume"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_from_an_instance_with_no_agent_is_mounted_where_the_request_says() {
    let world = World::new();
    let (volume, _, b) = world.usual_with(world.host().no_agent(), app());
    world
        .ask(json!({"moves": [{"volume": volume, "to": b, "mount": "/data", "services": ["app"]}], "escalate": "stop"}))
        .await
        .is("done");
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn a_windows_target_gets_the_volume_attached_but_not_mounted() {
    let world = World::new();
    let (volume, target) = (world.disk().create(), world.host().windows().launch());
    assert!(world.send(&volume, &target).await.is("done").warns("not-mounted"));
    assert_eq!(world.device(&volume).as_deref(), Some("xvdf"));
}

#[tokio::test(start_paused = true)]
async fn a_stopped_source_is_started_again_by_the_rollback() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host().no_agent(), app().fails_on_start());
    let request =
        json!({"moves": [{"volume": volume, "to": b, "mount": "/data", "services": ["app"]}], "escalate": "stop"});
    world.ask(request).await.is("rolled-back");
    pass(120).await;
    world.assert_serves(&volume, &a);

    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().fails_on_start());
    let fstab = world.fstab(&a);
    world.guest(&a, |guest| guest.hold(Holder::kernel("/data")));
    world.send_with(&volume, &b, "stop").await.is("rolled-back");
    world.assert_serves(&volume, &a);
    assert_eq!(world.fstab(&a), fstab);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_target_is_started_first_and_stopped_again_if_it_cannot_serve() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    let b = world.host().stopped().launch();
    assert_eq!(world.send(&volume, &b).await.is("rolled-back").codes(), ["service-missing"]);
    assert_eq!(world.acts(), ["StartInstances", "StopInstances"]);
    assert_eq!(world.state(&b), "stopped");

    world.service(&b, app().disabled().fails_on_start());
    assert_eq!(world.send(&volume, &b).await.is("rolled-back").codes(), ["service-failed"]);
    assert_eq!(world.state(&b), "stopped");
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn one_missed_answer_and_throttling_never_cause_a_stop() {
    for fault in [Fault::Throttle, Fault::Error("InvalidInstanceId")] {
        let world = World::new();
        let (volume, _, b) = world.usual();
        let lasting = if matches!(fault, Fault::Throttle) { 200 } else { 20 };
        world.inject(Calls::to("SendCommand").lasting(secs(lasting)), fault);
        assert_eq!(world.send_with(&volume, &b, "force").await.is("done").release(), "clean");
        assert_eq!(world.count("StopInstances"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_will_not_stop_is_given_stop_timeout() {
    for (service, timeout, rung, outcome) in [
        (app().slow_to_stop(secs(200)), "5m", "services", "done"),
        (app().slow_to_stop(secs(200)), "1m", "services", "rolled-back"),
        (app().never_stops(), "1m", "stop", "done"),
    ] {
        let world = World::new();
        let (volume, a, b) = (world.disk().ext4().create(), world.host().launch(), world.host().launch());
        world.attach(&volume, &a, "/dev/sdf");
        world.mount(&volume, &a, "/data");
        world.service(&a, service.running());
        world.service(&b, app());
        world
            .ask(json!({"moves": [{"volume": volume, "to": b}], "stop_timeout": timeout, "escalate": rung}))
            .await
            .is(outcome);
        assert!(world.runs(if outcome == "done" { &b } else { &a }, "app"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_starts_using_the_volume_mid_run_stays_down_under_a_guard() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let source = a.clone();
    world.before("Quiesce", move |fleet| fleet.service(&source, Service::new("late").writes("/data").running()));
    assert!(world.send(&volume, &b).await.is("done").warns("service-left"));
    assert!(!world.guest(&a, |guest| guest.start_service("late")));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_answers_only_the_very_last_question_is_guarded() {
    let mut unanswered = u64::MAX;
    // The first run counts the polls that are made before the source is given up.
    for outcome in ["refused", "done"] {
        let world = World::new();
        let (volume, a, b) = world.usual();
        let polls = Calls::to("GetCommandInvocation").mentioning(&a);
        world.inject(polls.times(unanswered), Fault::Error("InvocationDoesNotExist"));
        world.inject(Calls::to("SendCommand").mentioning(&b).times(1), Fault::LateCommand(secs(15)));

        world.ask(json!({"moves": [{"volume": volume, "to": b, "mount": "/data"}]})).await.is(outcome);

        unanswered = world.calls().iter().filter(|call| call.params["InstanceId"] == a).count() as u64 - 1;
        assert_eq!(world.runs(&b, "app"), outcome == "done");
        assert_eq!(world.guest(&a, |guest| guest.start_service("app")), outcome == "refused");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_guest_is_asked_until_the_moment_of_force() {
    for silent_for in [40, 280] {
        let world = World::new();
        let (volume, a, b) = world.usual_with(world.host().stop_protected(), app());
        world.silence_agent(&a);
        let run = world.machine.start(&json!({"moves": [{"volume": volume, "to": b}], "escalate": "force"}));
        pass(silent_for).await;

        world.restore_agent(&a);

        assert_eq!(world.report(&run).await.is("done").release(), "clean");
        world.assert_serves(&volume, &b);
        assert!(world.verdict().forced.is_empty() && !world.guest(&a, |guest| guest.start_service("app")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_was_forced_off_a_running_host_goes_back_only_when_a_person_says_so() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host().stop_protected().no_agent(), app().fails_on_start());
    let wish = json!({"volume": volume, "to": b, "mount": "/data", "services": ["app"]});

    let report = world.ask(json!({"moves": [wish], "escalate": "force", "force_after": "1m"})).await;

    assert_eq!(report.is("stuck").release(), "forced");
    let back = world.ask(json!({"recover": {"volume": volume}, "way": "back"})).await;
    assert_eq!(world.holder(&volume), Some(a));
    assert!(back.is("done").warns("not-mounted") && back.warns("not-clean"), "{back}");
}

#[tokio::test(start_paused = true)]
async fn more_holders_than_a_guest_can_list_are_refused() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    for number in 0..50 {
        let service = Service::new(&format!("site{number}")).reads("/data");
        world.service(&a, service.clone().running());
        world.service(&b, service.disabled());
    }

    world.refuses(to_place(&volume, &b), &["too-many-holders"]).await;
}

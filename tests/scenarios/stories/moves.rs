//! Moving, attaching and detaching, when all goes well and when the target fails.

use sandbox::guest::model::{Hook, Service};
use sandbox::{Calls, Fault};
use serde_json::json;

use super::world::*;

#[tokio::test(start_paused = true)]
async fn a_volume_moves_with_its_mount_and_its_service() {
    let world = World::new();
    let (volume, a, b) = (world.disk().ext4().create(), world.host().launch(), world.host().launch());
    world.attach(&volume, &a, "/dev/sdg");
    world.mount_with(&volume, &a, "/data", "noatime,commit=30");
    world.service(&a, app().running());
    world.service(&b, app());
    pass(5).await;

    let execution = world.machine.start(&to_place(&volume, &b));
    let report = world.report(&execution).await;

    report.is("done");
    world.assert_serves(&volume, &b);
    assert!(world.contents(&volume).lines() > 0);
    assert!(world.fstab(&b).contains(" /data ext4 noatime,commit=30,nofail 0 2"), "{}", world.fstab(&b));
    assert!(!world.fstab(&a).contains("/data"));
    assert!(!world.guest(&a, |guest| guest.start_service("app")));
    assert_eq!(world.acts(), ["release", "DetachVolume", "AttachVolume", "acquire"]);
    assert_eq!(
        json!(report.volumes),
        json!([{"volume": volume, "from": a, "to": b, "now": b, "device": "/dev/sdg", "mount": "/data",
            "services": ["app.service"], "release": "clean"}])
    );
    let measured = world.verdict().outages[0].length.as_millis() as u64;
    assert!((measured..measured + 3000).contains(&report.outage_ms), "{} against {measured}", report.outage_ms);
    assert!(!world.machine.wait(&execution).await.states.contains(&"Wait".to_owned()));
    assert_eq!(world.leases().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_volume_moves_there_and_back_again() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let bare = world.fstab(&b);
    world.send(&volume, &b).await.is("done");
    world.send(&volume, &a).await.is("done");
    world.assert_serves(&volume, &a);
    assert_eq!(world.fstab(&b), bare);
}

#[tokio::test(start_paused = true)]
async fn asking_ten_times_changes_things_once_and_leaves_the_amis_own_volume_alone() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    let own = world.volume().ext4().create();
    world.attach(&own, &b, "/dev/xvdcz");
    world.delete_on_termination(&own);
    let request =
        json!({"moves": [{"volume": volume, "to": b, "mount": "/data", "services": ["app"], "device": "sdf"}]});
    world.ask(request.clone()).await.is("done");
    let changes = world.changes().len();
    for _ in 0..9 {
        world.ask(request.clone()).await.is("unchanged");
    }
    let respelt = json!({"moves": [{"volume": format!(" {} ", volume.to_uppercase()), "to": b, "mount": "//data/", "services": "app.service,", "device": "/dev/XVDF"}]});
    world.ask(respelt).await.is("unchanged");
    world.send(&volume, &b).await.is("unchanged");
    assert_eq!(world.changes().len(), changes);
    assert!(world.deletes_on_termination(&own));
}

#[tokio::test(start_paused = true)]
async fn a_detached_volume_outlives_its_instance_and_returns_as_it_was() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.delete_on_termination(&volume);
    pass(5).await;

    world.send(&volume, "none").await.is("done");
    assert!(!world.runs(&a, "app"));
    assert_eq!(world.holder(&volume), None);
    let lines = world.contents(&volume).lines();
    world.terminate(&a);
    pass(300).await;
    assert!(lines > 0 && world.exists(&volume) && world.contents(&volume).lines() == lines);
    world.send(&volume, "none").await.is("unchanged");

    world.send(&volume, &b).await.is("done");
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_fails_on_the_target_rolls_the_move_back() {
    for on_target in [app().fails_on_start(), app().dies_after(secs(2))] {
        let world = World::new();
        let (volume, a, b) = world.usual_with(world.host(), on_target);
        let source_fstab = format!("# mine\n{}/dev/other /data2 ext4 noauto 0 0", world.fstab(&a));
        world.guest(&a, |guest| guest.set_fstab(&source_fstab));
        let target_fstab = world.fstab(&b);

        let report = world.send(&volume, &b).await;

        assert_eq!(report.is("rolled-back").codes(), ["service-failed"]);
        world.assert_serves(&volume, &a);
        assert_eq!((world.fstab(&a), world.fstab(&b)), (source_fstab, target_fstab));
        assert_eq!(world.device(&volume).as_deref(), Some("/dev/sdf"));
        assert!(!world.guest(&a, |guest| guest.is_guarded("app")));
        assert!(world.guest(&b, |guest| guest.is_guarded("app")));
        assert_eq!(report.volumes[0].now.to_string(), a);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_any_step_is_rolled_back() {
    type Break = fn(&World, &str, &str);
    let breaks: [(&str, Break); 7] = [
        ("aws-error", |world, _, _| world.inject(Calls::to("ModifyInstanceAttribute"), Fault::Deny)),
        ("hook-failed", |world, a, _| world.guest(a, |guest| guest.fail_hook(Hook::BeforeRelease))),
        ("aws-error", |world, _, _| world.inject(Calls::to("DetachVolume"), Fault::Deny)),
        ("aws-error", |world, _, _| {
            for function in ["verify", "attach"] {
                world.inject(Calls::to("DescribeVolumes").by(function).lasting(secs(330)), Fault::Fail);
            }
        }),
        ("attach-failed", |world, _, b| {
            world.inject(Calls::to("AttachVolume").mentioning(b), Fault::Error("AttachmentLimitExceeded"))
        }),
        ("mount-failed", |world, _, b| world.guest(b, |guest| guest.fail_mounts())),
        ("unhealthy", |world, _, b| world.guest(b, |guest| guest.fail_hook(Hook::Healthy))),
    ];
    for (code, break_it) in breaks {
        let world = World::new();
        let (volume, a, b) = world.usual();
        world.delete_on_termination(&volume);
        let before = (world.fstab(&a), world.fstab(&b));
        break_it(&world, &a, &b);

        let report = world.send(&volume, &b).await;

        assert_eq!(report.is("rolled-back").codes(), [code]);
        assert!(report.steps.iter().any(|step| step.failed));
        world.assert_serves(&volume, &a);
        assert_eq!((world.fstab(&a), world.fstab(&b)), before);
        assert!(!world.runs(&b, "app"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_that_arrives_after_the_rollback_does_nothing() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let fstab = world.fstab(&a);
    // The rollback comes sooner than the command's own deadline, so only the fence can stop it.
    world.inject(Calls::to("SendCommand").by("quiesce"), Fault::HoldCommand);
    world.inject(Calls::to("GetCommandInvocation").by("detach"), Fault::Error("ValidationException"));

    world.send(&volume, &b).await.is("rolled-back");
    world.release_commands();
    pass(30).await;

    world.assert_serves(&volume, &a);
    assert_eq!(world.fstab(&a), fstab);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_is_delivered_again_after_the_rollback_does_nothing() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().fails_on_start());
    world.inject(Calls::to("SendCommand").by("quiesce").nth(1), Fault::DoubleCommand(secs(100)));
    let start = world.now();
    world.send(&volume, &b).await.is("rolled-back");
    assert!(world.now() < start + secs(100));
    pass(120).await;
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn what_is_in_place_is_adopted() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().create(), world.host().launch());
    world.attach(&volume, &a, "/dev/sdb");

    let report = world.ask(json!({"moves": [{"volume": volume, "to": a, "device": "sdb"}]})).await;
    assert_eq!(report.is("unchanged").warnings, []);
    let report = world.ask(json!({"moves": [{"volume": volume, "to": a, "device": "sdh"}]})).await;
    assert!(report.is("unchanged").warns("other-device"));
    assert_eq!(world.acts(), [""; 0]);

    world.delete_on_termination(&volume);
    world.service(&a, app());
    world.ask(json!({"moves": [{"volume": volume, "to": a, "mount": "/data", "services": ["app"]}]})).await.is("done");
    world.assert_serves(&volume, &a);
    assert_eq!(world.acts(), ["ModifyInstanceAttribute", "acquire"]);
    assert!(!world.deletes_on_termination(&volume));
}

#[tokio::test(start_paused = true)]
async fn a_volume_changes_its_mount_point_without_a_detach() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().create(), world.host().launch());
    world.attach(&volume, &a, "/dev/sdf");
    world.mount(&volume, &a, "/old");
    world.ask(json!({"moves": [{"volume": volume, "to": a, "mount": "/new"}]})).await.is("done");
    assert_eq!(world.guest(&a, |guest| (guest.mounted("/old"), guest.mounted("/new"))), (None, Some(volume)));
    assert!(!world.fstab(&a).contains("/old"));
    assert_eq!(world.acts(), ["release", "acquire"]);
}

#[tokio::test(start_paused = true)]
async fn a_volume_from_a_snapshot_reaches_the_replacement_and_is_never_formatted() {
    let world = World::new();
    let (volume, a, b) =
        (world.disk().ext4().snapshot("snap-0123456789abcdef0").create(), world.host().launch(), world.host().launch());
    let uuid = world.contents(&volume).uuid();
    let request = |to: &str| json!({"moves": [{"volume": volume, "to": to, "mount": "/data", "services": ["app"], "format": "xfs"}]});
    world.service(&a, app());
    world.service(&b, app());
    world.ask(request(&a)).await.is("done");
    world.send(&volume, "none").await.is("done");
    world.terminate(&a);
    world.ask(request(&b)).await.is("done");
    world.assert_serves(&volume, &b);
    assert_eq!(world.contents(&volume).uuid(), uuid);
}

#[tokio::test(start_paused = true)]
async fn mount_none_attaches_only_and_the_layout_is_remembered() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let request = json!({"moves": [{"volume": volume, "to": b, "mount": "None"}]});
    world.ask(request.clone()).await.is("done");
    assert_eq!(world.guest(&b, |guest| guest.mounted("/data")), None);
    world.ask(request).await.is("unchanged");
    world.send(&volume, &a).await.is("done");
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn from_keeps_a_request_off_a_volume_that_is_elsewhere() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let c = world.host().launch();
    world.refuses(json!({"moves": [{"volume": volume, "to": b, "from": c}]}), &["not-on-source"]).await;
    assert!(
        world
            .ask(json!({"moves": [{"volume": volume, "to": "none", "from": c}]}))
            .await
            .is("unchanged")
            .warns("not-on-source")
    );
    world.assert_serves(&volume, &a);
    let request = json!({"moves": [{"volume": volume, "to": b, "from": a}]});
    world.ask(request.clone()).await.is("done");
    world.ask(request).await.is("unchanged");
}

#[tokio::test(start_paused = true)]
async fn tags_give_defaults_and_the_request_overrides_them() {
    let world = World::new();
    let volume =
        world.disk().ext4().tag("ebs-handoff:mount", " /data/ ").tag("ebs-handoff:Services", "app,  web").create();
    let (a, b) = (world.host().launch(), world.host().launch());
    world.service(&a, app());
    world.service(&a, Service::new("web").reads("/data"));
    world.send(&volume, &a).await.is("done");
    world.assert_serves(&volume, &a);
    assert!(world.runs(&a, "web"));
    assert!(world.guest(&a, |guest| guest.options("/data")).unwrap().contains("nosuid,nodev"));

    world.ask(json!({"moves": [{"volume": volume, "to": b, "mount": "/srv/x", "services": []}]})).await.is("done");
    assert_eq!(world.guest(&b, |guest| guest.mounted("/srv/x")), Some(volume));
    assert!(!world.runs(&a, "app"));
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_lists_what_the_real_run_then_does() {
    type Setup = fn(&World) -> serde_json::Value;
    let stories: [(Setup, &[&str]); 5] = [
        (
            |world| {
                let (volume, _, b) = world.usual();
                world.delete_on_termination(&volume);
                to_place(&volume, &b)
            },
            &["ModifyInstanceAttribute", "release", "DetachVolume", "AttachVolume", "acquire"],
        ),
        (
            |world| {
                let (old, new, a) =
                    (world.disk().ext4().create(), world.disk().ext4().create(), world.host().no_agent().launch());
                world.attach(&old, &a, "/dev/sdf");
                json!({"moves": [{"volume": old, "to": "none"}, {"volume": new, "to": a}], "escalate": "stop"})
            },
            &["StopInstances", "DetachVolume", "AttachVolume", "StartInstances"],
        ),
        (
            |world| {
                let (volume, a, b) = world.usual();
                world.guest(&a, |guest| guest.hold(sandbox::guest::model::Holder::kernel("/data")));
                json!({"moves": [{"volume": volume, "to": b}], "escalate": "stop"})
            },
            &["release", "StopInstances", "DetachVolume", "AttachVolume", "acquire", "StartInstances"],
        ),
        (
            |world| {
                let (volume, a) = (world.disk().create(), world.host().launch());
                world.service(&a, app());
                json!({"moves": [{"volume": volume, "to": a, "mount": "/data", "services": ["app"], "format": "ext4"}]})
            },
            &["AttachVolume", "acquire"],
        ),
        (
            |world| {
                let (volume, _, _) = world.usual();
                let b = world.host().stopped().launch();
                world.service(&b, app().disabled());
                to_place(&volume, &b)
            },
            &["StartInstances", "release", "DetachVolume", "AttachVolume", "acquire"],
        ),
    ];
    for (setup, acts) in stories {
        let world = World::new();
        let request = setup(&world);
        let mut dry = request.clone();
        dry["dry_run"] = json!(true);

        let planned = world.ask(dry).await;
        assert_eq!(world.acts(), [""; 0]);
        let done = world.ask(request).await;

        assert_eq!(planned.is("planned").actions(), done.is("done").actions());
        assert_eq!(world.acts(), acts);
        let steps_that_act = done.steps.iter().filter(|step| step.step.to_string() != "verify").map(|step| step.step);
        // `attach` sends ahead the orders that `resume` sees through.
        let step_of =
            |(call, act): (&sandbox::Call, &&str)| if *act == "acquire" { "resume" } else { &call.caller }.parse();
        let mut callers: Vec<_> = world.changes().iter().zip(acts).map(step_of).map(Result::unwrap).collect();
        let mut listed: Vec<_> = steps_that_act.collect();
        callers.dedup();
        listed.dedup();
        assert_eq!(listed, callers);
    }
}

#[tokio::test(start_paused = true)]
async fn an_owner_cannot_take_away_what_a_later_one_has_placed() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let place = |owner: &str, to: &str| json!({"owner": owner, "request": to_place(&volume, to)});
    let take_away = |owner: &str, volume: &str, from: &str| json!({"owner": owner, "request": {"moves": [{"volume": volume, "to": "none", "from": from}]}});
    world.ask(place("first", &a)).await.is("unchanged");
    world.ask(place("second", &a)).await.is("unchanged");

    assert!(world.ask(take_away("first", &volume, &a)).await.is("unchanged").warns("superseded"));
    world.ask(take_away("second", &volume, &b)).await.is("unchanged");
    world.ask(take_away("second", "vol-0123456789abcdef0", &a)).await.is("unchanged");
    world.assert_serves(&volume, &a);
    world.ask(take_away("second", &volume, &a)).await.is("done");
}

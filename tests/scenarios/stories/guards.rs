//! Guards stand wherever a service could start, and what is known of a host is kept fresh.

use sandbox::guest::model::Service;
use serde_json::json;

use super::world::*;

#[tokio::test(start_paused = true)]
async fn a_source_that_was_stopped_for_a_move_is_guarded_when_it_starts_and_then_loses_its_fstab_line() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.listen().await;
    world.stop(&a);
    pass(100).await;
    world.send(&volume, &b).await.is("done");

    world.start(&a);
    pass(200).await;

    assert!(!world.runs(&a, "app"));
    assert!(world.fstab(&a).lines().all(|line| line.starts_with('#') || !line.contains("/data")));
    world.assert_serves(&volume, &b);
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_could_not_be_written_is_written_when_the_guest_next_answers() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.service(&a, app().disabled().running());
    world.ask(json!({"moves": [{"volume": volume, "to": a}]})).await.is("unchanged");
    world.silence_agent(&a);
    world.send_with(&volume, &b, "stop").await.is("done");
    world.listen().await;
    world.start(&a);
    pass(3600).await;
    assert!(!world.guest(&a, |guest| guest.is_guarded("app")));

    world.restore_agent(&a);
    pass(3600).await;

    assert!(!world.guest(&a, |guest| guest.start_service("app")));
    assert_eq!(world.notices().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_standby_outside_auto_scaling_is_guarded() {
    let world = World::new();
    let (_, _, b) = world.usual_with(world.host(), app().running());
    world.tag(&b, STANDBY, "true");
    world.listen().await;
    pass(60).await;
    assert!(!world.runs(&b, "app"));

    world.reboot(&b);
    pass(100).await;
    assert!(!world.runs(&b, "app"));
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_installed_after_the_mount_runs_on_the_volume_after_a_takeover() {
    for (minutes, on_standby) in [(0, app().running()), (15, app().disabled())] {
        let world = World::new();
        let (volume, a) = (world.disk().ext4().create(), world.host().launch());
        world.attach(&volume, &a, "/dev/sdf");
        world.mount(&volume, &a, "/data");
        let standby = world.host().tag(STANDBY, "true").launch();
        world.listen().await;
        world.service(&a, app().running());
        world.service(&standby, on_standby);
        pass(minutes * 60).await;

        world.terminate(&a);
        pass(400).await;

        assert_eq!(world.guest(&standby, |guest| guest.volumes_of("app")), [volume]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_services_tag_takes_the_guard_off_a_service_that_only_reads() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.service(&a, Service::new("shipper").reads("/data").running());
    world.listen().await;
    let plan = world.ask(json!({"moves": [{"volume": volume, "to": b, "services": "app"}], "dry_run": true})).await;
    assert!(plan.warns("service-left"));

    world.tag(&volume, "ebs-handoff:services", "app");
    pass(120).await;

    world.send(&volume, &b).await.is("done");
    assert!(world.runs(&a, "shipper") && !world.runs(&a, "app"));
}

#[tokio::test(start_paused = true)]
async fn delete_on_termination_is_turned_off_as_often_as_it_is_turned_on() {
    let world = World::new();
    let (volume, _, _) = world.usual();
    world.listen().await;
    for _ in 0..5 {
        world.delete_on_termination(&volume);
        pass(150).await;
        assert!(!world.deletes_on_termination(&volume));
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_does_not_change_is_looked_at_ever_more_rarely_and_leaves_no_history() {
    let world = World::new();
    world.usual();
    world.listen().await;
    pass(24 * 3600).await;
    assert_eq!(world.reports("adopt").len(), 7);
    let record = world.items().into_iter().find(|item| item["pk"]["S"] == "volume").unwrap();
    assert_eq!(record["body"]["S"].as_str().unwrap().matches("adopt-").count(), 2, "in `runs` and in `last`");
}

#[tokio::test(start_paused = true)]
async fn a_volume_keeps_its_service_on_a_host_that_lacks_it() {
    let world = World::new();
    let ((volume, a, b), bare) = (world.usual(), world.host().launch());
    world.listen().await;
    world.guest(&a, |guest| guest.stop_service("app"));
    pass(30).await;
    assert!(world.send(&volume, &bare).await.is("done").warns("service-left"));
    pass(7 * 3600).await;

    let report = world.send(&volume, &b).await;

    assert_eq!(report.is("done").volumes[0].services, ["app".parse().unwrap()]);
    assert!(world.guest(&b, |guest| guest.is_guarded("app")));
}

#[tokio::test(start_paused = true)]
async fn a_stopped_source_loses_an_fstab_line_that_names_a_link() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let backup = world.restore(&world.snapshot(&volume, &[]), world.tags(&volume));
    world.listen().await;
    world.send(&backup, &b).await.is("done");
    world.send(&volume, &b).await.is("done");
    assert!(world.fstab(&b).contains("/dev/disk/by-id/"), "{}", world.fstab(&b));
    world.stop(&b);
    pass(100).await;
    world.send(&volume, &a).await.is("done");

    world.start(&b);
    pass(200).await;

    assert!(world.fstab(&b).lines().all(|line| line.starts_with('#') || !line.contains("/data")));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_keeps_down_a_service_that_a_boot_had_started_on_the_target() {
    let world = World::new();
    let ((volume, a, b), other, bad) = (world.usual(), world.disk().ext4().create(), world.host().launch());
    let jobs = Service::new("jobs").writes("/jobs");
    world.attach(&other, &a, "/dev/sdg");
    world.mount(&other, &a, "/jobs");
    world.service(&a, jobs.clone().running());
    world.service(&bad, jobs.disabled().dies_after(secs(2)));
    let moves = json!([{"volume": volume, "to": b, "services": "none"}, {"volume": other, "to": bad}]);
    let run = world.machine.start(&json!({"moves": moves}));
    while world.guest(&b, |guest| guest.mounted("/data")).is_none() {
        tokio::time::sleep(secs(1) / 10).await;
    }
    assert!(world.guest(&b, |guest| guest.start_service("app")));

    world.report(&run).await.is("rolled-back");

    world.assert_serves(&volume, &a);
    assert!(!world.runs(&b, "app") && world.guest(&b, |guest| guest.is_guarded("app")));
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_installed_hours_after_the_mount_is_known_within_minutes() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().create(), world.host().launch());
    world.attach(&volume, &a, "/dev/sdf");
    world.mount(&volume, &a, "/data");
    world.listen().await;
    pass(3 * 3600 + 600).await;

    world.service(&a, app().running());
    pass(13 * 60).await;

    assert!(world.guest(&a, |guest| guest.is_guarded("app")));
}

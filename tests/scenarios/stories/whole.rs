//! A service moves with all of its volumes, or does not start.

use sandbox::guest::model::Service;
use serde_json::{Value, json};

use super::world::*;

pub fn db() -> Service {
    app().writes("/wal")
}

/// Returns the two volumes of `app`, which have no `set` tag, their source and a target.
pub fn two_volumes(world: &World) -> ([String; 2], String, String) {
    let (volumes, a, b) =
        ([(); 2].map(|()| world.disk().ext4().create()), world.host().launch(), world.host().launch());
    for (volume, (device, path)) in volumes.iter().zip([("/dev/sdf", "/data"), ("/dev/sdg", "/wal")]) {
        world.attach(volume, &a, device);
        world.mount(volume, &a, path);
    }
    world.service(&a, db().running());
    world.service(&b, db().disabled());
    (volumes, a, b)
}

#[track_caller]
pub fn assert_runs_on(world: &World, host: &str, volumes: &[String]) {
    assert_eq!(world.guest(host, |guest| guest.volumes_of("app")), volumes);
    assert_eq!(world.verdict().broken, []);
}

fn moving(volume: &str, to: &str, field: &str, value: Value) -> Value {
    json!({"moves": [{"volume": volume, "to": to, field: value}]})
}

#[tokio::test(start_paused = true)]
async fn volumes_that_share_a_service_move_together_and_the_plan_says_why() {
    let world = World::new();
    let (volumes, a, b) = two_volumes(&world);
    let unrelated = world.disk().ext4().create();
    world.attach(&unrelated, &a, "/dev/sdh");
    world.mount(&unrelated, &a, "/other");

    let plan = world.ask(json!({"moves": [{"volume": volumes[0], "to": b}], "dry_run": true})).await;
    let why = format!("{} comes along with {}, because app.service uses it too.", volumes[1], volumes[0]);
    assert!(plan.text().contains(&why), "{}", plan.text());

    world.send(&volumes[0], &b).await.is("done");
    assert_runs_on(&world, &b, &volumes);
    assert_eq!(world.holder(&unrelated).as_ref(), Some(&a));

    // Once they are detached, only the ledger knows.
    world.send(&volumes[1], "none").await.is("done");
    world.send(&volumes[0], &a).await.is("done");
    assert_runs_on(&world, &a, &volumes);
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_all_volumes_of_a_service_however_its_host_ends() {
    for has_warning in [true, false] {
        let world = World::new();
        let (volumes, a, b) = two_volumes(&world);
        world.tag(&b, STANDBY, "true");
        world.listen().await;
        if has_warning {
            world.reclaim(&a, "terminate")
        } else {
            world.crash(&a)
        }
        pass(400).await;
        assert_runs_on(&world, &b, &volumes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_on_a_timer_does_not_tie_two_services_together() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let other = world.disk().ext4().create();
    world.attach(&other, &a, "/dev/sdg");
    world.mount(&other, &a, "/other");
    world.service(&a, Service::new("backup").reads("/data").reads("/other").trigger("backup.timer").running());
    world.listen().await;
    assert!(!world.guest(&a, |guest| guest.is_guarded("backup")));

    world.ask(moving(&volume, &b, "services", json!(["app"]))).await.is("done");
    assert_eq!(world.holder(&other), Some(a));
}

#[tokio::test(start_paused = true)]
async fn a_volume_outside_the_group_needs_a_counterpart_on_the_target() {
    let world = World::new();
    let ([data, wal], _, b) = two_volumes(&world);
    world.untag(&wal, GROUP);
    let said = world.refuses(to_place(&data, &b), &["incomplete-set"]).await;
    assert!(said.contains(&format!("ebs-handoff enroll --group g {wal}")), "{said}");

    let its_own = world.volume().ext4().create();
    world.attach(&its_own, &b, "/dev/sdm");
    world.mount(&its_own, &b, "/wal");
    world.send(&data, &b).await.is("done");
    assert_runs_on(&world, &b, &[data, its_own]);
}

#[tokio::test(start_paused = true)]
async fn mount_none_and_services_none_hold_for_the_whole_set() {
    for field in ["mount", "services"] {
        let world = World::new();
        let ([data, wal], a, b) = two_volumes(&world);
        [&data, &wal].iter().for_each(|volume| world.tag(volume, "ebs-handoff:set", "db"));

        world.ask(moving(&data, &b, field, json!("none"))).await.is("done");

        assert_eq!(world.holder(&wal).as_ref(), Some(&b));
        assert_eq!(world.guest(&b, |guest| guest.mounted("/wal")).is_some(), field == "services");
        assert!(!world.runs(&a, "app") && !world.runs(&b, "app"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_is_not_started_while_one_of_its_volumes_is_left_unmounted() {
    let world = World::new();
    let ([data, wal], _, b) = two_volumes(&world);
    let moves = json!([{"volume": data, "to": b, "mount": "none"}, {"volume": wal, "to": b, "mount": "/wal"}]);
    world.refuses(json!({"moves": moves}), &["incomplete-set"]).await;
}

#[tokio::test(start_paused = true)]
async fn an_empty_list_of_services_in_a_text_is_refused() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    for empty in [json!(""), json!(" , "), json!([""])] {
        assert!(
            world.refuses(moving(&volume, &b, "services", empty), &["bad-request"]).await.contains("names no service")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn one_member_can_be_swapped_while_the_others_stay() {
    let world = World::new();
    let ([data, wal], a, b) = two_volumes(&world);
    let new = world.disk().ext4().create();
    let swap = json!({"moves": [{"volume": wal, "to": "none"}, {"volume": new, "to": a, "device": "sdg"}]});

    world.ask(swap.clone()).await.is("done");
    assert_runs_on(&world, &a, &[data.clone(), new.clone()]);
    assert_eq!(world.count("DetachVolume"), 1);
    world.ask(swap).await.is("unchanged");

    world.send(&data, "none").await.is("done");
    world.send(&data, &b).await.is("done");
    assert_runs_on(&world, &b, &[data, new]);
    assert_eq!(world.holder(&wal), None);
}

#[tokio::test(start_paused = true)]
async fn a_set_that_has_lost_a_member_starts_only_with_another_in_its_place() {
    let world = World::new();
    let ([data, wal], _, b) = two_volumes(&world);
    world.send(&data, "none").await.is("done");
    world.call("ec2", "DeleteVolume", json!({"VolumeId": wal})).unwrap();
    assert!(world.refuses(to_place(&data, &b), &["incomplete-set"]).await.contains(&wal));

    let new = world.disk().ext4().create();
    world
        .ask(json!({"moves": [{"volume": data, "to": b}, {"volume": new, "to": b, "mount": "/wal"}]}))
        .await
        .is("done");
    assert_runs_on(&world, &b, &[data, new]);
}

#[tokio::test(start_paused = true)]
async fn a_guard_for_a_volume_that_the_service_no_longer_has_costs_no_outage() {
    for is_in_service in [true, false] {
        let world = World::new();
        let ([data, wal], a, b) = two_volumes(&world);
        world.send(&data, &b).await.is("done");
        // Its owner moves the log onto the data volume, and deletes the other.
        world.ask(json!({"unguard": [b]})).await.is("done");
        world.guest(&b, |guest| guest.stop_service("app"));
        assert!(world.guest(&b, |guest| guest.unmount("/wal")));
        world.call("ec2", "DetachVolume", json!({"VolumeId": wal})).unwrap();
        pass(120).await;
        world.call("ec2", "DeleteVolume", json!({"VolumeId": wal})).unwrap();
        world.service(&a, app());
        world.service(&b, app().running());

        if !is_in_service {
            world.send(&data, "none").await.is("done");
            world.refuses(to_place(&data, &a), &["stale-guard"]).await;
            world.ask(json!({"unguard": [wal]})).await.is("done");
        }
        world.send(&data, &a).await.is("done");
        world.assert_serves(&data, &a);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_orders_would_not_fit_is_refused_before_anything_stops() {
    for length in [60, 120, 180, 250] {
        let world = World::new();
        let big = || world.host().kind("m7i.12xlarge").launch();
        let (a, b, mut moves) = (big(), big(), Vec::new());
        for n in 0..32u8 {
            let volume = world.disk().ext4().create();
            world.attach(&volume, &a, &format!("/dev/xvd{}{}", (b'b' + n / 16) as char, (b'a' + n % 16) as char));
            world.mount(&volume, &a, &format!("/srv/{n:x<width$}", width = length - 5));
            moves.push(json!({"volume": volume, "to": b}));
        }
        let report = world.ask(json!({"moves": moves})).await;
        let is_untouched = report.outcome.to_string() == "refused" && world.changes().is_empty();
        assert!(is_untouched || report.outcome.to_string() == "done", "{length}: {}", report.text());
    }
}

#[tokio::test(start_paused = true)]
async fn another_mount_point_for_a_service_must_be_meant() {
    let world = World::new();
    let (volume, _, b) = world.usual_with(world.host(), Service::new("app").writes("/srv"));
    world.refuses(moving(&volume, &b, "mount", json!("/dta")), &["mount-changed"]).await;

    let report = world.ask(json!({"moves": [{"volume": volume, "to": b, "mount": "/srv", "services": "app"}]})).await;
    assert!(report.is("done").warns("mount-changed"));
    assert_runs_on(&world, &b, &[volume]);
}

#[tokio::test(start_paused = true)]
async fn a_swap_for_a_blank_volume_says_that_the_service_starts_with_no_data() {
    let world = World::new();
    let (old, a, _) = world.usual();
    let moves = json!([{"volume": old, "to": "none"}, {"volume": world.disk().create(), "to": a, "format": "ext4"}]);
    assert!(world.ask(json!({"moves": moves, "dry_run": true})).await.is("planned").warns("empty-volume"));
}

#[tokio::test(start_paused = true)]
async fn a_service_that_ran_on_the_targets_own_directory_is_named_in_the_plan_and_put_back() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().running());
    world.guest(&b, |guest| guest.fail_hook(sandbox::guest::model::Hook::AfterAcquire));

    let plan = world.ask(json!({"moves": [{"volume": volume, "to": b}], "dry_run": true})).await;
    assert!(plan.actions().iter().any(|action| action.contains(&format!("stop app.service on {b}"))));

    world.send(&volume, &b).await.is("rolled-back");
    world.assert_serves(&volume, &a);
    assert!(world.runs(&b, "app"));
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_swapped_back_in_does_not_start_without_the_rest_of_a_detached_set() {
    let world = World::new();
    let (([_, wal], a, _), new) = (two_volumes(&world), world.disk().create());
    world.send(&wal, &a).await.is("unchanged");
    // A standby's guards for other volumes are taken off, so they do not stand in the way.
    world.tag(&a, STANDBY, "true");
    let leave = |volume: &str| json!({"volume": volume, "to": "none", "from": a});
    let arrive = json!({"volume": new, "to": a, "device": world.device(&wal), "format": "ext4"});
    world.ask(json!({"moves": [leave(&wal), arrive]})).await.is("done");
    world.send(&new, "none").await.is("done");

    world.refuses(json!({"moves": [leave(&new), {"volume": wal, "to": a}]}), &["incomplete-set"]).await;
}

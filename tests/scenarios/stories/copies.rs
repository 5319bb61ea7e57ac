//! Moves to another zone, and restores from snapshots.

use ebs_handoff::model::Report;
use sandbox::guest::model::Service;
use sandbox::{Calls, Fault, Key};
use serde_json::{Value, json};

use super::world::*;

fn far_host(world: &World, service: Service) -> String {
    let host = world.host().zone(FAR).launch();
    world.service(&host, service.disabled());
    host
}

/// A volume in service, its source, and a target in another zone.
fn far_apart(world: &World, volume: sandbox::VolumeBuilder, service: Service) -> (String, String, String) {
    let (volume, a) = (volume.ext4().create(), world.host().launch());
    world.serve(&volume, &a);
    (volume, a, far_host(world, service))
}

fn across(volume: &str, to: &str) -> Value {
    json!({"moves": [{"volume": volume, "to": to}], "cross_zone": true})
}

fn restoring(pairs: &[(&String, &String)], to: &str) -> Value {
    let wish = |(volume, snapshot): &(_, _)| json!({"volume": volume, "to": to, "snapshot": snapshot});
    json!({"moves": pairs.iter().map(wish).collect::<Vec<_>>()})
}

fn successor(report: &Report, of: &str) -> String {
    let original = report.volumes.iter().find(|each| each.volume.as_str() == of).unwrap();
    original.replaced_by.as_ref().unwrap_or_else(|| panic!("{report:#?}")).to_string()
}

fn describe(world: &World, volume: &str) -> Value {
    world.call("ec2", "DescribeVolumes", json!({"VolumeId": [volume]})).unwrap()["volumeSet"][0].clone()
}

async fn until_made(world: &World, act: &str, count: usize) {
    while world.count(act) < count {
        tokio::time::sleep(secs(1) / 10).await;
    }
}

#[track_caller]
fn assert_nothing_left(world: &World) {
    assert_eq!(simulation::judge::at_rest(world), [""; 0]);
}

/// `app` uses /data, and a second volume of the same set is at /logs.
fn pair_in_a_set(world: &World) -> ([String; 2], String) {
    let (volumes, a) =
        ([(); 2].map(|()| world.disk().ext4().tag("ebs-handoff:set", "db").create()), world.host().launch());
    world.serve(&volumes[0], &a);
    world.attach(&volumes[1], &a, "/dev/sdg");
    world.mount(&volumes[1], &a, "/logs");
    (volumes, a)
}

#[tokio::test(start_paused = true)]
async fn a_copy_is_like_its_original_and_stands_for_it_from_then_on() {
    let world = World::new();
    let key = world.key(Key::Customer);
    world.grant_keys(vec![key.clone()]);
    let disk = world.disk().holding(50, 0.1).kind("gp3", Some(6000), Some(250)).key(&key).tag("Name", "db");
    let (volume, a, b) = far_apart(&world, disk.tag("EBS-handoff:Target", "none").tag("aws:backup:plan", "x"), app());
    let theirs = world.snapshot(&world.disk().create(), &[(GROUP, "g")]);
    let mut request = across(&volume, &b);
    request["initialization_rate"] = json!(200);

    let report = world.ask(request).await;

    let copy = successor(report.is("done"), &volume);
    world.assert_serves(&copy, &b);
    assert_eq!(report.volumes[1].replaces.as_ref().unwrap().as_str(), volume);
    assert_eq!(world.contents(&copy).inherited(), world.contents(&volume).lines());
    assert!(world.exists(&volume) && world.holder(&volume).is_none() && !world.runs(&a, "app"));
    for field in ["volumeType", "size", "iops", "throughput", "kmsKeyId"] {
        assert_eq!(describe(&world, &copy)[field], describe(&world, &volume)[field], "{field}");
    }
    assert_eq!(describe(&world, &copy)["volumeInitializationRate"], 200);
    assert_eq!(world.tags(&copy).into_keys().collect::<Vec<_>>(), ["Name", GROUP, "ebs-handoff:replaces"]);
    let snapshots = world.acts().into_iter().filter(|act| act == "CreateSnapshot" || act == "release");
    assert_eq!(snapshots.collect::<Vec<_>>(), ["CreateSnapshot", "CreateSnapshot", "release", "CreateSnapshot"]);
    assert!(world.snapshots()[&theirs].deleted.is_none());

    assert!(world.ask(across(&volume, &b)).await.is("unchanged").warns("replaced"));
    let third = successor(world.ask(across(&volume, &a)).await.is("done"), &copy);
    world.assert_serves(&third, &a);
    let detach = json!({"moves": [{"volume": volume, "to": "none", "from": a}]});
    assert_eq!(world.ask(detach).await.is("done").volumes[0].volume.as_str(), third);
    assert_nothing_left(&world);
}

#[tokio::test(start_paused = true)]
async fn every_type_of_volume_is_copied_with_what_is_provisioned_for_it() {
    for (kind, iops, throughput, trim) in [
        ("gp2", None, None, "enabled"),
        ("gp3a", Some(9000), Some(500), "disabled"),
        ("io1", Some(400), None, "disabled"),
        ("io2", Some(5000), None, "disabled"),
        ("io2a", Some(5000), None, "enabled"),
        ("st1", None, None, "disabled"),
    ] {
        let world = World::new();
        let (volume, _, b) = far_apart(&world, world.disk().kind(kind, iops, throughput).trim(trim), app());

        let copy = successor(world.ask(across(&volume, &b)).await.is("done"), &volume);

        for field in ["volumeType", "iops", "throughput", "trimOnAttach"] {
            assert_eq!(describe(&world, &copy)[field], describe(&world, &volume)[field], "{kind} {field}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_whose_like_cannot_be_made_is_refused() {
    let world = World::new();
    for disk in [world.disk().on_outpost(), world.disk().multi_zone()] {
        let (volume, a, _) = far_apart(&world, disk, app());
        let snapshot = world.snapshot(&volume, &[(GROUP, "g")]);
        world.refuses(restoring(&[(&volume, &snapshot)], &a), &["copy-failed"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_key_that_the_account_would_give_a_copy_is_checked_first() {
    let world = World::new();
    let (volume, _, b) = far_apart(&world, world.disk(), app());
    let key = world.key(Key::Customer);
    world.encrypt_by_default(&key);
    assert!(world.refuses(across(&volume, &b), &["kms-key"]).await.contains(&key));

    for own in [true, false] {
        let world = World::new();
        let key = world.key(Key::Customer);
        world.grant_keys(vec![key.clone()]);
        world.encrypt_by_default(if own { &key } else { "alias/aws/ebs" });
        let (volume, _, b) = far_apart(&world, world.disk(), app());

        let copy = successor(world.ask(across(&volume, &b)).await.is("done"), &volume);

        assert_eq!(describe(&world, &copy)["kmsKeyId"] == key, own);
    }
}

#[tokio::test(start_paused = true)]
async fn an_original_that_is_put_back_after_its_last_snapshot_is_not_replaced() {
    for (act, count) in [("CreateSnapshot", 2), ("CreateVolume", 1)] {
        let world = World::new();
        let (volume, a, b) = far_apart(&world, world.disk(), app());
        let run = world.machine.start(&across(&volume, &b));
        until_made(&world, act, count).await;

        let again = json!({"VolumeId": volume, "InstanceId": a, "Device": "/dev/sdf"});
        world.call("ec2", "AttachVolume", again).unwrap();

        assert_eq!(world.report(&run).await.is("rolled-back").codes(), ["volume-taken"]);
        world.assert_serves(&volume, &a);
        assert_nothing_left(&world);
    }
}

#[tokio::test(start_paused = true)]
async fn a_last_snapshot_that_is_deleted_under_the_run_ends_the_outage_soon() {
    let world = World::new();
    let (volume, a, b) = far_apart(&world, world.disk(), app());
    let run = world.machine.start(&across(&volume, &b));
    until_made(&world, "CreateSnapshot", 2).await;

    let last = world.snapshots().into_iter().max_by_key(|(_, snapshot)| snapshot.started).unwrap().0;
    world.call("ec2", "DeleteSnapshot", json!({"SnapshotId": last})).unwrap();

    assert_eq!(world.report(&run).await.is("rolled-back").codes(), ["copy-failed"]);
    world.assert_serves(&volume, &a);
    assert!(world.verdict().outages[0].length < secs(300));
}

#[tokio::test(start_paused = true)]
async fn a_second_snapshot_that_very_stale_reads_have_caused_is_deleted_too() {
    let world = World::new();
    let (volume, _, b) = far_apart(&world, world.disk(), app());
    world.inject(Calls::to("CreateSnapshot").times(1), Fault::LoseReply);
    world.inject(Calls::to("DescribeSnapshots").lasting(secs(90)), Fault::Stale(secs(90)));

    world.ask(across(&volume, &b)).await.is("done");

    let marks: Vec<_> = world.snapshots().keys().map(|id| world.tags(id)["ebs-handoff:temporary"].clone()).collect();
    assert_eq!(marks.iter().filter(|mark| mark.ends_with("-1")).count(), 2);
    assert!(world.snapshots().values().all(|snapshot| snapshot.deleted.is_some()));
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_create_volume_does_not_yet_see_complete_is_waited_for() {
    for code in ["IncorrectState", "InvalidSnapshot.NotFound"] {
        let world = World::new();
        let (volume, _, b) = far_apart(&world, world.disk(), app());
        world.inject(Calls::to("CreateVolume").times(3), Fault::Error(code));

        world.ask(across(&volume, &b)).await.is("done");

        assert_nothing_left(&world);
    }
}

#[tokio::test(start_paused = true)]
async fn crossing_needs_the_field_or_the_tag_and_every_check_comes_first() {
    let world = World::new();
    let (volume, _, b) = far_apart(&world, world.disk(), app());
    assert!(world.refuses(to_place(&volume, &b), &["wrong-zone"]).await.contains("--cross-zone"));
    world.refuses(across(&volume, &far_host(&world, Service::new("other"))), &["service-missing"]).await;
    world.tag(&volume, "ebs-handoff:cross-zone", "perhaps");
    world.refuses(to_place(&volume, &b), &["wrong-zone", "bad-tag"]).await;
    world.tag(&volume, "ebs-handoff:cross_zone", " Yes ");
    world.untag(&volume, "ebs-handoff:cross-zone");
    world.refuses(json!({"moves": [{"volume": volume, "to": b}], "cross_zone": false}), &["wrong-zone"]).await;

    let planned = world.ask(json!({"moves": [{"volume": volume, "to": b}], "dry_run": true})).await;
    assert!(planned.is("planned").actions().contains(&format!("copy: copy {volume} to {FAR}")), "{planned}");
    assert_eq!(world.acts(), [""; 0]);
    world.send(&volume, &b).await.is("done");
}

#[tokio::test(start_paused = true)]
async fn a_set_is_copied_as_of_one_moment_and_its_copies_are_a_set_without_the_originals() {
    let world = World::new();
    let (volumes, _) = pair_in_a_set(&world);
    let (b, c) = (far_host(&world, app()), far_host(&world, app()));

    let report = world.ask(across(&volumes[1], &b)).await;

    let copies = volumes.each_ref().map(|volume| successor(report.is("done"), volume));
    let acts = world.acts();
    let last_round = &acts[acts.iter().rposition(|act| act == "DetachVolume").unwrap()..];
    assert_eq!(last_round.iter().filter(|act| *act == "CreateSnapshot").count(), 2);
    assert_eq!(world.send(&copies[1], &c).await.is("done").volumes.len(), 2);
    world.assert_serves(&copies[0], &c);
    assert_nothing_left(&world);
}

#[tokio::test(start_paused = true)]
async fn a_failure_before_the_copy_is_mounted_goes_back_and_leaves_nothing() {
    type Break = fn(&World, &str);
    let breaks: [(&str, Break); 5] = [
        ("copy-failed", |world, _| world.inject(Calls::to("CreateSnapshot"), Fault::SnapshotFails)),
        ("copy-failed", |world, _| world.inject(Calls::to("CreateSnapshot").nth(2), Fault::SnapshotFails)),
        ("copy-failed", |world, _| world.inject(Calls::to("CreateVolume"), Fault::Error("VolumeLimitExceeded"))),
        ("attach-failed", |world, b| world.inject(Calls::to("AttachVolume").mentioning(b), Fault::AttachFallsBack)),
        ("mount-failed", |world, b| world.guest(b, |guest| guest.fail_mounts())),
    ];
    for (code, break_it) in breaks {
        let world = World::new();
        let (volume, a, b) = far_apart(&world, world.disk(), app());
        break_it(&world, &b);

        let report = world.ask(across(&volume, &b)).await;

        assert_eq!(report.is("rolled-back").codes(), [code]);
        assert_eq!((report.volumes.len(), report.volumes[0].to.to_string()), (1, b));
        world.assert_serves(&volume, &a);
        assert!(world.origins().keys().all(|copy| !world.exists(copy)));
        assert_nothing_left(&world);
    }
}

#[tokio::test(start_paused = true)]
async fn once_the_copy_is_mounted_a_failure_is_stuck_until_a_person_chooses() {
    for way in ["forward", "back"] {
        let world = World::new();
        let (volume, a, b) = far_apart(&world, world.disk(), app().dies_after(secs(2)));

        let report = world.ask(across(&volume, &b)).await;

        let copy = successor(report.is("stuck"), &volume);
        assert!(report.text().contains("Going back would lose them"), "{report}");
        assert_eq!((world.holder(&copy), world.holder(&volume)), (Some(b.clone()), None));
        assert_nothing_left(&world);

        world.service(&b, app().disabled());
        world.ask(json!({"recover": {"volume": volume}, "way": way})).await.is("done");
        let (current, host) = if way == "back" { (&volume, &a) } else { (&copy, &b) };
        world.assert_serves(current, host);
        assert!(world.exists(&copy));
        assert_eq!(world.send(&volume, host).await.is("unchanged").volumes[0].volume.as_str(), current);
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_whose_agent_is_back_after_the_early_snapshots_is_released_and_guarded() {
    let world = World::new();
    let (volume, a, b) = far_apart(&world, world.disk(), app());
    world.silence_agent(&a);
    let wish = json!({"volume": volume, "to": b, "mount": "/data"});
    let run = world.machine.start(&json!({"moves": [wish], "cross_zone": true, "escalate": "stop"}));
    until_made(&world, "CreateSnapshot", 1).await;

    world.restore_agent(&a);

    assert_eq!(world.report(&run).await.is("done").release(), "clean");
    assert!(world.runs(&b, "app") && !world.guest(&a, |guest| guest.start_service("app")));
}

#[tokio::test(start_paused = true)]
async fn a_six_hour_snapshot_stays_within_the_history_limit() {
    let world = World::new();
    let (volume, _, b) = far_apart(&world, world.disk().holding(1200, 0.01), app());

    world.ask(across(&volume, &b)).await.is("done");

    let run = &world.executions()[0];
    assert!(run.stopped.unwrap() > run.started + secs(6 * 3600));
    // A run gives up after four times as long.
    assert!(run.history_events < 25_000 / 4, "{}", run.history_events);
}

#[tokio::test(start_paused = true)]
async fn a_spot_warning_during_a_long_snapshot_still_gets_a_clean_release() {
    for may_delete in [true, false] {
        let world = World::new();
        let (volume, a, b) =
            (world.disk().ext4().holding(500, 0.01).create(), world.host().spot().launch(), far_host(&world, app()));
        world.serve(&volume, &a);
        world.listen().await;
        if !may_delete {
            world.inject(Calls::to("DeleteSnapshot"), Fault::Deny);
        }
        let run = world.machine.start(&across(&volume, &b));
        pass(3600).await;

        world.reclaim(&a, "terminate");

        assert_eq!(world.report(&run).await.is("rolled-back").warns("left-behind"), !may_delete);
        pass(300).await;
        assert_eq!(world.reports("evacuate")[0].is("done").release(), "clean");
        if may_delete {
            assert_nothing_left(&world);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_in_another_zone_takes_a_tagged_volume_unless_one_is_nearer() {
    let world = World::new();
    let (volume, a, far) = far_apart(&world, world.disk().tag("ebs-handoff:cross-zone", "true"), app());
    let near = [(); 2].map(|()| world.host().launch());
    near.iter().for_each(|host| world.service(host, app().disabled()));
    for host in [&far, &near[0]] {
        world.tag(host, "ebs-handoff:standby", "true");
    }
    world.listen().await;

    world.terminate(&a);
    pass(600).await;
    world.assert_serves(&volume, &near[0]);

    world.terminate(&near[0]);
    pass(600).await;
    let copy = successor(world.reports("claim").last().unwrap().is("done"), &volume);
    world.assert_serves(&copy, &far);

    world.tag(&near[1], "ebs-handoff:standby", "true");
    pass(600).await;
    assert_eq!(world.holder(&volume), None);
    assert_nothing_left(&world);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_cannot_be_deleted_is_named_and_does_not_fail_the_move() {
    let world = World::new();
    let ((volumes, _), b) = (pair_in_a_set(&world), far_host(&world, app()));
    world.inject(Calls::to("DeleteSnapshot"), Fault::Deny);

    let report = world.ask(across(&volumes[0], &b)).await;

    assert!(report.is("done").warns("left-behind"));
    for volume in &volumes {
        assert!(!world.tags(&successor(&report, volume)).contains_key("ebs-handoff:temporary"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_set_is_restored_in_one_handoff_and_a_swap_brings_the_old_volumes_back() {
    let world = World::new();
    let (old, a) = pair_in_a_set(&world);
    pass(60).await;
    let snapshots = old.each_ref().map(|volume| world.snapshot(volume, &[(GROUP, "g")]));
    pass(600).await;
    let request = restoring(&[(&old[0], &snapshots[0]), (&old[1], &snapshots[1])], &a);
    world.refuses(restoring(&[(&old[0], &snapshots[0])], &a), &["incomplete-set"]).await;

    let report = world.ask(request.clone()).await;

    let new = old.each_ref().map(|volume| successor(report.is("done"), volume));
    world.assert_serves(&new[0], &a);
    assert_eq!(world.guest(&a, |guest| guest.mounted("/logs")).as_ref(), Some(&new[1]));
    assert!(world.contents(&new[0]).inherited() < world.contents(&old[0]).lines());
    assert_eq!(world.acts()[..3], ["CreateVolume", "CreateVolume", "release"]);
    world.ask(request).await.is("unchanged");

    let swap = |out: &[String; 2], back: &[String; 2]| json!({"moves": [{"volume": out[0], "to": "none"}, {"volume": back[0], "to": a}]});
    for (out, back) in [(&new, &old), (&old, &new), (&new, &old)] {
        assert_eq!(world.ask(swap(out, back)).await.is("done").volumes.len(), 4);
        world.assert_serves(&back[0], &a);
    }
    // A volume that joins the set later goes with those that are in service.
    world.disk().ext4().tag("ebs-handoff:set", "db").create();
    assert_eq!(world.send(&old[0], "none").await.is("done").volumes.len(), 3);
    assert_nothing_left(&world);
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_is_stopped_for_a_restore_starts_only_once_it_has_the_new_volume() {
    let world = World::new();
    let (volume, a, _) = world.usual_with(world.host().no_agent(), app());
    let snapshot = world.snapshot(&volume, &[(GROUP, "g")]);
    let mut request = restoring(&[(&volume, &snapshot)], &a);
    request["escalate"] = json!("stop");

    let new = successor(world.ask(request).await.is("done"), &volume);

    assert_eq!(world.acts()[..5], ["CreateVolume", "StopInstances", "DetachVolume", "AttachVolume", "StartInstances"]);
    pass(120).await;
    assert_eq!(world.guest(&a, |guest| guest.mounted("/data")), Some(new));
}

#[tokio::test(start_paused = true)]
async fn a_restore_whose_service_fails_goes_back_and_keeps_what_was_written() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().disabled().dies_after(secs(2)));
    let snapshot = world.snapshot(&world.disk().xfs().create(), &[(GROUP, "g")]);

    let report = world.ask(restoring(&[(&volume, &snapshot)], &b)).await;

    assert_eq!(report.is("rolled-back").codes(), ["service-failed"]);
    world.assert_serves(&volume, &a);
    assert!(world.exists(&successor(&report, &volume)) && report.warns("new-volume"));
    assert_nothing_left(&world);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_cannot_be_restored_is_refused_with_nothing_touched() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    let locked = world.disk().ext4().key(&world.key(Key::Disabled)).create();
    let unfinished = world.call("ec2", "CreateSnapshot", json!({"VolumeId": world.disk().holding(500, 0.0).create()}));
    let unfinished = unfinished.unwrap()["snapshotId"].as_str().unwrap().to_owned();
    world.tag(&unfinished, GROUP, "g");
    for (snapshot, code) in [
        ("snap-0123456789abcdef0".to_owned(), "not-found"),
        (world.snapshot(&volume, &[]), "not-enrolled"),
        (world.snapshot(&volume, &[(GROUP, "h")]), "wrong-group"),
        (world.snapshot(&locked, &[(GROUP, "g")]), "kms-key"),
        (unfinished, "snapshot-state"),
    ] {
        assert!(world.refuses(restoring(&[(&volume, &snapshot)], &a), &[code]).await.contains(&snapshot));
    }
    let good = world.snapshot(&volume, &[(GROUP, "g")]);
    world.refuses(restoring(&[(&volume, &good)], "none"), &["contradictory-moves"]).await;
    world.guest(&a, |guest| guest.hold(sandbox::guest::model::Holder::process("bash", "/data")));
    world.refuses(restoring(&[(&volume, &good)], &a), &["held"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_a_host_may_have_mounted_at_boot_is_never_deleted() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().create(), world.host().launch());
    world.serve(&volume, &a);
    let b = world.host().zone(FAR).launch();
    world.service(&b, app());
    world.silence_agent(&a);
    let there = json!({"moves": [{"volume": volume, "to": b, "mount": "/data", "services": ["app"]}],
        "cross_zone": true, "escalate": "stop"});
    assert!(world.ask(there).await.is("done").warns("left-stopped"));

    // The old host boots with its old fstab line, serves from the new copy, and then cannot take its orders.
    world.restore_agent(&a);
    world.inject(Calls::to("SendCommand").mentioning(&a).times(1), Fault::Error("InvalidDocument"));
    let report = world.ask(across(&volume, &a)).await;

    let written = |copy: &&String| world.contents(copy).lines() > world.contents(copy).inherited();
    let copies: Vec<String> = world.origins().into_keys().collect();
    assert_eq!(copies.iter().filter(written).count(), 2, "{report}");
    assert!(copies.iter().all(|copy| world.exists(copy)), "{report}");
    assert_nothing_left(&world);
}

#[tokio::test(start_paused = true)]
async fn a_copy_on_a_target_that_has_rebooted_is_never_deleted() {
    let world = World::new();
    let (volume, _, b) = far_apart(&world, world.disk(), app());
    world.service(&b, app());
    world.guest(&b, |guest| guest.fail_mounts());
    let run = world.machine.start(&across(&volume, &b));

    // The failed acquire has left its fstab line, which the boot then mounts.
    until_made(&world, "acquire", 1).await;
    let (fleet, target) = (world.fleet.clone(), b.clone());
    world.machine.once_before("Prepare", async move {
        fleet.reboot(&target);
        pass(100).await;
    });
    let report = world.report(&run).await;

    let copy = world.origins().pop_first().unwrap().0;
    assert!(world.contents(&copy).lines() > world.contents(&copy).inherited());
    assert!(world.exists(&copy) && report.warns("new-volume"), "{report}");
}

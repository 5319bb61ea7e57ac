//! Only a service's current data is put into service, whatever tags other volumes have and whoever names them.

use serde_json::{Value, json};

use super::whole::{assert_runs_on, db, two_volumes};
use super::world::*;

fn spell_out(world: &World, volume: &str, path: &str) {
    for (key, value) in [("set", "db"), ("mount", path), ("services", "app")] {
        world.tag(volume, &format!("ebs-handoff:{key}"), value);
    }
}

/// As a backup service restores it.
async fn from_backup(world: &World, volume: &str, target: Option<&str>) -> String {
    let mut tags = world.tags(volume);
    tags.extend(target.map(|target| (TARGET.to_owned(), target.to_owned())));
    let copy = world.restore(&world.snapshot(volume, &[]), tags);
    pass(200).await;
    copy
}

/// Returns the new volume.
async fn restore(world: &World, volume: &str, host: &str) -> String {
    let snapshot = world.snapshot(volume, &[(GROUP, "g")]);
    let report = world.ask(json!({"moves": [{"volume": volume, "to": host, "snapshot": snapshot}]})).await;
    report.is("done").volumes[0].replaced_by.as_ref().unwrap().to_string()
}

/// Returns the original, its former host, the copy, and the host in the other zone.
async fn moved_far(world: &World) -> (String, String, String, String) {
    let ((original, a, _), far) = (world.usual(), world.host().zone(FAR).launch());
    spell_out(world, &original, "/data");
    world.service(&far, app());
    let report = world.ask(json!({"moves": [{"volume": original, "to": far}], "cross_zone": true})).await;
    let copy = report.is("done").volumes[0].replaced_by.as_ref().unwrap().to_string();
    (original, a, copy, far)
}

fn rescue(volume: &str, to: &str) -> Value {
    json!({"moves": [{"volume": volume, "to": to, "read_only": true}]})
}

#[tokio::test(start_paused = true)]
async fn a_restored_backup_with_our_tags_joins_nothing_and_starts_nothing() {
    let world = World::new();
    let (volumes, a, b) = two_volumes(&world);
    spell_out(&world, &volumes[0], "/data");
    spell_out(&world, &volumes[1], "/wal");
    world.listen().await;

    let stranger = from_backup(&world, &volumes[0], Some(&b)).await;
    assert_runs_on(&world, &a, &volumes);
    assert!(world.notices()[0].message.contains(&stranger));
    world.refuses(to_place(&stranger, &b), &["incomplete-set"]).await;

    world.send(&volumes[0], &b).await.is("done");
    world.tag(&a, STANDBY, "true");
    world.terminate(&b);
    pass(400).await;
    assert_runs_on(&world, &a, &volumes);
    assert_eq!(world.holder(&stranger), None);
}

#[tokio::test(start_paused = true)]
async fn backups_that_a_person_puts_into_service_are_a_set_of_their_own() {
    let world = World::new();
    let (volumes, a, b) = two_volumes(&world);
    spell_out(&world, &volumes[0], "/data");
    spell_out(&world, &volumes[1], "/wal");
    world.listen().await;
    let clones = [from_backup(&world, &volumes[0], None).await, from_backup(&world, &volumes[1], None).await];
    world.service(&b, db());

    world.ask(json!({"moves": clones.clone().map(|clone| json!({"volume": clone, "to": b}))})).await.is("done");
    assert_runs_on(&world, &b, &clones);

    assert_eq!(world.send(&clones[0], "none").await.is("done").volumes.len(), 2);
    assert_runs_on(&world, &a, &volumes);
}

#[tokio::test(start_paused = true)]
async fn a_volume_from_a_snapshot_that_is_found_in_service_fails_over() {
    let world = World::new();
    let (seed, a, b) =
        (world.disk().ext4().create(), world.host().launch(), world.host().tag(STANDBY, "true").launch());
    let volume = from_backup(&world, &seed, None).await;
    world.serve(&volume, &a);
    world.service(&b, app());
    world.listen().await;
    world.terminate(&a);
    pass(400).await;
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn no_standby_takes_a_volume_that_was_only_being_looked_at() {
    for (is_retired, has_warning) in [(true, true), (true, false), (false, true), (false, false)] {
        let world = World::new();
        let (volume, a, scratch) = world.usual();
        let standby = world.host().tag(STANDBY, "true").prepare(|guest| guest.add_service(app().disabled())).launch();
        world.listen().await;
        if is_retired {
            restore(&world, &volume, &a).await;
        }
        world.ask(rescue(&volume, &scratch)).await.is("done");

        if has_warning {
            world.reclaim(&scratch, "terminate")
        } else {
            world.terminate(&scratch)
        }
        pass(1500).await;

        assert_eq!((world.holder(&volume), world.runs(&standby, "app")), (None, false));
        assert_eq!(world.notices().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retired_volume_comes_back_into_service_only_by_a_swap() {
    let world = World::new();
    let (old, a, b) = world.usual();
    let new = restore(&world, &old, &a).await;

    assert!(world.refuses(to_place(&old, &b), &["retired"]).await.contains(&format!("swap {new}={old}")));
    world.refuses(json!({"moves": [{"volume": old, "to": b, "services": "none"}]}), &["retired"]).await;
    world.refuses(json!({"moves": [{"volume": old, "to": a, "mount": "none"}]}), &["retired"]).await;
    world.ask(json!({"moves": [{"volume": old, "to": b, "mount": "/mnt/old", "services": "none"}]})).await.is("done");
    world.refuses(to_place(&old, &world.host().prepare(|guest| guest.add_service(app())).launch()), &["retired"]).await;
    world.assert_serves(&new, &a);

    world.ask(json!({"moves": [{"volume": new, "to": "none"}, {"volume": old, "to": a}]})).await.is("done");
    world.assert_serves(&old, &a);
    world.refuses(to_place(&new, &b), &["retired"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_that_could_be_about_the_original_leaves_its_copy_alone() {
    let world = World::new();
    let (original, a, copy, far) = moved_far(&world).await;

    world.attach(&original, &a, "/dev/sdm");
    pass(100).await;
    world.refuses(json!({"moves": [{"volume": original, "to": a}]}), &["retired"]).await;
    world.send(&original, "none").await.is("done");
    assert!(world.send(&original, "none").await.is("unchanged").warns("replaced"));
    world.ask(rescue(&original, &a)).await.is("done");

    assert_eq!(world.holder(&original), Some(a));
    world.assert_serves(&copy, &far);
}

#[tokio::test(start_paused = true)]
async fn an_original_can_be_used_again_once_its_copy_is_deleted() {
    let world = World::new();
    let (original, a, copy, _) = moved_far(&world).await;
    world.send(&copy, "none").await.is("done");
    pass(100).await;
    world.call("ec2", "DeleteVolume", json!({"VolumeId": copy})).unwrap();

    assert!(world.send(&original, &a).await.is("done").warns("retired"));
    world.assert_serves(&original, &a);
    let new = restore(&world, &original, &a).await;
    world.assert_serves(&new, &a);
}

#[tokio::test(start_paused = true)]
async fn an_original_stays_retired_when_the_ledger_is_lost() {
    let world = World::new();
    let (original, a, copy, far) = moved_far(&world).await;
    let latest = restore(&world, &copy, &far).await;
    assert_eq!(world.tags(&latest)["ebs-handoff:replaces"], format!("{copy} {original}"));
    world.call("ec2", "DeleteVolume", json!({"VolumeId": copy})).unwrap();

    world.set_items(TABLE, Vec::new());

    assert!(world.refuses(to_place(&original, &a), &["retired"]).await.contains(&latest));
    world.assert_serves(&latest, &far);
}

#[tokio::test(start_paused = true)]
async fn a_rescue_on_a_former_source_stays_read_only_after_a_boot() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.stop(&a);
    pass(100).await;
    world.ask(json!({"moves": [{"volume": volume, "to": b, "mount": "/data"}]})).await.is("done");
    world.service(&a, app().disabled());
    world.start(&a);
    pass(100).await;

    assert!(world.ask(rescue(&volume, &a)).await.is("done").warns("fstab-replaced"));
    world.reboot(&a);
    pass(100).await;
    assert_eq!(world.guest(&a, |guest| guest.mounted("/data")), None);
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_was_made_for_a_rescue_remembers_the_services_of_its_original() {
    let world = World::new();
    let ((original, _, _), far) = (world.usual(), world.host().zone(FAR).launch());
    world.service(&far, app());
    let moves = json!([{"volume": original, "to": far, "read_only": true, "mount": "/mnt/look"}]);
    let report = world.ask(json!({"moves": moves, "cross_zone": true})).await;
    let copy = report.is("done").volumes[0].replaced_by.as_ref().unwrap().to_string();

    world.send(&copy, &far).await.is("done");
    world.assert_serves(&copy, &far);
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_arrives_as_another_moves_on_does_not_get_that_ones_service() {
    let world = World::new();
    let ((volume, a, b), other) = (world.usual(), world.disk().ext4().create());
    world.ask(json!({"moves": [{"volume": volume, "to": b}, {"volume": other, "to": a}]})).await.is("done");
    world.assert_serves(&volume, &b);
    assert!(!world.runs(&a, "app"));
}

#[tokio::test(start_paused = true)]
async fn an_original_that_a_recovery_has_put_back_still_fails_over() {
    let world = World::new();
    let ((original, a, b), far) = (world.usual(), world.host().zone(FAR).launch());
    world.service(&far, app().disabled().dies_after(secs(2)));
    world.tag(&b, STANDBY, "true");
    world.listen().await;
    world.ask(json!({"moves": [{"volume": original, "to": far}], "cross_zone": true})).await.is("stuck");
    world.ask(json!({"recover": {"volume": original}, "way": "back"})).await.is("done");
    pass(120).await;

    world.terminate(&a);
    pass(300).await;

    world.assert_serves(&original, &b);
}

#[tokio::test(start_paused = true)]
async fn a_backup_is_not_left_unmounted_beside_the_volume_that_a_boot_could_take_it_for() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let (snapshot, blank) = (world.snapshot(&volume, &[(GROUP, "g")]), world.disk().create());
    let backup = world.restore(&snapshot, world.tags(&volume));
    world.refuses(to_place(&backup, &a), &["duplicate-uuid"]).await;
    world.refuses(json!({"moves": [{"volume": blank, "to": a, "snapshot": snapshot}]}), &["duplicate-uuid"]).await;

    // Now the twin is no longer the backup's own original.
    restore(&world, &volume, &a).await;
    world.refuses(json!({"moves": [{"volume": backup, "to": a, "mount": "none"}]}), &["duplicate-uuid"]).await;
    world.send(&backup, &b).await.is("done");
}

#[tokio::test(start_paused = true)]
async fn a_rescue_is_not_mounted_where_a_service_runs_on_its_own_directory() {
    let world = World::new();
    let (volume, _, b) = world.usual_with(world.host(), app().running());
    world.refuses(rescue(&volume, &b), &["mount-conflict"]).await;

    world.guest(&b, |guest| guest.stop_service("app"));
    pass(30).await;
    world.ask(rescue(&volume, &b)).await.is("done");
}

#[tokio::test(start_paused = true)]
async fn a_member_that_was_swapped_out_does_not_come_along_once_the_ledger_is_lost() {
    let world = World::new();
    let ([data, wal], a, b) = two_volumes(&world);
    [&data, &wal].iter().for_each(|volume| world.tag(volume, "ebs-handoff:set", "db"));
    world.listen().await;
    let new = world.disk().create();
    let arrive = json!({"volume": new, "to": a, "device": world.device(&wal), "format": "ext4"});
    world.ask(json!({"moves": [{"volume": wal, "to": "none"}, arrive]})).await.is("done");
    world.set_items(TABLE, Vec::new());
    pass(200).await;

    world.send(&data, &b).await.is("done");

    assert_eq!(world.holder(&wal), None);
    assert_runs_on(&world, &b, &[data, new]);
}

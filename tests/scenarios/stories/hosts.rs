//! The planner's side of what is found on guests. The guest's own side is tested on the real Bash.

use sandbox::guest::model::Service;
use serde_json::{Value, json};

use super::world::*;

fn first_use(volume: &str, to: &str) -> Value {
    json!({"moves": [{"volume": volume, "to": to, "mount": "/data", "services": ["app"], "format": "XFS"}]})
}

#[tokio::test(start_paused = true)]
async fn a_new_volume_is_formatted_on_request_and_leaves_no_trace() {
    let world = World::new();
    let (volume, a) = (world.disk().create(), world.host().launch());
    world.service(&a, app());
    let fstab = world.fstab(&a);
    let report = world.ask(json!({"moves": [{"volume": volume, "to": a, "mount": "/data"}]})).await;
    assert!(report.is("rolled-back").text().contains("--format"));

    world.ask(first_use(&volume, &a)).await.is("done");
    world.assert_serves(&volume, &a);
    assert_eq!(world.contents(&volume).filesystem().as_deref(), Some("xfs"));
    world.ask(first_use(&volume, &a)).await.is("unchanged");

    world.send(&volume, "none").await.is("done");
    assert_eq!(world.fstab(&a), fstab);
    assert!(!world.guest(&a, |guest| guest.has_directory("/data")));
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_has_held_data_is_never_formatted_though_it_reads_as_zeros() {
    let world = World::new();
    let (used, _, b) = world.usual();
    world.send(&used, "none").await.is("done");
    let restored = world.disk().ext4().snapshot("snap-0123456789abcdef0").create();
    for volume in [used, restored] {
        let uuid = world.contents(&volume).uuid();
        world.contents(&volume).read_as_zeros(true);
        world.ask(first_use(&volume, &b)).await.is("rolled-back");
        world.contents(&volume).read_as_zeros(false);
        assert_eq!(world.contents(&volume).uuid(), uuid);
    }
}

#[tokio::test(start_paused = true)]
async fn triggers_follow_their_service_and_come_back_in_a_rollback() {
    for fails in [false, true] {
        let world = World::new();
        let (volume, a, b) = (world.disk().ext4().create(), world.host().launch(), world.host().launch());
        world.attach(&volume, &a, "/dev/sdf");
        world.mount(&volume, &a, "/data");
        world.service(&a, app().trigger("app.socket").running());
        world.service(&b, if fails { app().fails_on_start() } else { app() }.trigger("app.socket"));
        world.send(&volume, &b).await.is(if fails { "rolled-back" } else { "done" });
        assert_eq!((world.runs(&a, "app.socket"), world.runs(&b, "app.socket")), (fails, !fails));
    }
}

#[tokio::test(start_paused = true)]
async fn other_users_are_stopped_for_the_unmount_and_started_again_on_the_source() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.service(&a, Service::new("monitor").reads("/data").running());
    assert!(world.refuses(to_place(&volume, &b), &["service-missing"]).await.contains("monitor.service"));
    world.ask(json!({"moves": [{"volume": volume, "to": b, "services": ["app"]}]})).await.is("done");
    world.assert_serves(&volume, &b);
    assert!(world.runs(&a, "monitor") && !world.runs(&a, "app"));
}

#[tokio::test(start_paused = true)]
async fn a_target_that_is_still_setting_up_is_waited_for_and_its_service_restarted_on_the_volume() {
    let world = World::new();
    let (volume, _, b) = world.usual_with(world.host(), Service::new("app").reads("/data").running());
    world.guest(&b, |guest| {
        guest.stay_booting(secs(200));
        guest.add_directory("/data", 3);
    });
    let start = world.now();
    let report = world.send(&volume, &b).await;
    assert!(report.is("done").warns("hidden-files"));
    assert!(world.changes()[0].at > start + secs(200));
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn a_service_whose_user_has_another_uid_on_the_target_is_refused() {
    let world = World::new();
    let (volume, a, b) = (world.disk().ext4().create(), world.host().launch(), world.host().launch());
    world.attach(&volume, &a, "/dev/sdf");
    world.mount(&volume, &a, "/data");
    world.service(&a, app().user("app", 1001).running());
    world.service(&b, app().user("app", 1002));
    let text = world.refuses(to_place(&volume, &b), &["uid-mismatch"]).await;
    assert!(text.contains("1001") && text.contains("1002"));
    world.send(&volume, "none").await.is("done");
    world.refuses(to_place(&volume, &b), &["uid-mismatch"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_uuid_that_two_disks_share_is_never_written_to_fstab() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    let uuid = world.contents(&volume).uuid().unwrap();
    let clone = world.volume().ext4().uuid(&uuid).create();
    world.attach(&clone, &b, "/dev/sdf");
    let fstab = world.fstab(&b);
    world.mount(&clone, &b, "/clone");
    world.refuses(to_place(&volume, &b), &["duplicate-uuid"]).await;

    world.guest(&b, |guest| guest.set_fstab(&fstab));
    world.send(&volume, &b).await.is("done");
    assert!(!world.fstab(&b).contains(&uuid));
    world.reboot(&b);
    pass(120).await;
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn a_stale_fstab_line_on_the_target_is_set_aside_and_put_back_in_a_rollback() {
    for fails in [false, true] {
        let world = World::new();
        let (volume, _, b) = world.usual_with(world.host(), if fails { app().fails_on_start() } else { app() });
        let fstab = format!("UUID=0000-gone /data ext4 nofail 0 2\n{}", world.fstab(&b));
        world.guest(&b, |guest| guest.set_fstab(&fstab));
        assert!(world.send(&volume, &b).await.is(if fails { "rolled-back" } else { "done" }).warns("fstab-replaced"));
        assert_eq!(world.fstab(&b) == fstab, fails);
        assert_eq!(world.fstab(&b).starts_with("# set aside by ebs-handoff: UUID=0000-gone"), !fails);
    }
}

#[tokio::test(start_paused = true)]
async fn mount_points_and_units_that_would_control_the_host_are_refused() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().create(), world.host().launch());
    world.guest(&a, |guest| {
        guest.add_link("/innocent", "/etc/cron.d");
        guest.add_file("/file");
        guest.add_foreign_mount("/busy/inside", "tmpfs");
    });
    world.service(&a, Service::new("ssh"));
    world.service(&a, Service::new("dormant").disabled());
    let request = |mount: &str, services: &[&str]| json!({"moves": [{"volume": volume, "to": a, "mount": mount, "services": services}]});
    for path in [
        "/etc",
        "/usr/local/bin",
        "/root",
        "/var",
        "/var/spool/cron/crontabs",
        "/home/admin",
        "/srv/git/.ssh",
        "/innocent",
    ] {
        world.refuses(request(path, &[]), &["mount-forbidden"]).await;
    }
    for path in ["/file", "/busy", "/busy/inside"] {
        world.refuses(request(path, &[]), &["mount-conflict"]).await;
    }
    world.refuses(request("/data", &["ssh"]), &["service-forbidden"]).await;
    world.refuses(request("/data", &["dormant"]), &["service-disabled"]).await;
    world.refuses(request("/data", &["absent"]), &["service-missing"]).await;
    world.refuses(json!({"moves": [{"volume": volume, "to": a, "services": ["dormant"]}]}), &["no-mount-point"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_mount_point_with_shell_syntax_is_only_text() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().create(), world.host().launch());
    let path = r#"/srv/it's a "$(reboot)" \040, 100%"#;
    world.ask(json!({"moves": [{"volume": volume, "to": a, "mount": path}]})).await.is("done");
    world.reboot(&a);
    pass(120).await;
    assert_eq!(world.guest(&a, |guest| guest.mounted(path)), Some(volume));
}

#[tokio::test(start_paused = true)]
async fn a_target_that_cannot_open_the_file_system_is_refused() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.guest(&b, |guest| guest.lack("ext4"));
    world.refuses(to_place(&volume, &b), &["target-lacks"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_rescue_writes_nothing_and_the_volume_goes_home_as_usual() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let fstab = world.fstab(&b);
    let rescue = json!({"moves": [{"volume": volume, "to": b, "mount": "/mnt/rescue", "read_only": true}]});
    world.ask(rescue.clone()).await.is("done");
    assert!(world.guest(&b, |guest| guest.options("/mnt/rescue")).unwrap().split(',').any(|option| option == "ro"));
    assert!(!world.runs(&b, "app") && world.fstab(&b) == fstab);
    world.ask(rescue).await.is("unchanged");

    world.send(&volume, &a).await.is("done");
    world.assert_serves(&volume, &a);
    assert!(!world.fstab(&a).contains(",ro"));
}

#[tokio::test(start_paused = true)]
async fn damage_after_a_release_that_was_not_clean_keeps_the_service_down() {
    let world = World::new();
    let (volume, _, b) = world.usual_with(world.host().no_agent(), app());
    world.send_with(&volume, "none", "stop").await.is("done");
    world.contents(&volume).damage();
    let report =
        world.ask(json!({"moves": [{"volume": volume, "to": b, "mount": "/data", "services": ["app"]}]})).await;
    assert_eq!(report.is("rolled-back").codes(), ["filesystem-damaged"]);
    assert!(!world.runs(&b, "app"));
}

#[tokio::test(start_paused = true)]
async fn unguarding_a_volume_removes_its_guards_everywhere_and_leaves_the_mount() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.send(&volume, &b).await.is("done");
    let guarded = || [&a, &b].map(|host| world.guest(host, |guest| guest.is_guarded("app")));
    world.ask(json!({"unguard": [a]})).await.is("done");
    assert_eq!(guarded(), [false, true]);
    world.ask(json!({"unguard": [volume]})).await.is("done");
    assert_eq!(guarded(), [false, false]);
    world.assert_serves(&volume, &b);
    world.ask(json!({"unguard": [volume]})).await.is("unchanged");
}

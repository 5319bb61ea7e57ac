//! Sets and roles on the command line.

use insta::assert_snapshot;
use simulation::world::{GROUP, Reported, STANDBY, World, to_place};

use super::desk::{named, pipe};
use crate::stories::whole::two_volumes;

#[tokio::test(start_paused = true)]
async fn enroll_makes_a_set_and_a_standby_also_of_what_is_enrolled_already() {
    let world = World::new();
    let ([one, two], host) = ([world.volume().create(), world.disk().create()], world.instance().launch());
    let line = format!("enroll --group g --set DB --standby {one} {two} {host} --json");

    assert_eq!(pipe(&world).run(&line).await.exits(0).json()["outcome"], "done");

    assert!(
        [&one, &two]
            .iter()
            .all(|id| world.tags(id)["ebs-handoff:set"] == "DB" && !world.tags(id).contains_key(STANDBY))
    );
    assert_eq!(world.tags(&host).into_keys().collect::<Vec<_>>(), [GROUP, STANDBY]);
    assert_eq!(pipe(&world).run(&line.replace("DB", "db")).await.exits(0).json()["outcome"], "unchanged");
    pipe(&world).run(&format!("enroll --group g --set db {host}")).await.exits(3);
    pipe(&world).run(&format!("enroll --group g --standby {one}")).await.exits(3);
    pipe(&world).run(&format!("enroll --group g --set= {one}")).await.exits(3);
}

#[tokio::test(start_paused = true)]
async fn status_shows_sets_and_roles() {
    let world = World::new();
    let ([data, wal], _, b) = two_volumes(&world);
    world.tag(&data, "Name", "db");
    world.tag(&wal, "Name", "db-wal");
    world.send(&data, &b).await.is("done");
    let backup = world.restore(&world.snapshot(&data, &[]), world.tags(&data));
    world.tag(&backup, "Name", "yesterday");

    assert_snapshot!(pipe(&world).run("status").await.exits(0).shown());
    assert_eq!(pipe(&world).run("status db --json").await.json()["volumes"][0]["members"].as_array().unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_name_means_the_current_volume_and_the_same_restore_is_done_once() {
    let world = World::new();
    let (old, _, b) = named(&world, world.usual());
    let snapshot = world.snapshot(&old, &[(GROUP, "g")]);
    world.restore(&snapshot, world.tags(&old));
    let restore = format!("restore db={snapshot} --json");
    let new = pipe(&world).run(&restore).await.exits(0).json()["volumes"][0]["replaced_by"].clone();

    assert_eq!(pipe(&world).run(&restore).await.exits(0).json()["outcome"], "unchanged");
    pipe(&world).run("move db --to new").await.exits(0);
    world.assert_serves(new.as_str().unwrap(), &b);

    pipe(&world).run(&format!("swap db={old}")).await.exits(0);
    world.assert_serves(&old, &b);
}

#[tokio::test(start_paused = true)]
async fn enroll_takes_a_name_for_the_current_volume_but_does_not_guess_outside_a_group() {
    let world = World::new();
    let (volume, ..) = named(&world, world.usual());
    let backup = world.restore(&world.snapshot(&volume, &[]), world.tags(&volume));
    pipe(&world).run("enroll --group g --set main db").await.exits(0);
    assert_eq!([&volume, &backup].map(|id| world.tags(id).contains_key("ebs-handoff:set")), [true, false]);

    let outside = world.volume().tag("Name", "wiki").create();
    world.restore(&world.snapshot(&outside, &[]), world.tags(&outside));
    assert!(pipe(&world).run("enroll --group g wiki").await.exits(3).err.contains("ambiguous"));
}

#[tokio::test(start_paused = true)]
async fn an_empty_services_flag_is_refused() {
    let world = World::new();
    named(&world, world.usual());
    for line in ["move db --to new --services=", "detach db --services=,"] {
        assert!(pipe(&world).run(line).await.exits(3).err.contains("names no service"));
    }
    assert_eq!(world.executions().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_suggested_command_keeps_a_groups_name_as_text() {
    let world = World::new();
    let (volume, host) = (world.volume().tag(GROUP, "prod db; echo $(id)").create(), world.instance().launch());
    let said = world.ask(to_place(&volume, &host)).await.text();
    assert!(said.contains(&format!("ebs-handoff enroll --group 'prod db; echo $(id)' {host}")), "{said}");
}

#[tokio::test(start_paused = true)]
async fn unenroll_removes_the_guards_of_a_volume_that_is_deleted() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    world.send(&volume, "none").await.is("done");
    world.call("ec2", "DeleteVolume", serde_json::json!({"VolumeId": volume})).unwrap();

    pipe(&world).run("unenroll vol-00000000").await.exits(3);
    pipe(&world).run(&format!("unenroll {volume}")).await.exits(0);

    assert!(!world.guest(&a, |guest| guest.is_guarded("app")));
}

//! The plan, the question, the progress and Ctrl-C.

use insta::assert_snapshot;
use sandbox::guest::model::Holder;
use sandbox::{Calls, Fault};
use serde_json::json;
use simulation::world::{FAR, World, app, pass, secs};

use super::desk::{named, pipe, terminal};

#[tokio::test(start_paused = true)]
async fn a_terminal_is_shown_the_plan_and_asked_and_then_sees_the_progress() {
    let world = World::new();
    let (volume, _, b) = named(&world, world.usual());

    let ran = terminal(&world).typing("y\n").run("move db --to new").await.exits(0);

    world.assert_serves(&volume, &b);
    assert_snapshot!(ran.shown());
    assert!(ran.err.contains("attach   ... (down for "), "{:?}", ran.err);
}

#[tokio::test(start_paused = true)]
async fn any_answer_but_yes_changes_nothing() {
    let world = World::new();
    named(&world, world.usual());
    world.tag(&world.disk().ext4().create(), "Name", "spare");

    for (line, answer) in [("move db --to new", "n\n"), ("detach db", "\n"), ("swap db=spare", "")] {
        let ran = terminal(&world).typing(answer).run(line).await.exits(3);
        assert!(ran.err.ends_with("Go ahead? [y/N] Nothing was changed.\n"), "{}", ran.shown());
    }
    assert_eq!(world.acts(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_with_yes_or_json_or_from_a_pipe() {
    let world = World::new();
    let (volume, a, b) = named(&world, world.usual());

    terminal(&world).run("move db --to new --yes").await.exits(0);
    world.assert_serves(&volume, &b);

    let ran = terminal(&world).run("move db --to old --json").await.exits(0);
    assert_eq!((ran.json()["outcome"].as_str(), ran.err.as_str()), (Some("done"), ""));
    world.assert_serves(&volume, &a);

    let ran = pipe(&world).run("move db --to new --from old").await.exits(0);
    assert!(!(ran.out.clone() + &ran.err).contains(['\r', '\x1b']));
    assert_snapshot!(ran.shown());
    assert_eq!(world.executions().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_about_a_refusal_or_about_what_is_already_so() {
    let world = World::new();
    let (_, a, _) = named(&world, world.usual());
    let already = terminal(&world).run("move db --to old").await.exits(0);
    world.guest(&a, |guest| guest.hold(Holder::process("rsync", "/data")));
    let refused = terminal(&world).run("move db --to new").await.exits(3);

    assert_snapshot!(already.shown() + &refused.shown());
}

#[tokio::test(start_paused = true)]
async fn a_rollback_shows_both_ways() {
    let world = World::new();
    named(&world, world.usual_with(world.host(), app().fails_on_start()));

    assert_snapshot!(terminal(&world).run("move db --to new -y").await.exits(4).shown());
}

#[tokio::test(start_paused = true)]
async fn ctrl_c_leaves_the_run_going_and_its_command_follows_it() {
    let world = World::new();
    let (volume, _, b) = named(&world, world.usual());

    let line = "move db --to new --yes --region us-east-1";
    let left = terminal(&world).interrupted(line, world.until("Verify")).await.exits(130);

    assert_eq!(world.executions()[0].status, "RUNNING");
    let command = left.err.lines().last().unwrap().trim().strip_prefix("ebs-handoff ").unwrap();
    let followed = terminal(&world).run(command).await.exits(0);
    world.assert_serves(&volume, &b);
    assert_snapshot!(followed.shown());
    assert_eq!(terminal(&world).run("follow db").await.exits(0).out, followed.out);
}

#[tokio::test(start_paused = true)]
async fn ctrl_c_during_the_plan_starts_nothing() {
    let world = World::new();
    named(&world, world.usual());

    let ran = terminal(&world).typing("y\n").interrupted("move db --to new", world.until("Finish")).await.exits(130);

    world.machine.idle().await;
    assert!(ran.err.ends_with("No handoff was started.\n"), "{}", ran.err);
    assert_eq!(world.acts(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn without_the_right_to_read_the_ledger_the_steps_come_at_the_end() {
    let world = World::new();
    named(&world, world.usual());
    world.inject(Calls::to("BatchGetItem").by("user"), Fault::Deny);

    let ran = pipe(&world).run("move db --to new").await.exits(0);

    assert!(ran.out.contains("start app.service"), "{}", ran.out);
}

#[tokio::test(start_paused = true)]
async fn a_recovery_is_asked_about_too() {
    let world = World::new();
    let (volume, a, _) = named(&world, world.usual_with(world.host(), app().fails_on_start()));
    world.inject(Calls::to("AttachVolume").mentioning(&a), Fault::Error("InvalidParameterValue"));
    pipe(&world).run("move db --to new").await.exits(5);
    world.heal();

    terminal(&world).typing("no\n").run("recover db --back").await.exits(3);
    assert_eq!(world.holder(&volume), None);
    let ran = terminal(&world).typing("YES\r\n").run("recover db --back").await.exits(0);

    world.assert_serves(&volume, &a);
    assert_snapshot!(ran.shown());
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_is_enrolled_and_restored_and_the_old_volume_swapped_back() {
    let world = World::new();
    let (volume, a, _) = named(&world, world.usual());
    let snapshot = world.snapshot(&volume, &[]);
    let restore = format!("restore {volume}={}", snapshot.to_uppercase());
    assert!(pipe(&world).run(&restore).await.exits(3).out.contains(&format!("enroll --group g {snapshot}")));
    assert!(pipe(&world).run("restore db=yesterday").await.exits(3).err.contains("not a snapshot id"));
    pipe(&world).run(&format!("enroll --group g {snapshot}")).await.exits(0);

    let ran = terminal(&world).typing("y\n").run(&restore).await.exits(0);

    let new = world.origins().pop_first().unwrap().0;
    world.assert_serves(&new, &a);
    assert_snapshot!(ran.shown().replace(&snapshot, "SNAPSHOT").replace(&snapshot.to_uppercase(), "SNAPSHOT"));
    assert_eq!(pipe(&world).run(&format!("{restore} --json")).await.exits(0).json()["outcome"], "unchanged");
    let status = pipe(&world).run(&format!("status {volume} --json")).await.exits(0).json();
    assert_eq!([&status["volumes"][0]["state"], &status["volumes"][0]["replaced_by"]], ["replaced", &new]);

    pipe(&world).run(&format!("swap {new}={volume}")).await.exits(0);
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn a_move_to_another_zone_shows_its_snapshots() {
    let world = World::new();
    named(&world, world.usual());
    let far = world.host().zone(FAR).tag("Name", "far").launch();
    world.service(&far, app().disabled());

    let ran = terminal(&world).typing("y\n").run("move db --to far --cross-zone --initialization-rate 300MiB/s").await;

    assert_snapshot!(ran.exits(0).shown());
    let again = terminal(&world).run("move db --to far --cross-zone --yes").await;
    assert!(again.exits(0).shown().contains("unchanged"));
}

#[tokio::test(start_paused = true)]
async fn a_run_does_nothing_but_the_plan_that_was_confirmed() {
    let world = World::new();
    let (volume, a, b) = named(&world, world.usual());
    let c = world.host().launch();
    let (meanwhile, moved, elsewhere) = (world.clone(), volume.clone(), c.clone());
    // The dry run has made its plan by now.
    world.machine.once_before("Finish", async move {
        meanwhile.guest(&a, |guest| guest.stop_service("app"));
        meanwhile.guest(&a, |guest| guest.unmount("/data"));
        meanwhile.call("ec2", "DetachVolume", json!({"VolumeId": moved})).unwrap();
        pass(60).await;
        meanwhile.serve(&moved, &elsewhere);
    });

    let ran = terminal(&world).typing("y\n").run("move db --to new").await.exits(3);

    assert!(ran.out.contains("[plan-changed]"), "{}", ran.shown());
    world.assert_serves(&volume, &c);
    terminal(&world).typing("y\n").run("move db --to new").await.exits(0);
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn the_recover_that_is_suggested_for_a_stopped_run_follows_the_automatic_one() {
    for delay in 0..4 {
        let world = World::new();
        let (volume, a, _) = named(&world, world.usual());
        world.listen().await;
        world.inject(Calls::to("DetachVolume"), Fault::SlowDetach(secs(120)));
        let stopper = async {
            world.until("Verify").await;
            world.machine.abort(&world.executions().last().unwrap().arn);
        };
        let (stopped, ()) = tokio::join!(pipe(&world).run("move db --to new"), stopper);
        let suggested = stopped.exits(1).err.trim().rsplit_once("run: ebs-handoff ").unwrap().1.replace("VOL", "db");
        pass(delay).await;

        pipe(&world).run(&suggested).await.exits(0);

        world.assert_serves(&volume, &a);
    }
}

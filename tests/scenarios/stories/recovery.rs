//! Leases, quarantine and recovery.

use sandbox::{Calls, Fault};
use serde_json::{Value, json};

use super::world::*;

fn recover(volume: &str, way: &str) -> Value {
    json!({"recover": {"volume": volume}, "way": way})
}

/// Leaves the volume detached, with the fault fixed.
async fn stuck(world: &World) -> (String, String, String) {
    let (volume, a, b) = world.usual();
    world.inject(Calls::to("AttachVolume"), Fault::Error("CustomerKeyHasBeenRevoked"));
    let report = world.send(&volume, &b).await;
    assert_eq!(report.is("stuck").codes(), ["needs-recovery", "attach-failed", "attach-failed"]);
    world.heal();
    (volume, a, b)
}

#[tokio::test(start_paused = true)]
async fn two_requests_for_one_volume_run_one_after_the_other() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    let c = world.host().launch();
    world.service(&c, app());
    let runs = [&b, &c].map(|to| world.machine.start(&to_place(&volume, to)));
    for run in &runs {
        world.report(run).await.is("done");
    }
    assert_eq!(world.acts(), ["release", "DetachVolume", "AttachVolume", "acquire"].repeat(2));
    world.assert_serves(&volume, &world.holder(&volume).unwrap());
    assert_eq!(world.leases().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn two_volumes_of_one_instance_move_one_after_the_other() {
    let world = World::new();
    let (one, a, _) = world.usual();
    let two = world.disk().ext4().create();
    world.attach(&two, &a, "/dev/sdg");
    world.mount(&two, &a, "/two");
    let runs = [&one, &two].map(|volume| world.machine.start(&to_place(volume, "none")));
    for run in &runs {
        world.report(run).await.is("done");
    }
    assert_eq!(world.acts(), ["release", "DetachVolume"].repeat(2));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_volume_is_quarantined_until_it_is_recovered_either_way() {
    for way in ["back", "forward"] {
        let world = World::new();
        let (volume, a, b) = stuck(&world).await;
        assert!(world.refuses(to_place(&volume, &b), &["quarantined"]).await.contains("ebs-handoff recover"));
        world.ask(recover(&volume, "auto")).await.is("unchanged");

        let changes = world.changes().len();
        let planned = world.ask(json!({"recover": {"volume": volume}, "way": way, "dry_run": true})).await;
        assert_eq!(world.changes().len(), changes);
        let done = world.ask(recover(&volume, way)).await;

        assert_eq!(planned.is("planned").actions(), done.is("done").actions());
        world.assert_serves(&volume, if way == "back" { &a } else { &b });
        assert!(world.ask(recover(&volume, way)).await.is("unchanged").warns("nothing-to-recover"));
        world.send(&volume, "none").await.is("done");
    }
}

#[tokio::test(start_paused = true)]
async fn a_recovery_that_fails_keeps_the_quarantine() {
    let world = World::new();
    let (volume, a, b) = stuck(&world).await;
    world.inject(Calls::to("AttachVolume").nth(1), Fault::Error("CustomerKeyHasBeenRevoked"));
    world.ask(recover(&volume, "back")).await.is("stuck");
    world.refuses(to_place(&volume, &b), &["quarantined"]).await;
    world.ask(recover(&volume, "back")).await.is("done");
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn what_a_person_has_repaired_is_accepted_as_it_is() {
    let world = World::new();
    let (volume, _, b) = stuck(&world).await;
    let c = world.host().launch();
    world.attach(&volume, &c, "/dev/sdh");
    world.mount(&volume, &c, "/srv/by-hand");

    let report = world.ask(recover(&volume, "accept")).await;

    assert_eq!(report.is("done").volumes[0].now.to_string(), c);
    assert_eq!(world.holder(&volume), Some(c));
    world.send(&volume, "none").await.is("done");
    world.send(&volume, &b).await.is("done");
    assert_eq!(world.guest(&b, |guest| guest.mounted("/srv/by-hand")), Some(volume));
}

#[tokio::test(start_paused = true)]
async fn a_run_in_progress_is_not_recovered() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.inject(Calls::to("DetachVolume"), Fault::SlowDetach(secs(100)));
    let run = world.machine.start(&to_place(&volume, &b));
    world.until("Verify").await;
    world.refuses(recover(&volume, "back"), &["busy"]).await;
    world.report(&run).await.is("done");
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_taken_only_after_its_aborted_run_has_been_recovered() {
    for state in ["Quiesce", "Detach", "Verify", "Attach", "Resume", "Finish"] {
        let world = World::new();
        let (volume, a, b) = world.usual();
        let aborted = world.machine.start(&to_place(&volume, &b));
        world.until(state).await;
        tokio::time::sleep(secs(1) / 20).await;
        world.machine.abort(&aborted);

        let report = world.send(&volume, &a).await;

        // The function that was running goes on, so `resume` sees the target healthy.
        report.is(if matches!(state, "Resume" | "Finish") { "done" } else { "unchanged" });
        world.assert_serves(&volume, &a);
        assert_eq!(world.leases().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_redriven_execution_changes_nothing() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let aborted = world.machine.start(&to_place(&volume, &b));
    world.machine.once_before("Detach", pass(5));
    world.until("Quiesce").await;
    pass(5).await;
    world.machine.abort(&aborted);
    pass(100).await;

    let changes = world.changes().len();
    world.machine.redrive(&aborted);
    assert_eq!(world.report(&aborted).await.is("refused").codes(), ["interrupted"]);
    assert_eq!(world.changes().len(), changes);

    world.ask(recover(&volume, "back")).await.is("done");
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn an_accept_that_is_refused_keeps_the_quarantine_and_the_way_back() {
    let world = World::new();
    let (volume, a, b) = (world.disk().ext4().create(), world.host().launch(), world.host().zone(FAR).launch());
    world.serve(&volume, &a);
    world.service(&b, app().disabled().dies_after(secs(2)));
    world.ask(json!({"moves": [{"volume": volume, "to": b}], "cross_zone": true})).await.is("stuck");
    let copy = world.origins().pop_first().unwrap().0;
    world.guest(&b, |guest| guest.unmount("/data"));
    world.call("ec2", "DetachVolume", json!({"VolumeId": copy})).unwrap();
    pass(60).await;
    world.call("ec2", "DeleteVolume", json!({"VolumeId": copy})).unwrap();

    for _ in 0..2 {
        assert_eq!(world.ask(recover(&volume, "accept")).await.is("refused").codes(), ["not-found"]);
    }

    world.ask(recover(&volume, "back")).await.is("done");
    world.assert_serves(&volume, &a);
    world.send(&volume, &a).await.is("unchanged");
}

#[tokio::test(start_paused = true)]
async fn an_accept_that_is_refused_or_stopped_leaves_an_interrupted_run_recoverable() {
    for stopped in [false, true] {
        let world = World::new();
        let (volume, a, b) = world.usual();
        let interrupted = world.machine.start(&to_place(&volume, &b));
        world.machine.once_before("Attach", pass(100));
        while world.count("DetachVolume") == 0 {
            pass(1).await;
        }
        pass(5).await;
        world.machine.abort(&interrupted);
        pass(100).await;

        world.untag(&volume, GROUP);
        let accepting = world.machine.start(&recover(&volume, "accept"));
        if stopped {
            pass(1).await;
            world.machine.abort(&accepting);
            pass(100).await;
        } else {
            assert_eq!(world.report(&accepting).await.is("refused").codes(), ["not-enrolled"]);
        }
        world.tag(&volume, GROUP, "g");

        world.ask(recover(&volume, "back")).await.is("done");
        world.assert_serves(&volume, &a);
    }
}

//! A report says what happened, however the run ended.

use serde_json::json;

use super::world::*;

#[tokio::test(start_paused = true)]
async fn only_what_failed_is_marked_and_the_largest_request_is_not_cut() {
    let world = World::new();
    let mut moves = Vec::new();
    for number in 0..32 {
        let (volume, _, b) = world.usual_with(world.host(), if number == 7 { app().fails_on_start() } else { app() });
        moves.push(json!({"volume": volume, "to": b}));
    }

    let report = world.ask(json!({"moves": moves})).await;

    let failed: Vec<_> = report.is("rolled-back").steps.iter().filter(|step| step.failed).collect();
    let expected = format!("start app.service on {}", moves[7]["to"].as_str().unwrap());
    assert_eq!(failed.iter().map(|step| &step.action).collect::<Vec<_>>(), [&expected]);
    assert!(!report.warns("report-cut") && report.volumes.len() == 32);
    let largest = world.items().iter().map(|item| item["body"]["S"].as_str().unwrap().len()).max().unwrap();
    assert!(largest < 300_000, "DynamoDB takes 400 KB, and the run has {largest}");
}

#[tokio::test(start_paused = true)]
async fn a_mount_that_fails_is_marked_and_the_start_that_never_came_is_not_listed() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.guest(&b, |guest| guest.fail_mounts());

    let report = world.send(&volume, &b).await;

    let failed: Vec<_> = report.is("rolled-back").steps.iter().filter(|step| step.failed).collect();
    assert_eq!(
        failed.iter().map(|step| &step.action).collect::<Vec<_>>(),
        [&format!("mount {volume} at /data on {b}")]
    );
    assert!(!report.actions().contains(&format!("resume: start app.service on {b}")));
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_is_deleted_in_mid_run_is_reported_as_deleted_at_once() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    let (fleet, doomed) = (world.fleet.clone(), volume.clone());
    world.machine.once_before("Verify", async move {
        while fleet.call("ec2", "DeleteVolume", json!({"VolumeId": doomed})).is_err() {
            pass(1).await;
        }
    });
    let began = world.now();

    let report = world.send(&volume, &b).await;

    assert!(world.now() < began + secs(60));
    assert_eq!(report.is("stuck").volumes[0].now.to_string(), "none");
    assert!(report.summary().contains(&format!("{volume} has been deleted")), "{report}");
    world.ask(json!({"recover": {"volume": volume}, "way": "accept"})).await.is("done");
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_stopped_in_mid_run_still_counts_as_an_outage() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.before("Quiesce", move |fleet| fleet.stop(&a));

    let report = world.send(&volume, &b).await;

    let measured = world.verdict().outages[0].length.as_millis() as u64;
    assert!(report.is("done").outage_ms + 1000 >= measured, "{measured} ms\n{report}");
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_record_is_lost_says_so_and_says_where_its_volumes_are() {
    for (state, keeps_leases) in [("Verify", false), ("Attach", true), ("Resume", false), ("Finish", true)] {
        let world = World::new();
        let (volume, _, b) = world.usual();
        let fleet = world.fleet.clone();
        world.machine.once_before(state, async move {
            pass(30).await;
            let mut items = fleet.items();
            items.retain(|item| keeps_leases && item["sk"]["S"] != "run");
            fleet.set_items(TABLE, items);
        });

        let report = world.send(&volume, &b).await;

        assert_eq!(report.is("stuck").codes(), ["ledger-lost"], "{state}");
        assert_eq!(report.volumes[0].now.to_string(), world.holder(&volume).unwrap_or("none".into()), "{state}");
        assert_eq!((world.leases().len(), world.notices().len()), (0, 1));
        world.ask(json!({"moves": [{"volume": volume, "to": b, "mount": "/data", "services": ["app"]}]})).await;
        world.assert_serves(&volume, &b);
    }
}

//! No volume is detached without a fresh proof that its guest has let go.

use sandbox::{Calls, Fault};

use super::world::*;

#[tokio::test(start_paused = true)]
async fn a_disk_that_a_dying_guest_cannot_identify_is_not_called_released() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().create(), world.host().spot().launch());
    world.serve(&volume, &a);
    world.listen().await;
    world.guest(&a, |guest| guest.hide_serial(&volume));

    world.reclaim(&a, "terminate");
    pass(600).await;

    world.assert_at_rest();
    assert_eq!(world.reports("evacuate")[0].is("done").release(), "unclean");
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_a_source_loses_sight_of_in_mid_run_is_not_detached() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let (source, hidden) = (a.clone(), volume.clone());
    world.before("Quiesce", move |fleet| fleet.guest(&source, |guest| guest.hide_serial(&hidden)));

    let report = world.send(&volume, &b).await;

    assert!(report.codes().contains(&"disk-not-found".to_owned()), "{report}");
    assert_eq!(world.count("DetachVolume"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_proof_that_goes_stale_while_the_detach_is_held_up_is_checked_again() {
    for (calls, fault) in [
        (Calls::to("TransactWriteItems").by("detach"), Fault::Slow(secs(4))),
        (Calls::to("DetachVolume").times(4), Fault::Throttle),
    ] {
        for delay in 1..5 {
            let world = World::new();
            let (volume, a, b) = world.usual();
            world.inject(calls.clone(), fault);
            world.inject(Calls::to("GetCommandInvocation").by("detach").times(2), Fault::Slow(secs(delay)));
            let run = world.machine.start(&to_place(&volume, &b));
            while world.guest(&a, |guest| guest.mounted("/data")).is_some() {
                tokio::time::sleep(secs(1) / 100).await;
            }
            let released = world.now();

            world.report(&run).await.is("done");

            let calls = world.calls();
            let detach = calls.iter().position(|call| call.action == "DetachVolume" && call.error.is_none()).unwrap();
            let last_asked = calls[..detach].iter().rfind(|call| call.action == "SendCommand").unwrap().at;
            let age = calls[detach].at.duration_since(released.max(last_asked)).unwrap();
            assert!(age < secs(8) + secs(1) / 10, "{fault:?}, {delay}: the proof was {age:?} old");
        }
    }
}

//! Run items expire, except those that a recovery could need.

use sandbox::{Calls, Fault};
use serde_json::json;
use simulation::world::*;

/// In days from now.
fn expiry(world: &World, execution: &str) -> Option<u64> {
    let key = format!("run#{}", execution.rsplit(':').next().unwrap());
    let item = world.items().into_iter().find(|item| item["pk"]["S"] == key).unwrap();
    let at = std::time::UNIX_EPOCH + secs(item["expires"]["N"].as_str()?.parse().unwrap());
    Some(at.duration_since(world.now()).unwrap().as_secs().div_ceil(86_400))
}

#[tokio::test(start_paused = true)]
async fn a_run_expires_only_once_no_recovery_could_need_it() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.inject(Calls::to("AttachVolume"), Fault::Error("CustomerKeyHasBeenRevoked"));
    let stuck = world.machine.start(&to_place(&volume, &b));
    world.until("Verify").await;
    assert_eq!(expiry(&world, &stuck), None);
    world.report(&stuck).await.is("stuck");
    assert_eq!(expiry(&world, &stuck), None);

    let recover = json!({"recover": {"volume": volume}, "way": "back"});
    let stuck_again = world.machine.start(&recover);
    world.report(&stuck_again).await.is("stuck");
    assert_eq!((expiry(&world, &stuck), expiry(&world, &stuck_again)), (Some(400), None));

    world.heal();
    let done = world.machine.start(&recover);
    world.report(&done).await.is("done");
    assert_eq!([&stuck_again, &done].map(|run| expiry(&world, run)), [Some(400); 2]);
    let records = world.items().into_iter().filter(|item| item["sk"]["S"] != "run");
    assert!(records.into_iter().all(|item| item["expires"].is_null()));
}

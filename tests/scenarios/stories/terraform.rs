//! The `terraform` function, given what the module and the provider would send.

use ebs_handoff::model::Report;
use ebs_handoff::steps::terraform::{self, ApplyError};
use sandbox::{Calls, Fault};
use serde_json::{Value, json};

use super::world::{Reported, World, app, context, secs};

/// What the invocation `place` sends.
fn place(owner: &str, volumes: &[&str], to: &str) -> Value {
    let moves: Vec<_> = volumes.iter().map(|volume| json!({"volume": volume, "to": to, "mount": null})).collect();
    json!({"owner": owner, "request": {"moves": moves, "escalate": "stop", "force_after": null}})
}

/// What an invocation `release` sends.
fn on(action: &str, mut input: Value) -> Value {
    input["tf"] = json!({"action": action, "prev_input": null});
    input
}

async fn invoke(world: &World, payload: Value) -> Result<Report, ApplyError> {
    let context = context(world, "terraform", 7, Vec::new());
    let result = terraform::handle(&context, serde_json::from_value(payload).unwrap()).await;
    assert_eq!(world.verdict().broken, []);
    result
}

#[tokio::test(start_paused = true)]
async fn a_run_that_outlasts_lambda_is_rejoined() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.machine.once_before("Attach", async { tokio::time::sleep(secs(20 * 60)).await });
    let began = world.now();

    let first = invoke(&world, place("m/1", &[&volume], &b)).await;
    assert!(matches!(first, Err(ApplyError::StillRunning(_))), "{first:?}");
    assert!(world.now() < began + secs(900), "Lambda would have cut it off");
    invoke(&world, place("m/1", &[&volume], &b)).await.unwrap().is("done");

    assert_eq!(world.executions().len(), 1);
    world.assert_serves(&volume, &b);
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_gives_its_message_and_is_tried_again() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().fails_on_start());

    let failure = invoke(&world, place("m/1", &[&volume], &b)).await.unwrap_err();
    let reported = &world.reports("terraform-place-")[0];
    assert!(failure.to_string().contains(&reported.is("rolled-back").reasons[0].message));
    world.assert_serves(&volume, &a);

    assert!(invoke(&world, place("m/1", &[&volume], &b)).await.is_err());
    assert_eq!(world.reports("terraform-place-").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_execution_fails_the_apply_and_the_next_one_finishes() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    let stop = async {
        world.until("Attach").await;
        world.machine.abort(&world.executions()[0].arn);
    };

    let (first, ()) = tokio::join!(invoke(&world, place("m/1", &[&volume], &b)), stop);

    assert!(matches!(first, Err(ApplyError::Interrupted(..))), "{first:?}");
    invoke(&world, place("m/1", &[&volume], &b)).await.unwrap();
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn throttling_does_not_end_the_wait() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.before("Detach", |fleet| {
        fleet.inject(Calls::to("DescribeExecution").by("terraform").lasting(secs(60)), Fault::Throttle);
    });

    invoke(&world, place("m/1", &[&volume], &b)).await.unwrap().is("done");
}

#[tokio::test(start_paused = true)]
async fn a_delete_leaves_what_is_no_longer_its_own() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let delete = |owner, volume: &str| on("delete", place(owner, &[volume], &a));
    invoke(&world, place("m/1", &[&volume], &a)).await.unwrap().is("unchanged");
    invoke(&world, place("m/2", &[&volume], &a)).await.unwrap().is("unchanged");

    assert!(invoke(&world, delete("m/1", &volume)).await.unwrap().is("unchanged").warns("superseded"));
    invoke(&world, delete("m/2", "vol-0123456789abcdef0")).await.unwrap().is("unchanged");
    let mut skipping = delete("m/2", &volume);
    skipping["skip_destroy"] = json!(true);
    invoke(&world, skipping).await.unwrap().is("unchanged");
    world.assert_serves(&volume, &a);

    world.send(&volume, &b).await.is("done");
    invoke(&world, delete("m/2", &volume)).await.unwrap().is("unchanged");
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn deletes_at_the_same_time_share_a_run_and_a_create_puts_the_volume_back() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    let input = place("m/1", &[&volume], &a);
    invoke(&world, input.clone()).await.unwrap();
    invoke(&world, on("create", input.clone())).await.unwrap().is("unchanged");
    assert_eq!(world.executions().len(), 1);

    let delete = || invoke(&world, on("delete", input.clone()));
    let (one, other) = tokio::join!(delete(), delete());
    one.unwrap().is("done");
    other.unwrap().is("done");
    assert_eq!((world.holder(&volume), world.executions().len()), (None, 2));

    invoke(&world, on("create", input)).await.unwrap().is("done");
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn a_placement_takes_off_only_what_its_own_attachment_put_there() {
    let world = World::new();
    let (old, a, _) = world.usual();
    let [new, foreign] = [(); 2].map(|()| world.disk().ext4().create());
    invoke(&world, place("m/1", &[&old], &a)).await.unwrap();
    invoke(&world, place("other/1", &[&foreign], &a)).await.unwrap();

    invoke(&world, place("m/2", &[&new], &a)).await.unwrap().is("done");
    world.assert_serves(&new, &a);
    assert_eq!((world.holder(&old), world.holder(&foreign)), (None, Some(a.clone())));

    world.ask(json!({"moves": [{"volume": old, "to": a, "mount": "none"}]})).await.is("done");
    invoke(&world, place("m/3", &[&new], &a)).await.unwrap().is("unchanged");
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn a_member_of_a_set_that_is_not_listed_stays_with_its_set() {
    let world = World::new();
    let a = world.host().launch();
    let [listed, mate] = [(); 2].map(|()| world.disk().tag("ebs-handoff:set", "s").ext4().create());
    invoke(&world, place("m/1", &[&listed], &a)).await.unwrap().is("done");

    invoke(&world, place("m/2", &[&listed], &a)).await.unwrap().is("unchanged");
    assert_eq!(world.holder(&mate), Some(a.clone()));

    invoke(&world, on("delete", place("m/2", &[&listed], &a))).await.unwrap().is("done");
    assert_eq!(world.holder(&mate), None);
}

#[tokio::test(start_paused = true)]
async fn a_module_that_names_an_original_acts_on_its_copy() {
    let world = World::new();
    let (volume, _, _) = world.usual();
    let far = world.host().zone(super::world::FAR).launch();
    world.service(&far, app().disabled());
    world.tag(&volume, "ebs-handoff:cross-zone", "true");

    invoke(&world, place("m/1", &[&volume], &far)).await.unwrap().is("done");
    let copy = world.origins().pop_first().unwrap().0;
    invoke(&world, place("m/2", &[&volume], &far)).await.unwrap().is("unchanged");
    world.assert_serves(&copy, &far);

    invoke(&world, on("delete", place("m/2", &[&volume], &far))).await.unwrap().is("done");
    assert_eq!(world.holder(&copy), None);
}

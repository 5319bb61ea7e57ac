//! What `doctor` finds.

use insta::assert_snapshot;
use sandbox::guest::model::Holder;
use sandbox::{Calls, Fault, Key};
use serde_json::json;
use simulation::world::{GROUP, STANDBY, World, app, pass, secs};

use super::desk::{pipe, terminal};
use crate::stories::whole::two_volumes;

/// Runs it, checks that it changed nothing, and returns each finding's severity and code, sorted.
async fn examine(world: &World) -> Vec<String> {
    let before = (world.changes().len(), world.items(), world.executions().len());
    let ran = pipe(world).run("doctor --json").await;
    assert_eq!((world.changes().len(), world.items(), world.executions().len()), before);
    let word = |finding: &serde_json::Value, key: &str| finding[key].as_str().unwrap().to_owned();
    let json = ran.json();
    let findings = json["findings"].as_array().unwrap().iter();
    let mut found: Vec<String> = findings.map(|it| format!("{} {}", word(it, "severity"), word(it, "code"))).collect();
    found.sort();
    ran.exits(if found.iter().any(|finding| finding.starts_with("problem")) { 3 } else { 0 });
    found
}

/// What it says on a terminal, after checking its findings.
async fn words(world: &World, expected: &[&str]) -> String {
    assert_eq!(examine(world).await, expected);
    let shown = terminal(world).run("doctor").await.shown();
    regex_lite::Regex::new("key/[0-9a-f-]{36}").unwrap().replace_all(&shown, "key/KEY").into_owned()
}

#[tokio::test(start_paused = true)]
async fn a_sound_world_has_no_findings() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.send(&volume, &b).await;
    let group = world.group("web").tag(GROUP, "h").tag(STANDBY, "true");
    group.launch_hook(secs(300)).terminate_hook(secs(300)).size(0).create();
    world.group("other").size(0).create();

    assert_snapshot!(words(&world, &[]).await);
}

#[tokio::test(start_paused = true)]
async fn faults_of_a_holder() {
    let world = World::new();
    let (volume, a) = (world.disk().ext4().tag("ebs-handoff:escalate", "gently").create(), world.host().launch());
    world.attach(&volume, &a, "/dev/sdf");
    world.mount_with(&volume, &a, "/data", "noatime");
    world.delete_on_termination(&volume);
    world.tag(&a, "ebs-handoff:stand-by", "true");
    world.guest(&a, |guest| guest.hold(Holder::process("rsync", "/data")));

    let expected =
        ["problem bad-tag", "problem delete-on-termination", "problem no-nofail", "warning bad-tag", "warning held"];
    assert_snapshot!(words(&world, &expected).await);
}

#[tokio::test(start_paused = true)]
async fn agents_that_are_missing_or_have_fallen_silent() {
    let world = World::new();
    world.host().no_agent().launch();
    assert_snapshot!(words(&world, &["problem no-agent"]).await);

    world.silence_agent(&world.host().launch());
    world.host().windows().launch();
    world.host().stopped().launch();
    assert_eq!(
        examine(&world).await,
        ["problem no-agent", "problem no-agent", "warning no-agent", "warning unchecked"]
    );
}

#[tokio::test(start_paused = true)]
async fn keys_that_are_disabled_or_not_given_to_the_stack() {
    let world = World::new();
    let (disabled, a) = (world.disk().key(&world.key(Key::Disabled)).create(), world.host().launch());
    world.attach(&disabled, &a, "/dev/sdf");
    world.disk().key(&world.key(Key::AwsManaged)).create();
    assert_snapshot!(words(&world, &["problem kms-key"]).await);

    world.disk().key(&world.key(Key::Customer)).create();
    assert_eq!(examine(&world).await, ["problem kms-key"; 2]);
}

#[tokio::test(start_paused = true)]
async fn what_the_caller_may_not_see_is_not_blamed_on_the_stack() {
    let world = World::new();
    world.usual();
    world.disk().key(&world.key(Key::AwsManaged)).create();
    world.inject(Calls::to("DescribeKey"), Fault::Deny);
    world.inject(Calls::to("SendCommand"), Fault::Deny);

    assert_eq!(examine(&world).await, ["warning unchecked"; 3]);
}

#[tokio::test(start_paused = true)]
async fn targets_that_could_not_take_the_volume() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.send(&volume, &b).await;
    let full = world.host().interfaces(27).launch();
    world.service(&full, app());
    assert_eq!(examine(&world).await, ["problem no-slot"]);

    world.host().tag(STANDBY, "yes").launch();
    world.host().zone("us-east-1b").launch();
    assert_snapshot!(words(&world, &["problem no-slot", "problem service-missing", "warning wrong-zone"]).await);
}

#[tokio::test(start_paused = true)]
async fn volumes_that_cannot_move() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().fails_on_start());
    world.inject(Calls::to("AttachVolume").mentioning(&a), Fault::Error("InvalidParameterValue"));
    world.send(&volume, &b).await;
    world.tag(&world.root_volume(&a).unwrap(), GROUP, "g");
    world.disk().multi_attach().create();
    world.attach(&world.disk().create(), &world.instance().launch(), "/dev/sdf");

    let expected = ["problem multi-attach", "problem not-enrolled", "problem quarantined", "warning root-volume"];
    assert_eq!(examine(&world).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_group_and_a_second_stack_for_the_same_group_are_problems() {
    let world = World::new();
    world.usual();
    assert_eq!(pipe(&world).run("doctor --group G --json").await.exits(3).json()["findings"][0]["code"], "empty-group");

    world.add_stack("staging", "h, other");
    assert_eq!(examine(&world).await, [""; 0]);
    world.add_stack("forgotten", "");
    assert_eq!(examine(&world).await, ["problem shared-group"]);
}

#[tokio::test(start_paused = true)]
async fn a_set_with_no_service_running_is_a_problem_unless_it_was_parked() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().disabled().fails_on_start());
    world.listen().await;
    assert_eq!(examine(&world).await, [""; 0]);

    world.guest(&a, |guest| guest.stop_service("app"));
    assert_eq!(examine(&world).await, ["problem service-down"]);

    world.tag(&b, STANDBY, "true");
    world.terminate(&a);
    pass(230).await;
    world.machine.idle().await;
    assert_snapshot!(words(&world, &["problem service-down", "problem standby-failed"]).await);

    world.untag(&b, STANDBY);
    world.ask(json!({"moves": [{"volume": volume, "to": b, "read_only": true}]})).await;
    assert_eq!(examine(&world).await, ["warning service-down"]);
}

#[tokio::test(start_paused = true)]
async fn dangers_to_a_set() {
    let world = World::new();
    let ([data, wal], a, _) = two_volumes(&world);
    let other = world.disk().ext4().create();
    world.attach(&other, &a, "/dev/sdh");
    world.mount(&other, &a, "/other");
    let group = world.group("web").tag(GROUP, "g").tag(STANDBY, "true").launch_hook(secs(300));
    group.terminate_hook(secs(300)).prepare(|guest| guest.add_directory("/data", 0)).size(0).create();
    world.join("web", &a);
    world.listen().await;
    assert_eq!(examine(&world).await, ["warning several-sets"]);

    world.untag(&other, GROUP);
    world.restore(&world.snapshot(&data, &[]), world.tags(&data));
    world.tag(&data, "ebs-handoff:mount", "/dta");
    world.untag(&wal, GROUP);
    world.resize("web", 2);
    pass(100).await;

    let found = pipe(&world).run("doctor").await.exits(3).out;
    for finding in
        ["problem [incomplete-set]", "problem [mount-changed]", "problem [launch-failed]", "warning [stranger]"]
    {
        assert!(found.contains(finding), "{finding} is not in {found}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_auto_scaling_group_that_is_set_up_wrongly() {
    let world = World::new();
    let group = world.group("my web").zones(&["us-east-1a", "us-east-1b"]).size(0);
    group.named_hook("drain", false, secs(600)).launch_hook(secs(60)).create();
    let (_, a, _) = world.usual();
    world.join("my web", &a);
    pass(5).await;

    let expected =
        ["problem no-hook", "problem not-enrolled", "problem short-hook", "problem wrong-zone", "warning no-standby"];
    assert_snapshot!(words(&world, &expected).await);
}

//! What can be known beforehand is refused beforehand, with nothing touched.

use ebs_handoff::steps::{self, function};
use sandbox::Key;
use serde_json::json;

use super::world::*;

const NO_VOLUME: &str = "vol-0123456789abcdef0";
const NO_INSTANCE: &str = "i-0123456789abcdef0";

#[tokio::test(start_paused = true)]
async fn a_malformed_request_is_refused_by_name() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    let with = |field: &str, value: serde_json::Value| json!({"moves": [{"volume": volume, "to": b, field: value}]});
    for (request, named) in [
        (json!({}), "missing field `moves`"),
        (json!("move it"), "JSON object"),
        (json!({"moves": []}), "empty"),
        (json!({"moves": [[volume, b]]}), "moves[0]"),
        (json!({"moves": [{"volume": volume}]}), "missing field `to`"),
        (json!({"moves": [{"volume": volume, "to": null}]}), "moves[0].to"),
        (json!({"moves": [{"volume": volume, "to": "nonr"}]}), "\"nonr\""),
        (json!({"moves": [{"volume": "vol-12", "to": b}]}), "moves[0].volume"),
        (with("mont", json!("/data")), "unknown field `mont`"),
        (with("mount", json!("data")), "start it with /"),
        (with("mount", json!("/data/../etc")), "without .."),
        (with("mount", json!("/data\n/x")), "control characters"),
        (with("device", json!("/dev/sda1")), "moves[0].device"),
        (with("services", json!(["$(reboot)"])), "not a unit name"),
        (with("services", json!(["reboot.target"])), "not a service"),
        (with("format", json!("ntfs")), "ext4, xfs"),
        (json!({"moves": [{"volume": volume, "to": b}], "cross-zone": true}), "`cross-zone`"),
        (json!({"moves": [{"volume": volume, "to": b}], "initialization_rate": 50}), "between 100 and 300"),
        (with("snapshot", json!("last night")), "not a snapshot id"),
        (json!({"moves": [{"volume": volume, "to": b}], "escalate": "max"}), "services, processes, stop, force"),
        (json!({"moves": [{"volume": volume, "to": b}], "force_after": "300"}), "with its unit"),
        (json!({"moves": [{"volume": volume, "to": b}], "dry_run": "maybe"}), "dry_run"),
    ] {
        let text = world.refuses(request, &["bad-request"]).await;
        assert!(text.contains(named), "{text} should name {named}");
    }
    assert!(world.calls().iter().all(|call| ["dynamodb", "events"].contains(&&*call.service)));
}

#[tokio::test(start_paused = true)]
async fn unknown_and_unenrolled_ids_are_refused_and_their_guests_never_asked() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let (stranger, loose) = (world.instance().launch(), world.volume().create());
    let other = world.instance().tag(GROUP, "h").launch();
    assert!(world.refuses(to_place(NO_VOLUME, &b), &["not-found"]).await.contains(NO_VOLUME));
    assert!(world.refuses(to_place(&volume, NO_INSTANCE), &["not-found"]).await.contains(NO_INSTANCE));
    assert!(world.refuses(to_place(&loose, &b), &["not-enrolled"]).await.contains(&loose));
    assert!(
        world.refuses(to_place(&volume, &stranger), &["not-enrolled"]).await.contains(&format!("--group g {stranger}"))
    );
    assert!(world.refuses(to_place(&volume, &other), &["wrong-group"]).await.contains(&other));
    world.untag(&a, GROUP);
    assert!(world.refuses(to_place(&volume, "none"), &["not-enrolled"]).await.contains(&a));
    assert!(world.calls().iter().all(|call| call.service != "ssm"));
}

#[tokio::test(start_paused = true)]
async fn contradictions_and_excess_are_refused_at_once() {
    let world = World::new();
    let (one, a, b) = world.usual();
    let two = world.disk().ext4().create();
    let pair = |first: serde_json::Value, second: serde_json::Value| json!({"moves": [first, second]});
    let text = world
        .refuses(pair(json!({"volume": one, "to": a}), json!({"volume": one, "to": b})), &["contradictory-moves"])
        .await;
    assert!(text.contains(&one));
    let both = |field: &str, x: &str, y: &str| {
        pair(json!({"volume": one, "to": b, field: x}), json!({"volume": two, "to": b, field: y}))
    };
    let text = world.refuses(both("mount", "/data", "/data/"), &["mount-conflict"]).await;
    assert!(text.contains(&one) && text.contains(&two) && text.contains("/data"));
    world.refuses(both("device", "sdh", "/dev/xvdh"), &["contradictory-moves"]).await;
    world
        .refuses(
            json!({"moves": [{"volume": two, "to": b, "format": "xfs", "read_only": true}]}),
            &["contradictory-moves"],
        )
        .await;
    let many: Vec<_> = (0..33).map(|n| json!({"volume": format!("vol-{n:017x}"), "to": b})).collect();
    assert!(world.refuses(json!({"moves": many}), &["too-many-moves"]).await.contains("33"));
    assert!(world.calls().iter().all(|call| call.service != "ssm"));
}

#[tokio::test(start_paused = true)]
async fn a_target_that_cannot_take_the_volume_is_refused() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    let able = |target: String| {
        world.service(&target, app());
        target
    };
    world.refuses(to_place(&volume, &able(world.host().zone("us-east-1b").launch())), &["wrong-zone"]).await;
    world.refuses(to_place(&volume, &able(world.host().no_agent().launch())), &["no-agent"]).await;
    world.refuses(to_place(&volume, &world.host().windows().launch()), &["no-agent"]).await;

    let ending = able(world.host().launch());
    world.terminate(&ending);
    world.refuses(to_place(&volume, &ending), &["instance-state"]).await;

    // 28 slots: three interfaces, the root, and 24 more.
    let full = able(world.host().interfaces(3).launch());
    for letter in 'a'..='w' {
        world.attach(&world.volume().create(), &full, &format!("/dev/xvdb{letter}"));
    }
    world.ask(json!({"moves": [{"volume": volume, "to": full}], "dry_run": true})).await.is("planned");
    world.refuses(json!({"moves": [{"volume": volume, "to": full, "device": "xvdba"}]}), &["device-taken"]).await;
    world.attach(&world.volume().create(), &full, "/dev/xvdbx");
    world.refuses(to_place(&volume, &full), &["no-slot"]).await;
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn all_reasons_are_given_together() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    world.guest(&a, |guest| guest.hold(sandbox::guest::model::Holder::process("rsync", "/data")));
    let far = world.host().zone("us-east-1b").launch();
    let shared = world.disk().ext4().multi_attach().zone("us-east-1b").create();
    let request = json!({"moves": [{"volume": volume, "to": far}, {"volume": shared, "to": far}]});
    world.refuses(request, &["wrong-zone", "multi-attach", "held", "service-missing"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_root_volume_is_refused_under_either_name() {
    let world = World::new();
    for name in ["/dev/xvda", "/dev/sda1"] {
        let root = world.root_volume(&world.host().root_device(name).stopped().launch()).unwrap();
        world.tag(&root, GROUP, "g");
        world.refuses(to_place(&root, "none"), &["root-volume"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_whose_key_cannot_be_used_is_not_detached() {
    let world = World::new();
    let [disabled, denied, unlisted, listed] =
        [Key::Customer, Key::Denied, Key::Customer, Key::Customer].map(|kind| world.key(kind));
    world.grant_keys(vec![disabled.clone(), denied.clone(), listed.clone()]);
    let encrypted = |key: &str| {
        let volume = world.disk().ext4().key(key).create();
        world.serve(&volume, &world.host().launch());
        to_place(&volume, "none")
    };
    let request = encrypted(&disabled);
    world.set_key(&disabled, Key::Disabled);
    assert!(world.refuses(request, &["kms-key"]).await.contains("Disabled"));
    assert!(world.refuses(encrypted(&denied), &["kms-key"]).await.contains("key's policy"));
    assert!(world.refuses(encrypted(&unlisted), &["kms-key"]).await.contains("KmsKeyArns"));
    world.ask(encrypted(&listed)).await.is("done");
    world.ask(encrypted(&world.key(Key::AwsManaged))).await.is("done");
}

#[tokio::test(start_paused = true)]
async fn volumes_that_are_not_ours_alone_are_refused_saying_which() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.refuses(to_place(&world.disk().multi_attach().create(), &b), &["multi-attach"]).await;
    world.refuses(to_place(&world.disk().managed().create(), &b), &["managed-volume"]).await;
    world
        .refuses(
            to_place(&world.disk().snapshot("snap-0123456789abcdef0").product_code().create(), &b),
            &["product-code"],
        )
        .await;
    world.hibernate(&a);
    pass(300).await;
    world.refuses(json!({"moves": [{"volume": volume, "to": b}], "escalate": "force"}), &["hibernated"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_tag_that_makes_no_sense_is_refused_unless_the_request_overrides_it() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.tag(&volume, "ebs-handoff:escalate", "always");
    assert!(world.refuses(to_place(&volume, &b), &["bad-tag"]).await.contains("ebs-handoff:escalate"));
    world.send_with(&volume, &b, " Services ").await.is("done");
}

#[tokio::test(start_paused = true)]
async fn input_that_is_absurdly_deep_or_long_or_repeats_a_key_gets_a_short_refusal() {
    let deep = format!("{{\"moves\": {}{}}}", "[".repeat(200), "]".repeat(200));
    let long = json!({"moves": [{"volume": "v".repeat(200_000), "to": "none"}]}).to_string();
    let twice = r#"{"moves": [{"volume": "vol-00000001", "to": "i-00000001", "to": "none"}]}"#.to_owned();
    for request in [deep, long, twice] {
        let world = World::new();
        let context = context(&world, "prepare", 1, Vec::new());
        let mut response = json!(null);
        for function in [function::PREPARE, function::FINISH] {
            let payload = format!(r#"{{"execution": {{"arn": "a:b", "started": "now"}}, "request": {request}}}"#);
            let event = serde_json::from_str(&payload).expect("Lambda's runtime can read it");
            response = json!(steps::handle(function, &context, event).await.unwrap());
        }
        assert_eq!((&response["outcome"], &response["reasons"][0]["code"]), (&json!("refused"), &json!("bad-request")));
        assert!(response.to_string().len() < 1000, "{}", response.to_string().len());
    }
}

//! Tags, aborted executions, and what people are told. Events pass through the template's own rules.

use sandbox::{Calls, EventFault, Fault};
use serde_json::json;

use super::world::*;

#[tokio::test(start_paused = true)]
async fn each_new_target_value_starts_one_handoff() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.listen().await;

    world.tag(&volume, TARGET, &format!(" {} ", b.to_uppercase()));
    pass(40).await;
    world.assert_serves(&volume, &b);

    // Neither a later move by hand, nor removing the tag, nor spelling it anew, is a new value.
    world.send(&volume, &a).await.is("done");
    pass(200).await;
    world.untag(&volume, TARGET);
    pass(200).await;
    world.tag(&volume, TARGET, &b);
    pass(200).await;
    world.assert_serves(&volume, &a);

    world.tag(&volume, TARGET, "None");
    pass(40).await;
    assert_eq!(world.holder(&volume), None);
    assert_eq!(world.reports("follow").len(), 2);
    assert_eq!(world.notices().len(), 0);
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn a_target_that_fails_is_reported_once_and_not_tried_again() {
    let world = World::new();
    let (volume, a, b) = world.usual_with(world.host(), app().fails_on_start());
    world.listen().await;
    world.tag(&volume, TARGET, &b);
    pass(1800).await;
    world.assert_serves(&volume, &a);
    assert_eq!(world.reports("follow").len(), 1);
    let [notice] = &world.notices()[..] else { panic!("{:?}", world.notices()) };
    assert!(
        notice.message.contains("rolled-back")
            && notice.message.contains("app.service")
            && notice.message.contains(&volume)
    );
}

#[tokio::test(start_paused = true)]
async fn events_that_are_doubled_shuffled_late_or_lost_give_one_handoff_to_the_current_wish() {
    for fault in [EventFault::Double, EventFault::Shuffle(secs(20)), EventFault::Late(secs(150)), EventFault::Lose] {
        let world = World::new();
        let (volume, _, b) = world.usual();
        let c = world.host().launch();
        world.service(&c, app());
        world.listen().await;

        world.disturb_events("Tag Change", fault);

        for wish in [&c, "none", &b] {
            world.tag(&volume, TARGET, wish);
        }
        pass(200).await;
        let yesterday = humantime::format_rfc3339_seconds(world.now() - secs(86_400)).to_string();
        let detail = json!({"changed-tag-keys": [TARGET], "service": "ec2", "resource-type": "volume", "version": 1, "tags": {TARGET: c}});
        let day_old = json!({"source": "aws.tag", "detail-type": "Tag Change on Resource", "time": yesterday,
            "resources": [format!("arn:aws:ec2:us-east-1:123456789012:volume/{volume}")], "detail": detail});
        world.functions.invoke("dispatch", day_old).await.unwrap();
        pass(60).await;

        world.assert_serves(&volume, &b);
        assert_eq!(world.count("DetachVolume"), 1);
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn a_wish_that_changes_while_its_run_queues_is_dropped() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.listen().await;
    world.inject(Calls::to("DetachVolume").nth(1), Fault::SlowDetach(secs(100)));
    world.tag(&volume, TARGET, &b);
    pass(20).await;
    world.tag(&volume, TARGET, "none");
    pass(20).await;
    world.tag(&volume, TARGET, &a);
    pass(300).await;
    world.assert_serves(&volume, &a);
    assert_eq!(world.count("DetachVolume"), 2);
}

#[tokio::test(start_paused = true)]
async fn tags_that_another_tool_strips_and_puts_back_detach_nothing() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let standby = world.host().tag("ebs-handoff:standby", "yes").launch();
    world.service(&standby, app());
    world.listen().await;
    world.tag(&volume, TARGET, &b);
    // Briefly in the midst of the move, and then for several sweeps.
    for (moment, lasting) in [(8, 20), (200, 130)] {
        pass(moment).await;
        [&volume, &a, &b].iter().for_each(|id| world.untag(id, GROUP));
        world.untag(&volume, TARGET);
        pass(20).await;
        world.tag(&volume, GROUP, "g");
        world.tag(&volume, TARGET, &b);
        pass(lasting).await;
        [&a, &b].iter().for_each(|id| world.tag(id, GROUP, "g"));
    }
    pass(200).await;
    world.assert_serves(&volume, &b);
    // IAM denies the tries that are made while the tags are away.
    assert_eq!(world.changes().iter().filter(|call| call.action == "DetachVolume" && call.error.is_none()).count(), 1);
    assert_eq!(world.notices().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn tags_that_are_older_than_the_ledger_move_nothing() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.tag(&volume, TARGET, &b);
    let spare = world.disk().tag("ebs-handoff:format", "xfs").tag("ebs-handoff:mount", "/data").create();
    world.host().tag("ebs-handoff:standby", "true").launch();
    pass(100).await;
    world.take_events();
    world.listen().await;
    pass(600).await;
    world.assert_serves(&volume, &a);
    assert_eq!(world.holder(&spare), None);
}

#[tokio::test(start_paused = true)]
async fn a_tag_that_is_the_first_thing_the_ledger_hears_of_is_followed() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.tag(&volume, TARGET, &b);
    world.listen().await;
    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn enrolling_a_volume_learns_its_layout_and_keeps_it_from_deletion() {
    let world = World::new();
    let (volume, a) = (world.volume().ext4().create(), world.host().launch());
    world.serve(&volume, &a);
    world.delete_on_termination(&volume);
    let root = world.root_volume(&a).unwrap();
    world.listen().await;

    world.tag(&volume, GROUP, "g");
    world.tag(&root, GROUP, "g");
    pass(15).await;

    assert!(!world.deletes_on_termination(&volume) && world.deletes_on_termination(&root));
    assert_eq!(json!(world.reports("adopt")[0].volumes[0].services), json!(["app.service"]));
    pass(3000).await;
    assert_eq!(world.acts(), ["ModifyInstanceAttribute", "acquire"]);
    assert_eq!(world.executions().len(), 2);
    assert!(world.guest(&a, |guest| guest.is_guarded("app")));
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn what_is_none_of_ours_makes_no_execution_and_no_noise() {
    let world = World::new();
    let (stranger, other_stacks) = (world.instance().spot().launch(), world.instance().tag(GROUP, "theirs").launch());
    let volume = world.volume().ext4().tag(GROUP, "theirs").create();
    world.serve(&volume, &other_stacks);
    let bus = world.listen().await;
    world.tag(&volume, TARGET, "none");
    world.reclaim(&stranger, "terminate");
    world.terminate(&other_stacks);
    pass(1800).await;
    assert_eq!(
        (world.executions().len(), world.notices().len(), world.changes().len(), bus.dead_letters().len()),
        (0, 0, 0, 0)
    );
    world.refuses(to_place(&volume, "none"), &["wrong-group"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_senseless_tag_or_event_is_reported_once_with_its_resource_and_cause() {
    let world = World::new();
    let (volume, a, _) = world.usual();
    let bus = world.listen().await;
    world.disturb_events("Tag Change", EventFault::Double);
    world.tag(&volume, TARGET, "the new one");
    world.tag(&a, "ebs-handoff:standby", "perhaps");
    pass(10).await;
    world.raise(
        json!({"version": "0", "id": "1", "source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning",
        "time": "2027-01-01T00:00:00Z", "resources": ["arn:odd"], "detail": {"instance-id": 7}}),
    );
    pass(1800).await;

    let notices: Vec<String> = world.notices().into_iter().map(|notice| notice.message).collect();
    assert_eq!(notices.len(), 3, "{notices:#?}");
    for (resource, cause) in [(&*volume, "\"the new one\""), (&a, "\"perhaps\""), ("arn:odd", "instance-id")] {
        assert!(notices.iter().any(|text| text.contains(resource) && text.contains(cause)), "{notices:#?}");
    }
    assert_eq!(bus.dead_letters().len(), 0);
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn an_aborted_execution_is_recovered_by_itself_and_its_redrive_changes_nothing() {
    for (state, lose_events) in [("Quiesce", false), ("Verify", false), ("Attach", true)] {
        let world = World::new();
        let (volume, a, b) = world.usual();
        world.listen().await;
        if lose_events {
            world.disturb_events("", EventFault::Lose);
        }
        let run = world.machine.start(&to_place(&volume, &b));
        world.until(state).await;
        pass(1).await;
        world.machine.abort(&run);
        pass(300).await;

        world.assert_serves(&volume, &a);
        assert_eq!(world.reports("recover")[0].is("rolled-back").codes(), ["interrupted"]);
        assert_eq!(world.notices().len(), 1);

        let changes = world.changes().len();
        world.machine.redrive(&run);
        world.report(&run).await.is("refused");
        pass(300).await;
        assert_eq!(world.changes().len(), changes);
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn every_report_is_published_and_a_person_hears_only_of_stuck() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    let mut reports = vec![world.send(&volume, &b).await, world.ask(json!({})).await];
    assert_eq!(world.notices().len(), 0);
    world.inject(Calls::to("AttachVolume"), Fault::Error("CustomerKeyHasBeenRevoked"));
    reports.push(world.send(&volume, &a).await);

    let published = world.published();
    assert_eq!(json!(published.iter().map(|event| &event["detail"]).collect::<Vec<_>>()), json!(reports));
    assert!(published.iter().all(|event| event["source"] == "ebs-handoff" && event["detail-type"] == "Handoff Report"));
    let [notice] = &world.notices()[..] else { panic!("{:?}", world.notices()) };
    assert!(notice.subject.contains("stuck") && notice.message.contains(&format!("ebs-handoff recover {volume}")));
}

#[tokio::test(start_paused = true)]
async fn a_report_that_cannot_be_published_is_still_the_executions_result() {
    let world = World::new();
    let (volume, _, b) = world.usual();
    world.inject(Calls::to("PutEvents"), Fault::Fail);
    world.send(&volume, &b).await.is("done");
}

#[tokio::test(start_paused = true)]
async fn a_service_that_was_stopped_by_hand_is_guarded_and_left_stopped() {
    let world = World::new();
    let (volume, a, b) = world.usual();
    world.listen().await;
    world.guest(&a, |guest| guest.stop_service("app"));
    pass(10).await;
    assert!(world.send(&volume, &b).await.is("done").warns("service-left"));
    assert!(!world.runs(&b, "app"));
    assert_eq!([&a, &b].map(|host| world.guest(host, |guest| guest.start_service("app"))), [false, true]);
}

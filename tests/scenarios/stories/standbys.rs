//! A standby is chosen for its fitness, and a failed try counts against that instance.

use sandbox::guest::model::Service;

use super::scaling::{baked, group, in_service, one_member};
use super::world::*;

#[tokio::test(start_paused = true)]
async fn the_standbys_of_another_service_leave_an_orphan_to_its_own() {
    let world = World::new();
    let web = || Service::new("web").writes("/www");
    let (pages, host) = (world.disk().ext4().create(), world.host().launch());
    world.attach(&pages, &host, "/dev/sdf");
    world.mount(&pages, &host, "/www");
    world.service(&host, web().running());
    let (volume, a, _) = world.usual();
    group(&world, || Service::new("web").writes("/www").disabled()).size(0).create();
    world.listen().await;
    world.resize("web", 2);
    pass(200).await;

    world.terminate(&a);
    world.resize("web", 5);
    pass(600).await;
    assert!(world.members("web").iter().all(|(_, state)| state == "InService"));
    assert_eq!((world.lifecycle_actions().len(), world.count("AttachVolume"), world.notices().len()), (5, 0, 0));

    let own = world.host().tag(STANDBY, "true").just_now().prepare(|guest| guest.add_service(baked())).launch();
    pass(200).await;
    world.assert_serves(&volume, &own);
}

#[tokio::test(start_paused = true)]
async fn a_good_standby_gets_the_set_however_many_bad_ones_came_before() {
    for launch_first in [true, false] {
        let world = World::new();
        let group = group(&world, || baked().fails_on_start());
        let (volume, a) = one_member(&world, if launch_first { group.launch_first() } else { group }, app()).await;
        world.replace(&a);
        pass(3600).await;
        assert!(world.count("AttachVolume") > 3);
        let subjects: Vec<String> = world.notices().into_iter().map(|notice| notice.subject).collect();
        assert!(subjects.len() == 2 && subjects[1].contains("orphaned"), "{subjects:?}");

        world.set_template("web", |guest| guest.add_service(baked()));
        if launch_first {
            world.replace(&in_service(&world));
        }
        pass(800).await;

        world.assert_serves(&volume, &in_service(&world));
        world.assert_at_rest();
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_that_is_repaired_gets_the_set() {
    for broken in [Service::new("other"), baked().fails_on_start()] {
        let world = World::new();
        let (volume, a, standby) = world.usual_with(world.host(), broken);
        world.tag(&standby, STANDBY, "true");
        world.listen().await;
        world.terminate(&a);
        pass(500).await;
        world.service(&standby, baked());
        pass(900).await;
        world.assert_serves(&volume, &standby);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unfit_launch_template_costs_few_launches_ever_more_slowly_and_one_alert() {
    let world = World::new();
    let (volume, a) = one_member(&world, group(&world, || Service::new("other")).launch_first(), app()).await;
    let before = world.instances().len();
    world.replace(&a);

    let mut launches = Vec::new();
    for minutes in [2, 8, 50] {
        pass(minutes * 60).await;
        launches.push(world.instances().len() - before);
    }

    assert!(launches[0] <= 3 && launches[1] <= 4 && launches[2] <= 10, "{launches:?}");
    assert!(world.lifecycle_actions().iter().all(|action| !action.timed_out));
    let [notice] = &world.notices()[..] else { panic!("{:?}", world.notices()) };
    assert!(notice.message.contains("app.service"));
    world.assert_serves(&volume, &a);
}

#[tokio::test(start_paused = true)]
async fn a_spot_instance_that_only_stopped_gets_its_volume_back() {
    let world = World::new();
    let (volume, a, _) = world.usual_with(world.host().persistent_spot(), app());
    world.listen().await;
    world.reclaim(&a, "stop");
    pass(400).await;
    assert_eq!((world.state(&a), world.holder(&volume)), ("stopped", None));

    world.start(&a);
    pass(200).await;

    world.assert_serves(&volume, &a);
    world.assert_at_rest();
}

#[tokio::test(start_paused = true)]
async fn a_set_whose_host_ends_under_a_move_that_fails_is_still_an_orphan() {
    let world = World::new();
    let ((volume, a, b), bad) = (world.usual(), world.host().launch());
    world.service(&bad, app().disabled().dies_after(secs(2)));
    world.tag(&b, STANDBY, "true");
    world.listen().await;
    world.silence_agent(&bad);
    let run = world.machine.start(&to_place(&volume, &bad));
    pass(5).await;
    world.terminate(&a);
    pass(85).await;
    world.restore_agent(&bad);

    world.report(&run).await.is("rolled-back");
    pass(300).await;

    world.assert_serves(&volume, &b);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_one_move_left_out_need_not_be_enabled_for_the_next() {
    let world = World::new();
    let (volume, _, b) = world.usual_with(world.host(), app().disabled());
    world.tag(&volume, "ebs-handoff:services", "app");
    world.ask(serde_json::json!({"moves": [{"volume": volume, "to": b, "services": "none"}]})).await.is("done");

    world.send(&volume, &b).await.is("done");

    world.assert_serves(&volume, &b);
}

//! The self-test's clean-up on its unhappy paths. Model guests run no Bash, so the happy one is on `vm` guests.

use sandbox::{Calls, Fault};
use serde_json::json;
use simulation::world::{World, pass};

use super::desk::pipe;

const LINE: &str = "self-test --launch-instances --json";

/// How many instances live and how many volumes exist, once EC2 has caught up.
async fn billed(world: &World) -> (usize, usize) {
    pass(120).await;
    let alive = json!({"Filter": [{"Name": "instance-state-name", "Value": ["pending", "running", "stopped"]}]});
    let count = |action, params, set: &str| world.call("ec2", action, params).unwrap()[set].as_array().unwrap().len();
    (count("DescribeInstances", alive, "reservationSet"), count("DescribeVolumes", json!({}), "volumeSet"))
}

#[tokio::test(start_paused = true)]
async fn it_does_nothing_without_its_flag() {
    let world = World::new();

    assert!(pipe(&world).run("self-test").await.exits(2).err.contains("--launch-instances"));
    assert_eq!(world.calls().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn whatever_fails_it_removes_its_own_and_nothing_else() {
    for (action, fault, says, removed) in [
        ("RunInstances", Fault::Deny, "RunInstances", 0),
        ("RunInstances", Fault::LoseReply, "RunInstances", 2),
        ("CreateVolume", Fault::Deny, "CreateVolume", 2),
        ("CreateVolume", Fault::LoseReply, "CreateVolume", 3),
        ("SendCommand", Fault::Error("InvalidInstanceId"), "--instance-profile", 4),
        ("SendCommand", Fault::Deny, "SendCommand", 4),
    ] {
        let world = World::new();
        world.usual();
        let before = billed(&world).await;
        world.inject(Calls::to(action), fault);

        let verdict = pipe(&world).run(LINE).await.exits(1).json();

        assert!(verdict["error"].as_str().unwrap().contains(says), "{verdict}");
        assert_eq!(
            (verdict["removed"].as_array().unwrap().len(), &verdict["left"]),
            (removed, &json!([])),
            "{verdict}"
        );
        assert_eq!(billed(&world).await, before, "{action} {fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ctrl_c_cleans_up_even_in_the_midst_of_the_launch() {
    for after_ms in [150, 8000] {
        let world = World::new();

        let moment = tokio::time::sleep(std::time::Duration::from_millis(after_ms));
        let verdict = pipe(&world).interrupted(LINE, moment).await.exits(130).json();

        assert_eq!(verdict["removed"].as_array().unwrap().len(), 4, "{verdict}");
        assert_eq!(billed(&world).await, (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn what_could_not_be_removed_is_named_and_a_later_clean_up_removes_it() {
    let world = World::new();
    world.inject(Calls::to("SendCommand"), Fault::Deny);
    world.inject(Calls::to("TerminateInstances"), Fault::Deny);

    let ran = pipe(&world).run("self-test --launch-instances").await.exits(1);

    insta::assert_snapshot!(ran.shown());
    assert_eq!(billed(&world).await, (2, 2));
    world.heal();
    world.host().launch();
    pipe(&world).run("self-test --clean-up").await.exits(0);
    assert_eq!(billed(&world).await, (1, 1));
}

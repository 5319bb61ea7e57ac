use sandbox::guest::model::{Holder, Service};
use sandbox::{ACQUIRE, Calls, Fault, Fleet};

use crate::support::*;

#[track_caller]
fn assert_broken(fleet: &Fleet, words: &str) {
    let broken = fleet.verdict().broken;
    assert!(matches!(&broken[..], [only] if only.to_string().contains(words)), "{broken:?}");
}

#[tokio::test(start_paused = true)]
async fn it_catches_a_detach_under_a_live_file_system() {
    let (fleet, _, volume) = serving("m5.large");
    detach(&fleet, &volume, "").unwrap();
    assert_broken(&fleet, "under a live file system");
    assert!(fleet.contents(&volume).lost() > 0);
}

#[tokio::test(start_paused = true)]
async fn a_successful_umount_does_not_fool_it() {
    let (fleet, instance, volume) = serving("m5.large");
    fleet.guest(&instance, |guest| guest.hold(Holder::namespace("/data")));
    let_go(&fleet, &instance);
    detach(&fleet, &volume, "").unwrap();
    assert_broken(&fleet, "under a live file system");
}

#[tokio::test(start_paused = true)]
async fn a_hibernated_instance_still_has_its_file_system() {
    let (fleet, instance, volume) = serving("m5.large");
    fleet.hibernate(&instance);
    wait(60).await;
    assert_eq!(fleet.state(&instance), "stopped");
    detach(&fleet, &volume, "").unwrap();
    assert_broken(&fleet, "under a live file system");
}

#[tokio::test(start_paused = true)]
async fn it_catches_a_mount_under_a_detach_that_is_still_armed() {
    let (fleet, instance, volume) = serving("m5.large");
    let_go(&fleet, &instance);
    fleet.inject(Calls::to("DetachVolume"), Fault::HungDetach);
    detach(&fleet, &volume, "").unwrap();
    fleet.mount(&volume, &instance, "/data");
    assert!(fleet.verdict().broken.is_empty());
    fleet.finish_detach(&volume);
    assert_broken(&fleet, "under a live file system");
}

#[tokio::test(start_paused = true)]
async fn a_forced_detach_is_recorded_apart() {
    let (fleet, _, volume) = serving("m5.large");
    detach(&fleet, &volume, "&Force=true").unwrap();
    wait(10).await;
    assert!(fleet.verdict().broken.is_empty());
    assert_eq!(fleet.verdict().forced, [volume]);
}

#[tokio::test(start_paused = true)]
async fn it_catches_a_second_writer() {
    let fleet = Fleet::in_process(1);
    let volume = fleet.volume().multi_attach().ext4().create();
    for instance in [fleet.instance().launch(), fleet.instance().launch()] {
        attach(&fleet, &volume, &instance, "/dev/sdf").unwrap();
        wait(4).await;
        assert!(fleet.verdict().broken.is_empty());
        fleet.mount(&volume, &instance, "/data");
    }
    assert_broken(&fleet, "two writers");
}

#[tokio::test(start_paused = true)]
async fn it_catches_data_deleted_by_termination() {
    let (fleet, instance, volume) = serving("m5.large");
    fleet.delete_on_termination(&volume);
    fleet.terminate(&instance);
    wait(60).await;
    assert_broken(&fleet, "deleted by the termination");
}

#[tokio::test(start_paused = true)]
async fn it_catches_a_format_of_a_volume_that_only_looks_blank() {
    let (fleet, instance, volume) = serving("m5.large");
    let_go(&fleet, &instance);
    fleet.contents(&volume).read_as_zeros(true);
    let orders = fence(&instance, &volume, 1) + &format!("format volume={volume} type=xfs uuid=new\n");
    send_command(&fleet, &instance, ACQUIRE, &orders).unwrap();
    wait(5).await;
    assert_broken(&fleet, "was formatted");
}

#[tokio::test(start_paused = true)]
async fn it_catches_a_service_that_starts_on_the_bare_mount_point() {
    let (fleet, instance, volume) = serving("m5.large");
    let_go(&fleet, &instance);
    detach(&fleet, &volume, "").unwrap();
    fleet.reboot(&instance);
    wait(60).await;
    assert_broken(&fleet, "app.service started on the bare /data");
}

#[tokio::test(start_paused = true)]
async fn it_times_the_outage_of_a_clean_move() {
    let (fleet, source, volume) = serving("m5.large");
    let target = fleet.instance().launch();
    let_go(&fleet, &source);
    detach(&fleet, &volume, "").unwrap();
    wait(10).await;
    attach(&fleet, &volume, &target, "/dev/sdf").unwrap();
    wait(4).await;
    fleet.mount(&volume, &target, "/data");
    fleet.service(&target, Service::new("app").writes("/data").running());

    let verdict = fleet.verdict();
    assert!(verdict.broken.is_empty());
    let outages: Vec<_> = verdict.outages.into_iter().map(|outage| (outage.from, outage.to, outage.length)).collect();
    assert_eq!(outages, [(source, target, secs(14))]);
}

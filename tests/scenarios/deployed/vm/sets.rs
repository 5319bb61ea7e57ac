//! A service on two volumes that have no `set` tag.

use sandbox::serve::GuestKind;

use super::world::Host;
use crate::deployed::account::{Account, eventually};

#[test]
fn the_holder_is_guarded_and_both_volumes_move_onto_a_target_whose_service_was_running() {
    let account = Account::open(GuestKind::Vm);
    let [source, target] = Host::launch(&account);
    for host in [&source, &target] {
        host.install_writer();
        host.sh(r"mkdir -p /data /wal /etc/systemd/system/writer.service.d
            printf '[Service]\nWorkingDirectory=/wal\n' >/etc/systemd/system/writer.service.d/wal.conf
            systemctl daemon-reload");
    }
    let [data, wal] =
        [("/dev/sdf", "/data"), ("/dev/sdg", "/wal")].map(|(device, path)| source.new_volume(device, path, "nofail"));
    [&source, &target].iter().for_each(|host| drop(host.sh("systemctl start writer")));
    source.see_writing();

    account.execute(&serde_json::json!({"adopt": {"instance": source.id}}));
    let guards = || source.sh("ls /etc/systemd/system/writer.service.d").matches("ebs-handoff").count();
    eventually("the holder's guards", || (guards() == 2).then_some(()));
    assert!(source.is_active("writer"));

    let report = account.handoff(&["move", &wal, "--to", &target.id, "--json"]).exits(0).json();

    assert!(report["warnings"].to_string().contains(&format!("{data} comes along")), "{report:#}");
    assert!(report["steps"].to_string().contains("where it runs without its volume"), "{report:#}");
    target.see_writing();
    target.sh("mountpoint /data; mountpoint /wal; test /proc/$(systemctl show -P MainPID writer)/cwd -ef /wal");
    source.try_sh("systemctl start writer").exits(1);
}

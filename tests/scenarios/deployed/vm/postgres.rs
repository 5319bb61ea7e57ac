//! A real database, with its data and its WAL on two volumes, moves under load.

use sandbox::serve::GuestKind;

use super::world::Host;
use crate::deployed::account::{Account, eventually};

const UNIT: &str = "postgresql@15-main";
const DATA: &str = "/var/lib/postgresql";

#[track_caller]
fn count(host: &Host) -> u64 {
    let script = "for _ in {1..60}; do
            runuser -u postgres -- psql -Atc 'select count(*) from pgbench_history' 2>/dev/null && exit
            sleep 2
        done
        journalctl --no-pager -b -o short-monotonic -t systemd -p warning
        tail /var/log/postgresql/*.log
        exit 1";
    host.sh(script).trim().parse().unwrap()
}

#[test]
fn postgresql_moves_under_load_with_no_committed_transaction_lost_and_both_hosts_reboot() {
    let account = Account::open(GuestKind::Vm);
    let [source, target] = Host::launch(&account);
    source.sh(&format!("mv {DATA} /var/tmp/cluster"));
    let data = source.new_volume("/dev/sdf", DATA, "noatime");
    let wal = source.new_volume("/dev/sdg", "/srv/wal", "noatime");
    for volume in [&data, &wal] {
        account.fleet.tag(volume, "ebs-handoff:set", "db");
    }
    source.sh(&format!(
        "cp -a /var/tmp/cluster/. {DATA}
        mv {DATA}/15/main/pg_wal /srv/wal/
        ln -s /srv/wal/pg_wal {DATA}/15/main/pg_wal
        systemctl enable --now {UNIT}
        cd /tmp
        runuser -u postgres -- pgbench --initialize --init-steps=dtGp --quiet
        systemd-run --uid postgres --unit load --working-directory /tmp pgbench --client 2 --time 900 --log --log-prefix committed"
    ));
    target.sh(&format!("systemctl enable {UNIT}"));
    eventually("some load", || (count(&source) > 20).then_some(()));

    let report = account.handoff(&["move", &data, "--to", &target.id, "--json"]).exits(0).json();

    // pgbench logs a transaction once its commit is acknowledged, and ends when the server has gone.
    source.sh("while systemctl is-active --quiet load; do sleep 1; done");
    let committed: u64 = source.sh("cat /tmp/committed.* | wc -l").trim().parse().unwrap();
    let stored = count(&target);
    // Each client may have had one commit whose acknowledgement was cut off.
    assert!(committed > 20 && (committed..=committed + 2).contains(&stored), "{committed} committed, {stored} stored");
    for volume in report["volumes"].as_array().unwrap() {
        assert_eq!((&volume["now"], &volume["release"]), (&target.id.as_str().into(), &"clean".into()), "{report:#}");
    }

    let boots = [&source, &target].map(|host| host.sh("cat /proc/sys/kernel/random/boot_id"));
    [&source, &target].iter().for_each(|host| account.fleet.reboot(&host.id));
    for (host, boot) in [&source, &target].iter().zip(boots) {
        eventually("a new boot", || (host.sh("cat /proc/sys/kernel/random/boot_id") != boot).then_some(()));
        host.try_sh("systemctl is-system-running --wait");
        assert!(host.is_active("multi-user.target"));
    }
    assert_eq!(count(&target), stored);
    assert!(!source.is_active(UNIT));
    source.try_sh(&format!("systemctl start {UNIT}")).exits(1);
    assert_eq!(source.sh(&format!("ls -A {DATA}")), "");
}

//! Everything that keeps a file system alive.

use super::host::Host;

#[test]
fn a_private_namespace_holds_the_disk_until_its_unit_stops() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh("systemd-run -q -u t-copy -p Type=exec -p PrivateTmp=1 -p ProtectSystem=strict sleep 999
        systemd-run -q -u t-private unshare -m sh -c 'touch /t/ready; exec sleep 999'; eventually test -e /t/ready");
    let seen = host.inspect(&volume.order());
    seen.says("holder unit=t-private.service main=1", "how", "mount namespace");
    assert_eq!(seen.all("holder").len(), 1, "{seen}");

    let reply = host.release(&format!("{}end unit=t-private.service", volume.order())).fails("held");
    reply.lacks("released");
    reply.has("holder unit=t-private.service");
    reply.has("unit name=t-private.service active=1 transient=1");
    host.sh("if mountpoint /t/data; then exit 1; fi");
    assert!(host.is_live(&volume));
    host.let_go(&[&volume], "stop unit=t-private.service");
}

#[test]
fn strays_are_named_and_ended_but_never_a_main_process() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh(r#"cp /bin/sleep /t/data/nap
        systemd-run -q -u t-cron sh -c '(trap "" TERM; cd /t/data; touch /t/1; exec sleep 999) & exec sleep 999'
        systemd-run -q --scope -u t-login /t/data/nap 999 &
        systemd-run -q -u t-socket perl -MSocket -e \
            'socket S, AF_UNIX, SOCK_STREAM, 0; bind S, pack_sockaddr_un "/t/data/socket"; sleep 999'
        eventually test -e /t/1 -a -e /t/data/socket; eventually pgrep -x nap"#);
    let seen = host.inspect(&volume.order());
    seen.has("holder unit=t-cron.service main= count=1 how=working%20directory%20/t/data");
    seen.has("holder unit=t-login.scope command=nap how=mapped%20file%20/t/data/nap");
    seen.has("holder unit=t-socket.service main=1");

    host.let_go(
        &[&volume],
        "limit stop=3\nend unit=t-cron.service\nend unit=t-login.scope\nstop unit=t-socket.service",
    );
    host.sh("systemctl is-active t-cron");
}

#[test]
fn a_user_of_the_directory_under_a_vanished_mount_is_not_signalled() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh("umount /t/data; cd /t/data; systemd-run -q --scope -u t-login sleep 986 &
        eventually pgrep -fx '/usr/bin/sleep 986'");
    host.let_go(&[&volume], "end unit=t-login.scope");
    host.sh("pgrep -fx '/usr/bin/sleep 986'");
}

#[test]
fn holders_that_are_no_process_are_named() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh("cd /t/data; fallocate -l 8M swap; truncate -s 8M image; chmod 600 swap
        mkswap -q swap; swapon swap; losetup /dev/loop0 image
        mkdir -p lower upper work /t/merged /t/pins
        mount -t overlay -o lowerdir=$PWD/lower,upperdir=$PWD/upper,workdir=$PWD/work overlay /t/merged
        mount -t tmpfs --make-private pins /t/pins; touch /t/pins/one; unshare --mount=/t/pins/one true
        mount -t nfsd nfsd /proc/fs/nfsd; exportfs -i 127.0.0.1:/t/data");
    let reply = host.release(&volume.order()).fails("held");
    for how in
        ["swap on /t/data/swap", "/dev/loop0", "overlay mount at /t/merged", "pinned at /t/pins/one", "NFS export"]
    {
        reply.says("holder unit=", "how", how);
    }
    host.sh("swapoff /t/data/swap; losetup -D; exportfs -ua; umount /t/merged /t/pins/one /proc/fs/nfsd");
    host.let_go(&[&volume], "");
}

#[test]
fn a_lazy_unmount_or_a_raw_reader_is_no_release() {
    let Some(mut host) = Host::take() else { return };
    let (lazy, raw) = (host.mounted("/t/data"), host.blank());
    host.sh(&format!(
        "systemd-run -q -u t-lazy -p Type=exec -p StandardOutput=file:/t/data/log sleep 999; umount -l /t/data
        systemd-run -q -u t-raw -p Type=exec -p StandardInput=file:{} sleep 999",
        raw.dev
    ));
    let reply = host.release(&(lazy.order() + &raw.order())).fails("held");
    reply.lacks("released");
    reply.has(&format!("holder volumes={} unit=t-lazy.service", lazy.id));
    reply.has(&format!("holder volumes={} unit=t-raw.service", raw.id));
    host.let_go(&[&lazy, &raw], "stop unit=t-lazy.service\nstop unit=t-raw.service");
}

#[test]
fn too_many_holders_are_cut_short() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh(r#"printf -v directory '/t/data/%200s' ''; mkdir "$directory"; cd "$directory"
        for scope in /sys/fs/cgroup/t.slice/t-{1..60}.scope; do
            mkdir -p $scope; sleep 999 & echo $! >$scope/cgroup.procs
        done"#);
    let seen = host.inspect(&volume.order());
    seen.has("end cut=1");
    seen.has("holder command=sleep");
    host.sh("echo 1 >/sys/fs/cgroup/t.slice/cgroup.kill; eventually umount /t/data");
}

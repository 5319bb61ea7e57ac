//! Services, their triggers and guards, and the users' hooks.

use super::host::{Host, ROOT_FSTAB, escaped};

/// A service that keeps `/t/data/log` open.
pub const WRITER: &str = r#"unit t-app.service '[Service]\nExecStart=/bin/sh -c "echo up >>/t/data/log; exec sleep 999 >>/t/data/log"' \
    'Restart=always\n[Install]\nWantedBy=multi-user.target'
    systemctl daemon-reload
"#;

#[test]
fn a_service_leaves_with_its_volume_and_comes_back() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    let (id, line) = (&volume.id, escaped(&volume.line("/t/data")));
    host.sh(&format!("{WRITER} systemctl start t-app; eventually test -s /t/data/log"));

    let seen = host.inspect(&format!(
        "{}path path=/t/data\nunit name=t-none.service\nneed name=xfs\nneed name=nofs",
        volume.order()
    ));
    seen.has(&format!("disk volume={id} blank= free= members={id} needs="));
    let fs = seen.has(&format!("filesystem volumes={id} uuid={} type=ext4 grow=", volume.uuid)).text("id");
    seen.has(&format!("mount fs={fs} path=/t/data root=/"));
    seen.has(&format!("entry number=2 text={line} path=/t/data pass=2 fs={fs} absent="));
    seen.has(&format!("holder volumes={id} unit=t-app.service main=1 count=1 how=open%20file%20/t/data/log"));
    seen.has("unit name=t-app.service exists=1 active=1 enabled=");
    seen.has("unit name=t-none.service exists=");
    seen.has(&format!("path path=/t/data real=/t/data fs={fs} entries=2"));
    seen.has("lack name=nofs");
    assert_eq!((seen.all("holder").len(), seen.all("lack").len()), (1, 1), "{seen}");
    assert!(host.is_live(&volume));

    let guard = format!("guard unit=t-app.service volume={id} paths=/t/data");
    let reply = host
        .let_go(&[&volume], &format!("{guard}\ndrop text={line}\nstop unit=t-app.service\nstop unit=t-none.service"));
    reply.has("mark name=aside");
    reply.has("mark name=stopping");
    assert_eq!(host.sh("if systemctl start t-app; then exit 1; fi; ls /t/data; cat /etc/fstab"), ROOT_FSTAB);
    let seen = host.inspect(&volume.order());
    seen.has("disk free=1");
    seen.has(&guard);

    host.replug(&[&volume]);
    let mount = volume.mount("ext4", "/t/data");
    let orders = format!(
        "{}{mount} options=noatime%2Cnofail\nadd text={line}\n{guard}\nstart unit=t-app.service",
        volume.order()
    );
    host.acquire(&orders).succeeds().has("mark name=started");
    let state = host.sh("cat /t/data/log /etc/fstab; findmnt -no OPTIONS /t/data");
    assert_eq!(state, format!("up\nup\n{ROOT_FSTAB}{}\nrw,noatime\n", volume.line("/t/data")));
}

#[test]
fn triggers_and_dependents_are_reported_and_triggers_stop_first() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh(&format!(
        r#"unit t-app.timer '[Timer]\nOnUnitInactiveSec=10ms\nAccuracySec=1ms'
        unit t-app.socket '[Socket]\nListenStream=/run/t-app.socket'
        unit t-web.service '[Unit]\nRequiresMountsFor=/t/data\n[Service]\nUser=nobody\nExecStart=/bin/sleep 999'
        unit t-top.service '[Unit]\nRequires=t-web.service\n[Service]\nExecStart=/bin/sleep 999'
        unit t-tail.service '[Unit]\nPartOf=t-app.service\n[Service]\nExecStart=/bin/sleep 999'
        {WRITER} systemctl start t-app.socket t-app.timer t-app t-top t-tail; eventually test -s /t/data/log"#
    ));
    let seen = host.inspect(&volume.order());
    let mut triggers = seen.has("unit name=t-app.service").list("triggers");
    triggers.sort();
    assert_eq!(triggers, ["t-app.socket", "t-app.timer"]);
    seen.has("unit name=t-app.timer active=1");
    seen.has(&format!("dependent volumes={} unit=t-top.service", volume.id));
    seen.has("dependent unit=t-tail.service");
    seen.has("unit name=t-web.service user=nobody uid=65534");

    host.let_go(
        &[&volume],
        "stop unit=t-app.service\nstop unit=t-app.timer\nstop unit=t-app.socket\nstop unit=t-web.service",
    );
    assert_eq!(host.sh("ls /t/data; systemctl is-active t-app || true"), "inactive\n");
    let mount = volume.mount("ext4", "/t/data");
    host.acquire(&format!("{}{mount}\nstart unit=t-app.service\nstart unit=t-app.socket", volume.order())).succeeds();
    assert_eq!(host.sh("systemctl is-active t-app t-app.socket t-app.timer"), "active\nactive\ninactive\n");
}

#[test]
fn a_service_on_the_bare_directory_is_restarted_on_the_volume_and_its_files_stay() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.ext4();
    host.sh(&format!(
        "mkdir /t/data; ln -s data /t/link; {WRITER} systemctl start t-app; eventually test -s /t/data/log
        mkdir /run/cloud-init; touch /run/cloud-init/status.json
        systemd-run -q --no-block -u cloud-final -p Type=oneshot sleep 999"
    ));
    let seen = host.inspect("path path=/t/link\npath path=/t/link/new/deep\npath path=/t/data/log");
    seen.has("host booting=1");
    seen.has("path path=/t/link real=/t/data entries=1 mounted= file= users=t-app.service");
    seen.has("unit name=t-app.service active=1");
    // To a process with a mount namespace of its own, that path is another directory.
    host.sh(r#"mkdir /t/other; touch /t/other/file
        systemd-run -q -u t-private -p TemporaryFileSystem=/t/other sh -c 'exec sleep 999 >/t/other/log'
        eventually test -e /proc/$(systemctl show -P MainPID t-private)/root/t/other/log"#);
    host.inspect("path path=/t/other").has("path path=/t/other entries=1 users=");
    seen.has("path real=/t/data/new/deep");
    seen.has("path path=/t/data/log file=1");
    host.sh("systemctl stop cloud-final; rm -r /run/cloud-init");

    let mount = volume.mount("ext4", "/t/data");
    host.acquire(&format!("{}{mount}\nstop unit=t-app.service\nstart unit=t-app.service", volume.order())).succeeds();
    assert_eq!(host.sh("cat /t/data/log; systemctl stop t-app; umount /t/data; cat /t/data/log"), "up\nup\n");
}

#[test]
fn a_service_that_dies_or_will_not_stop_is_reported_with_its_log() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh(
        r#"unit t-dies.service '[Service]\nRestart=always\nExecStart=/bin/sh -c "echo bad config; sleep 2; exit 1"'
        unit t-once.service '[Service]\nType=oneshot\nExecStart=/bin/true'
        unit t-slow.service '[Service]\nExecStart=/bin/sleep 999\nKillSignal=SIGCONT'
        systemctl daemon-reload; systemctl start t-slow"#,
    );
    let reply = host.acquire("start unit=t-once.service\nstart unit=t-dies.service").fails("service-failed");
    reply.says("failed", "message", "t-dies.service");
    reply.says("failed", "log", "bad config");

    host.release(&format!("{}limit stop=1\nstop unit=t-slow.service", volume.order()))
        .fails("stop-failed")
        .lacks("released");
    host.sh("mountpoint /t/data; systemctl kill -s KILL t-slow");
}

#[test]
fn hooks_run_and_can_fail_a_step() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh("hook before-release 'echo not now; exit 3'");
    let drop = format!("{}drop text={}", volume.order(), escaped(&volume.line("/t/data")));
    host.release(&drop).fails("hook-failed").says("failed", "log", "not now");
    host.sh("mountpoint /t/data; grep /t/data /etc/fstab
        hook after-acquire 'echo $EBS_HANDOFF_VOLUMES $EBS_HANDOFF_MOUNTS >/t/told'
        hook healthy '[ -e /t/tried ] || { touch /t/tried; false; }'");

    let orders = volume.order() + &volume.mount("ext4", "/t/data");
    host.acquire(&orders).succeeds();
    assert_eq!(host.sh("cat /t/told; hook healthy 'echo no quorum; false'"), format!("{} /t/data\n", volume.id));
    host.acquire(&format!("limit start=3\n{orders}")).fails("unhealthy").says("failed", "log", "no quorum");
    host.sh("hook healthy 'umount /t/data'");
    host.acquire(&orders).fails("mount-lost").has("failed subject=/t/data");
}

#[test]
fn a_hook_that_hangs_is_cut_short_by_the_deadline_and_can_then_be_skipped() {
    let Some(mut host) = Host::take() else { return };
    let (volume, never_came) = (host.mounted("/t/data"), host.unplugged());
    let now: u64 = host.sh("hook before-release 'sleep 40; touch /t/finished'; date +%s").trim().parse().unwrap();

    host.release(&format!("limit stop=300 stop_by={}\n{}", now + 9, volume.order())).fails("hook-failed");
    host.sh("mountpoint /t/data; hook before-release 'touch /t/finished'");

    let reply = host.let_go(&[&volume], &format!("skip-hook\n{}", never_came.order()));
    reply.has(&format!("released volume={} absent=", volume.id));
    reply.has(&format!("released volume={} absent=1", never_came.id));
    host.sh("test ! -e /t/finished");
}

#[test]
fn odd_names_stay_text() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.ext4();
    let path = r#"/t/a b'"$(touch pwned)`id`\040%n*&é\"#;
    host.sh(r"unit t-app.service '[Service]\nExecStart=/bin/sleep 999'");
    let guard = format!("guard unit=t-app.service volume={} paths={}", volume.id, escaped(path));
    let line = escaped(&volume.line(&path.replace('\\', "\\134").replace(' ', "\\040")));
    let mount = volume.mount("ext4", path);
    host.acquire(&format!("{}{mount}\nadd text={line}\n{guard}\nstart unit=t-app.service", volume.order())).succeeds();

    let seen =
        host.inspect(&format!("{}unit name={}\nunit name=%2A.service", volume.order(), escaped("$(touch pwned)\n]")));
    assert_eq!(seen.has("mount").text("path"), path);
    assert_eq!(seen.has("entry").text("path"), path);
    seen.has(&guard);
    seen.has("dependent unit=t-app.service");
    assert_eq!(seen.all("unit exists=").len(), 2, "{seen}");

    host.release("stop unit=%2A.service").fails("bad-orders");
    host.acquire(&volume.mount("ext4", "/t/new\nline")).fails("bad-orders");
    host.let_go(&[&volume], &format!("drop text={line}\nstop unit=t-app.service"));
    assert_eq!(host.sh("if systemctl start t-app; then exit 1; fi; test ! -e /pwned; ls /t"), "");
}

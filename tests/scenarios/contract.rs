//! One set of stories for both kinds of guest, so that what the scenarios show on model guests holds for the real Bash.
//!
//! The stories follow one volume on one host, each starting where the last ended, because a boot is slow.

use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::*;
use sandbox::guest::model::{Holder, Model, Service};
use sandbox::guest::record::{Record, of_kind};
use sandbox::{ACQUIRE, Fleet, INSPECT, RELEASE};
use serde_json::{Value, json};

const UUID: &str = "0b5e55ed-0000-4000-a000-00000000c0de";
const OTHER_UUID: &str = "0b5e55ed-0000-4000-a000-000000000bad";
const APP: &str = "app.service";
const STRAY: &str = "stray.scope";

#[tokio::test(start_paused = true)]
async fn a_model_guest_keeps_the_contract() {
    tell_the_stories(Fleet::in_process(1), false).await;
}

mod linux {
    use sandbox::guest::vm::Vm;
    use sandbox::serve::Paths;
    use sandbox::{Clock, Config, Guests, Latencies};

    use super::*;

    #[tokio::test]
    async fn a_vm_guest_keeps_the_contract() {
        let Some(image) = crate::linux::vm_image() else { return };
        let (paths, directory) = (Paths::find().unwrap(), tempfile::tempdir().unwrap());
        let work = directory.path().join("guest");
        let fleet = Fleet::new(Config {
            clock: Clock::Real,
            seed: 1,
            latencies: Latencies::quick(),
            guests: Guests::Custom(Box::new(move |_| Ok(Box::new(Vm::new(&image, &work)?)))),
            directory: Some(directory.path().into()),
        });
        for (name, file) in [(INSPECT, "inspect"), (RELEASE, "release"), (ACQUIRE, "acquire")] {
            let content = std::fs::read_to_string(paths.root.join(format!("infra/documents/{file}.yaml"))).unwrap();
            fleet.register_document(name, &content).unwrap();
        }
        tell_the_stories(fleet, true).await;
    }
}

async fn tell_the_stories(fleet: Fleet, real: bool) {
    let (instance, volume) = (fleet.instance().just_now().launch(), fleet.volume().size(1).create());
    fleet.attach(&volume, &instance, "/dev/sdf");
    let host = &mut Host { fleet, real, instance, volume, sequence: 0 };
    install_services(host).await;
    let fstab = host.fstab().await;

    a_new_disk_is_blank_and_free(host).await;
    acquire_puts_it_into_service(host).await;
    a_reboot_brings_it_all_back(host).await;
    acquire_will_not_take_one_file_system_for_another(host).await;
    the_fence_turns_away_what_is_old_or_late(host).await;
    release_names_what_holds_the_disk_until_it_may_end_it(host).await;
    assert_eq!(host.fstab().await, fstab);
    a_guarded_service_does_not_start_on_the_bare_directory(host).await;
    a_service_that_dies_fails_the_acquire(host).await;
    an_unmount_is_no_proof_for_the_guest_or_the_referee(host).await;
}

async fn install_services(host: &Host) {
    let model = |guest: &mut Model| {
        guest.add_service(Service::new("app").writes("/data"));
        guest.add_service(Service::new("flaky").disabled().dies_after(Duration::from_secs(2)));
        guest.lack("mkfs.none");
    };
    let script = r#"systemctl is-system-running --wait || true
        cd /etc/systemd/system
        printf '%s\n' '[Service]' 'ExecStart=sh -c "exec sleep infinity >>/data/lines"' \
            '[Install]' WantedBy=multi-user.target >app.service
        printf '%s\n' '[Service]' 'ExecStart=sh -c "sleep 2; exit 1"' >flaky.service
        systemctl enable app"#;
    host.arrange(model, script).await;
}

async fn a_new_disk_is_blank_and_free(host: &Host) {
    let absent = Record::new("volume").with("id", "vol-00000000000000000").with("device", "/dev/sdg");
    let need = |name| Record::new("need").with("name", name);
    let reply = host.inspect(&[absent, unit_named("none.service"), need("ext4"), need("mkfs.none")]).await;
    reply.has("disk", &[("volume", &host.volume), ("blank", "1"), ("free", "1"), ("members", &host.volume)]);
    reply.has("disk", &[("unsigned", "1")]);
    reply.has("nodisk", &[("volume", "vol-00000000000000000")]);
    reply.has("path", &[("path", "/data"), ("real", "/data"), ("mounted", ""), ("file", "")]);
    reply.has("unit", &[("name", APP), ("exists", "1"), ("enabled", "1"), ("active", "")]);
    reply.has("unit", &[("name", "none.service"), ("exists", "")]);
    assert_eq!(reply.all("lack", "name"), ["mkfs.none"]);
    reply.has_none(&["filesystem", "mount", "entry", "holder", "guard", "twin", "failed"]);
}

async fn acquire_puts_it_into_service(host: &mut Host) {
    let guard = Record::new("guard").with("unit", APP).with("volume", &host.volume).with("paths", "/data");
    let add = Record::new("add").with("text", fstab_line()).with("number", 1);
    let orders = [host.disk(), host.format(UUID), host.mount(UUID), add, guard, order("start", APP)];
    let reply = host.command(ACQUIRE, &orders).await;
    reply.has_none(&["failed"]);
    reply.has("mark", &[("name", "started")]);
    assert_in_service(host).await;
}

/// Gives the boot id.
async fn assert_in_service(host: &Host) -> String {
    let (reply, volume) = (host.inspect(&[]).await, &host.volume);
    let name = &reply.has("filesystem", &[("volumes", volume), ("uuid", UUID), ("type", "ext4")]).text("id");
    reply.has("disk", &[("name", name), ("blank", ""), ("free", "")]);
    let options = reply.has("mount", &[("fs", name), ("path", "/data"), ("root", "/")]).text("options");
    assert!(options.starts_with("rw,") && options.contains("noatime") && !options.contains("nofail"), "{options}");
    reply.has("entry", &[("number", "1"), ("text", &fstab_line()), ("fs", name), ("pass", "2"), ("absent", "")]);
    reply.has("path", &[("mounted", &format!("/dev/{name}")), ("fs", name)]);
    reply.has("holder", &[("volumes", volume), ("unit", APP), ("main", "1"), ("how", "open file /data/lines")]);
    reply.has("dependent", &[("volumes", volume), ("unit", APP)]);
    reply.has("unit", &[("name", APP), ("active", "1")]);
    reply.has("guard", &[("unit", APP), ("volume", volume), ("paths", "/data")]);
    reply.has("host", &[]).text("boot")
}

async fn a_reboot_brings_it_all_back(host: &Host) {
    let before = host.inspect(&[]).await.has("host", &[]).text("boot");
    host.fleet.reboot(&host.instance);
    host.arrange(|_| (), "systemctl is-system-running --wait || true").await;
    assert_ne!(assert_in_service(host).await, before);
}

async fn acquire_will_not_take_one_file_system_for_another(host: &mut Host) {
    host.command(ACQUIRE, &[host.disk(), host.format(OTHER_UUID)]).await.failed("not-blank");
    host.command(ACQUIRE, &[host.disk(), host.mount(OTHER_UUID)]).await.failed("wrong-filesystem");
}

async fn the_fence_turns_away_what_is_old_or_late(host: &mut Host) {
    let barrier = host.command(RELEASE, &[]).await;
    barrier.has_none(&["failed"]);
    let stop = |sequence, seconds_left| [host.fence(sequence, seconds_left), order("stop", APP)];
    host.send(RELEASE, &stop(host.sequence - 1, 600)).await.failed("fenced");
    host.send(RELEASE, &stop(host.sequence + 1, -600)).await.failed("expired");
    assert_eq!(host.send(RELEASE, &stop(host.sequence, 600)).await.0, barrier.0);
    assert_in_service(host).await;
}

async fn release_names_what_holds_the_disk_until_it_may_end_it(host: &mut Host) {
    let stray = |guest: &mut Model| guest.hold(Holder::process("sleep", "/data").unit(STRAY));
    host.arrange(stray, &in_stray_scope("sh -c 'cd /data; exec sleep infinity'")).await;
    let mut orders = vec![host.disk(), Record::new("drop").with("text", fstab_line()), order("stop", APP)];
    let reply = host.command(RELEASE, &orders).await;
    reply.failed("held");
    reply.has("holder", &[("unit", STRAY), ("command", "sleep"), ("main", ""), ("count", "1")]);
    reply.has("unit", &[("name", STRAY), ("active", "1"), ("transient", "1")]);
    assert_eq!(reply.all("holder", "unit"), [STRAY]);
    assert_eq!(reply.all("mark", "name"), ["aside", "stopping"]);
    reply.has_none(&["released"]);

    orders.push(order("end", STRAY));
    host.command(RELEASE, &orders).await.has("released", &[("volume", &host.volume)]);
    assert_eq!(
        host.ask(|guest| guest.has_directory("/data").to_string(), "test -e /data || printf false").await,
        "false"
    );
}

async fn a_guarded_service_does_not_start_on_the_bare_directory(host: &mut Host) {
    host.command(ACQUIRE, &[order("start", APP)]).await.failed("service-failed");
    let reply = host.inspect(&[]).await;
    reply.has("disk", &[("free", "1"), ("blank", "")]);
    reply.has("unit", &[("name", APP), ("active", "")]);
    reply.has_none(&["mount", "entry", "holder", "dependent"]);
}

async fn a_service_that_dies_fails_the_acquire(host: &mut Host) {
    let reply = host.command(ACQUIRE, &[host.disk(), host.mount(UUID), order("start", "flaky.service")]).await;
    assert!(reply.failed("service-failed").text("log").contains("flaky.service"), "{reply}");
}

async fn an_unmount_is_no_proof_for_the_guest_or_the_referee(host: &mut Host) {
    let namespace = |guest: &mut Model| guest.hold(Holder::namespace("/data").unit(STRAY));
    host.arrange(namespace, &in_stray_scope("unshare --mount sleep infinity")).await;
    let reply = host.command(RELEASE, &[host.disk()]).await;
    reply.failed("held");
    reply.has("holder", &[("unit", STRAY)]);
    let reply = host.inspect(&[]).await;
    reply.has("disk", &[("free", "")]);
    reply.has_none(&["mount"]);

    assert_eq!(host.fleet.verdict().broken, []);
    host.fleet.call("ec2", "DetachVolume", json!({"VolumeId": host.volume})).unwrap();
    assert_eq!(host.fleet.verdict().broken.len(), 1);
}

fn fstab_line() -> String {
    format!("UUID={UUID} /data ext4 noatime,nofail 0 2")
}

fn order(kind: &str, unit: &str) -> Record {
    Record::new(kind).with("unit", unit)
}

fn unit_named(name: &str) -> Record {
    Record::new("unit").with("name", name)
}

/// A script that leaves a command running, and returns once that has become `sleep`.
fn in_stray_scope(command: &str) -> String {
    format!(
        "systemd-run --scope --unit {STRAY} {command} </dev/null &>/dev/null &
        until grep -qx sleep /proc/$!/comm; do test -e /proc/$!; sleep 0.2; done"
    )
}

struct Host {
    fleet: Fleet,
    real: bool,
    instance: String,
    volume: String,
    sequence: u32,
}

impl Host {
    fn disk(&self) -> Record {
        Record::new("volume").with("id", &self.volume).with("device", "/dev/sdf").with("size", 1 << 30)
    }

    fn format(&self, uuid: &str) -> Record {
        Record::new("format").with("volume", &self.volume).with("type", "ext4").with("uuid", uuid)
    }

    fn mount(&self, uuid: &str) -> Record {
        let mount = Record::new("mount").with("volumes", &self.volume).with("uuid", uuid).with("type", "ext4");
        mount.with("path", "/data").with("options", "noatime")
    }

    fn fence(&self, sequence: u32, seconds_left: i64) -> Record {
        let now = self.fleet.now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let fence = Record::new("fence").with("instance", &self.instance).with("volumes", &self.volume);
        fence.with("epoch", 1).with("sequence", sequence).with("deadline", now.saturating_add_signed(seconds_left))
    }

    async fn inspect(&self, more: &[Record]) -> Reply {
        let usual = [self.disk(), Record::new("path").with("path", "/data"), unit_named(APP)];
        self.send(INSPECT, &[&usual, more].concat()).await
    }

    /// Sends orders behind the next fence.
    async fn command(&mut self, document: &str, orders: &[Record]) -> Reply {
        self.sequence += 1;
        self.send(document, &[&[self.fence(self.sequence, 600)], orders].concat()).await
    }

    async fn send(&self, document: &str, orders: &[Record]) -> Reply {
        let output = self.run(document, json!({"Orders": [BASE64_STANDARD.encode(Record::print_all(orders))]})).await;
        let reply = Reply(Record::parse_all(&output));
        assert_eq!([&reply.0[0].kind, &reply.0[reply.0.len() - 1].kind], ["host", "end"], "{reply}");
        reply
    }

    /// Does the same thing to either kind of guest.
    async fn arrange(&self, model: impl FnOnce(&mut Model), script: &str) {
        let model = |guest: &mut Model| {
            model(guest);
            String::new()
        };
        self.ask(model, script).await;
    }

    async fn ask(&self, model: impl FnOnce(&mut Model) -> String, script: &str) -> String {
        if self.real {
            return self.run("AWS-RunShellScript", json!({"commands": ["#!/bin/bash", "set -e", script]})).await;
        }
        eventually("the boot", || self.fleet.guest(&self.instance, |guest| guest.is_up()).then_some(())).await;
        self.fleet.guest(&self.instance, model)
    }

    async fn fstab(&self) -> String {
        self.ask(|guest| guest.fstab(), "cat /etc/fstab").await
    }

    async fn run(&self, document: &str, parameters: Value) -> String {
        let request = json!({"InstanceIds": [self.instance], "DocumentName": document, "Parameters": parameters});
        let sent = eventually("the agent", || self.fleet.call("ssm", "SendCommand", request.clone()).ok()).await;
        let request = json!({"CommandId": sent["Command"]["CommandId"], "InstanceId": self.instance});
        let read = || self.fleet.call("ssm", "GetCommandInvocation", request.clone()).ok();
        let ended = eventually(document, || read().filter(|invocation| invocation["ResponseCode"] != -1)).await;
        assert_eq!(ended["Status"], "Success", "{ended:#}");
        ended["StandardOutputContent"].as_str().unwrap().into()
    }
}

async fn eventually<T>(what: &str, look: impl Fn() -> Option<T>) -> T {
    for _ in 0..3000 {
        if let Some(found) = look() {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("gave up waiting for {what}");
}

struct Reply(Vec<Record>);

impl Reply {
    /// The first record of a kind with these values. An empty value stands for a missing key.
    #[track_caller]
    fn has<'a>(&'a self, kind: &'a str, values: &[(&str, &str)]) -> &'a Record {
        let found = of_kind(&self.0, kind).find(|record| values.iter().all(|(key, value)| record.text(key) == *value));
        found.unwrap_or_else(|| panic!("no {kind} with {values:?} in\n{self}"))
    }

    #[track_caller]
    fn has_none(&self, kinds: &[&str]) {
        assert!(!self.0.iter().any(|record| kinds.contains(&record.kind.as_str())), "one of {kinds:?} in\n{self}");
    }

    #[track_caller]
    fn failed(&self, code: &str) -> &Record {
        self.has("failed", &[("code", code)])
    }

    fn all(&self, kind: &str, key: &str) -> Vec<String> {
        of_kind(&self.0, kind).map(|record| record.text(key)).collect()
    }
}

impl std::fmt::Display for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&Record::print_all(&self.0))
    }
}

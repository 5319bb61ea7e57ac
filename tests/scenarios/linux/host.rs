//! One virtual machine, lent to one test at a time, on which the real documents run.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use documents::bundle;
use sandbox::guest::record::Record;
use sandbox::guest::vm::{self, Vm};
use sandbox::guest::{Command, Disk, Exit, Guest, Power};

use super::reply::Reply;

pub const ROOT_FSTAB: &str = "/dev/disk/by-label/root / ext4 defaults 0 0\n";

/// Shell functions for the tests' own scripts.
const PRELUDE: &str = r#"#!/bin/bash
set -euo pipefail
unit() { printf '%b\n' "${@:2}" >"/etc/systemd/system/$1"; }
eventually() { for _ in {1..600}; do "$@" && return; sleep 0.1; done; false; }
hook() { mkdir -p /etc/ebs-handoff/hooks; printf '#!/bin/sh\n%s\n' "$2" >/etc/ebs-handoff/hooks/$1; chmod +x /etc/ebs-handoff/hooks/$1; }
"#;

/// Tests name their units `t-*` and mount under `/t`, so that this can undo all they do.
const TIDY: &str = r#"
set +e
systemctl stop 't-*.socket' 't-*.timer' 't-*.service' 't-*.scope'
findmnt -rno TARGET | grep '^/t/' | sort -r | while read -r path; do umount -l "$(printf %b "$path")"; done
chattr -i /t/*
cd /etc/systemd/system
rm -rf t-* .t-* */t-* */.t-* */ebs-handoff-* /t /etc/ebs-handoff /etc/crypttab /var/lib/ebs-handoff /run/ebs-handoff
echo '/dev/disk/by-label/root / ext4 defaults 0 0' >/etc/fstab
systemctl stop 't-*.automount'
systemctl reset-failed
mkdir /t"#;

/// The image's directory, if `vm` guests can run here. Otherwise it says loudly that the test is skipped, or fails in CI.
pub fn vm_image() -> Option<PathBuf> {
    let image = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("vm-image");
    let Err(reason) = vm::check(&image) else { return Some(image) };
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{reason}");
    // The test harness captures `eprintln!`, but not this.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread::current().name().unwrap_or("a test"));
    None
}

pub fn guest_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("guest")
}

pub fn script(body: &str, orders: &str) -> String {
    format!("#!/bin/bash\nORDERS='{}'\n{body}", BASE64_STANDARD.encode(orders))
}

/// A value as a record has it.
pub fn escaped(text: &str) -> String {
    Record::new("").with("", text).to_string().split_off(2)
}

struct Machine {
    vm: Vm,
    directory: PathBuf,
    /// Numbers deliveries, volumes and fences.
    count: u64,
}

static MACHINE: Mutex<Option<Machine>> = Mutex::new(None);

pub struct Host {
    machine: MutexGuard<'static, Option<Machine>>,
    volumes: Vec<Volume>,
}

#[derive(Clone)]
pub struct Volume {
    pub id: String,
    /// The test's own way to the disk.
    pub dev: String,
    /// A UUID for its file system.
    pub uuid: String,
    pub disk: Disk,
}

impl Volume {
    pub fn order(&self) -> String {
        format!("volume id={}\n", self.id)
    }

    pub fn mount(&self, kind: &str, path: &str) -> String {
        format!("mount volumes={} uuid={} type={kind} path={}", self.id, self.uuid, escaped(path))
    }

    pub fn line(&self, path: &str) -> String {
        format!("UUID={} {path} ext4 defaults,nofail 0 2", self.uuid)
    }
}

impl Host {
    pub fn take() -> Option<Self> {
        let image = vm_image()?;
        let mut machine = MACHINE.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let fresh = machine.is_none();
        if fresh {
            let directory = work_directory();
            *machine = Some(Machine { vm: Vm::new(&image, &directory).unwrap(), directory, count: 0 });
        }
        let mut host = Self { machine, volumes: Vec::new() };
        if fresh {
            host.vm().power_on();
            host.wait_for_boot();
            host.sh("mkdir /t");
        }
        Some(host)
    }

    pub fn vm(&mut self) -> &mut Vm {
        &mut self.machine.as_mut().unwrap().vm
    }

    fn next(&mut self) -> u64 {
        let count = &mut self.machine.as_mut().unwrap().count;
        *count += 1;
        *count
    }

    pub fn wait_for_boot(&mut self) {
        wait_for("the boot", || (self.vm().power() == Power::Up).then_some(()));
        self.sh("systemctl is-system-running --wait || true");
    }

    /// A blank volume of 512 MiB that is not plugged in.
    pub fn unplugged(&mut self) -> Volume {
        let number = self.next();
        let (id, bytes) = (format!("vol-{number:017x}"), 512 << 20);
        let file = self.machine.as_ref().unwrap().directory.join(&id);
        File::create(&file).unwrap().set_len(bytes).unwrap();
        let disk = Disk { volume: id.clone(), device: "/dev/sdf".into(), bytes, file, contents: Default::default() };
        let dev = format!("/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_vol{number:017x}");
        let volume = Volume { id, dev, uuid: format!("00000000-0000-4000-8000-{number:012x}"), disk };
        self.volumes.push(volume.clone());
        volume
    }

    pub fn blank(&mut self) -> Volume {
        let volume = self.unplugged();
        self.plug(&volume);
        volume
    }

    pub fn ext4(&mut self) -> Volume {
        let volume = self.unplugged();
        let mkfs =
            std::process::Command::new("/sbin/mkfs.ext4").args(["-qU", &volume.uuid]).arg(&volume.disk.file).status();
        assert!(mkfs.unwrap().success());
        self.plug(&volume);
        volume
    }

    /// An ext4 volume that is mounted by an fstab line.
    pub fn mounted(&mut self, path: &str) -> Volume {
        let volume = self.ext4();
        self.sh(&format!("echo '{}' >>/etc/fstab; mkdir -p {path}; mount {} {path}", volume.line(path), volume.dev));
        volume
    }

    pub fn plug(&mut self, volume: &Volume) {
        self.vm().plug(volume.disk.clone());
        self.sh(&format!("eventually test -e {}", volume.dev));
    }

    /// Detaches and attaches, with no wait.
    pub fn replug(&mut self, volumes: &[&Volume]) {
        volumes.iter().for_each(|volume| self.vm().unplug(&volume.id));
        volumes.iter().rev().for_each(|volume| self.vm().plug(volume.disk.clone()));
    }

    pub fn is_live(&mut self, volume: &Volume) -> bool {
        self.vm().is_live(&volume.id)
    }

    fn start(&mut self, script: String) -> u64 {
        let delivery = self.next();
        let (id, document) = (delivery.to_string(), String::new());
        self.vm().start(Command { delivery, id, document, orders: None, script, timeout_seconds: 300 });
        delivery
    }

    pub fn wait(&mut self, delivery: u64) -> Exit {
        wait_for("a command", || self.vm().finished(delivery))
    }

    #[track_caller]
    pub fn sh(&mut self, text: &str) -> String {
        let delivery = self.start(format!("{PRELUDE}trap 'echo \"failed: $BASH_COMMAND\" >&2' ERR\n{text}"));
        let exit = self.wait(delivery);
        assert_eq!(exit.code, 0, "{text}\n{}{}", exit.stdout, exit.stderr);
        exit.stdout
    }

    /// Starts a document, through a wrapper such as `unshare -m`.
    pub fn send(&mut self, wrapper: &str, document: &str, orders: &str) -> u64 {
        let script = script(&bundle(&guest_dir(), document), orders);
        if wrapper.is_empty() {
            return self.start(script);
        }
        self.start(format!("#!/bin/bash\ncat >/run/wrapped <<'WRAPPED'\n{script}WRAPPED\n{wrapper} bash /run/wrapped"))
    }

    #[track_caller]
    pub fn run(&mut self, document: &str, orders: &str) -> Reply {
        let delivery = self.send("", document, orders);
        Reply::new(self.wait(delivery))
    }

    /// A fence that is higher than all before it.
    pub fn fence(&mut self) -> String {
        let volumes: Vec<_> = self.volumes.iter().map(|volume| volume.id.clone()).collect();
        format!(
            "fence instance=i-0a volumes={} epoch=1 sequence={} deadline=99999999999\n",
            volumes.join(","),
            self.next()
        )
    }

    #[track_caller]
    pub fn inspect(&mut self, orders: &str) -> Reply {
        self.run("inspect", orders).succeeds()
    }

    #[track_caller]
    pub fn release(&mut self, orders: &str) -> Reply {
        let fence = self.fence();
        self.run("release", &(fence + orders))
    }

    #[track_caller]
    pub fn acquire(&mut self, orders: &str) -> Reply {
        let fence = self.fence();
        self.run("acquire", &(fence + orders))
    }

    /// Releases with these further orders, and has the kernel confirm it.
    #[track_caller]
    pub fn let_go(&mut self, volumes: &[&Volume], orders: &str) -> Reply {
        let named: String = volumes.iter().map(|volume| volume.order()).collect();
        let reply = self.release(&(named + orders)).succeeds();
        for volume in volumes {
            reply.has(&format!("released volume={}", volume.id));
            assert!(!self.is_live(volume), "{} is live after\n{reply}", volume.id);
        }
        reply
    }
}

impl Drop for Host {
    /// After a failure nothing is known about the machine, so the next test boots another.
    fn drop(&mut self) {
        if thread::panicking() {
            *self.machine = None;
            return;
        }
        self.vm().set_xen(false);
        self.sh(TIDY);
        for volume in std::mem::take(&mut self.volumes) {
            self.vm().unplug(&volume.id);
            fs::remove_file(volume.disk.file).unwrap();
        }
    }
}

/// A static is never dropped, so each run removes what ended runs have left.
fn work_directory() -> PathBuf {
    let all = Path::new(env!("CARGO_TARGET_TMPDIR")).join("linux");
    for run in fs::read_dir(&all).into_iter().flatten().flatten() {
        if !Path::new("/proc").join(run.file_name()).exists() {
            let _ = fs::remove_dir_all(run.path());
        }
    }
    all.join(std::process::id().to_string())
}

fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(began.elapsed() < Duration::from_secs(400), "gave up waiting for {what}");
        sleep(Duration::from_millis(100));
    }
}

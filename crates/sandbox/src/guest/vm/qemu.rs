//! One QEMU process, from power on to power off, driven over QMP.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;

const KERNEL_OPTIONS: &str = "root=PARTUUID=ebebebeb-01 rootwait rw console=ttyS0 quiet systemd.show_status=error \
    mitigations=off init_on_alloc=0 cryptomgr.notests no_timer_check tsc=reliable audit=0 apparmor=0 nowatchdog \
    nr_cpus=1 panic=1";

/// A disk on the PCI bus.
pub struct Device {
    pub id: String,
    pub driver: &'static str,
    pub serial: String,
    pub file: PathBuf,
}

impl Device {
    fn drive(&self) -> String {
        format!("if=none,id={}-drive,format=raw,cache=unsafe,werror=report,file={}", self.id, option(&self.file))
    }

    fn properties(&self) -> Value {
        json!({"driver": self.driver, "id": self.id, "serial": self.serial, "drive": format!("{}-drive", self.id)})
    }
}

pub struct Qemu {
    child: Child,
    commands: ChildStdin,
    answers: Receiver<Value>,
    /// Counts the times that the agent has opened and closed its port, so it is odd while the agent runs.
    port_changes: Arc<AtomicU64>,
    /// A socket's path is limited to 107 bytes, so it cannot be under the caller's directory.
    sockets: TempDir,
}

impl Qemu {
    pub fn start(image_dir: &Path, root: &Path, work_dir: &Path, disks: &[&Device]) -> Result<Self> {
        let sockets = TempDir::new()?;
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig", "KILL", super::QEMU, "-nodefaults", "-display", "none", "-nic", "none"])
            // With room for only one CPU, QEMU 7.2 leaves out the guest's memory barriers. Its NVMe device then misses
            // a doorbell now and then, and the disk hangs.
            .args(["-smp", "1,maxcpus=2"])
            .args(["-accel", "tcg", "-m", "1024", "-qmp", "stdio", "-append", KERNEL_OPTIONS])
            .arg("-kernel")
            .arg(image_dir.join("vmlinuz"))
            .args(["-chardev", &format!("file,id=console,append=on,path={}", option(&work_dir.join("console.log")))])
            .args(["-serial", "chardev:console"])
            .args(["-drive", &format!("if=none,id=root,format=qcow2,cache=unsafe,file={}", option(root))])
            .args(["-device", "nvme,drive=root,serial=root", "-device", "virtio-serial"])
            .args(["-chardev", &format!("socket,id=agent,server=on,wait=off,path={}/agent", option(sockets.path()))])
            .args(["-device", "virtserialport,id=port,chardev=agent,name=agent"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(work_dir.join("qemu.log"))?);
        for disk in disks {
            command.args(["-drive", &disk.drive(), "-device", &disk.properties().to_string()]);
        }

        // The death signal comes when the spawning thread ends, so that thread is the one that lasts as long as QEMU.
        let (spawned, child) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let port_changes = Arc::new(AtomicU64::new(0));
        let changes = port_changes.clone();
        thread::spawn(move || {
            let mut child = command.spawn();
            let output = child.as_mut().ok().and_then(|child| child.stdout.take());
            if let (Ok(()), Some(output)) = (spawned.send(child), output) {
                listen(output, &answer, &changes);
            }
        });
        let mut child = child.recv()?.context("cannot run setpriv")?;
        let commands = child.stdin.take().context("QEMU has no input")?;
        let mut qemu = Self { child, commands, answers, port_changes, sockets };
        qemu.call("qmp_capabilities", json!({}))
            .with_context(|| format!("QEMU did not start; see qemu.log in {}", work_dir.display()))?;
        Ok(qemu)
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// A number for this run of the agent, while it runs.
    pub fn agent_run(&self) -> Option<u64> {
        Some(self.port_changes.load(Ordering::SeqCst)).filter(|changes| changes % 2 == 1)
    }

    pub fn agent_socket(&self) -> PathBuf {
        self.sockets.path().join("agent")
    }

    pub fn press_power_button(&mut self) -> Result<()> {
        self.call("system_powerdown", json!({})).map(drop)
    }

    pub fn reset(&mut self) -> Result<()> {
        self.call("system_reset", json!({})).map(drop)
    }

    pub fn add(&mut self, disk: &Device) -> Result<()> {
        let answer = self.monitor(&format!("drive_add 0 \"{}\"", disk.drive()))?;
        self.call("device_add", disk.properties()).map(drop).with_context(|| format!("drive_add said {answer}"))
    }

    /// Makes all further I/O fail, so that the guest gets no chance to flush, and closes the file.
    pub fn disconnect(&mut self, id: &str) -> Result<()> {
        self.monitor(&format!("drive_del {id}-drive")).map(drop)
    }

    /// Asks the guest to let go of the PCI device, and waits. It asks once: a second request could reach the guest
    /// after another disk has taken the slot.
    pub fn eject(&mut self, id: &str) -> Result<()> {
        self.call("device_del", json!({"id": id}))?;
        let began = Instant::now();
        while began.elapsed() < Duration::from_secs(60) {
            let devices = self.call("qom-list", json!({"path": "/machine/peripheral"}))?;
            if !devices.as_array().into_iter().flatten().any(|device| device["name"] == id) {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(20));
        }
        bail!("the guest does not let go of the PCI device {id}")
    }

    fn monitor(&mut self, line: &str) -> Result<Value> {
        self.call("human-monitor-command", json!({"command-line": line}))
    }

    fn call(&mut self, name: &str, arguments: Value) -> Result<Value> {
        self.commands.write_all(format!("{}\n", json!({"execute": name, "arguments": arguments})).as_bytes())?;
        let mut answer = self.answers.recv_timeout(Duration::from_secs(120))?;
        if let Some(error) = answer.get("error") {
            bail!("QEMU refused {name}: {}", error["desc"]);
        }
        Ok(answer["return"].take())
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn listen(output: ChildStdout, answers: &Sender<Value>, port_changes: &AtomicU64) {
    for line in BufReader::new(output).lines().map_while(Result::ok) {
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        match message["event"].as_str() {
            Some("VSERPORT_CHANGE" | "RESET") => {
                let was_open = port_changes.load(Ordering::SeqCst) % 2 == 1;
                if was_open != (message["data"]["open"] == true) {
                    port_changes.fetch_add(1, Ordering::SeqCst);
                }
            }
            None if message.get("QMP").is_none() => drop(answers.send(message)),
            _ => {}
        }
    }
}

/// A path as a value in one of QEMU's comma-separated options.
fn option(path: &Path) -> String {
    path.display().to_string().replace(',', ",,")
}

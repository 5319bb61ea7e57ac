//! What each release function takes to start, to run and to upload.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sandbox::Latencies;
use sandbox::serve::{GuestKind, Paths, STACK, Sandbox};
use serde_json::json;
use simulation::roles;
use simulation::world::{FAR, GROUP, app};

use crate::ours::execute;
use crate::race::{output, release_paths};

const STARTS: usize = 20;
const VARIABLES: [&str; 9] = [
    "AWS_LAMBDA_FUNCTION_NAME",
    "AWS_LAMBDA_FUNCTION_VERSION",
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE",
    "LEDGER_TABLE",
    "STATE_MACHINE_ARN",
    "INSPECT_DOCUMENT",
    "RELEASE_DOCUMENT",
    "ACQUIRE_DOCUMENT",
    "ALERT_TOPIC",
];

pub fn run() -> Result<()> {
    let paths = release_paths()?;
    let sandbox = Sandbox::start_with(GuestKind::Model, Latencies::quick(), paths.clone())?;
    exercise(&sandbox)?;
    println!("{:<10}{:>10}{:>11}{:>8}   (targets: 100, 64, 5)", "", "start ms", "memory MB", "zip MB");
    let mut met = true;
    for name in roles::functions() {
        let binary = paths.binary(name);
        let mut starts = (0..STARTS).map(|_| start(&sandbox, &binary)).collect::<Result<Vec<_>>>()?;
        starts.sort();
        let start = starts[STARTS / 2].as_secs_f64() * 1e3;
        let (memory, zip) =
            (peak_memory(&binary)? as f64 / 1e6, zipped(&paths, sandbox.directory(), &binary)? as f64 / 1e6);
        println!("{name:<10}{start:>10.1}{memory:>11.1}{zip:>8.2}");
        met &= start < 100.0 && memory < 64.0 && zip < 5.0;
    }
    ensure!(met, "a target is missed");
    Ok(())
}

/// Has every function do its work, on a set of 16. The emulator keeps their processes warm afterwards.
fn exercise(sandbox: &Sandbox) -> Result<()> {
    let fleet = sandbox.fleet();
    let host = || fleet.instance().tag(GROUP, "g");
    let (source, near, far) = (host().no_agent().launch(), host().launch(), host().zone(FAR).launch());
    fleet.service(&near, app().disabled());
    let attached = |letter: char| {
        let volume = fleet.volume().ext4().tag(GROUP, "g").tag("ebs-handoff:set", "all").create();
        fleet.attach(&volume, &source, &format!("/dev/sd{letter}"));
        fleet.tag(&volume, "ebs-handoff:mount", &format!("/srv/{letter}"));
        volume
    };
    let volumes: Vec<String> = ('f'..).take(16).map(attached).collect();
    execute(sandbox, "stop", &json!({"moves": [{"volume": volumes[0], "to": near}], "escalate": "stop"}))?;
    let payload =
        json!({"owner": "bench/1", "request": {"moves": [{"volume": volumes[0], "to": far}], "cross_zone": true}});
    let function = format!("{STACK}-terraform");
    let invoke = ["lambda", "invoke", "--function-name", &function, "--payload", &payload.to_string(), "/dev/null"];
    let reply = output(sandbox.command("aws").args(invoke))?;
    ensure!(!reply.contains("FunctionError"), "{reply}");
    Ok(())
}

/// From the exec until it asks for its first invocation.
fn start(sandbox: &Sandbox, binary: &Path) -> Result<Duration> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut command = sandbox.command(binary);
    command.envs(VARIABLES.map(|name| (name, "256"))).env("AWS_LAMBDA_RUNTIME_API", listener.local_addr()?.to_string());
    let began = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let (mut asking, _) = listener.accept()?;
    asking.read_exact(&mut [0])?;
    let took = began.elapsed();
    child.kill()?;
    child.wait()?;
    Ok(took)
}

/// The most that any living process of this binary has had resident.
fn peak_memory(binary: &Path) -> Result<u64> {
    let peak = |process: fs::DirEntry| {
        fs::read_link(process.path().join("exe")).ok().filter(|exe| exe == binary)?;
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(kib.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
    };
    fs::read_dir("/proc")?.flatten().filter_map(peak).max().with_context(|| format!("{} has not run", binary.display()))
}

fn zipped(paths: &Paths, directory: &Path, binary: &Path) -> Result<u64> {
    let zip = directory.join("bench.zip");
    output(
        std::process::Command::new(paths.tool("clients", "python")).args(["-m", "zipfile", "-c"]).args([&zip, binary]),
    )?;
    Ok(zip.metadata()?.len())
}

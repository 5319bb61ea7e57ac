//! Moves in real time, in the served sandbox, with the release binaries. Every contender gets the same draws.

use std::collections::BTreeMap;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sandbox::Latencies;
use sandbox::serve::{GuestKind, Paths, Sandbox};
use serde_json::json;

use crate::draw::{Draw, Track, mean};
use crate::{ours, peers};

/// Between two starts of one contender. The rest are spread over it, so that none starts while another does.
const ROUND: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    draws: u32,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// A detach takes 1 to 4 s, and not 5 to 10
    #[arg(long)]
    fast: bool,
    #[arg(long)]
    json: bool,
}

pub struct Contender {
    pub name: &'static str,
    pub is_ours: bool,
    /// What is there before the move is asked for.
    pub set_up: fn(&Sandbox, &Track) -> Result<()>,
    /// Returns when the tool says that it has finished.
    pub run: fn(&Sandbox, &Track) -> Result<()>,
}

pub fn release_paths() -> Result<Paths> {
    let mut paths = Paths::find()?;
    paths.release = Some(paths.target.join("lambda"));
    Ok(paths)
}

pub fn against_peers(options: &Options) -> Result<()> {
    let [us, ..] = ours::INTERFACES;
    let contenders: Vec<_> = [Contender { name: "ebs-handoff", ..us }].into_iter().chain(peers::PEERS).collect();
    race(&contenders, ROUND, options)
}

/// One after another, since they share a stack.
pub fn through_interfaces(options: &Options) -> Result<()> {
    race(&ours::INTERFACES, ROUND * ours::INTERFACES.len() as u32, options)
}

fn race(contenders: &[Contender], round: Duration, options: &Options) -> Result<()> {
    let mut profile = Latencies::usual();
    if options.fast {
        profile.detach = profile.attach.clone();
    }
    let sandbox = &Sandbox::start_with(GuestKind::Model, profile.clone(), release_paths()?)?;
    let draws: Vec<Draw> =
        (options.first_seed..).take(options.draws as usize).map(|seed| Draw::new(seed, &profile)).collect();
    let mut entries = Vec::new();
    for draw in &draws {
        for contender in contenders {
            let track = draw.track(sandbox.fleet(), contender.is_ours);
            (contender.set_up)(sandbox, &track).with_context(|| format!("setting up {}", contender.name))?;
            entries.push((contender, track));
        }
    }
    let times = scope(|scope| {
        let start = |(number, (contender, track))| {
            scope.spawn(move || time(sandbox, contender, track, round * number / contenders.len() as u32))
        };
        let running: Vec<_> =
            (0..).zip(entries.iter().map(|(contender, track)| (*contender, track))).map(start).collect();
        running.into_iter().map(|thread| thread.join().expect("no contender panics")).collect::<Result<Vec<_>>>()
    })?;
    ensure!(sandbox.fleet().verdict().broken.is_empty(), "{:?}", sandbox.fleet().verdict().broken);

    let means = |pick: fn(&(Duration, Duration)) -> Duration| -> BTreeMap<&str, f64> {
        let own = |index| times.iter().skip(index).step_by(contenders.len()).map(pick);
        contenders.iter().enumerate().map(|(index, contender)| (contender.name, mean(own(index)))).collect()
    };
    let (mut outages, wholes) = (means(|times| times.0), means(|times| times.1));
    outages.insert("floor", mean(draws.iter().map(Draw::floor)));
    if options.json {
        println!("{}", json!({"mean_outage_s": outages, "mean_whole_s": wholes, "draws": draws.len()}));
    } else {
        table(&outages, &wholes);
    }
    Ok(())
}

/// The outage, and how long the tool took in all.
fn time(sandbox: &Sandbox, contender: &Contender, track: &Track, delay: Duration) -> Result<(Duration, Duration)> {
    sleep(delay);
    let began = Instant::now();
    (contender.run)(sandbox, track).with_context(|| format!("{} failed", contender.name))?;
    let outage = track.outage(sandbox.fleet()).with_context(|| format!("{} left the service down", contender.name))?;
    Ok((outage, began.elapsed()))
}

fn table(outages: &BTreeMap<&str, f64>, wholes: &BTreeMap<&str, f64>) {
    let mut rows: Vec<_> = outages.iter().collect();
    rows.sort_by(|one, other| one.1.total_cmp(other.1));
    println!("{:<14}{:>8}{:>13}{:>9}   (means in seconds, simulated)", "", "outage", "above floor", "in all");
    for (name, outage) in rows {
        let whole = wholes.get(name).map_or(String::new(), |whole| format!("{whole:.1}"));
        println!("{name:<14}{outage:>8.2}{:>13.2}{whole:>9}", outage - outages["floor"]);
    }
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut std::process::Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    ensure!(output.status.success(), "{command:?}: {} {}", text(&output.stdout), text(&output.stderr));
    Ok(text(&output.stdout))
}

/// Runs OpenTofu in the track's own directory. With `main`, that is written first.
pub fn tofu(sandbox: &Sandbox, track: &Track, main: Option<&str>, arguments: &[&str]) -> Result<()> {
    let directory = sandbox.directory().join(&track.volume);
    if let Some(main) = main {
        std::fs::create_dir_all(&directory)?;
        std::fs::write(directory.join("main.tf"), format!("provider \"aws\" {{}}\n{main}"))?;
    }
    output(sandbox.tofu(&directory).args(arguments)).map(drop)
}

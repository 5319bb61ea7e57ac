//! The real steps against the fleet, on a paused clock: a matrix of single faults, and random worlds with many.

pub mod judge;
pub mod kinds;
pub mod matrix;
mod random;
pub mod roles;
mod trace;
pub mod world;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::world::{World, pass, paused};
use random::Script;

/// A quarter of the time would go into the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Default)]
pub struct Verdict {
    /// Of every execution: the kind of its job, and how it ended.
    pub outcomes: Vec<(&'static str, String)>,
    pub failures: Vec<String>,
    /// The commands, flags, request fields and tags that were used.
    pub drawn: BTreeSet<String>,
    /// What was done to the world, every changing or failed call, and every report.
    pub trace: String,
}

/// A seed replays exactly.
pub fn simulate(seed: u64, traced: bool) -> Verdict {
    let played = isolated(async {
        let world = World::seeded(seed);
        let began = world.now();
        let mut script = Script::new(&world, seed);
        let failures = script.play().await;
        let outcomes = world.executions().iter().map(trace::outcome).collect();
        let trace = if traced { trace::of(&world, script.log, began) } else { String::new() };
        Verdict { outcomes, failures, drawn: script.drawn, trace }
    });
    played.unwrap_or_else(|panic| Verdict { failures: vec![panic], ..Verdict::default() })
}

/// Does `work` for each number below `count`, on all cores.
pub fn on_all_cores(count: usize, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let numbers = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|n| *n < count);
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| numbers().for_each(&work));
        }
    });
}

/// On a clock of its own. A panic is the error.
fn isolated<T>(work: impl Future<Output = T>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(|| paused(work))).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("panic: {}", text.unwrap_or_default())
    })
}

/// Waits until no execution has run for three sweeps, or for three hours in all.
async fn settle(world: &World) {
    let mut quiet = 0;
    for _ in 0..180 {
        let count = world.executions().len();
        pass(60).await;
        let executions = world.executions();
        let waiting = world.lifecycle_actions().iter().any(|action| action.result.is_none());
        let busy = executions.len() > count || executions.iter().any(|run| run.is_running()) || waiting;
        quiet = if busy { 0 } else { quiet + 1 };
        if quiet == 3 {
            return;
        }
    }
}

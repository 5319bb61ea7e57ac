//! Every fault at every call of every kind of handoff. The calls and states come from a run that was not disturbed, so
//! a new one is covered without anyone asking.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use sandbox::machine::Mishap;
use sandbox::{Call, Calls, Fault};

use super::kinds::{self, Trigger};
use super::{isolated, judge, settle, trace};
use crate::world::{Reported, World, pass};

const FAULTS: [Fault; 4] = [Fault::Fail, Fault::Throttle, Fault::LoseReply, Fault::KillCaller];

#[derive(Clone, Debug)]
pub enum Disturbance {
    None,
    Call {
        fault: Fault,
        caller: String,
        action: String,
        nth: u64,
    },
    EveryStep(Mishap),
    /// Just after the state with this number, counted over all executions, has begun.
    Abort(usize),
}

pub struct Cell {
    pub kind: &'static str,
    pub disturbance: Disturbance,
    /// How things stand before and after the run that was not disturbed.
    ends: [Vec<String>; 2],
}

struct Telling {
    world: World,
    ends: [Vec<String>; 2],
    calls: Vec<Call>,
    states: Vec<String>,
    failures: Vec<String>,
}

pub fn row(kind: &'static str) -> Vec<Cell> {
    let plain = isolated(tell(kind, &Disturbance::None)).unwrap_or_else(|panic| panic!("{kind}: {panic}"));
    let calls = targets(&plain.calls).into_iter().flat_map(|(call, nth)| {
        // A read has no effect, so one whose reply is lost is no different from one that fails.
        let faults = FAULTS.into_iter().filter(|fault| *fault != Fault::LoseReply || !is_read(call));
        faults.map(move |fault| Disturbance::Call {
            fault,
            caller: call.caller.clone(),
            action: call.action.clone(),
            nth,
        })
    });
    // The router takes no time, so an abort there is one at the state after it.
    let states = plain.states.iter().enumerate().filter(|(_, state)| *state != "Next step");
    let all = [Disturbance::None, Disturbance::EveryStep(Mishap::Twice), Disturbance::EveryStep(Mishap::Overlap)]
        .into_iter()
        .chain(calls)
        .chain(states.map(|(number, _)| Disturbance::Abort(number)));
    all.map(|disturbance| Cell { kind, disturbance, ends: plain.ends.clone() }).collect()
}

fn is_read(call: &Call) -> bool {
    ["BatchGet", "Describe", "Get", "Query"].iter().any(|verb| call.action.starts_with(verb))
}

/// Each call with its number among its caller's calls of that action. A read that is repeated word for word is a poll,
/// of which the last counts: it is the one whose answer is acted on.
fn targets(calls: &[Call]) -> Vec<(&Call, u64)> {
    let mut counts = BTreeMap::new();
    let numbered: Vec<_> = calls
        .iter()
        .map(|call| (call, *counts.entry((&call.caller, &call.action)).and_modify(|count| *count += 1).or_insert(1)))
        .collect();
    let mut seen = BTreeSet::new();
    let is_new = |(call, _): &(&Call, u64)| {
        !is_read(call) || seen.insert((call.caller.clone(), call.action.clone(), call.params.to_string()))
    };
    numbered.into_iter().rev().filter(is_new).collect()
}

impl Cell {
    /// What went wrong. An abort may end as things began; anything else must reach the same end as ever.
    pub fn failures(&self) -> Vec<String> {
        let told = isolated(async {
            let Telling { world, ends: [_, end], mut failures, .. } = tell(self.kind, &self.disturbance).await;
            let aborted = matches!(self.disturbance, Disturbance::Abort(_));
            if end != self.ends[1] && !(aborted && end == self.ends[0]) {
                failures.push(format!("it ended as {end:#?}, and not as {:#?}", self.ends[1]));
            }
            if let Some(last) = failures.last_mut() {
                *last += &format!("\n{}", trace::of(&world, Vec::new(), world.calls()[0].at));
            }
            failures
        });
        let failures = told.unwrap_or_else(|panic| vec![panic]);
        failures.into_iter().map(|failure| format!("{}, {:?}: {failure}", self.kind, self.disturbance)).collect()
    }
}

async fn tell(kind: &str, disturbance: &Disturbance) -> Telling {
    let world = World::new();
    let scene = kinds::stage(kind, &world);
    let by_events = !matches!(scene.trigger, Trigger::Ask(_));
    if by_events {
        world.listen().await;
    }
    let before = picture(&world, kind == "adoption");
    if let Some(request) = &scene.stuck_first {
        world.ask(request.clone()).await.is("stuck");
    }
    let (calls, executions) = (world.calls().len(), world.executions().len());
    disturb(&world, disturbance);
    scene.trigger.pull(&world);
    if !by_events {
        world.machine.idle().await;
    }
    let aborted = matches!(disturbance, Disturbance::Abort(_));
    if aborted && !by_events {
        world.listen().await;
    }
    // Long enough for any command or function that is still about.
    if aborted || by_events {
        settle(&world).await
    } else {
        pass(150).await
    }

    let runs = world.executions().split_off(executions);
    let mut failures = judge::at_rest(&world);
    let outcomes: Vec<String> =
        runs.iter().filter_map(judge::report).map(|report| report.outcome.to_string()).collect();
    let stuck = outcomes.iter().any(|outcome| outcome == "stuck");
    if stuck || (!aborted && !outcomes.iter().any(|outcome| outcome == scene.outcome)) {
        failures.push(format!("its runs ended {outcomes:?}"));
    }
    let mut calls = world.calls().split_off(calls);
    let end = runs.iter().filter_map(|run| run.stopped).max();
    calls.retain(|call| Some(call.at) <= end);
    let states = runs.into_iter().flat_map(|run| run.states).collect();
    Telling { ends: [before, picture(&world, kind == "adoption")], calls, states, failures, world }
}

fn disturb(world: &World, disturbance: &Disturbance) {
    match disturbance.clone() {
        Disturbance::None => {}
        Disturbance::Call { fault, caller, action, nth } => {
            world.inject(Calls::to(&action).by(&caller).nth(nth), fault)
        }
        Disturbance::EveryStep(mishap) => world.functions.intercept(move |_, _| Some(mishap)),
        Disturbance::Abort(number) => {
            let (machine, entered) = (world.machine.clone(), Mutex::new(0..));
            world.machine.before_state(move |_, arn| {
                if entered.lock().expect("nothing panics under it").next() == Some(number) {
                    let machine = machine.clone();
                    tokio::spawn(async move {
                        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                        machine.abort(&arn);
                    });
                }
                async {}
            });
        }
    }
}

/// Each instance that is left, without the ids that are drawn anew in each telling.
fn picture(world: &World, with_guards: bool) -> Vec<String> {
    let origins = world.origins();
    let name = |volume: String| origins.get(&volume).map_or(volume, |origin| format!("one made from {origin}"));
    let describe = |host: String| {
        let state = world.state(&host);
        let held: Vec<_> = world.data_volumes(&host).into_iter().map(name).collect();
        let mounted = ["/data", "/logs"].map(|path| world.guest(&host, |guest| guest.mounted(path)).map(name));
        let (runs, fstab) = (world.runs(&host, "app"), world.fstab(&host));
        let guard = if with_guards && world.guest(&host, |guest| guest.is_guarded("app")) { ", guarded" } else { "" };
        (state != "terminated")
            .then(|| format!("{state} with {held:?}, mounted {mounted:?}, app {runs}{guard}, {fstab:?}"))
    };
    let mut hosts: Vec<String> = world.instances().into_iter().filter_map(describe).collect();
    hosts.sort();
    hosts
}

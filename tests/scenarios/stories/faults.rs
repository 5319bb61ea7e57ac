//! The matrix of single faults, and a fixed block of the random simulation's seeds.

use std::collections::BTreeSet;
use std::sync::Mutex;

use ebs_handoff::model::{request_schema, tags};
use sandbox::{Calls, Fault};
use serde_json::json;
use simulation::kinds::KINDS;
use simulation::{matrix, on_all_cores, simulate};

use super::world::*;

#[test]
fn every_kind_of_handoff_survives_every_fault_at_every_call() {
    let rows = KINDS.map(matrix::row);
    assert!(rows.iter().all(|row| row.len() > 50));
    let cells: Vec<_> = rows.into_iter().flatten().collect();
    on_all_cores(cells.len(), |index| assert_eq!(cells[index].failures(), [""; 0]));
}

#[test]
fn random_worlds_keep_the_promises_and_draw_all_that_users_can_say() {
    let drawn = Mutex::new(BTreeSet::new());
    on_all_cores(300, |seed| {
        let verdict = simulate(seed as u64, false);
        assert_eq!(verdict.failures, [""; 0], "cargo xtask simulate --first-seed {seed} --seeds 1");
        drawn.lock().unwrap().extend(verdict.drawn);
    });
    let drawn = drawn.into_inner().unwrap();
    assert_eq!(
        Vec::from_iter(all_that_users_can_say().difference(&drawn)),
        [""; 0],
        "the random worlds never draw these"
    );
}

/// The request's fields, our tags, and the commands and flags in the manual.
fn all_that_users_can_say() -> BTreeSet<String> {
    let schema = json!(request_schema());
    let fields = [&schema["properties"], &schema["$defs"]["Move"]["properties"]];
    let mut all: BTreeSet<String> =
        fields.iter().flat_map(|fields| fields.as_object().unwrap().keys().cloned()).collect();
    all.extend(tags::ON_VOLUMES.iter().chain(&tags::ON_INSTANCES).map(|setting| setting.key()));
    // The self-test has a world of its own, and the other two commands call nothing.
    let manual = include_str!("../../../docs/cli.md").split_once("## self-test").unwrap().0;
    let rows = manual.lines().filter(|row| row.starts_with("| `ebs-handoff ") || row.starts_with("| `--"));
    let words = regex_lite::Regex::new("(?:`ebs-handoff )([a-z]+) |(--[a-z-]+)").unwrap();
    for row in rows.filter(|row| {
        !["self-test", "schema", "completions", "--stack", "--region"].iter().any(|word| row.contains(word))
    }) {
        all.extend(words.captures_iter(row).map(|found| found.get(1).or(found.get(2)).unwrap().as_str().to_owned()));
    }
    all
}

#[test]
fn a_seed_replays_exactly() {
    let trace = simulate(7, true).trace;
    assert!(trace.contains("SendCommand"), "{trace}");
    assert_eq!(trace, simulate(7, true).trace);
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_function_keeps_dying_is_rolled_back() {
    for (function, action) in
        [("stage", "ModifyInstanceAttribute"), ("quiesce", "SendCommand"), ("detach", "GetCommandInvocation")]
    {
        let world = World::new();
        let (volume, a, b) = world.usual();
        world.delete_on_termination(&volume);
        world.inject(Calls::to(action).by(function), Fault::KillCaller);
        assert_eq!(world.send(&volume, &b).await.is("rolled-back").codes(), ["function-failed"]);
        world.assert_serves(&volume, &a);
    }
}

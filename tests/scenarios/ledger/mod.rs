//! What a release has stored opens whole in every later one.
//!
//! The files have items as the product wrote them. Never edit one: add another.

mod expiry;
mod in_flight;

use ebs_handoff::aws::{Item, Key};
use ebs_handoff::model::{Baseline, Gate, InstanceRecord, VolumeRecord, Watch};
use ebs_handoff::ops::ledger::open;
use ebs_handoff::run::Run;
use ebs_handoff::run::stored::Body;
use serde_json::{Value, json};

fn item(stored: &Value) -> Item {
    let text = |name: &str| stored[name].as_str().unwrap().to_owned();
    let key = Key { partition: text("pk"), sort: text("sk") };
    Item {
        key,
        format: stored["format"].as_u64().unwrap(),
        revision: 1,
        body: stored["body"].to_string(),
        expires: None,
    }
}

fn format_1_items() -> Vec<Value> {
    let lines = include_str!("format-1.jsonl").lines().chain(include_str!("format-1-copies.jsonl").lines());
    let mut items: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    items.extend(in_flight::moments().iter().flat_map(|moment| moment["items"].as_array().unwrap().clone()));
    items
}

/// As this release would write it again.
fn reopened<T: Body>(item: &Item) -> Value {
    serde_json::from_str(&open::<T>(item).unwrap().value.to_json()).unwrap()
}

/// A later release may add fields, and must keep the value of each that was stored.
#[track_caller]
fn assert_keeps(opened: &Value, stored: &Value) {
    match stored {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| assert_keeps(&opened[name], value)),
        Value::Array(values) => {
            assert_eq!(opened.as_array().map(Vec::len), Some(values.len()));
            values.iter().enumerate().for_each(|(index, value)| assert_keeps(&opened[index], value));
        }
        _ => assert_eq!(opened, stored),
    }
}

#[test]
fn records_of_format_1_open_whole() {
    let mut kinds = std::collections::BTreeSet::new();
    for stored in format_1_items().iter().filter(|stored| stored["sk"] != "run") {
        let item = item(stored);
        let opened = match item.key.partition.as_str() {
            "volume" => reopened::<VolumeRecord>(&item),
            "instance" => reopened::<InstanceRecord>(&item),
            "watch" => reopened::<Watch>(&item),
            _ if item.key.sort == "gate" => reopened::<Gate>(&item),
            _ => reopened::<Baseline>(&item),
        };
        assert_keeps(&opened, &stored["body"]);
        kinds.insert(item.key.partition);
    }
    assert_eq!(Vec::from_iter(kinds), ["instance", "stack", "volume", "watch"]);
}

#[test]
fn runs_of_format_1_keep_their_start_goal_journals_history_and_report() {
    let runs: Vec<Value> = format_1_items().into_iter().filter(|stored| stored["sk"] == "run").collect();
    assert!(runs.len() > 50);
    for stored in &runs {
        let (old, new) = (&stored["body"], reopened::<Run>(&item(stored)));
        for field in ["execution", "began", "job", "step", "leases", "epoch", "reasons", "warnings", "report"] {
            assert_keeps(&new[field], &old[field]);
        }
        assert_eq!((&new["last_command"], &new["recovered_by"]), (&old["sequence"], &old["heir"]));
        for (index, action) in old["done"].as_array().unwrap().iter().enumerate() {
            assert_keeps(&new["history"][index], action);
        }
        let (old, new) = (&old["handoff"], &new["handoff"]);
        for (was, is) in
            [("moves", "transfers"), ("limits", "limits"), ("duty", "auto_job"), ("outage_from", "outage_from")]
        {
            assert_keeps(&new[is], &old[was]);
        }
        for (id, host) in old["hosts"].as_object().unwrap() {
            assert_keeps(&new["hosts"][id]["journal"], &host["journal"]);
        }
        for (index, replica) in old["replicas"].as_array().into_iter().flatten().enumerate() {
            for (was, is) in [("snapshots", "snapshots"), ("volume", "volume"), ("exposures", "possible_writers")] {
                assert_keeps(&new["replacements"][index][is], &replica[was]);
            }
        }
    }
}

#[test]
fn runs_of_format_2_open_whole() {
    let lines = include_str!("format-2.jsonl").lines();
    assert!(lines.clone().count() > 20);
    for line in lines {
        let stored: Value = serde_json::from_str(line).unwrap();
        assert_keeps(&reopened::<Run>(&item(&stored)), &stored["body"]);
    }
}

#[test]
fn an_item_of_a_later_format_is_refused() {
    let item = item(&json!({"pk": "volume", "sk": "vol-00000000", "format": 2, "body": {}}));
    assert!(open::<VolumeRecord>(&item).unwrap_err().to_string().contains("later release"));
}

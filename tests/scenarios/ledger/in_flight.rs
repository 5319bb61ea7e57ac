//! An upgrade at any moment of a run.
//!
//! Each line of the file is a moment between two functions of release 0.1.0, in one of the matrix's stories: the
//! changing calls since the line before, the snapshots and volumes made so far, and the ledger. The calls are made again
//! in a fresh world, the ledger is put in place, and this release takes the run on from there.

use std::time::Duration;

use serde_json::{Value, json};
use simulation::kinds::{self, Trigger};
use simulation::world::*;
use simulation::{judge, on_all_cores};

pub fn moments() -> Vec<Value> {
    include_str!("format-1-in-flight.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_run_of_release_0_1_0_is_finished_from_every_step_and_a_stuck_one_is_recovered() {
    let moments = moments();
    on_all_cores(moments.len(), |index| {
        let kind = moments[index]["kind"].as_str().unwrap();
        let so_far: Vec<&Value> = moments[..=index].iter().filter(|moment| moment["kind"] == kind).collect();
        paused(upgrade(kind, &so_far));
    });
}

async fn upgrade(kind: &str, moments: &[&Value]) {
    let (world, last) = (World::new(), moments[moments.len() - 1]);
    let scene = kinds::stage(kind, &world);
    let Trigger::Ask(request) = scene.trigger else { panic!("{kind} is started by an event") };
    world.heal();
    let mut items = replay(&world, moments).await;

    let execution = world.machine.start(&request);
    if scene.stuck_first.is_none() {
        let old = last["items"].as_array().unwrap().iter().find(|item| item["sk"] == "run").unwrap();
        let (name, started) = (&old["pk"].as_str().unwrap()["run#".len()..], &old["body"]["execution"]["started"]);
        let now = humantime::format_rfc3339_millis(world.executions()[0].started).to_string();
        items = items.replace(name, execution.rsplit(':').next().unwrap()).replace(started.as_str().unwrap(), &now);
    }
    let on_the_wire = |item: &Value| {
        json!({"pk": {"S": item["pk"]}, "sk": {"S": item["sk"]}, "format": {"N": "1"}, "revision": {"N": "1"},
            "body": {"S": item["body"].to_string()}})
    };
    world.set_items(TABLE, serde_json::from_str::<Vec<Value>>(&items).unwrap().iter().map(on_the_wire).collect());

    let report = world.report(&execution).await;
    pass(150).await;
    let place = format!("{kind}, before {}:\n{report}", last["before"]);
    assert_eq!(report.outcome.to_string(), scene.outcome, "{place}");
    assert_eq!(judge::at_rest(&world), [""; 0], "{place}");
    let serving = report.volumes.iter().find(|each| each.mount.is_some() && each.now.0.is_some()).expect(&place);
    let host = serving.now.to_string();
    assert_eq!(world.guest(&host, |guest| guest.mounted("/data")), Some(serving.volume.to_string()), "{place}");
    assert_eq!(world.runs(&host, "app"), !serving.services.is_empty(), "{place}");
}

/// Returns the last moment's items, as JSON with the ids that the snapshots and volumes have got this time.
async fn replay(world: &World, moments: &[&Value]) -> String {
    let (began, last) = (world.now(), moments[moments.len() - 1]);
    let until = async |at_ms: &Value| {
        let at = began + Duration::from_millis(at_ms.as_u64().unwrap());
        tokio::time::sleep(at.duration_since(world.now()).unwrap_or_default()).await;
    };
    let mut recorded_ids = [&last["snapshots"], &last["volumes"]].map(|ids| ids.as_array().unwrap().iter());
    let mut new_ids: Vec<(String, String)> = Vec::new();
    let translate = |value: &Value, ids: &[(String, String)]| {
        ids.iter().fold(value.to_string(), |text, (old, new)| text.replace(old, new))
    };
    for call in moments.iter().flat_map(|moment| moment["calls"].as_array().unwrap()) {
        until(&call["at_ms"]).await;
        let (service, action) = (call["service"].as_str().unwrap(), call["action"].as_str().unwrap());
        let mut params: Value = serde_json::from_str(&translate(&call["params"], &new_ids)).unwrap();
        if action == "SendCommand" {
            translate_orders(&mut params["Parameters"]["Orders"][0], &new_ids);
        }
        // The world's latencies are drawn anew, so what the call waited for may take a little longer.
        let mut reply = world.call(service, action, params.clone());
        for _ in 0..120 {
            if reply.is_err() {
                pass(1).await;
                reply = world.call(service, action, params.clone());
            }
        }
        let reply = reply.unwrap_or_else(|error| panic!("{action}: {error:?}"));
        if let Some(kind) = ["CreateSnapshot", "CreateVolume"].iter().position(|creates| *creates == action) {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            new_ids.push((text(recorded_ids[kind].next().unwrap()), text(&reply[["snapshotId", "volumeId"][kind]])));
        }
    }
    until(&last["at_ms"]).await;
    translate(&last["items"], &new_ids)
}

fn translate_orders(orders: &mut Value, ids: &[(String, String)]) {
    use base64::prelude::*;
    let text = String::from_utf8(BASE64_STANDARD.decode(orders.as_str().unwrap()).unwrap()).unwrap();
    *orders = json!(BASE64_STANDARD.encode(ids.iter().fold(text, |text, (old, new)| text.replace(old, new))));
}

//! Benchmarks in simulated time: the real steps and definition in process, with the fleet's usual latencies.
//!
//! They leave out Lambda's start-up and Step Functions' own time between states. They do not depend on the machine.

use std::time::Duration;

use sandbox::{Call, Latencies};
use serde_json::json;
use simulation::world::{FAR, GROUP, Reported, World, app, context, pass, paused, to_place};

use crate::draw::{Draw, Track, mean};

const DRAWS: u64 = 20;

fn summarise(what: &str, draw: impl AsyncFn(World) -> Duration) -> f64 {
    let times: Vec<f64> =
        (0..DRAWS).map(|seed| paused(async { draw(World::seeded(seed)).await }).as_secs_f64()).collect();
    let (mean, worst) = (times.iter().sum::<f64>() / DRAWS as f64, times.iter().copied().fold(0.0, f64::max));
    println!("{what}: mean {mean:.1} s, worst {worst:.1} s, of {DRAWS} draws");
    mean
}

/// The outage of this draw's move, with nothing else going on.
fn alone(draw: &Draw) -> Duration {
    paused(async {
        let world = World::new();
        let track = draw.track(&world, true);
        world.send(&track.volume, &track.target).await.is("done");
        track.outage(&world).expect("the service is up")
    })
}

fn draws(seeds: std::ops::Range<u64>) -> Vec<Draw> {
    seeds.map(|seed| Draw::new(seed, &Latencies::usual())).collect()
}

pub fn set() {
    let times = |round: u64| {
        let draws = draws(round * 16..(round + 1) * 16);
        let together = paused(async {
            let world = World::new();
            let track = draws[0].track(&world, true);
            let mut moves = vec![json!({"volume": track.volume, "to": track.target})];
            for (draw, letter) in draws[1..].iter().zip('g'..) {
                let more = world.disk().ext4().create();
                world.attach(&more, &track.source, &format!("/dev/sd{letter}"));
                world.mount(&more, &track.source, &format!("/srv/{letter}"));
                draw.pin_volume(&world, &more);
                moves.push(json!({"volume": more, "to": track.target}));
            }
            world.ask(json!({"moves": moves})).await.is("done");
            track.outage(&world).expect("the service is up")
        });
        (together, draws.iter().map(alone).max().expect("there are 16"))
    };
    let (sets, slowest): (Vec<_>, Vec<_>) = (0..DRAWS).map(times).unzip();
    let worst = sets.iter().zip(&slowest).map(|(set, one)| set.div_duration_f64(*one)).fold(0.0, f64::max);
    println!("a set of 16: mean {:.1} s; its slowest volume alone: mean {:.1} s", mean(sets), mean(slowest));
    println!("worst ratio of {DRAWS} draws: {worst:.2} (target: 1.3)");
}

pub fn crowd() {
    let draws = draws(0..200);
    let lone: Vec<Duration> = draws.iter().map(alone).collect();
    paused(async {
        let world = World::new();
        let tracks: Vec<Track> = draws.iter().map(|draw| draw.track(&world, true)).collect();
        world.listen().await;
        // Until all are adopted.
        pass(900).await;
        world.limit_rates();
        let (began, before) = (world.now(), world.calls().len());
        let (other, watched) = (context(&world, "other", 0, Vec::new()).aws, tracks[0].volume.parse().expect("an id"));
        tokio::spawn(async move {
            let watched = [watched].into();
            loop {
                let _ = tokio::join!(other.volumes(&watched), pass(1));
            }
        });
        let runs: Vec<_> =
            tracks.iter().map(|track| world.machine.start(&to_place(&track.volume, &track.target))).collect();
        for run in &runs {
            world.report(run).await.is("done");
        }
        let took = world.now().duration_since(began).unwrap_or_default().as_secs();
        let outages: Vec<Duration> =
            tracks.iter().map(|track| track.outage(&world).expect("the service is up")).collect();
        let worst = outages.iter().zip(&lone).map(|(outage, lone)| outage.div_duration_f64(*lone)).fold(0.0, f64::max);
        println!("{} moves are done in {took} s", runs.len());
        println!("outage: mean {:.1} s, alone {:.1} s; worst ratio {worst:.2} (target: 2)", mean(outages), mean(lone));
        let (others, ours): (Vec<_>, Vec<_>) =
            world.calls().split_off(before).into_iter().partition(|call| call.caller == "other");
        for (who, calls) in [("the other client's", others), ("our", ours)] {
            let throttled =
                |call: &&Call| matches!(call.error.as_deref(), Some("RequestLimitExceeded" | "ThrottlingException"));
            println!("{} of {who} {} calls were throttled", calls.iter().filter(throttled).count(), calls.len());
        }
    });
}

pub fn zone() {
    let large = |world: &World| {
        let (volume, a) = (world.disk().ext4().holding(500, 0.01).create(), world.host().launch());
        world.serve(&volume, &a);
        (volume, a)
    };
    let crossing = async |world: World, stop_first: bool| {
        let ((volume, _), far) = (large(&world), world.host().zone(FAR).launch());
        world.service(&far, app().disabled());
        // A volume that is detached already gets one snapshot, and that inside the outage.
        if stop_first {
            world.send(&volume, "none").await.is("done");
        }
        world.ask(json!({"moves": [{"volume": volume, "to": far}], "cross_zone": true})).await.is("done");
        world.verdict().outages[0].length
    };
    let ours = summarise("500 GB to another zone", async |world| crossing(world, false).await);
    let plain = summarise("the same, stopping first", async |world| crossing(world, true).await);
    println!("{:.0} times shorter (target: 20)", plain / ours);
    summarise("a restore of 500 GB", async |world: World| {
        let (volume, a) = large(&world);
        let snapshot = world.snapshot(&volume, &[(GROUP, "g")]);
        world.ask(json!({"moves": [{"volume": volume, "to": a, "snapshot": snapshot}]})).await.is("done");
        world.verdict().outages[0].length
    });
}

pub fn spot() {
    summarise("from the Spot warning to the volume detached", async |world: World| {
        let (volume, a, _) = world.usual_with(world.host().spot(), app());
        world.listen().await;
        let warned = world.now();
        world.reclaim(&a, "terminate");
        let state = || {
            world.call("ec2", "DescribeVolumes", json!({"VolumeId": [volume]})).expect("the volume exists").to_string()
        };
        while !state().contains("\"available\"") {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let took = world.now().duration_since(warned).unwrap_or_default();
        pass(30).await;
        assert_eq!(world.reports("evacuate")[0].release(), "clean");
        took
    });
}

/// The worst case for calls: each volume in service on an instance of its own, and each of those in an Auto Scaling group.
pub fn sweep() {
    const VOLUMES: usize = 1000;
    paused(async {
        let world = World::new();
        world.group("web").size(0).create();
        for _ in 0..VOLUMES {
            let (volume, host) = (world.disk().ext4().create(), world.host().launch());
            world.serve(&volume, &host);
            world.join("web", &host);
            world.machine.run(&json!({"adopt": {"instance": host}})).await;
            world.machine.run(&json!({"guard": {"instance": host}})).await;
        }
        let sweep = json!({"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}});
        world.functions.invoke("dispatch", sweep.clone()).await.expect("the first sweep works");
        let (calls, executions) = (world.calls().len(), world.executions().len());
        world.functions.invoke("dispatch", sweep).await.expect("the second sweep works");
        let calls = world.calls()[calls..].iter().filter(|call| call.caller == "dispatch").count();
        let looks = world.executions().len() - executions;
        println!("a sweep over {VOLUMES} volumes with nothing new: {calls} calls, {looks} executions to look again");
    });
}

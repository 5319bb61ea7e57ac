//! The random things that go wrong.

use std::time::Duration;

use sandbox::guest::model::Holder;
use sandbox::machine::Mishap;
use sandbox::{Calls, EventFault, Fault};
use serde_json::json;

use super::build::SCALING_GROUP;
use super::script::Script;
use crate::world::{World, pass, secs};

impl Script {
    /// All of these pass within the product's time limits.
    pub(super) fn fault(&mut self) {
        let lag = secs(self.rng.u64(1..30));
        let faults = [
            (Calls::any().chance(0.2), Fault::Throttle),
            (Calls::any().chance(0.1), Fault::Fail),
            (Calls::any().chance(0.1), Fault::LoseReply),
            (Calls::any().chance(0.02), Fault::KillCaller),
            (Calls::to("DescribeVolumes").chance(0.4), Fault::Stale(lag)),
            (Calls::to("DescribeInstances").chance(0.4), Fault::Stale(lag)),
            (Calls::any().chance(0.4), Fault::Stale(lag)),
            (Calls::to("SendCommand").chance(0.4), Fault::LateCommand(lag * 2)),
            (Calls::to("SendCommand").chance(0.5), Fault::DoubleCommand(lag * 3)),
            (Calls::to("TransactWriteItems").chance(0.2), Fault::Conflict),
            (Calls::to("DetachVolume").times(1), Fault::SlowDetach(lag * 15)),
            (Calls::to("AttachVolume").times(1), Fault::HungAttach),
            (Calls::to("AttachVolume").times(1), Fault::AttachFallsBack),
            (Calls::to("AttachVolume").times(1), Fault::DeviceInUse),
            (Calls::to("StartInstances").times(2), Fault::NoCapacity),
            (Calls::to("CreateSnapshot").times(1), Fault::SnapshotFails),
        ];
        let pick = self.rng.usize(..faults.len() + 2);
        let Some((calls, fault)) = faults.get(pick).cloned() else {
            return if pick == faults.len() { self.disturb_events(lag) } else { self.disturb_functions() };
        };
        let lasting = self.rng.u64(10..100);
        self.note(format!("for {lasting} s: {fault:?}"));
        self.world.inject(calls.lasting(secs(lasting)), fault);
    }

    fn disturb_events(&mut self, lag: Duration) {
        let fault = [EventFault::Lose, EventFault::Double, EventFault::Shuffle(lag)][self.rng.usize(..3)];
        self.note(format!("events: {fault:?}"));
        self.world.disturb_events("", fault);
    }

    fn disturb_functions(&mut self) {
        let mishap = [Mishap::Twice, Mishap::Overlap, Mishap::LoseResult][self.rng.usize(..3)];
        self.note(format!("some of the next invocations: {mishap:?}"));
        let (mut rng, mut turns) = (self.rng.fork(), 0..20);
        self.world.functions.intercept(move |_, _| turns.next().filter(|_| rng.u8(..3) == 0).map(|_| mishap));
    }

    pub(super) fn mishap(&mut self) {
        let (n, host) = (self.any_app(), self.host());
        match self.rng.u8(..12) {
            0..3 => self.abort(),
            3 => self.covet(n),
            4 | 5 if self.is_up(&host) => self.silence(host),
            _ => self.befall(&host, n),
        }
    }

    fn silence(&mut self, host: String) {
        let (world, lasting) = (self.world.clone(), self.rng.u64(5..100));
        world.silence_agent(&host);
        self.note(format!("{host} loses its agent for {lasting} s"));
        tokio::spawn(async move {
            pass(lasting).await;
            world.restore_agent(&host);
        });
    }

    /// Something happens to a host that does not pass by itself.
    pub(super) fn befall(&mut self, host: &str, n: usize) {
        let (world, path) = (self.world.clone(), self.apps[n].paths[0].clone());
        if !self.is_up(host) {
            return;
        }
        let in_group =
            self.scaling && world.members(SCALING_GROUP).contains(&(host.to_owned(), "InService".to_owned()));
        let what = match self.rng.u8(..8) {
            0 | 1 => {
                world.reboot(host);
                self.chapter.disturbed.insert(host.to_owned());
                return self.note(format!("{host} reboots"));
            }
            2 if world.guest(host, |guest| guest.mounted(&path)).is_none() => return,
            2 => {
                world.guest(host, |guest| guest.hold(Holder::process("bash", &path)));
                "gets a stray process"
            }
            3..6 if in_group => {
                world.replace(host);
                "is replaced"
            }
            3..6 => {
                world.terminate(host);
                "terminates"
            }
            6 => {
                world.reclaim(host, "stop");
                "gets a Spot warning, and will stop"
            }
            _ => {
                world.reclaim(host, "terminate");
                "gets a Spot warning"
            }
        };
        self.note(format!("{host} {what}"));
        self.harm(host);
    }

    pub(super) fn harm(&mut self, host: &str) {
        self.harmed.insert(host.to_owned());
        self.chapter.disturbed.insert(host.to_owned());
    }

    fn abort(&mut self) {
        let running: Vec<_> = self.world.executions().into_iter().filter(|run| run.is_running()).collect();
        if let Some(run) = running.get(self.rng.usize(..running.len().max(1))) {
            self.world.machine.abort(&run.arn);
            self.note(format!("abort {}", run.name));
        }
    }

    /// Another tool takes the volume the moment that it is free, perhaps while we are still trying to detach it.
    fn covet(&mut self, n: usize) {
        let (world, volume, outsider) = (self.world.clone(), self.volume(n), self.outsider.clone());
        if self.rng.bool() {
            world.inject(Calls::to("DetachVolume").times(1), Fault::LoseReply);
            world.inject(Calls::to("DetachVolume").nth(2).times(u64::MAX).lasting(secs(30)), Fault::Throttle);
        }
        self.note(format!("{outsider} waits for {volume}"));
        self.harmed.insert(volume.clone());
        let slot = self.harmed.len();
        tokio::spawn(take_when_free(world, volume, outsider, slot));
    }
}

async fn take_when_free(world: World, volume: String, outsider: String, slot: usize) {
    let attach = json!({"VolumeId": volume, "InstanceId": outsider, "Device": format!("/dev/xvdb{}", (b'a' + slot as u8 % 26) as char)});
    let mut taken = false;
    for _ in 0..400 {
        tokio::time::sleep(Duration::from_millis(250)).await;
        taken = taken || world.call("ec2", "AttachVolume", attach.clone()).is_ok();
        if taken && world.holder(&volume).as_ref() == Some(&outsider) && world.contents(&volume).uuid().is_some() {
            return world.mount(&volume, &outsider, &format!("/mnt/{slot}"));
        }
    }
}

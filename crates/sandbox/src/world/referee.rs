//! Watches for broken promises, and times outages.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::World;
use crate::guest::Sighting;

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub broken: Vec<Breach>,
    /// The volumes that were detached by force.
    pub forced: Vec<String>,
    /// The instances that lost power under a live file system.
    pub power_cuts: Vec<String>,
    pub outages: Vec<Outage>,
    pub starts: Vec<Start>,
    /// One sentence for each thing that a caller tried, and that its role does not allow.
    pub denied: BTreeSet<String>,
    /// Each caller, with each grant of its role that a call needed.
    pub used: BTreeSet<(String, String)>,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Breach {
    #[display("{volume} was detached from {instance} under a live file system")]
    LiveDetach { volume: String, instance: String },
    #[display("{volume} held data and was deleted by the termination of {instance}")]
    Deleted { volume: String, instance: String },
    #[display("{volume} had two writers: {}", writers.join(" and "))]
    TwoWriters { volume: String, writers: Vec<String> },
    #[display("{unit} started on the bare {path} of {instance}, without {volume}")]
    BareStart {
        unit: String,
        path: String,
        instance: String,
        volume: String,
        /// By then it had run on a volume there.
        had_served: bool,
    },
    #[display("{unit} started on {instance} with some of its volumes, and none at {path}")]
    PartialStart { unit: String, path: String, instance: String },
    #[display("{volume} held data and was formatted on {instance}")]
    Formatted { volume: String, instance: String },
}

/// From the moment that a writing service was told to stop, or died, until it ran on a volume again.
#[derive(Clone, Debug)]
pub struct Outage {
    pub unit: String,
    pub volume: String,
    pub from: String,
    pub to: String,
    pub length: Duration,
}

/// A writing service has started on volumes.
#[derive(Clone, Debug)]
pub struct Start {
    pub unit: String,
    pub instance: String,
    pub volumes: Vec<String>,
    /// The volumes on which a service of that name was running elsewhere at that moment.
    pub elsewhere: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Referee {
    pub verdict: Verdict,
    down: Vec<Down>,
}

struct Down {
    unit: String,
    volume: String,
    instance: String,
    since: SystemTime,
}

impl Referee {
    fn broken(&mut self, promise: Breach) {
        if !self.verdict.broken.contains(&promise) {
            self.verdict.broken.push(promise);
        }
    }
}

impl World {
    pub fn is_live(&mut self, volume: &str, instance: &str) -> bool {
        let instance = self.instance_mut(instance);
        instance.plugged.contains(volume) && instance.guest.is_live(volume)
    }

    pub fn judge_plain_detach(&mut self, volume: &str, instance: &str) {
        if self.is_live(volume, instance) {
            self.referee.broken(Breach::LiveDetach { volume: volume.into(), instance: instance.into() });
        }
    }

    pub fn judge_power_cut(&mut self, instance: &str) {
        if self.instances[instance].plugged.clone().iter().any(|volume| self.is_live(volume, instance)) {
            self.referee.verdict.power_cuts.push(instance.into());
        }
    }

    pub fn judge_deletion(&mut self, volume: &str, instance: &str) {
        if self.volumes[volume].holds_data() {
            self.referee.broken(Breach::Deleted { volume: volume.into(), instance: instance.into() });
        }
    }

    /// Looks for a second writer on each volume of an instance that has just done something.
    pub fn judge_writers(&mut self, instance: &str) {
        for volume in self.instances[instance].plugged.clone() {
            let attachments = &self.volumes[&volume].view.latest().attachments;
            let mut writers: Vec<_> = attachments.iter().map(|attachment| attachment.instance.clone()).collect();
            if writers.len() > 1 {
                writers.retain(|writer| self.is_live(&volume, writer));
            }
            if writers.len() > 1 {
                self.referee.broken(Breach::TwoWriters { volume, writers });
            }
        }
    }

    pub(super) fn judge_sighting(&mut self, instance: &str, sighting: Sighting) {
        match sighting {
            Sighting::Stopped { unit, volume } => {
                self.referee.down.push(Down { unit, volume, instance: instance.into(), since: self.now });
            }
            Sighting::Started { unit, volumes } => {
                self.judge_writers(instance);
                let volume = volumes[0].clone();
                let others = self.instances.iter_mut().filter(|(id, _)| *id != instance);
                let elsewhere = others.filter_map(|(_, other)| other.model()).flat_map(|model| model.volumes_of(&unit));
                let start =
                    Start { unit: unit.clone(), instance: instance.into(), volumes, elsewhere: elsewhere.collect() };
                self.referee.verdict.starts.push(start);
                let origin = self.volumes[&volume].origin.clone();
                let same_data = |id: &String| *id == volume || Some(id) == origin.as_ref();
                let same =
                    |down: &mut Down| down.unit == unit && (same_data(&down.volume) || down.instance == instance);
                let ended: Vec<_> = self.referee.down.extract_if(.., same).collect();
                if let Some(Down { instance: from, since, .. }) = ended.into_iter().next() {
                    let length = self.now.duration_since(since).unwrap_or_default();
                    self.referee.verdict.outages.push(Outage { unit, volume, from, to: instance.into(), length });
                }
            }
            Sighting::BareStart { unit, volume, path } => {
                let host = &self.instances[instance];
                if host.has_working_agent() && !host.plugged.contains(&volume) {
                    let is_its_start = |start: &Start| start.unit == unit && start.instance == instance;
                    let had_served = self.referee.verdict.starts.iter().any(is_its_start);
                    self.referee.broken(Breach::BareStart {
                        unit,
                        path,
                        instance: instance.into(),
                        volume,
                        had_served,
                    });
                }
            }
            Sighting::PartialStart { unit, path } => {
                self.referee.broken(Breach::PartialStart { unit, path, instance: instance.into() });
            }
            Sighting::Overwrote { volume } => {
                self.referee.broken(Breach::Formatted { volume, instance: instance.into() });
            }
        }
    }
}

//! Holds each report against the world as it was when its run ended.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ebs_handoff::model::{ActionKind, Outcome, Report, VolumeReport};
use sandbox::{Execution, Fleet};

use super::script::Script;
use crate::judge;
use crate::world::World;

/// By execution's ARN.
#[derive(Clone, Default)]
pub struct Pictures(Arc<Mutex<BTreeMap<String, Picture>>>);

#[derive(Default)]
struct Picture {
    /// By volume.
    holders: BTreeMap<String, String>,
    /// Each mount point, with its volume.
    mounts: Vec<(String, String)>,
    /// Each running service, with a volume that it has open.
    open: Vec<(String, String)>,
}

impl Pictures {
    pub fn of(world: &World) -> Self {
        let (this, fleet) = (Self::default(), world.fleet.clone());
        let pictures = this.clone();
        world.machine.before_state(move |state, arn| {
            if state == "Finish" {
                pictures.0.lock().expect("nothing panics under it").insert(arn, Picture::of(&fleet));
            }
            async {}
        });
        this
    }
}

impl Picture {
    fn of(fleet: &Fleet) -> Self {
        let mut this = Self::default();
        for host in fleet.instances() {
            this.holders.extend(fleet.data_volumes(&host).into_iter().map(|volume| (volume, host.clone())));
            fleet.guest(&host, |guest| {
                this.mounts.extend(guest.mount_table());
                for unit in ["app0.service", "app1.service", "app2.service"] {
                    this.open.extend(guest.volumes_of(unit).into_iter().map(|volume| (unit.to_owned(), volume)));
                }
            });
        }
        this
    }

    /// What the report says of a volume that is not so.
    fn untruth(&self, report: &Report, each: &VolumeReport) -> Option<String> {
        let volume = each.volume.to_string();
        let did =
            |kind, subject: &str| report.steps.iter().any(|step| step.kind == Some(kind) && step.subject == subject);
        if self.holders.get(&volume) != each.now.0.as_ref().map(ToString::to_string).as_ref() {
            return Some(format!("{volume} is on {}", each.now));
        }
        let path = each.mount.as_ref().filter(|_| report.outcome == Outcome::Done && each.now.0.is_some())?.to_string();
        if did(ActionKind::Mount, &path) && !self.mounts.contains(&(path.clone(), volume.clone())) {
            return Some(format!("{volume} is mounted at {path}"));
        }
        let mut started = each.services.iter().map(ToString::to_string).filter(|unit| did(ActionKind::StartUnit, unit));
        let unit = started.find(|unit| !self.open.contains(&(unit.clone(), volume.clone())))?;
        Some(format!("{unit} runs on {volume}"))
    }
}

impl Script {
    /// The runs of this chapter that have a report, in the order in which they ended.
    pub(super) fn ended(&self) -> Vec<(Execution, Report)> {
        let runs = self.world.executions().into_iter().skip(self.chapter.executions);
        let with_report = |run: Execution| {
            let report = judge::report(&run).or_else(|| judge::published_report(&self.world, &run))?;
            Some((run, report))
        };
        let mut ended: Vec<_> = runs.filter_map(with_report).collect();
        ended.sort_by_key(|(run, _)| run.stopped);
        ended
    }

    pub(super) fn judge_reports(&mut self) {
        let pictures = std::mem::take(&mut *self.pictures.0.lock().expect("nothing panics under it"));
        for (run, report) in self.ended() {
            let ends = |each: &VolumeReport| {
                [each.volume.to_string(), each.from.to_string(), each.to.to_string(), each.now.to_string()]
            };
            let is_hit = |id: &String| self.harmed.contains(id) || self.chapter.disturbed.contains(id);
            let involved: Vec<String> = report.volumes.iter().flat_map(ends).collect();
            match report.outcome {
                Outcome::Stuck => {
                    // With no way back, a target whose service does not stay up is a dead end.
                    let no_way_back = report.volumes.iter().any(|each| each.replaces.is_some())
                        || involved.iter().any(|id| self.world.verdict().forced.contains(id))
                        || run.input.contains("recover");
                    let is_unfit = |id: &String| no_way_back && self.unfit.contains(id);
                    let has_cause = involved.iter().any(|id| is_hit(id) || is_unfit(id));
                    self.failures
                        .add_if(!has_cause, || format!("{} is stuck, though every fault has passed", run.name));
                }
                Outcome::Done | Outcome::RolledBack => {
                    let untouched = report.volumes.iter().filter(|each| !ends(each).iter().any(is_hit));
                    let untruths = untouched.filter_map(|each| pictures.get(&run.arn)?.untruth(&report, each));
                    self.failures.0.extend(untruths.map(|untruth| format!("{} says wrongly that {untruth}", run.name)));
                }
                _ => {}
            }
        }
    }
}

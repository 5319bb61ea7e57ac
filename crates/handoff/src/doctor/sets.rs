//! Whether each set is whole and has its services running, and what may come between it and a standby.

use std::collections::BTreeSet;

use super::{Exam, Finding, Severity};
use crate::auto::{fitness, standby};
use crate::linux::{holders, orders};
use crate::model::tags::MOUNT;
use crate::model::{Code, Facts, Guests, InstanceId, Power, Role, Unit, Volume, VolumeRecord, list, missing_members};

impl Exam<'_> {
    pub(super) fn sets(&self, sets: &[Vec<&Volume>], guests: &Guests) -> Vec<Finding> {
        let facts_of = |volume: &Volume| guests.get(volume.place()?)?.as_ref().ok();
        let mut all = Vec::new();
        for set in sets {
            all.extend(self.wholeness(set));
            all.extend(self.service(set, facts_of(set[0])));
            all.extend(self.failed_standbys(set));
            all.extend(set.iter().filter_map(|volume| self.mount_tag(volume)));
            all.extend(set.iter().filter_map(|volume| self.guards(volume, facts_of(volume)?)));
        }
        let managed = self.survey.cloud.volumes.values().filter(|volume| standby::is_managed(volume, self.survey));
        all.extend(managed.filter_map(|volume| role(volume, facts_of(volume))));
        all
    }

    fn record(&self, volume: &Volume) -> VolumeRecord {
        self.survey.records.volume(&volume.id)
    }

    fn wholeness(&self, set: &[&Volume]) -> Option<Finding> {
        let (first, ids) = (&set[0].id, list(set.iter().map(|volume| &volume.id)));
        let missing = list(missing_members(set, &self.survey.cloud.volumes, &self.survey.records));
        let places: BTreeSet<Option<&InstanceId>> = set.iter().map(|volume| volume.place()).collect();
        let is_in_hand = set.iter().any(|volume| self.record(volume).lease.is_some());
        let message = if !missing.is_empty() {
            format!(
                "The set of {ids} lacks {missing}, which is deleted or no longer enrolled, so no standby takes it. Move it together with another volume for that mount point."
            )
        } else if places.len() > 1 && !is_in_hand {
            format!("{ids} are one set, but are not in one place. Move {first}, and the others come along.")
        } else {
            return None;
        };
        Some(Severity::Problem.of(first, Code::IncompleteSet, message))
    }

    fn service(&self, set: &[&Volume], facts: Option<&Facts>) -> Option<Finding> {
        let records: Vec<VolumeRecord> = set.iter().map(|volume| self.record(volume)).collect();
        let services = || records.iter().flat_map(|record| &record.layout.services);
        let units: BTreeSet<&Unit> = services().map(|service| &service.unit).collect();
        let any = |test: fn(&VolumeRecord) -> bool| records.iter().any(test);
        if units.is_empty() || any(|record| record.lease.is_some() || record.quarantine.is_some()) {
            return None;
        }
        let (first, place) = (&set[0].id, set[0].place());
        let (severity, why, to) = match (place, facts) {
            (_, Some(facts))
                if set.iter().any(|volume| !holders::users(facts, std::slice::from_ref(&volume.id)).is_empty()) =>
            {
                return None;
            }
            _ if any(|record| record.parked || record.rescue || record.unmounted)
                && !any(|record| record.orphan.is_some()) =>
            {
                (Severity::Warning, "was taken out of service on purpose".to_owned(), None)
            }
            (None, _) => (Severity::Problem, "has no instance".to_owned(), None),
            (Some(id), Some(facts)) => {
                let mut starters = services().flat_map(|service| service.triggers.iter().chain([&service.unit]));
                if starters.any(|unit| facts.is_active(unit)) {
                    return None;
                }
                (Severity::Problem, format!("is on {id}. See why with systemctl status there"), Some(id))
            }
            (Some(id), None) if self.survey.cloud.power(id) != Power::Running => {
                (Severity::Problem, format!("is on {id}, which is {}", self.survey.cloud.power(id)), None)
            }
            (Some(_), None) => return None,
        };
        let finding =
            severity.of(first, "service-down", format!("{} runs nowhere. Its volume {first} {why}.", list(units)));
        Some(if to.is_some() { finding } else { finding.fixed_by(format!("ebs-handoff move {first} --to INSTANCE")) })
    }

    fn failed_standbys(&self, set: &[&Volume]) -> Vec<Finding> {
        let failed = self.instances().filter(|instance| fitness::failures(set, &instance.id, self.survey) > 0);
        let finding = |id: &InstanceId| {
            let message =
                format!("The standby {id} has failed to take {}. See why, and repair or replace it.", set[0].id);
            Severity::Problem
                .of(id, "standby-failed", message)
                .fixed_by(format!("ebs-handoff history {} --last 1", set[0].id))
        };
        failed.map(|instance| finding(&instance.id)).collect()
    }

    /// A standby goes by the tag.
    fn mount_tag(&self, volume: &Volume) -> Option<Finding> {
        let (layout, tagged) = (self.record(volume).layout, volume.tags.get(&MOUNT)?.0?);
        let used = layout.mount_point().filter(|used| **used != tagged && !layout.services.is_empty())?;
        let message = format!(
            "{} uses {} at {used}, but its mount tag says {tagged}, where the next move would put it. Correct the tag.",
            list(layout.units()),
            volume.id
        );
        Some(Severity::Problem.of(&volume.id, Code::MountChanged, message))
    }

    fn guards(&self, volume: &Volume, facts: &Facts) -> Option<Finding> {
        let (record, host) = (self.record(volume), volume.place()?);
        let is_usual = facts.mounts_of(&volume.id).any(|mount| Some(&mount.path) == record.layout.mount_point());
        let lacking = orders::guards(&volume.id, &record.layout, facts);
        if !is_usual || record.rescue || lacking.is_empty() {
            return None;
        }
        let message = format!(
            "On {host}, {} could start without {}. The stack writes its guard at its next look. If this stays, read the latest execution named guard-{host}.",
            list(lacking.iter().map(|change| &change.guard.unit)),
            volume.id
        );
        Some(Severity::Warning.of(host, "unguarded", message))
    }
}

fn role(volume: &Volume, facts: Option<&Facts>) -> Option<Finding> {
    let id = &volume.id;
    let users = list(facts.map(|facts| holders::users(facts, std::slice::from_ref(id))).unwrap_or_default());
    match &volume.role {
        Role::Retired { .. } if !users.is_empty() => {
            let message = format!(
                "{id} is retired, but {users} runs on it, so there may be two of that service. Stop it there, or make {id} current with ebs-handoff swap."
            );
            Some(Severity::Problem.of(id, Code::Retired, message))
        }
        Role::Stranger { .. } => {
            let message = format!(
                "{id} has not been in service, and may only have copied tags, so it is in no set and no standby takes it. Move it to put it into service. If it is only a backup, take it out of the group."
            );
            Some(Severity::Warning.of(id, "stranger", message).fixed_by(format!("ebs-handoff unenroll {id}")))
        }
        _ => None,
    }
}

//! Looks over the volumes and instances.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::{Finding, Severity, scaling};
use crate::auto::standby;
use crate::model::tags::{self, ON_INSTANCES, ON_VOLUMES, PREFIX, Tags};
use crate::model::{
    Cloud, Code, Details, Findings, Guests, Instance, InstanceId, MoveRequest, ScalingGroup, Survey, Time, Volume,
    list, quoted,
};
use crate::plan::{View, checks};
use crate::run::lease;
use crate::run::{Handoff, Transfer};

pub struct Exam<'a> {
    pub survey: &'a Survey,
    pub details: &'a Details,
    pub scaling: &'a [ScalingGroup],
    pub now: Time,
}

impl<'a> Exam<'a> {
    /// Those that are enrolled, and not gone.
    pub fn instances(&self) -> impl Iterator<Item = &'a Instance> + use<'a> {
        let all = self.survey.cloud.instances.values();
        all.filter(|instance| instance.tags.group().is_some() && !instance.is_gone())
    }

    pub fn findings(&self, guests: &Guests) -> Vec<Finding> {
        let sets = standby::sets(self.survey);
        let mut all = Vec::new();
        for volume in self.survey.cloud.volumes.values() {
            all.extend(self.refusals(volume));
            all.extend(self.standing(volume));
            all.extend(Severity::Problem.each(&volume.id, volume.tags.faults(&volume.id, &ON_VOLUMES)));
            all.extend(unknown_tags(&volume.id, &volume.tags));
        }
        for instance in self.instances() {
            all.extend(self.slots(instance, &sets));
            all.extend(self.guest(instance, guests));
            all.extend(Severity::Problem.each(&instance.id, instance.tags.faults(&instance.id, &ON_INSTANCES)));
            all.extend(unknown_tags(&instance.id, &instance.tags));
        }
        all.extend(self.sets(&sets, guests));
        all.extend(self.zones());
        all.extend(self.scaling.iter().flat_map(|group| scaling::findings(group, self.survey)));
        all
    }

    /// Lends the view that a run would have which sends these volumes to `to`.
    pub(super) fn rehearse<T>(&self, volumes: &[&Volume], to: Option<&InstanceId>, work: impl FnOnce(View) -> T) -> T {
        let hosts: BTreeSet<&InstanceId> = volumes.iter().filter_map(|volume| volume.place()).chain(to).collect();
        let known = hosts.iter().filter_map(|id| self.survey.cloud.instances.get(id));
        let cloud = Cloud {
            volumes: volumes.iter().map(|&volume| (volume.id.clone(), volume.clone())).collect(),
            instances: known.map(|instance| (instance.id.clone(), instance.clone())).collect(),
        };
        let transfers = volumes.iter().map(|volume| Transfer::new(MoveRequest::new(volume.id.clone(), to.cloned())));
        let handoff = Handoff::of(transfers.collect(), hosts.into_iter().cloned());
        let (records, guests) = (&self.survey.records, &Guests::new());
        work(View { handoff: &handoff, cloud: &cloud, details: self.details, records, guests, now: self.now })
    }

    /// Why it could not leave where it is.
    fn refusals(&self, volume: &Volume) -> Vec<Finding> {
        let (id, mut found) = (&volume.id, Findings::default());
        self.rehearse(&[volume], None, |view| {
            checks::enrolment(view.handoff, view.cloud, &mut found);
            checks::cloud(view, &mut found);
        });
        if let Some(why) = self.details.bad_keys.get(id)
            && volume.attachment.is_none()
        {
            found.refuse(Code::KmsKey, format!("{id} could not be attached: {why}."));
        }
        // A launch template's tags reach the root volume too, which does no harm.
        let roots = found.refusals.extract_if(.., |reason| reason.code == Code::RootVolume);
        let untag = |finding: Finding| finding.fixed_by(format!("ebs-handoff unenroll {id}"));
        let roots: Vec<Finding> = Severity::Warning.each(id, roots).into_iter().map(untag).collect();
        if roots.is_empty() { Severity::Problem.each(id, found.refusals) } else { roots }
    }

    /// What its attachment and its record say.
    fn standing(&self, volume: &Volume) -> Vec<Finding> {
        let (id, mut all) = (&volume.id, Vec::new());
        if let Some(at) = &volume.attachment
            && at.delete_on_termination
            && standby::is_managed(volume, self.survey)
        {
            let message = format!("{id} would be deleted with {}. Turn DeleteOnTermination off.", at.instance);
            let mapping = quoted(&format!("DeviceName={},Ebs={{DeleteOnTermination=false}}", at.device));
            all.push(Severity::Problem.of(id, "delete-on-termination", message).fixed_by(format!(
                "aws ec2 modify-instance-attribute --instance-id {} --block-device-mappings {mapping}",
                at.instance
            )));
        }
        let record = self.survey.records.volume(id);
        if let Some(run) = &record.quarantine {
            all.extend(Severity::Problem.each(id, [lease::quarantined(id, run)]));
        } else if record.orphan.is_some() && record.lease.is_none() && record.layout.services.is_empty() {
            let message = format!("{id} has lost its instance. Start a standby in {}, or move it.", volume.zone);
            all.push(
                Severity::Warning.of(id, "orphaned", message).fixed_by(format!("ebs-handoff move {id} --to INSTANCE")),
            );
        }
        all
    }

    /// Whether it has room for the largest set that could come to it.
    fn slots(&self, instance: &Instance, sets: &[Vec<&Volume>]) -> Vec<Finding> {
        let elsewhere = |set: &&Vec<&Volume>| set.iter().any(|volume| volume.place() != Some(&instance.id));
        let could_come = sets.iter().filter(|set| standby::suits(instance, set)).filter(elsewhere);
        let mut found = Findings::default();
        if let Some(set) = could_come.max_by_key(|set| set.len()) {
            self.rehearse(set, Some(&instance.id), |view| checks::cloud(view, &mut found));
        }
        Severity::Problem.each(&instance.id, found.refusals.into_iter().filter(|reason| reason.code == Code::NoSlot))
    }

    /// An instance in a zone where its group has no volume can take none.
    fn zones(&self) -> Vec<Finding> {
        let mut zones: BTreeMap<Option<&str>, BTreeSet<&str>> = BTreeMap::new();
        for volume in standby::bound_to_zones(self.survey) {
            zones.entry(volume.tags.group()).or_default().insert(&volume.zone);
        }
        let astray = |instance: &Instance| {
            let theirs = zones.get(&instance.tags.group()).filter(|theirs| !theirs.contains(&*instance.zone))?;
            let message = format!(
                "The group {:?} spans zones: {} is in {}, and the volumes in {}. Replace it with an instance there, or tag them {PREFIX}cross-zone=true.",
                instance.tags.group()?,
                instance.id,
                instance.zone,
                list(theirs)
            );
            Some(Severity::Warning.of(&instance.id, Code::WrongZone, message))
        };
        self.instances().filter_map(astray).collect()
    }
}

/// A misspelt key is silently no tag at all.
fn unknown_tags(id: &impl Display, tags: &Tags) -> Vec<Finding> {
    let unknown = |key: &&String| {
        key.trim().to_lowercase().starts_with(PREFIX) && !tags::names().iter().any(|name| tags::is_key_for(name, key))
    };
    let finding = |key: &String| {
        let message =
            format!("The tag {key} on {id} is ignored. Rename it to one of {}, or remove it.", list(tags::names()));
        Severity::Warning.of(id, Code::BadTag, message)
    };
    tags.0.keys().filter(unknown).map(finding).collect()
}

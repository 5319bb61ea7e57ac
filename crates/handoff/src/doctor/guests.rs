//! What to ask each guest, and what its answer means for a handoff.

use std::collections::BTreeMap;

use super::{Exam, Finding, Severity};
use crate::auto::standby;
use crate::auto::standby_check::Rehearsal;
use crate::linux::holders;
use crate::model::{
    Code, Entry, Facts, Findings, Guests, Instance, InstanceId, Limits, Origin, Power, Question, Request, Volume,
};
use crate::plan::{questions, requests};
use crate::run::Execution;

impl<'a> Exam<'a> {
    /// An instance with volumes is asked how it uses them, and any other whether it could take some.
    pub fn questions(&self) -> BTreeMap<InstanceId, Question> {
        let question = |instance: &'a Instance| match &self.held_by(instance)[..] {
            [] => self.as_target(instance).question(),
            held => self.rehearse(held, None, questions::for_sources).remove(&instance.id),
        };
        let reachable = self.instances().filter(|instance| instance.power == Power::Running && !instance.windows);
        reachable.map(|instance| (instance.id.clone(), question(instance).unwrap_or_default())).collect()
    }

    fn held_by(&self, instance: &'a Instance) -> Vec<&'a Volume> {
        standby::held_by(instance, self.survey).collect()
    }

    fn as_target(&self, instance: &'a Instance) -> Rehearsal<'a> {
        Rehearsal::new(instance, self.survey, &Execution { arn: String::new(), started: String::new() }, self.now)
    }

    pub(super) fn guest(&self, instance: &'a Instance, guests: &Guests) -> Vec<Finding> {
        let (id, held) = (&instance.id, self.held_by(instance));
        let facts = match guests.get(id) {
            None if instance.windows => {
                let message = format!(
                    "{id} runs Windows, so volumes are not mounted or released there. Use --mount none and --escalate stop."
                );
                return vec![Severity::Warning.of(id, Code::NoAgent, message)];
            }
            None if instance.power != Power::Running => {
                return vec![Finding::unchecked(
                    id,
                    "guest",
                    &format!("it is {}. Ask again when it runs.", instance.power),
                )];
            }
            None => return Vec::new(),
            Some(Err(why)) => {
                let message = format!(
                    "{id} cannot be told to release or mount a volume: {why}. Start amazon-ssm-agent on it, give its instance profile the policy AmazonSSMManagedInstanceCore, and let it reach Systems Manager on port 443."
                );
                return vec![Severity::Problem.of(id, Code::NoAgent, message)];
            }
            Some(Ok(facts)) => facts,
        };
        if let Some(failure) = &facts.failure {
            let message = format!("On {id}: {} Fix that on the instance.", failure.message);
            return vec![Severity::Problem.of(id, Code::GuestFailed, message)];
        }
        if held.is_empty() {
            // Only a standby gets a volume without anyone choosing it.
            let severity = if standby::is_standby(instance) { Severity::Problem } else { Severity::Warning };
            return severity.each(id, self.as_target(instance).verdict(guests).refusals());
        }
        [fstab(id, facts), holding(id, &held, facts)].concat()
    }
}

fn fstab(id: &InstanceId, facts: &Facts) -> Vec<Finding> {
    let ours = facts.entries.iter().filter(|entry| !entry.fs.is_empty());
    let required = ours.filter(|entry| !entry.options.has("nofail") && !entry.options.has("noauto"));
    let finding = |entry: &Entry| {
        let Origin::Fstab(line) = &entry.origin else { return None };
        let message = format!(
            "{id} would not boot once the volume at {} had been taken from it while stopped. In line {} of its /etc/fstab, change the options to {}",
            entry.path,
            line.number,
            entry.options.with("nofail").0
        );
        Some(Severity::Problem.of(id, "no-nofail", message))
    };
    required.filter_map(finding).collect()
}

/// What the rung in a volume's tags could not end. It may be gone by the time of a handoff.
fn holding(id: &InstanceId, held: &[&Volume], facts: &Facts) -> Vec<Finding> {
    let blocked = |volume: &&Volume| {
        let rung = requests::limits(&Request::default(), &[volume], Limits::default(), &mut Findings::default()).rung;
        let volumes = std::slice::from_ref(&volume.id);
        let (blockers, needed) = holders::blockers(facts, volumes, rung).filter(|(_, needed)| *needed > rung)?;
        Some(holders::held(volumes, id, &blockers, needed))
    };
    let missing = facts.missing_disks.iter().map(|(volume, why)| {
        Code::DiskNotFound.because(format!("{id} cannot tell which disk {volume} is: {why}. Reboot the instance."))
    });
    [Severity::Warning.each(id, held.iter().filter_map(blocked)), Severity::Problem.each(id, missing)].concat()
}

//! Who keeps a volume in use, and the lowest rung that makes each let go.

use super::rules::is_shared;
use crate::model::{Code, Facts, Holder, InstanceId, Reason, Rung, Service, Unit, VolumeId, add_new, list, overlap};

/// A service that we may stop, and could start again.
pub fn is_stoppable(unit: &Unit, facts: &Facts) -> bool {
    unit.is_service()
        && !is_shared(unit)
        && !facts.units.get(unit).is_some_and(|fact| fact.transient && !unit.is_container())
}

pub fn rung(holder: &Holder, facts: &Facts) -> Rung {
    match &holder.unit {
        Some(unit) if is_stoppable(unit, facts) => Rung::Services,
        Some(unit) if !holder.main || (unit.is_service() && !is_shared(unit)) => Rung::Processes,
        _ => Rung::Stop,
    }
}

pub fn of<'a>(facts: &'a Facts, volumes: &'a [VolumeId]) -> impl Iterator<Item = &'a Holder> {
    facts.holders.iter().filter(|holder| overlap(&holder.volumes, volumes))
}

/// The services that use any of the volumes.
pub fn users(facts: &Facts, volumes: &[VolumeId]) -> Vec<Unit> {
    let holding = of(facts, volumes).filter_map(|holder| holder.unit.as_ref());
    let depending = facts.dependents.iter().filter(|(on, _)| overlap(on, volumes)).map(|(_, unit)| unit);
    let mut units = Vec::new();
    add_new(&mut units, holding.chain(depending).filter(|unit| is_stoppable(unit, facts)).cloned());
    units
}

/// Says that volumes are in use, and which rung would free them.
pub fn held(volumes: &[VolumeId], instance: &InstanceId, holders: &[&Holder], needed: Rung) -> Reason {
    let by = if holders.is_empty() { "something that the guest cannot name".to_owned() } else { list(holders) };
    Code::Held.because(format!(
        "{} is still in use on {instance} by {by}. End that, or allow --escalate {needed}.",
        list(volumes)
    ))
}

/// The holders that the guest cannot remove at this rung, and the rung that they need.
pub fn blockers<'a>(facts: &'a Facts, volumes: &'a [VolumeId], allowed: Rung) -> Option<(Vec<&'a Holder>, Rung)> {
    let beyond = |holder: &&Holder| rung(holder, facts) > allowed.min(Rung::Processes);
    let blockers: Vec<&Holder> = of(facts, volumes).filter(beyond).collect();
    let needed = blockers.iter().map(|holder| rung(holder, facts)).max()?;
    Some((blockers, needed))
}

/// A unit as a service that follows a volume.
pub fn service(unit: &Unit, facts: &Facts) -> Service {
    let fact = facts.units.get(unit).cloned().unwrap_or_default();
    Service {
        unit: unit.clone(),
        ran: fact.active,
        named: false,
        user: fact.user,
        triggers: fact.triggers.into_iter().filter(|trigger| facts.is_active(trigger)).collect(),
        travels: fact.engine.is_some(),
    }
}

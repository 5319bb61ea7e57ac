//! Plans the removal of our guards, for resources that are leaving the product's care.

use super::View;
use crate::model::{Code, Findings, GuardChange, InstanceId, Orders, Resource};
use crate::run::Plan;
use crate::run::task::{Acquire, Need};

pub fn plan(view: View, resources: &[Resource], found: &mut Findings) -> Plan {
    let mut plan = Plan::default();
    for id in view.handoff.hosts.keys() {
        let named = resources.contains(&Resource::Instance(id.clone()));
        let Some(facts) = view.facts(id) else {
            unreachable_guest(view, id, found);
            continue;
        };
        let guards =
            facts.guards.iter().filter(|guard| named || resources.contains(&Resource::Volume(guard.volume.clone())));
        let orders = Orders { guards: guards.map(GuardChange::removing).collect(), ..Orders::default() };
        if !orders.is_empty() {
            plan.add(Acquire::new(id, orders, Need::Essential));
        }
    }
    plan
}

fn unreachable_guest(view: View, id: &InstanceId, found: &mut Findings) {
    if !view.cloud.is_gone(id) {
        let why = view.silence(id).cloned().unwrap_or_else(|| format!("it is {}", view.cloud.power(id)));
        let message = format!(
            "Any guards on {id} stay, since {why}. Remove the ebs-handoff drop-ins under /etc/systemd/system there by hand."
        );
        found.warnings.push(Code::SourceUntouched.because(message).about(id));
    }
}

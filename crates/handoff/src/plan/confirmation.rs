//! Holds a run to the plan that a person was shown.

use std::fmt::Write;

use sha2::{Digest, Sha256};

use crate::model::{Code, InstanceId, PlanId, Reason, Remedy, Result, RunId, list};
use crate::run::describe;
use crate::run::{Handoff, Plan};

pub fn id_of(plan: &Plan, handoff: &Handoff) -> PlanId {
    let (mut places, mut actions) = (String::new(), String::new());
    for transfer in &handoff.transfers {
        let ends = [transfer.source(), transfer.target()].map(|end| end.map_or("none", InstanceId::as_str));
        let _ = writeln!(places, "{} {} {}", transfer.volume(), ends[0], ends[1]);
    }
    for planned in plan.tasks() {
        for action in describe::task(&planned.task, plan, handoff) {
            let _ = writeln!(actions, "{} {} {}", planned.id.subject, list(action.kind), action.subject);
        }
    }
    PlanId { places: fingerprint(&places), actions: fingerprint(&actions) }
}

/// A recovery touches only the instances of the run that it takes over, and is bound to that run.
pub fn id_of_recovery(of: &RunId, way: Remedy) -> PlanId {
    PlanId { places: fingerprint(of.as_str()), actions: fingerprint(&way.to_string()) }
}

fn fingerprint(text: &str) -> u32 {
    let digest = Sha256::digest(text);
    u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])
}

/// The first plan must be the confirmed one. A later plan follows preparations that have changed what is left to do,
/// so it must only move the same volumes between the same places.
pub fn check(confirmed: &PlanId, planned: &PlanId, plans_made: u32) -> Result<(), Reason> {
    let what = if confirmed.places != planned.places {
        "The volumes, their places or their targets have changed"
    } else if confirmed.actions != planned.actions && plans_made == 0 {
        "What has to be stopped, mounted or started has changed"
    } else {
        return Ok(());
    };
    Err(Code::PlanChanged.because(format!("{what} since the plan was shown. Ask again, and check the new plan.")))
}

//! What a run does when one of its instances is being terminated or reclaimed. That instance's evacuation needs its
//! lease, and has little time.

use std::time::Duration;

use super::task::{Acquire, Detach, Release, Start, Stop, TaskType};
use super::{Commitment, Event, Plan, Run, Why};
use crate::model::{AutoJob, Code, InstanceId, Step, Time, seconds};

/// What is kept of Spot's two minutes for the unmount, after the services have had their time to stop.
pub const UNMOUNT_RESERVE: Duration = seconds(25);
/// A run that has not finished its checks by then makes way.
const CHECKS_LIMIT: Duration = seconds(10);

/// Turns the run away from its terminating instances. Returns those that it is done with, whose leases it must give up.
pub fn yield_to_evacuations(run: &mut Run, now: Time) -> Vec<InstanceId> {
    let evacuated = match &run.handoff.auto_job {
        Some(AutoJob::Evacuate { instance, .. }) => Some(instance),
        _ => None,
    };
    let leased = run.leases.instances.iter().filter(|id| Some(*id) != evacuated);
    let terminating: Vec<InstanceId> = leased.filter(|id| run.handoff.is_terminating(id)).cloned().collect();
    let mut done = Vec::new();
    for id in terminating {
        if run.outcome().is_some() {
            break;
        }
        let handoff = &run.handoff;
        let in_service = handoff.course.commitment == Commitment::Irreversible(Why::TargetHealthy);
        let is_destination = handoff.is_destination(&id) && !in_service && !handoff.only_undoes_preparations();
        let still_checking = handoff.is_choosing() && run.waited(now) > CHECKS_LIMIT;
        if is_destination || still_checking {
            if !turn_from_lost_source(run, now) {
                let message = format!("{id} is being terminated or reclaimed, so this run gives way.");
                run.fail(Code::InstanceState.because(message).into(), now);
            }
        } else if handoff.is_fixed() && run.step != Step::Prepare && !is_releasing(&run.plan, &id) {
            done.push(id);
        }
    }
    done
}

/// Drops the tasks on instances whose leases are given up.
pub fn leave(run: &mut Run, instances: &[InstanceId]) {
    for id in instances {
        run.leases.instances.remove(id);
        run.plan.cancel(&Acquire::id(id));
        run.plan.cancel(&Start::id(id));
    }
}

/// There is no rolling back to a source that is ending. Returns whether the run has turned forward again.
pub fn turn_from_lost_source(run: &mut Run, now: Time) -> bool {
    let before = run.handoff.course;
    run.on(Event::SourceGone, now);
    run.handoff.course != before
}

fn is_releasing(plan: &Plan, id: &InstanceId) -> bool {
    plan.is_pending(&Release::id(id))
        || plan.is_pending(&Stop::id(id))
        || plan.pending::<Detach>().any(|detach| detach.from.instance == *id)
}

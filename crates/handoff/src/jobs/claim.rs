//! The job of a standby: it is checked and guarded as it launches, and takes an orphaned set once there is one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::instance::{enrolled, not_enrolled, set_transfers};
use crate::auto::standby::{self, Choice};
use crate::auto::standby_check::Rehearsal;
use crate::model::{
    AutoJob, Cloud, Findings, Guests, Instance, InstanceId, Orders, Power, Rung, Survey, Volume, VolumeId, minutes,
};
use crate::ops::{PassResult, StepContext, Wait, WaitMode, inspect, lease, survey};
use crate::run::patience::DOUBT;
use crate::run::task::{Acquire, LookAgain, Need};
use crate::run::{Event, Plan, StandbyCheck};

/// How long a standby waits for a set whose instance is on its way out.
const PATIENCE: Duration = minutes(60);
const POLL: Duration = Duration::from_millis(500);

pub async fn claim(
    cx: &mut StepContext<'_>,
    id: &InstanceId,
    found: &mut Findings,
) -> PassResult<BTreeMap<VolumeId, Volume>> {
    let survey = survey::take(cx.aws, cx.stack, enrolled(cx, id).await?.tags.group()).await?;
    let Some(instance) = survey.cloud.instances.get(id) else { return not_enrolled(cx, id) };
    if cx.run.handoff.standby_check == StandbyCheck::Guarding {
        cx.run.pass_standby_check(cx.aws.now());
    }
    let choice = standby::choose(instance, &survey, &cx.run.id(), cx.now());
    if let Choice::Take(set) = choice {
        let volumes: Vec<&Volume> = set.iter().map(|volume| &survey.cloud.volumes[volume]).collect();
        return Ok(set_transfers(&mut cx.run.handoff, &volumes, Some(id), Rung::Services, found));
    }
    let handoff = &mut cx.run.handoff;
    handoff.transfers.clear();
    handoff.host(id).launched = instance.launched;
    let is_launching = handoff.auto_job.as_ref().and_then(AutoJob::hooks).is_some();
    let check_is_due = is_launching && handoff.standby_check == StandbyCheck::Due;
    lease::hold(cx).await?;
    if check_is_due && standby::is_available(instance, &survey) {
        check(cx, instance, &survey).await?;
    } else if choice == Choice::Wait && cx.waited() < PATIENCE {
        return Wait { at_least: POLL, mode: WaitMode::Urgent }.end_pass();
    } else if cx.waited() > DOUBT {
        cx.run.drop_job(cx.aws.now());
    }
    Wait::default().end_pass()
}

async fn check(cx: &mut StepContext<'_>, instance: &Instance, survey: &Survey) -> PassResult {
    let (id, rehearsal) = (&instance.id, Rehearsal::new(instance, survey, &cx.run.execution, cx.now()));
    let mut orders = Orders::default();
    if let Some(question) = rehearsal.question() {
        if instance.power != Power::Running {
            return Wait::at_least(POLL).end_pass();
        }
        let cloud = Cloud { instances: [(id.clone(), instance.clone())].into(), ..Cloud::default() };
        let mut found = Findings::default();
        let guests = inspect::guests(cx, &cloud, [(id.clone(), question)].into(), &Guests::new(), &mut found).await?;
        if !found.refusals.is_empty() {
            return Err(found.refusals.into());
        }
        orders = rehearsal.verdict(&guests)?;
    }
    if orders.is_empty() {
        cx.run.handoff.standby_check = StandbyCheck::Passed;
        return Ok(());
    }
    let mut plan = Plan::default();
    plan.add(Acquire::new(id, orders, Need::Essential));
    plan.add(LookAgain::at(id));
    cx.run.handoff.standby_check = StandbyCheck::Guarding;
    cx.run.begin(plan, Event::PreparationsPlanned, cx.aws.now());
    Ok(())
}

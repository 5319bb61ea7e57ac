//! The job of a standby: it is checked and guarded as it launches and now and then, and takes an orphaned set once there is one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::instance::{enrolled, not_enrolled, set_transfers};
use crate::auto::fitness;
use crate::auto::standby::{self, Choice, Prospects};
use crate::auto::standby_check::Rehearsal;
use crate::model::{
    AutoJob, Cloud, Findings, Fitness, Guests, Instance, InstanceId, Looked, Orders, Power, Rejected, Rung, Survey,
    Time, Volume, VolumeId, minutes, seconds,
};
use crate::ops::{PassResult, StepContext, Wait, WaitMode, inspect, lease, survey};
use crate::run::patience::DOUBT;
use crate::run::task::{Acquire, LookAgain, Need};
use crate::run::{Event, Handoff, Plan, StandbyCheck};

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
    let (now, handoff) = (cx.aws.now(), &mut cx.run.handoff);
    let is_launching = handoff.auto_job.as_ref().and_then(AutoJob::hooks).is_some();
    let record = survey.records.instance(id);
    handoff.host(id).launched = instance.launched;
    if let Some(rejected) = record.rejected.filter(|_| is_launching) {
        return hold_back(cx, id, rejected, &survey).await;
    }
    handoff.trial.earlier_rejections = if is_launching { fitness::earlier_rejections(instance, &survey) } else { 0 };
    handoff.trial.is_old_news = handoff.trial.earlier_rejections > 0;

    let kinds = Prospects::of(&survey).kinds_for(instance);
    let check_is_due = handoff.standby_check == StandbyCheck::Due
        && standby::is_available(instance, &survey)
        && (is_launching || fitness::is_check_due(id, &kinds, &survey, now));
    // Among several kinds of set, a new standby must first find out which are for it.
    let checks_first = check_is_due && is_launching && kinds.len() > 1;
    let survey = with_fitness(survey.clone(), id, handoff, now);
    let choice = standby::choose(instance, &survey, &cx.run.id(), now);
    if let Choice::Take(set) = &choice
        && !checks_first
    {
        let volumes: Vec<&Volume> = set.iter().map(|volume| &survey.cloud.volumes[volume]).collect();
        let has_failed_before = set.iter().any(|volume| !survey.records.volume(volume).failed_on.is_empty());
        cx.run.handoff.trial.is_old_news |= has_failed_before;
        return Ok(set_transfers(&mut cx.run.handoff, &volumes, Some(id), Rung::Services, found));
    }
    cx.run.handoff.transfers.clear();
    lease::hold(cx).await?;
    if check_is_due {
        check(cx, instance, &survey, is_launching).await?;
    } else if choice == Choice::Wait && cx.waited() < PATIENCE {
        return Wait { at_least: POLL, mode: WaitMode::Urgent }.end_pass();
    } else if cx.waited() > DOUBT {
        cx.run.drop_job(cx.aws.now());
    }
    Wait::default().end_pass()
}

/// The ledger learns of this run's own check only at its end.
fn with_fitness(mut survey: Survey, id: &InstanceId, handoff: &Handoff, now: Time) -> Survey {
    if let Some(kinds) = handoff.trial.kinds.clone() {
        let fitness = Fitness { kinds, looked: Looked::again(None, true, now) };
        survey.records.instances.entry(id.clone()).or_default().value.fitness = Some(fitness);
    }
    survey
}

/// Keeps a rejected standby at its launch hook, since its group launches the next one as soon as it is abandoned.
async fn hold_back<T>(cx: &mut StepContext<'_>, id: &InstanceId, rejected: Rejected, survey: &Survey) -> PassResult<T> {
    cx.run.handoff.standby_check = StandbyCheck::Rejected;
    cx.run.handoff.trial.is_old_news = true;
    lease::hold(cx).await?;
    if cx.now() >= fitness::abandon_at(rejected) || (!standby::is_launching(id, survey) && cx.waited() > DOUBT) {
        cx.run.drop_job(cx.aws.now());
    }
    Wait::at_least(seconds(8)).end_pass()
}

async fn check(cx: &mut StepContext<'_>, instance: &Instance, survey: &Survey, is_launching: bool) -> PassResult {
    let (id, rehearsal) = (&instance.id, Rehearsal::new(instance, survey, &cx.run.execution, cx.now()));
    let mut orders = Orders::default();
    if let Some(question) = rehearsal.question() {
        if instance.power != Power::Running {
            return Wait::at_least(POLL).end_pass();
        }
        let cloud = Cloud { instances: [(id.clone(), instance.clone())].into(), ..Cloud::default() };
        let mut found = Findings::default();
        let guests = inspect::guests(cx, &cloud, [(id.clone(), question)].into(), &Guests::new(), &mut found).await?;
        if !is_launching && (!found.refusals.is_empty() || guests.values().any(Result::is_err)) {
            // That says nothing of its fitness. It is asked again later, and `doctor` tells of it.
            cx.run.handoff.standby_check = StandbyCheck::Passed;
            return Ok(());
        }
        if !found.refusals.is_empty() {
            return Err(found.refusals.into());
        }
        let (verdict, trial) = (rehearsal.verdict(&guests), &mut cx.run.handoff.trial);
        trial.kinds = Some(verdict.kinds.clone());
        if !verdict.refusals().is_empty() {
            let earlier = survey.records.instance(id).fitness;
            trial.is_old_news |= earlier.is_some_and(|earlier| !earlier.kinds.values().any(|is_fit| *is_fit));
            return Err(verdict.refusals().into());
        }
        orders = verdict.orders;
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

//! Looks at everything, then plans or refuses. It changes nothing but the ledger and, after a failure, the fences.
//!
//! A run comes here again whenever it needs a fresh look: for the way back, after starting a stopped instance, and
//! after attaching a disk that no guest had seen.

use crate::jobs;
use crate::model::{
    AutoJob, Cloud, Code, Details, Findings, Guests, Instance, InstanceId, Job, Power, Reason, Records, Resource,
    Result, Step, Time, add_new,
};
use crate::ops::{PassResult, StepContext, Wait, admission, inspect, lease, neighbours, observe};
use crate::plan::consistency::{self, Unsettled};
use crate::plan::{self, View, checks, confirmation, goal, owed_guards, questions, replacements, unguard};
use crate::protocol;
use crate::run::patience::DOUBT;
use crate::run::task::{Acquire, Release, TaskKind, Wake, WarmUp};
use crate::run::{Event, Handoff, Plan, Run, Transfer};
use crate::run::{ladder, terminating};

/// More plans than this in one direction would mean that the guests' answers go round in a circle.
const MAX_PLANS: u32 = 6;

/// What AWS and the ledger say.
struct Observed {
    cloud: Cloud,
    details: Details,
    records: Records,
    at: Time,
}

impl Observed {
    fn view<'a>(&'a self, handoff: &'a Handoff, guests: &'a Guests) -> View<'a> {
        View { handoff, cloud: &self.cloud, details: &self.details, records: &self.records, guests, now: self.at }
    }
}

pub async fn pass(cx: &mut StepContext<'_>) -> PassResult {
    if let Some(recovery) = jobs::recover::due(&cx.run) {
        return jobs::recover::take_over(cx, &recovery).await;
    }
    admission::wait_for_slot(cx).await?;
    // While another run has the leases, EC2 is not worth a look.
    if cx.run.waiting_for.is_some() && cx.run.start_slot.is_some() {
        lease::hold(cx).await?;
    }
    let mut found = Findings::default();
    let seen = observe_aws(cx, &mut found).await?;
    let now = cx.now();
    let handoff = &cx.run.handoff;
    let is_lost = |source: &InstanceId| seen.cloud.is_gone(source) || handoff.is_terminating(source);
    if handoff.transfers.iter().filter_map(Transfer::source).any(is_lost)
        && terminating::turn_from_lost_source(&mut cx.run, now)
    {
        return Ok(());
    }
    if let Some(plan) = jobs::keep_volumes_first(&cx.run, &seen.cloud) {
        cx.run.begin(plan, Event::PreparationsPlanned, now);
        return Ok(());
    }
    let guests = observe_guests(cx, &seen, &mut found).await?;
    let now = cx.now();
    plan_or_refuse(&mut cx.run, &seen, &guests, found, now)
}

/// The pass goes on only under the run's leases, and once two reads of EC2 agree with each other and with the run.
async fn observe_aws(cx: &mut StepContext<'_>, found: &mut Findings) -> PassResult<Observed> {
    let choosing = cx.run.handoff.is_choosing();
    let cloud = if choosing { jobs::scope(cx, found).await? } else { observe::cloud(cx).await? };
    let picture = Some(consistency::picture(&cloud));
    let seen_twice = std::mem::replace(&mut cx.run.visit.last_seen, picture.clone()) == picture;
    let records = lease::hold(cx).await?;
    note_records(&mut cx.run.handoff, &cloud, &records);
    let seen = Observed { details: observe::details(cx, &cloud).await?, cloud, records, at: cx.now() };
    let handoff = &cx.run.handoff;
    if choosing {
        checks::cloud(seen.view(handoff, &Guests::new()), found);
    }
    jobs::overrule_refusals(handoff, found);
    match consistency::check(handoff, &seen.cloud, cx.now(), cx.waited()) {
        Ok(()) if seen_twice => {}
        Err(Unsettled::GiveUp(reason)) => {
            return Err([std::mem::take(&mut found.refusals), vec![reason]].concat().into());
        }
        _ if !found.refusals.is_empty() && seen_twice && cx.waited() > DOUBT => {
            return Err(std::mem::take(&mut found.refusals).into());
        }
        _ => return Wait::default().end_pass(),
    }
    let handoff = &mut cx.run.handoff;
    handoff.note_volumes(&seen.cloud.volumes);
    // By now a stop that we asked for would show.
    handoff
        .hosts
        .iter_mut()
        .filter(|(id, _)| seen.cloud.power(id) == Power::Running)
        .for_each(|(_, host)| host.note_running());
    Ok(seen)
}

fn note_records(handoff: &mut Handoff, cloud: &Cloud, records: &Records) {
    for transfer in handoff.transfers.iter_mut().filter(|transfer| transfer.expected.is_none()) {
        transfer.expected = records.volume(transfer.volume()).seen;
    }
    for (id, host) in &mut handoff.hosts {
        let Some(instance) = cloud.instances.get(id) else { continue };
        if instance.launched > host.launched {
            host.note_launch(instance.launched);
        }
        host.note_record(&records.instance(id));
    }
}

/// Asks the sources how the volumes are used, chooses the goal, and asks the targets whether they can meet it.
async fn observe_guests(cx: &mut StepContext<'_>, seen: &Observed, found: &mut Findings) -> PassResult<Guests> {
    let (cloud, nobody) = (&seen.cloud, &Guests::new());
    let unfenced = inspect::fence(cx, cloud).await?;
    let mut sources = Guests::new();
    if cx.run.handoff.is_choosing() {
        let may_lack_volumes = cx.run.job.as_ref().is_some_and(Job::names_volumes) && found.refusals.is_empty();
        if may_lack_volumes {
            neighbours::look(cx, cloud, &seen.details, &seen.records).await?;
        }
        let questions = questions::for_sources(seen.view(&cx.run.handoff, nobody));
        sources = inspect::guests(cx, cloud, questions, &unfenced, found).await?;
        // A source that was silent a moment ago has yet to say which of its other volumes are needed.
        let unasked = plan::neighbours::due(seen.view(&cx.run.handoff, nobody));
        if may_lack_volumes && unasked.iter().any(|(id, _)| sources.get(id).is_some_and(Result::is_ok)) {
            return Wait::default().end_pass();
        }
        cx.run.handoff.transfers = goal::choose(seen.view(&cx.run.handoff, &sources), &cx.run.execution, found);
    }
    let view = seen.view(&cx.run.handoff, nobody);
    let questions = match to_guard(&cx.run, cloud) {
        Some(instance) => [(instance.id.clone(), owed_guards::question(view, &instance.id))].into(),
        None if to_unguard(&cx.run).is_some() => questions::for_guards(view),
        None => questions::for_plan(view),
    };
    let guests = inspect::guests(cx, cloud, questions, &unfenced, found).await?;
    // A source that has only now answered was left out of the goal, so a plan would not guard or restore its services.
    if sources.iter().any(|(id, first)| first.is_err() && guests.get(id).is_some_and(Result::is_ok)) {
        return Wait::default().end_pass();
    }
    if !cx.run.handoff.is_going_back() {
        cx.run.handoff.transfers = goal::refine(seen.view(&cx.run.handoff, &guests), found);
    }
    Ok(guests)
}

fn to_guard<'a>(run: &Run, cloud: &'a Cloud) -> Option<&'a Instance> {
    match &run.job {
        Some(Job::Auto(AutoJob::Guard { instance })) if run.handoff.is_choosing() => {
            cloud.instances.get(instance).filter(|instance| instance.power == Power::Running)
        }
        _ => None,
    }
}

fn to_unguard(run: &Run) -> Option<&[Resource]> {
    match &run.job {
        Some(Job::Unguard(unguarding)) if run.handoff.is_choosing() => Some(&unguarding.unguard),
        _ => None,
    }
}

fn plan_or_refuse(run: &mut Run, seen: &Observed, guests: &Guests, mut found: Findings, now: Time) -> PassResult {
    let view = seen.view(&run.handoff, guests);
    let mut plan = match (to_unguard(run), to_guard(run, &seen.cloud)) {
        (Some(resources), _) => unguard::plan(view, resources, &mut found),
        (_, Some(instance)) => owed_guards::plan(view, instance),
        (None, None) => plan::make(view, &mut found),
    };
    check_size(run, &plan, &mut found);
    let replacements = replacements::plan(view, &run.execution, &mut plan, &mut found);
    jobs::overrule_refusals(&run.handoff, &mut found);
    if !found.refusals.is_empty() {
        return Err(found.refusals.into());
    }
    let unsafe_plan =
        |why| Code::FunctionFailed.because(format!("The plan is not safe: {why}. This is a fault in ebs-handoff."));
    let mut plan = plan.checked().map_err(unsafe_plan)?;
    run.handoff.replacements = replacements;
    check_confirmation(run, &plan)?;
    if (plan.has_pending::<Wake>() || plan.has_pending::<WarmUp>()) && !run.dry_run() {
        // These take minutes or hours, so the rest is planned again after them. A silent agent may be back by then.
        plan.keep_only(|kind| kind.step() == Step::Stage || kind == TaskKind::LookAgain);
        run.handoff.hosts.values_mut().for_each(|host| host.silence = None);
        run.begin(plan, Event::PreparationsPlanned, now);
        return Ok(());
    }
    add_new(&mut run.warnings, found.warnings);
    run.begin(plan, Event::Planned, now);
    if !run.dry_run() {
        ladder::note_planned(run);
    }
    Ok(())
}

fn check_size(run: &Run, plan: &Plan, found: &mut Findings) {
    let releases = plan.pending::<Release>().map(|release| (&release.instance, &release.orders));
    for (id, orders) in releases.chain(plan.pending::<Acquire>().map(|acquire| (&acquire.instance, &acquire.orders))) {
        if !run.handoff.is_fixed() && !protocol::fits(orders) {
            let message =
                format!("The orders for {id} are too long for one SSM command. Move fewer volumes at a time.");
            found.refuse(Code::TooManyMoves, message);
        }
    }
    if run.plans_made >= MAX_PLANS {
        let message =
            format!("The volumes were not in place after {MAX_PLANS} plans. See the steps for what was tried.");
        found.refuse(Code::GuestFailed, message);
    }
}

/// Gives a dry run its plan's id, and holds a request to the plan that it names.
fn check_confirmation(run: &mut Run, plan: &Plan) -> Result<(), Reason> {
    let Some(request) = run.job.as_ref().and_then(Job::request) else { return Ok(()) };
    if !run.handoff.is_choosing() {
        return Ok(());
    }
    let planned = confirmation::id_of(plan, &run.handoff);
    if let Some(confirmed) = &request.plan {
        confirmation::check(confirmed, &planned, run.plans_made)?;
    }
    run.plan_id = Some(planned);
    Ok(())
}

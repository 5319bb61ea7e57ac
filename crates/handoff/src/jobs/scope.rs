//! Settles which volumes and instances a run is about. Until its goal is fixed this is done afresh in every pass,
//! since a run that has queued finds things changed.

use std::collections::BTreeSet;

use super::{claim, instance, recover, request, unguard};
use crate::model::{AutoJob, Cloud, Code, Details, Findings, Guests, InstanceId, Job, Reason, Records};
use crate::ops::{PassResult, StepContext, Wait};
use crate::plan::{View, checks};
use crate::run::Host;
use crate::run::patience::DOUBT;

/// Sets the handoff's transfers and hosts, and returns what EC2 says of them. All of them are enrolled.
pub async fn scope(cx: &mut StepContext<'_>, found: &mut Findings) -> PassResult<Cloud> {
    let mut instances = BTreeSet::new();
    let volumes = match cx.run.job.clone() {
        Some(Job::Handoff(asked)) => request::plain(cx, asked, found).await?,
        Some(Job::Owned(owned)) => request::owned(cx, owned, found).await?,
        Some(Job::Auto(AutoJob::Follow { volume, target })) => request::tagged(cx, &volume, &target, found).await?,
        Some(Job::Auto(AutoJob::Adopt { instance })) => instance::adopt(cx, &instance, &mut instances, found).await?,
        Some(Job::Auto(AutoJob::Evacuate { instance, .. })) => {
            instance::evacuate(cx, &instance, &mut instances, found).await?
        }
        Some(Job::Auto(AutoJob::Guard { instance })) => {
            instances.insert(instance::enrolled(cx, &instance).await?.id);
            Default::default()
        }
        Some(Job::Auto(AutoJob::Claim { instance, .. })) => claim::claim(cx, &instance, found).await?,
        Some(Job::Unguard(unguarding)) => {
            instances = unguard::guarded(cx, &unguarding.unguard, found).await?;
            Default::default()
        }
        Some(Job::Recover(_)) | None => recover::volumes(cx).await?,
    };
    let mut cloud = Cloud { volumes, ..Cloud::default() };
    let handoff = &mut cx.run.handoff;
    for transfer in &mut handoff.transfers {
        let place = cloud.place(transfer.volume());
        if transfer.as_is {
            transfer.request.to.0 = place.cloned();
        }
        instances.extend(place.into_iter().chain(transfer.target()).cloned());
    }
    let must_stay = |host: &Host| host.was_woken() || host.needs_fence;
    handoff.hosts.retain(|id, host| instances.contains(id) || must_stay(host));
    for id in &instances {
        handoff.host(id);
    }
    cloud.instances = cx.aws.instances(&cx.run.handoff.instances()).await?;
    // An instance that is not ours is refused below, and not even a rollback may ask about it.
    let is_foreign = |id: &InstanceId| cloud.instances.get(id).is_some_and(|instance| !cx.stack.serves(&instance.tags));
    cx.run.handoff.hosts.retain(|id, host| !is_foreign(id) || must_stay(host));
    check_enrolment(cx, &cloud, found)?;
    Ok(cloud)
}

fn check_enrolment(cx: &StepContext<'_>, cloud: &Cloud, found: &mut Findings) -> PassResult {
    let handoff = &cx.run.handoff;
    checks::enrolment(handoff, cloud, found);
    let volumes = cloud.volumes.values().map(|volume| (volume.id.as_str(), &volume.tags));
    for (id, tags) in volumes.chain(cloud.instances.values().map(|instance| (instance.id.as_str(), &instance.tags))) {
        if let Some(group) = tags.group()
            && !cx.stack.serves(tags)
        {
            let message =
                format!("{id} is in the group {group:?}, which this stack does not serve. Use the stack that does.");
            found.refuse(Code::WrongGroup, message);
        }
    }
    if found.refusals.is_empty() {
        return Ok(());
    }
    let may_be_stale = |reason: &Reason| {
        matches!(reason.code, Code::NotFound | Code::NotEnrolled | Code::WrongGroup | Code::NotOnSource)
    };
    if cx.waited() < DOUBT && found.refusals.iter().all(may_be_stale) {
        return Wait::at_least(DOUBT / 4).end_pass();
    }
    // A refusal gives all the reasons that are known by then.
    let (details, records, guests) = (&Details::default(), &Records::default(), &Guests::new());
    checks::cloud(View { handoff, cloud, details, records, guests, now: cx.now() }, found);
    Err(std::mem::take(&mut found.refusals).into())
}

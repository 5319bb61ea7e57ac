//! Looks at the group that an event points to, and starts whatever is due there.
//!
//! Dispatchers race with each other and with runs. What they learn is written first, conditionally, so that only one
//! of them tells a person. An execution's name comes from what it is for, so all who find it due start the same one,
//! and only then is it noted as started.

use std::collections::BTreeSet;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::event;
use crate::auto::due::{self, DispatchAction};
use crate::auto::{Trigger, notes};
use crate::model::tags::Tags;
use crate::model::{
    AutoJob, Error, HookResult, Hooks, InstanceId, Job, Membership, Metrics, Notice, Result, RunId, Survey, Transition,
    minutes,
};
use crate::ops::lease::{self, Life};
use crate::ops::{Context, ledger, survey};

const TRIES: u32 = 6;

pub async fn dispatch(context: &Context, event: &Value) -> Result<Metrics> {
    let trigger = match event::read(event) {
        Ok(trigger) => trigger,
        Err(why) => {
            // An error would only have it delivered again.
            let text = format!(
                "An event about {} could not be understood, and is dropped: {why}. Its id is {}.",
                event["resources"], event["id"]
            );
            tell(context, &Notice { subject: "an event could not be understood".to_owned(), text }).await?;
            return Ok(Metrics::default());
        }
    };
    let group = match scope(context, &trigger).await? {
        Scope::Nothing => return Ok(Metrics::default()),
        Scope::Group(group) => Some(group),
        Scope::All => None,
    };
    let mut tries = 1;
    loop {
        match reconcile(context, group.as_deref(), &trigger).await {
            Err(Error::Conflict) if tries < TRIES => tries += 1,
            result => return result,
        }
        tokio::time::sleep(context.aws.jitter(std::time::Duration::from_millis(100) * tries)).await;
    }
}

async fn tell(context: &Context, notice: &Notice) -> Result<()> {
    tracing::warn!(subject = notice.subject, text = notice.text);
    context.aws.notify(&context.stack.topic, notice).await
}

/// Which groups an event is about.
enum Scope {
    Nothing,
    Group(String),
    All,
}

async fn scope(Context { aws, stack }: &Context, trigger: &Trigger) -> Result<Scope> {
    let instance_tags = async |id: &InstanceId| -> Result<Option<Tags>> {
        Ok(aws.instances(&[id.clone()].into()).await?.remove(id).map(|instance| instance.tags))
    };
    let tags = match trigger {
        Trigger::Sweep => return Ok(Scope::All),
        Trigger::VolumeTags { volume, .. } => {
            aws.volumes(&[volume.clone()].into()).await?.remove(volume).map(|volume| volume.tags)
        }
        Trigger::Instance(id)
        | Trigger::Launching(id)
        | Trigger::Terminating(id)
        | Trigger::SpotWarning { instance: id, .. } => instance_tags(id).await?,
        Trigger::Closed(id) => match ledger::run(aws, &stack.table, id).await?.value {
            Some(run) if run.is_unfinished() => {
                lease::start_recovery(aws, &stack.machine, id).await?;
                None
            }
            // It may have freed a set or a standby, or have found that guards are owed.
            run => match run.and_then(|run| run.handoff.auto_job) {
                Some(
                    AutoJob::Adopt { instance } | AutoJob::Evacuate { instance, .. } | AutoJob::Claim { instance, .. },
                ) => instance_tags(&instance).await?,
                _ => None,
            },
        },
    };
    let group = tags.as_ref().filter(|tags| stack.serves(tags)).and_then(Tags::group);
    Ok(group.map_or(Scope::Nothing, |group| Scope::Group(group.to_owned())))
}

async fn reconcile(context: &Context, group: Option<&str>, trigger: &Trigger) -> Result<Metrics> {
    let Context { aws, stack } = context;
    let mut seen = survey::take(aws, stack, group).await?;
    if seen.baseline.is_none() {
        let everything = if group.is_some() { &survey::take(aws, stack, None).await? } else { &seen };
        let baseline = notes::baseline(everything, aws.now());
        aws.put_items(&stack.table, vec![ledger::baseline_item(&baseline)]).await?;
        seen.baseline = Some(baseline);
    }
    let mut noted = seen.clone();
    let notices = notes::take(&mut noted, trigger, aws.now());
    ledger::save_changes(aws, &stack.table, &seen, &mut noted).await?;

    // One failure must not keep the rest from being tried.
    let mut outcome = Ok(());
    let mut acted = noted.clone();
    for action in due::actions(&mut acted, trigger, aws.now()) {
        outcome = outcome.and(carry_out(context, &noted, action).await);
    }
    if outcome.is_ok() {
        outcome = ledger::save_changes(aws, &stack.table, &noted, &mut acted).await;
    }
    for notice in &notices {
        outcome = outcome.and(tell(context, notice).await);
    }
    if *trigger != Trigger::Sweep {
        return outcome.map(|()| Metrics::default());
    }
    outcome.and(recover_abandoned(context, &noted).await).map(|()| notes::metrics(&noted))
}

async fn carry_out(Context { aws, stack }: &Context, survey: &Survey, action: DispatchAction) -> Result<()> {
    let hooks = async |instance, transition| -> Result<Option<Hooks>> {
        let Some(Membership { group, .. }) = survey.members.get(instance) else { return Ok(None) };
        let ours = aws.our_hooks(group).await?.into_iter().filter(|hook| hook.transition == transition);
        let names: Vec<String> = ours.map(|hook| hook.name).collect();
        Ok(if names.is_empty() { None } else { Some(Hooks { group: group.clone(), names }) })
    };
    match &action {
        DispatchAction::LetGo { instance, transition } => match hooks(instance, *transition).await? {
            Some(hooks) => aws.complete_hooks(instance, &hooks, HookResult::Continue).await,
            None => Ok(()),
        },
        DispatchAction::Start { job, key, hooked } => {
            let job = match job {
                AutoJob::Evacuate { instance, .. } if *hooked => AutoJob::Evacuate {
                    instance: instance.clone(),
                    hooks: hooks(instance, Transition::Terminating).await?,
                },
                AutoJob::Claim { instance, .. } if *hooked => {
                    AutoJob::Claim { instance: instance.clone(), hooks: hooks(instance, Transition::Launching).await? }
                }
                job => job.clone(),
            };
            // The keys count from zero again in a new ledger, so its age goes into the name too.
            let born = survey.baseline.as_ref().map_or(0, |baseline| baseline.at.0);
            let name = format!("{}-{:.12x}", job.label(), Sha256::digest(format!("{born} {key}")));
            tracing::info!(run = name, "starting");
            aws.start_execution(&stack.machine, &name, &Job::Auto(job)).await.map(drop)
        }
    }
}

/// For when the event about an aborted execution was lost.
async fn recover_abandoned(Context { aws, stack }: &Context, survey: &Survey) -> Result<()> {
    let volumes = survey.records.volumes.values().filter_map(|stored| stored.value.lease.clone());
    let leaseholders: BTreeSet<RunId> =
        volumes.chain(survey.records.instances.values().filter_map(|stored| stored.value.lease.clone())).collect();
    for id in &leaseholders {
        let run =
            ledger::run(aws, &stack.table, id).await?.value.filter(|run| aws.now().since(run.visit.since) > minutes(1));
        if let Some(run) = run
            && matches!(lease::life(aws, &run).await?, Life::Abandoned)
        {
            lease::start_recovery(aws, &stack.machine, id).await?;
        }
    }
    Ok(())
}

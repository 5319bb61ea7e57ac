//! Turns a command's arguments into the job that it asks for.

use super::args::{Detaching, Moving, Recovering};
use super::session::{Answer, Session};
use super::{file, names};
use crate::aws::Aws;
use crate::model::{InstanceId, Job, MoveRequest, Recovery, Subject};

pub async fn moving(session: &Session<'_>, asked: &Moving) -> Answer<Job> {
    if let Some(path) = &asked.file {
        return Ok(Job::Handoff(asked.options.over(file::request(session, path).await?)));
    }
    let aws = session.aws;
    let volumes = names::volumes(session, &asked.volumes).await?;
    let to = names::place(aws, asked.to.as_deref().unwrap_or_default()).await?;
    let from = source(aws, asked.from.as_deref()).await?;
    let entry = |volume| MoveRequest { from: from.clone(), ..asked.placing.entry(volume, to.0.clone()) };
    Ok(Job::Handoff(asked.options.request(volumes.into_iter().map(entry).collect())))
}

pub async fn detaching(session: &Session<'_>, asked: &Detaching) -> Answer<Job> {
    let volumes = names::volumes(session, &asked.volumes).await?;
    let from = source(session.aws, asked.from.as_deref()).await?;
    let entry =
        |volume| MoveRequest { from: from.clone(), services: asked.services.clone(), ..MoveRequest::new(volume, None) };
    Ok(Job::Handoff(asked.options.request(volumes.into_iter().map(entry).collect())))
}

pub async fn recovering(session: &Session<'_>, asked: &Recovering) -> Answer<Job> {
    Ok(Job::Recover(Recovery {
        recover: Subject::Volume(names::volume(session, &asked.volume).await?),
        way: asked.way.remedy(),
        plan: asked.going.plan.clone(),
        escalate: asked.escalate,
        dry_run: asked.going.dry_run,
    }))
}

async fn source(aws: &Aws, text: Option<&str>) -> Answer<Option<InstanceId>> {
    match text {
        Some(text) => names::instance(aws, text).await.map(Some),
        None => Ok(None),
    }
}

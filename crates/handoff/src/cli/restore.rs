//! Turns `VOL=SNAPSHOT` into moves.

use super::args::Restoring;
use super::names;
use super::session::{Answer, Session};
use crate::model::{Code, Job, bad_request};
use crate::ops::succession;
use crate::plan::checks::not_found;

pub async fn job(session: &Session<'_>, asked: &Restoring) -> Answer<Job> {
    let aws = session.aws;
    let to = match &asked.to {
        Some(text) => Some(names::instance(aws, text).await?),
        None => None,
    };
    let mut moves = Vec::new();
    for pair in &asked.pairs {
        let mut entry = asked.placing.entry(names::volume(session, &pair.left).await?, to.clone());
        entry.snapshot = Some(pair.right.parse().map_err(|why: String| bad_request(&why))?);
        moves.push(entry);
    }
    // The volume that has the place now is the one to ask where that is.
    let mut current = moves.clone();
    succession::redirect(aws, &session.stack().await?.table, &mut current).await?;
    let volumes = aws.volumes(&current.iter().map(|entry| entry.volume.clone()).collect()).await?;
    let mut reasons = Vec::new();
    for (entry, current) in moves.iter_mut().zip(&current).filter(|(entry, _)| entry.to.0.is_none()) {
        let id = &current.volume;
        match volumes.get(id).map(|volume| volume.place().cloned()) {
            None => reasons.push(not_found(id)),
            Some(None) => reasons.push(Code::NotOnSource.because(format!("{id} is not attached. Add --to INSTANCE."))),
            Some(place) => {
                entry.from.clone_from(&place);
                entry.to.0 = place;
            }
        }
    }
    if reasons.is_empty() { Ok(Job::Handoff(asked.options.request(moves))) } else { Err(reasons.into()) }
}

//! Turns `VOL=SNAPSHOT` into moves.

use super::args::Restoring;
use super::names;
use super::session::{Answer, Session};
use crate::model::{Code, Job, MoveRequest, bad_request};
use crate::ops::kin;
use crate::plan::checks::not_found;
use crate::plan::kin::Standing;

pub async fn job(session: &Session<'_>, asked: &Restoring) -> Answer<Job> {
    let aws = session.aws;
    let to = match &asked.to {
        Some(text) => Some(names::instance(aws, text).await?),
        None => None,
    };
    let mut moves = Vec::new();
    for pair in &asked.pairs {
        let snapshot = pair.right.parse().map_err(|why: String| bad_request(&why))?;
        let volume = names::volume_to_restore(session, &pair.left, Some(&snapshot)).await?;
        moves.push(MoveRequest { snapshot: Some(snapshot), ..asked.placing.entry(volume, to.clone()) });
    }
    // The volume that has the place now is the one to ask where that is.
    let mut current = moves.clone();
    let volumes = kin::redirect(aws, &session.stack().await?.table, &mut current, Standing::Always).await?.volumes;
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

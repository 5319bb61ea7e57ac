//! Turns `OLD=NEW` into moves.

use super::args::Swapping;
use super::names;
use super::session::{Answer, Session};
use crate::model::{Code, Job, MoveRequest};
use crate::ops::kin;
use crate::plan::kin::Standing;

/// NEW is given OLD's device, by which the run knows which volume it replaces.
pub async fn job(session: &Session<'_>, asked: &Swapping) -> Answer<Job> {
    let aws = session.aws;
    let mut named = Vec::new();
    for text in asked.pairs.iter().flat_map(|pair| [&pair.left, &pair.right]) {
        named.push(MoveRequest::new(names::volume(session, text).await?, None));
    }
    let kin = kin::gather(aws, &session.stack().await?.table, named.iter().map(|entry| entry.volume.clone()).collect())
        .await?;
    // An original that someone has attached for a look is meant itself.
    for pair in named.chunks_mut(2) {
        if kin.volumes.get(&pair[0].volume).is_none_or(|old| old.attachment.is_none()) {
            kin.redirect(pair, Standing::Always);
        }
    }
    let pairs: Vec<_> = named.chunks(2).map(|pair| [pair[0].volume.clone(), pair[1].volume.clone()]).collect();
    let volumes = kin.volumes;
    let (mut moves, mut reasons) = (Vec::new(), Vec::new());
    for [old, new] in &pairs {
        // With OLD detached and NEW attached, the swap has been done.
        let Some(at) = [old, new].into_iter().find_map(|id| volumes.get(id)?.attachment.as_ref()) else {
            reasons.push(match [old, new].into_iter().find(|id| !volumes.contains_key(id)) {
                Some(id) => crate::plan::checks::not_found(id),
                None => Code::NotOnSource
                    .because(format!("{old} is not attached, so {new} has no place to take. Use ebs-handoff move.")),
            });
            continue;
        };
        let entry = asked.placing.entry(new.clone(), Some(at.instance.clone()));
        let device = entry.device.clone().or_else(|| at.device.spelt_for(false).as_str().parse().ok());
        moves.push(MoveRequest { from: Some(at.instance.clone()), ..MoveRequest::new(old.clone(), None) });
        moves.push(MoveRequest { device, ..entry });
    }
    if reasons.is_empty() { Ok(Job::Handoff(asked.options.request(moves))) } else { Err(reasons.into()) }
}

//! Whether what EC2 shows can be planned on. Its reads can be stale, even older than an earlier read,
//! and a volume or an instance that is changing state is waited for.

use std::time::Duration;

use crate::model::{
    Cloud, Code, Instance, Link, Power, Reason, Result, Rung, Time, Volume, VolumeState, minutes, seconds,
};
use crate::run::patience::{LAG, POWER_LIMIT};
use crate::run::{Handoff, Host, Picture, Transfer};

pub enum Unsettled {
    Wait,
    GiveUp(Reason),
}

pub fn check(handoff: &Handoff, cloud: &Cloud, now: Time, waited: Duration) -> Result<(), Unsettled> {
    for transfer in &handoff.transfers {
        volume(handoff, transfer, cloud, now, waited)?;
    }
    for (id, host) in &handoff.hosts {
        if let Some(seen) = cloud.instances.get(id) {
            instance(handoff, host, seen, now, waited)?;
        }
    }
    Ok(())
}

pub fn picture(cloud: &Cloud) -> Picture {
    let attachment = |volume: &Volume| volume.attachment.as_ref().map(|at| (at.instance.clone(), at.link));
    Picture {
        attachments: cloud.volumes.values().map(attachment).collect(),
        states: cloud.volumes.values().map(|volume| volume.state).collect(),
        powers: cloud.instances.values().map(|instance| instance.power).collect(),
    }
}

fn wait_while(condition: bool) -> Result<(), Unsettled> {
    if condition { Err(Unsettled::Wait) } else { Ok(()) }
}

fn volume(handoff: &Handoff, transfer: &Transfer, cloud: &Cloud, now: Time, waited: Duration) -> Result<(), Unsettled> {
    let id = transfer.volume();
    let Some(volume) = cloud.volumes.get(id) else { return wait_while(waited < LAG && !transfer.deleted) };
    let link = volume.attachment.as_ref().map(|at| at.link);
    if let Some(expected) = &transfer.expected {
        let as_expected = match &expected.on {
            Some(on) => volume.place() == Some(on) && link == Some(Link::Attached),
            None => matches!(link, None | Some(Link::Detaching)),
        };
        wait_while(!as_expected && now < expected.at + LAG)?;
    }
    let listed = |instance: &Instance| instance.attachment(id).is_some();
    let views_agree =
        cloud.instances.values().all(|one| one.is_gone() || listed(one) == (volume.place() == Some(&one.id)));
    wait_while(!views_agree && waited < LAG)?;
    if handoff.is_fixed() {
        return Ok(());
    }
    // A detach that someone else began may finish by itself. If it hangs, our release is what it is waiting for.
    wait_while(link == Some(Link::Detaching) && waited < seconds(15))?;
    if volume.state == VolumeState::Creating || link == Some(Link::Attaching) {
        wait_while(waited < minutes(5))?;
        let state = link.map_or(volume.state.to_string(), |link| link.to_string());
        let message = format!("{id} is still {state} after five minutes. Try again when it has settled.");
        return Err(Unsettled::GiveUp(Code::VolumeState.because(message)));
    }
    Ok(())
}

fn instance(handoff: &Handoff, host: &Host, seen: &Instance, now: Time, waited: Duration) -> Result<(), Unsettled> {
    match seen.power {
        Power::Running => wait_while(host.is_stopped_by_us() && seen.launched == host.launched && waited < LAG),
        Power::Stopped => wait_while(host.start_asked.is_some_and(|asked| now < asked + LAG)),
        Power::ShuttingDown | Power::Terminated => Ok(()),
        Power::Stopping if host.is_terminating() => Ok(()),
        Power::Stopping if handoff.limits.rung == Rung::Force && !handoff.is_destination(&seen.id) => {
            wait_while(waited < handoff.limits.force_after.0)
        }
        Power::Pending | Power::Stopping => {
            wait_while(waited < POWER_LIMIT)?;
            let message =
                format!("{} is still {} after ten minutes. Try again when it has settled.", seen.id, seen.power);
            Err(Unsettled::GiveUp(Code::InstanceState.because(message)))
        }
    }
}

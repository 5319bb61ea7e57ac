//! Takes a volume for a current one once it has been seen in service, though no request has put it there.

use crate::model::tags::{PREFIX, TARGET};
use crate::model::{Notice, Resource, Role, Survey, Volume, note_roles, set_tag};

pub fn take(survey: &mut Survey) -> Vec<Notice> {
    let volumes = survey.cloud.volumes.clone();
    let seen_in_service: Vec<_> = volumes.values().filter(|volume| is_in_service(volume, survey)).collect();
    for volume in &seen_in_service {
        // Beside the other members of the set that it is tagged for, it is one of them.
        let is_mate = |other: &&Volume| {
            other.id != volume.id && other.role == Role::Current && set_tag(other, &survey.records) == volume.tags.set()
        };
        let is_apart = volumes.values().filter(is_mate).any(|other| other.place() != volume.place());
        let record = &mut survey.records.volumes.entry(volume.id.clone()).or_default().value;
        record.trusted = true;
        if let Role::Stranger { copied_set } = &volume.role
            && is_apart
        {
            record.copied_set.clone_from(copied_set);
        }
    }
    if !seen_in_service.is_empty() {
        note_roles(&mut survey.cloud.volumes, &survey.records);
    }
    let strangers = volumes.values().filter(|volume| volume.role.is_stranger());
    strangers.filter_map(|volume| ignore_first_target(survey, volume)).collect()
}

fn is_in_service(volume: &Volume, survey: &Survey) -> bool {
    let Some(record) = survey.records.volumes.get(&volume.id).map(|stored| &stored.value) else { return false };
    let is_open = !record.trusted && record.generation.is_none() && record.lease.is_none();
    if !is_open || record.layout.mounts.is_empty() || record.quarantine.is_some() {
        return false;
    }
    // With no service, only the file system's UUID tells a backup that someone is reading from a volume of its own.
    let is_a_copy = || {
        let others = survey.records.volumes.iter().filter(|(id, _)| **id != volume.id).map(|(_, stored)| &stored.value);
        let mut theirs = others
            .filter(|other| other.trusted || !other.layout.services.is_empty())
            .flat_map(|other| other.layout.filesystems());
        theirs.any(|theirs| {
            record.layout.filesystems().any(|ours| ours.uuid == theirs.uuid && ours.volumes != theirs.volumes)
        })
    };
    match volume.role {
        _ if record.layout.services.iter().any(|service| service.ran) => true,
        Role::Current => true,
        Role::Stranger { .. } => !is_a_copy(),
        Role::Retired { .. } => false,
    }
}

/// A restored backup has the `target` tag that its original had. Only a later value is a person's.
fn ignore_first_target(survey: &mut Survey, volume: &Volume) -> Option<Notice> {
    let (id, value) = (&volume.id, volume.tags.text(&TARGET).unwrap_or_default().to_lowercase());
    let is_old = survey.baseline.as_ref().is_some_and(|baseline| baseline.targets.contains_key(id));
    let watch = survey.watch(Resource::Volume(id.clone()));
    if watch.target.is_some() {
        return None;
    }
    watch.target = Some((value.clone(), 0));
    let text = format!(
        "{id} was made from a snapshot, and came with the tag {PREFIX}target, as a restored backup does. It was not moved. If it should be, run: ebs-handoff move {id} --to INSTANCE"
    );
    (!value.is_empty() && !is_old).then(|| Notice { subject: format!("the target tag of {id} is ignored"), text })
}

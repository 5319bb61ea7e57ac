//! Writes and removes the tags that enrol, with the caller's own credentials: the stack's roles may not.

use std::collections::BTreeMap;

use super::args::Enrolling;
use super::follow::Progress;
use super::session::{Answer, Session};
use super::{names, submit};
use crate::aws::Aws;
use crate::model::tags::{AnySetting, GROUP, SET, STANDBY, Tags};
use crate::model::{
    ActionKind, Code, Job, Outcome, Reason, Report, Resource, Result, Step, Unguarding, VolumeRecord, bad_request,
};
use crate::plan::checks::not_found;

pub async fn enroll(session: &Session<'_>, asked: &Enrolling) -> Answer<u8> {
    let ids = names::resources(session, &asked.ids).await?;
    Ok(Progress::new(session).conclude(&add_tags(session.aws, asked, &ids).await?))
}

pub async fn unenroll(session: &Session<'_>, texts: &[String], dry_run: bool) -> Answer<u8> {
    let ids = names::resources(session, texts).await?;
    let mut progress = Progress::new(session);
    let report = remove_tags(session, &ids, dry_run, &mut progress).await?;
    Ok(progress.conclude(&report))
}

/// Why the flags cannot be carried out on these resources.
fn misuse(asked: &Enrolling, ids: &[Resource]) -> Option<&'static str> {
    let is_a_name =
        |text: &str| (1..=256).contains(&text.trim().chars().count()) && !text.trim().chars().any(char::is_control);
    let (volumes, instances) = Resource::split(ids);
    if !is_a_name(&asked.group) {
        Some("--group needs a name of 1 to 256 printable characters")
    } else if asked.set.as_deref().is_some_and(|set| !is_a_name(set)) {
        Some("--set needs a name of 1 to 256 printable characters")
    } else if asked.set.is_some() && volumes.is_empty() {
        Some("--set is for volumes, and none is named")
    } else if asked.standby && instances.is_empty() {
        Some("--standby is for instances, and none is named")
    } else {
        None
    }
}

async fn add_tags(aws: &Aws, asked: &Enrolling, ids: &[Resource]) -> Result<Report> {
    if let Some(why) = misuse(asked, ids) {
        return Ok(Report::refusal(vec![bad_request(why)]));
    }
    let (group, set) = (asked.group.trim(), asked.set.as_deref().map(str::trim));
    let (tags, mut reasons) = look_up(aws, ids).await?;
    for (id, theirs) in tags.iter().filter_map(|(id, tags)| Some((id, tags.group().filter(|theirs| *theirs != group)?)))
    {
        reasons.push(
            Code::WrongGroup
                .because(format!("{id} is already in the group {theirs:?}. Run ebs-handoff unenroll {id} first.")),
        );
    }
    if !reasons.is_empty() {
        return Ok(Report::refusal(reasons));
    }
    let lacking = |is_due: &dyn Fn(&Resource, &Tags) -> bool| -> Vec<Resource> {
        tags.iter().filter(|(id, tags)| is_due(id, tags)).map(|(id, _)| id.clone()).collect()
    };
    let new = lacking(&|_, tags| tags.group().is_none());
    let members = lacking(&|id, tags| {
        matches!(id, Resource::Volume(_)) && set.is_some_and(|set| tags.set() != Some(set.to_lowercase()))
    });
    let standbys =
        lacking(&|id, tags| matches!(id, Resource::Instance(_)) && asked.standby && tags.get(&STANDBY) != Some(true));
    let set = set.unwrap_or_default();
    // The group tag comes last, since the stack acts as soon as it is there.
    let changes = [
        (&members, SET.key(), set, format!("in the set {set}")),
        (&standbys, STANDBY.key(), "true", "as a standby".to_owned()),
        (&new, GROUP.to_owned(), group, format!("in the group {group}")),
    ];
    let mut report = Report::new(Outcome::Unchanged, Vec::new());
    for (ids, key, value, how) in changes.into_iter().filter(|(ids, ..)| !ids.is_empty()) {
        aws.tag(ids, &key, value).await?;
        report.outcome = Outcome::Done;
        report
            .steps
            .extend(ids.iter().map(|id| Step::Prepare.action(ActionKind::Enroll, id, format!("enrol {id} {how}"))));
    }
    if !new.is_empty() {
        report.warnings = terraform_traps(&new);
    }
    Ok(report)
}

/// Nothing in EC2 tells whether Terraform manages a resource.
fn terraform_traps(enrolled: &[Resource]) -> Vec<Reason> {
    let tag = format!("Terraform removes tags that it does not know. If it manages these, add {GROUP} to their tags.");
    let inline = "DeleteOnTermination will be turned off, and volumes may come and go. Either can make Terraform replace an instance that declares the volume in an ebs_block_device. Take that block out before the next apply: see docs/terraform.md.";
    let has_volume = enrolled.iter().any(|id| matches!(id, Resource::Volume(_)));
    [Some(tag.as_str()), has_volume.then_some(inline)]
        .into_iter()
        .flatten()
        .map(|trap| Code::Terraform.because(trap))
        .collect()
}

/// The guards go first, since the stack may touch only what is enrolled.
async fn remove_tags(
    session: &Session<'_>,
    ids: &[Resource],
    dry_run: bool,
    progress: &mut Progress<'_>,
) -> Result<Report> {
    let aws = session.aws;
    let (tags, _) = look_up(aws, ids).await?;
    // A deleted volume has no tag to remove, but may have left guards. The ledger tells it from a mistyped id.
    let (mut deleted, mut reasons) = (Vec::new(), Vec::new());
    for id in ids.iter().filter(|id| !tags.contains_key(id)) {
        match id {
            Resource::Volume(volume) if session.record(volume).await? != VolumeRecord::default() => {
                deleted.push(id.clone())
            }
            _ => reasons.push(not_found(id)),
        }
    }
    if !reasons.is_empty() {
        return Ok(Report::refusal(reasons));
    }
    let enrolled: Vec<Resource> =
        tags.into_iter().filter(|(_, tags)| tags.group().is_some()).map(|(id, _)| id).collect();
    if enrolled.is_empty() && deleted.is_empty() {
        return Ok(Report::new(Outcome::Unchanged, Vec::new()));
    }
    let mut report = submit::submit(
        session,
        &Job::Unguard(Unguarding { unguard: [enrolled.clone(), deleted].concat(), dry_run }),
        progress,
    )
    .await?;
    if !report.outcome.is_failure() {
        report.steps.extend(
            enrolled
                .iter()
                .map(|id| Step::Finish.action(ActionKind::Unenroll, id, format!("remove the group tag from {id}"))),
        );
        if !dry_run && !enrolled.is_empty() {
            aws.untag(&enrolled, GROUP).await?;
            report.outcome = Outcome::Done;
        }
    }
    Ok(report)
}

/// The tags of those that exist, and a refusal for each of the rest.
async fn look_up(aws: &Aws, ids: &[Resource]) -> Result<(BTreeMap<Resource, Tags>, Vec<Reason>)> {
    let (volumes, instances) = Resource::split(ids);
    let (volumes, instances) = futures::try_join!(aws.volumes(&volumes), aws.instances(&instances))?;
    let volumes = volumes.into_iter().map(|(id, volume)| (Resource::Volume(id), volume.tags));
    let mut tags: BTreeMap<_, _> =
        volumes.chain(instances.into_iter().map(|(id, instance)| (Resource::Instance(id), instance.tags))).collect();
    for id in ids {
        if let Resource::Snapshot(snapshot) = id {
            tags.extend(aws.snapshot(snapshot).await?.map(|found| (id.clone(), found.tags)));
        }
    }
    let unknown = ids.iter().filter(|id| !tags.contains_key(id)).map(not_found).collect();
    Ok((tags, unknown))
}

//! Writes and removes the group tag, with the caller's own credentials: the stack's roles may not.

use std::collections::BTreeMap;

use super::follow::Progress;
use super::session::{Answer, Session};
use super::{names, submit};
use crate::aws::Aws;
use crate::model::tags::{GROUP, Tags};
use crate::model::{ActionKind, Code, Job, Outcome, Reason, Report, Resource, Result, Step, Unguarding, bad_request};
use crate::plan::checks::not_found;

pub async fn enroll(session: &Session<'_>, group: &str, texts: &[String]) -> Answer<u8> {
    let ids = names::resources(session.aws, texts).await?;
    Ok(Progress::new(session).conclude(&add_tags(session.aws, group, &ids).await?))
}

pub async fn unenroll(session: &Session<'_>, texts: &[String], dry_run: bool) -> Answer<u8> {
    let ids = names::resources(session.aws, texts).await?;
    let mut progress = Progress::new(session);
    let report = remove_tags(session, &ids, dry_run, &mut progress).await?;
    Ok(progress.conclude(&report))
}

async fn add_tags(aws: &Aws, group: &str, ids: &[Resource]) -> Result<Report> {
    let group = group.trim();
    if group.is_empty() || group.chars().count() > 256 || group.chars().any(char::is_control) {
        return Ok(Report::refusal(vec![bad_request("--group needs a name of 1 to 256 printable characters")]));
    }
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
    let new: Vec<Resource> = tags.into_iter().filter(|(_, tags)| tags.group().is_none()).map(|(id, _)| id).collect();
    let mut report = Report::new(Outcome::Unchanged, Vec::new());
    if !new.is_empty() {
        aws.tag(&new, GROUP, group).await?;
        report.outcome = Outcome::Done;
        report.steps = new
            .iter()
            .map(|id| Step::Prepare.action(ActionKind::Enroll, id, format!("enrol {id} in the group {group}")))
            .collect();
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
    let (tags, reasons) = look_up(aws, ids).await?;
    if !reasons.is_empty() {
        return Ok(Report::refusal(reasons));
    }
    let enrolled: Vec<Resource> =
        tags.into_iter().filter(|(_, tags)| tags.group().is_some()).map(|(id, _)| id).collect();
    if enrolled.is_empty() {
        return Ok(Report::new(Outcome::Unchanged, Vec::new()));
    }
    let mut report =
        submit::submit(session, &Job::Unguard(Unguarding { unguard: enrolled.clone(), dry_run }), progress).await?;
    if !report.outcome.is_failure() {
        report.steps.extend(
            enrolled
                .iter()
                .map(|id| Step::Finish.action(ActionKind::Unenroll, id, format!("remove the group tag from {id}"))),
        );
        if !dry_run {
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

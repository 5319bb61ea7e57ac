//! `doctor`: gathers what `crate::doctor` judges. Its only command to a guest is `inspect`.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::guests;
use super::session::{Answer, Session, explain, read_stack};
use crate::aws::{Aws, KeyStanding};
use crate::doctor::{Exam, Finding, Severity};
use crate::model::tags::Tags;
use crate::model::{Details, Facts, Fault, InstanceId, Outcome, Question, Result, ScalingGroup, Survey, list};
use crate::ops::delivery::Output;
use crate::ops::{Stack, observe, survey};
use crate::protocol::write_question;

/// SendCommand allows only a few calls a second, and runs need them more.
const AT_ONCE: usize = 4;

#[derive(Serialize)]
struct Diagnosis {
    volumes: usize,
    instances: usize,
    scaling_groups: usize,
    findings: Vec<Finding>,
}

impl Diagnosis {
    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

pub async fn run(session: &Session<'_>, group: Option<&str>) -> Answer<u8> {
    let (aws, stack) = (session.aws, session.stack().await?);
    let survey = survey::take(aws, stack, group).await?;
    let mut findings = Vec::new();
    let (details, scaling) =
        futures::try_join!(details(aws, stack, &survey, &mut findings), scaling(aws, stack, &survey, group))?;
    let exam = Exam { survey: &survey, details: &details, scaling: &scaling, now: aws.now() };

    let (questions, mut guests) = (exam.questions(), BTreeMap::new());
    let ask = async |(id, question)| (id, inspect(aws, stack, id, question).await);
    let mut answers = stream::iter(&questions).map(ask).buffer_unordered(AT_ONCE).enumerate();
    while let Some((index, (id, answer))) = answers.next().await {
        if !session.common.json {
            session.console.passing(&format!("Heard from {} of {} instances...", index + 1, questions.len()));
        }
        match answer {
            Ok(answer) => drop(guests.insert(id.clone(), answer)),
            Err(error) => findings.push(Finding::unchecked(id, "guest", &explain(&error))),
        }
    }
    findings.extend(exam.findings(&guests));
    findings.extend(rival_stacks(session, &survey).await);
    let is_empty = survey.cloud.volumes.is_empty() && exam.instances().next().is_none() && scaling.is_empty();
    findings.extend(group.filter(|_| is_empty).map(Finding::empty_group));
    findings.sort_by(|one, other| (one.severity, &one.resource).cmp(&(other.severity, &other.resource)));
    for command in findings.iter_mut().filter_map(|finding| finding.command.as_mut()) {
        *command = session.suggest(command);
    }

    let diagnosis = Diagnosis {
        volumes: survey.cloud.volumes.len(),
        instances: exam.instances().count(),
        scaling_groups: scaling.len(),
        findings,
    };
    session.show(&diagnosis, |diagnosis| in_words(session, diagnosis));
    Ok(if diagnosis.count(Severity::Problem) > 0 { Outcome::Refused.exit_code() } else { 0 })
}

/// The other stacks that serve any of the groups which were examined.
async fn rival_stacks(session: &Session<'_>, survey: &Survey) -> Vec<Finding> {
    let ours = &session.common.stack;
    let stacks = match session.aws.all_stack_values().await {
        Ok(stacks) => stacks,
        Err(error) => return vec![Finding::unchecked(ours, "overlap with other stacks", &explain(&error))],
    };
    let machine = session.stack().await.map(|stack| stack.machine.clone()).unwrap_or_default();
    let rival = |(name, values): &(String, BTreeMap<String, String>)| {
        // The stack may have been named by its ARN.
        let theirs = read_stack(name, values).ok().filter(|theirs| theirs.machine != machine)?;
        let tags = survey.cloud.volumes.values().map(|volume| &volume.tags);
        let shared: BTreeSet<&str> = tags.filter(|tags| theirs.serves(tags)).filter_map(Tags::group).collect();
        let groups = list(shared.iter().map(|group| format!("the group {group:?}")));
        (!shared.is_empty()).then(|| Finding::shared_group(name, &groups))
    };
    stacks.iter().filter_map(rival).collect()
}

async fn details(aws: &Aws, stack: &Stack, survey: &Survey, findings: &mut Vec<Finding>) -> Result<Details> {
    let cloud = &survey.cloud;
    let mut details =
        Details { types: observe::instance_types(aws, cloud.instances.values()).await?, ..Details::default() };
    for (key, users) in observe::by_key(cloud.volumes.values()) {
        let why = match aws.key_standing(&key, &stack.kms_keys).await {
            Ok(KeyStanding::AwsManaged | KeyStanding::Granted) => continue,
            Ok(KeyStanding::Unusable(why)) => why,
            Err(error) if error.fault() == Some(Fault::Rejected) => {
                format!("its key {key} cannot be used ({error}). Restore the data to a volume with a key that can")
            }
            // That the caller may not see a key says nothing about the stack.
            Err(error) => {
                findings.push(Finding::unchecked(&key, "state", &explain(&error)));
                continue;
            }
        };
        details.bad_keys.extend(users.into_iter().map(|id| (id, why.clone())));
    }
    Ok(details)
}

/// Those that have an enrolled member, or whose tag would enrol one.
async fn scaling(aws: &Aws, stack: &Stack, survey: &Survey, group: Option<&str>) -> Result<Vec<ScalingGroup>> {
    let with_members: BTreeSet<&String> = survey.members.values().map(|member| &member.group).collect();
    let mut all = aws.scaling_groups().await?;
    all.retain(|found| {
        let tagged = stack.serves(&found.tags) && group.is_none_or(|group| found.tags.group() == Some(group));
        tagged || with_members.contains(&found.name)
    });
    let with_hooks = async |found: ScalingGroup| Ok(ScalingGroup { hooks: aws.our_hooks(&found.name).await?, ..found });
    stream::iter(all).map(with_hooks).buffered(AT_ONCE).try_collect().await
}

async fn inspect(aws: &Aws, stack: &Stack, id: &InstanceId, question: &Question) -> Result<Result<Facts, String>> {
    let sent = aws.send_command(id, &stack.inspect, &write_question(question), "ebs-handoff doctor").await;
    Ok(guests::answer(aws, id, sent).await?.and_then(Output::facts).map_err(|miss| miss.to_string()))
}

fn in_words(session: &Session<'_>, diagnosis: &Diagnosis) {
    let console = session.console;
    for Finding { severity, code, message, command, .. } in &diagnosis.findings {
        console.say(&format!("{severity} [{code}] {message}"));
        if let Some(command) = command {
            console.print(&format!("    {command}"));
        }
        console.print("");
    }
    let some = |count: usize, thing: &str| format!("{count} {thing}{}", if count == 1 { "" } else { "s" });
    console.say(&format!(
        "{} and {} in {}, {} and {}.",
        some(diagnosis.count(Severity::Problem), "problem"),
        some(diagnosis.count(Severity::Warning), "warning"),
        some(diagnosis.volumes, "volume"),
        some(diagnosis.instances, "instance"),
        some(diagnosis.scaling_groups, "Auto Scaling group"),
    ));
}

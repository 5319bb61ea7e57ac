//! `self-test`: a move and a rollback on instances of its own, in the caller's account.

mod scratch;

use std::time::Duration;

use scratch::{GROUP, Scratch};
use serde::Serialize;

use super::args::SelfTest;
use super::follow::{self, Progress};
use super::session::{Answer, FAILED, INTERRUPTED, Session, explain};
use super::{guests, submit};
use crate::aws::Launch;
use crate::model::typed::OrNone;
use crate::model::{
    Error, Format, InstanceId, Job, MountPoint, MoveRequest, Outcome, Report, Request, Resource, Result, Services,
    Unit, VolumeId, list, minutes, quoted, seconds,
};
use crate::ops::delivery::Output;

const IMAGE: &str = "resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64";
/// Even if this process is killed, the instances end by themselves.
const USER_DATA: &str = "#!/bin/bash\nshutdown -h +60\n";
const SCRIPT: &str = include_str!("guest.sh");
/// As the script has them.
const MOUNTS: [&str; scratch::VOLUMES] = ["/mnt/ebs-handoff-self-test", "/mnt/ebs-handoff-self-test-log"];
const SERVICE: &str = "ebs-handoff-self-test.service";
const REGISTRATION: Duration = minutes(10);

#[derive(Default, Serialize)]
struct Verdict {
    passed: bool,
    error: Option<String>,
    runs: Vec<Timed>,
    removed: Vec<Resource>,
    left: Vec<Resource>,
}

#[derive(Serialize)]
struct Timed {
    name: &'static str,
    took_ms: u64,
    report: Report,
}

pub async fn run(session: &Session<'_>, options: &SelfTest) -> Answer<u8> {
    let (aws, console) = (session.aws, session.console);
    let (mut verdict, mut interrupted) = (Verdict::default(), false);
    let mut scratch = Scratch::of_any_test();
    if !options.clean_up {
        scratch = Scratch::new(aws);
        if !session.stack().await?.serves(&scratch.tags()) {
            let message = format!("The stack does not serve the group {GROUP}. Add it to the Groups parameter.");
            return Err(Error::Setup(message).into());
        }
        tell(session, "Launching two instances and making two volumes.");
        // Ctrl-C waits for this, or what it makes might not be found in time.
        let result = match scratch.make(aws, &launch(options)).await {
            Err(error) => Err(error),
            Ok((volumes, hosts)) => tokio::select! {
                result = exercise(session, &volumes, &hosts, &mut verdict.runs) => result,
                () = console.interrupt.notified() => {
                    interrupted = true;
                    Err(Error::Setup("It was interrupted.".into()))
                }
            },
        };
        verdict.error = result.err().map(|error| explain(&error));
        let_the_run_end(session).await;
    }
    tell(session, "Cleaning up.");
    let cleaned = tokio::select! {
        cleaned = scratch.remove(aws) => cleaned,
        () = console.interrupt.notified() => Err(Error::Setup("It was interrupted.".into())),
    };
    if let Err(error) = cleaned {
        let again = session.suggest("ebs-handoff self-test --clean-up");
        let words = format!("The clean-up did not finish: {} To finish it, run: {again}", explain(&error));
        verdict.error = Some(verdict.error.map_or(words.clone(), |first| format!("{first} {words}")));
    }
    (verdict.removed, verdict.left) = (scratch.removed, scratch.left);
    verdict.passed = verdict.error.is_none();
    session.show(&verdict, |verdict| in_words(session, verdict, options.clean_up));
    Ok(if interrupted {
        INTERRUPTED
    } else if verdict.passed {
        0
    } else {
        FAILED
    })
}

fn launch(options: &SelfTest) -> Launch {
    Launch {
        image: options.image.as_deref().unwrap_or(IMAGE).to_owned(),
        kind: options.instance_type.clone(),
        profile: options.instance_profile.clone(),
        subnet: options.subnet.clone(),
        security_group: options.security_group.clone(),
        user_data: USER_DATA.to_owned(),
    }
}

async fn exercise(
    session: &Session<'_>,
    volumes: &[VolumeId],
    [a, b]: &[InstanceId; 2],
    runs: &mut Vec<Timed>,
) -> Result<()> {
    tell(session, &format!("Waiting for the SSM agents of {a} and {b}."));
    let install = async |id: &InstanceId| script(session, id, &format!("install_writer {id}"), REGISTRATION).await;
    futures::try_join!(install(a), install(b))?;
    let to = |id: &InstanceId| vec![MoveRequest::new(volumes[0].clone(), Some(id.clone()))];

    tell(session, "\nFormatting the volumes, and starting a service that writes to both.");
    let first = |(volume, path): (&VolumeId, &str)| MoveRequest {
        mount: Some(OrNone(Some(MountPoint::reported(path)))),
        services: Some(Services(vec![Unit::reported(SERVICE)])),
        format: Some(Format::Ext4),
        ..MoveRequest::new(volume.clone(), Some(a.clone()))
    };
    handoff(session, "attach", volumes.iter().zip(MOUNTS).map(first).collect(), Outcome::Done, runs).await?;

    tell(session, "\nMoving one. The other must come along.");
    handoff(session, "move", to(b), Outcome::Done, runs).await?;
    let last_line = script(session, a, "break_writer", minutes(1)).await?;

    tell(session, "\nMoving them back, to where the service now fails. This must be undone.");
    handoff(session, "rollback", to(a), Outcome::RolledBack, runs).await?;
    script(session, b, &format!("check_writer {}", quoted(last_line.trim())), minutes(1)).await.map(drop)
}

async fn handoff(
    session: &Session<'_>,
    name: &'static str,
    moves: Vec<MoveRequest>,
    expected: Outcome,
    runs: &mut Vec<Timed>,
) -> Result<()> {
    let (began, mut progress) = (session.aws.now(), Progress::new(session));
    let job = Job::Handoff(Request { moves, ..Request::default() });
    let report = submit::submit(session, &job, &mut progress).await?;
    let (outcome, took_ms) = (report.outcome, session.aws.now().since(began).as_millis() as u64);
    if !session.common.json {
        progress.conclude(&report);
    }
    runs.push(Timed { name, took_ms, report });
    if outcome == expected {
        return Ok(());
    }
    Err(Error::Setup(format!("The {name} ended {outcome}, not {expected}. Its report says why.")))
}

/// Calls a function of the script, and returns what it printed. Each is safe to repeat.
async fn script(session: &Session<'_>, id: &InstanceId, call: &str, patience: Duration) -> Result<String> {
    const END: &str = "self-test: ok";
    let (aws, text) = (session.aws, format!("{SCRIPT}\n{call}\necho '{END}'"));
    let began = aws.now();
    loop {
        match guests::answer(aws, id, aws.send_script(id, &text).await).await? {
            Ok(Output { text: output, how }) => {
                let output = output.trim_end().strip_suffix(END).map(str::to_owned);
                return output.ok_or_else(|| Error::Setup(format!("The script failed on {id}: {how}.")));
            }
            Err(why) if aws.now().since(began) > patience => {
                return Err(Error::Setup(format!(
                    "{id} cannot be reached: {why}. Pass an --instance-profile with the policy AmazonSSMManagedInstanceCore, and a --subnet that reaches Systems Manager."
                )));
            }
            Err(_) => tokio::time::sleep(seconds(5)).await,
        }
    }
}

/// A run whose instances vanished under it would end stuck, and raise an alert.
async fn let_the_run_end(session: &Session<'_>) {
    let Some(id) = session.running.take() else { return };
    session.console.aside("\nWaiting for the run to end, to clean up after it. Ctrl-C skips the wait.");
    let mut progress = Progress::new(session);
    tokio::select! {
        _ = follow::to_the_end(session, &id, &mut progress) => {}
        () = session.console.interrupt.notified() => {}
    }
}

fn tell(session: &Session<'_>, words: &str) {
    if !session.common.json {
        session.console.say(words);
    }
}

fn in_words(session: &Session<'_>, verdict: &Verdict, only_cleaned: bool) {
    let console = session.console;
    for (label, resources) in [("Removed", &verdict.removed), ("Still there, and billed:", &verdict.left)] {
        if !resources.is_empty() {
            console.say(&format!("{label} {}.", list(resources)));
        }
    }
    console.print("");
    for Timed { name, took_ms, report } in &verdict.runs {
        let (took, outage) = (*took_ms as f64 / 1000.0, report.outage_ms as f64 / 1000.0);
        console.say(&format!("{name:<9} {:<12} took {took:>5.1} s, outage {outage:>5.1} s", report.outcome));
    }
    match &verdict.error {
        Some(error) => console.say(&format!("failed: {error}")),
        None if only_cleaned => console.say("Nothing of any self-test is left."),
        None => console.say("passed: the volume moved, a failed move was undone, and no write was lost"),
    }
}

//! `history`: a volume's runs, from the ledger alone, so that it also works for a volume that is gone.

use futures::future::try_join_all;
use serde::Serialize;

use super::follow::{self, Progress};
use super::names;
use super::session::{Answer, Session};
use crate::model::{Action, Job, Owned, Report, RunId, VolumeId, VolumeRecord, add_new, list};
use crate::ops::ledger;
use crate::run::Run;

#[derive(Serialize)]
struct History {
    volume: VolumeId,
    /// Oldest first.
    runs: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    run: RunId,
    execution: String,
    began: String,
    purpose: String,
    steps: Vec<Action>,
    /// `None` until it has ended.
    report: Option<Report>,
    /// The recovery that has taken it over.
    #[serde(rename = "heir")]
    recovered_by: Option<RunId>,
}

pub async fn run(session: &Session<'_>, text: &str, last: usize) -> Answer<u8> {
    let (aws, table) = (session.aws, &session.stack().await?.table);
    let volume = names::volume(session, text).await?;
    let VolumeRecord { runs: mut ids, lease, .. } = session.record(&volume).await?;
    if ids.is_empty() && lease.is_none() && aws.volumes(&[volume.clone()].into()).await?.is_empty() {
        return Err(crate::plan::checks::not_found(&volume).into());
    }
    add_new(&mut ids, lease);
    let latest = &ids[ids.len().saturating_sub(last)..];
    let stored = try_join_all(latest.iter().map(|id| ledger::run(aws, table, id))).await?;
    let runs = stored.into_iter().filter_map(|stored| stored.value).map(entry).collect();
    session.show(&History { volume, runs }, |history| in_words(session, history));
    Ok(0)
}

fn entry(run: Run) -> Entry {
    Entry {
        run: run.id(),
        began: run.began.to_string(),
        purpose: run.job.as_ref().map_or(String::new(), purpose),
        execution: run.execution.arn,
        steps: run.history,
        report: run.report,
        recovered_by: run.recovered_by,
    }
}

fn purpose(job: &Job) -> String {
    match job {
        Job::Handoff(request) | Job::Owned(Owned { request, .. }) => {
            list(request.moves.iter().map(|entry| match &entry.to.0 {
                Some(to) => format!("move {} to {to}", entry.volume),
                None => format!("detach {}", entry.volume),
            }))
        }
        Job::Recover(recovery) => format!("recover an unfinished run ({})", recovery.way),
        Job::Unguard(unguarding) => format!("remove the guards of {}", list(&unguarding.unguard)),
        Job::Auto(job) => job.to_string(),
    }
}

fn in_words(session: &Session<'_>, history: &History) {
    let console = session.console;
    if history.runs.is_empty() {
        console.say(&format!("{} has had no run.", history.volume));
    }
    for (index, entry) in history.runs.iter().enumerate() {
        if index > 0 {
            console.print("");
        }
        console.say(&format!("{}  {}\nasked to {}", entry.began, entry.run, entry.purpose));
        Progress::new(session).steps(&entry.steps);
        match (&entry.report, &entry.recovered_by) {
            (Some(report), _) => console.say(&report.summary()),
            (None, Some(recovery)) => console.say(&format!("interrupted, and taken over by {recovery}")),
            (None, None) => {
                console.print(&format!("not ended. To watch it, run:\n  {}", follow::command(session, &entry.run)))
            }
        }
    }
}

//! Ends a run whose item has gone from the ledger while it was under way. Its journals went with the item, so it can be
//! neither finished nor undone. All that is left is to say so, and to say where its volumes are.

use super::finish::commit_report;
use crate::model::{AutoJob, Code, Job, MoveRequest, Recovery, Report, Result, Subject};
use crate::ops::{StepContext, ledger};
use crate::run::report;
use crate::run::{Event, Transfer};

pub async fn close(cx: &mut StepContext<'_>) -> Result<()> {
    let records = ledger::leased_by(cx.aws, &cx.stack.table, &cx.run.id()).await?;
    let mut moves = match &cx.run.job {
        Some(Job::Auto(AutoJob::Follow { volume, target })) => vec![MoveRequest::new(volume.clone(), target.0.clone())],
        Some(Job::Recover(Recovery { recover: Subject::Volume(volume), .. })) => {
            vec![MoveRequest::new(volume.clone(), None)]
        }
        job => job.as_ref().and_then(Job::request).map(|request| request.moves.clone()).unwrap_or_default(),
    };
    for volume in records.volumes.keys() {
        if moves.iter().all(|entry| entry.volume != *volume) {
            moves.push(MoveRequest::new(volume.clone(), None));
        }
    }
    cx.on(Event::RecordLost);
    let outcome = cx.run.outcome().expect("a lost record ends the run");
    let reason = Code::LedgerLost.because(
        "The ledger lost this run while it was under way, so it can be neither finished nor undone. Its services may be down, and its volumes are not quarantined. Find out what changed the table. Then move each volume to where it should be, with --mount and --services.",
    );
    let mut report = Report::new(outcome, vec![reason]);
    let mut known = cx.run.clone();
    known.handoff.transfers = moves.into_iter().map(Transfer::new).collect();
    known.handoff.note_volumes(&cx.aws.volumes(&known.handoff.volumes()).await?);
    report.volumes = known.handoff.transfers.iter().map(|transfer| report::volume(&known, transfer, outcome)).collect();
    commit_report(cx, &report, records).await
}

//! Sends requests that name a replaced volume on to the one that has its place.

use super::ledger;
use crate::aws::Aws;
use crate::model::{Code, Leases, MoveRequest, Reason, Result};

/// Returns a warning for each move that it has changed.
pub async fn redirect(aws: &Aws, table: &str, moves: &mut [MoveRequest]) -> Result<Vec<Reason>> {
    let named: Vec<_> = moves.iter().map(|entry| entry.volume.clone()).collect();
    let mut open: Vec<&mut MoveRequest> = moves.iter_mut().collect();
    while !open.is_empty() {
        let of = Leases::of_volumes(open.iter().map(|entry| entry.volume.clone()));
        let records = ledger::records(aws, table, &of).await?;
        let mut changed = Vec::new();
        for entry in open {
            let Some(successor) = records.volume(&entry.volume).successor else { continue };
            if successor.snapshot.is_some() {
                // A restore stands for its original only when the same restore is asked for again.
                let same = successor.snapshot == entry.snapshot;
                if !same || aws.volumes(&[successor.volume.clone()].into()).await?.is_empty() {
                    continue;
                }
                entry.snapshot = None;
            }
            entry.volume = successor.volume;
            changed.push(entry);
        }
        open = changed;
    }
    let changed = named.iter().zip(moves).filter(|(old, entry)| **old != entry.volume);
    let warning = |(old, entry): (_, &mut MoveRequest)| {
        Code::Replaced.because(format!("{old} has been replaced by {}, so the request is about that.", entry.volume))
    };
    Ok(changed.map(warning).collect())
}

//! One invocation's hold on a run.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Context, Stack, ledger};
use crate::aws::{Aws, Item};
use crate::model::{Details, Error, Facts, Leases, Records, Result, Stored, Time};
use crate::run::{Event, Run};

pub struct StepContext<'a> {
    pub aws: &'a Aws,
    pub stack: &'a Stack,
    pub run: Run,
    /// How many passes this invocation has made.
    pub passes: u32,
    /// The run as the ledger has it.
    saved: Stored<Option<Run>>,
    /// Guests' replies, by command id.
    pub(super) replies: BTreeMap<u64, Facts>,
    /// When each command was last seen to be unfinished, by its id.
    pub(super) last_unfinished: BTreeMap<u64, Time>,
    pub(super) details: Option<(Leases, Details)>,
    /// When it last looked for terminating instances.
    pub(super) health_checked: Time,
}

impl<'a> StepContext<'a> {
    /// `saved` is what the ledger has under the run's id.
    pub fn new(context: &'a Context, run: Run, saved: Stored<Option<Run>>) -> Self {
        Self {
            aws: &context.aws,
            stack: &context.stack,
            run,
            passes: 0,
            saved,
            replies: BTreeMap::new(),
            last_unfinished: BTreeMap::new(),
            details: None,
            health_checked: Time(0),
        }
    }

    pub fn now(&self) -> Time {
        self.aws.now()
    }

    /// How long the run has been in its current step.
    pub fn waited(&self) -> Duration {
        self.run.waited(self.now())
    }

    pub fn on(&mut self, event: Event) {
        self.run.on(event, self.aws.now());
    }

    pub async fn records(&self, of: &Leases) -> Result<Records> {
        ledger::records(self.aws, &self.stack.table, of).await
    }

    /// Every intent is saved before its act. A run that has been taken over fails here, and so does not act.
    pub async fn save(&mut self) -> Result<()> {
        if self.saved.value.as_ref() == Some(&self.run) {
            return Ok(());
        }
        self.commit(self.run.clone(), Vec::new()).await
    }

    /// Replaces the run, together with other items or not at all.
    pub async fn commit(&mut self, run: Run, mut items: Vec<Item>) -> Result<()> {
        items.push(ledger::run_item(&run, self.saved.revision));
        self.aws.put_items(&self.stack.table, items).await?;
        self.saved = Stored { value: Some(run.clone()), revision: self.saved.revision + 1 };
        self.run = run;
        Ok(())
    }

    /// Like `commit`, for items that other runs write too. Returns false if one of them was quicker.
    pub async fn try_commit(&mut self, run: Run, items: Vec<Item>) -> Result<bool> {
        match self.commit(run, items).await {
            Err(Error::Conflict) => Ok(false),
            result => result.map(|()| true),
        }
    }
}

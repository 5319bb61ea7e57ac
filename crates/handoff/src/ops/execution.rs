//! Waits for an execution, for the CLI and for Terraform alike.

use std::time::Duration;

use crate::aws::{Aws, Status};
use crate::model::{Report, Result, Time, minutes, seconds};

/// How long an execution may go unseen, because it is new or because Step Functions fails, before the wait is given up.
const PATIENCE: Duration = minutes(5);

pub enum Ending {
    Report(Box<Report>),
    /// It was stopped, timed out, or failed in its last function. With Step Functions' words for that.
    NoReport(String),
    NotFound,
}

pub struct Watcher<'a> {
    aws: &'a Aws,
    arn: &'a str,
    shortest_pause: Duration,
    began: Time,
    last_seen: Time,
}

impl<'a> Watcher<'a> {
    pub fn new(aws: &'a Aws, arn: &'a str, shortest_pause: Duration) -> Self {
        Self { aws, arn, shortest_pause, began: aws.now(), last_seen: aws.now() }
    }

    /// DescribeExecution is throttled at about ten calls a second for the whole account, so pauses grow with the wait.
    pub async fn pause(&self) {
        let grown = self.shortest_pause.mul_f64(self.aws.now().since(self.began).as_secs_f64() / 10.0);
        tokio::time::sleep(grown.clamp(self.shortest_pause, seconds(5))).await;
    }

    /// `None` while it is worth looking again.
    pub async fn look(&mut self) -> Result<Option<Ending>> {
        let patient = self.aws.now().since(self.last_seen) < PATIENCE;
        match self.aws.execution(self.arn).await {
            Ok(Status::Closed { report: Some(report), .. }) => return Ok(Some(Ending::Report(report))),
            Ok(Status::Closed { how, .. }) => return Ok(Some(Ending::NoReport(how))),
            Ok(Status::Running) => self.last_seen = self.aws.now(),
            Ok(Status::Unknown) if patient => {}
            Ok(Status::Unknown) => return Ok(Some(Ending::NotFound)),
            Err(error) if patient && error.is_transient() => {}
            Err(error) => return Err(error),
        }
        Ok(None)
    }
}

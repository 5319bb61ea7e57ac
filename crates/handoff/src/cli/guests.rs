//! Waits for a command that was sent with the caller's own credentials, outside any run.

use std::time::Duration;

use crate::aws::Aws;
use crate::model::{InstanceId, Result, minutes, seconds};
use crate::ops::delivery::{self, Miss, Output, Progress};

const PATIENCE: Duration = minutes(5);

/// `sent` is the result of SendCommand.
pub async fn answer(aws: &Aws, id: &InstanceId, sent: Result<String>) -> Result<Result<Output, Miss>> {
    let command = match sent {
        Ok(command) => command,
        Err(error) => return Miss::from_error(error).map(Err),
    };
    let began = aws.now();
    loop {
        tokio::time::sleep(seconds(1)).await;
        let waited = aws.now().since(began);
        match delivery::progress(aws.invocation(id, &command).await?, waited, waited > PATIENCE) {
            Progress::Unfinished => {}
            Progress::Ended(output) => return Ok(Ok(output)),
            Progress::Missed(miss) => return Ok(Err(miss)),
        }
    }
}

//! The one place where calls are retried and their errors understood.

use std::time::Duration;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::Aws;
use crate::model::{Error, Fault, Result};

const TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

const THROTTLED: [&str; 8] = [
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "ResourceContention",
    "Throttled",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
    "TransactionCanceledException",
];
const DENIED: [&str; 4] = ["AccessDenied", "AccessDeniedException", "AuthorizationError", "UnauthorizedOperation"];

type Sent<T, E> = Result<T, SdkError<E, HttpResponse>>;

impl Aws {
    /// For a call that is safe to repeat.
    pub(super) async fn call<T, E, F>(&self, action: &'static str, send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Sent<T, E>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        self.retry(action, &[Fault::Throttled, Fault::Unsure], send).await
    }

    /// For a call whose caller must know that it may have had an effect.
    pub(super) async fn call_once<T, E, F>(&self, action: &'static str, send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Sent<T, E>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        self.retry(action, &[Fault::Throttled], send).await
    }

    /// For a call that is safe only at this moment, so that even a throttled one must not be repeated later.
    pub(super) async fn call_now<T, E, F>(&self, action: &'static str, send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Sent<T, E>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        self.retry(action, &[], send).await
    }

    async fn retry<T, E, F>(&self, action: &'static str, on: &[Fault], send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Sent<T, E>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let mut tries = 0;
        loop {
            // Boxed, because the SDK's futures are large and a step holds many.
            let error = match Box::pin(send()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => understand(action, &error),
            };
            tries += 1;
            if tries == TRIES || !error.fault().is_some_and(|fault| on.contains(&fault)) {
                return Err(error);
            }
            tokio::time::sleep(self.jitter(FIRST_PAUSE * (1 << (tries - 1)))).await;
        }
    }
}

/// All of a listing. `page` takes a token, and gives its items and the next token. An empty page need not be the last.
pub(super) async fn pages<T, Token, F>(page: impl Fn(Option<Token>) -> F) -> Result<Vec<T>>
where
    Token: Default + PartialEq,
    F: Future<Output = Result<(Vec<T>, Option<Token>)>>,
{
    let (mut all, mut token) = (Vec::new(), None);
    loop {
        let (items, next) = page(token).await?;
        all.extend(items);
        token = next.filter(|token| *token != Token::default());
        if token.is_none() {
            return Ok(all);
        }
    }
}

fn understand<E>(action: &'static str, error: &SdkError<E, HttpResponse>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let code = error.code().unwrap_or("NoAnswer");
    let status = error.raw_response().map(|response| response.status().as_u16());
    let fault = match status {
        _ if THROTTLED.contains(&code) || status == Some(429) => Fault::Throttled,
        _ if DENIED.contains(&code) => Fault::Denied,
        Some(400..500) if error.code().is_some() && code != "TransactionInProgressException" => Fault::Rejected,
        _ => Fault::Unsure,
    };
    let root_cause = || {
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
            .last()
            .map(ToString::to_string)
    };
    let message = error.message().map(str::to_owned).or_else(root_cause).unwrap_or_default();
    Error::Aws { action, fault, code: code.to_owned(), message }
}

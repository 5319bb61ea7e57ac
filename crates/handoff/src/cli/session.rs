//! What every command is lent: AWS, the stack, the console and the common options.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::error::Error as _;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use serde::Serialize;
use tokio::sync::OnceCell;

use super::args::Common;
use super::console::Console;
use crate::aws::Aws;
use crate::model::typed::words;
use crate::model::{Error, Fault, Leases, Reason, Result, RunId, VolumeId, VolumeRecord, quoted};
use crate::ops::{Stack, ledger};

pub type Answer<T> = Result<T, CliError>;

/// The exit code where there is no report.
pub const FAILED: u8 = 1;
/// As a shell reports Ctrl-C.
pub const INTERRUPTED: u8 = 130;

pub enum CliError {
    Aws(Error),
    /// The command's own input is wrong, and nothing was asked of the stack.
    Refused(Vec<Reason>),
}

impl From<Error> for CliError {
    fn from(error: Error) -> Self {
        Self::Aws(error)
    }
}

impl From<Reason> for CliError {
    fn from(reason: Reason) -> Self {
        Self::Refused(vec![reason])
    }
}

impl From<Vec<Reason>> for CliError {
    fn from(reasons: Vec<Reason>) -> Self {
        Self::Refused(reasons)
    }
}

pub struct Session<'a> {
    pub aws: &'a Aws,
    pub console: &'a Console,
    pub common: &'a Common,
    /// The run that would go on if this process ended now.
    pub running: RefCell<Option<RunId>>,
    stack: OnceCell<Stack>,
}

impl<'a> Session<'a> {
    pub fn new(aws: &'a Aws, console: &'a Console, common: &'a Common) -> Self {
        Self { aws, console, common, running: RefCell::default(), stack: OnceCell::new() }
    }

    /// Has only what the command line needs: the machine, the table, `inspect`, the keys and the groups.
    pub async fn stack(&self) -> Result<&Stack> {
        self.stack.get_or_try_init(|| find_stack(self.aws, &self.common.stack)).await
    }

    pub async fn record(&self, volume: &VolumeId) -> Result<VolumeRecord> {
        let of = Leases::of_volumes([volume.clone()]);
        Ok(ledger::records(self.aws, &self.stack().await?.table, &of).await?.volume(volume))
    }

    /// Prints a result as JSON or in words, whichever was asked for.
    pub fn show<T: Serialize>(&self, value: &T, in_words: impl FnOnce(&T)) {
        if self.common.json { self.console.json(value) } else { in_words(value) }
    }

    /// A command of ours or of `aws`, with the options that make it reach the same account and stack.
    pub fn suggest(&self, command: &str) -> String {
        let Common { stack, region, profile, .. } = self.common;
        let stack = Some(stack).filter(|stack| *stack != Common::STACK && command.starts_with("ebs-handoff "));
        let options = [("stack", stack), ("region", region.as_ref()), ("profile", profile.as_ref())];
        let given = options.into_iter().filter_map(|(name, value)| Some(format!(" --{name} {}", quoted(value?))));
        given.fold(command.to_owned(), |command, option| command + &option)
    }
}

async fn find_stack(aws: &Aws, name: &str) -> Result<Stack> {
    read_stack(name, &aws.stack_values(name).await?)
}

/// From its parameters and outputs. It fails for a stack of another product.
pub fn read_stack(name: &str, values: &BTreeMap<String, String>) -> Result<Stack> {
    let output = |key: &str| {
        values.get(key).cloned().ok_or_else(|| {
            Error::Setup(format!("The stack {name:?} has no {key} output. Name the right one with --stack."))
        })
    };
    let parameter = |key: &str| values.get(key).map_or("", String::as_str);
    let groups = parameter("Groups").split(',').map(str::trim).filter(|group| !group.is_empty());
    Ok(Stack {
        machine: output("StateMachineArn")?,
        table: output("LedgerTable")?,
        inspect: output("InspectDocumentName")?,
        kms_keys: words(parameter("KmsKeyArns")).map(str::to_owned).collect(),
        groups: groups.map(str::to_owned).collect(),
        ..Stack::default()
    })
}

pub async fn connect(common: &Common) -> Result<Aws> {
    let mut loader = aws_config::from_env();
    if let Some(region) = &common.region {
        loader = loader.region(Region::new(region.trim().to_lowercase()));
    }
    if let Some(profile) = &common.profile {
        loader = loader.profile_name(profile);
    }
    let mut config = loader.load().await;
    if config.region().is_none_or(|region| region.as_ref().is_empty()) {
        return Err(Error::Setup("No AWS region is set. Pass --region, or set AWS_REGION.".to_owned()));
    }
    // The SDK prefers keys in the environment even to a profile that is named, and they may be another account's.
    if let Some(profile) = common.profile.as_ref().filter(|_| std::env::var_os("AWS_ACCESS_KEY_ID").is_some()) {
        config = with_profile_alone(config, profile);
    }
    // Left to the first call, this would look like a network fault and be retried.
    if let Some(provider) = config.credentials_provider() {
        provider.provide_credentials().await.map_err(|error| no_credentials(&error, common))?;
    }
    Ok(Aws::new(&config, fastrand::u64(..)))
}

fn with_profile_alone(config: SdkConfig, profile: &str) -> SdkConfig {
    let settings = ProviderConfig::without_region().with_region(config.region().cloned());
    let settings = settings.with_use_fips(config.use_fips()).with_use_dual_stack(config.use_dual_stack());
    let named = ProfileFileCredentialsProvider::builder().configure(&settings).profile_name(profile).build();
    config.into_builder().credentials_provider(SharedCredentialsProvider::new(named)).build()
}

fn no_credentials(error: &CredentialsError, common: &Common) -> Error {
    let cause = std::iter::successors(error.source(), |error| (*error).source()).last();
    Error::Setup(
        match (cause.filter(|_| !matches!(error, CredentialsError::CredentialsNotLoaded(_))), &common.profile) {
            (Some(cause), _) => {
                format!("The AWS credentials cannot be loaded: {cause}. Log in again, or check --profile.")
            }
            (None, Some(profile)) => {
                format!("The AWS profile {profile:?} has no credentials. Run aws configure for it.")
            }
            (None, None) => "No AWS credentials were found. Run aws configure, or pass --profile.".to_owned(),
        },
    )
}

/// An error, with what to do about it.
pub fn explain(error: &Error) -> String {
    const BAD_CREDENTIALS: [&str; 8] = [
        "AuthFailure",
        "ExpiredToken",
        "ExpiredTokenException",
        "InvalidClientTokenId",
        "InvalidSignatureException",
        "RequestExpired",
        "SignatureDoesNotMatch",
        "UnrecognizedClientException",
    ];
    let advice = match error.fault() {
        _ if BAD_CREDENTIALS.iter().any(|code| error.is(code)) => "Log in again, or pass --profile.",
        _ if error.is("NoAnswer") => "Check the region and the network.",
        Some(Fault::Denied) => "Have that action added to your policy, or pass --profile.",
        Some(Fault::Throttled | Fault::Unsure) => "Try again.",
        Some(Fault::Rejected) | None => return error.to_string(),
    };
    format!("{}. {advice}", error.to_string().trim_end_matches('.'))
}

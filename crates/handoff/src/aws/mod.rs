//! One small adapter for each AWS service. No SDK type travels past this module.

mod autoscaling;
mod call;
#[cfg(feature = "cli")]
mod cloudformation;
mod dynamodb;
mod ec2;
mod ec2_read;
mod ec2_tagged;
mod kms;
mod publish;
#[cfg(feature = "cli")]
mod scaling_groups;
#[cfg(feature = "cli")]
mod scratch;
mod sfn;
mod snapshots;
mod ssm;

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;

use crate::model::{Time, seconds};

pub use dynamodb::{Item, Key, MAX_KEYS};
pub use ec2::Manner;
pub use kms::KeyStanding;
#[cfg(feature = "cli")]
pub use scratch::Launch;
pub use sfn::{Status, execution_arn};
pub use ssm::Invocation;

/// The clients, the clock and the source of jitter. A test injects all three through `config` and `seed`.
pub struct Aws {
    config: SdkConfig,
    random: Mutex<fastrand::Rng>,
    autoscaling: OnceLock<aws_sdk_autoscaling::Client>,
    ec2: OnceLock<aws_sdk_ec2::Client>,
    ssm: OnceLock<aws_sdk_ssm::Client>,
    sfn: OnceLock<aws_sdk_sfn::Client>,
    dynamodb: OnceLock<aws_sdk_dynamodb::Client>,
}

impl Aws {
    pub fn new(config: &SdkConfig, seed: u64) -> Self {
        // The SDK's own retries would repeat calls that are not safe to repeat, and hide that they had.
        let timeouts =
            TimeoutConfig::builder().connect_timeout(seconds(3)).operation_attempt_timeout(seconds(8)).build();
        Self {
            config: config.to_builder().retry_config(RetryConfig::disabled()).timeout_config(timeouts).build(),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            autoscaling: OnceLock::new(),
            ec2: OnceLock::new(),
            ssm: OnceLock::new(),
            sfn: OnceLock::new(),
            dynamodb: OnceLock::new(),
        }
    }

    pub fn now(&self) -> Time {
        self.config.time_source().unwrap_or_default().now().into()
    }

    pub fn random(&self) -> u64 {
        self.random.lock().expect("nothing panics while it is locked").u64(..)
    }

    /// Between half of `span` and all of it.
    pub fn jitter(&self, span: Duration) -> Duration {
        span / 2 + span * (self.random() % 500) as u32 / 1000
    }

    fn autoscaling(&self) -> &aws_sdk_autoscaling::Client {
        self.autoscaling.get_or_init(|| aws_sdk_autoscaling::Client::new(&self.config))
    }

    fn ec2(&self) -> &aws_sdk_ec2::Client {
        self.ec2.get_or_init(|| aws_sdk_ec2::Client::new(&self.config))
    }

    fn ssm(&self) -> &aws_sdk_ssm::Client {
        self.ssm.get_or_init(|| aws_sdk_ssm::Client::new(&self.config))
    }

    fn sfn(&self) -> &aws_sdk_sfn::Client {
        self.sfn.get_or_init(|| aws_sdk_sfn::Client::new(&self.config))
    }

    fn dynamodb(&self) -> &aws_sdk_dynamodb::Client {
        // This client alone turns its retries on again, unless they are turned off in its own configuration.
        let config =
            || aws_sdk_dynamodb::config::Builder::from(&self.config).retry_config(RetryConfig::disabled()).build();
        self.dynamodb.get_or_init(|| aws_sdk_dynamodb::Client::from_conf(config()))
    }
}

fn time(moment: &aws_smithy_types::DateTime) -> Time {
    Time(moment.to_millis().unwrap_or_default().unsigned_abs())
}

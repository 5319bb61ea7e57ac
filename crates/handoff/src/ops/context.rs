//! The stack that a function or the CLI works with.

use crate::aws::Aws;
use crate::model::tags::Tags;
use crate::model::{Error, Result};

/// The stack's own resources.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    pub table: String,
    pub machine: String,
    pub inspect: String,
    pub release: String,
    pub acquire: String,
    pub topic: String,
    pub kms_keys: Vec<String>,
    /// The groups that it serves, or none for all.
    pub groups: Vec<String>,
}

impl Stack {
    pub fn from_env() -> Result<Self> {
        let var = |name: &str| {
            std::env::var(name).map_err(|_| Error::Setup(format!("the function's environment lacks {name}")))
        };
        let list = |name: &str| {
            var(name)
                .unwrap_or_default()
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(str::to_owned)
                .collect()
        };
        Ok(Self {
            table: var("LEDGER_TABLE")?,
            machine: var("STATE_MACHINE_ARN")?,
            inspect: var("INSPECT_DOCUMENT")?,
            release: var("RELEASE_DOCUMENT")?,
            acquire: var("ACQUIRE_DOCUMENT")?,
            topic: var("ALERT_TOPIC")?,
            kms_keys: list("KMS_KEY_ARNS"),
            groups: list("GROUPS"),
        })
    }

    pub fn serves(&self, tags: &Tags) -> bool {
        tags.group().is_some_and(|group| self.groups.is_empty() || self.groups.iter().any(|ours| ours == group))
    }
}

/// What a function builds once, and lends to every invocation.
pub struct Context {
    pub aws: Aws,
    pub stack: Stack,
}

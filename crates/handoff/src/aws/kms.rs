//! Whether a volume's key could be used. An attached volume works with a dead key, and fails at its next attach.

use aws_sdk_kms::types::{DataKeySpec, KeyManagerType, KeyState};

use super::Aws;
use crate::model::{Error, Fault, Result};

pub enum KeyStanding {
    /// Everyone in the account may use it.
    AwsManaged,
    /// The stack's roles were given it. Its own policy must allow them too.
    Granted,
    /// With the reason and the fix, as a clause.
    Unusable(String),
}

impl Aws {
    /// Why the key is of no use, if so. `granted` are the keys that the stack's roles were given.
    pub async fn key_problem(&self, key: &str, granted: &[String]) -> Result<Option<String>> {
        let kms = aws_sdk_kms::Client::new(&self.config);
        let refused = |error: Error| match error.fault() {
            Some(Fault::Denied | Fault::Rejected) => Ok(Some(format!(
                "the stack may not use its key {key} ({error}). Add the key to the KmsKeyArns parameter, and the stack's roles to the key's policy"
            ))),
            _ => Err(error),
        };
        match self.key_standing(key, granted).await {
            Ok(KeyStanding::Granted) => {}
            Ok(KeyStanding::AwsManaged) => return Ok(None),
            Ok(KeyStanding::Unusable(why)) => return Ok(Some(why)),
            Err(error) => return refused(error),
        }
        let trial = kms.generate_data_key_without_plaintext().key_id(key).key_spec(DataKeySpec::Aes256).dry_run(true);
        match self.call("GenerateDataKeyWithoutPlaintext", || trial.clone().send()).await {
            Err(error) if !error.is("DryRunOperationException") => refused(error),
            _ => Ok(None),
        }
    }

    /// As much about a key as does not depend on who asks.
    pub async fn key_standing(&self, key: &str, granted: &[String]) -> Result<KeyStanding> {
        let kms = aws_sdk_kms::Client::new(&self.config);
        let metadata = self.call("DescribeKey", || kms.describe_key().key_id(key).send()).await?.key_metadata;
        let state = metadata.as_ref().and_then(|metadata| metadata.key_state());
        Ok(if state != Some(&KeyState::Enabled) {
            KeyStanding::Unusable(format!(
                "its key {key} is {}. Enable the key",
                state.map_or("unknown", KeyState::as_str)
            ))
        } else if metadata.as_ref().and_then(|metadata| metadata.key_manager()) == Some(&KeyManagerType::Aws) {
            KeyStanding::AwsManaged
        } else if granted
            .iter()
            .any(|granted| Some(granted) == metadata.as_ref().and_then(|metadata| metadata.arn.as_ref()))
        {
            KeyStanding::Granted
        } else {
            KeyStanding::Unusable(format!("its key {key} is not in the stack's KmsKeyArns parameter. Add it there"))
        })
    }
}

//! EC2 device names, of which several spellings share one slot.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::Result;

/// A device name as EC2 or a user spelt it. Compare names with [`Device::same_slot`].
#[derive(Clone, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
pub struct Device(String);

impl Device {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn reported(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// The letters that tell slots apart: `f` for `sdf`, `xvdf`, `/dev/sdf` and `/dev/sdf1`.
    pub fn slot(&self) -> &str {
        let name = self.0.trim_start_matches("/dev/").trim_end_matches(|c: char| c.is_ascii_digit());
        name.strip_prefix("sd").or_else(|| name.strip_prefix("xvd")).unwrap_or(name)
    }

    pub fn same_slot(&self, other: &Self) -> bool {
        self.slot() == other.slot()
    }

    /// This slot in a spelling that AttachVolume takes for the platform.
    pub fn spelt_for(&self, windows: bool) -> Self {
        let slot = self.slot();
        Self(if windows {
            format!("xvd{slot}")
        } else if slot.len() > 1 || self.0.contains("xvd") {
            format!("/dev/xvd{slot}")
        } else {
            format!("/dev/sd{slot}")
        })
    }
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let name = lower.trim_start_matches('/').trim_start_matches("dev/");
        let slot = name.strip_prefix("sd").or_else(|| name.strip_prefix("xvd")).unwrap_or_default();
        match slot.as_bytes() {
            [b'b'..=b'z'] | [b'a'..=b'c', b'a'..=b'z'] | [b'd', b'a'..=b'x'] => Ok(Self(format!("/dev/{name}"))),
            _ => Err(format!(
                "{text:?} is not an EC2 name for a data volume: write /dev/sdb to /dev/sdz, or /dev/xvdb to /dev/xvddx"
            )),
        }
    }
}

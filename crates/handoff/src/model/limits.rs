//! How far a run may go, and how long it waits.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::typed::keywords;
use super::{Result, Span, minutes};

keywords! {
    /// How far a run may go to free a volume. Each rung includes those before it.
    Rung { Services, Processes, Stop, Force }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub rung: Rung,
    pub force_after: Span,
    pub stop_timeout: Span,
    pub start_timeout: Span,
    /// As the request has them. Without them, each volume's tags decide.
    pub cross_zone: Option<bool>,
    pub initialization_rate: Option<Rate>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            rung: Rung::Services,
            force_after: Span(minutes(5)),
            stop_timeout: Span(minutes(5)),
            start_timeout: Span(minutes(10)),
            cross_zone: None,
            initialization_rate: None,
        }
    }
}

/// MiB a second, at which a new volume fetches its blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Rate(pub u16);

impl TryFrom<serde_json::Value> for Rate {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().trim_end_matches("mib/s").trim_end().trim_end_matches(".0").parse::<u64>() {
            Ok(rate @ 100..=300) => Ok(Self(rate as u16)),
            Ok(rate) => Err(format!("{rate} is not between 100 and 300 MiB a second")),
            Err(_) => Err(format!("{text:?} is not a whole number of MiB a second, from 100 to 300")),
        }
    }
}

//! Moments and spans of time.

use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::Result;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

impl std::ops::Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0 + span.as_millis() as u64)
    }
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Whatever is tried or looked at ever more slowly still is this often.
pub const LONGEST_PAUSE: Duration = minutes(6 * 60);

pub const fn minutes(count: u64) -> Duration {
    seconds(60 * count)
}

/// A time limit that a user gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Lower case first: humantime reads "5M" as five months.
        match humantime::parse_duration(&text.trim().to_ascii_lowercase()) {
            Ok(span) if (seconds(1)..=minutes(60)).contains(&span) => Ok(Self(seconds(span.as_secs()))),
            Ok(_) => Err(format!("{text:?} is not between 1s and 1h")),
            Err(_) => Err(format!("{text:?} is not a time with its unit, such as 90s or 5m")),
        }
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

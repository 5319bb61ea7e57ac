//! How long EC2 is given before what it says is believed.

use std::time::Duration;

use crate::model::{minutes, seconds};

/// EC2's reads are eventually consistent. One that contradicts what we did or saw is doubted for this long.
pub const LAG: Duration = minutes(1);
/// A new resource or tag may not show at once, so its absence is doubted for this long before it is a refusal.
pub const DOUBT: Duration = seconds(2);
/// How long an instance gets to start or to stop.
pub const POWER_LIMIT: Duration = minutes(10);

//! What the ledger stores. Each stored type is declared here with the names of its JSON keys, apart from the type that
//! the code works with. So renaming a field changes nothing that is stored, and adding one does not compile until it
//! has a key.
//!
//! A new field needs a default, or else a new format and a migration. `tests/scenarios/ledger/` has items of every
//! format that a release has written.

mod convert;
mod format_1;
mod guest;
mod member;
mod records;
mod run;
mod tasks;

use convert::Storable;

use crate::model::{Baseline, Gate, InstanceRecord, VolumeRecord, Watch};
use crate::run::Run;

/// What one of the ledger's items holds.
pub trait Body: Storable {
    /// The format that this release writes.
    const FORMAT: u64;

    fn to_json(&self) -> String {
        serde_json::to_string(&self.store()).expect("the ledger holds plain data")
    }

    /// `format` is at most `FORMAT`.
    fn from_json(_format: u64, json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json).map(Self::open)
    }
}

impl Body for Run {
    const FORMAT: u64 = 2;

    fn from_json(format: u64, json: &str) -> serde_json::Result<Self> {
        match format {
            1 => serde_json::from_str(json).map(format_1::migrate),
            _ => serde_json::from_str(json).map(Self::open),
        }
    }
}

impl Body for VolumeRecord {
    const FORMAT: u64 = 1;
}

impl Body for InstanceRecord {
    const FORMAT: u64 = 1;
}

impl Body for Watch {
    const FORMAT: u64 = 1;
}

impl Body for Baseline {
    const FORMAT: u64 = 1;
}

impl Body for Gate {
    const FORMAT: u64 = 1;
}

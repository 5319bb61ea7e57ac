//! What the steps have in common: the ledger, the guests, and looking at EC2.

pub mod admission;
mod context;
pub mod create;
pub mod delivery;
pub mod execution;
pub mod guest;
pub mod inspect;
pub mod kin;
pub mod lease;
pub mod ledger;
pub mod lifecycle;
pub mod neighbours;
pub mod observe;
mod pass;
pub mod power;
mod step_context;
pub mod survey;
mod twins;

pub use context::{Context, Stack};
pub use pass::{PassResult, StepError, Wait, WaitMode};
pub use step_context::StepContext;

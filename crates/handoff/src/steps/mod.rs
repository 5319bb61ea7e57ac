//! The functions. Each step is one pass that is safe to repeat: it observes, asks `run` what that means, and acts.

mod attach;
mod copy;
mod detach;
mod dispatch;
mod finish;
pub mod function;
mod invocation;
mod lost;
mod prepare;
mod quiesce;
mod resume;
mod stage;
mod stop;
pub mod terraform;
mod tidy;
mod verify;

pub use dispatch::dispatch;
pub use invocation::{Payload, Response, handle};

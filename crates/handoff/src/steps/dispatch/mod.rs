//! Turns events into runs.

mod event;
mod reconcile;

pub use reconcile::dispatch;

//! What each kind of job is about. A job gives `prepare` its volumes and instances, and is a plain handoff from there.

mod claim;
mod instance;
pub mod recover;
mod request;
mod scope;
mod unguard;

pub use instance::{keep_volumes_first, overrule_refusals};
pub use scope::scope;

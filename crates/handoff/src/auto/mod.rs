//! What is due with nobody at the keyboard, given how things are. An event only says where to look, so a lost, doubled
//! or late one changes nothing, and the sweep is the same decision for every group.

mod adoption;
pub mod due;
pub mod fitness;
pub mod notes;
pub mod standby;
pub mod standby_check;
mod trigger;
mod trust;

pub use trigger::Trigger;

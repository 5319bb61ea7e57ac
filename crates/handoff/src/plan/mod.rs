//! The planner: pure functions from what was observed to a refusal or a list of tasks.

pub mod acquire;
pub mod checks;
pub mod confirmation;
pub mod consistency;
pub mod devices;
pub mod goal;
mod hosts;
mod layout;
mod make;
pub mod questions;
mod release;
pub mod replacements;
pub mod requests;
mod swap;
pub mod unguard;
mod view;

pub use make::make;
pub use view::View;

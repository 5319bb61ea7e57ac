//! The planner: pure functions from what was observed to a refusal or a list of tasks.

pub mod acquire;
pub mod checks;
pub mod confirmation;
pub mod consistency;
pub mod devices;
pub mod goal;
mod hosts;
pub mod kin;
mod layout;
mod make;
pub mod members;
pub mod neighbours;
pub mod owed_guards;
pub mod questions;
mod release;
pub mod replacements;
pub mod requests;
mod roles;
mod swap;
pub mod unguard;
mod view;
mod whole;

pub use make::make;
pub use view::View;

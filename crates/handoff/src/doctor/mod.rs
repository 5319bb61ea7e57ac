//! What would make a future handoff fail. Where a run would refuse, the words are that run's own.

mod exam;
mod finding;
mod guests;
mod scaling;
mod sets;

pub use exam::Exam;
pub use finding::{Finding, Severity};

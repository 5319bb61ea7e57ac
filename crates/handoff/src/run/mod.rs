//! A run as a pure state machine. Only this module changes a run's course; the steps observe, ask it, and act.
//!
//! - `course` is the state and its one transition function.
//! - `task` and `task_list` are the plan, and `describe` puts it into words.
//! - `ladder` decides how a volume is got off its instance, up to force.
//! - `replacement` tracks new volumes, and decides whether one may be deleted.
//! - `stored` is how all of it is kept in the ledger.

pub mod admission;
mod command;
mod course;
pub mod describe;
mod failure;
mod handoff;
mod history;
mod host;
pub mod ladder;
pub mod lease;
mod member;
pub mod pace;
pub mod patience;
pub mod progress;
mod recovery;
pub mod remember;
mod remember_hosts;
pub mod replacement;
pub mod report;
pub mod restore;
mod state;
pub mod stored;
pub mod succession;
pub mod task;
mod task_list;
pub mod terminating;

pub use command::*;
pub use course::*;
pub use failure::*;
pub use handoff::*;
pub use host::*;
pub use member::*;
pub use state::*;
pub use task_list::*;

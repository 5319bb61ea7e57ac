//! The product's nouns: what users ask for, what EC2 and the guests say, and what is reported.

mod action;
mod auto_job;
mod cloud;
mod device;
mod display;
mod error;
mod facts;
mod ids;
mod layout;
mod limits;
mod lists;
mod metrics;
mod names;
mod orders;
mod reason;
mod records;
mod report;
mod request;
mod role;
mod scaling;
#[cfg(feature = "cli")]
mod schema;
mod sets;
mod survey;
pub mod tags;
mod time;
pub mod typed;
mod unique_keys;

pub use action::*;
pub use auto_job::*;
pub use cloud::*;
pub use device::*;
pub use display::*;
pub use error::*;
pub use facts::*;
pub use ids::*;
pub use layout::*;
pub use limits::*;
pub use lists::*;
pub use metrics::*;
pub use names::*;
pub use orders::*;
pub use reason::*;
pub use records::*;
pub use report::*;
pub use request::*;
pub use role::*;
pub use scaling::*;
#[cfg(feature = "cli")]
pub use schema::*;
pub use sets::*;
pub use survey::*;
pub use time::*;

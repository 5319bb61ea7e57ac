//! Stories of the real steps, the real SDK and the real definition against the fleet, with time paused.

mod copies;
mod ec2;
mod events;
mod faults;
mod guards;
mod haste;
mod hooks;
mod hosts;
mod ladder;
mod moves;
mod privilege;
mod proofs;
mod recovery;
mod refusals;
mod reports;
mod roles;
mod scaling;
mod sets;
mod standbys;
mod terraform;
pub mod whole;
use simulation::world;

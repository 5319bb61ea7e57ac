//! A local AWS for ebs-handoff: EC2, SSM, KMS and Auto Scaling with their real rules, faults on demand, and a referee.
//!
//! It shares no logic with the product. `docs/fleet.md` says what is simulated.

pub mod guest;
pub mod iam;
pub mod machine;
pub mod serve;
mod wire;
mod world;

pub use world::build::{GroupBuilder, InstanceBuilder, VolumeBuilder};
pub use world::clock::Clock;
pub use world::error::ApiError;
pub use world::events::{EventFault, Notice};
pub use world::executions::{Execution, MACHINE_ARN};
pub use world::faults::{Calls, Fault};
pub use world::fleet::{ACQUIRE, Call, Config, Fleet, GuestFactory, Guests, INSPECT, RELEASE};
pub use world::keys::Key;
pub use world::latencies::Latencies;
pub use world::lifecycle::LifecycleAction;
pub use world::referee::{Breach, Outage, Start, Verdict};
pub use world::snapshots::Snapshot;
pub use world::{ACCOUNT, REGION, ZONE};

//! Moves EBS volumes between EC2 instances, with their mounts and services.
//!
//! Each module uses only those listed before it.

pub mod model;

pub mod protocol;

pub mod decide;

pub mod aws;

pub mod ops;

pub mod steps;

#[cfg(feature = "cli")]
pub mod cli;

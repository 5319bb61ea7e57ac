//! Moves EBS volumes between EC2 instances, with their mounts and services.
//!
//! Each module uses only those listed before it. Everything before `aws` is pure.

pub mod model;

pub mod protocol;

pub mod linux;

pub mod run;

pub mod plan;

pub mod auto;

#[cfg(feature = "cli")]
pub mod doctor;

pub mod aws;

pub mod ops;

pub mod jobs;

pub mod steps;

#[cfg(feature = "cli")]
pub mod cli;

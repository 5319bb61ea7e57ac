//! What is known about Linux hosts: who holds a disk, what may not be touched, and how to get a disk free.

pub mod holders;
pub mod orders;
pub mod rules;
pub mod sharing;

//! The scenarios, in one binary so that they are linked once.

mod cli;
mod contract;
mod deployed;
mod ledger;
mod linux;
mod manual;
mod plans;
mod properties;
mod stories;
mod structure;

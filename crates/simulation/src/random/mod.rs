//! Random worlds. A world's history is a row of chapters. In each, people and faults do things, everything comes to
//! rest, and the judge asks what a user would.

mod app;
mod asks;
mod build;
mod by_hand;
mod commands;
mod mishaps;
mod reports;
mod script;
mod services;

pub use script::Script;

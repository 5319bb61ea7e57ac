//! The command line in process, with time paused. After a change of wording, run with `INSTA_UPDATE=always`.

mod desk;
mod doctor;
mod input;
mod looking;
mod moves;
mod schema;
mod self_test;
mod sets;

//! Stories on `vm` guests. `cargo xtask test` runs this module apart, since each machine takes a core.

mod copies;
mod layouts;
mod moves;
mod postgres;
mod scaling;
mod self_test;
mod sets;
mod world;

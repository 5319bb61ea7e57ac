//! The program behind `cargo xtask sandbox` and `demo`, which first build and install what it needs.

mod demo;
mod run;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use sandbox::serve::GuestKind;

/// For a sandbox that could not start, as with `env` and `timeout`: unlikely to be taken for the command's own status.
const FAILED: u8 = 125;

#[derive(Parser)]
enum Task {
    /// Run a command against a local AWS that has the stack deployed
    Run {
        #[arg(long, value_enum, default_value = "model")]
        guests: GuestKind,
        /// By default, a shell
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Show a move, a failed move rolling back, and an Auto Scaling replacement
    Demo,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Run { guests, command } => run::run(guests, &command),
        Task::Demo => demo::show().map(|()| 0),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("sandbox: {error:#}");
        FAILED
    }))
}

//! Times the `inspect` document on this machine, among 2,000 processes with 100,000 open files.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// `shell` works at the top of the repository.
pub fn run(shell: &Shell) -> Result<()> {
    let script = documents::bundle(&shell.current_dir().join("guest"), "inspect.sh");
    let directory = shell.create_temp_dir()?;
    let _inside = shell.push_dir(directory.path());
    shell.write_file("inspect.sh", script)?;
    shell.write_file("bench.sh", include_str!("bench_inspect.sh"))?;
    cmd!(shell, "unshare --mount --pid --kill-child --mount-proc bash bench.sh")
        .quiet()
        .run()
        .context("the benchmark failed; it needs root, for a loop device")
}

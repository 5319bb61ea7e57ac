//! Cleaning up that happens even if this process is killed.
//!
//! A leash is a shell that waits on a pipe from us. The kernel closes the pipe however we end, and the shell then acts.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

pub struct Leash {
    shell: Child,
    /// Reaped only after the shell has acted, so that its id cannot have passed to another process.
    held: Option<Child>,
}

impl Leash {
    /// Starts `command` in a process group of its own, and kills that whole group in the end.
    pub fn group(command: &mut Command) -> Result<Self> {
        let child =
            command.process_group(0).spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let mut leash = Self::new(r#"kill -s KILL -- "-$1""#, child.id().to_string())?;
        leash.held = Some(child);
        Ok(leash)
    }

    /// Hangs up on a process in the end, as a closed terminal would, and kills it if it stays.
    pub fn hanging_up(pid: u32) -> Result<Self> {
        Self::new(r#"kill -s HUP "$1" && sleep 1 && kill -s KILL "$1""#, pid.to_string())
    }

    /// Removes a directory in the end. The second try is for files that dying processes were still writing.
    pub fn removing(directory: &Path) -> Result<Self> {
        Self::new(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, directory)
    }

    /// Lets go without acting.
    pub fn release(mut self) {
        let _ = self.shell.kill();
    }

    fn new(action: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {action}"), "leash"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of the reach of Ctrl-C.
            .process_group(0)
            .spawn()?;
        Ok(Self { shell, held: None })
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.shell.wait();
        if let Some(held) = &mut self.held {
            let _ = held.wait();
        }
    }
}

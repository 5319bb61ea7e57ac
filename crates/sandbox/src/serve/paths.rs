//! Where the sources, the built binaries and the pinned tools are.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug)]
pub struct Paths {
    /// The top of the repository.
    pub root: PathBuf,
    /// Cargo's target directory.
    pub target: PathBuf,
    /// The functions and the CLI are taken from here if it is set: `NAME/bootstrap`, as `cargo lambda` leaves them.
    pub release: Option<PathBuf>,
    binaries: PathBuf,
}

impl Paths {
    /// Goes by the running program, which is in `target/debug` or, for a test, in `target/debug/deps`.
    pub fn find() -> Result<Self> {
        let program = env::current_exe()?;
        let binaries = program.ancestors().skip(1).find(|directory| !directory.ends_with("deps"));
        let binaries = binaries.context("the program is in no directory")?;
        Ok(Self {
            root: Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?,
            target: binaries.parent().context("the program is not in Cargo's target directory")?.to_owned(),
            release: None,
            binaries: binaries.to_owned(),
        })
    }

    /// A binary of this workspace.
    pub fn binary(&self, name: &str) -> PathBuf {
        self.release.as_ref().map_or(self.binaries.join(name), |directory| directory.join(name).join("bootstrap"))
    }

    /// A program in one of the virtual environments that `xtask/tools/` pins.
    pub fn tool(&self, set: &str, name: &str) -> PathBuf {
        self.target.join("tools").join(set).join("bin").join(name)
    }
}

pub(super) fn required(path: PathBuf) -> Result<PathBuf> {
    ensure!(path.exists(), "{} is missing. Run `cargo xtask setup`.", path.display());
    Ok(path)
}

//! The pinned Python tools. Each list in `xtask/tools/` gets a virtual environment under `target/tools/`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Installs the list `set` unless it is there already, and returns the directory of its programs.
pub fn ensure(shell: &Shell, target: &Path, set: &str) -> Result<PathBuf> {
    let list = format!("xtask/tools/{set}.txt");
    let home = shell.create_dir(target.join("tools"))?.join(set);
    let programs = home.join("bin");
    let lock = File::create(home.with_extension("lock"))?;
    lock.lock()?;

    // A virtual environment breaks when it is moved, or when the Python that it links to goes away.
    let wanted = format!("{}\n{}", home.display(), shell.read_file(&list)?);
    let stamp = home.join("installed");
    if programs.join("python").exists() && fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        return Ok(programs);
    }
    eprintln!("Installing {list} into {}, once.", home.display());
    cmd!(shell, "python3 -m venv --clear {home}")
        .quiet()
        .run()
        .context("the tools need Python 3.10 or later with its venv module (on Debian, python3-venv)")?;
    cmd!(shell, "{programs}/python -m pip install --quiet --disable-pip-version-check -r {list}").quiet().run()?;
    fs::write(stamp, wanted)?;
    Ok(programs)
}

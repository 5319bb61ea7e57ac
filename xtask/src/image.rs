//! The Debian image that `vm` guests boot. `image.sh` is the recipe.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

const RECIPE: &str = include_str!("image.sh");

/// Returns the image's directory, after building the image if it is missing or its recipe has changed.
pub fn ensure(target_dir: &Path) -> Result<PathBuf> {
    let image = target_dir.join("vm-image");
    let hash = format!("{:x}", Sha256::digest(RECIPE));
    fs::create_dir_all(target_dir)?;
    let lock = File::create(target_dir.join("vm-image.lock"))?;
    lock.lock()?;
    if fs::read_to_string(image.join("recipe.sha256")).is_ok_and(|built| built == hash) {
        return Ok(image);
    }

    eprintln!("Building the image for vm guests, which takes a few minutes, once.");
    let partial = target_dir.join("vm-image.partial");
    remove(&partial)?;
    fs::create_dir(&partial)?;
    let status = Command::new("bash").args(["-c", RECIPE]).current_dir(&partial).status().context("cannot run bash")?;
    anyhow::ensure!(
        status.success(),
        "cannot build the image for vm guests. It needs mmdebstrap and e2fsprogs, and without root also uidmap"
    );
    fs::write(partial.join("recipe.sha256"), hash)?;
    remove(&image)?;
    fs::rename(&partial, &image)?;
    Ok(image)
}

fn remove(directory: &Path) -> Result<()> {
    if directory.exists() {
        fs::remove_dir_all(directory).with_context(|| format!("cannot remove {}", directory.display()))?;
    }
    Ok(())
}

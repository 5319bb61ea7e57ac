//! OpenTofu and the AWS provider, from conda-forge, under `target/tools/terraform/`.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const OPENTOFU: &str = "1.11.5";
const PROVIDER: &str = "6.46.0";

/// Returns whether they are installed. They may be missing, but not in CI.
pub fn ensure(shell: &Shell, target: &Path) -> Result<bool> {
    match install(shell, target) {
        Err(error) if !env::var("CI").is_ok_and(|value| value == "true") => {
            eprintln!("OpenTofu is not installed: {error:#}");
            Ok(false)
        }
        result => result.map(|()| true),
    }
}

fn install(shell: &Shell, target: &Path) -> Result<()> {
    let home = shell.create_dir(target.join("tools"))?.join("terraform");
    let lock = File::create(home.with_extension("lock"))?;
    lock.lock()?;
    let packages = [format!("opentofu={OPENTOFU}"), format!("terraform-provider-aws={PROVIDER}")];
    let wanted = format!("{} {}", home.display(), packages.join(" "));
    if fs::read_to_string(home.join("installed")).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    eprintln!("Installing OpenTofu and the AWS provider into {}, once.", home.display());
    cmd!(shell, "micromamba create --yes --quiet --prefix {home} --channel conda-forge {packages...}")
        .quiet()
        .run()
        .context("OpenTofu and the AWS provider need micromamba, and conda-forge")?;
    // Unlike a mirror, an override spares every command a checksum of the provider's 1.3 GB.
    let overrides = format!("dev_overrides {{\n    \"hashicorp/aws\" = {:?}\n  }}", provider(shell, &home)?);
    fs::write(home.join("tofurc"), format!("provider_installation {{\n  {overrides}\n}}\n"))?;
    Ok(fs::write(home.join("installed"), wanted)?)
}

/// The provider's directory, which is named for this platform.
fn provider(shell: &Shell, home: &Path) -> Result<PathBuf> {
    let platforms = home.join("plugins/registry.terraform.io/hashicorp/aws").join(PROVIDER);
    shell.read_dir(platforms)?.pop().context("the package holds no provider")
}

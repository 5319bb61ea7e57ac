//! `cargo xtask dist`: one archive from which the stack can be deployed and used with no Rust toolchain.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::tools;

const NAME: &str = concat!("ebs-handoff-", env!("CARGO_PKG_VERSION"), "-linux-x86_64");
const SOURCES: [&str; 7] = ["CHANGELOG.md", "LICENSE", "README.md", "docs", "examples", "infra", "statemachine"];
const CODE_URI: &str = "CodeUri: ../";

#[derive(clap::Args)]
pub struct Options {
    /// Pack these instead of building: a directory with NAME/bootstrap for each function and for ebs-handoff
    #[arg(long, value_parser = absolute)]
    built: Option<PathBuf>,
    /// By default, target/dist
    #[arg(long, value_parser = absolute)]
    out: Option<PathBuf>,
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

/// Leaves `NAME/bootstrap` in `built`, for each function and for the CLI.
pub fn build(shell: &Shell, clients: &Path, built: &Path) -> Result<()> {
    // In one build the functions would get the CLI's features. Built like them, the CLI needs no newer glibc.
    for package in ["functions", "ebs-handoff"] {
        cmd!(
            shell,
            "{clients}/cargo-lambda lambda build --release --locked --x86-64 --package {package} --lambda-dir {built}"
        )
        .env("CARGO_ZIGBUILD_PYTHON_PATH", clients.join("python"))
        .run()?;
    }
    Ok(())
}

pub fn pack(shell: &Shell, target: &Path, options: &Options) -> Result<()> {
    let clients = tools::ensure(shell, target, "clients")?;
    let staging = shell.create_temp_dir()?;
    let built = options.built.clone().unwrap_or(staging.path().join("built"));
    if options.built.is_none() {
        build(shell, &clients, &built)?;
    }

    let top = shell.create_dir(staging.path().join(NAME))?;
    cmd!(shell, "cp -R {SOURCES...} {top}").quiet().run()?;
    shell.copy_file(built.join("ebs-handoff/bootstrap"), shell.create_dir(top.join("bin"))?.join("ebs-handoff"))?;

    // The Terraform module finds the zips from the template as it is. sam needs a template that names them.
    let mut for_sam = String::new();
    for line in shell.read_file("infra/template.yaml")?.lines() {
        for_sam += line;
        if let Some((_, directory)) = line.split_once(CODE_URI) {
            let bootstrap =
                built.join(Path::new(directory).file_name().context("CodeUri names no directory")?).join("bootstrap");
            ensure!(bootstrap.is_file(), "{} is missing", bootstrap.display());
            let zip = shell.create_dir(top.join(directory))?.join("bootstrap.zip");
            cmd!(shell, "{clients}/python -m zipfile -c {zip} {bootstrap}").quiet().run()?;
            for_sam += "/bootstrap.zip";
        }
        for_sam.push('\n');
    }
    shell.write_file(top.join("infra/zipped.yaml"), for_sam)?;
    shell.write_file(
        top.join("samconfig.toml"),
        shell.read_file("samconfig.toml")?.replace("template.yaml", "zipped.yaml"),
    )?;

    let archive = shell.create_dir(options.out.clone().unwrap_or(target.join("dist")))?.join(format!("{NAME}.tar.gz"));
    let staging = staging.path();
    cmd!(shell, "tar -czf {archive} -C {staging} {NAME}").quiet().run()?;
    println!("{}", archive.display());
    Ok(())
}

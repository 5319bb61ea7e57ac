//! `cargo xtask test`: the linters, then the tests.

use std::io::{self, Write};
use std::path::Path;
use std::thread;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::sabotage;

const LONG_SEEDS: &str = "20000";
const LINUX_TESTS: &str = "linux::";
const VM_STORIES: &str = "deployed::vm::";
const TOFU_TESTS: &str = "deployed::terraform::";
/// On a slow machine, all tests on emulated guests take well over an hour. These run without `--long`.
const SHORT_LINUX_TESTS: &[&str] = &["linux::fstab::", "linux::vm_disks::"];
const SHORT_VM_STORIES: &[&str] = &["deployed::vm::moves::"];

/// For a build of our own crates that is hardly run.
pub const UNOPTIMIZED: [&str; 3] = [
    "--config=profile.dev.package.ebs-handoff.opt-level=0",
    "--config=profile.dev.package.sandbox.opt-level=0",
    "--config=profile.dev.package.simulation.opt-level=0",
];

/// `cargo clippy` would go through the AWS SDK a second time, for a quarter of an hour. As the wrapper of a build,
/// clippy uses the dependencies that the tests need anyway. The next build puts the optimized programs back.
pub fn lint_rust(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    let build = cmd!(shell, "cargo build --workspace --all-targets --locked {UNOPTIMIZED...}");
    Ok(build.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver").env("CLIPPY_ARGS", "--deny=warnings").run()?)
}

/// `clients` is the directory of the pinned programs.
pub fn lint_scripts_and_templates(shell: &Shell, target: &Path, clients: &Path) -> Result<()> {
    let mut scripts = vec![".ci/run".into()];
    for directory in ["guest", "xtask/src", "crates/handoff/src/cli/self_test"] {
        scripts
            .extend(shell.read_dir(directory)?.into_iter().filter(|file| file.extension().is_some_and(|e| e == "sh")));
    }
    cmd!(shell, "{clients}/shellcheck --external-sources --source-path=SCRIPTDIR {scripts...}").run()?;

    // cfn-lint misses errors inside SAM's own resource types, so it also gets the template as the sandbox expanded it.
    let query = "cloudformation get-template --stack-name ebs-handoff --template-stage Processed --query TemplateBody";
    let query = query.split(' ');
    let expanded = target.join("expanded-template.json");
    shell.write_file(&expanded, cmd!(shell, "{target}/debug/sandbox run -- aws {query...}").read()?)?;
    cmd!(shell, "{clients}/cfn-lint --template infra/*.yaml examples/*.yaml {expanded}").run()?;
    Ok(())
}

pub fn test(shell: &Shell, with_vms: bool, with_tofu: bool, long: bool) -> Result<()> {
    let skips = [LINUX_TESTS, VM_STORIES, TOFU_TESTS].into_iter().flat_map(|module| ["--skip", module]);
    cmd!(shell, "cargo test --workspace --no-fail-fast -- {skips...}").run()?;

    // An emulated machine takes a whole core. The provider spends most of its time in fixed waits.
    let (stories, linux): (&[&str], &[&str]) =
        if long { (&[VM_STORIES], &[LINUX_TESTS]) } else { (SHORT_VM_STORIES, SHORT_LINUX_TESTS) };
    let lanes = [vec![(with_vms, stories, "1")], vec![(with_tofu, &[TOFU_TESTS][..], "4"), (with_vms, linux, "1")]];
    let outcomes = thread::scope(|scope| {
        let running = lanes.map(|lane| {
            let shell = shell.clone();
            let due = lane.into_iter().filter(|(possible, ..)| *possible);
            scope.spawn(move || {
                due.map(|(_, modules, threads)| test_apart(&shell, modules, threads)).collect::<Vec<_>>()
            })
        });
        running.map(|lane| lane.join().expect("a lane does not panic"))
    });

    let rule = "!".repeat(100);
    if !with_vms {
        eprintln!("{rule}\nSKIPPED every test on vm guests: qemu-system-x86_64 is not installed.");
        eprintln!("The Bash in guest/ has not been run. .ci/run lists the packages that these tests need.\n{rule}");
    }
    if with_vms && !long {
        eprintln!("{rule}\nMost tests on vm guests run only with: cargo xtask test --long\n{rule}");
    }
    if !with_tofu {
        eprintln!("{rule}\nSKIPPED every test of infra/terraform/: OpenTofu needs micromamba to install.\n{rule}");
    }
    outcomes.into_iter().flatten().collect()
}

pub fn long(shell: &Shell, target: &Path) -> Result<()> {
    cmd!(shell, "{target}/debug/simulate --seeds {LONG_SEEDS}").run()?;
    sabotage::run(shell, target)
}

/// Prints the modules' output in one piece, since another runs beside it.
fn test_apart(shell: &Shell, modules: &[&str], threads: &str) -> Result<()> {
    let names = modules.join(" and ");
    eprintln!("Testing {names}, which takes some minutes.");
    let command = cmd!(shell, "cargo test --workspace --test scenarios -- --test-threads {threads} {modules...}");
    let output = command.ignore_status().output()?;
    io::stdout().write_all(&[output.stderr, output.stdout].concat())?;
    ensure!(output.status.success(), "tests in {names} have failed");
    Ok(())
}

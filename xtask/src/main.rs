//! The project's chores. It has no AWS SDK in it, so it starts at once on a fresh checkout.

mod bench_inspect;
mod check;
mod dist;
mod image;
mod sabotage;
mod terraform;
mod tools;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use xshell::{Shell, cmd};

/// Builds, tests and shows ebs-handoff, with no AWS account
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show a move, a failed move rolling back, and an Auto Scaling replacement
    Demo,
    /// Run the linters and the tests
    Test {
        /// Also run what is too slow for CI: all tests on vm guests, many random worlds, and the sabotage
        #[arg(long)]
        long: bool,
    },
    /// Run a command against a local AWS that has the stack deployed
    Sandbox {
        /// What the instances are: models in memory, or QEMU machines that run the real documents
        #[arg(long, default_value = "model", value_parser = ["model", "vm"])]
        guests: String,
        /// By default, a shell
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Write the SSM documents from guest/, and the diagram from the state machine
    Generate,
    /// Install the tools and build the binaries that `cargo test` needs
    Setup,
    /// Build the image that vm guests boot
    Image,
    /// Run a benchmark
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run random worlds with faults
    #[command(disable_help_flag = true)]
    Simulate {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Take safeguards out of a copy of the code, and see that the simulation notices
    Sabotage,
    /// Pack the functions, the template and the CLI, to be deployed with no Rust toolchain
    Dist(dist::Options),
}

fn main() -> Result<()> {
    forget_cargo_run();
    let task = Task::parse();
    let project = Project::find()?;
    let Project { shell, target } = &project;
    match task {
        Task::Demo => {
            tools::ensure(shell, target, "emulator")?;
            project.build(&["--bins"])?;
            project.exec("sandbox", ["demo".into()])
        }
        Task::Test { long } => {
            let with_vms = project.has_qemu();
            // Installing and building often keep only one core busy.
            let (image, clients) = std::thread::scope(|scope| {
                let image = scope.spawn(|| with_vms.then(|| image::ensure(target)).transpose());
                let clients = check::lint_rust(shell).and_then(|()| project.set_up());
                (image.join().expect("building the image does not panic"), clients)
            });
            check::lint_scripts_and_templates(shell, target, &image.and(clients)?)?;
            check::test(shell, with_vms, terraform::ensure(shell, target)?, long)?;
            if long { check::long(shell, target) } else { Ok(()) }
        }
        Task::Sandbox { guests, command } => {
            if guests == "vm" {
                ensure!(project.has_qemu(), "vm guests need qemu-system-x86_64 (on Debian, qemu-system-x86)");
                image::ensure(target)?;
            }
            project.set_up()?;
            project.exec("sandbox", ["run", "--guests", &guests, "--"].map(OsString::from).into_iter().chain(command))
        }
        Task::Generate => documents::write_all(&shell.current_dir()),
        Task::Setup => project.set_up().and_then(|_| terraform::ensure(shell, target)).map(drop),
        Task::Bench { arguments } if arguments == ["inspect"] => bench_inspect::run(shell),
        Task::Bench { arguments } => {
            if ["move", "interfaces", "functions", "status"].iter().any(|name| arguments[0] == *name) {
                let clients = project.set_up()?;
                terraform::ensure(shell, target)?;
                dist::build(shell, &clients, &target.join("lambda"))?;
            }
            project.build(&["--bin", "bench"])?;
            project.exec("bench", arguments)
        }
        Task::Simulate { arguments } => {
            project.build(&["--bin", "simulate"])?;
            project.exec("simulate", arguments)
        }
        Task::Sabotage => sabotage::run(shell, target),
        Task::Dist(options) => dist::pack(shell, target, &options),
        Task::Image => image::ensure(target).map(drop),
    }
}

struct Project {
    /// Works at the top of the repository.
    shell: Shell,
    target: PathBuf,
}

impl Project {
    fn find() -> Result<Self> {
        let shell = Shell::new()?;
        shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask is in no workspace")?);
        let target = env::current_exe()?.ancestors().nth(2).context("xtask is not in a target directory")?.to_owned();
        // A relative one would mean another directory after the change of directory.
        shell.set_var("CARGO_TARGET_DIR", &target);
        Ok(Self { shell, target })
    }

    /// Returns the directory of the pinned clients and linters.
    fn set_up(&self) -> Result<PathBuf> {
        tools::ensure(&self.shell, &self.target, "emulator")?;
        let clients = tools::ensure(&self.shell, &self.target, "clients")?;
        self.build(&["--bins"])?;
        Ok(clients)
    }

    /// Always with the whole workspace's features: any other set would compile aws-sdk-ec2 again, for minutes.
    fn build(&self, which: &[&str]) -> Result<()> {
        Ok(cmd!(self.shell, "cargo build --workspace {which...}").quiet().run()?)
    }

    fn has_qemu(&self) -> bool {
        cmd!(self.shell, "qemu-system-x86_64 --version").quiet().output().is_ok()
    }

    /// Replaces this process, so that signals and the exit status need no passing on.
    fn exec(&self, binary: &str, arguments: impl IntoIterator<Item = OsString>) -> Result<()> {
        let error = Command::new(self.target.join("debug").join(binary)).args(arguments).exec();
        Err(error).with_context(|| format!("cannot run {binary}"))
    }
}

/// Build scripts watch the variables that `cargo run` sets, so a build that inherited them would start over.
fn forget_cargo_run() {
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            // SAFETY: no other thread has been started.
            unsafe { env::remove_var(name) };
        }
    }
}

//! The served sandbox: the real template, definition and binaries, deployed to a local AWS on loopback.
//!
//! One port, the front, takes every request. The fleet answers for EC2, SSM, KMS and Auto Scaling, and ministack for
//! the rest.

mod deploy;
mod documents;
mod environment;
mod events;
mod front;
mod leash;
mod ministack;
mod paths;

use std::ffi::OsStr;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

pub use self::deploy::{STACK, write_bootstrap};
use self::environment::Environment;
pub use self::leash::Leash;
use self::ministack::Ministack;
pub use self::paths::Paths;
use crate::guest::vm;
use crate::{Clock, Config, Fleet, Guests, Latencies};

/// How often the fleet is moved on while nobody calls it.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum GuestKind {
    /// In memory: only mounts, holders, services and the fence
    Model,
    /// QEMU with Debian, running the real documents
    Vm,
}

/// A running sandbox with the stack deployed. Dropping it ends everything that it started.
pub struct Sandbox {
    fleet: Fleet,
    paths: Paths,
    endpoint: String,
    environment: Environment,
    state_machine: String,
    events: JoinHandle<()>,
    // Dropped in this order: the functions die before the front does, and the directory goes last.
    _ministack: Leash,
    runtime: Runtime,
    _sweeper: Leash,
    directory: TempDir,
}

impl Sandbox {
    /// Needs the tools and binaries that `cargo xtask setup` provides. It blocks, so call it outside async code.
    pub fn start(guests: GuestKind) -> Result<Self> {
        Self::start_with(guests, Latencies::quick(), Paths::find()?)
    }

    pub fn start_with(guests: GuestKind, latencies: Latencies, paths: Paths) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("ebs-handoff-sandbox-").tempdir()?;
        let sweeper = Leash::removing(directory.path())?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let endpoint = format!("http://{}", listener.local_addr()?);
        let environment = Environment::create(&paths, directory.path(), listener.local_addr()?)?;
        let (ministack, ministack_leash) = Ministack::start(&paths, directory.path(), &environment)?;
        let fleet = Fleet::new(Config {
            clock: Clock::Real,
            seed: fastrand::u64(..),
            latencies,
            guests: match guests {
                GuestKind::Model => Guests::Model,
                GuestKind::Vm => vm_guests(&paths, directory.path())?,
            },
            directory: (guests == GuestKind::Vm).then(|| directory.path().to_owned()),
        });

        fleet.enforce(deploy::roles(&paths)?.into());

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        runtime.spawn(front::serve(listener, fleet.clone(), ministack.clone()));
        runtime.spawn(every_tick(fleet.clone(), Fleet::tick));
        let state_machine = deploy::deploy(&paths, directory.path(), &ministack)?;
        let events = runtime.spawn(every_tick(fleet.clone(), move |fleet| events::deliver_due(fleet, &ministack)));
        Ok(Self {
            fleet,
            paths,
            endpoint,
            environment,
            state_machine,
            events,
            _ministack: ministack_leash,
            runtime,
            _sweeper: sweeper,
            directory,
        })
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    /// Where every service answers.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The stack's output `StateMachineArn`.
    pub fn state_machine(&self) -> &str {
        &self.state_machine
    }

    /// A directory that lasts as long as the sandbox. It holds `ministack.log`, and each vm guest's `console.log`.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// A command for which the sandbox is AWS, with `ebs-handoff`, `aws`, `sam` and `cargo lambda` on its PATH.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.environment.command(program)
    }

    /// OpenTofu with the pinned provider, in the directory of a root module.
    pub fn tofu(&self, directory: &Path) -> Command {
        let mut tofu = self.command(self.paths.tool("terraform", "tofu"));
        tofu.env("TF_CLI_CONFIG_FILE", self.paths.target.join("tools/terraform/tofurc"));
        tofu.envs([("CHECKPOINT_DISABLE", "1"), ("TF_INPUT", "0"), ("TF_CLI_ARGS", "-no-color")]);
        // Collecting garbage is much of the provider's start, which every command repeats.
        tofu.env("GOGC", "400").current_dir(directory);
        tofu
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Or an event on its way would find ministack gone, and be reported as lost.
        self.events.abort();
        let _ = self.runtime.block_on(&mut self.events);
        self.fleet.shut_down();
    }
}

fn vm_guests(paths: &Paths, directory: &Path) -> Result<Guests> {
    let (image, directory) = (paths.target.join("vm-image"), directory.to_owned());
    vm::check(&image)?;
    Ok(Guests::Custom(Box::new(move |instance| Ok(Box::new(vm::Vm::new(&image, &directory.join(instance))?)))))
}

/// Repeats a job that may block, until the runtime ends.
async fn every_tick(fleet: Fleet, job: impl Fn(&Fleet)) {
    loop {
        tokio::task::block_in_place(|| job(&fleet));
        tokio::time::sleep(TICK).await;
    }
}

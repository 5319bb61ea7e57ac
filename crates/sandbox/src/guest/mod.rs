//! What runs on an instance. The fleet is the hypervisor and SSM; a guest is the rest.
//!
//! The fleet calls a guest while it handles a request, so no method waits for a boot or a command.

pub mod model;
pub mod record;
pub mod vm;

use std::any::Any;
use std::path::PathBuf;
use std::time::SystemTime;

/// A volume as the hypervisor presents it.
#[derive(Clone, Debug)]
pub struct Disk {
    /// The volume's id, with its hyphen.
    pub volume: String,
    /// The EC2 device name.
    pub device: String,
    pub bytes: u64,
    /// The sparse file that holds its contents, for `vm` guests.
    pub file: PathBuf,
    /// Its contents for `model` guests, shared by every guest that it is plugged into.
    pub contents: model::Contents,
}

/// One delivery of an SSM command.
#[derive(Clone, Debug)]
pub struct Command {
    /// Differs between two deliveries of one command.
    pub delivery: u64,
    /// The SSM command id, for `SSM_COMMAND_ID`.
    pub id: String,
    pub document: String,
    /// The document's `Orders` parameter, if it has one.
    pub orders: Option<String>,
    /// The document's lines with the parameters pasted in.
    pub script: String,
    pub timeout_seconds: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Exit {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    Off,
    Booting,
    /// Commands can run.
    Up,
    ShuttingDown,
}

/// What only a model guest can tell the referee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sighting {
    Started {
        unit: String,
        volumes: Vec<String>,
    },
    Stopped {
        unit: String,
        volume: String,
    },
    /// A service that needs `volume` started on the directory where it used to be mounted.
    BareStart {
        unit: String,
        volume: String,
        path: String,
    },
    /// A service started with some of its volumes, and none at `path`.
    PartialStart {
        unit: String,
        path: String,
    },
    Overwrote {
        volume: String,
    },
}

pub trait Guest: Any + Send {
    /// Tells the guest the fleet's time. The fleet calls it before anything else, whenever time has passed.
    fn advance(&mut self, now: SystemTime);
    fn power(&mut self) -> Power;
    /// Boots with the disks that are plugged in. The root disk keeps its contents from earlier boots.
    fn power_on(&mut self);
    /// The ACPI button: stops services, unmounts, and ends `Off`.
    fn shut_down(&mut self);
    fn reboot(&mut self);
    fn cut_power(&mut self);
    fn plug(&mut self, disk: Disk);
    /// Takes the disk away at once, mounted or not, as Nitro does.
    fn unplug(&mut self, volume: &str);
    /// The referee's question: does the kernel still have a file system or a layer open on this volume?
    fn is_live(&mut self, volume: &str) -> bool;
    fn start(&mut self, command: Command);
    /// The result of a delivery, once. A command that a reboot or a power cut interrupted never has one.
    fn finished(&mut self, delivery: u64) -> Option<Exit>;
    /// When a guest that lives on the fleet's clock next does something by itself, so that no leap in time skips it.
    fn next_change(&self) -> Option<SystemTime> {
        None
    }
    /// What has happened since the last time it was asked.
    fn sightings(&mut self) -> Vec<Sighting> {
        Vec::new()
    }
}

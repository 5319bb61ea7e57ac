//! The command line. A request's fields are flags of the same names.
//!
//! Volumes and instances are plain text here, since only EC2 can say what a Name tag stands for.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::model::typed::OrNone;
use crate::model::{
    Device, Format, InstanceId, MountPoint, MoveRequest, PlanId, Rate, Remedy, Request, Rung, Services, Span, VolumeId,
};

const AFTER_HELP: &str = "\
A volume or an instance is named by its id or by its Name tag.

Exit codes: 0 done, unchanged or planned; 3 refused; 4 rolled back; 5 stuck;
1 no report (AWS could not be reached); 2 wrong usage; 130 interrupted.";

/// Moves EBS volumes between EC2 instances, with their mounts and services.
#[derive(Parser)]
#[command(name = "ebs-handoff", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(flatten)]
    pub common: Common,
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    /// With each option's help under its name, a command's help fits 80 columns.
    pub fn grammar() -> clap::Command {
        Self::command().mut_subcommands(|command| command.next_line_help(true))
    }

    pub fn read(arguments: Vec<OsString>) -> Result<Self, clap::Error> {
        Self::from_arg_matches(&Self::grammar().try_get_matches_from(arguments)?)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Print the result alone, as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The CloudFormation stack
    #[arg(long, global = true, default_value = Self::STACK)]
    pub stack: String,
    /// The AWS region
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// The AWS profile
    #[arg(long, global = true)]
    pub profile: Option<String>,
}

impl Common {
    pub const STACK: &str = "ebs-handoff";
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Remote(Box<Remote>),
    #[command(flatten)]
    Local(Local),
}

#[derive(Subcommand)]
pub enum Remote {
    /// Put volumes and instances into a group, within which they move
    #[command(alias = "enrol")]
    Enroll(Enrolling),
    /// Remove our guards and the group tag, and leave the mounts
    #[command(alias = "unenrol")]
    Unenroll {
        /// Volumes, instances and snapshots
        #[arg(value_name = "ID", required = true, value_delimiter = ',')]
        ids: Vec<String>,
        /// Report the plan and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Move or attach volumes to an instance
    #[command(override_usage = "ebs-handoff move [OPTIONS] <VOL>... --to <INSTANCE>\n       \
                                ebs-handoff move [OPTIONS] --file <PATH>")]
    Move(Moving),
    /// Stop the volumes' services, unmount and detach
    Detach(Detaching),
    /// Put new volumes in the place of old ones, which are detached
    Swap(Swapping),
    /// Put volumes made from snapshots in the place of attached ones
    Restore(Restoring),
    /// Finish a run that is stuck or was interrupted
    Recover(Recovering),
    /// Show where volumes are, and what last happened to them
    Status {
        /// The volumes [default: all that the stack serves]
        #[arg(value_name = "VOL", value_delimiter = ',')]
        volumes: Vec<String>,
    },
    /// Show a volume's past runs, step by step
    History {
        /// The volume
        #[arg(value_name = "VOL")]
        volume: String,
        /// How many runs to show; the ledger lists the latest 50
        #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
        last: u16,
    },
    /// Watch a run until it ends, and print its report
    Follow {
        /// A run's name, or a volume for its latest run
        #[arg(value_name = "RUN")]
        run: String,
    },
    /// Find what would make a handoff fail; it changes nothing
    Doctor {
        /// Look at this group alone
        #[arg(long)]
        group: Option<String>,
    },
    /// Try a move and a rollback on two new instances, which AWS bills
    SelfTest(SelfTest),
}

#[derive(Subcommand)]
pub enum Local {
    /// Print the JSON Schema of a request
    Schema,
    /// Print the completion script for a shell
    Completions {
        /// bash, elvish, fish, powershell or zsh
        #[arg(hide_possible_values = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Enrolling {
    /// The group's name
    #[arg(long)]
    pub group: String,
    /// Make the volumes one set, though they share no service
    #[arg(long, value_name = "NAME")]
    pub set: Option<String>,
    /// Have the instances take over a set whose instance is gone
    #[arg(long)]
    pub standby: bool,
    /// Volumes, instances and snapshots
    #[arg(value_name = "ID", required = true, value_delimiter = ',')]
    pub ids: Vec<String>,
}

#[derive(Args)]
pub struct Moving {
    /// The volumes; the rest of a set goes along
    #[arg(value_name = "VOL", required_unless_present = "file", value_delimiter = ',')]
    pub volumes: Vec<String>,
    /// The target
    #[arg(long, value_name = "INSTANCE", required_unless_present = "file")]
    pub to: Option<String>,
    /// Act only if the volumes are on this instance, or on none
    #[arg(long, value_name = "INSTANCE")]
    pub from: Option<String>,
    /// Read the request from this JSON file, or - for standard input
    #[arg(long, value_name = "PATH", conflicts_with_all = ["volumes", "to", "from", "Placing"])]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub placing: Placing,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Detaching {
    /// The volumes; the rest of a set goes along
    #[arg(value_name = "VOL", required = true, value_delimiter = ',')]
    pub volumes: Vec<String>,
    /// Act only if the volumes are on this instance
    #[arg(long, value_name = "INSTANCE")]
    pub from: Option<String>,
    /// The services that stay down [default: those found using it]
    #[arg(long, value_name = "UNITS")]
    pub services: Option<Services>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Swapping {
    /// An attached volume, and the one that takes its place
    #[arg(value_name = "OLD=NEW", required = true, value_delimiter = ',')]
    pub pairs: Vec<Pair>,
    #[command(flatten)]
    pub placing: Placing,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Restoring {
    /// A volume, and the enrolled snapshot that its replacement is made from
    #[arg(value_name = "VOL=SNAPSHOT", required = true, value_delimiter = ',')]
    pub pairs: Vec<Pair>,
    /// Where the new volumes go [default: where the old ones are]
    #[arg(long, value_name = "INSTANCE")]
    pub to: Option<String>,
    #[command(flatten)]
    pub placing: Placing,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Clone)]
pub struct Pair {
    pub left: String,
    pub right: String,
}

impl std::str::FromStr for Pair {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (left, right) = text.split_once('=').ok_or_else(|| format!("{text:?} is not two names joined by ="))?;
        Ok(Self { left: left.to_owned(), right: right.to_owned() })
    }
}

#[derive(Args)]
pub struct Recovering {
    /// Any volume of that run
    #[arg(value_name = "VOL")]
    pub volume: String,
    #[command(flatten)]
    pub way: Way,
    /// The highest rung allowed [default: as in that run]
    #[arg(long, value_name = "RUNG")]
    pub escalate: Option<Rung>,
    #[command(flatten)]
    pub going: Going,
}

#[derive(Args)]
pub struct Placing {
    /// The mount point, or none to attach only [default: as on the source]
    #[arg(long, value_name = "PATH")]
    mount: Option<OrNone<MountPoint>>,
    /// The services that follow, or none [default: those found using it]
    #[arg(long, value_name = "UNITS")]
    services: Vec<Services>,
    /// The EC2 device name [default: as before, or the next free one]
    #[arg(long, value_name = "NAME")]
    device: Option<Device>,
    /// Make this file system, ext4 or xfs, if the volume is blank
    #[arg(long, value_name = "TYPE")]
    format: Option<Format>,
    /// A rescue: no writes, no journal replay, no services
    #[arg(long)]
    read_only: bool,
}

impl Placing {
    pub fn entry(&self, volume: VolumeId, to: Option<InstanceId>) -> MoveRequest {
        let named = self.services.iter().flat_map(|services| services.0.clone()).collect();
        MoveRequest {
            mount: self.mount.clone(),
            services: (!self.services.is_empty()).then_some(Services(named)),
            device: self.device.clone(),
            format: self.format,
            read_only: self.read_only,
            ..MoveRequest::new(volume, to)
        }
    }
}

#[derive(Args)]
pub struct Options {
    /// The highest rung allowed: services (default), processes, stop or force
    #[arg(long, value_name = "RUNG")]
    escalate: Option<Rung>,
    /// With force, how long each gentler way gets [default: 5m]
    #[arg(long, value_name = "TIME")]
    force_after: Option<Span>,
    /// How long services get to stop [default: 5m]
    #[arg(long, value_name = "TIME")]
    stop_timeout: Option<Span>,
    /// How long services get to become healthy [default: 10m]
    #[arg(long, value_name = "TIME")]
    start_timeout: Option<Span>,
    /// Allow a move to another zone, as a copy by snapshot
    #[arg(long)]
    cross_zone: bool,
    /// How fast a new volume fetches its blocks, 100 to 300, for a fee
    #[arg(long, value_name = "MIB/S")]
    initialization_rate: Option<Rate>,
    #[command(flatten)]
    pub going: Going,
}

impl Options {
    pub fn request(&self, moves: Vec<MoveRequest>) -> Request {
        self.over(Request { moves, ..Request::default() })
    }

    /// A flag wins over the same field in a file.
    pub fn over(&self, request: Request) -> Request {
        Request {
            escalate: self.escalate.or(request.escalate),
            force_after: self.force_after.or(request.force_after),
            stop_timeout: self.stop_timeout.or(request.stop_timeout),
            start_timeout: self.start_timeout.or(request.start_timeout),
            cross_zone: self.cross_zone.then_some(true).or(request.cross_zone),
            initialization_rate: self.initialization_rate.or(request.initialization_rate),
            plan: self.going.plan.clone().or(request.plan),
            dry_run: self.going.dry_run || request.dry_run,
            ..request
        }
    }
}

#[derive(Args)]
pub struct Going {
    /// Report the plan and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Act only if the plan is still the one that a dry run gave this id
    #[arg(long, value_name = "ID")]
    pub plan: Option<PlanId>,
    /// On a terminal, do not show the plan and ask first
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Way {
    /// Put everything back as it was before that run
    #[arg(long)]
    back: bool,
    /// Carry that run through
    #[arg(long)]
    forward: bool,
    /// Take things as they are, because you have repaired them
    #[arg(long)]
    accept: bool,
}

impl Way {
    pub fn remedy(&self) -> Remedy {
        match self {
            Self { back: true, .. } => Remedy::Back,
            Self { forward: true, .. } => Remedy::Forward,
            _ => Remedy::Accept,
        }
    }
}

#[derive(Args)]
#[command(override_usage = "ebs-handoff self-test [OPTIONS] --launch-instances\n       \
                            ebs-handoff self-test --clean-up")]
pub struct SelfTest {
    /// Agree to two instances and two 1 GiB volumes, for some minutes
    #[arg(long, required_unless_present = "clean_up")]
    launch_instances: bool,
    /// Only remove what self-tests that were killed have left
    #[arg(long, conflicts_with = "launch_instances")]
    pub clean_up: bool,
    /// An instance profile that lets the SSM agent register
    #[arg(long, value_name = "NAME")]
    pub instance_profile: Option<String>,
    /// A subnet that reaches Systems Manager [default: in the default VPC]
    #[arg(long, value_name = "ID")]
    pub subnet: Option<String>,
    /// The instances' security group [default: the VPC's]
    #[arg(long, value_name = "ID")]
    pub security_group: Option<String>,
    /// The instances' type
    #[arg(long, value_name = "TYPE", default_value = "t3.micro")]
    pub instance_type: String,
    /// The AMI [default: the latest Amazon Linux 2023 for x86-64]
    #[arg(long, value_name = "ID")]
    pub image: Option<String>,
}

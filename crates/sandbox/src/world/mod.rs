//! The state of the simulated account, and the rules by which it changes.
//!
//! Nothing here runs by itself. Whoever takes the fleet's lock first brings the world up to the present, stopping at
//! every moment at which something was due, so the outcome does not depend on how often anyone looks.

pub(crate) mod actions;
pub(crate) mod agent;
pub(crate) mod attachments;
pub(crate) mod build;
pub(crate) mod clock;
pub(crate) mod commands;
pub(crate) mod documents;
pub(crate) mod error;
pub(crate) mod events;
pub(crate) mod executions;
pub(crate) mod faults;
pub(crate) mod fleet;
pub(crate) mod groups;
pub(crate) mod history;
pub(crate) mod instance_types;
pub(crate) mod instances;
pub(crate) mod keys;
pub(crate) mod latencies;
pub(crate) mod lifecycle;
pub(crate) mod power;
pub(crate) mod rates;
pub(crate) mod referee;
pub(crate) mod snapshots;
pub(crate) mod table;
pub(crate) mod tags;
pub(crate) mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::iam::Roles;
use fleet::{Call, Config, Guests};
use latencies::Latencies;

pub const REGION: &str = "us-east-1";
pub const ACCOUNT: &str = "123456789012";
pub const ZONE: &str = "us-east-1a";

pub(crate) fn arn(service: &str, resource: &str) -> String {
    format!("arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}")
}

pub(crate) struct World {
    pub now: SystemTime,
    pub rng: fastrand::Rng,
    pub latencies: Latencies,
    pinned: BTreeMap<String, Latencies>,
    guests: Guests,
    directory: Option<PathBuf>,
    alarms: BTreeSet<SystemTime>,

    pub instances: BTreeMap<String, instances::Instance>,
    pub volumes: BTreeMap<String, volumes::Volume>,
    pub snapshots: BTreeMap<String, snapshots::Snapshot>,
    pub tags: BTreeMap<String, history::History<tags::Tagged>>,
    pub keys: BTreeMap<String, keys::Key>,
    /// Set while the account encrypts by default.
    pub key_by_default: Option<String>,
    /// By action and client token: the request, and its answer.
    pub tokens: BTreeMap<(&'static str, String), (Value, Value)>,
    pub templates: Vec<groups::LaunchTemplate>,
    pub groups: BTreeMap<String, groups::Group>,
    pub actions: Vec<lifecycle::LifecycleAction>,
    pub documents: BTreeMap<String, documents::Versions>,
    pub commands: commands::Commands,
    pub table: table::Table,
    pub executions: executions::Executions,
    pub events: events::Events,
    /// By name, each with its parameter Groups.
    pub other_stacks: BTreeMap<String, String>,

    pub roles: Arc<Roles>,
    pub rules: Vec<faults::Rule>,
    pub rates: Option<rates::Rates>,
    pub calls: Vec<Call>,
    pub referee: referee::Referee,
}

impl World {
    fn new(config: Config) -> Self {
        Self {
            now: config.clock.now(),
            rng: fastrand::Rng::with_seed(config.seed),
            latencies: config.latencies,
            pinned: BTreeMap::new(),
            guests: config.guests,
            directory: config.directory,
            alarms: BTreeSet::new(),
            instances: BTreeMap::new(),
            volumes: BTreeMap::new(),
            snapshots: BTreeMap::new(),
            tags: BTreeMap::new(),
            keys: [(keys::default_key(), keys::Key::AwsManaged)].into(),
            key_by_default: None,
            tokens: BTreeMap::new(),
            templates: Vec::new(),
            groups: BTreeMap::new(),
            actions: Vec::new(),
            documents: documents::built_in(),
            commands: commands::Commands::default(),
            table: table::Table::default(),
            executions: executions::Executions::default(),
            events: events::Events::default(),
            other_stacks: BTreeMap::new(),
            roles: Arc::default(),
            rules: Vec::new(),
            rates: None,
            calls: Vec::new(),
            referee: referee::Referee::default(),
        }
    }

    pub fn advance(&mut self, to: SystemTime) {
        let to = to.max(self.now);
        loop {
            let guests = self.instances.values().filter_map(instances::Instance::next_change);
            let due = guests.chain(self.alarms.first().copied()).min().filter(|due| *due <= to);
            self.now = due.unwrap_or(to).max(self.now);
            while self.alarms.first().is_some_and(|alarm| *alarm <= self.now) {
                self.alarms.pop_first();
            }
            self.settle();
            if due.is_none() {
                return;
            }
        }
    }

    /// Does whatever is due now.
    fn settle(&mut self) {
        self.run_guests();
        self.settle_power();
        self.settle_agents();
        self.settle_volumes();
        self.settle_commands();
        self.settle_groups();
    }

    fn run_guests(&mut self) {
        let mut sightings = Vec::new();
        for (id, instance) in self.instances.iter_mut().filter(|(_, instance)| !instance.hibernated) {
            instance.guest.advance(self.now);
            sightings.extend(instance.guest.sightings().into_iter().map(|sighting| (id.clone(), sighting)));
        }
        for (instance, sighting) in sightings {
            self.judge_sighting(&instance, sighting);
        }
    }

    /// The moment that is this far ahead, at which the world will be sure to settle.
    pub fn alarm(&mut self, delay: Duration) -> SystemTime {
        self.alarms.insert(self.now + delay);
        self.now + delay
    }

    pub fn draw(&mut self, pick: impl Fn(&Latencies) -> &RangeInclusive<Duration>) -> Duration {
        self.draw_for("", pick)
    }

    /// From the resource's own latencies, if it has them.
    pub fn draw_for(&mut self, id: &str, pick: impl Fn(&Latencies) -> &RangeInclusive<Duration>) -> Duration {
        let range = pick(self.pinned.get(id).unwrap_or(&self.latencies));
        Duration::from_millis(self.rng.u64(range.start().as_millis() as u64..=range.end().as_millis() as u64))
    }

    pub fn alarm_after(&mut self, pick: impl Fn(&Latencies) -> &RangeInclusive<Duration>) -> SystemTime {
        let delay = self.draw(pick);
        self.alarm(delay)
    }

    pub fn new_id(&mut self, prefix: &str) -> String {
        format!("{prefix}-0{:016x}", self.rng.u64(..))
    }

    /// Where the contents of a volume or a snapshot go. It is empty for model guests.
    pub fn file_for(&self, id: &str) -> PathBuf {
        self.directory.as_ref().map(|directory| directory.join(format!("{id}.img"))).unwrap_or_default()
    }

    pub fn new_uuid(&mut self) -> String {
        let hex = format!("{:032x}", self.rng.u128(..));
        format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }
}

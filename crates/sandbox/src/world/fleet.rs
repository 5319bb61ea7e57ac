//! The handle on a world, and what can be asked of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use serde_json::{Value, json};

use super::World;
use super::clock::Clock;
use super::documents::Document;
use super::error::ApiError;
use super::events::Notice;
use super::executions::Execution;
use super::latencies::Latencies;
use super::lifecycle::LifecycleAction;
use super::referee::Verdict;
use super::snapshots::Snapshot;
use super::volumes::Attachment;
use crate::guest::Guest;
use crate::guest::model::{Contents, Model};

pub const INSPECT: &str = "ebs-handoff-inspect";
pub const RELEASE: &str = "ebs-handoff-release";
pub const ACQUIRE: &str = "ebs-handoff-acquire";

/// Makes the guest for the instance with this id.
pub type GuestFactory = Box<dyn FnMut(&str) -> anyhow::Result<Box<dyn Guest>> + Send>;

pub enum Guests {
    Model,
    Custom(GuestFactory),
}

pub struct Config {
    pub clock: Clock,
    pub seed: u64,
    pub latencies: Latencies,
    pub guests: Guests,
    /// Where the volumes' sparse files go. Model guests need none.
    pub directory: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub at: SystemTime,
    pub caller: String,
    pub service: String,
    pub action: String,
    /// Under their names on the wire. The Query protocols' values are all strings.
    pub params: Value,
    /// Whether it asks for a change to an instance, a volume, a guest or a group.
    pub changing: bool,
    /// The code that it failed with.
    pub error: Option<String>,
}

#[derive(Clone)]
pub struct Fleet {
    world: Arc<Mutex<World>>,
    clock: Clock,
}

impl Fleet {
    pub fn new(config: Config) -> Self {
        Self { clock: config.clock, world: Arc::new(Mutex::new(World::new(config))) }
    }

    /// A fleet on tokio's clock, with the usual latencies, model guests and their three documents.
    pub fn in_process(seed: u64) -> Self {
        let clock = Clock::Virtual(tokio::time::Instant::now());
        let fleet =
            Self::new(Config { clock, seed, latencies: Latencies::usual(), guests: Guests::Model, directory: None });
        // A model guest goes by the document's name and its orders, and reads no script.
        let document = json!({
            "schemaVersion": "2.2",
            "parameters": {"Orders": {"type": "String", "allowedPattern": "^[A-Za-z0-9+/=]*$"}},
            "mainSteps": [{
                "action": "aws:runShellScript",
                "name": "run",
                "precondition": {"StringEquals": ["platformType", "Linux"]},
                "inputs": {"runCommand": ["{{ Orders }}"]},
            }],
        });
        for name in [INSPECT, RELEASE, ACQUIRE] {
            fleet.register_document(name, &document.to_string()).expect("the document is valid");
        }
        fleet
    }

    /// Looks at the world as it is now.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&mut World) -> T) -> T {
        // A failed assertion inside `guest` must not hide itself behind a second panic.
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        world.advance(self.clock.now());
        look(&mut world)
    }

    /// Changes the world, and lets it react at once.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        self.read(|world| {
            let result = change(world);
            world.advance(world.now);
            result
        })
    }

    /// Lets time pass when no request comes, which guests that run in real time need.
    pub fn tick(&self) {
        self.read(|_| ());
    }

    /// Drops every guest, and with it any virtual machine.
    pub fn shut_down(&self) {
        self.read(|world| {
            world.groups.clear();
            for (id, instance) in &mut world.instances {
                instance.guest = Box::new(Model::new(id, false, world.latencies.guest, world.now));
            }
        });
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    pub fn latencies(&self) -> Latencies {
        self.world.lock().unwrap_or_else(PoisonError::into_inner).latencies.clone()
    }

    /// Guests that exist already keep their pace.
    pub fn set_latencies(&self, latencies: Latencies) {
        self.read(|world| world.latencies = latencies);
    }

    /// Gives one volume its own times to detach and attach, or one instance its own for a command to arrive.
    pub fn pin_latencies(&self, id: &str, latencies: Latencies) {
        self.read(|world| world.pinned.insert(id.into(), latencies));
    }

    /// Creates an SSM document, or gives one that exists a new default version.
    pub fn register_document(&self, name: &str, content: &str) -> Result<(), ApiError> {
        self.read(|world| {
            let Ok(versions) = world.document(name) else { return world.create_document(name, content) };
            versions.all.push(Document::parse(content)?);
            versions.default = versions.all.len();
            Ok(())
        })
    }

    /// Sets up or questions a model guest. The fleet is locked meanwhile, so `visit` must not call it.
    pub fn guest<T>(&self, instance: &str, visit: impl FnOnce(&mut Model) -> T) -> T {
        self.change(|world| visit(world.instance_mut(instance).model().expect("the guest is a model")))
    }

    pub fn state(&self, instance: &str) -> &'static str {
        self.read(|world| world.instance_mut(instance).state().name())
    }

    pub fn exists(&self, volume: &str) -> bool {
        self.read(|world| world.volume(volume).is_ok())
    }

    /// The volumes that were made from snapshots, deleted ones too, each with the volume that its snapshot was of.
    pub fn origins(&self) -> BTreeMap<String, String> {
        self.read(|world| world.volumes.iter().filter_map(|(id, it)| Some((id.clone(), it.origin.clone()?))).collect())
    }

    /// Whether `restore` made it.
    pub fn is_made_by_hand(&self, volume: &str) -> bool {
        self.read(|world| world.volume_mut(volume).spec.by_hand)
    }

    /// Of a volume or an instance.
    pub fn zone(&self, id: &str) -> String {
        self.read(|world| {
            world.volumes.get(id).map_or_else(|| &world.instances[id].spec.zone, |volume| &volume.spec.zone).clone()
        })
    }

    pub fn source_snapshot(&self, volume: &str) -> Option<String> {
        self.read(|world| world.volume_mut(volume).spec.snapshot.clone())
    }

    pub fn instances(&self) -> Vec<String> {
        self.read(|world| world.instances.keys().cloned().collect())
    }

    pub fn data_volumes(&self, instance: &str) -> Vec<String> {
        let attachments = self.read(|world| world.attachments_of(instance));
        attachments.into_iter().filter(|(_, attachment)| !attachment.root).map(|(volume, _)| volume).collect()
    }

    /// Deleted ones too.
    pub fn snapshots(&self) -> BTreeMap<String, Snapshot> {
        self.read(|world| world.snapshots.clone())
    }

    fn attached(&self, volume: &str) -> Option<Attachment> {
        let attachments = self.read(|world| world.volume_mut(volume).view.latest().attachments.clone());
        attachments.into_iter().find(|attachment| attachment.state == "attached")
    }

    /// The instance on which the volume is `attached`.
    pub fn holder(&self, volume: &str) -> Option<String> {
        self.attached(volume).map(|attachment| attachment.instance)
    }

    pub fn device(&self, volume: &str) -> Option<String> {
        self.attached(volume).map(|attachment| attachment.device)
    }

    pub fn deletes_on_termination(&self, volume: &str) -> bool {
        self.attached(volume).is_some_and(|attachment| attachment.delete_on_termination)
    }

    pub fn root_volume(&self, instance: &str) -> Option<String> {
        let attachments = self.read(|world| world.attachments_of(instance));
        attachments.into_iter().find(|(_, attachment)| attachment.root).map(|(volume, _)| volume)
    }

    pub fn contents(&self, volume: &str) -> Contents {
        self.read(|world| world.volume_mut(volume).contents.clone())
    }

    pub fn tags(&self, id: &str) -> BTreeMap<String, String> {
        self.read(|world| world.tags[id].latest().tags.clone())
    }

    /// Each member's id and lifecycle state, oldest first.
    pub fn members(&self, group: &str) -> Vec<(String, String)> {
        let members = self.read(|world| world.groups[group].members.clone());
        members.iter().map(|member| (member.instance.clone(), member.lifecycle_state())).collect()
    }

    pub fn lifecycle_actions(&self) -> Vec<LifecycleAction> {
        self.read(|world| world.actions.clone())
    }

    pub fn executions(&self) -> Vec<Execution> {
        self.read(|world| world.executions.all.clone())
    }

    /// Every DynamoDB item, in its wire form.
    pub fn items(&self) -> Vec<Value> {
        self.read(|world| world.table.items.values().cloned().collect())
    }

    /// Empties the outbox of the events that are due.
    pub fn take_events(&self) -> Vec<Value> {
        self.read(World::take_events)
    }

    /// What callers gave to PutEvents.
    pub fn published(&self) -> Vec<Value> {
        self.read(|world| world.events.published.clone())
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.read(|world| world.events.notices.clone())
    }

    pub fn calls(&self) -> Vec<Call> {
        self.read(|world| world.calls.clone())
    }

    pub fn changes(&self) -> Vec<Call> {
        self.read(|world| world.calls.iter().filter(|call| call.changing).cloned().collect())
    }

    pub fn verdict(&self) -> Verdict {
        self.read(|world| world.referee.verdict.clone())
    }
}

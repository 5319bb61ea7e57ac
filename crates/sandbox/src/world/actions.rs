//! What a test does to a running world. None of it is logged as a call, and a mistake in the story panics.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::World;
use super::events::EventFault;
use super::faults::{Calls, Fault, Rule};
use super::fleet::Fleet;
use super::keys::Key;
use super::power::StopOptions;
use super::rates::Rates;
use super::volumes::VolumeSpec;
use crate::guest::model::Model;

impl Fleet {
    pub fn tag(&self, id: &str, key: &str, value: &str) {
        self.change(|world| world.change_tags(id, |tags| drop(tags.insert(key.into(), value.into()))));
    }

    pub fn untag(&self, id: &str, key: &str) {
        self.change(|world| world.change_tags(id, |tags| drop(tags.remove(key))));
    }

    pub fn set_key(&self, arn: &str, key: Key) {
        self.change(|world| world.keys.insert(arn.into(), key));
    }

    pub fn stop(&self, instance: &str) {
        self.change(|world| world.stop_instance(instance, StopOptions::default(), &[])).expect("it can be stopped");
    }

    pub fn start(&self, instance: &str) {
        self.change(|world| world.start_instance(instance, &[])).expect("it can be started");
    }

    pub fn hibernate(&self, instance: &str) {
        self.change(|world| world.hibernate(instance));
    }

    pub fn reboot(&self, instance: &str) {
        self.change(|world| world.reboot_instance(instance)).expect("it can be rebooted");
    }

    pub fn terminate(&self, instance: &str) {
        self.change(|world| world.terminate_instance(instance, false));
    }

    /// Terminates the instance with no shutdown.
    pub fn crash(&self, instance: &str) {
        self.change(|world| world.terminate_instance(instance, true));
    }

    /// Gives a Spot warning for `terminate`, `stop` or `hibernate`, and carries it out when due.
    pub fn reclaim(&self, instance: &str, action: &str) {
        self.change(|world| world.reclaim(instance, action));
    }

    pub fn silence_agent(&self, instance: &str) {
        self.change(|world| world.instance_mut(instance).agent.silent = true);
    }

    pub fn restore_agent(&self, instance: &str) {
        self.change(|world| world.instance_mut(instance).agent.silent = false);
    }

    /// Replaces a member of an Auto Scaling group, in the group's order.
    pub fn replace(&self, instance: &str) {
        let replace = |world: &mut World| world.retire(instance, world.membership(instance)?.0.launch_first);
        self.change(replace).expect("it is in a group");
    }

    pub fn resize(&self, group: &str, desired: usize) {
        self.change(|world| {
            let group = world.group(group).expect("the group exists");
            (group.desired, group.max) = (desired, group.max.max(desired));
        });
    }

    /// A new version of a group's launch template, which sets up the guests of later members in this way.
    pub fn set_template(&self, group: &str, prepare: impl Fn(&mut Model) + Send + Sync + 'static) {
        self.change(|world| {
            world.group(group).expect("the group exists").template.spec.prepare = vec![Arc::new(prepare)]
        });
    }

    /// Makes a volume from a snapshot, with these tags from the start, as a backup service does.
    pub fn restore(&self, snapshot: &str, tags: BTreeMap<String, String>) -> String {
        let spec = VolumeSpec { tags, by_hand: true, ..VolumeSpec::default() };
        self.change(|world| world.restore(snapshot, None, spec)).expect("the snapshot is complete")
    }

    /// Deploys a second stack of the product, which only shows in listings. `groups` is its parameter Groups.
    pub fn add_stack(&self, name: &str, groups: &str) {
        self.change(|world| world.other_stacks.insert(name.into(), groups.into()));
    }

    pub fn inject(&self, calls: Calls, fault: Fault) {
        self.change(|world| world.rules.push(Rule::new(calls, fault)));
    }

    /// From now on, for the events whose detail type contains this text.
    pub fn disturb_events(&self, detail_type: &str, fault: EventFault) {
        self.change(|world| world.events.faults.push((detail_type.into(), fault)));
    }

    /// Puts a whole event into the outbox.
    pub fn raise(&self, event: Value) {
        self.change(|world| world.post(event));
    }

    /// Replaces all that the DynamoDB table holds. Items are in their wire form.
    pub fn set_items(&self, table: &str, items: Vec<Value>) {
        let part = |item: &Value, name: &str| item[name]["S"].as_str().expect("an item has its key").to_owned();
        let keyed = items.into_iter().map(|item| ((table.to_owned(), part(&item, "pk"), part(&item, "sk")), item));
        self.change(|world| world.table.items = keyed.collect());
    }

    /// Turns on AWS's token buckets.
    pub fn limit_rates(&self) {
        self.change(|world| world.rates = Some(Rates::default()));
    }

    /// Lets a detach that hangs or is slow end now.
    pub fn finish_detach(&self, volume: &str) {
        self.change(|world| world.hurry(volume));
    }

    pub fn release_commands(&self) {
        self.change(World::release_commands);
    }

    /// Ends every fault, and lets whatever hangs or is silent go on.
    pub fn heal(&self) {
        self.change(|world| {
            world.rules.clear();
            world.events.faults.clear();
            world.release_commands();
            world.heal_stops();
            world.instances.values_mut().for_each(|instance| instance.agent.silent = false);
            world.volumes.keys().cloned().collect::<Vec<_>>().iter().for_each(|volume| world.hurry(volume));
        });
    }
}

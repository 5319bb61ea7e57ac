//! Our tags, read as people type them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use super::typed::{OrNone, flag};
use super::{Code, Format, InstanceId, MountPoint, Rate, Reason, Result, Rung, Services, Span};

pub const PREFIX: &str = "ebs-handoff:";
pub const GROUP: &str = "ebs-handoff:group";
/// Auto Scaling gives it to its instances.
pub const SCALING_GROUP: &str = "aws:autoscaling:groupName";
/// Marks a snapshot or a volume that a run has made, and may still delete.
pub const TEMPORARY: &str = "ebs-handoff:temporary";
/// On a volume that a run has made: the ids of those whose place it has, newest first.
pub const REPLACES: &str = "ebs-handoff:replaces";

pub const SET: Setting<String> = Setting { name: "set", parse: |text| Ok(text.to_lowercase()) };
pub const TARGET: Setting<OrNone<InstanceId>> = Setting::named("target");
pub const MOUNT: Setting<OrNone<MountPoint>> = Setting::named("mount");
pub const SERVICES: Setting<Services> = Setting::named("services");
pub const FORMAT: Setting<Format> = Setting::named("format");
pub const ESCALATE: Setting<Rung> = Setting::named("escalate");
pub const CROSS_ZONE: Setting<bool> = Setting { name: "cross-zone", parse: flag };
pub const INITIALIZATION_RATE: Setting<Rate> = Setting::named("initialization-rate");
pub const STOP_TIMEOUT: Setting<Span> = Setting::named("stop-timeout");
pub const START_TIMEOUT: Setting<Span> = Setting::named("start-timeout");
pub const STANDBY: Setting<bool> = Setting { name: "standby", parse: flag };

pub const ON_VOLUMES: [&dyn AnySetting; 10] = [
    &TARGET,
    &SET,
    &MOUNT,
    &SERVICES,
    &FORMAT,
    &ESCALATE,
    &CROSS_ZONE,
    &INITIALIZATION_RATE,
    &STOP_TIMEOUT,
    &START_TIMEOUT,
];
pub const ON_INSTANCES: [&dyn AnySetting; 1] = [&STANDBY];

/// What follows the prefix, for each of our tags.
pub fn names() -> Vec<&'static str> {
    let settings = ON_VOLUMES.iter().chain(&ON_INSTANCES).map(|setting| setting.name());
    ["group"].into_iter().chain(settings).chain(["temporary", "replaces"]).collect()
}

/// Whether a key is `ebs-handoff:NAME`, in any case, and with `_` for `-`.
pub fn is_key_for(name: &str, key: &str) -> bool {
    key.trim().replace('_', "-").eq_ignore_ascii_case(&format!("{PREFIX}{name}"))
}

/// A tag by which users set something, with the type of its value.
pub struct Setting<T> {
    name: &'static str,
    parse: fn(&str) -> Result<T, String>,
}

impl<T: FromStr<Err = String>> Setting<T> {
    const fn named(name: &'static str) -> Self {
        Self { name, parse: T::from_str }
    }
}

/// A setting of any type.
pub trait AnySetting {
    fn name(&self) -> &'static str;

    /// Why its value cannot be read, if it cannot.
    fn fault(&self, resource: &dyn Display, tags: &Tags) -> Option<Reason>;

    fn key(&self) -> String {
        format!("{PREFIX}{}", self.name())
    }
}

impl<T> AnySetting for Setting<T> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn fault(&self, resource: &dyn Display, tags: &Tags) -> Option<Reason> {
        tags.read(resource, self).err()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tags(pub BTreeMap<String, String>);

impl Tags {
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The key must be exact, since filters find enrolled resources by it.
    pub fn group(&self) -> Option<&str> {
        self.0.get(GROUP).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn set(&self) -> Option<String> {
        self.get(&SET)
    }

    /// A setting's value as it was typed. An empty value counts as no tag, and the exact key wins over other spellings.
    pub fn text(&self, setting: &dyn AnySetting) -> Option<&str> {
        let exact = self.0.get(&setting.key());
        let others = self.0.iter().filter(|(key, _)| is_key_for(setting.name(), key)).map(|(_, value)| value);
        exact.into_iter().chain(others).map(|value| value.trim()).find(|value| !value.is_empty())
    }

    /// Takes a value that cannot be read for none.
    pub fn get<T>(&self, setting: &Setting<T>) -> Option<T> {
        (setting.parse)(self.text(setting)?).ok()
    }

    pub fn read<T>(&self, resource: &dyn Display, setting: &Setting<T>) -> Result<Option<T>, Reason> {
        self.text(setting).map(setting.parse).transpose().map_err(|why| {
            let key = setting.key();
            Code::BadTag.because(format!("The tag {key} on {resource} makes no sense: {why}. Correct or remove it."))
        })
    }

    pub fn faults(&self, resource: &dyn Display, settings: &[&dyn AnySetting]) -> Vec<Reason> {
        settings.iter().filter_map(|setting| setting.fault(resource, self)).collect()
    }
}

//! Plays a random world's history.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use serde_json::Value;

use super::app::{App, Asked};
use super::reports::Pictures;
use crate::judge::{self, Failures};
use crate::settle;
use crate::world::{World, pass};

pub struct Script {
    pub(super) world: World,
    pub(super) rng: Rng,
    pub(super) apps: Vec<App>,
    pub(super) hosts: Vec<String>,
    /// An instance that is not enrolled.
    pub(super) outsider: String,
    pub(super) scaling: bool,
    /// The resources to which something happened that does not pass by itself.
    pub(super) harmed: BTreeSet<String>,
    /// The hosts on which a service does not stay up.
    pub(super) unfit: BTreeSet<String>,
    /// The volumes that a person may have brought back in place of their copies.
    recalled: BTreeSet<String>,
    pub(super) chapter: Chapter,
    pub(super) pictures: Pictures,
    pub(super) failures: Failures,
    pub log: Vec<(SystemTime, String)>,
    /// The commands, flags, fields, tags and ways of recovery that were used.
    pub drawn: BTreeSet<String>,
}

/// Where in the world's records a chapter begins, and what has happened in it.
#[derive(Default)]
pub(super) struct Chapter {
    pub executions: usize,
    pub starts: usize,
    pub notices: usize,
    /// The hosts that a person or AWS has rebooted, stopped or ended.
    pub disturbed: BTreeSet<String>,
}

impl Script {
    pub fn new(world: &World, seed: u64) -> Self {
        Self {
            world: world.clone(),
            rng: Rng::with_seed(seed),
            apps: Vec::new(),
            hosts: Vec::new(),
            outsider: world.instance().launch(),
            scaling: false,
            harmed: BTreeSet::new(),
            unfit: BTreeSet::new(),
            recalled: BTreeSet::new(),
            chapter: Chapter::default(),
            pictures: Pictures::of(world),
            failures: Failures::default(),
            log: Vec::new(),
            drawn: BTreeSet::new(),
        }
    }

    /// Returns what went wrong in the first chapter in which anything did.
    pub async fn play(&mut self) -> Vec<String> {
        self.build().await;
        let chapters = if self.one_in(10) { self.rng.usize(6..=12) } else { self.rng.usize(1..=4) };
        for number in 1..=chapters {
            self.begin_chapter(number);
            match self.rng.u8(..20) {
                0..16 if self.apps.iter().any(|app| app.quarantined) => self.recover().await,
                0..7 => self.storm().await,
                7..14 => self.command().await,
                _ => self.by_hand().await,
            }
            self.world.heal();
            settle(&self.world).await;
            self.judge_services().await;
            self.judge_reports();
            let breaches = self.breaches();
            for app in self.apps.iter().filter(|app| app.asked.swap) {
                self.recalled.extend(app.family(&self.world).into_keys());
            }
            self.failures.0.extend(judge::at_rest_after(&self.world, breaches, &self.recalled));
            if self.failures.0.is_empty() && self.one_in(4) {
                self.look().await;
            }
            if !self.failures.0.is_empty() {
                return std::mem::take(&mut self.failures.0);
            }
        }
        self.ask_again().await;
        std::mem::take(&mut self.failures.0)
    }

    fn begin_chapter(&mut self, number: usize) {
        let world = &self.world;
        self.chapter = Chapter {
            executions: world.executions().len(),
            starts: world.verdict().starts.len(),
            notices: world.notices().len(),
            disturbed: BTreeSet::new(),
        };
        self.apps.iter_mut().for_each(|app| app.asked = Asked::default());
        self.note(format!("CHAPTER {number}"));
    }

    /// Requests, faults and mishaps, on top of each other.
    async fn storm(&mut self) {
        for _ in 0..self.rng.usize(..3) {
            self.fault();
        }
        self.start_request();
        // A copy takes minutes, and its later steps need disturbing too.
        let longest = if self.one_in(4) { 90_000 } else { 15_000 };
        for _ in 0..self.rng.usize(1..=6) {
            tokio::time::sleep(Duration::from_millis(self.rng.u64(..longest))).await;
            match self.rng.u8(..10) {
                0..3 => self.start_request(),
                3..6 => self.fault(),
                _ => self.mishap(),
            }
        }
        pass(120).await;
    }

    pub(super) fn note(&mut self, what: String) {
        self.log.push((self.world.now(), what));
    }

    pub(super) fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    pub(super) fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(items.into_iter().collect::<Vec<_>>())
    }

    pub(super) fn any_app(&mut self) -> usize {
        self.rng.usize(..self.apps.len())
    }

    /// Seldom one that has ended.
    pub(super) fn host(&mut self) -> String {
        let mut hosts = self.world.instances();
        hosts.retain(|host| *host != self.outsider);
        let alive: Vec<String> = hosts.iter().filter(|host| self.world.state(host) != "terminated").cloned().collect();
        let from = if alive.is_empty() || self.one_in(20) { hosts } else { alive };
        self.pick(from).expect("a world has hosts")
    }

    pub(super) fn is_up(&self, host: &str) -> bool {
        self.world.state(host) == "running" && self.world.guest(host, |guest| guest.is_up())
    }

    pub(super) fn tag(&mut self, id: &str, key: &str, value: &str) {
        self.world.tag(id, key, value);
        self.drawn.insert(key.to_owned());
        self.note(format!("tag {id} with {key}={value}"));
    }

    pub(super) fn note_fields(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.note_fields(item)),
            Value::Object(fields) => {
                self.drawn.extend(fields.keys().cloned());
                fields.values().for_each(|field| self.note_fields(field));
            }
            _ => {}
        }
    }
}

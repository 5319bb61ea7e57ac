//! Builds a random world, and asks random things of it.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use ebs_handoff::model::{Outcome, Report, VolumeReport};
use fastrand::Rng;
use sandbox::guest::model::Service;
use serde_json::{Value, json};

use crate::world::{FAR, GROUP, World, pass, secs};

/// Volume `n`, or one made from it, is mounted at /data`n` for the service app`n`.
pub struct Script {
    pub(super) world: World,
    pub(super) rng: Rng,
    pub volumes: Vec<String>,
    pub hosts: Vec<String>,
    /// Where each volume began.
    homes: Vec<String>,
    /// One for each volume.
    backups: Vec<String>,
    /// An instance that is not enrolled.
    pub outsider: String,
    pub log: Vec<(SystemTime, String)>,
    /// The resources to which something happened that does not pass by itself, so that `stuck` may be the truth.
    pub harmed: BTreeSet<String>,
    /// The hosts on which a service does not stay up.
    unfit: BTreeSet<String>,
    /// An instance ended or was stopped under its volumes.
    pub writes_at_risk: bool,
    pub force_allowed: bool,
    pub rebooted: bool,
    pub aborted: bool,
    pub(super) scaling: bool,
    one_set: bool,
}

impl Script {
    pub fn build(world: &World, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (count, two_zones) = (rng.usize(2..=4), rng.u8(..5) == 0);
        let mut hosts: Vec<String> = (0..count).map(|_| world.host().persistent_spot().launch()).collect();
        let near = count - usize::from(two_zones);
        if two_zones {
            hosts[near] = world.host().persistent_spot().zone(FAR).launch();
        }
        let volume = |_| world.disk().ext4().holding(rng.u64(1..8), 0.5).create();
        let volumes: Vec<String> = (0..Rng::with_seed(!seed).usize(1..=3)).map(volume).collect();
        let mut this = Self {
            backups: volumes.iter().map(|volume| world.snapshot(volume, &[(GROUP, "g")])).collect(),
            outsider: world.instance().launch(),
            scaling: rng.u8(..6) == 0,
            one_set: rng.u8(..4) == 0,
            world: world.clone(),
            rng,
            volumes,
            hosts,
            homes: Vec::new(),
            log: Vec::new(),
            harmed: BTreeSet::new(),
            unfit: BTreeSet::new(),
            writes_at_risk: false,
            force_allowed: false,
            rebooted: false,
            aborted: false,
        };
        let may_cross = two_zones && this.rng.bool();
        for n in 0..this.volumes.len() {
            let home = if this.one_set { 0 } else { this.rng.usize(..near) };
            this.place(n, home, may_cross);
        }
        if this.rng.bool() {
            let standby = this.host();
            this.world.tag(&standby, "ebs-handoff:standby", "true");
            this.note(format!("{standby} is a standby"));
        }
        if this.scaling {
            this.form_group(two_zones);
        }
        this
    }

    fn place(&mut self, n: usize, home: usize, may_cross: bool) {
        let (world, volume, path) = (self.world.clone(), self.volumes[n].clone(), format!("/data{n}"));
        self.homes.push(self.hosts[home].clone());
        world.attach(&volume, &self.hosts[home], &format!("/dev/sd{}", ["f", "g", "h"][n]));
        world.mount(&volume, &self.hosts[home], &path);
        for (key, value, due) in [("set", "all", self.one_set), ("cross-zone", "true", may_cross)] {
            if due {
                world.tag(&volume, &format!("ebs-handoff:{key}"), value);
            }
        }
        self.note(format!("{volume} is on {}, with {:?}", self.hosts[home], world.tags(&volume)));
        for (index, host) in self.hosts.clone().iter().enumerate() {
            let service = match self.rng.u8(..8) {
                0 if index == home => service(n).slow_to_stop(secs(40)).running(),
                _ if index == home => service(n).running(),
                0 => {
                    self.unfit.insert(host.clone());
                    service(n).disabled().dies_after(secs(2))
                }
                _ => service(n).disabled(),
            };
            world.service(host, service);
        }
    }

    fn form_group(&mut self, two_zones: bool) {
        let (count, zone) = (self.volumes.len(), if two_zones && self.rng.bool() { FAR } else { sandbox::ZONE });
        let group = self.world.group("web").tag(GROUP, "g").tag("ebs-handoff:standby", "true").zones(&[zone]);
        let group = group.prepare(move |guest| (0..count).for_each(|n| guest.add_service(service(n).disabled())));
        let group = group.launch_hook(secs(300)).terminate_hook(secs(300)).size(0);
        if self.rng.bool() { group.launch_first() } else { group }.create();
        self.world.join("web", &self.hosts[0]);
        self.note(format!("{} is in an Auto Scaling group, which launches in {zone}", self.hosts[0]));
    }

    pub(super) fn note(&mut self, what: String) {
        self.log.push((self.world.now(), what));
    }

    pub(super) fn host(&mut self) -> String {
        self.hosts[self.rng.usize(..self.hosts.len())].clone()
    }

    /// Volume `n`, and then those that were made from it and still exist.
    pub fn family(&self, n: usize) -> Vec<String> {
        let (origins, mut family) = (self.world.origins(), vec![self.volumes[n].clone()]);
        while let Some((id, _)) = origins.iter().find(|(id, origin)| family.contains(origin) && !family.contains(id)) {
            family.push(id.clone());
        }
        family.retain(|volume| self.world.exists(volume));
        family
    }

    /// Mostly by the id that it has now, and sometimes by its first.
    pub(super) fn volume(&mut self, n: usize) -> String {
        let attached = self.family(n).into_iter().find(|volume| self.world.holder(volume).is_some());
        attached.filter(|_| self.rng.u8(..4) > 0).unwrap_or_else(|| self.volumes[n].clone())
    }

    fn place_or_none(&mut self) -> String {
        if self.rng.u8(..6) == 0 { "none".to_owned() } else { self.host() }
    }

    pub async fn play(&mut self) {
        for _ in 0..self.rng.usize(..3) {
            self.fault();
        }
        self.request();
        // A copy takes minutes, and its later steps need disturbing too.
        let longest = if self.rng.u8(..4) == 0 { 90_000 } else { 15_000 };
        for _ in 0..self.rng.usize(1..=6) {
            tokio::time::sleep(Duration::from_millis(self.rng.u64(..longest))).await;
            match self.rng.u8(..10) {
                0..3 => self.request(),
                3..6 => self.fault(),
                _ => self.mishap(),
            }
        }
        pass(120).await;
    }

    fn request(&mut self) {
        let (n, other) = (self.rng.usize(..self.volumes.len()), self.rng.usize(..self.volumes.len()));
        let (volume, to) = (self.volume(n), self.place_or_none());
        let moves = match self.rng.u8(..10) {
            0 | 1 => {
                self.world.tag(&volume, "ebs-handoff:target", &to);
                return self.note(format!("tag {volume} with the target {to}"));
            }
            2 => self.restoring(n, &self.world.holder(&volume).unwrap_or(to)),
            // With its own settings, so that it inherits none from a volume that leaves.
            3..6 if other != n => vec![self.wish(n, &to), {
                let to = self.place_or_none();
                self.wish(other, &to)
            }],
            _ => vec![json!({"volume": volume, "to": to})],
        };
        let rung = ["services", "services", "processes", "stop", "force"][self.rng.usize(..5)];
        self.force_allowed |= rung == "force";
        self.writes_at_risk |= matches!(rung, "stop" | "force");
        let request = json!({"moves": moves, "escalate": rung, "cross_zone": self.rng.u8(..5) > 0});
        self.world.machine.start(&request);
        self.note(format!("ask {request}"));
    }

    fn wish(&mut self, n: usize, to: &str) -> Value {
        json!({"volume": self.volume(n), "to": to, "mount": format!("/data{n}")})
    }

    fn restoring(&mut self, n: usize, to: &str) -> Vec<Value> {
        let all = if self.one_set { 0..self.volumes.len() } else { n..n + 1 };
        all.map(|n| json!({"volume": self.volume(n), "to": to, "snapshot": self.backups[n]})).collect()
    }

    /// Whether a run that is stuck has met with something that does not pass.
    pub fn excuses(&self, report: &Report) -> bool {
        let ends = |each: &VolumeReport| {
            [each.volume.to_string(), each.from.to_string(), each.to.to_string(), each.now.to_string()]
        };
        let involved: Vec<String> = report.volumes.iter().flat_map(ends).collect();
        let copied = report.volumes.iter().any(|volume| volume.replaces.is_some());
        let any_involved = |ids: &BTreeSet<String>| ids.iter().any(|id| involved.contains(id));
        any_involved(&self.harmed) || (any_involved(&self.unfit) && (copied || self.may_be_down()))
    }

    /// A service that is not enabled stays down after a boot, and is then no longer expected to run.
    pub fn may_be_down(&self) -> bool {
        self.rebooted || self.world.count("StartInstances") > 0
    }

    pub fn has_held(&self, host: &String, n: usize, reports: &[&Report]) -> bool {
        let family = self.family(n);
        let volumes =
            reports.iter().filter(|report| report.outcome != Outcome::Refused).flat_map(|report| &report.volumes);
        let mut served = volumes.filter(|each| family.contains(&each.volume.to_string()) && !each.services.is_empty());
        self.homes[n] == *host || served.any(|each| each.now.to_string() == *host)
    }
}

fn service(n: usize) -> Service {
    Service::new(&format!("app{n}")).writes(&format!("/data{n}"))
}

//! Draws requests, about current, retired and copied volumes alike, and notes what their authors expect.

use serde_json::{Value, json};

use super::script::Script;
use crate::world::TARGET;

/// What a request would be on the command line.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Move,
    Detach,
    Swap,
    Restore,
    /// It needs a request file.
    File,
}

impl Script {
    /// Starts an execution or sets a `target` tag, and does not wait.
    pub(super) fn start_request(&mut self) {
        let n = self.any_app();
        if self.one_in(5) {
            let (volume, to) = (self.volume(n), if self.one_in(6) { "none".to_owned() } else { self.host() });
            self.expect(n, &json!({"volume": volume, "to": to}));
            return self.tag(&volume, TARGET, &to);
        }
        let (_, mut request) = self.request(n);
        self.note_fields(&request);
        if self.one_in(10) {
            request = json!({"owner": "module", "request": request});
            // The module's detach stands for the copy of the volume that it names.
            self.apps[n].asked.down = true;
        }
        self.world.machine.start(&request);
        self.note(format!("ask {request}"));
    }

    pub(super) fn request(&mut self, n: usize) -> (Verb, Value) {
        let other = self.any_app();
        let (verb, moves) = match self.rng.u8(..20) {
            0..2 => (Verb::Detach, vec![json!({"volume": self.volume(n), "to": "none"})]),
            2..4 => (Verb::Restore, self.restoring(n)),
            4..7 if self.apps[n].host.is_some() => (Verb::Swap, self.swapping(n)),
            7..10 if other != n => (Verb::File, vec![self.moving(n), self.moving(other)]),
            _ => (Verb::Move, vec![self.moving(n)]),
        };
        let mut request = json!({"moves": moves, "cross_zone": !self.one_in(5)});
        let rung = ["services", "services", "processes", "stop", "force"][self.rng.usize(..5)];
        let options = [
            ("escalate", json!(rung), 1),
            ("force_after", json!("2m"), 10),
            ("stop_timeout", json!("3m"), 10),
            ("start_timeout", json!("2m"), 10),
            ("initialization_rate", json!(300), 10),
            ("plan", json!("0123456789abcdef"), 40),
            ("dry_run", json!(true), 30),
        ];
        for (field, value, rarity) in options {
            if self.one_in(rarity) {
                request[field] = value;
            }
        }
        for entry in &moves {
            let owner = if verb == Verb::File && *entry == moves[1] { other } else { n };
            self.apps[owner].force_allowed |= rung == "force";
            if verb != Verb::Swap {
                self.expect(owner, entry);
            }
        }
        (verb, request)
    }

    /// Mostly one that is current.
    pub(super) fn volume(&mut self, n: usize) -> String {
        // While a swap is under way, nobody could say which role the others have.
        let others = if self.apps[n].asked.swap { Vec::new() } else { self.apps[n].others(&self.world) };
        let from =
            if !others.is_empty() && self.one_in(3) { others } else { Vec::from_iter(self.apps[n].current.clone()) };
        self.pick(from).expect("a service has a current volume, if only a deleted one")
    }

    fn moving(&mut self, n: usize) -> Value {
        let volume = self.volume(n);
        let (path, name) = (self.apps[n].path_of(&self.world, &volume), self.apps[n].name.clone());
        let mut entry = json!({"volume": volume, "to": self.host()});
        // Whoever spells out a service for a volume that the product has never seen must see to the rest of its set.
        let may_spell_out = self.apps[n].paths.len() == 1 || !self.apps[n].strangers.contains(&volume);
        let fields = match self.rng.u8(..24) {
            0 => json!({"mount": "none"}),
            1 if may_spell_out => json!({"services": "none"}),
            2 | 3 => json!({"read_only": true, "mount": if self.rng.bool() { path } else { "/mnt/look".into() }}),
            4 if may_spell_out => json!({"mount": path, "services": [name]}),
            5 => json!({"from": self.host()}),
            6 => json!({"device": "sdp"}),
            _ => json!({}),
        };
        fields.as_object().into_iter().flatten().for_each(|(field, value)| entry[field] = value.clone());
        entry
    }

    fn restoring(&mut self, n: usize) -> Vec<Value> {
        let (app, named) = (self.apps[n].clone(), self.volume(n));
        let to = app.host.clone().filter(|_| !self.one_in(4)).unwrap_or_else(|| self.host());
        let (family, mut volumes) = (app.family(&self.world), Vec::from_iter(app.current));
        if !volumes.contains(&named) && !app.strangers.contains(&named) || self.one_in(8) && volumes.contains(&named) {
            volumes = vec![named];
        }
        volumes
            .iter()
            .map(|volume| json!({"volume": volume, "to": to, "snapshot": app.backups[family[volume]]}))
            .collect()
    }

    /// One member, for an earlier volume, a backup or a blank one.
    fn swapping(&mut self, n: usize) -> Vec<Value> {
        let (world, app) = (self.world.clone(), self.apps[n].clone());
        let (family, old) = (app.family(&world), self.pick(app.current.clone()).expect("it has a volume"));
        let mut incoming = json!({"to": app.host, "device": world.device(&old)});
        match self.pick(app.others(&world).into_iter().filter(|other| family[other] == family[&old])) {
            Some(other) => incoming["volume"] = json!(other),
            None => {
                let blank = world.disk().create();
                self.apps[n].roots.insert(blank.clone(), family[&old]);
                (incoming["volume"], incoming["format"]) = (json!(blank), json!("ext4"));
            }
        }
        let asked = &mut self.apps[n].asked;
        (asked.swap, asked.down) = (true, asked.down || asked.down_for_another);
        vec![json!({"volume": old, "to": "none", "from": app.host}), incoming]
    }

    /// What one move means for its service.
    fn expect(&mut self, n: usize, entry: &Value) {
        let (world, app) = (&self.world, &mut self.apps[n]);
        let volume = entry["volume"].as_str().expect("a move names its volume");
        let serves =
            ["to", "mount", "services"].iter().all(|field| entry[field] != "none") && entry["read_only"] != true;
        app.asked.down_for_another |= !serves;
        if app.current.contains(volume) {
            app.asked.down |= !serves;
            app.unknown |= entry["services"] == "none";
        } else if app.strangers.contains(volume) {
            // A person who mounts a backup for writing has a clone, which is not this service.
            if entry["to"] != "none" && entry["read_only"] != true {
                app.given_up.insert(volume.to_owned());
            }
        } else if app.current.iter().any(|current| !world.exists(current)) {
            app.asked.swap = true;
        } else if app.roots.contains_key(volume) && world.contents(volume).lines() == 0 {
            // The blank volume of a swap that failed has never been this service's.
            app.given_up.insert(volume.to_owned());
        }
    }
}

//! One story for each kind of handoff. The matrix tells each of them once for every way that it can be disturbed.

use sandbox::{Calls, Fault};
use serde_json::{Value, json};

use crate::world::{FAR, GROUP, STANDBY, TARGET, World, app, secs, to_place};

pub const KINDS: [&str; 18] = [
    "move",
    "rollback",
    "detach",
    "format",
    "swap",
    "exchange",
    "stop",
    "force",
    "wake",
    "recover",
    "set",
    "adoption",
    "tag",
    "replacement",
    "cross-zone",
    "cross-zone rollback",
    "restore",
    "restore rollback",
];

pub enum Trigger {
    Ask(Value),
    /// The `target` tag of this volume is given this value.
    Tag(String, String),
    /// Auto Scaling replaces this instance.
    Replace(String),
    /// This volume is given the group tag.
    Enrol(String),
}

impl Trigger {
    pub fn pull(&self, world: &World) {
        match self {
            Self::Ask(request) => drop(world.machine.start(request)),
            Self::Tag(volume, target) => world.tag(volume, TARGET, target),
            Self::Replace(instance) => world.replace(instance),
            Self::Enrol(volume) => world.tag(volume, GROUP, "g"),
        }
    }
}

pub struct Scene {
    /// A request that gets stuck before the story begins.
    pub stuck_first: Option<Value>,
    pub trigger: Trigger,
    /// How its last run ends.
    pub outcome: &'static str,
}

pub fn stage(kind: &str, world: &World) -> Scene {
    let fails = kind.ends_with("rollback");
    let source = match kind {
        "stop" => world.host().no_agent(),
        "force" => world.host().no_agent().stop_protected(),
        _ => world.host(),
    };
    let target = match kind {
        "wake" => world.host().stopped(),
        "cross-zone" | "cross-zone rollback" => world.host().zone(FAR),
        _ => world.host(),
    };
    let (volume, a, b) = (world.disk().ext4().create(), source.launch(), target.launch());
    world.serve(&volume, &a);
    world.service(&b, if kind == "rollback" { app().fails_on_start() } else { app().disabled() });
    let spelt_out = json!({"volume": volume, "to": b, "mount": "/data"});
    let request = match kind {
        "move" | "rollback" | "wake" => {
            world.delete_on_termination(&volume);
            to_place(&volume, &b)
        }
        "detach" => to_place(&volume, "none"),
        "format" => json!({"moves": [{"volume": world.disk().create(), "to": b, "mount": "/data", "format": "xfs"}]}),
        "swap" => {
            json!({"moves": [{"volume": volume, "to": "none"}, {"volume": world.disk().xfs().create(), "to": a}]})
        }
        "exchange" => {
            let other = world.disk().ext4().create();
            world.attach(&other, &b, "/dev/sdg");
            world.mount(&other, &b, "/logs");
            json!({"moves": [{"volume": volume, "to": b}, {"volume": other, "to": a}]})
        }
        "set" => {
            let second = world.disk().ext4().create();
            world.attach(&second, &a, "/dev/sdg");
            world.mount(&second, &a, "/logs");
            world.service(&a, app().writes("/logs").running());
            world.service(&b, app().writes("/logs").disabled());
            to_place(&volume, &b)
        }
        "adoption" => {
            world.untag(&volume, GROUP);
            world.tag(&b, STANDBY, "true");
            return Scene { stuck_first: None, trigger: Trigger::Enrol(volume), outcome: "done" };
        }
        "stop" => json!({"moves": [spelt_out], "escalate": "stop"}),
        "force" => json!({"moves": [spelt_out], "escalate": "force", "force_after": "5s"}),
        "recover" => {
            world.inject(Calls::to("AttachVolume").times(2), Fault::Error("AttachmentLimitExceeded"));
            json!({"recover": {"volume": volume}, "way": "forward"})
        }
        "tag" => return Scene { stuck_first: None, trigger: Trigger::Tag(volume, b), outcome: "done" },
        "replacement" => {
            let group = world.group("web").tag(GROUP, "g").tag(STANDBY, "true").size(0);
            let group = group.launch_hook(secs(300)).terminate_hook(secs(300));
            group.prepare(|guest| guest.add_service(app().disabled())).create();
            world.join("web", &a);
            return Scene { stuck_first: None, trigger: Trigger::Replace(a), outcome: "done" };
        }
        "cross-zone" | "cross-zone rollback" => {
            if fails {
                world.guest(&b, |guest| guest.fail_mounts());
            }
            json!({"moves": [{"volume": volume, "to": b}], "cross_zone": true})
        }
        "restore" | "restore rollback" => {
            let backed_up = if fails { world.disk().ext4().create() } else { volume.clone() };
            if fails {
                world.contents(&backed_up).damage();
            }
            json!({"moves": [{"volume": volume, "to": a, "snapshot": world.snapshot(&backed_up, &[(GROUP, "g")])}]})
        }
        _ => panic!("there is no kind {kind}"),
    };
    let stuck_first = (kind == "recover").then(|| to_place(&volume, &b));
    Scene { stuck_first, trigger: Trigger::Ask(request), outcome: if fails { "rolled-back" } else { "done" } }
}

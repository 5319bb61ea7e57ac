//! The JSON Schema of a request. It gives each value's usual spelling; the parser also takes others, such as `SDF`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, schema_for};

use super::typed::OrNone;
use super::{
    Device, Format, InstanceId, MAX_MOVES, MountPoint, PlanId, Rate, Request, Rung, Services, SnapshotId, Span,
    VolumeId,
};

const HEX: &str = "[0-9a-f]{8}([0-9a-f]{9})?";

pub fn request_schema() -> Schema {
    let mut schema = schema_for!(Request);
    schema.insert("title".into(), "ebs-handoff request".into());
    let moves = schema.pointer_mut("/properties/moves").expect("a request has moves");
    moves["minItems"] = 1.into();
    moves["maxItems"] = MAX_MOVES.into();
    schema
}

macro_rules! described {
    ($($type:ty => $name:literal $schema:tt)+) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

described! {
    VolumeId => "Volume" {
        "description": "A volume's id.",
        "type": "string",
        "pattern": format!("^vol-{HEX}$")
    }
    SnapshotId => "Snapshot" {
        "description": "Restore: a new volume from this snapshot takes the volume's place, and the volume is parked.",
        "type": "string",
        "pattern": format!("^snap-{HEX}$")
    }
    PlanId => "Plan" {
        "description": "The plan in a dry run's report. The request is refused if its plan has changed since.",
        "type": "string",
        "pattern": "^[0-9a-f]{16}$"
    }
    Rate => "Rate" {
        "description": "How fast a new volume fetches its blocks, in MiB a second. AWS bills for it.",
        "type": "integer",
        "minimum": 100,
        "maximum": 300
    }
    InstanceId => "Source" {
        "description": "Act only if the volume is on this instance, or on none.",
        "type": "string",
        "pattern": format!("^i-{HEX}$")
    }
    OrNone<InstanceId> => "Target" {
        "description": "An instance's id, or none to detach.",
        "type": "string",
        "pattern": format!("^(i-{HEX}|none)$")
    }
    OrNone<MountPoint> => "MountPoint" {
        "description": "An absolute path, or none to attach only. By default, as on the source.",
        "type": "string",
        "pattern": "^(/[^\\u0000-\\u001f\\u007f]*|none)$",
        "not": {"pattern": "/\\.\\.(/|$)"},
        "maxLength": 255
    }
    Services => "Services" {
        "description": "The systemd services and containers that follow the volume. By default, those found using it.",
        "type": "array",
        "items": {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9:_.@\\\\-]*$"},
        "maxItems": 32
    }
    Device => "Device" {
        "description": "The EC2 device name. By default as before if that is free, or else the next free one.",
        "type": "string",
        "pattern": "^(/dev/)?(sd|xvd)([b-z]|[a-c][a-z]|d[a-x])$"
    }
    Format => "Format" {
        "description": "The file system to make, only if the volume is blank.",
        "enum": Format::ALL
    }
    Rung => "Rung" {
        "description": "How far the run may go to free a volume. Each rung includes those before it.",
        "enum": Rung::ALL
    }
    Span => "Time" {
        "description": "A time with its unit, from 1s to 1h, such as 90s, 5m or 1m 30s.",
        "type": "string",
        "pattern": "^([0-9]+[hms] ?)+$"
    }
}

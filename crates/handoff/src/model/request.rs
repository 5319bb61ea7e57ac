//! What an execution is asked to do.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::typed::{OrNone, keywords};
use super::unique_keys::UniqueKeys;
use super::{
    AutoJob, Code, Device, InstanceId, MountPoint, PlanId, Rate, Reason, Resource, Result, RunId, Rung, Services,
    SnapshotId, Span, VolumeId, abridged,
};

/// With their instances, this many volumes still fit one ledger transaction.
pub const MAX_MOVES: usize = 32;

keywords! {
    Format {
        Ext4,
        Xfs,
    }
}

keywords! {
    /// Which way an unfinished run is taken to its end.
    Remedy {
        Back,
        Forward,
        Accept,
        Auto,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub moves: Vec<MoveRequest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalate: Option<Rung>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force_after: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_timeout: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_timeout: Option<Span>,
    /// Allow a move to another zone, as a copy by snapshot. By default, as the volume's tag says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_zone: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialization_rate: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanId>,
    #[serde(default)]
    pub dry_run: bool,
}

impl Request {
    pub fn volumes(&self) -> BTreeSet<VolumeId> {
        self.moves.iter().map(|entry| entry.volume.clone()).collect()
    }
}

/// One entry of a request's `moves`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "cli", schemars(rename = "Move"))]
pub struct MoveRequest {
    pub volume: VolumeId,
    pub to: OrNone<InstanceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<InstanceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount: Option<OrNone<MountPoint>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub services: Option<Services>,
    #[serde(default, deserialize_with = "typed_device", skip_serializing_if = "Option::is_none")]
    pub device: Option<Device>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotId>,
}

impl MoveRequest {
    pub fn new(volume: VolumeId, to: Option<InstanceId>) -> Self {
        Self {
            volume,
            to: OrNone(to),
            from: None,
            mount: None,
            services: None,
            device: None,
            format: None,
            read_only: false,
            snapshot: None,
        }
    }
}

fn typed_device<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Device>, D::Error> {
    Option::<String>::deserialize(deserializer)?.map(|text| text.parse()).transpose().map_err(serde::de::Error::custom)
}

/// Finish the run that holds a volume, or the run with a given id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recovery {
    pub recover: Subject,
    pub way: Remedy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalate: Option<Rung>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Volume(VolumeId),
    Run(RunId),
}

/// Remove our guards from these instances, and these volumes' guards from their whole group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unguarding {
    pub unguard: Vec<Resource>,
    #[serde(default)]
    pub dry_run: bool,
}

/// A request from a tool that keeps state of its own, and whose old requests may arrive after its new ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Owned {
    /// It becomes the owner of each volume that it puts on an instance. A move to `none` is dropped if the volume
    /// has another owner by then, is not on `from`, or is gone.
    pub owner: String,
    /// Earlier tokens, whose volumes it may take away as its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeeds: Vec<String>,
    pub request: Request,
}

/// Refuses what is not JSON, is nested too deeply, or repeats a key.
pub fn read_json(text: &str) -> Result<Value, Reason> {
    let value = serde_json::from_str(text).map_err(|error| bad_request(&format!("it is not JSON: {error}")))?;
    serde_json::from_str::<UniqueKeys>(text).map_err(|error| bad_request(&error.to_string()))?;
    Ok(value)
}

/// An execution's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Job {
    Handoff(Request),
    Owned(Owned),
    Recover(Recovery),
    Unguard(Unguarding),
    Auto(AutoJob),
}

impl Job {
    pub fn parse_text(text: &str) -> Result<Self, Reason> {
        Self::parse(&read_json(text)?)
    }

    /// Unlike plain deserializing, this says which field is wrong.
    pub fn parse(input: &Value) -> Result<Self, Reason> {
        let Some(fields) = input.as_object() else {
            return Err(bad_request("it must be a JSON object with a list of moves"));
        };
        if fields.contains_key("owner") {
            return Self::parse(&input["request"]).and_then(|_| read(input)).map(Self::Owned);
        }
        if fields.contains_key("recover") {
            return read(input).map(Self::Recover);
        }
        if fields.contains_key("unguard") {
            return read(input).map(Self::Unguard);
        }
        if ["follow", "adopt", "guard", "evacuate", "claim"].iter().any(|kind| fields.contains_key(*kind)) {
            return read(input).map(Self::Auto);
        }
        let moves = fields.get("moves").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        if moves.len() > MAX_MOVES {
            return Err(too_many_moves(moves.len()));
        }
        // serde would read a list as a struct's fields in order.
        if let Some(index) = moves.iter().position(|entry| !entry.is_object()) {
            return Err(bad_request(&format!("moves[{index}]: expected an object with volume and to")));
        }
        let request: Request = read(input)?;
        if request.moves.is_empty() {
            return Err(bad_request("moves: the list is empty"));
        }
        Ok(Self::Handoff(request))
    }

    pub fn request(&self) -> Option<&Request> {
        match self {
            Self::Handoff(request) | Self::Owned(Owned { request, .. }) => Some(request),
            Self::Recover(_) | Self::Unguard(_) | Self::Auto(_) => None,
        }
    }

    pub fn dry_run(&self) -> bool {
        match self {
            Self::Handoff(request) | Self::Owned(Owned { request, .. }) => request.dry_run,
            Self::Recover(recovery) => recovery.dry_run,
            Self::Unguard(unguarding) => unguarding.dry_run,
            Self::Auto(_) => false,
        }
    }

    /// A person or a tag chose its volumes, and may have left out some that their services need.
    pub fn names_volumes(&self) -> bool {
        matches!(self, Self::Handoff(_) | Self::Owned(_) | Self::Auto(AutoJob::Follow { .. }))
    }

    /// Nobody is waiting for its report.
    pub fn is_automatic(&self) -> bool {
        matches!(self, Self::Auto(_) | Self::Recover(Recovery { way: Remedy::Auto, .. }))
    }
}

fn read<T: DeserializeOwned>(input: &Value) -> Result<T, Reason> {
    serde_path_to_error::deserialize(input).map_err(|error| bad_request(&error.to_string()))
}

pub fn bad_request(why: &str) -> Reason {
    Code::BadRequest.because(format!("The request is not valid: {}.", abridged(why)))
}

pub fn too_many_moves(count: usize) -> Reason {
    Code::TooManyMoves.because(format!("The request moves {count} volumes, and the limit is {MAX_MOVES}. Split it."))
}

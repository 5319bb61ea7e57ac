//! Misbehaviour on demand: which calls, and what goes wrong with them.

use std::time::{Duration, SystemTime};

use super::World;
use super::fleet::Call;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The service's internal error. Like the next three, it leaves the call without effect.
    Fail,
    Throttle,
    Deny,
    Error(&'static str),
    /// The call takes effect and the connection drops.
    LoseReply,
    /// The call takes effect and the function that made it dies.
    KillCaller,
    /// The call takes effect, and its reply takes this much longer. Only in process.
    Slow(Duration),
    /// A read is answered as it would have been this long ago.
    Stale(Duration),
    /// A listing gives an empty page, and then one item a page.
    ShortPages,
    /// A DynamoDB transaction meets another.
    Conflict,

    /// The guest keeps the disk until the detach ends, as with the next three.
    SlowDetach(Duration),
    /// Stays `detaching` until it is forced.
    HungDetach,
    /// Stays `busy` until it is forced.
    BusyDetach,
    /// Stays `detaching` even when forced.
    StuckDetach,
    /// Stays `attaching` until it is detached.
    HungAttach,
    /// The call succeeds, and the volume returns to `available`.
    AttachFallsBack,
    /// The name is refused as in use, though nothing is listed under it.
    DeviceInUse,

    /// The call succeeds, and the snapshot ends in `error`.
    SnapshotFails,

    /// Stays `stopping`, with the guest alive, until it is forced.
    HungStop,
    /// Stays `stopping` even when forced.
    StuckStop,
    NoCapacity,
    /// The call succeeds, and the instance returns to `stopped`.
    StartFallsBack,

    /// The command is delivered only by [`crate::Fleet::release_commands`], however late that is.
    HoldCommand,
    LateCommand(Duration),
    /// The command is delivered again, this long after the first time.
    DoubleCommand(Duration),
    /// The command runs, and no answer comes back.
    LoseResult,
}

/// The calls that a fault applies to.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    action: Option<String>,
    caller: Option<String>,
    mentions: Vec<String>,
    skip: u64,
    times: Option<u64>,
    lasting: Option<Duration>,
    chance: Option<f64>,
}

impl Calls {
    pub fn any() -> Self {
        Self::default()
    }

    pub fn to(action: &str) -> Self {
        Self { action: Some(action.into()), ..Self::default() }
    }

    pub fn by(self, caller: &str) -> Self {
        Self { caller: Some(caller.into()), ..self }
    }

    /// Calls with this text anywhere in their parameters, in any case.
    pub fn mentioning(mut self, text: &str) -> Self {
        self.mentions.push(text.to_lowercase());
        self
    }

    /// Only the nth that matches, counting from 1; or, with `times`, from the nth on.
    pub fn nth(self, n: u64) -> Self {
        Self { skip: n.saturating_sub(1), times: self.times.or(Some(1)), ..self }
    }

    pub fn times(self, times: u64) -> Self {
        Self { times: Some(times), ..self }
    }

    /// For this long from the first call that is hit.
    pub fn lasting(self, time: Duration) -> Self {
        Self { lasting: Some(time), ..self }
    }

    pub fn chance(self, chance: f64) -> Self {
        Self { chance: Some(chance), ..self }
    }

    fn matches(&self, call: &Call) -> bool {
        self.action.as_ref().is_none_or(|action| *action == call.action)
            && self.caller.as_ref().is_none_or(|caller| *caller == call.caller)
            && self.mentions.iter().all(|text| call.params.to_string().to_lowercase().contains(text))
    }
}

pub(crate) struct Rule {
    calls: Calls,
    fault: Fault,
    seen: u64,
    first_hit: Option<SystemTime>,
}

impl Rule {
    pub fn new(calls: Calls, fault: Fault) -> Self {
        Self { calls, fault, seen: 0, first_hit: None }
    }

    fn hits(&mut self, call: &Call, rng: &mut fastrand::Rng) -> bool {
        if !self.calls.matches(call) {
            return false;
        }
        self.seen += 1;
        let Calls { skip, times, lasting, chance, .. } = self.calls;
        if self.seen <= skip {
            return false;
        }
        let first_hit = *self.first_hit.get_or_insert(call.at);
        times.is_none_or(|times| self.seen - skip <= times)
            && lasting.is_none_or(|time| call.at < first_hit + time)
            && chance.is_none_or(|chance| rng.f64() < chance)
    }
}

/// Why a detach or a stop does not end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hang {
    UntilForced,
    UntilHealed,
}

impl World {
    pub fn faults_for(&mut self, call: &Call) -> Vec<Fault> {
        self.rules.iter_mut().filter_map(|rule| rule.hits(call, &mut self.rng).then_some(rule.fault)).collect()
    }
}

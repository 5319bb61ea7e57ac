//! What a run knows of an instance, and has done to it.

use crate::model::{InstanceRecord, Journal, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// Its launch time, which EC2 renews at every start.
    pub launched: Time,
    /// How far its clock is ahead of ours, in milliseconds.
    pub clock_skew: i64,
    /// The boot id in its agent's latest answer since it last started.
    pub boot: Option<String>,
    pub health: HostHealth,
    /// Set from its agent's first missed answer until its next answer.
    pub silence: Option<Silence>,
    /// How many changing commands may have reached it.
    pub commands_sent: u32,
    /// A command from before the run started over could still act on it.
    pub needs_fence: bool,
    pub progress: GuestProgress,
    pub journal: Journal,
    /// Its fstab no longer asks for the volumes that leave it.
    pub boots_without_volumes: bool,
    pub power: PowerChange,
    /// When we last asked EC2 to start it.
    pub start_asked: Option<Time>,
    pub start_error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HostHealth {
    #[default]
    Ok,
    /// Auto Scaling or Spot is ending it. Only Spot sets a deadline.
    Terminating { deadline: Option<Time> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    pub since: Time,
    pub last_miss: Time,
    pub misses: u32,
    /// As a clause.
    pub why: String,
}

/// How far a guest is with its orders for the current direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GuestProgress {
    #[default]
    Unfinished,
    /// It has tried to open the LVM, RAID or LUKS on a disk that nobody had seen before.
    LayersOpened,
    Finished,
}

/// What the run may have done to an instance's power.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PowerChange {
    #[default]
    None,
    /// We stopped it, and have not seen it run since.
    Stopped,
    /// It was stopped when the run began, and we started it.
    Woken,
    /// We started it and then stopped it again.
    WokenAndStopped,
}

impl Host {
    pub fn is_terminating(&self) -> bool {
        matches!(self.health, HostHealth::Terminating { .. })
    }

    pub fn has_finished(&self) -> bool {
        self.progress == GuestProgress::Finished
    }

    pub fn was_commanded(&self) -> bool {
        self.commands_sent > 0
    }

    pub fn is_stopped_by_us(&self) -> bool {
        matches!(self.power, PowerChange::Stopped | PowerChange::WokenAndStopped)
    }

    pub fn was_woken(&self) -> bool {
        matches!(self.power, PowerChange::Woken | PowerChange::WokenAndStopped)
    }

    pub fn note_stop(&mut self) {
        self.power = if self.was_woken() { PowerChange::WokenAndStopped } else { PowerChange::Stopped };
    }

    pub fn note_running(&mut self) {
        self.power = if self.was_woken() { PowerChange::Woken } else { PowerChange::None };
    }

    /// It has been started since it was last seen.
    pub fn note_launch(&mut self, launched: Time) {
        self.launched = launched;
        self.boot = None;
        self.note_running();
    }

    pub fn note_record(&mut self, record: &InstanceRecord) {
        if let Some(dying) = record.dying.as_ref().filter(|dying| dying.launched == self.launched) {
            self.health = HostHealth::Terminating { deadline: dying.deadline };
        }
    }

    /// A moment of ours, by its clock.
    pub fn local_time(&self, time: Time) -> Time {
        Time(time.0.saturating_add_signed(self.clock_skew))
    }
}

//! Starting, stopping and terminating.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::error::{Answer, ApiError, refuse};
use super::faults::{Fault, Hang};
use super::instances::{Spot, State};
use super::{World, arn};
use crate::guest::Power;

const SPOT_NOTICE: Duration = Duration::from_secs(120);
const USER_SHUTDOWN: &str = "Client.UserInitiatedShutdown";

#[derive(Clone, Copy)]
pub enum Transition {
    Start {
        at: SystemTime,
        falls_back: bool,
    },
    /// A stop or a termination. It ends no earlier than `at`, once the guest is off or has had until `cut_at`.
    Halt {
        at: SystemTime,
        cut_at: SystemTime,
    },
    Hung(Hang),
}

#[derive(Clone, Copy, Default)]
pub struct StopOptions {
    pub force: bool,
    pub skip_shutdown: bool,
    pub hibernate: bool,
}

impl World {
    fn set_state(&mut self, id: &str, state: State, reason: Option<&'static str>) {
        let now = self.now;
        let view = self.instance_mut(id).view.edit(now);
        (view.state, view.since, view.reason) = (state, now, reason);
        if state == State::Pending {
            view.launch_time = now;
        }
        let detail = json!({"instance-id": id, "state": state.name()});
        self.emit(
            "aws.ec2",
            "EC2 Instance State-change Notification",
            &[arn("ec2", &format!("instance/{id}"))],
            detail,
        );
    }

    pub fn start_instance(&mut self, id: &str, faults: &[Fault]) -> Answer<()> {
        let instance = self.instance(id)?;
        match instance.state() {
            State::Pending | State::Running => return Ok(()),
            State::Stopped => {}
            _ => return wrong_state(id, "started"),
        }
        let root = &instance.spec.root.device;
        if !self.attachments_of(id).iter().any(|(_, attachment)| attachment.root && attachment.state == "attached") {
            let why = format!("Instance does not have a volume attached at root ({root})");
            return refuse("InvalidParameterValue", format!("Invalid value '{id}' for instanceId. {why}"));
        }
        if faults.contains(&Fault::NoCapacity) {
            return Err(no_capacity());
        }
        self.begin_start(id, faults.contains(&Fault::StartFallsBack));
        Ok(())
    }

    pub(super) fn begin_start(&mut self, id: &str, falls_back: bool) {
        let at = self.alarm_after(|latencies| &latencies.start);
        self.instance_mut(id).transition = Some(Transition::Start { at, falls_back });
        self.set_state(id, State::Pending, None);
    }

    pub fn stop_instance(&mut self, id: &str, options: StopOptions, faults: &[Fault]) -> Answer<()> {
        let instance = self.instance(id)?;
        if instance.spec.stop_protected {
            let advice = "Modify its 'disableApiStop' instance attribute and try again.";
            return refuse("OperationNotPermitted", format!("The instance '{id}' may not be stopped. {advice}"));
        }
        if instance.spec.spot == Some(Spot::OneTime) {
            let why = "it is associated with a one-time Spot Instance request";
            return refuse("UnsupportedOperation", format!("You can't stop the Spot Instance '{id}' because {why}."));
        }
        if options.hibernate && !instance.spec.can_hibernate {
            return refuse("UnsupportedHibernationConfiguration", format!("Hibernation is not enabled for '{id}'."));
        }
        let hang = faults.iter().find_map(|fault| match fault {
            Fault::HungStop if !options.force => Some(Hang::UntilForced),
            Fault::StuckStop => Some(Hang::UntilHealed),
            _ => None,
        });
        match (instance.state(), instance.transition, hang) {
            (State::Running, _, Some(hang)) => {
                self.instance_mut(id).transition = Some(Transition::Hung(hang));
                self.set_state(id, State::Stopping, Some(USER_SHUTDOWN));
            }
            (State::Running, ..) if options.hibernate => self.hibernate(id),
            (State::Running, ..) => {
                self.set_state(id, State::Stopping, Some(USER_SHUTDOWN));
                self.halt(id, options);
            }
            (State::Stopping, Some(Transition::Hung(Hang::UntilHealed)), _) => {}
            (State::Stopping, Some(Transition::Hung(Hang::UntilForced)), _) if options.force => {
                self.halt(id, StopOptions { skip_shutdown: true, ..options });
            }
            (State::Stopping, ..) if options.force => self.halt(id, options),
            (State::Stopping | State::Stopped, ..) => {}
            _ => return wrong_state(id, "stopped"),
        }
        Ok(())
    }

    /// The guest is frozen as it is, with its file systems mounted.
    pub fn hibernate(&mut self, id: &str) {
        let at = self.alarm_after(|latencies| &latencies.stop);
        let instance = self.instance_mut(id);
        (instance.hibernated, instance.transition) = (true, Some(Transition::Halt { at, cut_at: at }));
        self.set_state(id, State::Stopping, Some("Client.UserInitiatedHibernate"));
    }

    pub fn terminate_instance(&mut self, id: &str, skip_shutdown: bool) {
        let instance = &self.instances[id];
        let (ending, skip_shutdown) = (instance.state().is_ending(), skip_shutdown || instance.hibernated);
        if !ending {
            self.set_state(id, State::ShuttingDown, Some(USER_SHUTDOWN));
            self.halt(id, StopOptions { skip_shutdown, ..StopOptions::default() });
        }
    }

    pub fn reboot_instance(&mut self, id: &str) -> Answer<()> {
        if self.instance(id)?.state() != State::Running {
            return refuse("IncorrectState", format!("Cannot reboot instance {id} that is not running."));
        }
        let instance = self.instance_mut(id);
        instance.guest.reboot();
        instance.agent.answers_from = None;
        Ok(())
    }

    pub(super) fn halt(&mut self, id: &str, options: StopOptions) {
        let at = self.alarm_after(|latencies| &latencies.stop);
        let cut_at = if options.force { at } else { self.alarm(self.latencies.grace) };
        if options.skip_shutdown {
            self.cut_power(id);
        } else {
            self.instance_mut(id).guest.shut_down();
        }
        self.instance_mut(id).transition = Some(Transition::Halt { at, cut_at });
    }

    fn cut_power(&mut self, id: &str) {
        self.judge_power_cut(id);
        let instance = self.instance_mut(id);
        instance.guest.cut_power();
        instance.hibernated = false;
    }

    /// Gives the Spot warning. The power is cut when the notice runs out, which is the worst that can happen.
    pub fn reclaim(&mut self, id: &str, action: &str) {
        let resource = format!("arn:aws:ec2:{}:instance/{id}", self.instances[id].spec.zone);
        let detail = json!({"instance-id": id, "instance-action": action});
        self.emit("aws.ec2", "EC2 Spot Instance Interruption Warning", &[resource], detail);
        let state = match action {
            "hibernate" => return self.hibernate(id),
            "stop" => State::Stopping,
            "terminate" => State::ShuttingDown,
            _ => panic!("{action} is no Spot instance action"),
        };
        let at = self.alarm(SPOT_NOTICE);
        self.instance_mut(id).reclaim = Some((at, state));
    }

    pub(super) fn settle_power(&mut self) {
        let busy = self.instances.iter().filter(|(_, it)| it.transition.is_some() || it.reclaim.is_some());
        for id in busy.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let now = self.now;
            if let Some((_, state)) = self.instance_mut(&id).reclaim.take_if(|(at, _)| *at <= now) {
                self.finish_reclaim(&id, state);
            }
            match self.instances[&id].transition {
                Some(Transition::Start { at, falls_back }) if at <= now => self.finish_start(&id, falls_back),
                Some(Transition::Halt { at, cut_at }) if at <= now => self.finish_halt(&id, cut_at),
                _ => {}
            }
        }
    }

    fn finish_reclaim(&mut self, id: &str, next: State) {
        let reason = match (self.instances[id].state(), next) {
            (State::Terminated, _) | (State::Stopped, State::Stopping) => return,
            (State::ShuttingDown, _) => return self.cut_power(id),
            (_, State::Stopping) => "Server.SpotInstanceShutdown",
            _ => "Server.SpotInstanceTermination",
        };
        self.set_state(id, next, Some(reason));
        self.halt(id, StopOptions { skip_shutdown: true, ..StopOptions::default() });
    }

    fn finish_start(&mut self, id: &str, falls_back: bool) {
        self.instance_mut(id).transition = None;
        if !self.attachments_of(id).iter().all(|(volume, _)| self.can_decrypt(volume)) {
            self.set_state(id, State::Stopped, Some("Client.InvalidKMSKey.InvalidState"));
        } else if falls_back {
            self.set_state(id, State::Stopped, Some("Server.InternalError"));
        } else {
            let instance = self.instance_mut(id);
            if !std::mem::take(&mut instance.hibernated) {
                instance.guest.power_on();
            }
            self.set_state(id, State::Running, None);
        }
    }

    fn finish_halt(&mut self, id: &str, cut_at: SystemTime) {
        let instance = self.instance_mut(id);
        if !instance.hibernated && instance.guest.power() != Power::Off {
            if self.now < cut_at {
                return;
            }
            self.cut_power(id);
        }
        let instance = self.instance_mut(id);
        instance.transition = None;
        let reason = instance.view.latest().reason;
        if instance.state() == State::Stopping {
            self.set_state(id, State::Stopped, reason);
        } else {
            self.set_state(id, State::Terminated, reason);
            self.let_go_of_volumes(id);
        }
    }

    pub(super) fn heal_stops(&mut self) {
        let hung = self.instances.iter().filter(|(_, it)| matches!(it.transition, Some(Transition::Hung(_))));
        for id in hung.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.halt(&id, StopOptions::default());
        }
    }
}

pub fn no_capacity() -> ApiError {
    ApiError::new("InsufficientInstanceCapacity", "Insufficient capacity.").status(500)
}

fn wrong_state(id: &str, verb: &str) -> Answer<()> {
    refuse("IncorrectInstanceState", format!("The instance '{id}' is not in a state from which it can be {verb}."))
}

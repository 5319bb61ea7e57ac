//! How a recovery takes over another run's handoff.

use super::{Event, GuestProgress, Handoff, Host, Run, Transfer};
use crate::model::{Code, InstanceId, MoveRequest, Recovery, Remedy, Time, add_new};

impl Run {
    /// Goes on with another run's handoff, as a recovery.
    pub fn take_over(&mut self, old: &Run, recovery: &Recovery, now: Time) {
        let inherited = match (recovery.way, &old.handoff.accepting) {
            (Remedy::Auto, _) | (_, None) => &old.handoff,
            (_, Some(earlier)) => earlier,
        };
        self.handoff = inherited.clone();
        let handoff = &mut self.handoff;
        handoff.limits.rung = recovery.escalate.unwrap_or(handoff.limits.rung);
        // An automatic job that had not begun is found due again, and its lifecycle hooks stay open for that run.
        let begun = handoff.is_fixed() && (handoff.is_touched() || recovery.way != Remedy::Auto);
        if !begun || old.report.is_some() {
            handoff.auto_job = None;
        }
        match recovery.way {
            Remedy::Auto => {
                self.reasons.clone_from(&old.reasons);
                let message = format!("The run {} was interrupted in its {} step.", old.id(), old.step);
                self.reasons.push(Code::Interrupted.because(message));
            }
            // A person may have changed anything since.
            Remedy::Back | Remedy::Forward => {
                handoff.transfers.iter_mut().for_each(|transfer| transfer.expected = None);
                handoff.hosts.values_mut().for_each(|host| host.progress = GuestProgress::Unfinished);
            }
            Remedy::Accept => *handoff = accepting(inherited),
        }
        self.on(Event::Recover(recovery.way), now);
        self.enter(self.due_step(), now);
    }

    /// Ends as another recovery has, which did what this one was asked to.
    pub fn conclude_as(&mut self, other: &Run, now: Time) {
        self.handoff = Handoff { auto_job: None, accepting: None, ..other.handoff.clone() };
        self.history.clone_from(&other.history);
        add_new(&mut self.warnings, other.reasons.iter().chain(&other.warnings).cloned());
        self.on(Event::AlreadyRecovered, now);
        self.enter(self.due_step(), now);
    }
}

/// A handoff that only learns how an earlier one's volumes are used now, and fences that one's guests.
fn accepting(earlier: &Handoff) -> Handoff {
    let as_is = |transfer: &Transfer| Transfer {
        as_is: true,
        ..Transfer::new(MoveRequest::new(transfer.volume().clone(), None))
    };
    let to_fence =
        |(id, host): (&InstanceId, &Host)| (id.clone(), Host { needs_fence: host.was_commanded(), ..Host::default() });
    Handoff {
        course: earlier.course,
        transfers: earlier.transfers.iter().map(as_is).collect(),
        hosts: earlier.hosts.iter().map(to_fence).collect(),
        replacements: earlier.replacements.clone(),
        accepting: Some(Box::new(earlier.clone())),
        ..Handoff::default()
    }
}

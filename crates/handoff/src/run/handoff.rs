//! The part of a run that a recovery takes over: its course, where each volume started and is to go, and what has been
//! done to each instance.

use std::collections::{BTreeMap, BTreeSet};

use super::replacement::Replacement;
use super::{Commitment, Course, Goal, Host, Member, Neighbours};
use crate::model::{
    Attachment, AutoJob, Device, Formatting, HookResult, InstanceId, Layout, Leases, Limits, Link, MoveRequest, Orders,
    Outcome, ReleaseKind, Rung, Sighting, Time, Volume, VolumeId,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handoff {
    pub(super) course: Course,
    pub transfers: Vec<Transfer>,
    pub hosts: BTreeMap<InstanceId, Host>,
    pub replacements: Vec<Replacement>,
    pub limits: Limits,
    pub auto_job: Option<AutoJob>,
    pub owner: Option<String>,
    pub standby_check: StandbyCheck,
    pub neighbours: Neighbours,
    pub trial: Trial,
    pub outage_from: Option<Time>,
    pub outage_to: Option<Time>,
    /// During `recover --accept`, the handoff that it closes. That one still needs recovery if this one fails.
    pub(super) accepting: Option<Box<Handoff>>,
}

/// Whether a standby has been checked against its group's layouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StandbyCheck {
    #[default]
    Due,
    /// It is fit, and its services are being guarded.
    Guarding,
    Passed,
    /// An earlier run found it unfit. Its hook is held for a while, so that its group launches ever more slowly.
    Rejected,
}

/// What a claim knows about its standby.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trial {
    /// For each kind of set that it was checked against: whether it could serve that.
    pub kinds: Option<BTreeMap<String, bool>>,
    /// How many launches of its Auto Scaling group have failed in a row.
    pub earlier_rejections: u32,
    /// A person has been told of a failure like the one that this run may have.
    pub is_old_news: bool,
}

/// One volume's start and goal.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    /// With the defaults from the volume's tags.
    pub request: MoveRequest,
    /// Only learn how it is used, and change nothing about that.
    pub as_is: bool,
    pub source_attachment: Option<Attachment>,
    pub source_layout: Layout,
    /// The source had it mounted read-only, for a rescue.
    pub was_rescue: bool,
    pub goal: Layout,
    /// Device names for the target, best first.
    pub names: Vec<Device>,
    /// What to make of it, should it prove blank.
    pub format: Option<Formatting>,
    pub held_data: bool,
    pub release: Option<ReleaseKind>,
    /// Its last release was not clean, and its journal has not been replayed since.
    pub unchecked: bool,
    pub expected: Option<Sighting>,
    /// Its last attachment that was seen for certain.
    pub now: Option<Attachment>,
    /// Someone has deleted it during the run.
    pub deleted: bool,
    pub member: Member,
}

impl Transfer {
    pub fn new(request: MoveRequest) -> Self {
        Self {
            request,
            as_is: false,
            source_attachment: None,
            source_layout: Layout::default(),
            was_rescue: false,
            goal: Layout::default(),
            names: Vec::new(),
            format: None,
            held_data: false,
            release: None,
            unchecked: false,
            expected: None,
            now: None,
            deleted: false,
            member: Member::default(),
        }
    }

    pub fn volume(&self) -> &VolumeId {
        &self.request.volume
    }

    pub fn source(&self) -> Option<&InstanceId> {
        self.source_attachment.as_ref().map(|at| &at.instance)
    }

    pub fn target(&self) -> Option<&InstanceId> {
        self.request.to.0.as_ref()
    }

    pub fn place(&self) -> Option<&InstanceId> {
        self.now.as_ref().map(|at| &at.instance)
    }

    /// Whether its source has it mounted as it is meant to be used, and not for a rescue or a look.
    pub fn shows_usual_layout(&self) -> bool {
        !self.source_layout.mounts.is_empty() && !self.was_rescue && !self.member.was_on_view
    }

    /// Whether it can stay where it is, if that is `place`. A restore replaces the volume even on its own instance.
    pub fn stays_at(&self, place: Option<&InstanceId>) -> bool {
        place == self.target() && self.request.snapshot.is_none()
    }
}

impl Handoff {
    /// One that has not begun, to try out the checks or the planner on.
    pub fn of(transfers: Vec<Transfer>, instances: impl IntoIterator<Item = InstanceId>) -> Self {
        Self { transfers, hosts: instances.into_iter().map(|id| (id, Host::default())).collect(), ..Self::default() }
    }

    pub fn course(&self) -> Course {
        self.course
    }

    pub fn is_going_back(&self) -> bool {
        self.course.is_going_back()
    }

    pub fn is_fixed(&self) -> bool {
        self.course.goal == Goal::Fixed
    }

    /// The volumes, the instances and the goal are still to be settled.
    pub fn is_choosing(&self) -> bool {
        !self.is_fixed() && !self.is_going_back()
    }

    /// It was called off during its preparations, so no volume has to go back.
    pub fn only_undoes_preparations(&self) -> bool {
        !self.is_fixed() && self.is_going_back()
    }

    pub fn is_touched(&self) -> bool {
        self.course.commitment > Commitment::Untouched
    }

    /// Whether a failure now would be followed by a rollback.
    pub fn can_roll_back(&self) -> bool {
        let irreversible = matches!(self.course.commitment, Commitment::Irreversible(_));
        !self.is_going_back() && !irreversible && !self.copy_may_be_written()
    }

    pub fn evacuates(&self) -> bool {
        matches!(self.auto_job, Some(AutoJob::Evacuate { .. }))
    }

    /// Whether it is a `recover --accept`.
    pub fn accepts(&self) -> bool {
        self.accepting.is_some()
    }

    pub fn claims(&self) -> bool {
        matches!(self.auto_job, Some(AutoJob::Claim { .. }))
    }

    /// How its lifecycle hooks are completed. With `None` they are left for a later run, which holds them.
    pub fn hook_result(&self, outcome: Outcome) -> Option<HookResult> {
        match self.standby_check {
            StandbyCheck::Rejected => Some(HookResult::Abandon),
            _ if !self.rejects(outcome) => Some(HookResult::Continue),
            _ if self.trial.earlier_rejections == 0 => Some(HookResult::Abandon),
            _ => None,
        }
    }

    /// A standby that is stuck may have the volume mounted, and is kept for a person to look at.
    pub fn rejects(&self, outcome: Outcome) -> bool {
        self.claims() && matches!(outcome, Outcome::Refused | Outcome::RolledBack)
    }

    pub fn is_terminating(&self, instance: &InstanceId) -> bool {
        self.hosts.get(instance).is_some_and(Host::is_terminating)
    }

    pub fn was_commanded(&self, instance: &InstanceId) -> bool {
        self.hosts.get(instance).is_some_and(Host::was_commanded)
    }

    /// Whatever runs on a terminating instance is about to be killed anyway. An evacuation's rung is as its tags say.
    pub fn rung_on(&self, instance: &InstanceId) -> Rung {
        if self.is_terminating(instance) && !self.evacuates() {
            self.limits.rung.max(Rung::Processes)
        } else {
            self.limits.rung
        }
    }

    pub fn volumes(&self) -> BTreeSet<VolumeId> {
        self.transfers.iter().map(|transfer| transfer.volume().clone()).collect()
    }

    pub fn instances(&self) -> BTreeSet<InstanceId> {
        self.hosts.keys().cloned().collect()
    }

    pub fn resources(&self) -> Leases {
        Leases { volumes: self.volumes(), instances: self.instances() }
    }

    pub fn host(&mut self, id: &InstanceId) -> &mut Host {
        self.hosts.entry(id.clone()).or_default()
    }

    pub fn transfer(&self, volume: &VolumeId) -> Option<&Transfer> {
        self.transfers.iter().find(|transfer| transfer.volume() == volume)
    }

    pub fn transfer_mut(&mut self, volume: &VolumeId) -> &mut Transfer {
        let found = self.transfers.iter_mut().find(|transfer| transfer.volume() == volume);
        found.expect("a plan names only its run's volumes")
    }

    pub fn transfers_mut<'a>(&'a mut self, volumes: &'a [VolumeId]) -> impl Iterator<Item = &'a mut Transfer> {
        self.transfers.iter_mut().filter(|transfer| volumes.contains(transfer.volume()))
    }

    /// The volumes that started on an instance.
    pub fn coming_from<'a>(&'a self, instance: &'a InstanceId) -> impl Iterator<Item = &'a Transfer> {
        self.transfers.iter().filter(move |transfer| transfer.source() == Some(instance))
    }

    pub fn is_source(&self, instance: &InstanceId) -> bool {
        self.coming_from(instance).next().is_some()
    }

    /// Where a volume is to end, in the current direction.
    pub fn destination<'a>(&self, transfer: &'a Transfer) -> Option<&'a InstanceId> {
        if self.is_going_back() { transfer.source() } else { transfer.target() }
    }

    pub fn bound_for<'a>(&'a self, instance: &'a InstanceId) -> impl Iterator<Item = &'a Transfer> {
        self.transfers.iter().filter(move |transfer| self.destination(transfer) == Some(instance))
    }

    pub fn is_destination(&self, instance: &InstanceId) -> bool {
        self.bound_for(instance).next().is_some()
    }

    /// Whether this attachment is already the one that the current direction ends with.
    pub fn leaves_in_place(&self, transfer: &Transfer, at: &Attachment) -> bool {
        let here = Some(&at.instance);
        let arrived = if self.is_going_back() { transfer.source() == here } else { transfer.stays_at(here) };
        arrived && at.link == Link::Attached
    }

    /// How a volume is to be used at the end of the current direction.
    pub fn layout<'a>(&self, transfer: &'a Transfer) -> &'a Layout {
        if self.is_going_back() { &transfer.source_layout } else { &transfer.goal }
    }

    /// The device name that a volume should get, in the current direction.
    pub fn wanted_device<'a>(&self, transfer: &'a Transfer) -> Option<&'a Device> {
        if self.is_going_back() {
            transfer.source_attachment.as_ref().map(|at| &at.device)
        } else {
            transfer.request.device.as_ref()
        }
    }

    /// Records where a volume has been seen for certain.
    pub fn note_attachment(&mut self, volume: &VolumeId, at: Option<&Attachment>) {
        self.transfer_mut(volume).now = at.cloned();
        if at.is_some_and(|at| at.link == Link::Attached)
            && let Some(replacement) = self.replacement_mut(volume)
        {
            replacement.unproven_attachment = true;
        }
    }

    /// Records where EC2 shows the volumes, since a detach or an attach may have ended while the run was not looking.
    pub fn note_volumes(&mut self, volumes: &BTreeMap<VolumeId, Volume>) {
        for id in self.volumes() {
            let volume = volumes.get(&id).filter(|volume| !volume.is_deleted());
            self.note_attachment(&id, volume.and_then(|volume| volume.attachment.as_ref()));
            // A fixed goal shows that it once existed.
            self.transfer_mut(&id).deleted = volume.is_none() && self.is_fixed();
        }
    }

    /// Records that a guest has answered. If it has booted since its last answer, its fstab may have mounted anything.
    pub fn note_answer(&mut self, instance: &InstanceId, boot: &str) {
        let host = self.host(instance);
        host.silence = None;
        if host.boot.replace(boot.to_owned()).as_deref() != Some(boot) {
            self.new_volumes_on(instance).for_each(|replacement| replacement.possible_writers += 1);
        }
    }

    /// The replacement whose new volume this is.
    pub fn replacement_mut(&mut self, volume: &VolumeId) -> Option<&mut Replacement> {
        self.replacements.iter_mut().find(|replacement| replacement.id() == Some(volume))
    }

    pub fn is_new_volume(&self, volume: &VolumeId) -> bool {
        self.replacements.iter().any(|replacement| replacement.id() == Some(volume))
    }

    pub fn awaits_new_volume(&self, instance: &InstanceId) -> bool {
        self.replacements.iter().any(|replacement| replacement.is_pending() && replacement.target == *instance)
    }

    pub fn pending_replacements(&mut self) -> impl Iterator<Item = &mut Replacement> {
        self.replacements.iter_mut().filter(|replacement| replacement.is_pending())
    }

    /// Those whose new volumes an instance may have within reach.
    pub fn new_volumes_on<'a>(&'a mut self, instance: &'a InstanceId) -> impl Iterator<Item = &'a mut Replacement> {
        let all = self.replacements.iter_mut();
        all.filter(move |replacement| replacement.unproven_attachment && replacement.target == *instance)
    }

    /// Those whose new volumes the orders mount writable.
    pub fn new_volumes_mounted_by<'a>(
        &'a mut self,
        orders: &Orders,
    ) -> impl Iterator<Item = &'a mut Replacement> + use<'a> {
        let writable = orders.mount.iter().filter(|mounting| !mounting.read_only);
        let volumes: Vec<VolumeId> =
            writable.filter_map(|mounting| mounting.mount.filesystem()).flat_map(|fs| fs.volumes.clone()).collect();
        self.replacements.iter_mut().filter(move |replacement| replacement.id().is_some_and(|id| volumes.contains(id)))
    }

    /// Going back would lose what has been written to a copy. A restored volume does not count: the data that matters
    /// is still on its original.
    pub fn copy_may_be_written(&self) -> bool {
        let mut wanted = self.replacements.iter().filter(|replacement| !replacement.is_abandoned());
        wanted.any(|replacement| replacement.is_copy() && replacement.possible_writers > 0)
    }

    /// The way forward would use a new volume that was given up.
    pub fn copy_abandoned(&self) -> bool {
        self.replacements.iter().any(|replacement| replacement.is_placed() && replacement.is_abandoned())
    }
}

//! The guards on a target that are for other volumes than those which arrive.

use super::{Target, localized};
use crate::linux::orders;
use crate::model::tags::STANDBY;
use crate::model::{Code, Guard, GuardChange, Layout, MountPoint, add_new, list};
use crate::run::Transfer;

impl Target<'_> {
    /// Removes the guards that would keep the layout's services from starting: those for a volume that this one
    /// replaces, and those for other sets, where the set is known to be all that the service needs.
    pub(super) fn retire_guards(&mut self, transfer: &Transfer, layout: &Layout) {
        let (handoff, facts, instance) = (self.view.handoff, self.facts, self.instance);
        let outgoing = handoff.transfers.iter().filter(|other| self.leaving.contains(other.volume()));
        // The release will have written these.
        let fresh: Vec<Guard> = outgoing
            .flat_map(|other| orders::guards(other.volume(), &other.source_layout, facts))
            .map(|change| change.guard)
            .collect();
        let arriving: Vec<Layout> = handoff.bound_for(instance).map(|other| localized(&other.goal, facts)).collect();
        let gets_a_mount =
            |path: &MountPoint| arriving.iter().flat_map(|layout| &layout.mounts).any(|mount| mount.path == *path);
        let seen = self.view.cloud.instances.get(instance);
        let is_whole = self.is_known_whole(transfer);
        for guard in fresh.iter().chain(&facts.guards).filter(|guard| layout.units().any(|unit| *unit == guard.unit)) {
            let Guard { unit, volume, paths } = guard;
            let is_here = seen.is_some_and(|seen| seen.attachment(volume).is_some()) && !self.leaving.contains(volume);
            let is_covered = paths.iter().all(gets_a_mount);
            if handoff.bound_for(instance).any(|other| other.volume() == volume) || (is_here && !is_covered) {
                continue;
            }
            if is_covered || is_whole || self.leaving.contains(volume) {
                add_new(&mut self.orders.guards, [GuardChange::removing(guard)]);
            } else {
                let message = format!(
                    "On {instance}, {unit} is guarded for {volume} at {}, and could not start without it. Move a volume there too. If it no longer needs one, run: ebs-handoff unenroll {volume}",
                    list(paths)
                );
                self.found.refuse(Code::StaleGuard, message);
            }
        }
    }

    /// Whether the volume's set is known to be all that its services need.
    fn is_known_whole(&self, transfer: &Transfer) -> bool {
        let (handoff, member) = (self.view.handoff, &transfer.member);
        let mut mates = handoff.bound_for(self.instance).filter(|other| member.set.contains(other.volume()));
        let was_serving = member.was_serving || mates.any(|mate| mate.member.was_serving);
        let tags = self.view.cloud.instances.get(self.instance).map(|instance| &instance.tags);
        let is_standby = tags.is_some_and(|tags| tags.get(&STANDBY) == Some(true));
        let is_standbys_own = is_standby && self.view.records.volume(transfer.volume()).trusted;
        handoff.claims() || handoff.is_fixed() || was_serving || is_standbys_own
    }
}

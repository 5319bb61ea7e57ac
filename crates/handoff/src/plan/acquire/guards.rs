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
        let is_covered =
            |path: &MountPoint| arriving.iter().flat_map(|layout| &layout.mounts).any(|mount| mount.path == *path);
        let seen = self.view.cloud.instances.get(instance);
        let is_standby = seen.is_some_and(|seen| seen.tags.get(&STANDBY) == Some(true));
        let mut beside = handoff.bound_for(instance).filter(|other| transfer.member.set.contains(other.volume()));
        let is_whole = handoff.claims()
            || handoff.is_fixed()
            || transfer.member.was_serving
            || (is_standby && self.view.records.volume(transfer.volume()).trusted)
            || beside.any(|other| other.member.was_serving);
        for guard in fresh.iter().chain(&facts.guards).filter(|guard| layout.units().any(|unit| *unit == guard.unit)) {
            let Guard { unit, volume, paths } = guard;
            let is_here = seen.is_some_and(|seen| seen.attachment(volume).is_some()) && !self.leaving.contains(volume);
            let is_covered = paths.iter().all(is_covered);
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
}

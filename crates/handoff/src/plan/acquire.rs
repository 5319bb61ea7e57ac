//! The orders by which a target puts volumes into service, and the checks that they can be carried out.

use super::View;
use crate::linux::orders;
use crate::linux::rules::{controls_host, is_shared};
use crate::model::{
    Account, Code, Content, Entry, Facts, Filesystem, Findings, InstanceId, Layout, Mount, Mounting, Orders, Origin,
    Service, Unit, VolumeId, add_new, list,
};
use crate::protocol::fstab;
use crate::run::Transfer;

mod guards;

/// One target, as it will be once its outgoing volumes have left.
pub struct Target<'a> {
    view: View<'a>,
    instance: &'a InstanceId,
    facts: &'a Facts,
    leaving: &'a [VolumeId],
    found: &'a mut Findings,
    pub orders: Orders,
    /// The orders are not whole until the guest has looked at a disk that it does not have yet.
    pub incomplete: bool,
    /// The volumes that the orders need.
    pub volumes: Vec<VolumeId>,
}

/// How much there is to do for a volume's services.
#[derive(Clone, Copy, PartialEq)]
enum Work {
    /// A mount is missing, so they are stopped for it and then started.
    Mount,
    /// Earlier orders were cut off, so they are started and watched again.
    Repeat,
    StartWhatIsDown,
}

/// A goal with its paths and units under the names that they have on the target.
pub fn localized(goal: &Layout, facts: &Facts) -> Layout {
    let mut layout = goal.clone();
    for mount in &mut layout.mounts {
        mount.path = facts.real_path(&mount.path);
        if let Content::Bind { source } = &mut mount.content {
            let parent = goal.mounts.iter().rfind(|parent| !parent.is_bind() && source.is_within(&parent.path));
            if let Some(parent) = parent {
                *source = source.rebased(&parent.path, &facts.real_path(&parent.path));
            }
        }
    }
    for service in &mut layout.services {
        service.unit = facts.real_name(&service.unit);
    }
    layout
}

impl<'a> Target<'a> {
    pub fn new(
        view: View<'a>,
        instance: &'a InstanceId,
        facts: &'a Facts,
        leaving: &'a [VolumeId],
        found: &'a mut Findings,
    ) -> Self {
        Self {
            view,
            instance,
            facts,
            leaving,
            found,
            orders: Orders::default(),
            incomplete: false,
            volumes: Vec::new(),
        }
    }

    /// Adds the orders for one volume.
    pub fn take(&mut self, transfer: &Transfer) {
        let (facts, volume) = (self.facts, transfer.volume());
        let layout = localized(&transfer.goal, facts);
        let stays = self.view.cloud.place(volume) == Some(self.instance) && !self.leaving.contains(volume);
        let mounted = |mount: &Mount| stays && facts.mounts_of(volume).any(|live| live.path == mount.path);
        let wanted =
            |mount: &Mount| !(mount.idle && mount.options.has("noauto") && !mount.options.has("x-systemd.automount"));
        let mounts_missing = layout.mounts.iter().any(|mount| wanted(mount) && !mounted(mount));
        let down = |service: &Service| (service.ran || service.named) && !facts.is_active(&service.unit);
        let half_done =
            self.view.handoff.hosts.get(self.instance).is_some_and(|host| host.was_commanded() && !host.has_finished());
        let work = if mounts_missing {
            Work::Mount
        } else if half_done {
            Work::Repeat
        } else {
            Work::StartWhatIsDown
        };
        if stays && work == Work::StartWhatIsDown && !layout.services.iter().any(down) {
            return;
        }
        self.volumes.push(volume.clone());
        self.check_tools(transfer, &layout);
        for mount in &layout.mounts {
            if !mounted(mount) {
                self.check_path(transfer, mount);
            }
            let Some(mount) =
                self.configure_mount(transfer, mount, stays).filter(|mount| wanted(mount) && !mounted(mount))
            else {
                continue;
            };
            let read_only = transfer.request.read_only;
            let check = transfer.unchecked && !read_only && !mount.is_bind();
            self.orders.mount.push(Mounting { mount, check, read_only });
        }
        if stays && !transfer.request.read_only {
            let elsewhere = |entry: &&Entry| layout.mounts.iter().all(|mount| mount.path != entry.path);
            for entry in facts
                .entries
                .iter()
                .filter(|entry| facts.lies_on(&entry.fs, std::slice::from_ref(volume)))
                .filter(elsewhere)
            {
                orders::remove(&mut self.orders, entry);
            }
        }
        let format = transfer.format.iter().filter(|format| layout.filesystems().any(|fs| fs.uuid == format.uuid));
        self.orders.format.extend(format.cloned());
        self.orders.guards.extend(orders::guards(transfer.volume(), &layout, facts));
        self.retire_guards(transfer, &layout);
        for service in &layout.services {
            self.serve(volume, service, work);
        }
    }

    fn check_tools(&mut self, transfer: &Transfer, layout: &Layout) {
        let formats = transfer.format.iter().map(|format| format!("mkfs.{}", format.kind));
        for need in layout.filesystems().map(|fs| fs.kind.clone()).chain(layout.needs.iter().cloned()).chain(formats) {
            if let Some(why) = self.facts.lacks.get(&need) {
                let message = format!("{} cannot open {}, which needs {need}: {why}", self.instance, transfer.volume());
                self.found.refuse(Code::TargetLacks, message);
            }
        }
    }

    fn check_path(&mut self, transfer: &Transfer, mount: &Mount) {
        let (facts, instance, volume, path) = (self.facts, self.instance, transfer.volume(), &mount.path);
        if controls_host(path) {
            let message = format!(
                "{volume} may not be mounted at {path} on {instance}: its files would control the host. Choose another mount point."
            );
            self.found.refuse(Code::MountForbidden, message);
        }
        let Some(fact) = facts.paths.get(path) else { return };
        let staying = facts.mounts.iter().filter(|live| !facts.lies_on(&live.fs, self.leaving)).map(|live| &live.path);
        let hidden: Vec<_> =
            staying.filter(|other| *other != path && other.is_within(path)).chain(&fact.below).collect();
        let inside_leaving =
            facts.mounts.iter().any(|live| facts.lies_on(&live.fs, self.leaving) && path.is_within(&live.path));
        let obstacle = match &fact.mounted {
            Some(source) if !facts.lies_on(&fact.fs, self.leaving) => format!("{source} is mounted there"),
            _ if fact.file && !inside_leaving && !mount.is_bind() => "it is not a directory".to_owned(),
            _ if !hidden.is_empty() => format!("that would hide the mount at {}", list(hidden)),
            _ => {
                if fact.entries > 0 && !inside_leaving && transfer.format.is_none() {
                    let message = format!(
                        "{path} on {instance} holds {} entries, which {volume} hides. They are not deleted.",
                        fact.entries
                    );
                    self.found.warn(Code::HiddenFiles, message);
                }
                return;
            }
        };
        let message = format!(
            "{volume} cannot be mounted at {path} on {instance}: {obstacle}. Clear it, or choose another mount point."
        );
        self.found.refuse(Code::MountConflict, message);
    }

    /// Gives a mount its fstab line. Returns the mount as it is to be made, unless another volume's orders make it or
    /// its file system is not known yet.
    fn configure_mount(&mut self, transfer: &Transfer, mount: &Mount, stays: bool) -> Option<Mount> {
        if self.is_taken_by_another(transfer, mount) {
            self.incomplete |= !transfer.goal.is_known();
            return None;
        }
        let mut mount = mount.clone();
        let mut link = None;
        match mount.content.clone() {
            Content::Unknown { .. } => {
                self.incomplete = true;
                self.make_room(transfer, &mount, None, stays);
                return None;
            }
            Content::Filesystem(filesystem) if self.has_duplicate_uuid(transfer, &filesystem) => {
                link = self.link_instead_of_uuid(transfer, &filesystem);
                if filesystem.kind == "xfs" {
                    mount.options = mount.options.with("nouuid");
                }
            }
            _ => {}
        }
        if transfer.request.read_only {
            mount.options = mount.options.without(&["rw", "x-systemd.automount"]).with("ro");
            self.keep_read_only(transfer, &mount);
        } else {
            let line = fstab::line(&mount, link.as_deref());
            if !self.make_room(transfer, &mount, Some(&line.escaped), stays) {
                self.orders.add.push(line);
            }
        }
        Some(mount)
    }

    /// An entry from an earlier stay would mount it for writing at the next boot.
    fn keep_read_only(&mut self, transfer: &Transfer, mount: &Mount) {
        let (facts, volume) = (self.facts, transfer.volume());
        let mounts_it = |entry: &&Entry| {
            let names_it = mount.filesystem().is_some_and(|fs| entry.names_uuid(&fs.uuid));
            facts.lies_on(&entry.fs, std::slice::from_ref(volume))
                || (entry.absent && (names_it || entry.path == mount.path))
        };
        for entry in facts.entries.iter().filter(mounts_it).filter(|entry| !facts.lies_on(&entry.fs, self.leaving)) {
            orders::set_aside(&mut self.orders, entry);
            let message = format!(
                "On {}, the entry for {} is set aside, so that no boot mounts {volume} for writing.",
                self.instance, entry.path
            );
            self.found.warn(Code::FstabReplaced, message);
        }
    }

    /// Whether a volume with a lower id comes to the same mount point. That is a conflict, unless the two carry one
    /// file system between them.
    fn is_taken_by_another(&mut self, transfer: &Transfer, mount: &Mount) -> bool {
        let mut earlier = self.view.handoff.bound_for(self.instance).filter(|other| other.volume() < transfer.volume());
        let same_path = |other: &'a Transfer| {
            let mut theirs = localized(&other.goal, self.facts).mounts.into_iter();
            Some((other, theirs.find(|theirs| theirs.path == mount.path)?))
        };
        let Some((other, theirs)) = earlier.find_map(same_path) else { return false };
        let share_it = if transfer.goal.is_known() && other.goal.is_known() {
            theirs.content == mount.content
        } else {
            transfer.member.set.contains(other.volume())
        };
        if !share_it {
            let message = format!(
                "{} and {} would both be mounted at {} on {}. Give each its own mount point.",
                other.volume(),
                transfer.volume(),
                mount.path,
                self.instance
            );
            self.found.refuse(Code::MountConflict, message);
        }
        true
    }

    /// Sets aside the entries that would compete with a mount. Returns whether one of them can serve for it instead.
    fn make_room(&mut self, transfer: &Transfer, mount: &Mount, our_line: Option<&str>, stays: bool) -> bool {
        let (facts, volume, instance) = (self.facts, transfer.volume(), self.instance);
        let goal = localized(&transfer.goal, facts);
        let names_it = |entry: &Entry| match &mount.content {
            Content::Filesystem(fs) => {
                entry.names_uuid(&fs.uuid) && entry.absent && goal.mounts.iter().all(|any| any.path != entry.path)
            }
            _ => false,
        };
        let mut served = false;
        for entry in facts.entries.iter().filter(|entry| !facts.lies_on(&entry.fs, self.leaving)) {
            if entry.path != mount.path && !names_it(entry) {
                continue;
            }
            let text = match &entry.origin {
                Origin::Fstab(line) => format!("the fstab line {:?}", fstab::text(line)),
                Origin::Native(unit) => format!("the unit {unit}"),
            };
            let same_line = matches!(&entry.origin, Origin::Fstab(line) if Some(line.escaped.as_str()) == our_line);
            let same_bind = matches!(&mount.content, Content::Bind { source } if source.as_str() == entry.source);
            if same_line || (stays && facts.lies_on(&entry.fs, std::slice::from_ref(volume))) {
                served = true;
            } else if entry.absent || same_bind {
                orders::set_aside(&mut self.orders, entry);
                self.found.warn(Code::FstabReplaced, format!("On {instance}, {text} is set aside for {volume}."));
            } else {
                let message = format!(
                    "{volume} cannot be mounted at {} on {instance}: {text} mounts something else there. Remove it, or choose another mount point.",
                    mount.path
                );
                self.found.refuse(Code::MountConflict, message);
            }
        }
        served
    }

    fn has_duplicate_uuid(&self, transfer: &Transfer, ours: &Filesystem) -> bool {
        let others = self.view.handoff.bound_for(self.instance).filter(|other| other.volume() != transfer.volume());
        let mut arriving = others.flat_map(|other| other.goal.filesystems().chain(other.source_layout.filesystems()));
        self.facts.duplicate_uuids.iter().any(|duplicate| duplicate.uuid == ours.uuid)
            || arriving.any(|theirs| theirs.uuid == ours.uuid && theirs.volumes != ours.volumes)
    }

    /// A name for the device other than its UUID. There is none to give before the disk is attached.
    fn link_instead_of_uuid(&mut self, transfer: &Transfer, ours: &Filesystem) -> Option<String> {
        let facts = self.facts;
        let seen = facts.filesystems.iter().find(|found| found.filesystem == *ours);
        let duplicate_uuids: Vec<_> =
            facts.duplicate_uuids.iter().filter(|duplicate| duplicate.uuid == ours.uuid).collect();
        let relied_on =
            facts.entries.iter().any(|entry| entry.names_uuid(&ours.uuid) && !facts.lies_on(&entry.fs, self.leaving));
        let xen = self
            .view
            .cloud
            .instances
            .get(self.instance)
            .is_some_and(|instance| self.view.details.type_of(instance).xen);
        let danger = if relied_on || duplicate_uuids.iter().any(|duplicate| duplicate.pinned) {
            "the host mounts by that UUID, and could take the wrong disk at its next boot"
        } else if ours.kind == "btrfs" || !transfer.goal.needs.is_empty() {
            "btrfs, LVM, RAID and LUKS cannot tell the two apart"
        } else if xen || seen.is_some_and(|seen| seen.link.is_none()) {
            "the disk has no other lasting name there"
        } else {
            self.incomplete |= seen.is_none();
            return seen?.link.clone();
        };
        let message = format!(
            "{} would share the file system UUID {} with another disk on {} ({}): {danger}. Give one of them a new UUID.",
            transfer.volume(),
            ours.uuid,
            self.instance,
            list(duplicate_uuids.iter().map(|duplicate| &duplicate.name))
        );
        self.found.refuse(Code::DuplicateUuid, message);
        None
    }

    fn serve(&mut self, volume: &VolumeId, service: &Service, work: Work) {
        let (facts, unit, remounting) = (self.facts, &service.unit, work == Work::Mount);
        if !service.travels && !self.check_service(volume, service) {
            if remounting && !service.ran && !service.named {
                let message = format!("{unit} was not running with {volume}, and {} does not have it.", self.instance);
                self.found.warn(Code::ServiceLeft, message);
            }
            return;
        }
        let takes_over = self.view.handoff.claims() && facts.units.get(unit).is_some_and(|fact| fact.enabled);
        let runs = service.ran || service.named || takes_over || facts.is_active(unit);
        if !runs && remounting && service.triggers.is_empty() {
            let message = format!(
                "{unit} was not running with {volume}, so it is guarded but not started on {}. Start it when you want it.",
                self.instance
            );
            self.found.warn(Code::ServiceLeft, message);
        }
        if remounting && !service.travels {
            orders::stop(&mut self.orders, unit, facts);
        }
        let own_triggers = facts.units.get(unit).into_iter().flat_map(|fact| &fact.triggers);
        let mut starts: Vec<&Unit> =
            service.triggers.iter().chain(own_triggers.filter(|trigger| facts.is_active(trigger))).collect();
        if runs {
            starts.push(unit);
        }
        if work == Work::StartWhatIsDown {
            starts.retain(|unit| !facts.is_active(unit));
        }
        add_new(&mut self.orders.start, starts.into_iter().cloned());
    }

    /// Returns whether the target has the service.
    fn check_service(&mut self, volume: &VolumeId, service: &Service) -> bool {
        let (facts, instance, unit) = (self.facts, self.instance, &service.unit);
        if is_shared(unit) {
            let message = format!(
                "{unit} is shared by the whole host, and may not follow {volume}. Leave it out of the services."
            );
            self.found.refuse(Code::ServiceForbidden, message);
        }
        let exists = |unit| facts.units.get(unit).filter(|fact| fact.exists);
        let needed = service.ran || service.named || !service.triggers.is_empty();
        for missing in service.triggers.iter().chain([unit]).filter(|unit| needed && exists(unit).is_none()) {
            let message = format!(
                "{missing} follows {volume}, but {instance} does not have it. Install it there, or name the services with --services."
            );
            self.found.refuse(Code::ServiceMissing, message);
        }
        let Some(fact) = exists(unit) else { return false };
        if service.named && !service.ran && !fact.enabled && !fact.active {
            let message =
                format!("{unit} did not run with {volume} before, and is not enabled on {instance}. Enable it there.");
            self.found.refuse(Code::ServiceDisabled, message);
        }
        let uid = |user: &Option<Account>| user.as_ref().map_or(Some(0), |user| user.uid);
        if let Some(owner) = &service.user
            && uid(&fact.user) != owner.uid
            && uid(&fact.user) != Some(0)
        {
            let number = |uid: Option<u32>| uid.map_or("no uid".to_owned(), |uid| format!("uid {uid}"));
            let message = format!(
                "{unit} wrote {volume} as {} with {}, but on {instance} its user has {}. Give it the same uid on both.",
                owner.name,
                number(owner.uid),
                number(uid(&fact.user))
            );
            self.found.refuse(Code::UidMismatch, message);
        }
        true
    }
}

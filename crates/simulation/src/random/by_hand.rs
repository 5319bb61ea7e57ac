//! What people and other tools do without asking the product.

use std::collections::BTreeMap;

use serde_json::json;

use super::build::SCALING_GROUP;
use super::script::Script;
use crate::world::{GROUP, STANDBY, TABLE, TARGET, pass, secs};

const MAX_LAUNCHES_IN_TWO_MINUTES: usize = 5;

impl Script {
    pub(super) async fn by_hand(&mut self) {
        let (n, host) = (self.any_app(), self.host());
        let host = self.apps[n].host.clone().filter(|_| self.rng.bool()).unwrap_or(host);
        match self.rng.u8(..20) {
            0..3 => self.restore_backup(n).await,
            3..5 => self.attach_for_a_look(n, &host).await,
            5 => self.detach(n).await,
            6 | 7 => self.delete(n),
            8 => self.lose_ledger().await,
            9 | 10 if self.scaling => self.roll_out_bad_image().await,
            9 | 10 => self.launch_standby(),
            11..14 => self.switch_power(&host),
            14 => self.retire_host(&host).await,
            15 => self.name_set(n).await,
            16 => self.interrupt_spot(&host).await,
            _ => self.befall(&host, n),
        }
    }

    /// As a backup service does it: with the tags that the volumes have.
    async fn restore_backup(&mut self, n: usize) {
        let (app, target) = (self.apps[n].clone(), self.host());
        let (family, was_moved_by_tag) = (app.family(&self.world), self.one_in(3));
        for volume in &app.current {
            let mut tags: BTreeMap<String, String> = self.world.tags(volume);
            tags.extend(was_moved_by_tag.then(|| (TARGET.to_owned(), target.clone())));
            let copy = self.world.restore(&app.backups[family[volume]], tags.clone());
            self.note(format!("{copy} is restored from a backup of {volume}, with {tags:?}"));
            self.apps[n].strangers.insert(copy);
        }
        pass(60).await;
    }

    async fn attach_for_a_look(&mut self, n: usize, host: &str) {
        let (world, app) = (self.world.clone(), self.apps[n].clone());
        let parked =
            app.current.iter().filter(|volume| app.parked && !app.quarantined && world.exists(volume)).cloned();
        let is_free = |volume: &String| world.holder(volume).is_none() && world.contents(volume).uuid().is_some();
        let Some(volume) = self.pick(app.others(&world).into_iter().chain(parked).filter(is_free)) else { return };
        // A careful person keeps a copy away from a host that would mount it by its UUID.
        if !self.is_up(host) || app.paths.iter().any(|path| world.fstab(host).contains(path)) {
            return;
        }
        if world
            .call("ec2", "AttachVolume", json!({"VolumeId": volume, "InstanceId": host, "Device": "/dev/sdz"}))
            .is_ok()
        {
            pass(30).await;
            self.note(format!("{volume} is attached to {host} by hand, for a look"));
            let fstab = world.fstab(host);
            world.mount_with(&volume, host, "/mnt/by-hand", "ro");
            world.guest(host, |guest| guest.set_fstab(&fstab));
        }
    }

    async fn detach(&mut self, n: usize) {
        let (world, app) = (self.world.clone(), self.apps[n].clone());
        let Some(host) = app.host.filter(|_| !app.quarantined) else { return };
        self.note(format!("{} is stopped on {host}, and its volumes are detached by hand", app.name));
        self.apps[n].asked.down = true;
        self.apps[n].untidy.insert(host.clone());
        world.guest(&host, |guest| guest.stop_service(&app.name));
        pass(45).await;
        if world.guest(&host, |guest| app.paths.iter().all(|path| guest.unmount(path))) {
            for volume in &app.current {
                world.call("ec2", "DetachVolume", json!({"VolumeId": volume})).expect("it is attached");
            }
        }
    }

    fn delete(&mut self, n: usize) {
        let (world, app) = (self.world.clone(), self.apps[n].clone());
        let is_free = |volume: &String| world.exists(volume) && world.holder(volume).is_none() && !app.quarantined;
        let Some(volume) = self.pick(app.family(&world).into_keys().filter(is_free)) else { return };
        world.call("ec2", "DeleteVolume", json!({"VolumeId": volume})).expect("it is free");
        self.note(format!("{volume} is deleted"));
        self.apps[n].asked.down |= app.current.contains(&volume);
        self.harmed.insert(volume);
    }

    /// As when the stack is installed anew. Of a set that is out of service, only the ledger knows anything.
    async fn lose_ledger(&mut self) {
        if self.apps.iter().any(|app| app.host.is_none() || app.quarantined) {
            return;
        }
        self.note("the ledger is lost".to_owned());
        self.world.set_items(TABLE, Vec::new());
        let reports = self.world.reports("");
        let replaced: BTreeMap<String, String> = (reports.iter().flat_map(|report| &report.volumes))
            .filter_map(|each| Some((each.replaced_by.as_ref()?.to_string(), each.volume.to_string())))
            .collect();
        for app in &mut self.apps {
            let ancestors = |id: &String| std::iter::successors(replaced.get(id), |id| replaced.get(*id));
            let known: Vec<&String> = app.current.iter().flat_map(ancestors).collect();
            let forgotten = |id: &String| !known.contains(&id) && !app.strangers.contains(id);
            let forgotten: Vec<String> = app.others(&self.world).into_iter().filter(forgotten).collect();
            app.given_up.extend(forgotten);
            app.untidy.extend(self.world.instances());
        }
        pass(120).await;
    }

    /// The launch template lacks the services or breaks them, a member is replaced, and the template is reverted.
    async fn roll_out_bad_image(&mut self) {
        let world = self.world.clone();
        let Some((member, _)) = world.members(SCALING_GROUP).into_iter().find(|(_, state)| state == "InService") else {
            return;
        };
        let lacks = self.rng.bool();
        self.note(format!(
            "{member} is replaced, from an image that {} the services",
            if lacks { "lacks" } else { "breaks" }
        ));
        let image = self.image(if lacks { |_| None } else { |app| Some(app.service().disabled().dies_after(secs(2))) });
        world.set_template(SCALING_GROUP, image);
        let before = world.instances();
        world.replace(&member);
        self.harm(&member);
        pass(120).await;
        let launches = world.instances().len() - before.len();
        self.failures.add_if(launches > MAX_LAUNCHES_IN_TWO_MINUTES, || {
            format!("a bad image cost {launches} launches in two minutes")
        });
        pass(self.rng.u64(..300)).await;
        self.note("the launch template is reverted".to_owned());
        world.set_template(SCALING_GROUP, self.image(|app| Some(app.service().disabled())));
        let launched: Vec<String> = world.instances().into_iter().filter(|host| !before.contains(host)).collect();
        self.unfit.extend(launched);
        if self.rng.bool() {
            self.launch_standby();
        }
    }

    fn launch_standby(&mut self) {
        let image = self.image(|app| Some(app.service()));
        let host = self.world.host().tag(STANDBY, "true").just_now().prepare(image).launch();
        self.note(format!("the standby {host} is launched"));
    }

    fn switch_power(&mut self, host: &str) {
        match self.world.state(host) {
            "stopped" => self.world.start(host),
            "running" if !self.is_member(host) => self.world.stop(host),
            _ => return,
        }
        self.note(format!("{host} is switched by hand, and is {}", self.world.state(host)));
        self.chapter.disturbed.insert(host.to_owned());
    }

    /// Spot stops a host, and starts it again when there is capacity.
    async fn interrupt_spot(&mut self, host: &str) {
        if !self.is_up(host) || !self.hosts.contains(&host.to_owned()) || self.is_member(host) {
            return;
        }
        self.note(format!("Spot stops {host} for some minutes"));
        self.world.reclaim(host, "stop");
        self.harm(host);
        pass(400).await;
        if self.world.state(host) == "stopped" {
            self.world.start(host);
        }
    }

    fn is_member(&self, host: &str) -> bool {
        self.scaling && self.world.members(SCALING_GROUP).iter().any(|(id, _)| id == host)
    }

    async fn name_set(&mut self, n: usize) {
        let app = self.apps[n].clone();
        if app.host.is_some() {
            let volumes = Vec::from_iter(app.current).join(" ");
            self.run(&format!("enroll --group g --set {} {volumes}", app.name), "").await;
        }
    }

    /// An idle host leaves the group and ends, or was only meant to.
    async fn retire_host(&mut self, host: &str) {
        if !self.is_up(host) || !self.world.data_volumes(host).is_empty() || self.is_member(host) {
            return;
        }
        self.run(&format!("unenroll {host}"), "").await;
        self.world.terminate(host);
        self.harm(host);
        let new = self.world.instance().prepare(self.image(|app| Some(app.service().disabled()))).launch();
        let standby = if self.rng.bool() { "--standby" } else { "" };
        self.run(&format!("enroll --group g {standby} {new}"), "").await;
        self.failures.add_if(!self.world.tags(&new).contains_key(GROUP), || format!("{new} was not enrolled"));
    }
}

//! Builds a random world.

use sandbox::guest::model::{Hook, Model, Service};

use super::app::App;
use super::script::Script;
use crate::world::{FAR, GROUP, STANDBY, pass, secs};

pub const SCALING_GROUP: &str = "web";

impl Script {
    pub(super) async fn build(&mut self) {
        let world = self.world.clone();
        let (count, two_zones) = (self.rng.usize(2..=4), self.one_in(5));
        let near = count - usize::from(two_zones);
        for index in 0..count {
            let host = world.host().persistent_spot().zone(if index < near { sandbox::ZONE } else { FAR });
            self.hosts.push(host.launch());
        }
        let (mut late, may_cross) = (Vec::new(), two_zones && self.rng.bool());
        for n in 0..[1, 1, 2, 2, 3][self.rng.usize(..5)] {
            let home = self.hosts[self.rng.usize(..near)].clone();
            let app = self.add_app(n, &home, may_cross);
            let service = if self.one_in(8) { app.service().slow_to_stop(secs(40)) } else { app.service() };
            if self.one_in(8) {
                late.push((n, home, service))
            } else {
                world.service(&home, service.running())
            }
            self.apps.push(app);
        }
        for host in self.hosts.clone() {
            self.add_hooks(&host);
            if self.one_in(3) {
                self.tag(&host, STANDBY, "true");
            }
        }
        if self.one_in(5) {
            let zone = if two_zones && self.rng.bool() { FAR } else { sandbox::ZONE };
            self.form_group(zone);
        }
        world.listen().await;
        for (n, home, service) in late {
            self.install_late(n, &home, service).await;
        }
    }

    /// With its volumes mounted on `home`, and its service installed everywhere else.
    fn add_app(&mut self, n: usize, home: &str, may_cross: bool) -> App {
        let world = self.world.clone();
        let paths = [format!("/data{n}"), format!("/wal{n}")][..1 + usize::from(self.one_in(3))].to_vec();
        let mut app = App { name: format!("app{n}"), paths, ..App::default() };
        let (in_a_set, spelt_out) = (self.one_in(3), self.one_in(3));
        for (index, path) in app.paths.iter().enumerate() {
            let volume = world.disk().ext4().holding(self.rng.u64(1..8), 0.5).create();
            world.attach(&volume, home, &format!("/dev/sd{}", ["f", "g", "h", "i", "j", "k"][2 * n + index]));
            world.mount(&volume, home, path);
            self.note(format!("{volume} is at {path} on {home}"));
            let tags = [
                ("set", app.name.as_str(), in_a_set),
                ("mount", path, spelt_out),
                ("services", &app.name, spelt_out),
                ("cross-zone", "true", may_cross),
                ("escalate", "processes", self.one_in(10)),
                ("stop-timeout", "2m", self.one_in(10)),
                ("start-timeout", "3m", self.one_in(10)),
                ("initialization-rate", "200", self.one_in(10)),
                ("format", "ext4", self.one_in(10)),
            ];
            for (name, value, _) in tags.into_iter().filter(|(.., due)| *due) {
                self.tag(&volume, &format!("ebs-handoff:{name}"), value);
            }
            world.tag(&volume, "Name", &path[1..]);
            app.backups.push(world.snapshot(&volume, &[(GROUP, "g")]));
            app.roots.insert(volume.clone(), index);
            app.current.insert(volume);
        }
        for host in self.hosts.clone().into_iter().filter(|host| host != home) {
            let (service, how) = match self.rng.u8(..16) {
                0 | 1 => {
                    self.unfit.insert(host.clone());
                    (app.service().disabled().dies_after(secs(2)), "does not stay up")
                }
                2 | 3 => (app.service().running(), "runs on its own directories"),
                4 => continue,
                5..10 => (app.service(), "is enabled"),
                _ => (app.service().disabled(), "is disabled"),
            };
            self.note(format!("on {host}, {} {how}", app.name));
            world.service(&host, service);
        }
        app.host = Some(home.to_owned());
        app
    }

    fn add_hooks(&mut self, host: &str) {
        let hooks = [Hook::BeforeRelease, Hook::AfterAcquire, Hook::Healthy];
        let Some(&hook) = hooks.get(self.rng.usize(..12)) else { return };
        let takes = secs(self.rng.u64(..8));
        self.note(format!("{host} has the hook {hook:?}"));
        self.world.service(host, Service::new("monitor").running());
        self.world.guest(host, |guest| guest.add_hook(hook, "monitor", takes));
    }

    /// The volumes were mounted and enrolled first.
    async fn install_late(&mut self, n: usize, home: &str, service: Service) {
        self.note(format!("app{n} is installed on {home}"));
        self.world.service(home, service.running());
        if self.apps[n].paths.len() > 1 || self.rng.bool() {
            pass(15 * 60).await;
        } else {
            self.apps[n].unknown = true;
            self.apps[n].unseen_on.insert(home.to_owned());
        }
    }

    fn form_group(&mut self, zone: &str) {
        let group = self.world.group(SCALING_GROUP).tag(GROUP, "g").tag(STANDBY, "true").zones(&[zone]);
        let group = group.prepare(self.image(|app| Some(app.service().disabled())));
        let group = group.launch_hook(secs(300)).terminate_hook(secs(300)).size(0);
        if self.rng.bool() { group.launch_first() } else { group }.create();
        self.world.join(SCALING_GROUP, &self.hosts[0]);
        self.scaling = true;
        self.note(format!("{} is in an Auto Scaling group, which launches in {zone}", self.hosts[0]));
    }

    /// What a launch template installs.
    pub(super) fn image(&self, service: fn(&App) -> Option<Service>) -> impl Fn(&mut Model) + Send + Sync + use<> {
        let services: Vec<Service> = self.apps.iter().filter_map(service).collect();
        move |guest| services.iter().for_each(|service| guest.add_service(service.clone()))
    }
}

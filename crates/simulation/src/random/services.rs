//! The user's question: does each service run in exactly one place, on all of its current volumes? If not, did they ask
//! for that, or were they told?

use std::collections::BTreeSet;

use ebs_handoff::model::{ActionKind, Outcome, Report};
use sandbox::{Breach, Execution};

use super::app::App;
use super::script::Script;
use crate::settle;
use crate::world::{Reported, STANDBY, pass};

/// The manual promises a message about an orphaned set after 15 minutes.
const ALERT_MINUTES: u64 = 17;

impl Script {
    pub(super) async fn judge_services(&mut self) {
        self.follow_clones();
        let awaits_alert = |app: &App| {
            let (mut app, reports) = (app.clone(), self.reports_about(app));
            self.follow_reports(&mut app, &reports);
            let has_served = app.host.is_some() || reports.iter().any(|report| report.outcome == Outcome::Done);
            has_served && self.is_orphaned(&app) && !self.is_told_of(&app) && !app.asked.down && !app.quarantined
        };
        if self.apps.iter().any(awaits_alert) {
            pass(ALERT_MINUTES * 60).await;
            settle(&self.world).await;
        }
        for n in 0..self.apps.len() {
            let mut app = self.apps[n].clone();
            let reports = self.reports_about(&app);
            self.judge_starts(&app, &reports);
            self.follow_reports(&mut app, &reports);
            self.judge_place(&mut app, &reports);
            self.judge_idle_hosts(&app);
            self.judge_data(&app);
            self.apps[n] = app;
        }
    }

    /// What is made to replace a clone is a clone too.
    fn follow_clones(&mut self) {
        for (_, report) in self.ended() {
            for (old, new) in report.volumes.iter().filter_map(|each| Some((each.replaces.as_ref()?, &each.volume))) {
                for app in self.apps.iter_mut().filter(|app| app.given_up.contains(old.as_str())) {
                    app.given_up.insert(new.to_string());
                }
            }
        }
    }

    /// Less the dry runs, and those about a clone.
    fn reports_about(&self, app: &App) -> Vec<Report> {
        let family = app.family(&self.world);
        let is_ours = |id: String| family.contains_key(&id) && !app.given_up.contains(&id);
        let is_about_it = |report: &Report| report.volumes.iter().any(|each| is_ours(each.volume.to_string()));
        let reports = self.ended().into_iter().map(|(_, report)| report);
        reports.filter(|report| report.outcome != Outcome::Planned).filter(is_about_it).collect()
    }

    fn judge_starts(&mut self, app: &App, reports: &[Report]) {
        let mut allowed = app.current.clone();
        for each in reports.iter().flat_map(|report| &report.volumes) {
            if each.replaces.as_ref().is_some_and(|old| allowed.contains(old.as_str()) || app.asked.swap) {
                allowed.insert(each.volume.to_string());
            }
        }
        let is_ours = |volume: &String| !app.given_up.contains(volume);
        let starts = self.world.verdict().starts.into_iter().skip(self.chapter.starts);
        for start in starts.filter(|start| start.unit == app.unit() && start.volumes.iter().any(is_ours)) {
            let (name, host) = (&app.name, &start.instance);
            let is_stale = !app.asked.swap && start.volumes.iter().any(|volume| !allowed.contains(volume));
            self.failures.add_if(is_stale, || {
                format!("{name} started on {host} with {:?}, which is not current", start.volumes)
            });
            self.failures.add_if(start.elsewhere.iter().any(is_ours), || {
                format!("{name} started on {host} while it ran elsewhere")
            });
        }
    }

    /// What a person would now believe about the volumes, having read the reports.
    fn follow_reports(&self, app: &mut App, reports: &[Report]) {
        let family = app.family(&self.world);
        for report in reports {
            app.quarantined = match report.outcome {
                Outcome::Stuck => true,
                Outcome::Done if report.volumes.iter().any(|each| app.current.contains(each.volume.as_str())) => false,
                _ => app.quarantined,
            };
            for each in report.volumes.iter().filter(|each| family.contains_key(each.volume.as_str())) {
                let id = each.volume.to_string();
                // A request may have named it before its run had made it current.
                app.asked.down |= each.replaces.is_some() && app.asked.down_for_another;
                let replaces = each.replaces.as_ref().is_some_and(|old| app.current.contains(old.as_str()));
                let is_swapped_in = app.asked.swap && !each.services.is_empty() && each.now.0.is_some();
                if report.outcome == Outcome::Done && each.now.0.is_some() && (replaces || is_swapped_in) {
                    app.current.retain(|other| family[other] != family[&id]);
                    app.current.insert(id);
                } else if report.outcome == Outcome::Stuck && (replaces || app.asked.swap) {
                    app.current.insert(id);
                }
            }
        }
    }

    fn judge_place(&mut self, app: &mut App, reports: &[Report]) {
        let (servers, name) = (app.servers(&self.world), app.name.clone());
        if let [(host, volumes), more @ ..] = &servers[..] {
            self.failures.add_if(!more.is_empty(), || format!("{name} runs in several places: {servers:?}"));
            self.failures
                .add_if(volumes.len() < app.paths.len(), || format!("{name} runs on {host} with only {volumes:?}"));
            if !app.quarantined {
                app.current = volumes.iter().cloned().collect();
                app.strangers.retain(|volume| !volumes.contains(volume));
            }
            let has_seen_it = |report: &Report| {
                let mut services = report.volumes.iter().flat_map(|each| &each.services);
                report.outcome == Outcome::Done && services.any(|unit| unit.as_str() == app.unit())
            };
            app.unknown &= !reports.last().is_some_and(has_seen_it);
            (app.host, app.parked) = (Some(host.clone()), false);
            return;
        }
        // A move that says `done` has promised the service, whatever was the case before.
        let last = reports.iter().rfind(|report| report.outcome == Outcome::Done);
        let is_placed = |report: &Report| {
            let mut current = report.volumes.iter().filter(|each| app.current.contains(each.volume.as_str()));
            current.any(|each| each.now.0.is_some() && each.now != each.from)
        };
        let was_promised = app.host.is_some() || last.is_some_and(is_placed);
        let is_explained =
            app.asked.down || app.unknown || app.quarantined || self.is_told_of(app) || self.is_held_down(app);
        self.failures.add_if(was_promised && !is_explained, || {
            format!("{name} runs nowhere, and nobody asked for that or was told")
        });
        app.parked |= app.asked.down;
        if self.is_orphaned(app) && !app.parked && !app.quarantined && !app.unknown {
            let standby = self.fit_standby(app);
            self.failures
                .add_if(standby.is_some(), || format!("{name} runs nowhere, though the standby {standby:?} is fit"));
        }
        // Its own host, back from a Spot stop, is as good as a standby.
        let is_evacuation = |(run, _): &&(Execution, Report)| run.name.starts_with("evacuate");
        let ended = self.ended();
        let evacuated = ended.iter().filter(is_evacuation).flat_map(|(_, report)| &report.volumes);
        let homes =
            evacuated.filter(|each| app.current.contains(each.volume.as_str())).map(|each| each.from.to_string());
        let is_back = |home: &String| Some(home) == app.host.as_ref() && self.is_up(home);
        if let Some(home) =
            homes.into_iter().find(is_back).filter(|_| self.is_orphaned(app) && !app.parked && !app.quarantined)
        {
            self.failures.0.push(format!("{name} runs nowhere, though {home} is back"));
        }
        app.host = None;
    }

    fn is_told_of(&self, app: &App) -> bool {
        let is_named = |text: &str| app.current.iter().any(|volume| text.contains(volume));
        let notices = self.world.notices().into_iter().skip(self.chapter.notices);
        let is_about_it =
            |report: &Report| report.volumes.iter().any(|each| app.current.contains(each.volume.as_str()));
        let warns = |report: &Report| {
            (is_about_it(report) && (report.warns("service-left") || report.warns("not-mounted")))
                || (report.warns("left-stopped") && self.is_on_a_stopped_host(app))
        };
        notices.into_iter().any(|notice| is_named(&notice.message))
            || self.ended().iter().any(|(_, report)| warns(report))
    }

    fn is_on_a_stopped_host(&self, app: &App) -> bool {
        app.current
            .iter()
            .filter_map(|volume| self.world.holder(volume))
            .any(|host| self.world.state(&host) == "stopped")
    }

    /// Its volumes are where they should be, and what keeps it down there is not the product's doing.
    fn is_held_down(&self, app: &App) -> bool {
        let was_restarted = |host: &str| {
            let starts_it = |report: &Report| {
                report.steps.iter().any(|step| step.kind == Some(ActionKind::StartInstance) && step.subject == host)
            };
            self.chapter.disturbed.contains(host) || self.ended().iter().any(|(_, report)| starts_it(report))
        };
        app.current.iter().filter_map(|volume| self.world.holder(volume)).any(|host| {
            let would_not_start = !self.is_up(&host) || !self.world.guest(&host, |guest| guest.is_enabled(&app.name));
            host == self.outsider || (was_restarted(&host) && would_not_start)
        })
    }

    fn is_orphaned(&self, app: &App) -> bool {
        app.current.iter().all(|volume| self.world.exists(volume) && self.world.holder(volume).is_none())
    }

    fn idle_standbys(&self) -> Vec<String> {
        let is_idle = |host: &String| {
            let tags = self.world.tags(host);
            self.is_up(host) && tags.contains_key(STANDBY) && self.world.data_volumes(host).is_empty()
        };
        self.world.instances().into_iter().filter(is_idle).collect()
    }

    fn fit_standby(&self, app: &App) -> Option<String> {
        let world = &self.world;
        let is_fit = |host: &String| {
            let reaches = |volume: &String| {
                world.zone(volume) == world.zone(host) || world.tags(volume).contains_key("ebs-handoff:cross-zone")
            };
            let has_it = world.guest(host, |guest| guest.has_service(&app.name));
            has_it && !self.unfit.contains(host) && !self.harmed.contains(host) && app.current.iter().all(reaches)
        };
        self.idle_standbys().into_iter().find(is_fit)
    }

    /// The hosts on which it has run on a volume.
    fn former_hosts(&self, unit: &str) -> BTreeSet<String> {
        self.world.verdict().starts.into_iter().filter(|start| start.unit == unit).map(|start| start.instance).collect()
    }

    /// Promise 6, on the hosts that its volumes have left and on the standbys that they may come to.
    fn judge_idle_hosts(&mut self, app: &App) {
        let (world, name) = (self.world.clone(), &app.name);
        if app.quarantined {
            return;
        }
        let has_a_volume = |host: &String| {
            world.guest(host, |guest| app.paths.iter().any(|path| guest.mounted(path).is_some()))
                || app.current.iter().any(|volume| world.holder(volume).as_ref() == Some(host))
        };
        let former = self.former_hosts(&app.unit());
        let standby = if app.host.is_some() && !app.unknown { self.fit_standby(app) } else { None };
        for host in former.iter().chain(&standby) {
            if !self.is_up(host) || has_a_volume(host) || app.unseen_on.contains(host) {
                continue;
            }
            let (runs, is_guarded) = world.guest(host, |guest| (guest.is_running(name), guest.is_guarded(name)));
            // A rollback puts back a service that ran on its own directory.
            let is_its_own = Some(host) != standby.as_ref() && world.guest(host, |guest| guest.was_displaced(name));
            self.failures.add_if((runs || !is_guarded) && !is_its_own, || {
                format!("6: {name} is free to run on {host} without its volumes")
            });
            let is_listed = app
                .paths
                .iter()
                .any(|path| world.fstab(host).lines().any(|line| !line.starts_with('#') && line.contains(path)));
            self.failures.add_if(is_listed && !app.untidy.contains(host), || {
                format!("5: the fstab of {host} still has the volumes of {name}")
            });
        }
    }

    fn judge_data(&mut self, app: &App) {
        let (verdict, hosts) = (self.world.verdict(), self.former_hosts(&app.unit()));
        for volume in app.family(&self.world).into_keys() {
            let was_forced = verdict.forced.contains(&volume);
            self.failures.add_if(was_forced && !app.force_allowed, || format!("1: {volume} was forced without leave"));
            let lost_power = verdict.power_cuts.iter().any(|host| hosts.contains(host));
            let has_lost = self.world.contents(&volume).lost() > 0;
            self.failures.add_if(has_lost && !was_forced && !lost_power, || format!("{volume} has lost lines"));
        }
    }

    /// What the referee has seen, less the starts on an empty mount point that no guard was due for: there the service
    /// had never run on a volume, or only where the product could not see it.
    pub(super) fn breaches(&self) -> Vec<Breach> {
        let mut breaches = self.world.verdict().broken;
        breaches.retain(|breach| {
            let Breach::BareStart { unit, instance, had_served, .. } = breach else { return true };
            let is_unseen = self.apps.iter().any(|app| app.unit() == *unit && app.unseen_on.contains(instance));
            *had_served && !is_unseen
        });
        breaches
    }
}

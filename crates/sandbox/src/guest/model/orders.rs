//! The steps of the three documents, in the protocol's order.

use std::time::{Duration, UNIX_EPOCH};

use super::job::{Job, Outcome, Progress, Step, failed};
use super::{Hook, Model, fstab};
use crate::guest::Sighting;
use crate::guest::record::{Record, of_kind};

pub(super) const INSPECT: &[Step] = &[half_the_work, half_the_work, look];

pub(super) const RELEASE: &[Step] = &[
    before_release,
    configure,
    |guest, job| mark(guest, job, "aside"),
    half_the_work,
    |guest, job| mark(guest, job, "stopping"),
    stop_units,
    end_holders,
    half_the_work,
    unmount,
    prove,
];

pub(super) const ACQUIRE: &[Step] = &[
    find_disks,
    note_displaced,
    stop_units,
    half_the_work,
    format,
    configure,
    mount,
    after_acquire,
    half_the_work,
    start_units,
    |guest, job| mark(guest, job, "started"),
    stay_up,
    healthy,
];

const DISK_WAIT: Duration = Duration::from_secs(60);
const DEFAULT_LIMIT: Duration = Duration::from_secs(300);

impl Job {
    fn texts(&self, kind: &str, key: &str) -> Vec<String> {
        of_kind(&self.orders, kind).map(|order| order.text(key)).collect()
    }

    fn limit(&self, key: &str) -> Duration {
        let seconds = of_kind(&self.orders, "limit").map(|limit| limit.number(key)).find(|seconds| *seconds > 0);
        seconds.map_or(DEFAULT_LIMIT, Duration::from_secs)
    }

    /// How long the current step may take: the limit for stopping, or one of `parts` of the time before `stop_by`.
    fn stop_budget(&self, parts: u32) -> Duration {
        let stop_by = of_kind(&self.orders, "limit").map(|limit| limit.number("stop_by")).find(|at| *at > 0);
        let Some(stop_by) = stop_by else { return self.limit("stop") };
        let left = (UNIX_EPOCH + Duration::from_secs(stop_by)).duration_since(self.step_began).unwrap_or_default();
        self.limit("stop").min((left / parts).max(Duration::from_secs(2)))
    }
}

fn pause(guest: &Model, job: &Job, time: Duration) -> Outcome {
    Ok(if guest.since(job.step_began) < time { Progress::Waiting } else { Progress::Done })
}

/// Waits while there is a problem, and fails with it at the limit.
fn wait_out(guest: &Model, job: &Job, limit: Duration, problem: Option<Record>) -> Outcome {
    match problem {
        None => Ok(Progress::Done),
        Some(_) if guest.since(job.step_began) < limit => Ok(Progress::Waiting),
        Some(failure) => Err(failure),
    }
}

fn half_the_work(guest: &mut Model, job: &mut Job) -> Outcome {
    pause(guest, job, guest.pace.work / 2)
}

fn look(guest: &mut Model, job: &mut Job) -> Outcome {
    job.reply = guest.inspect(&job.orders);
    Ok(Progress::Done)
}

fn mark(guest: &mut Model, job: &mut Job, name: &str) -> Outcome {
    job.reply.push(Record::new("mark").with("name", name).with("ms", guest.since(job.began).as_millis()));
    Ok(Progress::Done)
}

fn hook(guest: &mut Model, job: &Job, hook: Hook, name: &str, limit: Duration) -> Outcome {
    let Some(script) = guest.hooks.get(&hook).cloned() else { return Ok(Progress::Done) };
    if guest.since(job.step_began) < script.takes.min(limit) {
        return Ok(Progress::Waiting);
    }
    guest.hooks.entry(hook).or_default().runs += 1;
    if script.fails || script.takes > limit || script.talks_to.is_some_and(|unit| !guest.is_active(&unit)) {
        return Err(failed("hook-failed", format!("the {name} hook failed")));
    }
    Ok(Progress::Done)
}

/// The volumes of the orders whose disks the guest can find.
fn found_volumes(guest: &Model, job: &Job) -> Vec<String> {
    let found = of_kind(&job.orders, "volume").filter_map(|order| guest.find_disk(order));
    found.map(|plugged| plugged.disk.volume.clone()).collect()
}

/// Those too whose disks are gone, and may have left dead mounts.
fn known_volumes(guest: &Model, job: &Job) -> Vec<String> {
    let mut volumes = job.texts("volume", "id");
    volumes.retain(|volume| !guest.nameless_disks.contains(volume));
    volumes
}

fn before_release(guest: &mut Model, job: &mut Job) -> Outcome {
    let volumes = found_volumes(guest, job);
    let mounted = guest.mounts.iter().any(|mount| volumes.contains(&mount.volume));
    if !mounted || of_kind(&job.orders, "skip-hook").next().is_some() {
        return Ok(Progress::Done);
    }
    // This is no rollback, so the services had come to stay.
    for unit in guest.units.values_mut() {
        unit.displaced &= !unit.process.as_ref().is_some_and(|process| volumes.iter().any(|id| process.holds(id)));
    }
    hook(guest, job, Hook::BeforeRelease, "before-release", job.stop_budget(3))
}

fn after_acquire(guest: &mut Model, job: &mut Job) -> Outcome {
    if of_kind(&job.orders, "mount").next().is_none() {
        return Ok(Progress::Done);
    }
    hook(guest, job, Hook::AfterAcquire, "after-acquire", job.limit("start"))
}

/// Guards and fstab.
fn configure(guest: &mut Model, job: &mut Job) -> Outcome {
    for guard in of_kind(&job.orders, "guard") {
        let (key, paths) = ((guard.text("unit"), guard.text("volume")), guard.list("paths"));
        if paths.is_empty() {
            guest.guards.remove(&key);
        } else {
            guest.guards.insert(key, paths);
        }
    }
    let adds = of_kind(&job.orders, "add").map(|add| (add.text("text"), add.number("number") as usize));
    guest.fstab = fstab::edit(&guest.fstab, &job.texts("drop", "text"), &adds.collect::<Vec<_>>());
    Ok(Progress::Done)
}

fn note_displaced(guest: &mut Model, job: &mut Job) -> Outcome {
    for name in job.texts("stop", "unit") {
        if let Some(unit) = guest.units.get_mut(&name) {
            unit.displaced |= unit.process.as_ref().is_some_and(|process| process.volumes.iter().all(Option::is_none));
        }
    }
    Ok(Progress::Done)
}

fn stop_units(guest: &mut Model, job: &mut Job) -> Outcome {
    let units = job.texts("stop", "unit");
    units.iter().for_each(|unit| guest.stop_unit(unit));
    let slow = units.iter().find(|unit| guest.is_active(unit));
    wait_out(
        guest,
        job,
        job.stop_budget(1),
        slow.map(|unit| failed("stop-failed", format!("{unit} did not stop in time")).with("subject", unit)),
    )
}

fn end_holders(guest: &mut Model, job: &mut Job) -> Outcome {
    let (units, volumes) = (job.texts("end", "unit"), job.texts("volume", "id"));
    guest
        .holds
        .retain(|hold| hold.holder.stubborn || !units.contains(&hold.holder.unit) || !volumes.contains(&hold.volume));
    Ok(Progress::Done)
}

fn unmount(guest: &mut Model, job: &mut Job) -> Outcome {
    let volumes = known_volumes(guest, job);
    for mount in guest.mounts.clone().iter().rev().filter(|mount| volumes.contains(&mount.volume)) {
        guest.try_unmount(&mount.path);
    }
    Ok(Progress::Done)
}

fn prove(guest: &mut Model, job: &mut Job) -> Outcome {
    let (known, found) = (known_volumes(guest, job), found_volumes(guest, job));
    let is_held = |volume: &String| known.contains(volume) && guest.has_open(volume);
    let (held, free): (Vec<_>, Vec<_>) = job.texts("volume", "id").into_iter().partition(is_held);
    for volume in &free {
        job.reply.push(Record::new("released").with("volume", volume).with_flag("absent", !found.contains(volume)));
    }
    for (path, _) in guest.made_directories.extract_if(.., |_, volume| free.contains(volume)) {
        if guest.directories.get(&path) == Some(&0) {
            guest.directories.remove(&path);
        }
    }
    if held.is_empty() {
        return Ok(Progress::Done);
    }
    // A power cut may come next.
    held.iter().filter_map(|volume| guest.disks.get(volume)).for_each(|plugged| plugged.disk.contents.flush());
    job.reply.extend(guest.describe_users(&held, Vec::new()));
    Err(failed("held", format!("{} is still in use", held.join(", "))))
}

fn find_disks(guest: &mut Model, job: &mut Job) -> Outcome {
    let missing = of_kind(&job.orders, "volume").find(|order| guest.find_disk(order).is_none());
    let problem = missing.map(|order| failed("disk-not-found", format!("no disk matches {}", order.text("id"))));
    wait_out(guest, job, DISK_WAIT, problem)
}

fn format(guest: &mut Model, job: &mut Job) -> Outcome {
    for order in of_kind(&job.orders, "format") {
        let (volume, kind, uuid) = (order.text("volume"), order.text("type"), order.text("uuid"));
        let plugged = guest.disks.get(&volume).ok_or_else(|| failed("disk-not-found", format!("{volume} is gone")))?;
        match plugged.uuid() {
            Some(found) if found == uuid => continue,
            Some(_) => return Err(failed("not-blank", format!("{volume} is not blank"))),
            None if guest.lacks.contains(&format!("mkfs.{kind}")) => {
                return Err(failed("format-failed", format!("mkfs.{kind} is not installed")));
            }
            None => {}
        }
        if plugged.disk.contents.uuid().is_some() {
            guest.sightings.push(Sighting::Overwrote { volume });
        }
        plugged.disk.contents.format(&kind, &uuid);
    }
    Ok(Progress::Done)
}

fn mount(guest: &mut Model, job: &mut Job) -> Outcome {
    for order in of_kind(&job.orders, "mount") {
        mount_one(guest, order).map_err(|failure| failure.with("subject", order.text("path")))?;
    }
    Ok(Progress::Done)
}

fn mount_one(guest: &mut Model, order: &Record) -> Result<(), Record> {
    let (path, uuid) = (guest.resolve(&order.text("path")), order.text("uuid"));
    let cannot = |why: &str| Err(failed("mount-failed", format!("cannot mount {path}: {why}")));
    if uuid.is_empty() {
        return cannot("a model guest has no bind mounts");
    }
    let has_uuid = |volume: &String| guest.disks.get(volume).is_some_and(|disk| disk.uuid().as_ref() == Some(&uuid));
    let Some(volume) = order.list("volumes").into_iter().find(has_uuid) else {
        return Err(failed("wrong-filesystem", format!("no file system on {} has UUID {uuid}", order.text("volumes"))));
    };
    if guest.mount_at(&path).is_some_and(|mount| mount.dead) {
        guest.try_unmount(&path);
    }
    match guest.mount_at(&path) {
        Some(mount) if mount.volume == volume && !mount.dead => return Ok(()),
        Some(_) => return cannot("something else is mounted there"),
        None => {}
    }
    let contents = &guest.disks[&volume].disk.contents;
    if contents.is_damaged() && order.flag("check") {
        return Err(failed("filesystem-damaged", format!("the file system on {volume} needs repair")));
    }
    let kind = contents.filesystem().unwrap_or_default();
    let wrong_type = ![kind.as_str(), "auto", ""].contains(&order.text("type").as_str());
    if contents.is_damaged() || wrong_type || guest.mounts_fail || guest.lacks.contains(&kind) {
        return cannot("wrong fs type, bad option, bad superblock");
    }
    if guest.files.contains(&path) {
        return cannot("it is not a directory");
    }
    if !guest.directories.contains_key(&path) {
        guest.made_directories.insert(path.clone(), volume.clone());
    }
    let options = order.text("options") + if order.flag("read_only") { ",ro" } else { "" };
    guest.add_mount(&volume, &path, &options);
    Ok(())
}

fn service_failed(guest: &Model, name: &str) -> Record {
    let log = guest.units.get(name).map_or(format!("Unit {name} not found."), |unit| unit.log.clone());
    failed("service-failed", format!("{name} did not stay up")).with("log", log).with("subject", name)
}

fn start_units(guest: &mut Model, job: &mut Job) -> Outcome {
    let units = job.texts("start", "unit");
    // systemd queues a start behind a stop that is under way.
    let is_stopping = |name: &&String| {
        guest.units.get(*name).and_then(|unit| unit.process.as_ref()).is_some_and(|process| process.stopping)
    };
    if let Some(unit) = units.iter().find(is_stopping) {
        return wait_out(guest, job, job.limit("start"), Some(service_failed(guest, unit)));
    }
    units.iter().for_each(|unit| guest.put_back(unit));
    let refused: Vec<_> = units.iter().filter(|unit| !guest.start_unit(unit)).collect();
    refused.first().map_or(Ok(Progress::Done), |unit| Err(service_failed(guest, unit)))
}

fn stay_up(guest: &mut Model, job: &mut Job) -> Outcome {
    let units = job.texts("start", "unit");
    match units.iter().find(|unit| !guest.is_active(unit)) {
        Some(unit) => Err(service_failed(guest, unit)),
        None if units.is_empty() => Ok(Progress::Done),
        None => pause(guest, job, guest.pace.health),
    }
}

fn healthy(guest: &mut Model, job: &mut Job) -> Outcome {
    let asked = job.orders.iter().any(|order| order.kind == "start" || order.kind == "mount");
    let fails = asked && guest.hooks.get(&Hook::Healthy).is_some_and(|script| script.fails);
    wait_out(
        guest,
        job,
        job.limit("start"),
        fails.then(|| failed("unhealthy", "the healthy hook did not pass in time")),
    )
}

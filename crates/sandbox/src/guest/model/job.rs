//! Commands in progress, and the fence that keeps them in order.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::*;

use super::{Model, orders};
use crate::guest::record::{Record, of_kind};
use crate::guest::{Command, Exit};

const POLL: Duration = Duration::from_millis(100);
/// SSM's 24,000 characters, less room for `host` and `end`.
const LONGEST_BODY: usize = 23_800;
const MAX_HOLDERS: usize = 48;

/// (epoch, sequence).
type Rank = (u64, u64);
/// (instance, volume).
type FenceKey = (String, String);

#[derive(Default)]
pub(super) struct Jobs {
    running: Vec<Job>,
    results: BTreeMap<u64, Exit>,
    /// The highest rank seen, with its reply once there is one.
    fences: BTreeMap<FenceKey, (Rank, Option<String>)>,
}

pub(super) struct Job {
    pub orders: Vec<Record>,
    pub reply: Vec<Record>,
    pub began: SystemTime,
    pub step_began: SystemTime,
    delivery: u64,
    steps: &'static [Step],
    wake: SystemTime,
    timeout: Duration,
    keys: Vec<FenceKey>,
    rank: Rank,
}

pub(super) enum Progress {
    Done,
    Waiting,
}

/// The error is the `failed` record.
pub(super) type Outcome = Result<Progress, Record>;
pub(super) type Step = fn(&mut Model, &mut Job) -> Outcome;

pub(super) fn failed(code: &str, message: impl std::fmt::Display) -> Record {
    Record::new("failed").with("code", code).with("message", message)
}

impl Jobs {
    pub fn next_change(&self) -> Option<SystemTime> {
        self.running.iter().map(|job| job.wake).min()
    }

    pub fn interrupt(&mut self) {
        self.running.clear();
    }

    pub fn take_result(&mut self, delivery: u64) -> Option<Exit> {
        self.results.remove(&delivery)
    }

    fn is_outranked(&self, job: &Job) -> bool {
        job.keys.iter().any(|key| self.fences.get(key).is_some_and(|(rank, _)| *rank > job.rank))
    }

    fn stored_reply(&self, job: &Job) -> Option<String> {
        let (rank, reply) = self.fences.get(job.keys.first()?)?;
        reply.clone().filter(|_| *rank == job.rank)
    }
}

impl Model {
    pub(super) fn accept(&mut self, command: Command) {
        let document = command.document.to_lowercase();
        let documents = [("inspect", orders::INSPECT), ("release", orders::RELEASE), ("acquire", orders::ACQUIRE)];
        let Some((name, steps)) = documents.into_iter().find(|(name, _)| document.ends_with(name)) else {
            let stderr = format!("A model guest has no shell to run {}. Use vm guests.", command.document);
            self.jobs.results.insert(command.delivery, Exit { code: 127, stderr, ..Exit::default() });
            return;
        };
        let text = BASE64_STANDARD.decode(command.orders.unwrap_or_default()).unwrap_or_default();
        let mut job = Job {
            orders: Record::parse_all(&String::from_utf8_lossy(&text)),
            reply: Vec::new(),
            began: self.now,
            step_began: self.now,
            delivery: command.delivery,
            steps,
            wake: self.now,
            timeout: Duration::from_secs(command.timeout_seconds),
            keys: Vec::new(),
            rank: (0, 0),
        };
        let admitted = if name == "inspect" { Ok(()) } else { self.raise_fence(&mut job) };
        match admitted {
            Ok(()) => self.jobs.running.push(job),
            Err(refusal) => {
                let stdout = self.print(&job, Some(refusal));
                self.jobs.results.insert(job.delivery, Exit { stdout, ..Exit::default() });
            }
        }
    }

    fn raise_fence(&mut self, job: &mut Job) -> Result<(), Record> {
        let fence = of_kind(&job.orders, "fence").next().ok_or_else(|| failed("bad-orders", "there is no fence"))?;
        job.keys = fence.list("volumes").into_iter().map(|volume| (fence.text("instance"), volume)).collect();
        job.rank = (fence.number("epoch"), fence.number("sequence"));
        if job.keys.is_empty() {
            return Err(failed("bad-orders", "the fence names no volume"));
        }
        if self.jobs.is_outranked(job) {
            return Err(fenced());
        }
        if self.jobs.stored_reply(job).is_some() {
            return Ok(());
        }
        if self.unix_time() > fence.number("deadline") {
            return Err(failed("expired", "the command arrived after its deadline"));
        }
        self.jobs.fences.extend(job.keys.iter().map(|key| (key.clone(), (job.rank, None))));
        Ok(())
    }

    pub(super) fn run_jobs(&mut self) {
        let mut waiting: Vec<Job> = Vec::new();
        for mut job in std::mem::take(&mut self.jobs.running) {
            if job.wake > self.now {
                waiting.push(job);
                continue;
            }
            if self.since(job.began) >= job.timeout {
                self.jobs.results.insert(job.delivery, Exit { code: 137, ..Exit::default() });
                continue;
            }
            // `release` and `acquire` share one lock for the whole host.
            let locked_out = !job.keys.is_empty() && waiting.iter().any(|earlier| !earlier.keys.is_empty());
            let stdout = if locked_out { None } else { self.jobs.stored_reply(&job).or_else(|| self.work(&mut job)) };
            if let Some(stdout) = stdout {
                self.jobs.results.insert(job.delivery, Exit { stdout, ..Exit::default() });
            } else {
                if locked_out {
                    job.step_began = self.now;
                }
                job.wake = self.now + POLL.min(self.pace.work / 2).max(Duration::from_millis(1));
                waiting.push(job);
            }
        }
        self.jobs.running = waiting;
    }

    /// Takes the job as far as it can go now, and gives its output if that is the end.
    fn work(&mut self, job: &mut Job) -> Option<String> {
        if self.jobs.is_outranked(job) {
            return Some(self.print(job, Some(fenced())));
        }
        let failure = loop {
            let Some((step, rest)) = job.steps.split_first() else { break None };
            match step(self, job) {
                Ok(Progress::Done) => (job.steps, job.step_began) = (rest, self.now),
                Ok(Progress::Waiting) => return None,
                Err(failure) => break Some(failure),
            }
        };
        let stdout = self.print(job, failure);
        self.jobs.fences.extend(job.keys.iter().map(|key| (key.clone(), (job.rank, Some(stdout.clone())))));
        Some(stdout)
    }

    fn print(&self, job: &Job, failure: Option<Record>) -> String {
        let host = Record::new("host")
            .with("boot", format!("{}-boot-{}", self.instance, self.boots))
            .with("now", self.unix_time())
            .with_flag("booting", job.keys.is_empty() && self.now < self.busy_booting_until);
        let (mut records, mut holders) = ([&job.reply, failure.as_slice()].concat(), 0);
        records.retain(|record| {
            holders += usize::from(record.kind == "holder");
            record.kind != "holder" || holders <= MAX_HOLDERS
        });
        let end = Record::new("end").with("ms", self.since(job.began).as_millis());
        let end = end.with_flag("cut", holders > MAX_HOLDERS);
        let mut body = Record::print_all(&records);
        if body.len() > LONGEST_BODY {
            body = Record::print_all(&[failed("reply-too-long", "the reply does not fit in what SSM keeps")]);
        }
        format!("{host}\n{body}{end}\n")
    }

    pub(super) fn since(&self, then: SystemTime) -> Duration {
        self.now.duration_since(then).unwrap_or_default()
    }

    fn unix_time(&self) -> u64 {
        self.since(UNIX_EPOCH).as_secs()
    }
}

fn fenced() -> Record {
    failed("fenced", "a later command has taken over")
}

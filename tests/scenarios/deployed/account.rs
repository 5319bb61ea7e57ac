//! A sandbox as a user meets it: through `aws` and `ebs-handoff`.

use std::process::Command;
use std::thread::{panicking, sleep};
use std::time::{Duration, Instant};

use sandbox::guest::model::Service;
use sandbox::serve::{GuestKind, Sandbox};
use sandbox::{Call, Fleet};
use serde_json::Value;

pub const GROUP_TAG: &str = "ebs-handoff:group";

/// Ends a test that would otherwise hang. It is no measure of speed.
const PATIENCE: Duration = Duration::from_secs(420);

/// When it is dropped, it checks that no promise was broken and that no function overstepped its role.
pub struct Account {
    pub sandbox: Sandbox,
    pub fleet: Fleet,
}

impl Account {
    pub fn open(guests: GuestKind) -> Self {
        let sandbox = Sandbox::start(guests).unwrap();
        Self { fleet: sandbox.fleet().clone(), sandbox }
    }

    /// Runs `aws`, which must succeed, and returns what it printed.
    pub fn aws(&self, arguments: &[&str]) -> Value {
        run(self.sandbox.command("aws").args(arguments)).exits(0).json()
    }

    pub fn handoff(&self, arguments: &[&str]) -> Ran {
        run(self.sandbox.command("ebs-handoff").args(arguments))
    }

    /// Runs a request with `aws stepfunctions` alone.
    pub fn execute(&self, request: &Value) -> Execution {
        let (machine, input) = (self.sandbox.state_machine(), request.to_string());
        let started =
            self.aws(&["stepfunctions", "start-execution", "--state-machine-arn", machine, "--input", &input]);
        let arn = started["executionArn"].as_str().unwrap();
        let ended = eventually("the execution to end", || {
            let execution = self.aws(&["stepfunctions", "describe-execution", "--execution-arn", arn]);
            (execution["status"] != "RUNNING").then_some(execution)
        });
        let report =
            ended[if ended["status"] == "SUCCEEDED" { "output" } else { "cause" }].as_str().unwrap_or_default();
        Execution {
            error: ended["error"].as_str().map(str::to_owned),
            report: serde_json::from_str(report).unwrap_or_else(|_| panic!("no report in {ended:#}")),
        }
    }

    /// On model guests: `app` writes to /data on the source, and the target has `on_target`. Nothing is enrolled.
    pub fn pair(&self, on_target: Service) -> Pair {
        let fleet = &self.fleet;
        let (source, target) = (fleet.instance().launch(), fleet.instance().launch());
        let volume = fleet.volume().ext4().create();
        fleet.attach(&volume, &source, "/dev/sdf");
        fleet.mount(&volume, &source, "/data");
        fleet.service(&source, app().running());
        fleet.service(&target, on_target);
        Pair { volume, source, target }
    }

    /// Two stacks must not serve one group, so the first stops acting by itself before a test installs another.
    pub fn disable_rules(&self) {
        for rule in self.aws(&["events", "list-rules"])["Rules"].as_array().unwrap() {
            self.aws(&["events", "disable-rule", "--name", rule["Name"].as_str().unwrap()]);
        }
    }

    pub fn enroll(&self, Pair { volume, source, target }: &Pair) {
        self.handoff(&["enroll", "--group", "app", volume, source, target]).exits(0);
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if !panicking() {
            assert_eq!(self.fleet.verdict().broken, []);
            assert_eq!(self.fleet.verdict().denied, [].into());
        }
    }
}

/// The changing calls, less those that write guards: after an adoption they come by themselves, at any moment.
pub fn changes(fleet: &Fleet) -> Vec<Call> {
    let writes_guards =
        |call: &Call| call.params["Comment"].as_str().is_some_and(|run| run.starts_with("ebs-handoff guard-"));
    fleet.changes().into_iter().filter(|call| !writes_guards(call)).collect()
}

pub fn app() -> Service {
    Service::new("app").writes("/data")
}

pub struct Pair {
    pub volume: String,
    pub source: String,
    pub target: String,
}

#[derive(Debug)]
pub struct Execution {
    /// `None` if it succeeded.
    pub error: Option<String>,
    pub report: Value,
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// All of standard output, which must be one JSON value or nothing.
    #[track_caller]
    pub fn json(&self) -> Value {
        if self.stdout.is_empty() { Value::Null } else { serde_json::from_str(&self.stdout).expect(&self.stdout) }
    }
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}. Run `cargo xtask setup`."));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        // Looking can be costly, so a long wait looks less often.
        sleep((started.elapsed() / 2).clamp(Duration::from_millis(50), Duration::from_secs(3)));
    }
}

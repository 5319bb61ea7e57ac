//! A deployed stack in process, and the usual small world: `app` writes to a volume at /data on `a`, and `b` could take it.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use ebs_handoff::aws::Aws;
use ebs_handoff::model::{Outcome, Report};
use ebs_handoff::ops::{Context, Stack};
use ebs_handoff::steps;
use sandbox::guest::model::Service;
use sandbox::machine::{Bus, FunctionError, Functions, Machine};
use sandbox::{Fleet, InstanceBuilder, VolumeBuilder};
use serde_json::{Value, json};

use crate::roles;

pub const TEMPLATE: &str = include_str!("../../../infra/template.yaml");
pub const TABLE: &str = "ledger";
pub const TOPIC: &str = "arn:aws:sns:us-east-1:123456789012:alerts";
pub const GROUP: &str = "ebs-handoff:group";
pub const STANDBY: &str = "ebs-handoff:standby";
pub const TARGET: &str = "ebs-handoff:target";
/// Not the zone that everything else is in.
pub const FAR: &str = "us-east-1b";
pub const DEFINITION: &str = include_str!("../../../statemachine/handoff.asl.json");

pub fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub async fn pass(seconds: u64) {
    tokio::time::sleep(secs(seconds)).await;
}

/// Runs on a clock of its own, which leaps ahead whenever everything waits.
pub fn paused<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .expect("a runtime")
        .block_on(work)
}

pub fn app() -> Service {
    Service::new("app").writes("/data")
}

#[derive(Clone)]
pub struct World {
    pub fleet: Fleet,
    pub functions: Functions,
    pub machine: Machine,
    /// The stack's KmsKeyArns.
    keys: Arc<Mutex<Vec<String>>>,
}

impl Deref for World {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl Default for World {
    fn default() -> Self {
        Self::new()
    }
}

impl World {
    pub fn new() -> Self {
        Self::seeded(1)
    }

    pub fn seeded(seed: u64) -> Self {
        let fleet = Fleet::in_process(seed);
        fleet.enforce(roles::WITHOUT_KEYS.clone());
        let keys = Arc::new(Mutex::new(Vec::new()));
        let (cloud, granted, warm) = (fleet.clone(), keys.clone(), Mutex::new(BTreeMap::new()));
        let functions = Functions::new(move |name: String, payload: Value| {
            let mut warm = warm.lock().unwrap();
            let seed = seed * 100 + warm.len() as u64;
            let cold = || Arc::new(context(&cloud, &name, seed, granted.lock().unwrap().clone()));
            let context = warm.entry(name.clone()).or_insert_with(cold).clone();
            async move {
                let response = match steps::function::ALL.into_iter().find(|function| function.step.to_string() == name)
                {
                    Some(function) => {
                        steps::handle(function, &context, serde_json::from_str(&payload.to_string()).unwrap())
                            .await
                            .map(|response| json!(response))
                    }
                    None => steps::dispatch(&context, &payload).await.map(|_| Value::Null),
                };
                response.map_err(|error| FunctionError::new("Error", error.to_string()))
            }
        });
        let machine = Machine::deploy(&fleet, DEFINITION, &functions).unwrap();
        Self { fleet, functions, machine, keys }
    }

    /// Sets KmsKeyArns. Call it before the first run.
    pub fn grant_keys(&self, keys: Vec<String>) {
        self.enforce(roles::with_keys(keys.clone()));
        *self.keys.lock().unwrap() = keys;
    }

    /// Connects `dispatch` through the template's own rules and schedule, and lets the first sweep pass.
    pub async fn listen(&self) -> Bus {
        static PARSED: LazyLock<serde_yaml_ng::Value> = LazyLock::new(|| serde_yaml_ng::from_str(TEMPLATE).unwrap());
        let bus = Bus::start(&self.fleet, &self.functions);
        for event in PARSED["Resources"]["DispatchFunction"]["Properties"]["Events"].as_mapping().unwrap().values() {
            if let Some(rate) = event["Properties"]["Schedule"].as_str() {
                assert_eq!(rate, "rate(1 minute)");
                bus.schedule(secs(60), "dispatch", None);
            } else {
                let pattern = serde_yaml_ng::to_string(&event["Properties"]["Pattern"]).unwrap();
                let pattern =
                    serde_yaml_ng::from_str(&pattern.replace("!Ref StateMachine", sandbox::MACHINE_ARN)).unwrap();
                bus.rule(&pattern, "dispatch").unwrap();
            }
        }
        pass(90).await;
        bus
    }

    /// The reports of the closed executions whose names begin so.
    pub fn reports(&self, prefix: &str) -> Vec<Report> {
        let closed = self
            .executions()
            .into_iter()
            .filter(|run| run.name.starts_with(prefix) && matches!(run.status, "SUCCEEDED" | "FAILED"));
        closed.map(|run| serde_json::from_value(run.result()).unwrap()).collect()
    }

    /// What must hold whenever things have come to rest.
    #[track_caller]
    pub fn assert_at_rest(&self) {
        assert_eq!(self.verdict().broken, []);
        assert_eq!(self.verdict().denied, [].into());
        assert_eq!(self.leases(), [Value::Null; 0]);
        for action in self.lifecycle_actions().iter().filter(|action| action.hook.starts_with("ebs-handoff")) {
            assert!(action.result.is_some() && !action.timed_out, "{action:?}");
        }
    }

    pub fn host(&self) -> InstanceBuilder {
        self.instance().tag(GROUP, "g")
    }

    pub fn disk(&self) -> VolumeBuilder {
        self.volume().tag(GROUP, "g")
    }

    /// Puts the volume into service for `app` at /data.
    pub fn serve(&self, volume: &str, instance: &str) {
        self.attach(volume, instance, "/dev/sdf");
        self.mount(volume, instance, "/data");
        self.service(instance, app().running());
    }

    /// Returns the volume, its source and a target.
    pub fn usual(&self) -> (String, String, String) {
        self.usual_with(self.host(), app())
    }

    pub fn usual_with(&self, source: InstanceBuilder, on_target: Service) -> (String, String, String) {
        let (volume, a, b) = (self.disk().ext4().create(), source.launch(), self.host().launch());
        self.serve(&volume, &a);
        self.service(&b, on_target);
        (volume, a, b)
    }

    pub async fn ask(&self, request: Value) -> Report {
        self.report(&self.machine.start(&request)).await
    }

    pub async fn send(&self, volume: &str, to: &str) -> Report {
        self.ask(to_place(volume, to)).await
    }

    pub async fn send_with(&self, volume: &str, to: &str, rung: &str) -> Report {
        self.ask(json!({"moves": [{"volume": volume, "to": to}], "escalate": rung})).await
    }

    /// Waits for an execution, and checks what must hold after every one.
    pub async fn report(&self, execution: &str) -> Report {
        let execution = self.machine.wait(execution).await;
        let report: Report =
            serde_json::from_value(execution.result()).unwrap_or_else(|_| panic!("no report: {execution:?}"));
        let error = match report.outcome {
            Outcome::Refused => Some("Refused"),
            Outcome::RolledBack => Some("RolledBack"),
            Outcome::Stuck => Some("Stuck"),
            _ => None,
        };
        assert_eq!(execution.error.as_deref(), error);
        assert_eq!(self.verdict().broken, [], "{report:#?}");
        assert_eq!(self.verdict().denied, [].into());
        report
    }

    /// Asks, and checks that the request is refused for just these reasons with nothing touched. Returns the messages.
    pub async fn refuses(&self, request: Value, codes: &[&str]) -> String {
        let before = self.changes().len();
        let report = self.ask(request).await;
        report.is("refused");
        assert_eq!(report.codes(), codes, "{report:#?}");
        assert_eq!(self.changes().len(), before, "{:#?}", self.changes());
        report.text()
    }

    #[track_caller]
    pub fn assert_serves(&self, volume: &str, instance: &str) {
        assert_eq!(self.holder(volume).as_deref(), Some(instance));
        assert_eq!(self.guest(instance, |guest| guest.mounted("/data")).as_deref(), Some(volume));
        assert!(self.runs(instance, "app"), "app is down on {instance}");
        assert_eq!(self.contents(volume).lost(), 0);
    }

    pub fn runs(&self, instance: &str, service: &str) -> bool {
        self.guest(instance, |guest| guest.is_running(service))
    }

    pub fn fstab(&self, instance: &str) -> String {
        self.guest(instance, |guest| guest.fstab().to_owned())
    }

    /// The changing calls so far, with a command named by its document.
    pub fn acts(&self) -> Vec<String> {
        let name = |call: &sandbox::Call| match call.params["DocumentName"].as_str() {
            Some(document) => document.rsplit('-').next().unwrap().to_owned(),
            None => call.action.clone(),
        };
        self.changes().iter().map(name).collect()
    }

    pub fn count(&self, act: &str) -> usize {
        self.acts().iter().filter(|done| *done == act).count()
    }

    /// The ledger's records of volumes and instances that still have a lease.
    pub fn leases(&self) -> Vec<Value> {
        let bodies = self
            .items()
            .into_iter()
            .map(|item| serde_json::from_str::<Value>(item["body"]["S"].as_str().unwrap()).unwrap());
        bodies.filter(|body| body["lease"].is_string()).collect()
    }

    /// Does something to the world just before a state is first entered.
    pub fn before(&self, state: &str, act: impl FnOnce(&Fleet) + Send + 'static) {
        let fleet = self.fleet.clone();
        self.machine.once_before(state, async move { act(&fleet) });
    }

    /// Lets an execution run until it is about to enter a state.
    pub async fn until(&self, state: &str) {
        let (reached, arrival) = tokio::sync::oneshot::channel();
        self.machine.once_before(state, async move { reached.send(()).unwrap() });
        arrival.await.unwrap();
    }
}

pub fn sdk_config() -> aws_types::sdk_config::Builder {
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(sandbox::REGION))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("dummy", "dummy", None, None, "test")))
}

pub fn context(fleet: &Fleet, caller: &str, seed: u64, kms_keys: Vec<String>) -> Context {
    let config = sdk_config().http_client(fleet.http_client(caller)).time_source(fleet.clock()).build();
    let stack = Stack {
        table: TABLE.into(),
        machine: sandbox::MACHINE_ARN.into(),
        inspect: sandbox::INSPECT.into(),
        release: sandbox::RELEASE.into(),
        acquire: sandbox::ACQUIRE.into(),
        topic: TOPIC.into(),
        kms_keys,
        groups: vec!["g".into(), "h".into()],
    };
    Context { aws: Aws::new(&config, seed), stack }
}

pub fn to_place(volume: &str, to: &str) -> Value {
    json!({"moves": [{"volume": volume, "to": to}]})
}

pub trait Reported {
    fn is(&self, outcome: &str) -> &Self;
    fn codes(&self) -> Vec<String>;
    fn warns(&self, code: &str) -> bool;
    fn text(&self) -> String;
    fn release(&self) -> String;
    fn actions(&self) -> Vec<String>;
}

impl Reported for Report {
    #[track_caller]
    fn is(&self, outcome: &str) -> &Self {
        assert_eq!(self.outcome.to_string(), outcome, "{}", serde_json::to_string_pretty(self).unwrap());
        self
    }

    fn codes(&self) -> Vec<String> {
        self.reasons.iter().map(|reason| reason.code.to_string()).collect()
    }

    fn warns(&self, code: &str) -> bool {
        self.warnings.iter().any(|warning| warning.code.to_string() == code)
    }

    fn text(&self) -> String {
        self.reasons.iter().chain(&self.warnings).map(|reason| format!("{}\n", reason.message)).collect()
    }

    fn release(&self) -> String {
        self.volumes[0].release.map_or("none".to_owned(), |release| release.to_string())
    }

    fn actions(&self) -> Vec<String> {
        self.steps.iter().map(|step| format!("{}: {}", step.step, step.action)).collect()
    }
}

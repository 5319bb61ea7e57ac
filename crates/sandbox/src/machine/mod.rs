//! Step Functions, Lambda and EventBridge in process, for tests on tokio's paused clock.

mod bus;
mod definition;
mod expression;
mod functions;
mod pattern;
mod run;

use std::future::Future;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::sync::mpsc;

pub use bus::{Bus, DeadLetter};
pub(crate) use functions::kill_this_invocation;
pub use functions::{FunctionError, Functions, Mishap};
pub use pattern::Pattern;

use crate::world::World;
use crate::world::executions::Ending;
use crate::{Execution, Fleet, MACHINE_ARN};
use definition::Definition;

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type StateHook = Arc<dyn Fn(String, String) -> Boxed<()> + Send + Sync>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The fleet's one state machine.
#[derive(Clone)]
pub struct Machine {
    fleet: Fleet,
    definition: Arc<Definition>,
    functions: Functions,
    hooks: Arc<Mutex<Vec<StateHook>>>,
}

impl Machine {
    /// Runs the fleet's executions from now on. A Task whose resource is `${PrepareArn}` calls the function `prepare`.
    pub fn deploy(fleet: &Fleet, definition: &str, functions: &Functions) -> anyhow::Result<Self> {
        let definition = Arc::new(Definition::parse(definition)?);
        let machine = Self { fleet: fleet.clone(), definition, functions: functions.clone(), hooks: Arc::default() };
        let (sender, mut requests) = mpsc::unbounded_channel();
        fleet.read(|world| world.executions.runner = Some(sender));
        let runner = machine.clone();
        tokio::spawn(async move {
            while let Some((arn, redrives)) = requests.recv().await {
                tokio::spawn(run::execute(runner.clone(), arn, redrives));
            }
        });
        Ok(machine)
    }

    pub fn arn(&self) -> &'static str {
        MACHINE_ARN
    }

    /// Awaits `hook(state, execution_arn)` before every state of every execution.
    pub fn before_state<F>(&self, hook: impl Fn(String, String) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        lock(&self.hooks).push(Arc::new(move |state, arn| Box::pin(hook(state, arn))));
    }

    /// Awaits `action` the first time that any execution is about to enter this state.
    pub fn once_before(&self, state: &str, action: impl Future<Output = ()> + Send + 'static) {
        assert!(self.definition.states.contains_key(state), "the state machine has no state {state}");
        let (wanted, action) = (state.to_owned(), Mutex::new(Some(action)));
        self.before_state(move |state, _| {
            let action = lock(&action).take_if(|_| state == wanted);
            async move {
                if let Some(action) = action {
                    action.await;
                }
            }
        });
    }

    /// Gives the execution's ARN.
    pub fn start(&self, input: &Value) -> String {
        self.fleet.change(|world| world.start_execution(None, &input.to_string())).expect("the input is accepted")
    }

    pub async fn run(&self, input: &Value) -> Execution {
        self.wait(&self.start(input)).await
    }

    pub async fn wait(&self, arn: &str) -> Execution {
        self.until(|world| Some(world.execution(arn).expect("it was started").clone()).filter(|it| !it.is_running()))
            .await
    }

    /// Waits until no execution is running.
    pub async fn idle(&self) {
        self.until(|world| (!world.executions.all.iter().any(Execution::is_running)).then_some(())).await;
    }

    async fn until<T>(&self, found: impl Fn(&mut World) -> Option<T>) -> T {
        let mut changes = self.fleet.read(|world| world.executions.status_changes.subscribe());
        loop {
            if let Some(result) = self.fleet.read(&found) {
                self.functions.raise_panic();
                return result;
            }
            changes.changed().await.expect("the fleet outlives its machine");
        }
    }

    pub fn abort(&self, arn: &str) {
        let ending = Ending::Aborted { error: None, cause: None };
        self.fleet.change(|world| world.end_execution(arn, ending)).expect("it was started");
    }

    pub fn redrive(&self, arn: &str) {
        self.fleet.change(|world| world.redrive(arn)).expect("it can be redriven");
    }
}
